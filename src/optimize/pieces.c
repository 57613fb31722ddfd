/* Views that cut an axis into parts or put one together: Concat, Split and Pad. */
#include "graph/inference.h"
#include "index/compose.h"
#include "index/view.h"
#include "ops/slicing.h"
#include "optimize/sizes.h"
#include "optimize/view_plan.h"

#include <stdlib.h>

enum { MAX_PARTS = 64, MAX_CHAIN = 4 };

/* The positions [begin, end) along one axis of `whole`, and all of its other axes. */
typedef struct Part {
    Value *value, *whole;
    int axis;
    Dim begin, end;
} Part;

static bool read_part(Value *value, Part *part, Arena *arena) {
    const IndexMap *view = value_view(value, arena);
    Dim starts[MAX_RANK];
    int64_t steps[MAX_RANK];
    if (!view || !view_is_slice(view, starts, steps))
        return false;
    const Access *access = view_sole_access(view);
    *part = (Part){value, node_input(value->producer, access->input), .axis = -1};
    for (int axis = 0; axis < view->rank; axis++) {
        Dim size = value->type.shape.dims[axis];
        if (steps[axis] == 1 && dim_is(starts[axis], 0) &&
            dim_equal(size, access->shape.dims[axis]))
            continue;
        if (steps[axis] != 1 || part->axis >= 0)
            return false;
        *part = (Part){value, part->whole, axis, starts[axis], dim_add(starts[axis], size)};
    }
    return part->axis >= 0;
}

static Value *build_part(Patch *patch, Part part) {
    Shape shape = part.whole->type.shape;
    shape.dims[part.axis] = dim_subtract(part.end, part.begin);
    IndexMap *view =
        index_map_create(patch->scratch, patch->optimizer->model->symbols, &shape, true);
    Access *access = index_map_add_aligned(view, 0, &part.whole->type.shape);
    access->index[part.axis] = dim_add(access->index[part.axis], part.begin);
    ViewPlan plan;
    return view_plan(patch, view, false, &plan)
               ? view_build(patch, &plan, part.whole)
               : builder_fail(&patch->builder, "the parts make no Slice");
}

typedef LIST(Value *) Operands;

static int concat_axis(const Node *node) {
    return node_axis(node, "axis", node->outputs[0]->type.shape.rank);
}

/* Opens up a Concat along the same axis that nothing else reads. */
static void gather_operands(const Node *node, Operands *operands, Arena *arena) {
    int axis = concat_axis(node);
    for (int i = 0; i < node->input_count; i++) {
        Value *value = node_input(node, i);
        const Node *inner = value->producer;
        if (node_is(inner, "Concat") && value_only_reader(value) &&
            inner->input_count < MAX_PARTS && concat_axis(inner) == axis &&
            node_inputs_are_ranked(inner))
            for (int j = 0; j < inner->input_count; j++)
                LIST_PUSH(arena, operands, node_input(inner, j));
        else
            LIST_PUSH(arena, operands, value);
    }
}

/* Replaces operands that are neighbouring parts of one value by a single part. */
static void join_neighbours(Patch *patch, Operands *operands, int axis) {
    int kept = 0;
    for (int first = 0, end = 0; first < operands->count; first = end) {
        Part run = {0};
        Part next = {0};
        bool is_part = read_part(operands->items[first], &run, patch->scratch) && run.axis == axis;
        for (end = first + 1;
             is_part && end < operands->count &&
             read_part(operands->items[end], &next, patch->scratch) && next.whole == run.whole &&
             next.axis == axis && dim_same(next.begin, run.end);
             end++)
            run.end = next.end;
        operands->items[kept++] = end - first > 1 ? build_part(patch, run) : operands->items[first];
    }
    operands->count = kept;
}

static void simplify_concat(Patch *patch, Node *node) {
    if (!node_is(node, "Concat"))
        return;
    Operands operands = {0};
    gather_operands(node, &operands, patch->scratch);
    join_neighbours(patch, &operands, concat_axis(node));
    bool is_same = operands.count == node->input_count;
    for (int i = 0; is_same && i < operands.count; i++)
        is_same = operands.items[i] == node_input(node, i);
    if (!is_same)
        patch_replace(patch, node->outputs[0],
                      build_concat(&patch->builder, (Values){operands.items, operands.count},
                                   concat_axis(node)));
}

static void drop_empty_operands(Patch *patch, Node *node) {
    if (!node_is(node, "Concat"))
        return;
    Operands operands = {0};
    for (int i = 0; i < node->input_count; i++)
        if (!dim_is(node_input_shape(node, i)->dims[concat_axis(node)], 0))
            LIST_PUSH(patch->scratch, &operands, node_input(node, i));
    if (operands.count && operands.count < node->input_count)
        patch_replace(patch, node->outputs[0],
                      build_concat(&patch->builder, (Values){operands.items, operands.count},
                                   concat_axis(node)));
}

