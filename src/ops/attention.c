/* Attention, FlexAttention and RotaryEmbedding. */
#include "ops/arithmetic_parts.h"
#include "ops/attention_parts.h"
#include "ops/forms.h"
#include "ops/index_parts.h"

#include <inttypes.h>
#include <math.h>

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };

/* A mask with too few keys hides the rest. */
static Value *pad_mask(Builder *builder, Value *mask, Value *scores) {
    if (!mask || !build_check_rank(builder, mask, 1, 4, "the mask"))
        return mask;
    int last = value_rank(mask) - 1;
    if (dim_equal(mask->type.shape.dims[last], scores->type.shape.dims[3]))
        return mask;
    Value *missing = build_formula(builder, "max(x - y, 0)", build_sizes(builder, scores, 3, 4),
                                   build_sizes(builder, mask, last, last + 1), NULL);
    Value *hidden =
        build_number_like(builder, mask, mask->type.element == ELEMENT_BOOL ? 0 : -INFINITY);
    Value *sizes = build_concat(builder, VALUES(build_sizes(builder, mask, 0, last), missing), 0);
    return build_concat(builder, VALUES(mask, build(builder, "Expand", VALUES(hidden, sizes))),
                        last);
}

static Value *mask_scores(Builder *builder, const Node *node, Value *scores) {
    Value *past = node_input(node, PAST_KEY), *counts = node_input(node, KEY_COUNTS);
    Value *offset = past ? build_sizes(builder, past, 2, 3) : build_vector_of(builder, 0);
    if (counts && !past)
        offset = build(builder, "Sub", VALUES(counts, build_sizes(builder, scores, 2, 3)));
    scores = build_masked(builder, scores, pad_mask(builder, node_input(node, MASK), scores));
    if (counts)
        scores = build_masked(builder, scores, build_keys_before(builder, scores, counts));
    return build_windowed(builder, scores, offset, node_int(node, "left_window_size"),
                          node_int(node, "is_causal") ? 0 : node_int(node, "right_window_size"));
}

static Value *in_softmax_precision(Builder *builder, const Node *node, Value *scores) {
    return node_attribute(node, "softmax_precision")
               ? build_cast(builder, scores,
                            element_from_number(node_int(node, "softmax_precision")))
               : scores;
}

/* A query that sees no key gets no weights, where Softmax would give NaN. */
static Value *weigh_scores(Builder *builder, const Node *node, Value *scores) {
    scores = in_softmax_precision(builder, node, scores);
    Value *weights = build(builder, "Softmax", VALUES(scores));
    if (!node_input(node, MASK) && !node_input(node, KEY_COUNTS) &&
        node_int(node, "left_window_size") < 0)
        return weights;
    Value *peak = build_reduce(builder, "ReduceMax", scores, 1U << 3, true);
    return build_formula(builder, "select(y == -inf, 0, x)", weights, peak, NULL);
}

static void expand_attention(Builder *builder, const Node *node, Value **outputs) {
    int64_t shown = node_int(node, "qk_matmul_output_mode"),
            kv_heads = node_int(node, "kv_num_heads");
    if (shown < 0 || shown > 3)
        builder_fail(builder, "qk_matmul_output_mode cannot be %" PRId64, shown);
    if (!node_input(node, PAST_KEY) != !node_input(node, PAST_VALUE))
        builder_fail(builder, "past_key and past_value must be given together");
    if (node_input(node, KEY_COUNTS))
        build_check_rank(builder, node_input(node, KEY_COUNTS), 1, 1, "nonpad_kv_seqlen");
    if (builder->error->failed)
        return;
    Value *query =
        build_split_heads(builder, node_input(node, QUERY), node_int(node, "q_num_heads"));
    for (int input = KEY; input <= VALUE; input++)
        outputs[input] =
            build_after_past(builder, node_input(node, input - KEY + PAST_KEY),
                             build_split_heads(builder, node_input(node, input), kv_heads));
    Value *stages[4];
    stages[0] = build_scores(builder, node, query, outputs[KEY]);
    stages[1] = build_soft_cap(builder, node, stages[0]);
    stages[2] = mask_scores(builder, node, stages[1]);
    stages[3] = weigh_scores(builder, node, stages[2]);
    Value *y = build_weighted_values(builder, stages[3], outputs[VALUE]);
    y = value_rank(node_input(node, QUERY)) == 3 ? build_merge_heads(builder, y) : y;
    outputs[0] = build_cast(builder, y, node_element(node, QUERY));
    if (node_gives(node, 3))
        outputs[3] = build_cast(builder, stages[shown], node_element(node, QUERY));
}

