/* How a model that takes a few frames at a time is to be called. */
#pragma once

#include "graph/model.h"

/* What one call gives as `output` the next takes as `input`. The first call takes zeros. */
typedef struct StatePair {
    const char *input, *output;
} StatePair;

/* An input or output that runs along time. */
typedef struct Pace {
    const char *name;
    int axis;
    int64_t frames; /* in each call */
    int64_t delay;  /* how many frames come before the first real one */
    /* For a stream of T input frames it has frames * (T / pulse) + lengths[T % pulse] real ones. */
    const int64_t *lengths;
} Pace;

struct Streaming {
    LIST(StatePair) states;

    /* The rest is set only for a model that was pulsed. */
    const Model *whole; /* the model over the whole axis */
    int64_t pulse;
    LIST(Pace) inputs, outputs;
    const char *end; /* if not NULL, an input that is 0 until it is T in the last calls */
};
