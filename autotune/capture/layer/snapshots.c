// Copy a launch's arguments, and its buffers before and after it. A few for each kernel stay on disk.
#include "layer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { KEPT = 6, HEADER_BYTES = 4096 };  // room for Python to make each file an .npy where it lies

struct memory {
    handle id;
    size_t size, region[3];
    bool is_image, is_hidden;  // from the host
    void *before, *after;
};

struct snapshot {
    struct snapshot *other;  // in the list of those on disk
    struct record *record;
    struct class *class;
    handle queue, last;
    bool blocks, is_whole, changes, is_largest;
    u64 bytes, time_ns, reading_ns;
    char *text, name[8];  // its JSON, and its folder
    size_t text_size;
    u32 count;
    struct memory memories[];
};

static struct snapshot *kept;
static _Atomic u64 *bytes_on_disk;  // shared by all processes

void forget_snapshots(void) { kept = NULL; }

static void path_of(const struct snapshot *s, char *path, const char *suffix, u32 number) {
    snprintf(path, PATH_BYTES, "%s/%s/%u.%s", data_folder, s->name, number, suffix);
}

static void remove_files(struct snapshot *s) {
    char path[PATH_BYTES];
    path_of(s, path, "json", 0), unlink(path);
    for (u32 at = 0; at < s->count; at++) {
        path_of(s, path, "before", at), unlink(path);
        path_of(s, path, "after", at), unlink(path);
    }
    *strrchr(path, '/') = 0, rmdir(path);
    *bytes_on_disk -= s->bytes;
}

// The time of the launches that it stands for. One that changes nothing shows little.
static double worth(const struct snapshot *s) {
    return (s->time_ns + 1.0) * s->class->launches * (s->changes ? 1 : 0.1);
}

// Removes the least worthy of those whose kernel has more than `spared`: that kernel's, or else any kernel's.
static bool evict(const struct record *record, int spared) {
    struct snapshot **least = NULL, *victim = NULL;
    LOCKED {
        for (struct snapshot **link = &kept; *link; link = &(*link)->other) {
            if ((record && (*link)->record != record) || (least && worth(*link) >= worth(*least))) continue;
            int siblings = 0;
            for (const struct snapshot *s = kept; s; s = s->other) siblings += s->record == (*link)->record;
            if (siblings > spared) least = link;
        }
        if (least) victim = *least, *least = victim->other;
    }
    if (victim) remove_files(victim), free(victim);
    return victim;
}

static bool reserve(struct snapshot *s, u64 bytes) {
    s->bytes += bytes;
    *bytes_on_disk += bytes;
    while (s->bytes <= most_bytes && *bytes_on_disk > most_bytes)
        if (!evict(NULL, 1) && !(s->is_largest && evict(s->record, 0))) break;
    return *bytes_on_disk <= most_bytes;
}

static void print_hex(FILE *json, const char *key, const void *data, size_t size) {
    fprintf(json, "\"%s\":\"", key);
    for (size_t at = 0; at < size; at++) fprintf(json, "%02x", ((const unsigned char *)data)[at]);
    fputs("\"", json);
}

static void print_sizes(FILE *json, const char *key, const size_t *sizes, u32 count) {
    fprintf(json, "\"%s\":[", key);
    for (u32 at = 0; sizes && at < count; at++) fprintf(json, "%s%zu", at ? "," : "", sizes[at]);
    fputs("],", json);
}

static void print_device(FILE *json, handle queue) {
    static const struct { const char *key; u32 what; } facts[] = {
        {"device", CL_DEVICE_NAME}, {"version", CL_DEVICE_VERSION}, {"extensions", CL_DEVICE_EXTENSIONS}};
    handle device = NULL;
    GET(GetCommandQueueInfo, queue, CL_QUEUE_DEVICE, device);
    for (int at = 0; at < 3; at++) {
        char *text = text_of(next.GetDeviceInfo, device, facts[at].what);
        print_hex(json, facts[at].key, text, text ? strlen(text) : 0), fputs(",", json);
        free(text);
    }
}

// Under the lock. Returns whether one is in shared virtual memory.
static bool print_arguments(FILE *json, struct snapshot *s, const struct object *kernel) {
    bool uses_svm = kernel->uses_svm;
    fputs("\"arguments\":[", json);
    for (const struct argument *a = kernel->arguments; a < kernel->arguments + kernel->count; a++) {
        handle id = a->kind == MEMORY || a->kind == SAMPLER ? *(handle *)a->value : NULL;
        const struct object *sampler = a->kind == SAMPLER ? found(id, IS_SAMPLER) : NULL;
        fprintf(json, "%s{\"size\":%zu", a > kernel->arguments ? "," : "", a->size);
        if (a->value) fputs(",", json), print_hex(json, "value", a->value, a->size);
        if (sampler)
            fprintf(json, ",\"sampler\":[%u,%u,%u]", sampler->sampler[0], sampler->sampler[1], sampler->sampler[2]);
        if (a->kind == MEMORY && found(id, IS_MEMORY)) {
            u32 at = 0;
            while (at < s->count && s->memories[at].id != id) at++;
            if (at == s->count) s->memories[s->count++].id = id;
            fprintf(json, ",\"memory\":%u", at);
        }
        fputs("}", json);
        uses_svm |= a->kind == SVM;
    }
    fputs("],", json);
    return uses_svm;
}

