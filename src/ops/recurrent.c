/* RNN, GRU and LSTM: one recurrence, with three cells. */
#include "ops/recurrent.h"

#include "ops/element_opsets.h"
#include "ops/evaluation_parts.h"
#include "ops/inference_parts.h"

#include <string.h>
#include <strings.h>

static const struct {
    const char *name;
    int parameters; /* how many of alpha and beta it takes */
    double alpha, beta;
} gate_functions[] = {
    [GATE_SIGMOID] = {"Sigmoid", 0, 0, 0},
    [GATE_TANH] = {"Tanh", 0, 0, 0},
    [GATE_RELU] = {"Relu", 0, 0, 0},
    [GATE_AFFINE] = {"Affine", 2, 1, 0},
    [GATE_LEAKY_RELU] = {"LeakyRelu", 1, 0.01, 0},
    [GATE_THRESHOLDED_RELU] = {"ThresholdedRelu", 1, 1, 0},
    [GATE_SCALED_TANH] = {"ScaledTanh", 2, 1, 1},
    [GATE_HARD_SIGMOID] = {"HardSigmoid", 2, 0.2, 0.5},
    [GATE_ELU] = {"Elu", 1, 1, 0},
    [GATE_SOFTSIGN] = {"Softsign", 0, 0, 0},
    [GATE_SOFTPLUS] = {"Softplus", 0, 0, 0},
};

static double gate_activate(const GateActivation *activation, double x) {
    double alpha = activation->alpha, beta = activation->beta;
    switch (activation->function) {
    case GATE_SIGMOID:
        return 1 / (1 + exp(-x));
    case GATE_TANH:
        return tanh(x);
    case GATE_RELU:
        return x < 0 ? 0 : x;
    case GATE_AFFINE:
        return alpha * x + beta;
    case GATE_LEAKY_RELU:
        return x < 0 ? alpha * x : x;
    case GATE_THRESHOLDED_RELU:
        return x > alpha ? x : 0;
    case GATE_SCALED_TANH:
        return alpha * tanh(beta * x);
    case GATE_HARD_SIGMOID:
        return fmin(fmax(alpha * x + beta, 0), 1);
    case GATE_ELU:
        return x < 0 ? alpha * expm1(x) : x;
    case GATE_SOFTSIGN:
        return x / (1 + fabs(x));
    case GATE_SOFTPLUS:
        return fmax(x, 0) + log1p(exp(-fabs(x)));
    }
    return x;
}

typedef struct CellKind {
    Cell cell;
    int gates, activation_count;
    GateFunction defaults[3];
} CellKind;

static int find_gate_function(Bytes name) {
    for (int i = 0; i < COUNT_OF(gate_functions); i++)
        if (strcasecmp((const char *)name.data, gate_functions[i].name) == 0)
            return i;
    return -1;
}

/* The alphas and betas are used up, in order, by the functions that take one. */
static bool read_activations(const Node *node, Recurrent *recurrent, Error *error) {
    const CellKind *kind = node->op->data;
    Attribute names = node_value(node, "activations");
    Attribute alphas = node_value(node, "activation_alpha");
    Attribute betas = node_value(node, "activation_beta");
    int count = kind->activation_count * recurrent->directions;
    if (names.count && names.count < count)
        return error_set(error, "needs %d activations, not %d", count, names.count);
    for (int i = 0, alpha = 0, beta = 0; i < count; i++) {
        int place = i % kind->activation_count;
        int found = names.count ? find_gate_function(names.strings[i]) : (int)kind->defaults[place];
        if (found < 0)
            return error_set(error, "activation %d is not one that the standard names", i);
        GateActivation *activation = &recurrent->activations[i / kind->activation_count][place];
        *activation =
            (GateActivation){found, gate_functions[found].alpha, gate_functions[found].beta};
        if (gate_functions[found].parameters >= 1 && alpha < alphas.count)
            activation->alpha = alphas.reals[alpha++];
        if (gate_functions[found].parameters == 2 && beta < betas.count)
            activation->beta = betas.reals[beta++];
    }
    return true;
}

