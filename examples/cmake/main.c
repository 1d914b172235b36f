/* Launches the tuned saxpy on every OpenCL device, and checks its answer. Usage: saxpy KERNEL.cl [N] */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

#include "saxpy_tuned.h"

static void require(int holds, const char *what) {
    if (!holds) {
        fprintf(stderr, "failed: %s\n", what);
        exit(1);
    }
}

static void run(cl_device_id device, const char *source, cl_int n) {
    char name[256];
    require(!clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, NULL), "naming the device");

    autotune_kernel tuned;
    const autotune_match match = saxpy_lookup(&tuned, name, n);
    require(match != AUTOTUNE_NONE, "finding a configuration that was verified at this size");
    const autotune_launch *launch = &tuned.launches[0];

    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    require(!clBuildProgram(program, 1, &device, tuned.options, NULL, NULL), "building the kernel");
    cl_kernel kernel = clCreateKernel(program, launch->kernel, NULL);

    const size_t bytes = (size_t)n * sizeof(float);
    float a = 2, *values = malloc(bytes);
    require(values != NULL, "allocating memory");
    for (int i = 0; i < n; i++) values[i] = (float)(i % 1000);
    cl_mem x = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, values, NULL);
    cl_mem y = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, values, NULL);
    clSetKernelArg(kernel, 0, sizeof a, &a);
    clSetKernelArg(kernel, 1, sizeof x, &x);
    clSetKernelArg(kernel, 2, sizeof y, &y);
    clSetKernelArg(kernel, 3, sizeof n, &n);
    require(!clEnqueueNDRangeKernel(queue, kernel, launch->dimensions, NULL, launch->global_size,
                                    autotune_local_size(launch), 0, NULL, NULL), "launching");
    require(!clEnqueueReadBuffer(queue, y, CL_TRUE, 0, bytes, values, 0, NULL, NULL), "reading the result");
    for (int i = 0; i < n; i++) require(values[i] == 3.0f * (float)(i % 1000), "checking the answer");

    const char *matches[] = {"none", "default", "nearest", "exact"};
    printf("%s, n=%d: correct with %s (%s)\n", name, n, tuned.options, matches[match]);
    free(values);
    clReleaseMemObject(x);
    clReleaseMemObject(y);
    clReleaseKernel(kernel);
    clReleaseProgram(program);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
}

int main(int argc, char **argv) {
    static char source[65536];
    FILE *file = argc > 1 ? fopen(argv[1], "rb") : NULL;
    require(file && fread(source, 1, sizeof source - 1, file), "reading the kernel; usage: saxpy KERNEL.cl [N]");
    fclose(file);

    cl_platform_id platforms[16];
    cl_uint platform_count = 0, runs = 0;
    clGetPlatformIDs(16, platforms, &platform_count);
    for (cl_uint p = 0; p < platform_count && p < 16; p++) {
        cl_device_id devices[16];
        cl_uint count = 0;
        clGetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, 16, devices, &count);
        for (cl_uint d = 0; d < count && d < 16; d++, runs++) run(devices[d], source, argc > 2 ? atoi(argv[2]) : 65536);
    }
    require(runs > 0, "finding an OpenCL device");
    return 0;
}
