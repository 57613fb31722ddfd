/* Goes from the outputs back, so that all readers of a value are settled before it is. */
#include "export/fusion.h"

#include "base/integer.h"
#include "export/translate.h"
#include "index/view.h"
#include "ops/arithmetic_parts.h"

/* So many nodes in a row may fuse, which bounds the size of an expression. */
enum { LONGEST_CHAIN = 32 };

/* How often an element would be computed, were it computed where it is read. */
typedef enum Reach {
    REACH_UNREAD,
    REACH_ALIGNED, /* once, for just one element of the stored result */
    REACH_ONCE,    /* once, inside a reduction */
    REACH_MANY,
} Reach;

typedef struct Reading {
    Reach reach;
    const void *frame;   /* the same for readers that want the same element at the same time */
    bool *has_reduction; /* of the nest, which has room for one */
    int depth;
} Reading;

typedef struct Fuser {
    const Library *library;
    bool shares_joins;
    Arena *arena;
    Storage *storage;
    Reading *readings;
} Fuser;

static void add_reading(Fuser *fuser, const Value *value, Reading reading) {
    Reading *known = &fuser->readings[value->id];
    if (known->reach == REACH_UNREAD)
        *known = reading;
    else if (known->frame != reading.frame || known->reach != reading.reach)
        known->reach = REACH_MANY;
    known->depth = known->depth > reading.depth ? known->depth : reading.depth;
}

static bool widens_integers(const Node *node) {
    return node_is(node, "Cast") && element_is(node_element(node, 0), CLASS_INTEGER) &&
           element_bits(node_element(node, 0)) < element_bits(node->outputs[0]->type.element);
}

/* Whether computing it at each use costs less than holding it would. */
static bool is_cheap(const Node *node, const IndexMap *map) {
    if (node_is(node, "Sub") && node_tensor(node, 1))
        return widens_integers(node_input(node, 0)->producer);
    return node_is(node, "DequantizeLinear") || widens_integers(node) ||
           (map->is_view && map->accesses.count == 1);
}

static bool fuses(const Node *node, const IndexMap *map, Reading *reading) {
    if (reading->depth >= LONGEST_CHAIN || node_is(node, "Concat"))
        return false;
    if (is_cheap(node, map))
        return true;
    bool quantizes = node_is(node, "QuantizeLinear");
    if (!quantizes && !node_reduces(node))
        return reading->reach != REACH_MANY;
    if (reading->reach != REACH_ALIGNED || *reading->has_reduction)
        return false;
    /* The room is taken for what leads to a QuantizeLinear too, or that would be held as floats. */
    *reading->has_reduction = true;
    return true;
}

static int64_t point_count(const IndexMap *map) {
    int64_t count = 1;
    LIST_EACH (loop, &map->loops)
        count = integer_multiply(count, loop->extent.constant);
    return count;
}

static Reading read_through(const Node *node, const IndexMap *map, const Access *access,
                            Reading reading) {
    int permutation[MAX_RANK];
    Shape shape = index_map_output_shape(map);
    bool is_repeated = point_count(map) > shape_count(&access->shape).constant;
    reading.depth++;
    if (map->is_view ? !view_is_reshape(map) && !view_is_permutation(map, permutation)
                     : is_repeated || index_map_loops_of_kind(map, LOOP_DATA))
        reading.reach = REACH_MANY;
    else if (node_reduces(node))
        reading.reach = REACH_ONCE;
    if (map->is_view || node_reduces(node) || !shape_equal(&shape, &access->shape))
        reading.frame = node_reduces(node) ? (const void *)&node->inputs[access->input] : node;
    return reading;
}

static void require_plain(Fuser *fuser, const Value *value) {
    fuser->storage[value->id] = (Storage){.is_stored = true, .is_plain = true};
}

static void place_parts(Fuser *fuser, const Node *concat) {
    for (int i = 0; i < concat->input_count; i++) {
        const Value *part = node_input(concat, i);
        Storage *storage = &fuser->storage[part->id];
        bool may_share = fuser->shares_joins && !node_is(part->producer, "DequantizeLinear");
        if (part->producer && !storage->is_stored && (may_share || !part->uses->next))
            *storage = (Storage){.is_stored = true, .home = &concat->inputs[i]};
        else
            add_reading(fuser, part, (Reading){.reach = REACH_MANY});
    }
}

static void settle_output(Fuser *fuser, const Node *node, int output, Arena *scratch) {
    const Value *value = node->outputs[output];
    const IndexMap *map = node_index_map(node, output, scratch);
    Storage *storage = &fuser->storage[value->id];
    Reading reading = fuser->readings[value->id];
    storage->is_stored = storage->is_stored || !fuses(node, map, &reading);
    if (storage->is_stored)
        reading = (Reading){.reach = REACH_ALIGNED, .frame = value};
    if (storage->is_stored || node_is(node, "QuantizeLinear"))
        reading.has_reduction = ARENA_NEW(fuser->arena, bool);
    if (node_is(node, "Concat")) {
        place_parts(fuser, node);
        return;
    }
    LIST_EACH (access, &map->accesses) {
        if ((*access)->input == INPUT_ZERO)
            continue;
        Reading through = read_through(node, map, *access, reading);
        through.reach = node->output_count > 1 ? REACH_MANY : through.reach;
        add_reading(fuser, node_input(node, (*access)->input), through);
    }
}

static void settle_node(Fuser *fuser, const Node *node, Arena *scratch) {
    bool is_call = library_call(fuser->library, node, scratch),
         is_whole = is_call || node_has_flag(node, OPERATOR_RECURS);
    for (int i = 0; i < node->output_count; i++) {
        if (is_whole)
            require_plain(fuser, node->outputs[i]);
        else if (node->outputs[i]->uses)
            settle_output(fuser, node, i, scratch);
    }
    for (int i = 0; is_whole && i < node->input_count; i++) {
        if (node_input(node, i) && is_call)
            require_plain(fuser, node_input(node, i));
        else if (node_input(node, i))
            add_reading(fuser, node_input(node, i), (Reading){.reach = REACH_MANY});
    }
}

Storage *graph_choose_storage(const Graph *graph, const Library *library, bool shares_joins,
                              Arena *arena) {
    int count = graph->model->value_count;
    Fuser fuser = {library, shares_joins, arena, ARENA_ARRAY(arena, Storage, count),
                   ARENA_ARRAY(arena, Reading, count)};
    for (int i = 0; i < graph->outputs.count; i++)
        require_plain(&fuser, graph_output(graph, i));
    Arena *scratch = arena_create(arena);
    for (const Node *node = graph->last; node; node = node->previous) {
        settle_node(&fuser, node, scratch);
        arena_reset(scratch);
    }
    arena_destroy(scratch);
    return fuser.storage;
}
