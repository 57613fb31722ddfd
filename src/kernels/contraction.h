/* Shares among threads a product whose rows come in blocks, as those of matrix products and
 * convolutions do. Private to src/kernels. */
#pragma once

#include "kernels/product.h"

/* `lines` runs of a.count rows, whose starts follow one another. Those of line i go to the rows
 * of `y` from i * line_step on. */
typedef struct RowBlock {
    Rows a;
    int64_t lines, line_step;
    const PackedMatrix *packed; /* or NULL, to pack each panel of `b` as it is needed */
    Matrix b;
    Destination y;
    Matrix operands[TAIL_MAX_INPUTS];
} RowBlock;

typedef struct Contraction {
    int64_t blocks, lines, rows; /* at most so many lines in a block, and rows in a line */
    int64_t depth, columns;
    bool packed;
    bool adds;                      /* as a Product may */
    const PackedMatrix *compressed; /* the right operand, if it is of that kind */
    size_t stage_size;
    /* Describes a block. It fills in `starts`, and may keep `stage_size` bytes in `stage`. */
    void (*locate)(const void *owner, int64_t block, const float **starts, void *stage,
                   RowBlock *rows);
    const void *owner;
} Contraction;

/* How many rows a block should have at most, so that they and a panel stay in cache. */
int64_t contraction_block_rows(int64_t depth, int64_t columns);

/* The same or fewer, if the threads should share out the rows, which they do if those outweigh the
 * columns: each thread must read all of the operand that is not shared out. */
int64_t contraction_share_rows(int64_t rows, int64_t columns, int64_t limit, int threads);

/* Into how many tasks to split the panels of each block. */
int64_t contraction_parts(int64_t blocks, int64_t panels, int64_t multiply_adds, int threads);

size_t contraction_scratch_size(const Contraction *contraction, const Workers *workers);
void contraction_run(const Contraction *contraction, const Workers *workers);

/* Parts of scratch memory start on cache lines. */
static inline size_t scratch_round(size_t size) {
    return (size + CACHE_LINE - 1) & ~(size_t)(CACHE_LINE - 1);
}

/* The pool, or NULL if so few multiply-adds are done sooner than they are shared. */
static inline ThreadPool *pool_for(const Workers *workers, int64_t multiply_adds) {
    return multiply_adds < 200000 ? NULL : workers->pool;
}

/* The size of the fewest equal parts of at most about `limit`, as a multiple of `multiple`. */
static inline int64_t even_part(int64_t total, int64_t limit, int64_t multiple) {
    int64_t parts = integer_ceil_divide(total, limit);
    return parts > 1 ? integer_round_up(integer_ceil_divide(total, parts), multiple) : total;
}
