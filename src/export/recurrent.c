/* A recurrent cell as a stage that repeats its steps for each point in time. */
#include "ops/recurrent.h"
#include "export/translate.h"
#include "ops/arithmetic_parts.h"

#include <math.h>

/* One direction of a layer. Each step makes a matrix with a row for each sequence of the batch. */
typedef struct Sweep {
    Translator *translator;
    Pool *pool;
    const Node *node;
    const Recurrent *layer;
    ElementType element;
    int direction;
    int64_t size;
    Dim time, sequence, unit;
    Array *hidden, *cell, *from_input, *from_hidden;
    Stage stage;
} Sweep;

static const Scalar *compute(const Sweep *sweep, const char *text, const Scalar *x, const Scalar *y,
                             const Scalar *z) {
    Formula formula;
    arithmetic_parse(&formula, text, NULL, sweep->pool->arena, &(Error){0});
    return scalar_of_formula(sweep->pool, &formula, sweep->element, (const Scalar *[]){x, y, z});
}

static const Scalar *number(const Sweep *sweep, double real) {
    return scalar_number(sweep->pool, sweep->element, real);
}

/* An omitted input is zero. */
static const Scalar *read_input(const Sweep *sweep, int input, Dim a, Dim b, Dim c) {
    const Value *value = node_input(sweep->node, input);
    return value ? translator_read(sweep->translator, value, (Dim[]){a, b, c}) : number(sweep, 0);
}

static const Scalar *element_at(const Sweep *sweep, Array *matrix, Dim column) {
    return scalar_load(sweep->pool, matrix, (Dim[]){sweep->sequence, column});
}

static Array *create_matrix(const Sweep *sweep, int gates) {
    Shape shape = {2, {sweep->layer->batch, dim_of(gates * sweep->size)}};
    return array_create(NULL, ARRAY_WORKING, sweep->element, &shape, sweep->pool->arena);
}

static Step *create_step(const Sweep *sweep, const char *part, const Shape *shape,
                         const Scalar *target, const Scalar *value) {
    const char *label = string_format(sweep->pool->arena, "%s %s: %s", sweep->node->op_type, part,
                                      sweep->node->name);
    return program_new_step(sweep->translator->program, label, shape, target, value);
}

static void add_step(Sweep *sweep, const char *part, Array *matrix, const Scalar *value) {
    const Scalar *target =
        element_at(sweep, matrix, dim_loop(sweep->pool->symbols, 1, matrix->shape.dims[1]));
    Step *step = create_step(sweep, part, &matrix->shape, target, value);
    LIST_PUSH(sweep->pool->arena, &sweep->stage.steps, step);
}

/* Some gates' weights, from gate `first` on, times `source`, or times the input if that is NULL. */
static Array *project(Sweep *sweep, Array *source, int first, int gates) {
    const Recurrent *layer = sweep->layer;
    Array *result = create_matrix(sweep, gates);
    Shape inner = {1, {source ? layer->hidden : layer->width}};
    Dim k = dim_loop(sweep->pool->symbols, FIRST_REDUCING, inner.dims[0]),
        direction = dim_of(sweep->direction);
    Dim row =
        dim_offset(dim_loop(sweep->pool->symbols, 1, result->shape.dims[1]), first * sweep->size);
    const Scalar *x = source ? element_at(sweep, source, k)
                      : layer->batch_first
                          ? read_input(sweep, RECURRENT_X, sweep->sequence, sweep->time, k)
                          : read_input(sweep, RECURRENT_X, sweep->time, sweep->sequence, k);
    const Scalar *weight = read_input(sweep, source ? RECURRENT_R : RECURRENT_W, direction, row, k);
    const Scalar *total =
        scalar_reduce(sweep->pool, FORMULA_ADD, compute(sweep, "x * y", x, weight, NULL),
                      scalar_integer(sweep->pool, ELEMENT_BOOL, 1), &inner);
    Dim entry = dim_offset(row, source ? layer->gates * sweep->size : 0);
    const Scalar *bias = read_input(sweep, RECURRENT_BIAS, direction, entry, entry);
    add_step(sweep, source ? "recurrence" : "input", result,
             compute(sweep, "x + y", total, bias, NULL));
    return result;
}

