// The OpenCL calls that the layer stands in front of, and its entry points for the loader.
#include "layer.h"

#include <dlfcn.h>
#include <inttypes.h>

#define EXPORTED __attribute__((visibility("default")))

struct next next;
char *log_folder, *data_folder, *wanted_kernels;
u64 most_bytes;
atomic_int unset_user_events;
_Thread_local int open_callbacks;
static char *late_runtimes;
static bool records;
bool replaces;

static int answer(const void *source, size_t bytes, size_t room, void *value, size_t *size) {
    if (value && room < bytes) return CL_INVALID_VALUE;
    if (value) memcpy(value, source, bytes);
    if (size) *size = bytes;
    return 0;
}

// The platforms of these libraries come last and in this order, so that "the first platform" stays the same one.
static int GetPlatformIDs(u32 room, handle *platforms, u32 *count) {
    handle all[64], own[8];
    u32 total = 0, moved = 0;
    char *names = strdup(late_runtimes ?: ""), *rest = names;
    if (!names || (platforms ? !room : !count) || next.GetPlatformIDs(64, all, &total) || total > 64)
        return free(names), next.GetPlatformIDs(room, platforms, count);
    for (const char *name; (name = strsep(&rest, ":"));) {
        void *library = *name ? dlopen(name, RTLD_LAZY | RTLD_NOLOAD) : NULL;
        void *(*lookup)(const char *) = library ? dlsym(library, "clGetExtensionFunctionAddress") : NULL;
        int (*list)(u32, handle *, u32 *) = lookup ? lookup("clIcdGetPlatformIDsKHR") : NULL;
        u32 listed = 0;
        if (list && list(8, own, &listed)) listed = 0;
        for (u32 late = 0; late < listed && late < 8; late++) {
            u32 others = 0;
            bool has_moved = false;  // under another name of its library
            for (u32 at = total - moved; at < total; at++) has_moved |= all[at] == own[late];
            for (u32 at = 0; !has_moved && at < total; at++)
                if (all[at] != own[late]) all[others++] = all[at];
            if (!has_moved && others < total) all[others] = own[late], total = others + 1, moved++;
        }
        if (library) dlclose(library);
    }
    free(names);
    if (platforms) memcpy(platforms, all, (room < total ? room : total) * sizeof *all);
    if (count) *count = total;
    return 0;
}

// Every queue gets profiling, and hides it from a program that did not ask.
static handle CreateCommandQueue(handle context, handle device, u64 properties, int *status) {
    handle queue = next.CreateCommandQueue(context, device, properties | CL_QUEUE_PROFILING_ENABLE, status);
    remember(&(struct object){queue, IS_QUEUE, .hides_profiling = !(properties & CL_QUEUE_PROFILING_ENABLE)});
    return queue;
}

static handle CreateCommandQueueWithProperties(handle context, handle device, const u64 *given, int *status) {
    struct object queue = {.kind = IS_QUEUE};
    u64 profiled[18] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE}, *end = profiled + 2, asked = 0;
    size_t at = 0;
    for (; given && given[at] && at < 14; at += 2)
        if (given[at] == CL_QUEUE_PROPERTIES) profiled[1] |= asked = given[at + 1];
        else *end++ = given[at], *end++ = given[at + 1];
    if (!(asked & CL_QUEUE_PROFILING_ENABLE) && !(given && given[at]))
        queue.id = next.CreateCommandQueueWithProperties(context, device, profiled, status);
    if (!(queue.hides_profiling = queue.id))
        queue.id = next.CreateCommandQueueWithProperties(context, device, given, status);
    else if (given) memcpy(queue.properties, given, queue.property_bytes = (at + 1) * sizeof *given);
    remember(&queue);
    return queue.id;
}

static struct object queue_of(handle id) {
    struct object copy = {0}, *queue;
    LOCKED if ((queue = found(id, IS_QUEUE))) copy = *queue;
    return copy;
}

