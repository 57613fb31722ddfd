/* Bytes in vectors, for each instruction set:
 *
 *   vector_load_bytes(source, count)       a lane for each of at most VECTOR_LANES unsigned bytes
 *   vector_store_bytes(target, x, count)   the low byte of each lane
 *   vector_load_raw(source, count)         at most sizeof(Vector) bytes as they are, then zeros
 *   vector_store_raw(target, x, count)
 *   vector_dot_bytes(sum, a, b)            adds the four products of the bytes in each lane, where
 *                                          b is signed, and a is if DOT_IS_SIGNED
 *
 * Only vector_dot_bytes needs more than the instruction set promises; see isa_for_bytes. It is
 * assembly, so that the compiler cannot use those extensions anywhere else. */
#pragma once

#include "kernels/vector/vector.h"

#if VECTOR_LANES == 16

#define DOT_IS_SIGNED false

VECTOR_INLINE VectorBits vector_load_bytes(const uint8_t *source, int count) {
    return (VectorBits)_mm512_cvtepu8_epi32(
        _mm_maskz_loadu_epi8((__mmask16)_bzhi_u32(0xFFFF, count), source));
}

VECTOR_INLINE void vector_store_bytes(uint8_t *target, VectorBits x, int count) {
    _mm_mask_storeu_epi8(target, (__mmask16)_bzhi_u32(0xFFFF, count),
                         _mm512_cvtepi32_epi8((__m512i)x));
}

VECTOR_INLINE VectorBits vector_load_raw(const uint8_t *source, int count) {
    return (VectorBits)_mm512_maskz_loadu_epi8(_bzhi_u64(UINT64_MAX, count), source);
}

VECTOR_INLINE void vector_store_raw(uint8_t *target, VectorBits x, int count) {
    _mm512_mask_storeu_epi8(target, _bzhi_u64(UINT64_MAX, count), (__m512i)x);
}

VECTOR_INLINE VectorBits vector_dot_bytes(VectorBits sum, VectorBits a, VectorBits b) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

#else

typedef uint8_t LaneBytes __attribute__((vector_size(VECTOR_LANES)));

/* Whole vectors, the usual case, are copied with a constant size. */
VECTOR_INLINE void copy_up_to(void *target, const void *source, int count, int size) {
    if (count == size)
        memcpy(target, source, size);
    else
        memcpy(target, source, count);
}

VECTOR_INLINE VectorBits vector_load_raw(const uint8_t *source, int count) {
    VectorBits x = {0};
    copy_up_to(&x, source, count, sizeof x);
    return x;
}

VECTOR_INLINE void vector_store_raw(uint8_t *target, VectorBits x, int count) {
    copy_up_to(target, &x, count, sizeof x);
}

#if VECTOR_LANES == 8

#define DOT_IS_SIGNED false

VECTOR_INLINE VectorBits vector_load_bytes(const uint8_t *source, int count) {
    int64_t bytes = 0;
    copy_up_to(&bytes, source, count, VECTOR_LANES);
    return (VectorBits)_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(bytes));
}

VECTOR_INLINE void vector_store_bytes(uint8_t *target, VectorBits x, int count) {
    __m256i low = _mm256_shuffle_epi8((__m256i)x, _mm256_set1_epi32(0x0C080400));
    int64_t bytes = _mm_cvtsi128_si64(
        _mm_unpacklo_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1)));
    copy_up_to(target, &bytes, count, VECTOR_LANES);
}

/* The even and the odd bytes go apart, because vpmaddubsw would saturate. */
VECTOR_INLINE VectorBits vector_dot_bytes(VectorBits sum, VectorBits a, VectorBits b) {
    __m256i even = _mm256_madd_epi16((__m256i)(a & 0x00FF00FF),
                                     _mm256_srai_epi16(_mm256_slli_epi16((__m256i)b, 8), 8));
    __m256i odd =
        _mm256_madd_epi16(_mm256_srli_epi16((__m256i)a, 8), _mm256_srai_epi16((__m256i)b, 8));
    return sum + (VectorBits)even + (VectorBits)odd;
}

#else

#define DOT_IS_SIGNED true

VECTOR_INLINE VectorBits vector_load_bytes(const uint8_t *source, int count) {
    LaneBytes bytes = {0};
    copy_up_to(&bytes, source, count, VECTOR_LANES);
    return __builtin_convertvector(bytes, VectorBits);
}

VECTOR_INLINE void vector_store_bytes(uint8_t *target, VectorBits x, int count) {
    LaneBytes bytes = __builtin_convertvector(x, LaneBytes);
    copy_up_to(target, &bytes, count, VECTOR_LANES);
}

VECTOR_INLINE VectorBits vector_dot_bytes(VectorBits sum, VectorBits a, VectorBits b) {
#ifdef __aarch64__
    if (VECTOR_ISA == ISA_NEON) {
        __asm__(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
                : "+w"(sum)
                : "w"(a), "w"(b));
        return sum;
    }
#endif
    UNROLLED
    for (int shift = 0; shift < 32; shift += 8)
        sum += (VectorBits)(((VectorInt)(a << shift) >> 24) * ((VectorInt)(b << shift) >> 24));
    return sum;
}

#endif
#endif
