/* A chain of views is one composed map, written back in its cheapest spelling. */
#include "graph/inference.h"
#include "index/view.h"
#include "optimize/sizes.h"
#include "optimize/view_plan.h"

/* Chains collapse as they are met, so few nodes of one are ever left. */
enum { MAX_CHAIN = 8 };

/* A Gather is as fast as an Expand where each index moves this many elements. */
enum { MIN_GATHERED_BLOCK = 256 };

/* Stores the value seen through one node, two nodes and so on, and returns how many. */
static int trace(Value *value, Source *sources, Arena *arena) {
    int count = 0;
    for (Source source = source_of(value, arena); count < MAX_CHAIN && source_step(&source, arena);)
        sources[count++] = source;
    return count;
}

/* As many nodes can be cheaper only if one of them now drops elements sooner. */
static bool may_gain(const Source *source, const ViewPlan *plan) {
    if (plan->transposes > source->transposes || plan->count > source->dying)
        return false;
    return plan->count < source->dying || plan->transposes < source->transposes ||
           (plan->count > 1 && (plan->steps[0].kind == STEP_SLICE ||
                                plan->steps[plan->count - 1].kind == STEP_EXPAND));
}

static bool gathers_blocks(const ViewPlan *plan) {
    const ViewStep *last = plan->count ? &plan->steps[plan->count - 1] : NULL;
    return last && last->kind == STEP_GATHER &&
           dim_nominal(shape_product(&last->shape, last->axis + 1, last->shape.rank)) >=
               MIN_GATHERED_BLOCK;
}

static void collapse(Patch *patch, Node *node, bool gathers_repeats) {
    if (node->output_count != 1 ||
        (!node_has_kind(node, OPERATOR_VIEW) && !node_is(node, "Gather")))
        return;
    Source sources[MAX_CHAIN];
    for (int i = trace(node->outputs[0], sources, patch->scratch) - 1; i >= 0; i--) {
        ViewPlan plan;
        bool may_gather = gathers_repeats ? sources[i].expands : sources[i].gathers;
        if ((gathers_repeats && !may_gather) ||
            !view_plan(patch, sources[i].view, may_gather, &plan) ||
            !may_gain(&sources[i], &plan) || (gathers_repeats && !gathers_blocks(&plan)))
            continue;
        patch_restart(patch);
        patch_replace(patch, node->outputs[0], view_build(patch, &plan, sources[i].value));
        if (patch_check(patch))
            return;
    }
}

static void collapse_views(Patch *patch, Node *node) {
    collapse(patch, node, false);
}

/* Our own kernels would rather read a repeat through strides. */
static void gather_repeats(Patch *patch, Node *node) {
    if (node_is(node, "Reshape") && node_is(node_input(node, 0)->producer, "Expand") &&
        !patch->optimizer->options->for_runtime)
        collapse(patch, node, true);
}

/* The outputs of a Split go together, since it stays while one is read. */
static void collapse_split(Patch *patch, Node *node) {
    if (!node_is(node, "Split") || node->output_count < 2)
        return;
    int steps = 0;
    for (int i = 0; i < node->output_count && steps <= 1; i++) {
        if (!node->outputs[i]->uses)
            continue;
        Source sources[MAX_CHAIN];
        ViewPlan plan;
        int count = trace(node->outputs[i], sources, patch->scratch);
        bool is_whole = count > 1 && view_is_identity(sources[1].view);
        if (!count || !view_plan(patch, sources[is_whole].view, false, &plan) ||
            (steps += plan.count) > 1) {
            patch_restart(patch);
            return;
        }
        patch_replace(patch, node->outputs[i], view_build(patch, &plan, sources[is_whole].value));
    }
}

static bool copies_a_size(const Node *reshape) {
    Contents target = value_contents(node_input(reshape, 1));
    bool copies = target.count < 0;
    for (int i = 0; i < target.count; i++)
        copies |= dim_is(target.items[i], 0) || dim_lowest(target.items[i]) == INT64_MIN;
    return copies && !node_int(reshape, "allowzero");
}

/* Whether the target names every size, and one may be 0. That must not copy from another input. */
static bool may_name_zero(const Node *reshape) {
    Contents target = value_contents(node_input(reshape, 1));
    bool may_be_zero = false;
    for (int i = 0; i < target.count; i++) {
        if (dim_is(target.items[i], -1))
            return false;
        may_be_zero |= dim_lowest(target.items[i]) <= 0;
    }
    return may_be_zero;
}

