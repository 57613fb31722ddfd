#include "kernels/winograd.h"

#include <math.h>
#include <string.h>

enum {
    BLOCK_FLOATS = 160 << 10, /* of transformed inputs and sums, to stay in the second cache */
    MOST_TAPS = 9,            /* along an axis, as a block holds the inputs of all pieces */
    WEIGHT_TILES = 3,         /* transforming the weights costs as much as this many more tiles */
};

/* The tiles along an axis; each remainder by the dilation has its own. */
static int64_t tiles_along(const ConvolutionAxis *axis) {
    int64_t span = WINOGRAD_TILE * axis->dilation;
    return axis->output / span * axis->dilation + integer_min(axis->output % span, axis->dilation);
}

static int64_t tile_origin(const ConvolutionAxis *axis, int64_t index) {
    return index / axis->dilation * WINOGRAD_TILE * axis->dilation + index % axis->dilation;
}

void winograd_locate_piece(const ConvolutionAxis *axes, int64_t piece, int64_t *first_taps) {
    for (int i = CONVOLUTION_AXES - 1; i > 0; i--) {
        int64_t own = piece % winograd_pieces_along(&axes[i]), stride = axes[i].stride;
        first_taps[i] = own / stride * 3 * stride + own % stride;
        piece /= winograd_pieces_along(&axes[i]);
    }
    first_taps[0] = piece;
}

double winograd_cost(const ConvolutionShape *shape, Isa isa) {
    const ConvolutionAxis *axes = shape->axes;
    int64_t inputs = shape->input_channels, outputs = shape->output_channels;
    if (shape->transposed || shape->groups > 1)
        return INFINITY;
    for (int axis = 1; axis < CONVOLUTION_AXES; axis++) {
        if (axes[axis].taps < 3 * axes[axis].stride - 1 || axes[axis].taps > MOST_TAPS ||
            (axes[axis].stride > 1 && axes[axis].dilation > 1))
            return INFINITY;
    }

    int64_t vectors = integer_ceil_divide(outputs, isa_lanes(isa));
    int64_t position =
        6 * vectors + winograd_pieces(axes) *
                          (vectors * inputs + 8 * integer_ceil_divide(inputs, isa_lanes(isa)));
    int64_t tiles = shape->batch * axes[0].output * tiles_along(&axes[1]) * tiles_along(&axes[2]) +
                    WEIGHT_TILES;
    return (double)tiles * WINOGRAD_POSITIONS * (double)position / 0.9;
}

typedef struct Packing {
    PackedMatrix b;
    const float *weights;
    Isa isa;
} Packing;

static void pack_panel(void *job, int64_t index, int thread) {
    (void)thread;
    const Packing *packing = job;
    const PackedMatrix *b = &packing->b;
    int64_t column = index * b->panel_width,
            columns = integer_min(b->panel_width, b->columns - column);
    float *panel = b->panels + index * b->panel_size;
    if (columns < b->panel_width)
        memset(panel, 0, b->panel_size * sizeof(float));
    matrix_copy(packing->isa, (Matrix){packing->weights + column * b->depth, 1, b->depth}, b->depth,
                columns, panel, b->panel_width);
}

/* The weights as [output][input][piece][3][3]. */
static const float *cut_into_pieces(const ConvolutionShape *shape, const float *weights,
                                    Arena *arena) {
    const ConvolutionAxis *axes = shape->axes;
    if (axes[1].taps == 3 && axes[2].taps == 3)
        return weights;
    int64_t pairs = shape->output_channels * shape->input_channels,
            size = 9 * winograd_pieces(axes);
    float *pieces = ARENA_ARRAY(arena, float, pairs *size);
    for (int64_t i = 0; i < size; i++) {
        int64_t first[CONVOLUTION_AXES];
        winograd_locate_piece(axes, i / 9, first);
        int64_t y = first[1] + i / 3 % 3 * axes[1].stride, x = first[2] + i % 3 * axes[2].stride;
        if (y >= axes[1].taps || x >= axes[2].taps)
            continue;
        const float *tap = weights + (first[0] * axes[1].taps + y) * axes[2].taps + x;
        matrix_copy(ISA_PORTABLE, (Matrix){tap, convolution_taps(axes), 1}, pairs, 1, pieces + i,
                    size);
    }
    return pieces;
}

