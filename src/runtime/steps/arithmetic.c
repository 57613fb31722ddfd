/* Element-wise operators and reductions, from their formulas and index maps. */
#include "graph/arithmetic.h"
#include "kernels/reduce.h"
#include "runtime/expression.h"
#include "runtime/steps/steps.h"

static bool is_held_by_floats(const Value *value) {
    return value->type.element == ELEMENT_FLOAT || value->type.element == ELEMENT_BOOL;
}

bool node_is_float_arithmetic(const Node *node) {
    if (!node_has_kind(node, OPERATOR_ELEMENTWISE) || !is_held_by_floats(node->outputs[0]) ||
        node->input_count > TAIL_MAX_INPUTS)
        return false;
    /* A cast to bool rounds when it stores, which its formula does not say. */
    if (node->outputs[0]->type.element == ELEMENT_BOOL && node->op->result != ELEMENT_BOOL &&
        node_input(node, 0)->type.element != ELEMENT_BOOL)
        return false;
    for (int i = 0; i < node->input_count; i++) {
        const Value *input = node_input(node, i);
        bool is_exponent = i == 1 && node_is(node, "Pow") && input->constant;
        if (input && !is_held_by_floats(input) && !is_exponent)
            return false;
    }
    return true;
}

static Expression *apply_to_inputs(Planner *planner, const Formula *formula, const View *shape) {
    const Node *node = planner->node;
    const Expression **operands =
        ARENA_ARRAY(planner->scratch, const Expression *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        if (formula_find_input(formula, i) >= 0)
            operands[i] = expression_of_value(planner, node_input(node, i), view_count(shape));
    return expression_apply(planner, formula, operands, node->input_count, shape);
}

/* Stores the node's inputs one by one, until what is left fits one expression. */
static Expression *apply_formula(Planner *planner, const Formula *formula, const View *shape) {
    Expression *result = apply_to_inputs(planner, formula, shape);
    for (int i = 0; !result && i < planner->node->input_count; i++) {
        const Value *input = node_input(planner->node, i);
        if (!input || !planner_state(planner, input)->pending)
            continue;
        planner_view(planner, input);
        result = apply_to_inputs(planner, formula, shape);
    }
    return result;
}

bool plan_arithmetic(Planner *planner, const Node *node) {
    NodeFormulas formulas;
    View shape = layout_of(node->outputs[0]);
    if (!node_formulas(node, &formulas, planner->scratch))
        return false;
    const Expression *result = apply_formula(planner, &formulas.formula, &shape);
    if (result)
        planner_define_pending(planner, node->outputs[0], result);
    return result != NULL;
}

static size_t reduction_scratch_size(const void *job, const Call *call) {
    (void)call;
    return reduce_scratch_size(job);
}

static bool run_reduction(const void *job, const Call *call) {
    Reduce reduce = *(const Reduce *)job;
    reduce.y = call->data[0];
    reduce.x = call->data[1];
    reduce_run(&reduce, &call->workers);
    return true;
}

static const StepKind reduction_step = {
    .name = "reduction", .run = run_reduction, .scratch_size = reduction_scratch_size};

/* For a reduction of whole axes of one input, the output axis of each of its axes, or -1 for one
 * that is reduced or has size 1. */
static bool find_kept_axes(const IndexMap *map, int *kept) {
    if (!map || map->accesses.count != 1)
        return false;
    const Access *access = map->accesses.items[0];
    uint64_t seen = 0;
    for (int axis = 0; axis < access->shape.rank; axis++) {
        int loop = dim_loop_number(access->index[axis]);
        kept[axis] = loop < map->rank ? loop : -1;
        if (dim_is(access->shape.dims[axis], 1))
            continue;
        if (loop < 0 || seen >> loop & 1 ||
            !dim_equal(map->loops.items[loop].extent, access->shape.dims[axis]))
            return false;
        seen |= UINT64_C(1) << loop;
    }
    return access->input == 0 && access->domain.count == 0;
}

bool node_reduces_whole_axes(const Node *node) {
    Arena *scratch = arena_create(node->graph->model->arena);
    int kept[MAX_RANK];
    bool reduces = find_kept_axes(node_index_map(node, 0, scratch), kept);
    arena_destroy(scratch);
    return reduces;
}

/* Describes the terms as [outer, reduced, inner], given the layout of the totals, which has a
 * stride of 0 along each reduced axis. */
static bool describe_terms(const View *terms, const View *totals, Reduce *reduce, Arena *arena) {
    Nest nest = views_nest((View[]){*terms, *totals}, 2, terms->rank, arena);
    int depth = 0;
    reduce->outer = reduce->count = reduce->inner = reduce->stride = 1;
    if (nest.count > 0 && nest_inner(&nest, 0)->strides[0] != 1)
        return false;
    if (nest_inner(&nest, depth)->strides[1] != 0)
        reduce->inner = nest_inner(&nest, depth++)->size;
    if (depth < nest.count && nest_inner(&nest, depth)->strides[1] == 0) {
        reduce->count = nest_inner(&nest, depth)->size;
        reduce->stride = nest_inner(&nest, depth++)->strides[0];
    }
    const NestLoop *outer = nest_inner(&nest, depth);
    reduce->outer = outer->size;
    reduce->outer_stride = outer->strides[0];
    return depth >= nest.count || (depth + 1 == nest.count && outer->strides[1] == reduce->inner);
}

static View reduce_terms(Planner *planner, FormulaOpcode reducer, View terms, const int *kept) {
    int64_t dims[MAX_RANK];
    unsigned reduced = 0;
    for (int axis = 0; axis < terms.rank; axis++) {
        dims[axis] = kept[axis] < 0 ? 1 : terms.dims[axis];
        reduced |= (unsigned)(kept[axis] < 0) << axis;
    }
    View layout = layout_like(&terms, dims, 0);
    Reduce reduce = {.reducer = reducer};
    if (!describe_terms(&terms, &layout, &reduce, planner->scratch)) {
        View arranged = layout_like(&terms, terms.dims, reduced);
        terms = planner_arrange(planner, terms, &arranged);
        describe_terms(&terms, &layout, &reduce, planner->scratch);
    }
    View totals = planner_allocate(planner, ELEMENT_FLOAT, &layout);
    Step step = step_create(planner, &reduction_step, &reduce, sizeof reduce);
    step_add_operand(planner, &step, &totals);
    step_add_operand(planner, &step, &terms);
    step.flops = (double)view_count(&terms);
    planner_add_step(planner, step);
    return totals;
}

bool plan_reduction(Planner *planner, const Node *node) {
    const Value *input = node_input(node, 0), *output = node->outputs[0];
    NodeFormulas formulas;
    int kept[MAX_RANK];
    if (node->output_count != 1 || output->type.element != ELEMENT_FLOAT ||
        !node_formulas(node, &formulas, planner->scratch) ||
        !find_kept_axes(node_index_map(node, 0, planner->scratch), kept))
        return false;
    View whole = layout_of(input), shape = layout_of(output);
    const Expression *term = apply_formula(planner, &formulas.formula, &whole);
    if (!term)
        return false;
    View totals =
        reduce_terms(planner, formulas.reducer, expression_store(planner, term, NULL), kept);
    View viewed = {.buffer = totals.buffer, .rank = shape.rank};
    for (int axis = 0; axis < whole.rank; axis++)
        if (kept[axis] >= 0)
            viewed.strides[kept[axis]] = totals.strides[axis];
    int64_t count = view_count(&whole) / view_count(&shape);
    const Expression *operands[] = {[FINISH_TOTAL] = expression_of_view(
                                        planner, view_broadcast(&viewed, shape.dims, shape.rank)),
                                    [FINISH_COUNT] = expression_of_number(planner, (double)count)};
    planner_define_pending(
        planner, output,
        expression_apply(planner, &formulas.finish, operands, COUNT_OF(operands), &shape));
    return true;
}
