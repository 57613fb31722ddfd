/* Operators that move elements, and those that make shapes or fill them. */
#include "base/text.h"
#include "formats/tflite/emitter.h"
#include "ops/layout_call.h"
#include "ops/slicing.h"

/* In a target that depends on data, any entry may be the 0 that copies the input's size. */
static LiteTensor *emit_reshape_target(Emitter *emitter, const Node *node) {
    LiteTensor *target = emit_operand(emitter, node, 1);
    if (node_int(node, "allowzero"))
        return target;
    const Shape *from = node_input_shape(node, 0);
    Shape copied = {.rank = result_shape(node)->rank};
    for (int axis = 0; axis < copied.rank && axis < from->rank; axis++)
        copied.dims[axis] = from->dims[axis];
    target = emit_cast(emitter, target, ELEMENT_INT32);
    LiteTensor *copies =
        emit_binary(emitter, LITE_EQUAL, target, emit_scalar(emitter, ELEMENT_INT32, 0));
    return emit_typed(emitter, LITE_SELECT_V2,
                      TENSORS(copies, emit_sizes(emitter, copied.dims, copied.rank, NULL), target),
                      NULL, ELEMENT_INT32, &target->shape);
}

static LiteTensor *emit_reshaping(Emitter *emitter, const Node *node) {
    return emit_reshape(emitter, emit_operand(emitter, node, 0), result_shape(node),
                        node_is(node, "Reshape") ? emit_reshape_target(emitter, node) : NULL);
}

static LiteTensor *emit_enlarged(Emitter *emitter, const LiteOperator *resize, LiteTensor *x,
                                 Dim rows, Dim columns) {
    Shape shape = *SHAPE(x->shape.dims[0], rows, columns, x->shape.dims[3]);
    return emit_move(emitter, resize->code,
                     TENSORS(x, emit_sizes(emitter, shape.dims + 1, 2, NULL)), &resize->options,
                     &shape);
}

/* A segmentation ends by enlarging its scores and giving them channels-first. With the height
 * enlarged only after the TRANSPOSE, that moves far less. NULL for anything else. */
static LiteTensor *emit_enlarged_planes(Emitter *emitter, const Node *transpose,
                                        const int64_t *permutation) {
    const LiteTensor *large = emit_operand(emitter, transpose, 0);
    const LiteOperator *resize = lite_made_by(large, LITE_RESIZE_BILINEAR);
    if (!resize || !value_only_reader(node_input(transpose, 0)) ||
        !order_equal(transpose_order(transpose), order_inverse(order_with_last(4, 1))))
        return NULL;
    LiteTensor *x = lite_input(resize, 0);
    const Dim *to = large->shape.dims;
    if (lite_made_by(x, LITE_DEQUANTIZE) || shape_product(&large->shape, 1, 4).terms ||
        x->shape.dims[1].terms || to[3].constant < 2 ||
        !dim_at_most(dim_scale(x->shape.dims[1], 4), to[1]))
        return NULL;
    x = emit_enlarged(emitter, resize, x, x->shape.dims[1], to[2]);
    return emit_enlarged(emitter, resize, emit_transpose(emitter, x, permutation), to[3], to[1]);
}

static LiteTensor *emit_transpose_node(Emitter *emitter, const Node *node) {
    int64_t permutation[MAX_RANK];
    order_integers(transpose_order(node), permutation);
    LiteTensor *planes = emit_enlarged_planes(emitter, node, permutation);
    return planes ? planes : emit_transpose(emitter, emit_operand(emitter, node, 0), permutation);
}

static LiteTensor *emit_concat(Emitter *emitter, const Node *node) {
    int axis = node_axis(node, "axis", result_shape(node)->rank);
    LiteTensors parts = {0};
    for (int i = 0; i < node->input_count; i++) {
        LiteTensor *part = emit_operand(emitter, node, i);
        if (parts.count)
            part = emit_relabel(emitter, part, parts.items[0]->quantization);
        if (!dim_is(part->shape.dims[axis], 0) || (!parts.count && i + 1 == node->input_count))
            LIST_PUSH(emitter->arena, &parts, part);
    }
    return emit_join(emitter, parts, axis, result_shape(node));
}

