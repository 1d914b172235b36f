// For plain_kernels.py, which splits this file at blank lines and reads the comment above each kernel.

// stream; n=16777216/524288 a=2; n in 64; n, n
__kernel void saxpy(__global const float *x, __global float *y, float a, int n) {
    int i = get_global_id(0);
    if (i < n) y[i] = a * x[i] + y[i];
}

// stream; n=4194304/131072; n in 256; n, n, n
__kernel void triad(__global const double *a, __global const double *b, __global double *c, int n) {
    int i = get_global_id(0);
    if (i < n) c[i] = a[i] + 3.0 * b[i];
}

// records; n=2097152/65536; n in 128; 6 * n, 3 * n
__kernel void advance(__global const float *state, __global float *place, int n) {
    int i = get_global_id(0);
    if (i >= n) return;
    place[3 * i] += 0.01f * state[6 * i] + 0.0001f * state[6 * i + 3];
    place[3 * i + 1] += 0.01f * state[6 * i + 1] + 0.0001f * state[6 * i + 4];
    place[3 * i + 2] += 0.01f * state[6 * i + 2] + 0.0001f * state[6 * i + 5];
}

// records; w=3840/768 h=2160/432; w x h in 8 x 8; 3 * w * h, w * h
__kernel void grey(__global const uchar *rgb, __global uchar *out, int w, int h) {
    int x = get_global_id(0), y = get_global_id(1), at = y * w + x;
    if (x < w && y < h) out[at] = (77 * rgb[3 * at] + 150 * rgb[3 * at + 1] + 29 * rgb[3 * at + 2]) >> 8;
}

// elementwise; n=2048/512 m=4096/512; n x m in 16 x 16; n * m, m, n * m
__kernel void bias(__global const float *in, __global const float *shift, __global float *out, int n, int m) {
    int row = get_global_id(0), column = get_global_id(1);
    if (row < n && column < m) out[row * m + column] = fmax(in[row * m + column] + shift[column], 0.0f);
}

// elementwise; n=8388608/262144 channels=96 plane=784; n in 256; n, channels, n
__kernel void scale(__global const float *in, __global const float *by, __global float *out, int channels, int plane) {
    int i = get_global_id(0);
    out[i] = in[i] * by[i / plane % channels];
}

// transpose; n=4096/512; n x n in 32 x 8; n * n, n * n
__kernel void transpose(__global const float *in, __global float *out, int n) {
    int x = get_global_id(0), y = get_global_id(1);
    out[x * n + y] = in[y * n + x];
}

// transpose; n=128/32 m=256/96; m x m x n in 16 x 4 x 1; n * m * m, n * m * m
__kernel void permute(__global const float *in, __global float *out, int n, int m) {
    int x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);
    out[(z * m + y) * m + x] = in[(x * n + z) * m + y];
}

// tiled; n=4096/512; n x n in 32 x 32; n * n, n * n
__kernel void tiled_transpose(__global const float *in, __global float *out, int n) {
    __local float tile[32][32];
    int x = get_local_id(0), y = get_local_id(1), left = get_group_id(0) * 32, top = get_group_id(1) * 32;
    tile[y][x] = in[(top + y) * n + left + x];
    barrier(CLK_LOCAL_MEM_FENCE);
    out[(left + y) * n + top + x] = tile[x][y];
}

// tiled; n=768/160; n x n in 16 x 16; n * n, n * n, n * n
__kernel void tiled_product(__global const float *a, __global const float *b, __global float *c, int n) {
    __local float rows[16][16], others[16][16];
    int x = get_local_id(0), y = get_local_id(1);
    float sum = 0;
    for (int first = 0; first < n; first += 16) {
        rows[y][x] = a[get_global_id(1) * n + first + x];
        others[y][x] = b[(get_group_id(0) * 16 + y) * n + first + x];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < 16; k++) sum += rows[y][k] * others[x][k];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    c[get_global_id(1) * n + get_global_id(0)] = sum;
}

// stencil; n=256/64; n x n x n in 8 x 8 x 4; n * n * n, n * n * n
__kernel void laplace(__global const float *u, __global float *v, int n) {
    int x = get_global_id(0), y = get_global_id(1), z = get_global_id(2), at = (z * n + y) * n + x;
    if (x > 0 && y > 0 && z > 0 && x < n - 1 && y < n - 1 && z < n - 1)
        v[at] = u[at - 1] + u[at + 1] + u[at - n] + u[at + n] + u[at - n * n] + u[at + n * n] + 2 * u[at];
}

