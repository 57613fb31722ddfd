/* Operators that exporters spell out, recognised where the opset has them. */
#include "graph/inference.h"
#include "ops/arithmetic_parts.h"
#include "optimize/matching.h"

#include <math.h>

enum { MAX_FACTORS = 4 };

/* A product in whatever order and grouping: a constant times up to MAX_FACTORS values. */
typedef struct Product {
    double constant;
    int count;
    Value *factors[MAX_FACTORS];
} Product;

/* Opens products that have no other reader, but never `whole`. */
static bool collect_factors(Product *product, Value *value, const Value *whole, int depth) {
    bool may_open = value != whole && depth <= MAX_FACTORS && (!depth || value_only_reader(value));
    const Node *node = may_open ? value->producer : NULL;
    double number = 1;
    if (is_uniform(value, &number)) {
        product->constant *= number;
        return true;
    }
    if (node && made_by(value, "Mul"))
        return collect_factors(product, node_input(node, 0), whole, depth + 1) &&
               collect_factors(product, node_input(node, 1), whole, depth + 1);
    if (node && made_by(value, "Div") && is_uniform(node_input(node, 1), &number)) {
        product->constant /= number;
        return collect_factors(product, node_input(node, 0), whole, depth + 1);
    }
    bool is_power = node && made_by(value, "Pow") &&
                    (is_all(node_input(node, 1), 2) || is_all(node_input(node, 1), 3));
    if (is_power)
        is_uniform(node_input(node, 1), &number);
    for (int i = 0; i < (is_power ? number : 1); i++) {
        if (product->count == MAX_FACTORS)
            return false;
        product->factors[product->count++] = is_power ? node_input(node, 0) : value;
    }
    return true;
}

/* The count is 0 for a product of too many. */
static Product factors_of(Value *value, const Value *whole) {
    Product product = {.constant = 1};
    return collect_factors(&product, value, whole, 0) ? product : (Product){0};
}

/* Exporters write these constants to a float's precision at best. */
static bool is_near(double number, double wanted) {
    return fabs(number - wanted) <= 1e-6 * fabs(wanted);
}

/* Whether value = constant * x^power */
static bool is_monomial(Value *value, const Value *x, double constant, int power) {
    Product product = value ? factors_of(value, x) : (Product){0};
    for (int i = 0; i < product.count; i++)
        if (product.factors[i] != x)
            return false;
    return product.count == power && is_near(product.constant, constant);
}

/* y, for a value that is y + addend; else NULL */
static Value *before_adding(const Value *value, double addend) {
    double number = 0;
    Value *other = beside_uniform(made_by(value, "Add"), &number);
    return other && number == addend ? other : NULL;
}

/* sqrt(2 / pi) (x + 0.044715 x^3) */
static bool is_gelu_cubic(Value *value, const Value *x) {
    Product product = value ? factors_of(value, x) : (Product){0};
    const Node *sum = product.count == 1 ? made_by(product.factors[0], "Add") : NULL;
    if (!sum || !is_near(product.constant, sqrt(2 / M_PI)))
        return false;
    int side = node_input(sum, 0) == x;
    return node_input(sum, !side) == x && is_monomial(node_input(sum, side), x, 0.044715, 3);
}

/* Whether constant * gate = clip(x / 6 + 1 / 2, 0, 1) */
static bool is_hard_gate(const Value *gate, const Value *x, double constant) {
    const Node *node = gate->producer;
    if (argument_of(gate, "HardSigmoid") == x)
        return constant == 1 && is_near(node_real(node, "alpha"), 1.0 / 6) &&
               node_real(node, "beta") == 0.5;
    return before_adding(argument_of(gate, "Clip"), 3) == x && is_near(constant, 1.0 / 6) &&
           is_all(node_input(node, 1), 0) && is_all(node_input(node, 2), 6);
}

/* The operator that constant * x * gate is, or NULL. */
static const char *name_activation(const Value *x, const Value *gate, double constant,
                                   const char **approximation) {
    const Value *odd = constant == 0.5 ? before_adding(gate, 1) : NULL;
    *approximation = is_gelu_cubic(argument_of(odd, "Tanh"), x) ? "tanh" : NULL;
    if (*approximation || is_monomial(argument_of(odd, "Erf"), x, M_SQRT1_2, 1))
        return "Gelu";
    if (is_hard_gate(gate, x, constant))
        return "HardSwish";
    if (constant == 1 && argument_of(gate, "Sigmoid") == x)
        return "Swish";
    return constant == 1 && argument_of(argument_of(gate, "Tanh"), "Softplus") == x ? "Mish" : NULL;
}

