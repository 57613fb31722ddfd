/* Views cost nothing where strides can express them. What is left becomes strided copies. */
#include "base/integer.h"
#include "index/linear.h"
#include "kernels/share.h"
#include "runtime/expression.h"
#include "runtime/movement.h"
#include "runtime/steps/steps.h"

#include <stdlib.h>

/* A patch as loops over its source. Each loop runs along one axis of the output, `scale` positions
 * at a time. */
typedef struct Reading {
    View source; /* its offset is that of the first element */
    int count;
    NestLoop loops[MAX_LOOPS];
    int axes[MAX_LOOPS];
    int64_t scales[MAX_LOOPS], begins[MAX_LOOPS];
} Reading;

/* Adds what is not linear in a position to the tables of its loops; false if it mixes loops. */
static bool tabulate(Reading *reading, Dim rest, int64_t **tables, Arena *arena) {
    uint64_t loops = dim_loops(rest);
    if (__builtin_popcountll(loops) > 1) {
        DimNode sum = dim_node(rest);
        return sum.kind == DIM_ADD && tabulate(reading, sum.a, tables, arena) &&
               tabulate(reading, sum.b, tables, arena);
    }
    if (!loops) {
        reading->source.offset += rest.constant;
        return true;
    }
    int number = __builtin_ctzll(loops);
    NestLoop *loop = &reading->loops[number];
    if (!tables[number]) {
        loop->table = tables[number] = ARENA_ARRAY(arena, int64_t, loop->size);
        for (int64_t i = 0; i < loop->size; i++)
            tables[number][i] = i * loop->strides[1];
    }
    int64_t positions[MAX_LOOPS] = {0};
    for (int64_t i = 0; i < loop->size; i++) {
        positions[number] = reading->begins[number] + i;
        tables[number][i] += dim_evaluate(rest, positions);
    }
    return true;
}

static void take_axes(Reading *reading, const Patch *patch, int rank) {
    reading->count = rank;
    for (int axis = 0; axis < rank; axis++) {
        reading->loops[axis] = (NestLoop){.size = patch->size[axis]};
        reading->axes[axis] = axis;
        reading->scales[axis] = 1;
        reading->begins[axis] = patch->begin[axis];
    }
}

static void take_digits(Reading *reading, const IndexMap *map, Dim *position) {
    Digits digits;
    index_map_split_loops(map, NULL, position, 1, &digits);
    reading->count = digits.count;
    for (int i = digits.count - 1; i >= 0; i--) {
        bool leads = i + 1 < digits.count && digits.loops[i + 1] == digits.loops[i];
        reading->loops[i] = (NestLoop){.size = digits.extents[i].constant};
        reading->axes[i] = digits.loops[i];
        reading->scales[i] = leads ? reading->scales[i + 1] * reading->loops[i + 1].size : 1;
        reading->begins[i] = 0;
    }
}

static bool read_patch(Planner *planner, const Movement *movement, const Patch *patch, View source,
                       Reading *reading) {
    Dim position = access_offset(patch->access, &source);
    if (movement->patches.count == 1)
        take_digits(reading, movement->map, &position);
    else
        take_axes(reading, patch, movement->map->rank);
    Linear linear;
    index_linear_form(position, &linear);
    reading->source = source;
    reading->source.offset = linear.offset.constant;
    for (int i = 0; i < reading->count; i++) {
        reading->loops[i].strides[1] = linear.steps[i].constant;
        reading->source.offset += linear.steps[i].constant * reading->begins[i];
    }
    int64_t *tables[MAX_LOOPS] = {0};
    return !dim_has_symbols(position) && tabulate(reading, linear.rest, tables, planner->arena);
}

/* How far the source moves, at the least, along each axis of the output. */
static View order_of(const Reading *reading, int rank) {
    View like = {.rank = rank};
    for (int i = 0; i < reading->count; i++) {
        const NestLoop *loop = &reading->loops[i];
        int64_t step = loop->strides[1], *least = &like.strides[reading->axes[i]];
        for (int64_t k = 1; loop->table && k < loop->size && (k == 1 || !step); k++)
            step = loop->table[k] - loop->table[k - 1];
        if (loop->size > 1 && step != 0 && (*least == 0 || llabs(step) < *least))
            *least = llabs(step);
    }
    return like;
}

/* The longest stretch of a table that advances by one stride. */
static Share longest_stretch(const int64_t *table, int64_t size) {
    Share best = {0, 1};
    for (int64_t begin = 0, end = 2; end <= size; end++) {
        if (end > begin + 2 && table[end - 1] - table[end - 2] != table[begin + 1] - table[begin])
            begin = end - 2;
        best = end - begin > best.end - best.begin ? (Share){begin, end} : best;
    }
    return best;
}

/* Copies the loops from `number` on. Where most of a table is a plain stride, as between reflected
 * borders, that part is copied on its own. */
