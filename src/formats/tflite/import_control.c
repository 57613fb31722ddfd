/* Branches, loops, composite operators and resource variables. */
#include "formats/tflite/importer.h"

static Builder start_body(const Builder *outer, const char *name) {
    return (Builder){graph_create(outer->graph->model, name), .error = outer->error};
}

static void add_result(Builder *body, Value *value) {
    if (!body->error->failed)
        graph_add_output(body->graph, (Port){.type = value->type}, value);
}

static Values given_inputs(Builder *builder, const Call *call, int first) {
    for (int i = first; i < call->op->inputs.count; i++)
        if (!call->inputs[i])
            call->inputs[i] = builder_fail(builder, "input %d is missing", i);
    return (Values){call->inputs + first, call->op->inputs.count - first};
}

static Value *take_outputs(const Call *call, Value *const *results) {
    for (int i = 0; i < call->op->outputs.count; i++)
        call->outputs[i] = results[i];
    return results[0];
}

static Value *import_composite(Builder *builder, const Call *call) {
    return take_outputs(
        call, import_subgraph(call->importer, builder, call->options->decomposition_subgraph_index,
                              given_inputs(builder, call, 0), call->op->outputs.count));
}

static Graph *import_branch(Builder *builder, const Call *call, int64_t index) {
    Builder branch = start_body(builder, "branch");
    Value **results = import_subgraph(call->importer, &branch, index,
                                      given_inputs(builder, call, 1), call->op->outputs.count);
    for (int i = 0; i < call->op->outputs.count; i++)
        add_result(&branch, results[i]);
    return branch.graph;
}

static Value *import_if(Builder *builder, const Call *call) {
    Graph *then = import_branch(builder, call, call->options->then_subgraph_index);
    Graph *otherwise = import_branch(builder, call, call->options->else_subgraph_index);
    return take_outputs(call, build_outputs(builder, "If", VALUES(call->inputs[0]),
                                            ATTRIBUTES(attribute_graph("then_branch", then),
                                                       attribute_graph("else_branch", otherwise)),
                                            call->op->outputs.count));
}

static Value *import_condition(Builder *builder, const Call *call, Values values) {
    Value *truth =
        import_subgraph(call->importer, builder, call->options->cond_subgraph_index, values, 1)[0];
    return build_squeeze(builder, truth, axes_between(0, value_rank(truth)));
}

/* A size stays constant only where the body's own tensors agree that it is. */
static Type carried_type(const Value *initial, const LiteTensor *before, const LiteTensor *after) {
    Type type = initial->type;
    for (int axis = 0; axis < type.shape.rank; axis++)
        if (!dim_equal(before->shape.dims[axis], after->shape.dims[axis]) ||
            !dim_equal(before->shape.dims[axis], type.shape.dims[axis]))
            type.shape.dims[axis] = dim_fresh_size(initial->graph->model->symbols);
    return type;
}

/* What the body hands on unchanged is read from outside, so that constants stay constant. */
static Value *import_while(Builder *builder, const Call *call) {
    const LiteGraph *graph = import_find_graph(call->importer, call->options->body_subgraph_index);
    Values initial = given_inputs(builder, call, 0);
    if (!graph || graph->inputs.count != initial.count || graph->outputs.count != initial.count ||
        call->op->outputs.count != initial.count)
        return builder_fail(builder, "its body must take and give %d tensors, as it does",
                            initial.count);
    Arena *arena = builder_arena(builder);
    Builder body = start_body(builder, "body");
    graph_add_input(body.graph, NULL, type_tensor(ELEMENT_INT64, &(Shape){0}));
    graph_add_input(body.graph, NULL, type_tensor(ELEMENT_BOOL, &(Shape){0}));
    Value **inputs = ARENA_COPY(arena, Value *, initial.items, initial.count),
          **operands = ARENA_ARRAY(arena, Value *, initial.count + 2);
    int carried = 0;
    for (int i = 0; i < initial.count; i++) {
        if (graph->inputs.items[i] == graph->outputs.items[i])
            continue;
        operands[2 + carried++] = inputs[i];
        inputs[i] = graph_add_input(
            body.graph, NULL,
            carried_type(inputs[i], graph->inputs.items[i], graph->outputs.items[i]));
    }
    Value **results = import_subgraph(call->importer, &body, call->options->body_subgraph_index,
                                      (Values){inputs, initial.count}, initial.count);
    add_result(&body, import_condition(&body, call, (Values){results, initial.count}));
    for (int i = 0; i < initial.count; i++)
        if (inputs[i] != initial.items[i])
            add_result(&body, results[i]);
    operands[1] = import_condition(builder, call, initial);
    Value **finals = carried
                         ? build_outputs(builder, "Loop", (Values){operands, 2 + carried},
                                         ATTRIBUTES(attribute_graph("body", body.graph)), carried)
                         : NULL;
    for (int i = 0; i < initial.count; i++)
        call->outputs[i] = finals && inputs[i] != initial.items[i] ? *finals++ : initial.items[i];
    return call->outputs[0];
}

/* The variable that an operator's first input is a handle to, or NULL with the builder failed. */
static State *find_variable(Builder *builder, const Call *call, const LiteOperator *op) {
    const LiteOperator *handle = lite_made_by(lite_input(op, 0), LITE_VAR_HANDLE);
    if (handle)
        return import_named_state(call->importer->reading, handle->options.shared_name);
    builder_fail(builder, "a variable that is passed into a subgraph is not supported");
    return NULL;
}

static Value *import_handle(Builder *builder, const Call *call) {
    (void)builder;
    (void)call;
    return NULL;
}

static Value *import_initial_values(Builder *builder, const Call *call) {
    const LiteGraph *graph = import_find_graph(call->importer, call->options->init_subgraph_index);
    for (int i = 0; graph && i < graph->operators.count && import_spend(call->importer, 1); i++) {
        const LiteOperator *op = graph->operators.items[i];
        if (op->code == LITE_VAR_HANDLE)
            continue;
        State *state = op->code == LITE_ASSIGN_VARIABLE && lite_input(op, 1)
                           ? find_variable(builder, call, op)
                           : NULL;
        if (!state || !lite_input(op, 1)->data)
            return builder_fail(builder, "it does more than assign constants to variables");
        state->initial = lite_input(op, 1)->data;
    }
    return NULL;
}

static Value *import_read(Builder *builder, const Call *call) {
    State *state = find_variable(builder, call, call->op);
    LIST_EACH (tensor, &call->op->outputs)
        if (state)
            *table_pointer_slot(&call->importer->values, *tensor) =
                import_state(call->importer, state, *tensor);
    return NULL;
}

static Value *import_assign(Builder *builder, const Call *call) {
    State *state = find_variable(builder, call, call->op);
    if (state) {
        import_state(call->importer, state, lite_input(call->op, 1));
        state->current = import_tensor(call->importer, lite_input(call->op, 1));
    }
    return NULL;
}

const ImportRow control_importers[] = {
    ROW(IF, import_if, 1, IMPORT_RAW),
    ROW(WHILE, import_while, 1, IMPORT_RAW),
    ROW(STABLEHLO_COMPOSITE, import_composite, 0, IMPORT_RAW),
    ROW(VAR_HANDLE, import_handle, 0, IMPORT_HANDLES),
    ROW(CALL_ONCE, import_initial_values, 0, IMPORT_HANDLES),
    ROW(READ_VARIABLE, import_read, 1, IMPORT_HANDLES),
    ROW(ASSIGN_VARIABLE, import_assign, 2, IMPORT_HANDLES),
    {0},
};
