/* Any processor, through the compiler's own vectors; vector.h includes this and gives the contract.
 */
#pragma once

#include <math.h>

#define VECTOR_ISA ISA_PORTABLE
#define VECTOR_LANES 4
#define VECTOR_REGISTERS 16

typedef float Vector __attribute__((vector_size(16)));
typedef int32_t VectorMask __attribute__((vector_size(16)));

VECTOR_INLINE Vector vector_splat(float value) {
    return (Vector){value, value, value, value};
}

VECTOR_INLINE Vector vector_load_partial(const float *source, int count) {
    Vector x = {0};
    memcpy(&x, source, count * sizeof(float));
    return x;
}

VECTOR_INLINE void vector_store_partial(float *target, Vector x, int count) {
    memcpy(target, &x, count * sizeof(float));
}

VECTOR_INLINE Vector vector_fma(Vector a, Vector b, Vector c) {
    return a * b + c;
}

VECTOR_INLINE Vector vector_select(VectorMask mask, Vector yes, Vector no) {
    return (Vector)((mask & (VectorMask)yes) | (~mask & (VectorMask)no));
}

VECTOR_INLINE Vector vector_min(Vector bound, Vector x) {
    return vector_select(bound < x, bound, x);
}

VECTOR_INLINE Vector vector_max(Vector bound, Vector x) {
    return vector_select(bound > x, bound, x);
}

VECTOR_INLINE VectorMask vector_less(Vector a, Vector b) {
    return a < b;
}

VECTOR_INLINE VectorMask vector_less_equal(Vector a, Vector b) {
    return a <= b;
}

VECTOR_INLINE VectorMask vector_equal(Vector a, Vector b) {
    return a == b;
}

VECTOR_INLINE bool vector_any(VectorMask mask) {
    return (mask[0] | mask[1] | mask[2] | mask[3]) != 0;
}

VECTOR_INLINE Vector vector_round(Vector x) {
    return (Vector){rintf(x[0]), rintf(x[1]), rintf(x[2]), rintf(x[3])};
}

VECTOR_INLINE Vector vector_floor(Vector x) {
    return (Vector){floorf(x[0]), floorf(x[1]), floorf(x[2]), floorf(x[3])};
}

VECTOR_INLINE Vector vector_sqrt(Vector x) {
    return (Vector){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])};
}

VECTOR_INLINE float vector_sum(Vector x) {
    return (x[0] + x[1]) + (x[2] + x[3]);
}

VECTOR_INLINE float vector_largest(Vector x) {
    return fmaxf(fmaxf(x[0], x[1]), fmaxf(x[2], x[3]));
}

VECTOR_INLINE Vector vector_zip_low(Vector a, Vector b) {
    return (Vector){a[0], b[0], a[1], b[1]};
}

VECTOR_INLINE Vector vector_zip_high(Vector a, Vector b) {
    return (Vector){a[2], b[2], a[3], b[3]};
}

VECTOR_INLINE Vector vector_permute(Vector x, Vector lanes) {
    VectorMask from = (VectorMask)lanes;
    return (Vector){x[from[0]], x[from[1]], x[from[2]], x[from[3]]};
}
