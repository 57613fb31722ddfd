/* The numbers that a tensor took during calibration, and the range that should represent them. */
#pragma once

#include "graph/tensor.h"

/* Always holds 0. */
typedef struct Range {
    double low, high;
} Range;

/* Of a float tensor at any alignment. It is infinite unless all numbers are finite. */
Range tensor_range(const Tensor *reals);

static inline double range_width(Range range) {
    return range.high - range.low;
}

typedef enum RangeMethod { RANGE_LEAST_ERROR, RANGE_MIN_MAX, RANGE_PERCENTILE } RangeMethod;

typedef struct RangeChoice {
    RangeMethod method;
    double percentile; /* of the numbers that lie below the range's top, and above its bottom */
} RangeChoice;

/* A bin is the leading bits of a float: the sign, the exponent and five more. So bins are 3% wide
 * at any scale, and one pass over the data is enough. */
enum { BIN_BITS = 14, BIN_COUNT = 1 << BIN_BITS };

/* A zeroed one is empty. */
typedef struct Distribution {
    Range range;
    int64_t counts[BIN_COUNT];
} Distribution;

/* The tensor holds floats. */
void distribution_add(Distribution *distribution, const Tensor *tensor);

/* The range for codes of the type `element`, from the finite numbers. */
Range distribution_range(const Distribution *distribution, RangeChoice choice, ElementType element,
                         Arena *scratch);
