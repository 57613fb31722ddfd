/* Pools over a sliding window, and MaxUnpool. */
#include "formula/block.h"
#include "graph/arithmetic.h"
#include "graph/evaluation.h"
#include "index/walk.h"
#include "ops/element_opsets.h"
#include "ops/operands.h"
#include "ops/window.h"

#include <math.h>

static bool infer_pool(Inference *inference, const Node *node) {
    Window window;
    if (!infer_window(inference, node, &window))
        return false;
    for (int i = 0; i < window.rank; i++)
        if (dim_is(window.axes[i].input, 0) && dim_lowest(window.axes[i].output) > 0)
            return infer_fail(inference, "axis %d is empty, so a window holds only padding", i + 2);
    const Shape *input = node_input_shape(node, 0);
    Shape shape = window_output_shape(&window, input->dims[0], input->dims[1]);
    return infer_output(inference, 0, node_element(node, 0), &shape) &&
           infer_output(inference, 1, ELEMENT_INT64, &shape);
}

/* y[n,c,p] reduces x[n, c, p*stride + i*dilation - pad] */
static bool index_pool(const Node *node, int output, IndexMap *map) {
    Window window;
    if (!node_window(node, &window))
        return false;
    Access *x = index_map_add_access(map, 0, node_input_shape(node, 0));
    x->index[0] = index_map_variable(map, 0);
    x->index[1] = index_map_variable(map, 1);
    Dim taps[MAX_RANK];
    index_window(map, x, &window, taps);
    for (int loop = map->rank; output == 1 && loop < map->loops.count; loop++)
        map->loops.items[loop].kind = LOOP_WHOLE; /* the position of a maximum is no reduction */
    if (!x->domain.count || !node_int(node, "count_include_pad"))
        return true;

    Access *counted = index_map_add_access(map, INPUT_ZERO, NULL);
    for (int i = 0; i < window.rank; i++) {
        const WindowAxis *axis = &window.axes[i];
        if (!dim_is(axis->overhang, 0))
            access_require(map, counted, dim_add(x->index[i + 2], axis->pad_begin),
                           dim_add(axis->input, dim_add(axis->pad_begin, axis->pad_end)));
    }
    return true;
}

/* The position with the order of the spatial axes reversed. */
static int64_t column_major(const Tensor *x, int64_t position) {
    int64_t area = tensor_product(x, 2, x->rank), rest = position % area, reversed = 0;
    for (int axis = x->rank - 1; axis >= 2; axis--) {
        reversed = reversed * x->dims[axis] + rest % x->dims[axis];
        rest /= x->dims[axis];
    }
    return position - position % area + reversed;
}

/* Where each window first holds its maximum; -1 for one that lies wholly in the padding. */
static void locate_maxima(Evaluation *evaluation, const Node *node) {
    Arena *arena = evaluation->scratch;
    const Tensor *x = node_tensor(node, 0), *y = evaluation->outputs[0];
    const double *values = tensor_reals(x, arena), *maxima = tensor_reals(y, arena);
    int64_t *found = evaluation->outputs[1]->data, count = tensor_count(y), buffer[BLOCK_SIZE];
    for (int64_t i = 0; i < count; i++)
        found[i] = -1;
    /* Runs follow the output's last axis, which is longer than a kernel's. */
    const IndexMap *map = node_index_map(node, 0, arena);
    int order[MAX_LOOPS], last = map->loops.count - 1;
    for (int place = 0; place <= last; place++)
        order[place] = place == last ? map->rank - 1 : place + (place >= map->rank - 1);
    const Walk *walk = walk_create(map, order, arena);
    for (Run run = walk_start(walk, 0, walk->point_count, BLOCK_SIZE); walk_next(&run);) {
        Track sources = run_track(&run, 0, buffer), targets = run_output(&run);
        for (int64_t k = 0; k < run.count; k++) {
            int64_t source = track_position(&sources, k), target = track_position(&targets, k);
            if (source >= 0 && found[target] < 0 &&
                (values[source] == maxima[target] || isnan(values[source])))
                found[target] = source;
        }
    }
    for (int64_t i = 0, reverses = node_int(node, "storage_order"); reverses && i < count; i++)
        found[i] = found[i] < 0 ? -1 : column_major(x, found[i]);
}

static bool evaluate_max_pool(Evaluation *evaluation, const Node *node) {
    if (!arithmetic_evaluate(evaluation, node))
        return false;
    if (node_gives(node, 1))
        locate_maxima(evaluation, node);
    return true;
}

