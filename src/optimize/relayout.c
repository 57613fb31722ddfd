#include "optimize/relayout.h"

#include "index/compose.h"
#include "ops/arithmetic_parts.h"
#include "ops/slicing.h"
#include "optimize/sizes.h"

static void find_kept_axes(Relayout *relayout) {
    const Shape *old = &relayout->old;
    const Shape *new = &relayout->new;
    for (int axis = 0, next = 0; axis < old->rank; axis++) {
        relayout->moved[axis] = -1;
        for (int place = next; place < new->rank && relayout->moved[axis] < 0; place++) {
            if (dim_equal(old->dims[axis], new->dims[place]) &&
                dim_equal(shape_product(old, 0, axis), shape_product(new, 0, place)) &&
                dim_equal(shape_product(old, axis, old->rank),
                          shape_product(new, place, new->rank))) {
                relayout->moved[axis] = place;
                next = place + 1;
            }
        }
    }
}

bool relayout_of(const Node *node, bool undoes, Relayout *relayout) {
    relayout->permutes = node_is(node, "Transpose");
    if ((!relayout->permutes && !node_is_reshaping(node)) || !node->is_inferred ||
        !type_is_ranked(&node->outputs[0]->type) || !type_is_ranked(&node_input(node, 0)->type))
        return false;
    relayout->old = undoes ? node->outputs[0]->type.shape : *node_input_shape(node, 0);
    relayout->new = undoes ? *node_input_shape(node, 0) : node->outputs[0]->type.shape;
    if (!relayout->permutes) {
        find_kept_axes(relayout);
        Dim count = shape_count(&relayout->old);
        return !dim_is(count, 0) && dim_equal(count, shape_count(&relayout->new));
    }
    const Attribute *permutation = node_attribute(node, "perm");
    for (int axis = 0; axis < relayout->old.rank; axis++) {
        int source = permutation ? (int)permutation->integers[axis] : relayout->old.rank - 1 - axis;
        relayout->moved[undoes ? axis : source] = undoes ? source : axis;
    }
    return true;
}

/* The axes that are not kept must be all there, or all broadcast. */
bool relayout_shape(const Relayout *relayout, const Shape *shape, Shape *result) {
    int missing = relayout->old.rank - shape->rank;
    if (shape->rank < 0 || missing < 0)
        return false;
    bool all_there = true;
    bool all_broadcast = true;
    for (int axis = 0; axis < relayout->old.rank; axis++) {
        Dim size = axis < missing ? dim_of(1) : shape->dims[axis - missing];
        all_there &= relayout->moved[axis] >= 0 || dim_equal(size, relayout->old.dims[axis]);
        all_broadcast &= relayout->moved[axis] >= 0 || dim_is(size, 1);
    }
    result->rank = relayout->new.rank;
    for (int axis = 0; axis < result->rank; axis++)
        result->dims[axis] = all_there ? relayout->new.dims[axis] : dim_of(1);
    for (int axis = 0; axis < relayout->old.rank; axis++)
        if (relayout->moved[axis] >= 0)
            result->dims[relayout->moved[axis]] =
                axis < missing ? dim_of(1) : shape->dims[axis - missing];
    return all_there || all_broadcast;
}

/* How an operator names the axes that it works along. */
typedef enum AxisUse {
    USES_OTHERWISE,
    USES_NO_AXIS,
    USES_AXIS_ATTRIBUTE,
    USES_AXES_INPUT,
    USES_LAST_AXIS,
    USES_SLICE_AXES,
    USES_PAD_AMOUNTS,
} AxisUse;

static bool is_any_of(const Node *node, const char *const *names) {
    for (; *names; names++)
        if (node_is(node, *names))
            return true;
    return false;
}

