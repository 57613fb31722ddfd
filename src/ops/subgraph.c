#include "ops/subgraph.h"
#include "ops/evaluation_parts.h"

#include <string.h>

bool subgraph_check(const Node *node, const char *attribute, int inputs, int outputs,
                    Error *error) {
    const Graph *graph = node_value(node, attribute).graph;
    if (graph->inputs.count != inputs)
        return error_set(error, "%s takes %d inputs, but is given %d", attribute,
                         graph->inputs.count, inputs);
    if (graph->outputs.count < outputs)
        return error_set(error, "%s has %d outputs, but %d are needed", attribute,
                         graph->outputs.count, outputs);
    return true;
}

static void forget_types(Graph *graph) {
    GRAPH_EACH_NODE (node, graph) {
        node->is_inferred = false;
        for (int i = 0; i < node->output_count; i++) {
            node->outputs[i]->type = type_unknown();
            node->outputs[i]->constant = NULL;
            node->outputs[i]->contents = NULL;
        }
        for (int i = 0; node_subgraph(node, i); i++)
            forget_types(node_subgraph(node, i));
    }
}

bool subgraph_infer(Graph *body, const Type *inputs, Error *error) {
    for (int i = 0; i < body->inputs.count; i++)
        body->inputs.items[i]->type = inputs[i];
    if (graph_infer(body, error))
        return true;
    forget_types(body);
    return false;
}

/* How many of the facts that `initial` states are still stated by `type`. */
static int facts_kept(const Type *initial, const Type *type) {
    if (type->container != initial->container)
        return 0;
    int facts = 1 + (type->element == initial->element);
    if (type->container != CONTAINER_TENSOR)
        return facts + (type->item && initial->item ? facts_kept(initial->item, type->item) : 0);
    if (type->shape.rank != initial->shape.rank)
        return facts;
    for (int axis = 0; axis < type->shape.rank; axis++)
        facts += dim_equal(type->shape.dims[axis], initial->shape.dims[axis]);
    return facts + 1;
}

/* A valid body cannot change a carried tensor's element type. */
static Type widest(const Type *type) {
    return type->container == CONTAINER_TENSOR ? type_tensor(type->element, NULL) : type_unknown();
}

/* Passes multiply with nesting, so deeper bodies get fewer before all shapes are given up. */
static int pass_budget(const Node *node) {
    int passes = 8;
    for (; node->graph->owner; node = node->graph->owner)
        passes -= node_attribute(node->graph->owner, "body") ? 2 : 0;
    return passes;
}

bool subgraph_infer_carried(Inference *inference, Graph *body, Type *inputs, int first_input,
                            int first_output, int count) {
    Type *carried = inputs + first_input;
    const Type *initial = ARENA_COPY(inference->arena, Type, carried, count);
    for (int passes = pass_budget(inference->node); passes > 0; passes--) {
        if (!subgraph_infer(body, inputs, inference->error))
            return false;
        bool widened = false;
        for (int i = 0; i < count; i++) {
            const Type *next = &graph_output(body, first_output + i)->type;
            Type both = type_union(&carried[i], next, inference->symbols, inference->arena);
            if (carried[i].container == CONTAINER_TENSOR && !both.element)
                both = widest(&carried[i]);
            if (facts_kept(&initial[i], &both) < facts_kept(&initial[i], &carried[i])) {
                carried[i] = both;
                widened = true;
            }
        }
        if (!widened)
            return true;
    }
    for (int i = 0; i < count; i++)
        carried[i] = widest(&carried[i]);
    return subgraph_infer(body, inputs, inference->error);
}

const Type *subgraph_output_type(const Graph *graph, int output) {
    const Type *inferred = &graph_output(graph, output)->type;
    const Type *declared = &graph->outputs.items[output].type;
    return type_is_ranked(inferred) || !declared->element ? inferred : declared;
}

