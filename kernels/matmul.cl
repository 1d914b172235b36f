// c (m x n) = a (m x k) times b (k x n), all row-major. A work-item sums an ITEM_M x ITEM_N block in registers.
#define REAL float
#include "vectors.h"

#define TILE_M (GROUP_Y * ITEM_M)
#define TILE_N (GROUP_X * ITEM_N)
#define GROUP (GROUP_X * GROUP_Y)
#define A_VECTORS (TILE_M * TILE_K / VEC)
#define B_VECTORS (TILE_K * TILE_N / VEC)

// A work-item's rows and columns come in runs of VEC, interleaved with those of its neighbours.
#define RUN (ITEM_M < VEC ? ITEM_M : VEC)
#define ROW(i) (row0 + ((i) / RUN * GROUP_Y + y) * RUN + (i) % RUN)
#define COLUMN(j) (column0 + ((j) * GROUP_X + x) * VEC)

// Each of the `count` vectors of a tile is one work-item's `share`th.
#define FOR_EACH_SHARE(count) \
    _Pragma("unroll") for (int share = 0, v = y * GROUP_X + x; share < (count + GROUP - 1) / GROUP; share++, v += GROUP) \
        if (count % GROUP == 0 || v < count)

__kernel __attribute__((reqd_work_group_size(GROUP_X, GROUP_Y, 1)))
void matmul(__global const float *restrict a, __global const float *restrict b, __global float *restrict c,
            int m, int n, int k) {
    const int x = get_local_id(0), y = get_local_id(1);
    const int row0 = get_group_id(1) * TILE_M, column0 = get_group_id(0) * TILE_N;
    realN sum[ITEM_M][ITEM_N / VEC];
    _Pragma("unroll") for (int i = 0; i < ITEM_M; i++)
        _Pragma("unroll") for (int j = 0; j < ITEM_N / VEC; j++) sum[i][j] = 0;

#if LOCAL
    // With two tiles of each, the next pair is fetched while this pair is multiplied.
    __local realN a_tile[LOCAL][TILE_K][TILE_M / VEC + PAD], b_tile[LOCAL][TILE_K][TILE_N / VEC];
    Lanes a_next[(A_VECTORS + GROUP - 1) / GROUP];
    realN b_next[(B_VECTORS + GROUP - 1) / GROUP];

#define FETCH(k0) \
    FOR_EACH_SHARE(A_VECTORS) { \
        const int row = row0 + v / (TILE_K / VEC), column = (k0) + v % (TILE_K / VEC) * VEC; \
        a_next[share].vector = LOAD_UP_TO(row < m ? k - column : 0, a + row * k + column); \
    } \
    FOR_EACH_SHARE(B_VECTORS) { \
        const int row = (k0) + v / (TILE_N / VEC), column = column0 + v % (TILE_N / VEC) * VEC; \
        b_next[share] = LOAD_UP_TO(row < k ? n - column : 0, b + row * n + column); \
    }

    if (LOCAL == 2) { FETCH(0) }
    for (int k0 = 0, t = 0; k0 < k; k0 += TILE_K, t = LOCAL - 1 - t) {
        if (LOCAL == 1) { FETCH(k0) }
        FOR_EACH_SHARE(A_VECTORS) {
            _Pragma("unroll") for (int i = 0; i < VEC; i++)
                ((__local float *)a_tile[t][v % (TILE_K / VEC) * VEC + i])[v / (TILE_K / VEC)] = a_next[share].lane[i];
        }
        FOR_EACH_SHARE(B_VECTORS) b_tile[t][v / (TILE_N / VEC)][v % (TILE_N / VEC)] = b_next[share];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (LOCAL == 2 && k0 + TILE_K < k) { FETCH(k0 + TILE_K) }

        _Pragma("unroll") for (int step = 0; step < TILE_K; step++) {
            Lanes from_a[ITEM_M / VEC];
            realN from_b[ITEM_N / VEC];
            _Pragma("unroll") for (int i = 0; i < ITEM_M / VEC; i++) from_a[i].vector = a_tile[t][step][i * GROUP_Y + y];
            _Pragma("unroll") for (int j = 0; j < ITEM_N / VEC; j++) from_b[j] = b_tile[t][step][j * GROUP_X + x];
            _Pragma("unroll") for (int i = 0; i < ITEM_M; i++)
                _Pragma("unroll") for (int j = 0; j < ITEM_N / VEC; j++)
                    sum[i][j] += from_a[i / VEC].lane[i % VEC] * from_b[j];
        }
        if (LOCAL == 1) barrier(CLK_LOCAL_MEM_FENCE);
    }
#else
    for (int step = 0; step < k; step++) {
        realN from_b[ITEM_N / VEC];
        _Pragma("unroll") for (int j = 0; j < ITEM_N / VEC; j++)
            from_b[j] = LOAD_UP_TO(n - COLUMN(j), b + step * n + COLUMN(j));
        _Pragma("unroll") for (int i = 0; i < ITEM_M; i++) {
            const float from_a = !EDGES || ROW(i) < m ? a[ROW(i) * k + step] : 0;
            _Pragma("unroll") for (int j = 0; j < ITEM_N / VEC; j++) sum[i][j] += from_a * from_b[j];
        }
    }
#endif

    _Pragma("unroll") for (int i = 0; i < ITEM_M; i++)
        _Pragma("unroll") for (int j = 0; j < ITEM_N / VEC; j++)
            STORE_UP_TO(ROW(i) < m ? n - COLUMN(j) : 0, sum[i][j], c + ROW(i) * n + COLUMN(j));
}
