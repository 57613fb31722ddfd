/* Moves a Transpose or Reshape through the nodes around it to where it cancels. A stretch of nodes
 * that can work in the other form grows from the view, one node at a time, with a count of the
 * views that its border would gain and lose; the stretch at the lowest count is rebuilt as one
 * patch. */
#include "index/compose.h"
#include "index/view.h"
#include "ops/arithmetic_parts.h"
#include "optimize/relayout.h"
#include "optimize/sizes.h"
#include "optimize/view_plan.h"

#include <string.h>

/* A search ends after so many nodes that bring no gain, and at values with many readers. */
enum { PATIENCE = 40, MAX_STRETCH = 1024, MAX_READERS = 32 };

typedef struct Journey {
    Patch *patch;
    Relayout relayout;
    LIST(Node *) queue; /* the first `count` are the stretch, but for those that stay out */
    int count;
    Table places;     /* of each node met: its place in the queue plus 1, or -1 if it stays out */
    Table results;    /* the outputs of each rebuilt node */
    Table entries[2]; /* the new form of each value from outside: in full, and for broadcasting */
} Journey;

static bool is_inside(const Journey *journey, const Node *node) {
    intptr_t place = node ? (intptr_t)table_get_pointer(&journey->places, node) : 0;
    return place > 0 && place <= journey->count;
}

static bool takes_new_form(const Journey *journey, const Use *use) {
    return is_inside(journey, use->node) && relayout_moves_input(use->node, use_position(use));
}

/* Whether the node is a view that merges with the one on its journey. */
static bool is_alike(const Journey *journey, const Node *node) {
    return (journey->relayout.permutes ? node_is(node, "Transpose") : node_is_reshaping(node)) &&
           node->graph == journey->patch->builder.graph && node->is_inferred &&
           type_is_ranked(&node->outputs[0]->type) && type_is_ranked(&node_input(node, 0)->type);
}

/* Whether such a view leads from the value to its new form, or from that to the value. */
static bool cancels(const Journey *journey, const Node *view, const Value *value) {
    bool is_before = view == value->producer;
    Shape new;
    if (!relayout_moves_output(&journey->relayout, value) ||
        !relayout_shape(&journey->relayout, &value->type.shape, &new))
        return false;
    if (!journey->relayout.permutes)
        return shape_equal(&new,
                           is_before ? node_input_shape(view, 0) : &view->outputs[0]->type.shape);
    Relayout own;
    return relayout_of(view, is_before, &own) &&
           !memcmp(own.moved, journey->relayout.moved, (size_t) new.rank * sizeof(int));
}

/* Whether broadcasting reads a value in the new form as it is. */
static bool serves_as_it_is(const Journey *journey, const Value *value) {
    const Shape *old = &value->type.shape;
    Shape new;
    if (!relayout_shape(&journey->relayout, old, &new) || old->rank > new.rank)
        return false;
    for (int axis = 0; axis < old->rank; axis++) {
        int place = axis + new.rank - old->rank;
        if (!dim_equal(old->dims[axis], new.dims[place]) ||
            (journey->relayout.permutes && !dim_is(old->dims[axis], 1) &&
             journey->relayout.moved[place] != place))
            return false;
    }
    return true;
}

/* How many views the value would gain with the stretch as it is, or lose if negative. */
static int views_gained(const Journey *journey, const Value *value) {
    int inside = 0;
    int outside = 0;
    int cancelled = 0;
    int merged = 0;
    VALUE_EACH_USE (use, value) {
        if (inside + outside + cancelled + merged > MAX_READERS)
            return !value->constant;
        if (takes_new_form(journey, use))
            inside++;
        else if (!is_alike(journey, use->node) || use_position(use))
            outside++;
        else
            *(cancels(journey, use->node, value) ? &cancelled : &merged) += 1;
    }
    /* What a reduction leaves is often in order already; the patch will tell. */
    if (is_inside(journey, value->producer))
        return relayout_moves_output(&journey->relayout, value) ? (outside > 0) - cancelled : 0;
    if (!inside || value->constant)
        return 0;
    if (!is_alike(journey, value->producer))
        return !serves_as_it_is(journey, value);
    return (outside + cancelled + merged > 0) - cancels(journey, value->producer, value);
}

static int views_gained_around(const Journey *journey, const Node *node) {
    int gained = 0;
    for (int i = 0; i < node->output_count; i++)
        gained += views_gained(journey, node->outputs[i]);
    for (int i = 0; i < node->input_count; i++) {
        bool is_new = relayout_moves_input(node, i);
        for (int j = 0; j < i && is_new; j++)
            is_new = node_input(node, j) != node_input(node, i);
        gained += is_new ? views_gained(journey, node_input(node, i)) : 0;
    }
    return gained;
}

static void set_place(Journey *journey, const Node *node, intptr_t place) {
    *table_pointer_slot(&journey->places, node) =
        (void *)place; // NOLINT(performance-no-int-to-ptr)
}

