/* LinearAttention: each head keeps a matrix that decays, takes in key times value, and is read by
 * the query. */
#include "graph/evaluation.h"
#include "ops/operands.h"

#include <math.h>
#include <string.h>

enum { QUERY, KEY, VALUE, PAST, DECAY, BETA };

typedef struct HeadCounts {
    int64_t query, key, state, output;
} HeadCounts;

static HeadCounts head_counts(const Node *node) {
    HeadCounts heads = {node_int(node, "q_num_heads"), node_int(node, "kv_num_heads"),
                        node_int(node, "v_num_heads"), 0};
    heads.state = heads.state ? heads.state : heads.key;
    heads.output = integer_max(heads.query, heads.state);
    return heads;
}

static bool infer_either_width(Inference *inference, int input, Dim one, Dim other) {
    if (!node_input(inference->node, input))
        return true;
    Dim width = node_input_shape(inference->node, input)->dims[2];
    return dim_compare_equal(width, one) != TRUTH_NO ||
           infer_same(inference, &width, other, "the last size of an input does not fit its heads");
}

static bool infer_sequences(Inference *inference, const Node *node, Shape *shape) {
    const char *rule = node_string(node, "update_rule");
    if (!strstr(rule, "gated") != !node_input(node, DECAY) ||
        !strstr(rule, "delta") != !node_input(node, BETA))
        return infer_fail(inference, "the decay and beta inputs do not suit the rule %s", rule);
    for (int input = QUERY; input <= BETA; input++) {
        if (input == PAST || !node_input(node, input))
            continue;
        if (!infer_rank(inference, input, 3, 3) ||
            !infer_same(inference, &shape->dims[0], node_input_shape(node, input)->dims[0],
                        "the batch sizes differ") ||
            !infer_same(inference, &shape->dims[1], node_input_shape(node, input)->dims[1],
                        "the lengths differ"))
            return false;
    }
    return true;
}

static bool infer_linear_attention(Inference *inference, const Node *node) {
    HeadCounts heads = head_counts(node);
    if (heads.query < 1 || heads.key < 1 || heads.state < 1 || heads.output % heads.key ||
        (heads.query != heads.key && heads.state != heads.key) || heads.query < heads.key ||
        heads.state < heads.key)
        return infer_fail(inference, "the numbers of heads do not form groups");
    Shape shape = *node_input_shape(node, QUERY);
    if (!infer_sequences(inference, node, &shape))
        return false;
    Dim key_size = dim_floor_divide(node_input_shape(node, KEY)->dims[2], dim_of(heads.key));
    Dim value_size = dim_floor_divide(node_input_shape(node, VALUE)->dims[2], dim_of(heads.state));
    Dim widths[] = {dim_scale(key_size, heads.query), dim_scale(key_size, heads.key),
                    dim_scale(value_size, heads.state)};
    for (int input = QUERY; input <= VALUE; input++)
        if (!infer_either_width(inference, input, widths[input], widths[input]))
            return false;
    Shape state = {4, {shape.dims[0], dim_of(heads.state), key_size, value_size}};
    Shape states = {5, {shape.dims[0], shape.dims[1], dim_of(heads.state), key_size, value_size}};
    shape.dims[2] = dim_scale(value_size, heads.output);
    ElementType kept = node_element(node, node_input(node, PAST) ? PAST : QUERY);
    return infer_either_width(inference, DECAY, state.dims[1], dim_scale(key_size, heads.state)) &&
           infer_either_width(inference, BETA, dim_of(1), state.dims[1]) &&
           infer_rank(inference, PAST, 4, 4) && infer_count(inference, PAST, shape_count(&state)) &&
           infer_output(inference, 0, node_element(node, QUERY), &shape) &&
           infer_output(inference, 1, kept, &state) && infer_output(inference, 2, kept, &states);
}

typedef struct Recurrence {
    const Node *node;
    HeadCounts heads;
    int64_t key_size, value_size;
    double scale;
    double *state;          /* [key_size, value_size] */
    double *probe, *update; /* of key_size, and of value_size */
} Recurrence;

/* Loads one head's part of an input at a token. */
static void load_head(const Recurrence *recurrence, int input, int64_t token, int64_t head,
                      int64_t count, double *numbers) {
    const Tensor *tensor = node_tensor(recurrence->node, input);
    tensor_load_reals(tensor, token * tensor->dims[2] + head * count, 1, count, numbers);
}

/* update = factor * probe' * state */
static void read_state(const Recurrence *recurrence, double factor) {
    for (int64_t column = 0; column < recurrence->value_size; column++) {
        double total = 0;
        for (int64_t row = 0; row < recurrence->key_size; row++)
            total +=
                recurrence->probe[row] * recurrence->state[row * recurrence->value_size + column];
        recurrence->update[column] = factor * total;
    }
}

