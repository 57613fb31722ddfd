/* Whether two results are the same but for rounding. */
#pragma once

#include "graph/tensor.h"

/* An element agrees if |actual - expected| <= absolute + relative * |expected|. NaN agrees only
 * with NaN and an infinity only with itself. */
typedef struct Tolerance {
    /* Either may be TOLERANCE_DEFAULT. Integers must then be equal, and reals get what their
     * precision allows, with the absolute part in proportion to the largest expected element. */
    double absolute, relative;
    /* The coarsest real type that was computed in on the way, if coarser than the result's. */
    ElementType precision;
} Tolerance;

#define TOLERANCE_DEFAULT (-1.0)

typedef struct Difference {
    const char *fault; /* NULL if they agree; else how not, as a phrase */
    bool comparable;   /* the types and shapes match, so that the figures below mean something */
    int64_t count;     /* of expected elements */
    int64_t not_finite, not_numbers;     /* among those */
    int64_t outside;                     /* the tolerance */
    double largest_error, squared_error; /* of one element, and summed over all */
    double scale;                        /* the largest expected magnitude */
} Difference;

/* Of tensors, sequences, maps or optionals. */
Difference tensor_compare(const Tensor *expected, const Tensor *actual, const Tolerance *tolerance,
                          Arena *arena);

/* The real type that rounds more; any other type counts as exact. */
ElementType precision_coarser(ElementType a, ElementType b);

/* A few units in the last place of a real type, as a fraction of the number. */
double precision_jitter(ElementType element);
