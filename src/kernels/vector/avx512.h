/* AVX-512; vector.h includes this and gives the contract. */
#pragma once

#include <immintrin.h>

#define VECTOR_ISA ISA_AVX512
#define VECTOR_LANES 16
#define VECTOR_REGISTERS 32

typedef float Vector __attribute__((vector_size(64)));
typedef __mmask16 VectorMask;

VECTOR_INLINE Vector vector_splat(float value) {
    return _mm512_set1_ps(value);
}

VECTOR_INLINE Vector vector_load_partial(const float *source, int count) {
    return _mm512_maskz_loadu_ps((__mmask16)_bzhi_u32(0xFFFF, count), source);
}

VECTOR_INLINE void vector_store_partial(float *target, Vector x, int count) {
    _mm512_mask_storeu_ps(target, (__mmask16)_bzhi_u32(0xFFFF, count), x);
}

VECTOR_INLINE Vector vector_fma(Vector a, Vector b, Vector c) {
    return _mm512_fmadd_ps(a, b, c);
}

VECTOR_INLINE Vector vector_min(Vector bound, Vector x) {
    return _mm512_min_ps(bound, x);
}

VECTOR_INLINE Vector vector_max(Vector bound, Vector x) {
    return _mm512_max_ps(bound, x);
}

VECTOR_INLINE VectorMask vector_less(Vector a, Vector b) {
    return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ);
}

VECTOR_INLINE VectorMask vector_less_equal(Vector a, Vector b) {
    return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ);
}

VECTOR_INLINE VectorMask vector_equal(Vector a, Vector b) {
    return _mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ);
}

VECTOR_INLINE Vector vector_select(VectorMask mask, Vector yes, Vector no) {
    return _mm512_mask_blend_ps(mask, no, yes);
}

VECTOR_INLINE bool vector_any(VectorMask mask) {
    return mask != 0;
}

VECTOR_INLINE Vector vector_round(Vector x) {
    return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

VECTOR_INLINE Vector vector_floor(Vector x) {
    return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
}

VECTOR_INLINE Vector vector_sqrt(Vector x) {
    return _mm512_sqrt_ps(x);
}

VECTOR_INLINE float vector_sum(Vector x) {
    return _mm512_reduce_add_ps(x);
}

VECTOR_INLINE float vector_largest(Vector x) {
    return _mm512_reduce_max_ps(x);
}

VECTOR_INLINE Vector vector_zip_low(Vector a, Vector b) {
    __m512i lanes = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    return _mm512_permutex2var_ps(a, lanes, b);
}

VECTOR_INLINE Vector vector_zip_high(Vector a, Vector b) {
    __m512i lanes = _mm512_setr_epi32(8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
    return _mm512_permutex2var_ps(a, lanes, b);
}

#define VECTOR_HAS_SCALE
VECTOR_INLINE Vector vector_scale(Vector x, Vector exponent) {
    return _mm512_scalef_ps(x, exponent);
}

/* Only the low four bits name a lane, so a vector serves as a table of 16. */
#define VECTOR_HAS_LOOKUP
VECTOR_INLINE Vector vector_permute(Vector x, Vector lanes) {
    return _mm512_permutexvar_ps((__m512i)lanes, x);
}
