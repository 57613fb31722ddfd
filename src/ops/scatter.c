/* Gathering and scattering by index tensors. */
#include "base/text.h"
#include "graph/builder.h"
#include "ops/arithmetic_parts.h"
#include "ops/evaluation_parts.h"
#include "ops/index_parts.h"
#include "ops/inference_parts.h"

/* Where each index (or index tuple) points: `count` runs of `length` consecutive elements. */
typedef struct Targets {
    int64_t *starts;
    int64_t count, length;
} Targets;

static bool check_elements(Inference *inference, const Node *node) {
    const Shape *data = node_input_shape(node, 0);
    int axis = 0;
    if (!infer_axis(inference, node_int(node, "axis"), data->rank, &axis) ||
        !infer_rank(inference, 1, data->rank, data->rank))
        return false;
    for (int other = 0; other < data->rank; other++)
        if (other != axis &&
            dim_compare_less(data->dims[other], input_dim(node, 1, other)) == TRUTH_YES)
            return infer_fail(inference, "indices %s reach past data %s on axis %d",
                              shape_text(node_input_shape(node, 1), inference->arena),
                              shape_text(data, inference->arena), other);
    return true;
}

static bool element_targets(Evaluation *evaluation, const Node *node, Targets *targets) {
    const Tensor *data = node_tensor(node, 0), *indices = node_tensor(node, 1);
    int axis = node_axis(node, "axis", data->rank);
    *targets = (Targets){tensor_integers(indices, evaluation->scratch), tensor_count(indices), 1};
    int64_t position[MAX_RANK] = {0};
    for (int64_t i = 0; i < targets->count; i++) {
        int64_t chosen = 0, start = 0;
        if (!evaluation_index(evaluation, targets->starts[i], data->dims[axis], &chosen))
            return false;
        for (int other = 0; other < data->rank; other++)
            start = start * data->dims[other] + (other == axis ? chosen : position[other]);
        targets->starts[i] = start;
        position_next(position, indices->dims, indices->rank);
    }
    return true;
}

static int batch_axes(const Node *node) {
    const Attribute *attribute = node_attribute(node, "batch_dims");
    return attribute ? (int)integer_clamp(attribute->integer, -1, MAX_RANK) : 0;
}

static Dim tuple_size(const Node *node) {
    return input_dim(node, 1, node_input_shape(node, 1)->rank - 1);
}

/* The shape of all the slices that the tuples name; of unknown rank if their size is unknown. */
static bool infer_slices(Inference *inference, const Node *node, Shape *shape) {
    const Shape *data = node_input_shape(node, 0);
    int batch = batch_axes(node);
    *shape = *node_input_shape(node, 1);
    if (batch < 0 || batch >= shape->rank || batch >= data->rank)
        return infer_fail(inference, "data and indices must have more than %d axes", batch);
    for (int axis = 0; axis < batch; axis++)
        if (!infer_same(inference, &shape->dims[axis], data->dims[axis], "batch size"))
            return false;
    Dim size = shape->dims[--shape->rank];
    if (!dim_is_constant(size)) {
        shape->rank = RANK_UNKNOWN;
        return true;
    }
    if (size.constant > data->rank - batch)
        return infer_fail(inference, "tuples of %lld indices are too long for data %s",
                          (long long)size.constant, shape_text(data, inference->arena));
    for (int axis = batch + (int)size.constant; axis < data->rank; axis++)
        shape_append(shape, data->dims[axis]);
    return true;
}

static bool slice_targets(Evaluation *evaluation, const Node *node, Targets *targets) {
    const Tensor *data = node_tensor(node, 0), *indices = node_tensor(node, 1);
    int batch = batch_axes(node), end = batch + (int)tuple_size(node).constant;
    targets->count = tensor_product(indices, 0, indices->rank - 1);
    targets->length = tensor_product(data, end, data->rank);
    targets->starts = ARENA_ARRAY(evaluation->scratch, int64_t, targets->count);
    int64_t per_batch = tensor_product(indices, batch, indices->rank - 1);
    const int64_t *index = tensor_integers(indices, evaluation->scratch);
    for (int64_t i = 0; i < targets->count; i++) {
        int64_t start = i / per_batch, chosen = 0;
        for (int axis = batch; axis < end; axis++) {
            if (!evaluation_index(evaluation, *index++, data->dims[axis], &chosen))
                return false;
            start = start * data->dims[axis] + chosen;
        }
        targets->starts[i] = start * targets->length;
    }
    return true;
}

