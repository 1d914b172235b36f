// Fills a buffer with random values. `sets.Spread` says how they lie.
#if KIND >= HALF
typedef real reach;
#else
typedef ulong reach;
#endif

// With `places`, only the elements that it marks are drawn. Each value depends on the seed and its index alone.
__kernel void draw(__global BITS *data, __global const uchar *places, ulong begin, ulong count, uint seed,
                   reach centre, reach below, reach above, float share_below, float octaves) {
    ulong i = get_global_id(0);
    if (i >= count || (places && !places[i])) return;
    uint first = mixed(mixed((uint)i ^ seed) + seed + (uint)(i >> 32)), second = mixed(first + 1), third = mixed(first + 2);
    bool is_below = (third >> 16) < share_below * 65536;
    float halvings = octaves * (third & 0xFFFF) / 65536;
#if KIND >= HALF
    real unit = (first >> 8) * (real)0x1p-24f + (KIND == DOUBLE ? second * (real)0x1p-56f : 0);
    real value = centre + (is_below ? -below : above) * unit * native_exp2(-halvings);
#if KIND == HALF
    vstore_half_rtz(value, begin + i, (__global half *)data);
#else
    ((__global real *)data)[begin + i] = value;
#endif
#else
    ulong most = is_below ? below : above, random = upsample(first, second);
    ulong step = (most == ULONG_MAX ? random : mul_hi(random, most + 1)) >> (uint)halvings;
    data[begin + i] = (BITS)(is_below ? centre - step : centre + step);
#endif
}

// From a trace's marks of the lanes that were read and of those that were written, the places that lack either.
__kernel void left_out(__global const uchar *marks, ulong read, ulong written, ulong count, uint has_unused_lane,
                       __global uchar *places, __global uint *any) {
    ulong i = get_global_id(0);
    if (i >= count) return;
    places[i] = !(marks[read + i] && marks[written + i]) && !(has_unused_lane && i % 4 == 3);
    if (places[i] && !*any) *any = 1;
}
