/* How a model that takes a few frames at a time is to be called. */
#pragma once

#include "base/integer.h"
#include "graph/model.h"

/* What one call gives as `output` the next takes as `input`. The first call takes zeros. */
typedef struct StatePair {
    const char *input, *output;
} StatePair;

/* An input or output that runs along time. */
typedef struct Pace {
    const char *name;
    int axis;
    int64_t frames;         /* in each call */
    int64_t delay;          /* how many frames come before the first real one */
    const int64_t *lengths; /* one for each frame of a pulse; see pace_length */
} Pace;

/* How many real frames it has in a stream of `length` input frames; it may come out negative. */
static inline int64_t pace_length(const Pace *pace, int64_t pulse, int64_t length) {
    return pace->frames * integer_floor_divide(length, pulse) +
           pace->lengths[integer_modulo(length, pulse)];
}

struct Streaming {
    LIST(StatePair) states;

    /* The rest is set only for a model that was pulsed. */
    const Model *whole; /* the model over the whole axis */
    int64_t pulse;
    LIST(Pace) inputs, outputs;
    /* If not NULL, an input that counts the input frames so far, this call's too, that only filled
     * pulses up after the last real one. */
    const char *overrun;
};
