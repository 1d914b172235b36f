// Pairs of kernels that differ by one cost, chosen by SLOW. held_out.toml has their labels and launches.

uint mix32(uint x) {
    x = (x ^ (x >> 16)) * 0x7feb352du;
    x = (x ^ (x >> 15)) * 0x846ca68bu;
    return x ^ (x >> 16);
}

#ifdef PAIR_fresnel
float schlick(float c) {
    float m = 1.0f - c;
#if SLOW
    return 0.04f + 0.96f * pow(m, 5.0f);
#else
    return 0.04f + 0.96f * (m * m) * (m * m) * m;
#endif
}
__kernel void fresnel(__global const float *facing, __global float *shade) {
    float c = facing[get_global_id(0)], sum = 0;
    for (int light = 1; light <= 24; light++) sum += schlick(c * light * 0.04f);
    shade[get_global_id(0)] = sum;
}
#endif

#ifdef PAIR_bond_price
#if SLOW
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define LIT(x) x
#else
#define LIT(x) x##f
#endif
__kernel void bond_price(__global const float *rate, __global float *price) {
    float r = rate[get_global_id(0)], value = 0;
    for (int k = 1; k <= 40; k++) value += LIT(2.5) * exp(LIT(-0.05) * r * k);
    price[get_global_id(0)] = value;
}
#endif

#ifdef PAIR_minhash
__kernel void minhash(__global const uint *keys, __global uint *sig, ulong buckets) {
    uint key = keys[get_global_id(0)] + get_global_id(0), best = UINT_MAX;
    for (uint k = 0; k < 32; k++) {
        ulong h = (ulong)(key + k * 7919u) * 0x9e3779b1u;
        best = min(best, (uint)(SLOW ? h % buckets : h & (buckets - 1)));
    }
    sig[get_global_id(0)] = best;
}
#endif

#ifdef PAIR_lanczos
__constant float WINDOW[12] = {
    0.0073559f, 0.0300211f, -0.0677913f, -0.1328710f, 0.2701898f, 0.8900671f,
    0.8900671f, 0.2701898f, -0.1328710f, -0.0677913f, 0.0300211f, 0.0073559f};
__kernel void lanczos(__global const float *src, __global float *dst, float phase) {
    int i = get_global_id(0);
    float sum = 0;
    for (int t = 0; t < 12; t++) {
#if SLOW
        float x = M_PI_F * 0.5f * (t - 6 + phase), w = 3 * sin(x) * sin(x / 3) / (x * x);
#else
        float w = WINDOW[t];
#endif
        sum += w * src[i + t];
    }
    dst[i] = sum;
}
#endif

#ifdef PAIR_sphere_march
__kernel void sphere_march(__global float *depth) {
    int x = get_global_id(0), y = get_global_id(1);
    float u = (float)x / N - 0.5f, v = (float)y / N - 0.5f, t = 0;
    for (int step = 0; step < 64; step++) {
        float d = sqrt(u * u + v * v + (t - 3) * (t - 3)) - 1;
#if SLOW
        t += d < 1e-3f ? 0 : d;
#else
        if (d < 1e-3f) break;
        t += d;
#endif
    }
    depth[y * N + x] = t;
}
#endif

#ifdef PAIR_hamming_match
uint ones(uint v) {
#if SLOW
    uint count = 0;
    for (; v; v >>= 1) count += v & 1;
    return count;
#else
    return popcount(v);
#endif
}
__kernel void hamming_match(__global const uint *query, __constant uint *book, __global uint *best) {
    uint q = query[get_global_id(0)], nearest = 32;
    for (int k = 0; k < 16; k++) nearest = min(nearest, ones(q ^ book[k]));
    best[get_global_id(0)] = nearest;
}
#endif

#ifdef PAIR_material_switch
#define ROUNDS(step) for (int r = 0; r < 200; r++) h = step; break
__kernel void material_switch(__global const uint *seed, __global uint *out) {
    uint l = get_local_id(0), slot = SLOW ? l : (l % 64) * 4 + l / 64, i = get_group_id(0) * 256 + slot;
    uint h = seed[i] + i;
    switch (slot % 4) {
    case 0: ROUNDS((h ^ (h >> 7)) * 2654435761u);
    case 1: ROUNDS(rotate(h, 5u) * 33u + 17u);
    case 2: ROUNDS((h + (h >> 3)) ^ (h << 9));
    default: ROUNDS(mul_hi(h, 0x85ebca6bu) ^ (h * 9u));
    }
    out[i] = h;
}
#endif

