/* If and Loop. */
#include "graph/evaluation.h"
#include "ops/operands.h"
#include "ops/subgraph.h"

static const char *const branches[] = {"else_branch", "then_branch"};

static bool read_condition(const Tensor *tensor, bool *condition, Error *error) {
    if (tensor->container != CONTAINER_TENSOR || tensor->element != ELEMENT_BOOL ||
        tensor_count(tensor) != 1)
        return error_set(error, "a condition must be one bool");
    *condition = tensor_integer(tensor, 0);
    return true;
}

/* What inference knows of a condition. */
static Truth known_condition(Value *value) {
    if (!value || !value_has_contents(value))
        return TRUTH_UNKNOWN;
    Contents contents = value_contents(value);
    return contents.count == 1 ? dim_compare_less(dim_of(0), contents.items[0]) : TRUTH_UNKNOWN;
}

/* A branch that is certain to fail is no error while the other may be taken: exporters guard a
 * Squeeze with a test of the very size that it needs. */
static bool if_infer(Inference *inference, const Node *node) {
    Truth condition = known_condition(node_input(node, 0));
    const Graph *possible[2];
    int count = 0;
    Error cause = {0};
    for (int taken = 1; taken >= 0; taken--) {
        if (!subgraph_check(node, branches[taken], 0, node->output_count, inference->error))
            return false;
        Graph *branch = node_value(node, branches[taken]).graph;
        if (branch->outputs.count > node->output_count)
            return infer_fail(inference, "%s has %d outputs, but the node has %d", branches[taken],
                              branch->outputs.count, node->output_count);
        Error error = {0};
        bool inferred = subgraph_infer(branch, NULL, &error);
        if (condition == (taken ? TRUTH_NO : TRUTH_YES))
            continue;
        if (inferred)
            possible[count++] = branch;
        else
            cause = error;
    }
    if (!count)
        return infer_fail(inference, "%s", cause.message);
    for (int i = 0; i < node->output_count; i++)
        infer_type(inference, i,
                   type_union(&graph_output(possible[0], i)->type,
                              &graph_output(possible[count - 1], i)->type, inference->symbols,
                              inference->arena));
    return true;
}

static bool if_evaluate(Evaluation *evaluation, const Node *node) {
    bool taken = false;
    if (!read_condition(node_tensor(node, 0), &taken, evaluation->error) ||
        !subgraph_check(node, branches[taken], 0, node->output_count, evaluation->error))
        return false;
    const Tensor **results = subgraph_run(evaluation, node_value(node, branches[taken]).graph, NULL,
                                          evaluation->scratch);
    for (int i = 0; results && i < node->output_count; i++)
        evaluation->outputs[i] = tensor_copy(evaluation->results, results[i]);
    return results;
}

/* A Loop's inputs are (limit, condition, carried...), and its body's (iteration, condition,
 * carried...). The body gives (condition, carried..., scanned...). */
enum { LIMIT, CONDITION, FIRST_CARRIED };

static int carried_count(const Node *node) {
    return (int)integer_max(node->input_count - FIRST_CARRIED, 0);
}

static bool loop_check(const Node *node, Error *error) {
    int carried = carried_count(node);
    return subgraph_check(node, "body", FIRST_CARRIED + carried,
                          1 + (int)integer_max(carried, node->output_count), error);
}

static Value *skip_identities(Value *value) {
    while (node_is(value->producer, "Identity"))
        value = node_input(value->producer, 0);
    return value;
}

/* The limit, where no condition can end the loop before it. */
static Dim trip_count(Inference *inference, const Node *node, const Graph *body) {
    Value *limit = node_input(node, LIMIT), *again = skip_identities(graph_output(body, 0));
    bool starts =
        !node_input(node, CONDITION) || known_condition(node_input(node, CONDITION)) == TRUTH_YES;
    bool goes_on = again == body->inputs.items[CONDITION] || known_condition(again) == TRUTH_YES;
    if (starts && goes_on && limit && value_has_contents(limit) && value_contents(limit).count == 1)
        return dim_max(value_contents(limit).items[0], dim_of(0));
    return dim_fresh_size(inference->symbols);
}

