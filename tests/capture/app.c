/* Uses OpenCL in the ways that real programs do, and checks its own results. Usage: app DEVICE_NAME SCENE... */
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define REQUIRE(holds) ((holds) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #holds), exit(99)))
#define SET(kernel, at, value) REQUIRE(!clSetKernelArg(kernel, at, sizeof(value), &(value)))
enum { N = 1024 };

static const char *SOURCE =
    "#include \"factor.h\"\n"
    "#define SCALING(name) __kernel void name(__global float *x, __global float *y) \\\n"
    "    { y[get_global_id(0)] = FACTOR * x[get_global_id(0)] + SHIFT; }\n"
    "SCALING(threaded) SCALING(forked) SCALING(hidden) SCALING(gated) SCALING(shifted) SCALING(same) SCALING(parts)\n"
    "SCALING(shared) SCALING(plain) SCALING(large) SCALING(called)\n"
    "__kernel void spin(__global float *x, int rounds) {\n"
    "    float v = x[get_global_id(0)]; for (int r = 0; r < rounds; r++) v = v * 0.999f + 1; x[get_global_id(0)] = v; }\n";

static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_program program;
static float ramp[N];
static char **given;
static int is_called;

static cl_program from_text(const char *text) { return clCreateProgramWithSource(context, 1, &text, NULL, NULL); }
static cl_mem filled(cl_mem_flags flags) { return clCreateBuffer(context, flags | CL_MEM_COPY_HOST_PTR, sizeof ramp, ramp, NULL); }

static void launch(cl_command_queue on, cl_program from, const char *name, cl_mem x, cl_mem y, size_t offset, size_t items, cl_event gate) {
    cl_kernel kernel = clCreateKernel(from, name, NULL);
    SET(kernel, 0, x), SET(kernel, 1, y);
    cl_event done;
    REQUIRE(!clEnqueueNDRangeKernel(on, kernel, 1, &offset, &items, NULL, !!gate, gate ? &gate : NULL, &done));
    if (gate) clSetUserEventStatus(gate, CL_COMPLETE);
    REQUIRE(!clWaitForEvents(1, &done));
    clReleaseEvent(done), clReleaseKernel(kernel);
}

static void expect(cl_command_queue on, cl_mem buffer, size_t at, float wanted) {
    float value;
    REQUIRE(!clEnqueueReadBuffer(on, buffer, CL_TRUE, at * sizeof value, sizeof value, &value, 0, NULL, NULL) && value == wanted);
    clReleaseMemObject(buffer);
}

static void plain(cl_command_queue on, cl_program from, const char *name, cl_event gate) {
    cl_mem x = filled(0), y = filled(0);
    launch(on, from, name, x, y, 0, N, gate), expect(on, y, 10, 31), clReleaseMemObject(x);
}

static void *in_thread(void *number) {
    const cl_queue_properties unordered[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, 0};
    cl_command_queue own = clCreateCommandQueueWithProperties(context, device, (size_t)number % 2 ? unordered : NULL, NULL);
    for (int round = 0; round < 100; round++) plain(own, program, "threaded", NULL);
    clReleaseCommandQueue(own);
    return NULL;
}

static void threads(void) {
    pthread_t all[4];
    for (size_t at = 0; at < 4; at++) pthread_create(all + at, NULL, in_thread, (void *)at);
    for (size_t at = 0; at < 4; at++) pthread_join(all[at], NULL);
}

static void children(void) {
    for (int child = 0, status; child < 2; child++) {
        if (!fork()) execl(given[0], given[0], given[1], "child", NULL), _exit(98);
        REQUIRE(wait(&status) > 0 && status == 0);
    }
}

static void launch_again(cl_event event, cl_int status, void *kernel) {
    const size_t items = N;
    REQUIRE(!clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL));
    __atomic_store_n(&is_called, 1, __ATOMIC_RELEASE);
}

/* Waiting in a callback would hang the driver's thread. */
static void callback(void) {
    cl_kernel kernel = clCreateKernel(program, "called", NULL);
    cl_mem x = filled(0), y = filled(0);
    cl_event marker;
    SET(kernel, 0, x), SET(kernel, 1, y);
    clEnqueueMarkerWithWaitList(queue, 0, NULL, &marker), clSetEventCallback(marker, CL_COMPLETE, launch_again, kernel), clFlush(queue);
    while (!__atomic_load_n(&is_called, __ATOMIC_ACQUIRE)) usleep(100);
    expect(queue, y, 10, 31);
}

static void buffers(void) {
    static float host[N] __attribute__((aligned(4096)));
    cl_mem x = clCreateBuffer(context, CL_MEM_ALLOC_HOST_PTR, sizeof ramp, NULL, NULL);
    float *mapped = clEnqueueMapBuffer(queue, x, CL_TRUE, CL_MAP_WRITE, 0, sizeof ramp, 0, NULL, NULL, NULL);
    memcpy(mapped, ramp, sizeof ramp), clEnqueueUnmapMemObject(queue, x, mapped, 0, NULL, NULL);
    cl_mem y = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, sizeof host, host, NULL);
    launch(queue, program, "shifted", x, y, 256, 512, NULL), expect(queue, y, 256, 769);
    launch(queue, program, "hidden", filled(CL_MEM_HOST_NO_ACCESS), y = filled(0), 0, N, NULL), expect(queue, y, 1, 4);
    launch(queue, program, "same", x, x, 0, N, NULL), expect(queue, x, 2, 7);
    const cl_buffer_region upper = {sizeof ramp / 2, sizeof ramp / 2};
    y = clCreateSubBuffer(x = filled(0), 0, CL_BUFFER_CREATE_TYPE_REGION, &upper, NULL);
    launch(queue, program, "parts", x, y, 0, N / 2, NULL), expect(queue, y, 3, 10);
    plain(queue, program, "gated", clCreateUserEvent(context, NULL));
}

