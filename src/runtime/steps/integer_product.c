/* ConvInteger and MatMulInteger. Every other quantised product expands to one of them and a chain
 * of the form
 *
 *     Add(bias)  Cast(float)  Mul(scale)  Relu or Clip  QuantizeLinear,
 *
 * of which the step takes as much as it finds, if the weights are constant. */
#include "graph/numbers.h"
#include "ops/quantize.h"
#include "runtime/expression.h"
#include "runtime/steps/quantized.h"
#include "runtime/steps/steps.h"

#include <math.h>

/* The operands are x and its zero point, then the result unless that goes through a sink. */
static QuantizedConvolution bind(const void *job, const Call *call) {
    QuantizedConvolution convolution = *(const QuantizedConvolution *)job;
    convolution.x = call->data[0];
    convolution.x_quantization =
        quantization_at(convolution.x_quantization.is_signed, NULL, call->data[1]);
    if (convolution.result == QUANTIZED_FLOATS)
        convolution.y = call->y;
    else if (convolution.result == QUANTIZED_SUMS)
        convolution.y.data = call->data[2];
    else
        convolution.bytes = call->data[2];
    return convolution;
}

static size_t scratch_size(const void *job, const Call *call) {
    return quantized_scratch_size(job, &call->workers);
}

static bool run(const void *job, const Call *call) {
    QuantizedConvolution convolution = bind(job, call);
    quantized_run(&convolution, &call->workers);
    return true;
}

static const StepKind integer_step = {
    .name = "integer product", .run = run, .scratch_size = scratch_size};

/* The nodes that the step stands for. Absent constants are NULL. */
typedef struct Chain {
    Nodes nodes;
    const Value *result;
    int axes_after; /* the result's channels */
    int64_t channels;
    const Tensor *zero_points, *biases, *scales;
} Chain;

static void extend(Planner *planner, Chain *chain, const Node *node) {
    LIST_PUSH(planner->scratch, &chain->nodes, node);
    chain->result = node->outputs[0];
}

/* Takes the only reader if it is `name` with a constant for each channel, which is returned. */
static const Tensor *take_constant(Planner *planner, Chain *chain, const char *name) {
    const Node *reader = value_only_reader(chain->result);
    if (!node_is(reader, name))
        return NULL;
    const Tensor *constant = node_tensor(reader, node_input(reader, 0) == chain->result);
    if (!constant || !shape_equal(&reader->outputs[0]->type.shape, &chain->result->type.shape))
        return NULL;
    int axis = constant->rank - 1 - chain->axes_after;
    if (tensor_count(constant) != 1 && (axis < 0 || constant->dims[axis] != tensor_count(constant)))
        return NULL;
    extend(planner, chain, reader);
    return constant;
}

/* False if the input is given and is no constant. */
static bool read_number(const Node *node, int position, float *number) {
    if (node_tensor(node, position))
        *number = (float)tensor_real(node_tensor(node, position), 0);
    return node_tensor(node, position) || !node_input(node, position);
}

/* Takes a quantisation, and a clamp before it, which only narrows the range. */
static bool take_quantization(Planner *planner, Chain *chain, ByteRange *range) {
    const Node *clamp = value_only_reader(chain->result), *reader = clamp;
    float bounds[] = {node_is(clamp, "Relu") ? 0 : -INFINITY, INFINITY}, scale = 0, zero_point = 0;
    if (node_is(clamp, "Relu") || (node_is(clamp, "Clip") && read_number(clamp, 1, &bounds[0]) &&
                                   read_number(clamp, 2, &bounds[1])))
        reader = value_only_reader(clamp->outputs[0]);
    if (!node_is(reader, "QuantizeLinear") || !node_granularity(reader).is_per_tensor ||
        !node_quantizes_floats(reader) || !read_number(reader, 1, &scale) ||
        !read_number(reader, 2, &zero_point) ||
        !(scale > 0 && isnormal(scale) && bounds[0] <= bounds[1]))
        return false;
    *range = byte_range((Quantization){reader->outputs[0]->type.element == ELEMENT_INT8,
                                       (int32_t)zero_point, scale});
    uint8_t codes[2];
    KERNEL_SELECT(byte_kernels, planner->workers.isa)->quantize(bounds, 2, range, codes);
    range->low = quantization_at(range->quantization.is_signed, NULL, &codes[0]).zero_point;
    range->high = quantization_at(range->quantization.is_signed, NULL, &codes[1]).zero_point;
    if (clamp != reader)
        extend(planner, chain, clamp);
    extend(planner, chain, reader);
    return true;
}

