#include "schedule/preparation.h"

#include "base/budget.h"
#include "base/limits.h"
#include "base/text.h"
#include "evaluate/interpreter.h"
#include "graph/builder.h"
#include "graph/numbers.h"
#include "graph/spelling.h"
#include "ops/training.h"

enum { MAX_COMPUTED_DEPTH = 32 };

struct NodeNotes {
    Table by_node;
};

static int take_width(Node *node, const char *name) {
    const Attribute *attribute = node_attribute(node, name);
    if (!attribute || attribute->type != ATTRIBUTE_INT || attribute->integer < 1 ||
        attribute->integer > MAX_WIDTH)
        return 0;
    int width = (int)attribute->integer;
    node_remove_attribute(node, name);
    return width;
}

NodeNotes *node_notes_take(Model *model, Arena *arena, Error *error) {
    NodeNotes *notes = ARENA_NEW(arena, NodeNotes);
    notes->by_node.arena = arena;
    int id = 0;
    GRAPH_EACH_NODE (node, model->graph) {
        NodeNote note = {node->name, node->op_type, id, {0}};
        note.widths.activation = take_width(node, "act_size");
        note.widths.weight = take_width(node, "weight_size");
        note.widths.partial = take_width(node, "output_size");
        bool has_widths = note.widths.activation || note.widths.weight || note.widths.partial;
        if (has_widths && !node->op && !node_resolve(node, &model->opsets, error))
            return NULL;
        *table_pointer_slot(&notes->by_node, node) = ARENA_COPY(arena, NodeNote, &note, 1);
        /* Stream skips nodes without inputs, and makes four layers of a Softmax. */
        id += !node->input_count ? 0 : string_equal(node->op_type, "Softmax") ? 4 : 1;
    }
    return notes;
}

const NodeNote *node_notes_find(const NodeNotes *notes, const Node *node) {
    return table_get_pointer(&notes->by_node, node);
}

typedef struct Computer {
    Arena *arena;
    Table tensors; /* by value */
    Value *wanted;
    const Monitor *monitor;
    int depth;
    bool has_failed;
} Computer;

static const Tensor *computed_tensor(void *user, const Value *value) {
    return value->constant ? value->constant
                           : table_get_pointer(&((Computer *)user)->tensors, value);
}

/* Computes the value from constants, and fails the computer if they do not decide it. */
static void compute_value(void *user, Value *value) {
    Computer *computer = user;
    const Node *node = value->producer;
    const Tensor *known = computed_tensor(computer, value);
    computer->has_failed |=
        known ? known->missing != NULL
              : !node || !node_is_pure(node) || computer->depth == MAX_COMPUTED_DEPTH;
    if (known || computer->has_failed)
        return;
    computer->depth++;
    node_visit_reads(node, compute_value, computer);
    computer->depth--;
    const Tensor **inputs = ARENA_ARRAY(computer->arena, const Tensor *, node->input_count);
    const Tensor **outputs = ARENA_ARRAY(computer->arena, const Tensor *, node->output_count);
    for (int input = 0; input < node->input_count; input++)
        inputs[input] =
            node_input(node, input) ? computed_tensor(computer, node_input(node, input)) : NULL;
    Interpreter interpreter = {computer->monitor, .outer = computed_tensor, .user = computer};
    computer->has_failed =
        computer->has_failed ||
        !interpret_node(&interpreter, node, inputs, outputs, computer->arena, &(Error){0});
    for (int output = 0; !computer->has_failed && output < node->output_count; output++)
        *table_pointer_slot(&computer->tensors, node->outputs[output]) = (void *)outputs[output];
}

static bool compute_wanted(void *user, const Monitor *monitor) {
    Computer *computer = user;
    computer->monitor = monitor;
    compute_value(computer, computer->wanted);
    return !computer->has_failed;
}

/* Computing a size may cost what folding a node may. */
static void settle_size(Value *value, Arena *arena) {
    Arena *scratch = arena_create(arena);
    Computer computer = {scratch, {.arena = scratch}, .wanted = value};
    Budget budget = {MAX_FOLDED_STEPS, MAX_FOLDED_BYTES, .monitor = NULL};
    const Tensor *tensor = budget_run(&budget, compute_wanted, &computer, &(Error){0})
                               ? computed_tensor(&computer, value)
                               : NULL;
    if (tensor && tensor->container == CONTAINER_TENSOR) {
        value->type = type_of_tensor(tensor, arena);
        value->constant = tensor_copy(arena, tensor);
    } else if (value->declared && type_is_static(&value->declared->type)) {
        value->type = value->declared->type;
    }
    arena_destroy(scratch);
}

