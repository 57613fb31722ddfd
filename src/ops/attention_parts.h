/* The steps that the attention operators are built from. Unless a comment says otherwise, values
 * are [batch, heads, sequence, size] and scores [batch, heads, queries, keys]. */
#pragma once

#include "ops/arithmetic_parts.h"

/* From [batch, sequence, heads * size], and back. A value of rank 4 is already split. */
Value *build_split_heads(Builder *builder, Value *value, int64_t heads);
Value *build_merge_heads(Builder *builder, Value *value);

/* Splits a value of rank 3 into as many heads as an int64 vector of one entry says. */
Value *build_split_into(Builder *builder, Value *value, Value *count);

/* `past` followed by `value` along the sequence, or `value` if there is no past. */
Value *build_after_past(Builder *builder, Value *past, Value *value);

/* Query times key, in at least 32 bits, times the node's `scale` or else 1 / sqrt(size). Here and
 * in build_weighted_values, each head of the key serves a group of consecutive query heads. */
Value *build_scores(Builder *builder, const Node *node, Value *query, Value *key);
Value *build_weighted_values(Builder *builder, Value *weights, Value *value);

/* Applies the node's `softcap`, if it has one. */
Value *build_soft_cap(Builder *builder, const Node *node, Value *scores);

/* Adds a bias, or sets to -inf the scores where a bool mask is false. `mask` may be NULL. */
Value *build_masked(Builder *builder, Value *scores, Value *mask);

/* Masks the keys more than `left` before or `right` after a query, whose place among the keys is
 * its own plus `offset`: an int64 vector with one entry, or one for each batch. -1 means no limit.
 */
Value *build_windowed(Builder *builder, Value *scores, Value *offset, int64_t left, int64_t right);

/* True for the keys before each batch's length, as [batch, 1, 1, keys]. */
Value *build_keys_before(Builder *builder, Value *scores, Value *lengths);

/* Turns the leading pairs of each vector by the angles whose cosines and sines are given as
 * [batch, sequence, pairs]. A pair is two neighbours if `interleaved`, else lies `pairs` apart. */
Value *build_rotation(Builder *builder, Value *value, Value *cosines, Value *sines,
                      bool interleaved);
