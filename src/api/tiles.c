#include "report/tiles.h"
#include "api/command.h"
#include "api/words.h"
#include "api/workload.h"

/* TENSOR:AXIS=COUNT, where the name may hold either sign. */
static bool parse_split(const char *text, Split *split, Arena *arena) {
    const char *count = NULL;
    const char *axis = word_split_at_last(text, '=', &count, arena);
    return axis && (split->tensor = word_to_axis(axis, &split->axis, arena)) &&
           word_to_integer(count, 1, INT64_MAX, &split->count);
}

static bool tiles(Job *job, const void *argument) {
    const gimbal_tiles_job *arguments = argument;
    LIST(Split) splits = {0};
    for (gimbal_list text = arguments->split; text && *text; text++) {
        Split split = {0};
        if (!parse_split(*text, &split, job->arena))
            return job_refuse_word(job, "split", "TENSOR:AXIS=COUNT", *text);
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
              "any views. The graph is taken as it is. With --json, every tile and edge is listed.",
              "gimbal tiles model.onnx --split conv1:2=8 --split conv2:2=8 --json"},
    .options = tiles_options,
    .groups = OPTIONS_LOADING,
    .job_size = sizeof(gimbal_tiles_job),
    .run = tiles,
};

const gimbal_result *gimbal_tiles(const gimbal_tiles_job *job, const gimbal_options *options) {
    return command_call(&command_tiles, job, options);
}