static int GetCommandQueueInfo INFO(handle id) {
    const struct object queue = queue_of(id);
    if (what == CL_QUEUE_PROPERTIES_ARRAY && queue.hides_profiling &&
        !next.GetCommandQueueInfo(id, what, 0, NULL, &(size_t){0}))
        return answer(queue.properties, queue.property_bytes, room, value, size);
    const int status = next.GetCommandQueueInfo(id, what, room, value, size);
    if (!status && value && what == CL_QUEUE_PROPERTIES && queue.hides_profiling)
        *(u64 *)value &= ~CL_QUEUE_PROFILING_ENABLE;
    return status;
}

static int GetEventProfilingInfo INFO(handle event) {
    handle queue = NULL;
    if (!GET(GetEventInfo, event, CL_EVENT_COMMAND_QUEUE, queue) && queue_of(queue).hides_profiling)
        return CL_PROFILING_INFO_NOT_AVAILABLE;
    return next.GetEventProfilingInfo(event, what, room, value, size);
}

// An image that is made from a buffer counts as all of that buffer.
static struct extent extent_of(handle id) {
    handle parent = NULL;
    size_t offset = 0, size = 0;
    u64 flags = 0;
    u32 type = 0;
    void *on_host = NULL;
    GET(GetMemObjectInfo, id, CL_MEM_TYPE, type), GET(GetMemObjectInfo, id, CL_MEM_ASSOCIATED_MEMOBJECT, parent);
    GET(GetMemObjectInfo, id, CL_MEM_OFFSET, offset), GET(GetMemObjectInfo, id, CL_MEM_SIZE, size);
    if (parent) {
        const struct extent whole = extent_of(parent);
        const u64 begin = whole.begin + offset;
        return type == CL_MEM_OBJECT_BUFFER ? (struct extent){whole.root, begin, begin + size} : whole;
    }
    if (!GET(GetMemObjectInfo, id, CL_MEM_FLAGS, flags) && (flags & CL_MEM_USE_HOST_PTR))
        GET(GetMemObjectInfo, id, CL_MEM_HOST_PTR, on_host);
    return (struct extent){on_host ? 0 : (uintptr_t)id, (uintptr_t)on_host, (uintptr_t)on_host + size};
}

static handle as_memory(handle id) {
    return remember(&(struct object){id, IS_MEMORY, .extent = id && replaces ? extent_of(id) : (struct extent){0}}), id;
}
static handle as_binary(handle id) { return remember(&(struct object){id, IS_PROGRAM, .origin = FROM_BINARY}), id; }
static handle as_source(handle id) { return remember(&(struct object){id, IS_PROGRAM, .origin = FROM_SOURCE}), id; }

static handle as_sampler(handle id) {
    struct object sampler = {id, IS_SAMPLER, .count = 0};
    for (u32 at = 0; id && at < 3; at++)  // the addressing and the filter come next
        GET(GetSamplerInfo, id, CL_SAMPLER_NORMALIZED_COORDS + at, sampler.sampler[at]);
    return remember(&sampler), id;
}

static handle as_kernel(handle id) {
    struct object kernel = {id, IS_KERNEL, .count = 0};
    handle program = NULL;
    char *name = id ? text_of(next.GetKernelInfo, id, CL_KERNEL_FUNCTION_NAME) : NULL;
    if (name)
        GET(GetKernelInfo, id, CL_KERNEL_PROGRAM, program), GET(GetKernelInfo, id, CL_KERNEL_NUM_ARGS, kernel.count);
    if (name) LOCKED {
        const struct object *built = found(program, IS_PROGRAM);
        if (built) kernel.source = built->source, kernel.includes = built->includes;
        if (log_folder) kernel.record = record_of(built ? built->program : 0, kernel.source, name);
    }
    return kernel.name = name, remember(&kernel), id;
}

#define NOTED(as, name, parameters, ...) \
    static handle name parameters { return as(next.name(__VA_ARGS__)); }
NOTED(as_memory, CreateBuffer, (handle c, u64 f, size_t n, void *p, int *s), c, f, n, p, s)
NOTED(as_memory, CreateBufferWithProperties,
      (handle c, const u64 *w, u64 f, size_t n, void *p, int *s), c, w, f, n, p, s)
