/* Steps that move or convert elements, and Gather. */
#include "graph/evaluation.h"
#include "graph/numbers.h"
#include "runtime/constants.h"
#include "runtime/steps/steps.h"

#include <string.h>

static bool run_copy(const void *job, const Call *call) {
    const Copy *copy = job;
    nest_copy(&copy->nest, copy->item_size, call->data[1], call->data[0], &call->workers);
    return true;
}

static const StepKind copy_step = {.name = "copy", .run = run_copy};

const Copy *step_as_copy(const Step *step) {
    return step->kind == &copy_step ? step->job : NULL;
}

static Copy prepare_copy(Planner *planner, Nest nest, ElementType element) {
    nest_simplify(&nest);
    nest_order_for_copy(&nest);
    nest.loops = ARENA_COPY(planner->arena, NestLoop, nest.loops, nest.count);
    return (Copy){nest, element_storage(element, 1)};
}

static Step copying_step(Planner *planner, Step step, const Copy *copy, const View *source,
                         const View *target) {
    step_add_operand(planner, &step, target);
    step_add_operand(planner, &step, source);
    step.bytes = 2.0 * (double)copy->item_size * (double)nest_size(&copy->nest);
    return step;
}

void plan_copy_nest(Planner *planner, Nest nest, const View *source, const View *target) {
    Copy copy = prepare_copy(planner, nest, target->buffer->element);
    Step step = step_create(planner, &copy_step, &copy, sizeof copy);
    planner_add_step(planner, copying_step(planner, step, &copy, source, target));
}

void plan_copy(Planner *planner, const View *source, const View *target) {
    if (view_count(target) > 0)
        plan_copy_nest(planner,
                       views_nest((View[]){*target, *source}, 2, target->rank, planner->scratch),
                       source, target);
}

View plan_zero(Planner *planner, ElementType element) {
    return planner_constant(planner, tensor_create(planner->arena, element, NULL, 0));
}

typedef struct Conversion {
    Tensor source, target;
} Conversion;

static bool run_conversion(const void *job, const Call *call) {
    Conversion conversion = *(const Conversion *)job;
    conversion.target.data = call->data[0];
    conversion.source.data = call->data[1];
    convert_tensor(&conversion.target, &conversion.source, &call->workers);
    return true;
}

static const StepKind conversion_step = {.name = "conversion", .run = run_conversion};

View plan_conversion(Planner *planner, View view, ElementType element, const Value *value) {
    if (view.buffer->element == element)
        return view;
    /* An element that is broadcast is converted only once. */
    View distinct = view_distinct(&view);
    View layout = layout_like(&distinct, distinct.dims, 0);
    View source = planner_arrange(planner, distinct, &layout);
    bool is_whole = value && view_count(&layout) == view_count(&view);
    View target = is_whole ? planner_place(planner, value, &layout)
                           : planner_allocate(planner, element, &layout);
    Conversion conversion = {
        {.element = view.buffer->element, .rank = 1, .dims = {view_count(&layout)}},
        {.element = element, .rank = 1, .dims = {view_count(&layout)}}};
    Step step = step_create(planner, &conversion_step, &conversion, sizeof conversion);
    step_add_operand(planner, &step, &target);
    step_add_operand(planner, &step, &source);
    planner_add_step(planner, step);
    return view_broadcast(&target, view.dims, view.rank);
}

bool plan_cast(Planner *planner, const Node *node) {
    ElementType from = node_input(node, 0)->type.element, to = node->outputs[0]->type.element;
    /* The narrowest reals round as the node's attributes say. */
    if (!element_is_movable(from) || !element_is_movable(to) ||
        (element_is(to, CLASS_REAL) && element_bits(to) <= 8))
        return false;
    planner_define(planner, node->outputs[0],
                   plan_conversion(planner, planner_input(planner, 0), to, node->outputs[0]));
    return true;
}

typedef struct Gather {
    Copy copy; /* its loop over the indices has a table, which each run fills in */
    const Node *node;
    Tensor indices;
    int64_t size, stride; /* of the axis */
} Gather;

static size_t gather_scratch_size(const void *job, const Call *call) {
    (void)call;
    return (size_t)((const Gather *)job)->indices.dims[0] * sizeof(int64_t);
}

static bool run_gather(const void *job, const Call *call) {
    const Gather *gather = job;
    Tensor indices = gather->indices;
    indices.data = call->data[2];
    int64_t *table = call->workers.scratch;
    tensor_load_integers(&indices, 0, 1, indices.dims[0], table);
    for (int64_t i = 0; i < indices.dims[0]; i++) {
        bool is_plain = table[i] >= 0 && table[i] < gather->size;
        if (!is_plain && !evaluation_index(&(Evaluation){.error = call->error}, table[i],
                                           gather->size, &table[i]))
            return node_locate(gather->node, call->error);
        table[i] *= gather->stride;
    }
    NestLoop loops[MAX_RANK];
    Copy copy = gather->copy;
    for (int i = 0; i < copy.nest.count; i++) {
        loops[i] = copy.nest.loops[i];
        loops[i].table = loops[i].table ? table : NULL;
    }
    copy.nest.loops = loops;
    return run_copy(&copy, call);
}

static const StepKind gather_step = {
    .name = "gather", .run = run_gather, .scratch_size = gather_scratch_size};

bool plan_gather(Planner *planner, const Node *node) {
    if (!element_is_movable(node_input(node, 0)->type.element))
        return false;
    View data = planner_input(planner, 0);
    int axis = node_axis(node, "axis", data.rank);
    const Tensor *chosen = node_tensor(node, 1);
    int64_t size = data.dims[axis], first = chosen ? tensor_integer(chosen, 0) : 0;
    if (chosen && chosen->rank == 0 && first >= -size && first < size) {
        planner_define(planner, node->outputs[0],
                       view_select(&data, axis, first < 0 ? first + size : first));
        return true;
    }
    View indices = planner_row_major(planner, planner_input(planner, 1));
    View layout = layout_of(node->outputs[0]),
         target = planner_place(planner, node->outputs[0], &layout);
    int64_t dims[MAX_RANK];
    memcpy(dims, data.dims, sizeof dims);
    dims[axis] = view_count(&indices);
    View flat = layout_ordered(dims, data.rank, NULL);
    NestLoop loops[MAX_RANK];
    for (int i = 0; i < data.rank; i++)
        loops[i] = (NestLoop){dims[i], {flat.strides[i], data.strides[i]}, NULL};
    static const int64_t unfilled = 0;
    loops[axis].table = &unfilled;
    loops[axis].strides[0] = dims[axis] > 1 ? flat.strides[axis] : view_count(&flat);
    Gather gather = {prepare_copy(planner, (Nest){data.rank, 2, loops}, data.buffer->element),
                     node,
                     {.element = indices.buffer->element, .rank = 1, .dims = {dims[axis]}},
                     size,
                     data.strides[axis]};
    Step step = step_create(planner, &gather_step, &gather, sizeof gather);
    step = copying_step(planner, step, &gather.copy, &data, &target);
    step_add_operand(planner, &step, &indices);
    planner_add_step(planner, step);
    planner_define(planner, node->outputs[0], target);
    return true;
}
