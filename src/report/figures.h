/* A model's size in figures, and how a job changed them. */
#pragma once

#include "graph/operator.h"
#include "report/report.h"

typedef struct OperatorCount {
    const char *name; /* with its domain, unless that is the default one */
    int64_t count;
} OperatorCount;

/* Of the graph, its subgraphs and the functions that it calls. Constants are not nodes. */
typedef struct Figures {
    int64_t nodes, parameters, weight_bytes;
    LIST(OperatorCount) operators; /* the most frequent first */
} Figures;

Figures figures_of(const Model *model, Arena *arena);
json_t *figures_json(const Report *report, const Figures *figures);

/* The table of both, as the members "before" and "after". */
void report_change(Report *report, const Figures *before, const Figures *after);
