/* Formulas on symbolic integers. An element that cannot be told exactly becomes an unknown one. */
#include "graph/arithmetic.h"

#include "formula/block.h"
#include "graph/inference.h"
#include "graph/numbers.h"
#include "index/walk.h"

static Truth is_true(Dim value) {
    Truth is_zero = dim_compare_equal(value, dim_of(0));
    return is_zero == TRUTH_UNKNOWN ? is_zero : (is_zero == TRUTH_YES ? TRUTH_NO : TRUTH_YES);
}

static Dim from_truth(Truth truth, Symbols *symbols) {
    return truth == TRUTH_UNKNOWN ? dim_fresh_integer(symbols) : dim_of(truth == TRUTH_YES);
}

static Dim choose(Dim condition, Dim then, Dim otherwise, Symbols *symbols) {
    Truth truth = dim_equal(then, otherwise) ? TRUTH_YES : is_true(condition);
    if (truth == TRUTH_UNKNOWN)
        return dim_fresh_integer(symbols);
    return truth == TRUTH_YES ? then : otherwise;
}

/* Toward zero, by a divisor that is not negative. */
static Dim truncating_quotient(Dim a, Dim b) {
    return dim_subtract(dim_floor_divide(dim_max(a, dim_of(0)), b),
                        dim_floor_divide(dim_max(dim_scale(a, -1), dim_of(0)), b));
}

static Dim divide(FormulaOpcode opcode, Dim a, Dim b, Symbols *symbols) {
    if (dim_is(b, 0) || dim_lowest(b) < 0)
        return dim_fresh_integer(symbols);
    if (opcode == FORMULA_MODULO || (opcode == FORMULA_REMAINDER && dim_lowest(a) >= 0))
        return dim_modulo(a, b);
    Dim quotient = dim_is(b, 1) ? a : truncating_quotient(a, b);
    return opcode == FORMULA_DIVIDE ? quotient : dim_subtract(a, dim_multiply(quotient, b));
}

/* Dims saturate where the operators wrap. */
static Dim unless_saturated(Dim value, Symbols *symbols) {
    bool saturated = value.constant == INT64_MAX || value.constant == INT64_MIN;
    return saturated ? dim_fresh_integer(symbols) : value;
}

static Dim apply(FormulaOpcode opcode, Dim a, Dim b, Dim c, Symbols *symbols) {
    switch (opcode) {
    case FORMULA_ADD:
        return unless_saturated(dim_add(a, b), symbols);
    case FORMULA_SUBTRACT:
        return unless_saturated(dim_subtract(a, b), symbols);
    case FORMULA_MULTIPLY:
        return unless_saturated(dim_multiply(a, b), symbols);
    case FORMULA_DIVIDE:
    case FORMULA_REMAINDER:
    case FORMULA_MODULO:
        return divide(opcode, a, b, symbols);
    case FORMULA_MIN:
        return dim_min(a, b);
    case FORMULA_MAX:
        return dim_max(a, b);
    case FORMULA_NEGATE:
        return unless_saturated(dim_scale(a, -1), symbols);
    case FORMULA_ABS:
        return unless_saturated(dim_max(a, dim_scale(a, -1)), symbols);
    case FORMULA_EQUAL:
        return from_truth(dim_compare_equal(a, b), symbols);
    case FORMULA_LESS:
        return from_truth(dim_compare_less(a, b), symbols);
    case FORMULA_LESS_EQUAL:
        return choose(from_truth(dim_compare_less(b, a), symbols), dim_of(0), dim_of(1), symbols);
    case FORMULA_NOT:
        return choose(a, dim_of(0), dim_of(1), symbols);
    case FORMULA_AND:
        return choose(a, from_truth(is_true(b), symbols), dim_of(0), symbols);
    case FORMULA_OR:
        return choose(a, dim_of(1), from_truth(is_true(b), symbols), symbols);
    case FORMULA_SELECT:
        return choose(a, b, c, symbols);
    default:
        return dim_fresh_integer(symbols);
    }
}

