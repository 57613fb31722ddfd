/* Every layer of a workload cut into tiles, and the exact edges between those. */
#pragma once

#include "base/monitor.h"
#include "schedule/dependency.h"

/* Cuts an axis of a layer's output, counted from the end if it is negative. */
typedef struct Split {
    const char *tensor;
    int64_t axis, count;
} Split;

typedef struct TiledInput {
    int producer; /* a layer */
    const Dependency *dependency;
} TiledInput;

typedef struct TiledLayer {
    const Layer *layer;
    Grid grid;
    int first_tile; /* tiles are numbered layer by layer */
    int64_t edge_count;
    LIST(TiledInput) inputs;
} TiledLayer;

typedef struct TileGraph {
    LIST(TiledLayer) layers;
    int64_t tile_count, edge_count;
} TileGraph;

bool tile_graph_build(TileGraph *graph, const Workload *workload, const Split *splits,
                      int split_count, const Monitor *monitor, Arena *arena, Error *error);
