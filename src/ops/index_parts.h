/* The accesses that the index maps of several families share. An omitted input gets none. */
#pragma once

#include "ops/operands.h"

/* Adds an access that spans the axes in `mask` with new loops, and follows the output on the
 * others. The output has the input's rank, or else lacks just those axes. NULL if it adds none. */
Access *index_across(IndexMap *map, const Node *node, int input, unsigned mask, LoopKind kind);
/* Adds an access to all of the input. */
void index_whole(IndexMap *map, const Node *node, int input);
/* Adds an access whose axes follow those of the output from axis 1 on. */
void index_per_channel(IndexMap *map, const Node *node, int input);
/* Adds an access that broadcasts the input against the output. */
void index_if_given(IndexMap *map, const Node *node, int input);

/* `index` hooks: each element needs the same one of input 0, or of every input. */
bool index_like_input(const Node *node, int output, IndexMap *map);
bool index_broadcast_inputs(const Node *node, int output, IndexMap *map);
/* One for every output that needs input 0 whole along its "axis". */
bool index_whole_axis(const Node *node, int output, IndexMap *map);
