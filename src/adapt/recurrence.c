#include "adapt/primitives.h"

#include "ops/moving_parts.h"
#include "ops/recurrent.h"

#include <math.h>

/* One direction of a layer. All values belong to the graph around the step. */
typedef struct Pass {
    const Recurrent *layer;
    const GateActivation *activations;
    Value *weights;     /* [hidden, gates * hidden]; a GRU's stop short of the third gate */
    Value *new_weights; /* of that gate, as is the next */
    Value *new_bias;
    Value *peepholes[3];
    bool has_lengths;
    int state_count;
} Pass;

static Value *build_gate(Builder *builder, const Pass *pass, int which, Value *sum) {
    static const char *const formulas[] = {
        [GATE_SIGMOID] = "sigmoid(x)",
        [GATE_TANH] = "tanh(x)",
        [GATE_RELU] = "max(x, 0)",
        [GATE_AFFINE] = "y * x + z",
        [GATE_LEAKY_RELU] = "max(x, 0) + y * min(x, 0)",
        [GATE_THRESHOLDED_RELU] = "x * (y < x)",
        [GATE_SCALED_TANH] = "y * tanh(z * x)",
        [GATE_HARD_SIGMOID] = "min(max(y * x + z, 0), 1)",
        [GATE_ELU] = "max(x, 0) + y * (exp(min(x, 0)) - 1)",
        [GATE_SOFTSIGN] = "x / (1 + abs(x))",
        [GATE_SOFTPLUS] = "max(x, 0) + log(1 + exp(-abs(x)))",
    };
    const GateActivation *activation = &pass->activations[which];
    double clip = pass->layer->clip;
    if (which < 2 && isfinite(clip))
        sum =
            build_formula(builder, "min(max(x, y), z)", sum, build_number_like(builder, sum, -clip),
                          build_number_like(builder, sum, clip));
    return build_formula(builder, formulas[activation->function], sum,
                         build_number_like(builder, sum, activation->alpha),
                         build_number_like(builder, sum, activation->beta));
}

/* The columns of some gates. */
static Value *build_gates(Builder *builder, const Pass *pass, Value *value, int first, int count) {
    int64_t hidden = pass->layer->hidden.constant;
    return build_slice(builder, value, value_rank(value) - 1, first * hidden,
                       (first + count) * hidden);
}

static Value *build_affine(Builder *builder, Value *input, Value *weights, Value *addend) {
    return build_sum_if_given(builder, build(builder, "MatMul", VALUES(input, weights)), addend);
}

static void step_gru(Builder *builder, const Pass *pass, Value *projected, Value **states) {
    Value *hidden = states[0];
    Value *gates = build_gate(
        builder, pass, 0,
        build_affine(builder, hidden, pass->weights, build_gates(builder, pass, projected, 0, 2)));
    Value *reset = build_gates(builder, pass, gates, 1, 1);
    bool resets_last = pass->layer->linear_before_reset;
    Value *sum =
        build_affine(builder, resets_last ? hidden : build(builder, "Mul", VALUES(reset, hidden)),
                     pass->new_weights, pass->new_bias);
    sum = resets_last ? build(builder, "Mul", VALUES(reset, sum)) : sum;
    sum = build(builder, "Add", VALUES(sum, build_gates(builder, pass, projected, 2, 1)));
    states[0] =
        build_formula(builder, "(1 - x) * y + x * z", build_gates(builder, pass, gates, 0, 1),
                      build_gate(builder, pass, 1, sum), hidden);
}

static Value *build_peeping(Builder *builder, const Pass *pass, Value *sums, int gate,
                            Value *cell) {
    Value *sum = build_gates(builder, pass, sums, gate, 1);
    if (pass->peepholes[gate])
        sum = build_formula(builder, "x + y * z", sum, pass->peepholes[gate], cell);
    return build_gate(builder, pass, 0, sum);
}

