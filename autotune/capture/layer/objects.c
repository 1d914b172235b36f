// The table of the program's objects, and the files that describe its programs and kernels.
#include "layer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <search.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PATIENCE_MS = 3000 };

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *objects, *records;

static int by_id(const void *a, const void *b) {
    const uintptr_t left = (uintptr_t)*(const handle *)a, right = (uintptr_t)*(const handle *)b;
    return (left > right) - (left < right);
}

// Under the lock.
struct object *found(handle id, int kind) {
    struct object **node = tfind(&id, &objects, by_id);
    return node && (int)(*node)->kind == kind ? *node : NULL;
}

static void forget(handle id, void *unused) {
    (void)unused;
    LOCKED {
        struct object **node = tfind(&id, &objects, by_id), *old = node ? *node : NULL;
        if (old) tdelete(&id, &objects, by_id);
        for (u32 at = 0; old && at < old->count; at++) free(old->arguments[at].value);
        if (old) free(old->name);
        free(old);
    }
}

// Copies it. Memory is forgotten with its buffer, or a scalar that equals the old address would be taken for it.
void remember(struct object *object) {
    if (!object->id) return;
    forget(object->id, NULL);
    if (object->kind == IS_MEMORY && next.SetMemObjectDestructorCallback(object->id, forget, NULL)) return;
    struct object *copy = calloc(1, sizeof *copy + object->count * sizeof(struct argument));
    if (!copy) return free(object->name);
    *copy = *object;
    LOCKED if (!tsearch(copy, &objects, by_id)) free(copy->name), free(copy);
}

char *text_of(int (*query) INFO(handle), handle object, u32 what) {
    size_t size = 0;
    char *text = query(object, what, 0, NULL, &size) ? NULL : calloc(size + 1, 1);
    if (text && size) query(object, what, size, text, NULL);
    return text;
}

// Writing past the process's limit on files would kill it.
static bool put(int file, size_t start, const void *data, size_t size) {
    struct rlimit limit;
    if (file < 0 || getrlimit(RLIMIT_FSIZE, &limit) || start + size > limit.rlim_cur) return false;
    for (size_t done = 0; done < size;) {
        const ssize_t step = pwrite(file, (const char *)data + done, size - done, start + done);
        if (step <= 0 && errno != EINTR) return false;
        done += step > 0 ? step : 0;
    }
    return true;
}

// Whole or not at all.
bool write_file(const char *path, size_t start, const void *data, size_t size) {
    char partial[PATH_BYTES + 8];
    snprintf(partial, sizeof partial, "%s.XXXXXX", path);
    const int file = mkostemp(partial, O_CLOEXEC);
    if (file < 0) return false;
    const bool is_written = put(file, start, data, size),
               is_whole = !close(file) && is_written && !rename(partial, path);
    if (!is_whole) unlink(partial);
    return is_whole;
}

// Closes the file.
void *mapped_file(int file, size_t size) {
    void *memory = file < 0 ? MAP_FAILED : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (file >= 0) close(file);
    return memory == MAP_FAILED ? NULL : memory;
}

// A program may change or remove an include at any time, so Python reads them now. It answers with their hash.
static u64 hash_with_includes(const char *request, u64 otherwise) {
    char path[PATH_BYTES + 8];
    FILE *answer = NULL;
    snprintf(path, sizeof path, "%s.read", request);
    for (int ms = 0; ms < PATIENCE_MS && !(answer = fopen(path, "re")); ms++) usleep(1000);
    u64 hash = 0;
    const bool is_read = answer && fread(&hash, sizeof hash, 1, answer);
    if (answer) fclose(answer), unlink(path);
    return is_read ? hash : otherwise;
}

// FNV-1a. The first bytes start from NO_BYTES.
u64 hashed(u64 hash, const void *data, size_t size) {
    for (size_t at = 0; at < size; at++) hash = (hash ^ ((const unsigned char *)data)[at]) * 1099511628211u;
    return hash;
}

// Its fields end in zero bytes. Returns their hash, so that building the same again adds no kernel.
u64 record_program(const char *kind, const char *options, const char *const *parts, size_t count) {
    char *text = NULL, folder[PATH_BYTES], path[PATH_BYTES];
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    if (!stream) return 0;
    fprintf(stream, "%s%c%s%c%s%c", kind, 0, getcwd(folder, sizeof folder) ?: "", 0, options ?: "", 0);
    for (size_t at = 0; at < count; at++) fprintf(stream, "%s%c", parts[at] ?: "", 0);
    u64 hash = fclose(stream) ? 0 : hashed(NO_BYTES, text, size);
    snprintf(path, sizeof path, "%s/%" PRIu64 "-%ld.program", log_folder, hash, syscall(SYS_gettid));
    if (hash && write_file(path, 0, text, size) && memmem(text, size, "include", 7))
        hash = hash_with_includes(path, hash);
    free(text);
    return hash;
}

static int by_kernel(const void *a, const void *b) {
    const struct record *left = a, *right = b;
    return left->program == right->program ? strcmp(left->name, right->name) : left->program < right->program ? -1 : 1;
}

// Under the lock.
struct record *record_of(u64 program, u64 source, const char *name) {
    struct record fresh = {.program = program, .source = source}, **node, *record = NULL;
    snprintf(fresh.name, sizeof fresh.name, "%s", name);
    if ((node = tfind(&fresh, &records, by_kernel))) return *node;
    char path[PATH_BYTES];
    const int length = snprintf(path, sizeof path, "%s/XXXXXX.kernel", log_folder), suffix = strlen(".kernel");
    const int file = mkostemps(path, suffix, O_CLOEXEC);
    if (file < 0) return NULL;
    memcpy(fresh.file, path + length - suffix - 6, 6);
    if (put(file, 0, &fresh, sizeof fresh)) record = mapped_file(file, sizeof fresh);
    else close(file);
    if (record) tsearch(record, &records, by_kernel);
    return record;
}
