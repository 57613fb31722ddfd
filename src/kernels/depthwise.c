#include "kernels/depthwise.h"

enum { BAND_FLOATS = 48 << 10, WIDEST_PART = 256 };

typedef struct Job {
    const Convolution *convolution;
    const QuantizedConvolution *quantized;
    const Workers *workers;
    Phase phase;
    int64_t lines, band, width, parts, block, blocks;
} Job;

bool depthwise_applies(const ConvolutionShape *shape, Isa isa) {
    int64_t inputs = shape->input_channels / shape->groups,
            outputs = shape->output_channels / shape->groups;
    return convolution_is_depthwise(shape) ||
           (shape->groups > 1 && !shape->transposed && inputs <= outputs &&
            isa_lanes(isa) % (2 * outputs) == 0);
}

static size_t thread_scratch_size(const ConvolutionShape *shape) {
    return scratch_round(shape->input_channels / shape->groups * shape->axes[0].taps *
                         shape->axes[1].taps * sizeof(DepthwiseTaps)) +
           64;
}

static size_t scratch_size(const Convolution *convolution, const Workers *workers) {
    return thread_scratch_size(&convolution->shape) * thread_pool_size(workers->pool);
}

static void run_task(void *argument, int64_t task, int thread) {
    const Job *job = argument;
    const ConvolutionShape *shape = &job->convolution->shape;
    int64_t channel = task % job->blocks * job->block;
    int64_t output = task / job->blocks % job->parts * job->width;
    int64_t line = task / job->blocks / job->parts * job->band;
    DepthwisePart part = {
        job->convolution,
        job->quantized,
        &job->phase,
        line,
        integer_min(line + job->band, job->lines),
        output,
        integer_min(output + job->width, job->phase.axes[2].output),
        channel,
        integer_min(job->block, shape->output_channels - channel),
        (DepthwiseTaps *)((char *)job->workers->scratch + thread * thread_scratch_size(shape))};
    KERNEL_SELECT(depthwise_kernels, job->workers->isa)->run(&part);
}

void depthwise_run(const Convolution *convolution, const QuantizedConvolution *quantized,
                   const Workers *workers) {
    const ConvolutionShape *shape = &convolution->shape;
    Job job = {convolution, quantized, workers,
               .block = (int64_t)DEPTHWISE_VECTORS * isa_lanes(workers->isa)};
    job.blocks = integer_ceil_divide(shape->output_channels, job.block);
    for (int64_t index = 0; index < phase_count(shape); index++) {
        job.phase = phase_at(shape, index);
        const ConvolutionAxis *axes = job.phase.axes;
        job.lines = shape->batch * axes[0].output * axes[1].output;
        job.width = even_part(axes[2].output, WIDEST_PART, 8);
        job.parts = integer_ceil_divide(axes[2].output, job.width);
        int64_t line_work = axes[2].output * shape->output_channels;
        ThreadPool *pool = pool_for(workers, job.lines * line_work * (convolution_taps(axes) + 8));
        int64_t band = integer_max(
            BAND_FLOATS / (job.width * shape->output_channels * axes[1].stride * axes[2].stride),
            4);
        if (job.lines * axes[2].output > shape->output_channels / 2)
            band = integer_min(band, integer_ceil_divide(job.lines, thread_pool_size(pool)));
        job.band = even_part(job.lines, band, 1);
        thread_pool_run(pool, integer_ceil_divide(job.lines, job.band) * job.parts * job.blocks,
                        run_task, &job);
    }
}

static void run(const Convolution *convolution, const Workers *workers) {
    depthwise_run(convolution, NULL, workers);
}

static void pack(ConvolutionFilter *filter, const ConvolutionShape *shape, const float *weights,
                 const Workers *workers, Arena *arena) {
    int64_t lanes = isa_lanes(workers->isa), outputs = shape->output_channels;
    int64_t taps = convolution_taps(shape->axes) * shape->input_channels / shape->groups;
    float *packed = ARENA_ARRAY(arena, float, integer_round_up(outputs, lanes) * taps);
    for (int64_t channel = 0; channel < outputs; channel += lanes)
        matrix_copy(workers->isa, (Matrix){weights + channel * taps, 1, taps}, taps,
                    integer_min(lanes, outputs - channel), packed + channel * taps, lanes);
    filter->weights = packed;
}

const ConvolutionMethod convolution_depthwise = {pack, scratch_size, run, true};