/* Spreads a vector with an entry for each of `axes` to one for all axes, the others being 0. */
static LiteTensor *emit_per_axis(Emitter *emitter, LiteTensor *entries, const Axes *axes,
                                 int rank) {
    int64_t sources[MAX_RANK], numbers[MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++)
        sources[axis] = axes->count;
    for (int i = 0; i < axes->count; i++) {
        sources[axes->items[i]] = i;
        numbers[axes->items[i]] =
            entries->data ? integer_max(tensor_integer(entries->data, i), -INT32_MAX) : 0;
    }
    if (entries->data)
        return emit_vector(emitter, numbers, rank);
    entries = emit_binary(emitter, LITE_MAXIMUM, entries,
                          emit_scalar(emitter, entries->element, -INT32_MAX));
    entries = emit_binary(emitter, LITE_MINIMUM, entries,
                          emit_scalar(emitter, entries->element, INT32_MAX));
    entries = emit_join(
        emitter,
        TENSORS(emit_cast(emitter, entries, ELEMENT_INT32), emit_vector(emitter, INTEGERS(0))), 0,
        SHAPE(dim_of(axes->count + 1)));
    return emit_move(emitter, LITE_GATHER, TENSORS(entries, emit_vector(emitter, sources, rank)),
                     NULL, SHAPE(dim_of(rank)));
}

/* The axes that a constant input lists, or else the first `count`. */
static Axes listed_axes(const Node *node, int input, int count) {
    Axes axes = {.count = count, .mask = axes_between(0, count)};
    for (int i = 0; i < count; i++)
        axes.items[i] = i;
    if (node_tensor(node, input))
        axes_read(node_tensor(node, input), node_input_shape(node, 0)->rank, &axes, NULL);
    return axes;
}

static LiteTensor *emit_strided(Emitter *emitter, const Node *node) {
    enum { STARTS = 1, ENDS, AXES, STEPS };
    LiteTensor *x = emit_operand(emitter, node, 0);
    int rank = x->shape.rank;
    Axes axes = listed_axes(node, AXES, (int)input_dim(node, STARTS, 0).constant);
    int64_t steps[MAX_RANK], whole = axes_between(0, rank) & ~axes.mask;
    for (int axis = 0; axis < rank; axis++)
        steps[axis] = 1;
    for (int i = 0; node_tensor(node, STEPS) && i < axes.count; i++)
        steps[axes.items[i]] =
            integer_clamp(tensor_integer(node_tensor(node, STEPS), i), -(1 << 30), 1 << 30);
    LiteTensor *begin = emit_per_axis(emitter, emit_operand(emitter, node, STARTS), &axes, rank);
    for (int axis = 0; axis < rank; axis++) {
        /* Going backward, ONNX takes a start before the first element as that element. */
        if (steps[axis] < 0 &&
            (!begin->data || tensor_integer(begin->data, axis) <
                                 -integer_max(dim_lowest(x->shape.dims[axis]), 1))) {
            LiteTensor *sizes = emit_sizes(emitter, x->shape.dims, rank, NULL);
            begin = emit_binary(emitter, LITE_MAXIMUM, begin,
                                emit_move(emitter, LITE_NEG, TENSORS(sizes), NULL, &sizes->shape));
            break;
        }
    }
    LiteTensor *end = emit_per_axis(emitter, emit_operand(emitter, node, ENDS), &axes, rank);
    return emit_move(emitter, LITE_STRIDED_SLICE,
                     TENSORS(x, begin, end, emit_vector(emitter, steps, rank)),
                     OPTIONS(.begin_mask = whole, .end_mask = whole), result_shape(node));
}

static LiteTensor *emit_slice_node(Emitter *emitter, const Node *node) {
    SliceRange ranges[MAX_RANK];
    Dim starts[MAX_RANK];
    const Shape *from = node_input_shape(node, 0);
    bool is_plain = slice_ranges(node, ranges, emitter->error);
    for (int axis = 0; is_plain && axis < from->rank; axis++) {
        SliceRange range = ranges[axis];
        starts[axis] = range.start;
        is_plain = range.is_known && (range.step == 1 || dim_is(range.length, 1)) &&
                   dim_is_constant(range.start) &&
                   (dim_is_constant(range.length) ||
                    dim_same(dim_add(range.start, range.length), from->dims[axis]));
    }
    return is_plain
               ? emit_slice(emitter, emit_operand(emitter, node, 0), starts, result_shape(node))
               : emit_strided(emitter, node);
}