/* The number of heads of an input and the size of each, whether it has them split or not. */
static Dim head_count(const Node *node, int input) {
    const Shape *shape = node_input_shape(node, input);
    return shape->rank == 4
               ? shape->dims[1]
               : dim_of(node_int(node, input == QUERY ? "q_num_heads" : "kv_num_heads"));
}

static Dim head_size(const Node *node, int input) {
    const Shape *shape = node_input_shape(node, input);
    return shape->rank == 4 ? shape->dims[3]
                            : dim_floor_divide(shape->dims[2], head_count(node, input));
}

static void index_head(IndexMap *map, const Node *node, int input, Dim head, Dim token,
                       Dim element) {
    if (!node_input(node, input))
        return;
    Access *access = index_map_add_access(map, input, node_input_shape(node, input));
    int last = access->shape.rank - 1;
    access->index[0] = index_map_variable(map, 0);
    access->index[1] = head;
    access->index[last - 1] = token;
    access->index[last] =
        last == 3 ? element : dim_add(dim_multiply(head, head_size(node, input)), element);
    access_require(map, access, token, access->shape.dims[last - 1]);
}

/* y[b,h,s,d] needs q[b,h,s,*], and of the head that serves h, k[b,*,*] and v[b,*,d]. Hidden keys
 * count as read, since a NaN among them still reaches the result. */
static bool index_attention(const Node *node, int output, IndexMap *map) {
    if (output != 0)
        return false;
    Dim last = index_map_variable(map, map->rank - 1), size = head_size(node, VALUE);
    Dim head = map->rank == 4 ? index_map_variable(map, 1) : dim_floor_divide(last, size);
    Dim column = map->rank == 4 ? last : dim_modulo(last, size);
    Dim serving =
        dim_floor_divide(head, dim_floor_divide(head_count(node, QUERY), head_count(node, KEY)));
    const Shape *keys = node_input_shape(node, KEY);
    Dim past = node_input(node, PAST_KEY) ? node_input_shape(node, PAST_KEY)->dims[2] : dim_of(0);
    Dim key = index_map_add_loop(map, LOOP_WHOLE, dim_add(past, keys->dims[keys->rank - 2]));
    Dim element = index_map_add_loop(map, LOOP_WHOLE, head_size(node, QUERY));
    Dim score[] = {index_map_variable(map, 0), head, index_map_variable(map, map->rank - 2), key};

    index_head(map, node, QUERY, head, score[2], element);
    index_head(map, node, KEY, serving, dim_subtract(key, past), element);
    index_head(map, node, VALUE, serving, dim_subtract(key, past), column);
    index_head(map, node, PAST_KEY, serving, key, element);
    index_head(map, node, PAST_VALUE, serving, key, column);
    if (node_input(node, KEY_COUNTS))
        index_map_add_access(map, KEY_COUNTS, node_input_shape(node, KEY_COUNTS))->index[0] =
            score[0];
    if (node_input(node, MASK)) {
        Access *mask = index_map_add_access(map, MASK, node_input_shape(node, MASK));
        int rank = mask->shape.rank;
        for (int axis = 0; axis < rank - 1; axis++)
            mask->index[axis] = dim_modulo(score[axis + 4 - rank], mask->shape.dims[axis]);
        mask->index[rank - 1] = key;
        access_require(map, mask, key, mask->shape.dims[rank - 1]);
    }
    return true;
}

static int oldest_attention(const Node *node) {
    return node_input(node, KEY_COUNTS) ? 24 : 0;
}

