/* Preparing and running a model that need not end, nor fit in memory, on inputs that we make up. */
#pragma once

#include "verify/executor.h"

typedef struct Attempts {
    const Executor *executor;
    bool is_bounded;     /* by MAX_VERIFIED_STEPS and MAX_VERIFIED_BYTES, each time */
    bool is_over_budget; /* the last one failed for that reason */
} Attempts;

/* As the executor's `prepare`. */
void *attempt_prepare(Attempts *attempts, const Model *model, Arena *arena, Error *error);

/* The outputs of a prepared model, or NULL. */
const Tensor **attempt_run(Attempts *attempts, const Model *model, void *prepared,
                           const Tensor *const *inputs, Arena *arena, Error *error);
