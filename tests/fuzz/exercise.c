#include "fuzz/exercise.h"

#include "adapt/adapt.h"
#include "adapt/tflite/tflite.h"
#include "evaluate/interpreter.h"
#include "evaluate/runnable.h"
#include "export/export.h"
#include "export/lower.h"
#include "formats/formats.h"
#include "formats/onnx/onnx.h"
#include "graph/cost.h"
#include "graph/interface.h"
#include "ops/families.h"
#include "ops/forms.h"
#include "optimize/optimize.h"
#include "report/listing.h"
#include "runtime/session.h"
#include "verify/inputs.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* A model may ask for any amount of work, so only small ones run, and loops are cut short. */
enum { MOST_ELEMENTS = 1 << 13, MOST_MULTIPLY_ADDS = 1 << 18, MOST_POLLS = 300 };

/* One job for each model keeps the fuzzer fast, and most changes to a model choose another. */
#ifndef TAKES_ONE_JOB
#define TAKES_ONE_JOB false
#endif

typedef struct Run {
    const Model *model;
    const Tensor **inputs, **outputs;
    int polls;
    bool is_too_large;
    Monitor monitor;
    Error error;
} Run;

void exercise_require(bool holds, const char *what, const Error *error) {
    if (holds)
        return;
    (void)fprintf(stderr, "finding: %s: %s\n", what, error->message);
    abort();
}

bool exercise_agree(bool done, const Error *error) {
    exercise_require(done != error->failed, "the result and the error disagree", error);
    return done;
}

/* Empty axes count as 1, since loops over the others still take time, and symbols as 3. */
static bool is_small_shape(const Shape *shape) {
    double count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        count *=
            fmax((double)dim_lowest(shape->dims[axis]), dim_is_constant(shape->dims[axis]) ? 1 : 3);
    return count <= MOST_ELEMENTS;
}

static bool is_small_type(const Type *type) {
    return type->item ? is_small_type(type->item) : is_small_shape(&type->shape);
}

static bool is_small_graph(void *arena, Graph *graph) {
    bool small = true;
    LIST_EACH (input, &graph->inputs)
        small &= is_small_type(&(*input)->type);
    GRAPH_EACH_NODE (node, graph) {
        for (int i = 0; i < node->output_count; i++)
            small &= is_small_type(&node->outputs[i]->type);
        small &= dim_lowest(node_multiply_adds(node, arena)) <= MOST_MULTIPLY_ADDS;
    }
    return small;
}

static bool has_run_long(void *polls) {
    return ++*(int *)polls > MOST_POLLS;
}

static bool fits_type(const Tensor *tensor, const Type *type) {
    if (!type_is_ranked(type))
        return true;
    bool fits = tensor->element == type->element && tensor->rank == type->shape.rank;
    for (int axis = 0; fits && axis < tensor->rank; axis++)
        fits = !dim_is_constant(type->shape.dims[axis]) ||
               dim_is(type->shape.dims[axis], tensor->dims[axis]);
    return fits;
}

static bool check_results(void *user, const Node *node, const Tensor *const *outputs,
                          Error *error) {
    Run *run = user;
    for (int i = 0; i < node->output_count; i++) {
        if (!outputs[i] || node->outputs[i]->is_omitted)
            continue;
        const Type *type = &node->outputs[i]->type;
        if (!fits_type(outputs[i], type)) {
            error_set(error, "%s is no %s", node->op_type, type_text(type, run->model->arena));
            exercise_require(false, "inference was wrong", error);
        }
        Shape shape = tensor_shape(outputs[i]);
        run->is_too_large |= !is_small_shape(&shape);
    }
    return !run->is_too_large || error_set(error, "too large to go on");
}

static bool run_plainly(void *argument) {
    Run *run = argument;
    const Model *model = run->model;
    Interpreter interpreter = {.monitor = &run->monitor, .observe = check_results, .user = run};
    return inputs_complete(model, run->inputs, 1, model->arena, &run->error) &&
           graph_check_inputs(model->graph, run->inputs, model->arena, &run->error) &&
           interpret_graph(&interpreter, model->graph, run->inputs, run->outputs, model->arena,
                           &run->error);
}

static bool run_fast(void *argument) {
    Run *run = argument;
    Arena *arena = run->model->arena;
    Session *session =
        session_create(run->model, &(SessionOptions){.threads = 1}, arena, &run->error);
    return session &&
           session_run(session, run->inputs, run->outputs, &run->monitor, arena, &run->error);
}

/* Sizes that depend on data may be any, so here alone running out of memory is no finding. */
static Run *try_run(bool (*way)(void *run), const Model *model, const Tensor **inputs) {
    Run *run = ARENA_NEW(model->arena, Run);
    run->model = model;
    run->inputs = inputs;
    run->outputs = ARENA_ARRAY(model->arena, const Tensor *, model->graph->outputs.count);
    run->monitor = (Monitor){has_run_long, .user = &run->polls};
    exercise_agree(arena_guard(way, run, &run->error), &run->error);
    run->is_too_large |=
        run->polls > MOST_POLLS || string_has_suffix(run->error.message, "out of memory");
    return run;
}

