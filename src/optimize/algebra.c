/* Identities of element-wise operators. A constant is neutral only if it is so exactly. */
#include "graph/numbers.h"
#include "optimize/matching.h"

#include <math.h>

static const struct Neutral {
    const char *name;
    double number;
} neutrals[] = {
    {"Add", 0}, {"Sub", 0}, {"Mul", 1}, {"Div", 1},   {"Pow", 1},         {"And", 1},
    {"Or", 0},  {"Xor", 0}, {"Sum", 0}, {"PRelu", 1}, {"Max", -INFINITY}, {"Min", INFINITY},
};

/* The input that the node passes on, but for broadcasting; NULL if it does more. */
static Value *passed_input(const Node *node) {
    if (node->input_count == 1 && IS_ANY_OF(node, "Sum", "Mean", "Max", "Min", "Clip"))
        return node_input(node, 0);
    if (node_is(node, "Dropout")) {
        bool mask_is_read = node->output_count > 1 && node->outputs[1]->uses;
        bool trains = node_input(node, 2) && !is_all(node_input(node, 2), 0);
        return mask_is_read || trains ? NULL : node_input(node, 0);
    }
    double condition = 0;
    if (node_is(node, "Where") && node_input(node, 1) == node_input(node, 2))
        return node_input(node, 1);
    if (node_is(node, "Where") && is_uniform(node_input(node, 0), &condition))
        return node_input(node, condition ? 1 : 2);
    if (!node_has_kind(node, OPERATOR_ELEMENTWISE) || node->input_count != 2)
        return NULL;
    for (const struct Neutral *neutral = neutrals; neutral < neutrals + COUNT_OF(neutrals);
         neutral++)
        for (int side = !node_has_flag(node, OPERATOR_COMMUTES);
             side < 2 && node_is(node, neutral->name); side++)
            if (is_all(node_input(node, side), neutral->number))
                return node_input(node, !side);
    return NULL;
}

/* Whether the value, or a product or view of it a few steps on, is divided by. The sign of a zero
 * then decides that of an infinity, and adding 0 is how a model gets rid of -0. */
static bool reaches_divisor(const Value *value, int steps) {
    VALUE_EACH_USE (use, value) {
        const Node *reader = use->node;
        if (node_is(reader, "Reciprocal") || (node_is(reader, "Div") && use_position(use)))
            return true;
        bool keeps_sign = node_has_kind(reader, OPERATOR_VIEW) ||
                          IS_ANY_OF(reader, "Mul", "Div", "Neg", "Sqrt", "Cast");
        if (steps && keeps_sign && reaches_divisor(reader->outputs[0], steps - 1))
            return true;
    }
    return false;
}

static void drop_neutral(Patch *patch, Node *node) {
    Value *input = passed_input(node);
    if (input && IS_ANY_OF(node, "Add", "Sum") && reaches_divisor(node->outputs[0], 4))
        patch_decline(patch, "adding 0 turns -0 into 0, and the sum is divided by");
    else if (input)
        patch_replace(patch, node->outputs[0], input);
}

/* f(f(x)) is x or f(x) */
static void drop_repeat(Patch *patch, Node *node) {
    const Node *inner = node->input_count == 1 ? node_input(node, 0)->producer : NULL;
    if (!inner || inner->op != node->op || !inner->is_inferred)
        return;
    if (node_has_flag(node, OPERATOR_INVOLUTION))
        patch_replace(patch, node->outputs[0], node_input(inner, 0));
    else if (node_has_flag(node, OPERATOR_IDEMPOTENT))
        patch_replace(patch, node->outputs[0], inner->outputs[0]);
}

/* y, for a value that is 1 / y */
static Value *inverted(const Value *value) {
    const Node *reciprocal = made_by(value, "Reciprocal");
    const Node *quotient = made_by(value, "Div");
    if (quotient && element_is(value->type.element, CLASS_REAL) &&
        is_all(node_input(quotient, 0), 1))
        return node_input(quotient, 1);
    return reciprocal ? node_input(reciprocal, 0) : NULL;
}

/* x * (1 / y) = x / y;  x + -y = x - y;  x - -y = x + y;  where(!c, a, b) = where(c, b, a) */
static void use_inverse(Patch *patch, Node *node) {
    Builder *builder = &patch->builder;
    Value *result = NULL;
    if (node_is(node, "Where") && argument_of(node_input(node, 0), "Not"))
        result = build(builder, "Where",
                       VALUES(argument_of(node_input(node, 0), "Not"), node_input(node, 2),
                              node_input(node, 1)));
    for (int side = 1; side >= 0 && !result && node->input_count == 2; side--) {
        Value *operand = node_input(node, side);
        Value *other = node_input(node, !side);
        if (node_is(node, "Mul") && inverted(operand))
            result = build(builder, "Div", VALUES(other, inverted(operand)));
        else if (node_is(node, "Add") && argument_of(operand, "Neg"))
            result = build(builder, "Sub", VALUES(other, argument_of(operand, "Neg")));
        else if (node_is(node, "Sub") && side && argument_of(operand, "Neg"))
            result = build(builder, "Add", VALUES(other, argument_of(operand, "Neg")));
    }
    if (result)
        patch_replace(patch, node->outputs[0], result);
}

/* How many binary digits of a number a type keeps, and up to what power of two. */
typedef struct Range {
    int digits, exponent;
    bool is_signed;
} Range;