static void recognize_activation(Patch *patch, Node *node) {
    if ((!node_is(node, "Mul") && !node_is(node, "Div")) ||
        node->outputs[0]->type.element != ELEMENT_FLOAT)
        return;
    Product product = factors_of(node->outputs[0], NULL);
    for (int side = 0; side < 2 && product.count == 2; side++) {
        Value *x = product.factors[side];
        const char *approximation = NULL;
        const char *name =
            name_activation(x, product.factors[!side], product.constant, &approximation);
        if (name && !patch_can_use(patch, name)) {
            patch_decline(patch, "the model's opset has no %s", name);
            return;
        }
        if (name) {
            patch_replace(patch, node->outputs[0],
                          build_with(&patch->builder, name, VALUES(x),
                                     approximation ? ATTRIBUTES(attribute_string("approximate",
                                                                                 approximation))
                                                   : NO_ATTRIBUTES));
            return;
        }
    }
}

/* y, for a value that is the mean of y over its axes from `*axis` on; else NULL */
static Value *averaged(const Value *value, int *axis) {
    const Node *mean = made_by(value, "ReduceMean");
    int rank = value ? value->type.shape.rank : 0;
    Axes axes;
    if (!mean || !node_int(mean, "keepdims") || !node_tensor(mean, 1) ||
        !axes_read(node_tensor(mean, 1), rank, &axes, NULL) || !axes.count ||
        axes.mask != axes_between(rank - axes.count, rank))
        return NULL;
    *axis = rank - axes.count;
    return node_input(mean, 0);
}

static Value *build_filled(Builder *builder, double number, const int64_t *dims, int rank) {
    return build(
        builder, "Expand",
        VALUES(build_scalar(builder, ELEMENT_FLOAT, number), build_integers(builder, dims, rank)));
}

/* d / sqrt(mean(d^2) + epsilon), where d is x - mean(x) or just x. The scale starts as ones, and
 * fold-affine then takes in the Mul and Add that follow. */
static void recognize_norm(Patch *patch, Node *node) {
    const Type *type = &node->outputs[0]->type;
    if (!node_is(node, "Div") || type->element != ELEMENT_FLOAT)
        return;
    Value *x = node_input(node, 0);
    double epsilon = 0;
    int axis = 0;
    int mean_axis = 0;
    const Node *sum = made_by(argument_of(node_input(node, 1), "Sqrt"), "Add");
    if (!is_monomial(averaged(beside_uniform(sum, &epsilon), &axis), x, 1, 2))
        return;
    const Node *centring = made_by(x, "Sub");
    bool centres = centring &&
                   averaged(node_input(centring, 1), &mean_axis) == node_input(centring, 0) &&
                   mean_axis == axis;
    const char *name = centres ? "LayerNormalization" : "RMSNormalization";
    if (!patch_can_use(patch, name)) {
        patch_decline(patch, "the model's opset has no %s", name);
        return;
    }
    int64_t dims[MAX_RANK];
    int rank = x->type.shape.rank - axis;
    for (int i = 0; i < rank; i++) {
        if (!dim_is_constant(x->type.shape.dims[axis + i]) ||
            dim_is(x->type.shape.dims[axis + i], 0)) {
            patch_decline(patch, "the normalised axes are empty or have no fixed size");
            return;
        }
        dims[i] = x->type.shape.dims[axis + i].constant;
    }
    Builder *builder = &patch->builder;
    Value *ones = build_filled(builder, 1, dims, rank);
    patch_replace(
        patch, node->outputs[0],
        build_with(builder, name, VALUES(centres ? node_input(centring, 0) : x, ones),
                   ATTRIBUTES(attribute_int("axis", -rank), attribute_real("epsilon", epsilon))));
}

/* InstanceNormalization of [N, groups, rest], reshaped back. Only for the runtime: other engines
 * run GroupNormalization more slowly than this. */
