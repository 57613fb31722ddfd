/* Views that take part of an input: Slice, Split and Gather. */
#include "ops/slicing.h"

#include "graph/evaluation.h"
#include "ops/element_opsets.h"
#include "ops/operands.h"

/* Counts a position from the front and clamps it; false if its sign is not known. */
static bool clamp_position(Dim position, Dim size, int64_t lowest, Dim highest, Dim *result) {
    if (dim_lowest(position) >= MAX_ELEMENTS) {
        *result = highest;
        return true;
    }
    /* In x[-n:], an n of 0 counts from the front after all. */
    if (!dim_is_constant(position) && dim_highest(position) == 0 && dim_equal(highest, size)) {
        *result = dim_multiply(dim_max(dim_add(position, size), dim_of(0)),
                               dim_min(dim_scale(position, -1), dim_of(1)));
        return true;
    }
    if (dim_highest(position) < -MAX_ELEMENTS)
        position = dim_of(lowest);
    else if (dim_highest(position) < 0)
        position = dim_add(position, size);
    else if (dim_lowest(position) < 0)
        return false;
    *result = dim_min(dim_max(position, dim_of(lowest)), highest);
    return true;
}

/* end - clamped_start, or another number below 0 where that is 0, in a form that stays short along
 * a chain of Slices: x[1:-1] has max(size - 2, 0) elements, and x[-1:] has min(size, 1). */
static Dim distance_to(Dim end, Dim start, Dim clamped_start, Dim size) {
    if (dim_lowest(start) >= 0 && dim_lowest(start) < MAX_ELEMENTS)
        return dim_subtract(end, start);
    if (dim_highest(start) < 0 && dim_highest(start) >= -MAX_ELEMENTS)
        return dim_min(dim_subtract(end, dim_add(size, start)), end);
    return dim_subtract(end, clamped_start);
}

static SliceRange slice_axis(Dim size, Dim start, Dim end, Dim step) {
    if (!dim_is_constant(step))
        return (SliceRange){0};
    SliceRange range = {.step = integer_clamp(step.constant, -MAX_ELEMENTS, MAX_ELEMENTS)};
    bool forward = range.step > 0;
    Dim highest = forward ? size : dim_offset(size, -1);
    range.is_known = clamp_position(start, size, 0, highest, &range.start) &&
                     clamp_position(end, size, forward ? 0 : -1, highest, &end);
    if (!range.is_known)
        return range;
    Dim distance =
        forward ? distance_to(end, start, range.start, size) : dim_subtract(range.start, end);
    range.length =
        dim_ceil_divide(dim_max(distance, dim_of(0)), dim_of(forward ? range.step : -range.step));
    if (dim_is(range.length, 1))
        range.step = 1;
    return range;
}

bool slice_ranges(const Node *node, SliceRange *ranges, Error *error) {
    const Shape *shape = node_input_shape(node, 0);
    Contents starts = value_contents(node_input(node, 1));
    Contents ends = value_contents(node_input(node, 2));
    Contents steps = value_contents(node_input(node, 4));
    bool known = starts.count >= 0 && ends.count >= 0 &&
                 (!node_input(node, 4) || steps.count >= 0) &&
                 (!node_input(node, 3) || node_tensor(node, 3));
    for (int axis = 0; axis < shape->rank; axis++)
        ranges[axis] = (SliceRange){known, dim_of(0), shape->dims[axis], 1};
    if (!known)
        return true;
    Axes axes = {.count = (int)integer_min(starts.count, shape->rank)};
    for (int i = 0; i < axes.count; i++)
        axes.items[i] = i;
    if (node_input(node, 3) && !axes_read(node_tensor(node, 3), shape->rank, &axes, error))
        return false;
    if (starts.count != axes.count || ends.count != axes.count ||
        (steps.count >= 0 && steps.count != axes.count))
        return error_set(error, "starts, ends, axes and steps must have one entry for each axis");
    for (int i = 0; i < axes.count; i++) {
        Dim step = steps.count < 0 ? dim_of(1) : steps.items[i];
        if (dim_is(step, 0))
            return error_set(error, "a step is 0");
        int axis = axes.items[i];
        ranges[axis] = slice_axis(shape->dims[axis], starts.items[i], ends.items[i], step);
    }
    return true;
}