static QuantizedResult follow_chain(Planner *planner, Chain *chain, ByteRange *range) {
    chain->biases = take_constant(planner, chain, "Add");
    const Node *cast = value_only_reader(chain->result);
    if (!node_is(cast, "Cast") || cast->outputs[0]->type.element != ELEMENT_FLOAT)
        return QUANTIZED_SUMS;
    extend(planner, chain, cast);
    chain->scales = take_constant(planner, chain, "Mul");
    return take_quantization(planner, chain, range) ? QUANTIZED_BYTES : QUANTIZED_FLOATS;
}

typedef struct Packing {
    const ConvolutionShape *shape;
    const Chain *chain;
    QuantizedWeights weights;
    Isa isa;
    Arena *scratch;
} Packing;

static double channel_value(const Tensor *tensor, int64_t channel, double absent) {
    return tensor ? tensor_real(tensor, tensor_count(tensor) == 1 ? 0 : channel) : absent;
}

static const void *pack(const void *argument, Arena *arena) {
    const Packing *packing = argument;
    const Chain *chain = packing->chain;
    Arena *scratch = packing->scratch;
    int32_t *zero_points = ARENA_ARRAY(scratch, int32_t, chain->channels),
            *biases = ARENA_ARRAY(scratch, int32_t, chain->channels);
    float *scales = ARENA_ARRAY(scratch, float, chain->channels);
    for (int64_t i = 0; i < chain->channels; i++) {
        zero_points[i] = (int32_t)channel_value(chain->zero_points, i, 0);
        biases[i] = (int32_t)channel_value(chain->biases, i, 0);
        scales[i] = (float)channel_value(chain->scales, i, 1);
    }
    QuantizedWeights weights = packing->weights;
    weights.zero_points = zero_points;
    weights.biases = biases;
    weights.scales = scales;
    return quantized_pack(packing->shape, &weights, packing->isa, arena);
}

static QuantizedWeights row_major_weights(const ConvolutionShape *shape, bool convolves,
                                          const void *data, ElementType element) {
    int64_t depth = shape->input_channels / shape->groups * convolution_taps(shape->axes);
    return (QuantizedWeights){data, convolves ? depth : 1,
                              convolves ? convolution_taps(shape->axes) : shape->output_channels,
                              .is_signed = element == ELEMENT_INT8};
}

static const QuantizedFilter *find_filter(Planner *planner, const ConvolutionShape *shape,
                                          const Chain *chain, bool convolves) {
    View view = planner_input(planner, 1);
    Packing packing = {shape, chain,
                       row_major_weights(shape, convolves, view_data(&view), view.buffer->element),
                       planner->workers.isa, planner->scratch};
    WeightsKey key = {.derive = pack,
                      .details = {convolves, shape->groups, shape->input_channels, chain->channels,
                                  convolution_taps(shape->axes), view.buffer->element}};
    const Tensor *parameters[] = {chain->zero_points, chain->biases, chain->scales};
    for (int i = 0; i < COUNT_OF(parameters); i++)
        key.details[6 + i] = parameters[i] ? (int64_t)tensor_hash(parameters[i]) : 0;
    return planner_derive(planner, &view, key, &packing);
}

