#include "stream/layers.h"

#include "base/integer.h"
#include "ops/arithmetic_parts.h"
#include "ops/recurrent.h"
#include "ops/slicing.h"

#include <inttypes.h>
#include <math.h>

static Frames refuse(Pulser *pulser, Frames x, const char *cause) {
    x.value = builder_fail(&pulser->builder, "%s", cause);
    return x;
}

static bool check_step(Pulser *pulser, const Frames *x, int64_t step) {
    if (x->pace.frames % step)
        builder_fail(&pulser->builder,
                     "it steps by %" PRId64 " frames, and each pulse brings it %" PRId64
                     "; choose a pulse that makes this a multiple",
                     step, x->pace.frames);
    return !pulser->builder.error->failed;
}

/* The node without padding along time, on this input. */
static Value *build_unpadded(Pulser *pulser, const Node *node, const Window *window, int time,
                             Value *x, Value **inputs) {
    int64_t pads[2 * MAX_RANK] = {0};
    for (int axis = 0; axis < window->rank; axis++) {
        pads[axis] = axis == time ? 0 : window->axes[axis].pad_begin.constant;
        pads[window->rank + axis] = axis == time ? 0 : window->axes[axis].pad_end.constant;
    }
    inputs[0] = x;
    return build_like(&pulser->builder, node, (Values){inputs, node->input_count},
                      ATTRIBUTES(attribute_ints("pads", pads, 2 * window->rank),
                                 attribute_string("auto_pad", "NOTSET")))[0];
}

/* With h frames of history, output q of a pulse reads from position q * stride, so that
 * delay_out * stride = delay_in + h - pad_begin. */
Frames pulse_window(Pulser *pulser, const Node *node, const Window *window, Frames x,
                    Value **inputs) {
    Builder *builder = &pulser->builder;
    int axis = x.pace.axis;
    const WindowAxis *time = &window->axes[axis - 2];
    int64_t span = window_span(time);
    int64_t before = pulser_steady(pulser, time->pad_begin, 0);
    bool counts_padding = node_is(node, "AveragePool") && node_int(node, "count_include_pad");
    if (!check_step(pulser, &x, time->stride))
        return x;
    if (!pulser_is_steady(pulser, time->pad_begin) ||
        (counts_padding && !dim_is(time->overhang, 0)))
        return refuse(pulser, x, "its padding depends on the length of the whole axis");
    x = frames_delay(pulser, x, before - span + time->stride, 1, 0);
    int64_t history = span - time->stride;
    history += integer_modulo(before - x.pace.delay - history, time->stride);
    Value *all = frames_with_history(pulser, &x, integer_max(history, 0));

    bool is_maximum = node_is(node, "MaxPool");
    bool averages_real = node_is(node, "AveragePool") && !counts_padding;
    /* State starts as zeros, which is the padding of a stream that has no delay yet. */
    bool masks_before = before && (x.pace.delay || is_maximum || averages_real);
    bool masks_after = !dim_is(time->pad_end, 0) || !dim_is(time->overhang, 0);
    unsigned sides = (masks_before ? SIDE_BEFORE : 0) | (masks_after ? SIDE_AFTER : 0);
    Value *parts[] = {all, build_number_like(builder, all, 1)};
    int part_count = averages_real && sides ? 2 : 1;
    for (int i = 0; i < part_count; i++) {
        if (i)
            parts[i] = build(builder, "Expand",
                             VALUES(parts[i], build_sizes(builder, all, 0, value_rank(all))));
        parts[i] = frames_mask(pulser, &x.pace, parts[i], integer_max(history, 0), sides,
                               build_number_like(builder, all, is_maximum ? -INFINITY : 0));
        int64_t first = integer_max(-history, 0);
        parts[i] = build_slice(builder, parts[i], axis, first,
                               first + x.pace.frames - time->stride + span);
        parts[i] = build_unpadded(pulser, node, window, axis - 2, parts[i], inputs);
    }
    x.value = part_count == 2 ? build(builder, "Div", VALUES(parts[0], parts[1])) : parts[0];
    x.pace.delay = (x.pace.delay + history - before) / time->stride;
    x.pace.frames /= time->stride;
    return x;
}

