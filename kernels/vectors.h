// VEC adjacent values as one `realN`. A kernel defines these before it includes the file:
//   REAL     float or double
//   ALIGNED  1 if every vector starts at a multiple of VEC values, so that it can move in one instruction
//   EDGES    0 if no vector can cross the end of a row, which removes the checks
#define JOIN_NOW(a, b) a##b
#define JOIN(a, b) JOIN_NOW(a, b)

#if VEC == 1
typedef REAL realN;
#define LOAD_UNALIGNED(p) (*(p))
#define STORE_UNALIGNED(v, p) (*(p) = (v))
#else
typedef JOIN(REAL, VEC) realN;
#define LOAD_UNALIGNED(p) JOIN(vload, VEC)(0, p)
#define STORE_UNALIGNED(v, p) JOIN(vstore, VEC)(v, 0, p)
#endif

#if ALIGNED
#define LOAD(p) (*(__global const realN *)(p))
#define STORE(v, p) (*(__global realN *)(p) = (v))
#else
#define LOAD LOAD_UNALIGNED
#define STORE STORE_UNALIGNED
#endif

typedef union {
    realN vector;
    REAL lane[VEC];
} Lanes;

// Only the first `count` values exist. The rest load as zero and are not stored.
#if EDGES
#define LOAD_UP_TO(count, p) ((count) >= VEC ? LOAD(p) : load_part(count, p))
#define STORE_UP_TO(count, v, p) do { if ((count) >= VEC) STORE(v, p); else store_part(count, v, p); } while (0)

realN load_part(int count, __global const REAL *p) {
    Lanes part;
    for (int i = 0; i < VEC; i++) part.lane[i] = i < count ? p[i] : 0;
    return part.vector;
}

void store_part(int count, realN v, __global REAL *p) {
    Lanes part;
    part.vector = v;
    for (int i = 0; i < VEC; i++)
        if (i < count) p[i] = part.lane[i];
}
#else
#define LOAD_UP_TO(count, p) LOAD(p)
#define STORE_UP_TO(count, v, p) STORE(v, p)
#endif