/* How many matrices of weights a MatMulInteger has, or 0 if it has to broadcast over several. */
static int64_t count_matrices(const View *x, const View *weights) {
    int64_t count = weights->rank >= 2;
    for (int axis = 0; axis < weights->rank - 2; axis++)
        count *= weights->dims[axis];
    for (int axis = 0; count > 1 && axis < weights->rank - 2; axis++)
        if (x->rank != weights->rank || x->dims[axis] != weights->dims[axis])
            return 0;
    return count;
}

/* The shape for one set of weights. False if the kernel cannot do the node. */
static bool read_shape(const Node *node, bool convolves, ConvolutionShape *shape) {
    View x = layout_of(node_input(node, 0)), weights = layout_of(node_input(node, 1));
    if (!value_has_bytes(node_input(node, 0)) || !value_has_bytes(node_input(node, 1)) ||
        (!convolves && !count_matrices(&x, &weights)) ||
        (node_input(node, 2) && !dim_is(shape_count(node_input_shape(node, 2)), 1)))
        return false;
    for (int i = 0; i < 2; i++) {
        if (node_input(node, 2 + i) && node_element(node, 2 + i) != node_element(node, i))
            return false;
    }
    Window window;
    if (convolves) {
        if (!window_as_axes(node, &window, shape->axes))
            return false;
        *shape = (ConvolutionShape){x.dims[0], window.group, x.dims[1], weights.dims[0],
                                    .axes = {shape->axes[0], shape->axes[1], shape->axes[2]}};
    } else {
        int64_t depth = weights.dims[weights.rank - 2];
        int64_t rows = view_count(&x) / depth / count_matrices(&x, &weights);
        *shape = (ConvolutionShape){
            1, 1, depth, weights.dims[weights.rank - 1],
            .axes = {CONVOLUTION_UNUSED_AXIS, CONVOLUTION_UNUSED_AXIS, {rows, rows, 1, 1, 1, 0}}};
    }
    const Shape *zero_points = node_input(node, 3) ? node_input_shape(node, 3) : &(Shape){0};
    return dim_is(shape_count(zero_points), 1) ||
           (zero_points->rank == 1 && dim_is(zero_points->dims[0], shape->output_channels));
}

/* A product whose weights are packed each time. Its operands are x, its zero point and the sums,
 * then the weights and their zero points. */
typedef struct Varying {
    QuantizedConvolution convolution;
    bool convolves;
    Tensor zero_points;                             /* without data, and of the weights' type */
    int64_t matrices, x_size, weights_size, y_size; /* in elements, for each matrix */
} Varying;

static bool run_varying(const void *job, const Call *call) {
    const Varying *varying = job;
    QuantizedConvolution convolution = bind(&varying->convolution, call);
    Tensor zero_points = varying->zero_points;
    zero_points.data = call->data[4];
    Chain chain = {.channels = convolution.shape.output_channels,
                   .zero_points = zero_points.data ? &zero_points : NULL};
    Workers workers = call->workers;
    Arena *arena = arena_create(call->arena);
    for (int64_t i = 0; i < varying->matrices; i++, arena_recycle(arena)) {
        const uint8_t *weights = (const uint8_t *)call->data[3] + i * varying->weights_size;
        Packing packing = {
            &convolution.shape, &chain,
            row_major_weights(&convolution.shape, varying->convolves, weights, zero_points.element),
            workers.isa, arena};
        convolution.filter = pack(&packing, arena);
        workers.scratch = arena_reserve(arena, quantized_scratch_size(&convolution, &workers), 1);
        quantized_run(&convolution, &workers);
        convolution.x += varying->x_size;
        convolution.y.data += varying->y_size;
    }
    arena_destroy(arena);
    return true;
}

static const StepKind varying_step = {.name = "integer product", .run = run_varying};

static View dense_layout(View view, bool convolves) {
    return convolves ? layout_channels_last(view.dims, view.rank)
                     : layout_ordered(view.dims, view.rank, NULL);
}

