// The kernels of development.toml. Each has a slow form (SLOW = 1) and a fast one that computes the same output.

uint mix32(uint h) {
    h = (h ^ h >> 16) * 0x7FEB352Du;
    h = (h ^ h >> 15) * 0x846CA68Bu;
    return h ^ h >> 16;
}

#ifdef PAIR_specular
float highlight(float c, float shininess) {
#if SLOW
    return pow(c, shininess);
#else
    c *= c; c *= c; c *= c; c *= c;
    return c * c;
#endif
}
kernel void specular(global const float *cosine, global float *shade, float shininess) {
    float c = cosine[get_global_id(0)], sum = 0.0f;
    for (int light = 0; light < 32; light++) sum += highlight(0.6f + 0.2f * c + 0.005f * light, shininess);
    shade[get_global_id(0)] = sum;
}
#endif

#ifdef PAIR_cooling
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#if SLOW
#define STEP(t) ((t) * 0.99 + 0.003)
#else
#define STEP(t) ((t) * 0.99f + 0.003f)
#endif
kernel void cooling(global const float *start, global float *end, int steps) {
    float t = start[get_global_id(0)];
    for (int s = 0; s < steps; s++) t = STEP(t);
    end[get_global_id(0)] = t;
}
#endif

#ifdef PAIR_checksum
kernel void checksum(global const uint *keys, global uint *sums, uint p) {
    uint key = mix32(keys[get_global_id(0)] + get_global_id(0)), sum = 0;
    for (uint i = 0; i < 64; i++) {
        uint word = key * (2 * i + 1) >> 8;
        sum += SLOW ? word % p : word % 65536u;
    }
    sums[get_global_id(0)] = sum;
}
#endif

#ifdef PAIR_potential
kernel void potential(global const float4 *points, constant float4 *charges, global float *phi, int m) {
    float4 p = points[get_global_id(0)];
    float sum = 0.0f;
    for (int j = 0; j < m; j++) {
        float4 c = charges[j], d = p - c;
        float r2 = d.x * d.x + d.y * d.y + d.z * d.z + 0.01f;
        sum += SLOW ? fabs(c.w) / pow(r2, 0.5f) : fabs(c.w) * native_rsqrt(r2);
    }
    phi[get_global_id(0)] = sum;
}
#endif

#ifdef PAIR_twiddles
kernel void twiddles(global const float *signal, global float2 *spectrum, int m) {
    float omega = -M_PI_F * get_global_id(0) / get_global_size(0);
    float2 sum = 0.0f, w = (float2)(1.0f, 0.0f), turn = (float2)(cos(omega), sin(omega));
    for (int t = 0; t < m; t++) {
        if (SLOW) w = (float2)(cos(omega * t), sin(omega * t));
        sum += signal[t] * w;
        if (!SLOW) w = (float2)(w.x * turn.x - w.y * turn.y, w.x * turn.y + w.y * turn.x);
    }
    spectrum[get_global_id(0)] = sum;
}
#endif

#ifdef PAIR_idle_lanes
kernel void idle_lanes(global uint *hashes, int rounds) {
    uint l = get_local_id(0), i = get_group_id(0) * 256 + (SLOW ? l : l % 32 * 8 + l / 32), h = i;
    if (i % 8 == 0)
        for (int r = 0; r < rounds; r++) h = mix32(h + r);
    hashes[i] = h;
}
#endif

#ifdef PAIR_hamming
uint bits(uint x) {
#if SLOW
    uint count = 0;
    for (int b = 0; b < 32; b++) count += x >> b & 1;
    return count;
#else
    return popcount(x);
#endif
}
kernel void hamming(global const uint *codes, global const uint *queries, global uint *nearest, int m) {
    uint code = mix32(codes[get_global_id(0)]), best = 32;
    for (int q = 0; q < m; q++) best = min(best, bits(code ^ queries[q]));
    nearest[get_global_id(0)] = best;
}
#endif

#ifdef PAIR_chunk_sum
kernel void chunk_sum(global const uint *src, global uint *sums) {
    local uint part[128];
    int l = get_local_id(0);
    uint sum = 0;
    src += get_group_id(0) * 16384;
    for (int k = 0; k < 128; k++) sum += src[SLOW ? l * 128 + k : k * 128 + l];
    part[l] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (l == 0) {
        for (int k = 1; k < 128; k++) sum += part[k];
        sums[get_group_id(0)] = sum;
    }
}
#endif

