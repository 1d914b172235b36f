// Launch a winner in place of the program's kernel. A twin of each kernel object is given the same arguments.
#include "layer.h"

// A program may make a kernel object for every launch, so the winners that are loaded stay until their context goes.
static struct loaded {
    struct loaded *other;
    const struct winner *winner;
    handle context, device, program;
} *loaded;

static handle program_of(const struct winner *winner, handle context, handle device) {
    handle program = NULL;
    LOCKED for (const struct loaded *l = loaded; l; l = l->other)
        if (l->winner == winner && l->context == context && l->device == device) program = l->program;
    struct loaded *new = program ? NULL : malloc(sizeof *new);
    if (!new) return program;
    const unsigned char *binary = binary_of(winner);
    program = next.CreateProgramWithBinary(context, 1, &device, &(size_t){winner->binary_bytes}, &binary, NULL, NULL);
    if (program && next.BuildProgram(program, 1, &device, "", NULL, NULL)) next.ReleaseProgram(program), program = NULL;
    if (!program) return free(new), NULL;
    LOCKED *new = (struct loaded){loaded, winner, context, device, program}, loaded = new;
    return program;
}

void unload_winners(handle context) {
    struct loaded *gone = NULL, *one;
    LOCKED for (struct loaded **link = &loaded; (one = *link);) {
        if (one->context == context) *link = one->other, one->other = gone, gone = one;
        else link = &one->other;
    }
    while ((one = gone)) gone = one->other, next.ReleaseProgram(one->program), free(one);
}

// No other thread may set the kernel's arguments while it is launched, so they are read without the lock.
static handle twin_of(const struct object *kernel, const struct winner *winner, handle device) {
    handle context = NULL;
    GET(GetKernelInfo, kernel->id, CL_KERNEL_CONTEXT, context);
    handle program = program_of(winner, context, device);
    handle twin = program ? next.CreateKernel(program, winner->kernel, NULL) : NULL;
    for (u32 at = 0; twin && at < kernel->count; at++) {
        const struct argument *a = kernel->arguments + at;
        if (a->kind != UNSET && a->kind != SVM && next.SetKernelArg(twin, at, a->size, a->value))
            next.ReleaseKernel(twin), twin = NULL;
    }
    return twin;
}

// What the kernel has on that device. It is worked out at its first launch there.
static struct stand_in stand_in_for(struct object *kernel, handle device) {
    struct stand_in made = {.device = device}, known = {0};
    LOCKED for (int at = 0; at < STAND_INS; at++) if (kernel->stand_ins[at].device == device) known = kernel->stand_ins[at];
    if (known.device) return known;
    if (kernel->stand_ins[STAND_INS - 1].device) return (struct stand_in){.refusal = OTHER_DEVICE};
    made.winner = winner_for(kernel, device, &made.refusal);
    if (made.winner && made.winner->binary_bytes && !(made.twin = twin_of(kernel, made.winner, device)))
        made.refusal = DOES_NOT_LOAD;
    LOCKED for (int at = 0; at < STAND_INS && !known.device; at++) {
        if (!kernel->stand_ins[at].device) kernel->stand_ins[at] = made;
        if (kernel->stand_ins[at].device == device) known = kernel->stand_ins[at];
    }
    if (made.twin && made.twin != known.twin) next.ReleaseKernel(made.twin);  // another thread was first
    return known.device ? known : (struct stand_in){.refusal = OTHER_DEVICE};
}

void pass_argument_on(handle id, u32 at, size_t size, const void *value) {
    struct object *kernel = NULL;
    LOCKED kernel = found(id, IS_KERNEL);
    for (struct stand_in *s = kernel ? kernel->stand_ins : NULL; s && s < kernel->stand_ins + STAND_INS; s++)
        if (s->twin && next.SetKernelArg(s->twin, at, size, value)) s->refusal = DOES_NOT_LOAD;
}

void release_twins(handle id) {
    struct stand_in gone[STAND_INS] = {0};
    struct object *kernel;
    LOCKED if ((kernel = found(id, IS_KERNEL)))
        memcpy(gone, kernel->stand_ins, sizeof gone), memset(kernel->stand_ins, 0, sizeof gone);
    for (int at = 0; at < STAND_INS; at++)
        if (gone[at].twin) next.ReleaseKernel(gone[at].twin);
}

void count_launch(handle id, enum refusal refusal) {
    const struct object *kernel;
    LOCKED if ((kernel = found(id, IS_KERNEL)) && kernel->record) {
        struct record *record = kernel->record;
        record->classes->key = 1, record->classes->launches++, record->replaced += !refusal, record->refusals |= refusal;
    }
}

static int enqueue(const struct launch *l, handle *event) {
    return next.EnqueueNDRangeKernel(l->queue, l->kernel, l->dimensions, l->offset, l->global, l->local, l->waits,
                                     l->wait_for, event);
}

static int enqueue_winner(struct launch launch, const struct stand_in *stand_in, handle *event) {
    const struct winner *w = stand_in->winner;
    size_t global[3], local[3];
    for (u32 at = 0; w->has_axes && at < launch.dimensions; at++) {
        const struct axis *axis = w->axes + at;
        global[at] = (launch.global[axis->source] + axis->tile - 1) / axis->tile * (axis->local ?: 1);
        local[at] = axis->local;
    }
    if (w->has_axes) launch.global = global, launch.local = local[0] ? local : NULL;
    launch.kernel = stand_in->twin ?: launch.kernel;
    return enqueue(&launch, event);
}

int launch_winner(const struct launch *launch, handle *event, bool counts) {
    struct object *kernel = NULL;
    handle device = NULL;
    if (replaces) LOCKED kernel = found(launch->kernel, IS_KERNEL);
    if (!kernel || !kernel->name || GET(GetCommandQueueInfo, launch->queue, CL_QUEUE_DEVICE, device))
        return enqueue(launch, event);
    struct stand_in stand_in = stand_in_for(kernel, device);
    if (!stand_in.refusal) LOCKED stand_in.refusal = refusal_of(stand_in.winner, kernel, launch);
    if (!stand_in.refusal && enqueue_winner(*launch, &stand_in, event)) stand_in.refusal = DOES_NOT_LOAD;
    const int status = stand_in.refusal ? enqueue(launch, event) : 0;
    if (!status && counts) count_launch(launch->kernel, stand_in.refusal);
    return status;
}
