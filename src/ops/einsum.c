/* Einsum, whose equation is its index map. */
#include "base/text.h"
#include "ops/arithmetic_parts.h"
#include "ops/inference_parts.h"

#include <string.h>

/* A label is a letter's place in A-Z a-z, or after those an axis of "...", counted from its end. */
enum { LETTER_COUNT = 52, LABEL_COUNT = LETTER_COUNT + MAX_RANK };

typedef struct Term {
    int rank;
    int labels[MAX_RANK];
    uint64_t set; /* a bit for each label */
} Term;

typedef struct Equation {
    Term *inputs, output;
    uint64_t labels;
    Dim sizes[LABEL_COUNT];
} Equation;

static uint64_t bit(int label) {
    return UINT64_C(1) << label;
}

static bool term_append(Term *term, int label) {
    if (term->rank == MAX_RANK)
        return false;
    term->labels[term->rank++] = label;
    term->set |= bit(label);
    return true;
}

static bool append_ellipsis(Term *term, int count) {
    bool fits = count >= 0;
    while (fits && count > 0)
        fits = term_append(term, LETTER_COUNT + --count);
    return fits;
}

/* Reads `length` characters, in which "..." stands for `ellipsis_rank` axes. */
static bool parse_term(const char *text, size_t length, int ellipsis_rank, Term *term) {
    for (const char *at = text; at < text + length; at++) {
        bool valid = false;
        if (*at >= 'A' && *at <= 'Z') {
            valid = term_append(term, *at - 'A');
        } else if (*at >= 'a' && *at <= 'z') {
            valid = term_append(term, *at - 'a' + LETTER_COUNT / 2);
        } else if (strncmp(at, "...", 3) == 0) {
            valid = append_ellipsis(term, ellipsis_rank);
            ellipsis_rank = -1;
            at += 2;
        }
        if (!valid)
            return false;
    }
    return true;
}

/* Without "->" the output is the ellipsis, then the letters that occur once. */
static bool parse_output(const char *text, uint64_t repeated, Equation *equation) {
    int ellipsis_rank = __builtin_popcountll(equation->labels >> LETTER_COUNT);
    Term *output = &equation->output;
    if (*text)
        return strncmp(text, "->", 2) == 0 &&
               parse_term(text + 2, strlen(text + 2), ellipsis_rank, output) &&
               __builtin_popcountll(output->set & equation->labels) == output->rank;
    bool fits = append_ellipsis(output, ellipsis_rank);
    for (int label = 0; fits && label < LETTER_COUNT; label++)
        if (equation->labels & ~repeated & bit(label))
            fits = term_append(output, label);
    return fits;
}

static bool parse_equation(const Node *node, Equation *equation, Arena *arena) {
    Text compact = {.arena = arena};
    for (const char *at = node_string(node, "equation"); *at; at++)
        text_append_bytes(&compact, at, *at != ' ');
    const char *text = text_string(&compact);
    *equation = (Equation){.inputs = ARENA_ARRAY(arena, Term, node->input_count)};
    uint64_t repeated = 0;
    for (int input = 0; input < node->input_count; input++) {
        if (input > 0 && *text++ != ',')
            return false;
        const Shape *shape = node_input_shape(node, input);
        Term *term = &equation->inputs[input];
        size_t length = strcspn(text, ",-");
        if (!parse_term(text, length, shape->rank - ((int)length - 3), term) ||
            term->rank != shape->rank)
            return false;
        text += length;
        for (int axis = 0; axis < term->rank; axis++) {
            int label = term->labels[axis];
            bool is_new = !(equation->labels & bit(label));
            equation->sizes[label] = is_new
                                         ? shape->dims[axis]
                                         : dim_broadcast(equation->sizes[label], shape->dims[axis]);
            repeated |= is_new ? 0 : bit(label);
            equation->labels |= bit(label);
        }
    }
    return parse_output(text, repeated, equation);
}