#ifdef PAIR_matmul_reuse
kernel void matmul_reuse(global const float *a, global const float *b, global float *restrict c, int n) {
    int x = get_global_id(0), y = get_global_id(1) * 8;
#if SLOW
    for (int r = 0; r < 8; r++) {
        float sum = 0.0f;
        for (int k = 0; k < n; k++) sum += a[k * n + y + r] * b[k * n + x];
        c[(y + r) * n + x] = sum;
    }
#else
    float8 sum = 0.0f;
    for (int k = 0; k < n; k++) sum += vload8(0, a + k * n + y) * b[k * n + x];
    c += y * n + x;
    c[0] = sum.s0; c[n] = sum.s1; c[2 * n] = sum.s2; c[3 * n] = sum.s3;
    c[4 * n] = sum.s4; c[5 * n] = sum.s5; c[6 * n] = sum.s6; c[7 * n] = sum.s7;
#endif
}
#endif

#ifdef PAIR_projection
#define VOXEL(x, y, z) volume[((z) * n + (y)) * n + (x)]
kernel void projection(global const float *volume, global float *image, int n, int depth) {
    int x = get_global_id(SLOW), y = get_global_id(!SLOW);
    float brightest = VOXEL(x, y, 0);
    for (int z = 1; z < depth; z++) brightest = fmax(brightest, VOXEL(x, y, z));
    image[y * n + x] = brightest;
}
#endif

#ifdef PAIR_tile_order
kernel void tile_order(global const float *table, global float *scores, int tiles, int queries) {
    int g = get_group_id(0), l = get_local_id(0);
    int tile = SLOW ? g % tiles : g / queries, query = SLOW ? g / tiles : g % queries;
    float target = 0.1f * query, distance = 0.0f;
#pragma unroll
    for (int k = 0; k < 32; k++) distance += fabs(table[tile * 4096 + k * 128 + l] - target);
    scores[(query * tiles + tile) * 128 + l] = distance;
}
#endif

#ifdef PAIR_particle_mass
typedef struct { float position[3], velocity[3], force[3], colour[4], charge, age, mass; } Particle;
kernel void particle_mass(global const float *records, global const float *masses, global float *weights) {
    global const Particle *particles = (global const Particle *)records;
    for (int k = 0; k < 4; k++) {
        size_t i = get_global_id(0) + k * get_global_size(0);
        weights[i] = 9.81f * (SLOW ? particles[i].mass : masses[i]);
    }
}
#endif

#ifdef PAIR_box_filter
kernel void box_filter(global const int *restrict src, global int *restrict dst, int n, int window) {
    int x = get_global_id(0), top = get_global_id(1) * 32, sum = 0;
    for (int y = top; y < top + 32; y++) {
        if (SLOW || y == top) {
            sum = 0;
            for (int k = 0; k < window; k++) sum += src[(y + k) * n + x];
        } else {
            sum += src[(y + window - 1) * n + x] - src[(y - 1) * n + x];
        }
        dst[y * n + x] = sum;
    }
}
#endif

#ifdef PAIR_shuffled_batches
kernel void shuffled_batches(global const uint *samples, global uint *total, uint n) {
    local uint part[128];
    uint l = get_local_id(0), sum = 0;
    for (uint k = 0; k < 256; k++) {
        uint i = get_group_id(0) * 32768 + k * 128 + l;
        sum += samples[SLOW ? i * 2654435761u & (n - 1) : i];  // an odd factor permutes
    }
    part[l] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (l == 0) {
        for (int k = 1; k < 128; k++) sum += part[k];
        atomic_add(total, sum);
    }
}
#endif

#ifdef PAIR_outer_product
kernel void outer_product(global const float *u, global const float *v, global float *m, int n) {
    int column = get_global_id(SLOW), row = get_global_id(!SLOW);
    m[row * n + column] = u[row] * v[column];
}
#endif

#ifdef PAIR_noise_fill
kernel void noise_fill(global uint *noise) {
    for (int k = 0; k < 64; k++) {
        int i = get_group_id(0) * 8192 + (SLOW ? get_local_id(0) * 64 + k : k * 128 + get_local_id(0));
        noise[i] = i * 1664525u + 1013904223u;
    }
}
#endif

