/* What is derived from a model's constants, such as packed weights, made once for all the plans and
 * threads of a session. A forked child can go on using it, whatever other threads were doing. */
#pragma once

#include "base/list.h"

typedef struct Weights Weights;

typedef struct WeightsKey {
    const void *data; /* of the constant */
    /* Makes the derived form in `arena`. */
    const void *(*derive)(const void *argument, Arena *arena);
    int64_t details[14]; /* all else that the form depends on */
} WeightsKey;

/* `files` is the arena into which the model was read. */
Weights *weights_create(const Arena *files, Arena *arena);

/* The form that was made for an equal key, or else `key->derive(argument, ...)`, after which the
 * `source` no longer takes memory if it is in a mapped file. */
const void *weights_find(Weights *weights, const WeightsKey *key, const void *argument,
                         Bytes source);