bool infer_stacked(Inference *inference, const Type *item, Dim count, int64_t axis, Type *stacked) {
    *stacked = type_tensor(item->element, NULL);
    if (item->container != CONTAINER_TENSOR || item->shape.rank == RANK_UNKNOWN)
        return true;
    int position = 0;
    if (!infer_axis(inference, axis, item->shape.rank + 1, &position))
        return false;
    stacked->shape = shape_insert(&item->shape, position, count);
    return true;
}

const Tensor **subgraph_run(Evaluation *evaluation, const Graph *graph, const Tensor *const *inputs,
                            Arena *arena) {
    const Host *host = evaluation->host;
    const Tensor **outputs = ARENA_ARRAY(arena, const Tensor *, graph->outputs.count);
    bool ran = evaluation_continue(evaluation) &&
               host->run_graph(host, graph, inputs, outputs, arena, evaluation->error);
    return ran ? outputs : NULL;
}

static bool same_layout(const Tensor *a, const Tensor *b) {
    return a->container == CONTAINER_TENSOR && b->container == CONTAINER_TENSOR &&
           a->element == b->element && a->rank == b->rank &&
           memcmp(a->dims, b->dims, a->rank * sizeof *a->dims) == 0;
}

bool evaluation_stack(Evaluation *evaluation, int output, const Tensors *tensors, const Type *item,
                      int64_t axis) {
    ElementType element = tensors->count ? tensors->items[0]->element : item->element;
    Shape shape = tensors->count ? tensor_shape(tensors->items[0]) : item->shape;
    if (!tensors->count && !type_is_ranked(item))
        shape.rank = 0;
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = dim_is_constant(shape.dims[i]) ? shape.dims[i] : dim_of(0);
    LIST_EACH (tensor, tensors)
        if (!same_layout(*tensor, tensors->items[0]))
            return evaluation_fail(evaluation,
                                   "output %d must be a tensor of one shape in every "
                                   "iteration",
                                   output);
    if (!element)
        return evaluation_fail(evaluation, "output %d is empty and its type is unknown", output);
    if (!evaluation_index(evaluation, axis, shape.rank + 1, &axis))
        return false;
    shape = shape_insert(&shape, (int)axis, dim_of(tensors->count));
    Tensor *stacked = evaluation_allocate_shape(evaluation, output, element, &shape);
    for (int i = 0; stacked && i < tensors->count; i++)
        slices_move(slices_along(stacked, (int)axis), stacked, i, tensors->items[i], 0, 1);
    return stacked;
}

static size_t footprint(const Tensor *tensor) {
    size_t size = sizeof *tensor;
    if (tensor->container == CONTAINER_SEQUENCE)
        for (int64_t i = 0; i < tensor->dims[0]; i++)
            size += sizeof(void *) + footprint(tensor_items(tensor)[i]);
    else if (tensor->container == CONTAINER_TENSOR)
        size += tensor_size(tensor);
    return size;
}

static const Tensor *keep(Carried *carried, const Tensor *old, const Tensor *next) {
    if (old && old->data == next->data && same_layout(old, next))
        return old;
    if (!old || old->container != CONTAINER_SEQUENCE || next->container != CONTAINER_SEQUENCE) {
        carried->held += footprint(next);
        return tensor_copy(carried->arena, next);
    }
    int64_t count = next->dims[0];
    Tensor *sequence = ARENA_COPY(carried->arena, Tensor, next, 1);
    const Tensor **items = ARENA_ARRAY(carried->arena, const Tensor *, count);
    for (int64_t i = 0; i < count; i++)
        items[i] =
            keep(carried, i < old->dims[0] ? tensor_items(old)[i] : NULL, tensor_items(next)[i]);
    sequence->data = (void *)items;
    carried->held += sizeof *sequence + count * sizeof(void *);
    return sequence;
}

void carried_update(Carried *carried, const Tensor *next, Arena *iteration, Arena *parent) {
    enum { SLACK = 1 << 16 };
    if (carried->arena && carried->held > 2 * footprint(next) + SLACK) {
        arena_move(carried->arena, iteration);
        *carried = (Carried){0};
    }
    if (!carried->arena)
        carried->arena = arena_create(parent);
    carried->tensor = keep(carried, carried->tensor, next);
}