/* A Slice that takes whole operands of a Concat joins just those. */
static void slice_concat(Patch *patch, Node *node) {
    const Node *concat = node_is(node, "Slice") ? node_input(node, 0)->producer : NULL;
    Part part;
    if (!node_is(concat, "Concat") || !value_only_reader(concat->outputs[0]) ||
        !node_inputs_are_ranked(concat) || !read_part(node->outputs[0], &part, patch->scratch) ||
        part.axis != concat_axis(concat))
        return;
    Values operands = node_inputs(concat, patch->scratch);
    Dim position = dim_of(0);
    for (int i = 0, first = -1; i < operands.count; i++) {
        first = first < 0 && dim_same(position, part.begin) ? i : first;
        position = dim_add(position, operands.items[i]->type.shape.dims[part.axis]);
        if (first >= 0 && dim_same(position, part.end)) {
            Values taken = {operands.items + first, i + 1 - first};
            patch_replace(patch, node->outputs[0], build_concat(&patch->builder, taken, part.axis));
            return;
        }
    }
}

static int compare_parts(const void *a, const void *b) {
    int64_t left = ((const Part *)a)->begin.constant;
    int64_t right = ((const Part *)b)->begin.constant;
    return (left > right) - (left < right);
}

static void replace_by_split(Patch *patch, Value *whole, int axis, const Part *parts, int count) {
    int64_t sizes[MAX_PARTS] = {0};
    for (int i = 0; i < count; i++)
        sizes[i] = parts[i].value->type.shape.dims[axis].constant;
    Values inputs = VALUES(whole, build_integers(&patch->builder, sizes, count));
    Value **outputs = build_outputs(&patch->builder, "Split", inputs,
                                    ATTRIBUTES(attribute_int("axis", axis)), count);
    for (int i = 0; i < count; i++)
        patch_replace(patch, parts[i].value, outputs[i]);
}

static bool is_constant_part(const Node *node, Part *part, Arena *arena) {
    return (node_is(node, "Slice") || node_is(node, "Gather")) &&
           read_part(node->outputs[0], part, arena) && dim_is_constant(part->begin) &&
           dim_is_constant(part->end) && part->end.constant > part->begin.constant;
}

/* The parts of a shape are left to the rules for sizes. */
static void slices_to_split(Patch *patch, Node *node) {
    Part first;
    if (node->outputs[0]->contents || !is_constant_part(node, &first, patch->scratch) ||
        !dim_is(first.begin, 0))
        return;
    Part parts[MAX_PARTS];
    int found = 0;
    int seen = 0;
    for (const Use *use = first.whole->uses; use && seen < MAX_PARTS; use = use->next, seen++)
        found += use->node->graph == node->graph &&
                 is_constant_part(use->node, &parts[found], patch->scratch) &&
                 parts[found].whole == first.whole && parts[found].axis == first.axis &&
                 !dim_is(parts[found].begin, 0);
    qsort(parts, (size_t)found, sizeof *parts, compare_parts);
    Part cover[MAX_PARTS + 1] = {first};
    int count = 1;
    for (int i = 0; i < found && count < MAX_PARTS; i++)
        if (dim_equal(parts[i].begin, cover[count - 1].end))
            cover[count++] = parts[i];
    if (count > 1 && dim_equal(cover[count - 1].end, first.whole->type.shape.dims[first.axis]))
        replace_by_split(patch, first.whole, first.axis, cover, count);
}

/* Whether the value is one position of an axis of another, without that axis: a Gather of a
 * scalar, or a Squeeze of a part. */
static bool read_pick(const Patch *patch, Value *value, Part *pick) {
    Source source = source_of(value, patch->scratch);
    for (int depth = 0; depth < 2 && source_step(&source, patch->scratch); depth++) {
        ViewPlan plan;
        if (source.value->type.shape.rank == value->type.shape.rank + 1 &&
            view_plan(patch, source.view, false, &plan) && plan.count == 1 &&
            plan.steps[0].kind == STEP_GATHER) {
            *pick = (Part){value, source.value, plan.steps[0].axis, .begin = plan.steps[0].picked};
            return true;
        }
    }
    return false;
}

/* Stores a pick for each position of the axis; false if one is missing. */
static bool find_picks(const Patch *patch, Part first, Part *picks, int count) {
    int found = 0;
    int seen = 0;
    for (const Use *use = first.whole->uses; use && seen < MAX_PARTS; use = use->next, seen++) {
        for (int i = 0; i < use->node->output_count && use->node->graph == patch->builder.graph;
             i++) {
            Value *value = use->node->outputs[i];
            const Node *reader = value_only_reader(value);
            if (value->type.shape.rank == first.whole->type.shape.rank && node_is_reshaping(reader))
                value = reader->outputs[0];
            Part pick;
            if (type_is_ranked(&value->type) && read_pick(patch, value, &pick) &&
                pick.whole == first.whole && pick.axis == first.axis &&
                !picks[pick.begin.constant].value) {
                picks[pick.begin.constant] = pick;
                found++;
            }
        }
    }
    return found == count;
}

