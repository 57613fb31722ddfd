/* Building the nodes that pick, turn and pad along one axis. */
#pragma once

#include "ops/arithmetic_parts.h"

Value *build_gather(Builder *builder, Value *value, Value *indices, int axis);

/* 0, 1, ... below an int64 scalar, or a vector of one entry. */
Value *build_counting(Builder *builder, Value *limit);

/* A vector as a tensor of this rank that runs along `axis`. */
Value *build_along(Builder *builder, Value *vector, int axis, int rank);
/* The positions along one axis of a value, shaped to broadcast along it. */
Value *build_places(Builder *builder, Value *value, int axis);

Value *build_squeeze(Builder *builder, Value *value, unsigned mask);
Value *build_flat(Builder *builder, Value *value);
Value *build_strided(Builder *builder, Value *value, int axis, int64_t begin, int64_t end,
                     int64_t step);
Value *build_flipped(Builder *builder, Value *value, int axis);

/* Pads one axis with a scalar, or with zeros if `fill` is NULL. */
Value *build_pad_axis(Builder *builder, Value *value, int axis, int64_t before, int64_t after,
                      Value *fill);

/* The same value with one axis at another position. */
Value *build_moved(Builder *builder, Value *value, int from, int to);

/* Partial pivoting: of the rows from `step` on, the one that is largest in column `step`. Its place
 * in the matrices is taken by row `step`. `stays`, which may be NULL, gets whether that is the
 * same. */
Value *build_pivot_row(Builder *builder, Value **matrices, int64_t step, Value **stays);