static AxisUse axis_use(const Node *node) {
    static const char *const along_axis[] = {"Concat",     "Split",           "Softmax",
                                             "LogSoftmax", "Hardmax",         "ArgMax",
                                             "ArgMin",     "LpNormalization", NULL};
    static const char *const by_rows[] = {"MatMul", "Gemm", "LayerNormalization",
                                          "RMSNormalization", NULL};
    if (node_has_kind(node, OPERATOR_ELEMENTWISE))
        return USES_NO_AXIS;
    if ((node_is(node, "QuantizeLinear") || node_is(node, "DequantizeLinear")) &&
        !node_int(node, "block_size"))
        return value_rank(node_input(node, 1)) == 0 ? USES_NO_AXIS : USES_AXIS_ATTRIBUTE;
    if (is_any_of(node, by_rows))
        return USES_LAST_AXIS;
    if (is_any_of(node, along_axis))
        return USES_AXIS_ATTRIBUTE;
    if (node->op && operator_find_spec(node->op, "noop_with_empty_axes"))
        return USES_AXES_INPUT;
    return node_is(node, "Slice") ? USES_SLICE_AXES
           : node_is(node, "Pad") ? USES_PAD_AMOUNTS
                                  : USES_OTHERWISE;
}

static bool is_product(const Node *node) {
    return node_is(node, "MatMul") || node_is(node, "Gemm");
}

static bool works_by_rows(const Node *node) {
    int rank = node_input_shape(node, 0)->rank;
    if (!is_product(node))
        return node_axis(node, "axis", rank) == rank - 1 && value_rank(node_input(node, 1)) <= 1 &&
               (!node_input(node, 2) || value_rank(node_input(node, 2)) <= 1);
    return value_rank(node_input(node, 1)) == 2 &&
           (node_is(node, "MatMul") || !node_int(node, "transA"));
}

/* The axes that the node works along; false if they are not known. */
static bool named_axes(const Node *node, AxisUse use, Axes *axes) {
    int rank = node_input_shape(node, 0)->rank;
    const Tensor *listed = node_tensor(node, use == USES_SLICE_AXES ? 3 : 1);
    *axes = (Axes){0};
    if (use == USES_AXES_INPUT || use == USES_SLICE_AXES)
        return listed && axes_read(listed, rank, axes, NULL) && axes->count;
    if (use == USES_PAD_AMOUNTS) {
        for (; axes->count < rank; axes->count++)
            axes->items[axes->count] = axes->count;
        return listed && !node_input(node, 3);
    }
    if (use != USES_NO_AXIS)
        axes->items[axes->count++] =
            use == USES_LAST_AXIS ? rank - 1 : node_axis(node, "axis", rank);
    /* A single scale is valid whatever the axis says. */
    if (axes->count && (axes->items[0] < 0 || axes->items[0] >= rank))
        return false;
    return use != USES_LAST_AXIS || works_by_rows(node);
}

bool relayout_moves_input(const Node *node, int input) {
    const Value *value = node_input(node, input);
    if (!value || (input == 1 && node_is(node, "CastLike")))
        return false;
    if (node_has_kind(node, OPERATOR_ELEMENTWISE) || (input == 2 && node_is(node, "Gemm")))
        return value_rank(value) > 0;
    return input == 0 || node_is(node, "Concat");
}

bool relayout_moves_output(const Relayout *relayout, const Value *output) {
    return value_rank(output) == relayout->old.rank;
}

/* Whether the value has the old rank and all the axes that are not kept. */
static bool is_whole(const Relayout *relayout, const Value *value) {
    if (!type_is_ranked(&value->type) || value_rank(value) != relayout->old.rank)
        return false;
    for (int axis = 0; axis < relayout->old.rank; axis++)
        if (relayout->moved[axis] < 0 &&
            !dim_equal(value->type.shape.dims[axis], relayout->old.dims[axis]))
            return false;
    return true;
}

bool relayout_accepts(const Relayout *relayout, const Node *node) {
    AxisUse use = node->is_inferred ? axis_use(node) : USES_OTHERWISE;
    Axes axes;
    if (use == USES_OTHERWISE || (node->output_count > 1 && !node_is(node, "Split")) ||
        !node_inputs_are_ranked(node) || !named_axes(node, use, &axes) || !relayout->old.rank ||
        !is_whole(relayout, use == USES_NO_AXIS ? node->outputs[0] : node_input(node, 0)) ||
        !type_is_ranked(&node->outputs[0]->type))
        return false;
    for (int i = 0; i < axes.count; i++)
        if (relayout->moved[axes.items[i]] < (use == USES_LAST_AXIS ? relayout->new.rank - 1 : 0) ||
            !relayout->new.rank)
            return false;
    Shape shape;
    for (int i = 0; i < node->input_count; i++)
        if (relayout_moves_input(node, i) &&
            !relayout_shape(relayout, node_input_shape(node, i), &shape))
            return false;
    return use != USES_PAD_AMOUNTS || relayout->old.rank == relayout->new.rank;
}