static void step_lstm(Builder *builder, const Pass *pass, Value *projected, Value **states) {
    enum { INPUT, OUTPUT, FORGET, CELL };
    Value *sums = build_affine(builder, states[0], pass->weights, projected);
    Value *input = build_peeping(builder, pass, sums, INPUT, states[1]);
    Value *forget = pass->layer->input_forget
                        ? build_formula(builder, "1 - x", input, NULL, NULL)
                        : build_peeping(builder, pass, sums, FORGET, states[1]);
    Value *news = build_gate(builder, pass, 1, build_gates(builder, pass, sums, CELL, 1));
    states[1] = build_formula(builder, "x * y + z", forget, states[1],
                              build(builder, "Mul", VALUES(input, news)));
    states[0] = build(builder, "Mul",
                      VALUES(build_peeping(builder, pass, sums, OUTPUT, states[1]),
                             build_gate(builder, pass, 2, states[1])));
}

/* From the states and the projected input, to the next states and the output. With lengths, a last
 * column of the input says whether the row's sequence goes on; if not, it keeps its states and
 * gives zeros. */
static void build_step(Builder *builder, const Pass *pass, Value *const *inputs, Value **outputs) {
    int count = pass->state_count;
    Value *projected =
        pass->has_lengths ? build_slice(builder, inputs[count], 1, 0, -1) : inputs[count];
    for (int i = 0; i < count; i++)
        outputs[i] = inputs[i];
    if (pass->layer->cell == CELL_LSTM)
        step_lstm(builder, pass, projected, outputs);
    else if (pass->layer->cell == CELL_GRU)
        step_gru(builder, pass, projected, outputs);
    else
        outputs[0] = build_gate(builder, pass, 0,
                                build_affine(builder, inputs[0], pass->weights, projected));
    outputs[count] = outputs[0];
    if (!pass->has_lengths)
        return;
    Value *is_live =
        build_cast(builder, build_slice(builder, inputs[count], 1, -1, INT64_MAX), ELEMENT_BOOL);
    for (int i = 0; i <= count; i++)
        outputs[i] =
            build(builder, "Where",
                  VALUES(is_live, outputs[i],
                         i < count ? inputs[i] : build_number_like(builder, inputs[0], 0)));
}

static Value *build_item(Builder *builder, Value *value, int axis, int position) {
    Value *slice = build_slice(builder, value, axis, position, position + 1);
    return build_squeeze(builder, slice, 1U << axis);
}

/* Stores the last states and the outputs of all steps. A single step needs no Scan. */
static void build_steps(Builder *builder, const Pass *pass, Value **inputs, int64_t is_backward,
                        Value **outputs) {
    int last = pass->state_count;
    if (dim_is(pass->layer->steps, 1)) {
        inputs[last] = build_item(builder, inputs[last], 0, 0);
        build_step(builder, pass, inputs, outputs);
        outputs[last] = build_unsqueeze(builder, outputs[last], 1);
        return;
    }
    Builder body = {graph_create(builder->graph->model, "step"), .error = builder->error};
    for (int i = 0; i <= last; i++) {
        Shape shape = shape_reduce(&inputs[i]->type.shape, i == last, false);
        graph_add_input(body.graph, NULL, type_tensor(inputs[i]->type.element, &shape));
    }
    build_step(&body, pass, body.graph->inputs.items, outputs);
    if (builder->error->failed)
        return;
    for (int i = 0; i <= last; i++)
        graph_add_output(body.graph, (Port){.type = outputs[i]->type}, outputs[i]);
    Value **results = build_outputs(
        builder, "Scan", (Values){inputs, last + 1},
        ATTRIBUTES(attribute_graph("body", body.graph), attribute_int("num_scan_inputs", 1),
                   attribute_ints("scan_input_directions", &is_backward, 1),
                   attribute_ints("scan_output_directions", &is_backward, 1)),
        last + 1);
    for (int i = 0; i <= last; i++)
        outputs[i] = results[i];
}

