#include "verify/recheck.h"

#include "base/text.h"
#include "graph/numbers.h"
#include "graph/operator.h"
#include "ops/layout_call.h"
#include "verify/draw.h"

/* The other model's root-mean-square error may be this many times the original's own. */
enum { JITTER_DRAWS = 6, NOISE_MARGIN = 4 };

/* A value of the original and its counterpart. */
typedef struct Anchor {
    Value *original, *other;
    Use *jump; /* where the other reads it, for the input of a jump */
} Anchor;

typedef LIST(Node *) Nodes;

/* Copies of the two models, to be cut open. */
typedef struct Surgery {
    Model *original, *other;
    Table other_values;            /* by name, without the order that it may carry */
    Table original_kin, other_kin; /* the nodes of each operator */
    LIST(Anchor) anchors;
    Arena *arena;
} Surgery;

/* A format may spell one draw by another, so all that only draw are one kin. */
static const char *kin_of(const Node *node) {
    return node_has_flag(node, OPERATOR_RANDOM) && !*node->domain && !node_is(node, "Dropout")
               ? "a draw"
               : node->op_type;
}

static void index_kin(Table *kin, const Graph *graph) {
    GRAPH_EACH_NODE (node, graph) {
        void **slot = table_name_slot(kin, kin_of(node));
        Nodes *nodes = *slot = *slot ? *slot : ARENA_NEW(kin->arena, Nodes);
        LIST_PUSH(kin->arena, nodes, node);
    }
}

/* What a value's name says of it: it is `name`, perhaps reshaped, and then in this order. */
typedef struct Form {
    const char *name; /* NULL if it has none */
    bool is_reshaped;
    Order order;
} Form;

static Form form_of(const Value *value, Arena *arena) {
    int rank = type_is_ranked(&value->type) ? value->type.shape.rank : 0;
    Form form = {.order = order_identity(rank)};
    if (value->name)
        form.name = order_parse_reshaped(order_parse_name(value->name, rank, &form.order, arena),
                                         &form.is_reshaped, arena);
    return form;
}

static Value *namesake(const Surgery *surgery, const Value *value) {
    const char *name = form_of(value, surgery->arena).name;
    return name ? table_get_name(&surgery->other_values, name) : NULL;
}

/* What takes the other's value to the original's order of elements, as their names tell. */
static Order order_to_original(const Anchor *anchor, Arena *arena) {
    Order original = form_of(anchor->original, arena).order;
    Order back = order_inverse(form_of(anchor->other, arena).order);
    return original.rank == back.rank ? order_then(back, original) : back;
}

static Value *reordered(Value *value, Order order, Node *before) {
    Error ignored = {0};
    return build_reordered(&(Builder){value->graph, before, .error = &ignored}, value, order);
}

/* The node of the same operator that makes a value of the same name or, if both models have as
 * many, the one at the same place among them. */
static Node *counterpart(const Surgery *surgery, const Node *node, int place) {
    for (int port = 0; port < node->output_count; port++) {
        const Value *value = namesake(surgery, node->outputs[port]);
        if (value && string_equal(value->producer->op_type, node->op_type))
            return value->producer;
    }
    const Nodes *before = table_get_name(&surgery->original_kin, kin_of(node));
    const Nodes *after = table_get_name(&surgery->other_kin, kin_of(node));
    return after && after->count == before->count ? after->items[place] : NULL;
}

static void anchor_jump(Surgery *surgery, const Node *node, Node *twin) {
    for (int position = 0; position < node->input_count; position++) {
        Value *read = node_input(node, position);
        Value *twin_read = node_input(twin, position);
        if (read && twin_read && twin_read->producer && read->type.container == CONTAINER_TENSOR &&
            element_is(read->type.element, CLASS_REAL))
            LIST_PUSH(surgery->arena, &surgery->anchors,
                      (Anchor){read, twin_read, &twin->inputs[position]});
    }
}

