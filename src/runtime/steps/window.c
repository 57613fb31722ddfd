/* Convolutions and pools, which write channels-last. */
#include "ops/window.h"

#include "kernels/reduce.h"
#include "runtime/expression.h"
#include "runtime/steps/steps.h"

/* The kernels' axis for spatial axis `axis` of the window; their leading ones are unused. */
static int kernel_axis(const Window *window, int axis) {
    return CONVOLUTION_AXES - window->rank + axis;
}

bool window_as_axes(const Node *node, Window *window, ConvolutionAxis *axes) {
    if (!node_window(node, window) || window->rank > CONVOLUTION_AXES)
        return false;
    for (int axis = 0; axis < CONVOLUTION_AXES; axis++)
        axes[axis] = CONVOLUTION_UNUSED_AXIS;
    for (int axis = 0; axis < window->rank; axis++) {
        const WindowAxis *own = &window->axes[axis];
        axes[kernel_axis(window, axis)] =
            (ConvolutionAxis){own->input.constant, own->output.constant, own->kernel,
                              own->stride,         own->dilation,        own->pad_begin.constant};
    }
    return true;
}

static Image image_of(const View *view, const Window *window) {
    Image image = {.batch_stride = view->strides[0],
                   .channel_stride = view->dims[1] == 1 ? 1 : view->strides[1]};
    for (int axis = 0; axis < window->rank; axis++)
        image.strides[kernel_axis(window, axis)] = view->strides[2 + axis];
    /* Along an axis of size 1 any stride is right, and the dense one is the fastest. */
    int64_t dense = image.channel_stride == 1 ? view->dims[1] : 1;
    for (int axis = CONVOLUTION_AXES - 1; axis >= 0; axis--) {
        int own = axis - kernel_axis(window, 0);
        int64_t size = own < 0 ? 1 : view->dims[2 + own];
        image.strides[axis] = size == 1 ? dense : image.strides[axis];
        dense = image.strides[axis] * size;
    }
    image.batch_stride = view->dims[0] == 1 ? dense : image.batch_stride;
    return image;
}

/* Whether every window holds an element of the input. */
static bool windows_reach_input(const ConvolutionAxis *axis) {
    int64_t span = (axis->taps - 1) * axis->dilation;
    return axis->pad <= span && (axis->output - 1) * axis->stride - axis->pad < axis->input &&
           axis->dilation <= axis->input;
}

/* Adds the step's input. Given the lines of a tile, lets the step be cut along its outermost axis.
 */
static void add_image(Planner *planner, Step *step, const View *x, const Window *window,
                      const ConvolutionAxis *axes, int64_t granule) {
    View layout = layout_channels_last(x->dims, x->rank);
    Matrix pixels;
    bool is_even = view_as_matrix(x, &layout, x->dims[1], &pixels);
    step_add_rows(planner, step, x, is_even ? pixels.row_stride : 0);
    int number = kernel_axis(window, 0);
    if (granule == 0 || !windows_reach_input(&axes[number]))
        return;
    int64_t size = sizeof(float);
    Lines lines = {x->dims[0],           1,      1, axes[number], number, x->strides[0] * size,
                   x->strides[2] * size, granule};
    for (int axis = number + 1; axis < CONVOLUTION_AXES; axis++) {
        lines.width *= axes[axis].output;
        lines.input_width *= axes[axis].input;
    }
    step->lines = ARENA_COPY(planner->arena, Lines, &lines, 1);
    step->rows = lines.images * lines.axis.output * lines.width;
}

static Expression *produce_image(Planner *planner, Step step, const View *shape) {
    View layout = layout_channels_last(shape->dims, shape->rank);
    return expression_of_producer(planner, (Producer){step, shape->dims[1], NULL}, &layout);
}

static Convolution bind_convolution(const void *job, const Call *call) {
    Convolution convolution = *(const Convolution *)job;
    convolution.x.data = call->data[0];
    convolution.y = call->y;
    return convolution;
}