bool recurrent_read(const Node *node, Recurrent *recurrent, Error *error) {
    const CellKind *kind = node->op->data;
    bool batch_first = node_int(node, "layout") != 0;
    *recurrent = (Recurrent){
        .cell = kind->cell,
        .gates = kind->gates,
        .directions = node_string_is(node, "direction", "bidirectional") ? 2 : 1,
        .backward = {node_string_is(node, "direction", "reverse"), true},
        .clip = node_real(node, "clip"),
        .batch_first = batch_first,
        .linear_before_reset = kind->cell == CELL_GRU && node_int(node, "linear_before_reset"),
        .input_forget = kind->cell == CELL_LSTM && node_int(node, "input_forget"),
        .steps = input_dim(node, RECURRENT_X, batch_first),
        .batch = input_dim(node, RECURRENT_X, !batch_first),
        .width = input_dim(node, RECURRENT_X, 2),
        .hidden = node_int(node, "hidden_size") > 0 ? dim_of(node_int(node, "hidden_size"))
                                                    : input_dim(node, RECURRENT_R, 2),
    };
    return read_activations(node, recurrent, error);
}

static bool recurrent_infer(Inference *inference, const Node *node) {
    Recurrent layer;
    if (!infer_rank(inference, RECURRENT_X, 3, 3) || !infer_rank(inference, RECURRENT_W, 3, 3) ||
        !infer_rank(inference, RECURRENT_R, 3, 3) ||
        !recurrent_read(node, &layer, inference->error))
        return false;
    Dim directions = dim_of(layer.directions), batch = layer.batch, hidden = layer.hidden;
    Dim rows = dim_scale(hidden, layer.gates);
    Shape state =
        layer.batch_first ? *SHAPE(batch, directions, hidden) : *SHAPE(directions, batch, hidden);
    Shape all = layer.batch_first ? *SHAPE(batch, layer.steps, directions, hidden)
                                  : *SHAPE(layer.steps, directions, batch, hidden);
    ElementType element = node_element(node, RECURRENT_X);
    return infer_input_shape(inference, RECURRENT_W, SHAPE(directions, rows, layer.width), "W") &&
           infer_input_shape(inference, RECURRENT_R, SHAPE(directions, rows, hidden), "R") &&
           infer_input_shape(inference, RECURRENT_BIAS, SHAPE(directions, dim_scale(rows, 2)),
                             "B") &&
           infer_input_shape(inference, RECURRENT_LENGTHS, SHAPE(batch), "sequence_lens") &&
           infer_input_shape(inference, RECURRENT_HIDDEN, &state, "initial_h") &&
           infer_input_shape(inference, RECURRENT_CELL, &state, "initial_c") &&
           infer_input_shape(inference, RECURRENT_PEEPHOLES,
                             SHAPE(directions, dim_scale(hidden, 3)), "P") &&
           infer_output(inference, 0, element, &all) &&
           infer_output(inference, 1, element, &state) &&
           infer_output(inference, 2, element, &state);
}

/* A step's output needs the steps that its direction has passed, of its own sequence. */
static bool recurrent_index(const Node *node, int output, IndexMap *map) {
    Recurrent layer;
    recurrent_read(node, &layer, NULL);
    int first = layer.batch_first, has_time = output == 0;
    Dim batch = index_map_variable(map, first ? 0 : 1 + has_time);
    Dim direction = index_map_variable(map, first + has_time);
    Dim step = index_map_add_loop(map, LOOP_WHOLE, layer.steps);
    Dim feature = index_map_add_loop(map, LOOP_WHOLE, layer.width);
    for (int d = 0; d < layer.directions; d++) {
        Access *x = index_map_add_access(map, RECURRENT_X, node_input_shape(node, RECURRENT_X));
        x->index[first] = step;
        x->index[!first] = batch;
        x->index[2] = feature;
        access_require(map, x, dim_offset(direction, -d), dim_of(1));
        if (has_time) {
            Dim ahead = dim_subtract(step, index_map_variable(map, first));
            access_require(map, x, dim_scale(ahead, layer.backward[d] ? 1 : -1), layer.steps);
        }
    }
    for (int input = RECURRENT_W; input < node->input_count; input++) {
        if (!node_input(node, input))
            continue;
        const Shape *shape = node_input_shape(node, input);
        Access *access = index_map_add_access(map, input, shape);
        bool is_state = input == RECURRENT_HIDDEN || input == RECURRENT_CELL;
        access->index[is_state && first] = input == RECURRENT_LENGTHS ? batch : direction;
        if (is_state)
            access->index[!first] = batch;
        for (int axis = 1 + is_state; axis < shape->rank; axis++)
            access->index[axis] = index_map_add_loop(map, LOOP_WHOLE, shape->dims[axis]);
    }
    return true;
}