static Range element_range(ElementType element) {
    int bits = element_bits(element);
    switch (element) {
    case ELEMENT_FLOAT16:
        return (Range){11, 15, true};
    case ELEMENT_BFLOAT16:
        return (Range){8, 127, true};
    case ELEMENT_FLOAT:
        return (Range){24, 127, true};
    case ELEMENT_DOUBLE:
        return (Range){53, 1023, true};
    case ELEMENT_BOOL:
        return (Range){1, 1, false};
    default:
        bits -= element_is(element, CLASS_SIGNED);
        return element_is(element, CLASS_INTEGER) && bits > 6
                   ? (Range){bits, bits, element_is(element, CLASS_SIGNED)}
                   : (Range){0, 0, false};
    }
}

/* Whether casting by way of `middle` gives what casting straight does. */
static bool is_transparent(ElementType source, ElementType middle, ElementType target) {
    Range from = element_range(source);
    Range through = element_range(middle);
    bool becomes_real = element_is(middle, CLASS_REAL) && !element_is(source, CLASS_REAL);
    /* Out of range, an integer wraps and a real does not. */
    bool may_wrap = becomes_real && element_is(target, CLASS_INTEGER) && target != source;
    return from.digits && element_range(target).digits && through.digits >= from.digits &&
           through.exponent >= from.exponent && through.is_signed >= from.is_signed && !may_wrap &&
           (element_is(middle, CLASS_REAL) || !element_is(source, CLASS_REAL));
}

static void merge_casts(Patch *patch, Node *node) {
    if (!IS_ANY_OF(node, "Cast", "CastLike"))
        return;
    Value *input = node_input(node, 0);
    ElementType target = node->outputs[0]->type.element;
    const Node *inner = made_by(input, "Cast");
    if (target == ELEMENT_UNKNOWN)
        return;
    if (input->type.element == target) {
        patch_replace(patch, node->outputs[0], input);
        return;
    }
    if (inner && is_transparent(node_input(inner, 0)->type.element, input->type.element, target)) {
        patch_replace(patch, node->outputs[0],
                      build_cast(&patch->builder, node_input(inner, 0), target));
        return;
    }
    if (inner && node_is(node, "Cast"))
        patch_decline(patch, "the Cast before loses information");
    if (node_is(node, "Cast"))
        return;
    Attribute *attributes = ARENA_ARRAY(patch->scratch, Attribute, node->attributes.count + 1);
    for (int i = 0; i < node->attributes.count; i++)
        attributes[i] = node->attributes.items[i];
    attributes[node->attributes.count] = attribute_int("to", target);
    patch_replace(patch, node->outputs[0],
                  build_with(&patch->builder, "Cast", VALUES(input),
                             (Attributes){attributes, node->attributes.count + 1}));
}

/* y = min(max(input, low), high) */
typedef struct Clamp {
    Value *input;
    double low, high;
} Clamp;

static bool read_clamp(const Node *node, Clamp *clamp) {
    if (!node_has_kind(node, OPERATOR_ELEMENTWISE) || !node->is_inferred)
        return false;
    *clamp = (Clamp){node_input(node, 0), node_is(node, "Relu") ? 0 : -INFINITY, INFINITY};
    if (IS_ANY_OF(node, "Max", "Min"))
        clamp->input = beside_uniform(node, node_is(node, "Max") ? &clamp->low : &clamp->high);
    else if (node_is(node, "Clip"))
        return (!node_input(node, 1) || is_uniform(node_input(node, 1), &clamp->low)) &&
               (!node_input(node, 2) || is_uniform(node_input(node, 2), &clamp->high));
    else
        return node_is(node, "Relu");
    return clamp->input;
}

static double apply_clamp(const Clamp *clamp, double number) {
    return fmin(fmax(number, clamp->low), clamp->high);
}

static Value *build_bound(Builder *builder, ElementType element, double bound) {
    return isinf(bound) ? NULL : build_scalar(builder, element, bound);
}

/* A clamp of a clamp is the clamp between the images of the two infinities. */
static void merge_clamps(Patch *patch, Node *node) {
    Clamp outer;
    Clamp inner;
    if (!read_clamp(node, &outer) || !read_clamp(outer.input->producer, &inner))
        return;
    double low = apply_clamp(&outer, apply_clamp(&inner, -INFINITY));
    double high = apply_clamp(&outer, apply_clamp(&inner, INFINITY));
    ElementType element = inner.input->type.element;
    /* Engines have Clip for fewer types than Min and Max. */
    bool has_clip =
        element == ELEMENT_FLOAT || node_is(node, "Clip") || made_by(outer.input, "Clip");
    if (!has_clip || low == INFINITY || high == -INFINITY)
        return;
    Builder *builder = &patch->builder;
    patch_replace(patch, node->outputs[0],
                  build(builder, "Clip",
                        VALUES(inner.input, build_bound(builder, element, low),
                               build_bound(builder, element, high))));
}

const Rule algebra_rules[] = {
    {"drop-neutral", "Removes what passes its input on: x + 0, x * 1, Dropout, a fixed Where",
     drop_neutral, 0, NULL},
    {"drop-repeat", "Simplifies an operator applied twice, as Neg or Abs", drop_repeat, 0, NULL},
    {"use-inverse", "Takes a Reciprocal, Neg or Not into the operator that reads it", use_inverse,
     0, NULL},
    {"merge-casts", "Removes Casts that lose nothing, and turns CastLike into Cast", merge_casts,
     RULE_UNRANKED | RULE_REFINES | RULE_ANY_COST, NULL},
    {"merge-clamps", "Joins chains of Relu, Clip, Min and Max into one Clip", merge_clamps, 0,
     NULL},
    {0},
};
