// A one-dimensional blur of each row, through a tile in dynamic shared memory. Its weights are a __constant__ symbol.
#define RADIUS 8

__constant__ float weights[2 * RADIUS + 1];

template <typename T, int PER_THREAD>
__global__ void __launch_bounds__(1024) blur(const T *__restrict__ image, T *blurred, int width) {
    extern __shared__ float tile[];
    const int span = blockDim.x * PER_THREAD, first = blockIdx.x * span, row = blockIdx.y * width;
    for (int i = threadIdx.x; i < span + 2 * RADIUS; i += blockDim.x)
        tile[i] = image[row + min(max(first + i - RADIUS, 0), width - 1)];
    __syncthreads();
    for (int n = 0; n < PER_THREAD; n++) {
        const int i = threadIdx.x + n * blockDim.x;
        float sum = 0;
        for (int k = 0; k <= 2 * RADIUS; k++) sum += weights[k] * tile[i + k];
        if (first + i < width) blurred[row + first + i] = sum;
    }
}
