/* The losses of a classifier. */
#include "ops/arithmetic_parts.h"

/* `scores` are logarithms of probabilities, with the classes on axis 1. */
static Value *build_loss(Builder *builder, const Node *node, Value *scores) {
    Value *targets = build_cast(builder, node_input(node, 1), ELEMENT_INT64);
    if (!build_check_rank(builder, scores, 2, MAX_RANK, "the scores") ||
        !build_check_rank(builder, targets, value_rank(scores) - 1, value_rank(scores) - 1,
                          "the targets"))
        return scores;
    Value *ignored =
        node_attribute(node, "ignore_index")
            ? build(builder, "Equal",
                    VALUES(targets, build_integer(builder, node_int(node, "ignore_index"))))
            : build(builder, "Less", VALUES(targets, targets));
    targets = build_formula(builder, "select(y, 0, x)", targets, ignored, NULL);
    Value *chosen = build_with(builder, "GatherElements",
                               VALUES(scores, build_unsqueeze(builder, targets, 1U << 1)),
                               ATTRIBUTES(attribute_int("axis", 1)));
    Value *weights =
        node_input(node, 2)
            ? build(builder, "Gather", VALUES(build_widened(builder, node_input(node, 2)), targets))
            : build_number_like(builder, scores, 1);
    Value *losses = build_formula(builder, "select(z, 0, -x * y)",
                                  build_reshape_like(builder, chosen, targets), weights, ignored);
    if (!node_string_is(node, "reduction", "none")) {
        unsigned all = axes_between(0, value_rank(targets));
        losses = build_reduce(builder, "ReduceSum", losses, all, false);
        if (node_string_is(node, "reduction", "mean")) {
            weights = build_formula(builder, "select(y, 0, x)", weights, ignored, NULL);
            losses = build(builder, "Div",
                           VALUES(losses, build_reduce(builder, "ReduceSum", weights, all, false)));
        }
    }
    return build_cast(builder, losses, node_element(node, 0));
}

static void expand_likelihood_loss(Builder *builder, const Node *node, Value **outputs) {
    outputs[0] = build_loss(builder, node, build_widened(builder, node_input(node, 0)));
}

static void expand_cross_entropy(Builder *builder, const Node *node, Value **outputs) {
    Value *scores =
        build_with(builder, "LogSoftmax", VALUES(build_widened(builder, node_input(node, 0))),
                   ATTRIBUTES(attribute_int("axis", 1)));
    outputs[0] = build_loss(builder, node, scores);
    outputs[1] = build_cast(builder, scores, node_element(node, 0));
}

static const AttributeSpec loss_attributes[] = {
    {"ignore_index", .type = ATTRIBUTE_INT, .has_no_default = true},
    {"reduction", .type = ATTRIBUTE_STRING, .string = "mean", .choices = "none|sum|mean"},
    {0},
};

const Operator loss_operators[] = {
    {"NegativeLogLikelihoodLoss", .since = 12, .inputs = "TIt", .classes = CLASS_REAL,
     .attributes = loss_attributes, .expand = expand_likelihood_loss, LATER_TYPES(.bfloat16 = 22)},
    {"SoftmaxCrossEntropyLoss", .since = 12, .inputs = "TIt", .classes = CLASS_REAL,
     .max_outputs = 2, .attributes = loss_attributes, .expand = expand_cross_entropy,
     LATER_TYPES(.bfloat16 = 13)},
    {0},
};
