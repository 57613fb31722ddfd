/* What one tile costs on one core, found once for each distinct case and shared by all threads. */
#pragma once

#include "schedule/problem.h"

typedef struct TileCost {
    unsigned streamed; /* a bit for each operand that stays in DRAM, being too large for the core */
    int64_t cycles;
    double stall; /* how many of those the core waits on a port, loading and draining included */
    double unit_energy, memory_energy, dram_energy;
} TileCost;

struct CostCache *cost_cache_create(Arena *arena);

/* `bits` is what the tile needs in the core's stores for each operand. The result lies in `arena`
 * or in that of an earlier call, and so all must outlive the problem's use. NULL if the tile does
 * not fit the core even with every operand streamed. */
const TileCost *tile_cost_find(const Problem *problem, int layer, const int64_t *sizes, int site,
                               const int64_t bits[OPERAND_COUNT], Arena *arena);

static inline double tile_cost_energy(const TileCost *cost) {
    return cost->unit_energy + cost->memory_energy + cost->dram_energy;
}

/* Where an operand of a tile with this cost lies while the tile runs. */
static inline int tile_store(const Hardware *hardware, int site, const TileCost *cost,
                             Operand operand) {
    return cost->streamed >> operand & 1 ? hardware->dram
                                         : hardware->sites.items[site].stores[operand];
}
