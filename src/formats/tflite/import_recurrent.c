/* The fused LSTM and RNN, for one step or a sequence. Their states are variables. */
#include "formats/tflite/importer.h"

/* Each group of an LSTM's inputs has the gates in this order; the cell gate has no peephole. */
enum { GATE_INPUT, GATE_FORGET, GATE_CELL, GATE_OUTPUT, GATES };
enum {
    WEIGHTS = 1,
    RECURRENCE = 5,
    PEEPHOLES = 9,
    BIASES = 12,
    PROJECTION = 16,
    PROJECTION_BIAS = 17,
    HIDDEN = 18,
    CELL = 19,
    GAINS = 20,
};

static bool is_one_step(const Call *call) {
    return call->op->code == LITE_LSTM || call->op->code == LITE_RNN;
}

/* Between the operator's own layout and [steps, batch, features], either way. */
static Value *build_time_first(Builder *builder, const Call *call, Value *x) {
    if (is_one_step(call))
        return value_rank(x) == 2 ? build_unsqueeze(builder, x, 1) : build_squeeze(builder, x, 1);
    return call->options->time_major ? x : build_transpose(builder, x, (int64_t[]){1, 0, 2}, 3);
}

/* A state is often stored flat. */
static Value *build_state(Builder *builder, const Call *call, int input, Value *weights, int axis) {
    return build_reshape(
        builder, call->inputs[input],
        VALUES(build_vector_of(builder, -1), build_sizes(builder, weights, axis, axis + 1)));
}

static void store_state(Builder *builder, const Call *call, int input, Value *value) {
    import_update(call, input, build_reshape_like(builder, value, call->inputs[input]));
}

static Value *build_with_direction(Builder *builder, Value *value) {
    return build_unsqueeze(builder, value, 1);
}

/* ONNX has a second bias, for the recurrence. */
static Value *build_biases(Builder *builder, Value *bias) {
    return build_with_direction(
        builder, build_concat(builder,
                              VALUES(bias, build_zeros(builder, ELEMENT_FLOAT,
                                                       VALUES(build_sizes(builder, bias, 0, 1)))),
                              0));
}

static Value *build_gates(Builder *builder, const Call *call, int first) {
    Value **gates = call->inputs + first;
    return build_concat(
        builder,
        VALUES(gates[GATE_INPUT], gates[GATE_OUTPUT], gates[GATE_FORGET], gates[GATE_CELL]), 0);
}

/* Each gives the hidden state after every step, and the last hidden and cell states. */
static Value **build_standard(Builder *builder, const Call *call, Value *x, Value *hidden,
                              Value *cell) {
    Value **results = build_outputs(
        builder, "LSTM",
        VALUES(x, build_with_direction(builder, build_gates(builder, call, WEIGHTS)),
               build_with_direction(builder, build_gates(builder, call, RECURRENCE)),
               build_biases(builder, build_gates(builder, call, BIASES)), NULL,
               build_with_direction(builder, hidden), build_with_direction(builder, cell)),
        ATTRIBUTES(attribute_int("hidden_size", cell->type.shape.dims[1].constant)), 3);
    return ARENA_COPY(builder_arena(builder), Value *,
                      ((Value *[]){build_squeeze(builder, results[0], 2), results[1], results[2]}),
                      3);
}

static Value *build_linear(Builder *builder, Value *x, Value *weights, Value *bias) {
    return build_with(builder, "Gemm", VALUES(x, weights, bias),
                      ATTRIBUTES(attribute_int("transB", 1)));
}

/* What enters a gate's activation. */
static Value *build_gate(Builder *builder, const Call *call, int gate, Value *x, Value *hidden,
                         Value *cell) {
    Value **inputs = call->inputs, *gain = inputs[GAINS + gate];
    Value *peephole = gate == GATE_CELL ? NULL : inputs[PEEPHOLES + gate - (gate > GATE_CELL)];
    Value *sum = build_linear(
        builder, hidden, inputs[RECURRENCE + gate],
        build_linear(builder, x, inputs[WEIGHTS + gate], gain ? NULL : inputs[BIASES + gate]));
    if (peephole)
        sum = build_formula(builder, "x + y * z", sum, peephole, cell);
    return gain
               ? build_with(builder, "LayerNormalization", VALUES(sum, gain, inputs[BIASES + gate]),
                            ATTRIBUTES(attribute_real("epsilon", 1e-8)))
               : sum;
}

