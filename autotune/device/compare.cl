// Finds the first element of a guarded buffer that is not what it should be.
// BITS is the element as an unsigned integer, and KIND says what those bits hold.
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

bool is_close(BITS got_bits, BITS want_bits, BITS poison, real rtol, real atol) {
    if (want_bits == poison) return false;  // must stay unwritten
#if KIND >= HALF
    real got = VALUE(got_bits), want = VALUE(want_bits);
    if (!isfinite(want)) return isnan(want) ? isnan(got) : got == want;
    return fabs(got - want) <= atol + rtol * fabs(want);
#else
    WHOLE got = (WHOLE)got_bits, want = (WHOLE)want_bits;
    return (real)abs_diff(got, want) <= atol + rtol * fabs((real)want);
#endif
}

// Elements in [begin, end) may differ within the tolerance, or at will if `unchecked`. All others match to the bit.
__kernel void first_fault(__global const BITS *got, __global const BITS *want, ulong start, ulong count,
                          ulong begin, ulong end, uint unchecked, uint has_unused_lane, BITS poison,
                          real rtol, real atol, volatile __global uint *first, uint slot) {
    uint offset = get_global_id(0);
    ulong i = start + offset;
    if (i >= count || got[i] == want[i]) return;
    if (i >= begin && i < end) {
        if (unchecked || (has_unused_lane && i % 4 == 3) || is_close(got[i], want[i], poison, rtol, atol)) return;
    }
    if (offset < first[slot]) atomic_min(first + slot, offset);
}
