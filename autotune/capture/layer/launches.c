// Count every launch, time enough of them, and choose which to copy.
#include "layer.h"

enum {
    ALWAYS_TIMED = 64,  // the first of each class
    SHORT_NS = 200000,  // for a shorter launch, an event is a noticeable part of its cost
    SAMPLE = 64,        // one short launch in so many is timed
    FREE_COPIES = 3,    // of a kernel's first classes, whatever their size, and of its first launches unless huge
    PATIENCE = 8,       // unfinished launches to look past
    // What else may be copied of each kernel, beyond a byte for every 4 ns that it runs. A copy counts 4 MiB extra.
    FREE_BYTES = 1 << 27, EXTRA_BYTES = 1 << 22,
};

struct pending {
    struct pending *later;
    handle event, last;  // `last` ends after the snapshot's reads
    struct record *record;
    struct class *class;
    struct snapshot *snapshot;
    bool is_sample;
};
static struct pending *_Atomic first;
static struct pending *newest;

static u64 with_magnitude(u64 key, u64 number) { return key * 67 + (number ? 64 - __builtin_clzll(number) : 0); }

// The last class takes all that find no room.
static struct class *class_of(const struct object *kernel, u64 items) {
    u64 key = with_magnitude(1, items);
    for (const struct argument *a = kernel->arguments; a < kernel->arguments + kernel->count; a++) {
        u64 number = 0;
        if (a->kind == BYTES) memcpy(&number, a->value, a->size < sizeof number ? a->size : sizeof number);
        key = with_magnitude(key, number);
    }
    struct class *class = kernel->record->classes, *last = class + CLASSES - 1;
    while (class < last && class->launches && class->key != key) class++;
    class->key = key;
    return class;
}

static u64 common_divisor(u64 one, u64 other) { return other ? common_divisor(other, one % other) : one; }

// What differs between launches must not become a constant of a winner.
static void note_what_varies(const struct object *kernel, const struct launch *launch) {
    struct record *record = kernel->record;
    const bool is_first = !record->steps[0];
    for (u32 at = 0; at < kernel->count && at < WATCHED; at++) {
        const struct argument *a = kernel->arguments + at;
        const u64 hash = a->kind == BYTES ? hashed(NO_BYTES, a->value, a->size) : 0;
        if (is_first) record->first[at] = hash;
        record->varying |= (u64)(record->first[at] != hash) << at;
    }
    for (u32 axis = 0; axis < launch->dimensions; axis++) {
        u64 *const size = record->first + WATCHED + axis;  // 0 once it has varied
        if (!is_first && *size == launch->global[axis]) continue;
        *size = is_first ? launch->global[axis] : 0;
        record->steps[axis] = common_divisor(launch->global[axis], record->steps[axis]);
    }
}

// Which launch is typical is known only at the end, so this keeps some of each class, and any that turn out long.
static bool is_worth_copying(const struct record *record, const struct class *class) {
    const bool is_new = class->launches == 1, has_doubled = !(class->launches & (class->launches - 1));
    const bool has_grown = class->last_ns > 2 * record->longest_copied_ns + SHORT_NS;
    if (is_new && class < record->classes + FREE_COPIES) return true;
    if (has_doubled && record->copies < FREE_COPIES && record->copied_bytes < FREE_COPIES * FREE_BYTES) return true;
    return (has_doubled || has_grown) && record->copied_bytes < FREE_BYTES + record->device_ns / 4;
}

static bool is_wanted(const char *name) {
    char listed[NAME_BYTES + 2];
    snprintf(listed, sizeof listed, ",%s,", name);
    return !wanted_kernels || strstr(wanted_kernels, listed);
}

static bool is_sampled(void) {
    static u64 state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;  // at random, or it could keep step with a loop
    return (state >> 33) % SAMPLE == 0;
}

static void append(struct pending *from, struct pending *to, bool in_front) {
    LOCKED {
        struct pending *const old = first;
        if (old && in_front) to->later = old;
        if (old && !in_front) newest->later = from;
        if (!old || in_front) first = from;
        if (!old || !in_front) newest = to;
    }
}

static int status_of(handle event) {
    int status = CL_COMPLETE;
    return event && GET(GetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS, status) ? CL_INVALID_VALUE : status;
}