static bool slice_infer(Inference *inference, const Node *node) {
    SliceRange ranges[MAX_RANK];
    if (!slice_ranges(node, ranges, inference->error))
        return false;
    Shape shape = {.rank = node_input_shape(node, 0)->rank};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] =
            ranges[axis].is_known ? ranges[axis].length : dim_fresh_size(inference->symbols);
    return infer_output(inference, 0, node_input(node, 0)->type.element, &shape);
}

/* y[i] = x[start + i * step] */
static bool slice_index(const Node *node, int output, IndexMap *map) {
    (void)output;
    SliceRange ranges[MAX_RANK];
    Error error = {0};
    if (!slice_ranges(node, ranges, &error))
        return false;
    Access *access = index_map_add_access(map, 0, node_input_shape(node, 0));
    for (int axis = 0; axis < map->rank; axis++) {
        if (!ranges[axis].is_known)
            return false;
        access->index[axis] = dim_add(ranges[axis].start,
                                      dim_scale(index_map_variable(map, axis), ranges[axis].step));
    }
    return true;
}

/* The size of one part, from the input that lists them or else by cutting evenly. */
static Dim split_size(Inference *inference, const Node *node, Dim total, int part) {
    Value *listed = node_input(node, 1);
    if (!listed) {
        Dim size = dim_ceil_divide(total, dim_of(node->output_count));
        return part < node->output_count - 1 ? size : dim_subtract(total, dim_scale(size, part));
    }
    if (node_tensor(node, 1))
        return dim_of(tensor_integer(listed->constant, part));
    Contents sizes = value_contents(listed);
    return sizes.count < 0 ? dim_fresh_size(inference->symbols)
                           : infer_size(inference, sizes.items[part]);
}

static bool split_infer(Inference *inference, const Node *node) {
    const Type *input = &node_input(node, 0)->type;
    int axis = 0;
    if (!infer_axis(inference, node_int(node, "axis"), input->shape.rank, &axis) ||
        !infer_count(inference, 1, dim_of(node->output_count)))
        return false;
    if (node_attribute(node, "num_outputs") && node_int(node, "num_outputs") != node->output_count)
        return infer_fail(inference, "num_outputs is not the number of outputs");
    Dim total = input->shape.dims[axis];
    Dim sum = dim_of(0);
    for (int part = 0; part < node->output_count; part++) {
        Shape shape = input->shape;
        shape.dims[axis] = split_size(inference, node, total, part);
        sum = dim_add(sum, shape.dims[axis]);
        infer_output(inference, part, input->element, &shape);
    }
    return infer_same(inference, &sum, total, "the parts must add up to the axis");
}

/* y[i] = x[i + the sizes of the parts before] */
static bool split_index(const Node *node, int output, IndexMap *map) {
    int axis = node_axis(node, "axis", map->rank);
    Dim *index = &index_map_add_aligned(map, 0, node_input_shape(node, 0))->index[axis];
    bool is_even = !node_input(node, 1);
    if (is_even)
        *index = dim_add(*index, dim_scale(node->outputs[0]->type.shape.dims[axis], output));
    for (int part = 0; part < output && !is_even; part++)
        *index = dim_add(*index, node->outputs[part]->type.shape.dims[axis]);
    return true;
}

static bool gather_infer(Inference *inference, const Node *node) {
    const Type *input = &node_input(node, 0)->type;
    const Shape *indices = node_input_shape(node, 1);
    int axis = 0;
    if (!infer_axis(inference, node_int(node, "axis"), input->shape.rank, &axis))
        return false;
    Shape shape = input->shape;
    shape.rank = axis;
    for (int i = 0; i < indices->rank; i++)
        shape_append(&shape, indices->dims[i]);
    for (int i = axis + 1; i < input->shape.rank; i++)
        shape_append(&shape, input->shape.dims[i]);
    return infer_output(inference, 0, input->element, &shape);
}