static const Scalar *activate(const Sweep *sweep, int which, const Scalar *x) {
    static const char *const formulas[] = {
        [GATE_SIGMOID] = "sigmoid(x)",
        [GATE_TANH] = "tanh(x)",
        [GATE_RELU] = "max(x, 0)",
        [GATE_AFFINE] = "y * x + z",
        [GATE_LEAKY_RELU] = "select(x < 0, y * x, x)",
        [GATE_THRESHOLDED_RELU] = "select(y < x, x, 0)",
        [GATE_SCALED_TANH] = "y * tanh(z * x)",
        [GATE_HARD_SIGMOID] = "min(max(y * x + z, 0), 1)",
        [GATE_ELU] = "select(x < 0, y * expm1(x), x)",
        [GATE_SOFTSIGN] = "x / (1 + abs(x))",
        [GATE_SOFTPLUS] = "max(x, 0) + log1p(exp(-abs(x)))",
    };
    const GateActivation *activation = &sweep->layer->activations[sweep->direction][which];
    return compute(sweep, formulas[activation->function], x, number(sweep, activation->alpha),
                   number(sweep, activation->beta));
}

static const Scalar *gate_part(const Sweep *sweep, Array *projection, int gate) {
    return element_at(sweep, projection, dim_offset(sweep->unit, gate * sweep->size));
}

static const Scalar *gate_with(const Sweep *sweep, int gate, int activation,
                               const Scalar *recurrent) {
    const Scalar *x =
        compute(sweep, "x + y", gate_part(sweep, sweep->from_input, gate), recurrent, NULL);
    if (isfinite(sweep->layer->clip))
        x = compute(sweep, "min(max(x, -y), y)", x, number(sweep, sweep->layer->clip), NULL);
    return activate(sweep, activation, x);
}

static const Scalar *plain_gate(const Sweep *sweep, int gate, int activation) {
    return gate_with(sweep, gate, activation, gate_part(sweep, sweep->from_hidden, gate));
}

static const Scalar *peeping_gate(const Sweep *sweep, int gate) {
    if (!node_input(sweep->node, RECURRENT_PEEPHOLES))
        return plain_gate(sweep, gate, 0);
    Dim entry = dim_offset(sweep->unit, gate * sweep->size);
    return gate_with(
        sweep, gate, 0,
        compute(sweep, "x + y * z", gate_part(sweep, sweep->from_hidden, gate),
                read_input(sweep, RECURRENT_PEEPHOLES, dim_of(sweep->direction), entry, entry),
                gate_part(sweep, sweep->cell, 0)));
}

/* `then` for the sequences that are longer than `time`. */
static const Scalar *if_running(const Sweep *sweep, Dim time, const Scalar *then,
                                const Scalar *otherwise) {
    if (!node_input(sweep->node, RECURRENT_LENGTHS))
        return then;
    Scalar now = {.kind = SCALAR_INDEX, ELEMENT_INT32, .dim_count = 1, .dims = {time}};
    const Scalar *length = read_input(sweep, RECURRENT_LENGTHS, sweep->sequence, time, time);
    return compute(sweep, "select(x, y, z)",
                   scalar_binary(sweep->pool, FORMULA_LESS, scalar_make(sweep->pool, &now), length),
                   then, otherwise);
}

static void update(Sweep *sweep, const char *part, Array *state, const Scalar *value) {
    add_step(sweep, part, state, if_running(sweep, sweep->time, value, gate_part(sweep, state, 0)));
}

static const Scalar *advance_gru(Sweep *sweep) {
    const Scalar *hidden = gate_part(sweep, sweep->hidden, 0), *reset = plain_gate(sweep, 1, 0),
                 *recalled;
    if (sweep->layer->linear_before_reset) {
        recalled = compute(sweep, "x * y", reset, gate_part(sweep, sweep->from_hidden, 2), NULL);
    } else {
        Array *remaining = create_matrix(sweep, 1);
        add_step(sweep, "reset", remaining, compute(sweep, "x * y", reset, hidden, NULL));
        recalled = gate_part(sweep, project(sweep, remaining, 2, 1), 0);
    }
    return compute(sweep, "(1 - x) * y + x * z", plain_gate(sweep, 0, 0),
                   gate_with(sweep, 2, 1, recalled), hidden);
}

