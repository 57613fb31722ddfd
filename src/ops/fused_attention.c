/* The attention operators of the com.microsoft domain. */
#include "ops/attention_parts.h"
#include "ops/forms.h"
#include "ops/moving_parts.h"

/* Cuts the last axis of a packed query, key and value in proportion to `shares`. */
static void unpack(Builder *builder, Value *packed, const int64_t *shares, Value **parts) {
    int last = value_rank(packed) - 1;
    Value *size = build_sizes(builder, packed, last, last + 1),
          *begin = build_vector_of(builder, 0);
    int64_t total = integer_add(integer_add(shares[0], shares[1]), shares[2]), passed = 0;
    for (int i = 0; i < 3; i++) {
        passed = integer_add(passed, shares[i]);
        Value *end = build_formula(builder, "x * y / z", size, build_integer(builder, passed),
                                   build_integer(builder, total));
        parts[i] =
            build(builder, "Slice", VALUES(packed, begin, end, build_vector_of(builder, last)));
        begin = end;
    }
}

/* The keys that a padding mask lets through: it holds lengths, perhaps followed by starts, or is
 * 0 at the hidden keys of each batch or of each query. */
static Value *unpadded_keys(Builder *builder, Value *mask, Value *scores) {
    if (!build_check_rank(builder, mask, 1, 3, "the padding mask"))
        return mask;
    if (value_rank(mask) > 1)
        return build_unsqueeze(builder, build_cast(builder, mask, ELEMENT_BOOL),
                               axes_between(1, 5 - value_rank(mask)));
    Value *batch = build_sizes(builder, scores, 0, 1),
          *none = build_zeros(builder, mask->type.element, VALUES(batch));
    Value *ends = build(builder, "Slice", VALUES(mask, build_vector_of(builder, 0), batch));
    Value *starts = build(builder, "Slice",
                          VALUES(build_concat(builder, VALUES(mask, none), 0), batch,
                                 build(builder, "Add", VALUES(batch, batch))));
    Value *before_end = build_keys_before(builder, scores, ends);
    return build_formula(builder, "x && !y", before_end, build_keys_before(builder, scores, starts),
                         NULL);
}

typedef struct Heads {
    Value *query, *key, *value; /* split, the last two with their past */
    Value *mask, *bias;
} Heads;

static Value *attend(Builder *builder, const Node *node, Heads heads) {
    Value *scores =
        build_masked(builder, build_scores(builder, node, heads.query, heads.key), heads.bias);
    if (heads.mask)
        scores = build_formula(
            builder, "x + select(y, 0, z)", scores, unpadded_keys(builder, heads.mask, scores),
            build_number_like(builder, scores, node_real(node, "mask_filter_value")));
    if (node_int(node, "unidirectional")) {
        Value *past =
            build(builder, "Sub",
                  VALUES(build_sizes(builder, scores, 3, 4), build_sizes(builder, scores, 2, 3)));
        scores = build_windowed(builder, scores, past, -1, 0);
    }
    Value *y =
        build_weighted_values(builder, build(builder, "Softmax", VALUES(scores)), heads.value);
    return build_cast(builder, build_merge_heads(builder, y), node_element(node, 0));
}

static void expand_projected_attention(Builder *builder, const Node *node, Value **outputs) {
    Attribute sizes = node_value(node, "qkv_hidden_sizes");
    build_check_form(builder, node);
    if (sizes.count && sizes.count != 3)
        builder_fail(builder, "qkv_hidden_sizes must have 3 entries");
    if (!build_check_rank(builder, node_input(node, 0), 3, 3, "the input"))
        return;
    Value *parts[3], *past = node_input(node, 4);
    Value *projected = build(builder, "MatMul", VALUES(node_input(node, 0), node_input(node, 1)));
    unpack(builder, build_sum_if_given(builder, projected, node_input(node, 2)),
           sizes.count ? sizes.integers : (const int64_t[]){1, 1, 1}, parts);
    for (int i = 0; i < 3; i++) {
        parts[i] = build_split_heads(builder, parts[i], node_int(node, "num_heads"));
        if (past && i > 0)
            parts[i] = build_after_past(
                builder, build(builder, "Gather", VALUES(past, build_integer(builder, i - 1))),
                parts[i]);
    }
    outputs[0] =
        attend(builder, node,
               (Heads){parts[0], parts[1], parts[2], node_input(node, 3), node_input(node, 5)});
    if (node_gives(node, 1))
        outputs[1] = build_concat(
            builder,
            VALUES(build_unsqueeze(builder, parts[1], 1), build_unsqueeze(builder, parts[2], 1)),
            0);
}

