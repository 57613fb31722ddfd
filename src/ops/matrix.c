/* Matrix products, the determinant and the inverse. */
#include "graph/evaluation.h"
#include "ops/arithmetic_parts.h"
#include "ops/index_parts.h"
#include "ops/inference_parts.h"
#include "ops/moving_parts.h"

#include <math.h>

static bool infer_contraction(Inference *inference, const Node *node, int a_axis, int b_axis) {
    const Shape *a = node_input_shape(node, 0), *b = node_input_shape(node, 1);
    Arena *arena = inference->arena;
    return dim_compare_equal(a->dims[a_axis], b->dims[b_axis]) != TRUTH_NO ||
           infer_fail(inference, "cannot contract %s with %s: %s is not %s", shape_text(a, arena),
                      shape_text(b, arena), dim_text(a->dims[a_axis], arena),
                      dim_text(b->dims[b_axis], arena));
}

/* Of two sizes that must be equal, a constant if there is one. */
static Dim better_size(Dim a, Dim b) {
    return dim_is_constant(b) ? b : a;
}

/* A vector is its own contracted axis; all axes before the last two are a batch. */
static int batch_rank(const Shape *shape) {
    return shape->rank > 2 ? shape->rank - 2 : 0;
}

static bool infer_matmul(Inference *inference, const Node *node) {
    const Shape *a = node_input_shape(node, 0), *b = node_input_shape(node, 1);
    if (!infer_rank(inference, 0, 1, MAX_RANK) || !infer_rank(inference, 1, 1, MAX_RANK) ||
        !infer_contraction(inference, node, a->rank - 1, batch_rank(b)))
        return false;
    Shape shape = *a, other = *b;
    shape.rank = batch_rank(a);
    other.rank = batch_rank(b);
    if (!infer_broadcast(inference, &shape, &other))
        return false;
    if (a->rank > 1)
        shape_append(&shape, a->dims[a->rank - 2]);
    if (b->rank > 1)
        shape_append(&shape, b->dims[b->rank - 1]);
    return infer_output(inference, 0, node_element(node, 0), &shape);
}

/* An access whose batch axes are broadcast against the first `batch` loops. */
static Access *index_batch(IndexMap *map, const Node *node, int input, int batch) {
    const Shape *shape = node_input_shape(node, input);
    Access *access = index_map_add_access(map, input, shape);
    for (int axis = 0; axis < batch_rank(shape); axis++) {
        int loop = axis + batch - batch_rank(shape);
        access->index[axis] = index_broadcast(index_map_variable(map, loop),
                                              map->loops.items[loop].extent, shape->dims[axis]);
    }
    return access;
}

/* y[b,m,n] += a[b,m,k] * w[b,k,n] */
static bool index_matmul(const Node *node, int output, IndexMap *map) {
    const Shape *a = node_input_shape(node, 0), *b = node_input_shape(node, 1);
    int batch = (int)integer_max(batch_rank(a), batch_rank(b));
    Dim k = index_map_add_loop(map, LOOP_REDUCING,
                               better_size(a->dims[a->rank - 1], b->dims[batch_rank(b)]));
    Access *left = index_batch(map, node, 0, batch), *right = index_batch(map, node, 1, batch);
    left->index[a->rank - 1] = k;
    right->index[batch_rank(b)] = k;
    if (a->rank > 1)
        left->index[a->rank - 2] = index_map_variable(map, batch);
    if (b->rank > 1)
        right->index[b->rank - 1] = index_map_variable(map, map->rank - 1);
    return output == 0;
}

/* The axes of a Gemm's A and B that it contracts. */
static int gemm_a_axis(const Node *node) {
    int rank = node_input_shape(node, 0)->rank;
    return rank > 1 && node_int(node, "transA") ? rank - 2 : rank - 1;
}

static int gemm_b_axis(const Node *node) {
    return node_int(node, "transB") != 0;
}

static bool infer_gemm(Inference *inference, const Node *node) {
    if (!infer_rank(inference, 0, 1, MAX_RANK) || !infer_rank(inference, 1, 2, 2) ||
        !infer_contraction(inference, node, gemm_a_axis(node), gemm_b_axis(node)))
        return false;
    Shape shape = shape_reduce(node_input_shape(node, 0), 1U << gemm_a_axis(node), false);
    shape_append(&shape, node_input_shape(node, 1)->dims[1 - gemm_b_axis(node)]);
    return infer_fits(inference, 2, &shape) &&
           infer_output(inference, 0, node_element(node, 0), &shape);
}

