// Goes in front of every traced kernel. The _TR_ macros come from log.py, which describes both buffers.

#define _TR_STRAY (~0UL)

// One for each work-item. Every index into it is a constant, so a compiler can keep it in registers.
typedef struct {
    __global const ulong *setup;
    __global ulong *log;
    uint item, items;
    ulong time;  // barriers passed in the upper half, accesses made in the lower
    uint runs[_TR_REGIONS];
    ulong base[_TR_OBJECTS], size[_TR_OBJECTS];
#ifdef _TR_GENERIC
    ulong generic_base[_TR_OBJECTS];  // a GPU has other addresses for generic pointers
#endif
} _tr_state;

#if __OPENCL_C_VERSION__ >= 120
#define _TR_FUNCTION static inline __attribute__((always_inline))
#else
#define _TR_FUNCTION inline __attribute__((always_inline))
#endif

#ifdef _TR_CALL_ACCESSORS
// Not static: the compiler would move a local array's address into it, on which PoCL 3.1 crashes.
#define _TR_ACCESSOR __attribute__((noinline))
#else
#define _TR_ACCESSOR _TR_FUNCTION
#endif

// What an accessor needs of the state, as values.
#define _TR_LOG_PARAMETERS __global const ulong *_setup, __global ulong *_log, uint _item, uint _items, ulong _time
#define _TR_LOG_ARGUMENTS _tr->setup, _tr->log, _tr->item, _tr->items, ++_tr->time
#define _TR_LOG_STATE \
    _tr_state _own, *_tr = &_own; _own.setup = _setup; _own.log = _log; _own.item = _item; _own.items = _items

// Makes the paths after a barrier meet before they meet those that went round it. Where the two happen at one place,
// PoCL 3.1 sends a whole group down the branch that its first work-item takes.
_TR_FUNCTION void _tr_join(_tr_state *t) {
#ifdef POCL_DEVICE_ADDRESS_BITS
    (void)*(volatile __global const ulong *)t->setup;  // empty assembly would do, but crashes PoCL 5.0
#endif
}

#ifdef _TR_COVERAGE
// The real launch runs. In place of the sampled groups, the setup says where each object's marks lie in the log.
_TR_FUNCTION size_t _tr_get_num_groups(_tr_state *t, uint d) { return get_num_groups(d); }
_TR_FUNCTION size_t _tr_get_group_id(_tr_state *t, uint d) { return get_group_id(d); }
_TR_FUNCTION bool _tr_has_room(_tr_state *t, uint track, uint run) { return false; }
_TR_FUNCTION void _tr_mark(_tr_state *t, uint object, uint writes, ulong place, uint offset, uint bytes) {
    ulong start = t->setup[_TR_GROUPS + 3 * object + writes], shift = t->setup[_TR_GROUPS + 3 * object + 2];
    if (!start || place >> _TR_OFFSET_BITS != object) return;
    __global uchar *marks = (__global uchar *)t->log + start;
    ulong first = place - ((ulong)object << _TR_OFFSET_BITS) + offset;
    for (ulong lane = first >> shift; lane <= (first + bytes - 1) >> shift; lane++)
        if (!marks[lane]) marks[lane] = 1;
}
#else
#define _tr_mark(t, object, writes, place, offset, bytes)

// A track holds the first runs of one site, or the keys of one region, for every work-item.
_TR_FUNCTION bool _tr_has_room(_tr_state *t, uint track, uint run) { return run < (uint)t->setup[2 * track]; }

// The sampled groups lie side by side in dimension 0, and each takes the place of a group of the real launch.
_TR_FUNCTION size_t _tr_get_num_groups(_tr_state *t, uint d) { return d < 3 ? t->setup[_TR_GRID + d] : 1; }
_TR_FUNCTION size_t _tr_get_group_id(_tr_state *t, uint d) {
    return d < 3 ? t->setup[_TR_GROUPS + 3 * get_group_id(0) + d] : 0;
}
#endif
_TR_FUNCTION size_t _tr_get_global_size(_tr_state *t, uint d) { return _tr_get_num_groups(t, d) * get_local_size(d); }
_TR_FUNCTION size_t _tr_get_global_offset(_tr_state *t, uint d) { return d < 3 ? t->setup[_TR_GLOBAL_OFFSET + d] : 0; }
_TR_FUNCTION size_t _tr_position(_tr_state *t, uint d) {
    return _tr_get_group_id(t, d) * get_local_size(d) + get_local_id(d);
}
_TR_FUNCTION size_t _tr_get_global_id(_tr_state *t, uint d) { return _tr_get_global_offset(t, d) + _tr_position(t, d); }
_TR_FUNCTION size_t _tr_get_global_linear_id(_tr_state *t) {
    size_t row = _tr_position(t, 2) * _tr_get_global_size(t, 1) + _tr_position(t, 1);
    return row * _tr_get_global_size(t, 0) + _tr_position(t, 0);
}

_TR_FUNCTION size_t _tr_group_size(void) { return get_local_size(0) * get_local_size(1) * get_local_size(2); }
_TR_FUNCTION size_t _tr_local_item(void) {
    return (get_local_id(2) * get_local_size(1) + get_local_id(1)) * get_local_size(0) + get_local_id(0);
}
_TR_FUNCTION event_t _tr_event(event_t event) { return event; }  // turns 0 into an event

#ifdef _TR_GENERIC
#define _tr_find_generic(object, pointer) _tr->generic_base[object] = (size_t)(const volatile void *)(pointer)
#else
#define _tr_find_generic(object, pointer)
#endif

_TR_FUNCTION void _tr_begin(_tr_state *t, __global const ulong *setup, __global ulong *log) {
    t->setup = setup;
    t->log = log;
    t->item = get_group_id(0) * _tr_group_size() + _tr_local_item();
    t->items = get_global_size(0) * get_global_size(1) * get_global_size(2);
}

_TR_FUNCTION __global ulong *_tr_record(_tr_state *t, uint track, uint run, uint words) {
    return t->log + ((uint)t->setup[2 * track + 1] + (run * t->items + t->item) * words);
}

_TR_FUNCTION void _tr_enter_keyed(_tr_state *t, uint region, uint key) {
    uint run = t->runs[region]++;
    if (_tr_has_room(t, _TR_SITES + region, run)) *_tr_record(t, _TR_SITES + region, run, 1) = key;
}

// A place is an object's number and an offset into it. Gives `otherwise` unless bytes first..end lie inside.
_TR_FUNCTION ulong _tr_place(uint object, long offset, long size, int first, int end, ulong otherwise) {
    bool inside = (offset + first >= 0) & (offset + end <= size);
    return inside ? ((ulong)object << _TR_OFFSET_BITS) + offset + first : otherwise;
}

// Strays are kept apart from the tracks, so that no cap can hide one. The lowest bit marks the word as used.
_TR_FUNCTION void _tr_stray(_tr_state *t, uint site, ulong offset) {
    t->log[site] = offset << 1 | 1;
}

_TR_FUNCTION bool _tr_in_margin(_tr_state *t, uint object, long offset, long size, int end) {
    long margin = t->setup[_TR_MARGINS + object];
    return margin && offset >= -margin && offset + end <= size + margin;
}

// A loop that waits for a group outside the sample would never end.
_TR_FUNCTION bool _tr_gives_up(_tr_state *t, uint wait, uint iterations) {
    if (iterations > _TR_PATIENCE) t->log[_TR_SITES + wait] = 1;
    return iterations > _TR_PATIENCE;
}