static void print_memory(FILE *json, struct memory *m) {
    u32 type = 0, format[2] = {0}, axes = 0;
    u64 flags = 0;
    size_t offset = 0;
    handle parent = NULL;
    GET(GetMemObjectInfo, m->id, CL_MEM_TYPE, type), GET(GetMemObjectInfo, m->id, CL_MEM_FLAGS, flags);
    m->is_image = type != CL_MEM_OBJECT_BUFFER, m->is_hidden = flags & (CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_NO_ACCESS);
    if (m->is_image) {
        GET(GetImageInfo, m->id, CL_IMAGE_FORMAT, format), GET(GetImageInfo, m->id, CL_IMAGE_ELEMENT_SIZE, m->size);
        m->region[0] = m->region[1] = m->region[2] = 1;
        // Which of a width, height, depth and array size each type has, from 2D to a 1D buffer.
        static const char *const has[] = {"wh--", "whd-", "wh-n", "w---", "w--n", "w---"};
        for (u32 at = 0, kind = type - CL_MEM_OBJECT_IMAGE2D; kind < 6 && at < 4; at++)
            if (has[kind][at] != '-' && !GET(GetImageInfo, m->id, CL_IMAGE_WIDTH + at, m->region[axes]))
                m->size *= m->region[axes++];
    } else {
        GET(GetMemObjectInfo, m->id, CL_MEM_SIZE, m->size), GET(GetMemObjectInfo, m->id, CL_MEM_OFFSET, offset);
        GET(GetMemObjectInfo, m->id, CL_MEM_ASSOCIATED_MEMOBJECT, parent);
    }
    fputs("{", json), print_sizes(json, "region", m->region, axes);
    fprintf(json, "\"type\":%u,\"format\":[%u,%u],\"size\":%zu,\"offset\":%zu,\"root\":%" PRIuPTR "}", type, format[0],
            format[1], m->size, offset, (uintptr_t)(parent ?: m->id));
}

// Faults on small pages would cost more than the copy.
static void *allocated(size_t size) {
    enum { HUGE_PAGE = 1 << 21 };
    void *memory = NULL;
    if (size < HUGE_PAGE) return malloc(size);
    if (!posix_memalign(&memory, HUGE_PAGE, size)) madvise(memory, size, MADV_HUGEPAGE);
    return memory;
}

// What the host may not read, and an image, go through a plain buffer.
static bool read_memory(struct snapshot *s, const struct memory *m, void **into, u32 waits, const handle *wait_for) {
    handle context = NULL, source = m->id, copied = NULL, read = NULL;
    const size_t origin[3] = {0};
    int status = (*into = allocated(m->size)) ? 0 : CL_INVALID_VALUE;
    if (!status && (m->is_image || m->is_hidden)) {
        GET(GetCommandQueueInfo, s->queue, CL_QUEUE_CONTEXT, context);
        source = next.CreateBuffer(context, CL_MEM_READ_WRITE, m->size, NULL, &status);
        if (!status && m->is_image)
            status =
                next.EnqueueCopyImageToBuffer(s->queue, m->id, source, origin, m->region, 0, waits, wait_for, &copied);
        else if (!status)
            status = next.EnqueueCopyBuffer(s->queue, m->id, source, 0, 0, m->size, waits, wait_for, &copied);
        waits = 1, wait_for = &copied;
    }
    if (!status)
        status = next.EnqueueReadBuffer(s->queue, source, s->blocks, 0, m->size, *into, waits, wait_for, &read);
    u64 time_ns = 0;
    if (!status && s->blocks && duration_of(read, &time_ns)) s->reading_ns += time_ns;
    if (copied) next.ReleaseEvent(copied);
    if (source && source != m->id) next.ReleaseMemObject(source);
    if (!status && s->last) next.ReleaseEvent(s->last);
    if (!status) s->last = read;
    return !status;
}

static void note(struct record *record, enum obstacle obstacle) { LOCKED record->obstacles |= obstacle; }