NOTED(as_memory, CreateSubBuffer, (handle b, u64 f, u32 t, const void *r, int *s), b, f, t, r, s)
NOTED(as_memory, CreateImage, (handle c, u64 f, const void *t, const void *d, void *p, int *s), c, f, t, d, p, s)
NOTED(as_memory, CreateImageWithProperties,
      (handle c, const u64 *w, u64 f, const void *t, const void *d, void *p, int *s),
      c, w, f, t, d, p, s)
NOTED(as_memory, CreateImage2D, (handle c, u64 f, const void *t, size_t x, size_t y, size_t r, void *p, int *s),
      c, f, t, x, y, r, p, s)
NOTED(as_memory, CreateImage3D,
      (handle c, u64 f, const void *t, size_t x, size_t y, size_t z, size_t r, size_t l, void *p, int *s),
      c, f, t, x, y, z, r, l, p, s)
NOTED(as_sampler, CreateSampler, (handle c, u32 n, u32 a, u32 f, int *s), c, n, a, f, s)
NOTED(as_sampler, CreateSamplerWithProperties, (handle c, const u64 *w, int *s), c, w, s)
NOTED(as_source, CreateProgramWithSource, (handle c, u32 n, const char **t, const size_t *l, int *s), c, n, t, l, s)
NOTED(as_binary, CreateProgramWithIL, (handle c, const void *b, size_t l, int *s), c, b, l, s)
NOTED(as_binary, CreateProgramWithBinary,
      (handle c, u32 n, const handle *d, const size_t *l, const void *b, int *e, int *s),
      c, n, d, l, b, e, s)
NOTED(as_kernel, CreateKernel, (handle p, const char *name, int *s), p, name, s)

static int CreateKernelsInProgram(handle program, u32 room, handle *kernels, u32 *count) {
    u32 made = 0;
    const int status = next.CreateKernelsInProgram(program, room, kernels, &made);
    for (u32 at = 0; !status && kernels && at < made; at++) as_kernel(kernels[at]);
    if (!status && count) *count = made;
    return status;
}

static u64 with_text(u64 hash, const char *text) { return hashed(hash, text ?: "", strlen(text ?: "") + 1); }

static void note_build(handle id, const char *options, u32 headers, const handle *programs, const char **names) {
    struct object *program;
    bool has_source = false;
    LOCKED has_source = (program = found(id, IS_PROGRAM)) && program->origin == FROM_SOURCE;
    char **parts =
        has_source && (!headers || (programs && names)) ? calloc(1 + 2 * (size_t)headers, sizeof *parts) : NULL;
    if (!parts) return;
    for (u32 at = 0; at <= headers; at++)
        parts[2 * at] = text_of(next.GetProgramInfo, at ? programs[at - 1] : id, CL_PROGRAM_SOURCE);
    for (u32 at = 0; at < headers; at++) parts[2 * at + 1] = (char *)names[at];
    u64 source = with_text(NO_BYTES, options);
    for (u32 at = 0; at <= 2 * headers; at++) source = with_text(source, parts[at]);
    const u64 includes = includes_of(source);
    const u64 hash = !records ? source : record_program("source", options, (const char **)parts, 1 + 2 * (size_t)headers);
    LOCKED if ((program = found(id, IS_PROGRAM))) program->program = hash, program->source = source, program->includes = includes;
    for (u32 at = 0; at <= headers; at++) free(parts[2 * at]);
    free(parts);
}

static int BuildProgram(handle program, DEVICES, void *notify, void *data) {
    note_build(program, options, 0, NULL, NULL);
    return next.BuildProgram(program, count, devices, options, notify, data);
}

static int CompileProgram(handle program, DEVICES, u32 headers, const handle *programs, const char **names,
                          void *notify, void *data) {
    note_build(program, options, headers, programs, names);
    return next.CompileProgram(program, count, devices, options, headers, programs, names, notify, data);
}