static Shape term_shape(const Equation *equation, const Term *term) {
    Shape shape = {0};
    for (int axis = 0; axis < term->rank; axis++)
        shape_append(&shape, equation->sizes[term->labels[axis]]);
    return shape;
}

static bool infer_einsum(Inference *inference, const Node *node) {
    Equation equation;
    if (!parse_equation(node, &equation, inference->arena))
        return infer_fail(inference, "the equation %s is not valid for inputs of these ranks",
                          string_quote(inference->arena, node_string(node, "equation")));
    if (__builtin_popcountll(equation.labels) > MAX_LOOPS)
        return infer_fail(inference, "the equation is past the limit of %d indices", MAX_LOOPS);
    for (int input = 0; input < node->input_count; input++) {
        Shape wanted = term_shape(&equation, &equation.inputs[input]);
        if (!infer_fits(inference, input, &wanted))
            return false;
    }
    Shape shape = term_shape(&equation, &equation.output);
    return infer_output(inference, 0, node_element(node, 0), &shape);
}

static bool index_einsum(const Node *node, int output, IndexMap *map) {
    Equation equation;
    if (output != 0 || !parse_equation(node, &equation, map->arena))
        return false;
    Dim variables[LABEL_COUNT];
    for (int axis = 0; axis < map->rank; axis++)
        variables[equation.output.labels[axis]] = index_map_variable(map, axis);
    for (int label = 0; label < LABEL_COUNT; label++)
        if (equation.labels & ~equation.output.set & bit(label))
            variables[label] = index_map_add_loop(map, LOOP_REDUCING, equation.sizes[label]);
    for (int input = 0; input < node->input_count; input++) {
        Access *access = index_map_add_access(map, input, node_input_shape(node, input));
        for (int axis = 0; axis < access->shape.rank; axis++) {
            int label = equation.inputs[input].labels[axis];
            access->index[axis] =
                index_broadcast(variables[label], equation.sizes[label], access->shape.dims[axis]);
        }
    }
    return true;
}

/* A value whose axes carry the labels of a term. */
typedef struct Operand {
    Value *value;
    Term term;
} Operand;

/* Appends the labels of `from` that are in `set`, and returns the new rank. */
static int append_among(Term *term, const Term *from, uint64_t set) {
    for (int axis = 0; axis < from->rank; axis++)
        if (set & bit(from->labels[axis]))
            term_append(term, from->labels[axis]);
    return term->rank;
}

static int axis_of(const Term *term, int label) {
    int axis = 0;
    while (term->labels[axis] != label)
        axis++;
    return axis;
}

static Value *arrange(Builder *builder, Operand operand, const Term *order) {
    int64_t permutation[MAX_RANK] = {0};
    for (int axis = 0; axis < order->rank; axis++)
        permutation[axis] = axis_of(&operand.term, order->labels[axis]);
    return build_transpose(builder, operand.value, permutation, order->rank);
}

/* Sums over the labels that are not needed. */
static Operand keep_only(Builder *builder, Operand operand, uint64_t needed) {
    unsigned summed = 0;
    for (int axis = 0; axis < operand.term.rank; axis++)
        summed |= needed & bit(operand.term.labels[axis]) ? 0 : 1U << axis;
    Operand kept = {.value = build_reduce(builder, "ReduceSum", operand.value, summed, false)};
    append_among(&kept.term, &operand.term, needed);
    return kept;
}

/* The axes up to `batch` stay, and those before and from `middle` on become one each. */
static Value *as_matrices(Builder *builder, Value *value, int batch, int middle, int rank) {
    if (middle == batch + 1 && rank == batch + 2)
        return value;
    return build_reshape(builder, value,
                         VALUES(build_sizes(builder, value, 0, batch),
                                build_size_product(builder, value, batch, middle),
                                build_size_product(builder, value, middle, rank)));
}

