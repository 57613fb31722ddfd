#include "schedule/tile_graph.h"

#include "base/integer.h"
#include "base/suggestion.h"
#include "base/text.h"

#include <inttypes.h>

static bool apply_split(TileGraph *graph, const Work *work, const Split *split, Arena *arena,
                        Error *error) {
    const char *name = string_quote(arena, split->tensor);

    if (!work->layer)
        return error_set(error, "%s is %s, which has no tiles: split a tensor that a node computes",
                         name, work->is_view ? "a view" : "an input or a constant");
    Grid *grid = &graph->layers.items[work->layer->number].grid;
    if (split->axis < -grid->rank || split->axis >= grid->rank)
        return error_set(error, "%s has no axis %" PRId64 ": its shape is %s", name, split->axis,
                         shape_text(&work->shape, arena));
    int axis = (int)integer_modulo(split->axis, grid->rank);
    if (split->count > integer_clamp(grid->sizes[axis], 1, MAX_GRAPH_TILES))
        return error_set(error, "cannot cut axis %d of %s into %" PRId64 " parts: its shape is %s",
                         axis, name, split->count, shape_text(&work->shape, arena));
    grid->parts[axis] = (int)split->count;
    return true;
}

static bool refuse_tensor(const Workload *workload, const char *name, Arena *arena, Error *error) {
    Suggestion suggestion = {.typed = name};
    LIST_EACH (layer, &workload->layers)
        suggestion_consider(&suggestion, (*layer)->output->name);
    return error_set(error, "no node makes a tensor named %s%s", string_quote(arena, name),
                     suggestion_text(&suggestion, arena));
}

static bool number_tiles(TileGraph *graph, Error *error) {
    LIST_EACH (tiled, &graph->layers) {
        tiled->first_tile = (int)graph->tile_count;
        graph->tile_count = integer_add(graph->tile_count, grid_count(&tiled->grid));
        if (graph->tile_count > MAX_GRAPH_TILES)
            return error_set(error, "these splits make more than %d tiles", MAX_GRAPH_TILES);
    }
    return true;
}

static bool connect_layer(TileGraph *graph, TiledLayer *tiled, Arena *arena, Arena *scratch,
                          Error *error) {
    Feeds feeds = feeds_find(tiled->layer, EVERY_INPUT, arena);
    LIST_EACH (feed, &feeds) {
        if (!feed->source->layer)
            continue;
        int producer = feed->source->layer->number;
        const Dependency *dependency =
            dependency_create(feed, &tiled->grid, &graph->layers.items[producer].grid,
                              MAX_GRAPH_EDGES - graph->edge_count, arena, scratch);
        if (!dependency)
            return error_set(error, "these splits make more than %d edges", MAX_GRAPH_EDGES);
        tiled->edge_count += dependency_edge_count(dependency);
        graph->edge_count += dependency_edge_count(dependency);
        LIST_PUSH(arena, &tiled->inputs, (TiledInput){producer, dependency});
    }
    return true;
}

bool tile_graph_build(TileGraph *graph, const Workload *workload, const Split *splits,
                      int split_count, const Monitor *monitor, Arena *arena, Error *error) {
    *graph = (TileGraph){0};
    Table by_name = {.arena = arena};
    LIST_EACH (work, &workload->works)
        *table_name_slot(&by_name, (*work)->name) = *work;
    LIST_EACH (layer, &workload->layers)
        LIST_PUSH(arena, &graph->layers,
                  (TiledLayer){.layer = *layer, .grid = grid_of_shape(&(*layer)->output->shape)});
    for (const Split *split = splits; split_count--; split++) {
        const Work *work = table_get_name(&by_name, split->tensor);
        if (!work)
            return refuse_tensor(workload, split->tensor, arena, error);
        if (!apply_split(graph, work, split, arena, error))
            return false;
    }
    if (!number_tiles(graph, error))
        return false;
    Arena *scratch = arena_create(arena);
    LIST_EACH (tiled, &graph->layers) {
        if (!monitor_continue(monitor, error) ||
            !connect_layer(graph, tiled, arena, scratch, error))
            return false;
    }
    return true;
}