// stencil; n=2048/384; n x n in 16 x 16; n * n, n * n
__kernel void smooth(__global const double *u, __global double *v, int n) {
    int i = get_global_id(0), j = get_global_id(1);
    if (i > 0 && j > 0 && i < n - 1 && j < n - 1)
        v[i * n + j] = 0.25 * (u[(i - 1) * n + j] + u[(i + 1) * n + j] + u[i * n + j - 1] + u[i * n + j + 1]);
}

// filter; n=2048/256 side=7; n x n in 16 x 16; (n + side) * (n + side), side * side, n * n
__kernel void blur(__global const float *in, __global const float *weights, __global float *out, int n, int side) {
    int x = get_global_id(0), y = get_global_id(1);
    float sum = 0;
    for (int j = 0; j < side; j++)
        for (int i = 0; i < side; i++) sum += weights[j * side + i] * in[(y + j) * (n + side) + x + i];
    out[y * n + x] = sum;
}

// filter; n=1048576/32768 taps=128/64; n in 256; n + taps, taps, n
__kernel void fir(__global const float *in, __global const float *weights, __global float *out, int taps) {
    int i = get_global_id(0);
    out[i] = 0;
    for (int k = 0; k < taps; k++) out[i] += weights[k] * in[i + k];
}

// filter; n=2048/384 window=2; n x n in 32 x 4; n * n * window * window, n * n
__kernel void pool(__global const float *in, __global float *out, int n, int window) {
    int x = get_global_id(0), y = get_global_id(1);
    float most = 0;
    for (int j = 0; j < window; j++)
        for (int i = 0; i < window; i++) most = fmax(most, in[(y * window + j) * n * window + x * window + i]);
    out[y * n + x] = most;
}

// matmul; n=768/160; n x n in 16 x 16; n * n, n * n, n * n
__kernel void multiply(__global const float *a, __global const float *b, __global float *c, int n) {
    int column = get_global_id(0), row = get_global_id(1);
    float sum = 0;
    for (int k = 0; k < n; k++) sum += a[row * n + k] * b[k * n + column];
    c[row * n + column] = sum;
}

// matmul; n=384/128 m=640/192 depth=320/96; n x m in 8 x 8; n * depth, depth * m, n * m
__kernel void by_rows(__global const double *a, __global const double *b, __global double *c, int m, int depth) {
    int row = get_global_id(0), column = get_global_id(1);
    double sum = 0;
    for (int k = 0; k < depth; k++) sum += a[row * depth + k] * b[k * m + column];
    c[row * m + column] = sum;
}

// matmul; n=1536/256 depth=512/64; n x n in 32 x 4; n * depth, n * depth, n * n
__kernel void gram(__global const float *a, __global const float *b, __global float *c, int n, int depth) {
    int x = get_global_id(0), y = get_global_id(1);
    float sum = 0;
    for (int k = 0; k < depth; k++) sum += a[k * n + y] * b[k * n + x];
    c[y * n + x] = sum;
}

// distances; n=2048/256 m=512/128 d=64; n x m in 16 x 16; n * d, m * d, n * m
__kernel void distances(__global const float *p, __global const float *q, __global float *out, int n, int d) {
    int i = get_global_id(0), j = get_global_id(1);
    float sum = 0;
    for (int k = 0; k < d; k++) {
        float gap = p[i * d + k] - q[j * d + k];
        sum += gap * gap;
    }
    out[j * n + i] = sqrt(sum);
}

// distances; n=640/128; n x n in 32 x 8; n * n, n * n
__kernel void shortest(__global const int *edges, __global int *paths, int n) {
    int to = get_global_id(0), from = get_global_id(1);
    for (int via = 0; via < n; via++)
        paths[from * n + to] = min(paths[from * n + to], edges[from * n + via] + edges[via * n + to]);
}

// pairs; n=8192/1024; n in 64; n, n, n, n
__kernel void attract(__global const float *x, __global const float *y, __global const float *mass,
                      __global float *pull, int n) {
    int i = get_global_id(0);
    float sum = 0;
    for (int j = 0; j < n; j++) {
        float dx = x[j] - x[i], dy = y[j] - y[i], inverse = rsqrt(dx * dx + dy * dy + 0.01f);
        sum += mass[j] * inverse * inverse * inverse;
    }
    pull[i] = sum;
}

// pairs; n=512/96 atoms=512/128; n x n in 16 x 8; 3 * atoms, n * n
__kernel void potential(__global const float *atom, __global float *grid, int n, int atoms) {
    int x = get_global_id(0), y = get_global_id(1);
    for (int a = 0; a < atoms; a++) {
        float dx = x * 0.01f - atom[3 * a], dy = y * 0.01f - atom[3 * a + 1];
        grid[y * n + x] += atom[3 * a + 2] * rsqrt(dx * dx + dy * dy + 0.1f);
    }
}

