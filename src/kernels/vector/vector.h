/* Vectors of floats for the files in kernels/simd/. C's arithmetic operators work on them, also
 * with a float on one side; a cast between Vector and VectorInt keeps the bits.
 *
 * Each instruction set's header gives VECTOR_ISA, VECTOR_LANES, VECTOR_REGISTERS, the types, and:
 *
 *   vector_splat(value)
 *   vector_load_partial(source, count)        0 <= count <= VECTOR_LANES; other lanes are 0
 *   vector_store_partial(target, x, count)    neither touches memory past `count` floats
 *   vector_fma(a, b, c)                       a * b + c, rounded once except in portable C
 *   vector_min(bound, x), vector_max(...)     a NaN in x passes on; one in `bound` may not
 *   vector_less, _less_equal, _equal(a, b)    a VectorMask, false for NaN
 *   vector_select(mask, yes, no), vector_any(mask)
 *   vector_round(x), vector_floor(x), vector_sqrt(x)       halves round to even
 *   vector_sum(x), vector_largest(x)          over the lanes; the largest may ignore NaN
 *   vector_zip_low(a, b), vector_zip_high     a0 b0 a1 b1 ..., from the low or the high halves
 *   vector_permute(x, lanes)                  the lanes of x that the bits of `lanes` name
 */
#pragma once

#include "kernels/isa.h"

#include <stdint.h>
#include <string.h>

#define VECTOR_INLINE static inline __attribute__((always_inline))

/* Before a loop whose count is a constant, so that the arrays that it indexes are registers.
 * Under a sanitizer the checks of each copy would take minutes to compile. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define UNROLLED
#elif defined(__clang__)
#define UNROLLED _Pragma("unroll")
#else
#define UNROLLED _Pragma("GCC unroll 32")
#endif

#ifdef KERNEL_VECTOR
#include KERNEL_VECTOR
#else
#include "kernels/vector/portable.h"
#endif

typedef int32_t VectorInt __attribute__((vector_size(sizeof(Vector))));
typedef uint32_t VectorBits __attribute__((vector_size(sizeof(Vector))));
typedef float UnalignedVector __attribute__((vector_size(sizeof(Vector)), aligned(1), may_alias));

VECTOR_INLINE Vector vector_zero(void) {
    return (Vector){0};
}

/* Loads and stores take any alignment. */
VECTOR_INLINE Vector vector_load(const float *source) {
    return *(const UnalignedVector *)source;
}

VECTOR_INLINE void vector_store(float *target, Vector x) {
    *(UnalignedVector *)target = x;
}

/* A whole vector, or the `left` floats that remain of a row. */
VECTOR_INLINE Vector vector_load_up_to(const float *source, int64_t left) {
    return left >= VECTOR_LANES ? vector_load(source) : vector_load_partial(source, (int)left);
}

VECTOR_INLINE void vector_store_up_to(float *target, Vector x, int64_t left) {
    if (left >= VECTOR_LANES)
        vector_store(target, x);
    else
        vector_store_partial(target, x, (int)left);
}

VECTOR_INLINE VectorInt vector_lane_numbers(void) {
    static const int32_t lanes[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (VectorInt)vector_load((const float *)lanes);
}

VECTOR_INLINE Vector vector_from_integers(VectorInt x) {
    return __builtin_convertvector(x, Vector);
}

/* True in the first `count` lanes. */
VECTOR_INLINE VectorMask vector_first_lanes(int count) {
    return vector_less(vector_from_integers(vector_lane_numbers()), vector_splat((float)count));
}

VECTOR_INLINE Vector vector_abs(Vector x) {
    return (Vector)((VectorInt)x & INT32_MAX);
}

/* `magnitude` must not be negative. */
VECTOR_INLINE Vector vector_with_sign(Vector magnitude, Vector sign) {
    return (Vector)((VectorInt)magnitude | ((VectorInt)sign & INT32_MIN));
}

VECTOR_INLINE Vector vector_clamp(Vector x, float low, float high) {
    return vector_min(vector_splat(high), vector_max(vector_splat(low), x));
}

VECTOR_INLINE Vector vector_leaky(Vector x, Vector slope) {
    return vector_select(vector_less(x, vector_zero()), x * slope, x);
}

VECTOR_INLINE void vector_transpose(Vector rows[VECTOR_LANES]) {
    UNROLLED
    for (int round = 0; round < __builtin_ctz(VECTOR_LANES); round++) {
        Vector zipped[VECTOR_LANES];
        UNROLLED
        for (int i = 0; i < VECTOR_LANES; i += 2) {
            zipped[i] = vector_zip_low(rows[i / 2], rows[(i + VECTOR_LANES) / 2]);
            zipped[i + 1] = vector_zip_high(rows[i / 2], rows[(i + VECTOR_LANES) / 2]);
        }
        UNROLLED
        for (int i = 0; i < VECTOR_LANES; i++)
            rows[i] = zipped[i];
    }
}

/* Lane i is the sum of the lanes of x[i]. Overwrites x. */
VECTOR_INLINE Vector vector_sums(Vector x[VECTOR_LANES]) {
    UNROLLED
    for (int round = 1; round <= __builtin_ctz(VECTOR_LANES); round++) {
        int half = VECTOR_LANES >> round;
        UNROLLED
        for (int i = 0; i < half; i++)
            x[i] = vector_zip_low(x[i], x[i + half]) + vector_zip_high(x[i], x[i + half]);
    }
    return x[0];
}
