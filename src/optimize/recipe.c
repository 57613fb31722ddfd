/* A slab is a view of the result. Composing it with each step's map gives the views of the inputs
 * that it needs, down to the weights in the file. */
#include "optimize/recipe.h"

#include "base/integer.h"
#include "base/rope.h"
#include "graph/copy.h"
#include "graph/evaluation.h"
#include "index/compose.h"
#include "index/copy.h"
#include "index/view.h"
#include "ops/slicing.h"

#include <string.h>

/* A slab stays in the cache, but has rows enough to use whole cache lines of a transposed input. */
enum { SMALLEST_BYTES = 64 << 10, SLAB_BYTES = 256 << 10, SLAB_ROWS = 16, MAX_STEPS = 8 };

typedef struct Recipe {
    Maker maker;
    Tensor result;    /* without data */
    const Node *node; /* a copy whose inputs hold the constants */
    const IndexMap *map;
    const Tensor *sample;
    int steps;
} Recipe;

static const Recipe *recipe_of(const Tensor *tensor) {
    return (const Recipe *)tensor->maker;
}

static const Tensor *ingredient(const Node *node, int input) {
    return node_input(node, input) ? node_input(node, input)->constant : NULL;
}

/* One access as a view. With `shrinks`, the axes along which it repeats have size 1. */
static IndexMap *view_of_access(const IndexMap *map, const Access *access, bool shrinks) {
    Shape shape = index_map_output_shape(map);
    for (int axis = 0; shrinks && axis < shape.rank; axis++)
        if (!(access_loops(access) >> axis & 1))
            shape.dims[axis] = dim_of(1);
    IndexMap *view = index_map_create(map->arena, map->symbols, &shape, true);
    memcpy(index_map_add_access(view, 0, &access->shape)->index, access->index,
           sizeof access->index);
    return view;
}

static const Tensor *copy_through(const Tensor *tensor, const IndexMap *view) {
    Shape shape = index_map_output_shape(view);
    Type type = type_tensor(tensor->element, &shape);
    Tensor *result = tensor_reserve_like(view->arena, &type);
    index_map_copy(view, (const void *[]){tensor->data}, result->data,
                   element_storage(tensor->element, 1));
    return result;
}

/* NULL if the maps do not compose. */
static const Tensor *see_through(const Tensor *tensor, const IndexMap *view);

static const Tensor *evaluate(const Node *node, const Tensor *const *operands, Arena *arena) {
    Error ignored;
    ignored.failed = false;
    const Tensor *result = NULL;
    return node_evaluate(node, operands, &result, NULL, arena, &ignored) ? result : NULL;
}

static const Tensor *compute_elements(const Recipe *recipe, const IndexMap *map) {
    const Node *node = recipe->node;
    const Tensor **operands = ARENA_ARRAY(map->arena, const Tensor *, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        const Tensor *input = operands[i] = ingredient(node, i);
        if (!input || !input->rank)
            continue;
        bool is_broadcast = tensor_count(input) < tensor_count(&recipe->result);
        operands[i] =
            see_through(input, view_of_access(map, index_map_find_access(map, i), is_broadcast));
        if (!operands[i])
            return NULL;
    }
    return evaluate(node, operands, map->arena);
}

static const Tensor *see_through(const Tensor *tensor, const IndexMap *view) {
    const Recipe *recipe = recipe_of(tensor);
    if (!recipe)
        return copy_through(tensor, view);
    const IndexMap *map = index_map_view_of(view, recipe->map);
    if (!map)
        return NULL;
    if (!recipe->map->is_view)
        return compute_elements(recipe, map);
    const Access *access = map->accesses.items[0];
    return see_through(ingredient(recipe->node, access->input), view_of_access(map, access, false));
}

/* The rows of the first axis that has several, from element `first` on and `count` or more. */
static const Tensor *make_slab(const Recipe *recipe, int64_t first, int64_t count, int row_multiple,
                               Arena *arena) {
    Tensor whole = recipe->result;
    int axis = 0;
    while (whole.dims[axis] == 1)
        axis++;
    int64_t row = tensor_product(&whole, axis + 1, whole.rank);
    int64_t rows = integer_ceil_divide(count, row * row_multiple) * row_multiple;
    Shape shape = tensor_shape(&whole);
    Shape slab = shape;
    slab.dims[axis] = dim_of(integer_min(rows, whole.dims[axis] - first / row));
    IndexMap *view = index_map_create(arena, recipe->map->symbols, &slab, true);
    Access *access = index_map_add_aligned(view, 0, &shape);
    access->index[axis] = dim_offset(access->index[axis], first / row);
    return see_through(&whole, view);
}

