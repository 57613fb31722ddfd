/* AVX2 with FMA; vector.h includes this and gives the contract. */
#pragma once

#include <immintrin.h>

#define VECTOR_ISA ISA_AVX2
#define VECTOR_LANES 8
#define VECTOR_REGISTERS 16

typedef float Vector __attribute__((vector_size(32)));
typedef __m256 VectorMask;

VECTOR_INLINE __m256i avx2_first_lanes(int count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

VECTOR_INLINE Vector vector_splat(float value) {
    return _mm256_set1_ps(value);
}

VECTOR_INLINE Vector vector_load_partial(const float *source, int count) {
    return _mm256_maskload_ps(source, avx2_first_lanes(count));
}

/* A masked store takes some forty operations on Zen, so this stores four, two and one. */
VECTOR_INLINE void vector_store_partial(float *target, Vector x, int count) {
    __m128 rest = _mm256_castps256_ps128(x);
    if (count >= 4) {
        _mm_storeu_ps(target, rest);
        rest = _mm256_extractf128_ps(x, 1);
        target += 4;
        if (count == VECTOR_LANES)
            _mm_storeu_ps(target, rest);
    }
    if (count & 2) {
        _mm_storeu_si64(target, (__m128i)rest);
        rest = _mm_movehl_ps(rest, rest);
        target += 2;
    }
    if (count & 1)
        _mm_storeu_si32(target, (__m128i)rest);
}

VECTOR_INLINE Vector vector_fma(Vector a, Vector b, Vector c) {
    return _mm256_fmadd_ps(a, b, c);
}

VECTOR_INLINE Vector vector_min(Vector bound, Vector x) {
    return _mm256_min_ps(bound, x);
}

VECTOR_INLINE Vector vector_max(Vector bound, Vector x) {
    return _mm256_max_ps(bound, x);
}

VECTOR_INLINE VectorMask vector_less(Vector a, Vector b) {
    return _mm256_cmp_ps(a, b, _CMP_LT_OQ);
}

VECTOR_INLINE VectorMask vector_less_equal(Vector a, Vector b) {
    return _mm256_cmp_ps(a, b, _CMP_LE_OQ);
}

VECTOR_INLINE VectorMask vector_equal(Vector a, Vector b) {
    return _mm256_cmp_ps(a, b, _CMP_EQ_OQ);
}

VECTOR_INLINE Vector vector_select(VectorMask mask, Vector yes, Vector no) {
    return _mm256_blendv_ps(no, yes, mask);
}

VECTOR_INLINE bool vector_any(VectorMask mask) {
    return _mm256_movemask_ps(mask) != 0;
}

VECTOR_INLINE Vector vector_round(Vector x) {
    return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

VECTOR_INLINE Vector vector_floor(Vector x) {
    return _mm256_floor_ps(x);
}

VECTOR_INLINE Vector vector_sqrt(Vector x) {
    return _mm256_sqrt_ps(x);
}

VECTOR_INLINE float vector_sum(Vector x) {
    __m128 half = _mm_add_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    half = _mm_add_ps(half, _mm_movehl_ps(half, half));
    return _mm_cvtss_f32(_mm_add_ss(half, _mm_movehdup_ps(half)));
}

VECTOR_INLINE float vector_largest(Vector x) {
    __m128 half = _mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    half = _mm_max_ps(half, _mm_movehl_ps(half, half));
    return _mm_cvtss_f32(_mm_max_ss(half, _mm_movehdup_ps(half)));
}

VECTOR_INLINE Vector vector_zip_low(Vector a, Vector b) {
    return _mm256_permute2f128_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b), 0x20);
}

VECTOR_INLINE Vector vector_zip_high(Vector a, Vector b) {
    return _mm256_permute2f128_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b), 0x31);
}

VECTOR_INLINE Vector vector_permute(Vector x, Vector lanes) {
    return _mm256_permutevar8x32_ps(x, (__m256i)lanes);
}