static bool find_targets(Evaluation *evaluation, const Node *node, Targets *targets) {
    return string_has_suffix(node->op->name, "ND") ? slice_targets(evaluation, node, targets)
                                                   : element_targets(evaluation, node, targets);
}

static bool gather_elements_infer(Inference *inference, const Node *node) {
    return check_elements(inference, node) &&
           infer_output(inference, 0, node_element(node, 0), node_input_shape(node, 1));
}

/* y[i, j] = x[indices[i, j], j] on axis 0 */
static bool gather_elements_index(const Node *node, int output, IndexMap *map) {
    (void)output;
    index_across(map, node, 0, 1U << node_axis(node, "axis", map->rank), LOOP_DATA);
    index_across(map, node, 1, 0, LOOP_DATA);
    return true;
}

static bool gather_slices_infer(Inference *inference, const Node *node) {
    Shape shape;
    return infer_slices(inference, node, &shape) &&
           infer_output(inference, 0, node_element(node, 0), &shape);
}

/* y[b, i, j] = x[b, indices[b, i, *], j] */
static bool gather_slices_index(const Node *node, int output, IndexMap *map) {
    (void)output;
    const Shape *shape = node_input_shape(node, 0);
    int batch = batch_axes(node), end = batch + (int)tuple_size(node).constant;
    Access *data = index_map_add_access(map, 0, shape);
    for (int axis = 0; axis < shape->rank; axis++)
        data->index[axis] = axis < batch ? index_map_variable(map, axis)
                            : axis < end ? index_map_add_loop(map, LOOP_DATA, shape->dims[axis])
                                         : index_map_variable(map, map->rank - shape->rank + axis);
    index_across(map, node, 1, 1U << (node_input_shape(node, 1)->rank - 1), LOOP_WHOLE);
    return true;
}

static bool gather_evaluate(Evaluation *evaluation, const Node *node) {
    Targets targets;
    if (!find_targets(evaluation, node, &targets))
        return false;
    for (int64_t i = 0; i < targets.count; i++)
        tensor_move(evaluation->outputs[0], i * targets.length, node_tensor(node, 0),
                    targets.starts[i], targets.length);
    return true;
}

/* In the order of the attribute's choices. */
typedef enum Reduction { REPLACE, ADD, MULTIPLY, MAXIMUM, MINIMUM, MEAN } Reduction;

static Reduction read_reduction(const Node *node) {
    return node_attribute(node, "reduction") ? (Reduction)node_choice(node, "reduction") : REPLACE;
}

static bool infer_scattered(Inference *inference, const Node *node, const Shape *updates) {
    ElementType element = node_element(node, 0);
    if (read_reduction(node) != REPLACE && !element_is(element, CLASS_NUMBER | CLASS_BOOL))
        return infer_fail(inference, "cannot reduce %s", element_name(element));
    if (updates->rank > MAX_RANK)
        return infer_fail(inference, "updates would need more than %d axes", MAX_RANK);
    return (updates->rank == RANK_UNKNOWN || infer_input_shape(inference, 2, updates, "updates")) &&
           infer_like_input(inference, node);
}

static bool scatter_elements_infer(Inference *inference, const Node *node) {
    return check_elements(inference, node) &&
           infer_scattered(inference, node, node_input_shape(node, 1));
}

static bool scatter_elements_index(const Node *node, int output, IndexMap *map) {
    (void)output;
    index_across(map, node, 0, 0, LOOP_WHOLE);
    unsigned axis = 1U << node_axis(node, "axis", map->rank);
    for (int input = 1; input <= 2; input++)
        access_require_inside(map, index_across(map, node, input, axis, LOOP_WHOLE));
    return true;
}

static bool scatter_slices_infer(Inference *inference, const Node *node) {
    Shape shape;
    return infer_slices(inference, node, &shape) && infer_scattered(inference, node, &shape);
}

static bool scatter_slices_index(const Node *node, int output, IndexMap *map) {
    (void)output;
    if (!dim_is_constant(tuple_size(node)))
        return false;
    index_across(map, node, 0, 0, LOOP_WHOLE);
    index_whole(map, node, 1);
    const Shape *shape = node_input_shape(node, 2);
    Access *updates = index_map_add_access(map, 2, shape);
    for (int axis = 0; axis < shape->rank; axis++)
        updates->index[axis] = axis < node_input_shape(node, 1)->rank - 1
                                   ? index_map_add_loop(map, LOOP_WHOLE, shape->dims[axis])
                                   : index_map_variable(map, map->rank - shape->rank + axis);
    return true;
}

