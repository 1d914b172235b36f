#ifndef AUTOTUNE_LOOKUP_1 /* shared by every header from `autotune build` */
#define AUTOTUNE_LOOKUP_1
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#define AUTOTUNE_MAX_LAUNCHES 16
#define AUTOTUNE_MAX_MACROS 128
#define AUTOTUNE_MAX_SIZES 32

typedef enum {
    AUTOTUNE_NONE,    /* no configuration is valid at these sizes */
    AUTOTUNE_DEFAULT, /* the space's default */
    AUTOTUNE_NEAREST, /* the winner of the nearest tuned size whose constraints hold here */
    AUTOTUNE_EXACT    /* tuned and verified on this device at these sizes */
} autotune_match;

/* A value as Python has it. What follows from a division by zero is undefined. */
typedef enum { AUTOTUNE_UNDEFINED, AUTOTUNE_WHOLE, AUTOTUNE_REAL, AUTOTUNE_TEXT } autotune_type;
typedef struct { autotune_type type; double number; const char *text; } autotune_value;

typedef struct {
    char kernel[256];
    unsigned dimensions;
    size_t global_size[3], local_size[3]; /* pass autotune_local_size() to OpenCL */
} autotune_launch;

typedef struct {
    char options[8192]; /* for clBuildProgram */
    int launch_count;
    autotune_launch launches[AUTOTUNE_MAX_LAUNCHES];
    int macro_count;
    struct { const char *name; autotune_value value; } macros[AUTOTUNE_MAX_MACROS];
    int valid;
} autotune_kernel;

/* NULL where the space leaves the local size to the runtime. */
static inline const size_t *autotune_local_size(const autotune_launch *launch) {
    return launch->local_size[0] ? launch->local_size : NULL;
}

/* A parameter's or define's value; NULL for an unknown name. */
static inline const autotune_value *autotune_macro(const autotune_kernel *k, const char *name) {
    for (int i = 0; i < k->macro_count; i++)
        if (!strcmp(k->macros[i].name, name)) return &k->macros[i].value;
    return NULL;
}

/* The rest serves the look-up. First, the arithmetic of a space's expressions, exact below 2^53. */
typedef autotune_value autotune_V;
static inline autotune_V autotune_of(autotune_type type, double number, const char *text) {
    autotune_V v = {number - number == 0 ? type : AUTOTUNE_UNDEFINED, number, text};
    return v;
}
static inline autotune_V autotune_of_whole(double n) { return autotune_of(AUTOTUNE_WHOLE, n, ""); }
static inline autotune_V autotune_of_real(double x) { return autotune_of(AUTOTUNE_REAL, x, ""); }
static inline autotune_V autotune_of_text(const char *text) { return autotune_of(AUTOTUNE_TEXT, *text != 0, text); }
static inline autotune_V autotune_undefined(void) { return autotune_of(AUTOTUNE_UNDEFINED, 0, ""); }
static inline int autotune_is_number(autotune_V a) { return a.type == AUTOTUNE_WHOLE || a.type == AUTOTUNE_REAL; }
static inline int autotune_is_exact(double x) { return -9007199254740992.0 < x && x < 9007199254740992.0; }
static inline int autotune_has_bits(autotune_V a) { return a.type == AUTOTUNE_WHOLE && autotune_is_exact(a.number); }

