// Goes in front of the kernels that serve one element type.
// BITS is the element as an unsigned integer, WHOLE is its own type, and KIND says which kind of number that is.
#define SIGNED 0
#define UNSIGNED 1
#define HALF 2
#define FLOAT 3
#define DOUBLE 4

#if KIND == DOUBLE
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double real;
#define VALUE(bits) as_double(bits)
#else
typedef float real;
#define VALUE(bits) (KIND == HALF ? vload_half(0, (const half *)&bits) : as_float((uint)bits))
#endif

uint mixed(uint x) {
    x = (x ^ (x >> 16)) * 0x85EBCA6Bu;
    x = (x ^ (x >> 13)) * 0xC2B2AE35u;
    return x ^ (x >> 16);
}

// Takes as long as it is told to, for checking the event clock.
__kernel void spin(__global uint *state, uint rounds) {
    uint x = *state;
    while (rounds--) x = mixed(x) + 1;
    *state = x;
}
