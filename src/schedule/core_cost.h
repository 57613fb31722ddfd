/* The cost of one loop nest on one core under one mapping. The model is ZigZag's, which
 * docs/schedule.md sets out. */
#pragma once

#include "schedule/nest.h"

enum { MAX_FACTORS = 32 };

/* The memories that a nest uses: a core's own, and DRAM above them for what does not fit. */
typedef struct Hierarchy {
    const Core *core;
    int count;
    const Memory *memories[MAX_CORE_MEMORIES];
    unsigned operands[MAX_CORE_MEMORIES]; /* that each holds for this nest */
} Hierarchy;

/* DRAM, which comes last, is used by the `streamed` operands. An inner memory that cannot hold one
 * element of an operand is passed by. */
Hierarchy hierarchy_create(const Core *core, const Nest *nest, const Memory *dram,
                           unsigned streamed);

/* How far each axis of the array unrolls each loop; 1 for not at all. */
typedef struct Unrolling {
    int factors[MAX_ARRAY_AXES][MAX_NEST_LOOPS];
} Unrolling;

typedef struct Factor {
    int loop;
    int64_t size;
} Factor;

/* The temporal loops, innermost first. Each loop's factors multiply to its trips. */
typedef struct LoopOrder {
    int count;
    Factor factors[MAX_FACTORS];
} LoopOrder;

typedef struct CoreCost {
    double temporal, stall, loading, draining; /* cycles */
    double unit_energy;
    double memory_energy[MAX_CORE_MEMORIES]; /* by place in the hierarchy */
    double cycles, energy;                   /* the totals */
} CoreCost;

/* The spatial side of one level of one operand. A loop that the array does not divide unrolls by a
 * fraction: energy counts the fraction, and time its floor. */
typedef struct Spread {
    double counts[MAX_NEST_LOOPS]; /* of the loops that one instance spans */
    double fanout;                 /* how many distinct tiles below it serves */
    double instances;
    bool reduces_above;
} Spread;

typedef struct OperandLevel {
    int memory; /* its place in the hierarchy */
    Spread exact, floored;
} OperandLevel;

/* A nest spread over the array: all that does not depend on the order of the temporal loops. */
typedef struct Placement {
    const Nest *nest;
    const Hierarchy *hierarchy;
    int64_t trips[MAX_NEST_LOOPS];
    unsigned indexing[OPERAND_COUNT]; /* the loops that index each operand */
    bool is_fractional;
    double skew; /* the cycles that a wavefront takes to cross the systolic axes */
    int level_counts[OPERAND_COUNT];
    OperandLevel levels[OPERAND_COUNT][MAX_CORE_MEMORIES];
} Placement;

void placement_create(Placement *placement, const Nest *nest, const Hierarchy *hierarchy,
                      const Unrolling *unrolling);

/* Gives each memory the innermost loops that fit it, and costs the result. False if the outermost
 * memories cannot hold their operands. */
bool core_cost_evaluate(const Placement *placement, const LoopOrder *order, CoreCost *cost);
