// One time step of the wave equation on an n x n x n grid with a 7-point stencil, in place:
// `field` comes in as the step before `now` and leaves as the step after. The grid's faces stay as they are.
// A work-item computes VEC adjacent points in each of DEPTH planes.
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#define ALIGNED 0
#include "vectors.h"

#define AT(z, y, x) (((z) * n + (y)) * n + (x))
#define STEPPED(old, centre, neighbours) (2 * (centre) - (old) + courant2 * ((neighbours) - 6 * (centre)))

__kernel void wave_simple(__global const REAL *restrict now, __global REAL *restrict field, REAL courant2, int n) {
    const int x = 1 + get_global_id(0) * VEC, y = 1 + get_global_id(1), z0 = 1 + get_global_id(2) * DEPTH;
    const int count = y < n - 1 ? n - 1 - x : 0;
    for (int z = z0; z < min(z0 + DEPTH, n - 1); z++) {
        __global const REAL *p = now + AT(z, y, x);
        const realN centre = LOAD_UP_TO(count, p);
        const realN along_x = LOAD_UP_TO(count, p - 1) + LOAD_UP_TO(count, p + 1);
        const realN along_y = LOAD_UP_TO(count, p - n) + LOAD_UP_TO(count, p + n);
        const realN along_z = LOAD_UP_TO(count, p - n * n) + LOAD_UP_TO(count, p + n * n);
        const realN old = LOAD_UP_TO(count, field + AT(z, y, x));
        STORE_UP_TO(count, STEPPED(old, centre, along_x + along_y + along_z), field + AT(z, y, x));
    }
}

// Keeps the current plane in local memory, and the planes before and after it in registers.
__kernel void wave_tiled(__global const REAL *restrict now, __global REAL *restrict field, REAL courant2, int n) {
    __local REAL tile[GROUP_Y + 2][GROUP_X * VEC + 2 + PAD];
    const int x = 1 + get_global_id(0) * VEC, y = 1 + get_global_id(1), z0 = 1 + get_global_id(2) * DEPTH;
    const int column = 1 + get_local_id(0) * VEC, row = 1 + get_local_id(1);
    const int count = y < n - 1 ? n - 1 - x : 0, on_grid = y < n ? n - x : 0;
    realN below = LOAD_UP_TO(on_grid, now + AT(z0 - 1, y, x)), centre = LOAD_UP_TO(on_grid, now + AT(z0, y, x));
    for (int z = z0; z < min(z0 + DEPTH, n - 1); z++) {
        __global const REAL *p = now + AT(z, y, x);
        const realN above = LOAD_UP_TO(on_grid, p + n * n), old = LOAD_UP_TO(count, field + AT(z, y, x));
        STORE_UNALIGNED(centre, &tile[row][column]);
        if (row == 1) STORE_UNALIGNED(LOAD_UP_TO(count, p - n), &tile[0][column]);
        if (row == GROUP_Y) STORE_UNALIGNED(LOAD_UP_TO(count, p + n), &tile[GROUP_Y + 1][column]);
        if (column == 1) tile[row][0] = count > 0 ? p[-1] : 0;
        if (column + VEC > GROUP_X * VEC) tile[row][column + VEC] = count >= VEC ? p[VEC] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        const realN along_x = LOAD_UNALIGNED(&tile[row][column - 1]) + LOAD_UNALIGNED(&tile[row][column + 1]);
        const realN along_y = LOAD_UNALIGNED(&tile[row - 1][column]) + LOAD_UNALIGNED(&tile[row + 1][column]);
        STORE_UP_TO(count, STEPPED(old, centre, along_x + along_y + (below + above)), field + AT(z, y, x));
        barrier(CLK_LOCAL_MEM_FENCE);
        below = centre;
        centre = above;
    }
}
