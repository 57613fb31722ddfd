#include "graph/lineage.h"

#include "graph/copy.h"
#include "graph/inference.h"

/* Each costs a few inferences of the node, which may have thousands of inputs. */
enum { MOST_SUSPECTS = 16 };

const AxisLinks *lineage_links(Lineage *lineage, const Node *node) {
    Arena *arena = lineage->links.arena;
    void **slot = table_pointer_slot(&lineage->links, node);
    if (!*slot) {
        AxisLinks links = node_axis_links(node, arena);
        *slot = ARENA_COPY(arena, AxisLinks, &links, 1);
    }
    return *slot;
}

typedef struct Sweep {
    Lineage *lineage;
    Arena *scratch;
    uint16_t *reached; /* for each value, a bit for each axis */
    AxisLinks path;
} Sweep;

static void reach(Sweep *sweep, Axis axis) {
    if (axis.value)
        sweep->reached[axis.value->id] |= 1U << axis.number;
}

static bool has_reached(const Sweep *sweep, Axis axis) {
    return axis.value && sweep->reached[axis.value->id] >> axis.number & 1;
}

static Sweep sweep_start(Lineage *lineage, Axis axis) {
    Arena *scratch = arena_create(lineage->links.arena);
    Sweep sweep = {lineage, scratch,
                   .reached =
                       ARENA_ARRAY(scratch, uint16_t, axis.value->graph->model->value_count)};
    reach(&sweep, axis);
    return sweep;
}

static void sweep_forward(Sweep *sweep, const Graph *graph) {
    GRAPH_EACH_NODE (node, graph) {
        for (int i = 0; node_subgraph(node, i); i++)
            sweep_forward(sweep, node_subgraph(node, i));
        bool is_reached = false;
        for (int i = 0; i < node->input_count; i++)
            is_reached |= node_input(node, i) && sweep->reached[node_input(node, i)->id];
        if (!is_reached)
            continue;
        const AxisLinks *links = lineage_links(sweep->lineage, node);
        LIST_EACH (link, links)
            if (has_reached(sweep, link->from)) {
                reach(sweep, link->to);
                LIST_PUSH(sweep->lineage->links.arena, &sweep->path, *link);
            }
    }
}

AxisLinks lineage_after(Lineage *lineage, Axis axis) {
    Sweep sweep = sweep_start(lineage, axis);
    sweep_forward(&sweep, axis.value->graph);
    arena_destroy(sweep.scratch);
    return sweep.path;
}

AxisLinks lineage_before(Lineage *lineage, Axis axis) {
    Sweep sweep = sweep_start(lineage, axis);
    for (const Node *node = axis.value->producer; node; node = node->previous) {
        bool is_reached = false;
        for (int i = 0; i < node->output_count; i++)
            is_reached |= sweep.reached[node->outputs[i]->id];
        const AxisLinks *links = is_reached ? lineage_links(lineage, node) : &(AxisLinks){0};
        for (int i = links->count - 1; i >= 0; i--)
            if (has_reached(&sweep, links->items[i].to)) {
                reach(&sweep, links->items[i].from);
                LIST_PUSH(sweep.scratch, &sweep.path, links->items[i]);
            }
    }
    AxisLinks path = {0};
    while (sweep.path.count)
        LIST_PUSH(lineage->links.arena, &path, sweep.path.items[--sweep.path.count]);
    arena_destroy(sweep.scratch);
    return path;
}

/* An input is at fault if the node would accept it with unknown sizes. Its sizes are then put back
 * one by one, and those that cannot be are the ones that clash. */
AxisList node_clashing_axes(const Node *node, Arena *arena) {
    AxisList axes = {0};
    Symbols *symbols = node->graph->model->symbols;
    Aside aside = node_copy_aside(node, symbols, arena);
    for (int i = 0, suspects = 0; i < aside.reads.count && suspects < MOST_SUSPECTS; i++) {
        const Value *read = aside.reads.items[i];
        if (read->constant || read->contents || !type_is_ranked(&read->type))
            continue;
        suspects++;
        Shape *shape = &aside.graph->inputs.items[i]->type.shape;
        *shape = shape_fresh(symbols, shape->rank);
        bool is_at_fault = node_infer(aside.node, &(Error){0});
        for (int axis = 0; is_at_fault && axis < shape->rank; axis++) {
            Dim unknown = shape->dims[axis];
            shape->dims[axis] = read->type.shape.dims[axis];
            if (node_infer(aside.node, &(Error){0}))
                continue;
            shape->dims[axis] = unknown;
            LIST_PUSH(arena, &axes, (Axis){read, axis});
        }
        *shape = read->type.shape;
    }
    return axes;
}