static Value *modify(Builder *builder, const Node *node, const char *name, Value *value) {
    const Attribute *modifier = node_attribute(node, name);
    if (!modifier)
        return value;
    if (modifier->graph->inputs.count != 1 || modifier->graph->outputs.count != 1)
        return builder_fail(builder, "%s must have one input and one output", name);
    Value *result = NULL;
    build_inline(builder, modifier->graph, VALUES(value), &result);
    return build_check_rank(builder, result, 4, 4, name) ? result : value;
}

static void expand_flex_attention(Builder *builder, const Node *node, Value **outputs) {
    for (int input = QUERY; input <= VALUE; input++)
        if (!build_check_rank(builder, node_input(node, input), 4, 4, "a query, key or value"))
            return;
    Value *scores = build_scores(builder, node, node_input(node, QUERY), node_input(node, KEY));
    scores = modify(builder, node, "score_mod", in_softmax_precision(builder, node, scores));
    Value *weights = modify(builder, node, "prob_mod", build(builder, "Softmax", VALUES(scores)));
    outputs[0] =
        build_cast(builder, build_weighted_values(builder, weights, node_input(node, VALUE)),
                   node_element(node, QUERY));
}

/* The rows of a table of cosines or sines at these positions, cut to the pairs that turn. */
static Value *look_up_angles(Builder *builder, const Node *node, Value *table, Value *positions) {
    int64_t turned = node_int(node, "rotary_embedding_dim");
    Value *rows = positions ? build(builder, "Gather", VALUES(table, positions)) : table;
    return turned > 0 ? build_slice(builder, rows, 2, 0, turned / 2) : rows;
}

static Value *rotate(Builder *builder, const Node *node, Value *heads, int first_table,
                     Value *positions) {
    Value *cosines = look_up_angles(builder, node, node_input(node, first_table), positions);
    Value *sines = look_up_angles(builder, node, node_input(node, first_table + 1), positions);
    Value *y = build_rotation(builder, heads, cosines, sines, node_int(node, "interleaved"));
    return node_input_shape(node, 0)->rank == 3 ? build_merge_heads(builder, y) : y;
}

static void expand_rotary_embedding(Builder *builder, const Node *node, Value **outputs) {
    Value *heads = build_split_heads(builder, node_input(node, 0), node_int(node, "num_heads"));
    outputs[0] = rotate(builder, node, heads, 1, node_input(node, 3));
}

/* A single position is that of the first token, and the tables may tell the size of a head. */
static void expand_microsoft_rotary(Builder *builder, const Node *node, Value **outputs) {
    Value *x = node_input(node, 0), *positions = node_input(node, 1);
    build_check_form(builder, node);
    if (!build_check_rank(builder, x, 3, 4, "the input") ||
        !build_check_rank(builder, node_input(node, 2), 2, 2, "the cosines"))
        return;
    if (value_rank(positions) < 2)
        positions = build_unsqueeze(
            builder,
            build(builder, "Add",
                  VALUES(build_positions(builder, x, value_rank(x) - 2), positions)),
            1);
    Value *heads = NULL;
    if (value_rank(x) == 3 && node_int(node, "num_heads") == 0) {
        Value *hidden = build_sizes(builder, x, 2, 3),
              *pairs = build_sizes(builder, node_input(node, 2), 1, 2);
        heads = build_split_into(builder, x,
                                 build_formula(builder, "x / (2 * y)", hidden, pairs, NULL));
    } else {
        heads = build_split_heads(builder, x, node_int(node, "num_heads"));
    }
    outputs[0] = rotate(builder, node, heads, 2, positions);
}

/* Gives the access's leading axes the output's batch and token. */
static void index_tokens(const IndexMap *map, Access *access) {
    int loops[] = {0, map->rank - 2};
    for (int axis = 0; axis < 2; axis++)
        access->index[axis] =
            index_broadcast(index_map_variable(map, loops[axis]),
                            map->loops.items[loops[axis]].extent, access->shape.dims[axis]);
}

