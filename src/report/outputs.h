/* What a run gave: each output's type, range and first elements. */
#pragma once

#include "graph/graph.h"
#include "report/report.h"

void report_outputs(Report *report, const Graph *graph, const Tensor *const *outputs);
