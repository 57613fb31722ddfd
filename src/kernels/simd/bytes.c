#include "kernels/simd/requantize.h"

VECTOR_INLINE int lanes_of(int64_t left) {
    return (int)integer_min(left, VECTOR_LANES);
}

static void quantize(const float *x, int64_t count, const ByteRange *range, uint8_t *y) {
    ByteWriter writer = byte_writer(range);
    float scale = range->quantization.scale;
    for (int64_t i = 0; i < count; i += VECTOR_LANES)
        write_bytes(writer, y + i, vector_load_up_to(x + i, count - i) / scale,
                    lanes_of(count - i));
}

static void dequantize(const uint8_t *x, int64_t count, const Quantization *quantization,
                       float *y) {
    ByteReader reader = byte_reader(quantization);
    float scale = quantization->scale;
    for (int64_t i = 0; i < count; i += VECTOR_LANES)
        vector_store_up_to(y + i, read_bytes(reader, x + i, lanes_of(count - i)) * scale,
                           count - i);
}

static void add(const uint8_t *const x[2], const Quantization quantizations[2], int64_t count,
                const ByteRange *range, uint8_t *y) {
    ByteReader left = byte_reader(&quantizations[0]), right = byte_reader(&quantizations[1]);
    ByteWriter writer = byte_writer(range);
    const uint8_t *a = x[0], *b = x[1];
    float a_scale = quantizations[0].scale, b_scale = quantizations[1].scale,
          scale = range->quantization.scale;
    for (int64_t i = 0; i < count; i += VECTOR_LANES) {
        int lanes = lanes_of(count - i);
        Vector sum =
            read_bytes(left, a + i, lanes) * a_scale + read_bytes(right, b + i, lanes) * b_scale;
        write_bytes(writer, y + i, sum / scale, lanes);
    }
}

static void widen_bounds(const float *x, int64_t count, float bounds[2]) {
    Vector least = vector_splat(bounds[0]), greatest = vector_splat(bounds[1]);
    int64_t i = 0;
    for (; i + VECTOR_LANES <= count; i += VECTOR_LANES) {
        Vector values = vector_load(x + i);
        least = vector_select(vector_less(values, least), values, least);
        greatest = vector_select(vector_less(greatest, values), values, greatest);
    }
    bounds[0] = -vector_largest(-least);
    bounds[1] = vector_largest(greatest);
    for (; i < count; i++) {
        bounds[0] = fminf(bounds[0], x[i]);
        bounds[1] = fmaxf(bounds[1], x[i]);
    }
}

const ByteKernels KERNEL(byte_kernels) = {quantize, dequantize, add, widen_bounds};
