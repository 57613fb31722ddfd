#include "api/command.h"
#include "api/load.h"
#include "api/page.h"
#include "api/words.h"
#include "base/output.h"
#include "graph/interface.h"
#include "report/drawing.h"
#include "report/listing.h"
#include "report/trace.h"

static bool trace(Job *job, const Model *model, const char *text) {
    int64_t axis = 0;
    const char *name = word_to_axis(text, &axis, job->arena);
    if (!name)
        return job_refuse_word(job, "trace", "TENSOR:AXIS", text);
    Error error = {0};
    const Value *value = model_find_value(model, name, &error);
    int rank = value ? value->type.shape.rank : 0;
    if (value && axis >= -rank && axis < rank) {
        report_trace(&job->report, (Axis){value, (int)(axis < 0 ? axis + rank : axis)});
        return true;
    }
    if (value && rank == RANK_UNKNOWN)
        error_set(&error, "the axes of %s are not known", value_label(value, job->arena));
    else if (value)
        error_set(&error, "%s is %s and has no axis %d", value_label(value, job->arena),
                  type_text(&value->type, job->arena), (int)axis);
    if (job->fault)
        return error_note(job->error, "nothing was traced: %s", error.message);
    error_set(job->error, "%s", error.message);
    return job_blame(job, model);
}

static bool inspect(Job *job, const void *argument) {
    const gimbal_inspect_job *arguments = argument;
    Model *model = job_read(job, &arguments->model, job->arena);
    if (!model)
        return false;
    ListingOptions options = {.summary = arguments->summary};
    if (!job_prepare(job, model) && !(options.fault = job->fault))
        return false;
    job_show(job, "model", model);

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
    for (gimbal_list text = arguments->trace; text && *text; text++)
        if (!trace(job, model, *text))
            return false;
    if (!job->report.text.size)
        report_listing(&job->report, model, &options);
    return !options.fault;
}

#define FIELD(field) offsetof(gimbal_inspect_job, field)

static const gimbal_option inspect_options[] = {
    MODEL_OPERAND(gimbal_inspect_job),
    {"summary", GIMBAL_OPTION_FLAG, FIELD(summary), .help = "leave out the list of nodes"},
    {"trace", GIMBAL_OPTION_LIST, FIELD(trace), "TENSOR:AXIS",
     .help = "say where an axis comes from and where it goes, in place of the listing"},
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
              "gimbal inspect model.onnx --trace features:1 --html model.html"},
    .options = inspect_options,
    .groups = OPTIONS_LOADING | OPTIONS_SHOWING,
    .job_size = sizeof(gimbal_inspect_job),
    .run = inspect,
};

const gimbal_result *gimbal_inspect(const gimbal_inspect_job *job, const gimbal_options *options) {
    return command_call(&command_inspect, job, options);
}
