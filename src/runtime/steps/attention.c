/* MatMul, scaling, masks, Softmax and MatMul as one step, however views and names spell them. */
#include "kernels/attention.h"
#include "runtime/expression.h"
#include "runtime/steps/steps.h"

#include <math.h>

/* The views of a step, and so its operands. */
enum { RESULT, QUERIES, KEYS, VALUES, FIRST_MASK, VIEW_COUNT = FIRST_MASK + ATTENTION_MAX_MASKS };

static Attention bind_attention(const void *job, const Call *call) {
    Attention attention = *(const Attention *)job;
    attention.y = call->data[RESULT];
    attention.q.matrix.data = call->data[QUERIES];
    attention.k.matrix.data = call->data[KEYS];
    attention.v.matrix.data = call->data[VALUES];
    for (int i = 0; i < attention.mask_count; i++)
        attention.masks[i].matrix.data = call->data[FIRST_MASK + i];
    return attention;
}

static size_t scratch_size(const void *job, const Call *call) {
    return attention_scratch_size(job, &call->workers);
}

static bool run_attention(const void *job, const Call *call) {
    Attention attention = bind_attention(job, call);
    attention_run(&attention, &call->workers);
    return true;
}

static const StepKind attention_step = {
    .name = "attention", .run = run_attention, .scratch_size = scratch_size};

static Node *weighing_product(const Node *softmax) {
    Node *reader = node_is(softmax, "Softmax") ? value_only_reader(softmax->outputs[0]) : NULL;
    return node_is(reader, "MatMul") && node_input(reader, 0) == softmax->outputs[0] ? reader
                                                                                     : NULL;
}

void bring_attention_together(Graph *graph) {
    GRAPH_EACH_NODE (node, graph) {
        Node *weights = node_is(node, "MatMul") ? node_input(node, 0)->producer : NULL;
        if (weighing_product(weights) == node)
            node_move(weights, node);
    }
}

/* Reads the formula of the scores, from `step` down, as the scaled product plus masks. */
static bool read_scores(const Expression *scores, int step, Attention *attention, View *masks) {
    const FormulaStep *steps = scores->formula.steps.items, *own = &steps[step];
    if (own->opcode == FORMULA_INPUT)
        return !scores->leaves.items[own->input].buffer;
    for (int side = 1; side >= 0 && formula_operand_count(own->opcode) == 2; side--) {
        const FormulaStep *other = &steps[own->operands[side]];
        int rest = own->operands[1 - side];
        bool divides = own->opcode == FORMULA_DIVIDE && side == 1;
        if (other->opcode == FORMULA_CONSTANT && (own->opcode == FORMULA_MULTIPLY || divides)) {
            int masks_outside = attention->mask_count;
            attention->scale *= (float)(divides ? 1 / other->constant : other->constant);
            return read_scores(scores, rest, attention, masks) &&
                   attention->mask_count == masks_outside;
        }
        if (own->opcode == FORMULA_ADD && other->opcode == FORMULA_INPUT &&
            scores->leaves.items[other->input].buffer &&
            attention->mask_count < ATTENTION_MAX_MASKS) {
            masks[attention->mask_count++] = scores->leaves.items[other->input];
            return read_scores(scores, rest, attention, masks);
        }
    }
    return false;
}

/* Heads side by side within each query, which is how the next projection reads them. */
static View result_layout(const Value *result) {
    View layout = layout_of(result);
    int order[MAX_RANK], rank = layout.rank;
    for (int axis = 0; axis < rank; axis++)
        order[axis] = axis;
    if (rank >= 4) {
        order[rank - 3] = rank - 2;
        order[rank - 2] = rank - 3;
    }
    return layout_ordered(layout.dims, rank, order);
}

static HeadMatrix head_matrix(const View *views, int operand, const Nest *nest) {
    const View *view = &views[operand];
    int last = view->rank - 1;
    return (HeadMatrix){
        {NULL, view->strides[last - 1], view->dims[last] == 1 ? 1 : view->strides[last]},
        nest_inner(nest, 1)->strides[operand],
        nest_inner(nest, 0)->strides[operand]};
}

static bool describe(Attention *attention, const View *views, Arena *arena) {
    int last = views[RESULT].rank - 1;
    Nest nest = views_nest(views, FIRST_MASK + attention->mask_count, last - 1, arena);
    attention->batch = nest_inner(&nest, 1)->size;
    attention->heads = nest_inner(&nest, 0)->size;
    attention->queries = views[QUERIES].dims[last - 1];
    attention->depth = views[QUERIES].dims[last];
    attention->keys = views[VALUES].dims[last - 1];
    attention->value_depth = views[VALUES].dims[last];
    attention->q = head_matrix(views, QUERIES, &nest);
    attention->k = head_matrix(views, KEYS, &nest);
    attention->v = head_matrix(views, VALUES, &nest);
    for (int i = 0; i < attention->mask_count; i++)
        attention->masks[i] = head_matrix(views, FIRST_MASK + i, &nest);
    HeadMatrix result = head_matrix(views, RESULT, &nest);
    attention->y_batch_stride = result.batch_stride;
    attention->y_head_stride = result.head_stride;
    attention->y_row_stride = result.matrix.row_stride;
    return nest.count <= 2;
}

bool plan_attention(Planner *planner, const Node *softmax) {
    const Node *product = weighing_product(softmax);
    const Expression *scores = planner_state(planner, node_input(softmax, 0))->pending;
    const Factors *factors = scores && scores->producer ? scores->producer->factors : NULL;
    if (!product || product != softmax->next || !factors ||
        !view_has_layout(&scores->leaves.items[expression_producer_leaf(scores)], &factors->result))
        return false;
    int last = scores->shape.rank - 1;
    const Value *result = product->outputs[0], *weighed = node_input(product, 1);
    View views[VIEW_COUNT] = {[RESULT] = result_layout(result), [QUERIES] = factors->left};
    Attention attention = {.group = 1, .scale = 1};
    if (node_axis(softmax, "axis", last + 1) != last || weighed->type.shape.rank < 2 ||
        views[RESULT].rank != last + 1 || view_count(&views[RESULT]) == 0 ||
        view_count(&views[RESULT]) / views[RESULT].dims[last] !=
            view_count(&scores->shape) / scores->shape.dims[last] ||
        !read_scores(scores, scores->formula.result, &attention, views + FIRST_MASK) ||
        !isnormal(attention.scale) || attention.scale < 0)
        return false;
    View values = planner_aligned(planner, planner_view(planner, weighed));
    views[KEYS] = view_swap_axes(&factors->right, last - 1, last);
    views[VALUES] = factor_broadcast(&values, &views[RESULT]);
    if (!describe(&attention, views, planner->scratch))
        return false;
    views[RESULT] = planner_place(planner, result, &views[RESULT]);
    Step step = step_create(planner, &attention_step, &attention, sizeof attention);
    nodes_include(&step.nodes, product, planner->arena);
    for (int i = 0; i < FIRST_MASK + attention.mask_count; i++)
        step_add_operand(planner, &step, &views[i]);
    step.flops = 2.0 * (double)view_count(&scores->shape) *
                 (double)(attention.depth + attention.value_depth);
    planner_add_step(planner, step);
    planner_define(planner, result, views[RESULT]);
    return true;
}
