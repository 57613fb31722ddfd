/* If, and Loop with both its limit and condition and no scanned output. A TFLite subgraph sees
 * nothing outside it, so what a body reads from there is passed in. */
#include "formats/tflite/emitter.h"

typedef struct Captures {
    Table seen;
    LIST(Value *) values;
} Captures;

static void note_capture(void *user, Value *value) {
    Captures *captures = user;
    void **seen = table_pointer_slot(&captures->seen, value);
    if (!*seen && !value->constant)
        LIST_PUSH(captures->seen.arena, &captures->values, value);
    *seen = value;
}

/* Appends the tensors of the captures to `operands`. */
static Captures pass_captures(Emitter *emitter, const Node *node, LiteTensors *operands) {
    Captures captures = {.seen = {.arena = emitter->arena}};
    Node bodies = *node;
    bodies.input_count = 0;
    node_visit_reads(&bodies, note_capture, &captures);
    LIST_EACH (value, &captures.values) {
        LIST_PUSH(emitter->arena, operands, emit_value(emitter, *value));
    }
    return captures;
}

static Emitter start_subgraph(Emitter *outer, const char *name, int64_t *index) {
    *index = outer->file->graphs.count;
    return emitter_start(outer->file, name, outer->shared, outer->error);
}

static void receive_captures(Emitter *inner, Emitter *outer, const Captures *captures) {
    LIST_EACH (value, &captures->values) {
        emit_input(inner, &(*value)->type, *value)->quantization =
            emit_value(outer, *value)->quantization;
    }
}

static LiteTensor *emit_truth(Emitter *emitter, const Value *value) {
    return emit_reshape(emitter, emit_value(emitter, value), &(Shape){0}, NULL);
}

static void emit_branch(Emitter *outer, const Node *node, const char *name,
                        const Captures *captures, int64_t *index) {
    const Graph *graph = node_attribute(node, name)->graph;
    Emitter inner = start_subgraph(outer, name, index);
    receive_captures(&inner, outer, captures);
    emit_nodes(&inner, graph);
    for (int i = 0; i < node->output_count && !inner.error->failed; i++)
        emit_output(&inner, emit_value(&inner, graph_output(graph, i)));
}

static LiteTensor *emit_if(Emitter *emitter, const Node *node) {
    LiteTensors operands = {0};
    LIST_PUSH(emitter->arena, &operands, emit_truth(emitter, node_input(node, 0)));
    Captures captures = pass_captures(emitter, node, &operands);
    LiteOperator *op = emit_operator(emitter, LITE_IF, operands, NULL);
    emit_branch(emitter, node, "then_branch", &captures, &op->options.then_subgraph_index);
    emit_branch(emitter, node, "else_branch", &captures, &op->options.else_subgraph_index);
    for (int i = 0; i < node->output_count; i++) {
        const Type *type = &node->outputs[i]->type;
        emit_bind(emitter, node->outputs[i],
                  lite_add_output(emitter->arena, op, type->element, &type->shape));
    }
    return NULL;
}

/* WHILE carries these, then the Loop's own carried values, then the captures. */
enum { ITERATION, GOES_ON, LIMIT, FIRST_CARRIED };

static void emit_body(Emitter *inner, Emitter *outer, const Graph *body, const Captures *captures) {
    Type counter = type_tensor(ELEMENT_INT64, &(Shape){0}),
         truth = type_tensor(ELEMENT_BOOL, &(Shape){0});
    LiteTensor *state[] = {emit_input(inner, &counter, NULL), emit_input(inner, &truth, NULL),
                           emit_input(inner, &counter, NULL)};
    for (int i = 0; i < body->inputs.count; i++) {
        const Value *input = body->inputs.items[i];
        if (i < LIMIT)
            emit_bind(inner, input, emit_reshape(inner, state[i], &input->type.shape, NULL));
        else
            emit_input(inner, &input->type, input);
    }
    int first_capture = inner->graph->inputs.count;
    receive_captures(inner, outer, captures);
    emit_nodes(inner, body);
    if (inner->error->failed)
        return;
    emit_output(inner, emit_binary(inner, LITE_ADD, state[ITERATION],
                                   emit_scalar(inner, ELEMENT_INT64, 1)));
    emit_output(inner, emit_truth(inner, graph_output(body, 0)));
    LIST_PUSH(inner->arena, &inner->graph->outputs, state[LIMIT]);
    for (int i = 1; i < body->outputs.count; i++)
        emit_output(inner, emit_value(inner, graph_output(body, i)));
    for (int i = first_capture; i < inner->graph->inputs.count; i++)
        LIST_PUSH(inner->arena, &inner->graph->outputs, inner->graph->inputs.items[i]);
}

static LiteTensor *emit_loop(Emitter *emitter, const Node *node) {
    LiteTensors operands = {0};
    LIST_PUSH(emitter->arena, &operands, emit_scalar(emitter, ELEMENT_INT64, 0));
    LIST_PUSH(emitter->arena, &operands, emit_truth(emitter, node_input(node, 1)));
    LIST_PUSH(emitter->arena, &operands,
              emit_cast(emitter, emit_truth(emitter, node_input(node, 0)), ELEMENT_INT64));
    for (int i = 2; i < node->input_count; i++)
        LIST_PUSH(emitter->arena, &operands, emit_operand(emitter, node, i));
    Captures captures = pass_captures(emitter, node, &operands);
    LiteOperator *op = emit_operator(emitter, LITE_WHILE, operands, NULL);

    Emitter body = start_subgraph(emitter, "body", &op->options.body_subgraph_index);
    emit_body(&body, emitter, node_attribute(node, "body")->graph, &captures);
    Emitter condition = start_subgraph(emitter, "condition", &op->options.cond_subgraph_index);
    for (int i = 0; i < body.graph->inputs.count; i++) {
        const LiteTensor *carried = body.graph->inputs.items[i];
        Type type = type_tensor(carried->element, &carried->shape);
        emit_input(&condition, &type, NULL);
        int output = i - FIRST_CARRIED;
        bool is_given = output >= 0 && output < node->output_count;
        LiteTensor *result =
            lite_add_output(emitter->arena, op, type.element,
                            is_given ? &node->outputs[output]->type.shape : &type.shape);
        if (is_given)
            emit_bind(emitter, node->outputs[output], result);
    }
    LiteTensor **state = condition.graph->inputs.items;
    LiteTensor *is_early = emit_binary(&condition, LITE_LESS, state[ITERATION], state[LIMIT]);
    emit_output(&condition, emit_binary(&condition, LITE_LOGICAL_AND, is_early, state[GOES_ON]));
    return NULL;
}

const EmitRow control_emitters[] = {{"If", emit_if}, {"Loop", emit_loop}, {0}};
