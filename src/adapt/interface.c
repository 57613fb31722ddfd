#include "adapt/interface.h"

#include "adapt/holding.h"
#include "base/suggestion.h"
#include "base/text.h"
#include "graph/inference.h"
#include "graph/interface.h"
#include "optimize/optimize.h"

/* The inputs and then the outputs of a graph are numbered as one list. */
static int port_count(const Graph *graph) {
    return graph->inputs.count + graph->outputs.count;
}

static MovedPort port_at(const Graph *graph, int position) {
    int output = position - graph->inputs.count;
    if (output >= 0)
        return (MovedPort){graph->outputs.items[output].name,
                           .before = graph_output_type(graph, output)};
    const Value *input = graph->inputs.items[position];
    return (MovedPort){input->name, true, .before = input->type};
}

static bool is_image(const Operand *port) {
    int rank = port->shape.rank;
    Order last = order_then(port->from_root, order_with_last(rank, 1));
    LIST_EACH (offered, &port->holding->offered)
        if (holding_is_alike(port->holding, *offered, last))
            return rank >= 3;
    return rank >= 4 && !port->holding->offered.count;
}

static void mark_images(const Site *site, const Graph *graph, bool *chosen) {
    LIST_EACH (operand, &site->operands) {
        if (site->node == graph->sink)
            chosen[graph->inputs.count + use_position(operand->use)] = is_image(operand);
        for (int i = 0; !site->node && operand->value->is_input && i < graph->inputs.count; i++)
            if (graph->inputs.items[i] == operand->value)
                chosen[i] = !operand->value->fallback && is_image(operand);
    }
}

/* Spreads the layouts of the windows, in a copy without calls, to see which ports they reach. */
static bool choose_images(const Model *model, bool *chosen, Arena *arena, Error *error) {
    static const char *const opening[] = {"inline-functions", "fold-constants", NULL};
    Model *copy = model_clone(model, arena);
    OptimizeOptions options = {.only = opening, .for_runtime = true};
    if (!optimize_model(copy, &options, NULL, error))
        return false;
    Optimizer optimizer = {copy, &options, .arena = arena};
    Patch patch = {{copy->graph, .error = error}, &optimizer, .scratch = arena};
    Layouts layouts = layouts_find(copy, &backend_nhwc, arena);
    layouts_spread(&layouts, &patch, true);
    LIST_EACH (site, &layouts.sites)
        mark_images(*site, copy->graph, chosen);
    return true;
}

static bool choose_named(const Graph *graph, const char *name, bool *chosen, Arena *arena,
                         Error *error) {
    Suggestion suggestion = {.typed = name};
    bool found = false;
    for (int i = 0; i < port_count(graph); i++) {
        MovedPort port = port_at(graph, i);
        suggestion_consider(&suggestion, port.name);
        if (!string_equal(port.name, name))
            continue;
        if (!type_is_ranked(&port.before) || port.before.shape.rank < 3)
            return error_set(error, "%s is %s, and channels-last needs rank 3 or more",
                             string_quote(arena, name), type_text(&port.before, arena));
        if (port.is_input && graph->inputs.items[i]->fallback)
            return error_set(error, "%s has an initializer, which keeps its layout",
                             string_quote(arena, name));
        found = chosen[i] = true;
    }
    return found || error_set(error, "there is no input or output %s%s", string_quote(arena, name),
                              suggestion_text(&suggestion, arena));
}

static void move_input(Builder *builder, Value *input, const Type *type, Order order) {
    Graph *graph = builder->graph;
    Node *transpose = graph_add_node(graph, graph->first, "Transpose", "", 1, 1);
    Value *before = transpose->outputs[0];
    int64_t permutation[MAX_RANK];
    order_integers(order_inverse(order), permutation);
    value_replace_uses(input, before);
    node_set_input(transpose, 0, input);
    node_set_attribute(transpose, attribute_ints("perm", permutation, order.rank));
    transpose->op = vocabulary_find(graph->model->vocabulary, "", "Transpose", 0);
    input->type = *type;
    input->declared = NULL;
    node_infer(transpose, builder->error);
}

static void move_output(Builder *builder, int position, const Type *type, Order order) {
    Graph *graph = builder->graph;
    Port *port = &graph->outputs.items[position];
    Value *value = graph_output(graph, position);
    if (value->name && string_equal(value->name, port->name)) {
        value->name = order_name(order_inverse(order), value->name, builder_arena(builder));
        value->declared = NULL;
    }
    *port = (Port){port->name, .type = *type};
    Value *moved = build_reordered(builder, value, order);
    moved->name = port->name;
    node_set_input(graph->sink, position, moved);
}

bool model_make_channels_last(Model *model, const char *const *names, MovedPorts *moved,
                              Error *error) {
    Graph *graph = model->graph;
    Arena *arena = arena_create(model->arena);
    bool *chosen = ARENA_ARRAY(arena, bool, port_count(graph));
    if (!*names)
        choose_images(model, chosen, arena, error);
    for (; *names; names++)
        choose_named(graph, *names, chosen, arena, error);
    Builder builder = {graph, .error = error};
    for (int i = 0; i < port_count(graph) && !error->failed; i++) {
        if (!chosen[i])
            continue;
        MovedPort port = port_at(graph, i);
        Order order = order_with_last(port.before.shape.rank, 1);
        port.after = port.before;
        port.after.shape = order_shape(order, &port.before.shape);
        if (port.is_input)
            move_input(&builder, graph->inputs.items[i], &port.after, order);
        else
            move_output(&builder, i - graph->inputs.count, &port.after, order);
        LIST_PUSH(model->arena, moved, port);
    }
    arena_destroy(arena);
    return !error->failed;
}
