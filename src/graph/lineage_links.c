/* The links of one node. */
#include "graph/lineage.h"

#include "graph/copy.h"
#include "graph/inference.h"
#include "index/linear.h"
#include "index/view.h"

typedef struct Linker {
    const Node *node;
    Arena *arena, *scratch;
    AxisLinks links;
    bool reads_whole;
    Table seen;  /* of both ends of a link */
    Table fates; /* from an input to a Fate for each axis */
} Linker;

typedef struct Fate {
    bool goes_on, is_probed;
    bool is_read_whole; /* says its map */
    AxisChange end;     /* if it does not go on */
} Fate;

static Fate *fate_of(Linker *linker, Axis axis) {
    void **slot = table_pointer_slot(&linker->fates, axis.value);
    if (!*slot)
        *slot = ARENA_ARRAY(linker->scratch, Fate, MAX_RANK);
    return (Fate *)*slot + axis.number;
}

/* Returns the link for more to be said of it, or NULL if the two axes have one already. */
static AxisLink *add_link(Linker *linker, Axis from, Axis to, AxisChange change) {
    int key[] = {from.value->id, from.number, to.value ? to.value->id : -1, to.number};
    void **slot = table_slot(&linker->seen, key, sizeof key);
    if (*slot)
        return NULL;
    *slot = linker;
    fate_of(linker, from)->goes_on |= to.value != NULL;
    LIST_PUSH(linker->arena, &linker->links, (AxisLink){linker->node, from, to, .change = change});
    return &linker->links.items[linker->links.count - 1];
}

static AxisChange ending(const IndexMap *map, const Access *access, uint64_t loops) {
    if (!loops)
        return AXIS_DROPPED;
    if (loops & index_map_loops_of_kind(map, LOOP_DATA))
        return AXIS_LOOKED_UP;
    if (loops & index_map_loops_of_kind(map, LOOP_WHOLE))
        return AXIS_LOST;
    LIST_EACH (other, &map->accesses)
        if ((*other)->input != access->input && access_loops(*other) & loops)
            return AXIS_CONTRACTED;
    return AXIS_REDUCED;
}

/* What happens between an axis of an access and `loop`, an axis of the output that it follows. */
static AxisChange change_along(const Node *node, const IndexMap *map, const Access *access,
                               int axis, int loop, int64_t *stride) {
    Linear linear;
    bool is_linear = index_linear_form(access->index[axis], &linear);
    uint64_t loops = dim_loops(access->index[axis]);
    if (is_linear && dim_is_constant(linear.steps[loop]))
        *stride = linear.steps[loop].constant;
    if (loops >> map->rank)
        return is_linear && node->op->kind == OPERATOR_REDUCTION ? AXIS_WINDOWED : AXIS_MIXED;

    bool splits = loops != UINT64_C(1) << loop;
    bool merges = false;
    for (int other = 0; other < access->shape.rank; other++)
        merges |= other != axis && dim_loops(access->index[other]) >> loop & 1;
    if (merges || splits) {
        *stride = 0;
        return !splits ? AXIS_MERGED : merges ? AXIS_REGROUPED : AXIS_SPLIT;
    }
    Dim before = access->shape.dims[axis];
    Dim after = map->loops.items[loop].extent;
    bool is_identity = *stride == 1 && dim_is(linear.offset, 0);
    /* A broadcast of one symbol against another reads position % size. */
    if (dim_equal(access->index[axis],
                  index_broadcast(index_map_variable(map, loop), after, before)) &&
        (node->op->kind == OPERATOR_ELEMENTWISE || dim_same(before, after) ||
         dim_node(after).kind == DIM_BROADCAST))
        return AXIS_KEPT;
    if (!is_linear)
        return AXIS_RESAMPLED;
    if (is_identity && !map->is_view && dim_compare_equal(before, after) != TRUTH_NO)
        return AXIS_KEPT;
    return *stride == 1 && dim_at_most(before, after) ? AXIS_EXTENDED : AXIS_SLICED;
}

