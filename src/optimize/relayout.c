#include "optimize/relayout.h"

#include "graph/numbers.h"
#include "index/compose.h"
#include "ops/arithmetic_parts.h"
#include "ops/layout_call.h"
#include "ops/slicing.h"
#include "optimize/matching.h"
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

Relayout relayout_permuting(const Shape *old, Order order) {
    Relayout relayout = {*old, order_shape(order, old), .permutes = true};
    for (int place = 0; place < order.rank; place++)
        relayout.moved[order.axes[place]] = place;
    return relayout;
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
    Order order = transpose_order(node);
    *relayout = relayout_permuting(&relayout->old, undoes ? order_inverse(order) : order);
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
    USES_EVERY_AXIS, /* its other inputs have an entry for each */
} AxisUse;

static bool is_reduce(const Node *node) {
    return node->op && operator_find_spec(node->op, "noop_with_empty_axes");
}

static AxisUse axis_use(const Node *node) {
    if (node_has_kind(node, OPERATOR_ELEMENTWISE))
        return USES_NO_AXIS;
    if ((node_is(node, "QuantizeLinear") || node_is(node, "DequantizeLinear")) &&
        !node_int(node, "block_size"))
        return dim_is(shape_count(node_input_shape(node, 1)), 1) ? USES_NO_AXIS
                                                                 : USES_AXIS_ATTRIBUTE;
    if (IS_ANY_OF(node, "MatMul", "Gemm", "LayerNormalization", "RMSNormalization"))
        return USES_LAST_AXIS;
    if (node_has_flag(node, OPERATOR_ALONG_AXIS) ||
        (node_is(node, "Gather") && value_rank(node_input(node, 1)) <= 1))
        return USES_AXIS_ATTRIBUTE;
    if (is_reduce(node) || node_is(node, "CumSum"))
        return USES_AXES_INPUT;
    if (node_is(node, "Slice") || (node_is(node, "Pad") && node_input(node, 3)))
        return USES_SLICE_AXES;
    if (node_is(node, "Pad") && node_tensor(node, 1))
        return USES_PAD_AMOUNTS;
    /* Runtimes interpolate only along the axes that images have. */
    if (node_is(node, "Resize"))
        return node_string_is(node, "mode", "nearest") && !node_attribute(node, "axes")
                   ? USES_EVERY_AXIS
                   : USES_OTHERWISE;
    return IS_ANY_OF(node, "Pad", "Tile", "Expand") ? USES_EVERY_AXIS : USES_OTHERWISE;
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

/* How many entries a vector has; 0 if it is omitted, and -1 if that is not known. */
static int64_t entry_count(const Value *vector) {
    Dim count = vector ? shape_count(&vector->type.shape) : dim_of(0);
    return dim_is_constant(count) ? count.constant : -1;
}

static bool first_axes(int64_t count, int rank, Axes *axes) {
    for (; axes->count < count && axes->count < rank; axes->count++)
        axes->items[axes->count] = axes->count;
    return count > 0;
}

static bool listed_axes(const Node *node, int input, Axes *axes) {
    int rank = node_input_shape(node, 0)->rank;
    const Tensor *listed = node_tensor(node, input);
    if (entry_count(node_input(node, input)))
        return listed && axes_read(listed, rank, axes, NULL);
    if (is_reduce(node))
        return !node_int(node, "noop_with_empty_axes") && first_axes(rank, rank, axes);
    return node_is(node, "Slice") && first_axes(entry_count(node_input(node, 1)), rank, axes);
}

static bool padded_axes(const Node *node, Axes *axes) {
    Padding padding;
    Error ignored;
    ignored.failed = false;
    if (!pad_amounts(node, &padding, &ignored))
        return false;
    for (int axis = 0; axis < node_input_shape(node, 0)->rank; axis++)
        if (!dim_is(padding.before[axis], 0) || !dim_is(padding.after[axis], 0))
            axes->items[axes->count++] = axis;
    return true;
}

/* Whether an input of a node that uses every axis lists them, once or twice over. */
static bool lists_axes(const Node *node, int input) {
    return input && entry_count(node_input(node, input)) && (input == 1 || !node_is(node, "Pad"));
}

static bool every_axis(const Node *node, Axes *axes) {
    int rank = node_input_shape(node, 0)->rank;
    for (int i = 0; i < node->input_count; i++) {
        int64_t count = entry_count(node_input(node, i));
        if (lists_axes(node, i) && (count < 0 || !rank || count % rank || count > 2L * rank))
            return false;
    }
    return value_rank(node->outputs[0]) == rank && first_axes(rank, rank, axes);
}

/* The axes that the node works along; false if they are not known. */
static bool named_axes(const Node *node, AxisUse use, Axes *axes) {
    int rank = node_input_shape(node, 0)->rank;
    *axes = (Axes){0};
    if (use == USES_AXES_INPUT || use == USES_SLICE_AXES)
        return listed_axes(node, use == USES_SLICE_AXES ? 3 : 1, axes);
    if (use == USES_PAD_AMOUNTS || use == USES_EVERY_AXIS)
        return use == USES_PAD_AMOUNTS ? padded_axes(node, axes) : every_axis(node, axes);
    if (use != USES_NO_AXIS)
        axes->items[axes->count++] =
            use == USES_LAST_AXIS ? rank - 1 : node_axis(node, "axis", rank);
    /* A scale of unknown length may be a single one, which is valid whatever the axis says. */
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
    return input == 0 || node_is(node, "Concat") || node_is(node, "GatherElements");
}

unsigned relayout_named_axes(const Node *node) {
    Axes axes;
    unsigned mask = 0;
    named_axes(node, axis_use(node), &axes);
    for (int i = 0; i < axes.count; i++)
        mask |= 1U << axes.items[i];
    return mask;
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
    AxisUse use =
        node->is_inferred && node_inputs_are_ranked(node) ? axis_use(node) : USES_OTHERWISE;
    Axes axes;
    if (use == USES_OTHERWISE || (node->output_count > 1 && use != USES_AXIS_ATTRIBUTE) ||
        !named_axes(node, use, &axes) || !relayout->old.rank ||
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
    return use != USES_EVERY_AXIS || relayout->old.rank == relayout->new.rank;
}

static Value *build_moved_amounts(Builder *builder, const Relayout *relayout, const Node *pad,
                                  const Axes *axes) {
    Padding padding;
    int rank = relayout->new.rank;
    int64_t amounts[2 * MAX_RANK] = {0};
    pad_amounts(pad, &padding, builder->error);
    for (int i = 0; i < axes->count; i++) {
        int axis = axes->items[i];
        amounts[relayout->moved[axis]] = padding.before[axis].constant;
        amounts[relayout->moved[axis] + rank] = padding.after[axis].constant;
    }
    return build_integers(builder, amounts, 2 * rank);
}

static Value *build_moved_entries(Builder *builder, const Relayout *relayout, Value *vector) {
    int rank = relayout->old.rank;
    int count = (int)entry_count(vector);
    int64_t sources[2 * MAX_RANK];
    for (int i = 0; i < count; i++)
        sources[relayout->moved[i % rank] + i / rank * rank] = i;
    Value *moved =
        build(builder, "Gather", VALUES(vector, build_integers(builder, sources, count)));
    return moved->constant ? build_constant(builder, moved->constant) : moved;
}

/* The axes have the element type of a Slice's starts, and CumSum's is a scalar. */
static Value *build_moved_axes(Builder *builder, const Relayout *relayout, const Node *node,
                               const Axes *axes) {
    Tensor *moved = tensor_create(builder_arena(builder),
                                  node_is(node, "Slice") ? node_element(node, 1) : ELEMENT_INT64,
                                  &(int64_t){axes->count}, !node_is(node, "CumSum"));
    for (int i = 0; i < axes->count; i++)
        tensor_set_integer(moved, i, relayout->moved[axes->items[i]]);
    return build_constant(builder, moved);
}

/* Gemm takes only matrices, so on other ranks it becomes its expansion. */
static Value **build_expanded_gemm(Builder *builder, const Node *node, Value *const *inputs) {
    Use uses[3] = {0};
    Node moved = *node;
    moved.inputs = uses;
    for (int i = 0; i < node->input_count; i++)
        uses[i].value = inputs[i];
    return build_expansion(builder, &moved);
}

Value **relayout_build(Builder *builder, const Relayout *relayout, const Node *node,
                       Value *const *given) {
    if (node_is(node, "Gemm") && relayout->new.rank != 2)
        return build_expanded_gemm(builder, node, given);
    AxisUse use = axis_use(node);
    Axes axes;
    named_axes(node, use, &axes);
    int listed = use == USES_SLICE_AXES ? 3 : use == USES_AXES_INPUT;
    int count = node->input_count > listed ? node->input_count : listed + 1;
    Value **inputs = ARENA_ARRAY(builder_arena(builder), Value *, count);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = use == USES_EVERY_AXIS && lists_axes(node, i)
                        ? build_moved_entries(builder, relayout, given[i])
                        : given[i];
    if (listed)
        inputs[listed] = build_moved_axes(builder, relayout, node, &axes);
    if (use == USES_PAD_AMOUNTS)
        inputs[1] = build_moved_amounts(builder, relayout, node, &axes);
    Attribute axis =
        attribute_int("axis", use == USES_AXIS_ATTRIBUTE ? relayout->moved[axes.items[0]] : -1);
    bool has_axis = use == USES_AXIS_ATTRIBUTE || (use == USES_LAST_AXIS && !is_product(node));
    return build_like(builder, node, (Values){inputs, count}, (Attributes){&axis, has_axis});
}

int product_weight_axis(const Node *node) {
    if (!is_product(node) || !works_by_rows(node))
        return -1;
    return node_is(node, "Gemm") && node_int(node, "transB");
}

Value *build_reordered_within(Builder *builder, Value *value, int axis, const Shape *parts,
                              Order order) {
    const Shape *shape = &value->type.shape;
    int64_t sizes[MAX_RANK] = {shape_product(shape, 0, axis).constant};
    Order whole = order_identity(parts->rank + 2);
    for (int k = 0; k < parts->rank; k++) {
        sizes[k + 1] = parts->dims[k].constant;
        whole.axes[k + 1] = (int8_t)(order.axes[k] + 1);
    }
    sizes[parts->rank + 1] = shape_product(shape, axis + 1, shape->rank).constant;
    Value *split =
        build_reshape(builder, value, VALUES(build_integers(builder, sizes, whole.rank)));
    return build_reshape(builder, build_reordered(builder, split, whole),
                         VALUES(build_sizes(builder, value, 0, shape->rank)));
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
    unsigned named =
        relayout_moves_output(relayout, output) ? 0 : relayout_named_axes(output->producer);
    unsigned dropped = 0;
    for (int axis = 0; axis < relayout->old.rank; axis++)
        dropped |= (named >> axis & 1) << relayout->moved[axis];
    int permutation[MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < relayout->old.rank; axis++) {
        int place = relayout->moved[axis];
        if (!(dropped >> place & 1))
            permutation[count++] = place - __builtin_popcount(dropped & axes_between(0, place));
    }
    return index_map_permutation(arena, symbols, &result->type.shape, permutation);
}