static Value *build_bounded(Builder *builder, Value *x, float bound) {
    return bound > 0 ? build(builder, "Clip",
                             VALUES(x, build_number_like(builder, x, -bound),
                                    build_number_like(builder, x, bound)))
                     : x;
}

/* ONNX's LSTM cannot clip its cell, project, or normalize. */
static Value **build_scanned(Builder *outer, const Call *call, Value *x, Value *first_hidden,
                             Value *first_cell) {
    Builder *builder = &(Builder){graph_create(outer->graph->model, "step"), .error = outer->error};
    Value *hidden = graph_add_input(builder->graph, NULL, first_hidden->type),
          *cell = graph_add_input(builder->graph, NULL, first_cell->type);
    Value *step = graph_add_input(
        builder->graph, NULL,
        type_tensor(ELEMENT_FLOAT, SHAPE(x->type.shape.dims[1], x->type.shape.dims[2])));
    int64_t activation = call->options->fused_activation_function;
    Value *forget = build(builder, "Sigmoid",
                          VALUES(build_gate(builder, call, GATE_FORGET, step, hidden, cell)));
    Value *admit = call->inputs[WEIGHTS]
                       ? build(builder, "Sigmoid",
                               VALUES(build_gate(builder, call, GATE_INPUT, step, hidden, cell)))
                       : build_formula(builder, "1 - x", forget, NULL, NULL);
    Value *news = build(
        builder, "Mul",
        VALUES(admit, import_activation(builder, activation,
                                        build_gate(builder, call, GATE_CELL, step, hidden, cell))));
    cell = build_bounded(builder, build_formula(builder, "x * y + z", forget, cell, news),
                         call->options->cell_clip);
    hidden = build_formula(builder, "sigmoid(x) * y",
                           build_gate(builder, call, GATE_OUTPUT, step, hidden, cell),
                           import_activation(builder, activation, cell), NULL);
    if (call->inputs[PROJECTION])
        hidden = build_bounded(
            builder,
            build_linear(builder, hidden, call->inputs[PROJECTION], call->inputs[PROJECTION_BIAS]),
            call->options->proj_clip);
    Value *results[] = {hidden, cell, build(builder, "Identity", VALUES(hidden))};
    for (int i = 0; i < 3 && !outer->error->failed; i++)
        graph_add_output(builder->graph, (Port){.type = results[i]->type}, results[i]);
    Value **scanned = build_outputs(
        outer, "Scan", VALUES(first_hidden, first_cell, x),
        ATTRIBUTES(attribute_graph("body", builder->graph), attribute_int("num_scan_inputs", 1)),
        3);
    return ARENA_COPY(builder_arena(outer), Value *,
                      ((Value *[]){scanned[2], scanned[0], scanned[1]}), 3);
}

static Value *import_lstm(Builder *builder, const Call *call) {
    Value **inputs = call->inputs;
    if (call->options->kernel_type || call->options->diagonal_recurrent_tensors)
        return builder_fail(builder, "only the full kernel with whole matrices is supported");
    bool is_standard = inputs[WEIGHTS] && !inputs[PROJECTION] && !inputs[PEEPHOLES + 1] &&
                       !inputs[GAINS + 1] && call->options->cell_clip <= 0 &&
                       call->options->fused_activation_function == FUSED_TANH;
    for (int gate = inputs[WEIGHTS] ? GATE_INPUT : GATE_FORGET; gate < GATES; gate++)
        if (!inputs[WEIGHTS + gate] || !inputs[RECURRENCE + gate] || !inputs[BIASES + gate] ||
            !inputs[HIDDEN] || !inputs[CELL])
            return builder_fail(builder, "a gate's weights or a state are missing");
    Value *x = build_time_first(builder, call, inputs[0]),
          *recurrence = inputs[RECURRENCE + GATE_OUTPUT];
    Value *hidden = build_state(builder, call, HIDDEN, recurrence, 1),
          *cell = build_state(builder, call, CELL, recurrence, 0);
    Value **results =
        (is_standard ? build_standard : build_scanned)(builder, call, x, hidden, cell);
    store_state(builder, call, HIDDEN, results[1]);
    store_state(builder, call, CELL, results[2]);
    return build_time_first(builder, call, results[0]);
}

