#include "report/tiles.h"

#include "report/columns.h"

#include <string.h>

enum { LONGEST_NUMBER = 20 };

/* There may be millions of tiles, so their JSON is written in place, without a tree or printf. */
static char *put_number(char *cursor, int64_t number, char after) {
    char digits[LONGEST_NUMBER];
    int count = 0;
    do {
        digits[count++] = (char)('0' + number % 10);
        number /= 10;
    } while (number);
    while (count)
        *cursor++ = digits[--count];
    *cursor++ = after;
    return cursor;
}

static char *put_tiles(char *cursor, const TiledLayer *tiled, const char *opening) {
    size_t length = strlen(opening);
    for (int tile = 0, count = (int)grid_count(&tiled->grid); tile < count; tile++) {
        int parts[MAX_RANK];
        grid_locate(&tiled->grid, tile, parts);
        cursor = mempcpy(cursor, opening, length);
        for (int axis = 0; axis < tiled->grid.rank; axis++) {
            cursor = stpcpy(cursor, axis ? ",[" : "[");
            cursor = put_number(cursor, grid_begin(&tiled->grid, axis, parts[axis]), ',');
            cursor = put_number(cursor, grid_begin(&tiled->grid, axis, parts[axis] + 1), ']');
        }
        cursor = stpcpy(cursor, "]},");
    }
    return cursor;
}

static char *put_edges(char *cursor, const TileGraph *graph, const TiledLayer *tiled,
                       Arena *scratch) {
    Needs needs = {0};
    for (int tile = 0, count = (int)grid_count(&tiled->grid); tiled->edge_count && tile < count;
         tile++) {
        int parts[MAX_RANK];
        grid_locate(&tiled->grid, tile, parts);
        LIST_EACH (input, &tiled->inputs) {
            dependency_list(input->dependency, parts, &needs, scratch);
            LIST_EACH (need, &needs) {
                *cursor++ = '[';
                cursor = put_number(
                    cursor, graph->layers.items[input->producer].first_tile + need->tile, ',');
                cursor = put_number(cursor, tiled->first_tile + tile, ',');
                cursor = put_number(cursor, need->elements, ']');
                *cursor++ = ',';
            }
        }
    }
    return cursor;
}

/* Ends a list, in place of its last comma if it has one. */
static char *close_list(char *cursor, const char *closing) {
    return stpcpy(cursor - (cursor[-1] == ','), closing);
}

static const char *spell_graph(const Report *report, const TileGraph *graph) {
    const char **openings = ARENA_ARRAY(report->scratch, const char *, graph->layers.count);
    size_t most = 64 + (size_t)graph->edge_count * 2 * LONGEST_NUMBER;
    LIST_EACH (tiled, &graph->layers) {
        const char *name =
            report_json_spell(report, report_name(report, tiled->layer->output->name));
        const char *opening = openings[tiled->layer->number] =
            string_format(report->scratch, "{\"tensor\":%s,\"box\":[", name);
        most += (size_t)grid_count(&tiled->grid) *
                (strlen(opening) + 3 + (size_t)tiled->grid.rank * 2 * LONGEST_NUMBER);
    }
    char *json = arena_reserve(report->text.arena, most, 1);
    char *cursor = stpcpy(json, "{\"tiles\":[");
    LIST_EACH (tiled, &graph->layers)
        cursor = put_tiles(cursor, tiled, openings[tiled->layer->number]);
    cursor = close_list(cursor, "],\"edges\":[");
    LIST_EACH (tiled, &graph->layers)
        cursor = put_edges(cursor, graph, tiled, report->scratch);
    close_list(cursor, "]}");
    return json;
}

void report_tiles(Report *report, const TileGraph *graph) {
    Arena *arena = report->scratch;
    Columns columns = {arena, .alignment = "lllrr"};
    COLUMNS_ADD(&columns, "tensor", "operator", "shape", "tiles", "edges in");
    LIST_EACH (tiled, &graph->layers) {
        const Work *output = tiled->layer->output;
        COLUMNS_ADD(&columns, string_printable(arena, output->name),
                    string_printable(arena, tiled->layer->op_type),
                    shape_text(&output->shape, arena), count_text(grid_count(&tiled->grid), arena),
                    count_text(tiled->edge_count, arena));
    }
    COLUMNS_ADD(&columns, "total", "", "", count_text(graph->tile_count, arena),
                count_text(graph->edge_count, arena));
    columns_print(&columns, &report->text);
    report->spelled_json = spell_graph(report, graph);
}
