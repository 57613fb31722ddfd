/* Layers that take each row alone, as a dense layer and its bias do, are blind to the order of the
 * rows. So a Transpose of whole rows on one side of them can join the Transpose on the other, even
 * with Reshapes in between, as where windows are put back after attention's last projection. */
#include "index/compose.h"
#include "ops/layout_call.h"
#include "ops/operands.h"
#include "optimize/relayout.h"
#include "optimize/sizes.h"
#include "optimize/view_plan.h"

enum { MAX_LAYERS = 8, MAX_RESHAPES = 4 };

/* Two Transposes, and the layers between them from the last to the first. */
typedef struct Passage {
    Node *early, *late;
    Node *layers[MAX_LAYERS];
    int count;
    int node_count; /* with the Transposes and Reshapes */
} Passage;

static Dim width_of(const Value *value) {
    return value->type.shape.dims[value_rank(value) - 1];
}

static Shape with_width(const Value *value, Dim width) {
    Shape shape = value->type.shape;
    shape.dims[shape.rank - 1] = width;
    return shape;
}

/* The node that makes the value for one reader alone, seen through Reshapes; else NULL. */
static Node *made_before_reshapes(const Value *value, Passage *passage) {
    for (int passed = 0; passed <= MAX_RESHAPES; passed++) {
        Node *node = value->producer;
        if (!node || !node->op || !node->is_inferred || node->output_count != 1 ||
            !value_only_reader(value) || !type_is_ranked(&value->type) ||
            !node_inputs_are_ranked(node))
            return NULL;
        passage->node_count++;
        if (!node_is_reshaping(node))
            return value_rank(value) ? node : NULL;
        value = node_input(node, 0);
    }
    return NULL;
}

/* From the value's shape to that of `rows`, with the same last axis. */
static Relayout regrouping(const Value *value, const Value *rows) {
    Relayout relayout = {value->type.shape, with_width(rows, width_of(value)), .permutes = false};
    for (int axis = 0; axis < value_rank(value); axis++)
        relayout.moved[axis] = axis + 1 < value_rank(value) ? -1 : value_rank(rows) - 1;
    return relayout;
}

/* Which input of a layer holds its rows; -1 if the node is no such layer. */
static int rows_input(const Node *node) {
    int found = -1;
    for (int i = 0; i < node->input_count; i++) {
        if (!relayout_moves_input(node, i) || value_rank(node_input(node, i)) <= 1)
            continue;
        if (found >= 0)
            return -1;
        found = i;
    }
    if (found < 0 || value_rank(node->outputs[0]) != value_rank(node_input(node, found)))
        return -1;
    Relayout same = regrouping(node_input(node, found), node_input(node, found));
    return relayout_accepts(&same, node) ? found : -1;
}

static Value *rows_of(const Node *layer) {
    return node_input(layer, rows_input(layer));
}

static bool find_passage(Node *late, Passage *passage) {
    *passage = (Passage){.late = late, .node_count = 1};
    const Value *value = node_input(late, 0);
    for (Node *node; (node = made_before_reshapes(value, passage)); value = rows_of(node)) {
        if (node_is(node, "Transpose")) {
            passage->early = node;
            return passage->count > 0;
        }
        if (passage->count == MAX_LAYERS || rows_input(node) < 0 ||
            (passage->count && !dim_equal(width_of(node->outputs[0]), width_of(value))))
            return false;
        passage->layers[passage->count++] = node;
    }
    return false;
}

static bool moves_whole_rows(const Node *transpose, Dim width) {
    Order order = transpose_order(transpose);
    return order.rank > 1 && order.axes[order.rank - 1] == order.rank - 1 &&
           dim_equal(width_of(transpose->outputs[0]), width);
}

/* The Transpose as it would be on an input of this shape. */
static IndexMap *transposing(Patch *patch, const Node *transpose, const Shape *input) {
    Order order = transpose_order(transpose);
    int permutation[MAX_RANK];
    for (int axis = 0; axis < order.rank; axis++)
        permutation[axis] = (uint8_t)order.axes[axis];
    return index_map_permutation(patch->scratch, patch->optimizer->model->symbols, input,
                                 permutation);
}

/* Both Transposes as one, on inputs of the given shapes. Engines limit a Transpose's rank, so it
 * may not grow. */
static Value *build_joined(Patch *patch, const Passage *passage, const Shape *early,
                           const Shape *late, Value *input) {
    Shape between = order_shape(transpose_order(passage->early), early);
    const IndexMap *view = index_map_view_of(
        index_map_reshape(patch->scratch, patch->optimizer->model->symbols, &between, late),
        transposing(patch, passage->early, early));
    view = view ? index_map_view_of(transposing(patch, passage->late, late), view) : NULL;
    ViewPlan plan;
    if (patch->builder.error->failed || !view || !view_plan(patch, view, false, &plan))
        return builder_fail(&patch->builder, "the two Transposes have no spelling as one");
    for (const ViewStep *step = plan.steps; step < plan.steps + plan.count; step++)
        if (step->kind == STEP_TRANSPOSE && step->shape.rank > early->rank &&
            step->shape.rank > late->rank)
            return builder_fail(&patch->builder, "one Transpose would need %d axes",
                                step->shape.rank);
    return view_build(patch, &plan, input);
}

static Value *build_layers(Patch *patch, const Passage *passage, Value *rows) {
    for (int k = passage->count - 1; k >= 0 && !patch->builder.error->failed; k--) {
        const Node *layer = passage->layers[k];
        Value **inputs = ARENA_ARRAY(patch->scratch, Value *, layer->input_count);
        for (int i = 0; i < layer->input_count; i++)
            inputs[i] = i == rows_input(layer) ? rows : node_input(layer, i);
        Relayout relayout = regrouping(rows_of(layer), rows);
        rows = relayout_build(&patch->builder, &relayout, layer, inputs)[0];
    }
    return rows;
}

/* Costs cannot tell a Transpose from the Reshape that takes its place, so this counts nodes. Our
 * own kernels read through both Transposes anyway. */
static void join_transposes(Patch *patch, Node *node) {
    Passage passage;
    if (!node_is(node, "Transpose") || patch->optimizer->options->for_runtime ||
        !find_passage(node, &passage))
        return;
    Value *early = node_input(passage.early, 0);
    Value *late = node_input(node, 0);
    Dim width_before = width_of(rows_of(passage.layers[passage.count - 1]));
    Dim width_after = width_of(passage.layers[0]->outputs[0]);
    Value *result = NULL;
    if (moves_whole_rows(node, width_after)) {
        Shape shape = with_width(late, width_before);
        result = build_layers(patch, &passage,
                              build_joined(patch, &passage, &early->type.shape, &shape, early));
    } else if (moves_whole_rows(passage.early, width_before)) {
        Shape shape = with_width(early, width_after);
        result = build_joined(patch, &passage, &shape, &late->type.shape,
                              build_layers(patch, &passage, early));
    }
    if (patch->builder.created.count > passage.node_count)
        patch_decline(patch, "the result would have more nodes");
    else if (result)
        patch_replace(patch, node->outputs[0], result);
}

const Rule rows_rules[] = {
    {"join-transposes", "Makes one of the Transposes before and after a dense layer",
     join_transposes, RULE_MOVES_VIEWS | RULE_ANY_COST, NULL},
    {0},
};