/* Part 0, 1 or 2 of a MultiHeadAttention, with its share of the bias. A part that comes packed as
 * [batch, sequence, heads, parts, size] is taken from the input before it. */
static Value *multi_head_part(Builder *builder, const Node *node, int part, Value **bias_used) {
    int input = part;
    while (!node_input(node, input))
        input--;
    Value *x = node_input(node, input), *bias = node_input(node, 3);
    if (value_rank(x) == 5) {
        x = build_gather(builder, x, build_integer(builder, part - input), 3);
        x = build_merge_heads(builder, build_transpose(builder, x, INTEGERS(0, 2, 1, 3)));
    } else if (input != part) {
        return builder_fail(builder, "the key or the value is missing");
    }
    if (bias && value_rank(x) == 3) {
        Value *end = build(builder, "Add", VALUES(*bias_used, build_sizes(builder, x, 2, 3)));
        x = build(builder, "Add",
                  VALUES(x, build(builder, "Slice", VALUES(bias, *bias_used, end))));
        *bias_used = end;
    }
    return build_split_heads(builder, x, node_int(node, "num_heads"));
}

static void expand_multi_head_attention(Builder *builder, const Node *node, Value **outputs) {
    build_check_form(builder, node);
    Value *bias_used = build_vector_of(builder, 0);
    Value *query = multi_head_part(builder, node, 0, &bias_used);
    for (int part = 1; part < 3; part++)
        outputs[part] = build_after_past(builder, node_input(node, 5 + part),
                                         multi_head_part(builder, node, part, &bias_used));
    outputs[0] =
        attend(builder, node,
               (Heads){query, outputs[1], outputs[2], node_input(node, 4), node_input(node, 5)});
}

/* The inputs of a GroupQueryAttention. */
enum { PAST_KEY = 3, LAST_KEYS = 5, TOTAL_LENGTH, COSINES, SINES, POSITIONS, BIAS, SINKS };

/* How many keys of each batch come before the query's; none for a prompt, which may be padded. */
static Value *past_lengths(Builder *builder, const Node *node, Value *total) {
    Value *last_keys =
        build_flat(builder, build_cast(builder, node_input(node, LAST_KEYS), ELEMENT_INT64));
    Value *queries = build_sizes(builder, node_input(node, 0), 1, 2);
    return build_formula(builder, "select(y == z, 0, x + 1 - y)", last_keys, queries, total);
}

/* The cache, grown to `total` entries if it is shorter, with `update` written after the past. */
static Value *update_cache(Builder *builder, Value *cache, Value *update, Value *past,
                           Value *total) {
    Value *held = cache ? build_sizes(builder, cache, 2, 3) : build_vector_of(builder, 0);
    Value *room = build_zeros(builder, update->type.element,
                              VALUES(build_sizes(builder, update, 0, 2),
                                     build_formula(builder, "max(x - y, 0)", total, held, NULL),
                                     build_sizes(builder, update, 3, 4)));
    return build(builder, "TensorScatter",
                 VALUES(build_after_past(builder, cache, room), update, past));
}

static Value *rotate_part(Builder *builder, const Node *node, Value *part, Value *past) {
    Value *positions = node_input(node, POSITIONS);
    if (!node_input(node, COSINES) || !node_input(node, SINES))
        return builder_fail(builder, "do_rotary needs the cosines and the sines");
    if (!positions)
        positions = build(
            builder, "Add",
            VALUES(build_unsqueeze(builder, past, 1U << 1), build_positions(builder, part, 2)));
    Value *cosines = build(builder, "Gather", VALUES(node_input(node, COSINES), positions));
    Value *sines = build(builder, "Gather", VALUES(node_input(node, SINES), positions));
    return build_rotation(builder, part, cosines, sines, node_int(node, "rotary_interleaved"));
}

