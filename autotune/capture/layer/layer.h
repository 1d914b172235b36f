// An OpenCL layer that times a program's launches and copies a few of them. `capture/log.py` reads what it writes.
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

enum { CLASSES = 64, NAME_BYTES = 1024, PATH_BYTES = 4352 };
enum obstacle { USES_SVM = 1, OVER_LIMIT = 2, NO_ROOM = 4, UNREADABLE = 8, WAITS_FOR_HOST = 16 };

// The launches of one kernel whose sizes and scalars have the same magnitudes. `sampled` ones are also `timed`.
struct class { u64 key, launches, timed, timed_ns, sampled, sampled_ns, last_ns; double squared_ns; };

// One kernel of one source. It is a mapped file, and so outlives a crash.
struct record {
    u64 program, obstacles, copying_ns, copies, copied_bytes, device_ns, most_items, longest_copied_ns;
    struct class classes[CLASSES];
    char name[NAME_BYTES];
    char file[8];
};

struct argument {
    enum { UNSET, BYTES, NO_VALUE, MEMORY, SAMPLER, SVM } kind;
    size_t size;
    unsigned char *value;
};

// What is known of an OpenCL object. A new object at the same address replaces it.
struct object {
    handle id;
    enum { IS_MEMORY, IS_SAMPLER, IS_QUEUE, IS_PROGRAM, IS_KERNEL } kind;
    u32 sampler[3];
    bool hides_profiling, uses_svm;
    size_t property_bytes;
    u64 properties[16];
    enum { FROM_SOURCE, FROM_BINARY } origin;
    u64 program;  // a hash of all that it was built from
    struct record *record;
    u32 count;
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
extern atomic_int unset_user_events;
extern _Thread_local int open_callbacks;

// objects.c
struct object *found(handle id, int kind);
void remember(struct object *object);
char *text_of(int (*query) INFO(handle), handle object, u32 what);
bool write_file(const char *path, size_t start, const void *data, size_t size);
void *mapped_file(int file, size_t size);
u64 record_program(const char *kind, const char *options, const char *const *parts, size_t count);
struct record *record_of(u64 program, const char *name);

// launches.c
int launch_kernel(const struct launch *launch, handle *event);
void collect_finished(void);
void forget_pending(void);
bool duration_of(handle event, u64 *time_ns);

// snapshots.c
struct snapshot;
struct snapshot *begin_snapshot(const struct launch *launch, struct record *record, struct class *class,
                                bool is_largest);
handle end_snapshot(struct snapshot *snapshot, handle launched);
void save_snapshot(struct snapshot *snapshot, u64 time_ns, bool is_whole);
void forget_snapshots(void);
