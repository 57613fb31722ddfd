/* The whole job: from a workload, a chip and a mapping to the best schedule found. */
#pragma once

#include "schedule/search.h"
#include "schedule/totals.h"

typedef struct ScheduleRequest {
    Workload *workload; /* not yet described */
    const Hardware *hardware;
    const Mapping *mapping; /* or NULL */
    Objective objective;
    Fusion fusion;
    Widths widths;
    SearchOptions search;
} ScheduleRequest;

typedef struct Schedule {
    const Problem *problem;
    Widths widths; /* that the user gave */
    SearchResult search;

    /* The best point of the front, played once more for the record. */
    const Point *best;
    const Binding *bindings;
    const Agenda *agenda;
    Trace trace;
    Totals totals;
} Schedule;

/* What the user should know is added to `warnings`, one on each line. NULL on failure. */
const Schedule *schedule_find(const ScheduleRequest *request, Text *warnings, Arena *arena,
                              Error *error);