// row_sums; n=32768/2048 m=256/128; n in 128; n * m, n
__kernel void norms(__global const float *a, __global float *out, int m) {
    int row = get_global_id(0);
    float sum = 0;
    for (int k = 0; k < m; k++) sum += a[row * m + k] * a[row * m + k];
    out[row] = sqrt(sum);
}

// softmax; n=4096/512 m=1024/256; n in 64; n * m, n * m
__kernel void softmax(__global const float *in, __global float *out, int m) {
    int row = get_global_id(0);
    float total = 0;
    for (int k = 0; k < m; k++) total += exp(in[row * m + k]);
    for (int k = 0; k < m; k++) out[row * m + k] = exp(in[row * m + k]) / total;
}

// softmax; n=65536/4096 m=96/48; n in 256; n * m, n * m
__kernel void centre(__global const float *in, __global float *out, int n, int m) {
    int column = get_global_id(0);
    float total = 0;
    for (int k = 0; k < m; k++) total += in[k * n + column];
    for (int k = 0; k < m; k++) out[k * n + column] = in[k * n + column] + total / m;
}

// column_sums; n=262144/8192 m=48; n in 32; n * m, m, n
__kernel void blend(__global const float *layers, __global const float *weights, __global float *out, int n, int m) {
    int i = get_global_id(0);
    for (int k = 0; k < m; k++) out[i] += weights[k] * layers[k * n + i];
}

// scan; n=8192/1024 m=512/256; n in 64; n * m, n * m
__kernel void running_rows(__global const float *in, __global float *out, int m) {
    int row = get_global_id(0);
    out[row * m] = in[row * m];
    for (int k = 1; k < m; k++) out[row * m + k] = out[row * m + k - 1] + in[row * m + k];
}

// scan; n=16384/1024 m=256; n in 256; n * m, n * m
__kernel void decay_columns(__global const float *in, __global float *out, int n, int m) {
    int column = get_global_id(0);
    float level = 0;
    for (int k = 0; k < m; k++) out[k * n + column] = level = 0.9f * level + in[k * n + column];
}

// sparse; n=131072/8192 width=24; n in 128; n * width below n, n * width, n, n
__kernel void sparse_rows(__global const int *at, __global const float *values, __global const float *x,
                          __global float *y, int width) {
    int row = get_global_id(0);
    for (int k = 0; k < width; k++) y[row] += values[row * width + k] * x[at[row * width + k]];
}

// sparse; n=32768/2048 words=20000/2000 d=128; d x n in 32 x 2; n below words, words * d, n * d
__kernel void embed(__global const int *word, __global const float *table, __global float *out, int d) {
    int k = get_global_id(0), i = get_global_id(1);
    out[i * d + k] = table[word[i] * d + k];
}

// sparse; n=4194304/65536 bins=4096; n in 256; n below bins, bins
__kernel void tally(__global const int *bin, __global int *counts, int n) {
    int i = get_global_id(0);
    if (i < n) atomic_inc(&counts[bin[i]]);
}

// arithmetic; n=4194304/65536; n in 128; n, n, n
__kernel void waves(__global const float *phase, __global const float *depth, __global float *out, int n) {
    int i = get_global_id(0);
    if (i < n) out[i] = exp(-depth[i]) * (2 + sin(6 * phase[i])) + log(2 + phase[i] * depth[i]) / sqrt(1 + depth[i]);
}

// arithmetic; n=1048576/32768 rounds=64; n in 64; n
__kernel void scramble(__global uint *state, int rounds) {
    int i = get_global_id(0);
    uint bits = state[i] + i;
    for (int k = 0; k < rounds; k++) {
        bits = bits * 1664525u + 1013904223u;
        bits ^= bits >> 15;
    }
    state[i] = bits;
}

// arithmetic; n=2097152/32768 degree=24; n in 256; n, degree, n
__kernel void horner(__global const float *x, __global const float *terms, __global float *y, int degree) {
    int i = get_global_id(0);
    float value = 0;
    for (int k = 0; k < degree; k++) value = value * x[i] + terms[k];
    y[i] = value;
}

// correlate; n=1536/192 reach=9/5; n x n in 8 x 8; (n + reach) * (n + reach), n * n, n * n
__kernel void disparity(__global const float *left, __global const float *right, __global float *out, int n, int reach) {
    int x = get_global_id(0), y = get_global_id(1);
    float least = 1e9f;
    for (int shift = 0; shift < reach; shift++)
        least = fmin(least, fabs(left[y * (n + reach) + x + shift] - right[y * n + x]));
    out[y * n + x] = least;
}

