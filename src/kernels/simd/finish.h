/* The end of every contraction's tile: the head of its tail, in registers, and the store. */
#pragma once

#include "base/integer.h"
#include "kernels/tail_program.h"
#include "kernels/vector/vector.h"

enum { FINISH_VECTORS = 4 };

/* For up to FINISH_VECTORS vectors of columns of a destination. */
typedef struct Finish {
    Vector bias[FINISH_VECTORS], slopes[FINISH_VECTORS]; /* the sums start from the bias */
    int lanes[FINISH_VECTORS];                           /* the columns in each vector */
    bool clamps, leaks;
    float low, high;
    float *output;
    const float *residual;
    int64_t output_stride, residual_stride;
} Finish;

/* With AVX-512 a mask costs less than the branch that would avoid it. */
VECTOR_INLINE Vector load_lanes(const float *source, int lanes) {
    return VECTOR_ISA == ISA_AVX512 ? vector_load_partial(source, lanes)
                                    : vector_load_up_to(source, lanes);
}

VECTOR_INLINE void store_lanes(float *target, Vector x, int lanes) {
    if (VECTOR_ISA == ISA_AVX512)
        vector_store_partial(target, x, lanes);
    else
        vector_store_up_to(target, x, lanes);
}

VECTOR_INLINE void finish_begin(Finish *finish, const Destination *y, int64_t column,
                                int64_t columns) {
    static const TailHead none = {.bias = -1, .residual = -1, .slopes = -1};
    const TailHead *head = y->tail ? &y->tail->head : &none;
    for (int64_t j = 0; j < FINISH_VECTORS; j++) {
        int lanes = finish->lanes[j] =
            (int)integer_clamp(columns - j * VECTOR_LANES, 0, VECTOR_LANES);
        int64_t at = column + j * VECTOR_LANES;
        finish->bias[j] =
            head->bias < 0 ? vector_zero() : load_lanes(y->operands[head->bias].data + at, lanes);
        finish->slopes[j] = head->slopes < 0
                                ? vector_splat(head->slope)
                                : load_lanes(y->operands[head->slopes].data + at, lanes);
    }
    finish->clamps = head->clamps;
    finish->leaks = head->leaks;
    finish->low = head->low;
    finish->high = head->high;
    finish->output = y->data ? y->data + column : NULL; /* bytes go elsewhere */
    finish->output_stride = y->row_stride;
    finish->residual = head->residual < 0 ? NULL : y->operands[head->residual].data + column;
    finish->residual_stride = head->residual < 0 ? 0 : y->operands[head->residual].row_stride;
}

/* sums[i * vectors + j] belongs to row `row` + i * `row_step` and vector `first_vector` + j. */
VECTOR_INLINE void finish_tile(const Finish *finish, int64_t row, int64_t row_step, int rows,
                               int first_vector, int vectors, Vector *sums) {
    int64_t column = (int64_t)first_vector * VECTOR_LANES;
    int lanes[FINISH_VECTORS];
    UNROLLED
    for (int j = 0; j < vectors; j++)
        lanes[j] = finish->lanes[first_vector + j];
    if (finish->residual) {
        const float *residual = finish->residual + row * finish->residual_stride + column;
        UNROLLED
        for (int i = 0; i < rows; i++, residual += row_step * finish->residual_stride) {
            UNROLLED
            for (int64_t j = 0; j < vectors; j++)
                sums[i * vectors + j] += load_lanes(residual + j * VECTOR_LANES, lanes[j]);
        }
    }
    if (finish->clamps) {
        UNROLLED
        for (int i = 0; i < rows * vectors; i++)
            sums[i] = vector_clamp(sums[i], finish->low, finish->high);
    } else if (finish->leaks) {
        UNROLLED
        for (int i = 0; i < rows * vectors; i++)
            sums[i] = vector_leaky(sums[i], finish->slopes[first_vector + i % vectors]);
    }
    float *output = finish->output + row * finish->output_stride + column;
    int64_t stride = row_step * finish->output_stride;
    UNROLLED
    for (int i = 0; i < rows; i++, output += stride) {
        UNROLLED
        for (int64_t j = 0; j < vectors; j++)
            store_lanes(output + j * VECTOR_LANES, sums[i * vectors + j], lanes[j]);
    }
}

/* The rest of the tail, on what finish_tile has just stored. */
VECTOR_INLINE void finish_rest(const Destination *y, int64_t row, int64_t column, int64_t rows,
                               int64_t columns) {
    if (y->tail && y->tail->rest.count > 0)
        KERNEL(tail_kernels).run(&y->tail->rest, y, row, column, rows, columns);
}

/* The same on every `row_step`-th row. */
VECTOR_INLINE void finish_rest_spaced(const Destination *y, int64_t row, int64_t row_step,
                                      int64_t column, int64_t rows, int64_t columns) {
    if (row_step == 1) {
        finish_rest(y, row, column, rows, columns);
        return;
    }
    Matrix operands[TAIL_MAX_INPUTS];
    Destination spaced = destination_from(*y, row, row_step, column, operands);
    finish_rest(&spaced, 0, 0, rows, columns);
}
