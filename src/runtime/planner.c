#include "runtime/planner.h"

#include "runtime/chain.h"
#include "runtime/compose.h"
#include "runtime/expression.h"
#include "runtime/lowering.h"
#include "runtime/movement.h"
#include "runtime/steps/steps.h"

static int64_t item_size(const View *view) {
    return (int64_t)element_storage(view->buffer->element, 1);
}

static View view_of_buffer(Planner *planner, Buffer buffer, const View *layout) {
    View view = *layout;
    buffer.size = element_storage(buffer.element, view_count(layout));
    view.buffer = ARENA_COPY(planner->arena, Buffer, &buffer, 1);
    view.offset = 0;
    return view;
}

View planner_allocate(Planner *planner, ElementType element, const View *layout) {
    return view_of_buffer(planner, (Buffer){.kind = BUFFER_WORKING, .element = element}, layout);
}

View planner_constant(Planner *planner, const Tensor *tensor) {
    Buffer buffer = {BUFFER_CONSTANT, tensor->element, .data = tensor->data,
                     .is_lasting = table_get_pointer(&planner->stage->lasting, tensor)};
    View layout = layout_ordered(tensor->dims, tensor->rank, NULL);
    return view_of_buffer(planner, buffer, &layout);
}

const void *view_data(const View *constant) {
    return (const char *)constant->buffer->data + constant->offset * item_size(constant);
}

void planner_define(Planner *planner, const Value *value, View view) {
    planner_state(planner, value)->view = view;
    planner_state(planner, value)->pending = NULL;
}

void planner_define_pending(Planner *planner, const Value *value, const Expression *expression) {
    ValueState *state = planner_state(planner, value);
    state->pending = expression;
    if (!state->may_wait)
        planner_view(planner, value);
}

View planner_view(Planner *planner, const Value *value) {
    ValueState *state = planner_state(planner, value);
    if (state->pending)
        planner_define(planner, value, expression_store(planner, state->pending, value));
    else if (!state->view.buffer)
        planner_define(planner, value, planner_constant(planner, value->constant));
    return state->view;
}

View planner_input(Planner *planner, int position) {
    const Value *value = node_input(planner->node, position);
    return value ? planner_view(planner, value) : (View){0};
}

const void *planner_derive(Planner *planner, const View *constant, WeightsKey key,
                           const void *argument) {
    if (!constant->buffer->is_lasting)
        return key.derive(argument, planner->arena);
    key.data = view_data(constant);
    Bytes source = {constant->buffer->data, constant->buffer->size};
    return weights_find(planner->weights, &key, argument, source);
}

static const void *copy_buffer(const void *argument, Arena *arena) {
    const Buffer *buffer = argument;
    return arena_copy(arena, buffer->data, buffer->size, 1);
}

View planner_aligned(Planner *planner, View view) {
    const Buffer *buffer = view.buffer;
    if (!buffer || (uintptr_t)buffer->data % item_size(&view) == 0)
        return view;
    View whole = {.buffer = view.buffer};
    WeightsKey key = {.derive = copy_buffer, .details = {(int64_t)buffer->size}};
    view.buffer = ARENA_COPY(planner->arena, Buffer, buffer, 1);
    view.buffer->data = planner_derive(planner, &whole, key, buffer);
    return view;
}

View planner_arrange(Planner *planner, View view, const View *layout) {
    if (view_has_layout(&view, layout))
        return view;
    View copy = planner_allocate(planner, view.buffer->element, layout);
    plan_copy(planner, &view, &copy);
    return copy;
}

View planner_row_major(Planner *planner, View view) {
    View layout = layout_ordered(view.dims, view.rank, NULL);
    return planner_arrange(planner, view, &layout);
}

Matrix planner_rows(Planner *planner, View *view, const View *layout, int64_t columns) {
    Matrix strides;
    if (view_as_matrix(view, layout, columns, &strides) && strides.column_stride == 1) {
        *view = planner_aligned(planner, *view);
        return strides;
    }
    *view = planner_arrange(planner, *view, layout);
    return (Matrix){NULL, columns, 1};
}

View planner_wanted(Planner *planner, const Value *value, const View *layout) {
    View place = planner_state(planner, value)->target;
    VALUE_EACH_USE (use, value) {
        if (!place.buffer && node_has_kind(use->node, OPERATOR_VIEW))
            place = movement_place_input(planner, use, layout);
    }
    return place;
}