static void pack(ConvolutionFilter *filter, const ConvolutionShape *shape, const float *weights,
                 const Workers *workers, Arena *arena) {
    int64_t depth = 9 * winograd_pieces(shape->axes) * shape->input_channels,
            width = (int64_t)WINOGRAD_VECTORS * isa_lanes(workers->isa);
    PackedMatrix b = {PANEL_PLAIN,
                      depth,
                      shape->output_channels,
                      integer_ceil_divide(shape->output_channels, width),
                      width,
                      .panel_size = depth * width};
    b.panels = arena_reserve(arena, b.panel_count * b.panel_size, sizeof(float));
    Arena *scratch = arena_create(arena);
    thread_pool_run(workers->pool, b.panel_count, pack_panel,
                    &(Packing){b, cut_into_pieces(shape, weights, scratch), workers->isa});
    arena_destroy(scratch);
    filter->matrices = ARENA_COPY(arena, PackedMatrix, &b, 1);
}

typedef struct Job {
    const Convolution *convolution;
    const Workers *workers;
    int64_t down, across, tiles, block_tiles, parts;
    size_t zeros, inputs, sums, thread_size; /* offsets in a thread's scratch, after its block */
} Job;

static Job plan_job(const Convolution *convolution, const Workers *workers) {
    const ConvolutionShape *shape = &convolution->shape;
    int threads = thread_pool_size(workers->pool);
    int64_t channels = winograd_pieces(shape->axes) *
                       integer_round_up(shape->input_channels, isa_lanes(workers->isa));
    int64_t width = convolution->filter->matrices->panel_width;
    Job job = {convolution, workers, tiles_along(&shape->axes[1]),
               .across = tiles_along(&shape->axes[2])};
    job.tiles = shape->batch * shape->axes[0].output * job.down * job.across;
    int64_t limit = integer_clamp(BLOCK_FLOATS / (WINOGRAD_POSITIONS * (channels + width)), 16,
                                  WINOGRAD_MOST_TILES);

    if (job.tiles >= (int64_t)16 * threads)
        limit = integer_ceil_divide(
            job.tiles, integer_round_up(integer_ceil_divide(job.tiles, limit), threads));
    job.block_tiles = even_part(job.tiles, limit, 1);
    size_t room = WINOGRAD_POSITIONS * (job.block_tiles + 1) * sizeof(float);
    job.zeros = scratch_round(sizeof(WinogradBlock));
    job.inputs = job.zeros + scratch_round(channels * sizeof(float));
    job.sums = job.inputs + scratch_round(room * channels);
    job.thread_size = job.sums + scratch_round(room * width);
    return job;
}

static size_t scratch_size(const Convolution *convolution, const Workers *workers) {
    return plan_job(convolution, workers).thread_size * thread_pool_size(workers->pool);
}

static void take_block(const Job *job, char *scratch, int64_t index) {
    const ConvolutionAxis *axes = job->convolution->shape.axes;
    WinogradBlock *block = (WinogradBlock *)scratch;
    block->index = index;
    block->count = integer_min(job->block_tiles, job->tiles - index * job->block_tiles);
    for (int64_t i = 0; i < block->count; i++) {
        int64_t tile = index * job->block_tiles + i, line = tile / job->across;
        block->tiles[i] = (WinogradTile){line / job->down, tile_origin(&axes[1], line % job->down),
                                         tile_origin(&axes[2], tile % job->across)};
    }
    block->zeros = memset(scratch + job->zeros, 0, job->inputs - job->zeros);
    block->inputs = (float *)(scratch + job->inputs);
    block->sums = (float *)(scratch + job->sums);
    KERNEL_SELECT(winograd_kernels, job->workers->isa)->transform_inputs(job->convolution, block);
}

static void run_task(void *argument, int64_t task, int thread) {
    const Job *job = argument;
    char *scratch = (char *)job->workers->scratch + thread * job->thread_size;
    const WinogradBlock *block = (const WinogradBlock *)scratch;
    if (block->index != task / job->parts)
        take_block(job, scratch, task / job->parts);
    int64_t panels = job->convolution->filter->matrices->panel_count, part = task % job->parts;
    for (int64_t index = panels * part / job->parts; index < panels * (part + 1) / job->parts;
         index++)
        KERNEL_SELECT(winograd_kernels, job->workers->isa)
            ->run_panel(job->convolution, block, index);
}

static void run(const Convolution *convolution, const Workers *workers) {
    Job job = plan_job(convolution, workers);
    const PackedMatrix *b = convolution->filter->matrices;
    int64_t blocks = integer_ceil_divide(job.tiles, job.block_tiles);
    int64_t work = job.tiles * 4 * b->panel_count * b->panel_size;
    ThreadPool *pool = pool_for(workers, work);
    job.parts = contraction_parts(blocks, b->panel_count, work, thread_pool_size(pool));
    for (int thread = 0; thread < thread_pool_size(pool); thread++)
        ((WinogradBlock *)((char *)workers->scratch + thread * job.thread_size))->index = -1;
    thread_pool_run(pool, blocks * job.parts, run_task, &job);
}

const ConvolutionMethod convolution_winograd = {pack, scratch_size, run, true};
