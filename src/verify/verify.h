/* Comparing what two models compute. */
#pragma once

#include "verify/compare.h"
#include "verify/executor.h"

typedef struct VerifyOptions {
    /* NULL, or one entry for each input of the original; NULL entries are drawn. With any given,
     * only these inputs are tried, and it is an error if the original rejects them. */
    const Tensor *const *inputs;
    Tolerance tolerance; /* its `precision` is found from the models */
    bool per_node;
} VerifyOptions;

#define VERIFY_DEFAULTS ((VerifyOptions){.tolerance = {TOLERANCE_DEFAULT, TOLERANCE_DEFAULT, 0}})

typedef enum Verdict {
    VERDICT_NOT_VERIFIED, /* nothing could be run */
    VERDICT_SAME,
    VERDICT_DIFFERENT,
} Verdict;

typedef struct ValueDifference {
    const char *name;    /* the value's or output's, not yet printable */
    const char *op_type; /* of the original's node that makes it, or "" */
    const char *node;    /* that node's label, or "" */
    Difference difference;
} ValueDifference;

typedef LIST(ValueDifference) ValueDifferences;

typedef struct Verification {
    Verdict verdict;
    const char *reason; /* unless they are the same: why not; printable, maybe of several lines */
    const char *first_node;   /* the label of the first node that differs, or NULL */
    const char *sizes;        /* where they differ, such as "N=1, T=3"; "" without symbols */
    int runs;                 /* sets of inputs that were compared */
    int rejected;             /* sets that the original does not accept */
    int rechecked;            /* runs that agreed only once rounding was accounted for */
    ValueDifferences outputs; /* each at its worst run, of those not rechecked if any */
    /* With `per_node` or a difference: the values that both models name, in the original's order,
     * on the first run or the one that differs. */
    ValueDifferences nodes;
} Verification;

/* Both models must have been inferred. Inputs and outputs are matched by name, or else by place.
 * A difference is a verdict and no error: false means an interruption or unusable given inputs. */
bool verify_models(const Model *original, const Model *other, const VerifyOptions *options,
                   const Executor *executor, Verification *verification, Arena *arena,
                   Error *error);
