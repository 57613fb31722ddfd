/* The nodes that only move elements. */
#include "formats/nnef/writer.h"

#include "base/integer.h"
#include "graph/numbers.h"
#include "ops/slicing.h"

#include <math.h>

/* The standard has no gather that tract knows, so a short one is slices side by side. */
enum { MAX_PICKED_RUNS = 256 };

const char *emit_on_axes(Writer *writer, const char *name, const char *input, unsigned mask) {
    return mask ? emit(writer, "%s(%s, axes = %s)", name, input, axes_text(writer, mask)) : input;
}

/* Only the axes that change are named, so that tract has few symbolic sizes to compare. */
static const char *reshape_text(Writer *writer, const char *input, const Shape *from,
                                const Shape *to) {
    int start = 0;
    int kept = 0;
    int shorter = (int)integer_min(from->rank, to->rank);
    while (start < shorter && dim_equal(from->dims[start], to->dims[start]))
        start++;
    while (start + kept < shorter &&
           dim_equal(from->dims[from->rank - 1 - kept], to->dims[to->rank - 1 - kept]))
        kept++;
    unsigned removed = axes_between(start, from->rank - kept);
    unsigned added = axes_between(start, to->rank - kept);
    if (!removed && !added)
        return phrase(writer, "copy(%s)", input);
    if (!removed || !added)
        return phrase(writer, "%s(%s, axes = %s)", added ? "unsqueeze" : "squeeze", input,
                      axes_text(writer, added | removed));
    return phrase(writer, "reshape(%s, shape = %s, axis_start = %d, axis_count = %d)", input,
                  sizes_text(writer, to->dims + start, to->rank - kept - start), start,
                  from->rank - kept - start);
}

static const char *write_reshape(Writer *writer, const Node *node) {
    return reshape_text(writer, operand(writer, node_input(node, 0)), node_input_shape(node, 0),
                        &node->outputs[0]->type.shape);
}

