/* What runs the models that are compared. It must run each as it is, without rewrites. */
#pragma once

#include "base/monitor.h"
#include "graph/model.h"

typedef struct Executor {
    /* Makes an inferred model ready to run for as long as `arena` lives; NULL on failure. */
    void *(*prepare)(const struct Executor *executor, const Model *model, Arena *arena,
                     Error *error);

    /* Takes one tensor for each input (NULL for one with a fallback) and gives one for each
     * output, which stays valid while `arena`, the inputs and the model do. */
    bool (*run)(const struct Executor *executor, void *prepared, const Tensor *const *inputs,
                const Tensor **outputs, Arena *arena, Error *error);

    uint64_t seed;          /* of drawn inputs and of random nodes */
    const Monitor *monitor; /* may be NULL */
    void *user;
} Executor;

/* The plain interpreter: slow, but it never holds a second copy of the weights. */
Executor executor_interpreter(uint64_t seed, const Monitor *monitor);
