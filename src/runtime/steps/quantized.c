/* Element-wise steps between floats and bytes, with one scale for the whole tensor. */
#include "runtime/steps/quantized.h"

#include "base/text.h"
#include "kernels/contraction.h"
#include "ops/quantize.h"
#include "runtime/steps/steps.h"

#include <math.h>
#include <string.h>

Quantization quantization_at(bool is_signed, const void *scale, const void *zero_point) {
    Quantization quantization = {is_signed, 0, 1};
    if (scale)
        memcpy(&quantization.scale, scale, sizeof(float));
    if (zero_point)
        quantization.zero_point =
            is_signed ? *(const int8_t *)zero_point : *(const uint8_t *)zero_point;
    return quantization;
}

/* The operands are the node's first output, its inputs, and its other outputs. */
typedef struct BytePass {
    int64_t count;
    bool is_signed;
    ThreadTask task;
} BytePass;

typedef struct PassRun {
    const BytePass *pass;
    const ByteKernels *kernels;
    void *const *data;
    int64_t share; /* of each task */
    float (*bounds)[2];
} PassRun;

static int64_t share_size(const PassRun *run, int64_t task) {
    return integer_min(run->share, run->pass->count - task * run->share);
}

static Quantization quantization_of(const PassRun *run, int scale) {
    return quantization_at(run->pass->is_signed, run->data[scale], run->data[scale + 1]);
}

static void quantize_share(void *job, int64_t task, int thread) {
    (void)thread;
    const PassRun *run = job;
    ByteRange range = byte_range(quantization_of(run, 2));
    int64_t at = task * run->share;
    run->kernels->quantize((const float *)run->data[1] + at, share_size(run, task), &range,
                           (uint8_t *)run->data[0] + at);
}

static void dequantize_share(void *job, int64_t task, int thread) {
    (void)thread;
    const PassRun *run = job;
    Quantization quantization = quantization_of(run, 2);
    int64_t at = task * run->share;
    run->kernels->dequantize((const uint8_t *)run->data[1] + at, share_size(run, task),
                             &quantization, (float *)run->data[0] + at);
}

static void add_share(void *job, int64_t task, int thread) {
    (void)thread;
    const PassRun *run = job;
    int64_t at = task * run->share;
    const uint8_t *x[] = {(const uint8_t *)run->data[1] + at, (const uint8_t *)run->data[4] + at};
    ByteRange range = byte_range(quantization_of(run, 7));
    run->kernels->add(x, (Quantization[]){quantization_of(run, 2), quantization_of(run, 5)},
                      share_size(run, task), &range, (uint8_t *)run->data[0] + at);
}

static void bound_share(void *job, int64_t task, int thread) {
    (void)thread;
    const PassRun *run = job;
    run->bounds[task][0] = run->bounds[task][1] = 0;
    run->kernels->widen_bounds((const float *)run->data[1] + task * run->share,
                               share_size(run, task), run->bounds[task]);
}

/* Returns the number of shares, at most one for each thread. */
static int64_t run_shares(const BytePass *pass, const Call *call, ThreadTask task,
                          float (*bounds)[2]) {
    ThreadPool *pool = pool_for(&call->workers, 8 * pass->count);
    int64_t share = integer_round_up(integer_ceil_divide(pass->count, thread_pool_size(pool)), 64);
    PassRun run = {pass, KERNEL_SELECT(byte_kernels, call->workers.isa), call->data, share, bounds};
    int64_t shares = integer_ceil_divide(pass->count, share);
    thread_pool_run(pool, shares, task, &run);
    return shares;
}

static bool run_pass(const void *job, const Call *call) {
    run_shares(job, call, ((const BytePass *)job)->task, NULL);
    return true;
}

static bool run_dynamic_pass(const void *job, const Call *call) {
    float bounds[THREAD_POOL_MAX_SIZE][2], low = 0, high = 0;
    for (int64_t i = run_shares(job, call, bound_share, bounds) - 1; i >= 0; i--) {
        low = fminf(low, bounds[i][0]);
        high = fmaxf(high, bounds[i][1]);
    }
    float scale = low < high ? (high - low) / UINT8_MAX : 1;
    *(float *)call->data[2] = scale;
    *(uint8_t *)call->data[3] = (uint8_t)fminf(fmaxf(rintf(-low / scale), 0), UINT8_MAX);
    return run_pass(job, call);
}