/* The product of the sizes that come after the short axis within the long one. */
static Dim place_in_reshape(const IndexMap *map, const Access *access, const AxisLink *link) {
    Dim place = dim_of(1);
    if (link->change == AXIS_MERGED) {
        for (int axis = link->from.number + 1; axis < access->shape.rank; axis++)
            if (dim_loops(access->index[axis]) >> link->to.number & 1)
                place = dim_multiply(place, access->shape.dims[axis]);
    } else {
        for (int loop = link->to.number + 1; loop < map->rank; loop++)
            if (dim_loops(access->index[link->from.number]) >> loop & 1)
                place = dim_multiply(place, map->loops.items[loop].extent);
    }
    return place;
}

static void link_by_map(Linker *linker, const IndexMap *map, const Value *output) {
    LIST_EACH (each, &map->accesses) {
        const Access *access = *each;
        for (int axis = 0; access->input != INPUT_ZERO && axis < access->shape.rank; axis++) {
            Axis from = {node_input(linker->node, access->input), axis};
            uint64_t loops = dim_loops(access->index[axis]);
            if (!(loops & index_map_loops_of_kind(map, LOOP_PARALLEL))) {
                Fate *fate = fate_of(linker, from);
                fate->end = ending(map, access, loops);
                linker->reads_whole |= fate->is_read_whole = fate->end == AXIS_LOST;
            }
            for (int loop = 0; loop < map->rank; loop++) {
                if (!(loops >> loop & 1))
                    continue;
                int64_t stride = 0;
                AxisChange change = change_along(linker->node, map, access, axis, loop, &stride);
                AxisLink *link = add_link(linker, from, (Axis){output, loop}, change);
                if (link && (change == AXIS_MERGED || change == AXIS_SPLIT) &&
                    view_sole_access(map) && view_is_reshape(map))
                    link->place = place_in_reshape(map, access, link);
                else if (link)
                    link->stride = stride;
            }
        }
    }
}

/* A path of several changes is told by the one that it has apart from keeping, or else as mixed. */
static void link_through(Linker *linker, Axis from, Axis start, const AxisLinks *path,
                         Value *const *results) {
    Arena *arena = arena_create(linker->scratch);
    AxisChange(*changes)[MAX_RANK] =
        arena_allocate(arena, start.value->graph->model->value_count, sizeof *changes);
    uint16_t *reached = ARENA_ARRAY(arena, uint16_t, start.value->graph->model->value_count);
    reached[start.value->id] = 1U << start.number;
    LIST_EACH (link, path) {
        if (!link->to.value) {
            Fate *fate = fate_of(linker, from);
            fate->end = fate->end && link->change == AXIS_MEASURED ? fate->end : link->change;
            continue;
        }
        AxisChange *change = &changes[link->to.value->id][link->to.number];
        AxisChange parts[] = {changes[link->from.value->id][link->from.number], link->change};
        for (int i = 0; i < COUNT_OF(parts); i++)
            if (parts[i] != AXIS_KEPT)
                *change = *change == AXIS_KEPT || *change == parts[i] ? parts[i] : AXIS_MIXED;
        reached[link->to.value->id] |= 1U << link->to.number;
    }
    bool is_mixed = fate_of(linker, from)->is_read_whole;
    for (int i = 0; i < linker->node->output_count; i++)
        for (int axis = 0; axis < linker->node->outputs[i]->type.shape.rank; axis++)
            if (reached[results[i]->id] >> axis & 1)
                add_link(linker, from, (Axis){linker->node->outputs[i], axis},
                         is_mixed ? AXIS_MIXED : changes[results[i]->id][axis]);
    arena_destroy(arena);
}

static void link_by_expansion(Linker *linker) {
    Aside aside =
        node_copy_aside(linker->node, linker->node->graph->model->symbols, linker->scratch);
    Builder builder = {.graph = aside.graph, .error = &(Error){0}};
    Value **results = build_expansion(&builder, aside.node);
    node_remove(aside.node);
    Lineage lineage = {.links.arena = linker->scratch};
    for (int i = 0; i < aside.reads.count && !builder.error->failed; i++)
        for (int axis = 0; axis < aside.reads.items[i]->type.shape.rank; axis++) {
            Axis start = {aside.graph->inputs.items[i], axis};
            AxisLinks path = lineage_after(&lineage, start);
            link_through(linker, (Axis){aside.reads.items[i], axis}, start, &path, results);
        }
}

