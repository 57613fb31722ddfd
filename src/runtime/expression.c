#include "runtime/expression.h"

#include "graph/numbers.h"
#include "runtime/steps/steps.h"

/* A formula of up to SURE_STEPS always compiles; one past MOST_STEPS gains nothing by growing. */
enum { SURE_STEPS = 12, MOST_STEPS = 64 };

static Expression *create(Planner *planner, FormulaStep step) {
    Expression *expression = ARENA_NEW(planner->scratch, Expression);
    expression->formula.result = formula_add_step(&expression->formula, step, planner->scratch);
    return expression;
}

Expression *expression_of_number(Planner *planner, double number) {
    return create(planner, (FormulaStep){FORMULA_CONSTANT, .constant = number});
}

Expression *expression_of_view(Planner *planner, View view) {
    Expression *expression = create(planner, (FormulaStep){.opcode = FORMULA_INPUT});
    expression->shape = planner_aligned(planner, view);
    expression->leaves.items = &expression->shape;
    expression->leaves.count = 1;
    return expression;
}

Expression *expression_of_producer(Planner *planner, Producer producer, const View *layout) {
    Expression *expression = expression_of_view(planner, *layout);
    expression->producer = ARENA_COPY(planner->scratch, Producer, &producer, 1);
    LIST_EACH (node, &producer.step.nodes) {
        nodes_include(&expression->nodes, *node, planner->scratch);
    }
    return expression;
}

const Expression *expression_of_value(Planner *planner, const Value *value, int64_t count) {
    if (value->constant && tensor_count(value->constant) == 1)
        return expression_of_number(planner, tensor_real(value->constant, 0));
    const Expression *pending = planner_state(planner, value)->pending;
    if (pending && view_count(&pending->shape) == count)
        return pending;
    View view = planner_view(planner, value), *floats = &planner_state(planner, value)->floats;
    if (!floats->buffer && value->constant && value->type.element != ELEMENT_FLOAT)
        *floats = planner_constant(planner,
                                   tensor_convert(planner->arena, value->constant, ELEMENT_FLOAT));
    if (!floats->buffer)
        *floats = plan_conversion(planner, view, ELEMENT_FLOAT, NULL);
    return expression_of_view(planner, *floats);
}

void nodes_include(Nodes *nodes, const Node *node, Arena *arena) {
    enum { MOST_NAMED = 32 };
    if (nodes->count >= MOST_NAMED)
        return;
    LIST_EACH (known, nodes) {
        if (*known == node)
            return;
    }
    LIST_PUSH(arena, nodes, node);
}

int expression_producer_leaf(const Expression *expression) {
    int leaf = expression->leaves.count - 1;
    while (leaf >= 0 && expression->leaves.items[leaf].buffer)
        leaf--;
    return leaf;
}

Expression *expression_copy(Planner *planner, const Expression *expression) {
    Expression *copy = ARENA_COPY(planner->scratch, Expression, expression, 1);
    copy->leaves.items = ARENA_COPY(planner->scratch, View, copy->leaves.items, copy->leaves.count);
    copy->nodes.capacity = copy->leaves.capacity = 0; /* a list at its capacity moves to grow */
    return copy;
}

/* The step that reads `view`, or -1 if it cannot be one more leaf. */
static int add_leaf(Expression *expression, const View *view, Arena *arena) {
    int leaf = 0;
    while (leaf < expression->leaves.count && !view_equal(&expression->leaves.items[leaf], view))
        leaf++;
    if (leaf == expression->leaves.count) {
        if (leaf == TAIL_MAX_INPUTS || (!view->buffer && expression_producer_leaf(expression) >= 0))
            return -1;
        expression->leaves.items[expression->leaves.count++] = *view;
    }
    return formula_add_step(&expression->formula, (FormulaStep){FORMULA_INPUT, .input = leaf},
                            arena);
}

/* The step that gives the operand's value within `expression`, or -1. */
static int add_operand(Expression *expression, const Expression *operand, Arena *arena) {
    if (operand->producer && expression->producer && operand->producer != expression->producer)
        return -1;
    if (operand->producer)
        expression->producer = operand->producer;
    int steps[TAIL_MAX_INPUTS];
    for (int i = 0; i < operand->leaves.count; i++) {
        const View *shape = &expression->shape;
        View leaf = view_broadcast(&operand->leaves.items[i], shape->dims, shape->rank);
        steps[i] = add_leaf(expression, &leaf, arena);
        if (steps[i] < 0)
            return -1;
    }
    LIST_EACH (node, &operand->nodes) {
        nodes_include(&expression->nodes, *node, arena);
    }
    return formula_inline(&expression->formula, &operand->formula, steps, arena);
}

static bool compiles(const Expression *expression, Arena *arena) {
    int count = expression->formula.steps.count;
    TailInput inputs[TAIL_MAX_INPUTS];
    for (int i = 0; i < expression->leaves.count; i++)
        inputs[i] = TAIL_ANY;
    return count <= SURE_STEPS ||
           (count <= MOST_STEPS &&
            tail_compile(&expression->formula, inputs, expression->leaves.count, arena));
}

/* An operator's default often leaves a factor of 1, which would hide a pattern from the kernels. */
static void drop_unit_factors(Formula *formula) {
    FormulaStep *steps = formula->steps.items;
    LIST_EACH (step, &formula->steps) {
        for (int i = 0; i < formula_operand_count(step->opcode); i++) {
            const FormulaStep *operand = &steps[step->operands[i]];
            for (int side = 0; side < 2 && operand->opcode == FORMULA_MULTIPLY; side++) {
                const FormulaStep *factor = &steps[operand->operands[side]];
                if (factor->opcode == FORMULA_CONSTANT && factor->constant == 1)
                    step->operands[i] = operand->operands[1 - side];
            }
        }
    }
}

Expression *expression_apply(Planner *planner, const Formula *formula,
                             const Expression *const *operands, int count, const View *shape) {
    Arena *arena = planner->scratch;
    Expression *result = ARENA_NEW(arena, Expression);
    result->shape = *shape;
    int most_leaves = 0;
    for (int i = 0; i < count; i++)
        most_leaves += operands[i] ? operands[i]->leaves.count : 0;
    result->leaves.items = arena_reserve(arena, most_leaves, sizeof(View));
    int *steps = ARENA_ARRAY(arena, int, count);
    for (int i = 0; i < count; i++) {
        steps[i] = operands[i] ? add_operand(result, operands[i], arena) : 0;
        if (steps[i] < 0)
            return NULL;
    }
    result->formula.result = formula_inline(&result->formula, formula, steps, arena);
    drop_unit_factors(&result->formula);
    formula_prune(&result->formula, arena);
    nodes_include(&result->nodes, planner->node, arena);
    return compiles(result, arena) ? result : NULL;
}

Expression *expression_combine(Planner *planner, FormulaOpcode opcode, const Expression *left,
                               const Expression *right) {
    FormulaStep steps[] = {
        {FORMULA_INPUT, .input = 0}, {FORMULA_INPUT, .input = 1}, {opcode, .operands = {0, 1}}};
    Formula formula = {{steps, COUNT_OF(steps), COUNT_OF(steps)}, 2};
    return expression_apply(planner, &formula, (const Expression *[]){left, right}, 2,
                            &left->shape);
}