static const StepKind pass_step = {.name = "quantization", .run = run_pass};
static const StepKind dynamic_pass_step = {.name = "quantization", .run = run_dynamic_pass};

/* The order of the input, unless a convolution is waiting: floats are the faster to transpose. */
static View choose_layout(const View *x, const Value *result) {
    VALUE_EACH_USE (use, result) {
        if (node_is(use->node, "ConvInteger") && use_position(use) == 0)
            return layout_channels_last(x->dims, x->rank);
    }
    return layout_like(x, x->dims, 0);
}

/* Every third input from the first is a tensor of the output's shape, except for the last two. */
static bool plan_pass(Planner *planner, const Node *node, int input_count, const Value *bytes,
                      ThreadTask task) {
    bool is_dynamic = input_count == 1;
    View views[8], first = planner_input(planner, 0),
                   layout = choose_layout(&first, node->outputs[0]);
    for (int i = 0; i < input_count; i++) {
        views[i] = planner_input(planner, i);
        if (i == 0 || i == 3)
            views[i] = planner_aligned(planner, planner_arrange(planner, views[i], &layout));
    }
    BytePass pass = {view_count(&layout), bytes->type.element == ELEMENT_INT8, task};
    Step step =
        step_create(planner, is_dynamic ? &dynamic_pass_step : &pass_step, &pass, sizeof pass);
    View y = planner_place(planner, node->outputs[0], &layout);
    step_add_operand(planner, &step, &y);
    for (int i = 0; i < input_count; i++)
        step_add_operand(planner, &step, &views[i]);
    planner_define(planner, node->outputs[0], y);
    for (int i = 1; is_dynamic && i < 3; i++) {
        View scalar = planner_allocate(planner, i == 1 ? ELEMENT_FLOAT : ELEMENT_UINT8, &(View){0});
        step_add_operand(planner, &step, &scalar);
        if (i < node->output_count)
            planner_define(planner, node->outputs[i], scalar);
    }
    planner_add_step(planner, step);
    return true;
}

bool node_quantizes_floats(const Node *node) {
    ElementType precision = element_from_number(node_int(node, "precision"));
    return node_element(node, 0) == ELEMENT_FLOAT && node_element(node, 1) == ELEMENT_FLOAT &&
           value_has_bytes(node->outputs[0]) && (!precision || precision == ELEMENT_FLOAT);
}

static bool is_integer_product(const Node *node) {
    return node_is(node, "ConvInteger") || node_is(node, "MatMulInteger");
}

static bool quantizes_dynamically(const Node *node) {
    return node_is(node, "DynamicQuantizeLinear") && node_element(node, 0) == ELEMENT_FLOAT;
}

static bool adds_bytes(const Node *node) {
    bool fits = node->op && string_equal(node->op->name, "QLinearAdd") &&
                value_has_bytes(node_input(node, 0));
    for (int i = 0; fits && i < 8; i++) {
        const Value *input = node_input(node, i);
        if (i == 0 || i == 3)
            fits = shape_equal(&input->type.shape, &node->outputs[0]->type.shape);
        else if (input)
            fits = dim_is(shape_count(&input->type.shape), 1) &&
                   (i % 3 == 2 || i == 7 || input->type.element == ELEMENT_FLOAT);
    }
    return fits;
}

bool node_has_quantized_kernel(const Node *node) {
    return is_integer_product(node) || quantizes_dynamically(node) || adds_bytes(node) ||
           node_is_compressed_product(node);
}

bool plan_quantized(Planner *planner, const Node *node) {
    const Value *x = node_input(node, 0), *y = node->output_count ? node->outputs[0] : NULL;
    if (is_integer_product(node))
        return plan_integer_product(planner, node);
    if (node_is_compressed_product(node))
        return plan_compressed_product(planner, node);
    if (quantizes_dynamically(node))
        return plan_pass(planner, node, 1, y, quantize_share);
    if (adds_bytes(node))
        return plan_pass(planner, node, 8, y, add_share);
    if (node_is(node, "QuantizeLinear"))
        return node_granularity(node).is_per_tensor && node_quantizes_floats(node) &&
               plan_pass(planner, node, 3, y, quantize_share);
    return node_is(node, "DequantizeLinear") && node_granularity(node).is_per_tensor &&
           value_has_bytes(x) && node_element(node, 1) == ELEMENT_FLOAT &&
           y->type.element == ELEMENT_FLOAT && plan_pass(planner, node, 3, x, dequantize_share);
}
