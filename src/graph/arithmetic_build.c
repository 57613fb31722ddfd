/* Spelling a formula as nodes. */
#include "graph/arithmetic.h"

#include "graph/builder.h"

/* The operator of each opcode that has one of its own in every opset that has the rest. */
static const char *const operator_names[] = {
    [FORMULA_ADD] = "Add",
    [FORMULA_SUBTRACT] = "Sub",
    [FORMULA_MULTIPLY] = "Mul",
    [FORMULA_DIVIDE] = "Div",
    [FORMULA_MODULO] = "Mod",
    [FORMULA_POWER] = "Pow",
    [FORMULA_MIN] = "Min",
    [FORMULA_MAX] = "Max",
    [FORMULA_EQUAL] = "Equal",
    [FORMULA_LESS] = "Less",
    [FORMULA_LESS_EQUAL] = "LessOrEqual",
    [FORMULA_AND] = "And",
    [FORMULA_OR] = "Or",
    [FORMULA_NOT] = "Not",
    [FORMULA_SELECT] = "Where",
    [FORMULA_BIT_AND] = "BitwiseAnd",
    [FORMULA_BIT_OR] = "BitwiseOr",
    [FORMULA_BIT_XOR] = "BitwiseXor",
    [FORMULA_BIT_NOT] = "BitwiseNot",
    [FORMULA_NEGATE] = "Neg",
    [FORMULA_ABS] = "Abs",
    [FORMULA_FLOOR] = "Floor",
    [FORMULA_CEIL] = "Ceil",
    [FORMULA_ROUND] = "Round",
    [FORMULA_SQRT] = "Sqrt",
    [FORMULA_EXP] = "Exp",
    [FORMULA_LOG] = "Log",
    [FORMULA_ERF] = "Erf",
    [FORMULA_SIGMOID] = "Sigmoid",
    [FORMULA_SIN] = "Sin",
    [FORMULA_COS] = "Cos",
    [FORMULA_TAN] = "Tan",
    [FORMULA_ASIN] = "Asin",
    [FORMULA_ACOS] = "Acos",
    [FORMULA_ATAN] = "Atan",
    [FORMULA_SINH] = "Sinh",
    [FORMULA_COSH] = "Cosh",
    [FORMULA_TANH] = "Tanh",
    [FORMULA_ASINH] = "Asinh",
    [FORMULA_ACOSH] = "Acosh",
    [FORMULA_ATANH] = "Atanh",
};

static Value *build_operation(Builder *builder, FormulaOpcode opcode, Values operands) {
    Value *first = operands.items[0];
    switch (opcode) {
    case FORMULA_REMAINDER:
        return build_with(builder, "Mod", operands, ATTRIBUTES(attribute_int("fmod", 1)));
    case FORMULA_SHIFT_LEFT:
    case FORMULA_SHIFT_RIGHT:
        return build_with(builder, "BitShift", operands,
                          ATTRIBUTES(attribute_string(
                              "direction", opcode == FORMULA_SHIFT_LEFT ? "LEFT" : "RIGHT")));
    case FORMULA_EXPM1:
        return build_formula(builder, "exp(x) - 1", first, NULL, NULL);
    case FORMULA_LOG1P:
        return build_formula(builder, "log(x + 1)", first, NULL, NULL);
    default:
        return build(builder, operator_names[opcode], operands);
    }
}

static bool takes_bool(FormulaOpcode opcode, int operand) {
    return opcode == FORMULA_AND || opcode == FORMULA_OR || opcode == FORMULA_NOT ||
           (opcode == FORMULA_SELECT && operand == 0);
}

static Value *build_step(Builder *builder, const FormulaStep *step, Value *const *earlier,
                         ElementType element) {
    if (step->opcode == FORMULA_CONSTANT)
        return build_scalar(builder, element, step->constant);
    Value *operands[3] = {earlier[step->operands[0]]};
    int count = formula_operand_count(step->opcode);
    for (int i = 0; i < count; i++) {
        operands[i] = earlier[step->operands[i]];
        if (takes_bool(step->opcode, i))
            operands[i] = build_cast(builder, operands[i], ELEMENT_BOOL);
        else if (operands[i]->type.element == ELEMENT_BOOL)
            operands[i] = build_cast(builder, operands[i], element);
    }
    return build_operation(builder, step->opcode, (Values){operands, count});
}

static Value *build_steps(Builder *builder, const Formula *formula, Values inputs) {
    ElementType element = ELEMENT_BOOL;
    for (int i = 0; i < inputs.count && element == ELEMENT_BOOL; i++)
        element = inputs.items[i] ? inputs.items[i]->type.element : element;
    Value **values = ARENA_ARRAY(builder_arena(builder), Value *, formula->steps.count);
    for (int number = 0; number < formula->steps.count; number++) {
        const FormulaStep *step = &formula->steps.items[number];
        if (step->opcode != FORMULA_INPUT)
            values[number] = build_step(builder, step, values, element);
        else if (step->input < inputs.count && inputs.items[step->input])
            values[number] = inputs.items[step->input];
        else
            return builder_fail(builder, "input %d of a formula is missing", step->input);
    }
    return values[formula->result];
}

Value *build_formula(Builder *builder, const char *text, Value *x, Value *y, Value *z) {
    Formula formula;
    if (!arithmetic_parse(&formula, text, NULL, builder_arena(builder), builder->error))
        return builder_fail(builder, "the formula is not valid");
    return build_steps(builder, &formula, VALUES(x, y, z, [FINISH_TOTAL] = x));
}

Value *build_node_formula(Builder *builder, const Node *node) {
    NodeFormulas formulas;
    if (!node_has_kind(node, OPERATOR_ELEMENTWISE) ||
        !node_formulas(node, &formulas, builder_arena(builder)))
        return builder_fail(builder, "%s has no element-wise formula", node->op_type);
    Values inputs = node_inputs(node, builder_arena(builder));
    return build_cast(builder, build_steps(builder, &formulas.formula, inputs),
                      node->outputs[0]->type.element);
}
