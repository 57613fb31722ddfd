#include "api/session.h"

#include "api/inputs.h"
#include "api/load.h"
#include "api/value.h"
#include "base/integer.h"
#include "base/stack.h"
#include "base/thread_pool.h"
#include "graph/interface.h"

SessionOptions job_session_options(Job *job) {
    return (SessionOptions){
        .threads = (int)integer_clamp(job->options.threads, 0, THREAD_POOL_MAX_SIZE),
        .no_rewrites = job->options.no_optimize,
        .seed = job->options.seed,
        .monitor = &job->monitor,
    };
}

Session *job_open_session(Job *job, const Model *model, Arena *arena) {
    SessionOptions options = job_session_options(job);
    Session *session = session_create(model, &options, arena, job->error);
    if (!session)
        job_blame(job, model);
    monitor_progress(&job->monitor, "running", 0);
    return session;
}

void job_give_outputs(Job *job, const Graph *graph, const Tensor *const *outputs) {
    int count = graph->outputs.count;
    gimbal_value *values = arena_reserve(job->kept, count, sizeof *values);
    for (int i = 0; i < count; i++)
        values[i] = value_from_tensor(
            outputs[i], string_copy(job->kept, graph->outputs.items[i].name), job->kept);
    job->result.values = values;
    job->result.value_count = count;
}

const Tensor **job_run_session(Job *job, Session *session, const Model *model,
                               const Tensor *const *inputs) {
    int count = model->graph->outputs.count;
    const Tensor **outputs = ARENA_ARRAY(job->kept, const Tensor *, count);
    if (!session_run(session, inputs, outputs, &job->monitor, job->kept, job->error)) {
        job_blame_run(job, model, inputs);
        return NULL;
    }
    job_give_outputs(job, model->graph, outputs);
    return outputs;
}

/* As ONNX's schemas and onnxruntime spell it. */
static const char *schema_text(const Type *type, Arena *arena) {
    const char *item = type->item ? schema_text(type->item, arena) : "";
    switch (type->container) {
    case CONTAINER_TENSOR:
        return string_format(arena, "tensor(%s)", element_name(type->element));
    case CONTAINER_SEQUENCE:
        return string_format(arena, "seq(%s)", item);
    case CONTAINER_MAP:
        return string_format(arena, "map(%s,%s)", element_name(type->element), item);
    case CONTAINER_OPTIONAL:
        return string_format(arena, "optional(%s)", item);
    default:
        return "unknown";
    }
}

gimbal_port port_describe(const char *name, const Type *type, Arena *arena) {
    const Type *innermost = type;
    while (innermost->item)
        innermost = innermost->item;
    gimbal_port port = {name, schema_text(type, arena), (gimbal_element)innermost->element,
                        .rank = type->container == CONTAINER_TENSOR ? type->shape.rank : -1};
    for (int axis = 0; axis < port.rank; axis++) {
        Dim size = type->shape.dims[axis];
        port.dims[axis] = dim_is_constant(size) ? size.constant : -1;
        port.symbols[axis] = dim_name(size);
    }
    return port;
}

const gimbal_port *ports_describe_inputs(const Graph *graph, Arena *arena) {
    gimbal_port *inputs = ARENA_ARRAY(arena, gimbal_port, graph->inputs.count);
    for (int i = 0; i < graph->inputs.count; i++) {
        const Value *input = graph->inputs.items[i];
        inputs[i] = port_describe(input->name, &input->type, arena);
        inputs[i].has_default = input->fallback;
    }
    return inputs;
}

static gimbal_session describe_interface(const Graph *graph, Arena *arena) {
    gimbal_port *outputs = ARENA_ARRAY(arena, gimbal_port, graph->outputs.count);
    for (int i = 0; i < graph->outputs.count; i++) {
        Type type = graph_output_type(graph, i);
        outputs[i] = port_describe(graph->outputs.items[i].name, &type, arena);
    }
    return (gimbal_session){ports_describe_inputs(graph, arena), outputs, graph->inputs.count,
                            graph->outputs.count};
}

static size_t stack_for_running(const Graph *graph) {
    GRAPH_EACH_NODE (node, graph)
        if (node->function || node_subgraph(node, 0))
            return STACK_FOR_NESTING;
    return STACK_FOR_FLAT_RUN;
}

typedef struct Opening {
    const gimbal_source *model;
    gimbal_session **session;
} Opening;

static bool open_session(Job *job, const void *argument) {
    const Opening *opening = argument;
    Arena *arena = arena_create(job->arena);
    OpenSession *open = ARENA_NEW(arena, OpenSession);
    open->arena = arena;
    if (!(open->model = job_load(job, opening->model, arena)) ||
        !(open->session = job_open_session(job, open->model, arena)))
        return false;
    open->inputs = input_index_create(open->model->graph, arena);
    open->visible = describe_interface(open->model->graph, arena);
    open->files = input_files_below(arena, arena);
    open->stack_size = stack_for_running(open->model->graph);
    arena_move(arena, NULL);
    *opening->session = &open->visible;
    return true;
}

const gimbal_result *gimbal_session_create(const gimbal_source *model,
                                           const gimbal_options *options,
                                           gimbal_session **session) {
    *session = NULL;
    return job_run(open_session, &(Opening){model, session}, options);
}

typedef struct Run {
    const OpenSession *open;
    const gimbal_value *inputs;
    size_t input_count;
    const gimbal_monitor *monitor;
} Run;

static bool run_session(Job *job, const void *argument) {
    const Run *run = argument;
    const OpenSession *open = run->open;
    if (!open)
        return job_misuse(job, "there is no session");
    if (!input_files_check_intact(&open->files, job->error))
        return false;
    if (run->monitor)
        job->options.monitor = *run->monitor;
    /* A second arena would cost a small model's run a tenth of its time. */
    const Tensor **inputs = ARENA_ARRAY(job->kept, const Tensor *, open->visible.input_count);
    if (!inputs_bind(&open->inputs, run->inputs, run->input_count, inputs, job->kept, job->error))
        return job_blame(job, open->model);
    return job_run_session(job, open->session, open->model, inputs);
}

const gimbal_result *gimbal_session_run(gimbal_session *session, const gimbal_value *inputs,
                                        size_t input_count, const gimbal_monitor *monitor) {
    const OpenSession *open = (OpenSession *)session;
    return job_run_on_stack(open ? open->stack_size : 0, run_session,
                            &(Run){open, inputs, input_count, monitor}, NULL);
}

void gimbal_session_free(gimbal_session *session) {
    if (session)
        arena_destroy(((OpenSession *)session)->arena);
}
