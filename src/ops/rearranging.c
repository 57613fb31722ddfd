/* Views that reorder or repeat all of one input. */
#include "ops/element_opsets.h"
#include "ops/operands.h"

static int64_t transposed_axis(const Node *node, int axis) {
    const Attribute *perm = node_attribute(node, "perm");
    return perm ? perm->integers[axis] : node_input_shape(node, 0)->rank - 1 - axis;
}

static bool transpose_infer(Inference *inference, const Node *node) {
    const Type *input = &node_input(node, 0)->type;
    const Attribute *perm = node_attribute(node, "perm");
    Shape shape = {.rank = input->shape.rank};
    bool valid = !perm || perm->count == shape.rank;
    unsigned seen = 0;
    for (int axis = 0; axis < shape.rank && valid; axis++) {
        int64_t source = transposed_axis(node, axis);
        valid = source >= 0 && source < shape.rank && !(seen >> source & 1);
        if (valid) {
            seen |= 1U << source;
            shape.dims[axis] = input->shape.dims[source];
        }
    }
    if (!valid)
        return infer_fail(inference, "perm is no permutation of the axes of %s",
                          shape_text(&input->shape, inference->arena));
    return infer_output(inference, 0, input->element, &shape);
}

/* y[i0, ..., in] = x[j] where j[perm[k]] = ik */
static bool transpose_index(const Node *node, int output, IndexMap *map) {
    (void)output;
    Access *access = index_map_add_access(map, 0, node_input_shape(node, 0));
    for (int axis = 0; axis < map->rank; axis++)
        access->index[transposed_axis(node, axis)] = index_map_variable(map, axis);
    return true;
}

static bool expand_infer(Inference *inference, const Node *node) {
    const Type *input = &node_input(node, 0)->type;
    Shape shape;
    if (!infer_shape_input(inference, 1, &shape))
        return false;
    return (shape.rank == RANK_UNKNOWN || infer_broadcast(inference, &shape, &input->shape)) &&
           infer_output(inference, 0, input->element, &shape);
}

static bool expand_index(const Node *node, int output, IndexMap *map) {
    (void)output;
    index_map_add_broadcast(map, 0, node_input_shape(node, 0));
    return true;
}

static bool tile_infer(Inference *inference, const Node *node) {
    const Type *input = &node_input(node, 0)->type;
    Shape shape;
    if (!infer_count(inference, 1, dim_of(input->shape.rank)) ||
        !infer_shape_input(inference, 1, &shape))
        return false;
    if (shape.rank == RANK_UNKNOWN)
        shape = shape_fresh(inference->symbols, input->shape.rank);
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = dim_multiply(shape.dims[axis], input->shape.dims[axis]);
    return infer_output(inference, 0, input->element, &shape);
}

/* y[i] = x[i % size] */
static bool tile_index(const Node *node, int output, IndexMap *map) {
    (void)output;
    Access *access = index_map_add_access(map, 0, node_input_shape(node, 0));
    for (int axis = 0; axis < map->rank; axis++)
        access->index[axis] = dim_modulo(index_map_variable(map, axis), access->shape.dims[axis]);
    return true;
}

static bool divide_axis(Inference *inference, Shape *shape, int axis, Dim divisor) {
    Dim size = shape->dims[axis];
    if (dim_compare_equal(dim_modulo(size, divisor), dim_of(0)) == TRUTH_NO)
        return infer_fail(inference, "axis %d has size %s, which is no multiple of %s", axis,
                          dim_text(size, inference->arena), dim_text(divisor, inference->arena));
    shape->dims[axis] = dim_floor_divide(size, divisor);
    return true;
}

static bool blocks_infer(Inference *inference, const Node *node) {
    Dim block = dim_of(node_int(node, "blocksize"));
    Dim area = dim_multiply(block, block);
    Shape shape = *node_input_shape(node, 0);
    if (!infer_rank(inference, 0, 4, 4))
        return false;
    if (block.constant < 1 || area.constant > MAX_ELEMENTS)
        return infer_fail(inference, "blocksize is out of range");
    bool to_space = node_is(node, "DepthToSpace");
    for (int axis = 1; axis < 4; axis++) {
        Dim factor = axis == 1 ? area : block;
        if ((axis == 1) != to_space)
            shape.dims[axis] = dim_multiply(shape.dims[axis], factor);
        else if (!divide_axis(inference, &shape, axis, factor))
            return false;
    }
    return infer_output(inference, 0, node_input(node, 0)->type.element, &shape);
}

