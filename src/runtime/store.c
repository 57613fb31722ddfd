/* Turns a pending expression into steps: a producer with its tail, or one element-wise pass. */
#include "runtime/expression.h"
#include "runtime/steps/steps.h"

static TailInput kind_of(int64_t row_stride, int64_t column_stride) {
    return column_stride != 1 ? TAIL_ANY : row_stride == 0 ? TAIL_PER_COLUMN : TAIL_FULL;
}

static bool is_lone_leaf(const Expression *expression) {
    return expression->formula.steps.count == 1 && expression->leaves.count == 1;
}

static void add_step(Planner *planner, Step step, const Nodes *nodes) {
    step.nodes.items = ARENA_COPY(planner->arena, const Node *, nodes->items, nodes->count);
    step.nodes.count = step.nodes.capacity = nodes->count;
    planner_add_step(planner, step);
}

static View wanted_for(Planner *planner, const Value *value, const View *layout) {
    return value ? planner_wanted(planner, value, layout) : (View){0};
}

typedef struct Pass {
    Nest nest;
    const Tail *tail;
    int64_t points_per_row; /* of the outermost loop */
} Pass;

static bool run_pass(const void *job, const Call *call) {
    const Pass *pass = job;
    const float *inputs[TAIL_MAX_INPUTS];
    for (int i = 1; i < pass->nest.operand_count; i++)
        inputs[i - 1] = call->data[i];
    nest_compute(&pass->nest, pass->tail, inputs, call->data[0], &call->workers);
    return true;
}

static const void *cut_pass(const void *job, const Band *band, Arena *arena) {
    Pass *pass = ARENA_COPY(arena, Pass, job, 1);
    pass->nest.loops = ARENA_COPY(arena, NestLoop, pass->nest.loops, pass->nest.count);
    pass->nest.loops[0].size = band->rows * pass->points_per_row;
    return pass;
}

static const StepKind pass_step = {.name = "element-wise", .run = run_pass, .cut = cut_pass};

/* The order of the largest leaf; of equals, one that an earlier step chose. */
static View choose_layout(const Expression *expression) {
    View like = {.rank = expression->shape.rank};
    int64_t best = 0;
    LIST_EACH (leaf, &expression->leaves) {
        View distinct = view_distinct(leaf);
        int64_t merit = 2 * view_count(&distinct) + (leaf->buffer->kind == BUFFER_WORKING);
        if (merit > best) {
            best = merit;
            like = *leaf;
        }
    }
    /* An order says nothing of the axes along which a leaf is broadcast. */
    if (best / 2 < view_count(&expression->shape))
        return layout_ordered(expression->shape.dims, like.rank, NULL);
    return layout_like(&like, expression->shape.dims, 0);
}

/* A buffer that the pass reads only where it writes `target`. */
static Buffer *find_replaceable(const Expression *expression, const View *target) {
    LIST_EACH (leaf, &expression->leaves) {
        bool matches = leaf->offset == 0 && view_has_layout(leaf, target);
        LIST_EACH (other, &expression->leaves) {
            matches &= other == leaf || other->buffer != leaf->buffer;
        }
        if (matches && leaf->buffer->kind == BUFFER_WORKING)
            return leaf->buffer;
    }
    return NULL;
}

/* Rows shorter than a vector, such as the colours of pixels, are joined into longer ones if all
 * that varies only along a row is constant, and so can be repeated now. */
static void lengthen_rows(Planner *planner, Nest *nest, View *views) {
    enum { SHORT_ROW = 16, MOST_JOINED = 64 };
    if (nest->count != 2 || nest->loops[1].size >= SHORT_ROW)
        return;
    NestLoop *rows = &nest->loops[0], *columns = &nest->loops[1];
    for (int i = 0; i < nest->operand_count; i++)
        if (rows->strides[i] != columns->strides[i] * columns->size &&
            (rows->strides[i] != 0 || views[i].buffer->kind != BUFFER_CONSTANT))
            return;
    int64_t joined = MOST_JOINED;
    while (rows->size % joined != 0)
        joined--;
    int64_t length = joined * columns->size;
    for (int i = 0; i < nest->operand_count; i++) {
        rows->strides[i] *= joined;
        if (rows->strides[i] != 0 || columns->strides[i] == 0)
            continue;
        Tensor *repeated = tensor_reserve(planner->arena, ELEMENT_FLOAT, &length, 1);
        for (int64_t k = 0; k < length; k++)
            ((float *)repeated->data)[k] =
                ((const float *)view_data(&views[i]))[k % columns->size * columns->strides[i]];
        views[i] = planner_constant(planner, repeated);
        columns->strides[i] = 1;
    }
    rows->size /= joined;
    columns->size = length;
}

