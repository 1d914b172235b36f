// An OpenCL layer that times a program's launches and copies a few of them, and puts winners in their place.
// `capture/log.py` reads what it writes.
// Whatever fails here only costs a record: the program's own call goes through all the same.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "opencl.h"

#define DECLARE(place, result, name, parameters) result(*name) parameters;
extern struct next { FUNCTIONS(DECLARE) } next;  // the loader's own functions, or the next layer's

#define GET(function, object, what, into) next.function(object, what, sizeof(into), &(into), NULL)

enum { CLASSES = 64, WATCHED = 64, STAND_INS = 8, MOST_ITEMS = 1 << 30, NAME_BYTES = 1024, PATH_BYTES = 4352 };
enum obstacle { USES_SVM = 1, OVER_LIMIT = 2, NO_ROOM = 4, UNREADABLE = 8, WAITS_FOR_HOST = 16 };

// The launches of one kernel whose sizes and scalars have the same magnitudes. `sampled` ones are also `timed`.
struct class { u64 key, launches, timed, timed_ns, sampled, sampled_ns, last_ns; double squared_ns; };

// One kernel of one source. It is a mapped file, and so outlives a crash.
struct record {
    u64 program, obstacles, copying_ns, copies, copied_bytes, device_ns, most_items, longest_copied_ns;
    u64 source, replaced, refusals;
    u64 varying, first[WATCHED + 3], steps[3];  // of each scalar's hash and each global size; bits for the former
    struct class classes[CLASSES];
    char name[NAME_BYTES];
    char file[8];
};

enum refusal {
    NO_WINNER = 1, OTHER_SOURCE = 2, OTHER_DEVICE = 4, WINS_AS_WRITTEN = 8, OTHER_SIZES = 16, OTHER_SCALAR = 32,
    OVERLAPS = 64, UNKNOWN_ARGUMENT = 128, DOES_NOT_LOAD = 256,
};

// As it lies in its file. The paths of its includes and its binary follow the conditions.
struct winner {
    char format[16];
    union { struct winner *other; u64 room; };
    u64 checksum, source, includes, is_idle, dimensions, no_offset, fixes_local, has_axes;
    u64 global[3], local[3];  // the sizes that it assumes, 0 for any; and the work-group that was captured
    struct axis { u64 source, tile, local; } axes[3];
    u64 count, path_bytes, binary_bytes;
    char kernel[NAME_BYTES], device[256], driver[256];
    struct condition { u64 kind, first, second; } conditions[];
};
enum { SCALAR_HOLDS, APART, FILE_HOLDS };

struct argument {
    enum { UNSET, BYTES, NO_VALUE, MEMORY, SAMPLER, SVM } kind;
    size_t size;
    unsigned char *value;
};

// What is known of an OpenCL object. A new object at the same address replaces it.
struct object {
    handle id;
    enum { IS_MEMORY, IS_SAMPLER, IS_QUEUE, IS_PROGRAM, IS_KERNEL, IS_CONTEXT } kind;
    u32 sampler[3];
    bool hides_profiling, uses_svm;
    size_t property_bytes;
    u64 properties[16];
    enum { FROM_SOURCE, FROM_BINARY } origin;
    u64 program;  // a hash of all that it was built from
    u64 source, includes;  // hashes of its text and options, and of the includes that a winner found in place
    struct extent { u64 root, begin, end; } extent;  // of memory: bytes of a buffer, or with no root, of the host
    struct stand_in { handle device, twin; const struct winner *winner; enum refusal refusal; } stand_ins[STAND_INS];
    char *name;
    struct record *record;
    u32 retains, count;
    struct argument arguments[];
};

struct launch {
    handle queue, kernel;
    u32 dimensions;
    const size_t *offset, *global, *local;
    u32 waits;
    const handle *wait_for;
};

// It guards the objects, records and lists. No OpenCL call is made under it, since drivers call back.
extern pthread_mutex_t lock;
#define LOCKED for (bool once = !pthread_mutex_lock(&lock); once; once = pthread_mutex_unlock(&lock))

extern char *log_folder, *data_folder, *wanted_kernels;
extern u64 most_bytes;
extern bool replaces;
extern atomic_int unset_user_events;
extern _Thread_local int open_callbacks;

// objects.c
struct object *found(handle id, int kind);
void remember(struct object *object);
char *text_of(int (*query) INFO(handle), handle object, u32 what);
bool write_file(const char *path, size_t start, const void *data, size_t size);
void *mapped_file(int file, size_t size);
#define NO_BYTES 14695981039346656037u
u64 hashed(u64 hash, const void *data, size_t size);
u64 record_program(const char *kind, const char *options, const char *const *parts, size_t count);
struct record *record_of(u64 program, u64 source, const char *name);

// launches.c
int launch_kernel(const struct launch *launch, handle *event);
void collect_finished(void);
void forget_pending(void);
bool duration_of(handle event, u64 *time_ns);

// winners.c
void load_winners(const char *folder);
const unsigned char *binary_of(const struct winner *winner);
u64 includes_of(u64 source);
const struct winner *winner_for(const struct object *kernel, handle device, enum refusal *refusal);
enum refusal refusal_of(const struct winner *winner, const struct object *kernel, const struct launch *launch);

// replacing.c
int launch_winner(const struct launch *launch, handle *event, bool counts);
void count_launch(handle kernel, enum refusal refusal);
void pass_argument_on(handle kernel, u32 at, size_t size, const void *value);
void release_twins(handle kernel);
void unload_winners(handle context);

// snapshots.c
struct snapshot;
struct snapshot *begin_snapshot(const struct launch *launch, struct record *record, struct class *class,
                                bool is_largest);
handle end_snapshot(struct snapshot *snapshot, handle launched);
void save_snapshot(struct snapshot *snapshot, u64 time_ns, bool is_whole);
void forget_snapshots(void);
