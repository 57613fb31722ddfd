#include "adapt/sequences.h"

#include "adapt/lower.h"
#include "graph/inference.h"
#include "ops/arithmetic_parts.h"
#include "ops/moving_parts.h"
#include "optimize/decompose.h"
#include "optimize/matching.h"

typedef struct Lowering {
    const Backend *backend;
    Error *error;
    bool has_changed;
} Lowering;

/* SequenceAt or SequenceLength of a split into single positions. */
static Value *build_read(Builder *builder, const Node *node, const Node *split) {
    Value *x = node_input(split, 0);
    if (node_input(split, 1) || !type_is_ranked(&x->type))
        return NULL;
    int axis = node_axis(split, "axis", value_rank(x));
    if (node_is(node, "SequenceLength"))
        return build_size_scalar(builder, x, axis);
    Value *position = build_reshape(builder, node_input(node, 1), (Values){0});
    return build_gather(builder, x,
                        build_unsqueeze(builder, position, node_int(split, "keepdims") != 0), axis);
}

/* The SequenceInsert by which each iteration appends to a Loop's result, which starts empty. */
static Node *find_append(const Value *sequence) {
    const Node *loop = sequence->producer;
    const Graph *body = node_subgraph(loop, 0);
    const Value *initial = node_input(loop, sequence->port + 2);
    if (!initial || !node_is(initial->producer, "SequenceEmpty") || !value_only_reader(sequence))
        return NULL;
    Node *append = value_only_reader(body->inputs.items[sequence->port + 2]);
    return node_is(append, "SequenceInsert") && !node_input(append, 2) &&
                   graph_output(body, sequence->port + 1) == append->outputs[0] &&
                   !append->outputs[0]->uses->next && type_is_ranked(&node_input(append, 1)->type)
               ? append
               : NULL;
}

/* What the items join to before there is any. Their other sizes must be constant, or sizes of the
 * model's inputs; else NULL. */
static Value *build_start(Builder *builder, const Value *item, int axis) {
    const Graph *main = builder->graph->model->graph;
    Value *sizes[MAX_RANK];
    for (int own = 0; own < value_rank(item); own++) {
        sizes[own] = build_size_among(builder, own == axis ? dim_of(0) : item->type.shape.dims[own],
                                      (Values){main->inputs.items, main->inputs.count});
        if (!sizes[own])
            return NULL;
    }
    return build_zeros(builder, item->type.element, (Values){sizes, value_rank(item)});
}

/* In place of the sequence, the Loop carries what its items so far join to. */
static Value *carry_joined(const Node *join, Node *append, Error *error) {
    Value *result = node_input(join, 0);
    Node *loop = result->producer;
    Graph *body = append->graph;
    Builder inner = {body, append, .error = error};
    Value *item = node_input(append, 1);
    bool stacks = node_int(join, "new_axis");
    int64_t rank = value_rank(item) + stacks;
    if (rank > MAX_RANK || node_int(join, "axis") < -rank || node_int(join, "axis") >= rank)
        return NULL;
    int axis = node_axis(join, "axis", (int)rank);
    item = build_unsqueeze(&inner, item, (unsigned)stacks << axis);
    Value *start = build_start(&(Builder){loop->graph, loop, .error = error}, item, axis);
    if (!start || error->failed)
        return NULL;
    Value *so_far = node_input(append, 0);
    so_far->type = item->type;
    so_far->type.shape.dims[axis] = shape_fresh(body->model->symbols, 1).dims[0];
    result->type = so_far->type;
    result->declared = so_far->declared = NULL;
    node_set_input(loop, result->port + 2, start);
    node_set_input(body->sink, result->port + 1, build_concat(&inner, VALUES(so_far, item), axis));
    body->outputs.items[result->port + 1] = (Port){.type = type_unknown()};
    node_remove(append);
    return result;
}

static Value *build_without_sequence(Builder *builder, const Node *node) {
    const Node *source = node_input(node, 0)->producer;
    if (!node_is(node, "ConcatFromSequence"))
        return node_is(source, "SplitToSequence") ? build_read(builder, node, source) : NULL;
    Node *append = node_is(source, "Loop") ? find_append(node_input(node, 0)) : NULL;
    return append ? carry_joined(node, append, builder->error) : NULL;
}

static bool lower_readers(Lowering *lowering, Graph *graph) {
    for (Node *node = graph->first, *next = NULL; node && !lowering->error->failed; node = next) {
        next = node->next;
        for (int i = 0; node_subgraph(node, i); i++)
            lower_readers(lowering, node_subgraph(node, i));
        if (!IS_ANY_OF(node, "SequenceAt", "SequenceLength", "ConcatFromSequence") ||
            !node->is_inferred || backend_support(lowering->backend, node, NULL))
            continue;
        Builder builder = {graph, node, .error = lowering->error};
        int first_new = graph->model->value_count;
        Value *result = build_without_sequence(&builder, node);
        if (!result || lowering->error->failed)
            continue;
        node_hand_over(node, &result, first_new);
        lowering->has_changed = true;
    }
    return !lowering->error->failed;
}

bool model_lower_sequences(Model *model, const Backend *backend, Error *error) {
    Lowering lowering = {backend, error, false};
    if (!lower_readers(&lowering, model->graph) || !lowering.has_changed)
        return !error->failed;
    model_remove_dead(model);
    return graph_infer(model->graph, error);
}
