#include "kernels/depthwise.h"
#include "kernels/quantized_product.h"

/* Up to this many taps, floats hold a depthwise sum exactly. */
enum { MOST_DEPTHWISE_TAPS = 256 };

static void pack_depthwise(QuantizedFilter *filter, const ConvolutionShape *shape,
                           const QuantizedWeights *weights, Arena *arena) {
    int64_t taps = convolution_taps(shape->axes);
    Arena *scratch = arena_create(arena);
    float *values = ARENA_ARRAY(scratch, float, shape->groups *taps);
    for (int64_t i = 0; i < shape->groups * taps; i++) {
        uint8_t byte = weights->data[i / taps * weights->output_stride + i % taps];
        int32_t weight =
            (weights->is_signed ? (int8_t)byte : byte) - weights->zero_points[i / taps];
        values[i] = (float)weight;
    }
    filter->depthwise = convolution_pack(shape, values, &(Workers){.isa = filter->isa}, arena);
    arena_destroy(scratch);
}

static void pack_panel(QuantizedFilter *filter, const QuantizedWeights *weights, int64_t inputs,
                       int64_t taps, int64_t first, int64_t columns, int8_t *panel) {
    int64_t row_size = integer_round_up(columns, isa_lanes(filter->isa)),
            stride = weights->output_stride;
    int64_t depth = inputs * taps;
    uint8_t flip = weights->is_signed ? 0 : 0x80;
    uint32_t *sums = filter->sums + first;
    for (int64_t k = 0; k < depth; k++) {
        const uint8_t *source =
            weights->data + first * stride + k % inputs * weights->input_stride + k / inputs;
        int8_t *target = panel + k / 4 * row_size * 4 + k % 4;
        for (int64_t i = 0; i < columns; i++) {
            int8_t weight = (int8_t)(source[i * stride] ^ flip);
            target[4 * i] = weight;
            sums[i] += (uint32_t)weight;
        }
    }
    for (int64_t i = 0; i < columns; i++)
        sums[i] -= (uint32_t)(depth * filter->zero_points[first + i]);
}

static void pack_panels(QuantizedFilter *filter, const ConvolutionShape *shape,
                        const QuantizedWeights *weights, Arena *arena) {
    int64_t inputs = shape->input_channels / shape->groups,
            outputs = shape->output_channels / shape->groups;
    int64_t taps = convolution_taps(shape->axes);
    /* Four bytes take the place of each float. */
    PackedMatrix *b = &filter->layout;
    *b = packed_layout(PANEL_PLAIN, integer_ceil_divide(inputs * taps, 4), outputs, filter->isa);
    filter->panels = arena_allocate(arena, shape->groups * b->panel_count * b->panel_size, 4);
    for (int64_t i = 0; i < shape->groups * b->panel_count; i++) {
        int64_t column = i % b->panel_count * b->panel_width;
        pack_panel(filter, weights, inputs, taps, i / b->panel_count * outputs + column,
                   integer_min(b->panel_width, outputs - column),
                   filter->panels + i * b->panel_size * 4);
    }
}

const QuantizedFilter *quantized_pack(const ConvolutionShape *shape,
                                      const QuantizedWeights *weights, Isa isa, Arena *arena) {
    QuantizedFilter *filter = ARENA_NEW(arena, QuantizedFilter);
    filter->isa = isa_for_bytes(isa);
    int64_t padded = shape->output_channels + (int64_t)4 * isa_lanes(isa);
    filter->zero_points = ARENA_ARRAY(arena, int32_t, padded);
    filter->biases = ARENA_ARRAY(arena, int32_t, padded);
    filter->sums = ARENA_ARRAY(arena, uint32_t, padded);
    filter->scales = ARENA_ARRAY(arena, float, padded);
    for (int64_t i = 0; i < shape->output_channels; i++) {
        filter->zero_points[i] = weights->zero_points[i] - (weights->is_signed ? 0 : 128);
        filter->has_zero_points |= filter->zero_points[i] != 0;
        filter->biases[i] = weights->biases[i];
        filter->scales[i] = weights->scales[i];
    }
    if (convolution_is_depthwise(shape) && convolution_taps(shape->axes) <= MOST_DEPTHWISE_TAPS)
        pack_depthwise(filter, shape, weights, arena);
    else
        pack_panels(filter, shape, weights, arena);
    return filter;
}

typedef struct Job {
    const QuantizedConvolution *convolution;
    const Workers *workers;
    int64_t rows, block, parts, gathered_stride;
} Job;

static Job plan_job(const QuantizedConvolution *convolution, const Workers *workers) {
    const PackedMatrix *b = &convolution->filter->layout;
    Job job = {convolution, workers,
               .rows = convolution->shape.batch * convolution_outputs(convolution->shape.axes)};
    int64_t limit = integer_min(contraction_block_rows(b->depth, b->columns), QUANTIZED_BLOCK_ROWS);
    limit = contraction_share_rows(job.rows, b->columns, limit, thread_pool_size(workers->pool));
    job.block = integer_max(even_part(job.rows, limit, 8), 1);
    job.gathered_stride = (int64_t)scratch_round(4 * b->depth);
    return job;
}

static Convolution as_depthwise(const QuantizedConvolution *convolution) {
    const ConvolutionShape *shape = &convolution->shape;
    return (Convolution){*shape, convolution->filter->depthwise, image_channels_last(shape, NULL),
                         convolution->y};
}

size_t quantized_scratch_size(const QuantizedConvolution *convolution, const Workers *workers) {
    if (convolution->filter->depthwise) {
        Convolution depthwise = as_depthwise(convolution);
        return convolution_scratch_size(&depthwise, workers);
    }
    Job job = plan_job(convolution, workers);
    return job.block * job.gathered_stride * thread_pool_size(workers->pool);
}

static void run_task(void *argument, int64_t task, int thread) {
    const Job *job = argument;
    const QuantizedFilter *filter = job->convolution->filter;
    int64_t groups = job->convolution->shape.groups, panels = filter->layout.panel_count;
    int64_t index = task % job->parts, row = task / job->parts / groups * job->block;
    QuantizedPart part = {job->convolution,
                          task / job->parts % groups,
                          row,
                          integer_min(job->block, job->rows - row),
                          panels * index / job->parts,
                          panels * (index + 1) / job->parts,
                          (uint8_t *)job->workers->scratch +
                              thread * job->block * job->gathered_stride,
                          job->gathered_stride};
    KERNEL_SELECT(quantized_kernels, filter->isa)->run(&part);
}

void quantized_run(const QuantizedConvolution *convolution, const Workers *workers) {
    Job job = plan_job(convolution, workers);
    const PackedMatrix *b = &convolution->filter->layout;
    if (job.rows == 0)
        return;
    if (convolution->filter->depthwise) {
        Convolution depthwise = as_depthwise(convolution);
        depthwise_run(
            &depthwise, convolution,
            &(Workers){convolution->filter->isa, workers->pool, .scratch = workers->scratch});
        return;
    }
    int64_t blocks = integer_ceil_divide(job.rows, job.block) * convolution->shape.groups;
    int64_t work =
        blocks * integer_max(job.block, 4) * b->panel_count * (b->panel_size + 4 * b->panel_width);
    ThreadPool *pool = pool_for(workers, work);
    /* Each part gathers the rows again, so there are only as many as the threads need. */
    job.parts = contraction_parts(blocks, b->panel_count, 0, thread_pool_size(pool));
    thread_pool_run(pool, blocks * job.parts, run_task, &job);
}