/* A size that a model keeps in 32 bits is taken to fit there, as it must for the model to work. */
static Dim store_as(Dim value, ElementType element, Symbols *symbols) {
    if (element == ELEMENT_BOOL)
        return from_truth(is_true(value), symbols);
    int64_t top = element_bits(element) >= 32 ? dim_lowest(value) : dim_highest(value);
    bool fits = dim_lowest(value) >= element_lowest(element) && top <= element_highest(element);
    return fits ? value : dim_fresh_integer(symbols);
}

static Dim run_formula(const Formula *formula, const Dim *inputs, Dim *values, Symbols *symbols) {
    for (int number = 0; number < formula->steps.count; number++) {
        const FormulaStep *step = &formula->steps.items[number];
        if (step->opcode == FORMULA_INPUT)
            values[number] = inputs[step->input];
        else if (step->opcode == FORMULA_CONSTANT)
            values[number] = dim_of((int64_t)step->constant);
        else
            values[number] = apply(step->opcode, values[step->operands[0]],
                                   values[step->operands[1]], values[step->operands[2]], symbols);
    }
    return values[formula->result];
}

/* The contents that each access reads, or NULL unless all can have them and some do. */
static Contents *read_contents(const Node *node, const IndexMap *map, Arena *arena) {
    bool some_known = false;
    LIST_EACH (access, &map->accesses) {
        if ((*access)->input == INPUT_ZERO || (*access)->domain.count)
            return NULL;
        some_known |= value_has_contents(node_input(node, (*access)->input));
    }
    Contents *sources = some_known ? ARENA_ARRAY(arena, Contents, map->accesses.count) : NULL;
    for (int i = 0; sources && i < map->accesses.count; i++) {
        Value *input = node_input(node, map->accesses.items[i]->input);
        sources[i] = value_contents(input);
        if (sources[i].count < 0 || input->type.element == ELEMENT_UINT64)
            return NULL;
    }
    return sources;
}

static void compute_contents(Inference *inference, const Node *node, Arena *arena) {
    NodeFormulas formulas;
    const IndexMap *map = node_index_map(node, 0, arena);
    const Contents *sources = map ? read_contents(node, map, arena) : NULL;
    if (!sources || !node_formulas(node, &formulas, arena) ||
        !formula_is_integral(&formulas.formula) || formulas.finish.steps.count > 1)
        return;
    const Walk *walk = walk_create(map, NULL, arena);
    if (!walk || walk->point_count == 0 || walk->point_count > MAX_INFERRED_CONSTANT)
        return;

    Dim *inputs = ARENA_ARRAY(arena, Dim, node->input_count);
    Dim *values = ARENA_ARRAY(arena, Dim, formulas.formula.steps.count);
    Dim results[MAX_CONTENTS] = {0};
    int64_t count = 0, buffer = 0;
    for (Run run = walk_start(walk, 0, walk->point_count, 1); walk_next(&run);) {
        for (int i = 0; i < map->accesses.count; i++) {
            Track track = run_track(&run, i, &buffer);
            inputs[map->accesses.items[i]->input] = sources[i].items[track_position(&track, 0)];
        }
        Dim term = run_formula(&formulas.formula, inputs, values, inference->symbols);
        if (run_output(&run).offset == count)
            results[count++] = term;
        else
            results[count - 1] =
                apply(formulas.reducer, results[count - 1], term, term, inference->symbols);
    }
    for (int i = 0; i < count; i++)
        results[i] = store_as(results[i], node->outputs[0]->type.element, inference->symbols);
    infer_contents(inference, 0, results);
}

void arithmetic_infer_contents(Inference *inference, const Node *node) {
    Arena *arena = arena_create(inference->arena);
    compute_contents(inference, node, arena);
    arena_destroy(arena);
}