static handle LinkProgram(handle context, DEVICES, u32 inputs, const handle *programs, void *notify, void *data,
                          int *status) {
    handle linked = next.LinkProgram(context, count, devices, options, inputs, programs, notify, data, status);
    char *list = linked ? calloc(inputs + 1, 21) : NULL, *end = list;
    struct object program = {linked, IS_PROGRAM, .origin = FROM_BINARY, .source = with_text(NO_BYTES, options)};
    for (u32 at = 0; list && at < inputs; at++) LOCKED {
        const struct object *input = found(programs[at], IS_PROGRAM);
        end += sprintf(end, "%" PRIu64 " ", input ? input->program : 0);
        program.source = hashed(program.source, &(u64){input ? input->source : 0}, sizeof(u64));
    }
    if (list) program.program = !records ? program.source : record_program("link", options, (const char **)&list, 1);
    program.includes = includes_of(program.source);
    return free(list), remember(&program), linked;
}

// Under the lock.
static void set_argument(struct object *kernel, u32 at, int kind, size_t size, const void *value) {
    if (!kernel || at >= kernel->count) return;
    struct argument *argument = kernel->arguments + at;
    if (argument->size != size || !value || !argument->value)
        free(argument->value), argument->value = value ? malloc(size) : NULL;
    if (argument->value) memcpy(argument->value, value, size);
    argument->size = size, argument->kind = value && !argument->value ? UNSET : kind;
}

static int SetKernelArg(handle kernel, u32 at, size_t size, const void *value) {
    const int status = next.SetKernelArg(kernel, at, size, value);
    handle id = NULL;
    if (!status && value && size == sizeof id) memcpy(&id, value, size);
    if (!status) LOCKED {
            const int kind = !value                        ? NO_VALUE
                             : id && found(id, IS_MEMORY)  ? MEMORY
                             : id && found(id, IS_SAMPLER) ? SAMPLER
                                                           : BYTES;
            set_argument(found(kernel, IS_KERNEL), at, kind, size, value);
    }
    if (!status && replaces) pass_argument_on(kernel, at, size, value);
    return status;
}

static int SetKernelArgSVMPointer(handle kernel, u32 at, const void *pointer) {
    const int status = next.SetKernelArgSVMPointer(kernel, at, pointer);
    if (!status) LOCKED set_argument(found(kernel, IS_KERNEL), at, pointer ? SVM : NO_VALUE, sizeof pointer, NULL);
    return status;
}

static int SetKernelExecInfo(handle id, u32 what, size_t size, const void *value) {
    struct object *kernel;
    LOCKED if (what == CL_KERNEL_EXEC_INFO_SVM_PTRS && (kernel = found(id, IS_KERNEL))) kernel->uses_svm = size;
    return next.SetKernelExecInfo(id, what, size, value);
}

static handle CloneKernel(handle id, int *status) {
    handle clone = as_kernel(next.CloneKernel(id, status));
    LOCKED {
        struct object *original = found(id, IS_KERNEL), *copy = found(clone, IS_KERNEL);
        for (u32 at = 0; original && copy && at < original->count; at++) {
            const struct argument *a = original->arguments + at;
            set_argument(copy, at, a->kind, a->size, a->value), copy->uses_svm = original->uses_svm;
        }
    }
    return clone;
}

static int EnqueueNDRangeKernel(handle queue, handle kernel, u32 dimensions, const size_t *offset, const size_t *global,
                                const size_t *local, EVENTS) {
    const struct launch launch = {queue, kernel, dimensions, offset, global, local, waits, wait_for};
    return records ? launch_kernel(&launch, event) : launch_winner(&launch, event, true);
}

// Its event would say that it is no task, so a task gets no winner.
static int EnqueueTask(handle queue, handle kernel, EVENTS) {
    if (records) return EnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){1}, &(size_t){1}, waits, wait_for, event);
    const int status = next.EnqueueTask(queue, kernel, waits, wait_for, event);
    if (!status) count_launch(kernel, OTHER_SIZES);
    return status;
}

