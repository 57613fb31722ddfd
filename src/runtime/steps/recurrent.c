/* RNN, GRU and LSTM: one product for the inputs of all steps, then the recurrence. */
#include "kernels/recurrent.h"

#include "ops/recurrent.h"
#include "runtime/expression.h"
#include "runtime/steps/steps.h"

#include <inttypes.h>
#include <math.h>

typedef struct Direction {
    Recurrence recurrence;
    const Node *node;
} Direction;

static size_t scratch_size(const void *job, const Call *call) {
    return recurrence_scratch_size(&((const Direction *)job)->recurrence, call->workers.isa);
}

static bool run_direction(const void *job, const Call *call) {
    const Direction *direction = job;
    Recurrence r = direction->recurrence;
    r.inputs = call->data[0];
    r.bias = call->data[1];
    r.lengths = call->data[2];
    r.state = call->data[3];
    r.cells = call->data[4];
    r.y = call->data[5];
    for (int64_t member = 0; r.lengths && member < r.batch; member++) {
        if (r.lengths[member] >= 0 && r.lengths[member] <= r.steps)
            continue;
        error_set(call->error, "the sequence length %" PRId32 " is not between 0 and %" PRId64,
                  r.lengths[member], r.steps);
        return node_locate(direction->node, call->error);
    }
    recurrence_run(&r, &call->workers);
    return true;
}

static const StepKind recurrence_step = {
    .name = "recurrence", .run = run_direction, .scratch_size = scratch_size};

static bool has_kernel(const Node *node, const Recurrent *recurrent) {
    int functions = recurrent->cell == CELL_RNN ? 1 : recurrent->gates - 1;
    for (int direction = 0; direction < recurrent->directions; direction++) {
        for (int i = 0; i < functions; i++) {
            GateFunction usual = i == 0 && functions > 1 ? GATE_SIGMOID : GATE_TANH;
            if (recurrent->activations[direction][i].function != usual)
                return false;
        }
    }
    const Value *lengths = node_input(node, RECURRENT_LENGTHS);
    return node_tensor(node, RECURRENT_W) && node_tensor(node, RECURRENT_R) &&
           !node_input(node, RECURRENT_PEEPHOLES) && isinf(recurrent->clip) &&
           !recurrent->input_forget && (!lengths || lengths->type.element == ELEMENT_INT32);
}

/* `count` positions of the last axis, from `begin` on. */
static View slice_columns(View view, int64_t begin, int64_t count) {
    view.offset += begin * view.strides[view.rank - 1];
    view.dims[view.rank - 1] = count;
    view.strides[view.rank - 1] *= count > 1;
    return view;
}

/* One direction's weights as [depth, gates * hidden]. */
static View weights_of(Planner *planner, int input, int direction) {
    View all = planner_input(planner, input), own = view_select(&all, 0, direction);
    return view_swap_axes(&own, 0, 1);
}

typedef struct Packing {
    const View *matrix;
    Isa isa;
} Packing;

static const void *pack_weights(const void *argument, Arena *arena) {
    const Packing *packing = argument;
    const View *view = packing->matrix;
    Matrix matrix = {view_data(view), view->strides[0], view->strides[1]};
    return recurrence_pack(matrix, view->dims[0], view->dims[1], packing->isa, arena);
}

static const StateWeights *find_weights(Planner *planner, View matrix) {
    WeightsKey key = {.derive = pack_weights, .details = {matrix.dims[0], matrix.dims[1]}};
    return planner_derive(planner, &matrix, key, &(Packing){&matrix, planner->workers.isa});
}

typedef struct Layer {
    Recurrence recurrence;
    View x;        /* [steps, batch, depth] */
    View y;        /* [steps, directions, batch, hidden], if it is read */
    View final[2]; /* the state and the cells, [directions, batch, hidden] */
} Layer;

