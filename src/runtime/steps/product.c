/* MatMul and Gemm. */
#include "kernels/gemm.h"
#include "runtime/expression.h"
#include "runtime/steps/steps.h"

static Gemm bind_gemm(const void *job, const Call *call) {
    Gemm gemm = *(const Gemm *)job;
    gemm.a.data = call->data[0];
    gemm.b.data = call->data[1];
    gemm.y = call->y;
    gemm.batches[1].y = gemm.rows * gemm.y.row_stride;
    gemm.batches[0].y = gemm.batches[1].count * gemm.batches[1].y;
    return gemm;
}

static size_t product_scratch_size(const void *job, const Call *call) {
    Gemm gemm = bind_gemm(job, call);
    return gemm_scratch_size(&gemm, &call->workers);
}

static bool run_product(const void *job, const Call *call) {
    Gemm gemm = bind_gemm(job, call);
    gemm_run(&gemm, &call->workers);
    return true;
}

static const void *cut_product(const void *job, const Band *band, Arena *arena) {
    Gemm *gemm = ARENA_COPY(arena, Gemm, job, 1);
    gemm->rows = band->rows;
    return gemm;
}

static const StepKind product_step = {"matrix product", run_product, product_scratch_size,
                                      cut_product};

/* The last two axes. */
static Matrix strides_of(const View *view) {
    int last = view->rank - 1;
    return (Matrix){NULL, view->strides[last - 1], view->dims[last] == 1 ? 1 : view->strides[last]};
}

typedef struct Packing {
    const View *matrix;
    const Workers *workers;
} Packing;

static const void *pack_matrix(const void *argument, Arena *arena) {
    const Packing *packing = argument;
    const View *view = packing->matrix;
    Matrix matrix = strides_of(view);
    matrix.data = view_data(view);
    return gemm_pack(matrix, view->dims[view->rank - 2], view->dims[view->rank - 1],
                     packing->workers, arena);
}

static const PackedMatrix *find_packed(Planner *planner, const View *matrix) {
    const int64_t *dims = matrix->dims + matrix->rank - 2,
                  *strides = matrix->strides + matrix->rank - 2;
    WeightsKey key = {.derive = pack_matrix, .details = {dims[0], dims[1], strides[0], strides[1]}};
    return planner_derive(planner, matrix, key, &(Packing){matrix, &planner->workers});
}

static bool is_one_matrix(const View *view) {
    for (int axis = 0; axis < view->rank - 2; axis++)
        if (view->strides[axis] != 0)
            return false;
    return true;
}

static bool is_packable(const View *view) {
    return view->buffer->kind == BUFFER_CONSTANT && is_one_matrix(view);
}

/* With one right matrix, the left's leading axes are all rows, in whatever order they lie. */
static View merge_rows(Planner *planner, Gemm *gemm, View *left, const int64_t *dims) {
    unsigned last = 1U << (left->rank - 1);
    View layout = layout_like(left, left->dims, last);
    if (!view_as_matrix(left, &layout, gemm->depth, &gemm->a)) {
        *left = planner_arrange(planner, *left, &layout);
        gemm->a = (Matrix){NULL, gemm->depth, 1};
    }
    gemm->rows = view_count(left) / gemm->depth;
    return layout_like(&layout, dims, last);
}

static View loop_over_batches(Planner *planner, Gemm *gemm, View *left, View *right,
                              const int64_t *dims) {
    View layout = layout_ordered(dims, left->rank, NULL);
    Nest nest = views_nest((View[]){layout, *left, *right}, 3, layout.rank - 2, planner->scratch);
    if (nest.count > COUNT_OF(gemm->batches)) {
        *left = planner_row_major(planner, *left);
        *right = planner_row_major(planner, *right);
        return loop_over_batches(planner, gemm, left, right, dims);
    }
    for (int i = 0; i < COUNT_OF(gemm->batches); i++) {
        const NestLoop *loop = nest_inner(&nest, COUNT_OF(gemm->batches) - 1 - i);
        gemm->batches[i] = (struct GemmBatch){loop->size, loop->strides[1], loop->strides[2], 0};
    }
    gemm->a = strides_of(left);
    return layout;
}

static Producer produce(Planner *planner, const Gemm *gemm, const View *left, const View *right) {
    Producer producer = {step_create(planner, &product_step, gemm, sizeof *gemm), gemm->columns,
                         NULL};
    producer.step.rows = gemm->packed ? gemm->rows : 0;
    producer.step.weight_bytes = (double)(gemm->depth * gemm->columns) * sizeof(float);
    step_add_rows(planner, &producer.step, left, gemm->a.row_stride);
    step_add_operand(planner, &producer.step, right);
    producer.step.flops = 2.0 * (double)view_count(left) * (double)gemm->columns;
    return producer;
}

Expression *plan_packed_product(Planner *planner, View left, const PackedMatrix *packed,
                                int64_t columns) {
    View shape = left = planner_aligned(planner, left);
    shape.dims[shape.rank - 1] = columns;
    Gemm gemm = {0, left.dims[left.rank - 1], columns, .packed = packed,
                 .batches = {{.count = 1}, {.count = 1}}};
    View layout = merge_rows(planner, &gemm, &left, shape.dims);
    return expression_of_producer(planner, produce(planner, &gemm, &left, &(View){0}), &layout);
}