#ifdef PAIR_inverse_permutation
kernel void inverse_permutation(global uint *inverse, uint mask) {
    for (uint k = 0; k < 4; k++) {
        uint i = get_global_id(0) + k * get_global_size(0);
#if SLOW
        inverse[i * 0x9E3779B1u & mask] = i;
#else
        inverse[i] = i * 0x0E8B2F51u & mask;  // the two factors' product is 1 modulo 2^32
#endif
    }
}
#endif

#ifdef PAIR_layers
kernel void layers(volatile global uint *frame, int n, int count) {
    int x = get_global_id(0), y = get_global_id(1);
    uint colour = x ^ y;
    for (int layer = 0; layer < count; layer++) {
        colour = colour * 3 + layer;
        if (SLOW) frame[y * n + x] = colour;
    }
    if (!SLOW) frame[y * n + x] = colour;
}
#endif

#ifdef PAIR_gram_tile
kernel void gram_tile(global const float *src, global float *dst) {
    local float tile[32][SLOW ? 32 : 33];
    int x = get_local_id(0), base = get_group_id(0) * 1024;
    for (int y = get_local_id(1); y < 32; y += 8) tile[y][x] = src[base + y * 32 + x];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int y = get_local_id(1); y < 32; y += 8) {
        float sum = 0.0f;
        for (int k = 0; k < 32; k++) sum += tile[y][k] * tile[x][k];
        dst[base + y * 32 + x] = sum;
    }
}
#endif

#ifdef PAIR_scratch_rows
#if SLOW
#define STATE(k) state[get_local_id(0) * 32 + (k)]
#else
#define STATE(k) state[(k) * 64 + get_local_id(0)]
#endif
kernel void scratch_rows(global uint *dst, int draws) {
    local uint state[32 * 64];
    uint sum = 0;
    for (int k = 0; k < 32; k++) STATE(k) = get_global_id(0) * 69069u + k;
    for (int d = 0; d < draws; d++) sum += STATE(d & 31) += STATE((d + 13) & 31);  // lagged Fibonacci
    dst[get_global_id(0)] = sum;
}
#endif

#ifdef PAIR_filter_bank
kernel void filter_bank(global const float *src, global float *dst, int n, int taps) {
    local float window[256];
    int l = get_local_id(0), i = get_global_id(0);
    window[l] = src[i];
    window[l + 128] = src[i + 128];
    barrier(CLK_LOCAL_MEM_FENCE);
#if SLOW
    for (int f = 0; f < 4; f++) {
        float deviation = 0.0f;
        for (int t = 0; t < taps; t++) deviation += fabs(window[l + t] - 0.25f * f);
        dst[f * n + i] = deviation;
    }
#else
    float d0 = 0.0f, d1 = 0.0f, d2 = 0.0f, d3 = 0.0f;
    for (int t = 0; t < taps; t++) {
        float x = window[l + t];
        d0 += fabs(x); d1 += fabs(x - 0.25f); d2 += fabs(x - 0.5f); d3 += fabs(x - 0.75f);
    }
    dst[i] = d0; dst[n + i] = d1; dst[2 * n + i] = d2; dst[3 * n + i] = d3;
#endif
}
#endif

#ifdef PAIR_local_records
#if SLOW
typedef struct { uint field[16]; } Record;
#define FIELD(i, f) records[i].field[f]
#else
#define FIELD(i, f) fields[f][i]
#endif
kernel void local_records(global const uint *src, global uint *dst, int neighbours) {
#if SLOW
    local Record records[144];
#else
    local uint fields[16][144];
#endif
    int l = get_local_id(0);
    uint seed = src[get_global_id(0)], sum = 0;
    for (int f = 0; f < 16; f++) {
        FIELD(l, f) = seed * (f + 1);
        if (l < 16) FIELD(l + 128, f) = 0;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 1; k <= neighbours; k++)
        for (int f = 0; f < 16; f++) sum += FIELD(l + k, f) ^ seed;
    dst[get_global_id(0)] = sum;
}
#endif

#ifdef PAIR_cautious_sync
kernel void cautious_sync(global const float *src, global float *dst, int steps) {
    local float shared[512];
    float x = src[get_global_id(0)], sum = 0.0f;
    shared[get_local_id(0)] = x;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < steps; k++) {
        float other = shared[k];
        if (SLOW) barrier(CLK_LOCAL_MEM_FENCE);
        sum += fabs(x - other);
        if (SLOW) barrier(CLK_LOCAL_MEM_FENCE);
    }
    dst[get_global_id(0)] = sum;
}
#endif