static size_t scratch_size(const void *job, const Call *call) {
    Convolution convolution = bind_convolution(job, call);
    return convolution_scratch_size(&convolution, &call->workers);
}

static bool run_convolution(const void *job, const Call *call) {
    Convolution convolution = bind_convolution(job, call);
    convolution_run(&convolution, &call->workers);
    return true;
}

/* Weights that are computed are packed anew in each run. */
static bool pack_and_run_convolution(const void *job, const Call *call) {
    Convolution convolution = bind_convolution(job, call);
    Arena *arena = arena_create(call->arena);
    Workers workers = call->workers;
    convolution.filter = convolution_pack(&convolution.shape, call->data[1], &workers, arena);
    workers.scratch = arena_reserve(arena, convolution_scratch_size(&convolution, &workers), 1);
    convolution_run(&convolution, &workers);
    arena_destroy(arena);
    return true;
}

static const void *cut_convolution(const void *job, const Band *band, Arena *arena) {
    Convolution *convolution = ARENA_COPY(arena, Convolution, job, 1);
    convolution->shape.batch = 1;
    convolution->shape.axes[band->number] = band->axis;
    return convolution;
}

static const StepKind convolution_step = {"convolution", run_convolution, scratch_size,
                                          cut_convolution};
static const StepKind packing_convolution_step = {.name = "convolution",
                                                  .run = pack_and_run_convolution};

typedef struct Packing {
    const ConvolutionShape *shape;
    const float *weights;
    const Workers *workers;
} Packing;

static const void *pack_filter(const void *argument, Arena *arena) {
    const Packing *packing = argument;
    return convolution_pack(packing->shape, packing->weights, packing->workers, arena);
}

static const ConvolutionFilter *find_filter(Planner *planner, const ConvolutionShape *shape,
                                            const View *weights) {
    WeightsKey key = {.derive = pack_filter,
                      .details = {convolution_method(shape, planner->workers.isa), shape->groups,
                                  shape->input_channels, shape->output_channels,
                                  shape->transposed}};
    int64_t *detail = key.details + 5;
    for (int axis = 0; axis < CONVOLUTION_AXES; axis++) {
        *detail++ = shape->axes[axis].taps;
        *detail++ = shape->axes[axis].stride;
        *detail++ = shape->axes[axis].dilation;
    }
    return planner_derive(planner, weights, key,
                          &(Packing){shape, view_data(weights), &planner->workers});
}

bool plan_convolution(Planner *planner, const Node *node) {
    Window window;
    Convolution convolution = {0};
    ConvolutionShape *shape = &convolution.shape;
    if (!window_as_axes(node, &window, shape->axes))
        return false;
    View x = planner_aligned(planner, planner_input(planner, 0)), y = layout_of(node->outputs[0]);
    View weights = planner_row_major(planner, planner_input(planner, 1));
    shape->batch = x.dims[0];
    shape->groups = window.group;
    shape->input_channels = x.dims[1];
    shape->output_channels = y.dims[1];
    shape->transposed = node_is(node, "ConvTranspose");
    convolution.x = image_of(&x, &window);
    if (weights.buffer->kind == BUFFER_CONSTANT)
        convolution.filter = find_filter(planner, shape, &weights);
    Step step =
        step_create(planner, convolution.filter ? &convolution_step : &packing_convolution_step,
                    &convolution, sizeof convolution);
    int64_t tile = convolution_granule(shape, planner->workers.isa);
    step.weight_bytes = (double)weights.buffer->size;
    add_image(planner, &step, &x, &window, shape->axes,
              convolution.filter && !shape->transposed ? tile : 0);
    step_add_operand(planner, &step, &weights);
    const View *each = shape->transposed ? &x : &y;
    step.flops =
        2.0 * (double)view_count(each) * (double)view_count(&weights) / (double)each->dims[1];
    Expression *result = produce_image(planner, step, &y);
    if (node_input(node, 2)) {
        View bias = view_per_channel(planner_input(planner, 2), y.rank);
        result =
            expression_combine(planner, FORMULA_ADD, result, expression_of_view(planner, bias));
    }
    planner_define_pending(planner, node->outputs[0], result);
    return true;
}

