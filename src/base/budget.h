/* Bounds for work that nobody asked for outright, and that a model could make endless. */
#pragma once

#include "base/monitor.h"

#include <stddef.h>
#include <stdint.h>

typedef struct Budget {
    int64_t steps;          /* how often the work may ask its monitor, as it does at each node */
    size_t bytes;           /* that it may hold at once; never more than half the machine's */
    const Monitor *monitor; /* the user's, or NULL */
    bool is_spent;
} Budget;

/* Returns `work(argument, monitor)`, or false with an error if it passes a bound. It may be left
 * at any allocation, so what it changes must be safe to drop, as after running out of memory. */
bool budget_run(Budget *budget, bool (*work)(void *argument, const Monitor *monitor),
                void *argument, Error *error);
