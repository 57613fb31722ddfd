#include "stream/frames.h"

#include "base/integer.h"
#include "base/text.h"
#include "graph/numbers.h"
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

/* Counters are floats, which every target compares fast. One that stops growing at 2^24 is by then
 * past all that it is compared with. */
static Type counter_type(void) {
    return type_tensor(ELEMENT_FLOAT, &(Shape){1, {dim_of(1)}});
}

Value *pulser_calls(Pulser *pulser) {
    Builder *builder = &pulser->builder;
    if (!pulser->calls) {
        int position = 0;
        pulser->calls = pulser_add_state(pulser, counter_type(), &position);
        pulser->next_states.items[position] =
            build(builder, "Add", VALUES(pulser->calls, build_scalar(builder, ELEMENT_FLOAT, 1)));
    }
    return pulser->calls;
}

static Value *pulser_overrun(Pulser *pulser) {
    if (!pulser->overrun) {
        pulser->streaming->overrun = "pulse_overrun";
        pulser->overrun =
            graph_add_input(pulser->builder.graph, pulser->streaming->overrun, counter_type());
    }
    return pulser->overrun;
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
    /* For each position, the last call in which it lies before the first frame, and the least
     * overrun at which it lies after the last. */
    Tensor *last_calls = tensor_create(builder_arena(builder), ELEMENT_FLOAT, dims, rank);
    Tensor *overruns = tensor_create(builder_arena(builder), ELEMENT_FLOAT, dims, rank);
    for (int64_t i = history + pace->frames - 1, overrun = 0; i >= 0; i--) {
        int64_t frame = i - history - pace->delay; /* in the first call */
        int64_t pulse = pulser->streaming->pulse;
        while (frame < pace_length(pace, pulse, pulse - overrun))
            overrun++;
        tensor_set_integer(last_calls, i, integer_ceil_divide(-frame, pace->frames) - 1);
        tensor_set_integer(overruns, i, overrun);
    }
    Value *is_real = NULL;
    if (sides & SIDE_BEFORE)
        is_real = build(builder, "Less",
                        VALUES(build_constant(builder, last_calls), pulser_calls(pulser)));
    if (sides & SIDE_AFTER) {
        Value *is_early = build(builder, "Less",
                                VALUES(pulser_overrun(pulser), build_constant(builder, overruns)));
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