// batched; n=48/16 batch=512/128; n x n x batch in 8 x 8 x 1; batch * n * n, batch * n * n, batch * n * n
__kernel void batched_product(__global const float *a, __global const float *b, __global float *c, int n) {
    int x = get_global_id(0), y = get_global_id(1), first = get_global_id(2) * n * n;
    for (int k = 0; k < n; k++) c[first + y * n + x] += a[first + y * n + k] * b[first + k * n + x];
}

// transform; n=6144/768; n in 128; n, n
__kernel void cosines(__global const float *signal, __global float *spectrum, int n) {
    int k = get_global_id(0);
    float sum = 0;
    for (int t = 0; t < n; t++) sum += signal[t] * (1.5f + cos(3.1415927f * (k * t % (2 * n)) / n));
    spectrum[k] = sum;
}

// resample; w=2560/512 h=1440/288; w x h in 16 x 16; (w / 2 + 1) * (h / 2 + 1), w * h
__kernel void enlarge(__global const float *in, __global float *out, int w) {
    int x = get_global_id(0), y = get_global_id(1), pitch = w / 2 + 1, at = y / 2 * pitch + x / 2;
    float u = (x & 1) * 0.5f, v = (y & 1) * 0.5f;
    out[y * w + x] = mix(mix(in[at], in[at + 1], u), mix(in[at + pitch], in[at + pitch + 1], u), v);
}

// resample; n=3072/384; n x n in 16 x 16; n * n, n * n
__kernel void turn(__global const uchar *in, __global uchar *out, int n) {
    int x = get_global_id(0), y = get_global_id(1);
    out[y * n + x] = in[(n - 1 - x) * n + y];
}

// layers; outputs=2048/256 inputs=3072/512; outputs in 32; outputs * inputs, inputs, outputs
__kernel void dense(__global const float *weights, __global const float *in, __global float *out, int inputs) {
    int neuron = get_global_id(0);
    float sum = 0.1f;
    for (int k = 0; k < inputs; k++) sum += weights[neuron * inputs + k] * in[k];
    out[neuron] = sum / (1 + sum);
}

// layers; pixels=12544/768 outputs=128/32 inputs=96/48; pixels x outputs in 64 x 1; outputs * inputs, inputs * pixels, outputs * pixels
__kernel void pointwise(__global const float *weights, __global const float *in, __global float *out, int pixels,
                        int inputs) {
    int pixel = get_global_id(0), channel = get_global_id(1);
    out[channel * pixels + pixel] = 0;
    for (int k = 0; k < inputs; k++) out[channel * pixels + pixel] += weights[channel * inputs + k] * in[k * pixels + pixel];
}

// complex; n=3145728/98304; n in 96; 2 * n, 2 * n, n
__kernel void power(__global const float *a, __global const float *b, __global float *out, int n) {
    int i = get_global_id(0);
    if (i < n) out[i] = hypot(a[2 * i] * b[2 * i], a[2 * i + 1] * b[2 * i + 1]);
}

// automaton; n=3072/384 two=2; n x n in 8 x 32; (n + 2) * (n + 2) below two, n * n
__kernel void life(__global const int *cells, __global int *next, int n) {
    int x = get_global_id(0), y = get_global_id(1), around = 0;
    for (int j = 0; j < 3; j++)
        for (int i = 0; i < 3; i++) around += cells[(y + j) * (n + 2) + x + i];
    next[y * n + x] = around == 3 || (around == 4 && cells[(y + 1) * (n + 2) + x + 1]);
}

// ranking; n=16384/1024; n in 256; n, n
__kernel void rank(__global const float *keys, __global int *place, int n) {
    int i = get_global_id(0), below = 0;
    for (int j = 0; j < n; j++) below += keys[j] < keys[i];
    place[i] = below;
}

// marching; n=512/96 depth=96/24; n x n in 16 x 4; n * n * depth, n * n
__kernel void composite(__global const float *volume, __global float *image, int n, int depth) {
    int x = get_global_id(0), y = get_global_id(1);
    float light = 0;
    for (int z = 0; z < depth; z++) light = light * 0.8f + volume[(z * n + x) * n + y];
    image[y * n + x] = light;
}

// outer; n=3000/500 m=2000/300; n x m in 10 x 10; n, m, n * m
__kernel void outer(__global const double *u, __global const double *v, __global double *out, int n) {
    int x = get_global_id(0), y = get_global_id(1);
    out[y * n + x] = u[x] * v[y];
}