/* An element needs itself and, if it turns, the other of its pair and that pair's angle. */
static bool index_rotary(const Node *node, int output, IndexMap *map) {
    int first_table = node->op->domain ? 2 : 1, positions = node->op->domain ? 1 : 3,
        last = map->rank - 1;
    /* Counted from one position, the angle depends on where a token lies, which no map says. */
    if (node_input(node, positions) && value_rank(node_input(node, positions)) != 2)
        return false;
    const Shape *table = node_input_shape(node, first_table);
    int64_t turned = node_int(node, "rotary_embedding_dim"), heads = node_int(node, "num_heads");
    Dim pairs = table->dims[table->rank - 1], two = dim_of(2);
    pairs = turned > 0 ? dim_min(pairs, dim_of(turned / 2)) : pairs;
    Dim span = dim_scale(pairs, 2), element = index_map_variable(map, last);
    if (map->rank == 3)
        element = dim_modulo(
            element, heads ? dim_floor_divide(map->loops.items[last].extent, dim_of(heads)) : span);
    bool interleaved = node_int(node, "interleaved");
    Dim apart = interleaved ? dim_of(1) : pairs;
    Dim side = interleaved ? dim_modulo(element, two) : dim_floor_divide(element, pairs);
    index_if_given(map, node, 0);
    Access *other = index_map_add_broadcast(map, 0, node_input_shape(node, 0));
    other->index[last] =
        dim_add(other->index[last], dim_multiply(apart, dim_offset(dim_scale(side, -2), 1)));
    access_require(map, other, element, span);
    for (int input = first_table; input < first_table + 2; input++) {
        Access *angle = index_map_add_access(map, input, node_input_shape(node, input));
        if (angle->shape.rank == 3)
            index_tokens(map, angle);
        else
            angle->index[0] = index_map_add_loop(map, LOOP_DATA, angle->shape.dims[0]);
        angle->index[angle->shape.rank - 1] =
            interleaved ? dim_floor_divide(element, two) : dim_modulo(element, pairs);
        access_require(map, angle, element, span);
    }
    if (node_input(node, positions))
        index_tokens(map, index_map_add_access(map, positions, node_input_shape(node, positions)));
    return output == 0;
}

#define ROTARY_SPECS                                                                               \
    {"interleaved", .type = ATTRIBUTE_INT}, {"num_heads", .type = ATTRIBUTE_INT}, {                \
        "rotary_embedding_dim", .type = ATTRIBUTE_INT                                              \
    }

const Operator attention_operators[] = {
    {"Attention", .since = 23, .inputs = "TTRntri", .classes = CLASS_REAL, .max_outputs = 4,
     .attributes =
         SPECS({"is_causal", .type = ATTRIBUTE_INT}, {"q_num_heads", .type = ATTRIBUTE_INT},
               {"kv_num_heads", .type = ATTRIBUTE_INT}, {"scale", .type = ATTRIBUTE_REAL},
               {"softcap", .type = ATTRIBUTE_REAL}, {"softmax_precision", .type = ATTRIBUTE_INT},
               {"qk_matmul_output_mode", .type = ATTRIBUTE_INT},
               {"left_window_size", .type = ATTRIBUTE_INT, .number = -1, .since = 25},
               {"right_window_size", .type = ATTRIBUTE_INT, .number = -1, .since = 25}),
     .index = index_attention, .expand = expand_attention, .oldest_opset = oldest_attention},
    {"FlexAttention", "ai.onnx.preview", .since = 1, .inputs = "TTT", .classes = CLASS_REAL,
     .attributes =
         SPECS({"scale", .type = ATTRIBUTE_REAL}, {"softmax_precision", .type = ATTRIBUTE_INT},
               {"score_mod", .type = ATTRIBUTE_GRAPH}, {"prob_mod", .type = ATTRIBUTE_GRAPH}),
     .expand = expand_flex_attention},
    {"RotaryEmbedding", .since = 23, .inputs = "TTTi", .classes = CLASS_REAL,
     .attributes = SPECS(ROTARY_SPECS), .index = index_rotary, .expand = expand_rotary_embedding},
    {"RotaryEmbedding", "com.microsoft", .since = 1, .inputs = "TITT", .classes = CLASS_REAL,
     .attributes = SPECS(ROTARY_SPECS, {"scale", .type = ATTRIBUTE_REAL},
                         {"is_packed_batching", .type = ATTRIBUTE_INT}),
     .index = index_rotary, .expand = expand_microsoft_rotary},
    {0},
};
