// result (n x n) = image, which is FILTER - 1 larger each way, correlated with a FILTER x FILTER filter.
#define REAL float
#define ALIGNED 0
#include "vectors.h"

#define TILE_X (GROUP_X * ITEM_X * VEC)
#define TILE_Y (GROUP_Y * ITEM_Y)
#define HALO (FILTER - 1)

#if CONSTANT
#define FILTER_SPACE __constant
#else
#define FILTER_SPACE __global const
#endif

__kernel __attribute__((reqd_work_group_size(GROUP_X, GROUP_Y, 1)))
void convolution(__global const float *restrict image, FILTER_SPACE float *restrict filter,
                 __global float *restrict result, int n) {
    const int x = get_local_id(0), y = get_local_id(1), width = n + HALO;
    const int x0 = get_group_id(0) * TILE_X, y0 = get_group_id(1) * TILE_Y;

#if LOCAL
    __local float tile[TILE_Y + HALO][TILE_X + HALO + PAD];
    for (int row = y; row < TILE_Y + HALO; row += GROUP_Y)
        for (int column = x; column < TILE_X + HALO; column += GROUP_X) {
            const bool inside = !EDGES || (y0 + row < width && x0 + column < width);
            tile[row][column] = inside ? image[(y0 + row) * width + x0 + column] : 0;
        }
    barrier(CLK_LOCAL_MEM_FENCE);
#define PIXELS(row, column) LOAD_UNALIGNED(&tile[row][column])
#else
#define PIXELS(row, column) \
    LOAD_UP_TO(y0 + (row) < width ? width - x0 - (column) : 0, image + (y0 + (row)) * width + x0 + (column))
#endif

    for (int j = 0; j < ITEM_X; j++) {
        const int column = (j * GROUP_X + x) * VEC, row = y * ITEM_Y;
        realN sum[ITEM_Y];
        _Pragma("unroll") for (int i = 0; i < ITEM_Y; i++) sum[i] = 0;
#if UNROLL
#pragma unroll
#else
#pragma unroll 1
#endif
        for (int across = 0; across < FILTER; across++)
            // Each pixel is loaded once and serves every one of the work-item's rows that it reaches.
            _Pragma("unroll") for (int down = 0; down < ITEM_Y + HALO; down++) {
                const realN pixels = PIXELS(row + down, column + across);
                _Pragma("unroll") for (int i = 0; i < ITEM_Y; i++)
                    if (down >= i && down - i < FILTER) sum[i] += filter[(down - i) * FILTER + across] * pixels;
            }
        _Pragma("unroll") for (int i = 0; i < ITEM_Y; i++)
            STORE_UP_TO(y0 + row + i < n ? n - x0 - column : 0, sum[i], result + (y0 + row + i) * n + x0 + column);
    }
}