/* y[n, c, b*h + i, b*w + j] = x[n, (i*b + j)*C + c, h, w], or x[n, (c*b + i)*b + j, h, w] */
static bool depth_to_space_index(const Node *node, int output, IndexMap *map) {
    (void)output;
    Dim block = dim_of(node_int(node, "blocksize"));
    Dim at[MAX_LOOPS];
    index_map_variables(map, at);
    Dim within = dim_add(dim_multiply(dim_modulo(at[2], block), block), dim_modulo(at[3], block));
    Access *access = index_map_add_access(map, 0, node_input_shape(node, 0));
    access->index[0] = at[0];
    access->index[1] = node_string_is(node, "mode", "DCR")
                           ? dim_add(dim_multiply(within, map->loops.items[1].extent), at[1])
                           : dim_add(dim_multiply(at[1], dim_multiply(block, block)), within);
    access->index[2] = dim_floor_divide(at[2], block);
    access->index[3] = dim_floor_divide(at[3], block);
    return true;
}

/* The inverse of DepthToSpace in the same mode. */
static bool space_to_depth_index(const Node *node, int output, IndexMap *map) {
    (void)output;
    Dim block = dim_of(node_int(node, "blocksize"));
    Dim at[MAX_LOOPS];
    index_map_variables(map, at);
    Access *access = index_map_add_access(map, 0, node_input_shape(node, 0));
    bool depth_first = node_string_is(node, "mode", "DCR");
    Dim inner = depth_first ? access->shape.dims[1] : dim_multiply(block, block);
    Dim quotient = dim_floor_divide(at[1], inner);
    Dim remainder = dim_modulo(at[1], inner);
    Dim within = depth_first ? quotient : remainder;
    access->index[0] = at[0];
    access->index[1] = depth_first ? remainder : quotient;
    access->index[2] = dim_add(dim_multiply(at[2], block), dim_floor_divide(within, block));
    access->index[3] = dim_add(dim_multiply(at[3], block), dim_modulo(within, block));
    return true;
}

#define BLOCK_SPECS(first_opset_with_mode)                                                         \
    SPECS({"blocksize", .type = ATTRIBUTE_INT, .required = true},                                  \
          {"mode", .type = ATTRIBUTE_STRING, .string = "DCR", .choices = "DCR|CRD",                \
           .since = (first_opset_with_mode)})

const Operator rearranging_operators[] = {
    {
        .name = "Transpose",
        .kind = OPERATOR_VIEW,
        .inputs = "A",
        .attributes = SPECS({"perm", .type = ATTRIBUTE_INTS}),
        .infer = transpose_infer,
        .index = transpose_index,
        .oldest_opset = oldest_for_small_floats,
    },
    {
        .name = "Expand",
        .since = 8,
        .kind = OPERATOR_VIEW,
        .inputs = "AI",
        .infer = expand_infer,
        .index = expand_index,
        .oldest_opset = oldest_for_wide_elements,
    },
    {
        .name = "Tile",
        .since = 6,
        .kind = OPERATOR_VIEW,
        .inputs = "AI",
        .infer = tile_infer,
        .index = tile_index,
        .oldest_opset = oldest_for_wide_elements,
    },
    {
        .name = "DepthToSpace",
        .kind = OPERATOR_VIEW,
        .inputs = "A",
        .attributes = BLOCK_SPECS(11),
        .infer = blocks_infer,
        .index = depth_to_space_index,
        .oldest_opset = oldest_for_wide_elements,
    },
    {
        .name = "SpaceToDepth",
        .kind = OPERATOR_VIEW,
        .inputs = "A",
        .attributes = BLOCK_SPECS(28),
        .infer = blocks_infer,
        .index = space_to_depth_index,
        .oldest_opset = oldest_for_wide_elements,
    },
    {0},
};