static void meet(Journey *journey, Node *node) {
    if (!node || node->graph != journey->patch->builder.graph || !node->op ||
        node->input_count > MAX_READERS || table_get_pointer(&journey->places, node))
        return;
    intptr_t place = -1;
    if (relayout_accepts(&journey->relayout, node)) {
        LIST_PUSH(journey->patch->scratch, &journey->queue, node);
        place = journey->queue.count;
    }
    set_place(journey, node, place);
}

static void meet_neighbours(Journey *journey, const Value *value) {
    if (value->constant || !relayout_moves_output(&journey->relayout, value))
        return;
    if (value->producer && value->producer->output_count <= MAX_READERS)
        meet(journey, value->producer);
    int seen = 0;
    for (const Use *use = value->uses; use && seen < MAX_READERS; use = use->next, seen++)
        if (use->node->op && relayout_moves_input(use->node, use_position(use)))
            meet(journey, use->node);
}

static bool feeds_stretch(const Journey *journey, const Node *view) {
    VALUE_EACH_USE (use, view->outputs[0])
        if (is_inside(journey, use->node))
            return true;
    return false;
}

/* Whether a view leads from the node to the stretch or back. The view could not cancel at both
 * ends. */
static bool is_a_view_away(const Journey *journey, const Node *node) {
    for (int i = 0; i < node->input_count; i++) {
        const Node *view = node_input(node, i) ? node_input(node, i)->producer : NULL;
        if (is_alike(journey, view) && is_inside(journey, node_input(view, 0)->producer))
            return true;
    }
    const Node *view = value_only_reader(node->outputs[0]);
    return is_alike(journey, view) && feeds_stretch(journey, view);
}

/* Leaves in `count` the best stretch, or 0 if none loses a view. */
static void search(Journey *journey, const Value *start) {
    int gained = 0;
    int least = 0;
    int best = 0;
    meet_neighbours(journey, start);
    while (journey->count < journey->queue.count && journey->count < best + PATIENCE &&
           journey->count < MAX_STRETCH) {
        const Node *node = journey->queue.items[journey->count];
        if (is_a_view_away(journey, node)) {
            set_place(journey, node, -1);
            journey->count++;
            continue;
        }
        gained -= views_gained_around(journey, node);
        journey->count++;
        gained += views_gained_around(journey, node);
        if (gained < least) {
            least = gained;
            best = journey->count;
        }
        for (int i = 0; i < node->output_count; i++)
            meet_neighbours(journey, node->outputs[i]);
        for (int i = 0; i < node->input_count; i++)
            if (relayout_moves_input(node, i))
                meet_neighbours(journey, node_input(node, i));
    }
    journey->count = best;
}

static Value *build_view(Patch *patch, const IndexMap *view, Value *input) {
    ViewPlan plan;
    if (patch->builder.error->failed || !view || !view_plan(patch, view, false, &plan))
        return builder_fail(&patch->builder, "a view on the way has no spelling");
    return view_build(patch, &plan, input);
}

/* A constant loses its leading axes of size 1, as a bias is expected to. */
static const IndexMap *without_leading_units(const IndexMap *view) {
    Shape shape = index_map_output_shape(view);
    Shape shorter = {0};
    for (int axis = 0; axis < shape.rank; axis++)
        if (shorter.rank || !dim_is(shape.dims[axis], 1))
            shape_append(&shorter, shape.dims[axis]);
    return index_map_view_of(index_map_reshape(view->arena, view->symbols, &shape, &shorter), view);
}

static Value *build_entry(Journey *journey, Value *value, bool may_broadcast) {
    Patch *patch = journey->patch;
    Source source = {value, .view = relayout_view(&journey->relayout, value, patch->scratch)};
    if (value->constant && may_broadcast && !serves_as_it_is(journey, value))
        return build_view(patch, without_leading_units(source.view), value);
    if (!value->constant && is_alike(journey, value->producer) &&
        !is_inside(journey, node_input(value->producer, 0)->producer) &&
        source_step(&source, patch->scratch))
        return build_view(patch, source.view, source.value);
    return may_broadcast && serves_as_it_is(journey, value) ? value
                                                            : build_view(patch, source.view, value);
}

static Value *entry(Journey *journey, Value *value, bool may_broadcast) {
    void **slot = table_pointer_slot(&journey->entries[may_broadcast], value);
    if (!*slot)
        *slot = build_entry(journey, value, may_broadcast);
    return *slot;
}

static Value *build_back(Journey *journey, Value *value);

/* Whether another operand of the node will supply the full rank. */
static bool may_broadcast(const Journey *journey, const Node *node, int input) {
    if (!node_has_kind(node, OPERATOR_ELEMENTWISE))
        return input == 2 && node_is(node, "Gemm");
    for (int i = 0; i < node->input_count; i++)
        if (i != input && relayout_moves_input(node, i) && !node_input(node, i)->constant &&
            value_rank(node_input(node, i)) == journey->relayout.old.rank &&
            value_rank(node_input(node, input)) <
                journey->relayout.old.rank + (node_input(node, input)->constant != NULL))
            return true;
    return false;
}

