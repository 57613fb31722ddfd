/* A tile graph: a line for each layer as text, and every tile and edge as JSON. */
#pragma once

#include "report/report.h"
#include "schedule/tile_graph.h"

void report_tiles(Report *report, const TileGraph *graph);