// A winner's objects go with the program's last reference. Drivers count their own too, so they cannot be asked.
static bool is_last_release(handle id, int kind) {
    struct object *object;
    bool is_last = true;
    LOCKED if ((object = found(id, kind)) && object->retains) object->retains--, is_last = false;
    return is_last;
}

static int retained(int status, handle id, int kind) {
    struct object *object = NULL;
    if (!status) LOCKED if ((object = found(id, kind))) object->retains++;
    if (!status && !object && kind == IS_CONTEXT) remember(&(struct object){id, IS_CONTEXT, .retains = 1});
    return status;
}

static int RetainKernel(handle id) { return retained(next.RetainKernel(id), id, IS_KERNEL); }
static int RetainContext(handle id) { return retained(next.RetainContext(id), id, IS_CONTEXT); }

static int ReleaseKernel(handle id) {
    if (is_last_release(id, IS_KERNEL)) release_twins(id);
    return next.ReleaseKernel(id);
}

static int ReleaseContext(handle id) {
    if (replaces && is_last_release(id, IS_CONTEXT)) unload_winners(id);
    const int status = next.ReleaseContext(id);
    return collect_finished(), status;
}

static handle CreateUserEvent(handle context, int *status) {
    handle event = next.CreateUserEvent(context, status);
    unset_user_events += event != NULL;
    return event;
}

static int SetUserEventStatus(handle event, int value) {
    const int status = next.SetUserEventStatus(event, value);
    unset_user_events -= !status;
    return status;
}

struct callback { void (*function)(handle, int, void *), *data; };

static void call_back(handle event, int status, void *wrapped) {
    const struct callback own = *(struct callback *)wrapped;
    free(wrapped), open_callbacks++;
    own.function(event, status, own.data), open_callbacks--;
}

static int SetEventCallback(handle event, int when, void (*function)(handle, int, void *), void *data) {
    struct callback *wrapped = function ? malloc(sizeof *wrapped) : NULL;
    if (!wrapped) return next.SetEventCallback(event, when, function, data);
    *wrapped = (struct callback){function, data};
    const int status = next.SetEventCallback(event, when, call_back, wrapped);
    if (status) free(wrapped);
    return status;
}

// Wherever a program may have waited, finished launches are written down, in case it ends next.
#define COLLECTING(result, name, parameters, ...) \
    static result name parameters { result returned = next.name(__VA_ARGS__); return collect_finished(), returned; }
COLLECTING(int, Finish, (handle q), q)
COLLECTING(int, WaitForEvents, (u32 n, const handle *events), n, events)
COLLECTING(int, GetEventInfo, INFO(handle event), event, what, room, value, size)
COLLECTING(int, ReleaseCommandQueue, (handle q), q)
COLLECTING(int, EnqueueReadBuffer, (handle q, handle b, u32 k, size_t o, size_t n, void *p, EVENTS),
           q, b, k, o, n, p, waits, wait_for, event)
COLLECTING(int, EnqueueReadImage,
           (handle q, handle i, u32 k, const size_t *o, const size_t *r, size_t x, size_t y, void *p, EVENTS),
           q, i, k, o, r, x, y, p, waits, wait_for, event)
COLLECTING(void *, EnqueueMapBuffer, (handle q, handle b, u32 k, u64 f, size_t o, size_t n, EVENTS, int *s),
           q, b, k, f, o, n, waits, wait_for, event, s)

static void before_fork(void) { pthread_mutex_lock(&lock); }
static void after_fork(void) { pthread_mutex_unlock(&lock); }
static void in_child(void) { forget_pending(), forget_snapshots(), after_fork(); }

static char *setting(const char *name) { return getenv(name) && *getenv(name) ? strdup(getenv(name)) : NULL; }

EXPORTED int clGetLayerInfo(u32 what, size_t room, void *value, size_t *size) {
    if (what == CL_LAYER_NAME) return answer("autotune", sizeof "autotune", room, value, size);
    return what == CL_LAYER_API_VERSION ? answer(&(u32){CL_LAYER_API_VERSION_100}, 4, room, value, size)
                                        : CL_INVALID_VALUE;
}

