// What instrumented PTX calls. It follows ../runtime.cl, whose log it writes.
// A thread's counts live in that log and not in registers, so that a function which is not inlined needs no new argument.
#define _TR_CALLED extern "C" __device__ __noinline__

__device__ const ulong *_tr_setup;
__device__ ulong *_tr_log;
__device__ ulong _tr_base[_TR_OBJECTS], _tr_size[_TR_OBJECTS];  // as generic addresses, which are alike in all blocks

#define _TR_STATE _tr_state _own, *t = &_own; _tr_begin(t, _tr_setup, _tr_log)
#define _TR_COUNTS _tr_has_room(t, _TR_RUNS_TRACK, 0)
#define _TR_RUNS(region) (*_tr_record(t, _TR_RUNS_TRACK, region, 1))
#define _TR_TIME _TR_RUNS(_TR_REGIONS)  // until the thread ends, and its team takes that place

// Every thread has the same value, and few get to store it.
template <class Value> _TR_FUNCTION void _tr_share(Value &place, Value value) { if (place != value) place = value; }

_TR_CALLED void _tr_start(ulong setup, ulong log) {
    _tr_share(_tr_setup, (const ulong *)setup);
    _tr_share(_tr_log, (ulong *)log);
}

// A size of 0 is the one that the launch gives.
_TR_CALLED void _tr_register(ulong object, ulong base, ulong size) {
    _tr_share(_tr_base[object], base);
    _tr_share(_tr_size[object], size ? size : _tr_setup[_TR_SIZES + object]);
}

_TR_CALLED ulong _tr_block(ulong axis) { _TR_STATE; return _tr_get_group_id(t, axis); }
_TR_CALLED ulong _tr_blocks(ulong axis) { _TR_STATE; return _tr_get_num_groups(t, axis); }
_TR_CALLED void _tr_barrier() { _TR_STATE; if (_TR_COUNTS) _TR_TIME += 1ull << 32; }
_TR_CALLED void _tr_finish() { _TR_STATE; if (_TR_COUNTS) _TR_TIME = _tr_local_item() / _TR_TEAM; }

// The lanes that are here together share a key, which no other run of their warp has. Returns this run's number.
_TR_FUNCTION uint _tr_run(_tr_state *t, uint region, uint lanes) {
    uint run = _TR_RUNS(region)++, first = __ffs(lanes) - 1, key = __shfl_sync(lanes, run, first) * 32 + first;
    if (_tr_has_room(t, _TR_SITES + region, run)) *_tr_record(t, _TR_SITES + region, run, 1) = key;
    return run;
}

_TR_CALLED void _tr_enter(ulong region) {
    uint lanes = __activemask();
    _TR_STATE;
    if (_TR_COUNTS) _tr_run(t, region, lanes);
    __syncwarp(lanes);
}

// `objects` has a bit for each that the address may lie in. `about` is packed by instrument.py.
// Returns 0 if the access must not happen, and otherwise 1, or else where a store's new value is to be logged.
_TR_CALLED ulong _tr_access(ulong about, ulong objects, ulong address) {
    const uint site = about & 0xFFFF, region = about >> 16 & 0xFFFF, bytes = about >> 32 & 0xFF;
    const uint value_words = about >> 40 & 0xF, reads = about >> 44 & 1, writes = about >> 45 & 1, wait = about >> 48;
    _TR_STATE;
    ulong place = _TR_STRAY, result = 0;
#ifndef _TR_COVERAGE
    const uint lanes = __activemask();
    const uint run = _TR_COUNTS ? _tr_run(t, region, lanes) : 0;
    if (wait && _tr_gives_up(t, wait - 1, run)) asm volatile("exit;");
#endif
    for (ulong left = objects; left && place == _TR_STRAY; left &= left - 1) {
        const uint object = __ffsll(left) - 1;
        const long offset = address - _tr_base[object], size = _tr_size[object];
        place = _tr_place(object, offset, size, 0, bytes, _TR_STRAY);
        result |= place != _TR_STRAY || (!writes && _tr_in_margin(t, object, offset, size, bytes));
        if (reads) { _tr_mark(t, object, 0, place, 0, bytes); }
        if (writes) { _tr_mark(t, object, 1, place, 0, bytes); }
    }
    if (place == _TR_STRAY) _tr_stray(t, site, address - _tr_base[__ffsll(objects) - 1]);
#ifndef _TR_COVERAGE
    const ulong time = _TR_COUNTS ? ++_TR_TIME : 0;
    if (_tr_has_room(t, site, run)) {
        ulong *record = _tr_record(t, site, run, 2 + 2 * value_words);
        record[0] = place;
        record[1] = time;
        if (value_words && place != _TR_STRAY) {
            for (uint at = 0; at < bytes; at++) ((uchar *)(record + 2))[at] = ((const volatile uchar *)address)[at];
            result = (ulong)(record + 2 + value_words);
        }
    }
    __syncwarp(lanes);
#endif
    return result;
}
