/* Convolution as a product whose rows are read in place, a segment for each tap. A box of outputs
 * whose inputs reach into the padding, or lie badly, first has those inputs staged in cache. */
#include "kernels/convolution_method.h"

#include <string.h>

enum { FEW_CHANNELS = 4, MANY_COLUMNS = 320, SMALL_FILTER = 16 << 10, STAGE_FLOATS = 48 << 10 };

enum { LINES_AHEAD = 8 };

typedef struct DirectPlan {
    const Convolution *convolution;
    Isa isa;
    Phase phase;
    Image x;
    int64_t channels; /* of one group */
    bool planar;      /* a few channels that lie apart are read where they are, one by one */
    bool whole_lines; /* so that the lines of a box follow one another in the destination */
    int64_t box[CONVOLUTION_AXES], boxes[CONVOLUTION_AXES];
    size_t offsets_size;
    Contraction contraction;
} DirectPlan;

/* The inputs of a box along one axis, as runs of evenly spaced ones: a single run if the taps
 * overlap, and one for each tap if a stride or dilation leaves gaps. */
typedef struct Span {
    int64_t start, runs, run_step, length, step;
    int64_t output_step, tap_step; /* among the staged inputs */
    bool inside;
} Span;

/* Pairing gathers each row, which for the colours of an image pays only with many columns. */
static bool may_pair(int64_t channels, int64_t columns) {

    return channels == 1 || channels > FEW_CHANNELS || columns >= MANY_COLUMNS;
}

static Span span_of(const ConvolutionAxis *axis, int64_t first, int64_t count) {
    int64_t start = first * axis->stride - axis->pad;
    int64_t extent = (count - 1) * axis->stride + (axis->taps - 1) * axis->dilation + 1;
    bool inside = start >= 0 && start + extent <= axis->input;
    if (axis->taps > 0 && extent <= count * axis->taps)
        return (Span){start, 1, 0, extent, 1, axis->stride, axis->dilation, inside};
    return (Span){start, axis->taps, axis->dilation, count, axis->stride, 1, count, inside};
}

static int64_t span_size(const Span *span) {
    return span->runs * span->length;
}

static int64_t span_input(const Span *span, int64_t i) {
    if (span->runs == 1)
        return span->start + i * span->step;
    return span->start + i / span->length * span->run_step + i % span->length * span->step;
}

/* `line` is NULL in the padding. Returns the end of what was staged. */
static float *stage_line(const DirectPlan *plan, const float *line, const Span *span,
                         int64_t channels, float *target) {
    for (int64_t run = 0; run < span->runs; run++, target += span->length * channels) {
        int64_t start = span->start + run * span->run_step, first = 0, end = 0;
        if (line)
            range_inside(start, span->step, span->length, plan->phase.axes[2].input, &first, &end);
        memset(target, 0, first * channels * sizeof(float));
        memset(target + end * channels, 0, (span->length - end) * channels * sizeof(float));
        if (first == end)
            continue;
        const float *source = line + (start + first * span->step) * plan->x.strides[2];
        int64_t stride = span->step * plan->x.strides[2];
        /* The lines of a plane are too short for the processor to read ahead in. */
        for (int64_t i = 0; plan->planar && i < (end - first) * stride; i += LINE_FLOATS)
            __builtin_prefetch(source + LINES_AHEAD * plan->x.strides[1] + i, 0, 2);
        if (channels == 1)
            matrix_copy(plan->isa, (Matrix){source, 0, stride}, 1, end - first, target + first, 0);
        else
            matrix_copy(plan->isa, (Matrix){source, stride, plan->x.channel_stride}, end - first,
                        channels, target + first * channels, channels);
    }
    return target;
}

static void stage_box(const DirectPlan *plan, const float *image, const Span *spans,
                      float *target) {
    const ConvolutionAxis *axes = plan->phase.axes;
    for (int64_t plane = 0; plane < (plan->planar ? plan->channels : 1); plane++) {
        for (int64_t i = 0; i < span_size(&spans[0]); i++) {
            for (int64_t j = 0; j < span_size(&spans[1]); j++) {
                int64_t z = span_input(&spans[0], i), y = span_input(&spans[1], j);
                const float *line = NULL;
                if (z >= 0 && z < axes[0].input && y >= 0 && y < axes[1].input)
                    line = image + plane * plan->x.channel_stride + z * plan->x.strides[0] +
                           y * plan->x.strides[1];
                target =
                    stage_line(plan, line, &spans[2], plan->planar ? 1 : plan->channels, target);
            }
        }
    }
}