// The loader passes a call on where the table has no entry.
EXPORTED int clInitLayer(u32 entries, void *const *target, u32 *own_entries, void ***own) {
    static void *table[256];
    const char *winners = getenv("AUTOTUNE_WINNERS");
    records = getenv("AUTOTUNE_LAYER_LOG") && getenv("AUTOTUNE_LAYER_DATA");
    if (!target || !own_entries || !own || !(records || winners)) return CL_INVALID_VALUE;
    if (!log_folder && !replaces) {  // a process may hold two loaders
        pthread_atfork(before_fork, after_fork, in_child);
        if ((replaces = winners)) load_winners(winners);
    }
    log_folder = setting("AUTOTUNE_LAYER_LOG"), data_folder = setting("AUTOTUNE_LAYER_DATA");
    wanted_kernels = setting("AUTOTUNE_LAYER_KERNELS"),
    most_bytes = strtoull(getenv("AUTOTUNE_LAYER_BYTES") ?: "0", NULL, 10);
#define FIND(place, result, name, parameters) next.name = place < entries ? target[place] : NULL;
    FUNCTIONS(FIND)
#define PLACE(place, result, name, parameters) AT_##name = place,
    enum { FUNCTIONS(PLACE) };
#define HOOK(name) table[AT_##name] = 1 ? name : next.name  // the condition has the compiler compare their types
    // A stand-in for a loader without layers lies in the log's folder. It must list platforms as that one does.
    Dl_info loader = {0};
    const bool stands_in = dladdr(target[AT_GetPlatformIDs], &loader) && log_folder && strstr(loader.dli_fname, log_folder);
    if ((late_runtimes = setting(stands_in ? "AUTOTUNE_LAYER_ALL_RUNTIMES" : "AUTOTUNE_LAYER_ADDED_RUNTIMES")))
        HOOK(GetPlatformIDs);
    HOOK(CreateBuffer), HOOK(CreateBufferWithProperties), HOOK(CreateSubBuffer), HOOK(CreateSampler);
    HOOK(CreateImage), HOOK(CreateImageWithProperties), HOOK(CreateImage2D), HOOK(CreateImage3D);
    HOOK(CreateSamplerWithProperties), HOOK(CreateProgramWithSource), HOOK(CreateProgramWithIL),
        HOOK(CreateProgramWithBinary);
    HOOK(BuildProgram), HOOK(CompileProgram), HOOK(LinkProgram), HOOK(CreateKernel), HOOK(CreateKernelsInProgram);
    HOOK(CloneKernel), HOOK(SetKernelArg), HOOK(SetKernelArgSVMPointer), HOOK(SetKernelExecInfo);
    HOOK(EnqueueNDRangeKernel), HOOK(EnqueueTask), HOOK(ReleaseContext);
    if (replaces) HOOK(RetainKernel), HOOK(ReleaseKernel), HOOK(RetainContext);
    if (records) {
        HOOK(CreateCommandQueue), HOOK(CreateCommandQueueWithProperties), HOOK(GetCommandQueueInfo);
        HOOK(GetEventProfilingInfo), HOOK(CreateUserEvent), HOOK(SetUserEventStatus), HOOK(SetEventCallback);
        HOOK(Finish), HOOK(WaitForEvents), HOOK(ReleaseCommandQueue), HOOK(GetEventInfo);
        HOOK(EnqueueReadBuffer), HOOK(EnqueueReadImage), HOOK(EnqueueMapBuffer);
    }
    *own = table, *own_entries = entries < 256 ? entries : 256;
    return 0;
}

EXPORTED int clInitLayerWithProperties(u32 entries, void *const *target, u32 *own_entries, void ***own,
                                       const void *properties) {
    (void)properties;
    return clInitLayer(entries, target, own_entries, own);
}

EXPORTED int clDeinitLayer(void) { return 0; }
