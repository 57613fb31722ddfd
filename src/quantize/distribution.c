#include "quantize/distribution.h"

#include "quantize/coding.h"

#include <math.h>
#include <string.h>

enum { BIN_SHIFT = 32 - BIN_BITS, NEGATIVE_BINS = BIN_COUNT / 2 };
enum { FIRST_INFINITE_BIN = 0x7F800000 >> BIN_SHIFT };

void distribution_add(Distribution *distribution, const Tensor *tensor) {
    /* Read as signed, the largest bits are those of the highest float; as unsigned, the lowest. */
    int32_t highest = 0;
    uint32_t lowest = UINT32_C(1) << 31;
    const char *data = tensor->data;
    for (int64_t i = 0, count = tensor_count(tensor); i < count; i++) {
        uint32_t bits = 0;
        memcpy(&bits, data + i * sizeof bits, sizeof bits);
        distribution->counts[bits >> BIN_SHIFT]++;
        highest = (int32_t)bits > highest ? (int32_t)bits : highest;
        lowest = bits > lowest ? bits : lowest;
    }
    float ends[2];
    memcpy(&ends[0], &lowest, sizeof lowest);
    memcpy(&ends[1], &highest, sizeof highest);
    distribution->lowest = fminf(distribution->lowest, ends[0]);
    distribution->highest = fmaxf(distribution->highest, ends[1]);
}

bool distribution_is_finite(const Distribution *distribution) {
    for (int bin = FIRST_INFINITE_BIN; bin < NEGATIVE_BINS; bin++)
        if (distribution->counts[bin] || distribution->counts[NEGATIVE_BINS + bin])
            return false;
    return true;
}

/* The magnitudes in a bin that is not empty. */
typedef struct Bin {
    double middle, top, count;
} Bin;

/* The bins of one sign, the largest magnitudes first. */
typedef LIST(Bin) Side;

static double bin_start(int bin) {
    uint32_t bits = (uint32_t)bin << BIN_SHIFT;
    float start = 0;
    memcpy(&start, &bits, sizeof start);
    return start;
}

static Side side_of(const int64_t *counts, double extreme, double *total, Arena *arena) {
    Side side = {0};
    for (int bin = FIRST_INFINITE_BIN - 2; bin > 0; bin--) {
        if (!counts[bin])
            continue;
        double top = fmin(bin_start(bin + 1), extreme);
        LIST_PUSH(arena, &side, (Bin){(bin_start(bin) + top) / 2, top, (double)counts[bin]});
        *total += (double)counts[bin];
    }
    *total += (double)counts[0];
    LIST_PUSH(arena, &side, (Bin){0});
    return side;
}

/* The least end that leaves at most `allowed` numbers outside. */
static double end_leaving(const Side *side, double allowed) {
    int kept = 0;
    for (; kept + 1 < side->count && side->items[kept].count <= allowed; kept++)
        allowed -= side->items[kept].count;
    return side->items[kept].top;
}

/* The squared error of clipping at `end`, and of rounding what is inside. */
static double side_error(const Side *side, double end, double step) {
    double error = 0, rounding = step * step / 12;
    LIST_EACH (bin, side) {
        double beyond = bin->middle - end, square = bin->middle * bin->middle;
        double inside = square < rounding ? square : rounding;
        error += bin->count * (beyond > 0 ? inside + beyond * beyond : inside);
    }
    return error;
}

static double range_error(const Side *sides, const double *ends, ElementType element) {
    double step = coding_of_range((Range){-ends[0], ends[1]}, element).scale;
    return side_error(&sides[0], ends[0], step) + side_error(&sides[1], ends[1], step);
}

/* Moves each end in turn to the bin that gives the least error. */
static void narrow(const Side *sides, double *ends, ElementType element) {
    enum { TURNS = 4, CANDIDATES = 96 };
    double least = range_error(sides, ends, element);
    for (int turn = 0; turn < TURNS; turn++) {
        const Side *side = &sides[turn % 2];
        for (int i = 0; i < side->count && i < CANDIDATES; i++) {
            double trial[2] = {ends[0], ends[1]};
            trial[turn % 2] = side->items[i].top;
            double error = range_error(sides, trial, element);
            if (error < least) {
                least = error;
                ends[turn % 2] = trial[turn % 2];
            }
        }
    }
}

Range distribution_range(const Distribution *distribution, RangeChoice choice, ElementType element,
                         Arena *scratch) {
    double total = 0, ends[2];
    Side sides[2];
    sides[0] =
        side_of(distribution->counts + NEGATIVE_BINS, -distribution->lowest, &total, scratch);
    sides[1] = side_of(distribution->counts, distribution->highest, &total, scratch);
    double allowed = choice.method == RANGE_PERCENTILE ? total * (1 - choice.percentile / 100) : 0;
    for (int i = 0; i < 2; i++)
        ends[i] = end_leaving(&sides[i], allowed);
    if (choice.method == RANGE_LEAST_ERROR)
        narrow(sides, ends, element);
    return (Range){-ends[0], ends[1]};
}