#ifdef PAIR_thin_stages
#define STAGE (SLOW ? 2 : 256)
kernel void thin_stages(global const float *points, global const float *centroids, global float *nearest, int m) {
    local float staged[256];
    float x = points[get_global_id(0)], best = MAXFLOAT;
    for (int first = 0; first < m; first += STAGE) {
        if (get_local_id(0) < STAGE) staged[get_local_id(0)] = centroids[first + get_local_id(0)];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < STAGE; k++) best = min(best, fabs(x - staged[k]));
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    nearest[get_global_id(0)] = best;
}
#endif

#ifdef PAIR_channel_sums
#define TOGETHER (SLOW ? 1 : 8)
kernel void channel_sums(global const uint *src, global uint *sums) {
    local uint part[8][256];
    int l = get_local_id(0);
    uint x = src[get_global_id(0)];
    for (int c = 0; c < 8; c++) part[c][l] = x >> c;
    for (int first = 0; first < 8; first += TOGETHER)
        for (int reach = 128; reach > 0; reach /= 2) {
            barrier(CLK_LOCAL_MEM_FENCE);
            if (l < reach)
                for (int c = first; c < first + TOGETHER; c++) part[c][l] += part[c][l + reach];
        }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (l < 8) sums[get_group_id(0) * 8 + l] = part[l][0];
}
#endif

#ifdef PAIR_oversized_scratch
kernel void oversized_scratch(global const float *src, global float *dst, local float *scratch) {
    int l = get_local_id(0);
    scratch[l] = src[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    dst[get_global_id(0)] = scratch[63 - l];
}
#endif

#ifdef PAIR_single_group
kernel void single_group(global uint *keys, uint n, int rounds) {
    for (uint first = 0; first < n; first += get_global_size(0)) {
        uint i = first + get_global_id(0), key = i;
        for (int r = 0; r < rounds; r++) key = mix32(key + r);
        keys[i] = key;
    }
}
#endif

#ifdef PAIR_group_per_image
float tone(float x) { return 1.0f - exp(-2.0f * sqrt(x + 0.1f)); }
kernel void group_per_image(global const float *src, global float *dst, int n) {
    int image = get_global_id(2) * n * n;
    for (int y = get_global_id(1); y < n; y += get_global_size(1))
        for (int x = 0; x < n; x += 128) {
            int i = image + y * n + x + get_local_id(0);
            dst[i] = tone(src[i]);
        }
}
#endif

#ifdef PAIR_private_bins
kernel void private_bins(global uint *modes, int throws) {
    uint state = mix32(get_global_id(0)), most = 0;
#if SLOW
    uint bins[8] = {0};
#else
    uint low = 0, high = 0;  // a byte for each counter
#endif
    for (int t = 0; t < throws; t++) {
        state = state * 1664525u + 1013904223u;
        uint face = state >> 29;
#if SLOW
        bins[face]++;
#else
        uint one = 1u << (face & 3) * 8;
        low += face < 4 ? one : 0;
        high += face < 4 ? 0 : one;
#endif
    }
    for (int b = 0; b < 8; b++)
#if SLOW
        most = max(most, bins[b]);
#else
        most = max(most, (b < 4 ? low : high) >> (b & 3) * 8 & 255);
#endif
    modes[get_global_id(0)] = most;
}
#endif

#ifdef PAIR_stored_path
kernel void stored_path(global const float *start, global float *average, int steps) {
    float price = start[get_global_id(0)], sum = 0.0f;
#if SLOW
    float path[512];
    for (int t = 0; t < steps; t++) path[t] = price = price * 0.999f + 0.002f;
    for (int t = 0; t < steps; t++) sum += path[t];
#else
    for (int t = 0; t < steps; t++) sum += price = price * 0.999f + 0.002f;
#endif
    average[get_global_id(0)] = sum / steps;
}
#endif

#ifdef PAIR_ring_buffer
kernel void ring_buffer(global const uint *phases, global uint *dst, int steps) {
    uint phase = phases[get_global_id(0)], x = get_global_id(0), sum = 0;
#if SLOW
    uint delay[4] = {0};
#else
    uint d0 = 0, d1 = 0, d2 = 0, d3 = 0;
#endif
    for (int t = 0; t < steps; t++) {
        x = x * 5 + phase;
#if SLOW
        sum += x ^ delay[(phase + t) & 3];
        delay[(phase + t) & 3] = x;
#else
        sum += x ^ d3;
        d3 = d2; d2 = d1; d1 = d0; d0 = x;
#endif
    }
    dst[get_global_id(0)] = sum;
}
#endif

#ifdef PAIR_tiny_groups
kernel void tiny_groups(global const float *x, global const float *y, global float *z, float a) {
    size_t i = get_global_id(0);
    z[i] = a * x[i] + y[i];
}
#endif

#ifdef PAIR_launch_per_step
kernel void launch_per_step(global uint *state, int steps) {
    uint s = state[get_global_id(0)];
    for (int t = 0; t < steps; t++) s = mix32(s + 1);
    state[get_global_id(0)] = s;
}
#endif

#ifdef PAIR_byte_per_item
kernel void byte_per_item(global const uchar *src, global uchar *dst) {
    size_t i = get_global_id(0);
#if SLOW
    dst[i] = ~src[i];
#else
    ((global uint4 *)dst)[i] = ~((global const uint4 *)src)[i];
#endif
}
#endif

#ifdef PAIR_small_tiles
kernel void small_tiles(global const float *grey, global float *mask, int width) {
    int at = get_global_id(1) * width + get_global_id(0);
    mask[at] = step(0.5f, grey[at]);
}
#endif

#ifdef PAIR_histogram
kernel void histogram(global const uchar *pixels, global uint *bins) {
    pixels += get_group_id(0) * 8192 + get_local_id(0);
#if SLOW
    for (int k = 0; k < 32; k++) atomic_inc(&bins[pixels[k * 256]]);
#else
    local uint counts[256];
    counts[get_local_id(0)] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < 32; k++) atomic_inc(&counts[pixels[k * 256]]);
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_add(&bins[get_local_id(0)], counts[get_local_id(0)]);
#endif
}
#endif