static bool plan_varying(Planner *planner, const Node *node, Varying varying) {
    View x = planner_input(planner, 0),
         y = dense_layout(layout_of(node->outputs[0]), varying.convolves);
    View layout = dense_layout(x, varying.convolves), zero_points = planner_input(planner, 3);
    View operands[] = {planner_arrange(planner, x, &layout), planner_input(planner, 2),
                       planner_place(planner, node->outputs[0], &y),
                       planner_row_major(planner, planner_input(planner, 1)),
                       zero_points.buffer ? planner_row_major(planner, zero_points) : zero_points};
    int64_t channels = varying.convolution.y.row_stride = varying.convolution.shape.output_channels;
    varying.zero_points =
        (Tensor){.element = node_element(node, 1), .rank = 1, .dims = {view_count(&zero_points)}};
    varying.matrices = varying.convolves ? 1 : count_matrices(&x, &operands[3]);
    varying.x_size = view_count(&x) / varying.matrices;
    varying.weights_size = view_count(&operands[3]) / varying.matrices;
    varying.y_size = view_count(&y) / varying.matrices;
    Step step = step_create(planner, &varying_step, &varying, sizeof varying);
    for (int i = 0; i < COUNT_OF(operands); i++)
        step_add_operand(planner, &step, &operands[i]);
    step.flops = 2.0 * (double)view_count(&y) * (double)varying.weights_size / (double)channels;
    planner_add_step(planner, step);
    planner_define(planner, node->outputs[0], operands[2]);
    return true;
}

bool plan_integer_product(Planner *planner, const Node *node) {
    bool convolves = node_is(node, "ConvInteger");
    QuantizedConvolution convolution = {.x_quantization.is_signed =
                                            node_element(node, 0) == ELEMENT_INT8};
    if (!read_shape(node, convolves, &convolution.shape))
        return false;
    if (!node_tensor(node, 1) || (node_input(node, 3) && !node_tensor(node, 3)) ||
        (!convolves && node_input_shape(node, 1)->rank != 2))
        return plan_varying(planner, node, (Varying){convolution, .convolves = convolves});
    View x = planner_input(planner, 0), zero_point = planner_input(planner, 2),
         y = layout_of(node->outputs[0]);
    Chain chain = {.axes_after = convolves ? x.rank - 2 : 0,
                   .channels = convolution.shape.output_channels,
                   .zero_points = node_tensor(node, 3)};
    extend(planner, &chain, node);
    convolution.result = follow_chain(planner, &chain, &convolution.range);
    convolution.filter = find_filter(planner, &convolution.shape, &chain, convolves);
    convolution.y.row_stride = chain.channels;
    unsigned last = 1U << (x.rank - 1);
    View layout = convolves ? layout_channels_last(x.dims, x.rank) : layout_like(&x, x.dims, last);
    x = planner_arrange(planner, x, &layout);
    y = convolves ? layout_channels_last(y.dims, y.rank) : layout_like(&layout, y.dims, last);

    Step step = step_create(planner, &integer_step, &convolution, sizeof convolution);
    step_add_operand(planner, &step, &x);
    step_add_operand(planner, &step, &zero_point);
    step.flops = 2.0 * (double)view_count(&y) * (double)tensor_count(node_tensor(node, 1)) /
                 (double)chain.channels;
    /* Nothing else reads the values within the chain; a view only marks their nodes as planned. */
    for (int i = 0; i + 1 < chain.nodes.count; i++)
        planner_define(planner, chain.nodes.items[i]->outputs[0], x);
    if (convolution.result == QUANTIZED_FLOATS) {
        planner_define_pending(
            planner, chain.result,
            expression_of_producer(planner, (Producer){step, chain.channels, NULL}, &y));
        return true;
    }
    y = planner_place(planner, chain.result, &y);
    step_add_operand(planner, &step, &y);
    planner_add_step(planner, step);
    planner_define(planner, chain.result, y);
    return true;
}