static bool run_both_ways(const Model *model, Error *error) {
    if (!exercise_agree(model_check_runnable(model, error), error))
        return false;
    const Tensor **inputs = ARENA_ARRAY(model->arena, const Tensor *, model->graph->inputs.count);
    const Run *plain = try_run(run_plainly, model, inputs);
    const Run *fast = plain->is_too_large ? plain : try_run(run_fast, model, inputs);
    if (!plain->error.failed && !fast->is_too_large)
        exercise_require(!fast->error.failed, "only the runtime refuses it", &fast->error);
    *error = plain->error;
    return !error->failed;
}

/* Inference lets a fault pass in a subgraph that may never run. */
static bool hides_no_fault(void *user, Graph *graph) {
    (void)user;
    GRAPH_EACH_NODE (node, graph)
        if (graph->owner && node->op && !node->is_inferred)
            return false;
    return true;
}

static void write_and_read(const Model *model, const Format *format, bool has_run) {
    Error error = {0};
    Bytes written = {0};
    if (!exercise_agree(model_write_bytes(model, format, &written, model->arena, &error), &error))
        return;
    /* Other readers infer, and so may meet a fault of the original that only folding revealed. */
    bool must_read = has_run || ((format == &format_onnx || format == &format_onnx_text) &&
                                 graph_visit(model->graph, hides_no_fault, NULL));
    exercise_require(
        model_read_bytes(written, "written", model->vocabulary, model->arena, &error) || !must_read,
        "what was written cannot be read", &error);
}

/* Each job changes the model, and returns the format to write it in, or NULL. */
typedef const Format *(*ModelJob)(Model *model);

static const Format *convert(Model *model, const Backend *backend, const char *format) {
    Error error = {0};
    bool done = exercise_agree(model_adapt(model, backend, &(AdaptOptions){0}, &error), &error);
    return done ? format_named(format, &error) : NULL;
}

static const Format *optimize_with(Model *model, OptimizeOptions options) {
    Error error = {0};
    return exercise_agree(optimize_model(model, &options, NULL, &error), &error) ? &format_onnx
                                                                                 : NULL;
}

static const Format *optimize(Model *model) {
    return optimize_with(model, (OptimizeOptions){0});
}

static const Format *change_opset(Model *model) {
    int opset = OLDEST_OPSET + model->node_count * 7 % (NEWEST_OPSET - OLDEST_OPSET + 1);
    return optimize_with(model,
                         (OptimizeOptions){.opset = opset, .in_half = model->node_count % 2});
}

static const Format *convert_to_tflite(Model *model) {
    return convert(model, &backend_tflite, "tflite");
}

static const Format *convert_to_nnef(Model *model) {
    return convert(model, &backend_nnef, "nnef");
}

static const Format *list_and_adapt(Model *model) {
    Report *report = ARENA_NEW(model->arena, Report);
    *report = report_create(model->arena, model->arena);
    report_listing(report, model, &(ListingOptions){0});
    write_and_read(model, &format_onnx_text, false);
    return convert(model, &backend_nhwc, "onnx");
}

static const Format *export_to_c(Model *model) {
    const ExportOptions options = {.prefix = "model"};
    Error error = {0};
    /* Exported C holds all that is constant, which may be anything below its limit. */
    if (!graph_visit(model->graph, is_small_graph, model->arena))
        return NULL;
    Program *program = model_lower_for_c(model, NULL, false, NULL, &error)
                           ? export_plan(model, &options, model->arena, &error)
                           : NULL;
    if (exercise_agree(program, &error))
        export_sources(program, model, &(Samples){0}, &options);
    return NULL;
}

bool exercise_model(Model *model, Error *error) {
    static const ModelJob jobs[] = {
        optimize, convert_to_tflite, convert_to_nnef, list_and_adapt, change_opset, export_to_c,
    };
    if (!exercise_agree(model_edit_interface(model, &(InterfaceEdit){0}, error), error))
        return false;
    bool is_small = graph_visit(model->graph, is_small_graph, model->arena);
    bool done = !is_small || run_both_ways(model, error);
    for (int job = 0; job < COUNT_OF(jobs); job++) {
        if (TAKES_ONE_JOB && job != model->value_count % COUNT_OF(jobs))
            continue;
        Model *copy = model_clone(model, model->arena);
        const Format *format = jobs[job](copy);
        if (format)
            write_and_read(copy, format, is_small && done);
    }
    return done;
}

bool exercise_file(const Format *format, Bytes contents, Arena *arena, Error *error) {
    Model *model = model_create(arena, vocabulary_standard(arena), "input");
    if (!exercise_agree(format->read(&(Source){NULL, contents}, model, error) &&
                            model_resolve(model, error),
                        error))
        return false;
    model_set_aside_refused_forms(model);
    return exercise_model(model, error);
}
