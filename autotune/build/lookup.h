#ifndef AUTOTUNE_LOOKUP_3 /* shared by every header from `autotune build` */
#define AUTOTUNE_LOOKUP_3
/* Private names end in an underscore, to be safe from a parameter's macro of the same name. */
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#define AUTOTUNE_MAX_LAUNCHES 16
#define AUTOTUNE_MAX_MACROS 128
#define AUTOTUNE_MAX_SIZES 32

typedef enum {
    AUTOTUNE_NONE,    /* no configuration was verified at these sizes */
    AUTOTUNE_DEFAULT, /* the space's default */
    AUTOTUNE_NEAREST, /* this device's winner at other sizes */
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

/* A scalar argument must have these bytes, or else two buffer arguments must not overlap. */
typedef struct { int first_, second_; const char *bytes_; size_t size_; } autotune_condition;

/* A faster stand-in for one of the launches. Use it only for a call that autotune_may_rewrite allows. */
typedef struct {
    const char *source;  /* a whole program; NULL if only the launch differs */
    const char *options; /* for that program */
    int replaces;        /* which of `launches` */
    autotune_launch launch;
    int argument_count_, condition_count_;
    const autotune_condition *conditions_;
} autotune_rewritten;

typedef struct {
    const autotune_rewritten *rewritten; /* NULL if the winner is the kernel as written */
    char options[8192]; /* for clBuildProgram */
    int launch_count;
    autotune_launch launches[AUTOTUNE_MAX_LAUNCHES];
    int macro_count;
    struct { const char *name; autotune_value value; } macros[AUTOTUNE_MAX_MACROS];
    int valid;
} autotune_kernel;

/* NULL where the space leaves the local size to the runtime. */
static inline const size_t *autotune_local_size(const autotune_launch *launch_) {
    return launch_->local_size[0] ? launch_->local_size : NULL;
}

/* A scalar is its address and size. A buffer is its cl_mem and size; a sub-buffer is its parent, size and origin.
   A buffer made with CL_MEM_USE_HOST_PTR is NULL, its size and its address. Anything else is all zeros. */
typedef struct { const void *object_; size_t size_, origin_; } autotune_argument;

/* Whether the rewritten kernel's assumptions hold for these arguments. If not, launch the kernel as written. */
static inline int autotune_may_rewrite(const autotune_kernel *k_, const autotune_argument *given_, int count_) {
    if (!k_->rewritten || count_ != k_->rewritten->argument_count_) return 0;
    for (int i_ = 0; i_ < k_->rewritten->condition_count_; i_++) {
        const autotune_condition *c_ = k_->rewritten->conditions_ + i_;
        const autotune_argument a_ = given_[c_->first_], b_ = given_[c_->second_];
        if (c_->bytes_ && (!a_.object_ || a_.size_ != c_->size_ || memcmp(a_.object_, c_->bytes_, a_.size_))) return 0;
        if (c_->bytes_ || a_.object_ != b_.object_) continue;
        if (a_.origin_ < b_.origin_ + b_.size_ && b_.origin_ < a_.origin_ + a_.size_) return 0;
    }
    return 1;
}

/* A parameter's or define's value; NULL for an unknown name. */
static inline const autotune_value *autotune_macro(const autotune_kernel *k_, const char *name) {
    for (int i_ = 0; i_ < k_->macro_count; i_++)
        if (!strcmp(k_->macros[i_].name, name)) return &k_->macros[i_].value;
    return NULL;
}

/* The rest serves the look-up. First, the arithmetic of a space's expressions, exact below 2^53. */
typedef autotune_value autotune_V;
static inline autotune_V autotune_of(autotune_type type, double number, const char *text) {
    autotune_V v_ = {number - number == 0 ? type : AUTOTUNE_UNDEFINED, number, text};
    return v_;
}
static inline autotune_V autotune_of_whole(double n_) { return autotune_of(AUTOTUNE_WHOLE, n_, ""); }
static inline autotune_V autotune_of_real(double x_) { return autotune_of(AUTOTUNE_REAL, x_, ""); }
static inline autotune_V autotune_of_text(const char *text) { return autotune_of(AUTOTUNE_TEXT, *text != 0, text); }
static inline autotune_V autotune_undefined(void) { return autotune_of(AUTOTUNE_UNDEFINED, 0, ""); }
static inline int autotune_is_number(autotune_V a_) { return a_.type == AUTOTUNE_WHOLE || a_.type == AUTOTUNE_REAL; }
static inline int autotune_is_exact(double x_) { return -9007199254740992.0 < x_ && x_ < 9007199254740992.0; }
static inline int autotune_has_bits(autotune_V a_) { return a_.type == AUTOTUNE_WHOLE && autotune_is_exact(a_.number); }

static inline autotune_V autotune_result(autotune_V a_, autotune_V b_, double x_) {
    if (!autotune_is_number(a_) || !autotune_is_number(b_)) return autotune_undefined();
    return a_.type == AUTOTUNE_WHOLE && b_.type == AUTOTUNE_WHOLE ? autotune_of_whole(x_) : autotune_of_real(x_);
}
static inline autotune_V autotune_add(autotune_V a_, autotune_V b_) { return autotune_result(a_, b_, a_.number + b_.number); }
static inline autotune_V autotune_sub(autotune_V a_, autotune_V b_) { return autotune_result(a_, b_, a_.number - b_.number); }
static inline autotune_V autotune_mul(autotune_V a_, autotune_V b_) { return autotune_result(a_, b_, a_.number * b_.number); }
static inline autotune_V autotune_min(autotune_V a_, autotune_V b_) { return autotune_result(a_, b_, (a_.number < b_.number ? a_ : b_).number); }
static inline autotune_V autotune_max(autotune_V a_, autotune_V b_) { return autotune_result(a_, b_, (a_.number > b_.number ? a_ : b_).number); }
static inline autotune_V autotune_pos(autotune_V a_) { return autotune_result(a_, a_, a_.number); }
static inline autotune_V autotune_neg(autotune_V a_) { return autotune_result(a_, a_, -a_.number); }
static inline autotune_V autotune_abs(autotune_V a_) { return autotune_max(a_, autotune_neg(a_)); }
static inline autotune_V autotune_invert(autotune_V a_) { return autotune_sub(autotune_of_whole(-1), a_); }
static inline autotune_V autotune_int(autotune_V a_) {
    if (!autotune_is_number(a_) || !autotune_is_exact(a_.number)) return autotune_undefined();
    return autotune_of_whole((double)(long long)a_.number);
}
static inline autotune_V autotune_div(autotune_V a_, autotune_V b_) {
    return b_.number == 0 ? autotune_undefined() : autotune_result(autotune_mul(a_, autotune_of_real(1)), b_, a_.number / b_.number);
}
static inline autotune_V autotune_floor_div(autotune_V a_, autotune_V b_) {
    const autotune_V q_ = autotune_div(a_, b_), cut_ = autotune_int(q_);
    if (!cut_.type || !autotune_is_exact(a_.number)) return autotune_undefined();
    return autotune_result(a_, b_, cut_.number - (cut_.number > q_.number));
}
static inline autotune_V autotune_mod(autotune_V a_, autotune_V b_) { return autotune_sub(a_, autotune_mul(autotune_floor_div(a_, b_), b_)); }
static inline autotune_V autotune_ceil_div(autotune_V a_, autotune_V b_) { return autotune_neg(autotune_floor_div(autotune_neg(a_), b_)); }
static inline autotune_V autotune_round_up(autotune_V a_, autotune_V b_) { return autotune_mul(autotune_ceil_div(a_, b_), b_); }
static inline autotune_V autotune_power(double (*power_)(double, double), autotune_V a_, autotune_V b_) {
    return autotune_result(b_.number < 0 ? autotune_mul(a_, autotune_of_real(1)) : a_, b_, power_(a_.number, b_.number));
}
static inline autotune_V autotune_two_to(autotune_V a_) {
    return autotune_has_bits(a_) && 0 <= a_.number && a_.number < 63 ? autotune_of_whole((double)(1LL << (int)a_.number)) : autotune_undefined();
}
static inline autotune_V autotune_left(autotune_V a_, autotune_V b_) { return autotune_mul(a_, autotune_two_to(b_)); }
static inline autotune_V autotune_right(autotune_V a_, autotune_V b_) { return autotune_floor_div(a_, autotune_two_to(b_)); }

#define AUTOTUNE_BITWISE(name, op_) \
    static inline autotune_V name(autotune_V a_, autotune_V b_) { \
        if (!autotune_has_bits(a_) || !autotune_has_bits(b_)) return autotune_undefined(); \
        return autotune_of_whole((double)((long long)a_.number op_ (long long)b_.number)); \
    }
AUTOTUNE_BITWISE(autotune_bit_and, &)
AUTOTUNE_BITWISE(autotune_bit_or, |)
AUTOTUNE_BITWISE(autotune_bit_xor, ^)

#define AUTOTUNE_COMPARISON(name, op_) \
    static inline autotune_V name(autotune_V a_, autotune_V b_) { \
        if (!a_.type || !b_.type) return autotune_undefined(); \
        if (autotune_is_number(a_) && autotune_is_number(b_)) return autotune_of_whole(a_.number op_ b_.number); \
        return autotune_of_whole((a_.type == b_.type ? strcmp(a_.text, b_.text) : 1) op_ 0); \
    }
AUTOTUNE_COMPARISON(autotune_eq, ==)
AUTOTUNE_COMPARISON(autotune_ne, !=)
AUTOTUNE_COMPARISON(autotune_lt, <)
AUTOTUNE_COMPARISON(autotune_le, <=)
AUTOTUNE_COMPARISON(autotune_gt, >)
AUTOTUNE_COMPARISON(autotune_ge, >=)

static inline autotune_V autotune_if(autotune_V test_, autotune_V yes_, autotune_V no_) { return !test_.type ? test_ : test_.number != 0 ? yes_ : no_; }
static inline autotune_V autotune_and(autotune_V a_, autotune_V b_) { return autotune_if(a_, b_, a_); }
static inline autotune_V autotune_or(autotune_V a_, autotune_V b_) { return autotune_if(a_, a_, b_); }
static inline autotune_V autotune_not(autotune_V a_) { return autotune_if(a_, autotune_of_whole(0), autotune_of_whole(1)); }

/* Filling in a kernel. Whatever is undefined or does not fit makes it invalid. */
static inline void autotune_require(autotune_kernel *k_, autotune_V test_) { k_->valid &= test_.type && test_.number != 0; }

static inline void autotune_append(autotune_kernel *k_, char *to_, size_t room_, autotune_V a_) {
    const size_t used_ = strlen(to_);
    int length_ = -1;
    if (a_.type == AUTOTUNE_TEXT) length_ = snprintf(to_ + used_, room_ - used_, "%s", a_.text);
    if (autotune_has_bits(a_)) length_ = snprintf(to_ + used_, room_ - used_, "%lld", (long long)a_.number);
    if (a_.type == AUTOTUNE_REAL) {
        const int is_round_ = autotune_is_exact(a_.number) && autotune_int(a_).number == a_.number;
        length_ = snprintf(to_ + used_, room_ - used_, is_round_ ? "%.1f" : "%.17g", a_.number);
        char *const comma_ = strchr(to_ + used_, ','); /* the locale's */
        if (comma_) *comma_ = '.';
    }
    k_->valid &= length_ >= 0 && (size_t)length_ < room_ - used_;
}
static inline void autotune_add_option(autotune_kernel *k_, autotune_V a_) { autotune_append(k_, k_->options, sizeof k_->options, a_); }
static inline void autotune_add_macro(autotune_kernel *k_, const char *name, autotune_V a_) {
    const char *const quote_ = strchr(a_.text, ' ') ? "\"" : "";
    autotune_add_option(k_, autotune_of_text(*k_->options ? " -D" : "-D"));
    autotune_add_option(k_, autotune_of_text(name));
    autotune_add_option(k_, autotune_of_text(*quote_ ? "=\"" : "="));
    autotune_add_option(k_, a_);
    autotune_add_option(k_, autotune_of_text(quote_));
    k_->macros[k_->macro_count].name = name;
    k_->macros[k_->macro_count++].value = a_;
}
static inline void autotune_add_launch(autotune_kernel *k_) { k_->launch_count++; }
static inline void autotune_add_to_name(autotune_kernel *k_, autotune_V a_) {
    autotune_launch *const launch_ = &k_->launches[k_->launch_count - 1];
    autotune_append(k_, launch_->kernel, sizeof launch_->kernel, a_);
}
static inline size_t autotune_count(autotune_kernel *k_, autotune_V a_) {
    k_->valid &= autotune_int(a_).type && 0 <= a_.number && a_.number <= (double)(size_t)-1;
    return k_->valid ? (size_t)a_.number : 0;
}
static inline void autotune_add_axis(autotune_kernel *k_, autotune_V items_, autotune_V group_) {
    autotune_launch *const launch_ = &k_->launches[k_->launch_count - 1];
    launch_->global_size[launch_->dimensions] = autotune_count(k_, items_);
    launch_->local_size[launch_->dimensions++] = autotune_count(k_, group_);
}

typedef void (*autotune_maker)(autotune_kernel *, autotune_V *);
/* A configuration, and sizes at which it was verified. The default's entries serve every device. */
typedef struct {
    const char *device_;
    double sizes_[AUTOTUNE_MAX_SIZES];
    autotune_maker make_;
    autotune_match match_;
    const autotune_rewritten *rewritten_;
} autotune_entry;

static inline int autotune_make(autotune_kernel *k_, autotune_maker make_, autotune_V *values_) {
    memset(k_, 0, sizeof *k_);
    k_->valid = make_ != NULL;
    if (make_) make_(k_, values_);
    if (!k_->valid) memset(k_, 0, sizeof *k_);
    return k_->valid;
}

/* Some drivers pad the name with spaces. */
static inline int autotune_is_device(const char *given_, const char *tuned_) {
    const size_t length_ = strlen(tuned_);
    if (!given_) return 0;
    given_ += strspn(given_, " ");
    return !strncmp(given_, tuned_, length_) && !given_[length_ + strspn(given_ + length_, " ")];
}

/* The product of the sizes' ratios, and 0 if all are equal. */
static inline double autotune_distance(const autotune_V *sizes_, const double *tuned_, int count_) {
    double total_ = 1;
    int equal_ = 1;
    for (int i_ = 0; i_ < count_; i_++) {
        const double size_ = sizes_[i_].number, low_ = size_ < tuned_[i_] ? size_ : tuned_[i_], high_ = size_ < tuned_[i_] ? tuned_[i_] : size_;
        total_ *= low_ > 0 ? high_ / low_ : 1 + high_ - low_;
        equal_ &= low_ == high_;
    }
    return equal_ ? 0 : total_;
}

/* A program that defines this vouches for its kernels at any sizes, and gets the nearest winner whose constraints hold. */
#ifdef AUTOTUNE_UNVERIFIED_SIZES
#define AUTOTUNE_ANYWHERE 1
#else
#define AUTOTUNE_ANYWHERE 0
#endif

static inline autotune_match autotune_find(autotune_kernel *k_, const char *device_, autotune_V *values_, int size_count_,
                                           const autotune_entry *entries_, int count_) {
    const autotune_entry *nearest_ = NULL;
    double least_ = 0;
    for (const autotune_entry *entry_ = entries_; entry_ < entries_ + count_; entry_++) {
        const double distance_ = autotune_distance(values_, entry_->sizes_, size_count_);
        const int is_default_ = entry_->match_ == AUTOTUNE_DEFAULT;
        if ((distance_ != 0 && !AUTOTUNE_ANYWHERE) || !(is_default_ || autotune_is_device(device_, entry_->device_))) continue;
        if (nearest_ && (is_default_ ? least_ == 0 || distance_ != 0 : least_ <= distance_)) continue;
        if (autotune_make(k_, entry_->make_, values_)) {
            nearest_ = entry_;
            least_ = distance_;
        }
    }
    if (!autotune_make(k_, nearest_ ? nearest_->make_ : NULL, values_)) return AUTOTUNE_NONE;
    k_->rewritten = least_ == 0 ? nearest_->rewritten_ : NULL;
    return nearest_->match_ == AUTOTUNE_EXACT && least_ != 0 ? AUTOTUNE_NEAREST : nearest_->match_;
}
#endif
