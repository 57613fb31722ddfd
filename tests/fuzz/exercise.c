#include "fuzz/exercise.h"

#include "adapt/adapt.h"
#include "adapt/tflite/tflite.h"
#include "evaluate/interpreter.h"
#include "evaluate/runnable.h"
#include "formats/formats.h"
#include "formats/onnx/onnx.h"
#include "graph/cost.h"
#include "graph/interface.h"
#include "ops/families.h"
#include "ops/forms.h"
#include "optimize/optimize.h"
#include "runtime/session.h"
#include "verify/inputs.h"

#include <stdio.h>
#include <stdlib.h>

/* A model may ask for any amount of work, so only small ones run, and loops are cut short. */
enum { MOST_ELEMENTS = 1 << 13, MOST_MULTIPLY_ADDS = 1 << 18, MOST_POLLS = 300 };

typedef struct Run {
    const Model *model;
    const Tensor **inputs, **outputs;
    int polls;
    Monitor monitor;
    Error *error;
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

/* Empty axes count as 1, since loops over the others still take time. */
static bool is_small_shape(const Shape *shape) {
    double count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        if (dim_lowest(shape->dims[axis]) > 1)
            count *= (double)dim_lowest(shape->dims[axis]);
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

static bool stays_small(void *user, const Node *node, const Tensor *const *outputs, Error *error) {
    (void)user;
    for (int i = 0; i < node->output_count; i++) {
        Shape shape = outputs[i] ? tensor_shape(outputs[i]) : (Shape){0};
        if (!is_small_shape(&shape))
            return error_set(error, "too large to go on");
    }
    return true;
}

static bool run_plainly(void *argument) {
    Run *run = argument;
    const Model *model = run->model;
    Interpreter interpreter = {.monitor = &run->monitor, .observe = stays_small};
    return model_check_runnable(model, run->error) &&
           inputs_complete(model, run->inputs, 1, model->arena, run->error) &&
           graph_check_inputs(model->graph, run->inputs, model->arena, run->error) &&
           interpret_graph(&interpreter, model->graph, run->inputs, run->outputs, model->arena,
                           run->error);
}

static bool run_fast(void *argument) {
    Run *run = argument;
    Arena *arena = run->model->arena;
    Session *session =
        session_create(run->model, &(SessionOptions){.threads = 1}, arena, run->error);
    return session &&
           session_run(session, run->inputs, run->outputs, &run->monitor, arena, run->error);
}

/* Sizes that depend on data may be any, so here alone running out of memory is no finding. */
static bool run_both_ways(const Model *model, Error *error) {
    Run run = {model, ARENA_ARRAY(model->arena, const Tensor *, model->graph->inputs.count),
               ARENA_ARRAY(model->arena, const Tensor *, model->graph->outputs.count),
               .monitor = {has_run_long, .user = &run.polls}, .error = error};
    bool done = exercise_agree(arena_guard(run_plainly, &run, error), error);
    if (run.polls > MOST_POLLS || string_has_suffix(error->message, "too large to go on") ||
        string_has_suffix(error->message, "out of memory") ||
        !model_check_runnable(model, &(Error){0}))
        return done;
    Error other = {0};
    run.polls = 0;
    run.error = &other;
    exercise_agree(arena_guard(run_fast, &run, &other), &other);
    return done;
}

static void write_and_read(const Model *model, const Format *format) {
    Error error = {0};
    Bytes written = {0};
    if (exercise_agree(model_write_bytes(model, format, &written, model->arena, &error), &error))
        exercise_require(
            model_read_bytes(written, "written", model->vocabulary, model->arena, &error),
            "what was written cannot be read", &error);
}

static void optimize(const Model *original) {
    Model *model = model_clone(original, original->arena);
    Error error = {0};
    if (exercise_agree(optimize_model(model, &(OptimizeOptions){0}, NULL, &error), &error))
        write_and_read(model, &format_onnx);
}

static void convert(const Model *original, const Backend *backend, const char *format) {
    Model *model = model_clone(original, original->arena);
    Error error = {0};
    if (exercise_agree(model_adapt(model, backend, &(AdaptOptions){0}, &error), &error))
        write_and_read(model, format_named(format, &error));
}

bool exercise_model(Model *model, Error *error) {
    if (!exercise_agree(model_edit_interface(model, &(InterfaceEdit){0}, error), error))
        return false;
    bool is_small = graph_visit(model->graph, is_small_graph, model->arena);
    bool done = !is_small || run_both_ways(model, error);
    /* One more job for each model keeps executions short; any change to it may choose another. */
    switch (model->value_count % 5) {
    case 0:
        write_and_read(model, &format_onnx_text);
        convert(model, &backend_nhwc, "onnx");
        break;
    case 1:
        convert(model, &backend_tflite, "tflite");
        break;
    case 2:
        convert(model, &backend_nnef, "nnef");
        break;
    default:
        optimize(model);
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