/* Overlap and add: what a pulse's result has beyond its own frames is carried into the next. */
Frames pulse_transposed_window(Pulser *pulser, const Node *node, const Window *window, Frames x,
                               Value **inputs) {
    Builder *builder = &pulser->builder;
    int axis = x.pace.axis;
    const WindowAxis *time = &window->axes[axis - 2];
    if (!window_is_constant(window) || time->pad_begin.constant < 0 ||
        node_attribute(node, "output_shape"))
        return refuse(pulser, x, "its padding depends on the length of the whole axis");
    Window unfolded = *window;
    int64_t extra[MAX_RANK] = {0};
    for (int i = 0; i < window->rank; i++) {
        extra[i] = i == axis - 2 ? 0 : integer_max(-window->axes[i].pad_end.constant, 0);
        unfolded.axes[i].pad_end.constant += extra[i];
    }
    Node pattern = *node;
    pattern.attributes.items = ARENA_COPY(builder_arena(builder), Attribute, node->attributes.items,
                                          node->attributes.count);
    pattern.attributes.capacity = pattern.attributes.count;
    node_set_attribute(&pattern, attribute_ints("output_padding", extra, window->rank));
    Value *bias = node_input(node, 2) ? inputs[2] : NULL;
    Value *real =
        frames_mask(pulser, &x.pace, x.value, 0, (x.pace.delay ? SIDE_BEFORE : 0) | SIDE_AFTER,
                    build_number_like(builder, x.value, 0));
    Value *y = build_unpadded(pulser, &pattern, &unfolded, axis - 2, real,
                              (Value *[]){NULL, inputs[1], NULL});

    int64_t frames = x.pace.frames * time->stride;
    int64_t overlap = window_span(time) - time->stride;
    if (overlap > 0 && !builder->error->failed) {
        Type type = y->type;
        type.shape.dims[axis] = dim_of(overlap);
        int position = 0;
        Value *carried = pulser_add_state(pulser, type, &position);
        y = build(builder, "Add", VALUES(y, build_padded(builder, carried, axis, frames)));
        pulser->next_states.items[position] =
            build_slice(builder, y, axis, frames, frames + overlap);
    }
    y = build_slice(builder, build_padded(builder, y, axis, integer_max(-overlap, 0)), axis, 0,
                    frames);
    x.value = build_sum_if_given(builder, y,
                                 bias ? build_per_channel(builder, bias, window->rank + 2) : NULL);
    x.pace.delay = x.pace.delay * time->stride + time->pad_begin.constant;
    x.pace.frames = frames;
    return x;
}

static bool takes_all_steps(const Node *node, const Recurrent *recurrent) {
    Contents lengths = value_contents(node_input(node, RECURRENT_LENGTHS));
    for (int i = 0; i < lengths.count; i++)
        if (!dim_equal(lengths.items[i], recurrent->steps))
            return false;
    return lengths.count >= 0 || !node_input(node, RECURRENT_LENGTHS);
}

/* The first real frame is made to begin a call, and until that call the state is the initial one.
 */
Frames pulse_recurrent(Pulser *pulser, const Node *node, Frames x, Value **inputs) {
    Builder *builder = &pulser->builder;
    Recurrent recurrent;
    recurrent_read(node, &recurrent, NULL);
    if (recurrent.directions > 1 || recurrent.backward[0])
        return refuse(pulser, x, "it runs backward in time");
    if (x.pace.axis != recurrent.batch_first || !takes_all_steps(node, &recurrent))
        return refuse(pulser, x, "its steps are not the frames of the stream");
    x = frames_delay(pulser, x, 0, x.pace.frames, 0);
    int state_count = recurrent.cell == CELL_LSTM ? 2 : 1;
    Shape shape = {3, {dim_of(1), dim_of(1), recurrent.hidden}};
    shape.dims[!recurrent.batch_first] = recurrent.batch;
    Value *operands[RECURRENT_PEEPHOLES + 1] = {x.value};
    for (int i = RECURRENT_W; i < node->input_count; i++)
        operands[i] = i == RECURRENT_LENGTHS ? NULL : inputs[i];
    int positions[2] = {0};
    for (int i = 0; i < state_count; i++) {
        Value **operand = &operands[RECURRENT_HIDDEN + i];
        Value *initial = *operand && (*operand)->constant && tensor_is_zero((*operand)->constant)
                             ? NULL
                             : *operand;
        *operand =
            pulser_add_state(pulser, type_tensor(x.value->type.element, &shape), &positions[i]);
        if (!initial && !x.pace.delay)
            continue;
        Value *start = build_scalar(builder, ELEMENT_FLOAT,
                                    (double)integer_floor_divide(x.pace.delay, x.pace.frames));
        Value *has_begun = build(builder, "Less", VALUES(start, pulser_calls(pulser)));
        *operand = build(builder, "Where",
                         VALUES(has_begun, *operand,
                                initial ? initial : build_number_like(builder, x.value, 0)));
    }
    Value **outputs = build_outputs(builder, node->op->name, (Values){operands, COUNT_OF(operands)},
                                    (Attributes){node->attributes.items, node->attributes.count},
                                    1 + state_count);
    for (int i = 0; i < state_count; i++)
        pulser->next_states.items[positions[i]] = outputs[1 + i];
    x.value = outputs[0];
    return x;
}

