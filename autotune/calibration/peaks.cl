// Each kernel keeps one resource as busy as it can be kept. Results go to `sink` so that no work is optimised away.
#define JOIN_NOW(a, b) a##b
#define JOIN(a, b) JOIN_NOW(a, b)
#if VEC == 1
#define VECTOR(type) type
#else
#define VECTOR(type) JOIN(type, VEC)
#endif
typedef VECTOR(float) floatN;

// The hint stops Intel's compiler from widening code that is already as wide as the processor.
#define KERNEL __kernel __attribute__((vec_type_hint(floatN)))

// The i-th of a work-item's `count` vectors: adjacent on a CPU, interleaved within the group on a GPU.
#define NTH(i, count) \
    (IS_CPU ? get_global_id(0) * (count) + (i) : (get_group_id(0) * (count) + (i)) * GROUP + get_local_id(0))

KERNEL void read_memory(__global const floatN *src, __global floatN *sink) {
    floatN sum = 0;
    for (int i = 0; i < PER_ITEM; i++) sum += src[NTH(i, PER_ITEM)];
    if (*(float *)&sum == 0.5f) *sink = sum;
}

KERNEL void copy_memory(__global const floatN *restrict src, __global floatN *restrict dst) {
    for (int i = 0; i < COPIED_PER_ITEM; i++) dst[NTH(i, COPIED_PER_ITEM)] = src[NTH(i, COPIED_PER_ITEM)];
}

// On a GPU, volatile loads go past the first-level cache.
#if IS_CPU
#define CACHED const
#else
#define CACHED const volatile
#endif
KERNEL void read_cache(__global CACHED floatN *src, __global floatN *sink) {
    floatN sums[4] = {0, 0, 0, 0};
    for (int i = 0; i < CACHE_READS; i += 4)
        _Pragma("unroll") for (int j = 0; j < 4; j++) sums[j] += src[NTH(i + j, CACHE_READS) % CACHED_VECTORS];
    sink[get_global_id(0)] = sums[0] + sums[1] + sums[2] + sums[3];
}

KERNEL void read_local(__global floatN *sink, int step) {
    __local floatN tile[2 * GROUP];
    const int id = get_local_id(0);
    tile[id] = tile[id + GROUP] = id;
    barrier(CLK_LOCAL_MEM_FENCE);
    floatN sums[8] = {0, 0, 0, 0, 0, 0, 0, 0};
    for (int i = 0, at = 0; i < LOCAL_READS; i += 8, at = (at + step) & (GROUP / 2 - 1))
        _Pragma("unroll") for (int j = 0; j < 8; j++) sums[j] += tile[id + at + 8 * j];
    sink[get_global_id(0)] = sums[0] + sums[1] + sums[2] + sums[3] + sums[4] + sums[5] + sums[6] + sums[7];
}

// Eight independent chains hide the latency of a multiply-add.
#define MULTIPLY_ADDS(name, type, rounds) \
    KERNEL void name(__global VECTOR(type) *sink, int one) { \
        VECTOR(type) x[8], factor = (type)one, sum = 0; \
        _Pragma("unroll") for (int j = 0; j < 8; j++) x[j] = (type)(get_global_id(0) + j); \
        for (int i = 0; i < rounds; i += 8) \
            _Pragma("unroll") for (int j = 0; j < 64; j++) x[j % 8] = x[j % 8] * factor + x[j % 8]; \
        _Pragma("unroll") for (int j = 0; j < 8; j++) sum += x[j]; \
        sink[get_global_id(0)] = sum; \
    }

MULTIPLY_ADDS(float_math, float, ROUNDS)
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
MULTIPLY_ADDS(double_math, double, ROUNDS / 4)
#endif

KERNEL void integer_math(__global VECTOR(uint) *sink, int one) {
    VECTOR(uint) x[8], sum = 0;
    _Pragma("unroll") for (int j = 0; j < 8; j++) x[j] = (uint)(get_global_id(0) + j);
    for (int i = 0; i < ROUNDS / 4; i += 8)  // squaring, which a compiler cannot fold as it would a constant factor
        _Pragma("unroll") for (int j = 0; j < 64; j++) x[j % 8] = x[j % 8] * x[j % 8] + (uint)one;
    _Pragma("unroll") for (int j = 0; j < 8; j++) sum += x[j];
    sink[get_global_id(0)] = sum;
}

KERNEL void launch_only(__global int *done) { *done = 1; }