static void recognize_group_norm(Patch *patch, Node *node) {
    const Node *norm =
        node_is(node, "Reshape") ? made_by(node_input(node, 0), "InstanceNormalization") : NULL;
    Value *x = norm ? argument_of(node_input(norm, 0), "Reshape") : NULL;
    if (!x || !patch->optimizer->options->for_runtime || x->type.element != ELEMENT_FLOAT ||
        value_rank(x) < 3 || !is_all(node_input(norm, 1), 1) || !is_all(node_input(norm, 2), 0))
        return;
    const Shape *grouped = node_input_shape(norm, 0);
    Dim channels = x->type.shape.dims[1];
    if (!dim_equal(grouped->dims[0], x->type.shape.dims[0]) || !dim_is_constant(channels) ||
        !dim_is_constant(grouped->dims[1]))
        return;
    Builder *builder = &patch->builder;
    Values inputs = VALUES(x, build_filled(builder, 1, &channels.constant, 1),
                           build_filled(builder, 0, &channels.constant, 1));
    patch_replace(patch, node->outputs[0],
                  build_with(builder, "GroupNormalization", inputs,
                             ATTRIBUTES(attribute_int("num_groups", grouped->dims[1].constant),
                                        attribute_real("epsilon", node_real(norm, "epsilon")))));
}

static bool same_axes(const Value *a, const Value *b, int a_first, int b_first) {
    for (int i = 0; i < 2; i++)
        if (!dim_equal(a->type.shape.dims[a_first + i], b->type.shape.dims[b_first + i]))
            return false;
    return true;
}

/* The MatMul of a value that is (q k) * scale, with the scale positive; else NULL. */
static const Node *scaled_product(Value *value, double *scale) {
    Product product = factors_of(value, NULL);
    *scale = product.constant;
    return product.count == 1 && *scale > 0 ? made_by(product.factors[0], "MatMul") : NULL;
}

/* softmax(q k * scale + mask) v, all with the same batch and heads */
static void recognize_attention(Patch *patch, Node *node) {
    const Node *softmax = node_is(node, "MatMul") ? made_by(node_input(node, 0), "Softmax") : NULL;
    if (!softmax || patch->optimizer->options->for_runtime ||
        node_input_shape(node, 0)->rank != 4 || node_axis(softmax, "axis", 4) != 3 ||
        node->outputs[0]->type.element != ELEMENT_FLOAT)
        return;
    Value *scores = node_input(softmax, 0);
    Value *mask = NULL;
    double scale = 1;
    const Node *sum = made_by(scores, "Add");
    const Node *product = sum ? NULL : scaled_product(scores, &scale);
    for (int side = 0; sum && side < 2 && !product; side++) {
        product = scaled_product(node_input(sum, side), &scale);
        mask = node_input(sum, !side);
    }
    if (!product || is_empty(scores) || is_empty(node_input(product, 0)) ||
        is_empty(node->outputs[0]))
        return;
    if (!patch_can_use(patch, "Attention")) {
        patch_decline(patch, "the model's opset has no Attention");
        return;
    }
    Value *operands[] = {node_input(product, 0), node_input(product, 1), node_input(node, 1)};
    for (int i = 0; i < 3; i++)
        if (value_rank(operands[i]) != 4 || !same_axes(operands[i], scores, 0, 0)) {
            patch_decline(patch, "the operands broadcast over batch or heads");
            return;
        }
    if (mask && (value_rank(mask) < 2 || !same_axes(mask, scores, value_rank(mask) - 2, 2))) {
        patch_decline(patch, "the mask broadcasts over queries or keys");
        return;
    }
    Builder *builder = &patch->builder;
    Value *keys = build_matrix_transpose(builder, operands[1]);
    patch_replace(patch, node->outputs[0],
                  build_with(builder, "Attention", VALUES(operands[0], keys, operands[2], mask),
                             ATTRIBUTES(attribute_real("scale", scale))));
}

const Rule recognition_rules[] = {
    {"recognize-activation", "Recognises Gelu, HardSwish, Swish and Mish", recognize_activation, 0,
     NULL},
    {"recognize-norm", "Recognises LayerNormalization and RMSNormalization", recognize_norm, 0,
     NULL},
    {"recognize-group-norm", "Recognises GroupNormalization, in a model that is run",
     recognize_group_norm, 0, NULL},
    {"recognize-attention", "Recognises Attention", recognize_attention, 0, NULL},
    {0},
};
