// The part of OpenCL's interface that the layer uses, so that it builds where no OpenCL headers are installed.
#include <stddef.h>
#include <stdint.h>

typedef void *handle;  // of any OpenCL object
typedef uint32_t u32;
typedef uint64_t u64;

#define INFO(...) (__VA_ARGS__, u32 what, size_t room, void *value, size_t *size)
#define EVENTS u32 waits, const handle *wait_for, handle *event
#define DEVICES u32 count, const handle *devices, const char *options

// Each function's place in the loader's dispatch table, its result, its name and its parameters.
#define FUNCTIONS(F) \
    F(0, int, GetPlatformIDs, (u32, handle *, u32 *)) \
    F(3, int, GetDeviceInfo, INFO(handle)) \
    F(6, int, RetainContext, (handle)) \
    F(7, int, ReleaseContext, (handle)) \
    F(9, handle, CreateCommandQueue, (handle, handle, u64, int *)) \
    F(11, int, ReleaseCommandQueue, (handle)) \
    F(12, int, GetCommandQueueInfo, INFO(handle)) \
    F(14, handle, CreateBuffer, (handle, u64, size_t, void *, int *)) \
    F(15, handle, CreateImage2D, (handle, u64, const void *, size_t, size_t, size_t, void *, int *)) \
    F(16, handle, CreateImage3D, (handle, u64, const void *, size_t, size_t, size_t, size_t, size_t, void *, int *)) \
    F(18, int, ReleaseMemObject, (handle)) \
    F(20, int, GetMemObjectInfo, INFO(handle)) \
    F(21, int, GetImageInfo, INFO(handle)) \
    F(22, handle, CreateSampler, (handle, u32, u32, u32, int *)) \
    F(25, int, GetSamplerInfo, INFO(handle)) \
    F(27, handle, CreateProgramWithBinary, (handle, u32, const handle *, const size_t *, const void *, int *, int *)) \
    F(26, handle, CreateProgramWithSource, (handle, u32, const char **, const size_t *, int *)) \
    F(29, int, ReleaseProgram, (handle)) \
    F(30, int, BuildProgram, (handle, DEVICES, void *, void *)) \
    F(32, int, GetProgramInfo, INFO(handle)) \
    F(34, handle, CreateKernel, (handle, const char *, int *)) \
    F(35, int, CreateKernelsInProgram, (handle, u32, handle *, u32 *)) \
    F(36, int, RetainKernel, (handle)) \
    F(37, int, ReleaseKernel, (handle)) \
    F(38, int, SetKernelArg, (handle, u32, size_t, const void *)) \
    F(39, int, GetKernelInfo, INFO(handle)) \
    F(41, int, WaitForEvents, (u32, const handle *)) \
    F(42, int, GetEventInfo, INFO(handle)) \
    F(43, int, RetainEvent, (handle)) \
    F(44, int, ReleaseEvent, (handle)) \
    F(45, int, GetEventProfilingInfo, INFO(handle)) \
    F(47, int, Finish, (handle)) \
    F(48, int, EnqueueReadBuffer, (handle, handle, u32, size_t, size_t, void *, EVENTS)) \
    F(50, int, EnqueueCopyBuffer, (handle, handle, handle, size_t, size_t, size_t, EVENTS)) \
    F(51, int, EnqueueReadImage, \
      (handle, handle, u32, const size_t *, const size_t *, size_t, size_t, void *, EVENTS)) \
    F(54, int, EnqueueCopyImageToBuffer, (handle, handle, handle, const size_t *, const size_t *, size_t, EVENTS)) \
    F(56, void *, EnqueueMapBuffer, (handle, handle, u32, u64, size_t, size_t, EVENTS, int *)) \
    F(59, int, EnqueueNDRangeKernel, (handle, handle, u32, const size_t *, const size_t *, const size_t *, EVENTS)) \
    F(60, int, EnqueueTask, (handle, handle, EVENTS)) \
    F(81, int, SetEventCallback, (handle, int, void (*)(handle, int, void *), void *)) \
    F(82, handle, CreateSubBuffer, (handle, u64, u32, const void *, int *)) \
    F(83, int, SetMemObjectDestructorCallback, (handle, void (*)(handle, void *), void *)) \
    F(84, handle, CreateUserEvent, (handle, int *)) \
    F(85, int, SetUserEventStatus, (handle, int)) \
    F(96, handle, CreateImage, (handle, u64, const void *, const void *, void *, int *)) \
    F(98, int, CompileProgram, (handle, DEVICES, u32, const handle *, const char **, void *, void *)) \
    F(99, handle, LinkProgram, (handle, DEVICES, u32, const handle *, void *, void *, int *)) \
    F(123, handle, CreateCommandQueueWithProperties, (handle, handle, const u64 *, int *)) \
    F(133, handle, CreateSamplerWithProperties, (handle, const u64 *, int *)) \
    F(134, int, SetKernelArgSVMPointer, (handle, u32, const void *)) \
    F(135, int, SetKernelExecInfo, (handle, u32, size_t, const void *)) \
    F(137, handle, CloneKernel, (handle, int *)) \
    F(138, handle, CreateProgramWithIL, (handle, const void *, size_t, int *)) \
    F(146, handle, CreateBufferWithProperties, (handle, const u64 *, u64, size_t, void *, int *)) \
    F(147, handle, CreateImageWithProperties, (handle, const u64 *, u64, const void *, const void *, void *, int *))