static bool index_gemm(const Node *node, int output, IndexMap *map) {
    Access *a = index_map_add_access(map, 0, node_input_shape(node, 0));
    Access *b = index_map_add_access(map, 1, node_input_shape(node, 1));
    int a_axis = gemm_a_axis(node), b_axis = gemm_b_axis(node);
    Dim k = index_map_add_loop(map, LOOP_REDUCING,
                               better_size(a->shape.dims[a_axis], b->shape.dims[b_axis]));
    for (int axis = 0; axis < a->shape.rank; axis++)
        a->index[axis] = axis == a_axis ? k : index_map_variable(map, axis - (axis > a_axis));
    b->index[b_axis] = k;
    b->index[1 - b_axis] = index_map_variable(map, map->rank - 1);
    index_if_given(map, node, 2);
    return output == 0;
}

static bool gemm_adds(const Node *node) {
    return node_input(node, 2) && node_real(node, "beta") != 0;
}

static Arithmetic choose_gemm(const Node *node) {
    return (Arithmetic){"x * y", FORMULA_ADD,
                        gemm_adds(node) ? "alpha * total + beta * z" : "alpha * total"};
}

static Value *build_scaled(Builder *builder, Value *value, double factor) {
    if (factor == 1)
        return value;
    if (!element_is(value->type.element, CLASS_REAL) && factor != trunc(factor))
        return builder_fail(builder, "integers cannot be scaled by %g", factor);
    return build(builder, "Mul", VALUES(value, build_number_like(builder, value, factor)));
}

static void expand_gemm(Builder *builder, const Node *node, Value **outputs) {
    Value *a = node_input(node, 0), *b = node_input(node, 1);
    a = node_int(node, "transA") ? build_matrix_transpose(builder, a) : a;
    b = node_int(node, "transB") ? build_matrix_transpose(builder, b) : b;
    outputs[0] =
        build_scaled(builder, build(builder, "MatMul", VALUES(a, b)), node_real(node, "alpha"));
    if (gemm_adds(node))
        outputs[0] =
            build_sum_if_given(builder, outputs[0],
                               build_scaled(builder, node_input(node, 2), node_real(node, "beta")));
}

static int oldest_gemm(const Node *node) {
    int rank = node_input_shape(node, 0)->rank;
    if (rank != 2 && rank != RANK_UNKNOWN)
        return (int)integer_max(29, oldest_for_element(node));
    return (int)integer_max(node_input(node, 2) ? 0 : 11, oldest_for_element(node));
}

/* transBatch moves the first axis to just before the last. */
static Value *fused_operand(Builder *builder, const Node *node, int input) {
    Value *value = node_input(node, input);
    int rank = value_rank(value);
    if (node_int(node, input ? "transBatchB" : "transBatchA") && rank > 2)
        value = build_moved(builder, value, 0, rank - 2);
    return node_int(node, input ? "transB" : "transA") ? build_matrix_transpose(builder, value)
                                                       : value;
}

static void expand_fused_matmul(Builder *builder, const Node *node, Value **outputs) {
    Value *a = fused_operand(builder, node, 0), *b = fused_operand(builder, node, 1);
    outputs[0] =
        build_scaled(builder, build(builder, "MatMul", VALUES(a, b)), node_real(node, "alpha"));
}

/* y[m,s] = x[m] @ w[groups[m,s]] + bias[groups[m,s]] */
static void expand_grouped_matmul(Builder *builder, const Node *node, Value **outputs) {
    Value *x = node_input(node, 0), *weights = node_input(node, 1), *groups = node_input(node, 2);
    if (!build_check_rank(builder, x, 2, 2, "the input") ||
        !build_check_rank(builder, weights, 3, 3, "the weights") ||
        !build_check_rank(builder, groups, 2, 2, "the group indices"))
        return;
    if (node_int(node, "transB"))
        weights = build_matrix_transpose(builder, weights);
    Value *rows = build(builder, "MatMul",
                        VALUES(build_unsqueeze(builder, x, axes_between(1, 3)),
                               build(builder, "Gather", VALUES(weights, groups))));
    outputs[0] = build(builder, "Squeeze", VALUES(rows, build_vector_of(builder, 2)));
    if (node_input(node, 3))
        outputs[0] = build_sum_if_given(
            builder, outputs[0], build(builder, "Gather", VALUES(node_input(node, 3), groups)));
}

static bool infer_determinant(Inference *inference, const Node *node) {
    Shape shape = *node_input_shape(node, 0);
    if (!infer_rank(inference, 0, 2, MAX_RANK))
        return false;
    shape.rank -= 2;
    return infer_same(inference, &shape.dims[shape.rank], shape.dims[shape.rank + 1],
                      "the matrix is not square") &&
           infer_output(inference, 0, node_element(node, 0), &shape);
}

static bool index_determinant(const Node *node, int output, IndexMap *map) {
    index_across(map, node, 0, axes_between(map->rank, map->rank + 2), LOOP_WHOLE);
    return output == 0;
}