static const Scalar *advance_lstm(Sweep *sweep) {
    const Scalar *cell = gate_part(sweep, sweep->cell, 0), *input = peeping_gate(sweep, 0);
    const Scalar *forget = sweep->layer->input_forget ? compute(sweep, "1 - x", input, NULL, NULL)
                                                      : peeping_gate(sweep, 2);
    const Scalar *added = compute(sweep, "x * y", input, plain_gate(sweep, 3, 1), NULL);
    update(sweep, "cell", sweep->cell, compute(sweep, "x * y + z", forget, cell, added));
    return compute(sweep, "x * y", peeping_gate(sweep, 1), activate(sweep, 2, cell), NULL);
}

/* The index into an initial or final state. */
static void state_index(const Sweep *sweep, Dim *index) {
    index[sweep->layer->batch_first] = dim_of(sweep->direction);
    index[!sweep->layer->batch_first] = sweep->sequence;
    index[2] = sweep->unit;
}

static Array *start_state(const Sweep *sweep, int input) {
    Array *state = create_matrix(sweep, 1);
    Dim index[3];
    state_index(sweep, index);
    program_add_step(sweep->translator->program,
                     create_step(sweep, "start", &state->shape, gate_part(sweep, state, 0),
                                 read_input(sweep, input, index[0], index[1], index[2])));
    return state;
}

/* The step that writes a state to an output, or NULL if nothing reads that. */
static Step *give_state(const Sweep *sweep, int output, Array *state, const Dim *index, Dim time) {
    const Node *node = sweep->node;
    if (output >= node->output_count || !node->outputs[output]->uses)
        return NULL;
    Array *result = translator_open(sweep->translator, node->outputs[output]);
    return create_step(sweep, "output", &state->shape, scalar_load(sweep->pool, result, index),
                       if_running(sweep, time, gate_part(sweep, state, 0), number(sweep, 0)));
}

static void add_sweep(Sweep *sweep) {
    const Recurrent *layer = sweep->layer;
    Program *program = sweep->translator->program;
    sweep->hidden = start_state(sweep, RECURRENT_HIDDEN);
    sweep->cell = layer->cell == CELL_LSTM ? start_state(sweep, RECURRENT_CELL) : NULL;
    sweep->from_input = project(sweep, NULL, 0, layer->gates);
    bool resets_first = layer->cell == CELL_GRU && !layer->linear_before_reset;
    sweep->from_hidden = project(sweep, sweep->hidden, 0, layer->gates - resets_first);
    update(sweep, "state", sweep->hidden,
           layer->cell == CELL_LSTM  ? advance_lstm(sweep)
           : layer->cell == CELL_GRU ? advance_gru(sweep)
                                     : plain_gate(sweep, 0, 0));
    Dim direction = dim_of(sweep->direction),
        index[4] = {sweep->time, direction, sweep->sequence, sweep->unit};
    Dim by_sequence[4] = {sweep->sequence, sweep->time, direction, sweep->unit};
    Step *step =
        give_state(sweep, 0, sweep->hidden, layer->batch_first ? by_sequence : index, sweep->time);
    if (step)
        LIST_PUSH(sweep->pool->arena, &sweep->stage.steps, step);
    sweep->stage.repeats = layer->steps.constant;
    if (sweep->stage.repeats && layer->batch.constant)
        LIST_PUSH(sweep->pool->arena, &program->stages, sweep->stage);
    state_index(sweep, index);
    for (int output = 1; output <= 2; output++)
        if ((step = give_state(sweep, output, output == 1 ? sweep->hidden : sweep->cell, index,
                               dim_of(0))))
            program_add_step(program, step);
}

void translator_add_recurrent(Translator *translator, const Node *node) {
    Recurrent layer;
    recurrent_read(node, &layer, NULL);
    Pool *pool = translator->pool;
    Dim line = translator->program->line;
    for (int direction = 0; direction < layer.directions; direction++) {
        Sweep sweep = {translator,
                       pool,
                       node,
                       &layer,
                       node_element(node, RECURRENT_X),
                       direction,
                       layer.hidden.constant,
                       .time = layer.backward[direction]
                                   ? dim_subtract(dim_offset(layer.steps, -1), line)
                                   : line,
                       .sequence = dim_loop(pool->symbols, 0, layer.batch),
                       .unit = dim_loop(pool->symbols, 1, layer.hidden)};
        add_sweep(&sweep);
    }
}
