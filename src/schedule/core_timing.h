/* The cycles that a core loses to its ports, given every move between its memories. */
#pragma once

#include "schedule/core_cost.h"

/* One end of the traffic between two levels: `bits` every `period` cycles, `repeats` times. */
typedef struct Move {
    Operand operand;
    int level;
    Direction direction;
    const Lane *lane;
    double bits, period, repeats;
    double window;     /* the cycles of each period in which it may happen */
    double first_bits; /* of the operand's innermost tile, without which nothing can start */
} Move;

typedef struct MemoryMoves {
    int count;
    Move items[OPERAND_COUNT * DIRECTION_COUNT];
} MemoryMoves;

/* Sets the stall, loading and draining of a cost whose temporal cycles are set. `moves` has an
 * entry for each memory of the hierarchy. */
void core_timing_find(const Placement *placement, const MemoryMoves *moves, CoreCost *cost);
