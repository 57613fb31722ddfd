/* Changes to inputs that keep them well formed, so that they get past the reader. */
#pragma once

#include "base/random.h"
#include "graph/operator.h"

Bytes mutate_onnx_text(Bytes contents, Random *random, Arena *arena);
Bytes mutate_onnx(Bytes contents, Random *random, Arena *arena);
Bytes mutate_tflite(Bytes contents, Random *random, Arena *arena);
Bytes mutate_nnef(Bytes contents, Random *random, Arena *arena);
Bytes mutate_descriptions(Bytes contents, Random *random, Arena *arena);

/* A position in a list of `count` items, of which there must be one. */
static inline int mutate_pick(Random *random, int count) {
    return (int)random_between(random, 0, count - 1);
}

/* Mostly small, and else at the edge of some type or limit. */
int64_t mutate_integer(Random *random);
float mutate_real(Random *random);

const Operator *mutate_operator(Random *random, Arena *arena);
