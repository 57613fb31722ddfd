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

/* Of a position along an axis, the digits with place values in [low, high). */
typedef struct Part {
    Dim low, high;
} Part;

typedef struct Reached {
    unsigned axes;
    Part parts[MAX_RANK];
} Reached;

typedef struct Sweep {
    Lineage *lineage;
    Arena *scratch;
    Reached **reached; /* for each value, or NULL */
    AxisLinks path;
} Sweep;

static Part whole(Axis axis) {
    return (Part){dim_of(1), axis_size(axis)};
}

static void reach(Sweep *sweep, Axis axis, Part part) {
    Reached **reached = &sweep->reached[axis.value->id];
    if (!*reached)
        *reached = ARENA_NEW(sweep->scratch, Reached);
    Part *known = &(*reached)->parts[axis.number];
    bool differs = (*reached)->axes >> axis.number & 1 &&
                   !(dim_equal(known->low, part.low) && dim_equal(known->high, part.high));
    *known = differs ? whole(axis) : part;
    (*reached)->axes |= 1U << axis.number;
}

static bool divides(Dim divisor, Dim dim) {
    return dim_divide_exactly(dim, divisor, &(Dim){0});
}

/* What a part of a long axis is of the short one at `place` in it; false if nothing. */
static bool extract(Part *part, Dim place, Axis axis) {
    Dim end = dim_multiply(place, axis_size(axis));
    if (divides(part->high, place) || divides(end, part->low))
        return false;
    Part inner = whole(axis);
    if (divides(place, part->low))
        inner.low = dim_floor_divide(part->low, place);
    if (divides(place, part->high) && divides(part->high, end))
        inner.high = dim_floor_divide(part->high, place);
    *part = inner;
    return true;
}

/* Carries what has been reached of `near` to `far`, the link's other end. False if that is nothing.
 */
static bool cross(Sweep *sweep, const AxisLink *link, Axis near, Axis far, AxisChange widening) {
    const Reached *reached = near.value ? sweep->reached[near.value->id] : NULL;
    if (!reached || !(reached->axes >> near.number & 1))
        return false;
    if (!far.value)
        return true;
    Part part = reached->parts[near.number];
    if (dim_is(link->place, 0))
        part = link->change == AXIS_KEPT ? part : whole(far);
    else if (link->change == widening)
        part = (Part){dim_multiply(part.low, link->place), dim_multiply(part.high, link->place)};
    else if (!extract(&part, link->place, far))
        return false;
    reach(sweep, far, part);
    return true;
}

static Sweep sweep_start(Lineage *lineage, Axis axis) {
    Arena *scratch = arena_create(lineage->links.arena);
    int count = axis.value->graph->model->value_count;
    Sweep sweep = {lineage, scratch, .reached = ARENA_ARRAY(scratch, Reached *, count)};
    reach(&sweep, axis, whole(axis));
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
            if (cross(sweep, link, link->from, link->to, AXIS_MERGED))
                LIST_PUSH(sweep->lineage->links.arena, &sweep->path, *link);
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
            is_reached |= sweep.reached[node->outputs[i]->id] != NULL;
        const AxisLinks *links = is_reached ? lineage_links(lineage, node) : &(AxisLinks){0};
        for (int i = links->count - 1; i >= 0; i--) {
            const AxisLink *link = &links->items[i];
            if (cross(&sweep, link, link->to, link->from, AXIS_SPLIT))
                LIST_PUSH(sweep.scratch, &sweep.path, *link);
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