/* The picks side by side along `axis`, as a view of what they are picked from. */
static Source joined_picks(const Patch *patch, Part first, int count, int axis) {
    Shape shape = first.value->type.shape;
    Dim size = shape.dims[axis];
    shape.dims[axis] = dim_scale(size, count);
    IndexMap *view =
        index_map_create(patch->scratch, patch->optimizer->model->symbols, &shape, true);
    Access *access = index_map_add_access(view, 0, &first.whole->type.shape);
    for (int own = 0; own < shape.rank; own++) {
        Dim variable = index_map_variable(view, own);
        access->index[own + (own >= first.axis)] =
            own == axis ? dim_modulo(variable, size) : variable;
    }
    access->index[first.axis] = dim_floor_divide(index_map_variable(view, axis), size);
    return (Source){first.whole, .view = view};
}

/* Queries, keys and values that are picked from one Transpose become one Split of it. */
static void picks_to_split(Patch *patch, Node *node) {
    Part first;
    if ((!node_is(node, "Gather") && !node_is(node, "Squeeze")) ||
        !read_pick(patch, node->outputs[0], &first) || !dim_is(first.begin, 0))
        return;
    Dim count = first.whole->type.shape.dims[first.axis];
    Part picks[MAX_PARTS] = {0};
    if (!dim_is_constant(count) || count.constant > MAX_PARTS ||
        !find_picks(patch, first, picks, (int)count.constant))
        return;
    ViewPlan best = {0};
    Value *root = NULL;
    int best_axis = 0;
    int best_gain = -1;
    for (int axis = 0; axis < first.value->type.shape.rank; axis++) {
        if (dim_lowest(first.value->type.shape.dims[axis]) < 1 ||
            !dim_is_constant(first.value->type.shape.dims[axis]))
            continue;
        Source source = joined_picks(patch, first, (int)count.constant, axis);
        do {
            ViewPlan plan;
            if (view_plan(patch, source.view, false, &plan) &&
                plan.transposes <= source.transposes &&
                (!root || source.dying - plan.count > best_gain)) {
                best = plan;
                root = source.value;
                best_axis = axis;
                best_gain = source.dying - plan.count;
            }
        } while (source.dying < MAX_CHAIN && source_step(&source, patch->scratch) &&
                 !source.is_shared);
    }
    if (root)
        replace_by_split(patch, view_build(patch, &best, root), best_axis, picks,
                         (int)count.constant);
}

static bool read_growth(const Node *node, int64_t *amounts) {
    Padding padding;
    Error ignored;
    ignored.failed = false;
    if (!node_is(node, "Pad") || !node_inputs_are_ranked(node) ||
        !node_string_is(node, "mode", "constant") || !pad_amounts(node, &padding, &ignored))
        return false;
    int rank = node_input_shape(node, 0)->rank;
    for (int i = 0; i < 2 * rank; i++) {
        Dim amount = i < rank ? padding.before[i] : padding.after[i - rank];
        if (!dim_is_constant(amount) || amount.constant < 0)
            return false;
        amounts[i] += amount.constant;
    }
    return true;
}

static bool fills_with_zero(const Node *pad) {
    return !node_input(pad, 2) || (node_tensor(pad, 2) && tensor_is_zero(node_tensor(pad, 2)));
}

static void merge_pads(Patch *patch, Node *node) {
    int64_t amounts[2 * MAX_RANK] = {0};
    if (!read_growth(node, amounts))
        return;
    const Node *inner = node_input(node, 0)->producer;
    if (!read_growth(inner, amounts))
        return;
    if (node_input(node, 2) != node_input(inner, 2) &&
        !(fills_with_zero(node) && fills_with_zero(inner))) {
        patch_decline(patch, "the two fill with different values");
        return;
    }
    Value *pads = build_integers(&patch->builder, amounts, 2 * node_input_shape(node, 0)->rank);
    patch_replace(
        patch, node->outputs[0],
        build(&patch->builder, "Pad", VALUES(node_input(inner, 0), pads, node_input(node, 2))));
}

const Rule pieces_rules[] = {
    {"drop-empty-operands", "Removes the empty operands of a Concat", drop_empty_operands,
     RULE_ANY_COST, NULL},
    {"simplify-concat", "Merges nested Concats, and joins neighbouring parts of one value",
     simplify_concat, 0, NULL},
    {"slice-concat", "Joins only those operands of a Concat that a Slice takes", slice_concat, 0,
     NULL},
    {"slices-to-split", "Replaces Slices that cover an axis by one Split", slices_to_split, 0,
     NULL},
    {"picks-to-split", "Replaces Gathers or Squeezes of each position on an axis by one Split",
     picks_to_split, 0, NULL},
    {"merge-pads", "Merges two Pads that fill with the same value", merge_pads, 0, NULL},
    {0},
};