static double reduce_reals(Reduction reduction, double a, double b) {
    if (reduction == MAXIMUM || reduction == MINIMUM)
        return isnan(a) || (reduction == MAXIMUM ? a > b : a < b) ? a : b;
    return reduction == MULTIPLY ? a * b : a + b;
}

/* Wide enough for any 64-bit element, and for the sum of as many as a tensor holds. */
__extension__ typedef __int128 Wide;

static Wide wide_element(const Tensor *tensor, int64_t position) {
    int64_t integer = tensor_integer(tensor, position);
    return tensor->element == ELEMENT_UINT64 ? (Wide)(uint64_t)integer : integer;
}

static Wide reduce_integers(Reduction reduction, Wide a, Wide b) {
    if (reduction == MAXIMUM || reduction == MINIMUM)
        return (reduction == MAXIMUM ? a > b : a < b) ? a : b;
    return reduction == MULTIPLY ? (Wide)((uint64_t)a * (uint64_t)b) : a + b;
}

typedef struct Total {
    Wide integer;
    double real;
    int64_t terms; /* 0 for an element that no update has reached */
} Total;

static void scatter_reduce(Tensor *y, const Tensor *updates, const Targets *targets,
                           Reduction reduction, Arena *arena) {
    bool is_real = element_is(y->element, CLASS_REAL);
    int64_t count = tensor_count(y);
    Total *totals = ARENA_ARRAY(arena, Total, count);
    for (int64_t from = 0; from < targets->count * targets->length; from++) {
        int64_t to = targets->starts[from / targets->length] + from % targets->length;
        Total *total = &totals[to];
        if (!total->terms)
            *total = (Total){wide_element(y, to), tensor_real(y, to), 1};
        if (is_real)
            total->real = reduce_reals(reduction, total->real, tensor_real(updates, from));
        else
            total->integer =
                reduce_integers(reduction, total->integer, wide_element(updates, from));
        total->terms++;
    }
    for (int64_t i = 0; i < count; i++) {
        if (!totals[i].terms)
            continue;
        int64_t divisor = reduction == MEAN ? totals[i].terms : 1;
        Wide integer = totals[i].integer;
        if (is_real)
            tensor_set_real(y, i, totals[i].real / (double)divisor);
        else
            tensor_set_integer(y, i, (int64_t)(integer / divisor - (integer % divisor < 0)));
    }
}

static bool scatter_evaluate(Evaluation *evaluation, const Node *node) {
    Targets targets;
    if (!find_targets(evaluation, node, &targets))
        return false;
    Tensor *y = evaluation->outputs[0];
    const Tensor *updates = node_tensor(node, 2);
    tensor_move(y, 0, node_tensor(node, 0), 0, tensor_count(y));
    if (read_reduction(node) != REPLACE)
        scatter_reduce(y, updates, &targets, read_reduction(node), evaluation->scratch);
    else
        for (int64_t i = 0; i < targets.count; i++)
            tensor_move(y, targets.starts[i], updates, i * targets.length, targets.length);
    return true;
}

static int oldest_opset(const Node *node) {
    Reduction reduction = read_reduction(node);
    if (reduction == MEAN ||
        (string_has_suffix(node->op->name, "ND") && node_element(node, 1) == ELEMENT_INT32))
        return 29;
    return reduction == MAXIMUM || reduction == MINIMUM ? 18 : 0;
}

static bool cache_infer(Inference *inference, const Node *node) {
    Shape shape = *node_input_shape(node, 0);
    int axis = 0;
    if (!infer_axis(inference, node_int(node, "axis"), shape.rank, &axis) ||
        !infer_rank(inference, 1, shape.rank, shape.rank))
        return false;
    if (axis == 0)
        return infer_fail(inference, "axis cannot be the batch axis");
    if (dim_compare_less(shape.dims[axis], input_dim(node, 1, axis)) == TRUTH_YES)
        return infer_fail(inference, "the update is longer than the cache");
    shape.dims[axis] = input_dim(node, 1, axis);
    return infer_input_shape(inference, 1, &shape, "update") &&
           infer_input_shape(inference, 2, SHAPE(shape.dims[0]), "write_indices") &&
           infer_like_input(inference, node);
}