static bool is_data(const Value *value) {
    return !value->constant && !value->contents && type_is_ranked(&value->type);
}

/* Makes an axis one longer, in each input that has it in the same place, and links it to the axes
 * that grow with it. */
static void probe(Linker *linker, const Aside *aside, Axis probed) {
    const Node *node = linker->node;
    Dim size = axis_size(probed);
    Dim longer = dim_offset(size, 1);
    AxisList grown = {0};
    for (int i = 0; i < aside->reads.count; i++) {
        Axis axis = {aside->reads.items[i], probed.number};
        Shape *shape = &aside->graph->inputs.items[i]->type.shape;
        *shape = axis.value->type.shape;
        if (is_data(axis.value) && shape->rank == probed.value->type.shape.rank &&
            dim_equal(axis_size(axis), size)) {
            shape->dims[axis.number] = longer;
            fate_of(linker, axis)->is_probed = true;
            LIST_PUSH(linker->scratch, &grown, axis);
        }
    }
    if (!node_infer(aside->node, &(Error){0}))
        return;
    for (int i = 0; i < node->output_count; i++) {
        const Shape *before = &node->outputs[i]->type.shape;
        const Shape *after = &aside->node->outputs[i]->type.shape;
        for (int axis = 0; before->rank == after->rank && axis < before->rank; axis++)
            if (dim_equal(before->dims[axis], size) && dim_equal(after->dims[axis], longer))
                LIST_EACH (from, &grown)
                    add_link(linker, *from, (Axis){node->outputs[i], axis},
                             dim_is(size, 1) ? AXIS_KEPT : AXIS_MIXED);
    }
}

/* A view to a fixed shape cannot be probed, but where it starts with an axis of size 1 on both
 * sides, the two are one. */
static bool keeps_leading_one(const Node *node, Axis axis) {
    const Shape *result = &node->outputs[0]->type.shape;
    return node->op->kind == OPERATOR_VIEW && axis.value == node_input(node, 0) && !axis.number &&
           dim_is(axis_size(axis), 1) && result->rank > 0 && dim_is(result->dims[0], 1);
}

/* No index follows an axis of size 1 or one that is read whole, so the shape rule is asked. */
static void settle(Linker *linker, Aside *aside, Axis axis, AxisChange unread) {
    const Node *node = linker->node;
    Fate *fate = fate_of(linker, axis);
    AxisChange end = fate->end ? fate->end : unread;
    bool is_open = end == AXIS_LOST || (end == AXIS_DROPPED && dim_is(axis_size(axis), 1));
    if (!fate->goes_on && !fate->is_probed && is_open && is_data(axis.value) && node->op &&
        !node_subgraph(node, 0)) {
        if (!aside->node)
            *aside = node_copy_aside(node, node->graph->model->symbols, linker->scratch);
        probe(linker, aside, axis);
    }
    if (!fate->goes_on && node->op && keeps_leading_one(node, axis))
        add_link(linker, axis, (Axis){node->outputs[0], 0}, AXIS_KEPT);
    if (!fate->goes_on)
        add_link(linker, axis, (Axis){0}, end);
}

AxisLinks node_axis_links(const Node *node, Arena *arena) {
    if (node->op && !node->is_inferred)
        return (AxisLinks){0};
    Arena *scratch = arena_create(arena);
    Linker linker = {node, arena, scratch, .seen.arena = scratch, .fates.arena = scratch};
    bool has_map = false;
    for (int i = 0; i < node->output_count; i++) {
        const IndexMap *map =
            node->outputs[i]->is_omitted ? NULL : node_index_map(node, i, scratch);
        if (map)
            link_by_map(&linker, map, node->outputs[i]);
        has_map |= map != NULL;
    }
    if ((!has_map || linker.reads_whole) && node->op && node->op->expand)
        link_by_expansion(&linker);

    bool measures = has_map || node_has_flag(node, OPERATOR_MEASURES);
    Aside aside = {0};
    for (int i = 0; i < node->input_count; i++)
        for (int axis = 0; node_input(node, i) && axis < node_input_shape(node, i)->rank; axis++)
            settle(&linker, &aside, (Axis){node_input(node, i), axis},
                   measures ? AXIS_MEASURED : AXIS_LOST);
    arena_destroy(scratch);
    return linker.links;
}
