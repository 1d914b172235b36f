// dst = the transpose of the n x n matrix src. A work-group moves one TILE x TILE square.
#define REAL float
#include "vectors.h"

__kernel void transpose(__global const float *restrict src, __global float *restrict dst, int n) {
    const int x0 = get_group_id(0) * TILE, y0 = get_group_id(1) * TILE;
    const int first_column = get_local_id(0) * VEC, first_row = get_local_id(1);
#if LOCAL
    __local float tile[TILE][TILE + PAD];
#endif

    for (int down = 0; down < TILE; down += GROUP_Y)
        for (int across = 0; across < TILE; across += GROUP_X * VEC) {
            const int row = first_row + down, column = first_column + across;
            Lanes values;
            values.vector = LOAD_UP_TO(y0 + row < n ? n - x0 - column : 0, src + (y0 + row) * n + x0 + column);
            for (int i = 0; i < VEC; i++)
#if LOCAL
                tile[row][column + i] = values.lane[i];
#else
                if (!EDGES || (y0 + row < n && x0 + column + i < n))
                    dst[(x0 + column + i) * n + y0 + row] = values.lane[i];
#endif
        }

#if LOCAL
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int down = 0; down < TILE; down += GROUP_Y)
        for (int across = 0; across < TILE; across += GROUP_X * VEC) {
            const int row = first_row + down, column = first_column + across;
            Lanes values;
            for (int i = 0; i < VEC; i++) values.lane[i] = tile[column + i][row];
            STORE_UP_TO(x0 + row < n ? n - y0 - column : 0, values.vector, dst + (x0 + row) * n + y0 + column);
        }
#endif
}
