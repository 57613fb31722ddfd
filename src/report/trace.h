/* Where an axis comes from and where it goes, in words. */
#pragma once

#include "graph/lineage.h"
#include "report/report.h"

/* Such as "merged". */
const char *change_name(AxisChange change);

/* What a node does to the axis, such as "contracts it" or "slices it (stride 2)". */
const char *link_phrase(const AxisLink *link, Arena *arena);

/* False if the node only hands the axis on, or reads its size. */
bool link_changes_axis(const AxisLink *link);

/* A sentence, and a table of the nodes that change the axis. Adds to the member "traces". */
void report_trace(Report *report, Axis axis);

/* Adds to the error of a node that fails inference where the sizes at fault come from. */
void trace_fault(const Node *node, Error *error, Arena *arena);
