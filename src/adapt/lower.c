#include "adapt/lower.h"

#include "adapt/weights.h"
#include "graph/numbers.h"
#include "graph/signature.h"
#include "ops/arithmetic_parts.h"
#include "optimize/sizes.h"

/* Whether `wide` has every value of `narrow`. A node that only moves elements may change class. */
static bool holds(ElementType wide, ElementType narrow, bool only_moves) {
    static const int exact_bits[ELEMENT_TYPE_COUNT] = {
        [ELEMENT_FLOAT16] = 11, [ELEMENT_FLOAT] = 24, [ELEMENT_DOUBLE] = 53};
    if (element_is(narrow, CLASS_REAL))
        return element_is(wide, CLASS_REAL) && element_bits(wide) >= 32 &&
               element_bits(wide) > element_bits(narrow);
    if (!element_is(narrow, only_moves ? CLASS_INTEGER | CLASS_BOOL : CLASS_INTEGER))
        return false;
    if (element_is(wide, CLASS_REAL))
        return only_moves && element_bits(narrow) <= exact_bits[wide];
    return narrow != ELEMENT_UINT64 && element_lowest(wide) <= element_lowest(narrow) &&
           element_highest(wide) >= element_highest(narrow);
}

static ElementType wider_element(const Node *node, ElementType narrow, Elements elements) {
    static const ElementType candidates[] = {ELEMENT_INT32,   ELEMENT_FLOAT, ELEMENT_INT64,
                                             ELEMENT_INT16,   ELEMENT_UINT8, ELEMENT_INT8,
                                             ELEMENT_FLOAT16, ELEMENT_DOUBLE};
    bool only_moves =
        node->op->kind == OPERATOR_VIEW || node_is(node, "Gather") || node_is(node, "Where");
    for (int i = 0; i < COUNT_OF(candidates); i++)
        if (elements >> candidates[i] & 1 && holds(candidates[i], narrow, only_moves))
            return candidates[i];
    return ELEMENT_UNKNOWN;
}

/* The type means more to these than the range of their values. */
static bool depends_on_element(const Node *node, ElementType element) {
    return node->op->flags & (OPERATOR_QUANTIZING | OPERATOR_RANDOM) || node_is(node, "Cast") ||
           node_is(node, "BitCast") || node_is(node, "BitShift") || node_subgraph(node, 0) ||
           (!element_is(element, CLASS_REAL) && node->op->expand && !node->op->kind);
}

bool lower_element(const Backend *backend, Builder *builder, const Node *node, Value **outputs) {
    ElementType narrow = node_main_element(node);
    Elements elements = backend_elements(backend, node);
    ElementType wide = wider_element(node, narrow, elements);
    if (!narrow || elements >> narrow & 1 || !wide || depends_on_element(node, narrow))
        return false;
    Value **inputs = (Value **)node_inputs(node, builder_arena(builder)).items;
    for (int i = 0; i < node->input_count; i++) {
        unsigned classes = operator_input_classes(node->op, i);
        /* Indices and conditions keep their types. */
        if (inputs[i] && inputs[i]->type.element == narrow &&
            (!i || classes != CLASS_INTEGER || classes == operator_input_classes(node->op, 0)) &&
            element_is(wide, classes))
            inputs[i] = build_cast(builder, inputs[i], wide);
    }
    Value **results = build_like(builder, node, (Values){inputs, node->input_count}, NO_ATTRIBUTES);
    for (int i = 0; i < node->output_count; i++)
        outputs[i] = node->outputs[i]->type.element
                         ? build_cast(builder, results[i], node->outputs[i]->type.element)
                         : results[i];
    return true;
}

/* The size as a vector of one entry, or NULL. */
static Value *build_size_from(Builder *builder, Value *source, Dim size) {
    const Shape *shape = &source->type.shape;
    for (int length = 1; length <= shape->rank; length++)
        for (int begin = 0; begin + length <= shape->rank; begin++) {
            if (!dim_equal(shape_product(shape, begin, begin + length), size))
                continue;
            Value *product = build_sizes(builder, source, begin, begin + 1);
            for (int axis = begin + 1; axis < begin + length; axis++)
                product = build(builder, "Mul",
                                VALUES(product, build_sizes(builder, source, axis, axis + 1)));
            return product;
        }
    return NULL;
}

Value *build_size_among(Builder *builder, Dim size, Values sources) {
    Value *vector = dim_is_constant(size) ? build_vector_of(builder, size.constant) : NULL;
    for (int i = 0; i < sources.count && !vector; i++)
        vector = sources.items[i] ? build_size_from(builder, sources.items[i], size) : NULL;
    return vector;
}

Value *build_size(Builder *builder, Value *value, Dim size, Values others) {
    Value *vector = build_size_among(builder, size, VALUES(value));
    vector = vector ? vector : build_size_among(builder, size, others);
    return vector ? vector : builder_fail(builder, "a size cannot be computed");
}

Value *build_shaped(Builder *builder, Value *value, const Shape *shape, Values others) {
    if (shape_equal(&value->type.shape, shape) || builder->error->failed)
        return value;
    int64_t sizes[MAX_RANK];
    int symbolic = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        sizes[axis] = dim_is_constant(shape->dims[axis]) ? shape->dims[axis].constant : -1;
        symbolic += sizes[axis] < 0;
    }
    Value *parts[MAX_RANK] = {build_integers(builder, sizes, shape->rank)};
    bool is_computed = symbolic > 1 || (symbolic && dim_is(shape_count(shape), 0));
    for (int axis = 0; axis < shape->rank && is_computed; axis++)
        parts[axis] = build_size(builder, value, shape->dims[axis], others);
    Value *result = build_reshape(builder, value, (Values){parts, is_computed ? shape->rank : 1});
    result->type.shape = *shape;
    return result;
}

bool lower_reshaping(Builder *builder, const Node *node, Value **outputs) {
    if (!node_is_reshaping(node) || node_is(node, "Reshape"))
        return false;
    Value *input = node_input(node, 0);
    if (node_is(node, "Identity"))
        outputs[0] = input;
    else if (type_is_ranked(&input->type) && type_is_ranked(&node->outputs[0]->type))
        outputs[0] = build_shaped(builder, input, &node->outputs[0]->type.shape, (Values){0});
    return outputs[0];
}

bool lower_constants(Builder *builder, const Node *node, Value **outputs) {
    if (node->op->expand || node->output_count != 1 || !value_is_computable(node->outputs[0]))
        return false;
    outputs[0] = build_computed(builder, node->outputs[0]);
    return true;
}