#ifdef PAIR_voronoi_cone
__kernel void voronoi_cone(__global const float4 *dirs, __constant float4 *sites, __global float *angle) {
    float4 d = dirs[get_global_id(0)] * 0.2f;
    float best = SLOW ? 4 : -1;
    for (int s = 0; s < 64; s++) {
        float c = dot(d, sites[s]);
        best = SLOW ? fmin(best, acos(c)) : fmax(best, c);
    }
    angle[get_global_id(0)] = SLOW ? best : acos(best);
}
#endif

#ifdef PAIR_particle_weight
#if SLOW
typedef struct { float pos[3], vel[3], force[3], mass, other[6]; } Bodies;
#define MASS(i) bodies[i].mass
#else
typedef struct { float pos[3][N], vel[3][N], force[3][N], mass[N], other[6][N]; } Bodies;
#define MASS(i) bodies->mass[i]
#endif
__kernel void particle_weight(__global const Bodies *bodies, __global float *weight) {
    weight[get_global_id(0)] = 9.81f * MASS(get_global_id(0));
}
#endif

#ifdef PAIR_dense_layer
#define ROWS (SLOW ? 1 : 8)
__kernel void dense_layer(__global const float *x, __global const float4 *w, __global float4 *y) {
    int col = get_global_id(0), row = get_global_id(1) * ROWS;
    float4 acc[ROWS] = {0};
    for (int k = 0; k < N; k++) {
        float4 weights = w[k * (N / 4) + col];
#pragma unroll
        for (int r = 0; r < ROWS; r++) acc[r] += x[(row + r) * N + k] * weights;
    }
#pragma unroll
    for (int r = 0; r < ROWS; r++) y[(row + r) * (N / 4) + col] = acc[r];
}
#endif

#ifdef PAIR_pagerank_pull
#define REACH (SLOW ? 4 * N : 64)
__kernel void pagerank_pull(__global const float *rank, __global float *next) {
    uint v = get_global_id(0), h = mix32(v);
    float sum = 0;
    for (int e = 0; e < 6; e++) {
        h = h * 1664525u + 1013904223u;
        sum += rank[(v + ((h >> 8) & (REACH - 1))) & (4 * N - 1)];
    }
    next[v] = 0.15f + 0.85f * sum;
}
#endif

#ifdef PAIR_shard_scores
__kernel void shard_scores(__global const float4 *table, __constant float4 *queries, __global float *score) {
    uint g = get_group_id(0), shards = N / 128;
    uint query = SLOW ? g / shards : g % 4, shard = SLOW ? g % shards : g / 4;
    float4 sum = 0;
#pragma unroll
    for (int k = 0; k < 16; k++) sum += table[(shard * 16 + k) * 128 + get_local_id(0)] * queries[query * 16 + k];
    score[query * N + shard * 128 + get_local_id(0)] = sum.x + sum.y + sum.z + sum.w;
}
#endif

#ifdef PAIR_symmetric_mask
__kernel void symmetric_mask(__global const float *adjacency, __global const float *flow, __global float *out) {
    size_t j = get_global_id(0), i = get_global_id(1);
    out[i * N + j] = flow[i * N + j] * adjacency[SLOW ? j * N + i : i * N + j];
}
#endif

#ifdef PAIR_frame_average
#define SAMPLE(p, t) frames[SLOW ? (p) * 48 + (t) * 8 : (t) * N + (p)]
__kernel void frame_average(__global const float *frames, __global float *mean) {
    size_t p = get_global_id(0);
    float sum = 0;
#pragma unroll
    for (int t = 0; t < 6; t++) sum += SAMPLE(p, t);
    mean[p] = sum * (1.0f / 6);
}
#endif

