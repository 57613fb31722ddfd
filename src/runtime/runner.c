#include "runtime/runner.h"

#include "graph/cost.h"
#include "runtime/planner.h"

/* For each place at which a stage begins. Masks for long sequences can be large constants. */
enum { PLANS_KEPT = 32, CONSTANT_BYTES_KEPT = 128 << 20 };

typedef struct Program {
    struct Program *next; /* used less recently */
    Arena *arena;
    const Stage *stage;
    const Plan *plan;
    void **externals, **addresses;
} Program;

struct Runner {
    const Engine *engine;
    Arena *arena;
    Program **programs; /* by the id of the first node */
    Slot *slots;        /* by the id of the value */
    Arena *workspace_arena, *scratch;
    char *workspace;
    size_t workspace_size;
    const Request *request;
    double observed_seconds; /* all that the observer has been told of */
};

Runner *runner_create(const Engine *engine, Arena *arena) {
    Runner *runner = ARENA_NEW(arena, Runner);
    runner->engine = engine;
    runner->arena = arena;
    runner->programs = ARENA_ARRAY(arena, Program *, engine->model->node_count);
    runner->slots = ARENA_ARRAY(arena, Slot, engine->model->value_count);
    runner->workspace_arena = arena_create(arena);
    runner->scratch = arena_create(arena);
    return runner;
}

Arena *runner_arena(const Runner *runner) {
    return runner->arena;
}

/* A stage's tensors share one workspace, so the node with the largest result takes the blame. */
static void locate_largest(const void *subject, Error *error) {
    const Stage *stage = subject;
    const Value *largest = NULL;
    GRAPH_EACH_NODE (node, stage->graph)
        for (int i = 0; i < node->output_count; i++)
            if (value_bytes(node->outputs[i]) > (largest ? value_bytes(largest) : 0))
                largest = node->outputs[i];
    if (!largest)
        return;
    Arena *arena = arena_create(NULL);
    error_locate(error, "its result is %s", type_text(&largest->type, arena));
    arena_destroy(arena);
    node_locate(largest->producer, error);
}

static Program *create_program(Runner *runner, const Node *first) {
    const Engine *engine = runner->engine;
    Arena *arena = arena_create(runner->arena);
    arena_start_on_small_pages(arena);
    Program *program = ARENA_NEW(arena, Program);
    program->arena = arena;
    program->stage =
        stage_create(first, runner->slots, runner->request->interpreter.monitor, arena);
    Place place = {.locate = locate_largest, .subject = program->stage};
    arena_enter_place(&place);
    program->plan = plan_create(program->stage, engine->weights, &engine->workers, arena);
    arena_leave_place(&place);
    const Graph *graph = program->stage->graph;
    program->externals = ARENA_ARRAY(arena, void *, graph->inputs.count + graph->outputs.count);
    program->addresses = ARENA_ARRAY(arena, void *, program->plan->most_operands);
    return program;
}

/* Takes the program that applies out of the list; NULL if none does. */
static Program *take_program(Program **link, const Slot *slots) {
    while (*link && !stage_applies((*link)->stage, slots))
        link = &(*link)->next;
    Program *program = *link;
    if (program)
        *link = program->next;
    return program;
}

static void make_room(Program **link) {
    size_t size = 0;
    for (int kept = 1; *link; kept++) {
        Program *program = *link;
        size += program->stage->constant_size;
        if (kept < PLANS_KEPT && size <= CONSTANT_BYTES_KEPT) {
            link = &program->next;
            continue;
        }
        *link = program->next;
        arena_destroy(program->arena);
    }
}

static void reserve_workspace(Runner *runner, const Plan *plan) {
    enum { LEAST_SIZE = 256 }; /* from which an arena aligns to 64 */
    size_t size = plan->working_size + plan->scratch_size + LEAST_SIZE;
    if (size <= runner->workspace_size)
        return;
    arena_reset(runner->workspace_arena);
    runner->workspace = arena_reserve(runner->workspace_arena, size, 1);
    runner->workspace_size = size;
}

static void *aligned_data(const Tensor *tensor, Arena *arena) {
    size_t alignment = element_storage(tensor->element, 1);
    return (uintptr_t)tensor->data % alignment ? tensor_copy(arena, tensor)->data : tensor->data;
}

static void bind_externals(Runner *runner, const Program *program, Arena *arena) {
    const Stage *stage = program->stage;
    void **external = program->externals;
    LIST_EACH (premise, &stage->premises) {
        if (premise->kind == PREMISE_SHAPE)
            *external++ = aligned_data(runner->slots[premise->value->id].tensor, arena);
    }
    int computed = 0;
    LIST_EACH (output, &stage->outputs) {
        const Value *value = output->value;
        Slot *slot = &runner->slots[value->id];
        slot->is_fixed = output->constant != NULL;
        slot->is_free = !value->graph->owner && value_is_output(value);
        Arena *home = slot->is_free ? runner->request->arena : arena;
        if (output->constant) {
            slot->tensor = tensor_copy(home, output->constant);
            continue;
        }
        slot->tensor = tensor_reserve_like(home, &graph_output(stage->graph, computed++)->type);
        *external++ = slot->tensor->data;
    }
}

