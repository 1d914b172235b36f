/* Lets heat spread over a plate. It knows nothing of autotune. Usage: heat [N] [STEPS] */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

static void require(int holds, const char *what) {
    if (!holds) {
        fprintf(stderr, "failed: %s\n", what);
        exit(1);
    }
}

/* The first GPU, or else the first device. */
static cl_device_id chosen_device(void) {
    const cl_device_type types[] = {CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_ALL};
    cl_platform_id platforms[16];
    cl_device_id device = NULL;
    cl_uint count = 0;
    clGetPlatformIDs(16, platforms, &count);
    for (int t = 0; t < 2; t++)
        for (cl_uint p = 0; p < count && p < 16; p++)
            if (!clGetDeviceIDs(platforms[p], types[t], 1, &device, NULL)) return device;
    require(0, "finding an OpenCL device");
    return NULL;
}

int main(int argc, char **argv) {
    const cl_int n = argc > 1 ? atoi(argv[1]) : 2048, steps = argc > 2 ? atoi(argv[2]) : 100;
    require(n > 0 && n <= 16384 && n % 16 == 0, "reading N, which is a multiple of 16 up to 16384");
    static char text[65536];
    FILE *file = fopen("heat.cl", "rb");
    require(file && fread(text, 1, sizeof text - 1, file), "reading heat.cl");
    fclose(file);

    cl_device_id device = chosen_device();
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    const char *source = text;
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    require(!clBuildProgram(program, 1, &device, "", NULL, NULL), "building the kernels");
    cl_kernel diffuse = clCreateKernel(program, "diffuse", NULL), row_means = clCreateKernel(program, "row_means", NULL);

    const size_t cells = (size_t)n * n, plate[] = {n, n}, tile[] = {16, 16};
    float *values = malloc(cells * sizeof(float)), rate = 0.2f;
    require(values != NULL, "allocating memory");
    for (size_t i = 0; i < cells; i++) values[i] = (float)(i * 7919 % 1000) / 10;
    cl_mem plates[] = {clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, cells * sizeof(float), values, NULL),
                       clCreateBuffer(context, CL_MEM_READ_WRITE, cells * sizeof(float), NULL, NULL)};
    cl_mem means = clCreateBuffer(context, CL_MEM_READ_WRITE, n * sizeof(float), NULL, NULL);

    int now = 0;
    for (int step = 0; step < steps; step++, now = !now) {
        clSetKernelArg(diffuse, 0, sizeof(cl_mem), &plates[now]);
        clSetKernelArg(diffuse, 1, sizeof(cl_mem), &plates[!now]);
        clSetKernelArg(diffuse, 2, sizeof n, &n);
        clSetKernelArg(diffuse, 3, sizeof rate, &rate);
        require(!clEnqueueNDRangeKernel(queue, diffuse, 2, NULL, plate, tile, 0, NULL, NULL), "launching diffuse");
    }
    clSetKernelArg(row_means, 0, sizeof(cl_mem), &plates[now]);
    clSetKernelArg(row_means, 1, sizeof means, &means);
    clSetKernelArg(row_means, 2, sizeof n, &n);
    require(!clEnqueueNDRangeKernel(queue, row_means, 1, NULL, plate, NULL, 0, NULL, NULL), "launching row_means");
    require(!clEnqueueReadBuffer(queue, means, CL_TRUE, 0, n * sizeof(float), values, 0, NULL, NULL), "reading");
    printf("After %d steps, the middle row's mean is %.3f.\n", steps, values[n / 2]);
    free(values);
    return 0;
}
