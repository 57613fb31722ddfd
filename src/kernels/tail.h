/* An element-wise formula compiled for vectors. It runs alone, or as the tail of a contraction
 * while each tile of the result is still in registers or in the nearest cache.
 *
 * Every opcode but the bitwise ones is accepted, and truth values are the floats 0 and 1.
 * (accumulator + bias + residual), then Relu, Clip or PRelu, stay in registers; SiLU, Gelu and
 * HardSwish are recognised in their usual spellings and take one step each. */
#pragma once

#include "formula/formula.h"
#include "kernels/workers.h"

enum { TAIL_MAX_INPUTS = 12 };

/* How an input varies over the rows and columns of the result. */
typedef enum TailInput {
    TAIL_ACCUMULATOR, /* the contraction's own result; at most one input, whose Matrix is unused */
    TAIL_PER_COLUMN,  /* row stride 0 and column stride 1, like a bias */
    TAIL_FULL,        /* column stride 1, like a residual */
    TAIL_ANY,         /* any strides: a scalar, one value a row, a transposed matrix */
} TailInput;

typedef struct Tail Tail;

/* `inputs` describes each input of the formula. NULL if the formula has a bitwise opcode, or too
 * many inputs or live values. The result serves every instruction set, shape and thread. */
const Tail *tail_compile(const Formula *formula, const TailInput *inputs, int input_count,
                         Arena *arena);

/* output[row * output_stride + column] = formula(operands), on the calling thread. The accumulator
 * is what `output` holds. An operand may be the output itself, but not overlap it otherwise.
 * Long rows are the fastest, so merge the axes that can be merged. */
void tail_run(const Tail *tail, Isa isa, const Matrix *operands, int64_t rows, int64_t columns,
              float *output, int64_t output_stride);

/* Where a contraction puts its result: (row, column) goes to data[row * row_stride + column].
 * Neither the contraction's inputs nor the tail's operands may overlap it. */
typedef struct Destination {
    float *data;
    int64_t row_stride;
    const Tail *tail;       /* may be NULL */
    const Matrix *operands; /* one for each of the tail's inputs */
} Destination;

/* Every `row_step`-th row of `y` from (row, column) on. `operands` has room for the tail's inputs.
 */
Destination destination_from(Destination y, int64_t row, int64_t row_step, int64_t column,
                             Matrix *operands);
