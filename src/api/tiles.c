#include "report/tiles.h"
#include "api/command.h"
#include "api/workload.h"

#include <stdlib.h>
#include <string.h>

/* TENSOR:AXIS=COUNT, where the name may hold either sign. */
static bool parse_split(const char *text, Split *split, Arena *arena) {
    char *name = string_copy(arena, text);
    char *colon = strrchr(name, ':');
    if (!colon)
        return false;
    *colon = '\0';
    char *sign = NULL;
    char *end = NULL;
    *split = (Split){name, .axis = strtoll(colon + 1, &sign, 10)};
    if (sign == colon + 1 || *sign != '=')
        return false;
    split->count = strtoll(sign + 1, &end, 10);
    return !*end && split->count > 0;
}

static bool tiles(Job *job, const void *argument) {
    const gimbal_tiles_job *arguments = argument;
    LIST(Split) splits = {0};
    for (gimbal_list text = arguments->split; text && *text; text++) {
        Split split;
        if (!parse_split(*text, &split, job->arena))
            return job_misuse(job, "the option \"split\" takes the form TENSOR:AXIS=COUNT, not %s",
                              string_quote(job->arena, *text));
        LIST_PUSH(job->arena, &splits, split);
    }
    const Workload *workload = job_load_work(job, &arguments->model);
    if (!workload)
        return false;
    monitor_progress(&job->monitor, "tiling", 0);
    TileGraph graph;
    if (!tile_graph_build(&graph, workload, splits.items, splits.count, &job->monitor, job->arena,
                          job->error))
        return error_locate(job->error, "%s", string_printable(job->arena, workload->source));
    report_tiles(&job->report, &graph);
    return true;
}

static const gimbal_option tiles_options[] = {
    MODEL_OPERAND(gimbal_tiles_job),
    {"split", GIMBAL_OPTION_LIST, offsetof(gimbal_tiles_job, split), "TENSOR:AXIS=COUNT",
     .help = "cut an axis of a node's output into near-equal parts"},
    {0},
};

const Command command_tiles = {
    .about = {"tiles", "split nodes into tiles and find their exact dependencies",
              "Splits the computing nodes into tiles and finds which tiles each one reads, through "
              "any views. The graph is taken as "
              "it is. With --json, every tile and edge is listed.",
              "gimbal tiles model.onnx --split conv1:2=8 --split conv2:2=8 --json"},
    .options = tiles_options,
    .groups = OPTIONS_LOADING,
    .job_size = sizeof(gimbal_tiles_job),
    .run = tiles,
};

const gimbal_result *gimbal_tiles(const gimbal_tiles_job *job, const gimbal_options *options) {
    return command_call(&command_tiles, job, options);
}