/* The factors have one rank and the same leading axes. The result's one leaf is its `shape`. */
static Expression *multiply(Planner *planner, View left, View right) {
    int last = left.rank - 1;
    View shape = left;
    shape.dims[last] = right.dims[last];
    Gemm gemm = {left.dims[last - 1], left.dims[last], right.dims[last],
                 .batches = {{.count = 1}, {.count = 1}}};
    left = planner_aligned(planner, left);
    if (is_packable(&right))
        gemm.packed = find_packed(planner, &right);
    else
        right = planner_aligned(planner, right);
    View layout = is_one_matrix(&right)
                      ? merge_rows(planner, &gemm, &left, shape.dims)
                      : loop_over_batches(planner, &gemm, &left, &right, shape.dims);
    gemm.b = strides_of(&right);
    Producer producer = produce(planner, &gemm, &left, &right);
    if (!gemm.packed)
        producer.factors =
            ARENA_COPY(planner->scratch, Factors, (&(Factors){left, right, layout}), 1);
    return expression_of_producer(planner, producer, &layout);
}

/* Constant weights on the left are packed too, as the right factor of the transposed product. */
Expression *plan_product(Planner *planner, View left, View right) {
    int last = left.rank - 1;
    if (!is_packable(&left) || is_packable(&right))
        return multiply(planner, left, right);
    Expression *product = multiply(planner, view_swap_axes(&right, last - 1, last),
                                   view_swap_axes(&left, last - 1, last));
    product->shape = view_swap_axes(&product->shape, last - 1, last);
    return product;
}

/* A factor that is a stored view times a number is read as it is, and the product scaled. */
static View take_factor(Planner *planner, int position, double *scale) {
    const Expression *pending =
        planner_state(planner, node_input(planner->node, position))->pending;
    if (!pending || pending->producer || pending->formula.steps.count != 3 ||
        pending->leaves.count != 1)
        return planner_input(planner, position);
    const FormulaStep *steps = pending->formula.steps.items;
    const FormulaStep *number = steps[0].opcode == FORMULA_CONSTANT ? &steps[0] : &steps[1];
    /* A factor far below 1 may be there to keep the sum from overflowing. */
    if (steps[2].opcode != FORMULA_MULTIPLY || number->opcode != FORMULA_CONSTANT ||
        !(number->constant >= 0x1p-6 && number->constant <= 1))
        return planner_input(planner, position);
    *scale *= number->constant;
    return pending->leaves.items[0];
}

static Expression *scaled(Planner *planner, Expression *expression, double scale) {
    if (scale == 1)
        return expression;
    return expression_combine(planner, FORMULA_MULTIPLY, expression,
                              expression_of_number(planner, scale));
}

View factor_broadcast(const View *factor, const View *result) {
    View shape = *result;
    shape.dims[shape.rank - 2] = factor->dims[factor->rank - 2];
    shape.dims[shape.rank - 1] = factor->dims[factor->rank - 1];
    return view_broadcast(factor, shape.dims, shape.rank);
}

/* As MatMul multiplies: either factor may be a vector. */
static Expression *multiply_to(Planner *planner, View left, View right, const Value *result) {
    View shape = layout_of(result);
    bool is_row = left.rank == 1, is_column = right.rank == 1;
    if (is_column) {
        right = view_insert_axis(&right, 1);
        shape = view_insert_axis(&shape, shape.rank);
    }
    if (is_row) {
        left = view_insert_axis(&left, 0);
        shape = view_insert_axis(&shape, shape.rank - 1);
    }
    Expression *product =
        plan_product(planner, factor_broadcast(&left, &shape), factor_broadcast(&right, &shape));
    if (is_row)
        product->shape = view_select(&product->shape, product->shape.rank - 2, 0);
    if (is_column)
        product->shape = view_select(&product->shape, product->shape.rank - 1, 0);
    return product;
}

bool plan_matrix_product(Planner *planner, const Node *node) {
    double scale = 1;
    View left = take_factor(planner, 0, &scale), right = take_factor(planner, 1, &scale);
    Expression *product = multiply_to(planner, left, right, node->outputs[0]);
    planner_define_pending(planner, node->outputs[0], scaled(planner, product, scale));
    return true;
}

bool plan_gemm(Planner *planner, const Node *node) {
    View left = planner_input(planner, 0), right = planner_input(planner, 1);
    if (node_int(node, "transA") && left.rank > 1)
        left = view_swap_axes(&left, left.rank - 2, left.rank - 1);
    if (node_int(node, "transB"))
        right = view_swap_axes(&right, 0, 1);
    Expression *result = scaled(planner, multiply_to(planner, left, right, node->outputs[0]),
                                node_real(node, "alpha"));
    if (node_input(node, 2) && node_real(node, "beta") != 0) {
        Expression *addend = expression_of_view(planner, planner_input(planner, 2));
        result = expression_combine(planner, FORMULA_ADD, result,
                                    scaled(planner, addend, node_real(node, "beta")));
    }
    planner_define_pending(planner, node->outputs[0], result);
    return true;
}
