/* Composing maps and comparing them. Results lie in the arena of the outer map, and NULL means
 * that the result is not representable. */
#pragma once

#include "index/index_map.h"

/* `map` reading through `view` wherever it read `input`. The view's input k becomes input
 * numbers[k]; with NULL, its input 0 takes the place of `input` and it may read no other. Domains
 * are intersected, and the view's zeros become accesses to INPUT_ZERO. */
IndexMap *index_map_compose(const IndexMap *map, int input, const IndexMap *view,
                            const int *numbers);

/* `view` of the output of `map`, which is the view's input 0 and the only one that it reads. */
IndexMap *index_map_view_of(const IndexMap *view, const IndexMap *map);

/* Appends accesses that together cover the points at which access `number` is read: in a view,
 * those that no earlier access takes. False if they are too many. */
bool index_map_exposed_parts(const IndexMap *map, int number, Accesses *parts);

/* The view that reads input 0, of this shape, unchanged. */
IndexMap *index_map_identity(Arena *arena, Symbols *symbols, const Shape *shape);

/* The view whose axis k is axis permutation[k] of input 0. */
IndexMap *index_map_permutation(Arena *arena, Symbols *symbols, const Shape *input,
                                const int *permutation);

/* The view that gives input 0 another shape. */
IndexMap *index_map_reshape(Arena *arena, Symbols *symbols, const Shape *input,
                            const Shape *output);

/* A copy with other parallel loops: `values` gives the map's own in terms of those of `output`. */
IndexMap *index_map_reindex(const IndexMap *map, const Shape *output, const Dim *values);

/* Whether both compute the same from the same inputs. Domains and fills count, and the other loops
 * may come in any order. */
Truth index_map_compare(const IndexMap *a, const IndexMap *b);

/* Whether two indices over the map's loops are proven to agree at every point. */
bool index_map_agree(const IndexMap *map, Dim a, Dim b);
