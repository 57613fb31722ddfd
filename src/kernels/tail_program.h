/* What a formula is compiled to. Private to src/kernels. */
#pragma once

#include "kernels/tail.h"

/* With operands x, y and z, and constants k. */
typedef enum TailOperation {
    TAIL_OPCODE,       /* one opcode of the formula */
    TAIL_CONSTANT,     /* k0 */
    TAIL_LOAD,         /* an input of any strides */
    TAIL_COPY,         /* x */
    TAIL_AFFINE,       /* k0 x + k1 */
    TAIL_CLAMP,        /* x, held between k0 and k1 */
    TAIL_MULTIPLY_ADD, /* x y + z */
    TAIL_POWER,        /* x to the power k0, a small whole number */
    TAIL_ROOT,         /* x to the power k0, between -2 and 2 and not whole */
    TAIL_LEAKY,        /* x < 0 ? x y : x */
    TAIL_SILU,         /* x sigmoid(k0 y) */
    TAIL_GELU,         /* x (1 + erf(x / sqrt 2)) / 2 */
    TAIL_HARD_SWISH,   /* x clamp(k0 x + k1, k2, k3) */
} TailOperation;

/* A value is in a place: an input, the output, or one of a few temporary blocks. */
enum {
    TAIL_TEMPORARIES = 16,
    TAIL_OUTPUT_PLACE = TAIL_MAX_INPUTS,
    TAIL_FIRST_TEMPORARY,
    TAIL_PLACES = TAIL_FIRST_TEMPORARY + TAIL_TEMPORARIES,
};

typedef struct TailInstruction {
    TailOperation operation;
    FormulaOpcode opcode;
    int operand_count;
    int operands[3], target; /* places */
    float constants[4];
} TailInstruction;

typedef LIST(TailInstruction) TailProgram;

/* What a contraction does in registers, in this order. An absent input is -1. */
typedef struct TailHead {
    int bias, residual;
    bool clamps, leaks;
    float low, high;
    int slopes;  /* a leak has a slope for each column, */
    float slope; /* or one for all */
} TailHead;

struct Tail {
    int input_count, accumulator;
    TailProgram whole;
    TailHead head;
    TailProgram rest; /* takes the head's result as its accumulator */
};

/* The instructions for `formula`, in order and with common patterns taken as one. Their places
 * are not yet shared: instruction i has target TAIL_FIRST_TEMPORARY + i, and the last gives the
 * result. */
TailProgram tail_select(const Formula *formula, const TailInput *inputs, Arena *arena);

typedef struct TailKernels {
    /* On the rows and columns of `y` that start at (row, column). */
    void (*run)(const TailProgram *program, const Destination *y, int64_t row, int64_t column,
                int64_t rows, int64_t columns);
} TailKernels;

KERNEL_DECLARE(TailKernels, tail_kernels);
