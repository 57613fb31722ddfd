/* Two models under comparison, and running them on the same inputs. */
#pragma once

#include "verify/verify.h"

typedef struct Pair {
    const Model *original, *other;
    int *
        input_sources; /* for each input of the other: the original's, or -1 if it has a fallback */
    int *output_targets; /* for each output of the original: the other's */
    Tolerance tolerance;
    const Executor *executor;
    void *prepared_original, *prepared_other;
} Pair;

/* Matches the two interfaces and finds the precision. Fails with how the interfaces differ. */
bool pair_match(Pair *pair, Arena *arena, Error *error);

/* The other's inputs from the original's, with room for `extra` more. */
const Tensor **pair_other_inputs(const Pair *pair, const Tensor *const *inputs, int extra,
                                 Arena *arena);

/* A row for each output of the original. `actual` is in the other's order. */
ValueDifferences pair_compare_outputs(const Pair *pair, const Tensor *const *expected,
                                      const Tensor *const *actual, Arena *arena);

/* The outputs of a prepared model, or NULL. */
const Tensor **pair_run(const Pair *pair, const Model *model, void *prepared,
                        const Tensor *const *inputs, Arena *arena, Error *error);

ValueDifference value_difference(const char *name, const Value *value, Difference difference,
                                 Arena *arena);

/* The first row with a fault, or NULL. */
const ValueDifference *first_fault(const ValueDifferences *rows);