/* Einsum broadcasts the labels that it sums over, and MatMul does not. */
static Value *broadcast_summed(Builder *builder, Operand operand, Operand other, uint64_t summed) {
    Value *value = operand.value;
    for (int axis = 0; axis < operand.term.rank && !builder->error->failed; axis++) {
        int label = operand.term.labels[axis];
        if (!(summed & bit(label)))
            continue;
        int other_axis = axis_of(&other.term, label);
        Dim size = value->type.shape.dims[axis];
        if (dim_same(size, dim_broadcast(size, other.value->type.shape.dims[other_axis])))
            continue;
        Value *sizes[MAX_RANK] = {build_sizes(builder, other.value, other_axis, other_axis + 1)};
        int count = operand.term.rank - axis;
        for (int later = 1; later < count; later++)
            sizes[later] = build_vector_of(builder, 1);
        value = build(builder, "Expand",
                      VALUES(value, build_concat(builder, (Values){sizes, count}, 0)));
    }
    return value;
}

/* One MatMul of [batch, own, summed] with [batch, summed, own]. */
static Operand multiply(Builder *builder, Operand a, Operand b, uint64_t needed) {
    a = keep_only(builder, a, needed | b.term.set);
    b = keep_only(builder, b, needed | a.term.set);
    uint64_t shared = a.term.set & b.term.set;
    a.value = broadcast_summed(builder, a, b, shared & ~needed);
    b.value = broadcast_summed(builder, b, a, shared & ~needed);
    Term left = {0};
    int batch = append_among(&left, &a.term, shared & needed);
    Term right = left;
    int rows_end = append_among(&left, &a.term, ~shared);
    Operand product = {.term = left};
    append_among(&left, &a.term, shared & ~needed);
    int columns_begin = append_among(&right, &a.term, shared & ~needed);
    append_among(&right, &b.term, ~shared);
    append_among(&product.term, &b.term, ~shared);

    Value *x = arrange(builder, a, &left), *y = arrange(builder, b, &right);
    Value *rows = as_matrices(builder, x, batch, rows_end, left.rank);
    Value *matrices = build(
        builder, "MatMul", VALUES(rows, as_matrices(builder, y, batch, columns_begin, right.rank)));
    product.value = build_reshape(builder, matrices,
                                  VALUES(build_sizes(builder, matrices, 0, batch),
                                         build_sizes(builder, x, batch, rows_end),
                                         build_sizes(builder, y, columns_begin, right.rank)));
    return product;
}

static void expand_einsum(Builder *builder, const Node *node, Value **outputs) {
    Equation equation;
    if (!parse_equation(node, &equation, builder_arena(builder)))
        return;
    uint64_t *needed = ARENA_ARRAY(builder_arena(builder), uint64_t, node->input_count);
    uint64_t later = equation.output.set;
    for (int input = node->input_count - 1; input >= 0; input--) {
        needed[input] = later;
        later |= equation.inputs[input].set;
        if (__builtin_popcountll(equation.inputs[input].set) != equation.inputs[input].rank)
            builder_fail(builder, "a diagonal cannot be written as a matrix product");
    }
    Operand result = {node_input(node, 0), equation.inputs[0]};
    for (int input = 1; input < node->input_count && !builder->error->failed; input++)
        result =
            multiply(builder, result, (Operand){node_input(node, input), equation.inputs[input]},
                     needed[input]);
    if (!builder->error->failed)
        outputs[0] =
            arrange(builder, keep_only(builder, result, equation.output.set), &equation.output);
}

const Operator einsum_operators[] = {
    {"Einsum", .since = 12, .kind = OPERATOR_REDUCTION, .inputs = "T*",
     .attributes = SPECS({"equation", .type = ATTRIBUTE_STRING, .required = true}),
     .infer = infer_einsum, .index = index_einsum, .arithmetic = {"x * y", FORMULA_ADD, NULL},
     .expand = expand_einsum, LATER_TYPES(.bfloat16 = 28)},
    {0},
};
