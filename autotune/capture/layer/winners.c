// Read the winners of a folder, as `capture/winners.py` writes them, and decide whether one may stand in for a launch.
#include "layer.h"

#include <ctype.h>
#include <dirent.h>

static struct winner *winners;

static void *contents_of(const char *path, size_t *size) {
    FILE *file = fopen(path, "rbe");
    const long length = file && !fseek(file, 0, SEEK_END) ? ftell(file) : -1;
    char *data = length >= 0 && !fseek(file, 0, SEEK_SET) ? malloc(length + 1) : NULL;
    if (data && fread(data, 1, *size = length, file) != (size_t)length) free(data), data = NULL;
    if (file) fclose(file);
    return data;
}

static const char *paths_of(const struct winner *w) { return (const char *)(w->conditions + w->count); }

const unsigned char *binary_of(const struct winner *w) { return (const unsigned char *)paths_of(w) + w->path_bytes; }

// One that is damaged, or of another format, is passed over.
void load_winners(const char *folder) {
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        char path[PATH_BYTES];
        size_t size = 0;
        snprintf(path, sizeof path, "%s/%s", folder, entry->d_name);
        struct winner *w = strcmp(strrchr(entry->d_name, '.') ?: "", ".winner") ? NULL : contents_of(path, &size);
        const size_t head = offsetof(struct winner, source);
        if (w && size >= sizeof *w && !memcmp(w->format, "autotune winner1", sizeof w->format) &&
            w->checksum == hashed(NO_BYTES, (const char *)w + head, size - head))
            w->other = winners, winners = w;
        else free(w);
    }
    if (listing) closedir(listing);
}

static bool has_its_includes(const struct winner *w) {
    for (const struct condition *c = w->conditions; c < w->conditions + w->count; c++) {
        size_t size = 0;
        void *data = c->kind == FILE_HOLDS ? contents_of(paths_of(w) + c->first, &size) : NULL;
        const u64 hash = data ? hashed(NO_BYTES, data, size) : 0;
        free(data);
        if (c->kind == FILE_HOLDS && hash != c->second) return false;
    }
    return true;
}

// While the program is built, since it may remove them afterwards.
u64 includes_of(u64 source) {
    for (const struct winner *w = winners; w; w = w->other)
        if (w->source == source && has_its_includes(w)) return w->includes;
    return 0;
}

static bool is_named(handle device, u32 what, const char *wanted) {
    char *text = text_of(next.GetDeviceInfo, device, what), *start = text, *end = text ? text + strlen(text) : NULL;
    while (text && isspace((unsigned char)*start)) start++;
    while (text && end > start && isspace((unsigned char)end[-1])) *--end = 0;
    const bool is_same = text && !strcmp(start, wanted);
    return free(text), is_same;
}

const struct winner *winner_for(const struct object *kernel, handle device, enum refusal *refusal) {
    *refusal = NO_WINNER;
    for (const struct winner *w = winners; w; w = w->other) {
        if (strcmp(w->kernel, kernel->name)) continue;
        const bool has_source = w->source == kernel->source && w->includes == kernel->includes;
        if (has_source && is_named(device, CL_DEVICE_NAME, w->device) && is_named(device, CL_DRIVER_VERSION, w->driver))
            return *refusal = w->is_idle ? WINS_AS_WRITTEN : 0, w->is_idle ? NULL : w;
        if (has_source || *refusal == NO_WINNER) *refusal = has_source ? OTHER_DEVICE : OTHER_SOURCE;
    }
    return NULL;
}

// Under the lock. False for an object that the layer never saw made.
static bool extent_of(const struct argument *a, struct extent *extent) {
    handle id = NULL;
    if (a->value && a->size == sizeof id) memcpy(&id, a->value, sizeof id);
    const struct object *memory = id ? found(id, IS_MEMORY) : NULL;
    *extent = memory ? memory->extent : (struct extent){0};
    return !id || (memory && extent->end > extent->begin);
}

static enum refusal broken(const struct condition *c, const struct object *kernel) {
    if (c->kind == FILE_HOLDS) return 0;
    if (c->first >= kernel->count || (c->kind == APART && c->second >= kernel->count)) return OTHER_SOURCE;
    const struct argument *a = kernel->arguments + c->first;
    if (c->kind == SCALAR_HOLDS) return a->value && hashed(NO_BYTES, a->value, a->size) == c->second ? 0 : OTHER_SCALAR;
    struct extent one, two;
    if (!extent_of(a, &one) || !extent_of(kernel->arguments + c->second, &two)) return UNKNOWN_ARGUMENT;
    return one.root == two.root && one.begin < two.end && two.begin < one.end ? OVERLAPS : 0;
}

// A launch that the runtime would refuse is left to it, so that the program gets the same error.
static bool has_its_sizes(const struct winner *w, const struct launch *l) {
    if (l->dimensions != w->dimensions || !l->global) return false;
    for (u32 at = 0; at < l->dimensions; at++) {
        const u64 items = l->global[at], group = l->local ? l->local[at] : 0;
        if (!items || (w->global[at] && items != w->global[at]) || (w->no_offset && l->offset && l->offset[at]))
            return false;
        if (w->fixes_local && group != w->local[at]) return false;
        if (!w->has_axes) continue;
        const struct axis *axis = w->axes + at;
        if (items > MOST_ITEMS || (!w->global[axis->source] && l->global[axis->source] % axis->tile)) return false;
        if (l->local && (!group || group > w->local[at] || items % group)) return false;
    }
    return true;
}

// Under the lock.
enum refusal refusal_of(const struct winner *w, const struct object *kernel, const struct launch *launch) {
    enum refusal refusal = kernel->uses_svm ? UNKNOWN_ARGUMENT : has_its_sizes(w, launch) ? 0 : OTHER_SIZES;
    for (u32 at = 0; !refusal && at < kernel->count; at++)
        if (kernel->arguments[at].kind == UNSET || kernel->arguments[at].kind == SVM) refusal = UNKNOWN_ARGUMENT;
    for (u64 at = 0; !refusal && at < w->count; at++) refusal = broken(w->conditions + at, kernel);
    return refusal;
}