static void advance_state(const Recurrence *recurrence, int64_t token, int64_t head) {
    const Tensor *decay = node_tensor(recurrence->node, DECAY),
                 *beta = node_tensor(recurrence->node, BETA);
    const Tensor *values = node_tensor(recurrence->node, VALUE);
    int64_t rows = recurrence->key_size, columns = recurrence->value_size,
            heads = recurrence->heads.state;
    for (int64_t row = 0; decay && row < rows; row++) {
        int64_t position = decay->dims[2] == heads ? head : head * rows + row;
        double factor = exp(tensor_real(decay, token * decay->dims[2] + position));
        for (int64_t column = 0; column < columns; column++)
            recurrence->state[row * columns + column] *= factor;
    }
    load_head(recurrence, KEY, token, head / (heads / recurrence->heads.key), rows,
              recurrence->probe);
    double rate = beta ? tensor_real(beta, token * beta->dims[2] + head % beta->dims[2]) : 1;
    if (beta)
        read_state(recurrence, 1);
    for (int64_t column = 0; column < columns; column++) {
        double value = tensor_real(values, (token * heads + head) * columns + column);
        recurrence->update[column] = rate * (value - (beta ? recurrence->update[column] : 0));
    }
    for (int64_t row = 0; row < rows; row++)
        for (int64_t column = 0; column < columns; column++)
            recurrence->state[row * columns + column] +=
                recurrence->probe[row] * recurrence->update[column];
}

static void give_outputs(const Recurrence *recurrence, int64_t token, int64_t head, Tensor *y) {
    HeadCounts heads = recurrence->heads;
    int64_t readers = heads.output / heads.state;
    for (int64_t reader = head * readers; reader < (head + 1) * readers; reader++) {
        load_head(recurrence, QUERY, token, reader / (heads.output / heads.query),
                  recurrence->key_size, recurrence->probe);
        read_state(recurrence, recurrence->scale);
        tensor_store_reals(y, (token * heads.output + reader) * recurrence->value_size,
                           recurrence->value_size, recurrence->update);
    }
}

static bool evaluate_linear_attention(Evaluation *evaluation, const Node *node) {
    const Tensor *query = node_tensor(node, QUERY), *past = node_tensor(node, PAST);
    HeadCounts heads = head_counts(node);
    int64_t rows = query->dims[2] / heads.query,
            columns = node_tensor(node, VALUE)->dims[2] / heads.state;
    int64_t size = integer_multiply(rows, columns), length = query->dims[1];
    double scale = node_real(node, "scale");
    Recurrence recurrence = {node,
                             heads,
                             rows,
                             columns,
                             scale != 0 ? scale : 1 / sqrt((double)rows),
                             ARENA_ARRAY(evaluation->scratch, double, (size_t)size),
                             ARENA_ARRAY(evaluation->scratch, double, (size_t)rows),
                             ARENA_ARRAY(evaluation->scratch, double, (size_t)columns)};
    for (int64_t stream = 0; size && stream < query->dims[0] * heads.state; stream++) {
        int64_t batch = stream / heads.state, head = stream % heads.state;
        memset(recurrence.state, 0, (size_t)size * sizeof(double));
        if (past)
            tensor_load_reals(past, stream * size, 1, size, recurrence.state);
        for (int64_t token = batch * length; token < (batch + 1) * length; token++) {
            advance_state(&recurrence, token, head);
            give_outputs(&recurrence, token, head, evaluation->outputs[0]);
            if (node_gives(node, 2))
                tensor_store_reals(evaluation->outputs[2], (token * heads.state + head) * size,
                                   size, recurrence.state);
        }
        if (node_gives(node, 1))
            tensor_store_reals(evaluation->outputs[1], stream * size, size, recurrence.state);
    }
    return true;
}

static int oldest_linear_attention(const Node *node) {
    return node->output_count > 2 ? 29 : 0;
}

const Operator linear_attention_operators[] = {
    {"LinearAttention", .since = 27, .inputs = "TTTrtt", .classes = CLASS_REAL, .max_outputs = 3,
     .attributes = SPECS({"q_num_heads", .type = ATTRIBUTE_INT, .required = true},
                         {"kv_num_heads", .type = ATTRIBUTE_INT, .required = true},
                         {"v_num_heads", .type = ATTRIBUTE_INT, .since = 29},
                         {"update_rule", .type = ATTRIBUTE_STRING, .string = "gated_delta",
                          .choices = "linear|gated|delta|gated_delta"},
                         {"scale", .type = ATTRIBUTE_REAL},
                         {"chunk_size", .type = ATTRIBUTE_INT, .number = 64}),
     .infer = infer_linear_attention, .evaluate = evaluate_linear_attention,
     .oldest_opset = oldest_linear_attention},
    {0},
};
