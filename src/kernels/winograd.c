#include "kernels/winograd.h"

#include <string.h>

enum {
    BLOCK_FLOATS = 150 << 10, /* of transformed inputs, to stay in the second cache */
    MOST_TILES = 48,
    BYTES_PER_SLOT = 5, /* that memory delivers while one multiply-add issues */
};

/* The tiles along an axis; each remainder by the dilation has its own. */
static int64_t tiles_along(const ConvolutionAxis *axis, int tile) {
    int64_t span = tile * axis->dilation;
    return axis->output / span * axis->dilation + integer_min(axis->output % span, axis->dilation);
}

/* In multiply-add slots: `rows` rows of products, no faster than their weights can be read. */
static int64_t product_cost(int64_t rows, int64_t depth, int64_t columns, Isa isa) {
    int64_t cost = rows * packed_cost(packed_kind(depth, columns, true, isa), depth, columns, isa);
    return integer_max(cost, depth * columns * (int64_t)sizeof(float) / BYTES_PER_SLOT);
}

int winograd_tile(const ConvolutionShape *shape, Isa isa) {
    const ConvolutionAxis *axes = shape->axes;
    int64_t inputs = shape->input_channels, outputs = shape->output_channels, lanes = isa_lanes(isa);
    if (shape->transposed || shape->groups > 1 || inputs < 8 || axes[0].input != 1 ||
        axes[0].output != 1 || axes[0].taps != 1 || axes[0].pad != 0)
        return 0;
    for (int axis = 1; axis < CONVOLUTION_AXES; axis++) {
        if (axes[axis].taps != 3 || axes[axis].stride != 1)
            return 0;
    }
    int best = 0;
    int64_t least = product_cost(shape->batch * convolution_outputs(axes), 9 * inputs, outputs, isa);
    for (int tile = 2; tile <= 4; tile += 2) {
        int64_t tiles = shape->batch * tiles_along(&axes[1], tile) * tiles_along(&axes[2], tile);
        int64_t transforms = 8 * integer_ceil_divide(inputs, lanes) + 6 * integer_ceil_divide(outputs, lanes);
        int64_t cost = (tile + 2) * (tile + 2) * (product_cost(tiles, inputs, outputs, isa) + tiles * transforms);
        if (cost < least * 9 / 10) {
            least = cost;
            best = tile;
        }
    }
    return best;
}

/* Row `row` of G: the powers of a point, over the product of its distances from the others. */
static void filter_factors(int tile, int row, double factors[3]) {
    const double near = tile == 2 ? 1 : WINOGRAD_NEAR;
    const double points[] = {0, near, -near, WINOGRAD_FAR, -WINOGRAD_FAR};
    factors[0] = factors[1] = 0;
    factors[2] = 1;
    if (row > tile)
        return;
    factors[0] = 1;
    for (int other = 0; other <= tile; other++)
        factors[0] /= other == row ? 1 : points[row] - points[other];
    factors[1] = factors[0] * points[row];
    factors[2] = factors[1] * points[row];
}

/* Packs the positions of one column of a tile; false if one that could be paired is not. */
static bool pack_column(PackedMatrix *matrices, int tile, int column, const Gemm *transform,
                        const ConvolutionShape *shape, bool may_pair, const Workers *workers, Arena *arena) {
    int side = tile + 2;
    float factors[WINOGRAD_LARGEST_SIDE][9];
    double across[3], down[3];
    filter_factors(tile, column, across);
    for (int row = 0; row < side; row++) {
        filter_factors(tile, row, down);
        for (int tap = 0; tap < 9; tap++)
            factors[row][tap] = (float)(down[tap / 3] * across[tap % 3]);
    }
    Gemm gemm = *transform;
    gemm.a.data = factors[0];
    gemm_run(&gemm, workers);
    int64_t inputs = shape->input_channels, outputs = shape->output_channels;
    for (int row = 0; row < side; row++) {
        Matrix source = {gemm.y.data + row * gemm.y.row_stride, 1, inputs};
        matrices[row] = packed_create(source, NULL, inputs, outputs, may_pair, workers, arena);
        if (matrices[row].kind != packed_kind(inputs, outputs, may_pair, workers->isa))
            return false;
    }
    return true;
}