/* Needs no size to be known, as the last target names the result by itself. */
static void merge_reshapes(Patch *patch, Node *node) {
    const Node *first = node_is(node, "Reshape") ? node_input(node, 0)->producer : NULL;
    if (!node_is_reshaping(first) || copies_a_size(node))
        return;
    Values inputs = VALUES(node_input(first, 0), node_input(node, 1));
    Attributes literal =
        may_name_zero(node) ? ATTRIBUTES(attribute_int("allowzero", 1)) : NO_ATTRIBUTES;
    patch_replace_node(patch, node, build_like(&patch->builder, node, inputs, literal));
}

static void avoid_transpose(Patch *patch, Node *node) {
    const IndexMap *view =
        node_is(node, "Transpose") ? value_view(node->outputs[0], patch->scratch) : NULL;
    const Shape *shape = &node->outputs[0]->type.shape;
    if (view && view_is_reshape(view) &&
        reshape_is_constant(patch, node_input_shape(node, 0), shape))
        patch_replace(patch, node->outputs[0], patch_reshape(patch, node_input(node, 0), shape));
}

/* The element-wise reader with `small` in place of `value`, if that gives the same shape; else
 * NULL. */
static Value *read_unexpanded(Patch *patch, const Node *reader, const Value *value, Value *small) {
    if (!node_has_kind(reader, OPERATOR_ELEMENTWISE) || reader->graph != value->graph ||
        reader->output_count != 1 || !reader->is_inferred || !node_inputs_are_ranked(reader))
        return NULL;
    Value **inputs = ARENA_ARRAY(patch->scratch, Value *, reader->input_count);
    Shape shape = {0};
    for (int i = 0; i < reader->input_count; i++) {
        inputs[i] = node_input(reader, i) == value ? small : node_input(reader, i);
        if (inputs[i])
            shape_broadcast(&shape, &inputs[i]->type.shape, &shape);
    }
    if (!shape_equal(&shape, &reader->outputs[0]->type.shape))
        return NULL;
    return build_like(&patch->builder, reader, (Values){inputs, reader->input_count},
                      NO_ATTRIBUTES)[0];
}

/* What the node broadcasts to its result, or NULL. */
static Value *unexpanded(Patch *patch, const Node *node) {
    if (node_is(node, "ConstantOfShape")) {
        const Tensor *fill = node_value(node, "value").tensor;
        return fill ? build_constant(&patch->builder,
                                     tensor_wrap(builder_arena(&patch->builder), fill->element,
                                                 NULL, 0, fill->data))
                    : build_scalar(&patch->builder, ELEMENT_FLOAT, 0);
    }
    const IndexMap *view = value_view(node->outputs[0], patch->scratch);
    return view && view_is_broadcast(view) ? node_input(node, 0) : NULL;
}

static void leave_to_broadcasting(Patch *patch, Node *node) {
    Value *value = node->outputs[0];
    if (!node_is(node, "Expand") && !node_is(node, "Tile") && !node_is(node, "ConstantOfShape") &&
        !node_is_reshaping(node))
        return;
    LIST(Node *) readers = {0};
    VALUE_EACH_USE (use, value)
        if (node_has_kind(use->node, OPERATOR_ELEMENTWISE) &&
            (!readers.count || readers.items[readers.count - 1] != use->node))
            LIST_PUSH(patch->scratch, &readers, use->node);
    Value *small = readers.count ? unexpanded(patch, node) : NULL;
    if (!small)
        return;
    LIST_EACH (reader, &readers) {
        Value *result = read_unexpanded(patch, *reader, value, small);
        if (result)
            patch_replace(patch, (*reader)->outputs[0], result);
    }
}

const Rule views_rules[] = {
    {"collapse-views", "Writes a chain of views in the cheapest spelling of its composed map",
     collapse_views, 0, NULL},
    {"gather-repeats",
     "Repeats heads or rows by one Gather in place of Unsqueeze, Expand and Reshape",
     gather_repeats, 0, NULL},
    {"collapse-split", "Removes a Split that undoes a Concat, or of which one part is read",
     collapse_split, 0, NULL},
    {"merge-reshapes", "Keeps the last of two Reshapes whose sizes are not known", merge_reshapes,
     RULE_UNRANKED | RULE_REFINES, NULL},
    {"avoid-transpose", "Turns a Transpose that moves only axes of size 1 into a Reshape",
     avoid_transpose, RULE_ANY_COST, NULL},
    {"leave-to-broadcasting",
     "Removes an Expand, Unsqueeze or fill that its readers would broadcast anyway",
     leave_to_broadcasting, 0, NULL},
    {0},
};
