#include "graph/evaluation.h"

#include "graph/arithmetic.h"
#include "graph/copy.h"
#include "graph/inference.h"
#include "graph/signature.h"

#include <inttypes.h>

bool evaluation_fail(Evaluation *evaluation, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_set_list(evaluation->error, format, arguments);
    va_end(arguments);
    return false;
}

bool evaluation_continue(Evaluation *evaluation) {
    return !evaluation->host || monitor_continue(evaluation->host->monitor, evaluation->error);
}

bool evaluation_index(Evaluation *evaluation, int64_t index, int64_t size, int64_t *result) {
    if (index < -size || index >= size)
        return evaluation_fail(evaluation, "index %" PRId64 " is out of range for size %" PRId64,
                               index, size);
    *result = index < 0 ? index + size : index;
    return true;
}

Tensor *evaluation_allocate(Evaluation *evaluation, int output, ElementType element,
                            const int64_t *dims, int rank) {
    Shape shape = rank <= MAX_RANK ? shape_of_sizes(dims, rank) : (Shape){.rank = rank};
    if (!shape_check_limits(&shape, evaluation->scratch, evaluation->error))
        return NULL;
    evaluation->outputs[output] = tensor_create(evaluation->results, element, dims, rank);
    return evaluation->outputs[output];
}

bool evaluation_share(Evaluation *evaluation, const Node *node, int output, const Tensor *tensor) {
    if (output < node->output_count)
        evaluation->outputs[output] = (Tensor *)tensor;
    return true;
}

bool operator_runs_expanded(const Operator *op) {
    bool has_formula = op->arithmetic.formula || op->choose_arithmetic;
    return op->expand && !op->evaluate && op->kind != OPERATOR_VIEW && !has_formula;
}

/* The node, in `graph`, with the tensors as its constant inputs. It shares the attributes. */
static Node *present(const Node *node, const Tensor *const *inputs, Graph *graph) {
    Node *concrete = graph_add_node(graph, NULL, node->op_type, node->domain, node->input_count,
                                    node->output_count);
    concrete->op = node->op;
    concrete->overload = node->overload;
    concrete->function = node->function;
    concrete->attributes = node->attributes;
    for (int i = 0; i < node->input_count; i++) {
        if (!node_input(node, i) || !inputs[i])
            continue;
        Value *input = graph_add_constant(graph, NULL, inputs[i]);
        input->name = node_input(node, i)->name;
        node_set_input(concrete, i, input);
    }
    for (int i = 0; i < node->output_count; i++)
        concrete->outputs[i]->is_omitted = node->outputs[i]->is_omitted;
    return concrete;
}

typedef struct Captures {
    Copier copier;
    const Host *host;
    Graph *graph;
} Captures;

static void capture(void *user, Value *value) {
    Captures *captures = user;
    if (value->graph == captures->graph)
        return;
    const Tensor *tensor = captures->host->outer(captures->host, value);
    copier_bind(&captures->copier, value, graph_add_constant(captures->graph, NULL, tensor));
}

static bool run_expansion(Evaluation *evaluation, const Node *node) {
    Graph *graph = graph_create(node->graph->model, "");
    if (node_subgraph(node, 0)) {
        Captures captures = {copier_start(graph->model, evaluation->scratch), evaluation->host,
                             node->graph};
        node_visit_reads(node, capture, &captures);
        node = copier_add_node(&captures.copier, node, node->graph, NULL);
    }
    Builder builder = {.graph = graph, .error = evaluation->error};
    Value **results = build_expansion(&builder, node);
    if (evaluation->error->failed)
        return false;
    for (int i = 0; i < node->output_count; i++)
        graph_add_output(graph, (Port){.name = "", .type = results[i]->type}, results[i]);
    const Tensor **outputs = ARENA_ARRAY(evaluation->scratch, const Tensor *, node->output_count);
    if (!evaluation->host->run_graph(evaluation->host, graph, NULL, outputs, evaluation->scratch,
                                     evaluation->error))
        return false;
    /* A result may be one of the expansion's own constants, which are about to be freed. */
    for (int i = 0; i < node->output_count; i++)
        evaluation->outputs[i] = tensor_copy(evaluation->results, outputs[i]);
    return true;
}

static bool check_and_allocate(Evaluation *evaluation, const Node *node) {
    const Operator *op = node->op;
    bool expanded = operator_runs_expanded(op);
    if (node_subgraph(node, 0) || (expanded && !op->infer))
        return node_check_signature(node, evaluation->scratch, evaluation->error);
    Inference inference = {node, evaluation->scratch, evaluation->symbols, evaluation->error};
    if (!infer_shapes(&inference))
        return false;
    /* A view sets its outputs itself, as it may share its input's data. */
    for (int i = 0; i < node->output_count && !expanded && op->kind != OPERATOR_VIEW; i++) {
        const Type *type = &node->outputs[i]->type;
        if (type_is_static(type))
            evaluation->outputs[i] = op->evaluate ? tensor_create_like(evaluation->results, type)
                                                  : tensor_reserve_like(evaluation->results, type);
    }
    return true;
}

static bool compute(Evaluation *evaluation, const Node *node) {
    const Operator *op = node->op;
    if (op->evaluate)
        return op->evaluate(evaluation, node);
    if (op->kind == OPERATOR_VIEW)
        return view_evaluate(evaluation, node);
    if (operator_runs_expanded(op))
        return run_expansion(evaluation, node);
    if (op->kind == OPERATOR_OTHER)
        return evaluation_fail(evaluation, "%s has no evaluation", op->name);
    return arithmetic_evaluate(evaluation, node);
}

static bool evaluate(Evaluation *evaluation, const Node *node, const Tensor *const *inputs) {
    for (int i = 0; i < node->input_count; i++)
        if (node_input(node, i) && inputs[i] && inputs[i]->missing)
            return evaluation_fail(evaluation, "%s", inputs[i]->missing);
    Graph *graph = graph_create_aside(node->graph->model, evaluation->symbols, evaluation->scratch);
    const Node *concrete = present(node, inputs, graph);
    if (!check_and_allocate(evaluation, concrete) || !compute(evaluation, concrete))
        return false;
    for (int i = 0; i < node->output_count; i++) {
        if (!evaluation->outputs[i] && node->outputs[i]->is_omitted)
            evaluation_allocate(evaluation, i, ELEMENT_FLOAT, NULL, 0);
        if (!evaluation->outputs[i])
            return evaluation_fail(evaluation, "output %d is not supported", i);
        if (!(node->op->flags & OPERATOR_SHARES))
            tensor_own_strings(evaluation->outputs[i], evaluation->results);
    }
    return true;
}

static void locate_node(const void *node, Error *error) {
    node_locate(node, error);
}

bool node_evaluate(const Node *node, const Tensor *const *inputs, const Tensor **outputs,
                   const Host *host, Arena *arena, Error *error) {
    if (!node->op) {
        error_set(error, "the operator is not supported");
        return node_locate(node, error);
    }
    Arena *scratch = arena_create(arena);
    Evaluation evaluation = {
        .outputs = ARENA_ARRAY(scratch, Tensor *, node_output_capacity(node)),
        .results = arena,
        .scratch = scratch,
        .symbols = symbols_create(scratch),
        .host = host,
        .error = error,
    };
    Place place = {.locate = locate_node, .subject = node};
    arena_enter_place(&place);
    bool done = evaluate(&evaluation, node, inputs);
    arena_leave_place(&place);
    for (int i = 0; i < node->output_count; i++)
        outputs[i] = evaluation.outputs[i];
    arena_destroy(scratch);
    return done || node_locate(node, error);
}