/* The position that constant indices pick at `at`; false if one is out of range. */
static bool pick_constant(const Tensor *indices, Dim size, Dim at, Arena *arena, Dim *picked) {
    int64_t count = tensor_count(indices);
    int64_t *entries = tensor_integers(indices, arena);
    int64_t negative = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t limit = dim_is_constant(size) ? size.constant : MAX_ELEMENTS;
        if (entries[i] < -limit || entries[i] >= limit)
            return false;
        if (entries[i] < 0 && dim_is_constant(size))
            entries[i] += size.constant;
        negative += entries[i] < 0;
    }
    if (!count || (negative && negative < count))
        return false;
    *picked = dim_add(dim_table(entries, count, at), negative ? size : dim_of(0));
    return true;
}

/* y[i, j, k] = x[i, indices[j], k], which is a view if the indices are constant */
static bool gather_index(const Node *node, int output, IndexMap *map) {
    (void)output;
    const Shape *input = node_input_shape(node, 0);
    const Shape *indices = node_input_shape(node, 1);
    int axis = node_axis(node, "axis", input->rank);
    Dim at[MAX_LOOPS];
    index_map_variables(map, at);
    Access *access = index_map_add_access(map, 0, input);
    for (int i = 0; i < input->rank; i++)
        if (i != axis)
            access->index[i] = at[i < axis ? i : i + indices->rank - 1];
    Dim position = index_flatten(at + axis, indices, 0, indices->rank);
    map->is_view =
        node_tensor(node, 1) && pick_constant(node_tensor(node, 1), input->dims[axis], position,
                                              map->arena, &access->index[axis]);
    if (map->is_view)
        return true;
    access->index[axis] = index_map_add_loop(map, LOOP_DATA, input->dims[axis]);
    Access *chooser = index_map_add_access(map, 1, indices);
    for (int i = 0; i < indices->rank; i++)
        chooser->index[i] = at[axis + i];
    return true;
}

static bool gather_evaluate(Evaluation *evaluation, const Node *node) {
    const Tensor *input = node_tensor(node, 0);
    int axis = node_axis(node, "axis", input->rank);
    int64_t size = input->dims[axis];
    int64_t count = tensor_count(node_tensor(node, 1));
    int64_t *indices = tensor_integers(node_tensor(node, 1), evaluation->scratch);
    for (int64_t i = 0; i < count; i++)
        if (!evaluation_index(evaluation, indices[i], size, &indices[i]))
            return false;
    int64_t inner = tensor_product(input, axis + 1, input->rank);
    int64_t outer = inner && count ? tensor_product(input, 0, axis) : 0;
    for (int64_t row = 0; row < outer; row++)
        for (int64_t i = 0; i < count; i++)
            tensor_move(evaluation->outputs[0], (row * count + i) * inner, input,
                        (row * size + indices[i]) * inner, inner);
    return true;
}

const Operator slicing_operators[] = {
    {
        .name = "Slice",
        .kind = OPERATOR_VIEW,
        .inputs = "AIIii",
        .attributes =
            SPECS({"starts", .type = ATTRIBUTE_INTS, .required = true, .input = 1, .until = 10},
                  {"ends", .type = ATTRIBUTE_INTS, .required = true, .input = 2, .until = 10},
                  {"axes", .type = ATTRIBUTE_INTS, .input = 3, .until = 10}),
        .infer = slice_infer,
        .index = slice_index,
        .oldest_opset = oldest_for_wide_elements,
    },
    {
        .name = "Split",
        .since = 2,
        .kind = OPERATOR_VIEW,
        .flags = OPERATOR_ALONG_AXIS,
        .inputs = "Ai",
        .max_outputs = ANY_OUTPUTS,
        .attributes = SPECS({"axis", .type = ATTRIBUTE_INT},
                            {"num_outputs", .type = ATTRIBUTE_INT, .since = 18},
                            {"split", .type = ATTRIBUTE_INTS, .input = 1, .until = 13}),
        .infer = split_infer,
        .index = split_index,
        .oldest_opset = oldest_for_wide_elements,
    },
    {
        .name = "Gather",
        .inputs = "AI",
        .attributes = SPECS({"axis", .type = ATTRIBUTE_INT}),
        .infer = gather_infer,
        .index = gather_index,
        .oldest_opset = oldest_for_wide_elements,
        .evaluate = gather_evaluate,
    },
    {0},
};
