/* Views made of several pieces: Concat and Pad. */
#include "ops/element_opsets.h"
#include "ops/operands.h"
#include "ops/slicing.h"

static bool concat_infer(Inference *inference, const Node *node) {
    const Type *first = &node_input(node, 0)->type;
    Shape shape = first->shape;
    int axis = 0;
    if (!infer_axis(inference, node_int(node, "axis"), shape.rank, &axis))
        return false;
    for (int part = 1; part < node->input_count; part++) {
        if (!infer_rank(inference, part, shape.rank, shape.rank))
            return false;
        const Shape *other = node_input_shape(node, part);
        shape.dims[axis] = dim_add(shape.dims[axis], other->dims[axis]);
        for (int i = 0; i < shape.rank; i++)
            if (i != axis && !infer_same(inference, &shape.dims[i], other->dims[i],
                                         "the parts may differ only along the joined axis"))
                return false;
    }
    return infer_output(inference, 0, first->element, &shape);
}

/* y[i] = part[i - the sizes of the parts before], for the part in which that lies */
static bool concat_index(const Node *node, int output, IndexMap *map) {
    (void)output;
    int axis = node_axis(node, "axis", map->rank);
    Dim offset = dim_of(0);
    for (int part = 0; part < node->input_count; part++) {
        const Shape *shape = node_input_shape(node, part);
        if (dim_is(shape->dims[axis], 0) && (map->accesses.count || part + 1 < node->input_count))
            continue;
        Access *access = index_map_add_aligned(map, part, shape);
        access->index[axis] = dim_subtract(access->index[axis], offset);
        access_require(map, access, access->index[axis], shape->dims[axis]);
        offset = dim_add(offset, shape->dims[axis]);
    }
    return true;
}

bool pad_amounts(const Node *node, Padding *padding, Error *error) {
    *padding = (Padding){0};
    Contents pads = value_contents(node_input(node, 1));
    Axes axes = {.count = node_input_shape(node, 0)->rank};
    for (int i = 0; i < axes.count; i++)
        axes.items[i] = i;
    if (pads.count < 0 || (node_input(node, 3) && !node_tensor(node, 3)))
        return false;
    if (node_input(node, 3) && !axes_read(node_tensor(node, 3), axes.count, &axes, error))
        return false;
    if (pads.count != 2 * axes.count)
        return error_set(error, "pads has %d entries but needs %d", pads.count, 2 * axes.count);
    for (int i = 0; i < axes.count; i++) {
        padding->before[axes.items[i]] = pads.items[i];
        padding->after[axes.items[i]] = pads.items[axes.count + i];
    }
    return true;
}

/* What is left of an axis once negative amounts have been removed. */
static Dim kept_size(Dim size, Dim before, Dim after) {
    return dim_add(size, dim_add(dim_min(before, dim_of(0)), dim_min(after, dim_of(0))));
}

static bool pad_infer(Inference *inference, const Node *node) {
    const Type *input = &node_input(node, 0)->type;
    Padding padding;
    if (!infer_count(inference, 2, dim_of(1)))
        return false;
    if (!pad_amounts(node, &padding, inference->error)) {
        Shape unknown = shape_fresh(inference->symbols, input->shape.rank);
        return !inference->error->failed && infer_output(inference, 0, input->element, &unknown);
    }
    Shape shape = input->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        Dim before = padding.before[axis];
        Dim after = padding.after[axis];
        if (dim_lowest(before) > MAX_ELEMENTS || dim_highest(before) < -MAX_ELEMENTS)
            return infer_fail(inference, "the padding of axis %d is out of range", axis);
        Dim kept = kept_size(shape.dims[axis], before, after);
        shape.dims[axis] = infer_size(inference, dim_add(shape.dims[axis], dim_add(before, after)));
        if (!node_string_is(node, "mode", "constant") && dim_highest(kept) < 1 &&
            dim_lowest(shape.dims[axis]) > 0)
            return infer_fail(inference, "axis %d has no element to pad with", axis);
    }
    return infer_output(inference, 0, input->element, &shape);
}

/* Brings a position outside [0, size) back in. */
static Dim fold_position(const Node *node, Dim position, Dim size) {
    Dim last = dim_offset(size, -1);
    if (node_string_is(node, "mode", "edge"))
        return dim_min(dim_max(position, dim_of(0)), last);
    if (node_string_is(node, "mode", "wrap"))
        return dim_modulo(position, size);
    Dim period = dim_max(dim_scale(last, 2), dim_of(1));
    Dim phase = dim_modulo(position, period);
    return dim_min(phase, dim_subtract(period, phase));
}

/* y[i] = x[i - before] where that exists, and elsewhere what the mode says */
static bool pad_index(const Node *node, int output, IndexMap *map) {
    (void)output;
    Padding padding;
    Error error = {0};
    if (!pad_amounts(node, &padding, &error))
        return false;
    bool fills = node_string_is(node, "mode", "constant");
    Access *access = index_map_add_aligned(map, 0, node_input_shape(node, 0));
    for (int axis = 0; axis < map->rank; axis++) {
        Dim before = padding.before[axis];
        Dim after = padding.after[axis];
        Dim size = access->shape.dims[axis];
        Dim *index = &access->index[axis];
        *index = dim_subtract(*index, before);
        if (dim_highest(before) <= 0 && dim_highest(after) <= 0)
            continue;
        Dim cut = dim_max(dim_scale(before, -1), dim_of(0));
        if (fills)
            access_require(map, access, *index, size);
        else
            *index = dim_add(cut, fold_position(node, dim_subtract(*index, cut),
                                                kept_size(size, before, after)));
    }
    if (!access->domain.count)
        return true;
    if (node_input(node, 2) && !(node_tensor(node, 2) && tensor_is_zero(node_tensor(node, 2))))
        index_map_add_access(map, 2, node_input_shape(node, 2));
    else
        index_map_add_access(map, INPUT_ZERO, NULL);
    return true;
}

static int pad_oldest_opset(const Node *node) {
    ElementType element = node_input(node, 0)->type.element;
    if (oldest_for_small_floats(node))
        return oldest_for_small_floats(node);
    if (node_string_is(node, "mode", "wrap"))
        return 19;
    if (node_input(node, 3))
        return 18;
    return element_is(element, CLASS_REAL) ? 2 : element_is(element, CLASS_INTEGER) ? 11 : 13;
}

const Operator joining_operators[] = {
    {
        .name = "Concat",
        .since = 4,
        .kind = OPERATOR_VIEW,
        .flags = OPERATOR_ALONG_AXIS,
        .inputs = "T*",
        .classes = CLASS_ANY,
        .attributes = SPECS({"axis", .type = ATTRIBUTE_INT, .required = true}),
        .infer = concat_infer,
        .index = concat_index,
        .oldest_opset = oldest_for_wide_elements,
    },
    {
        .name = "Pad",
        .since = 2,
        .kind = OPERATOR_VIEW,
        .inputs = "TIti",
        .classes = CLASS_ANY,
        .attributes =
            SPECS({"mode", .type = ATTRIBUTE_STRING, .string = "constant",
                   .choices = "constant|reflect|edge|wrap"},
                  {"pads", .type = ATTRIBUTE_INTS, .required = true, .input = 1, .until = 11},
                  {"value", .type = ATTRIBUTE_REAL, .input = 2, .until = 11, .like_input = true}),
        .infer = pad_infer,
        .index = pad_index,
        .oldest_opset = pad_oldest_opset,
    },
    {0},
};
