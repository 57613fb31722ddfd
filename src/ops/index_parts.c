#include "ops/index_parts.h"

Access *index_across(IndexMap *map, const Node *node, int input, unsigned mask, LoopKind kind) {
    if (!node_input(node, input))
        return NULL;
    const Shape *shape = node_input_shape(node, input);
    Access *access = index_map_add_access(map, input, shape);
    for (int axis = 0, loop = 0; axis < shape->rank; axis++) {
        bool spanned = mask >> axis & 1;
        access->index[axis] = spanned ? index_map_add_loop(map, kind, shape->dims[axis])
                                      : index_map_variable(map, loop);
        loop += !spanned || map->rank == shape->rank;
    }
    return access;
}

void index_whole(IndexMap *map, const Node *node, int input) {
    index_across(map, node, input, ~0U, LOOP_WHOLE);
}

void index_per_channel(IndexMap *map, const Node *node, int input) {
    if (!node_input(node, input))
        return;
    Access *access = index_map_add_access(map, input, node_input_shape(node, input));
    for (int axis = 0; axis < access->shape.rank && axis + 1 < map->rank; axis++)
        access->index[axis] = index_map_variable(map, axis + 1);
}

void index_if_given(IndexMap *map, const Node *node, int input) {
    if (node_input(node, input))
        index_map_add_broadcast(map, input, node_input_shape(node, input));
}

bool index_like_input(const Node *node, int output, IndexMap *map) {
    index_if_given(map, node, 0);
    return output == 0;
}

bool index_broadcast_inputs(const Node *node, int output, IndexMap *map) {
    for (int input = 0; input < node->input_count; input++)
        index_if_given(map, node, input);
    return output == 0;
}

bool index_whole_axis(const Node *node, int output, IndexMap *map) {
    (void)output;
    index_across(map, node, 0, 1U << node_axis(node, "axis", map->rank), LOOP_WHOLE);
    return true;
}
