/* What a search makes small. */
#pragma once

#include <stdbool.h>

typedef enum Objective { OBJECTIVE_EDP, OBJECTIVE_LATENCY, OBJECTIVE_ENERGY } Objective;

#define OBJECTIVE_NAMES "edp|latency|energy"

static inline const char *objective_name(Objective objective) {
    return objective == OBJECTIVE_EDP       ? "edp"
           : objective == OBJECTIVE_LATENCY ? "latency"
                                            : "energy";
}

typedef struct Score {
    double cycles, energy;
} Score;

/* Lower is better; what the objective leaves out breaks ties. */
static inline bool score_better(Score a, Score b, Objective objective) {
    if (objective == OBJECTIVE_EDP && a.cycles * a.energy != b.cycles * b.energy)
        return a.cycles * a.energy < b.cycles * b.energy;
    if (objective == OBJECTIVE_ENERGY && a.energy != b.energy)
        return a.energy < b.energy;
    return a.cycles != b.cycles ? a.cycles < b.cycles : a.energy < b.energy;
}

/* How much cycles count against energy, from 0 to 1. Neither is ever nothing, which would leave a
 * search no slope to follow. */
static inline double objective_emphasis(Objective objective) {
    return objective == OBJECTIVE_EDP ? 0.5 : objective == OBJECTIVE_LATENCY ? 0.98 : 0.02;
}
