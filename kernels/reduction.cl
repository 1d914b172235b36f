// The sum of n floats in two stages: one partial sum for each work-group, then the sum of those.
#define REAL float
#define ALIGNED 1
#include "vectors.h"

// The sum of every work-item's `mine`, valid in work-item 0. Each round folds FOLD values into one.
float group_sum(float mine, __local float *sums, int size) {
    const int id = get_local_id(0);
    sums[id] = mine;
    for (int left = size; left > 1;) {
        const int kept = max(left / FOLD, 1);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (id < kept) {
            for (int other = id + kept; other < left; other += kept) mine += sums[other];
            sums[id] = mine;
        }
        left = kept;
    }
    return mine;
}

__kernel void partial_sums(__global const float *restrict values, __global float *restrict partial,
                           __local float *sums, int n) {
    const int first = get_group_id(0) * GROUP * PER_ITEM + get_local_id(0) * (CONTIGUOUS ? PER_ITEM : 1);
    Lanes sum;
    sum.vector = 0;
    for (int i = 0; i < PER_ITEM; i++) {
        const int at = (first + i * (CONTIGUOUS ? 1 : GROUP)) * VEC;
        sum.vector += LOAD_UP_TO(n - at, values + at);
    }
    float mine = 0;
    for (int i = 0; i < VEC; i++) mine += sum.lane[i];
    mine = group_sum(mine, sums, GROUP);
    if (get_local_id(0) == 0) partial[get_group_id(0)] = mine;
}

__kernel void final_sum(__global const float *restrict partial, __global float *restrict total,
                        __local float *sums, int count) {
    float mine = 0;
    for (int i = get_local_id(0); i < count; i += GROUP) mine += partial[i];
    mine = group_sum(mine, sums, GROUP);
    if (get_local_id(0) == 0) *total = mine;
}