static View store_pass(Planner *planner, const Expression *expression, const Value *value) {
    if (is_lone_leaf(expression))
        return expression->leaves.items[0];
    View layout = choose_layout(expression);
    View views[NEST_OPERANDS];
    views[0] = wanted_for(planner, value, &layout);
    if (!views[0].buffer || view_contiguous_axis(&views[0]) != view_contiguous_axis(&layout)) {
        views[0] = planner_allocate(planner, ELEMENT_FLOAT, &layout);
        views[0].buffer->may_replace = find_replaceable(expression, &views[0]);
    }
    int count = expression->leaves.count;
    for (int i = 0; i < count; i++)
        views[i + 1] = expression->leaves.items[i];
    Pass pass = {.nest = views_nest(views, count + 1, layout.rank, planner->arena)};
    lengthen_rows(planner, &pass.nest, views);
    TailInput inputs[TAIL_MAX_INPUTS];
    for (int i = 0; i < count; i++)
        inputs[i] = kind_of(nest_inner(&pass.nest, 1)->strides[i + 1],
                            nest_inner(&pass.nest, 0)->strides[i + 1]);
    pass.tail = tail_compile(&expression->formula, inputs, count, planner->arena);
    /* Rows that were merged into one loop can still be told apart. */
    pass.points_per_row = pass.nest.count == 1 ? layout.dims[view_contiguous_axis(&layout)] : 1;
    const NestLoop *rows = nest_inner(&pass.nest, pass.nest.count > 1);
    Step step = step_create(planner, &pass_step, &pass, sizeof pass);
    step.rows = pass.nest.count == 1 || pass.nest.count == 2 ? rows->size / pass.points_per_row : 0;
    for (int i = 0; i <= count; i++)
        step_add_rows(planner, &step, &views[i], rows->strides[i] * pass.points_per_row);
    step.flops = (double)view_count(&layout) * (expression->formula.steps.count - count);
    add_step(planner, step, &expression->nodes);
    return views[0];
}

/* False if a leaf does not follow the producer's rows and columns with fixed strides. */
static bool make_tail(Planner *planner, const Expression *expression, const View *layout,
                      Sink *sink) {
    if (is_lone_leaf(expression))
        return true;
    TailInput inputs[TAIL_MAX_INPUTS];
    sink->input_count = expression->leaves.count;
    for (int i = 0; i < sink->input_count; i++) {
        const View *leaf = &expression->leaves.items[i];
        Matrix *strides = &sink->inputs[i];
        if (!view_as_matrix(leaf, layout, expression->producer->columns, strides))
            return false;
        inputs[i] =
            leaf->buffer ? kind_of(strides->row_stride, strides->column_stride) : TAIL_ACCUMULATOR;
    }
    sink->tail = tail_compile(&expression->formula, inputs, sink->input_count, planner->arena);
    return sink->tail != NULL;
}

static View store_producer(Planner *planner, const Expression *expression, const View *layout,
                           const Value *value, Sink sink) {
    const Producer *producer = expression->producer;
    View target = wanted_for(planner, value, layout);
    Matrix strides = {0};
    if (!target.buffer || !view_as_matrix(&target, layout, producer->columns, &strides) ||
        strides.column_stride != 1)
        target = planner_allocate(planner, ELEMENT_FLOAT, layout);
    view_as_matrix(&target, layout, producer->columns, &strides);
    sink.row_stride = strides.row_stride ? strides.row_stride : producer->columns;
    Step step = producer->step;
    step.operands.capacity = 0; /* so that the list moves to grow, and the producer keeps its own */
    step.written = sink.operand = step.operands.count;
    step_add_rows(planner, &step, &target, sink.row_stride);
    for (int i = 0; i < sink.input_count; i++)
        step_add_rows(planner, &step, &expression->leaves.items[i], sink.inputs[i].row_stride);
    step.sink = ARENA_COPY(planner->arena, Sink, &sink, 1);
    add_step(planner, step, &expression->nodes);
    return target;
}

/* `value` is NULL for floats that are yet to become a value. */
static View store_floats(Planner *planner, const Expression *expression, const Value *value) {
    if (!expression->producer)
        return store_pass(planner, expression, value);
    int leaf = expression_producer_leaf(expression);
    const View *layout = &expression->leaves.items[leaf];
    Sink sink = {0};
    if (make_tail(planner, expression, layout, &sink))
        return store_producer(planner, expression, layout, value, sink);
    Expression *rest = expression_copy(planner, expression);
    rest->leaves.items[leaf] = store_producer(planner, expression, layout, NULL, (Sink){0});
    return store_pass(planner, rest, value);
}

View expression_store(Planner *planner, const Expression *expression, const Value *value) {
    ElementType element = value ? value->type.element : ELEMENT_FLOAT;
    View floats = store_floats(planner, expression, element == ELEMENT_FLOAT ? value : NULL);
    return plan_conversion(planner, floats, element, value);
}
