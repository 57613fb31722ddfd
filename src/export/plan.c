#include "export/export.h"
#include "export/memory.h"
#include "export/translate.h"

#include <inttypes.h>

int64_t arrays_bytes(const Arrays *arrays) {
    int64_t bytes = 0;
    LIST_EACH (array, arrays)
        bytes += array_bytes(*array);
    return bytes;
}

static int64_t ram_of(const Program *program) {
    return program->arena_size + arrays_bytes(&program->states);
}

static bool has_shared_part(const Graph *graph) {
    GRAPH_EACH_NODE (node, graph) {
        for (int i = 0; node_is(node, "Concat") && i < node->input_count; i++)
            if (node_input(node, i)->uses->next)
                return true;
    }
    return false;
}

/* The smaller of the plans with and without shared joins, each interleaved down to `limit`. */
static Program *plan_within(const Model *model, const ExportOptions *options, int64_t limit,
                            bool has_overlays, Arena *arena) {
    Program *best = NULL;
    for (int shares_joins = has_shared_part(model->graph); shares_joins >= 0; shares_joins--) {
        Program *program = model_translate(model, options->library, shares_joins, arena);
        program->has_external_io = options->has_external_io;
        program->has_overlays = has_overlays;
        program_order_stages(program);
        program_interleave_lines(program, limit - arrays_bytes(&program->states));
        program_place_arrays(program);
        best = best && ram_of(best) <= ram_of(program) ? best : program;
    }
    return best;
}

Program *export_plan(const Model *model, const ExportOptions *options, Arena *arena, Error *error) {
    int64_t limit = options->max_ram ? options->max_ram : INT64_MAX;
    Program *program = plan_within(model, options, limit, false, arena);
    /* What is alive may fit while the gaps between the arrays do not, and overlays make more gaps.
     */
    const struct {
        int64_t limit;
        bool has_overlays;
    } retries[] = {{limit, true}, {0, false}, {0, true}};
    for (int i = 0; i < COUNT_OF(retries) && ram_of(program) > limit; i++) {
        Program *other =
            plan_within(model, options, retries[i].limit, retries[i].has_overlays, arena);
        program = ram_of(other) < ram_of(program) ? other : program;
    }
    if (ram_of(program) <= limit)
        return program;
    error_set(error,
              "it does not fit in %" PRId64 " bytes of RAM; the least that was found is %" PRId64,
              limit, ram_of(program));
    if (!options->has_external_io)
        error_note(
            error,
            "that includes the inputs and outputs, which --external-io leaves to the caller");
    return NULL;
}
