// European call and put prices. `options` holds n records of three floats: spot, strike and years to expiry.
#define REAL float
#define ALIGNED 1
#include "vectors.h"

#define BLOCK (GROUP * VEC)

// Abramowitz and Stegun 26.2.17.
realN normal_cdf(realN d) {
    const realN t = 1.0f / (1.0f + 0.2316419f * fabs(d));
    const realN series = t * (0.31938153f + t * (-0.356563782f + t * (1.781477937f + t * (-1.821255978f + t * 1.330274429f))));
    const realN tail = 0.3989422804f * exp(-0.5f * d * d) * series;
    return d > 0.0f ? 1.0f - tail : tail;
}

__kernel void black_scholes(__global const float *restrict options, __global float *restrict call,
                            __global float *restrict put, float rate, float volatility, int n) {
    const int id = get_local_id(0);
#if LOCAL
    __local float tile[3 * BLOCK];
#endif
    for (int round = 0; round < PER_ITEM; round++) {
        const int block = (get_group_id(0) * PER_ITEM + round) * BLOCK, first = block + id * VEC;
#if LOCAL
        // Neighbours copy adjacent vectors, whatever the records' stride.
        for (int part = 0; part < 3; part++) {
            const int at = part * BLOCK + id * VEC;
            STORE_UNALIGNED(LOAD_UP_TO(3 * (n - block) - at, options + 3 * block + at), tile + at);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
#define FIELD(i, field) tile[3 * (id * VEC + i) + field]
#else
#define FIELD(i, field) options[3 * (first + i) + field]
#endif
        Lanes spot, strike, years;
        for (int i = 0; i < VEC; i++) {
            const bool exists = !EDGES || first + i < n;
            spot.lane[i] = exists ? FIELD(i, 0) : 1;
            strike.lane[i] = exists ? FIELD(i, 1) : 1;
            years.lane[i] = exists ? FIELD(i, 2) : 1;
        }
#if LOCAL && PER_ITEM > 1
        barrier(CLK_LOCAL_MEM_FENCE);
#endif
        const realN spread = volatility * sqrt(years.vector), discounted = strike.vector * exp(-rate * years.vector);
        const realN d = log(spot.vector / discounted) / spread + 0.5f * spread;
        const realN price = spot.vector * normal_cdf(d) - discounted * normal_cdf(d - spread);
        STORE_UP_TO(n - first, price, call + first);
        STORE_UP_TO(n - first, price + discounted - spot.vector, put + first);
    }
}
