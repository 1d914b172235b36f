// Pairs of kernels that differ by one planted cost. PAIR picks the pair, and A=1 turns its cost on.
// `src` is all ones and `zero` is 0, so every kernel fills `dst` with ones, and no compiler can tell.
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#define IS(name) (PAIR_##name == PAIR)
#define TRANSPOSED(i) ((i) % 1024 * (N / 1024) + (i) / 1024)
#define SHUFFLED(i, factor) (((i) * (factor)) & (N - 1))

__kernel void planted(__global const float *src, __global float *dst, __global int *tally, __local float *tile,
                      uint zero) {
    const uint id = get_local_id(0);
    for (uint i = get_global_id(0); i < N; i += ITEMS) {
        uint from = i, to = i;
#if IS(strided_loads)
        from = A ? TRANSPOSED(i) : i;
#elif IS(gathered_loads)
        from = SHUFFLED(i, zero + (A ? 40503u : 1u));
#elif IS(strided_stores)
        to = A ? TRANSPOSED(i) : i;
#elif IS(scattered_stores)
        to = SHUFFLED(i, zero + (A ? 40503u : 1u));
#endif
        float x = src[from];
        const float nothing = zero;

#if IS(multiply_adds)
        for (int k = 0; k < (A ? 384 : 4); k++) x = x * x + nothing;
#elif IS(transcendentals)
        for (int k = 0; k < (A ? 24 : 1); k++) x = cos(log(x) * nothing);
#elif IS(integer_divisions)
        uint q = i;
        for (int k = 0; k < 32; k++) q = A ? (q + k) / (zero + k + 3) + i : (q + k) ^ i;
        x += q * zero;
#elif IS(divergence)
        const uint turn = (A ? id : get_group_id(0)) % 8;
        for (uint k = 0; k < 8 + zero; k++)
            if (k == turn)
                for (int j = 0; j < 128; j++) x = x * x + nothing;
#elif IS(doubles) && A
        double y = x;
        for (int k = 0; k < 256; k++) y = y * y + nothing;
        x = y;
#elif IS(doubles)
        for (int k = 0; k < 256; k++) x = x * x + nothing;
#elif IS(extra_loads)
        for (int k = 1; k < (A ? 12 : 1); k++) x *= src[(i + k * (N / 16 + 64)) & (N - 1)];
#elif IS(repeated_stores)
        for (int k = 0; k < (A ? 12 : 0); k++) ((volatile __global float *)dst)[i] = x;
#elif IS(atomics)
        if (A) atomic_add(tally + (i * 32 & 1023), (int)zero);
#elif IS(load_conflicts) || IS(local_traffic)
        for (int k = 0; k < 4; k++) tile[k * GROUP + id] = x;
        barrier(CLK_LOCAL_MEM_FENCE);
        const uint first = IS(load_conflicts) && A ? id % 32 * 32 : id;
        for (int k = 0; k < (IS(load_conflicts) ? 16 : A ? 128 : 1); k++) x *= tile[first + k];
#elif IS(store_conflicts)
        for (int k = 0; k < 8; k++) tile[A ? id * 8 + k : k * GROUP + id] = x;
        barrier(CLK_LOCAL_MEM_FENCE);
        x = tile[id ^ 1];
#elif IS(extra_barriers) || IS(barriers_in_a_loop)
        for (uint k = 0; k < (IS(extra_barriers) ? 96 : 48 + zero); k++) {
            x *= x;
            if (A) barrier(CLK_LOCAL_MEM_FENCE);
        }
#elif IS(local_memory_hog) || IS(large_tile)
        tile[id] = x;
        barrier(CLK_LOCAL_MEM_FENCE);
        x = tile[id ^ 1];
#elif IS(indexed_array) || IS(large_array)
#define HELD (IS(large_array) ? 48 : 16)
        float held[HELD];
        _Pragma("unroll") for (int k = 0; k < HELD; k++) held[k] = x *= x;
        _Pragma("unroll") for (int k = 0; k < HELD; k++) x *= held[k + (A ? zero : 0)];
#elif IS(operand_order)
        x = A ? x * x + nothing : nothing + x * x;
#elif IS(loop_direction)
        for (int k = A ? 0 : 63; A ? k < 64 : k >= 0; k += A ? 1 : -1) x = x * x + nothing;
#elif IS(mirrored_tile)
        tile[A ? id : GROUP - 1 - id] = x;
        barrier(CLK_LOCAL_MEM_FENCE);
        x = tile[id];
#endif
        dst[to] = x;
    }
}