/* One direction's weights, and one sequence's state. */
typedef struct Pass {
    const Recurrent *layer;
    int direction;
    int64_t size, width;
    double *w, *r, *bias, *peepholes;
    double *x, *hidden, *cell;
    double *from_input, *from_hidden, *reset; /* scratch */
} Pass;

static void project(const double *matrix, const double *vector, const double *bias, int64_t rows,
                    int64_t columns, double *result) {
    for (int64_t row = 0; row < rows; row++) {
        double total = bias[row];
        for (int64_t column = 0; column < columns; column++)
            total += matrix[row * columns + column] * vector[column];
        result[row] = total;
    }
}

static double gate(const Pass *pass, int number, int64_t unit, int activation, double extra) {
    int64_t row = number * pass->size + unit;
    double x = pass->from_input[row] + pass->from_hidden[row] + extra, clip = pass->layer->clip;
    return gate_activate(&pass->layer->activations[pass->direction][activation], x > clip    ? clip
                                                                                 : x < -clip ? -clip
                                                                                             : x);
}

static void step_gru(Pass *pass) {
    int64_t size = pass->size;
    double *candidate = pass->from_hidden + 2 * size;
    if (pass->layer->linear_before_reset) {
        for (int64_t unit = 0; unit < size; unit++)
            candidate[unit] *= gate(pass, 1, unit, 0, 0);
    } else {
        for (int64_t unit = 0; unit < size; unit++)
            pass->reset[unit] = gate(pass, 1, unit, 0, 0) * pass->hidden[unit];
        project(pass->r + 2 * size * size, pass->reset, pass->bias + 5 * size, size, size,
                candidate);
    }
    for (int64_t unit = 0; unit < size; unit++) {
        double update = gate(pass, 0, unit, 0, 0);
        pass->hidden[unit] = (1 - update) * gate(pass, 2, unit, 1, 0) + update * pass->hidden[unit];
    }
}

static void step_lstm(Pass *pass) {
    for (int64_t unit = 0; unit < pass->size; unit++) {
        const double *peephole = pass->peepholes + unit;
        double cell = pass->cell[unit];
        double input = gate(pass, 0, unit, 0, peephole[0] * cell);
        double forget = pass->layer->input_forget
                            ? 1 - input
                            : gate(pass, 2, unit, 0, peephole[2 * pass->size] * cell);
        cell = forget * cell + input * gate(pass, 3, unit, 1, 0);
        pass->cell[unit] = cell;
        pass->hidden[unit] = gate(pass, 1, unit, 0, peephole[pass->size] * cell) *
                             gate_activate(&pass->layer->activations[pass->direction][2], cell);
    }
}

static void step(Pass *pass) {
    int64_t rows = pass->layer->gates * pass->size;
    project(pass->w, pass->x, pass->bias, rows, pass->width, pass->from_input);
    project(pass->r, pass->hidden, pass->bias + rows, rows, pass->size, pass->from_hidden);
    if (pass->layer->cell == CELL_LSTM)
        step_lstm(pass);
    else if (pass->layer->cell == CELL_GRU)
        step_gru(pass);
    else
        for (int64_t unit = 0; unit < pass->size; unit++)
            pass->hidden[unit] = gate(pass, 0, unit, 0, 0);
}

/* Row `row` of an input seen as rows of `count`; zeros if the input is omitted. */
static void load_row(const Node *node, int input, int64_t row, int64_t count, double *reals) {
    if (node_tensor(node, input))
        tensor_load_reals(node_tensor(node, input), row * count, 1, count, reals);
    else
        memset(reals, 0, count * sizeof *reals);
}