#ifdef PAIR_slice_gradient
__kernel void slice_gradient(__global const float *volume, __global float *energy) {
    size_t x = get_global_id(SLOW ? 2 : 0), y = get_global_id(1), z = get_global_id(SLOW ? 0 : 2);
    __global const float *column = volume + (z * N + 8 * y) * N + x;
    float sum = 0;
#pragma unroll
    for (int k = 0; k < 7; k++) sum += fabs(column[(k + 1) * N] - column[k * N]);
    energy[(z * (N / 8) + y) * N + x] = sum;
}
#endif

#ifdef PAIR_checkerboard
__kernel void checkerboard(__global uint *image) {
    size_t x = get_global_id(SLOW ? 1 : 0), y = get_global_id(SLOW ? 0 : 1);
    image[y * N + x] = (x ^ y) & 16 ? 0xffe0e0e0u : 0xff202020u;
}
#endif

#ifdef PAIR_spring_history
__kernel void spring_history(__global const float *start, __global float *history, __global float *end) {
    size_t i = get_global_id(0);
    float x = start[i], v = 0;
#pragma unroll
    for (int step = 0; step < 32; step++) {
        v -= 0.02f * x;
        x += 0.02f * v;
        if (SLOW) history[step * N + i] = x;
    }
    end[i] = x;
}
#endif

#ifdef PAIR_table_reset
__kernel void table_reset(__global uint *slots) {
    uint i = get_global_id(0), slot = SLOW ? (i * 2654435761u) & (N - 1) : i;
    slots[slot] = slot | 0x80000000u;
}
#endif

#ifdef PAIR_position_codes
__kernel void position_codes(__constant float *scale, __global float *codes) {
    uint i = get_global_id(0), token = SLOW ? i % N : i / 256, feature = SLOW ? i / N : i % 256;
    codes[token * 256 + feature] = scale[0] * (float)(token + 3 * feature);
}
#endif

#ifdef PAIR_gram_tile
__kernel void gram_tile(__global const float *x, __global float *gram) {
    __local float tile[32][SLOW ? 32 : 33];
    int c = get_local_id(0), base = get_group_id(1) * 1024;
    for (int r = get_local_id(1); r < 32; r += 8) tile[r][c] = x[base + r * 32 + c];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int r = get_local_id(1); r < 32; r += 8) {
        float sum = 0;
        for (int k = 0; k < 32; k++) sum += tile[r][k] * tile[c][k];
        gram[base + r * 32 + c] = sum;
    }
}
#endif

#ifdef PAIR_sbox_rounds
typedef struct { uint value[SLOW ? 32 : 1]; } Entry;
__kernel void sbox_rounds(__global const uint *block, __global uint *out) {
    __local Entry box[32];
    if (get_local_id(0) < 32) box[get_local_id(0)].value[0] = mix32(get_local_id(0) + 1);
    barrier(CLK_LOCAL_MEM_FENCE);
    uint s = mix32(block[get_global_id(0)] + get_global_id(0));
    for (int r = 0; r < 32; r++)
        s = box[s & 31].value[0] ^ box[(s >> 8) & 31].value[0] ^ box[(s >> 16) & 31].value[0] ^ (s >> 1);
    out[get_global_id(0)] = s;
}
#endif

#ifdef PAIR_weighted_sums
__kernel void weighted_sums(__global const float *x, __global float *sums) {
#if SLOW
    volatile __local float shared[8][64];
#define SUM(p) shared[p][get_local_id(0)]
#else
    float own[8];
#define SUM(p) own[p]
#endif
    float v = x[get_global_id(0)];
#pragma unroll
    for (int p = 0; p < 8; p++) SUM(p) = 0;
    for (int k = 0; k < 128; k++) {
        v += 0.01f;
#pragma unroll
        for (int p = 0; p < 8; p++) SUM(p) += v * (p + 1.5f);
    }
#pragma unroll
    for (int p = 0; p < 8; p++) sums[p * N + get_global_id(0)] = SUM(p);
}
#endif