/* With no iteration, nothing tells the sizes that are not constant, and they are 0. */
static bool infer_scanned(Inference *inference, int output, const Graph *body, Dim trips) {
    Type item = graph_output(body, 1 + output)->type, stacked;
    for (int axis = 0; type_is_ranked(&item) && axis < item.shape.rank; axis++)
        if (!dim_is_constant(item.shape.dims[axis]))
            item.shape.dims[axis] = dim_multiply(item.shape.dims[axis], dim_min(trips, dim_of(1)));
    return infer_stacked(inference, &item, trips, 0, &stacked) &&
           infer_type(inference, output, stacked);
}

/* The iteration number and the condition are scalars, unless the body declares one axis. */
static Shape counter_shape(const Graph *body, int input) {
    const Port *declared = body->inputs.items[input]->declared;
    bool is_vector = declared && type_is_ranked(&declared->type) && declared->type.shape.rank == 1;
    return (Shape){is_vector, {dim_of(1)}};
}

static bool loop_infer(Inference *inference, const Node *node) {
    if (!loop_check(node, inference->error))
        return false;
    Graph *body = node_value(node, "body").graph;
    int carried = carried_count(node);
    Type *inputs = ARENA_ARRAY(inference->arena, Type, FIRST_CARRIED + carried);
    for (int i = 0; i < FIRST_CARRIED; i++) {
        Shape shape = counter_shape(body, i);
        inputs[i] = type_tensor(i == LIMIT ? ELEMENT_INT64 : ELEMENT_BOOL, &shape);
        const Port *declared = body->inputs.items[i]->declared;
        if (i == CONDITION && declared && declared->type.element &&
            declared->type.element != ELEMENT_BOOL)
            return infer_fail(inference, "the body takes its condition as %s and not as a bool",
                              type_text(&declared->type, inference->arena));
    }
    for (int i = FIRST_CARRIED; i < node->input_count; i++)
        inputs[i] = input_type(node, i);
    Error error = {0};
    Inference trial = *inference;
    trial.error = &error;
    bool inferred = subgraph_infer_carried(&trial, body, inputs, FIRST_CARRIED, 1, carried);
    const Type *again = &graph_output(body, 0)->type;
    if (again->element && again->element != ELEMENT_BOOL)
        return infer_fail(inference, "the body's first output, the condition, is %s and not a bool",
                          type_text(again, inference->arena));
    Dim trips = trip_count(inference, node, body);
    if (!inferred && dim_lowest(trips) > 0) /* otherwise the body may never run */
        return infer_fail(inference, "%s", error.message);
    for (int i = 0; i < carried; i++)
        infer_type(inference, i, inferred ? inputs[FIRST_CARRIED + i] : type_unknown());
    for (int i = carried; i < node->output_count; i++)
        if (!infer_scanned(inference, i, body, trips))
            return false;
    return true;
}

/* Whether all that the body does with a carried sequence is append to it. It can then be handed an
 * empty one, so that an iteration's cost does not grow with the sequence. */
static bool only_appends(const Graph *body, int carried) {
    const Value *value = graph_output(body, 1 + carried);
    for (; value->uses && !value->uses->next; value = node_input(value->producer, 0)) {
        if (value == body->inputs.items[FIRST_CARRIED + carried])
            return true;
        const Node *node = value->producer;
        if (!node_is(node, "Identity") &&
            !(node_is(node, "SequenceInsert") && !node_input(node, 2)))
            break;
    }
    return false;
}

/* What becomes of one result of the body. */
typedef struct LoopResult {
    Carried carried;
    bool appends;
    Tensors collected; /* the items appended or scanned so far */
} LoopResult;

static void collect(LoopResult *result, const Tensor *const *items, int64_t count, Arena *arena) {
    for (int64_t i = 0; i < count; i++)
        LIST_PUSH(arena, &result->collected, tensor_copy(arena, items[i]));
}

static void start_carrying(LoopResult *result, const Tensor *initial, bool appends, Arena *arena) {
    result->appends = appends && initial->container == CONTAINER_SEQUENCE;
    result->carried.tensor = initial;
    if (result->appends) {
        collect(result, tensor_items(initial), initial->dims[0], arena);
        result->carried.tensor = tensor_sequence(arena, initial->element, NULL, 0);
    }
}

