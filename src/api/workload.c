#include "api/workload.h"

#include "api/load.h"
#include "graph/inference.h"
#include "schedule/preparation.h"

static bool is_layer_list(const gimbal_source *source) {
    return source->path && !source->data &&
           (string_has_suffix(source->path, ".yaml") || string_has_suffix(source->path, ".yml"));
}

static Workload *load_layer_list(Job *job, const char *path) {
    const Yaml *list = yaml_read(path, YAML_REPEATS_REPLACE, job->arena, job->error);
    return list ? workload_of_list(list, job->arena, job->error) : NULL;
}

typedef struct Assumed {
    Table seen;
    Text names;
} Assumed;

static Dim assume_one(void *user, Dim symbol) {
    Assumed *assumed = user;
    const char *name = dim_text(symbol, assumed->names.arena);
    if (!table_get_name(&assumed->seen, name))
        text_format(&assumed->names, "%s%s=1", assumed->names.size ? ", " : "", name);
    *table_name_slot(&assumed->seen, name) = assumed;
    return dim_of(1);
}

static bool prepare_sized(Job *job, Model *model) {
    if (!job_prepare(job, model))
        return false;
    Assumed assumed = {{.arena = job->arena}, {.arena = job->arena}};
    LIST_EACH (input, &model->graph->inputs)
        (*input)->type = type_substitute(&(*input)->type, assume_one, &assumed, model->arena);
    if (!assumed.names.size)
        return true;
    report_warn(&job->report, "taking %s; give other sizes with --set or --shape",
                assumed.names.data);
    return graph_infer(model->graph, job->error) || job_blame(job, model);
}

Workload *job_load_work(Job *job, const gimbal_source *source) {
    if (is_layer_list(source))
        return load_layer_list(job, source->path);
    Model *model = job_read(job, source, job->arena);
    if (!model || !prepare_sized(job, model))
        return NULL;
    Workload *workload = workload_of_graph(model, job->arena, job->error);
    if (!workload)
        job_blame(job, model);
    return workload;
}

Workload *job_load_work_to_run(Job *job, const gimbal_source *source, const char *optimizer) {
    if (is_layer_list(source))
        return load_layer_list(job, source->path);
    const Model *step =
        optimizer ? job_read(job, &(gimbal_source){.path = optimizer}, job->arena) : NULL;
    Model *model = job->error->failed ? NULL : job_read(job, source, job->arena);
    NodeNotes *notes = model ? node_notes_take(model, job->arena, job->error) : NULL;
    if (!notes || !prepare_sized(job, model))
        return NULL;
    Workload *workload = workload_to_run(model, notes, step, job->arena, job->error);
    if (!workload)
        job_blame(job, model);
    return workload;
}
