/* Operators that place elements by position: OneHot, Trilu, EyeLike, ReverseSequence and
 * CenterCropPad. */
#include "ops/element_opsets.h"
#include "ops/evaluation_parts.h"
#include "ops/index_parts.h"
#include "ops/inference_parts.h"

static bool one_hot_infer(Inference *inference, const Node *node) {
    const Shape *indices = node_input_shape(node, 0);
    int axis = 0;
    Dim depth;
    if (!infer_axis(inference, node_int(node, "axis"), indices->rank + 1, &axis) ||
        !infer_scalar_size(inference, 1, &depth) || !infer_count(inference, 2, dim_of(2)))
        return false;
    Shape shape = shape_insert(indices, axis, depth);
    return infer_output(inference, 0, node_element(node, 2), &shape);
}

static bool one_hot_index(const Node *node, int output, IndexMap *map) {
    (void)output;
    int hot = node_axis(node, "axis", map->rank);
    Access *indices = index_map_add_access(map, 0, node_input_shape(node, 0));
    for (int axis = 0; axis < map->rank - 1; axis++)
        indices->index[axis] = index_map_variable(map, axis + (axis >= hot));
    index_across(map, node, 2, ~0U, LOOP_DATA);
    return true;
}

static bool one_hot_evaluate(Evaluation *evaluation, const Node *node) {
    Tensor *y = evaluation->outputs[0];
    const Tensor *values = node_tensor(node, 2);
    int axis = node_axis(node, "axis", y->rank);
    int64_t count = tensor_count(y), depth = y->dims[axis], inner = slices_along(y, axis).inner;
    tensor_fill(y, values);
    const int64_t *indices = tensor_integers(node_tensor(node, 0), evaluation->scratch);
    for (int64_t i = 0; i * depth < count; i++)
        if (indices[i] >= -depth && indices[i] < depth)
            tensor_move(y,
                        (i / inner * depth + integer_modulo(indices[i], depth)) * inner + i % inner,
                        values, 1, 1);
    return true;
}

static bool triangle_infer(Inference *inference, const Node *node) {
    return infer_rank(inference, 0, 2, MAX_RANK) && infer_count(inference, 1, dim_of(1)) &&
           infer_like_input(inference, node);
}

static int64_t diagonal(const Node *node) {
    return integer_clamp(input_integer(node, 1, 0), -MAX_ELEMENTS, MAX_ELEMENTS);
}

/* y[i, j] = x[i, j] where j - i >= k for the upper triangle, or <= k for the lower */
static bool triangle_index(const Node *node, int output, IndexMap *map) {
    (void)output;
    Access *x = index_across(map, node, 0, 0, LOOP_WHOLE);
    if (node_input(node, 1) && !node_tensor(node, 1)) {
        index_whole(map, node, 1);
        return true;
    }
    int last = map->rank - 1;
    Dim above = dim_offset(dim_subtract(x->index[last], x->index[last - 1]), -diagonal(node));
    Dim limit = dim_offset(dim_add(x->shape.dims[last], x->shape.dims[last - 1]),
                           integer_max(diagonal(node), -diagonal(node)));
    access_require(map, x, node_int(node, "upper") ? above : dim_scale(above, -1), limit);
    return true;
}

static bool triangle_evaluate(Evaluation *evaluation, const Node *node) {
    Tensor *y = evaluation->outputs[0];
    int64_t rows = y->dims[y->rank - 2], columns = y->dims[y->rank - 1], k = diagonal(node);
    bool upper = node_int(node, "upper");
    for (int64_t row = 0, count = tensor_count(y); row * columns < count; row++) {
        int64_t edge = integer_clamp(row % rows + k + !upper, 0, columns);
        int64_t start = row * columns + (upper ? edge : 0);
        tensor_move(y, start, node_tensor(node, 0), start, upper ? columns - edge : edge);
    }
    return true;
}

static bool eye_infer(Inference *inference, const Node *node) {
    ElementType element;
    return infer_rank(inference, 0, 2, 2) &&
           infer_element(inference, "dtype", node_element(node, 0), CLASS_NUMBER | CLASS_BOOL,
                         &element) &&
           infer_output(inference, 0, element, node_input_shape(node, 0));
}

static bool eye_evaluate(Evaluation *evaluation, const Node *node) {
    Tensor *y = evaluation->outputs[0];
    int64_t k = integer_clamp(node_int(node, "k"), -MAX_ELEMENTS, MAX_ELEMENTS);
    for (int64_t row = integer_max(-k, 0); row < y->dims[0] && row + k < y->dims[1]; row++)
        tensor_set_real(y, row * y->dims[1] + row + k, 1);
    return true;
}