View planner_place(Planner *planner, const Value *value, const View *layout) {
    View wanted = planner_wanted(planner, value, layout);
    if (wanted.buffer && view_has_layout(&wanted, layout))
        return wanted;
    return planner_allocate(planner, value->type.element, layout);
}

Step step_create(Planner *planner, const StepKind *kind, const void *job, size_t job_size) {
    Step step = {kind, arena_copy(planner->arena, job, 1, job_size), .nodes = {0}};
    LIST_PUSH(planner->arena, &step.nodes, planner->node);
    return step;
}

void step_add_operand(Planner *planner, Step *step, const View *view) {
    int64_t size = view->buffer ? item_size(view) : 0;
    LIST_PUSH(planner->arena, &step->operands, (Operand){view->buffer, view->offset * size, 0});
    View distinct = view_distinct(view);
    step->bytes += (double)(size * view_count(&distinct));
}

void step_add_rows(Planner *planner, Step *step, const View *view, int64_t row_stride) {
    step_add_operand(planner, step, view);
    if (view->buffer)
        step->operands.items[step->operands.count - 1].row_stride = row_stride * item_size(view);
}

void planner_add_step(Planner *planner, Step step) {
    LIST_PUSH(planner->arena, &planner->plan->steps, step);
}

static int64_t count_of(const Value *value) {
    return shape_count(&value->type.shape).constant;
}

/* The chain that all readers of the value belong to, if each can take it pending. */
static const Node *common_group(const Planner *planner, const Value *value) {
    const Node *group = NULL;
    VALUE_EACH_USE (use, value) {
        const Node *reader = use->node;
        bool takes_it = node_is_float_arithmetic(reader) ||
                        (node_has_kind(reader, OPERATOR_VIEW) && value_only_reader(value));
        if (!takes_it || reader->output_count != 1 ||
            count_of(reader->outputs[0]) != count_of(value))
            return NULL;
        const Node *own = planner_state(planner, reader->outputs[0])->group;
        if (group && group != own)
            return NULL;
        group = own;
    }
    return group;
}

static void find_groups(Planner *planner, const Graph *graph) {
    for (const Node *node = graph->last; node; node = node->previous) {
        for (int i = 0; i < node->output_count; i++) {
            const Value *value = node->outputs[i];
            ValueState *state = planner_state(planner, value);
            const Node *group = common_group(planner, value);
            state->group = group ? group : node;
            state->may_wait = group || value_only_reader(value);
        }
    }
}

static View external_view(Planner *planner, const Value *value, int number) {
    View layout = layout_of(value);
    Buffer buffer = {BUFFER_EXTERNAL, value->type.element, .place = (size_t)number};
    return view_of_buffer(planner, buffer, &layout);
}

static void bind_interface(Planner *planner, const Graph *graph) {
    int number = 0;
    LIST_EACH (input, &graph->inputs) {
        planner_define(planner, *input, external_view(planner, *input, number++));
    }
    for (int i = 0; i < graph->outputs.count; i++) {
        const Value *output = graph_output(graph, i);
        planner_state(planner, output)->target = external_view(planner, output, number++);
    }
}

static bool is_planned(const Planner *planner, const Node *node) {
    const ValueState *state = node->output_count ? planner_state(planner, node->outputs[0]) : NULL;
    return state && (state->view.buffer || state->pending);
}

static void write_outputs(Planner *planner, const Node *node) {
    for (int i = 0; i < node->output_count; i++) {
        const ValueState *state = planner_state(planner, node->outputs[i]);
        if (value_is_output(node->outputs[i]) && !view_equal(&state->view, &state->target))
            plan_copy(planner, &state->view, &state->target);
    }
}

Plan *plan_create(const Stage *stage, Weights *weights, const Workers *workers, Arena *arena) {
    Graph *graph = stage->graph;
    Arena *scratch = arena_create(arena);
    Planner planner = {ARENA_NEW(arena, Plan),
                       stage,
                       weights,
                       *workers,
                       arena,
                       scratch,
                       .values = ARENA_ARRAY(scratch, ValueState, graph->model->value_count)};
    prepare_attention(&planner);
    find_groups(&planner, graph);
    bind_interface(&planner, graph);
    GRAPH_EACH_NODE (node, graph) {
        planner.node = node;
        if (!is_planned(&planner, node))
            plan_node(&planner, node);
        write_outputs(&planner, node);
    }
    plan_compose_copies(planner.plan, arena, scratch);
    plan_form_chains(planner.plan, workers, arena, scratch);
    plan_place_buffers(planner.plan, workers, scratch);
    arena_destroy(scratch);
    return planner.plan;
}