static bool run_sequence(Evaluation *evaluation, const Node *node, Pass *pass, int64_t sequence) {
    const Recurrent *layer = pass->layer;
    int64_t steps = layer->steps.constant, batch = layer->batch.constant, size = pass->size;
    const Tensor *lengths = node_tensor(node, RECURRENT_LENGTHS);
    int64_t length = lengths ? tensor_integer(lengths, sequence) : steps;
    if (length < 0 || length > steps)
        return evaluation_fail(evaluation, "sequence length %lld is outside [0, %lld]",
                               (long long)length, (long long)steps);
    int64_t state = layer->batch_first ? sequence * layer->directions + pass->direction
                                       : pass->direction * batch + sequence;
    load_row(node, RECURRENT_HIDDEN, state, size, pass->hidden);
    load_row(node, RECURRENT_CELL, state, size, pass->cell);
    for (int64_t i = 0; i < length; i++) {
        int64_t time = layer->backward[pass->direction] ? length - 1 - i : i;
        int64_t row = layer->batch_first ? sequence * steps + time : time * batch + sequence;
        load_row(node, RECURRENT_X, row, pass->width, pass->x);
        step(pass);
        row = layer->batch_first ? row * layer->directions + pass->direction
                                 : time * layer->directions * batch + state;
        if (evaluation_output(evaluation, node, 0))
            tensor_store_reals(evaluation->outputs[0], row * size, size, pass->hidden);
    }
    for (int output = 1; length && output < node->output_count; output++)
        tensor_store_reals(evaluation->outputs[output], state * size, size,
                           output == 1 ? pass->hidden : pass->cell);
    return true;
}

static bool recurrent_evaluate(Evaluation *evaluation, const Node *node) {
    Recurrent layer;
    recurrent_read(node, &layer, NULL);
    int64_t size = layer.hidden.constant, width = layer.width.constant, rows = layer.gates * size;
    Arena *arena = evaluation->scratch;
    Pass pass = {.layer = &layer,
                 .size = size,
                 .width = width,
                 .w = ARENA_ARRAY(arena, double, rows *width),
                 .r = ARENA_ARRAY(arena, double, rows *size),
                 .bias = ARENA_ARRAY(arena, double, 2 * rows),
                 .peepholes = ARENA_ARRAY(arena, double, 3 * size),
                 .x = ARENA_ARRAY(arena, double, width),
                 .hidden = ARENA_ARRAY(arena, double, size),
                 .cell = ARENA_ARRAY(arena, double, size),
                 .from_input = ARENA_ARRAY(arena, double, rows),
                 .from_hidden = ARENA_ARRAY(arena, double, rows),
                 .reset = ARENA_ARRAY(arena, double, size)};
    for (; pass.direction < layer.directions; pass.direction++) {
        load_row(node, RECURRENT_W, pass.direction, rows * width, pass.w);
        load_row(node, RECURRENT_R, pass.direction, rows * size, pass.r);
        load_row(node, RECURRENT_BIAS, pass.direction, 2 * rows, pass.bias);
        load_row(node, RECURRENT_PEEPHOLES, pass.direction, 3 * size, pass.peepholes);
        for (int64_t sequence = 0; sequence < layer.batch.constant; sequence++)
            if (!run_sequence(evaluation, node, &pass, sequence))
                return false;
    }
    return true;
}

#define RECURRENT_HOOKS                                                                            \
    .since = 7, .flags = OPERATOR_RECURS, .classes = CLASS_REAL, .infer = recurrent_infer,         \
    .index = recurrent_index, .evaluate = recurrent_evaluate, .oldest_opset = bfloat16_since_22

const Operator recurrent_operators[] = {
    {.name = "RNN",
     .inputs = "TTTtit",
     .max_outputs = 2,
     .attributes = SPECS(RECURRENT_SPECS),
     .data = &(const CellKind){CELL_RNN, 1, 1, {GATE_TANH}},
     RECURRENT_HOOKS},
    {.name = "GRU",
     .inputs = "TTTtit",
     .max_outputs = 2,
     .attributes = SPECS(RECURRENT_SPECS, {"linear_before_reset", .type = ATTRIBUTE_INT}),
     .data = &(const CellKind){CELL_GRU, 3, 2, {GATE_SIGMOID, GATE_TANH}},
     RECURRENT_HOOKS},
    {.name = "LSTM",
     .inputs = "TTTtittt",
     .max_outputs = 3,
     .attributes = SPECS(RECURRENT_SPECS, {"input_forget", .type = ATTRIBUTE_INT}),
     .data = &(const CellKind){CELL_LSTM, 4, 3, {GATE_SIGMOID, GATE_TANH, GATE_TANH}},
     RECURRENT_HOOKS},
    {0},
};
