/* Chooses a method of convolution and gives it its input in the layout that it needs. */
#include "kernels/winograd.h"

enum { METHOD_DIRECT, METHOD_DEPTHWISE, METHOD_WINOGRAD, METHOD_BY_TAPS };

static const ConvolutionMethod *const methods[] = {&convolution_direct, &convolution_depthwise,
                                                   &convolution_winograd, &convolution_by_taps};

int convolution_method(const ConvolutionShape *shape, Isa isa) {
    if (depthwise_applies(shape, isa))
        return METHOD_DEPTHWISE;
    double direct = direct_cost(shape, isa), winograd = winograd_cost(shape, isa),
           by_taps = by_taps_cost(shape, isa);
    if (by_taps < direct && by_taps < winograd)
        return METHOD_BY_TAPS;
    return winograd < direct ? METHOD_WINOGRAD : METHOD_DIRECT;
}

int64_t convolution_granule(const ConvolutionShape *shape, Isa isa) {
    return convolution_method(shape, isa) == METHOD_WINOGRAD && shape->axes[0].input == 1
               ? WINOGRAD_TILE * shape->axes[1].dilation
               : 1;
}

const ConvolutionFilter *convolution_pack(const ConvolutionShape *shape, const float *weights,
                                          const Workers *workers, Arena *arena) {
    ConvolutionFilter *filter = ARENA_NEW(arena, ConvolutionFilter);
    filter->method = methods[convolution_method(shape, workers->isa)];
    filter->method->pack(filter, shape, weights, workers, arena);
    return filter;
}

/* The bytes of a channels-last copy of the input, if one is needed. */
static size_t copy_size(const Convolution *convolution) {
    const ConvolutionShape *shape = &convolution->shape;
    if (!convolution->filter->method->needs_channels_last || convolution->x.channel_stride == 1)
        return 0;
    int64_t pixels = shape->axes[0].input * shape->axes[1].input * shape->axes[2].input;
    return scratch_round(shape->batch * pixels * shape->input_channels * sizeof(float));
}

typedef struct InputCopy {
    const Convolution *convolution;
    Isa isa;
    float *target;
} InputCopy;

static void copy_line(void *job, int64_t line, int thread) {
    (void)thread;
    const InputCopy *copy = job;
    const Image *x = &copy->convolution->x;
    const ConvolutionAxis *axes = copy->convolution->shape.axes;
    int64_t channels = copy->convolution->shape.input_channels, plane = line / axes[1].input;
    Matrix source = {x->data + plane / axes[0].input * x->batch_stride +
                         plane % axes[0].input * x->strides[0] +
                         line % axes[1].input * x->strides[1],
                     x->strides[2], x->channel_stride};
    matrix_copy(copy->isa, source, axes[2].input, channels,
                copy->target + line * axes[2].input * channels, channels);
}

static Image copy_channels_last(const Convolution *convolution, const Workers *workers) {
    const ConvolutionShape *shape = &convolution->shape;
    InputCopy copy = {convolution, workers->isa, workers->scratch};
    thread_pool_run(pool_for(workers, 4 * (int64_t)copy_size(convolution)),
                    shape->batch * shape->axes[0].input * shape->axes[1].input, copy_line, &copy);
    return image_channels_last(shape, copy.target);
}

Image image_channels_last(const ConvolutionShape *shape, const float *data) {
    Image x = {data, shape->input_channels, .channel_stride = 1};
    for (int axis = CONVOLUTION_AXES - 1; axis >= 0; axis--) {
        x.strides[axis] = x.batch_stride;
        x.batch_stride *= shape->axes[axis].input;
    }
    return x;
}

static bool is_empty(const ConvolutionShape *shape) {
    return shape->batch == 0 || convolution_outputs(shape->axes) == 0;
}

size_t convolution_scratch_size(const Convolution *convolution, const Workers *workers) {
    if (is_empty(&convolution->shape))
        return 0;
    return copy_size(convolution) + convolution->filter->method->scratch_size(convolution, workers);
}

void convolution_run(const Convolution *convolution, const Workers *workers) {
    if (is_empty(&convolution->shape))
        return;
    Convolution ready = *convolution;
    Workers rest = *workers;
    size_t copied = copy_size(convolution);
    if (copied > 0) {
        ready.x = copy_channels_last(convolution, workers);
        rest.scratch = (char *)workers->scratch + copied;
    }
    convolution->filter->method->run(&ready, &rest);
}