#ifdef PAIR_darts
bool inside(uint h) { return (h & 0x7FFF) * (h & 0x7FFF) + (h >> 17) * (h >> 17) < 1u << 30; }
kernel void darts(global uint *hits, int throws) {
    uint i = get_global_id(0), mine = 0;
    for (int t = 0; t < throws; t++)
        if (inside(mix32(i * throws + t))) {
            if (SLOW) atomic_inc(&hits[i % 16]);
            else mine++;
        }
    if (!SLOW) atomic_add(&hits[i % 16], mine);
}
#endif

#ifdef PAIR_hot_counters
kernel void hot_counters(global uint *copies) {
    uint h = mix32(get_global_id(0)), copy = SLOW ? 0 : get_group_id(0) % 2048;
    atomic_add(&copies[copy * 32 + h % 4], h >> 28);
}
kernel void sum_copies(global const uint *copies, global uint *totals) {
    local uint part[256];
    uint l = get_local_id(0), sum = 0;
    for (uint copy = l; copy < 2048; copy += 256) sum += copies[copy * 32 + get_group_id(0)];
    part[l] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (l == 0) {
        for (int k = 1; k < 256; k++) sum += part[k];
        totals[get_group_id(0)] = sum;
    }
}
#endif

#ifdef PAIR_local_peaks
kernel void local_peaks(global uint *peaks, int count) {
    local uint peak[4];
    uint l = get_local_id(0), x = mix32(get_global_id(0)), mine = 0;
    if (l < 4) peak[l] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < count; k++) {
        x = x * 1664525u + 1013904223u;
        if (SLOW) atomic_max(&peak[l % 4], x);
        else mine = max(mine, x);
    }
    if (!SLOW) atomic_max(&peak[l % 4], mine);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (l < 4) peaks[get_group_id(0) * 4 + l] = peak[l];
}
#endif

#ifdef PAIR_float_deposit
void add_float(volatile global float *to, float x) {
    uint seen = 0, expected;
    do {
        expected = seen;
        seen = atomic_cmpxchg((volatile global uint *)to, expected, as_uint(as_float(expected) + x));
    } while (seen != expected);
}
kernel void float_deposit(global const float *charge, global float *cells, int n) {
    int i = get_global_id(0);
    float sum = 0.0f;
    for (int k = 0; k < 32; k++) {
        if (SLOW) add_float(&cells[i / 4], charge[k * n + i]);
        else sum += charge[k * n + i];
    }
    if (!SLOW) add_float(&cells[i / 4], sum);
}
#endif