/* A sink is one more score for each head, which takes its share of the weight and has no value. */
static Value *weigh_with_sinks(Builder *builder, const Node *node, Value *scores) {
    Value *sinks = node_input(node, SINKS);
    if (!sinks && node_int(node, "smooth_softmax") != 1)
        return build(builder, "Softmax", VALUES(scores));
    Value *column =
        build_zeros(builder, scores->type.element,
                    VALUES(build_sizes(builder, scores, 0, 3), build_vector_of(builder, 1)));
    column = build_masked(builder, column, sinks ? build_per_channel(builder, sinks, 4) : NULL);
    Value *weights =
        build(builder, "Softmax", VALUES(build_concat(builder, VALUES(scores, column), 3)));
    return build_slice(builder, weights, 3, 0, -1);
}

static void expand_group_query_attention(Builder *builder, const Node *node, Value **outputs) {
    int64_t heads[] = {node_int(node, "num_heads"), node_int(node, "kv_num_heads"),
                       node_int(node, "kv_num_heads")};
    build_check_form(builder, node);
    if (!build_check_rank(builder, node_input(node, 0), 3, 3, "the query"))
        return;
    Value *total =
        build_reshape(builder, build_cast(builder, node_input(node, TOTAL_LENGTH), ELEMENT_INT64),
                      VALUES(build_vector_of(builder, 1)));
    Value *past = past_lengths(builder, node, total);
    Value *parts[] = {node_input(node, 0), node_input(node, 1), node_input(node, 2)};
    if (!parts[1])
        unpack(builder, parts[0], heads, parts);
    for (int i = 0; i < 3; i++) {
        parts[i] = build_split_heads(builder, parts[i], heads[i]);
        if (i < 2 && node_int(node, "do_rotary"))
            parts[i] = rotate_part(builder, node, parts[i], past);
        if (i > 0)
            outputs[i] =
                update_cache(builder, node_input(node, PAST_KEY + i - 1), parts[i], past, total);
    }
    Value *scores =
        build_soft_cap(builder, node, build_scores(builder, node, parts[0], outputs[1]));
    int64_t window = node_int(node, "local_window_size");
    scores = build_windowed(builder, build_masked(builder, scores, node_input(node, BIAS)), past,
                            window > 0 ? window - 1 : -1, 0);
    Value *y = build_weighted_values(builder, weigh_with_sinks(builder, node, scores), outputs[2]);
    outputs[0] = build_cast(builder, build_merge_heads(builder, y), node_element(node, 0));
}

#define HEAD_SPECS                                                                                 \
    {"num_heads", .type = ATTRIBUTE_INT, .required = true}, {                                      \
        "scale", .type = ATTRIBUTE_REAL                                                            \
    }
#define MASK_SPECS                                                                                 \
    {"unidirectional", .type = ATTRIBUTE_INT}, {                                                   \
        "mask_filter_value", .type = ATTRIBUTE_REAL, .number = -10000                              \
    }

const Operator fused_attention_operators[] = {
    {"Attention", "com.microsoft", .since = 1, .inputs = "TTtitti", .classes = CLASS_REAL,
     .max_outputs = 2,
     .attributes = SPECS(HEAD_SPECS, MASK_SPECS, {"qkv_hidden_sizes", .type = ATTRIBUTE_INTS},
                         {"do_rotary", .type = ATTRIBUTE_INT},
                         {"rotary_embedding_dim", .type = ATTRIBUTE_INT},
                         {"past_present_share_buffer", .type = ATTRIBUTE_INT}),
     .expand = expand_projected_attention},
    {"MultiHeadAttention", "com.microsoft", .since = 1, .inputs = "Ttttitttii",
     .classes = CLASS_REAL, .max_outputs = 4, .attributes = SPECS(HEAD_SPECS, MASK_SPECS),
     .expand = expand_multi_head_attention},
    {"GroupQueryAttention", "com.microsoft", .since = 1, .inputs = "TttnnIIttittrrtti",
     .classes = CLASS_REAL, .max_outputs = 4,
     .attributes =
         SPECS(HEAD_SPECS, {"kv_num_heads", .type = ATTRIBUTE_INT, .required = true},
               {"softcap", .type = ATTRIBUTE_REAL},
               {"local_window_size", .type = ATTRIBUTE_INT, .number = -1},
               {"do_rotary", .type = ATTRIBUTE_INT}, {"rotary_interleaved", .type = ATTRIBUTE_INT},
               {"smooth_softmax", .type = ATTRIBUTE_INT}, {"qk_output", .type = ATTRIBUTE_INT},
               {"causal", .type = ATTRIBUTE_INT, .number = 1},
               {"sliding_window_cache", .type = ATTRIBUTE_INT}),
     .expand = expand_group_query_attention},
    {0},
};