static inline autotune_V autotune_result(autotune_V a, autotune_V b, double x) {
    if (!autotune_is_number(a) || !autotune_is_number(b)) return autotune_undefined();
    return a.type == AUTOTUNE_WHOLE && b.type == AUTOTUNE_WHOLE ? autotune_of_whole(x) : autotune_of_real(x);
}
static inline autotune_V autotune_add(autotune_V a, autotune_V b) { return autotune_result(a, b, a.number + b.number); }
static inline autotune_V autotune_sub(autotune_V a, autotune_V b) { return autotune_result(a, b, a.number - b.number); }
static inline autotune_V autotune_mul(autotune_V a, autotune_V b) { return autotune_result(a, b, a.number * b.number); }
static inline autotune_V autotune_min(autotune_V a, autotune_V b) { return autotune_result(a, b, (a.number < b.number ? a : b).number); }
static inline autotune_V autotune_max(autotune_V a, autotune_V b) { return autotune_result(a, b, (a.number > b.number ? a : b).number); }
static inline autotune_V autotune_pos(autotune_V a) { return autotune_result(a, a, a.number); }
static inline autotune_V autotune_neg(autotune_V a) { return autotune_result(a, a, -a.number); }
static inline autotune_V autotune_abs(autotune_V a) { return autotune_max(a, autotune_neg(a)); }
static inline autotune_V autotune_invert(autotune_V a) { return autotune_sub(autotune_of_whole(-1), a); }
static inline autotune_V autotune_int(autotune_V a) {
    if (!autotune_is_number(a) || !autotune_is_exact(a.number)) return autotune_undefined();
    return autotune_of_whole((double)(long long)a.number);
}
static inline autotune_V autotune_div(autotune_V a, autotune_V b) {
    return b.number == 0 ? autotune_undefined() : autotune_result(autotune_mul(a, autotune_of_real(1)), b, a.number / b.number);
}
static inline autotune_V autotune_floor_div(autotune_V a, autotune_V b) {
    const autotune_V q = autotune_div(a, b), cut = autotune_int(q);
    if (!cut.type || !autotune_is_exact(a.number)) return autotune_undefined();
    return autotune_result(a, b, cut.number - (cut.number > q.number));
}
static inline autotune_V autotune_mod(autotune_V a, autotune_V b) { return autotune_sub(a, autotune_mul(autotune_floor_div(a, b), b)); }
static inline autotune_V autotune_ceil_div(autotune_V a, autotune_V b) { return autotune_neg(autotune_floor_div(autotune_neg(a), b)); }
static inline autotune_V autotune_round_up(autotune_V a, autotune_V b) { return autotune_mul(autotune_ceil_div(a, b), b); }
static inline autotune_V autotune_power(double (*power)(double, double), autotune_V a, autotune_V b) {
    return autotune_result(b.number < 0 ? autotune_mul(a, autotune_of_real(1)) : a, b, power(a.number, b.number));
}
static inline autotune_V autotune_two_to(autotune_V a) {
    return autotune_has_bits(a) && 0 <= a.number && a.number < 63 ? autotune_of_whole((double)(1LL << (int)a.number)) : autotune_undefined();
}
static inline autotune_V autotune_left(autotune_V a, autotune_V b) { return autotune_mul(a, autotune_two_to(b)); }
static inline autotune_V autotune_right(autotune_V a, autotune_V b) { return autotune_floor_div(a, autotune_two_to(b)); }

#define AUTOTUNE_BITWISE(name, op) \
    static inline autotune_V name(autotune_V a, autotune_V b) { \
        if (!autotune_has_bits(a) || !autotune_has_bits(b)) return autotune_undefined(); \
        return autotune_of_whole((double)((long long)a.number op (long long)b.number)); \
    }
AUTOTUNE_BITWISE(autotune_bit_and, &)
AUTOTUNE_BITWISE(autotune_bit_or, |)
AUTOTUNE_BITWISE(autotune_bit_xor, ^)

#define AUTOTUNE_COMPARISON(name, op) \
    static inline autotune_V name(autotune_V a, autotune_V b) { \
        if (!a.type || !b.type) return autotune_undefined(); \
        if (autotune_is_number(a) && autotune_is_number(b)) return autotune_of_whole(a.number op b.number); \
        return autotune_of_whole((a.type == b.type ? strcmp(a.text, b.text) : 1) op 0); \
    }
AUTOTUNE_COMPARISON(autotune_eq, ==)
AUTOTUNE_COMPARISON(autotune_ne, !=)
AUTOTUNE_COMPARISON(autotune_lt, <)
AUTOTUNE_COMPARISON(autotune_le, <=)
AUTOTUNE_COMPARISON(autotune_gt, >)
AUTOTUNE_COMPARISON(autotune_ge, >=)

static inline autotune_V autotune_if(autotune_V test, autotune_V yes, autotune_V no) { return !test.type ? test : test.number != 0 ? yes : no; }
static inline autotune_V autotune_and(autotune_V a, autotune_V b) { return autotune_if(a, b, a); }
static inline autotune_V autotune_or(autotune_V a, autotune_V b) { return autotune_if(a, a, b); }
static inline autotune_V autotune_not(autotune_V a) { return autotune_if(a, autotune_of_whole(0), autotune_of_whole(1)); }

/* Filling in a kernel. Whatever is undefined or does not fit makes it invalid. */
static inline void autotune_require(autotune_kernel *k, autotune_V test) { k->valid &= test.type && test.number != 0; }