static LiteTensor *emit_split(Emitter *emitter, const Node *node) {
    LiteTensor *x = emit_operand(emitter, node, 0);
    int axis = node_axis(node, "axis", x->shape.rank), count = node->output_count;
    bool is_even = count > 1, is_known = true;
    for (int i = 0; i < count; i++) {
        const Dim *length = &node->outputs[i]->type.shape.dims[axis];
        is_even &= dim_same(*length, result_shape(node)->dims[axis]);
        is_known &= emit_knows_sizes(emitter, length, 1);
    }
    LiteTensor *along = emit_scalar(emitter, ELEMENT_INT32, axis);
    LiteOperator *split = NULL;
    if (is_even)
        split = emit_operator(emitter, LITE_SPLIT, TENSORS(along, x), OPTIONS(.num_splits = count));
    else if (!is_known && node_input(node, 1))
        split =
            emit_operator(emitter, LITE_SPLIT_V, TENSORS(x, emit_operand(emitter, node, 1), along),
                          OPTIONS(.num_splits = count));
    Dim starts[MAX_RANK] = {0};
    for (int i = 0; i < count; i++) {
        const Shape *shape = &node->outputs[i]->type.shape;
        LiteTensor *part = split ? lite_add_output(emitter->arena, split, x->element, shape)
                                 : emit_slice(emitter, x, starts, shape);
        part->quantization = x->quantization;
        starts[axis] = dim_add(starts[axis], shape->dims[axis]);
        if (!dim_is(shape_count(shape), 0))
            emit_bind(emitter, node->outputs[i], part);
    }
    return NULL;
}

/* Amounts that depend on data: what is positive is added, and then what is negative removed. */
static LiteTensor *emit_computed_pad(Emitter *emitter, const Node *node, LiteTensor *fill) {
    LiteTensor *x = emit_operand(emitter, node, 0), *amounts = emit_operand(emitter, node, 1);
    int rank = x->shape.rank;
    Axes axes = listed_axes(node, 3, rank);
    LiteTensor *added[2], *removed[2], *zero = emit_scalar(emitter, ELEMENT_INT32, 0);
    for (int side = 0; side < 2; side++) {
        LiteTensor *half = emit_slice(emitter, amounts, (Dim[]){dim_of(side * axes.count)},
                                      SHAPE(dim_of(axes.count)));
        half = emit_per_axis(emitter, half, &axes, rank);
        added[side] = emit_binary(emitter, LITE_MAXIMUM, half, zero);
        removed[side] = emit_binary(emitter, LITE_SUB, added[side], half);
        added[side] = emit_reshape(emitter, added[side], SHAPE(dim_of(rank), dim_of(1)), NULL);
    }
    LiteTensor *pairs =
        emit_join(emitter, TENSORS(added[0], added[1]), 1, SHAPE(dim_of(rank), dim_of(2)));
    fill =
        emit_relabel(emitter, fill ? fill : emit_scalar(emitter, x->element, 0), x->quantization);
    x = emit_move(emitter, LITE_PADV2, TENSORS(x, pairs, fill), NULL, result_shape(node));
    LiteTensor *sizes =
        emit_typed(emitter, LITE_SHAPE, TENSORS(x), OPTIONS(.out_type = lite_type(ELEMENT_INT32)),
                   ELEMENT_INT32, SHAPE(dim_of(rank)));
    sizes = emit_binary(emitter, LITE_SUB, sizes,
                        emit_binary(emitter, LITE_ADD, removed[0], removed[1]));
    return emit_move(emitter, LITE_SLICE, TENSORS(x, removed[0], sizes), NULL, result_shape(node));
}

static LiteTensor *emit_pad_node(Emitter *emitter, const Node *node) {
    LiteTensor *x = emit_operand(emitter, node, 0), *fill = emit_operand(emitter, node, 2);
    if (fill)
        fill = fill->data && tensor_is_zero(fill->data)
                   ? NULL
                   : emit_reshape(emitter, fill, &(Shape){0}, NULL);
    Padding padding;
    int rank = x->shape.rank;
    if (!pad_amounts(node, &padding, emitter->error) ||
        !emit_knows_sizes(emitter, padding.before, rank) ||
        !emit_knows_sizes(emitter, padding.after, rank))
        return emit_computed_pad(emitter, node, fill);
    Dim starts[MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        starts[axis] = dim_max(dim_scale(padding.before[axis], -1), dim_of(0));
        padding.before[axis] = dim_max(padding.before[axis], dim_of(0));
        padding.after[axis] = dim_max(padding.after[axis], dim_of(0));
    }
    LiteTensor *padded = emit_pad(emitter, x, padding.before, padding.after, fill);
    if (padded != x && node_string_is(node, "mode", "reflect")) {
        padded->producer->code = LITE_MIRROR_PAD;
        padded->producer->inputs.count = 2;
    }
    return emit_slice(emitter, padded, starts, result_shape(node));
}

/* TFLite takes no negative index. `sizes` are those that the last axis of `indices` runs through.
 */
