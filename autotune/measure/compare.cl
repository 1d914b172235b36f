// Finds the first element of a guarded buffer that is not what it should be. `answer.Tolerance` gives the rule.
typedef struct { real rtol, atol, update_atol, update_ulps, plain_update, ulp; } Tolerance;

bool is_close(BITS got_bits, BITS want_bits, BITS before_bits, Tolerance t, real slack, bool only_finite) {
#if KIND >= HALF
    real got = VALUE(got_bits), want = VALUE(want_bits), before = VALUE(before_bits);
    if (!isfinite(want)) return only_finite || (isnan(want) ? isnan(got) : got == want);
    real allowed = t.atol + t.rtol * fabs(want), update = fabs(want - before);
    if (isfinite(update)) {
        if (got == before && update > slack + fmax(t.plain_update, 2 * t.ulp * fabs(want))) return false;
        allowed = fmin(allowed, t.update_atol + t.rtol * update + t.update_ulps * t.ulp * fabs(want));
    }
    return fabs(got - want) <= allowed + slack;
#else
    WHOLE got = (WHOLE)got_bits, want = (WHOLE)want_bits;
    return (real)abs_diff(got, want) <= t.atol + t.rtol * fabs((real)want) + slack;
#endif
}

// Elements in [begin, end) may differ within the tolerance, or at will if `unchecked`. All others match to the bit.
// `slack` is null, or holds a further allowance for each element.
// The hint stops Intel's compiler from vectorising across work-items, which makes this three times slower.
__kernel __attribute__((vec_type_hint(float4)))
void first_fault(__global const BITS *got, __global const BITS *want, __global const BITS *before,
                 __global const real *slack, ulong start, ulong count, ulong begin, ulong end, uint unchecked,
                 uint has_unused_lane, uint only_finite, BITS poison, Tolerance tolerance,
                 volatile __global uint *first, uint slot) {
    uint offset = get_global_id(0);
    ulong i = start + offset;
    if (i >= count || got[i] == want[i]) return;
    if (i >= begin && i < end) {
        if (unchecked || (has_unused_lane && i % 4 == 3)) return;
        bool must_stay_unwritten = want[i] == poison && before[i] == poison;
        real more = slack ? slack[i - begin] : 0;
        if (!must_stay_unwritten && is_close(got[i], want[i], before[i], tolerance, more, only_finite)) return;
    }
    if (offset < first[slot]) atomic_min(first + slot, offset);
}