/* Padding in front is frames that come earlier, so it lowers the delay. */
Frames pulse_pad(Pulser *pulser, const Node *node, Frames x, Value **inputs) {
    Builder *builder = &pulser->builder;
    int axis = x.pace.axis;
    int rank = value_rank(x.value);
    Padding padding;
    bool known = node_tensor(node, 1) && pad_amounts(node, &padding, builder->error);
    if (!known || !node_string_is(node, "mode", "constant"))
        return refuse(pulser, x, "only a fixed amount of a constant can be padded along time");
    int64_t before = padding.before[axis].constant;
    int64_t pads[2 * MAX_RANK] = {0};
    for (int i = 0; i < rank; i++) {
        pads[i] = i == axis ? 0 : padding.before[i].constant;
        pads[rank + i] = i == axis ? 0 : padding.after[i].constant;
    }
    Value *fill = node_input(node, 2) ? inputs[2] : build_number_like(builder, x.value, 0);
    x = frames_delay(pulser, x, before, 1, 0);
    unsigned sides =
        (before > 0 ? SIDE_BEFORE : 0) | (padding.after[axis].constant > 0 ? SIDE_AFTER : 0);
    x.value = build(builder, "Pad",
                    VALUES(frames_mask(pulser, &x.pace, x.value, 0, sides, fill),
                           build_integers(builder, pads, 2 * rank), fill));
    x.pace.delay -= before;
    return x;
}

Frames pulse_slice(Pulser *pulser, const Node *node, Frames x) {
    Builder *builder = &pulser->builder;
    SliceRange ranges[MAX_RANK];
    slice_ranges(node, ranges, builder->error);
    int rank = value_rank(x.value);
    int64_t bounds[4][MAX_RANK]; /* starts, ends, axes and steps */
    for (int axis = 0; axis < rank; axis++) {
        const SliceRange *range = &ranges[axis];
        bool is_time = axis == x.pace.axis;
        if (!range->is_known || !pulser_is_steady(pulser, range->start) ||
            (is_time && range->step < 0))
            return refuse(pulser, x, "it counts from the end of the axis");
        int64_t start = pulser_steady(pulser, range->start, 0);
        int64_t end = start + range->length.constant * range->step;
        if (is_time && !check_step(pulser, &x, range->step))
            return x;
        if (is_time) {
            x = frames_delay(pulser, x, 0, range->step, -start);
            x.pace.delay = (x.pace.delay + start) / range->step;
            x.pace.frames /= range->step;
        }
        bounds[0][axis] = is_time ? 0 : start;
        bounds[1][axis] = is_time ? INT32_MAX : end < 0 ? INT32_MIN : end;
        bounds[2][axis] = axis;
        bounds[3][axis] = range->step;
    }
    Value *inputs[5] = {x.value};
    for (int i = 0; i < 4; i++)
        inputs[1 + i] = build_integers(builder, bounds[i], rank);
    x.value = build(builder, "Slice", (Values){inputs, COUNT_OF(inputs)});
    return x;
}

/* Time may merge with the axes after it or be split into them; the pace changes in proportion. */
Frames pulse_reshape(Pulser *pulser, const Node *node, Frames x, int axis) {
    const Shape *from = node_input_shape(node, 0);
    const Shape *to = &node->outputs[0]->type.shape;
    int64_t old_frame = shape_product(from, x.pace.axis + 1, from->rank).constant;
    int64_t new_frame = shape_product(to, axis + 1, to->rank).constant;
    if (!dim_equal(shape_product(from, 0, x.pace.axis), shape_product(to, 0, axis)) || !old_frame ||
        !new_frame)
        return refuse(pulser, x, "it mixes time with an axis before it");
    int64_t step = new_frame / integer_common_divisor(old_frame, new_frame);
    if (!check_step(pulser, &x, step))
        return x;
    x = frames_delay(pulser, x, 0, step, 0);
    x.pace = (Pace){NULL, axis, x.pace.frames * old_frame / new_frame,
                    x.pace.delay * old_frame / new_frame, NULL};
    int64_t sizes[MAX_RANK];
    for (int i = 0; i < to->rank; i++)
        sizes[i] = i == axis ? x.pace.frames : to->dims[i].constant;
    x.value = build_reshape(&pulser->builder, x.value,
                            VALUES(build_integers(&pulser->builder, sizes, to->rank)));
    return x;
}