static LiteTensor *emit_wrapped(Emitter *emitter, const Value *value, const Dim *sizes, int count) {
    LiteTensor *indices = emit_value(emitter, value);
    if (indices->data) {
        int64_t *numbers = tensor_integers(indices->data, emitter->arena);
        bool is_known = true;
        for (int64_t i = 0; i < tensor_count(indices->data); i++) {
            Dim size = sizes[i % count];
            is_known &= numbers[i] >= 0 || dim_is_constant(size);
            numbers[i] += numbers[i] < 0 && dim_is_constant(size) ? size.constant : 0;
        }
        indices = emit_integers(emitter, ELEMENT_INT32, numbers, &indices->shape);
        if (is_known)
            return indices;
    }
    Shape shape = indices->shape;
    if (shape.rank > 4)
        indices = emit_reshape(
            emitter, indices,
            SHAPE(dim_floor_divide(shape_count(&shape), dim_of(count)), dim_of(count)), NULL);
    LiteTensor *size =
        emit_cast(emitter, emit_sizes(emitter, sizes, count, NULL), indices->element);
    if (count == 1)
        size = emit_reshape(emitter, size, &(Shape){0}, NULL);
    LiteTensor *is_negative =
        emit_binary(emitter, LITE_LESS, indices, emit_scalar(emitter, indices->element, 0));
    indices =
        emit_typed(emitter, LITE_SELECT_V2,
                   TENSORS(is_negative, emit_binary(emitter, LITE_ADD, indices, size), indices),
                   NULL, indices->element, &indices->shape);
    return emit_reshape(emitter, indices, &shape, NULL);
}

static LiteTensor *emit_gather(Emitter *emitter, const Node *node) {
    LiteTensor *x = emit_operand(emitter, node, 0);
    int axis = node_axis(node, "axis", x->shape.rank);
    LiteTensor *indices = emit_wrapped(emitter, node_input(node, 1), &x->shape.dims[axis], 1);
    if (!indices->data || tensor_count(indices->data) != 1 || x->shape.rank > 5)
        return emit_move(emitter, LITE_GATHER, TENSORS(x, indices), OPTIONS(.axis = axis),
                         result_shape(node));
    /* XNNPACK has no GATHER. */
    Dim starts[MAX_RANK] = {0};
    starts[axis] = dim_of(tensor_integer(indices->data, 0));
    Shape shape = shape_reduce(&x->shape, 1U << axis, true);
    return emit_reshape(emitter, emit_slice(emitter, x, starts, &shape), result_shape(node), NULL);
}

static LiteTensor *emit_gather_nd(Emitter *emitter, const Node *node) {
    LiteTensor *x = emit_operand(emitter, node, 0);
    int count = (int)input_dim(node, 1, node_input_shape(node, 1)->rank - 1).constant;
    return emit_move(emitter, LITE_GATHER_ND,
                     TENSORS(x, emit_wrapped(emitter, node_input(node, 1), x->shape.dims, count)),
                     NULL, result_shape(node));
}

static LiteTensor *emit_counting(Emitter *emitter, Dim first, Dim count) {
    LiteTensor *start =
        emit_reshape(emitter, emit_sizes(emitter, &first, 1, NULL), &(Shape){0}, NULL);
    LiteTensor *limit = emit_reshape(
        emitter, emit_sizes(emitter, (Dim[]){dim_add(first, count)}, 1, NULL), &(Shape){0}, NULL);
    return emit_typed(emitter, LITE_RANGE,
                      TENSORS(start, limit, emit_scalar(emitter, ELEMENT_INT32, 1)), NULL,
                      ELEMENT_INT32, SHAPE(count));
}

/* Of indices [n,1]. The data and the updates are rows of one table, each with the row that it goes
 * to; those with the same destination are reduced, or else the last is taken. */
