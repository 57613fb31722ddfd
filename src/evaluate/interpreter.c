#include "evaluate/interpreter.h"

#include <string.h>
#include <xxhash.h>

/* The memory of one node's results. It lives while a value in it is still to be read, or while
 * results that may point into it live. */
typedef struct Holder {
    Arena *arena;
    int references;
    LIST(struct Holder *) needs;
} Holder;

typedef struct Slot {
    const Tensor *tensor;
    Holder *holder; /* NULL for an input */
    int reads_left;
} Slot;

typedef struct Frame {
    const Interpreter *interpreter;
    const struct Frame *outer;
    const Graph *graph;
    Arena *scratch;
    Table slots;
    Table *streams; /* of random draws by name, for the whole run */
    Random *random; /* for a random node that has no name */
    Holder *current;
    LIST(Holder *) dying;
} Frame;

static const Tensor *find_tensor(const Frame *frame, const Value *value) {
    if (value->constant)
        return value->constant;
    const Interpreter *interpreter = frame->interpreter;
    for (; frame; frame = frame->outer) {
        const Slot *slot = table_get_pointer(&frame->slots, value);
        if (slot)
            return slot->tensor;
    }
    return interpreter->outer ? interpreter->outer(interpreter->user, value) : NULL;
}

static Slot *slot_of(Frame *frame, const Value *value) {
    void **slot = table_pointer_slot(&frame->slots, value);
    if (!*slot)
        *slot = ARENA_NEW(frame->scratch, Slot);
    return *slot;
}

static void release(Frame *frame, Holder *holder) {
    LIST_PUSH(frame->scratch, &frame->dying, holder);
    while (frame->dying.count) {
        holder = frame->dying.items[--frame->dying.count];
        if (--holder->references)
            continue;
        arena_destroy(holder->arena);
        LIST_EACH (needed, &holder->needs) {
            LIST_PUSH(frame->scratch, &frame->dying, *needed);
        }
    }
}

static void count_read(void *user, Value *value) {
    Frame *frame = user;
    if (value->graph == frame->graph && value->producer)
        slot_of(frame, value)->reads_left++;
}

static void keep_for_current(void *user, Value *value) {
    Frame *frame = user;
    const Slot *slot = table_get_pointer(&frame->slots, value);
    if (slot && slot->holder) {
        slot->holder->references++;
        LIST_PUSH(frame->scratch, &frame->current->needs, slot->holder);
    }
}

static void finish_read(void *user, Value *value) {
    Frame *frame = user;
    Slot *slot = table_get_pointer(&frame->slots, value);
    if (slot && slot->holder && --slot->reads_left == 0)
        release(frame, slot->holder);
}

static Random *random_for(const Frame *frame, const Node *node) {
    const char *name = node->output_count ? node->outputs[0]->name : NULL;
    if (!name || !node->op || !(node->op->flags & OPERATOR_RANDOM))
        return frame->random;
    void **stream = table_name_slot(frame->streams, name);
    if (!*stream) {
        Random random = {XXH3_64bits_withSeed(name, strlen(name), frame->interpreter->seed)};
        *stream = ARENA_COPY(frame->streams->arena, Random, &random, 1);
    }
    return *stream;
}

static bool run_graph(const Host *host, const Graph *graph, const Tensor *const *inputs,
                      const Tensor **outputs, Arena *arena, Error *error);

static const Tensor *find_outer(const Host *host, const Value *value) {
    return find_tensor(host->user, value);
}

static Host host_for(Frame *frame, Random *random) {
    return (Host){run_graph, find_outer, frame->interpreter->monitor, random, frame};
}