/* One direction of the bidirectional kernel, whose inputs are those of the other with gaps. */
static Value *import_direction(Builder *builder, const Call *call, bool is_backward) {
    enum { FIRST_STATE = 35 };
    LiteTensor *tensors[MAX_CALL_INPUTS] = {0};
    Value *inputs[MAX_CALL_INPUTS] = {0};
    for (int i = WEIGHTS; i <= CELL; i++) {
        int source = i < HIDDEN ? i + is_backward * PROJECTION_BIAS
                                : FIRST_STATE + 2 * is_backward + i - HIDDEN;
        tensors[i] = lite_input(call->op, source);
        inputs[i] = call->inputs[source];
    }
    int time = !call->options->time_major;
    inputs[0] = is_backward ? build_flipped(builder, call->inputs[0], time) : call->inputs[0];
    LiteOperator op = {.code = LITE_UNIDIRECTIONAL_SEQUENCE_LSTM,
                       .inputs = {tensors, MAX_CALL_INPUTS, 0}};
    Value *y = import_lstm(builder, &(Call){call->importer, &op, call->options, inputs, NULL});
    return is_backward ? build_flipped(builder, y, time) : y;
}

static Value *import_bidirectional(Builder *builder, const Call *call) {
    enum { AUXILIARY = 39 };
    if (call->op->inputs.count <= AUXILIARY || call->inputs[AUXILIARY])
        return builder_fail(builder, "it must have both states and no auxiliary input");
    Value *forward = import_direction(builder, call, false),
          *backward = import_direction(builder, call, true);
    call->outputs[1] = backward;
    return call->options->merge_outputs ? build_concat(builder, VALUES(forward, backward), 2)
                                        : forward;
}

static Value *import_rnn(Builder *builder, const Call *call) {
    enum { X, INPUT_WEIGHTS, STATE_WEIGHTS, BIAS, STATE };
    int64_t activation = call->options->fused_activation_function;
    if (activation != FUSED_RELU && activation != FUSED_TANH)
        return builder_fail(builder, "only RELU and TANH are supported in it");
    Value **inputs = call->inputs,
          *hidden = build_state(builder, call, STATE, inputs[STATE_WEIGHTS], 0);
    Bytes name = {(const uint8_t *)(activation == FUSED_RELU ? "Relu" : "Tanh"), 4};
    Value **results = build_outputs(
        builder, "RNN",
        VALUES(build_time_first(builder, call, inputs[X]),
               build_with_direction(builder, inputs[INPUT_WEIGHTS]),
               build_with_direction(builder, inputs[STATE_WEIGHTS]),
               build_biases(builder, inputs[BIAS]), NULL, build_with_direction(builder, hidden)),
        ATTRIBUTES(attribute_int("hidden_size", hidden->type.shape.dims[1].constant),
                   {"activations", ATTRIBUTE_STRINGS, 1, .strings = &name}),
        2);
    store_state(builder, call, STATE, results[1]);
    return build_time_first(builder, call, build_squeeze(builder, results[0], 2));
}

const ImportRow recurrent_importers[] = {
    ROW(UNIDIRECTIONAL_SEQUENCE_LSTM, import_lstm, 1, IMPORT_ACTIVATES, .rank = 3),
    ROW(BIDIRECTIONAL_SEQUENCE_LSTM, import_bidirectional, 1, IMPORT_ACTIVATES, .rank = 3),
    ROW(LSTM, import_lstm, 1, IMPORT_ACTIVATES, .rank = 2),
    ROW(UNIDIRECTIONAL_SEQUENCE_RNN, import_rnn, 5, IMPORT_ACTIVATES, .rank = 3),
    ROW(RNN, import_rnn, 5, IMPORT_ACTIVATES, .rank = 2),
    {0},
};
