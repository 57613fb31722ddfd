#include "optimize/shrink.h"

#include "graph/inference.h"

/* A constant of more elements is a weight, and would swell the text. */
enum { MAX_KEPT_ELEMENTS = 64 };

/* Something that a model has a number of, and can do without some of. */
typedef struct Part {
    int (*count)(const Graph *graph);
    void (*remove)(Graph *graph, int begin, int end);
} Part;

static void replace_by_input(Value *value) {
    value_replace_uses(value, graph_add_input(value->graph, value->name, value->type));
}

static int count_nodes(const Graph *graph) {
    int count = 0;
    GRAPH_EACH_NODE (node, graph) {
        count++;
    }
    return count;
}

/* An input in place of a computed shape would get any numbers, and so break the model anew. */
static bool can_be_supplied(const Value *value) {
    return value->constant || (type_is_ranked(&value->type) && !value->contents);
}

static void drop_output(Graph *graph, int position) {
    int last = --graph->outputs.count;
    for (int i = position; i < last; i++) {
        graph->outputs.items[i] = graph->outputs.items[i + 1];
        node_set_input(graph->sink, i, graph_output(graph, i + 1));
    }
    node_set_input(graph->sink, last, NULL);
    graph->sink->input_count = last;
}

static void remove_node(Node *node) {
    Graph *graph = node->graph;
    for (int i = graph->outputs.count - 1; i >= 0; i--)
        if (graph_output(graph, i)->producer == node)
            drop_output(graph, i);
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i]->uses && !can_be_supplied(node->outputs[i]))
            return;
    for (int i = 0; i < node->output_count; i++) {
        Value *value = node->outputs[i];
        if (value->uses && value->constant)
            value_replace_uses(value, graph_add_constant(graph, value->name, value->constant));
        else if (value->uses)
            replace_by_input(value);
    }
    node_remove(node);
}

static void remove_nodes(Graph *graph, int begin, int end) {
    Node *node = graph->last;
    for (int position = count_nodes(graph) - 1; position >= 0; position--) {
        Node *previous = node->previous;
        if (position >= begin && position < end)
            remove_node(node);
        node = previous;
    }
    /* What has lost its readers is shown, so that it is still computed. */
    GRAPH_EACH_NODE (kept, graph) {
        Value *value = node_is_dead(kept) ? kept->outputs[0] : NULL;
        if (value && value->name && !value->constant && type_is_ranked(&value->type))
            graph_add_output(graph, (Port){value->name, value->type, NULL}, value);
    }
}

static int count_outputs(const Graph *graph) {
    return graph->outputs.count;
}

static void remove_outputs(Graph *graph, int begin, int end) {
    while (end > begin)
        drop_output(graph, --end);
}

static bool is_weight(const Value *value) {
    return value->uses && value->name && tensor_count(value->constant) > MAX_KEPT_ELEMENTS &&
           element_is(value->type.element, CLASS_REAL);
}

static int count_weights(const Graph *graph) {
    int count = 0;
    LIST_EACH (initializer, &graph->initializers) {
        count += is_weight(*initializer);
    }
    return count;
}

static void remove_weights(Graph *graph, int begin, int end) {
    int position = 0;
    LIST_EACH (initializer, &graph->initializers) {
        if (!is_weight(*initializer))
            continue;
        if (position >= begin && position < end)
            replace_by_input(*initializer);
        position++;
    }
}

static void remove_unread(Model *model) {
    Graph *graph = model->graph;
    model_remove_dead(model);
    int kept = 0;
    LIST_EACH (input, &graph->inputs) {
        if ((*input)->uses)
            graph->inputs.items[kept++] = *input;
    }
    graph->inputs.count = kept;
}

typedef struct Shrinker {
    Model *best;
    const Property *property;
    Arena *arena;
    Error *error;
} Shrinker;

static bool try_without(Shrinker *shrinker, const Part *part, int begin, int end) {
    Model *model = model_clone(shrinker->best, arena_create(shrinker->arena));
    part->remove(model->graph, begin, end);
    remove_unread(model);
    bool is_better =
        model->graph->outputs.count &&
        part->count(model->graph) < part->count(shrinker->best->graph) &&
        shrinker->property->holds(shrinker->property->user, model, shrinker->error) == TRUTH_YES;
    /* A clone shares names with its original, so only those that lose are freed. */
    if (is_better)
        shrinker->best = model;
    else
        arena_destroy(model->arena);
    return is_better;
}

/* Tries all, then halves, quarters and so on, each from the back. */
static bool shrink_part(Shrinker *shrinker, const Part *part) {
    bool shrank = false;
    for (int chunk = part->count(shrinker->best->graph); chunk > 0;
         chunk = chunk > 1 ? (chunk + 1) / 2 : 0) {
        for (int end = part->count(shrinker->best->graph); end > 0 && !shrinker->error->failed;) {
            int begin = end > chunk ? end - chunk : 0;
            shrank |= try_without(shrinker, part, begin, end);
            int count = part->count(shrinker->best->graph);
            end = begin < count ? begin : count;
        }
    }
    return shrank;
}

Model *model_shrink(const Model *model, const Property *property, Arena *arena, Error *error) {
    static const Part parts[] = {
        {count_weights, remove_weights},
        {count_nodes, remove_nodes},
        {count_outputs, remove_outputs},
    };
    Shrinker shrinker = {model_clone(model, arena), property, arena, error};
    for (bool shrank = true; shrank && !error->failed;) {
        shrank = false;
        for (int i = 0; i < COUNT_OF(parts); i++)
            shrank |= shrink_part(&shrinker, &parts[i]);
    }
    return error->failed ? NULL : shrinker.best;
}
