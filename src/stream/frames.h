/* Values that arrive a pulse at a time, and the state and masks that are built around them. */
#pragma once

#include "graph/builder.h"
#include "graph/streaming.h"

/* In call c, position j along the axis holds frame c * pace.frames + j - pace.delay of the whole
 * value. Positions before its first frame and after its last hold anything. */
typedef struct Frames {
    Value *value;
    Pace pace;
} Frames;

typedef struct Pulser {
    Builder builder; /* of the pulsed graph */
    Streaming *streaming;
    Dim time;
    LIST(Value *) next_states; /* one for each of the streaming's states */
    Value *calls, *overrun;    /* made when first needed */
} Pulser;

/* The value of a size once the stream is long, with `remainder` frames past a whole pulse. */
int64_t pulser_steady(const Pulser *pulser, Dim size, int64_t remainder);

/* Whether a size stops changing once the stream is long. */
bool pulser_is_steady(const Pulser *pulser, Dim size);

/* Fills in the pace's lengths; false unless `length` grows by its frames with each pulse. */
bool pace_set_length(const Pulser *pulser, Pace *pace, Dim length);

/* A new state input, and the place where what follows it is to be stored. */
Value *pulser_add_state(Pulser *pulser, Type type, int *position);

/* How many calls came before this one, as a float vector of one element. */
Value *pulser_calls(Pulser *pulser);

/* The pulse with the `count` positions before it in front. */
Value *frames_with_history(Pulser *pulser, const Frames *frames, int64_t count);

/* The same frames with a delay of at least `least` that leaves `remainder` over by `modulus`. */
Frames frames_delay(Pulser *pulser, Frames frames, int64_t least, int64_t modulus,
                    int64_t remainder);

typedef enum Side { SIDE_BEFORE = 1, SIDE_AFTER = 2 } Side;

/* `value`, which spans the pulse and `history` positions before, with `fill` in place of what lies
 * on these sides of the real frames. */
Value *frames_mask(Pulser *pulser, const Pace *pace, Value *value, int64_t history, unsigned sides,
                   Value *fill);

/* Zeros added along one axis. */
Value *build_padded(Builder *builder, Value *value, int axis, int64_t after);