/* Fills in the weights, and returns what is added to the product of the input. */
static Value *read_weights(Builder *builder, const Node *node, int direction, Pass *pass) {
    int gates = pass->layer->gates;
    bool is_gru = pass->layer->cell == CELL_GRU;
    Value *weights = build_matrix_transpose(
        builder, build_item(builder, node_input(node, RECURRENT_R), 0, direction));
    pass->weights = is_gru ? build_gates(builder, pass, weights, 0, 2) : weights;
    pass->new_weights = is_gru ? build_gates(builder, pass, weights, 2, 1) : NULL;
    for (int gate = 0; gate < 3 && node_input(node, RECURRENT_PEEPHOLES); gate++)
        pass->peepholes[gate] = build_gates(
            builder, pass, build_item(builder, node_input(node, RECURRENT_PEEPHOLES), 0, direction),
            gate, 1);
    if (!node_input(node, RECURRENT_BIAS))
        return NULL;
    Value *biases = build_item(builder, node_input(node, RECURRENT_BIAS), 0, direction);
    int shared = gates - is_gru;
    Value *sum = build(builder, "Add",
                       VALUES(build_gates(builder, pass, biases, 0, shared),
                              build_gates(builder, pass, biases, gates, shared)));
    if (!is_gru)
        return sum;
    pass->new_bias = build_gates(builder, pass, biases, 2 * gates - 1, 1);
    return build_concat(builder, VALUES(sum, build_gates(builder, pass, biases, 2, 1)), 0);
}

static Value **build_pass(Builder *builder, const Node *node, const Recurrent *layer, Value *input,
                          int direction) {
    Value *lengths = node_input(node, RECURRENT_LENGTHS);
    Pass pass = {layer, layer->activations[direction], .has_lengths = lengths,
                 .state_count = 1 + (layer->cell == CELL_LSTM)};
    Value *bias = read_weights(builder, node, direction, &pass);
    Value *inputs[3] = {0};
    for (int i = 0; i < pass.state_count; i++)
        inputs[i] = node_input(node, RECURRENT_HIDDEN + i)
                        ? build_item(builder, node_input(node, RECURRENT_HIDDEN + i),
                                     layer->batch_first, direction)
                        : build_zeros(builder, input->type.element,
                                      VALUES(build_sizes(builder, input, 1, 2),
                                             build_vector_of(builder, layer->hidden.constant)));
    Value *weights = build_matrix_transpose(
        builder, build_item(builder, node_input(node, RECURRENT_W), 0, direction));
    inputs[pass.state_count] = build_affine(builder, input, weights, bias);
    if (lengths) {
        lengths = build_unsqueeze(builder, build_cast(builder, lengths, ELEMENT_INT64), 2);
        Value *times =
            build_unsqueeze(builder, build_positions(builder, input, 0), axes_between(1, 3));
        Value *is_live = build_cast(builder, build(builder, "Less", VALUES(times, lengths)),
                                    input->type.element);
        inputs[pass.state_count] =
            build_concat(builder, VALUES(inputs[pass.state_count], is_live), 2);
    }
    Value **outputs = ARENA_ARRAY(builder_arena(builder), Value *, pass.state_count + 1);
    build_steps(builder, &pass, inputs, layer->backward[direction], outputs);
    for (int i = 0; i < pass.state_count && lengths; i++)
        outputs[i] = build_formula(builder, "x * (0 < y)", outputs[i],
                                   build_cast(builder, lengths, input->type.element), NULL);
    return outputs;
}

bool lower_recurrent(Builder *builder, const Node *node, Value **outputs) {
    Recurrent layer;
    if (!node_has_flag(node, OPERATOR_RECURS) || !node_inputs_are_ranked(node) ||
        !recurrent_read(node, &layer, NULL) || !dim_is_constant(layer.hidden))
        return false;
    Value *input = node_input(node, RECURRENT_X);
    input = layer.batch_first ? build_transpose(builder, input, INTEGERS(1, 0, 2)) : input;
    Value **passes[2] = {0};
    for (int direction = 0; direction < layer.directions; direction++)
        passes[direction] = build_pass(builder, node, &layer, input, direction);
    for (int output = 0; output < node->output_count; output++) {
        int port = output ? output - 1 : 1 + (layer.cell == CELL_LSTM);
        int axis = output ? layer.batch_first : 1;
        Value *parts[2];
        for (int direction = 0; direction < layer.directions; direction++)
            parts[direction] = build_unsqueeze(builder, passes[direction][port], 1U << axis);
        outputs[output] = build_concat(builder, (Values){parts, layer.directions}, axis);
        if (!output && layer.batch_first)
            outputs[0] = build_transpose(builder, outputs[0], INTEGERS(2, 0, 1, 3));
    }
    return true;
}