bool duration_of(handle event, u64 *time_ns) {
    u64 start = 0, end = 0;
    const bool is_known = !GET(GetEventProfilingInfo, event, CL_PROFILING_COMMAND_START, start) &&
                          !GET(GetEventProfilingInfo, event, CL_PROFILING_COMMAND_END, end) && end >= start;
    *time_ns = is_known ? end - start : 0;
    return is_known;
}

static void finish(struct pending *done) {
    u64 time_ns = 0;
    const bool has_run = done->event && status_of(done->event) == CL_COMPLETE;
    const bool is_timed = has_run && duration_of(done->event, &time_ns);
    if (done->snapshot) save_snapshot(done->snapshot, time_ns, has_run && status_of(done->last) == CL_COMPLETE);
    struct class *class = done->class;
    struct record *record = done->record;
    LOCKED {
        class->timed += is_timed, class->timed_ns += time_ns, class->last_ns = time_ns, record->device_ns += time_ns;
        if (done->is_sample) class->sampled += is_timed, class->sampled_ns += time_ns;
        class->squared_ns += (double)time_ns * time_ns * (done->is_sample ? SAMPLE : 1);
        if (done->snapshot && time_ns > record->longest_copied_ns) record->longest_copied_ns = time_ns;
    }
    if (done->event) next.ReleaseEvent(done->event);
    if (done->last) next.ReleaseEvent(done->last);
    free(done);
}

// It never waits.
void collect_finished(void) {
    struct pending *head = NULL, *tail = NULL, *kept = NULL, **link = &head;
    if (first) LOCKED head = first, tail = newest, first = NULL;
    for (int unfinished = 0; *link && unfinished < PATIENCE;) {
        struct pending *one = *link;
        if (status_of(one->event) > CL_COMPLETE || status_of(one->last) > CL_COMPLETE) {
            kept = one, link = &one->later, unfinished++;
        } else {
            *link = one->later;
            finish(one);
        }
    }
    if (head) append(head, *link ? tail : kept, true);
}

// After a fork, those events are the parent's.
void forget_pending(void) { first = NULL; }

static int enqueue(const struct launch *launch, handle *event) { return launch_winner(launch, event, false); }

static int enqueue_timed(const struct launch *launch, handle *event, struct pending *timing, bool copies,
                         bool is_largest) {
    if (copies) timing->snapshot = begin_snapshot(launch, timing->record, timing->class, is_largest);
    const int status = enqueue(launch, &timing->event);
    if (status) timing->event = NULL;
    else if (event) next.RetainEvent(*event = timing->event);
    if (timing->snapshot) timing->last = end_snapshot(timing->snapshot, timing->event);
    append(timing, timing, false);
    collect_finished();
    return status;
}

int launch_kernel(const struct launch *launch, handle *event) {
    struct pending timing = {0}, *copy = NULL;
    bool is_timed = false, copies = false, is_largest = false;
    u64 items = launch->global && launch->dimensions >= 1 && launch->dimensions <= 3;
    for (u32 axis = 0; items && axis < launch->dimensions; axis++) items *= launch->global[axis];
    LOCKED {
        const struct object *kernel = found(launch->kernel, IS_KERNEL);
        if (!items || !kernel || !kernel->record) continue;
        struct record *record = timing.record = kernel->record;
        struct class *class = timing.class = class_of(kernel, items);
        class->launches++;
        note_what_varies(kernel, launch);
        is_largest = items >= 4 * record->most_items;
        copies = (is_largest || is_worth_copying(record, class)) && is_wanted(record->name);
        if (copies) record->copies++, record->copied_bytes += EXTRA_BYTES, class->last_ns = 0;
        if (copies && items > record->most_items) record->most_items = items;
        is_timed = copies || class->launches <= ALWAYS_TIMED || class->timed_ns > class->timed * SHORT_NS;
        timing.is_sample = !is_timed && is_sampled();
    }
    if ((is_timed || timing.is_sample) && (copy = malloc(sizeof *copy))) *copy = timing;
    const int status = copy ? enqueue_timed(launch, event, copy, copies, is_largest) : enqueue(launch, event);
    if (status && timing.class) LOCKED timing.class->launches--;
    return status;
}
