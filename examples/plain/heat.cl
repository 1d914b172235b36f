// Two kernels as most people first write them: nothing here is prepared for tuning.

// One step of heat diffusion on an n x n plate.
__kernel void diffuse(__global const float *old, __global float *new, int n, float rate) {
    const int row = get_global_id(0), column = get_global_id(1), at = row * n + column;
    const bool is_edge = row == 0 || column == 0 || row == n - 1 || column == n - 1;
    new[at] = is_edge ? old[at] : old[at] + rate * (old[at - n] + old[at + n] + old[at - 1] + old[at + 1] - 4 * old[at]);
}

__kernel void row_means(__global const float *plate, __global float *means, int n) {
    const int row = get_global_id(0);
    means[row] = 0;
    for (int column = 0; column < n; column++) means[row] += plate[row * n + column] / n;
}