static void find_anchors(Surgery *surgery, bool align_jumps) {
    Table places = {.arena = surgery->arena};
    GRAPH_EACH_NODE (node, surgery->other->graph)
        for (int port = 0; port < node->output_count; port++) {
            const char *name = form_of(node->outputs[port], surgery->arena).name;
            void **slot = name ? table_name_slot(&surgery->other_values, name) : NULL;
            if (slot && !*slot)
                *slot = node->outputs[port];
        }
    GRAPH_EACH_NODE (node, surgery->original->graph) {
        void **slot = table_name_slot(&places, kin_of(node));
        int *place = *slot = *slot ? *slot : ARENA_NEW(surgery->arena, int);
        Node *twin = counterpart(surgery, node, (*place)++);
        if (twin && node_has_flag(node, OPERATOR_RANDOM))
            twin->outputs[0]->name = node->outputs[0]->name;
        if (twin && align_jumps && node_has_flag(node, OPERATOR_JUMPS))
            anchor_jump(surgery, node, twin);
        for (int port = 0; port < node->output_count; port++)
            if (namesake(surgery, node->outputs[port]))
                LIST_PUSH(
                    surgery->arena, &surgery->anchors,
                    (Anchor){node->outputs[port], namesake(surgery, node->outputs[port]), NULL});
    }
}

static void expose(Value *value) {
    graph_add_output(value->graph, (Port){value->name ? value->name : "", value->type, NULL},
                     value);
}

static bool can_hold(const Type *type, const Tensor *tensor) {
    if (!type_is_ranked(type) || type->element != tensor->element ||
        type->shape.rank != tensor->rank)
        return false;
    for (int axis = 0; axis < tensor->rank; axis++)
        if (dim_is_constant(type->shape.dims[axis]) &&
            !dim_is(type->shape.dims[axis], tensor->dims[axis]))
            return false;
    return true;
}

/* Makes the jump read a new input, and returns whether the tensor fits there. */
static bool feed_jump(const Anchor *anchor, const Tensor *tensor, const Tensor **inputs,
                      Arena *arena) {
    Graph *graph = anchor->other->graph;
    Order order = order_to_original(anchor, arena);
    Type type = anchor->other->type;
    if (order.rank)
        type.shape = order_shape(order, &type.shape);
    if (!can_hold(&type, tensor))
        return false;
    inputs[graph->inputs.count] = tensor;
    const char *name = string_format(arena, "input %d of a recheck", graph->inputs.count);
    Value *input = graph_add_input(graph, name, type_of_tensor(tensor, arena));
    node_set_input(anchor->jump->node, use_position(anchor->jump),
                   reordered(input, order_inverse(order), anchor->jump->node));
    return true;
}

static const Tensor **run_once(const Pair *pair, const Model *model, const Tensor *const *inputs,
                               Arena *arena) {
    Error error = {0};
    void *prepared = pair->executor->prepare(pair->executor, model, arena, &error);
    return prepared ? pair_run(pair, model, prepared, inputs, arena, &error) : NULL;
}

/* A value that kept its name and size but not its shape or type has a new layout or precision. */
static void add_row(const Pair *pair, const Anchor *anchor, const Tensor *expected,
                    const Tensor *actual, ValueDifferences *rows, Arena *arena) {
    if (expected->container == CONTAINER_TENSOR && actual->container == CONTAINER_TENSOR &&
        expected->element != actual->element && element_is(expected->element, CLASS_REAL) &&
        element_is(actual->element, CLASS_REAL))
        actual = tensor_convert(arena, actual, expected->element);
    Form own = form_of(anchor->original, arena);
    if (form_of(anchor->other, arena).is_reshaped && order_is_identity(own.order) &&
        tensor_count(actual) == tensor_count(expected))
        actual = tensor_wrap(arena, actual->element, expected->dims, expected->rank, actual->data);
    Difference difference = tensor_compare(expected, actual, &pair->tolerance, arena);
    if (difference.comparable || tensor_count(expected) != tensor_count(actual))
        LIST_PUSH(arena, rows,
                  value_difference(anchor->original->name, anchor->original, difference, arena));
}

