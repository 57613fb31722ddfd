#include "verify/pair.h"

#include "base/text.h"
#include "graph/operator.h"

typedef LIST(const char *) NameList;

/* For each of `wanted`, its place in `offered`, or -1. Where the names do not all match but the
 * counts do, each keeps its own place. */
static int *match_names(const NameList *wanted, const NameList *offered, Arena *arena) {
    Table by_name = {.arena = arena};
    int *places = ARENA_ARRAY(arena, int, wanted->count);
    bool all_found = true;
    LIST_EACH (name, offered)
        *table_name_slot(&by_name, *name) = (void *)name;
    for (int position = 0; position < wanted->count; position++) {
        const char **name = table_get_name(&by_name, wanted->items[position]);
        places[position] = name ? (int)(name - offered->items) : -1;
        all_found &= name != NULL;
    }
    for (int position = 0;
         !all_found && wanted->count == offered->count && position < wanted->count; position++)
        places[position] = position;
    return places;
}

static NameList input_names(const Graph *graph, Arena *arena) {
    NameList names = {0};
    LIST_EACH (input, &graph->inputs)
        LIST_PUSH(arena, &names, (*input)->name ? (*input)->name : "");
    return names;
}

static NameList output_names(const Graph *graph, Arena *arena) {
    NameList names = {0};
    LIST_EACH (port, &graph->outputs)
        LIST_PUSH(arena, &names, port->name ? port->name : "");
    return names;
}

/* Moving or converting a narrow real is exact or rechecked; only computing in it rounds. */
static bool note_precision(void *user, Graph *graph) {
    ElementType *precision = user;
    GRAPH_EACH_NODE (node, graph)
        if (node->op && node->op->kind != OPERATOR_VIEW && !(node->op->flags & OPERATOR_JUMPS) &&
            node_input(node, 0) && node->output_count)
            *precision = precision_coarser(*precision, node->outputs[0]->type.element);
    return true;
}

static bool has_no_half_weights(void *user, Graph *graph) {
    (void)user;
    GRAPH_EACH_NODE (node, graph)
        if (node_is(node, "Cast") && node_tensor(node, 0) &&
            node_tensor(node, 0)->element == ELEMENT_FLOAT16)
            return false;
    return true;
}

bool pair_match(Pair *pair, Arena *arena, Error *error) {
    Graph *original = pair->original->graph;
    Graph *other = pair->other->graph;
    NameList wanted = input_names(other, arena);
    NameList offered = input_names(original, arena);
    pair->input_sources = match_names(&wanted, &offered, arena);
    for (int position = 0; position < wanted.count; position++)
        if (pair->input_sources[position] < 0 && !other->inputs.items[position]->fallback)
            return error_set(error, "the original has no input %s",
                             string_quote(arena, wanted.items[position]));
    wanted = output_names(original, arena);
    offered = output_names(other, arena);
    pair->output_targets = match_names(&wanted, &offered, arena);
    for (int position = 0; position < wanted.count; position++)
        if (pair->output_targets[position] < 0)
            return error_set(error, "the output %s is missing",
                             string_quote(arena, wanted.items[position]));
    graph_visit(original, note_precision, &pair->tolerance.precision);
    graph_visit(other, note_precision, &pair->tolerance.precision);
    /* So does storing weights in float16, where only the other model does. */
    if (graph_visit(original, has_no_half_weights, NULL) &&
        !graph_visit(other, has_no_half_weights, NULL))
        pair->tolerance.precision = precision_coarser(pair->tolerance.precision, ELEMENT_FLOAT16);
    return true;
}

const Tensor **pair_other_inputs(const Pair *pair, const Tensor *const *inputs, int extra,
                                 Arena *arena) {
    const Graph *other = pair->other->graph;
    const Tensor **tensors = ARENA_ARRAY(arena, const Tensor *, other->inputs.count + extra);
    for (int position = 0; position < other->inputs.count; position++) {
        int source = pair->input_sources[position];
        if (source >= 0 && inputs[source])
            tensors[position] = inputs[source];
        else if (source >= 0 && !other->inputs.items[position]->fallback)
            tensors[position] = pair->original->graph->inputs.items[source]->fallback;
    }
    return tensors;
}

ValueDifference value_difference(const char *name, const Value *value, Difference difference,
                                 Arena *arena) {
    const Node *node = value->producer;
    return (ValueDifference){name ? name : "", node ? node->op_type : "",
                             node ? node_label(node, arena) : "", difference};
}

ValueDifferences pair_compare_outputs(const Pair *pair, const Tensor *const *expected,
                                      const Tensor *const *actual, Arena *arena) {
    const Graph *graph = pair->original->graph;
    ValueDifferences rows = {0};
    for (int position = 0; position < graph->outputs.count; position++) {
        Difference difference = tensor_compare(
            expected[position], actual[pair->output_targets[position]], &pair->tolerance, arena);
        LIST_PUSH(arena, &rows,
                  value_difference(graph->outputs.items[position].name,
                                   graph_output(graph, position), difference, arena));
    }
    return rows;
}

const Tensor **pair_run(const Pair *pair, const Model *model, void *prepared,
                        const Tensor *const *inputs, Arena *arena, Error *error) {
    const Tensor **outputs = ARENA_ARRAY(arena, const Tensor *, model->graph->outputs.count);
    return pair->executor->run(pair->executor, prepared, inputs, outputs, arena, error) ? outputs
                                                                                        : NULL;
}

const ValueDifference *first_fault(const ValueDifferences *rows) {
    LIST_EACH (row, rows)
        if (row->difference.fault)
            return row;
    return NULL;
}
