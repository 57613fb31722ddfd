/* What a core sees of a tile: a nest of loops, and how each indexes each operand. It holds no
 * pointer, and is zeroed before it is filled, so that its bytes can key a table. */
#pragma once

#include "schedule/core.h"

enum { MAX_NEST_LOOPS = 16, MAX_WINDOWS = 4 };

/* An axis indexed by stride * position + dilation * tap, with no factor common to the two. */
typedef struct NestWindow {
    int position, tap; /* loops */
    int64_t stride, dilation;
    int64_t limit; /* the size of the axis, without padding */
} NestWindow;

typedef struct NestOperand {
    int bits;       /* 0 for an input that the layer lacks */
    unsigned plain; /* a bit for each loop that indexes it outside a window */
    int window_count;
    NestWindow windows[MAX_WINDOWS];
} NestOperand;

typedef struct Nest {
    int count;
    int partial_bits; /* of the output while a reduction is under way */
    int64_t sizes[MAX_NEST_LOOPS];
    NestOperand operands[OPERAND_COUNT];
} Nest;

/* The loops that index the operand in any way. */
unsigned nest_operand_loops(const NestOperand *operand);

/* How many elements the operand has where each loop runs `counts` times. */
double nest_footprint(const NestOperand *operand, const double *counts);

/* How many points the nest has: its multiply-adds. */
double nest_work(const Nest *nest);
