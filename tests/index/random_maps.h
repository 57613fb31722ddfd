/* Seeded random maps, each beside what plain loops over its definition say that it reads. */
#pragma once

#include "base/random.h"
#include "index/index_map.h"

/* A view of input 0, which starts as the identity and is followed by more views one at a time. */
typedef struct Chain {
    Arena *arena;
    Symbols *symbols;
    Random *random;
    IndexMap *map;
    int64_t sizes[3]; /* the values of the symbols A, B and C */
    int64_t *sources; /* for each output element its position in the input, or -1 for a zero */
} Chain;

typedef enum ViewKind {
    VIEW_RESHAPE,
    VIEW_TRANSPOSE,
    VIEW_SLICE,
    VIEW_EXPAND,
    VIEW_PAD,
    VIEW_GATHER,
    VIEW_ROLL,
    VIEW_KIND_COUNT,
} ViewKind;

/* Some sizes are 0 or 1, and if `symbolic` some are symbols. */
Chain chain_start(Random *random, bool symbolic, Arena *arena);

/* Returns the view that it added. */
IndexMap *chain_extend(Chain *chain, ViewKind kind);

/* A chain of up to four views of any kind. */
Chain chain_random(Random *random, bool symbolic, Arena *arena);

int64_t chain_value(const Chain *chain, Dim dim);

/* A sliding window over `input` with stride, dilation and padding, forward or transposed. */
IndexMap *random_window(Random *random, Symbols *symbols, const Shape *input, Arena *arena);

/* The index of element number `position` of a constant shape. */
void unravel(int64_t position, const Shape *shape, int64_t *index);

/* The position that the access reads at a point of a constant map, or -1 outside its domain. */
int64_t read_at(const Access *access, const int64_t *point);

/* The map with the chain's sizes in place of its symbols. */
IndexMap *chain_bound_map(const Chain *chain);
