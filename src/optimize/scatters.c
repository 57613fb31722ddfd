#include "optimize/scatters.h"

#include "graph/numbers.h"
#include "ops/moving_parts.h"
#include "optimize/patch.h"

/* The indices of a node that build_scatter_as_gather may take, or NULL. */
static const Tensor *fixed_indices(const Node *node) {
    if (!node_is(node, "ScatterND") || !node_string_is(node, "reduction", "none") ||
        !type_is_static(&node_input(node, 0)->type) || !type_is_static(&node_input(node, 2)->type))
        return NULL;
    const Tensor *indices = node_tensor(node, 1);
    return indices && !indices->missing && tensor_count(indices) ? indices : NULL;
}

static int index_depth(const Tensor *indices) {
    return (int)indices->dims[indices->rank - 1];
}

static int64_t count_rows(const Node *node, const Tensor *indices) {
    return shape_product(node_input_shape(node, 0), 0, index_depth(indices)).constant;
}

/* The row that an update overwrites, or -1 if an index is out of range. */
static int64_t row_of(const Tensor *indices, int64_t update, const Shape *shape) {
    int64_t row = 0;
    for (int axis = 0, depth = index_depth(indices); axis < depth; axis++) {
        int64_t size = shape->dims[axis].constant;
        int64_t index = tensor_integer(indices, update * depth + axis);
        if (index < -size || index >= size)
            return -1;
        row = row * size + (index < 0 ? index + size : index);
    }
    return row;
}

static Value *build_rows(Builder *builder, Value *value, int64_t count, Value *row_sizes) {
    return build_reshape(builder, value, VALUES(build_integers(builder, &count, 1), row_sizes));
}

Value *build_scatter_as_gather(Builder *builder, const Node *node) {
    const Tensor *indices = fixed_indices(node);
    if (!indices)
        return NULL;
    Value *data = node_input(node, 0);
    const Shape *shape = &data->type.shape;
    int64_t row_count = count_rows(node, indices);
    int64_t update_count = tensor_count(indices) / index_depth(indices);
    /* The updates come first among the sources, and then the rows of the data. */
    Tensor *table = tensor_reserve(builder_arena(builder), ELEMENT_INT64, &row_count, 1);
    int64_t *sources = table->data;
    for (int64_t row = 0; row < row_count; row++)
        sources[row] = update_count + row;
    int64_t kept_count = row_count;
    for (int64_t update = 0; update < update_count; update++) {
        int64_t row = row_of(indices, update, shape);
        if (row < 0)
            return NULL;
        kept_count -= sources[row] >= update_count;
        sources[row] = update;
    }
    Value *row_sizes = build_sizes(builder, data, index_depth(indices), shape->rank);
    Value *rows = build_rows(builder, node_input(node, 2), update_count, row_sizes);
    if (kept_count)
        rows =
            build_concat(builder, VALUES(rows, build_rows(builder, data, row_count, row_sizes)), 0);
    return build_reshape(builder, build_gather(builder, rows, build_constant(builder, table), 0),
                         VALUES(build_sizes(builder, data, 0, shape->rank)));
}

static void scatter_to_gather(Patch *patch, Node *node) {
    const Tensor *indices = fixed_indices(node);
    if (!indices || tensor_count(indices) / index_depth(indices) < count_rows(node, indices))
        return;
    Value *gathered = build_scatter_as_gather(&patch->builder, node);
    if (gathered)
        patch_replace(patch, node->outputs[0], gathered);
}

const Rule scatter_rules[] = {
    {"drop-full-scatter", "Replaces a ScatterND that overwrites every row by its updates",
     scatter_to_gather, RULE_ANY_COST, NULL},
    {0},
};
