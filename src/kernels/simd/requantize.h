/* Between bytes and floats, in registers. */
#pragma once

#include "kernels/quantized_product.h"
#include "kernels/simd/finish.h"
#include "kernels/vector/bytes.h"
#include "kernels/vector/math.h"

/* Put in the low bits of 2^23, an unsigned byte is a float without a conversion. */
typedef struct ByteReader {
    VectorBits pattern;
    Vector offset;
} ByteReader;

VECTOR_INLINE ByteReader byte_reader(const Quantization *quantization) {
    int32_t flip = quantization->is_signed ? 0x80 : 0;
    return (ByteReader){(VectorBits)vector_splat(0x1p23F) | (uint32_t)flip,
                        vector_splat(0x1p23F + (float)(quantization->zero_point + flip))};
}

/* The bytes less their zero point. */
VECTOR_INLINE Vector read_bytes(ByteReader reader, const uint8_t *source, int lanes) {
    return (Vector)(vector_load_bytes(source, lanes) ^ reader.pattern) - reader.offset;
}

typedef struct ByteWriter {
    Vector low, high;
    VectorBits zero_point;
} ByteWriter;

VECTOR_INLINE ByteWriter byte_writer(const ByteRange *range) {
    int32_t zero_point = range->quantization.zero_point;
    return (ByteWriter){vector_splat((float)(range->low - zero_point)),
                        vector_splat((float)(range->high - zero_point)),
                        (VectorBits){0} + (uint32_t)zero_point};
}

/* `x` is already divided by the scale. */
VECTOR_INLINE void write_bytes(ByteWriter writer, uint8_t *target, Vector x, int lanes) {
    Vector rounded = vector_min(writer.high, vector_max(writer.low, x)) + VECTOR_ROUNDER;
    vector_store_bytes(target, (VectorBits)rounded + writer.zero_point, lanes);
}

/* What Finish is to a float tile, for one of integer sums. */
typedef struct Requantize {
    Vector scales[FINISH_VECTORS];
    ByteWriter writer;
    QuantizedResult result;
    uint8_t *bytes;
} Requantize;

VECTOR_INLINE void requantize_begin(Requantize *requantize, const QuantizedConvolution *convolution,
                                    int64_t column) {
    bool to_bytes = convolution->result == QUANTIZED_BYTES;
    for (int64_t j = 0; j < FINISH_VECTORS; j++) {
        Vector scales = vector_load(convolution->filter->scales + column + j * VECTOR_LANES) *
                        convolution->x_quantization.scale;
        requantize->scales[j] = to_bytes ? scales / convolution->range.quantization.scale : scales;
    }
    requantize->writer = byte_writer(&convolution->range);
    requantize->result = convolution->result;
    requantize->bytes = to_bytes ? convolution->bytes + column : NULL;
}

/* Like finish_tile. The sums are floats, unless the result is QUANTIZED_SUMS. */
VECTOR_INLINE void requantize_tile(const Requantize *requantize, const Finish *finish, int64_t row,
                                   int64_t row_step, int rows, int first_vector, int vectors,
                                   Vector *sums) {
    if (requantize->result != QUANTIZED_BYTES) {
        UNROLLED
        for (int i = 0; i < rows * vectors; i++) {
            int j = first_vector + i % vectors;
            if (requantize->result == QUANTIZED_FLOATS)
                sums[i] = vector_fma(sums[i], requantize->scales[j], finish->bias[j]);
        }
        finish_tile(finish, row, row_step, rows, first_vector, vectors, sums);
        return;
    }
    ByteWriter writer = requantize->writer;
    int64_t stride = row_step * finish->output_stride;
    uint8_t *bytes =
        requantize->bytes + row * finish->output_stride + (int64_t)first_vector * VECTOR_LANES;
    UNROLLED
    for (int64_t j = 0; j < vectors; j++) {
        Vector scale = requantize->scales[first_vector + j];
        int lanes = finish->lanes[first_vector + j];
        UNROLLED
        for (int64_t i = 0; i < rows; i++)
            write_bytes(writer, bytes + i * stride + j * VECTOR_LANES,
                        sums[i * vectors + j] * scale, lanes);
    }
}
