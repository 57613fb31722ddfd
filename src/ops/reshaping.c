/* Views in which every element keeps its row-major position. */
#include "graph/evaluation.h"
#include "ops/element_opsets.h"
#include "ops/operands.h"

static bool reshape_index(const Node *node, int output, IndexMap *map) {
    (void)output;
    index_map_add_reshape(map, 0, node_input_shape(node, 0));
    return true;
}

/* The result shares the input's data, so reshaping a weight copies nothing. */
static bool reshape_evaluate(Evaluation *evaluation, const Node *node) {
    const Shape *shape = &node->outputs[0]->type.shape;
    Tensor *result = ARENA_COPY(evaluation->results, Tensor, node_tensor(node, 0), 1);
    result->origin = NULL;
    if (result->container == CONTAINER_TENSOR)
        result->rank = shape->rank;
    for (int axis = 0; axis < shape->rank; axis++)
        result->dims[axis] = shape->dims[axis].constant;
    return evaluation_share(evaluation, node, 0, result);
}

static bool fail_reshape(Inference *inference, const Shape *input, const Contents *target) {
    Shape asked = {0};
    for (int axis = 0; axis < target->count; axis++)
        shape_append(&asked, target->items[axis]);
    return infer_fail(inference, "cannot reshape %s to %s", shape_text(input, inference->arena),
                      shape_text(&asked, inference->arena));
}

static bool reshape_infer(Inference *inference, const Node *node) {
    const Type *input = &node_input(node, 0)->type;
    Contents target = value_contents(node_input(node, 1));
    if (!infer_rank(inference, 1, 0, 1))
        return false;
    if (target.count < 0)
        return infer_output(inference, 0, input->element, NULL);
    if (target.count > MAX_RANK)
        return infer_fail(inference, "the rank is past the limit of %d", MAX_RANK);
    bool ranked = input->shape.rank != RANK_UNKNOWN;
    Shape source = ranked ? input->shape : shape_fresh(inference->symbols, MAX_RANK);
    Shape shape = {.rank = target.count};
    Shape uncopied = source; /* a copied size cancels, so a 0 among them leaves -1 defined */
    Dim named = dim_of(1);
    int inferred = -1;
    for (int axis = 0; axis < shape.rank; axis++) {
        Dim entry = target.items[axis];
        bool copies = dim_is(entry, 0) && !node_int(node, "allowzero");
        if (dim_is(entry, -1) && inferred < 0) {
            inferred = axis;
        } else if (copies && axis < source.rank) {
            shape.dims[axis] = source.dims[axis];
            uncopied.dims[axis] = dim_of(1);
        } else if (copies || (dim_is_constant(entry) && entry.constant < 0)) {
            return fail_reshape(inference, &input->shape, &target);
        } else {
            shape.dims[axis] = infer_size(inference, entry);
            named = dim_multiply(named, shape.dims[axis]);
        }
    }
    if (inferred >= 0)
        shape.dims[inferred] = ranked ? dim_floor_divide(shape_count(&uncopied), named)
                                      : dim_fresh_size(inference->symbols);
    if ((inferred >= 0 && dim_is(named, 0)) ||
        (ranked && dim_compare_equal(shape_count(&source), shape_count(&shape)) == TRUTH_NO))
        return fail_reshape(inference, &input->shape, &target);
    return infer_output(inference, 0, input->element, &shape);
}

static bool flatten_infer(Inference *inference, const Node *node) {
    const Shape *input = node_input_shape(node, 0);
    int axis = input->rank;
    if (node_int(node, "axis") != axis &&
        !infer_axis(inference, node_int(node, "axis"), input->rank, &axis))
        return false;
    Shape shape = {2, {shape_product(input, 0, axis), shape_product(input, axis, input->rank)}};
    return infer_output(inference, 0, node_input(node, 0)->type.element, &shape);
}

static int flatten_oldest_opset(const Node *node) {
    if (oldest_for_small_floats(node))
        return oldest_for_small_floats(node);
    if (node_int(node, "axis") < 0)
        return 11;
    return element_is(node_input(node, 0)->type.element, CLASS_REAL) ? 1 : 9;
}