static void copy_loops(Planner *planner, Nest nest, int number, View source, View target) {
    while (number < nest.count && !nest.loops[number].table)
        number++;
    if (number == nest.count) {
        nest.loops = ARENA_COPY(planner->scratch, NestLoop, nest.loops, nest.count);
        plan_copy_nest(planner, nest, &source, &target);
        return;
    }
    NestLoop *loop = &nest.loops[number], whole = *loop;
    Share plain = longest_stretch(whole.table, whole.size);
    if (plain.end - plain.begin < integer_max(whole.size / 2, 2)) {
        copy_loops(planner, nest, number + 1, source, target);
        return;
    }
    Share parts[] = {{0, plain.begin}, plain, {plain.end, whole.size}};
    for (int i = 0; i < COUNT_OF(parts); i++) {
        View from = source, to = target;
        *loop = (NestLoop){
            parts[i].end - parts[i].begin, {whole.strides[0]}, whole.table + parts[i].begin};
        to.offset += parts[i].begin * whole.strides[0];
        if (i == 1) {
            from.offset += loop->table[0];
            loop->strides[1] = loop->table[1] - loop->table[0];
            loop->table = NULL;
        }
        if (loop->size > 0)
            copy_loops(planner, nest, i == 1 ? number + 1 : nest.count, from, to);
    }
    *loop = whole;
}

static void copy_patch(Planner *planner, Reading *reading, const View *target) {
    bool is_there =
        reading->source.buffer == target->buffer && reading->source.offset == target->offset;
    for (int i = 0; i < reading->count; i++) {
        NestLoop *loop = &reading->loops[i];
        loop->strides[0] = target->strides[reading->axes[i]] * reading->scales[i];
        is_there &= !loop->table && (loop->size == 1 || loop->strides[0] == loop->strides[1]);
    }
    if (!is_there)
        copy_loops(planner, (Nest){reading->count, 2, reading->loops}, 0, reading->source, *target);
}

static View source_of(Planner *planner, const Patch *patch, const Value *output) {
    int input = patch->access->input;
    return input == INPUT_ZERO ? plan_zero(planner, output->type.element)
                               : planner_input(planner, input);
}

/* The patch with the most elements of an input, whose order the output follows. */
static const Patch *main_patch(const Movement *movement) {
    const Patch *best = movement->patches.items;
    int64_t most = 0;
    LIST_EACH (patch, &movement->patches) {
        int64_t count = patch->access->shape.rank > 0 && patch->access->input != INPUT_ZERO;
        for (int axis = 0; axis < movement->map->rank; axis++)
            count *= patch->size[axis];
        best = count > most ? patch : best;
        most = count > most ? count : most;
    }
    return best;
}

static bool copy_patches(Planner *planner, const Movement *movement, const Value *output) {
    const Patch *patches = movement->patches.items;
    int count = movement->patches.count, first = (int)(main_patch(movement) - patches);
    View target = {0};
    for (int i = 0; i < count; i++) {
        const Patch *patch = &patches[(first + i) % count];
        View source = source_of(planner, patch, output);
        Reading reading;
        if (!read_patch(planner, movement, patch, source, &reading) &&
            !read_patch(planner, movement, patch, planner_row_major(planner, source), &reading))
            return false;
        View like = order_of(&reading, movement->map->rank);
        target = movement_target(planner, output, &like);
        View part = patch_within(patch, &target);
        copy_patch(planner, &reading, &part);
    }
    planner_define(planner, output, target);
    return true;
}

/* Whether the layout still has each of the producer's results once, and in a rising order. */
static bool is_dense(const View *layout) {
    View dense = layout_like(layout, layout->dims, 0);
    return view_equal(layout, &dense);
}

/* Keeps a pending input pending, by viewing each of its leaves. */
static bool view_pending(Planner *planner, const Patch *patch, const Value *output) {
    const Value *input = node_input(planner->node, patch->access->input);
    const Expression *pending = planner_state(planner, input)->pending;
    View shape = layout_of(output);
    if (!pending || view_count(&pending->shape) != view_count(&shape) ||
        planner->node->output_count > 1)
        return false;
    Expression *viewed = expression_copy(planner, pending);
    viewed->shape = shape;
    for (int i = 0; i < viewed->leaves.count; i++) {
        View *leaf = &viewed->leaves.items[i];
        if (!patch_read(patch, shape.rank, &pending->leaves.items[i], leaf) ||
            (!leaf->buffer && !is_dense(leaf)))
            return false;
    }
    nodes_include(&viewed->nodes, planner->node, planner->scratch);
    planner_define_pending(planner, output, viewed);
    return true;
}

static bool plan_output(Planner *planner, const Value *output) {
    const Movement *movement = movement_of(planner, output);
    View view = layout_of(output);
    if (movement->patches.count == 0) {
        planner_define(planner, output, planner_allocate(planner, output->type.element, &view));
        return true;
    }
    const Patch *patch = movement->patches.items;
    if (movement->patches.count > 1 || patch->access->input == INPUT_ZERO)
        return copy_patches(planner, movement, output);
    if (view_pending(planner, patch, output))
        return true;
    View source = source_of(planner, patch, output);
    if (!patch_read(patch, movement->map->rank, &source, &view))
        return copy_patches(planner, movement, output);
    planner_define(planner, output, view);
    return true;
}

bool plan_view(Planner *planner, const Node *node) {
    for (int i = 0; i < node->output_count; i++) {
        const Value *output = node->outputs[i];
        if (output->uses && (!element_is_movable(output->type.element) ||
                             !movement_of(planner, output)->map || !plan_output(planner, output)))
            return false;
    }
    return true;
}