#ifdef PAIR_block_offsets
__kernel void block_offsets(__global const uint *counts, __global uint *offsets) {
    __local uint item[256], subtotal[16];
    uint l = get_local_id(0), sum = 0;
    item[l] = counts[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (!SLOW && l < 16) {
        uint part = 0;
        for (uint k = 0; k < 16; k++) part += item[l * 16 + ((k + l) & 15)];
        subtotal[l] = part;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (!SLOW)
        for (uint k = 0; k < l / 16; k++) sum += subtotal[k];
    for (uint k = SLOW ? 0 : l & ~15u; k < l; k++) sum += item[k];
    offsets[get_global_id(0)] = sum;
}
#endif

#ifdef PAIR_lorenz
#if SLOW
#define STEP_DONE() barrier(CLK_LOCAL_MEM_FENCE)
#else
#define STEP_DONE()
#endif
__kernel void lorenz(__global const float *x0, __global float *out) {
    float x = x0[get_global_id(0)] + 1, y = 1, z = 1;
    for (int t = 0; t < 100; t++) {
        x += 0.01f * (y - x);
        STEP_DONE();
        y += 0.001f * (x * (28 - z) - y);
        STEP_DONE();
        z += 0.001f * (x * y - 2.67f * z);
        STEP_DONE();
    }
    out[get_global_id(0)] = x + y + z;
}
#endif

#ifdef PAIR_rank_sort
__kernel void rank_sort(__global const int *keys, __global int *rank) {
    __local int tile[256];
    int mine = keys[get_global_id(0)], below = 0;
    tile[get_local_id(0)] = mine;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < 256; k++) {
        below += tile[k] < mine;
#if SLOW
        barrier(CLK_LOCAL_MEM_FENCE);
#endif
    }
    rank[get_global_id(0)] = below;
}
#endif

#ifdef PAIR_channel_max
__kernel void channel_max(__global const float *x, __global float *peak) {
    __local float part[8][256];
    int l = get_local_id(0);
    float v = x[get_global_id(0)];
    for (int c = 0; c < 8; c++) part[c][l] = v * (c + 1);
    barrier(CLK_LOCAL_MEM_FENCE);
#if SLOW
    for (int c = 0; c < 8; c++)
        for (int s = 128; s > 0; s >>= 1) {
            if (l < s) part[c][l] = max(part[c][l], part[c][l + s]);
            barrier(CLK_LOCAL_MEM_FENCE);
        }
#else
    for (int s = 128; s > 0; s >>= 1) {
        if (l < s)
            for (int c = 0; c < 8; c++) part[c][l] = max(part[c][l], part[c][l + s]);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
#endif
    if (l < 8) peak[get_group_id(0) * 8 + l] = part[l][0];
}
#endif

#ifdef PAIR_charge_tiles
#define TILE (SLOW ? 2 : 128)
__kernel void charge_tiles(__global const float *probe, __global const float *charge, __global float *field) {
    __local float staged[TILE];
    float p = probe[get_global_id(0)], sum = 0;
    for (int base = 0; base < 512; base += TILE) {
        if (get_local_id(0) < TILE) staged[get_local_id(0)] = charge[base + get_local_id(0)];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < TILE; k++) sum += fabs(p - staged[k]);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    field[get_global_id(0)] = sum;
}
#endif

#ifdef PAIR_halo_smooth
__kernel void halo_smooth(__global const float *src, __global float *dst, __local float *line) {
    size_t i = get_global_id(0), l = get_local_id(0);
    line[l] = src[i];
    if (l < 2) line[64 + l] = src[i + 64];
    barrier(CLK_LOCAL_MEM_FENCE);
    dst[i] = 0.25f * line[l] + 0.5f * line[l + 1] + 0.25f * line[l + 2];
}
#endif

#ifdef PAIR_pi_darts
__kernel void pi_darts(__global uint *hits, uint darts) {
    for (uint stream = get_global_id(0); stream < N; stream += get_global_size(0)) {
        uint inside = 0;
        for (uint d = 0; d < darts; d++) {
            uint h = mix32(stream * darts + d), x = h & 0x7fff, y = h >> 17;
            inside += x * x + y * y < 1u << 30;
        }
        hits[stream] = inside;
    }
}
#endif

#ifdef PAIR_softplus_rows
__kernel void softplus_rows(__global const float *x, __global float *y) {
    for (int row = get_group_id(0); row < ROWS; row += get_num_groups(0))
        for (int c = get_local_id(0); c < N; c += 512) y[row * N + c] = log(1 + exp(x[row * N + c]));
}
#endif

#ifdef PAIR_delay_line
__kernel void delay_line(__global const uint *seed, __global uint *out, uint head) {
    uint line[16], s = seed[get_global_id(0)] + get_global_id(0);
#define AT(k) line[((SLOW ? head : 0) + (k)) & 15]
#pragma unroll
    for (int k = 0; k < 16; k++) AT(k) = s * (2 * k + 1);
    for (int round = 0; round < 32; round++) {
#pragma unroll
        for (int k = 0; k < 16; k++) AT(k) += AT(k + 5) ^ AT(k + 9);
        head += s >> 31;  // always by zero, which the compiler cannot know
    }
    out[get_global_id(0)] = AT(0) ^ AT(7);
}
#endif

#ifdef PAIR_asian_path
__kernel void asian_path(__global const uint *seed, __global uint *mean, int days) {
    uint s = seed[get_global_id(0)] + get_global_id(0), sum = 0;
#if SLOW
    uint path[512];
    for (int d = 0; d < days; d++) path[d] = ((s + d) * 2654435761u) >> 20;
    for (int d = 0; d < days; d++) sum += path[days - 1 - d];
#else
    for (int d = 0; d < days; d++) sum += ((s + d) * 2654435761u) >> 20;
#endif
    mean[get_global_id(0)] = sum >> 9;
}
#endif

#ifdef PAIR_tone_curve
float curve(float gain, int level) { return gain * level + 0.5f; }
__kernel void tone_curve(__global const uint *pixel, __global const float *gain, __global float *out) {
    uint p = pixel[get_global_id(0)];
    float g = gain[get_global_id(0)], sum = 0;
#if SLOW
    float table[64];
#pragma unroll
    for (int level = 0; level < 64; level++) table[level] = curve(g, level);
#endif
#pragma unroll
    for (int c = 0; c < 4; c++) {
        int level = (p >> (8 * c)) & 63;
#if SLOW
        sum += table[level];
#else
        sum += curve(g, level);
#endif
    }
    out[get_global_id(0)] = sum;
}
#endif

#ifdef PAIR_leaky_relu
__kernel void leaky_relu(__global const float *x, __global float *y) {
    float v = x[get_global_id(0)];
    y[get_global_id(0)] = v > 0 ? v : 0.1f * v;
}
#endif

#ifdef PAIR_cross_fade
__kernel void cross_fade(__global const uchar *a, __global const uchar *b, __global uchar *out) {
    size_t i = get_global_id(1) * N + get_global_id(0);
    out[i] = (a[i] * 77 + b[i] * 179) >> 8;
}
#endif

#ifdef PAIR_cooling_steps
__kernel void cooling_steps(__global float *heat) {
    float t = heat[get_global_id(0)];
    for (int step = 0; step < (SLOW ? 1 : 60); step++) t += 0.01f * (20 - t);
    heat[get_global_id(0)] = t;
}
#endif

#ifdef PAIR_xor_stream
__kernel void xor_stream(__global const uint *plain, __global uint *cipher, uint key) {
    cipher[get_global_id(0)] = plain[get_global_id(0)] ^ (key * (uint)get_global_id(0));
}
#endif

#ifdef PAIR_grey_histogram
__kernel void grey_histogram(__global const uchar *pixels, __global uint *bins) {
    __local uint own[256];
    own[get_local_id(0)] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < 32; k++) {
        uchar v = pixels[(get_group_id(0) * 32 + k) * 256 + get_local_id(0)];
        if (SLOW) atomic_inc(&bins[v]);
        else atomic_inc(&own[v]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (!SLOW) atomic_add(&bins[get_local_id(0)], own[get_local_id(0)]);
}
#endif

#ifdef PAIR_ledger_total
__kernel void ledger_total(__global const int *cents, __global int *total) {
    int i = get_global_id(0), sum = 0;
    for (int k = 0; k < 32; k++) {
        int entry = cents[(get_group_id(0) * 32 + k) * 128 + get_local_id(0)];
        if (SLOW) atomic_add(&total[i % 64], entry);
        else sum += entry;
    }
    if (!SLOW) atomic_add(&total[i % 64], sum);
}
#endif

#ifdef PAIR_depth_splat
__kernel void depth_splat(__global const uint *rays, __global uint *depth) {
    uint h = mix32(get_global_id(0)), z = rays[get_global_id(0)] + h, nearest = UINT_MAX;
    __global uint *pixel = depth + (h & 4095);
    for (int k = 0; k < 16; k++) {
        z = z * 1664525u + 1013904223u;
#if SLOW
        atomic_min(pixel, z >> 12);
#else
        nearest = min(nearest, z >> 12);
#endif
    }
    if (!SLOW) atomic_min(pixel, nearest);
}
#endif

#ifdef PAIR_bloom_block
__kernel void bloom_block(__global const uint *keys, __global uint *filter) {
    uint h = mix32(keys[get_global_id(0)] + 101 * get_global_id(0)), bits = mix32(h), mask = 0;
    for (int k = 0; k < 6; k++, bits >>= 5) {
        mask |= 1u << (bits & 31);
        if (SLOW) atomic_or(&filter[h % (N / 2)], 1u << (bits & 31));
    }
    if (!SLOW) atomic_or(&filter[h % (N / 2)], mask);
}
#endif

#ifdef PAIR_vote_tally
__kernel void vote_tally(__global const uint *seed, __global uint *tally) {
    __local uint votes[4];
    uint l = get_local_id(0), s = seed[get_global_id(0)] + get_global_id(0), own = 0, party = mix32(s) & 3;
    if (l < 4) votes[l] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < 48; k++) {
        s = s * 1664525u + 1013904223u;
        if (SLOW) atomic_add(&votes[party], s >> 28);
        else own += s >> 28;
    }
    if (!SLOW) atomic_add(&votes[party], own);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (l < 4) tally[get_group_id(0) * 4 + l] = votes[l];
}
#endif

#ifdef PAIR_event_counters
__kernel void event_counters(__global const uint *events, __global uint *counters, __global uint *kinds) {
    uint e = events[get_global_id(0)], shard = SLOW ? 0 : get_group_id(0) % 1024;
    atomic_add(&counters[shard * 32 + (e & 3)], e);
    kinds[get_global_id(0)] = e & 3;
}
#endif

#ifdef PAIR_list_walk
#define HOP(p) p = next[(p + hop) & 65535]
__kernel void list_walk(__global const uint *next, __global uint *ends) {
    uint i = get_global_id(0), a = 4 * i, b = a + 1, c = a + 2, d = a + 3;
#if SLOW
    for (int hop = 0; hop < HOPS; hop++) HOP(a);
    for (int hop = 0; hop < HOPS; hop++) HOP(b);
    for (int hop = 0; hop < HOPS; hop++) HOP(c);
    for (int hop = 0; hop < HOPS; hop++) HOP(d);
#else
    for (int hop = 0; hop < HOPS; hop++) { HOP(a); HOP(b); HOP(c); HOP(d); }
#endif
    vstore4((uint4)(a, b, c, d), i, ends);
}
#endif

#ifdef PAIR_logistic_orbits
#define NEXT(x) x = fma(-0.3f * x, x, 0.6f)
__kernel void logistic_orbits(__global const float *start, __global float *end) {
    int i = get_global_id(0);
    float a = start[i], b = start[N + i], c = start[2 * N + i], d = start[3 * N + i];
#if SLOW
    for (int t = 0; t < STEPS; t++) NEXT(a);
    for (int t = 0; t < STEPS; t++) NEXT(b);
    for (int t = 0; t < STEPS; t++) NEXT(c);
    for (int t = 0; t < STEPS; t++) NEXT(d);
#else
    for (int t = 0; t < STEPS; t++) { NEXT(a); NEXT(b); NEXT(c); NEXT(d); }
#endif
    end[i] = a, end[N + i] = b, end[2 * N + i] = c, end[3 * N + i] = d;
}
#endif

#ifdef PAIR_envelope
__kernel void envelope(__global const float *level, __global float *out, int lag) {
    int c = get_global_id(0);
    float drive = level[c], y = drive;
    out[c] = y;
    for (int t = 1; t <= STEPS; t++) {
        if (SLOW) y = out[(t - lag) * N + c];
        y = 0.9f * y + drive;
        out[t * N + c] = y;
    }
}
#endif

#ifdef PAIR_series_sum
__kernel void series_sum(__global const float *x, __global float *sum, float coefficient) {
    float v = 0.9f * x[get_global_id(0)], total = 0;
#if SLOW
#pragma unroll 32
    for (int k = 0; k < TERMS; k++) total = fma(total, v, coefficient);
#else
    float v2 = v * v, v8 = v2 * v2 * v2 * v2, part[8];
#pragma unroll
    for (int j = 0; j < 8; j++) part[j] = j * v;  // a start that dies away
#pragma unroll 4
    for (int k = 0; k < TERMS; k += 8) {
#pragma unroll
        for (int j = 0; j < 8; j++) part[j] = fma(part[j], v8, coefficient);
    }
#pragma unroll
    for (int j = 0; j < 8; j++) total = fma(total, v, part[j]);
#endif
    sum[get_global_id(0)] = total;
}
#endif

#ifdef PAIR_forest_descent
#define TOGETHER (SLOW ? 1 : 8)
__kernel void forest_descent(__global const uint *split, __global uint *votes, int depth) {
    uint total = 0;
    for (int round = 0; round < ROUNDS; round++) {
        uint feature = mix32(get_global_id(0) * ROUNDS + round) & 255;
#pragma unroll 1
        for (int first = 0; first < 8; first += TOGETHER) {
            uint node[TOGETHER];
#pragma unroll
            for (int t = 0; t < TOGETHER; t++) node[t] = 1;
            for (int level = 0; level < depth; level++) {
#pragma unroll
                for (int t = 0; t < TOGETHER; t++)
                    node[t] = 2 * node[t] + (feature > split[(first + t) * 4096 + node[t]]);
            }
#pragma unroll
            for (int t = 0; t < TOGETHER; t++) total += node[t];
        }
    }
    votes[get_global_id(0)] = total;
}
#endif

#ifdef PAIR_luma
float weigh(float4 p) { return 0.299f * p.x + 0.587f * p.y + 0.114f * p.z; }
__kernel void luma(__global const float4 *rgba, __global float *grey) {
    float4 p = rgba[get_global_id(0)];
    grey[get_global_id(0)] = SLOW ? weigh(p) : 0.299f * p.x + 0.587f * p.y + 0.114f * p.z;
}
#endif

#ifdef PAIR_tea_rounds
#define ROUND sum += 0x9e3779b9u, a += (b << 4) ^ (b + sum) ^ (b >> 5), b += (a << 4) ^ (a + sum) ^ (a >> 5)
__kernel void tea_rounds(__global const uint *plain, __global uint *cipher) {
    uint a = plain[get_global_id(0)], b = get_global_id(0), sum = 0;
#if SLOW
    int r = 0;
    while (r < 32) {
        ROUND;
        r++;
    }
#else
    for (int r = 0; r < 32; r++) ROUND;
#endif
    cipher[get_global_id(0)] = a ^ b;
}
#endif

#ifdef PAIR_five_point
#if SLOW
#define U(k) (*(u + (k)))
#else
#define U(k) u[k]
#endif
__kernel void five_point(__global const float *u, __global float *v) {
    size_t c = (get_global_id(1) + 1) * (N + 2) + get_global_id(0) + 1;
    v[get_global_id(1) * N + get_global_id(0)] = 0.2f * (U(c) + U(c - 1) + U(c + 1) + U(c - N - 2) + U(c + N + 2));
}
#endif

#ifdef PAIR_degree_count
__kernel void degree_count(__global const uint *edges, __global uint *degree) {
    uint h = mix32(edges[get_global_id(0)] + get_global_id(0));
    atomic_inc(&degree[SLOW ? h % 65536u : h & 0xffffu]);
}
#endif