static void pack(ConvolutionFilter *filter, const ConvolutionShape *shape, const float *weights,
                 const Workers *workers, Arena *arena) {
    int64_t side = filter->tile + 2, pairs = shape->input_channels * shape->output_channels;
    PackedMatrix *matrices = ARENA_ARRAY(arena, PackedMatrix, side * side);
    Arena *scratch = arena_create(arena);
    Gemm transform = {side, 9, pairs, {NULL, 9, 1}, .b = {weights, 1, 9},
                      .y = {.data = arena_reserve(scratch, side * pairs, sizeof(float)), .row_stride = pairs}};
    Workers own = *workers;
    own.scratch = arena_reserve(scratch, gemm_scratch_size(&transform, workers), 1);
    /* All positions need panels of one width, so one that cannot be paired starts it over. */
    bool may_pair = true;
    for (int column = 0; column < side; column++) {
        if (!pack_column(matrices + column * side, filter->tile, column, &transform, shape, may_pair, &own, arena)) {
            may_pair = false;
            column = -1;
        }
    }
    arena_destroy(scratch);
    filter->matrices = matrices;
}

/* A thread's scratch starts with the block of tiles whose transformed inputs it holds. */
typedef struct Hand {
    int64_t block, count;
    WinogradTile tiles[MOST_TILES];
} Hand;

typedef struct Job {
    const Convolution *convolution;
    const Workers *workers;
    int64_t positions, down, across, tiles, block_tiles, parts;
    int64_t staged_tiles; /* transformed at a time: all of a block, unless they are then prepared */
    int64_t input_stride, output_stride; /* between positions */
    size_t prepared_tile, prepared_size; /* for a tile of rows, and for a position */
    size_t zeros, inputs, buffer, prepared, outputs, hand_size; /* offsets in a thread's scratch */
} Job;

static Job plan_job(const Convolution *convolution, const Workers *workers) {
    const ConvolutionShape *shape = &convolution->shape;
    const PackedMatrix *b = convolution->filter->matrices;
    int tile = convolution->filter->tile, threads = thread_pool_size(workers->pool);
    int64_t lanes = isa_lanes(workers->isa);
    Job job = {convolution, workers, (int64_t)(tile + 2) * (tile + 2), tiles_along(&shape->axes[1], tile),
               .across = tiles_along(&shape->axes[2], tile)};
    job.tiles = shape->batch * job.down * job.across;
    int64_t limit = integer_clamp(BLOCK_FLOATS / (job.positions * (b->depth + b->panel_width)) / 8 * 8, 16, MOST_TILES);
    if (job.tiles >= (int64_t)16 * threads)
        limit = integer_min(limit, integer_round_up(integer_ceil_divide(job.tiles, threads), 8));
    job.staged_tiles = job.block_tiles = even_part(job.tiles, limit, 8);
    if (b->kind == PANEL_PAIRED) {
        job.staged_tiles = KERNEL_SELECT(product_kernels, workers->isa)->paired_rows;
        job.prepared_tile = KERNEL_SELECT(pairing_kernels, workers->isa)->tile_size(b->depth);
        job.prepared_size = integer_ceil_divide(job.block_tiles, job.staged_tiles) * job.prepared_tile;
    }
    /* An odd number of vectors spreads the positions over the sets of the cache. */
    job.input_stride = (integer_ceil_divide(b->depth, lanes) | 1) * lanes;
    job.output_stride = integer_round_up(b->panel_width, lanes);
    job.zeros = scratch_round(sizeof(Hand));
    job.inputs = job.zeros + scratch_round(b->depth * sizeof(float));
    job.buffer = job.inputs + scratch_round(job.staged_tiles * (job.positions + 1) * job.input_stride * sizeof(float));
    job.prepared = job.buffer + job.prepared_tile;
 job.outputs = job.prepared + job.positions * job.prepared_size;
    job.hand_size = job.outputs + scratch_round(job.block_tiles * (job.positions + 1) * job.output_stride * sizeof(float));
    return job;
}

static size_t scratch_size(const Convolution *convolution, const Workers *workers) {
    return plan_job(convolution, workers).hand_size * thread_pool_size(workers->pool);
}

static WinogradValues values_at(const Job *job, char *memory, int64_t position_stride) {
    return (WinogradValues){(float *)memory, (job->positions + 1) * position_stride, position_stride};
}

/* The transformed inputs of `count` tiles at one position, which `offset` gives. */
static Rows rows_of(const Job *job, WinogradValues inputs, int64_t count, const float **starts, const int64_t *offset) {
    for (int64_t i = 0; i < integer_min(count, job->staged_tiles); i++)
        starts[i] = inputs.data + i * inputs.tile_stride;
    return (Rows){count, starts, offset, 1, job->convolution->shape.input_channels};
}

static int64_t tile_origin(const ConvolutionAxis *axis, int tile, int64_t index) {
    return axis->dilation == 1 ? index * tile : index / axis->dilation * tile * axis->dilation + index % axis->dilation;
}