/* Gaussian elimination with partial pivoting, in place. */
static double determinant(double *matrix, int64_t size) {
    double product = 1;
    for (int64_t column = 0; column < size && product != 0; column++) {
        double *top = matrix + column * size, *pivot = top;
        for (double *row = top; row < matrix + size * size; row += size)
            pivot = fabs(row[column]) > fabs(pivot[column]) ? row : pivot;
        for (int64_t i = column; i < size; i++) {
            double held = top[i];
            top[i] = pivot[i];
            pivot[i] = held;
        }
        product *= pivot == top ? top[column] : -top[column];
        for (double *row = top + size; product != 0 && row < matrix + size * size; row += size)
            for (int64_t i = size - 1; i > column; i--)
                row[i] -= row[column] / top[column] * top[i];
    }
    return product;
}

static bool evaluate_determinant(Evaluation *evaluation, const Node *node) {
    const Tensor *x = node_tensor(node, 0);
    int64_t size = x->dims[x->rank - 1];
    double *matrices = tensor_reals(x, evaluation->scratch);
    for (int64_t matrix = 0; matrix < tensor_count(evaluation->outputs[0]); matrix++)
        tensor_set_real(evaluation->outputs[0], matrix,
                        determinant(matrices + matrix * size * size, size));
    return true;
}

static bool infer_inverse(Inference *inference, const Node *node) {
    return infer_determinant(inference, node) && infer_like_input(inference, node);
}

/* Gauss-Jordan elimination of the matrix beside the identity. */
static void expand_inverse(Builder *builder, const Node *node, Value **outputs) {
    enum { MAX_ROWS = 1024 };
    Value *a = build_widened(builder, node_input(node, 0));
    int rows = value_rank(a) - 2;
    Dim size = a->type.shape.dims[rows];
    if (dim_highest(size) > MAX_ROWS) {
        builder_fail(builder, "it needs a constant number of rows, at most %d", MAX_ROWS);
        return;
    }
    Value *columns = build_positions(builder, a, rows);
    Value *places = build_unsqueeze(builder, columns, 1U << 1);
    Value *identity =
        build_cast(builder, build(builder, "Equal", VALUES(places, columns)), a->type.element);
    identity = build(builder, "Expand", VALUES(identity, build_sizes(builder, a, 0, rows + 2)));
    a = build_concat(builder, VALUES(a, identity), rows + 1);
    for (int64_t step = 0; step < size.constant; step++) {
        Value *row = build_pivot_row(builder, &a, step, NULL);
        row =
            build(builder, "Div", VALUES(row, build_slice(builder, row, rows + 1, step, step + 1)));
        Value *reduced = build_formula(builder, "x - y * z", a,
                                       build_slice(builder, a, rows + 1, step, step + 1), row);
        a = build(builder, "Where",
                  VALUES(build(builder, "Equal", VALUES(places, build_integer(builder, step))), row,
                         reduced));
    }
    outputs[0] = build_cast(builder, build_slice(builder, a, rows + 1, size.constant, INT64_MAX),
                            node_element(node, 0));
}

const Operator matrix_operators[] = {
    {"MatMul", .since = 1, .flags = OPERATOR_WEIGHTED, .kind = OPERATOR_REDUCTION, .inputs = "TT",
     .infer = infer_matmul, .index = index_matmul, .arithmetic = {"x * y", FORMULA_ADD, NULL},
     LATER_TYPES(.integers = 9, .narrow_integers = NO_OPSET, .bfloat16 = 13)},
    {"Gemm", .since = 7, .flags = OPERATOR_WEIGHTED, .kind = OPERATOR_REDUCTION, .inputs = "TTt",
     .attributes = SPECS(GEMM_SPECS), .infer = infer_gemm, .index = index_gemm,
     .choose_arithmetic = choose_gemm, .expand = expand_gemm, .oldest_opset = oldest_gemm,
     ELEMENT_OPSETS(.integers = 9, .narrow_integers = NO_OPSET, .bfloat16 = 13)},
    {"GroupedMatMul", .since = 29, .inputs = "TTIt", .classes = CLASS_REAL,
     .attributes = SPECS({"transB", .type = ATTRIBUTE_INT}), .expand = expand_grouped_matmul},
    {"Det", .since = 11, .inputs = "T", .classes = CLASS_REAL, .infer = infer_determinant,
     .index = index_determinant, .evaluate = evaluate_determinant, LATER_TYPES(.bfloat16 = 22)},
    {"Inverse", "com.microsoft", .since = 1, .inputs = "T", .classes = CLASS_REAL,
     .infer = infer_inverse, .expand = expand_inverse},
    {"FusedMatMul", "com.microsoft", .since = 1, .inputs = "TT", .classes = CLASS_REAL,
     .attributes =
         SPECS({"alpha", .type = ATTRIBUTE_REAL, .number = 1}, {"transA", .type = ATTRIBUTE_INT},
               {"transB", .type = ATTRIBUTE_INT}, {"transBatchA", .type = ATTRIBUTE_INT},
               {"transBatchB", .type = ATTRIBUTE_INT}),
     .expand = expand_fused_matmul},
    {0},
};
