/* Copies and element-wise formulas over a nest of loops, in which each operand has any strides. */
#pragma once

#include "kernels/tail.h"

/* Operand 0 is the one that is written. */
enum { NEST_OPERANDS = 1 + TAIL_MAX_INPUTS };

typedef struct NestLoop {
    int64_t size;
    int64_t strides[NEST_OPERANDS];
    const int64_t *table; /* if set, the offsets of operand 1, in place of its stride */
} NestLoop;

/* The outermost loop comes first. No size is 0. */
typedef struct Nest {
    int count, operand_count;
    NestLoop *loops;
} Nest;

/* Drops loops of size 1, sorts the rest by operand 0's strides, and merges what can be merged. */
void nest_simplify(Nest *nest);

/* The loop at `depth` from the innermost, or one of size 1 if there are not so many. */
const NestLoop *nest_inner(const Nest *nest, int depth);

int64_t nest_size(const Nest *nest);

/* Adds each operand's offset at a row: a point of all loops but the innermost. */
void nest_locate_row(const Nest *nest, int64_t row, int64_t *offsets);

/* Reorders a simplified copy so that its two innermost loops are contiguous on either side. */
void nest_order_for_copy(Nest *nest);

/* Items have 1, 2, 4, 8 or 16 bytes and any alignment. */
void nest_copy(const Nest *nest, size_t item_size, const void *source, void *target,
               const Workers *workers);

/* Input i of the tail is operand i + 1. The target's innermost stride is 1. */
void nest_compute(const Nest *nest, const Tail *tail, const float *const *inputs, float *target,
                  const Workers *workers);
