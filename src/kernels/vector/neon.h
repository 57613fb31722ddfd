/* NEON on 64-bit Arm; vector.h includes this and gives the contract. */
#pragma once

#include <arm_neon.h>

#define VECTOR_ISA ISA_NEON
#define VECTOR_LANES 4
#define VECTOR_REGISTERS 32

typedef float Vector __attribute__((vector_size(16)));
typedef uint32x4_t VectorMask;

VECTOR_INLINE Vector vector_splat(float value) {
    return vdupq_n_f32(value);
}

VECTOR_INLINE Vector vector_load_partial(const float *source, int count) {
    if (count == VECTOR_LANES)
        return vld1q_f32(source);
    float32x4_t x = vdupq_n_f32(0);
    if (count > 0)
        x = vld1q_lane_f32(source, x, 0);
    if (count > 1)
        x = vld1q_lane_f32(source + 1, x, 1);
    return count > 2 ? vld1q_lane_f32(source + 2, x, 2) : x;
}

VECTOR_INLINE void vector_store_partial(float *target, Vector x, int count) {
    if (count > 0)
        vst1q_lane_f32(target, x, 0);
    if (count > 1)
        vst1q_lane_f32(target + 1, x, 1);
    if (count > 2)
        vst1q_lane_f32(target + 2, x, 2);
    if (count > 3)
        vst1q_lane_f32(target + 3, x, 3);
}

VECTOR_INLINE Vector vector_fma(Vector a, Vector b, Vector c) {
    return vfmaq_f32(c, a, b);
}

VECTOR_INLINE Vector vector_min(Vector bound, Vector x) {
    return vminq_f32(bound, x);
}

VECTOR_INLINE Vector vector_max(Vector bound, Vector x) {
    return vmaxq_f32(bound, x);
}

VECTOR_INLINE VectorMask vector_less(Vector a, Vector b) {
    return vcltq_f32(a, b);
}

VECTOR_INLINE VectorMask vector_less_equal(Vector a, Vector b) {
    return vcleq_f32(a, b);
}

VECTOR_INLINE VectorMask vector_equal(Vector a, Vector b) {
    return vceqq_f32(a, b);
}

VECTOR_INLINE Vector vector_select(VectorMask mask, Vector yes, Vector no) {
    return vbslq_f32(mask, yes, no);
}

VECTOR_INLINE bool vector_any(VectorMask mask) {
    return vmaxvq_u32(mask) != 0;
}

VECTOR_INLINE Vector vector_round(Vector x) {
    return vrndnq_f32(x);
}

VECTOR_INLINE Vector vector_floor(Vector x) {
    return vrndmq_f32(x);
}

VECTOR_INLINE Vector vector_sqrt(Vector x) {
    return vsqrtq_f32(x);
}

VECTOR_INLINE float vector_sum(Vector x) {
    return vaddvq_f32(x);
}

VECTOR_INLINE float vector_largest(Vector x) {
    return vmaxvq_f32(x);
}

VECTOR_INLINE Vector vector_zip_low(Vector a, Vector b) {
    return vzip1q_f32(a, b);
}

VECTOR_INLINE Vector vector_zip_high(Vector a, Vector b) {
    return vzip2q_f32(a, b);
}

VECTOR_INLINE Vector vector_permute(Vector x, Vector lanes) {
    uint32x4_t bytes = vmlaq_n_u32(vdupq_n_u32(0x03020100), (uint32x4_t)lanes, 0x04040404);
    return (Vector)vqtbl1q_u8((uint8x16_t)x, (uint8x16_t)bytes);
}