/* Where the inputs of a box are, in the image or in the stage. */
typedef struct Window {
    const float *data;
    int64_t output_steps[CONVOLUTION_AXES], tap_steps[CONVOLUTION_AXES], channel_step;
} Window;

static Window open_window(const DirectPlan *plan, const float *image, const Span *spans,
                          float *stage) {
    bool in_place = spans[0].inside && spans[1].inside && spans[2].inside &&
                    (plan->planar || plan->x.channel_stride == 1);
    if (in_place) {
        Window window = {image, .channel_step = plan->x.channel_stride};
        for (int axis = 0; axis < CONVOLUTION_AXES; axis++) {
            window.data += spans[axis].start * plan->x.strides[axis];
            window.output_steps[axis] = plan->phase.axes[axis].stride * plan->x.strides[axis];
            window.tap_steps[axis] = plan->phase.axes[axis].dilation * plan->x.strides[axis];
        }
        return window;
    }
    stage_box(plan, image, spans, stage);
    Window window = {.data = stage};
    int64_t stride = plan->planar ? 1 : plan->channels;
    for (int axis = CONVOLUTION_AXES - 1; axis >= 0; axis--) {
        window.output_steps[axis] = spans[axis].output_step * stride;
        window.tap_steps[axis] = spans[axis].tap_step * stride;
        stride *= span_size(&spans[axis]);
    }
    window.channel_step = plan->planar ? stride : 1;
    return window;
}

/* The taps of one line are one segment if their channels follow one another. */
static Rows list_segments(const DirectPlan *plan, const Window *window, int64_t *offsets) {
    const ConvolutionAxis *axes = plan->phase.axes;
    bool merged = !plan->planar && window->tap_steps[2] == plan->channels;
    Rows a = {.offsets = offsets,
              .length = plan->planar ? 1 : plan->channels * (merged ? axes[2].taps : 1)};
    for (int64_t i = 0; i < axes[0].taps; i++) {
        for (int64_t j = 0; j < axes[1].taps; j++) {
            for (int64_t k = 0; k < (merged ? 1 : axes[2].taps); k++) {
                int64_t offset =
                    i * window->tap_steps[0] + j * window->tap_steps[1] + k * window->tap_steps[2];
                for (int64_t channel = 0; channel < (plan->planar ? plan->channels : 1); channel++)
                    offsets[a.segments++] = offset + channel * window->channel_step;
            }
        }
    }
    return a;
}

static void locate(const void *owner, int64_t block, const float **starts, void *stage,
                   RowBlock *rows) {
    const DirectPlan *plan = owner;
    const Convolution *convolution = plan->convolution;
    const Phase *phase = &plan->phase;
    int64_t groups = convolution->shape.groups, group = block % groups;
    int64_t counts[CONVOLUTION_AXES], row = phase->first_row;
    Span spans[CONVOLUTION_AXES];
    block /= groups;
    for (int axis = CONVOLUTION_AXES - 1; axis >= 0; block /= plan->boxes[axis--]) {
        int64_t first = block % plan->boxes[axis] * plan->box[axis];
        counts[axis] = integer_min(plan->box[axis], phase->axes[axis].output - first);
        spans[axis] = span_of(&phase->axes[axis], first, counts[axis]);
        row += first * phase->row_steps[axis];
    }
    row += block * convolution_outputs(convolution->shape.axes);
    const float *image = plan->x.data + block * plan->x.batch_stride +
                         group * plan->channels * plan->x.channel_stride;
    Window window = open_window(plan, image, spans, (float *)((char *)stage + plan->offsets_size));

    rows->a = list_segments(plan, &window, stage);
    rows->a.starts = starts;
    rows->lines = plan->whole_lines ? 1 : counts[1];
    rows->a.count = counts[1] * counts[2] / rows->lines;
    for (int64_t i = 0; i < counts[1]; i++) {
        const float *line = window.data + i * window.output_steps[1];
        for (int64_t j = 0, count = counts[2], step = window.output_steps[2]; j < count; j++)
            *starts++ = line + j * step;
    }
    rows->line_step = phase->row_steps[1] / phase->row_steps[2];
    rows->packed = &convolution->filter->matrices[phase->tap_set * groups + group];
    rows->y = destination_from(convolution->y, row, phase->row_steps[2],
                               group * plan->contraction.columns, rows->operands);
}

