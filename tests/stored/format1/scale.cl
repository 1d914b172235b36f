#include "factor.h"
__kernel void scale(__global const float *x, __global float *y, int n) {
    for (int step = 0; step < PER_ITEM; step++) {
        const int i = get_global_id(0) * PER_ITEM + step;
        if (i < n) y[i] = FACTOR * x[i];
    }
}
