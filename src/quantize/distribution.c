#include "quantize/distribution.h"

#include "base/integer.h"
#include "quantize/coding.h"

#include <math.h>
#include <string.h>

enum { BIN_SHIFT = 32 - BIN_BITS, NEGATIVE_BINS = BIN_COUNT / 2 };
enum { FIRST_INFINITE_BIN = 0x7F800000 >> BIN_SHIFT };

/* Numbers go by in blocks, which a compiler makes vectors of. Each lane counts its zeros in a bin
 * of its own, so that one count need not wait for the one before. */
enum { LANES = 16, ZERO_BINS = LANES };

typedef union Block {
    float reals[LANES];
    uint32_t bits[LANES];
} Block;

typedef struct Extremes {
    float lowest[LANES], highest[LANES];
    float faults[LANES]; /* NaN once a number was not finite */
} Extremes;

/* Zeros fill up the last one. */
static inline Block block_at(const char *reals, int64_t start, int64_t count) {
    Block block = {0};
    if (count - start >= LANES)
        memcpy(&block, reals + start * sizeof(float), sizeof block);
    else
        memcpy(&block, reals + start * sizeof(float), (count - start) * sizeof(float));
    return block;
}

static inline void widen(Extremes *extremes, const Block *block) {
#pragma GCC unroll 4
    for (int i = 0; i < LANES; i++) {
        float real = block->reals[i];
        extremes->lowest[i] = real < extremes->lowest[i] ? real : extremes->lowest[i];
        extremes->highest[i] = real > extremes->highest[i] ? real : extremes->highest[i];
        extremes->faults[i] += real * 0;
    }
}

static Range range_with(Range range, Extremes extremes) {
    for (int i = 0; i < LANES; i++) {
        range.low = fmin(range.low, extremes.lowest[i]);
        range.high = isnan(extremes.faults[i]) ? INFINITY : fmax(range.high, extremes.highest[i]);
    }
    return range;
}

Range tensor_range(const Tensor *reals) {
    Extremes extremes = {0};
    for (int64_t start = 0, count = tensor_count(reals); start < count; start += LANES) {
        Block block = block_at(reals->data, start, count);
        widen(&extremes, &block);
    }
    return range_with((Range){0}, extremes);
}

void distribution_add(Distribution *distribution, const Tensor *tensor) {
    Extremes extremes = {0};
    int64_t count = tensor_count(tensor);
    for (int64_t start = 0; start < count; start += LANES) {
        Block block = block_at(tensor->data, start, count);
        widen(&extremes, &block);
#pragma GCC unroll 16
        for (uint32_t i = 0; i < LANES; i++) {
            uint32_t bin = block.bits[i] >> BIN_SHIFT;
            distribution->counts[bin ? bin : i]++;
        }
    }
    distribution->counts[0] -= integer_round_up(count, LANES) - count;
    distribution->range = range_with(distribution->range, extremes);
}

/* The magnitudes in a bin that is not empty. */
typedef struct Bin {
    double middle, top, count;
} Bin;

/* The bins of one sign, the largest magnitudes first. */
typedef LIST(Bin) Side;

static double bin_start(int bin) {
    return (Block){.bits = {(uint32_t)bin << BIN_SHIFT}}.reals[0];
}

static Side side_of(const int64_t *counts, double extreme, double *total, Arena *arena) {
    Side side = {0};
    for (int bin = FIRST_INFINITE_BIN - 2; bin >= ZERO_BINS; bin--) {
        if (!counts[bin])
            continue;
        double top = fmin(bin_start(bin + 1), extreme);
        LIST_PUSH(arena, &side, (Bin){(bin_start(bin) + top) / 2, top, (double)counts[bin]});
        *total += (double)counts[bin];
    }
    for (int bin = 0; bin < ZERO_BINS; bin++)
        *total += (double)counts[bin];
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
        side_of(distribution->counts + NEGATIVE_BINS, -distribution->range.low, &total, scratch);
    sides[1] = side_of(distribution->counts, distribution->range.high, &total, scratch);
    double allowed = choice.method == RANGE_PERCENTILE ? total * (1 - choice.percentile / 100) : 0;
    for (int i = 0; i < 2; i++)
        ends[i] = end_leaving(&sides[i], allowed);
    if (choice.method == RANGE_LEAST_ERROR)
        narrow(sides, ends, element);
    return (Range){-ends[0], ends[1]};
}