static bool cache_index(const Node *node, int output, IndexMap *map) {
    (void)output;
    index_across(map, node, 0, 0, LOOP_DATA);
    index_across(map, node, 1, 1U << node_axis(node, "axis", map->rank), LOOP_DATA);
    index_across(map, node, 2, 0, LOOP_DATA);
    return true;
}

static bool cache_evaluate(Evaluation *evaluation, const Node *node) {
    Tensor *y = evaluation->outputs[0];
    const Tensor *update = node_tensor(node, 1), *starts = node_tensor(node, 2);
    tensor_move(y, 0, node_tensor(node, 0), 0, tensor_count(y));
    if (!tensor_count(update))
        return true;
    int axis = node_axis(node, "axis", y->rank);
    Slices slices = slices_along(y, axis);
    int64_t capacity = y->dims[axis], length = update->dims[axis];
    for (int64_t row = 0; row < slices.outer; row++) {
        int64_t start = starts ? tensor_integer(starts, row / (slices.outer / y->dims[0])) : 0;
        if (node_string_is(node, "mode", "linear") && (start < 0 || start > capacity - length))
            return evaluation_fail(evaluation,
                                   "cannot write %lld entries at %lld in a cache of %lld",
                                   (long long)length, (long long)start, (long long)capacity);
        start = integer_modulo(start, capacity);
        for (int64_t i = 0; i < length; i++)
            tensor_move(y, (row * capacity + (start + i) % capacity) * slices.inner, update,
                        (row * length + i) * slices.inner, slices.inner);
    }
    return true;
}

#define REDUCTION_SPEC                                                                             \
    {                                                                                              \
        "reduction", .type = ATTRIBUTE_STRING, .string = "none",                                   \
                     .choices = "none|add|mul|max|min|mean", .since = 16                           \
    }

const Operator scatter_operators[] = {
    {.name = "GatherElements",
     .since = 11,
     .flags = OPERATOR_ALONG_AXIS,
     .inputs = "TI",
     .classes = CLASS_ANY,
     .attributes = SPECS({"axis", .type = ATTRIBUTE_INT}),
     .infer = gather_elements_infer,
     .index = gather_elements_index,
     .evaluate = gather_evaluate,
     .oldest_opset = oldest_opset},
    {.name = "GatherND",
     .since = 11,
     .inputs = "TI",
     .classes = CLASS_ANY,
     .attributes = SPECS({"batch_dims", .type = ATTRIBUTE_INT, .since = 12}),
     .infer = gather_slices_infer,
     .index = gather_slices_index,
     .evaluate = gather_evaluate,
     .oldest_opset = oldest_opset},
    {.name = "ScatterElements",
     .since = 11,
     .inputs = "TIT",
     .classes = CLASS_ANY,
     .attributes = SPECS({"axis", .type = ATTRIBUTE_INT}, REDUCTION_SPEC),
     .infer = scatter_elements_infer,
     .index = scatter_elements_index,
     .evaluate = scatter_evaluate,
     .oldest_opset = oldest_opset},
    {.name = "Scatter",
     .since = 9,
     .until = 11,
     .inputs = "TIT",
     .classes = CLASS_ANY,
     .attributes = SPECS({"axis", .type = ATTRIBUTE_INT}),
     .infer = scatter_elements_infer,
     .index = scatter_elements_index,
     .evaluate = scatter_evaluate,
     .expand = expand_as_standard,
     .data = "ScatterElements"},
    {.name = "ScatterND",
     .since = 11,
     .inputs = "TIT",
     .classes = CLASS_ANY,
     .attributes = SPECS(REDUCTION_SPEC),
     .infer = scatter_slices_infer,
     .index = scatter_slices_index,
     .evaluate = scatter_evaluate,
     .oldest_opset = oldest_opset},
    {.name = "TensorScatter",
     .since = 24,
     .inputs = "TTi",
     .classes = CLASS_ANY,
     .attributes = SPECS(
         {"axis", .type = ATTRIBUTE_INT, .number = -2},
         {"mode", .type = ATTRIBUTE_STRING, .string = "linear", .choices = "linear|circular"}),
     .infer = cache_infer,
     .index = cache_index,
     .evaluate = cache_evaluate},
    {0},
};
