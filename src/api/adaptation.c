#include "api/adaptation.h"

#include "adapt/adapt.h"
#include "api/load.h"
#include "api/streaming.h"
#include "api/words.h"
#include "api/write.h"
#include "formats/formats.h"
#include "quantize/refit.h"
#include "report/adaptation.h"
#include "report/figures.h"

static bool has_port(const Graph *graph, const char *name) {
    bool found = false;
    LIST_EACH (input, &graph->inputs)
        found |= string_equal((*input)->name, name);
    LIST_EACH (port, &graph->outputs)
        found |= string_equal(port->name, name);
    return found;
}

bool job_make_channels_last(Job *job, Model *model, gimbal_list names) {
    if (!names)
        return true;
    /* A name may itself hold commas. */
    bool are_whole = true;
    for (gimbal_list name = names; *name; name++)
        are_whole &= has_port(model->graph, *name);
    gimbal_list parts = are_whole ? names : words_split_at_commas(names, job->arena);
    MovedPorts moved = {0};
    if (!model_make_channels_last(model, parts ? parts : names, &moved, job->error))
        return job_blame(job, model);
    report_moved_ports(&job->report, &moved);
    return true;
}

bool job_choose_backend(Job *job, const Model *model, const char *name, const char *output,
                        const Backend **backend) {
    const Format *format = output ? format_of_path(output, job->error) : NULL;
    const Backend *own = format ? backend_named(format->name) : NULL;
    own = own == &backend_onnx ? NULL : own;
    *backend = name ? backend_load(name, model->vocabulary, job->arena, job->error) : own;
    /* A format's backends, such as tflite and tflite-gpu, share the respellings that it needs. */
    if (own && *backend && (*backend)->respell != own->respell)
        return job_misuse(job, "the backend %s cannot be written as %s", (*backend)->name,
                          format->name);
    return !job->error->failed;
}

Model *job_load_to_adapt(Job *job, const AdaptRequest *request, const Backend **backend) {
    Model *model =
        job_check_output(job, request->output) ? job_load(job, request->model, job->arena) : NULL;
    return model && job_check_streaming(job, model) &&
                   job_choose_backend(job, model, request->backend, request->output, backend) &&
                   job_make_channels_last(job, model, request->channels_last)
               ? model
               : NULL;
}

static bool refit_for_litert(Job *job, Model *model) {
    int count = model_refit_for_litert(model, job->error);
    if (count)
        report_warn(&job->report,
                    "to stay in integers, %d result%s first rounded to the scale that LiteRT "
                    "dictates, which may move a number by one step",
                    count, count == 1 ? " is" : "s are");
    return !job->error->failed || job_blame(job, model);
}

Model *job_adapt(Job *job, Model *original, const Backend *backend, bool explains) {
    if (backend == backend_named("tflite") && !refit_for_litert(job, original))
        return NULL;
    Figures before = figures_of(original, job->arena);
    Model *model = job->options.no_verify ? original : model_clone(original, job->arena);
    Refusals refusals = {0};
    AdaptOptions options = {job->options.no_optimize, &job->monitor, !backend,
                            .refusals = &refusals};
    backend = backend ? backend : &backend_onnx;
    if (!model_adapt(model, backend, &options, job->error)) {
        if (refusals.count)
            report_refusals(&job->report, &refusals);
        job_blame(job, original);
        return NULL;
    }
    Figures after = figures_of(model, job->arena);
    report_change(&job->report, &before, &after);
    Reasons reasons = model_transpose_reasons(model, backend, job->arena);
    report_transposes(&job->report, &reasons, explains);
    return model;
}