static LiteTensor *emit_scatter(Emitter *emitter, const Node *node) {
    static const LiteCode codes[] = {LITE_UNSORTED_SEGMENT_SUM, LITE_UNSORTED_SEGMENT_PROD,
                                     LITE_UNSORTED_SEGMENT_MAX, LITE_UNSORTED_SEGMENT_MIN};
    LiteTensor *x = emit_operand(emitter, node, 0), *updates = emit_operand(emitter, node, 2);
    Dim rows = x->shape.dims[0], count = updates->shape.dims[0];
    Shape stacked = x->shape;
    stacked.dims[0] = dim_add(rows, count);
    LiteTensor *table = emit_join(
        emitter, TENSORS(x, emit_relabel(emitter, updates, x->quantization)), 0, &stacked);
    LiteTensor *targets =
        emit_cast(emitter, emit_wrapped(emitter, node_input(node, 1), &rows, 1), ELEMENT_INT32);
    targets = emit_reshape(emitter, targets, SHAPE(count), NULL);
    targets = emit_join(emitter, TENSORS(emit_counting(emitter, dim_of(0), rows), targets), 0,
                        SHAPE(stacked.dims[0]));
    LiteTensor *segments =
        emit_reshape(emitter, emit_sizes(emitter, &rows, 1, NULL), &(Shape){0}, NULL);
    int reduction = string_position_among(node_string(node, "reduction"), "add|mul|max|min");
    if (reduction >= 0)
        return emit_result(emitter, node, codes[reduction], TENSORS(table, targets, segments),
                           NULL);
    LiteTensor *last =
        emit_typed(emitter, LITE_UNSORTED_SEGMENT_MAX,
                   TENSORS(emit_counting(emitter, dim_of(0), stacked.dims[0]), targets, segments),
                   NULL, ELEMENT_INT32, SHAPE(rows));
    return emit_move(emitter, LITE_GATHER, TENSORS(table, last), NULL, result_shape(node));
}

static LiteTensor *emit_expand(Emitter *emitter, const Node *node) {
    LiteTensor *x = emit_operand(emitter, node, 0), *sizes = NULL;
    const Shape *shape = result_shape(node);
    if (dim_same(shape_count(shape), shape_count(&x->shape)) && shape_is_constant(shape))
        return emit_reshape(emitter, x, shape, NULL);
    if (!emit_knows_sizes(emitter, shape->dims, shape->rank))
        sizes =
            emit_typed(emitter, LITE_BROADCAST_ARGS,
                       TENSORS(emit_sizes(emitter, x->shape.dims, x->shape.rank, NULL),
                               emit_cast(emitter, emit_operand(emitter, node, 1), ELEMENT_INT32)),
                       NULL, ELEMENT_INT32, SHAPE(dim_of(shape->rank)));
    return emit_move(emitter, LITE_BROADCAST_TO,
                     TENSORS(x, emit_sizes(emitter, shape->dims, shape->rank, sizes)), NULL, shape);
}

static LiteTensor *emit_tile(Emitter *emitter, const Node *node) {
    LiteTensor *repeats = emit_cast(emitter, emit_operand(emitter, node, 1), ELEMENT_INT32);
    return emit_move(emitter, LITE_TILE, TENSORS(emit_operand(emitter, node, 0), repeats), NULL,
                     result_shape(node));
}

static LiteTensor *emit_reverse_sequence(Emitter *emitter, const Node *node) {
    return emit_move(
        emitter, LITE_REVERSE_SEQUENCE,
        TENSORS(emit_operand(emitter, node, 0), emit_operand(emitter, node, 1)),
        OPTIONS(.seq_dim = node_int(node, "time_axis"), .batch_dim = node_int(node, "batch_axis")),
        result_shape(node));
}

static LiteTensor *emit_shape(Emitter *emitter, const Node *node) {
    const Shape *shape = node_input_shape(node, 0);
    int64_t start = node_int(node, "start");
    start = integer_clamp(start < 0 ? start + shape->rank : start, 0, shape->rank);
    int count = (int)result_shape(node)->dims[0].constant;
    return emit_cast(emitter, emit_sizes(emitter, shape->dims + start, count, NULL), ELEMENT_INT64);
}

static LiteTensor *emit_fill(Emitter *emitter, const Node *node) {
    const Shape *shape = result_shape(node);
    LiteTensor *value = node_attribute(node, "value")
                            ? lite_constant(emitter->arena, node_attribute(node, "value")->tensor)
                            : emit_scalar(emitter, ELEMENT_FLOAT, 0);
    LiteTensor *sizes =
        emit_sizes(emitter, shape->dims, shape->rank, emit_operand(emitter, node, 0));
    return emit_result(emitter, node, LITE_FILL,
                       TENSORS(sizes, emit_reshape(emitter, value, &(Shape){0}, NULL)), NULL);
}

const EmitRow movement_emitters[] = {
    {"Reshape|Identity|Flatten|Squeeze|Unsqueeze", emit_reshaping},
    {"Transpose", emit_transpose_node},
    {"Concat", emit_concat},
    {"Slice", emit_slice_node},
    {"Split", emit_split},
    {"Pad", emit_pad_node},
    {"Gather", emit_gather},
    {"GatherND", emit_gather_nd},
    {"ScatterND", emit_scatter},
    {"Expand", emit_expand},
    {"Tile", emit_tile},
    {"ReverseSequence", emit_reverse_sequence},
    {"Shape", emit_shape},
    {"ConstantOfShape", emit_fill},
    {0},
};