static struct snapshot *described(const struct launch *l, struct record *record, struct class *class) {
    struct snapshot *s = NULL;
    FILE *json = NULL;
    bool uses_svm = false;
    LOCKED {
        char path[PATH_BYTES];
        snprintf(path, sizeof path, "%s/bytes", log_folder);
        if (!bytes_on_disk) bytes_on_disk = mapped_file(open(path, O_RDWR | O_CLOEXEC), sizeof *bytes_on_disk);
        const struct object *kernel = found(l->kernel, IS_KERNEL);
        if (!bytes_on_disk || !kernel || !(s = calloc(1, sizeof *s + kernel->count * sizeof(struct memory)))) continue;
        if (!(json = open_memstream(&s->text, &s->text_size))) continue;
        u64 number = 0;
        for (int at = 0; at < CLASSES; at++) number += record->classes[at].launches;
        fprintf(json, "{\"record\":\"%s\",\"class\":%td,\"number\":%" PRIu64 ",", record->file, class - record->classes,
                number);
        uses_svm = print_arguments(json, s, kernel);
    }
    if (!json) return free(s), NULL;
    print_device(json, l->queue);
    print_sizes(json, "global", l->global, l->dimensions), print_sizes(json, "local", l->local, l->dimensions);
    print_sizes(json, "offset", l->offset, l->dimensions), fputs("\"memories\":[", json);
    for (u32 at = 0; at < s->count; at++) fputs(at ? "," : "", json), print_memory(json, s->memories + at);
    fprintf(json, "],\"time_ns\":%20s}", "");  // filled in when it is known
    if (uses_svm) note(record, USES_SVM);
    if (fclose(json) || uses_svm) return free(s->text), free(s), NULL;
    s->record = record, s->class = class, s->queue = l->queue;
    return s;
}

// In a callback, or while a user event is unset, waiting could hang the program. The reads then just join the queue.
struct snapshot *begin_snapshot(const struct launch *l, struct record *record, struct class *class, bool is_largest) {
    u64 properties = 0, bytes = 0;
    const bool blocks = !unset_user_events && !open_callbacks;
    if (GET(GetCommandQueueInfo, l->queue, CL_QUEUE_PROPERTIES, properties)) return NULL;
    if (!blocks && (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)) return note(record, WAITS_FOR_HOST), NULL;
    struct snapshot *s = described(l, record, class);
    if (!s) return NULL;
    for (u32 at = 0; at < s->count; at++) bytes += s->memories[at].size;
    s->blocks = blocks,
    s->is_largest = is_largest && 2 * bytes <= most_bytes;  // then it may displace its kernel's last
    if (!(s->is_whole = reserve(s, bytes))) note(record, OVER_LIMIT);
    else LOCKED record->copied_bytes += bytes;
    for (struct memory *m = s->memories; s->is_whole && m < s->memories + s->count; m++)
        if (!(s->is_whole = read_memory(s, m, &m->before, l->waits, l->wait_for))) note(record, UNREADABLE);
    return s;
}

// Returns the event that must end before it is saved.
handle end_snapshot(struct snapshot *s, handle launched) {
    for (struct memory *m = s->memories; launched && s->is_whole && m < s->memories + s->count; m++)
        if (!(s->is_whole = read_memory(s, m, &m->after, 1, &launched))) note(s->record, UNREADABLE);
    return s->last;
}

// On a full disk, spare copies of other launches give way.
static bool write_contents(const struct snapshot *s, const char *suffix, u32 at, const void *contents) {
    char path[PATH_BYTES];
    path_of(s, path, suffix, at);
    while (errno = 0, !write_file(path, HEADER_BYTES, contents, s->memories[at].size))
        if ((errno != ENOSPC && errno != EDQUOT) || !evict(NULL, 1)) return false;
    return true;
}

static u64 now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}

static enum obstacle write_files(struct snapshot *s) {
    char path[PATH_BYTES], digits[21];
    for (u32 at = 0; at < s->count; at++) {
        const struct memory *m = s->memories + at;
        const bool changes = memcmp(m->before, m->after, m->size);
        if (changes && !reserve(s, m->size)) return OVER_LIMIT;
        if (!write_contents(s, "before", at, m->before) || (changes && !write_contents(s, "after", at, m->after)))
            return NO_ROOM;
        s->changes |= changes;
    }
    snprintf(digits, sizeof digits, "%20" PRIu64, s->time_ns);
    memcpy(s->text + s->text_size - 21, digits, 20);
    path_of(s, path, "json", 0);
    return write_file(path, 0, s->text, s->text_size) ? 0 : NO_ROOM;
}

void save_snapshot(struct snapshot *s, u64 time_ns, bool has_run) {
    char folder[PATH_BYTES];
    const u64 began = now_ns();
    const int length = snprintf(folder, sizeof folder, "%s/XXXXXX", data_folder);
    const bool is_whole = has_run && s->is_whole, has_folder = is_whole && mkdtemp(folder);
    memcpy(s->name, folder + length - 6, 6), s->time_ns = time_ns;
    const enum obstacle obstacle = has_folder ? write_files(s) : is_whole ? NO_ROOM : 0;
    for (u32 at = 0; at < s->count; at++) free(s->memories[at].before), free(s->memories[at].after);
    free(s->text);
    LOCKED s->record->obstacles |= obstacle, s->record->copying_ns += s->reading_ns + now_ns() - began;
    if (!is_whole || obstacle) {
        remove_files(s), free(s);
        return;
    }
    evict(s->record, KEPT - 1);  // before it is listed, since its own class has had no time to grow
    LOCKED s->other = kept, kept = s;
}
