/* Products of one value with several weights, as queries, keys and values are, made by one:
 * x a, x b = split(x [a b]). */
#include "ops/arithmetic_parts.h"
#include "optimize/fold.h"
#include "optimize/matching.h"

enum { MAX_SIBLINGS = 16, MAX_SEARCHED_USES = 256 };

static bool is_projection(const Node *node) {
    return node_is(node, "MatMul") && node->is_inferred && value_has_weights(node_input(node, 1)) &&
           value_rank(node_input(node, 1)) == 2 && tensor_count(node_input(node, 1)->constant);
}

static int64_t column_count(const Node *product) {
    return node_input(product, 1)->constant->dims[1];
}

/* The constant vector that the product's only reader adds to its rows, or NULL. */
static Value *bias_of(const Node *product) {
    const Node *sum = value_only_reader(product->outputs[0]);
    if (!node_is(sum, "Add"))
        return NULL;
    Value *bias = node_input(sum, node_input(sum, 0) == product->outputs[0]);
    bool fits = value_has_weights(bias) && value_rank(bias) == 1 &&
                bias->constant->dims[0] == column_count(product);
    return fits ? bias : NULL;
}

static void merge_products(Patch *patch, Node *node) {
    if (!is_projection(node))
        return;
    Value *input = node_input(node, 0);
    Value *results[MAX_SIBLINGS], *weights[MAX_SIBLINGS], *biases[MAX_SIBLINGS];
    int64_t sizes[MAX_SIBLINGS];
    bool has_biases = true;
    int count = 0, searched = 0;
    for (const Use *use = input->uses; use && count < MAX_SIBLINGS && searched < MAX_SEARCHED_USES;
         use = use->next, searched++) {
        const Node *sibling = use->node;
        if (sibling->graph != node->graph || use_position(use) || !is_projection(sibling))
            continue;
        results[count] = sibling->outputs[0];
        weights[count] = node_input(sibling, 1);
        sizes[count] = column_count(sibling);
        has_biases &= (biases[count++] = bias_of(sibling)) != NULL;
    }
    if (count < 2)
        return;
    Builder *builder = &patch->builder;
    Value *whole =
        build(builder, "MatMul", VALUES(input, build_concat(builder, (Values){weights, count}, 1)));
    whole = build_sum_if_given(
        builder, whole, has_biases ? build_concat(builder, (Values){biases, count}, 0) : NULL);
    Value **parts =
        build_outputs(builder, "Split", VALUES(whole, build_integers(builder, sizes, count)),
                      ATTRIBUTES(attribute_int("axis", value_rank(whole) - 1)), count);
    for (int i = 0; i < count; i++)
        patch_replace(patch, has_biases ? value_only_reader(results[i])->outputs[0] : results[i],
                      parts[i]);
}

const Rule sibling_rules[] = {
    {"merge-products", "On request: joins the MatMuls of one input into one MatMul and a Split",
     merge_products, RULE_ANY_COST | RULE_ON_REQUEST, NULL},
    {0},
};