static int oldest_max_pool(const Node *node) {
    int oldest = oldest_for_element(node);
    return node->output_count > 1 && oldest < 8 ? 8 : oldest;
}

/* The shape that the pool read, had its windows fitted exactly. */
static Shape unpooled_shape(const Node *node) {
    Shape shape = *node_input_shape(node, 0);
    int rank = shape.rank - 2;
    for (int i = 0; i < rank; i++) {
        int64_t last_window = window_entry(node, "kernel_shape", i, 1) -
                              window_entry(node, "pads", i, 0) -
                              window_entry(node, "pads", rank + i, 0);
        shape.dims[i + 2] = dim_offset(
            dim_scale(dim_offset(shape.dims[i + 2], -1), window_entry(node, "strides", i, 1)),
            last_window);
    }
    return shape;
}

static bool infer_max_unpool(Inference *inference, const Node *node) {
    int rank = node_input_shape(node, 0)->rank;
    if (!infer_rank(inference, 0, 3, MAX_RANK) ||
        !infer_window_list(inference, "kernel_shape", rank - 2, 1) ||
        !infer_window_list(inference, "strides", rank - 2, 1) ||
        !infer_window_list(inference, "pads", 2 * (rank - 2), 0) ||
        !infer_count(inference, 1, shape_count(node_input_shape(node, 0))) ||
        !infer_count(inference, 2, dim_of(rank)))
        return false;
    Shape shape = unpooled_shape(node);
    if (node_input(node, 2)) {
        Contents sizes = value_contents(node_input(node, 2));
        shape = shape_fresh(inference->symbols, rank);
        for (int axis = 0; axis < sizes.count; axis++)
            shape.dims[axis] = infer_size(inference, sizes.items[axis]);
    }
    return infer_output(inference, 0, node_element(node, 0), &shape);
}

/* The indices count through the output, as those of the MaxPool that read such a shape do. */
static bool evaluate_max_unpool(Evaluation *evaluation, const Node *node) {
    const Tensor *x = node_tensor(node, 0);
    Tensor *y = evaluation->outputs[0];
    int64_t *targets = tensor_integers(node_tensor(node, 1), evaluation->scratch);
    for (int64_t i = 0, count = tensor_count(x), size = tensor_count(y); i < count; i++) {
        if (!evaluation_index(evaluation, targets[i], size, &targets[i]))
            return false;
        tensor_move(y, targets[i], x, i, 1);
    }
    return true;
}

#define POOL .kind = OPERATOR_REDUCTION, .inputs = "T", .infer = infer_pool, .index = index_pool
#define POOL_SPECS(ceil_opset, dilation_opset)                                                     \
    WINDOW_SPECS, {"ceil_mode", .type = ATTRIBUTE_INT, .since = (ceil_opset)}, {                   \
        "dilations", .type = ATTRIBUTE_INTS, .since = (dilation_opset)                             \
    }

const Operator pool_operators[] = {
    {"MaxPool", .since = 1, POOL, .max_outputs = 2, .arithmetic = {"x", FORMULA_MAX, NULL},
     .attributes = SPECS(POOL_SPECS(10, 10), {"storage_order", .type = ATTRIBUTE_INT, .since = 8}),
     .evaluate = evaluate_max_pool, .oldest_opset = oldest_max_pool,
     ELEMENT_OPSETS(.integers = NO_OPSET, .narrow_integers = 12, .bfloat16 = 22)},
    {"AveragePool", .since = 7, POOL, .classes = CLASS_REAL,
     .arithmetic = {"x", FORMULA_ADD, "total / count"},
     .attributes = SPECS(POOL_SPECS(10, 19), {"count_include_pad", .type = ATTRIBUTE_INT}),
     LATER_TYPES(.bfloat16 = 22)},
    {"LpPool", .since = 2, POOL, .classes = CLASS_REAL,
     .arithmetic = {"power(abs(x), p)", FORMULA_ADD, "power(total, 1 / p)"},
     .attributes = SPECS(POOL_SPECS(18, 18), {"p", .type = ATTRIBUTE_INT, .number = 2}),
     LATER_TYPES(.bfloat16 = 22)},
    {"MaxUnpool", .since = 9, .inputs = "TIi", .classes = CLASS_REAL,
     .attributes = SPECS({"kernel_shape", .type = ATTRIBUTE_INTS, .required = true},
                         {"pads", .type = ATTRIBUTE_INTS}, {"strides", .type = ATTRIBUTE_INTS}),
     .infer = infer_max_unpool, .evaluate = evaluate_max_unpool, LATER_TYPES(.bfloat16 = 22)},
    {0},
};