static void choose_box(DirectPlan *plan, int64_t depth, int64_t columns, int threads) {
    const Phase *phase = &plan->phase;
    const ConvolutionAxis *axes = phase->axes;
    int64_t limit = contraction_block_rows(depth, columns);
    /* With little to multiply, larger boxes save staging the inputs that neighbours share. */
    if (depth * columns <= SMALL_FILTER && axes[1].taps > 1)
        limit = integer_clamp(STAGE_FLOATS / (plan->channels * axes[1].stride * axes[2].stride),
                              limit, 512);
    int64_t outputs = axes[1].output * axes[2].output;
    if (outputs > columns / 2)
        limit = integer_clamp(integer_ceil_divide(outputs, threads), 24, limit);
    plan->box[0] = 1;
    plan->box[2] = even_part(axes[2].output, limit, 8);
    plan->box[1] = even_part(axes[1].output, integer_max(limit / plan->box[2], 1), 1);
    if (phase->row_steps[1] % phase->row_steps[2] != 0)
        plan->box[1] = 1;
    plan->whole_lines = plan->box[2] * phase->row_steps[2] == phase->row_steps[1];
}

static void plan_phase(DirectPlan *plan, const Convolution *convolution, const Phase *phase,
                       const Workers *workers) {
    const ConvolutionShape *shape = &convolution->shape;
    *plan = (DirectPlan){convolution, workers->isa, *phase, convolution->x,
                         .channels = shape->input_channels / shape->groups};
    int64_t depth = convolution_taps(plan->phase.axes) * plan->channels;
    int64_t columns = shape->output_channels / shape->groups;
    if (shape->input_channels == 1)
        plan->x.channel_stride = 1;
    plan->planar =
        plan->x.channel_stride != 1 && plan->channels <= FEW_CHANNELS &&
        packed_kind(depth, columns, may_pair(plan->channels, columns), workers->isa) == PANEL_PLAIN;
    choose_box(plan, depth, columns, thread_pool_size(workers->pool));
    int64_t blocks = shape->batch * shape->groups, staged = plan->channels;
    for (int axis = 0; axis < CONVOLUTION_AXES; axis++) {
        Span span = span_of(&plan->phase.axes[axis], 0, plan->box[axis]);
        plan->boxes[axis] = integer_ceil_divide(plan->phase.axes[axis].output, plan->box[axis]);
        blocks *= plan->boxes[axis];
        staged *= span_size(&span);
    }
    plan->offsets_size =
        scratch_round((plan->planar ? depth : depth / plan->channels) * sizeof(int64_t));
    int64_t lines = plan->whole_lines ? 1 : plan->box[1];
    plan->contraction = (Contraction){
        .blocks = blocks,
        .lines = lines,
        .rows = plan->box[1] * plan->box[2] / lines,
        .depth = depth,
        .columns = columns,
        .packed = true,
        .stage_size = plan->offsets_size + staged * sizeof(float),
        .locate = locate,
        .owner = plan,
    };
}

size_t direct_phase_scratch_size(const Convolution *convolution, const Phase *phase,
                                 const Workers *workers) {
    DirectPlan plan;
    plan_phase(&plan, convolution, phase, workers);
    return contraction_scratch_size(&plan.contraction, workers);
}

void direct_run_phase(const Convolution *convolution, const Phase *phase, bool adds,
                      const Workers *workers) {
    DirectPlan plan;
    plan_phase(&plan, convolution, phase, workers);
    plan.contraction.adds = adds;
    contraction_run(&plan.contraction, workers);
}

double direct_cost(const ConvolutionShape *shape, Isa isa) {
    int64_t depth = convolution_taps(shape->axes) * shape->input_channels / shape->groups,
            columns = shape->output_channels / shape->groups;
    return (double)packed_cost(packed_kind(depth, columns, true, isa), depth, columns, isa) *
           (double)(shape->batch * shape->groups * convolution_outputs(shape->axes));
}

