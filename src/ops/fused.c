/* The com.microsoft operators that join a normalisation or an activation to what precedes it. */
#include "base/text.h"
#include "ops/arithmetic_parts.h"
#include "ops/moving_parts.h"
#include "ops/window.h"

#include <string.h>

static Value *normalize(Builder *builder, const Node *node, const char *name, Values inputs) {
    return build_with(builder, name, inputs,
                      ATTRIBUTES(attribute_real("epsilon", node_real(node, "epsilon"))));
}

static Value *skip_sum(Builder *builder, const Node *node, int bias) {
    Value *sum = build(builder, "Add", VALUES(node_input(node, 0), node_input(node, 1)));
    return build_sum_if_given(builder, sum, node_input(node, bias));
}

static void expand_skip_layer(Builder *builder, const Node *node, Value **outputs) {
    outputs[3] = skip_sum(builder, node, 4);
    bool gives_statistics = node_gives(node, 1) || node_gives(node, 2);
    Value **results = build_outputs(
        builder, "LayerNormalization", VALUES(outputs[3], node_input(node, 2), node_input(node, 3)),
        ATTRIBUTES(attribute_real("epsilon", node_real(node, "epsilon"))),
        gives_statistics ? 3 : 1);
    for (int output = 0; output < (gives_statistics ? 3 : 1); output++)
        outputs[output] = results[output];
}

static void expand_skip_simplified(Builder *builder, const Node *node, Value **outputs) {
    outputs[3] = skip_sum(builder, node, 3);
    outputs[0] =
        normalize(builder, node, "RMSNormalization", VALUES(outputs[3], node_input(node, 2)));
}

static void expand_embed_layer(Builder *builder, const Node *node, Value **outputs) {
    enum {
        WORDS,
        SEGMENTS,
        WORD_TABLE,
        POSITION_TABLE,
        SEGMENT_TABLE,
        SCALE,
        BIAS,
        MASK,
        POSITIONS
    };
    Value *words = node_input(node, WORDS), *positions = node_input(node, POSITIONS);
    if (!build_check_rank(builder, words, 2, 2, "input_ids"))
        return;
    positions = positions ? positions : build_positions(builder, words, 1);
    Value *sum = build(builder, "Gather", VALUES(node_input(node, WORD_TABLE), words));
    sum = build_sum_if_given(
        builder, sum,
        build(builder, "Gather", VALUES(node_input(node, POSITION_TABLE), positions)));
    if (node_input(node, SEGMENTS))
        sum = build_sum_if_given(
            builder, sum,
            build(builder, "Gather",
                  VALUES(node_input(node, SEGMENT_TABLE), node_input(node, SEGMENTS))));
    outputs[0] = normalize(builder, node, "LayerNormalization",
                           VALUES(sum, node_input(node, SCALE), node_input(node, BIAS)));
    outputs[1] =
        node_input(node, MASK)
            ? build_reduce(builder, "ReduceSum", node_input(node, MASK), 1U << 1, false)
            : build_zeros(builder, ELEMENT_INT32, VALUES(build_sizes(builder, words, 0, 1)));
    outputs[2] = sum;
}

static void expand_group_norm(Builder *builder, const Node *node, Value **outputs) {
    Value *x = node_input(node, 0);
    if (!build_check_rank(builder, x, 3, MAX_RANK, "the input"))
        return;
    int channels = node_int(node, "channels_last") ? value_rank(x) - 1 : 1;
    Value *y = build_with(builder, "GroupNormalization",
                          VALUES(build_moved(builder, x, channels, 1),
                                 build_cast(builder, node_input(node, 1), x->type.element),
                                 build_cast(builder, node_input(node, 2), x->type.element)),
                          ATTRIBUTES(attribute_int("num_groups", node_int(node, "groups")),
                                     attribute_real("epsilon", node_real(node, "epsilon"))));
    y = build_moved(builder, y, 1, channels);
    outputs[0] =
        node_int(node, "activation") ? build_formula(builder, "x * sigmoid(x)", y, NULL, NULL) : y;
}

static const char *const parameter_names[] = {"alpha", "beta", "gamma"};

/* The node's attributes, less those of its activation. */
static Attributes inner_attributes(Builder *builder, const Node *node) {
    Attribute *kept = ARENA_ARRAY(builder_arena(builder), Attribute, node->attributes.count);
    int count = 0;
    LIST_EACH (attribute, &node->attributes)
        if (strncmp(attribute->name, "activation", strlen("activation")) != 0)
            kept[count++] = *attribute;
    return (Attributes){kept, count};
}