bool graph_settle_sizes(Graph *graph, Error *error) {
    GRAPH_EACH_NODE (node, graph) {
        if (!node_infer(node, error))
            return false;
        for (int output = 0; output < node->output_count; output++) {
            Value *value = node->outputs[output];
            if (value->uses && !value->type.item && !type_is_static(&value->type))
                settle_size(value, graph->model->arena);
        }
    }
    return true;
}

/* The branch of an If whose condition is known, or NULL. */
static const Graph *known_branch(const Node *node) {
    const Tensor *condition = node_is(node, "If") ? node_tensor(node, 0) : NULL;
    if (!condition || tensor_count(condition) != 1)
        return NULL;
    return node_value(node, tensor_integer(condition, 0) ? "then_branch" : "else_branch").graph;
}

/* A map that needs several inputs whole, as Attention's does, hides the contractions inside. */
static bool is_too_coarse(const IndexMap *map) {
    if (!map)
        return true;
    uint64_t whole = index_map_loops_of_kind(map, LOOP_WHOLE);
    int first = INPUT_ZERO;
    LIST_EACH (access, &map->accesses) {
        if (!(access_loops(*access) & whole))
            continue;
        if (first != INPUT_ZERO && first != (*access)->input)
            return true;
        first = (*access)->input;
    }
    return false;
}

static bool needs_expansion(const Node *node, Arena *scratch) {
    if (known_branch(node))
        return true;
    for (int output = 0; node->op && node->op->expand && output < node->output_count; output++) {
        const Value *value = node->outputs[output];
        if (value->uses && !value_is_known(value) &&
            is_too_coarse(node_index_map(node, output, scratch)))
            return true;
    }
    return false;
}

/* Returns the node to go on from. An expansion that cannot be built, or that hides its work in a
 * subgraph, leaves the node as it is. */
static Node *expand_node(Node *node, NodeNotes *notes) {
    Error error = {0};
    Builder builder = {.graph = node->graph, .before = node, .error = &error};
    Node *previous = node->previous;
    Value **outputs = ARENA_ARRAY(builder_arena(&builder), Value *, node->output_count);
    if (known_branch(node))
        build_inline(&builder, known_branch(node), (Values){0}, outputs);
    else
        outputs = build_expansion(&builder, node);
    bool loops = false;
    LIST_EACH (part, &builder.created)
        loops |= !known_branch(node) && !node->function && node_subgraph(*part, 0);
    if (error.failed || loops) {
        builder_undo(&builder);
        return node->next;
    }
    void *note = table_get_pointer(&notes->by_node, node);
    LIST_EACH (part, &builder.created)
        *table_pointer_slot(&notes->by_node, *part) = note;
    for (int output = 0; output < node->output_count; output++) {
        if (!outputs[output] || !node->outputs[output]->uses)
            continue;
        value_replace_uses(node->outputs[output], outputs[output]);
        if (!outputs[output]->name)
            outputs[output]->name = node->outputs[output]->name;
    }
    Graph *graph = node->graph;
    node_remove(node);
    return previous ? previous->next : graph->first;
}

static bool expand_unmapped(Model *model, NodeNotes *notes, Arena *arena, Error *error) {
    if (!graph_settle_sizes(model->graph, error))
        return false;
    Arena *scratch = arena_create(arena);
    int node_count = model->node_count;
    for (Node *node = model->graph->first; node && model->node_count < MAX_EXPANDED_NODES;) {
        node = needs_expansion(node, scratch) ? expand_node(node, notes) : node->next;
        arena_reset(scratch);
    }
    arena_destroy(scratch);
    model_remove_dead(model);
    return model->node_count == node_count || graph_settle_sizes(model->graph, error);
}

/* Exporters leave every accumulator to the end, which would keep all gradients until then. */
static void hoist_updates(Graph *graph, Arena *arena) {
    int *places = ARENA_ARRAY(arena, int, graph->model->node_count);
    int place = 0;
    for (Node *node = graph->first, *next = NULL; node; node = next) {
        next = node->next;
        places[node->id] = ++place;
        Node *latest = NULL;
        for (int input = 0; node_accumulates(node) && input < node->input_count; input++) {
            Node *producer = node_input(node, input) ? node_input(node, input)->producer : NULL;
            if (producer && (!latest || places[producer->id] > places[latest->id]))
                latest = producer;
        }
        if (latest && latest->next != node && !node_accumulates(latest))
            node_move(node, latest->next);
    }
}

bool model_prepare_to_run(Model *model, NodeNotes *notes, Arena *arena, Error *error) {
    if (!expand_unmapped(model, notes, arena, error))
        return false;
    hoist_updates(model->graph, arena);
    return true;
}
