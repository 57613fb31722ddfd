#include "stream/frames.h"

#include "base/integer.h"
#include "base/text.h"
#include "ops/arithmetic_parts.h"

/* After this many pulses no clamp of a size is in effect any longer. */
enum { LONG_STREAM = 1 << 20 };

static Dim replace_time(void *length, Dim symbol) {
    (void)symbol;
    return dim_of(*(const int64_t *)length);
}

int64_t pulser_steady(const Pulser *pulser, Dim size, int64_t remainder) {
    int64_t length = LONG_STREAM * pulser->streaming->pulse + remainder;
    return dim_substitute(size, replace_time, &length).constant;
}

bool pulser_is_steady(const Pulser *pulser, Dim size) {
    for (int64_t remainder = 1; remainder <= pulser->streaming->pulse; remainder++)
        if (pulser_steady(pulser, size, remainder) != pulser_steady(pulser, size, 0))
            return false;
    return true;
}

bool pace_set_length(const Pulser *pulser, Pace *pace, Dim length) {
    int64_t pulse = pulser->streaming->pulse;
    int64_t *lengths = ARENA_ARRAY(builder_arena(&pulser->builder), int64_t, pulse);
    for (int64_t remainder = 0; remainder < pulse; remainder++) {
        int64_t steady = pulser_steady(pulser, length, remainder);
        if (pulser_steady(pulser, length, remainder + pulse) - steady != pace->frames)
            return false;
        lengths[remainder] = steady - LONG_STREAM * pace->frames;
    }
    pace->lengths = lengths;
    return true;
}

Value *pulser_add_state(Pulser *pulser, Type type, int *position) {
    Arena *arena = builder_arena(&pulser->builder);
    *position = pulser->next_states.count;
    StatePair pair = {string_format(arena, "pulse_state_%d", *position),
                      string_format(arena, "pulse_next_%d", *position)};
    LIST_PUSH(arena, &pulser->streaming->states, pair);
    LIST_PUSH(arena, &pulser->next_states, NULL);
    return graph_add_input(pulser->builder.graph, pair.input, type);
}

static Type counter_type(void) {
    return type_tensor(ELEMENT_INT64, &(Shape){1, {dim_of(1)}});
}

Value *pulser_calls(Pulser *pulser) {
    if (!pulser->calls) {
        int position = 0;
        pulser->calls = pulser_add_state(pulser, counter_type(), &position);
        pulser->next_states.items[position] = build(
            &pulser->builder, "Add", VALUES(pulser->calls, build_vector_of(&pulser->builder, 1)));
    }
    return pulser->calls;
}

Value *frames_with_history(Pulser *pulser, const Frames *frames, int64_t count) {
    if (!count || pulser->builder.error->failed)
        return frames->value;
    const Pace *pace = &frames->pace;
    Type type = frames->value->type;
    type.shape.dims[pace->axis] = dim_of(count);
    int position = 0;
    Value *past = pulser_add_state(pulser, type, &position);
    Value *all = build_concat(&pulser->builder, VALUES(past, frames->value), pace->axis);
    pulser->next_states.items[position] =
        build_slice(&pulser->builder, all, pace->axis, pace->frames, pace->frames + count);
    return all;
}

Frames frames_delay(Pulser *pulser, Frames frames, int64_t least, int64_t modulus,
                    int64_t remainder) {
    int64_t delay = integer_max(frames.pace.delay, least);
    delay += integer_modulo(remainder - delay, modulus);
    if (delay == frames.pace.delay)
        return frames;
    Value *all = frames_with_history(pulser, &frames, delay - frames.pace.delay);
    frames.value = build_slice(&pulser->builder, all, frames.pace.axis, 0, frames.pace.frames);
    frames.pace.delay = delay;
    return frames;
}

/* How many real frames there are, or very many while the stream goes on. */
static Value *build_length(Pulser *pulser, const Pace *pace) {
    Builder *builder = &pulser->builder;
    if (!pulser->end) {
        pulser->streaming->end = "pulse_end";
        Value *given = graph_add_input(builder->graph, pulser->streaming->end, counter_type());
        Value *is_known = build(builder, "Less", VALUES(build_vector_of(builder, 0), given));
        pulser->end = build(builder, "Where",
                            VALUES(is_known, given, build_vector_of(builder, MAX_ELEMENTS)));
    }
    int64_t pulse = pulser->streaming->pulse;
    Value *size = build_vector_of(builder, pulse);
    Value *pulses = build(builder, "Div", VALUES(pulser->end, size));
    Value *rest =
        build(builder, "Sub", VALUES(pulser->end, build(builder, "Mul", VALUES(pulses, size))));
    return build(
        builder, "Add",
        VALUES(build(builder, "Mul", VALUES(pulses, build_vector_of(builder, pace->frames))),
               build(builder, "Gather",
                     VALUES(build_integers(builder, pace->lengths, (int)pulse), rest))));
}

Value *frames_mask(Pulser *pulser, const Pace *pace, Value *value, int64_t history, unsigned sides,
                   Value *fill) {
    Builder *builder = &pulser->builder;
    if (!sides || builder->error->failed)
        return value;
    int rank = value_rank(value) - pace->axis;
    int64_t dims[MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        dims[axis] = axis ? 1 : history + pace->frames;
    int64_t *offsets = ARENA_ARRAY(builder_arena(builder), int64_t, history + pace->frames);
    for (int64_t i = 0; i < history + pace->frames; i++)
        offsets[i] = i - history - pace->delay;
    Value *first =
        build(builder, "Mul", VALUES(pulser_calls(pulser), build_vector_of(builder, pace->frames)));
    Tensor *listed = tensor_wrap(builder_arena(builder), ELEMENT_INT64, dims, rank, offsets);
    Value *positions = build(builder, "Add", VALUES(first, build_constant(builder, listed)));
    Value *is_real = NULL;
    if (sides & SIDE_BEFORE)
        is_real = build(builder, "Less", VALUES(build_vector_of(builder, -1), positions));
    if (sides & SIDE_AFTER) {
        Value *is_early = build(builder, "Less", VALUES(positions, build_length(pulser, pace)));
        is_real = is_real ? build(builder, "And", VALUES(is_real, is_early)) : is_early;
    }
    return build(builder, "Where", VALUES(is_real, value, fill));
}

Value *build_padded(Builder *builder, Value *value, int axis, int64_t after) {
    if (!after || builder->error->failed)
        return value;
    int64_t pads[2 * MAX_RANK] = {0};
    pads[value_rank(value) + axis] = after;
    return build(builder, "Pad",
                 VALUES(value, build_integers(builder, pads, 2 * value_rank(value))));
}