static const char *write_transpose(Writer *writer, const Node *node) {
    Attribute given = node_value(node, "perm");
    int rank = node_input_shape(node, 0)->rank;
    int64_t order[MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        order[axis] = given.count ? integer_modulo(given.integers[axis], rank) : rank - 1 - axis;
    return phrase(writer, "transpose(%s, axes = %s)", operand(writer, node_input(node, 0)),
                  integers_text(writer, order, rank));
}

void list_append(Text *list, const char *item) {
    text_format(list, "%s%s", list->size ? ", " : "", item);
}

static const char *concat_text(Writer *writer, const Text *parts, int axis) {
    return phrase(writer, "concat([%s], axis = %d)", text_string(parts), axis);
}

static const char *write_concat(Writer *writer, const Node *node) {
    Text parts = {.arena = writer->arena};
    int axis = node_axis(node, "axis", value_rank(node->outputs[0]));
    for (int i = 0; i < node->input_count; i++)
        if (!dim_is(node_input_shape(node, i)->dims[axis], 0))
            list_append(&parts, operand(writer, node_input(node, i)));
    return concat_text(writer, &parts, axis);
}

static const char *slice_text(Writer *writer, const char *input, int axis, Dim begin, Dim end) {
    return phrase(writer, "slice(%s, axes = [%d], begin = [%s], end = [%s])", input, axis,
                  size_text(writer, begin), size_text(writer, end));
}

static const char *emit_slice(Writer *writer, const char *input, int axis, Dim begin, Dim end) {
    return emit(writer, "%s", slice_text(writer, input, axis, begin, end));
}

/* The given positions of an axis; NULL if they are too scattered. */
static const char *picks_text(Writer *writer, const char *input, int axis, const int64_t *positions,
                              int64_t count) {
    int64_t runs = 0;
    for (int64_t i = 0; i < count; i++)
        runs += !i || positions[i] != positions[i - 1] + 1;
    if (!runs || runs > (writer->in_tract ? 1 : MAX_PICKED_RUNS))
        return NULL;
    if (runs == 1)
        return slice_text(writer, input, axis, dim_of(positions[0]), dim_of(positions[0] + count));
    Text parts = {.arena = writer->arena};
    for (int64_t first = 0, next = 1; first < count; next++) {
        if (next < count && positions[next] == positions[next - 1] + 1)
            continue;
        list_append(&parts, emit_slice(writer, input, axis, dim_of(positions[first]),
                                       dim_of(positions[next - 1] + 1)));
        first = next;
    }
    return concat_text(writer, &parts, axis);
}

static const char *write_gather(Writer *writer, const Node *node) {
    const Tensor *indices = node_tensor(node, 1);
    Shape picked = *node_input_shape(node, 0);
    int axis = node_axis(node, "axis", picked.rank);
    const char *input = operand(writer, node_input(node, 0));
    if (indices && dim_is_constant(picked.dims[axis]) && picked.dims[axis].constant) {
        int64_t *positions = tensor_integers(indices, writer->arena);
        for (int64_t i = 0; i < tensor_count(indices); i++)
            positions[i] = integer_modulo(positions[i], picked.dims[axis].constant);
        const char *picks = picks_text(writer, input, axis, positions, tensor_count(indices));
        picked.dims[axis] = dim_of(tensor_count(indices));
        if (picks && indices->rank != 1)
            return reshape_text(writer, emit(writer, "%s", picks), &picked,
                                &node->outputs[0]->type.shape);
        if (picks)
            return picks;
    }
    return phrase(writer, "tract_core_gather(%s, %s, axis = %d)", input,
                  operand(writer, node_input(node, 1)), axis);
}

/* Folds the axis into rows of one step, and takes a column. NULL if the rows do not fit. */
static const char *column_text(Writer *writer, const char *input, int axis, int64_t size,
                               const SliceRange *range) {
    int64_t covered = range->length.constant * range->step;
    int64_t first = integer_min(range->start.constant, size - covered);
    if (range->step < 0 || first < 0)
        return NULL;
    input = emit(writer, "reshape(%s, shape = %s, axis_start = %d, axis_count = 1)",
                 emit_slice(writer, input, axis, dim_of(first), dim_of(first + covered)),
                 integers_text(writer, INTEGERS(range->length.constant, range->step)), axis);
    Dim column = dim_offset(range->start, -first);
    return phrase(writer, "squeeze(%s, axes = [%d])",
                  emit_slice(writer, input, axis + 1, column, dim_offset(column, 1)), axis + 1);
}

/* A stride is never written: Khronos and tract read a negative one differently, and tract fails to
 * load some graphs that have any. */
static const char *range_text(Writer *writer, const char *input, int axis, Dim size,
                              const SliceRange *range) {
    Dim end = dim_add(range->start, dim_scale(range->length, range->step));
    if (range->step == 1 || dim_is(range->length, 1))
        return slice_text(writer, input, axis, range->start, dim_add(range->start, range->length));
    bool is_constant =
        dim_is_constant(size) && dim_is_constant(range->start) && dim_is_constant(range->length);
    const char *text = is_constant ? column_text(writer, input, axis, size.constant, range) : NULL;
    if (!text && is_constant && range->length.constant <= MAX_PICKED_RUNS) {
        int64_t positions[MAX_PICKED_RUNS];
        for (int64_t i = 0; i < range->length.constant; i++)
            positions[i] = range->start.constant + i * range->step;
        text = picks_text(writer, input, axis, positions, range->length.constant);
    }
    if (text)
        return text;
    const char *positions =
        emit(writer, "tract_core_range(%s, %s, %lld)", size_text(writer, range->start),
             size_text(writer, end), (long long)range->step);
    return phrase(writer, "tract_core_gather(%s, %s, axis = %d)", input, positions, axis);
}

const char *emit_strided(Writer *writer, const char *input, int axis, Dim size, int64_t stride) {
    SliceRange range = {true, dim_of(0), dim_ceil_divide(size, dim_of(stride)), stride};
    return emit(writer, "%s", range_text(writer, input, axis, size, &range));
}

/* Steps that build on each other, of which the last need not get an identifier yet. */
typedef struct Chain {
    const char *identifier, *pending;
} Chain;

static const char *chain_input(Writer *writer, Chain *chain) {
    if (chain->pending)
        *chain = (Chain){emit(writer, "%s", chain->pending), NULL};
    return chain->identifier;
}

static const char *chain_text(Writer *writer, const Chain *chain) {
    return chain->pending ? chain->pending : phrase(writer, "copy(%s)", chain->identifier);
}

static const char *write_slice(Writer *writer, const Node *node) {
    const Shape *shape = node_input_shape(node, 0);
    SliceRange ranges[MAX_RANK];
    Chain chain = {operand(writer, node_input(node, 0)), NULL};
    if (!slice_ranges(node, ranges, writer->error))
        return writer_fail(writer, "its axes and steps must be constant");
    for (int axis = 0; axis < shape->rank; axis++) {
        if (!ranges[axis].is_known)
            return writer_fail(writer, "its bounds depend on the data, which NNEF cannot say");
        if (ranges[axis].step != 1 || !dim_same(ranges[axis].length, shape->dims[axis]))
            chain.pending = range_text(writer, chain_input(writer, &chain), axis, shape->dims[axis],
                                       &ranges[axis]);
    }
    return chain_text(writer, &chain);
}

static const char *write_split(Writer *writer, const Node *node) {
    int axis = node_axis(node, "axis", node_input_shape(node, 0)->rank);
    Dim begin = dim_of(0);
    for (int i = 0; i < node->output_count; i++) {
        Dim end = dim_add(begin, node->outputs[i]->type.shape.dims[axis]);
        if (node->outputs[i]->uses)
            define(writer, VALUES(node->outputs[i]),
                   dim_equal(begin, end) ? empty_text(writer, &node->outputs[i]->type)
                                         : slice_text(writer, operand(writer, node_input(node, 0)),
                                                      axis, begin, end));
        begin = end;
    }
    return NULL;
}

static const char *broadcast_text(Writer *writer, const char *input, const Shape *from,
                                  const Shape *shape) {
    int missing = shape->rank - from->rank;
    input = emit_on_axes(writer, "unsqueeze", input, axes_between(0, missing));
    if (!shape_is_constant(shape) || !shape_is_constant(from) || dim_is(shape_count(shape), 0))
        return phrase(writer, "tract_core_broadcast(%s, shape = %s)", input,
                      sizes_text(writer, shape->dims, shape->rank));
    Shape repeats = *shape;
    for (int axis = missing; axis < shape->rank; axis++)
        repeats.dims[axis] = dim_floor_divide(shape->dims[axis], from->dims[axis - missing]);
    return shape->rank ? phrase(writer, "tile(%s, repeats = %s)", input,
                                sizes_text(writer, repeats.dims, repeats.rank))
                       : phrase(writer, "copy(%s)", input);
}

static const char *filled_text(Writer *writer, const Type *type, const Tensor *fill) {
    Tensor *scalar = tensor_create(writer->arena, type->element, NULL, 0);
    if (fill)
        tensor_move(scalar, 0, fill, 0, 1);
    return broadcast_text(writer, variable(writer, scalar, NULL), &(Shape){0}, &type->shape);
}

const char *empty_text(Writer *writer, const Type *type) {
    return filled_text(writer, type, NULL);
}

static const char *write_filled(Writer *writer, const Node *node) {
    const Attribute *fill = node_attribute(node, "value");
    return filled_text(writer, &node->outputs[0]->type, fill ? fill->tensor : NULL);
}

static bool feeds_product(const Value *value, int views_left) {
    VALUE_EACH_USE (use, value)
        if (node_is(use->node, "MatMul") ||
            (views_left && node_has_kind(use->node, OPERATOR_VIEW) &&
             feeds_product(use->node->outputs[0], views_left - 1)))
            return true;
    return false;
}

/* tract drops a tile before a product, and then miscomputes that. So such an Expand or Tile is
 * written as copies side by side; NULL for any other. */
static const char *copies_text(Writer *writer, const Node *node) {
    const Shape *to = &node->outputs[0]->type.shape;
    const Shape *from = node_input_shape(node, 0);
    if (!shape_is_constant(to) || !shape_is_constant(from) || !feeds_product(node->outputs[0], 2) ||
        shape_count(to).constant / shape_count(from).constant > MAX_PICKED_RUNS)
        return NULL;
    int missing = to->rank - from->rank;
    Chain chain = {operand_of_rank(writer, node_input(node, 0), to->rank), NULL};
    for (int axis = 0; axis < to->rank; axis++) {
        int64_t count =
            to->dims[axis].constant / (axis < missing ? 1 : from->dims[axis - missing].constant);
        Text parts = {.arena = writer->arena};
        for (int64_t i = 0; i < count && count > 1; i++)
            list_append(&parts, chain_input(writer, &chain));
        chain.pending = count > 1 ? concat_text(writer, &parts, axis) : chain.pending;
    }
    return chain_text(writer, &chain);
}

static const char *write_expand(Writer *writer, const Node *node) {
    const char *copies = copies_text(writer, node);
    if (copies)
        return copies;
    return broadcast_text(writer, operand(writer, node_input(node, 0)), node_input_shape(node, 0),
                          &node->outputs[0]->type.shape);
}

static const char *write_tile(Writer *writer, const Node *node) {
    const char *copies = copies_text(writer, node);
    if (copies)
        return copies;
    Contents repeats = value_contents(node_input(node, 1));
    return phrase(writer, "tile(%s, repeats = %s)", operand(writer, node_input(node, 0)),
                  sizes_text(writer, repeats.items, repeats.count));
}

/* What goes before or after one axis of `input`, which has the type `type`. */
static const char *emit_border(Writer *writer, const Node *node, const char *input, Type type,
                               int axis, Dim amount, bool is_after) {
    Dim size = type.shape.dims[axis];
    Shape edge = type.shape;
    edge.dims[axis] = dim_of(1);
    type.shape.dims[axis] = amount;
    if (node_string_is(node, "mode", "edge")) {
        Dim position = is_after ? dim_offset(size, -1) : dim_of(0);
        return emit(writer, "%s",
                    broadcast_text(
                        writer, emit_slice(writer, input, axis, position, dim_offset(position, 1)),
                        &edge, &type.shape));
    }
    if (node_string_is(node, "mode", "wrap") && dim_compare_less(size, amount) != TRUTH_YES)
        return emit_slice(writer, input, axis, is_after ? dim_of(0) : dim_subtract(size, amount),
                          is_after ? amount : size);
    if (!node_string_is(node, "mode", "constant"))
        return writer_fail(writer, "NNEF cannot pad by these amounts in this mode");
    const Value *fill = node_input(node, 2);
    return emit(writer, "%s",
                fill ? broadcast_text(writer, operand(writer, fill), &fill->type.shape, &type.shape)
                     : filled_text(writer, &type, NULL));
}

/* The attributes with which `pad` does the node's work; NULL if it cannot. "edge" has no spelling
 * that Khronos and tract share. */
static const char *border_text(Writer *writer, const Node *node, const Padding *padding) {
    const Tensor *fill = node_tensor(node, 2);
    for (int axis = 0; axis < node_input_shape(node, 0)->rank; axis++)
        if (!dim_is_constant(padding->before[axis]) || !dim_is_constant(padding->after[axis]))
            return NULL;
    if (node_string_is(node, "mode", "reflect")) {
        writer_needs_floats(writer, node_input(node, 0));
        return "border = 'reflect'";
    }
    bool is_plain = node_string_is(node, "mode", "constant") &&
                    node_element(node, 0) == ELEMENT_FLOAT &&
                    (!node_input(node, 2) || (fill && isfinite(tensor_real(fill, 0))));
    return is_plain
               ? phrase(writer, "value = %s", real_text(writer, fill ? tensor_real(fill, 0) : 0))
               : NULL;
}

static const char *write_pad(Writer *writer, const Node *node) {
    Padding padding;
    if (!pad_amounts(node, &padding, writer->error))
        return writer_fail(writer, "its amounts depend on the data, which NNEF cannot say");
    const char *border = border_text(writer, node, &padding);
    Type type = node_input(node, 0)->type;
    Chain chain = {operand(writer, node_input(node, 0)), NULL};
    Text pairs = {.arena = writer->arena};
    bool grows = false;
    for (int axis = 0; axis < type.shape.rank; axis++) {
        Dim before = dim_max(padding.before[axis], dim_of(0));
        Dim after = dim_max(padding.after[axis], dim_of(0));
        Dim *size = &type.shape.dims[axis];
        Dim begin = dim_subtract(before, padding.before[axis]);
        Dim end = dim_add(*size, dim_subtract(padding.after[axis], after));
        if (!dim_equal(dim_subtract(end, begin), *size))
            chain.pending = slice_text(writer, chain_input(writer, &chain), axis, begin, end);
        *size = dim_subtract(end, begin);
        list_append(&pairs, phrase(writer, "(%lld, %lld)", (long long)before.constant,
                                   (long long)after.constant));
        grows |= !dim_is(before, 0) || !dim_is(after, 0);
        if (border || (dim_is(before, 0) && dim_is(after, 0)))
            continue;
        const char *input = chain_input(writer, &chain);
        Text parts = {.arena = writer->arena};
        if (!dim_is(before, 0))
            list_append(&parts, emit_border(writer, node, input, type, axis, before, false));
        list_append(&parts, input);
        if (!dim_is(after, 0))
            list_append(&parts, emit_border(writer, node, input, type, axis, after, true));
        chain.pending = concat_text(writer, &parts, axis);
        *size = node->outputs[0]->type.shape.dims[axis];
    }
    if (border && grows)
        return phrase(writer, "pad(%s, padding = [%s], %s)", chain_input(writer, &chain),
                      text_string(&pairs), border);
    return chain_text(writer, &chain);
}

const NodeWriter view_writers[] = {
    {"Identity|Reshape|Flatten|Squeeze|Unsqueeze", write_reshape},
    {"Transpose", write_transpose},
    {"Concat", write_concat},
    {"Gather", write_gather},
    {"Slice", write_slice},
    {"Split", write_split},
    {"Expand", write_expand},
    {"ConstantOfShape", write_filled},
    {"Tile", write_tile},
    {"Pad", write_pad},
    {0},
};