static void expand_fused_conv(Builder *builder, const Node *node, Value **outputs) {
    Value *y = build_with(builder, "Conv",
                          VALUES(node_input(node, 0), node_input(node, 1), node_input(node, 2)),
                          inner_attributes(builder, node));
    y = build_sum_if_given(builder, y, node_input(node, 3));
    const char *activation = node_string(node, "activation");
    Attribute given = node_value(node, "activation_params"), parameters[2];
    Value *bounds[2] = {NULL, NULL};
    int count = 0;
    for (int i = 0; i < given.count && i < 2; i++) {
        if (string_equal(activation, "Clip"))
            bounds[i] = build_number_like(builder, y, given.reals[i]);
        else if (string_equal(activation, "HardSigmoid") ||
                 (i == 0 && string_equal(activation, "LeakyRelu")))
            parameters[count++] = attribute_real(parameter_names[i], given.reals[i]);
    }
    outputs[0] = *activation ? build_with(builder, activation, VALUES(y, bounds[0], bounds[1]),
                                          (Attributes){parameters, count})
                             : y;
}

static void expand_fused_gemm(Builder *builder, const Node *node, Value **outputs) {
    Arena *arena = builder_arena(builder);
    Value *y =
        build_with(builder, "Gemm", node_inputs(node, arena), inner_attributes(builder, node));
    Attribute parameters[COUNT_OF(parameter_names)];
    int count = 0;
    for (int i = 0; i < COUNT_OF(parameter_names); i++) {
        const Attribute *given =
            node_attribute(node, string_format(arena, "activation_%s", parameter_names[i]));
        if (given)
            parameters[count++] = attribute_real(parameter_names[i], given->real);
    }
    const char *activation = node_string(node, "activation");
    outputs[0] = *activation
                     ? build_with(builder, activation, VALUES(y), (Attributes){parameters, count})
                     : y;
}

#define MICROSOFT "com.microsoft", .since = 1, .classes = CLASS_REAL
#define EPSILON                                                                                    \
    { "epsilon", .type = ATTRIBUTE_REAL, .number = 1e-12F }
#define ACTIVATIONS "Relu|LeakyRelu|Tanh|Sigmoid|HardSigmoid|HardSwish|"

const Operator fused_operators[] = {
    {"SkipLayerNormalization", MICROSOFT, .inputs = "TTTtt", .max_outputs = 4,
     .attributes = SPECS(EPSILON), .expand = expand_skip_layer},
    {"SkipSimplifiedLayerNormalization", MICROSOFT, .inputs = "TTTt", .max_outputs = 4,
     .attributes = SPECS(EPSILON), .expand = expand_skip_simplified},
    {"EmbedLayerNormalization", MICROSOFT, .inputs = "IiTTtTTii", .max_outputs = 3,
     .attributes = SPECS(EPSILON, {"mask_index_type", .type = ATTRIBUTE_INT}),
     .expand = expand_embed_layer},
    {"GroupNorm", MICROSOFT, .inputs = "TRR",
     .attributes = SPECS({"activation", .type = ATTRIBUTE_INT, .required = true},
                         {"channels_last", .type = ATTRIBUTE_INT, .number = 1},
                         {"epsilon", .type = ATTRIBUTE_REAL, .number = 1e-5F},
                         {"groups", .type = ATTRIBUTE_INT, .required = true}),
     .expand = expand_group_norm},
    {"FusedConv", MICROSOFT, .inputs = "TTtt",
     .attributes = SPECS(CONVOLUTION_SPECS,
                         {"activation", .type = ATTRIBUTE_STRING, .choices = ACTIVATIONS "Clip"},
                         {"activation_params", .type = ATTRIBUTE_REALS}),
     .expand = expand_fused_conv},
    {"FusedGemm", MICROSOFT, .inputs = "TTt",
     .attributes = SPECS(GEMM_SPECS,
                         {"activation", .type = ATTRIBUTE_STRING,
                          .choices = ACTIVATIONS "Elu|Selu|Softplus|Softsign|ThresholdedRelu"},
                         {"activation_alpha", .type = ATTRIBUTE_REAL},
                         {"activation_beta", .type = ATTRIBUTE_REAL},
                         {"activation_gamma", .type = ATTRIBUTE_REAL}),
     .expand = expand_fused_gemm},
    {0},
};
