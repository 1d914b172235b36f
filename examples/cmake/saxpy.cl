// y = a * x + y. A work-item handles PER_ITEM elements.
__kernel void saxpy(float a, __global const float *x, __global float *y, int n) {
    for (int step = 0; step < PER_ITEM; step++) {
        const int i = (get_group_id(0) * PER_ITEM + step) * GROUP + get_local_id(0);
        if (!EDGES || i < n) y[i] = a * x[i] + y[i];
    }
}