static bool iterate(Evaluation *evaluation, const Node *node, LoopResult *results, int count) {
    const Graph *body = node_value(node, "body").graph;
    Arena *scratch = evaluation->scratch, *arena = arena_create(scratch);
    const Tensor *limit = node_tensor(node, LIMIT);
    if (limit && (limit->container != CONTAINER_TENSOR || tensor_count(limit) != 1 ||
                  !element_is(limit->element, CLASS_INTEGER)))
        return evaluation_fail(evaluation, "the trip count must be one integer");
    bool again = true;
    if (node_tensor(node, CONDITION) &&
        !read_condition(node_tensor(node, CONDITION), &again, evaluation->error))
        return false;
    int carried = carried_count(node);
    const Tensor **inputs = ARENA_ARRAY(scratch, const Tensor *, FIRST_CARRIED + carried);
    int64_t iteration = 0, trips = input_integer(node, LIMIT, INT64_MAX), one = 1;
    inputs[LIMIT] =
        tensor_wrap(scratch, ELEMENT_INT64, &one, counter_shape(body, LIMIT).rank, &iteration);
    inputs[CONDITION] = tensor_wrap(scratch, ELEMENT_BOOL, &one,
                                    counter_shape(body, CONDITION).rank, &(bool){true});
    for (; again && iteration < trips; iteration++, arena_reset(arena)) {
        for (int i = 0; i < carried; i++)
            inputs[FIRST_CARRIED + i] = results[i].carried.tensor;
        const Tensor **outputs = subgraph_run(evaluation, body, inputs, arena);
        if (!outputs || !read_condition(*outputs++, &again, evaluation->error))
            return error_locate(evaluation->error, "iteration %lld", (long long)iteration);
        for (int i = 0; i < count; i++) {
            if (i >= carried)
                collect(&results[i], &outputs[i], 1, scratch);
            else if (results[i].appends)
                collect(&results[i], tensor_items(outputs[i]), outputs[i]->dims[0], scratch);
            else
                carried_update(&results[i].carried, outputs[i], arena, scratch);
        }
    }
    return true;
}

static bool loop_evaluate(Evaluation *evaluation, const Node *node) {
    if (!loop_check(node, evaluation->error))
        return false;
    const Graph *body = node_value(node, "body").graph;
    int carried = carried_count(node), count = (int)integer_max(carried, node->output_count);
    LoopResult *results = ARENA_ARRAY(evaluation->scratch, LoopResult, count);
    for (int i = 0; i < carried; i++) {
        const Tensor *initial = node_tensor(node, FIRST_CARRIED + i);
        if (!initial)
            return evaluation_fail(evaluation, "carried value %d has no initial value", i);
        start_carrying(&results[i], initial, only_appends(body, i), evaluation->scratch);
    }
    if (!iterate(evaluation, node, results, count))
        return false;
    for (int i = 0; i < node->output_count; i++) {
        const Tensors *collected = &results[i].collected;
        const Tensor *last = results[i].carried.tensor;
        if (results[i].appends)
            last = tensor_sequence(evaluation->scratch, last->element, collected->items,
                                   collected->count);
        if (last)
            evaluation->outputs[i] = tensor_copy(evaluation->results, last);
        else if (!evaluation_stack(evaluation, i, collected, subgraph_output_type(body, 1 + i), 0))
            return false;
    }
    return true;
}

static int control_oldest_opset(const Node *node) {
    int oldest = 0;
    for (int i = 0; i < node->output_count; i++) {
        const Type *type = &node->outputs[i]->type;
        bool is_late = type->container == CONTAINER_OPTIONAL || type->element == ELEMENT_BFLOAT16;
        int needed = is_late ? 16 : type->container == CONTAINER_SEQUENCE ? 13 : 0;
        oldest = (int)integer_max(oldest, needed);
    }
    return oldest;
}

const Operator control_operators[] = {
    {.name = "If",
     .since = 1,
     .flags = OPERATOR_UNRANKED,
     .inputs = "B",
     .max_outputs = ANY_OUTPUTS,
     .attributes = SPECS({"then_branch", .type = ATTRIBUTE_GRAPH, .required = true},
                         {"else_branch", .type = ATTRIBUTE_GRAPH, .required = true}),
     .infer = if_infer,
     .evaluate = if_evaluate,
     .oldest_opset = control_oldest_opset},
    {.name = "Loop",
     .since = 1,
     .flags = OPERATOR_UNRANKED,
     .inputs = "ibv*",
     .max_outputs = ANY_OUTPUTS,
     .attributes = SPECS({"body", .type = ATTRIBUTE_GRAPH, .required = true}),
     .infer = loop_infer,
     .evaluate = loop_evaluate,
     .oldest_opset = control_oldest_opset},
    {0},
};
