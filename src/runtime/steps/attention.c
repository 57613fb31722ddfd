/* MatMul, scaling, masks, Softmax and MatMul as one step, however views and names spell them. */
#include "kernels/attention.h"
#include "graph/inference.h"
#include "graph/numbers.h"
#include "runtime/expression.h"
#include "runtime/steps/steps.h"

#include <math.h>
#include <string.h>

enum { HEAD_AXIS = 1 };

/* The views of a step, and so its operands. */
enum { RESULT, QUERIES, KEYS, VALUES, FIRST_MASK, VIEW_COUNT = FIRST_MASK + ATTENTION_MAX_MASKS };

static Attention bind_attention(const void *job, const Call *call) {
    Attention attention = *(const Attention *)job;
    attention.y = call->data[RESULT];
    attention.q.matrix.data = call->data[QUERIES];
    attention.k.matrix.data = call->data[KEYS];
    attention.v.matrix.data = call->data[VALUES];
    for (int i = 0; i < attention.mask_count; i++)
        attention.masks[i].heads.matrix.data = call->data[FIRST_MASK + i];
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

static bool is_number(const Value *value, double number) {
    return value->constant && tensor_count(value->constant) == 1 &&
           tensor_real(value->constant, 0) == number;
}

/* Whether `test` is true in just the rows of the Softmax that are masked whole, where it gives NaN.
 */
static bool finds_masked_rows(const Node *test, const Node *softmax) {
    if (node_is(test, "IsNaN"))
        return node_input(test, 0) == softmax->outputs[0];
    const Node *peak = node_is(test, "Equal") && is_number(node_input(test, 1), -INFINITY)
                           ? node_input(test, 0)->producer
                           : NULL;
    const Tensor *axes = node_is(peak, "ReduceMax") ? node_tensor(peak, 1) : NULL;
    int rank = node_input_shape(softmax, 0)->rank;
    Axes reduced;
    return axes && node_input(peak, 0) == node_input(softmax, 0) && node_int(peak, "keepdims") &&
           axes_read(axes, rank, &reduced, NULL) &&
           reduced.mask == 1U << node_axis(softmax, "axis", rank);
}

/* The Softmax, if the node is a Where that only puts zeros in its masked rows and is all that takes
 * its weights. */
static Node *guarded_softmax(const Node *where) {
    Node *softmax = node_is(where, "Where") ? node_input(where, 2)->producer : NULL;
    if (!node_is(softmax, "Softmax") || !is_number(node_input(where, 1), 0) ||
        where->outputs[0]->type.element != ELEMENT_FLOAT ||
        !value_only_reader(node_input(where, 0)) ||
        !shape_equal(&where->outputs[0]->type.shape, node_input_shape(where, 2)))
        return NULL;
    const Node *test = node_input(where, 0)->producer;
    VALUE_EACH_USE (use, softmax->outputs[0]) {
        if (use->node != where && use->node != test)
            return NULL;
    }
    return finds_masked_rows(test, softmax) ? softmax : NULL;
}

void prepare_attention(Planner *planner) {
    Graph *graph = planner->stage->graph;
    GRAPH_EACH_NODE (node, graph) {
        const Node *softmax = guarded_softmax(node);
        if (softmax) {
            planner_state(planner, softmax->outputs[0])->zeroes_masked_rows = true;
            value_replace_uses(node->outputs[0], softmax->outputs[0]);
        }
    }
    model_remove_dead(graph->model);
    GRAPH_EACH_NODE (node, graph) {
        Node *weights = node_is(node, "MatMul") ? node_input(node, 0)->producer : NULL;
        if (weighing_product(weights) == node)
            node_move(weights, node);
    }
}

/* What the formula of the scores does to the product. */
typedef struct Scoring {
    const Expression *scores;
    double scale;
    int mask_count;
    /* From the outermost in. */
    struct Mask {
        View view; /* an addend, or a condition */
        bool replaces;
        double fills[2]; /* where the condition holds and where not, with 0 for the score */
    } masks[ATTENTION_MAX_MASKS];
} Scoring;

static bool add_mask(Scoring *scoring, const FormulaStep *leaf, struct Mask mask) {
    const View *view =
        &scoring->scores->leaves.items[leaf->opcode == FORMULA_INPUT ? leaf->input : 0];
    if (leaf->opcode != FORMULA_INPUT || !view->buffer ||
        scoring->mask_count == ATTENTION_MAX_MASKS)
        return false;
    mask.view = *view;
    scoring->masks[scoring->mask_count++] = mask;
    return true;
}

/* Reads the formula, from `step` down, as the scaled product under masks. */
static bool read_scores(Scoring *scoring, int step) {
    const FormulaStep *steps = scoring->scores->formula.steps.items, *own = &steps[step];
    if (own->opcode == FORMULA_INPUT)
        return !scoring->scores->leaves.items[own->input].buffer;
    for (int side = 1; side >= 0; side--) {
        const FormulaStep *fill =
            own->opcode == FORMULA_SELECT ? &steps[own->operands[1 + side]] : NULL;
        if (fill && fill->opcode == FORMULA_CONSTANT && (float)fill->constant != 0) {
            struct Mask mask = {.replaces = true};
            mask.fills[side] = fill->constant;
            return add_mask(scoring, &steps[own->operands[0]], mask) &&
                   read_scores(scoring, own->operands[2 - side]);
        }
        bool divides = own->opcode == FORMULA_DIVIDE && side == 1;
        if (own->opcode != FORMULA_ADD && own->opcode != FORMULA_MULTIPLY && !divides)
            continue;
        const FormulaStep *other = &steps[own->operands[side]];
        int masks_outside = scoring->mask_count, rest = own->operands[1 - side];
        if (own->opcode == FORMULA_ADD && add_mask(scoring, other, (struct Mask){0}))
            return read_scores(scoring, rest);
        if (own->opcode != FORMULA_ADD && other->opcode == FORMULA_CONSTANT) {
            scoring->scale *= divides ? 1 / other->constant : other->constant;
            return read_scores(scoring, rest) && scoring->mask_count == masks_outside;
        }
    }
    return false;
}

/* What the kernel takes for the mask. */
static View numbers_of(Planner *planner, const struct Mask *mask) {
    if (!mask->replaces)
        return mask->view;
    FormulaStep steps[] = {{.opcode = FORMULA_INPUT},
                           {FORMULA_CONSTANT, .constant = mask->fills[0]},
                           {FORMULA_CONSTANT, .constant = mask->fills[1]},
                           {FORMULA_SELECT, .operands = {0, 1, 2}}};
    const Expression *condition = expression_of_view(planner, view_distinct(&mask->view));
    Formula formula = {{steps, COUNT_OF(steps), COUNT_OF(steps)}, COUNT_OF(steps) - 1};
    View numbers = expression_store(
        planner, expression_apply(planner, &formula, &condition, 1, &condition->shape), NULL);
    return view_broadcast(&numbers, mask->view.dims, mask->view.rank);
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
        attention->masks[i].heads = head_matrix(views, FIRST_MASK + i, &nest);
    HeadMatrix result = head_matrix(views, RESULT, &nest);
    attention->y_batch_stride = result.batch_stride;
    attention->y_head_stride = result.head_stride;
    attention->y_row_stride = result.matrix.row_stride;
    return nest.count <= 2;
}

/* How far the copy's source moves when its target moves by `stride`, `count` times over. */
static bool trace_stride(const Nest *nest, int64_t stride, int64_t count, int64_t *traced) {
    *traced = 0;
    for (int i = 0; i < nest->count && stride != 0 && count > 1; i++) {
        const NestLoop *loop = &nest->loops[i];
        int64_t steps = stride / loop->strides[0];
        if (stride % loop->strides[0] == 0 && steps > 0 && steps * count <= loop->size &&
            !loop->table) {
            *traced = steps * loop->strides[1];
            return true;
        }
    }
    return stride == 0 || count == 1;
}

/* The copy that makes the whole of the view's buffer, or NULL. */
static const Step *find_copy(const Plan *plan, const View *view) {
    enum { STEPS_SEARCHED = 32 };
    for (int i = plan->steps.count - 1; i >= 0 && i >= plan->steps.count - STEPS_SEARCHED; i--) {
        const Step *step = &plan->steps.items[i];
        const Copy *copy = step_as_copy(step);
        if (copy && step->operands.items[0].buffer == view->buffer && view->offset == 0 &&
            (size_t)nest_size(&copy->nest) * copy->item_size == view->buffer->size)
            return step;
    }
    return NULL;
}

/* If the view is a copy in which each head stands `group` times in a row, makes it a view of the
 * original, whose head stride leads from one group to the next. */
static bool find_original_heads(Planner *planner, View *view, int64_t group) {
    const Step *step = find_copy(planner->plan, view);
    if (!step)
        return false;
    const Nest *nest = &step_as_copy(step)->nest;
    View original = *view;
    original.buffer = step->operands.items[1].buffer;
    original.offset = step->operands.items[1].offset / (int64_t)sizeof(float);
    int64_t within_group = 0;
    bool traced =
        trace_stride(nest, view->strides[HEAD_AXIS], group, &within_group) && within_group == 0;
    for (int axis = 0; axis < view->rank && traced; axis++) {
        int64_t span = axis == HEAD_AXIS ? group : 1;
        traced = trace_stride(nest, view->strides[axis] * span, view->dims[axis] / span,
                              &original.strides[axis]);
    }
    if (traced)
        *view = planner_aligned(planner, original);
    return traced;
}

/* Reads keys and values that serve several heads where they lie, which leaves their copies unread.
 */
static void share_heads(Planner *planner, Attention *attention, View *views) {
    int64_t heads = views[RESULT].rank == 4 ? views[RESULT].dims[HEAD_AXIS] : 1;
    for (int64_t group = heads; group > 1; group--) {
        View shared[VIEW_COUNT];
        memcpy(shared, views, sizeof shared);
        Attention grouped = *attention;
        grouped.group = group;
        if (heads % group == 0 && find_original_heads(planner, &shared[KEYS], group) &&
            find_original_heads(planner, &shared[VALUES], group) &&
            describe(&grouped, shared, planner->scratch) && grouped.heads == heads) {
            *attention = grouped;
            memcpy(views, shared, sizeof shared);
            return;
        }
    }
}

/* Whether the product has one row for each row of the weights, which are normalized along it. */
static bool weighs_rows(const Node *softmax, const Node *product) {
    const Shape *weights = node_input_shape(softmax, 0), *result = &product->outputs[0]->type.shape;
    int last = weights->rank - 1;
    return node_axis(softmax, "axis", weights->rank) == last &&
           node_input_shape(product, 1)->rank >= 2 && result->rank == weights->rank &&
           !dim_is(result->dims[last], 0) &&
           dim_equal(shape_product(result, 0, last), shape_product(weights, 0, last));
}

bool plan_attention(Planner *planner, const Node *softmax) {
    const Node *product = weighing_product(softmax);
    const Expression *scores = planner_state(planner, node_input(softmax, 0))->pending;
    const Factors *factors = scores && scores->producer ? scores->producer->factors : NULL;
    Scoring scoring = {scores, .scale = 1};
    if (!product || product != softmax->next || !factors || !weighs_rows(softmax, product) ||
        !view_has_layout(&scores->leaves.items[expression_producer_leaf(scores)],
                         &factors->result) ||
        !read_scores(&scoring, scores->formula.result) ||
        !(scoring.scale > 0x1p-60 && scoring.scale < 0x1p60))
        return false;
    int last = scores->shape.rank - 1;
    const Value *result = product->outputs[0];
    View views[VIEW_COUNT] = {[RESULT] = result_layout(result), [QUERIES] = factors->left};

    Attention attention = {.group = 1,
                           .scale = (float)scoring.scale,
                           .mask_count = scoring.mask_count,
                           .zero_masked_rows =
                               planner_state(planner, softmax->outputs[0])->zeroes_masked_rows};
    for (int i = 0; i < scoring.mask_count; i++) {
        const struct Mask *mask = &scoring.masks[scoring.mask_count - 1 - i];
        views[FIRST_MASK + i] = numbers_of(planner, mask);
        attention.masks[i].replaces = mask->replaces;
    }
    View values = planner_aligned(planner, planner_view(planner, node_input(product, 1)));
    views[KEYS] = view_swap_axes(&factors->right, last - 1, last);
    views[VALUES] = factor_broadcast(&values, &views[RESULT]);
    if (!describe(&attention, views, planner->scratch))
        return false;
    share_heads(planner, &attention, views);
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
