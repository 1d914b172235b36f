// As much of OpenCL C as the tuner's own kernels use, so that each of them is written once.
#define __kernel extern "C" __global__
#define __global
#define __local __shared__
#define __constant const
#define restrict __restrict__
#define vec_type_hint(type)
#define barrier(fence) __syncthreads()
#define cl_khr_fp64 1
#define __OPENCL_C_VERSION__ 120
#define long long long
#define ULONG_MAX (~0ull)
#define ON_DEVICE static __device__ __forceinline__

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
typedef int event_t;
struct half { ushort bits; };

#define ALONG(axis, sizes) ((size_t)(axis == 0 ? sizes.x : axis == 1 ? sizes.y : sizes.z))
ON_DEVICE size_t get_local_id(uint axis) { return ALONG(axis, threadIdx); }
ON_DEVICE size_t get_local_size(uint axis) { return ALONG(axis, blockDim); }
ON_DEVICE size_t get_group_id(uint axis) { return ALONG(axis, blockIdx); }
ON_DEVICE size_t get_num_groups(uint axis) { return ALONG(axis, gridDim); }
ON_DEVICE size_t get_global_id(uint axis) { return get_group_id(axis) * get_local_size(axis) + get_local_id(axis); }
ON_DEVICE size_t get_global_size(uint axis) { return get_num_groups(axis) * get_local_size(axis); }

ON_DEVICE float as_float(uint bits) { return __uint_as_float(bits); }
ON_DEVICE double as_double(ulong bits) { return __longlong_as_double(bits); }
ON_DEVICE float native_exp(float x) { return __expf(x); }
ON_DEVICE float native_exp2(float x) { return exp2f(x); }
ON_DEVICE ulong upsample(uint high, uint low) { return (ulong)high << 32 | low; }
ON_DEVICE ulong mul_hi(ulong a, ulong b) { return __umul64hi(a, b); }
template <class Whole> ON_DEVICE ulong abs_diff(Whole a, Whole b) { return a > b ? (ulong)a - b : (ulong)b - a; }
ON_DEVICE uint atomic_min(volatile uint *place, uint value) { return atomicMin((uint *)place, value); }
ON_DEVICE int atomic_inc(int *place) { return atomicAdd(place, 1); }

ON_DEVICE float vload_half(size_t at, const half *values) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(values[at].bits));
    return value;
}
ON_DEVICE void vstore_half_rtz(float value, size_t at, half *values) {
    asm("cvt.rz.f16.f32 %0, %1;" : "=h"(values[at].bits) : "f"(value));
}

// CUDA's own vectors have no arithmetic, and at most four lanes.
#define EACH_LANE _Pragma("unroll") for (int at = 0; at < Lanes; at++)
template <class Lane, int Lanes> struct alignas(16) Vector {
    union { Lane lanes[Lanes]; struct { Lane x, y, z, w; }; };

    Vector() = default;
    __device__ Vector(Lane value) { EACH_LANE lanes[at] = value; }
    __device__ Vector operator+(Vector other) const { EACH_LANE other.lanes[at] += lanes[at]; return other; }
    __device__ Vector operator*(Vector other) const { EACH_LANE other.lanes[at] *= lanes[at]; return other; }
    __device__ void operator+=(const Vector &other) { *this = *this + other; }
    __device__ void operator+=(const volatile Vector &other) {
        Vector copy;
        EACH_LANE if (at < sizeof copy / 16) {
            int4 &part = ((int4 *)&copy)[at];
            asm volatile("ld.volatile.v4.s32 {%0, %1, %2, %3}, [%4];"
                         : "=r"(part.x), "=r"(part.y), "=r"(part.z), "=r"(part.w) : "l"((const int4 *)&other + at));
        }
        *this += copy;
    }
};
#define float4 Vector<float, 4>
#define float8 Vector<float, 8>
#define float16 Vector<float, 16>
#define double4 Vector<double, 4>
#define double8 Vector<double, 8>
#define double16 Vector<double, 16>
#define uint4 Vector<uint, 4>
#define uint8 Vector<uint, 8>
#define uint16 Vector<uint, 16>
