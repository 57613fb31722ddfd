/* What is derived from a model's constants, such as packed weights, made once for all the plans and
 * threads of a session. It takes no lock, so a forked child can go on using it. */
#pragma once

#include "base/arena.h"

#include <stdint.h>

typedef struct Weights Weights;

typedef struct WeightsKey {
    const void *data; /* of the constant */
    /* Makes the derived form in `arena`. */
    const void *(*derive)(const void *argument, Arena *arena);
    int64_t details[14]; /* all else that the form depends on */
} WeightsKey;

Weights *weights_create(Arena *arena);

/* The form that was made for an equal key, or else `key->derive(argument, ...)`. */
const void *weights_find(Weights *weights, const WeightsKey *key, const void *argument,
                         Arena *scratch);