enum {
    CL_PROFILING_INFO_NOT_AVAILABLE = -7, CL_INVALID_VALUE = -30, CL_COMPLETE = 0, CL_DEVICE_NAME = 0x102B,
    CL_DEVICE_VERSION = 0x102F, CL_DEVICE_EXTENSIONS = 0x1030, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE = 1,
    CL_QUEUE_PROFILING_ENABLE = 2, CL_QUEUE_CONTEXT = 0x1090, CL_QUEUE_DEVICE = 0x1091, CL_QUEUE_PROPERTIES = 0x1093,
    CL_QUEUE_PROPERTIES_ARRAY = 0x1098, CL_MEM_READ_WRITE = 1, CL_MEM_HOST_WRITE_ONLY = 128,
    CL_MEM_HOST_NO_ACCESS = 512, CL_MEM_OBJECT_BUFFER = 0x10F0, CL_MEM_OBJECT_IMAGE2D = 0x10F1, CL_MEM_TYPE = 0x1100,
    CL_MEM_FLAGS = 0x1101, CL_MEM_SIZE = 0x1102, CL_MEM_ASSOCIATED_MEMOBJECT = 0x1107, CL_MEM_OFFSET = 0x1108,
    CL_IMAGE_FORMAT = 0x1110, CL_IMAGE_ELEMENT_SIZE = 0x1111, CL_IMAGE_WIDTH = 0x1114,
    CL_SAMPLER_NORMALIZED_COORDS = 0x1152, CL_PROGRAM_SOURCE = 0x1164, CL_KERNEL_FUNCTION_NAME = 0x1190,
    CL_KERNEL_NUM_ARGS = 0x1191, CL_KERNEL_PROGRAM = 0x1194, CL_KERNEL_EXEC_INFO_SVM_PTRS = 0x11B6,
    CL_EVENT_COMMAND_QUEUE = 0x11D0, CL_EVENT_COMMAND_EXECUTION_STATUS = 0x11D3, CL_PROFILING_COMMAND_START = 0x1282,
    CL_PROFILING_COMMAND_END = 0x1283, CL_LAYER_API_VERSION = 0x4240, CL_LAYER_NAME = 0x4241,
    CL_LAYER_API_VERSION_100 = 100, CL_DRIVER_VERSION = 0x102D, CL_KERNEL_CONTEXT = 0x1193, CL_MEM_USE_HOST_PTR = 8,
    CL_MEM_HOST_PTR = 0x1103,
};