static bool run_pool(const void *job, const Call *call) {
    Pool pool = *(const Pool *)job;
    pool.x.data = call->data[0];
    pool.y = call->y;
    pool_run(&pool, &call->workers);
    return true;
}

static const void *cut_pool(const void *job, const Band *band, Arena *arena) {
    Pool *pool = ARENA_COPY(arena, Pool, job, 1);
    pool->batch = 1;
    pool->axes[band->number] = band->axis;
    pool->counted_begin[band->number] -= band->first_input;
    pool->counted_end[band->number] -= band->first_input;
    return pool;
}

static const StepKind pool_step = {.name = "pool", .run = run_pool, .cut = cut_pool};

static Expression *produce_pool(Planner *planner, Pool pool, const View *x, const Window *window) {
    pool.x = image_of(x, window);
    Step step = step_create(planner, &pool_step, &pool, sizeof pool);
    add_image(planner, &step, x, window, pool.axes, 1);
    View y = *x;
    for (int axis = 0; axis < window->rank; axis++)
        y.dims[2 + axis] = pool.axes[kernel_axis(window, axis)].output;
    step.flops = (double)view_count(&y) * (double)convolution_taps(pool.axes);
    return produce_image(planner, step, &y);
}

/* Leaves the positions along one axis as they are. */
static void pass_over_axis(Pool *pool, int axis, int64_t size) {
    pool->axes[axis] = (ConvolutionAxis){size, size, 1, 1, 1, 0};
    pool->counted_begin[axis] = 0;
    pool->counted_end[axis] = size;
}

/* Large windows that overlap are pooled along their lines first, and then across those. */
static View pool_lines_first(Planner *planner, Pool *pool, const View *x, const Window *window) {
    Pool lines = *pool;
    const ConvolutionAxis *axes = pool->axes;
    if (axes[1].taps < 4 * axes[1].stride || axes[2].taps < 4)
        return *x;
    for (int axis = 0; axis < 2; axis++)
        pass_over_axis(&lines, axis, axes[axis].input);
    pass_over_axis(pool, 2, axes[2].output);
    return expression_store(planner, produce_pool(planner, lines, x, window), NULL);
}

bool plan_pool(Planner *planner, const Node *node) {
    Window window;
    Pool pool = {.averages = node_is(node, "AveragePool")};
    if ((node->output_count > 1 && node->outputs[1]->uses) ||
        !window_as_axes(node, &window, pool.axes))
        return false;
    bool counts_padding = pool.averages && node_int(node, "count_include_pad");
    for (int axis = 0; axis < CONVOLUTION_AXES; axis++) {
        int own = axis - kernel_axis(&window, 0);
        if (!windows_reach_input(&pool.axes[axis]))
            return false;
        pool.counted_end[axis] = pool.axes[axis].input;
        if (counts_padding && own >= 0) {
            pool.counted_begin[axis] = -pool.axes[axis].pad;
            pool.counted_end[axis] += window.axes[own].pad_end.constant;
        }
    }
    View x = planner_aligned(planner, planner_input(planner, 0));
    if (x.dims[1] > 1 && x.strides[1] != 1) {
        View layout = layout_channels_last(x.dims, x.rank);
        x = planner_arrange(planner, x, &layout);
    }
    pool.batch = x.dims[0];
    pool.channels = x.dims[1];
    x = pool_lines_first(planner, &pool, &x, &window);
    planner_define_pending(planner, node->outputs[0], produce_pool(planner, pool, &x, &window));
    return true;
}