/* With axes that are known only at run time, the rank still changes by their number. */
static bool infer_rank_change(Inference *inference, const Node *node, int sign) {
    const Type *input = &node_input(node, 0)->type;
    int count = value_contents(node_input(node, 1)).count;
    int rank = input->shape.rank + sign * count;
    if (count <= 0 || rank < 0 || rank > MAX_RANK)
        return infer_output(inference, 0, input->element, NULL);
    Shape shape = shape_fresh(inference->symbols, rank);
    return infer_output(inference, 0, input->element, &shape);
}

static bool squeeze_infer(Inference *inference, const Node *node) {
    const Type *input = &node_input(node, 0)->type;
    Axes axes = {0};
    if (node_input(node, 1) && !node_tensor(node, 1))
        return infer_rank_change(inference, node, -1);
    if (node_input(node, 1) &&
        !axes_read(node_tensor(node, 1), input->shape.rank, &axes, inference->error))
        return false;
    Shape shape = {0};
    for (int axis = 0; axis < input->shape.rank; axis++) {
        Dim size = input->shape.dims[axis];
        Truth is_one = dim_compare_equal(size, dim_of(1));
        bool listed = axes.mask >> axis & 1;
        if (listed && is_one == TRUTH_NO)
            return infer_fail(inference, "cannot squeeze axis %d of %s", axis,
                              shape_text(&input->shape, inference->arena));
        if (!axes.count && is_one == TRUTH_UNKNOWN)
            return infer_output(inference, 0, input->element, NULL);
        if (axes.count ? !listed : is_one == TRUTH_NO)
            shape_append(&shape, size);
    }
    return infer_output(inference, 0, input->element, &shape);
}

static bool unsqueeze_infer(Inference *inference, const Node *node) {
    const Type *input = &node_input(node, 0)->type;
    const Tensor *listed = node_tensor(node, 1);
    if (!listed)
        return infer_rank_change(inference, node, 1);
    int64_t rank = integer_min(input->shape.rank + tensor_count(listed), MAX_RANK + 1);
    Axes axes;
    if (!axes_read(listed, (int)rank, &axes, inference->error))
        return false;
    Shape shape = {0};
    for (int axis = 0, source = 0; axis < rank; axis++)
        shape_append(&shape, axes.mask >> axis & 1 ? dim_of(1) : input->shape.dims[source++]);
    return infer_output(inference, 0, input->element, &shape);
}

static int identity_oldest_opset(const Node *node) {
    Container container = node_input(node, 0)->type.container;
    return container == CONTAINER_OPTIONAL ? 16 : container == CONTAINER_SEQUENCE ? 14 : 0;
}

#define RESHAPING(extra_flags)                                                                     \
    .kind = OPERATOR_VIEW, .flags = OPERATOR_SHARES | (extra_flags), .index = reshape_index,       \
    .evaluate = reshape_evaluate

const Operator reshaping_operators[] = {
    {.name = "Identity",
     .inputs = "V",
     .infer = infer_like_input,
     RESHAPING(OPERATOR_UNRANKED),
     .oldest_opset = identity_oldest_opset},
    {
        .name = "Reshape",
        .since = 5,
        .inputs = "AI",
        .attributes = SPECS({"allowzero", .type = ATTRIBUTE_INT, .since = 14}),
        .infer = reshape_infer,
        RESHAPING(OPERATOR_UNRANKED),
    },
    {
        .name = "Flatten",
        .inputs = "A",
        .attributes = SPECS({"axis", .type = ATTRIBUTE_INT, .number = 1}),
        .infer = flatten_infer,
        .oldest_opset = flatten_oldest_opset,
        RESHAPING(0),
    },
    {
        .name = "Squeeze",
        .inputs = "Ai",
        .attributes = SPECS({"axes", .type = ATTRIBUTE_INTS, .input = 1, .until = 13}),
        .infer = squeeze_infer,
        .oldest_opset = oldest_for_small_floats,
        RESHAPING(0),
    },
    {
        .name = "Unsqueeze",
        .inputs = "AI",
        .attributes =
            SPECS({"axes", .type = ATTRIBUTE_INTS, .required = true, .input = 1, .until = 13}),
        .infer = unsqueeze_infer,
        .oldest_opset = oldest_for_small_floats,
        RESHAPING(0),
    },
    {0},
};
