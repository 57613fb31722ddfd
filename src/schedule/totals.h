/* The sums and peaks of a simulated plan. */
#pragma once

#include "schedule/simulator.h"

/* The memory energy of each kind of transfer comes first. */
typedef enum EnergyPart {
    ENERGY_LINKS = TRANSFER_KIND_COUNT,
    ENERGY_STREAMING,
    ENERGY_CORE_MEMORIES,
    ENERGY_UNITS,
    ENERGY_PART_COUNT,
} EnergyPart;

/* Of some tasks, with the transfers that they called for. */
typedef struct Tally {
    int64_t task_count, cycles;
    int64_t begin, end;
    double stall, energy;
} Tally;

typedef struct Level {
    int64_t time, bits;
} Level;

/* What a store holds from each time on. */
typedef struct Occupancy {
    LIST(Level) levels;
    int64_t peak;
} Occupancy;

typedef struct Totals {
    double energies[ENERGY_PART_COUNT];
    int64_t moved_bits[TRANSFER_KIND_COUNT];
    Tally phases[PHASE_COUNT];
    Tally *layers, *sites;
    int64_t *channel_cycles;
    Occupancy *stores;
} Totals;

Totals totals_find(const Problem *problem, const Agenda *agenda, const Trace *trace, Arena *arena);
