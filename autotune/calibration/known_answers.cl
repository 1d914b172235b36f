// Kernels whose counters can be worked out by hand. Each is launched in groups of 256.
#define ARGUMENTS __global const float *src, __global float *dst, __global int *tally, __constant float *table

__kernel void fetch(ARGUMENTS) {
    const int id = get_global_id(0);
    float sum = 0;
    for (int i = 0; i < FETCHES; i++) sum += src[i * ITEMS + id];
    dst[id] = sum;
}

__kernel void fill(ARGUMENTS) { dst[get_global_id(0)] = 1; }

__kernel void strided_store(ARGUMENTS) { dst[32 * get_global_id(0)] = 1; }

// Every read is down one column of a 32 x 32 tile, and a column lies in one bank.
__kernel void bank_conflict(ARGUMENTS) {
    volatile __local float tile[32 * 32];
    const int id = get_local_id(0);
    for (int i = id; i < 32 * 32; i += 256) tile[i] = 1;
    barrier(CLK_LOCAL_MEM_FENCE);
    float sum = 0;
    for (int column = 0; column < 32; column++) sum += tile[id % 32 * 32 + column];
    dst[get_global_id(0)] = sum;
}

// Some of everything that the others lack, in amounts that differ, so that no working counter stays at zero or
// equals another throughout.
__kernel void mixture(ARGUMENTS) {
    __local int shared_tally;
    volatile float spilled[64];
    const int id = get_global_id(0), zero = (int)src[id] - 1;
    if (get_local_id(0) == 0) shared_tally = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = 0; i < 64; i++) spilled[(i + zero) % 64] = src[(id + i) % ITEMS];
    float one = spilled[(id + zero) % 64] * table[id % 4];
    if (id % 3 == 0) one = sqrt(one) * native_exp(one - 1);
    if (id % 5 == 0) atomic_inc(&shared_tally);
    if (id % 7 == 0) atomic_inc(tally);
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
    one = (double)one * (1.0 + zero * 1e-12) + zero * 1e-13;
#endif
    volatile __global float *mine = dst + id;
    for (int i = 0; i < 3; i++) *mine = one;
}