static inline void autotune_append(autotune_kernel *k, char *to, size_t room, autotune_V a) {
    const size_t used = strlen(to);
    int length = -1;
    if (a.type == AUTOTUNE_TEXT) length = snprintf(to + used, room - used, "%s", a.text);
    if (autotune_has_bits(a)) length = snprintf(to + used, room - used, "%lld", (long long)a.number);
    if (a.type == AUTOTUNE_REAL) {
        const int is_round = autotune_is_exact(a.number) && autotune_int(a).number == a.number;
        length = snprintf(to + used, room - used, is_round ? "%.1f" : "%.17g", a.number);
        char *const comma = strchr(to + used, ','); /* the locale's */
        if (comma) *comma = '.';
    }
    k->valid &= length >= 0 && (size_t)length < room - used;
}
static inline void autotune_add_option(autotune_kernel *k, autotune_V a) { autotune_append(k, k->options, sizeof k->options, a); }
static inline void autotune_add_macro(autotune_kernel *k, const char *name, autotune_V a) {
    const char *const quote = strchr(a.text, ' ') ? "\"" : "";
    autotune_add_option(k, autotune_of_text(*k->options ? " -D" : "-D"));
    autotune_add_option(k, autotune_of_text(name));
    autotune_add_option(k, autotune_of_text(*quote ? "=\"" : "="));
    autotune_add_option(k, a);
    autotune_add_option(k, autotune_of_text(quote));
    k->macros[k->macro_count].name = name;
    k->macros[k->macro_count++].value = a;
}
static inline void autotune_add_launch(autotune_kernel *k) { k->launch_count++; }
static inline void autotune_add_to_name(autotune_kernel *k, autotune_V a) {
    autotune_launch *const launch = &k->launches[k->launch_count - 1];
    autotune_append(k, launch->kernel, sizeof launch->kernel, a);
}
static inline size_t autotune_count(autotune_kernel *k, autotune_V a) {
    k->valid &= autotune_int(a).type && 0 <= a.number && a.number <= (double)(size_t)-1;
    return k->valid ? (size_t)a.number : 0;
}
static inline void autotune_add_axis(autotune_kernel *k, autotune_V items, autotune_V group) {
    autotune_launch *const launch = &k->launches[k->launch_count - 1];
    launch->global_size[launch->dimensions] = autotune_count(k, items);
    launch->local_size[launch->dimensions++] = autotune_count(k, group);
}

typedef void (*autotune_maker)(autotune_kernel *, autotune_V *);
typedef struct { const char *device; double sizes[AUTOTUNE_MAX_SIZES]; autotune_maker make; } autotune_entry;

static inline int autotune_make(autotune_kernel *k, autotune_maker make, autotune_V *values) {
    memset(k, 0, sizeof *k);
    k->valid = make != NULL;
    if (make) make(k, values);
    if (!k->valid) memset(k, 0, sizeof *k);
    return k->valid;
}

/* Some drivers pad the name with spaces. */
static inline int autotune_is_device(const char *given, const char *tuned) {
    const size_t length = strlen(tuned);
    if (!given) return 0;
    given += strspn(given, " ");
    return !strncmp(given, tuned, length) && !given[length + strspn(given + length, " ")];
}

/* The product of the sizes' ratios, and 0 if all are equal. */
static inline double autotune_distance(const autotune_V *sizes, const double *tuned, int count) {
    double total = 1;
    int equal = 1;
    for (int i = 0; i < count; i++) {
        const double size = sizes[i].number, low = size < tuned[i] ? size : tuned[i], high = size < tuned[i] ? tuned[i] : size;
        total *= low > 0 ? high / low : 1 + high - low;
        equal &= low == high;
    }
    return equal ? 0 : total;
}

static inline autotune_match autotune_find(autotune_kernel *k, const char *device, autotune_V *values, int size_count,
                                           const autotune_entry *entries, int count, autotune_maker make_default) {
    const autotune_entry *nearest = NULL;
    double least = 0;
    for (const autotune_entry *entry = entries; entry < entries + count; entry++) {
        const double distance = autotune_distance(values, entry->sizes, size_count);
        if (autotune_is_device(device, entry->device) && (!nearest || distance < least) && autotune_make(k, entry->make, values)) {
            nearest = entry;
            least = distance;
        }
    }
    if (!autotune_make(k, nearest ? nearest->make : make_default, values)) return AUTOTUNE_NONE;
    return !nearest ? AUTOTUNE_DEFAULT : least == 0 ? AUTOTUNE_EXACT : AUTOTUNE_NEAREST;
}
#endif