static void take_block(const Job *job, char *scratch, int64_t block) {
    const Convolution *convolution = job->convolution;
    const ConvolutionAxis *axes = convolution->shape.axes;
    const ConvolutionFilter *filter = convolution->filter;
    Isa isa = job->workers->isa;
    Hand *hand = (Hand *)scratch;
    hand->block = block;
    hand->count = integer_min(job->block_tiles, job->tiles - block * job->block_tiles);
    for (int64_t i = 0; i < hand->count; i++) {
        int64_t index = block * job->block_tiles + i, line = index / job->across;
        hand->tiles[i] = (WinogradTile){line / job->down, tile_origin(&axes[1], filter->tile, line % job->down),
                                        tile_origin(&axes[2], filter->tile, index % job->across)};
    }
    float *zeros = memset(scratch + job->zeros, 0, job->inputs - job->zeros);
    WinogradValues inputs = values_at(job, scratch + job->inputs, job->input_stride);
    for (int64_t first = 0; first < hand->count; first += job->staged_tiles) {
        int64_t count = integer_min(job->staged_tiles, hand->count - first), offset = 0;
        KERNEL_SELECT(winograd_kernels, isa)->transform_inputs(convolution, hand->tiles + first, count, zeros, inputs);
        const float *starts[MOST_TILES];
        Rows a = rows_of(job, inputs, count, starts, &offset);
        char *prepared = scratch + job->prepared + first / job->staged_tiles * job->prepared_tile;
        for (int64_t p = 0; job->prepared_size && p < job->positions; p++, offset += inputs.position_stride)
            KERNEL_SELECT(pairing_kernels, isa)->prepare(&a, &filter->matrices[p], prepared + p * job->prepared_size, (float *)(scratch + job->buffer));
    }
}

static void run_panel(const Job *job, char *scratch, int64_t index) {
    const Hand *hand = (const Hand *)scratch;
    const PackedMatrix *matrices = job->convolution->filter->matrices;
    Isa isa = job->workers->isa;
    WinogradValues inputs = values_at(job, scratch + job->inputs, job->input_stride);
    WinogradValues outputs = values_at(job, scratch + job->outputs, job->output_stride);
    const float *starts[MOST_TILES];
    int64_t offset = 0, column = index * matrices->panel_width;
    Product product = {rows_of(job, inputs, hand->count, starts, &offset), .y.row_stride = outputs.tile_stride};
    for (int64_t p = 0; p < job->positions; p++, offset += inputs.position_stride) {
        product.prepared = scratch + job->prepared + p * job->prepared_size;
        product.b = &matrices[p];
        product.y.data = outputs.data + p * outputs.position_stride;
        Panel panel = packed_panel(product.b, index);
        panel.column = 0;
        panel.next = p + 1 < job->positions ? packed_panel(&matrices[p + 1], index).values
                                            : packed_panel(matrices, index).next;
        KERNEL_SELECT(product_kernels, isa)->multiply(&product, &panel);
    }
    KERNEL_SELECT(winograd_kernels, isa)->transform_outputs(job->convolution, hand->tiles, hand->count, outputs, column,
                            integer_min(matrices->panel_width, matrices->columns - column));
}

static void run_task(void *argument, int64_t task, int thread) {
    const Job *job = argument;
    char *scratch = (char *)job->workers->scratch + thread * job->hand_size;
    if (((const Hand *)scratch)->block != task / job->parts)
        take_block(job, scratch, task / job->parts);
    int64_t panels = job->convolution->filter->matrices->panel_count, part = task % job->parts;
    for (int64_t index = panels * part / job->parts; index < panels * (part + 1) / job->parts; index++)
        run_panel(job, scratch, index);
}

static void run(const Convolution *convolution, const Workers *workers) {
    Job job = plan_job(convolution, workers);
    const PackedMatrix *b = convolution->filter->matrices;
    int64_t blocks = integer_ceil_divide(job.tiles, job.block_tiles);
    int64_t work = job.tiles * job.positions * b->panel_count * b->panel_size;
    ThreadPool *pool = pool_for(workers, work);
    job.parts = contraction_parts(blocks, b->panel_count, work, thread_pool_size(pool));
    for (int thread = 0; thread < thread_pool_size(pool); thread++)
        ((Hand *)((char *)workers->scratch + thread * job.hand_size))->block = -1;
    thread_pool_run(pool, blocks * job.parts, run_task, &job);
}

const ConvolutionMethod convolution_winograd = {pack, scratch_size, run, true};
