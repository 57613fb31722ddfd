/* Binding an operator's formulas to a node. */
#include "graph/arithmetic.h"

#include "base/text.h"

static bool resolve_name(void *node, const char *name, FormulaStep *step) {
    static const char *const inputs[] = {"x", "y",
                                         "z", [FINISH_TOTAL] = "total", [FINISH_COUNT] = "count"};
    for (int input = 0; input < COUNT_OF(inputs); input++) {
        if (string_equal(name, inputs[input])) {
            *step = (FormulaStep){.opcode = FORMULA_INPUT, .input = input};
            return true;
        }
    }
    Attribute value = node ? node_value(node, name) : (Attribute){0};
    *step = (FormulaStep){
        .opcode = FORMULA_CONSTANT,
        .constant = value.type == ATTRIBUTE_INT ? (double)value.integer : value.real,
    };
    return value.type == ATTRIBUTE_INT || value.type == ATTRIBUTE_REAL;
}

bool arithmetic_parse(Formula *formula, const char *text, const Node *node, Arena *arena,
                      Error *error) {
    return formula_parse(formula, text, resolve_name, (void *)node, arena, error);
}

static int add_input(Formula *formula, int input, Arena *arena) {
    LIST_PUSH(arena, &formula->steps, (FormulaStep){.opcode = FORMULA_INPUT, .input = input});
    return formula->steps.count - 1;
}

/* A formula of one step on x and y, applied from the left over any number of inputs. */
static Formula fold_over(const Formula *pair, int input_count, Arena *arena) {
    Formula folded = {0};
    folded.result = add_input(&folded, 0, arena);
    for (int input = 1; input < input_count; input++) {
        FormulaStep step = {.opcode = pair->steps.items[pair->result].opcode,
                            .operands = {folded.result, add_input(&folded, input, arena)}};
        LIST_PUSH(arena, &folded.steps, step);
        folded.result = folded.steps.count - 1;
    }
    return folded;
}

bool node_formulas(const Node *node, NodeFormulas *formulas, Arena *arena) {
    const Operator *op = node->op;
    if (!op)
        return false;
    Arithmetic arithmetic = op->choose_arithmetic ? op->choose_arithmetic(node) : op->arithmetic;
    const char *finish = arithmetic.finish ? arithmetic.finish : "total";
    Error ignored;
    ignored.failed = false;
    formulas->reducer = arithmetic.reducer;
    if (!arithmetic.formula ||
        !arithmetic_parse(&formulas->formula, arithmetic.formula, node, arena, &ignored) ||
        !arithmetic_parse(&formulas->finish, finish, node, arena, &ignored))
        return false;
    if (string_has_suffix(op->inputs, "*"))
        formulas->formula = fold_over(&formulas->formula, node->input_count, arena);
    return true;
}