static bool run_node(Frame *frame, const Node *node, Arena *arena, Error *error) {
    const Interpreter *interpreter = frame->interpreter;
    const Tensor **inputs = ARENA_ARRAY(frame->scratch, const Tensor *, node->input_count);
    const Tensor **outputs = ARENA_ARRAY(frame->scratch, const Tensor *, node->output_count);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = node_input(node, i) ? find_tensor(frame, node_input(node, i)) : NULL;
    Holder *holder = frame->current = ARENA_NEW(frame->scratch, Holder);
    *holder = (Holder){.arena = arena_create(arena), .references = 1};
    Host host = host_for(frame, random_for(frame, node));
    if (!monitor_continue(interpreter->monitor, error) ||
        !node_evaluate(node, inputs, outputs, &host, holder->arena, error))
        return false;
    bool outermost = frame->graph == frame->outer->graph;
    if (interpreter->observe && outermost &&
        !interpreter->observe(interpreter->user, node, outputs, error))
        return false;
    for (int i = 0; i < node->output_count; i++) {
        Slot *slot = slot_of(frame, node->outputs[i]);
        slot->tensor = outputs[i];
        slot->holder = holder;
        holder->references += slot->reads_left > 0;
    }
    if (node->op->flags & OPERATOR_SHARES || node_subgraph(node, 0))
        node_visit_reads(node, keep_for_current, frame);
    node_visit_reads(node, finish_read, frame);
    release(frame, holder);
    return true;
}

static bool run_frame(Frame *frame, const Tensor *const *inputs, const Tensor **outputs,
                      Arena *arena, Error *error) {
    const Graph *graph = frame->graph;
    for (int i = 0; i < graph->inputs.count; i++) {
        const Value *input = graph->inputs.items[i];
        const Tensor *tensor = inputs && inputs[i] ? inputs[i] : input->fallback;
        if (!tensor)
            return error_set(error, "the input %s is missing", value_label(input, frame->scratch));
        slot_of(frame, input)->tensor = tensor;
    }
    GRAPH_EACH_NODE (node, graph) {
        node_visit_reads(node, count_read, frame);
    }
    node_visit_reads(graph->sink, count_read, frame);
    GRAPH_EACH_NODE (node, graph) {
        if (!run_node(frame, node, arena, error))
            return false;
    }
    for (int i = 0; i < graph->outputs.count; i++)
        outputs[i] = find_tensor(frame, graph_output(graph, i));
    return true;
}

static bool run_graph(const Host *host, const Graph *graph, const Tensor *const *inputs,
                      const Tensor **outputs, Arena *arena, Error *error) {
    const Frame *outer = host->user;
    Arena *scratch = arena_create(arena);
    Frame frame = {
        .interpreter = outer->interpreter,
        .outer = outer,
        .graph = graph,
        .scratch = scratch,
        .slots.arena = scratch,
        .streams = outer->streams,
        .random = host->random,
    };
    bool done = run_frame(&frame, inputs, outputs, arena, error);
    arena_destroy(scratch);
    return done;
}

/* The frame around the outermost graph, which holds what the whole run shares. */
typedef struct Root {
    Frame frame;
    Table streams;
    Random random;
} Root;

static void start_root(Root *root, const Interpreter *interpreter, Arena *arena) {
    root->streams = (Table){.arena = arena};
    root->random = (Random){interpreter->seed};
    root->frame =
        (Frame){.interpreter = interpreter, .streams = &root->streams, .random = &root->random};
}

bool interpret_graph(const Interpreter *interpreter, const Graph *graph,
                     const Tensor *const *inputs, const Tensor **outputs, Arena *arena,
                     Error *error) {
    Root root;
    start_root(&root, interpreter, arena);
    root.frame.graph = graph;
    Host host = host_for(&root.frame, &root.random);
    return run_graph(&host, graph, inputs, outputs, arena, error);
}

bool interpret_node(const Interpreter *interpreter, const Node *node, const Tensor *const *inputs,
                    const Tensor **outputs, Arena *arena, Error *error) {
    Root root;
    start_root(&root, interpreter, arena);
    Host host = host_for(&root.frame, random_for(&root.frame, node));
    return node_evaluate(node, inputs, outputs, &host, arena, error);
}