static bool reverse_infer(Inference *inference, const Node *node) {
    int64_t batch = node_int(node, "batch_axis");
    if ((batch != 0 && batch != 1) || node_int(node, "time_axis") != 1 - batch)
        return infer_fail(inference, "batch_axis and time_axis must be 0 and 1, in either order");
    return infer_rank(inference, 0, 2, MAX_RANK) &&
           infer_input_shape(inference, 1, SHAPE(input_dim(node, 0, (int)batch)),
                             "sequence_lens") &&
           infer_like_input(inference, node);
}

static bool reverse_index(const Node *node, int output, IndexMap *map) {
    (void)output;
    int time = (int)node_int(node, "time_axis");
    index_across(map, node, 0, 1U << time, LOOP_DATA);
    index_map_add_access(map, 1, node_input_shape(node, 1))->index[0] =
        index_map_variable(map, !time);
    return true;
}

static bool reverse_evaluate(Evaluation *evaluation, const Node *node) {
    Tensor *y = evaluation->outputs[0];
    int time = (int)node_int(node, "time_axis");
    int64_t inner = tensor_product(y, 2, y->rank), strides[] = {y->dims[1] * inner, inner};
    for (int64_t sequence = 0; sequence < y->dims[!time]; sequence++) {
        int64_t length = tensor_integer(node_tensor(node, 1), sequence);
        int64_t base = sequence * strides[!time];
        if (length < 0 || length > y->dims[time])
            return evaluation_fail(evaluation, "sequence length %lld is outside [0, %lld]",
                                   (long long)length, (long long)y->dims[time]);
        for (int64_t step = 0; inner && step < y->dims[time]; step++)
            tensor_move(y, base + step * strides[time], node_tensor(node, 0),
                        base + (step < length ? length - 1 - step : step) * strides[time], inner);
    }
    return true;
}

static bool crop_infer(Inference *inference, const Node *node) {
    Shape shape = *node_input_shape(node, 0);
    Axes axes;
    if (!axes_from_attribute(node, shape.rank, &axes, inference->error) ||
        !infer_count(inference, 1, dim_of(axes.count)))
        return false;
    Contents sizes = value_contents(node_input(node, 1));
    for (int i = 0; i < axes.count; i++)
        shape.dims[axes.items[i]] = sizes.count < 0 ? dim_fresh_size(inference->symbols)
                                                    : infer_size(inference, sizes.items[i]);
    return infer_output(inference, 0, node_element(node, 0), &shape);
}

/* An odd element is cut from, or added at, the end. */
static bool crop_index(const Node *node, int output, IndexMap *map) {
    (void)output;
    Access *x = index_across(map, node, 0, 0, LOOP_WHOLE);
    for (int axis = 0; axis < map->rank; axis++) {
        Dim excess = dim_subtract(x->shape.dims[axis], map->loops.items[axis].extent);
        Dim cut = dim_floor_divide(dim_max(excess, dim_of(0)), dim_of(2));
        Dim added = dim_floor_divide(dim_max(dim_scale(excess, -1), dim_of(0)), dim_of(2));
        x->index[axis] = dim_add(x->index[axis], dim_subtract(cut, added));
    }
    access_require_inside(map, x);
    if (x->domain.count)
        index_map_add_access(map, INPUT_ZERO, NULL);
    return true;
}

const Operator pattern_operators[] = {
    {"OneHot", .since = 9, .flags = OPERATOR_NEEDS_FLOAT, .inputs = "NNA",
     .attributes = SPECS({"axis", .type = ATTRIBUTE_INT, .number = -1}), .infer = one_hot_infer,
     .index = one_hot_index, .evaluate = one_hot_evaluate, .oldest_opset = bfloat16_since_28},
    {"Trilu", .since = 14, .inputs = "Ai",
     .attributes = SPECS({"upper", .type = ATTRIBUTE_INT, .number = 1}), .infer = triangle_infer,
     .index = triangle_index, .evaluate = triangle_evaluate},
    {"EyeLike", .since = 9, .inputs = "N",
     .attributes = SPECS({"dtype", .type = ATTRIBUTE_INT}, {"k", .type = ATTRIBUTE_INT}),
     .infer = eye_infer, .evaluate = eye_evaluate, .oldest_opset = bfloat16_since_22},
    {"ReverseSequence", .since = 10, .inputs = "AI",
     .attributes = SPECS({"batch_axis", .type = ATTRIBUTE_INT, .number = 1},
                         {"time_axis", .type = ATTRIBUTE_INT}),
     .infer = reverse_infer, .index = reverse_index, .evaluate = reverse_evaluate,
     .oldest_opset = bfloat16_since_28},
    {"CenterCropPad", .since = 18, .kind = OPERATOR_VIEW, .inputs = "AI",
     .attributes = SPECS({"axes", .type = ATTRIBUTE_INTS}), .infer = crop_infer,
     .index = crop_index},
    {0},
};
