/* What went into a run, and what came out. */
#pragma once

#include "graph/graph.h"
#include "report/report.h"

/* The types of those that are not NULL. */
void report_inputs(Report *report, const Graph *graph, const Tensor *const *inputs,
                   bool are_random);

/* Each one's type, range and first elements. */
void report_outputs(Report *report, const Graph *graph, const Tensor *const *outputs);