/* Whether the convolution is a plain product of all its pixels, evenly spaced, with the filter. */
static bool as_gemm(const Convolution *convolution, Gemm *gemm) {
    const ConvolutionShape *shape = &convolution->shape;
    const Image *x = &convolution->x;
    *gemm = (Gemm){1,
                   shape->input_channels,
                   shape->output_channels,
                   {x->data, 0, x->channel_stride},
                   convolution->filter->matrices,
                   .y = convolution->y};
    for (int i = CONVOLUTION_AXES - 1; i >= -1; i--) {
        ConvolutionAxis axis =
            i < 0 ? (ConvolutionAxis){shape->batch, shape->batch, 1, 1, 1, 0} : shape->axes[i];
        int64_t stride = i < 0 ? x->batch_stride : x->strides[i];
        if (gemm->rows == 1)
            gemm->a.row_stride = stride;
        if (!axis_is_pointwise(&axis) ||
            (axis.input > 1 && stride != gemm->rows * gemm->a.row_stride))
            return false;
        gemm->rows *= axis.input;
    }
    return shape->groups == 1;
}

static size_t scratch_size(const Convolution *convolution, const Workers *workers) {
    Gemm gemm;
    if (as_gemm(convolution, &gemm))
        return gemm_scratch_size(&gemm, workers);
    size_t size = 0;
    for (int64_t index = 0; index < phase_count(&convolution->shape); index++) {
        Phase phase = phase_at(&convolution->shape, index);
        size_t needed = direct_phase_scratch_size(convolution, &phase, workers);
        size = needed > size ? needed : size;
    }
    return size;
}

static void run(const Convolution *convolution, const Workers *workers) {
    Gemm gemm;
    if (as_gemm(convolution, &gemm)) {
        gemm_run(&gemm, workers);
        return;
    }
    for (int64_t index = 0; index < phase_count(&convolution->shape); index++) {
        Phase phase = phase_at(&convolution->shape, index);
        direct_run_phase(convolution, &phase, false, workers);
    }
}

/* Where in the weights of one output channel each (tap, input channel) of the phase is. */
static const int64_t *weight_order(const Phase *phase, int64_t channels, int64_t channel_stride,
                                   Arena *arena) {
    const ConvolutionAxis *axes = phase->axes;
    int64_t *order = ARENA_ARRAY(arena, int64_t, convolution_taps(axes) * channels);
    for (int64_t tap = 0; tap < convolution_taps(axes); tap++) {
        int64_t line = tap / axes[2].taps;
        int64_t at = phase->first_tap + line / axes[1].taps * phase->tap_steps[0] +
                     line % axes[1].taps * phase->tap_steps[1] +
                     tap % axes[2].taps * phase->tap_steps[2];
        for (int64_t channel = 0; channel < channels; channel++)
            order[tap * channels + channel] = at + channel * channel_stride;
    }
    return order;
}

static void pack(ConvolutionFilter *filter, const ConvolutionShape *shape, const float *weights,
                 const Workers *workers, Arena *arena) {
    int64_t groups = shape->groups, taps = convolution_taps(shape->axes);
    int64_t channels = shape->input_channels / groups, columns = shape->output_channels / groups;
    int64_t sets = shape->transposed ? phase_tap_set_count(shape) : 1;
    PackedMatrix *matrices = ARENA_ARRAY(arena, PackedMatrix, sets * groups);
    Arena *scratch = arena_create(arena);
    for (int64_t set = 0; set < sets; set++) {
        Phase phase = phase_of_tap_set(shape, set);
        const int64_t *order =
            weight_order(&phase, channels, shape->transposed ? columns * taps : taps, scratch);
        for (int64_t group = 0; group < groups; group++) {
            Matrix source = {weights + group * channels * columns * taps, 1,
                             shape->transposed ? taps : channels * taps};
            matrices[set * groups + group] =
                packed_create(source, order, convolution_taps(phase.axes) * channels, columns,
                              may_pair(channels, columns), workers, arena);
        }
    }
    arena_destroy(scratch);
    filter->matrices = matrices;
}

const ConvolutionMethod convolution_direct = {pack, scratch_size, run, false};
