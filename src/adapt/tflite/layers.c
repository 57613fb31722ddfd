/* Layers that are spelled for the layout that TFLite's convolutions have, or as a Scan. */
#include "adapt/tflite/respell.h"

#include <math.h>

/* The mean of each group as [N, groups, 1], from the means of its channels. */
static Value *build_group_means(Builder *builder, Value *x, Value *grouping) {
    Value *means = build_reduce(builder, "ReduceMean", x, axes_between(2, value_rank(x)), false);
    means = build_reshape(builder, means, VALUES(build_sizes(builder, x, 0, 1), grouping));
    return build_reduce(builder, "ReduceMean", means, 1U << 2, true);
}

/* Numbers that broadcast to [N, groups, channels in each], as they broadcast against `x`. */
static Value *build_for_channels(Builder *builder, Value *numbers, Value *x, Value *grouping) {
    numbers = build(builder, "Add",
                    VALUES(numbers, build_zeros(builder, ELEMENT_FLOAT, VALUES(grouping))));
    numbers = build_reshape(builder, numbers,
                            VALUES(build_vector_of(builder, -1), build_sizes(builder, x, 1, 2)));
    return build_unsqueeze(builder, numbers, axes_between(2, value_rank(x)));
}

/* Only the statistics are reshaped into groups, so the image may stay in any layout. The scale and
 * bias have a number for each group or each channel. */
static Value *build_group_norm(Builder *builder, const Node *node, Value *x, int64_t groups) {
    Dim channels = x->type.shape.dims[1];
    if (value_rank(x) < 3 || x->type.element != ELEMENT_FLOAT || !dim_is_constant(channels) ||
        groups < 1 || channels.constant < groups || channels.constant % groups)
        return NULL;
    Value *grouping = build_integers(builder, INTEGERS(groups, channels.constant / groups));
    Value *rows = build_integers(builder, INTEGERS(groups, -1));
    Value *means =
        build_for_channels(builder, build_group_means(builder, x, grouping), x, grouping);
    Value *centred = build(builder, "Sub", VALUES(x, means));
    Value *variances =
        build_group_means(builder, build(builder, "Mul", VALUES(centred, centred)), grouping);
    Value *factors = build_formula(
        builder, "x / sqrt(y + z)", build_reshape(builder, node_input(node, 1), VALUES(rows)),
        variances, build_number_like(builder, x, node_real(node, "epsilon")));
    Value *bias = build_reshape(builder, node_input(node, 2), VALUES(rows));
    return build_formula(builder, "x * y + z", centred,
                         build_for_channels(builder, factors, x, grouping),
                         build_for_channels(builder, bias, x, grouping));
}

static Value *respell_group_norm(Builder *builder, const Node *node, UNUSED Value **outputs) {
    return build_group_norm(builder, node, node_input(node, 0), node_int(node, "num_groups"));
}

/* Exporters write a group norm as this between Reshapes, of which the second undoes ours. */
static Value *respell_instance_norm(Builder *builder, const Node *node, UNUSED Value **outputs) {
    Value *grouped = node_input(node, 0);
    const Node *reshape = grouped->producer;
    if (!node_is(reshape, "Reshape") || !node_inputs_are_ranked(reshape) ||
        !dim_equal(input_dim(reshape, 0, 0), input_dim(node, 0, 0)) ||
        !dim_is_constant(input_dim(node, 0, 1)))
        return NULL;
    Value *y =
        build_group_norm(builder, node, node_input(reshape, 0), input_dim(node, 0, 1).constant);
    return y ? build_like(builder, reshape, VALUES(y, node_input(reshape, 1)), NO_ATTRIBUTES)[0]
             : NULL;
}

enum { QUERY, KEY, VALUE, PAST, DECAY, BETA };

/* [batch, length, given * size] as [length, batch, wanted, size], each head repeated to fit. */
static Value *build_heads(Builder *builder, Value *x, int64_t given, int64_t wanted) {
    int64_t size = x->type.shape.dims[2].constant / given;
    x = build_reshape(
        builder, build_real(builder, x),
        VALUES(build_sizes(builder, x, 0, 2), build_integers(builder, INTEGERS(given, size))));
    Value *heads = build(builder, "Div",
                         VALUES(build_counting(builder, build_integer(builder, wanted)),
                                build_integer(builder, wanted / given)));
    return build_moved(builder, given == wanted ? x : build_gather(builder, x, heads, 2), 1, 0);
}

