#include "runtime/widen.h"

#include "graph/builder.h"
#include "runtime/lowering.h"

/* A node that only moves elements is widened only to spare an input its rounding. */
static bool is_worth_widening(const Node *node, const Table *floats) {
    bool only_moves = node_has_kind(node, OPERATOR_VIEW) || node_is(node, "Gather");
    for (int i = 0; i < node->input_count; i++) {
        const Value *input = node_input(node, i);
        if (input && element_is_half(input->type.element) &&
            (!only_moves || table_get_pointer(floats, input)))
            return node_has_kernel(node);
    }
    return false;
}

/* `floats` leads from a half-precision value to the same numbers as floats. */
static void widen_node(Node *node, Table *floats) {
    Error error = {0};
    Builder builder = {.graph = node->graph, .before = node, .error = &error};
    Value **inputs = ARENA_ARRAY(floats->arena, Value *, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        Value *input = inputs[i] = node_input(node, i);
        if (!input || !element_is_half(input->type.element))
            continue;
        inputs[i] = table_get_pointer(floats, input);
        if (!inputs[i])
            inputs[i] = build_cast(&builder, input, ELEMENT_FLOAT);
    }
    Value **results =
        build_like(&builder, node, (Values){inputs, node->input_count}, NO_ATTRIBUTES);
    if (error.failed) {
        builder_undo(&builder);
        return;
    }
    for (int i = 0; i < node->output_count; i++) {
        Value *output = node->outputs[i];
        if (!output->uses)
            continue;
        Value *narrow = build_cast(&builder, results[i], output->type.element);
        if (narrow != results[i])
            *table_pointer_slot(floats, narrow) = results[i];
        narrow->name = output->name;
        value_replace_uses(output, narrow);
    }
    node_remove(node);
}

void graph_widen_halves(Graph *graph) {
    Table floats = {.arena = arena_create(graph->model->arena)};
    GRAPH_EACH_NODE (node, graph) {
        if (is_worth_widening(node, &floats))
            widen_node(node, &floats);
    }
    arena_destroy(floats.arena);
}
