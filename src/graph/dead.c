/* Removing what no output needs. */
#include "graph/model.h"

bool node_is_dead(const Node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i]->uses)
            return false;
    /* A node without outputs can only be there for what it does besides. */
    return node->output_count > 0;
}

static void remove_dead_nodes(Graph *graph) {
    for (Node *node = graph->last, *previous = NULL; node; node = previous) {
        previous = node->previous;
        if (node_is_dead(node)) {
            node_remove(node);
            continue;
        }
        Graph *subgraph = NULL;
        for (int i = 0; (subgraph = node_subgraph(node, i)); i++)
            remove_dead_nodes(subgraph);
    }
    int kept = 0;
    LIST_EACH (initializer, &graph->initializers) {
        if ((*initializer)->uses)
            graph->initializers.items[kept++] = *initializer;
    }
    graph->initializers.count = kept;
}

static bool mark_called(void *user, Graph *graph) {
    Table *called = user;
    GRAPH_EACH_NODE (node, graph) {
        const Function *function = model_find_function(graph->model, node);
        if (function && !table_get_pointer(called, function)) {
            *table_pointer_slot(called, function) = (void *)function;
            graph_visit(function->body, mark_called, called);
        }
    }
    return true;
}

static void remove_dead_functions(Model *model) {
    Table called = {.arena = arena_create(model->arena)};
    graph_visit(model->graph, mark_called, &called);
    Model before = *model;
    model->functions.items = NULL;
    model->functions.count = model->functions.capacity = 0;
    model->functions_by_name = (Table){.arena = model->arena};
    LIST_EACH (function, &before.functions) {
        if (table_get_pointer(&called, *function))
            model_add_function(model, *function);
    }
    arena_destroy(called.arena);
}

void model_remove_dead(Model *model) {
    remove_dead_nodes(model->graph);
    if (model->functions.count)
        remove_dead_functions(model);
}