static Value *build_moved_amounts(Patch *patch, const Relayout *relayout, const Node *pad) {
    Padding padding;
    int rank = relayout->old.rank;
    int64_t amounts[2 * MAX_RANK];
    pad_amounts(pad, &padding, patch->builder.error);
    for (int axis = 0; axis < rank; axis++) {
        amounts[relayout->moved[axis]] = padding.before[axis].constant;
        amounts[relayout->moved[axis] + rank] = padding.after[axis].constant;
    }
    return build_integers(&patch->builder, amounts, 2 * rank);
}

/* The list of axes has the element type of the old one, which a Slice needs. */
static Value *build_moved_axes(Patch *patch, const Relayout *relayout, const Axes *axes,
                               const Value *old) {
    int64_t moved[MAX_RANK];
    for (int i = 0; i < axes->count; i++)
        moved[i] = relayout->moved[axes->items[i]];
    return build_cast(&patch->builder, build_integers(&patch->builder, moved, axes->count),
                      old->type.element);
}

/* Gemm takes only matrices, so on other ranks it becomes its expansion. */
static Value **build_expanded_gemm(Patch *patch, const Node *node, Value **inputs) {
    Use uses[3] = {0};
    Node moved = *node;
    moved.inputs = uses;
    for (int i = 0; i < node->input_count; i++)
        uses[i].value = inputs[i];
    return build_expansion(&patch->builder, &moved);
}

Value **relayout_build(Patch *patch, const Relayout *relayout, const Node *node, Value **inputs) {
    AxisUse use = axis_use(node);
    Axes axes;
    named_axes(node, use, &axes);
    Attribute axis = attribute_int("axis", -1);
    if (node_is(node, "Gemm") && relayout->new.rank != 2)
        return build_expanded_gemm(patch, node, inputs);
    if (use == USES_AXIS_ATTRIBUTE)
        axis.integer = relayout->moved[axes.items[0]];
    else if (use == USES_PAD_AMOUNTS)
        inputs[1] = build_moved_amounts(patch, relayout, node);
    int listed = use == USES_SLICE_AXES ? 3 : 1;
    if (use == USES_AXES_INPUT || use == USES_SLICE_AXES)
        inputs[listed] = build_moved_axes(patch, relayout, &axes, inputs[listed]);
    bool has_axis = use == USES_AXIS_ATTRIBUTE || (use == USES_LAST_AXIS && !is_product(node));
    return build_like(&patch->builder, node, (Values){inputs, node->input_count},
                      (Attributes){&axis, has_axis});
}

IndexMap *relayout_view(const Relayout *relayout, const Value *value, Arena *arena) {
    Symbols *symbols = value->graph->model->symbols;
    const Shape *shape = &value->type.shape;
    Shape new;
    relayout_shape(relayout, shape, &new);
    if (!relayout->permutes)
        return index_map_reshape(arena, symbols, shape, &new);
    IndexMap *view = index_map_create(arena, symbols, &new, true);
    Access *access = index_map_add_access(view, 0, shape);
    for (int axis = 0; axis < shape->rank; axis++)
        access->index[axis] =
            index_map_variable(view, relayout->moved[axis + new.rank - shape->rank]);
    return view;
}

IndexMap *relayout_view_back(const Relayout *relayout, const Value *output, const Value *result,
                             Arena *arena) {
    Symbols *symbols = output->graph->model->symbols;
    if (!relayout->permutes)
        return index_map_reshape(arena, symbols, &result->type.shape, &output->type.shape);
    Axes axes = {0};
    if (!relayout_moves_output(relayout, output))
        named_axes(output->producer, axis_use(output->producer), &axes);
    unsigned dropped = 0;
    for (int i = 0; i < axes.count; i++)
        dropped |= 1U << relayout->moved[axes.items[i]];
    int permutation[MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < relayout->old.rank; axis++) {
        int place = relayout->moved[axis];
        if (!(dropped >> place & 1))
            permutation[count++] = place - __builtin_popcount(dropped & axes_between(0, place));
    }
    return index_map_permutation(arena, symbols, &result->type.shape, permutation);
}
