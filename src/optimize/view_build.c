/* From nodes to a view, and from a planned view back to nodes. */
#include "optimize/view_plan.h"

#include "base/integer.h"
#include "graph/numbers.h"
#include "index/compose.h"
#include "index/view.h"
#include "ops/slicing.h"
#include "optimize/sizes.h"

#include <stdlib.h>

/* Each reader of a wider Concat or Split would pay for all its parts. */
enum { MAX_PARTS = 64 };

enum { MAX_INDEX_WEIGHT = 24 };

const IndexMap *value_view(const Value *value, Arena *arena) {
    const Node *node = value->producer;
    if ((!node_has_kind(node, OPERATOR_VIEW) &&
         !(node_is(node, "Gather") && node_tensor(node, 1))) ||
        !node->is_inferred || node->input_count > MAX_PARTS || node->output_count > MAX_PARTS ||
        !type_is_ranked(&value->type))
        return NULL;
    const IndexMap *map = node_index_map(node, value->port, arena);
    return map && map->is_view ? map : NULL;
}

Source source_of(Value *value, Arena *arena) {
    return (Source){
        value, .view = index_map_identity(arena, value->graph->model->symbols, &value->type.shape)};
}

/* Such a map is not going to cancel, and each further step would cost more. */
static bool is_tangled(const Access *access) {
    int heaviest = 0;
    int size_weight = 0;
    for (int axis = 0; axis < access->shape.rank; axis++) {
        heaviest = (int)integer_max(heaviest, dim_weight(access->index[axis]));
        size_weight += dim_weight(access->shape.dims[axis]);
    }
    return heaviest > MAX_INDEX_WEIGHT + 8 * size_weight;
}

bool source_step(Source *source, Arena *arena) {
    const Node *node = source->value->producer;
    const IndexMap *inner = value_view(source->value, arena);
    const Access *outer = view_sole_access(source->view);
    IndexMap *view = inner
                         ? index_map_reindex(inner, (Shape[]){index_map_output_shape(source->view)},
                                             outer->index)
                         : NULL;
    if (!view || !view_sole_access(view) || is_tangled(view_sole_access(view)))
        return false;
    source->is_shared |=
        source->dying && (!value_only_reader(source->value) || node->output_count > 1);
    source->dying += !source->is_shared;
    source->transposes += !source->is_shared && node_is(node, "Transpose");
    source->gathers |= node_is(node, "Gather");
    source->expands |= node_is(node, "Expand");
    source->value = node_input(node, view->accesses.items[0]->input);
    view->accesses.items[0]->input = 0;
    source->view = view;
    return true;
}

enum { LARGE_SIZE = 720720 * 64 };

static Dim at_large_size(void *user, Dim variable) {
    (void)user;
    return dim_is_constant(variable) ? variable : dim_of(LARGE_SIZE);
}

/* A guess at the constant that names a position for every size: how it lies from the nearer end
 * of a very long axis. `beyond` stands for the far end itself. */
static int64_t guess_position(Dim position, Dim size, int64_t beyond) {
    int64_t at = dim_substitute(position, at_large_size, NULL).constant;
    int64_t length = dim_substitute(size, at_large_size, NULL).constant;
    if (at < 0 || at >= length)
        return beyond;
    return dim_is_constant(size) || at < length / 2 ? at : at - length;
}

static bool slices_as_planned(const Node *node, const ViewStep *step, Error *error) {
    SliceRange ranges[MAX_RANK];
    if (!node || !slice_ranges(node, ranges, error))
        return false;
    for (int axis = 0; axis < step->shape.rank; axis++)
        if (dim_compare_equal(ranges[axis].length, step->shape.dims[axis]) != TRUTH_YES ||
            (!dim_is(ranges[axis].length, 0) &&
             dim_compare_equal(ranges[axis].start, step->starts[axis]) != TRUTH_YES))
            return false;
    return true;
}

static Value *build_planned_slice(Patch *patch, const ViewStep *step, Value *input) {
    int64_t lists[4][MAX_RANK];
    int count = 0;
    bool has_steps = false;
    for (int axis = 0; axis < step->shape.rank; axis++) {
        Dim size = input->type.shape.dims[axis];
        int64_t stride = step->numbers[axis];
        if (stride == 1 && dim_is(step->starts[axis], 0) && dim_equal(step->shape.dims[axis], size))
            continue;
        Dim end = dim_add(step->starts[axis], dim_scale(step->shape.dims[axis], stride));
        lists[0][count] = guess_position(step->starts[axis], size, INT64_MAX);
        lists[1][count] = guess_position(end, size, stride > 0 ? INT64_MAX : -INT64_MAX);
        lists[2][count] = axis;
        lists[3][count++] = stride;
        has_steps |= stride != 1;
    }
    if (!count)
        return input;
    Value *inputs[] = {input, NULL, NULL, NULL, NULL};
    for (int i = 0; i < (has_steps ? 4 : 3); i++)
        inputs[i + 1] = build_integers(&patch->builder, lists[i], count);
    Value *result = build(&patch->builder, "Slice", (Values){inputs, COUNT_OF(inputs)});
    if (!slices_as_planned(result->producer, step, patch->builder.error))
        return builder_fail(&patch->builder, "no constant bounds give this Slice for all sizes");
    return result;
}

static Value *build_planned_gather(Patch *patch, const ViewStep *step, Value *input) {
    int axis = step->axis;
    int rank = step->shape.rank - input->type.shape.rank + 1;
    int64_t sizes[MAX_RANK];
    for (int i = 0; i < rank; i++)
        sizes[i] = step->shape.dims[axis + i].constant;
    Tensor *indices = tensor_create(builder_arena(&patch->builder), ELEMENT_INT64, sizes, rank);
    for (int64_t i = 0; i < tensor_count(indices); i++) {
        int64_t positions[MAX_RANK] = {0};
        for (int64_t k = rank - 1, rest = i; k >= 0; rest /= sizes[k--])
            positions[axis + k] = rest % sizes[k];
        tensor_set_integer(indices, i, dim_evaluate(step->picked, positions));
    }
    return build_with(&patch->builder, "Gather",
                      VALUES(input, build_constant(&patch->builder, indices)),
                      ATTRIBUTES(attribute_int("axis", axis)));
}

static Value *build_step(Patch *patch, const ViewStep *step, Value *input) {
    Attribute blocks[] = {
        attribute_int("blocksize", llabs(step->kind == STEP_BLOCKS ? step->block : 0)),
        attribute_string("mode", "CRD")};
    switch (step->kind) {
    case STEP_RESHAPE:
        return patch_reshape(patch, input, &step->shape);
    case STEP_TRANSPOSE:
        return build_transpose(&patch->builder, input, step->numbers, step->shape.rank);
    case STEP_SLICE:
        return build_planned_slice(patch, step, input);
    case STEP_EXPAND:
        return patch_expand(patch, input, &step->shape);
    case STEP_GATHER:
        return build_planned_gather(patch, step, input);
    default:
        /* Runtimes have these for few element types. */
        if (input->type.element != ELEMENT_FLOAT)
            return builder_fail(&patch->builder, "only float blocks are moved as such");
        return build_with(&patch->builder, step->block > 0 ? "DepthToSpace" : "SpaceToDepth",
                          VALUES(input), (Attributes){blocks, step->is_depth_first ? 1 : 2});
    }
}

Value *view_build(Patch *patch, const ViewPlan *plan, Value *input) {
    for (int i = 0; i < plan->count && !patch->builder.error->failed; i++)
        input = build_step(patch, &plan->steps[i], input);
    return input;
}