static void plan_direction(Planner *planner, const Layer *layer, int number, bool reverse) {
    Direction direction = {layer->recurrence, planner->node};
    Recurrence *r = &direction.recurrence;
    int64_t width = recurrence_gates(r->kind) * r->hidden,
            first = width - (r->kind == RECURRENCE_GRU) * r->hidden;
    r->reverse = reverse;
    View weights = weights_of(planner, RECURRENT_W, number), operands[6] = {0};
    Expression *inputs = plan_product(planner, layer->x, view_insert_axis(&weights, 0));
    if (node_input(planner->node, RECURRENT_BIAS)) {
        View all = planner_row_major(planner, planner_input(planner, RECURRENT_BIAS));
        View biases = view_select(&all, 0, number);
        inputs = expression_combine(planner, FORMULA_ADD, inputs,
                                    expression_of_view(planner, slice_columns(biases, 0, width)));
        operands[1] = planner_aligned(planner, slice_columns(biases, width, width));
    }
    operands[0] = planner_row_major(planner, expression_store(planner, inputs, NULL));
    weights = weights_of(planner, RECURRENT_R, number);
    r->weights = find_weights(planner, slice_columns(weights, 0, first));
    if (first < width)
        r->last_weights = find_weights(planner, slice_columns(weights, first, width - first));
    if (node_input(planner->node, RECURRENT_LENGTHS))
        operands[2] = planner_aligned(
            planner, planner_row_major(planner, planner_input(planner, RECURRENT_LENGTHS)));
    operands[3] = view_select(&layer->final[0], 0, number);
    operands[4] = view_select(&layer->final[1], 0, number);
    operands[5] = view_select(&layer->y, 1, number);
    Step step = step_create(planner, &recurrence_step, &direction, sizeof direction);
    for (int i = 0; i < COUNT_OF(operands); i++)
        step_add_operand(planner, &step, &operands[i]);
    step.flops = 2.0 * (double)(r->steps * r->batch) * (double)(r->hidden * width);
    planner_add_step(planner, step);
}

/* Between the order with the batch first, if the node has it, and the usual one. */
static View usual_order(const Node *node, View view) {
    return node_int(node, "layout") ? view_swap_axes(&view, 0, 1) : view;
}

static View start_state(Planner *planner, int input, const View *layout) {
    View state = planner_allocate(planner, ELEMENT_FLOAT, layout);
    View initial = node_input(planner->node, input)
                       ? usual_order(planner->node, planner_input(planner, input))
                       : plan_zero(planner, ELEMENT_FLOAT);
    initial = view_broadcast(&initial, layout->dims, layout->rank);
    plan_copy(planner, &initial, &state);
    return state;
}

static RecurrenceKind kind_of(const Recurrent *recurrent) {
    if (recurrent->cell == CELL_GRU)
        return recurrent->linear_before_reset ? RECURRENCE_GRU_RESET_AFTER : RECURRENCE_GRU;
    return recurrent->cell == CELL_LSTM ? RECURRENCE_LSTM : RECURRENCE_PLAIN;
}

bool plan_recurrent(Planner *planner, const Node *node) {
    Recurrent recurrent;
    if (!recurrent_read(node, &recurrent, NULL) || !has_kernel(node, &recurrent))
        return false;
    RecurrenceKind kind = kind_of(&recurrent);
    Layer layer = {.x = usual_order(node, planner_input(planner, RECURRENT_X)),
                   .y.rank = 4,
                   .final[1].rank = 3};
    const int64_t *sizes = node_tensor(node, RECURRENT_R)->dims;
    int64_t dims[] = {layer.x.dims[0], sizes[0], layer.x.dims[1], sizes[2]};
    layer.recurrence =
        (Recurrence){kind, dims[0], dims[2], dims[3], .y_stride = dims[1] * dims[2] * dims[3]};
    View whole = layout_ordered(dims, 4, NULL), last = layout_ordered(dims + 1, 3, NULL);
    if (node->outputs[0]->uses)
        layer.y = planner_allocate(planner, ELEMENT_FLOAT, &whole);
    for (int i = 0; i < (kind == RECURRENCE_LSTM ? 2 : 1); i++)
        layer.final[i] = start_state(planner, RECURRENT_HIDDEN + i, &last);
    for (int direction = 0; direction < dims[1]; direction++)
        plan_direction(planner, &layer, direction, recurrent.backward[direction]);
    View y = node_int(node, "layout") ? view_swap_axes(&layer.y, 1, 2) : layer.y;
    planner_define(planner, node->outputs[0], usual_order(node, y));
    for (int i = 1; i < node->output_count; i++)
        planner_define(planner, node->outputs[i], usual_order(node, layer.final[i - 1]));
    return true;
}