Recheck recheck_values(const Pair *pair, const Tensor *const *inputs, bool align_jumps,
                       Arena *arena) {
    Table empty = {.arena = arena};
    Surgery surgery = {model_clone(pair->original, arena),
                       model_clone(pair->other, arena),
                       empty,
                       empty,
                       empty,
                       .arena = arena};
    index_kin(&surgery.original_kin, surgery.original->graph);
    index_kin(&surgery.other_kin, surgery.other->graph);
    find_anchors(&surgery, align_jumps);
    LIST_EACH (anchor, &surgery.anchors) {
        expose(anchor->original);
        expose(reordered(anchor->other, order_to_original(anchor, arena), NULL));
    }
    const Tensor **expected = run_once(pair, surgery.original, inputs, arena);
    if (!expected)
        return (Recheck){0};
    const Tensor **wanted = expected + pair->original->graph->outputs.count;
    const Tensor **fed = pair_other_inputs(pair, inputs, surgery.anchors.count, arena);
    bool *is_fed = ARENA_ARRAY(arena, bool, surgery.anchors.count);
    for (int i = 0; i < surgery.anchors.count; i++)
        is_fed[i] = surgery.anchors.items[i].jump &&
                    feed_jump(&surgery.anchors.items[i], wanted[i], fed, arena);
    const Tensor **actual = run_once(pair, surgery.other, fed, arena);
    if (!actual)
        return (Recheck){0};
    const Tensor **found = actual + pair->other->graph->outputs.count;
    ValueDifferences outputs = pair_compare_outputs(pair, expected, actual, arena);
    Recheck recheck = {.agrees = !first_fault(&outputs)};
    for (int i = 0; i < surgery.anchors.count; i++)
        if (is_fed[i])
            recheck.agrees &= !tensor_compare(wanted[i], found[i], &pair->tolerance, arena).fault;
        else if (!surgery.anchors.items[i].jump)
            add_row(pair, &surgery.anchors.items[i], wanted[i], found[i], &recheck.nodes, arena);
    return recheck;
}

/* Raises each output's entry of `noise` to its squared error on inputs moved by a rounding. */
static void measure_noise(const Pair *pair, const Tensor *const *inputs,
                          const Tensor *const *expected, Random *random, double *noise,
                          Arena *arena) {
    const Graph *graph = pair->original->graph;
    const Tensor **moved = ARENA_COPY(arena, const Tensor *, inputs, graph->inputs.count);
    for (int i = 0; i < graph->inputs.count; i++)
        if (moved[i] && moved[i]->container == CONTAINER_TENSOR &&
            precision_jitter(moved[i]->element) > 0) {
            ElementType element = precision_coarser(moved[i]->element, pair->tolerance.precision);
            moved[i] = draw_near(moved[i], precision_jitter(element), random, arena);
        }
    Error error = {0};
    const Tensor **outputs =
        pair_run(pair, pair->original, pair->prepared_original, moved, arena, &error);
    for (int i = 0; outputs && i < graph->outputs.count; i++) {
        double squared =
            tensor_compare(expected[i], outputs[i], &pair->tolerance, arena).squared_error;
        noise[i] = isfinite(squared) ? fmax(noise[i], squared) : noise[i];
    }
}

bool recheck_conditioning(const Pair *pair, const Tensor *const *inputs,
                          const Tensor *const *expected, const ValueDifferences *outputs,
                          Arena *arena) {
    double *noise = ARENA_ARRAY(arena, double, outputs->count);
    Random random = {pair->executor->seed};
    bool explained = false;
    for (int draw = 0; draw < JITTER_DRAWS && !explained; draw++) {
        Arena *scratch = arena_create(arena);
        measure_noise(pair, inputs, expected, &random, noise, scratch);
        arena_destroy(scratch);
        explained = true;
        for (int i = 0; i < outputs->count; i++) {
            const Difference *difference = &outputs->items[i].difference;
            explained &= !difference->fault ||
                         (difference->comparable &&
                          difference->squared_error <= NOISE_MARGIN * NOISE_MARGIN * noise[i]);
        }
    }
    return explained;
}