#ifdef PAIR_missing_restrict
#if SLOW
#define RESTRICT
#else
#define RESTRICT restrict
#endif
kernel void missing_restrict(global const float *RESTRICT a, global const float *RESTRICT x, global float *RESTRICT y,
                             int n, int m) {
    int row = get_global_id(0);
#pragma unroll 8
    for (int k = 0; k < m; k++) y[row] += a[k * n + row] * x[k];
}
#endif

#ifdef PAIR_list_walk
#define HOP(p) p = (next[p] + h) & 65535
kernel void list_walk(global const uint *next, global uint *ends, int hops) {
    uint a = get_global_id(0) * 4, b = a + 1, c = a + 2, d = a + 3;
#if SLOW
    for (int h = 0; h < hops; h++) HOP(a);
    for (int h = 0; h < hops; h++) HOP(b);
    for (int h = 0; h < hops; h++) HOP(c);
    for (int h = 0; h < hops; h++) HOP(d);
#else
    for (int h = 0; h < hops; h++) { HOP(a); HOP(b); HOP(c); HOP(d); }
#endif
    ends[get_global_id(0)] = a + b + c + d;
}
#endif

#ifdef PAIR_horner
kernel void horner(global const float *x, global float *y, int terms) {
    float r = 0.9f * x[get_global_id(0)], a = 0.0f;
#if SLOW
#pragma unroll 32
    for (int k = 0; k < terms; k++) a = fma(a, r, 1.0f);
#else
    float r4 = r * r * r * r, b = 0.0f, c = 0.0f, d = 0.0f;
#pragma unroll 8
    for (int k = 0; k < terms; k += 4) {
        a = fma(a, r4, 1.0f);
        b = fma(b, r4, r);
        c = fma(c, r4, r * r);
        d = fma(d, r4, r * r * r);
    }
    a += b + c + d;
#endif
    y[get_global_id(0)] = a;
}
#endif

#ifdef PAIR_running_sum
kernel void running_sum(global uint *sums, int n, int m, int lag) {
    int column = get_global_id(0);
    uint total = sums[column] = column;
    for (int row = 1; row < m; row++) {
        if (SLOW) total = sums[(row - lag) * n + column];
        sums[row * n + column] = total += row ^ column;
    }
}
#endif

#ifdef PAIR_random_streams
uint advance(uint s) { return (s ^ s >> 15) * 0x2C1B3C6Du; }
kernel void random_streams(global uint *dst, int draws) {
    uint a = get_global_id(0) * 4 + 1, b = a + 1, c = a + 2, d = a + 3;
#if SLOW
    for (int k = 0; k < draws; k++) a = advance(a);
    for (int k = 0; k < draws; k++) b = advance(b);
    for (int k = 0; k < draws; k++) c = advance(c);
    for (int k = 0; k < draws; k++) d = advance(d);
#else
    for (int k = 0; k < draws; k++) { a = advance(a); b = advance(b); c = advance(c); d = advance(d); }
#endif
    dst[get_global_id(0)] = a ^ b ^ c ^ d;
}
#endif

#ifdef PAIR_equal_pointers
kernel void equal_pointers(global const float *a, global const float *b, global float *c) {
    size_t i = get_global_id(0);
#if SLOW
    *(c + i) = *(a + i) + *(b + i);
#else
    c[i] = a[i] + b[i];
#endif
}
#endif

#ifdef PAIR_equal_loops
kernel void equal_loops(global uint *dst, int rounds) {
    uint h = get_global_id(0);
#if SLOW
    int r = 0;
    while (r < rounds) h = mix32(h + r++);
#else
    for (int r = 0; r < rounds; r++) h = mix32(h + r);
#endif
    dst[get_global_id(0)] = h;
}
#endif

#ifdef PAIR_equal_helper
#if SLOW
float at(global const float *grid, int pitch, int x, int y) { return grid[y * pitch + x]; }
#else
#define at(grid, pitch, x, y) grid[(y) * (pitch) + (x)]
#endif
kernel void equal_helper(global const float *src, global float *dst, int n) {
    int x = get_global_id(0), y = get_global_id(1), p = n + 2;
    dst[y * n + x] = at(src, p, x + 1, y) + at(src, p, x, y + 1) + at(src, p, x + 2, y + 1) + at(src, p, x + 1, y + 2);
}
#endif