/* `inputs` are one step's, by the node's numbering, with the state for the past. */
static void build_attention_step(Builder *builder, Value *const *inputs, Value **results) {
    Value *state = inputs[PAST];
    Value *update = build_unsqueeze(builder, inputs[VALUE], 1U << 2);
    Value *key = build_unsqueeze(builder, inputs[KEY], 1U << 3);
    if (inputs[DECAY])
        state = build_formula(builder, "x * exp(y)", state,
                              build_unsqueeze(builder, inputs[DECAY], 1U << 3), NULL);
    if (inputs[BETA]) {
        Value *held = build(builder, "MatMul", VALUES(build_matrix_transpose(builder, key), state));
        update = build_formula(builder, "(x - y) * z", update, held,
                               build_unsqueeze(builder, inputs[BETA], 1U << 3));
    }
    results[0] = results[2] = build_formula(builder, "x + y * z", state, key, update);
    results[1] = build(builder, "MatMul", VALUES(inputs[QUERY], results[0]));
}

/* The last state, the outputs and, if asked for, every state. */
static Value **build_attention_scan(Builder *builder, Value *const *inputs, int output_count) {
    static const int order[] = {PAST, QUERY, KEY, VALUE, DECAY, BETA};
    Builder body = {graph_create(builder->graph->model, "step"), .error = builder->error};
    Value *operands[COUNT_OF(order)], *steps[COUNT_OF(order)] = {0}, *results[3];
    int count = 0;
    for (const int *input = order; input < order + COUNT_OF(order); input++) {
        if (!inputs[*input])
            continue;
        operands[count++] = inputs[*input];
        Shape shape = shape_reduce(&inputs[*input]->type.shape, *input != PAST, false);
        steps[*input] = graph_add_input(body.graph, NULL, type_tensor(ELEMENT_FLOAT, &shape));
    }
    build_attention_step(&body, steps, results);
    for (int i = 0; i < output_count && !builder->error->failed; i++)
        graph_add_output(body.graph, (Port){.type = results[i]->type}, results[i]);
    return build_outputs(builder, "Scan", (Values){operands, count},
                         ATTRIBUTES(attribute_graph("body", body.graph),
                                    attribute_int("num_scan_inputs", count - 1)),
                         output_count);
}

static Value *respell_linear_attention(Builder *builder, const Node *node, Value **outputs) {
    for (int i = 0; i < node->input_count; i++)
        if (node_input(node, i) &&
            (node_element(node, i) == ELEMENT_DOUBLE || dim_lowest(input_dim(node, i, 2)) < 1 ||
             !dim_is_constant(input_dim(node, i, 2))))
            return NULL;
    Value *query = node_input(node, QUERY);
    int64_t queries = node_int(node, "q_num_heads"), keys = node_int(node, "kv_num_heads");
    int64_t heads = node_int(node, "v_num_heads") ? node_int(node, "v_num_heads") : keys;
    int64_t readers = integer_max(queries, heads);
    int64_t rows = input_dim(node, QUERY, 2).constant / queries;
    int64_t columns = input_dim(node, VALUE, 2).constant / heads;
    Value *batch = build_sizes(builder, query, 0, 1), *length = build_sizes(builder, query, 1, 2);
    Value *inputs[] = {
        build_reshape(
            builder, build_heads(builder, query, queries, readers),
            VALUES(length, batch, build_integers(builder, INTEGERS(heads, readers / heads, rows)))),
        build_heads(builder, node_input(node, KEY), keys, heads),
        build_heads(builder, node_input(node, VALUE), heads, heads),
        node_input(node, PAST)
            ? build_real(builder, node_input(node, PAST))
            : build_zeros(builder, ELEMENT_FLOAT,
                          VALUES(batch, build_integers(builder, INTEGERS(heads, rows, columns)))),
        node_input(node, DECAY) ? build_heads(builder, node_input(node, DECAY), heads, heads)
                                : NULL,
        node_input(node, BETA)
            ? build_heads(builder, node_input(node, BETA), input_dim(node, BETA, 2).constant, heads)
            : NULL,
    };
    Value **results = build_attention_scan(builder, inputs, 2 + node_gives(node, 2));
    for (int i = 1; i < node->output_count; i++)
        if (node_gives(node, i))
            outputs[i] =
                build_cast(builder, i == 1 ? results[0] : build_moved(builder, results[2], 0, 1),
                           node->outputs[i]->type.element);
    double scale =
        node_real(node, "scale") != 0 ? node_real(node, "scale") : 1 / sqrt((double)rows);
    Value *y = build_reshape(builder, build_moved(builder, results[1], 0, 1),
                             VALUES(batch, length, build_vector_of(builder, readers * columns)));
    return build_cast(builder,
                      build(builder, "Mul", VALUES(y, build_number_like(builder, y, scale))),
                      query->type.element);
}

const Respelling layer_respellings[] = {
    {"GroupNormalization", respell_group_norm},
    {"InstanceNormalization", respell_instance_norm},
    {"LinearAttention", respell_linear_attention},
    {0},
};
