#include "api/command.h"
#include "api/load.h"
#include "base/output.h"
#include "graph/inference.h"
#include "report/drawing.h"
#include "report/listing.h"

static const Node *first_fault(Graph *graph) {
    Error error = {0};
    GRAPH_EACH_NODE (node, graph)
        if (!node_infer(node, &error))
            return node;
    return NULL;
}

static bool inspect(Job *job, const void *argument) {
    const gimbal_inspect_job *arguments = argument;
    Model *model = job_read(job, &arguments->model, job->arena);
    if (!model)
        return false;
    ListingOptions options = {.summary = arguments->summary};
    if (!job_prepare(job, model) && !(options.fault = first_fault(model->graph)))
        return false;

    const char *paths[NOTATION_COUNT] = {
        [NOTATION_MERMAID] = arguments->mermaid, [NOTATION_DOT] = arguments->dot};
    for (Notation notation = 0; notation < NOTATION_COUNT; notation++) {
        if (!paths[notation])
            continue;
        Text drawing = {.arena = job->arena};
        draw_graph(model->graph, notation, &drawing, job->arena);
        if (string_equal(paths[notation], "-")) {
            text_append(&job->report.text, drawing.data);
            report_set(&job->report, "drawing", report_name(&job->report, drawing.data));
        } else if (!job_check_not_model(job, paths[notation], &arguments->model) ||
                   !file_write(paths[notation], drawing.data, drawing.size, job->arena,
                               job->error)) {
            return false;
        }
    }
    if (!job->report.text.size)
        report_listing(&job->report, model, &options);
    return !options.fault;
}

#define FIELD(field) offsetof(gimbal_inspect_job, field)

static const gimbal_option inspect_options[] = {
    MODEL_OPERAND(gimbal_inspect_job),
    {"summary", GIMBAL_OPTION_FLAG, FIELD(summary), .help = "leave out the list of nodes"},
    {"mermaid", GIMBAL_OPTION_TEXT, FIELD(mermaid), "FILE",
     .help = "draw the graph for Mermaid; - prints the drawing in place of the listing"},
    {"dot", GIMBAL_OPTION_TEXT, FIELD(dot), "FILE", .help = "the same for Graphviz"},
    {0},
};

const Command command_inspect = {
    .about = {"inspect", "list a model's nodes, shapes and costs",
              "Lists a model's inputs, outputs and nodes with their symbolic shapes, parameters "
              "and multiply-adds. A broken model is listed up to its fault. The weights need not "
              "be there.",
              "gimbal inspect model.onnx --set batch=1 --mermaid graph.mmd"},
    .options = inspect_options,
    .groups = OPTIONS_LOADING,
    .job_size = sizeof(gimbal_inspect_job),
    .run = inspect,
};

const gimbal_result *gimbal_inspect(const gimbal_inspect_job *job, const gimbal_options *options) {
    return command_call(&command_inspect, job, options);
}