static const Tensor *make_whole(const Recipe *recipe, Arena *arena) {
    const Node *node = recipe->node;
    const Tensor **operands = ARENA_ARRAY(arena, const Tensor *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        operands[i] = recipe_follow(ingredient(node, i), arena);
    return evaluate(node, operands, arena);
}

static Bytes make_bytes(const Maker *maker, size_t offset, Arena *arena) {
    const Recipe *recipe = (const Recipe *)maker;
    size_t item_size = element_storage(recipe->result.element, 1);
    const Tensor *slab = make_slab(recipe, (int64_t)(offset / item_size),
                                   (int64_t)(SLAB_BYTES / item_size), SLAB_ROWS, arena);
    if (slab)
        return (Bytes){slab->data, tensor_size(slab)};
    const Tensor *whole = make_whole(recipe, arena);
    return (Bytes){(const uint8_t *)whole->data + offset, tensor_size(whole) - offset};
}

/* Arithmetic on real numbers cannot fail for some elements only. */
static bool is_plain(ElementType element) {
    return element_is(element, CLASS_REAL) && element_bits(element) >= 8;
}

/* Whether each operand is read through a view, and one has an element for each of the result's. */
static bool works_by_slabs(const Node *node, const IndexMap *map, int64_t count) {
    bool has_whole = false;
    for (int i = 0; i < node->input_count; i++) {
        const Tensor *input = ingredient(node, i);
        if (!index_map_find_access(map, i)) {
            if (input && !map->is_view)
                return false;
            continue;
        }
        if (!input || !is_plain(input->element) || !tensor_can_be_written(input))
            return false;
        has_whole |= tensor_count(input) >= count;
    }
    return has_whole && (map->is_view ? view_sole_access(map) != NULL
                                      : node_has_kind(node, OPERATOR_ELEMENTWISE) &&
                                            !operator_runs_expanded(node->op));
}

static int steps_before(const Node *node) {
    int steps = 0;
    for (int i = 0; i < node->input_count; i++)
        if (ingredient(node, i) && ingredient(node, i)->maker)
            steps += recipe_of(ingredient(node, i))->steps;
    return steps;
}

static bool take_sample(Recipe *recipe, Arena *arena) {
    Arena *scratch = arena_create(arena);
    const Tensor *slab = make_slab(recipe, 0, RECIPE_SAMPLE, 1, scratch);
    if (slab)
        recipe->sample = tensor_copy(
            arena, tensor_wrap(scratch, slab->element, &(int64_t){RECIPE_SAMPLE}, 1, slab->data));
    arena_destroy(scratch);
    return recipe->sample;
}

Tensor *recipe_create(const Node *node) {
    const Type *type = &node->outputs[0]->type;
    int64_t count = type_is_static(type) ? shape_count(&type->shape).constant : 0;
    if (node->output_count != 1 || !is_plain(type->element) ||
        element_storage(type->element, count) < SMALLEST_BYTES || steps_before(node) >= MAX_STEPS)
        return NULL;
    Model *model = node->graph->model;
    Arena *arena = model->arena;
    const IndexMap *map = node_index_map(node, 0, arena);
    if (!map || !index_map_is_constant(map) || !works_by_slabs(node, map, count))
        return NULL;
    Recipe *recipe = ARENA_NEW(arena, Recipe);
    *recipe = (Recipe){
        .maker = {make_bytes},
        .result = {.element = type->element,
                   .rank = type->shape.rank,
                   .missing = "the weights are not computed yet",
                   .maker = &recipe->maker},
        .node = node_copy_aside(node, model->symbols, arena).node,
        .map = map,
        .steps = steps_before(node) + 1,
    };
    for (int axis = 0; axis < type->shape.rank; axis++)
        recipe->result.dims[axis] = type->shape.dims[axis].constant;
    return take_sample(recipe, arena) ? ARENA_COPY(arena, Tensor, &recipe->result, 1) : NULL;
}

const Tensor *recipe_sample(const Tensor *tensor) {
    return recipe_of(tensor)->sample;
}

const Tensor *recipe_follow(const Tensor *tensor, Arena *arena) {
    if (!tensor || !tensor->maker)
        return tensor;
    Tensor *result = tensor_reserve(arena, tensor->element, tensor->dims, tensor->rank);
    rope_piece_copy(tensor_piece(tensor), result->data, arena);
    return result;
}