static void spins(void) {
    cl_kernel kernel = clCreateKernel(program, "spin", NULL);
    cl_mem x = filled(0);
    const size_t items = N, group = 32;
    for (int step = 0; step < 43; step++) {
        const int rounds = step >= 20 && step < 23 ? 100000 : 1;
        SET(kernel, 0, x), SET(kernel, 1, rounds);
        REQUIRE(!clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &group, 0, NULL, NULL));
    }
    const size_t uneven = 1000000;
    REQUIRE(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &uneven, &uneven, 0, NULL, NULL) != CL_SUCCESS);
    clFinish(queue);
}

static void linked(void) {
    const char *name = "pair.h", *type = "typedef struct { float a, b; } Own;\n#include \"pair.h\"\n";
    const char *bodies[] = {
        "static float step(float v) { return v * K; }\nfloat tripled(float v) { Own o = {v, 0}; return step(o.a); }",
        "static float step(float v) { return v + K; }\n__kernel void linked(__global float *x, __global float *y) {\n"
        "    Pair p = {x[get_global_id(0)], 0}; y[get_global_id(0)] = step(tripled(p.a)); }"};
    cl_program header = from_text("typedef struct { float a, b; } Pair;\nfloat tripled(float v);\n"), units[2];
    for (int at = 0; at < 2; at++) {
        units[at] = clCreateProgramWithSource(context, 2, (const char *[]){type, bodies[at]}, NULL, NULL);
        REQUIRE(!clCompileProgram(units[at], 1, &device, at ? "-DK=1" : "-DK=3", 1, &header, &name, NULL, NULL));
    }
    plain(queue, clLinkProgram(context, 1, &device, "", 2, units, NULL, NULL, NULL), "linked", NULL);
}

static void beyond_capture(void) {
    size_t size;
    clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL);
    unsigned char *binary = malloc(size);
    clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL);
    cl_program loaded = clCreateProgramWithBinary(context, 1, &device, &size, (const unsigned char **)&binary, NULL, NULL);
    REQUIRE(!clBuildProgram(loaded, 1, &device, "", NULL, NULL));
    plain(queue, loaded, "plain", NULL), free(binary);
    cl_kernel kernel = clCreateKernel(program, "shared", NULL);
    void *memory = clSVMAlloc(context, CL_MEM_READ_WRITE, sizeof ramp, 0);
    REQUIRE(!clSetKernelArgSVMPointer(kernel, 0, memory) && !clSetKernelArgSVMPointer(kernel, 1, memory));
    REQUIRE(!clEnqueueTask(queue, kernel, 0, NULL, NULL) && !clFinish(queue));
}

static void large(void) {
    cl_mem x = clCreateBuffer(context, 0, 8 << 20, NULL, NULL);
    launch(queue, program, "large", x, x, 0, N, NULL);
}

/* The layer times launches, which the program must not notice. */
static void unprofiled(void) {
    cl_command_queue_properties properties;
    cl_event event;
    cl_ulong time;
    REQUIRE(!clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL) && !properties);
    clEnqueueMarkerWithWaitList(queue, 0, NULL, &event), clFinish(queue);
    REQUIRE(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL) == CL_PROFILING_INFO_NOT_AVAILABLE);
}

int main(int count, char **words) {
    cl_platform_id platforms[16];
    cl_uint platform_count = 0;
    char name[256] = "";
    given = words, clGetPlatformIDs(16, platforms, &platform_count);
    for (cl_uint at = 0; at < platform_count && (count == 1 || strcmp(name, words[1])); at++) {
        if (clGetDeviceIDs(platforms[at], CL_DEVICE_TYPE_ALL, 1, &device, NULL)) continue;
        clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, NULL);
        while (*name && name[strlen(name) - 1] == ' ') name[strlen(name) - 1] = 0;
        if (count == 1) puts(name);
    }
    if (count == 1) return 0;
    REQUIRE(!strcmp(name, words[1]));
    for (int at = 0; at < N; at++) ramp[at] = at;
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL), queue = clCreateCommandQueue(context, device, 0, NULL);
    REQUIRE(!clBuildProgram(program = from_text(SOURCE), 1, &device, "-I headers -DSHIFT=1", NULL, NULL));
    for (char **scene = words + 2; *scene; scene++) {
        if (!strcmp(*scene, "all")) threads(), children(), buffers(), callback(), spins(), linked(), beyond_capture(), unprofiled();
        if (!strcmp(*scene, "child")) plain(queue, program, "forked", NULL);
        if (!strcmp(*scene, "plain")) plain(queue, program, "plain", NULL);
        if (!strcmp(*scene, "large")) large();
        if (!strcmp(*scene, "say")) puts("said"), fflush(stdout);
        if (!strcmp(*scene, "fail")) return 7;
        if (!strcmp(*scene, "crash")) raise(SIGKILL);
        if (!strcmp(*scene, "hang")) signal(SIGINT, SIG_DFL), sleep(60);
    }
    return 0;
}