/* What the rebuilt producer gives in place of a value of the stretch. */
static Value *rebuilt(Journey *journey, const Value *value);

static Value *build_input(Journey *journey, const Node *node, int input) {
    Value *value = node_input(node, input);
    if (!value)
        return NULL;
    bool is_moved =
        is_inside(journey, value->producer) && relayout_moves_output(&journey->relayout, value);
    if (is_moved && relayout_moves_input(node, input))
        return rebuilt(journey, value);
    if (!is_inside(journey, value->producer))
        return relayout_moves_input(node, input)
                   ? entry(journey, value, may_broadcast(journey, node, input))
                   : value;
    Value *old_form = build_back(journey, value);
    return relayout_moves_input(node, input) && !journey->patch->builder.error->failed
               ? build_view(journey->patch,
                            relayout_view(&journey->relayout, value, journey->patch->scratch),
                            old_form)
               : old_form;
}

/* In an adapted model, a name says how to compare the value with the original's. */
static void name_new_form(const Journey *journey, const Value *old, Value *value) {
    const Relayout *relayout = &journey->relayout;
    Arena *arena = builder_arena(&journey->patch->builder);
    if (!journey->patch->optimizer->options->target || !old->name || value->name ||
        value->id < journey->patch->first_value || !relayout_moves_output(relayout, old))
        return;
    Order back = {.rank = relayout->old.rank};
    for (int axis = 0; axis < back.rank; axis++)
        back.axes[axis] = (int8_t)relayout->moved[axis];
    if (!relayout->permutes)
        value->name = order_reshaped_name(old->name, value_rank(old), arena);
    else if (value_rank(old) == back.rank && value_rank(value) == back.rank)
        value->name = order_name(order_inverse(back), old->name, arena);
}

static Value *rebuilt(Journey *journey, const Value *value) {
    const Node *node = value->producer;
    if (!table_get_pointer(&journey->results, node)) {
        Value **inputs = ARENA_ARRAY(journey->patch->scratch, Value *, node->input_count);
        for (int i = 0; i < node->input_count; i++)
            inputs[i] = build_input(journey, node, i);
        Value **outputs =
            relayout_build(&journey->patch->builder, &journey->relayout, node, inputs);
        for (int i = 0; i < node->output_count; i++)
            name_new_form(journey, node->outputs[i], outputs[i]);
        *table_pointer_slot(&journey->results, node) = (void *)outputs;
    }
    return ((Value **)table_get_pointer(&journey->results, node))[value->port];
}

/* NULL once the patch has failed. */
static const IndexMap *view_back(Journey *journey, const Value *value) {
    const Value *result = rebuilt(journey, value);
    if (journey->patch->builder.error->failed)
        return NULL;
    return relayout_view_back(&journey->relayout, value, result, journey->patch->scratch);
}

static Value *build_back(Journey *journey, Value *value) {
    const IndexMap *view = view_back(journey, value);
    return build_view(journey->patch, view, rebuilt(journey, value));
}

static void replace_for_outside(Journey *journey, Value *value) {
    Patch *patch = journey->patch;
    bool needs_old_form = false;
    VALUE_EACH_USE (use, value) {
        if (is_inside(journey, use->node))
            continue;
        Value *viewed =
            is_alike(journey, use->node) && !use_position(use) && !feeds_stretch(journey, use->node)
                ? use->node->outputs[0]
                : NULL;
        const IndexMap *view = viewed ? value_view(viewed, patch->scratch) : NULL;
        const IndexMap *back = view ? view_back(journey, value) : NULL;
        if (back)
            patch_replace(
                patch, viewed,
                build_view(patch, index_map_view_of(view, back), rebuilt(journey, value)));
        needs_old_form |= !back;
    }
    if (needs_old_form)
        patch_replace(patch, value, build_back(journey, value));
}

static void move_view(Patch *patch, Node *node, bool is_forward) {
    if (!node_is(node, "Transpose") && !node_is_reshaping(node))
        return;
    Table empty = {.arena = patch->scratch};
    Journey journey = {patch, .places = empty, .results = empty, .entries = {empty, empty}};
    if (!relayout_of(node, is_forward, &journey.relayout))
        return;
    search(&journey, is_forward ? node->outputs[0] : node_input(node, 0));
    for (int i = 0; i < journey.count; i++) {
        const Node *member = journey.queue.items[i];
        for (int port = 0; port < member->output_count && is_inside(&journey, member); port++)
            replace_for_outside(&journey, member->outputs[port]);
    }
}

static void move_forward(Patch *patch, Node *node) {
    move_view(patch, node, true);
}

static void move_backward(Patch *patch, Node *node) {
    move_view(patch, node, false);
}

const Rule journey_rules[] = {
    {"sink-views", "Moves a Transpose or Reshape past its readers to where it cancels",
     move_forward, RULE_MOVES_VIEWS, NULL},
    {"lift-views", "Moves a Transpose or Reshape above its producers to where it cancels",
     move_backward, RULE_MOVES_VIEWS, NULL},
    {0},
};