/* Runs the stage that begins at `*node`, and moves on to the node after it. */
static bool run_stage(Runner *runner, const Node **node, Arena *arena, Error *error) {
    const Request *request = runner->request;
    const Observer *observer = request->observer;
    double start = observer ? clock_seconds() : 0, seconds_to_make = 0;
    Program **list = &runner->programs[(*node)->id];
    Program *program = take_program(list, runner->slots);
    if (!program) {
        make_room(list);
        program = create_program(runner, *node);
        seconds_to_make = observer ? clock_seconds() - start : 0;
        /* A stage that was cut short by an interruption is not worth keeping. */
        if (!monitor_continue(request->interpreter.monitor, error)) {
            arena_destroy(program->arena);
            return false;
        }
    }
    program->next = *list;
    *list = program;
    *node = program->stage->end;
    Place place = {.locate = locate_largest, .subject = program->stage};
    arena_enter_place(&place);
    reserve_workspace(runner, program->plan);
    bind_externals(runner, program, arena);
    arena_leave_place(&place);
    Execution execution = {runner->workspace, program->externals, program->addresses,
                           .call = {.workers = runner->engine->workers,
                                    .interpreter = &request->interpreter,
                                    .arena = runner->scratch,
                                    .error = error}};
    execution.call.workers.scratch = runner->workspace + program->plan->working_size;
    if (observer)
        execution.seconds = observer->plan(observer->user, program->plan, seconds_to_make);
    bool done = plan_run(program->plan, &execution);
    if (observer)
        runner->observed_seconds += clock_seconds() - start;
    return done;
}

static const Tensor *tensor_of(void *user, const Value *value) {
    const Runner *runner = user;
    return value->constant ? value->constant : runner->slots[value->id].tensor;
}

static const Tensor *find_outer(const Host *host, const Value *value) {
    return tensor_of(host->user, value);
}

static bool run_graph(const Host *host, const Graph *graph, const Tensor *const *inputs,
                      const Tensor **outputs, Arena *arena, Error *error);

static Host host_of(Runner *runner) {
    return (Host){run_graph, find_outer, runner->request->interpreter.monitor, NULL, runner};
}

/* The subgraphs of a node get plans too, unless they draw random numbers, which only the
 * interpreter carries from one iteration to the next. */
static bool run_node(Runner *runner, const Node *node, Arena *arena, Error *error) {
    const Observer *observer = runner->request->observer;
    double start = observer ? clock_seconds() - runner->observed_seconds : 0;
    const Tensor **inputs = ARENA_ARRAY(arena, const Tensor *, node->input_count);
    const Tensor **outputs = ARENA_ARRAY(arena, const Tensor *, node->output_count);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = node_input(node, i) ? tensor_of(runner, node_input(node, i)) : NULL;
    Interpreter interpreter = runner->request->interpreter;
    interpreter.outer = tensor_of;
    interpreter.user = runner;
    Host host = host_of(runner);
    bool hosted = node_subgraph(node, 0) && node->op->evaluate && node_is_pure(node);
    if (hosted ? !node_evaluate(node, inputs, outputs, &host, arena, error)
               : !interpret_node(&interpreter, node, inputs, outputs, arena, error))
        return false;
    for (int i = 0; i < node->output_count; i++)
        runner->slots[node->outputs[i]->id] = (Slot){.tensor = outputs[i]};
    if (observer) {
        double seconds = clock_seconds() - runner->observed_seconds - start;
        runner->observed_seconds += seconds;
        observer->node(observer->user, node, outputs, seconds);
    }
    return true;
}

static bool run_graph(const Host *host, const Graph *graph, const Tensor *const *inputs,
                      const Tensor **outputs, Arena *arena, Error *error) {
    Runner *runner = host->user;
    for (int i = 0; i < graph->inputs.count; i++) {
        const Value *input = graph->inputs.items[i];
        runner->slots[input->id] = (Slot){.tensor = inputs[i] ? inputs[i] : input->fallback};
    }
    for (const Node *node = graph->first; node;) {
        if (!run_stage(runner, &node, arena, error) ||
            (node && !run_node(runner, node, arena, error)))
            return false;
        node = node ? node->next : NULL;
    }
    for (int i = 0; i < graph->outputs.count; i++)
        outputs[i] = tensor_of(runner, graph_output(graph, i));
    return true;
}

bool runner_run(Runner *runner, const Request *request) {
    const Graph *graph = runner->engine->model->graph;
    runner->request = request;
    Host host = host_of(runner);
    bool done =
        run_graph(&host, graph, request->inputs, request->outputs, runner->scratch, request->error);
    for (int i = 0; done && i < graph->outputs.count; i++) {
        Slot *slot = &runner->slots[graph_output(graph, i)->id];
        if (!slot->is_free)
            request->outputs[i] = tensor_copy(request->arena, request->outputs[i]);
        slot->is_free = false;
    }
    arena_reset(runner->scratch);
    return done;
}
