/* Spreads a nest over a core's array and memories. */
#include "schedule/core_cost.h"

#include "base/integer.h"

#include <math.h>

Hierarchy hierarchy_create(const Core *core, const Nest *nest, const Memory *dram,
                           unsigned streamed) {
    Hierarchy hierarchy = {.core = core, .count = core->memory_count};
    for (int place = 0; place < core->memory_count; place++) {
        const Memory *memory = &core->memories[place];
        hierarchy.memories[place] = memory;
        for (int operand = 0; operand < OPERAND_COUNT; operand++) {
            int bits =
                operand == OPERAND_OUTPUT ? nest->partial_bits : nest->operands[operand].bits;
            if (memory->size >= bits || memory == core_top_memory(core, operand))
                hierarchy.operands[place] |= memory->operands & 1U << operand;
        }
    }
    if (streamed) {
        hierarchy.memories[hierarchy.count] = dram;
        hierarchy.operands[hierarchy.count++] = streamed;
    }
    return hierarchy;
}

typedef struct Factors {
    double values[MAX_ARRAY_AXES][MAX_NEST_LOOPS];
} Factors;

static Spread spread_create(const Placement *placement, const Factors *factors, Operand operand,
                            unsigned axes_below, unsigned axes) {
    Spread spread = {.instances = 1};
    double below[MAX_NEST_LOOPS];
    for (int loop = 0; loop < placement->nest->count; loop++) {
        bool indexes = placement->indexing[operand] >> loop & 1;
        spread.counts[loop] = below[loop] = 1;
        for (int axis = 0; axis < MAX_ARRAY_AXES; axis++) {
            double factor = factors->values[axis][loop];
            if (axes >> axis & 1) {
                spread.counts[loop] *= factor;
                below[loop] *= axes_below >> axis & 1 ? factor : 1;
            } else {
                spread.instances *= factor;
                spread.reduces_above |= !indexes && factor > 1;
            }
        }
    }
    const NestOperand *indexed = &placement->nest->operands[operand];
    spread.fanout = rint(nest_footprint(indexed, spread.counts) / nest_footprint(indexed, below));
    spread.instances = rint(spread.instances);
    return spread;
}

/* A loop of size n unrolled u times takes ceil(n/u) trips, and its last axis shrinks to match. */
static void settle_factors(Placement *placement, const Unrolling *unrolling, Factors *exact,
                           Factors *floored) {
    for (int loop = 0; loop < placement->nest->count; loop++) {
        int64_t size = placement->nest->sizes[loop];
        int64_t total = 1;
        int last = 0;
        for (int axis = 0; axis < MAX_ARRAY_AXES; axis++) {
            int factor = unrolling->factors[axis][loop];
            exact->values[axis][loop] = floored->values[axis][loop] = factor;
            total *= factor;
            last = factor > 1 ? axis : last;
        }
        placement->trips[loop] = integer_ceil_divide(size, total);
        int64_t others = placement->trips[loop] * (total / unrolling->factors[last][loop]);
        exact->values[last][loop] = (double)size / (double)others;
        floored->values[last][loop] = floor(exact->values[last][loop]);
        placement->is_fractional |= size % others != 0;
    }
}

void placement_create(Placement *placement, const Nest *nest, const Hierarchy *hierarchy,
                      const Unrolling *unrolling) {
    Factors exact;
    Factors floored;
    placement->nest = nest;
    placement->hierarchy = hierarchy;
    placement->is_fractional = false;
    placement->skew = 0;
    settle_factors(placement, unrolling, &exact, &floored);
    for (int axis = 0; axis < MAX_ARRAY_AXES; axis++) {
        double used = 1;
        for (int loop = 0; loop < nest->count; loop++)
            used *= exact.values[axis][loop];
        placement->skew += hierarchy->core->systolic_axes >> axis & 1 ? ceil(used) - 1 : 0;
    }
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        placement->indexing[operand] = nest_operand_loops(&nest->operands[operand]);
        placement->level_counts[operand] = 0;
        unsigned below = 0;
        for (int place = 0; place < hierarchy->count && nest->operands[operand].bits; place++) {
            if (!(hierarchy->operands[place] >> operand & 1))
                continue;
            /* DRAM's own array is empty, and it serves the whole of the core's. */
            unsigned axes = place == hierarchy->core->memory_count
                                ? ~0U
                                : below | hierarchy->memories[place]->axes;
            placement->levels[operand][placement->level_counts[operand]++] =
                (OperandLevel){place, spread_create(placement, &exact, operand, below, axes),
                               spread_create(placement, &floored, operand, below, axes)};
            below = axes;
        }
    }
}
