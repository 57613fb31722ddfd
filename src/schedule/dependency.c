#include "schedule/dependency.h"

#include "base/integer.h"

/* The needs along one strand, for each combination of the reader's parts on it. */
typedef struct StrandTable {
    Grid reader; /* with one part on every other axis */
    int *firsts; /* where each combination's needs begin, and where the last one's end */
    Needs needs; /* tiles add up over the strands, and elements multiply */
} StrandTable;

struct Dependency {
    int64_t scale; /* of every product of elements; 0 if nothing is read */
    LIST(StrandTable) tables;
};

/* Counts a region's elements in each tile of the source, taking only some axes as cut. */
typedef struct Counter {
    const Grid *source;
    int axes[MAX_RANK], strides[MAX_RANK];
    int axis_count;
    int *places; /* by tile: one more than its place in the needs */
    int first;   /* of the needs of this region */
    Needs *needs;
    Arena *arena;
} Counter;

static void count_box(Counter *counter, const Box *box, int depth, int tile, int64_t elements) {
    if (depth == counter->axis_count) {
        if (counter->places[tile] <= counter->first) {
            LIST_PUSH(counter->arena, counter->needs, (Need){tile, 0});
            counter->places[tile] = counter->needs->count;
        }
        counter->needs->items[counter->places[tile] - 1].elements += elements;
        return;
    }
    int axis = counter->axes[depth];
    Range range = box->ranges[axis];
    elements /= range.count;
    for (int64_t done = 0; done < range.count;) {
        int part = grid_part_at(counter->source, axis, range.begin + done * range.step);
        int64_t end = grid_begin(counter->source, axis, part + 1);
        int64_t reached =
            integer_min(integer_ceil_divide(end - range.begin, range.step), range.count);
        count_box(counter, box, depth + 1, tile + part * counter->strides[depth],
                  elements * (reached - done));
        done = reached;
    }
}

static Counter counter_create(const Grid *source, unsigned axes) {
    Counter counter = {.source = source};
    int stride = (int)grid_count(source);
    for (int axis = 0; axis < source->rank; axis++) {
        stride /= source->parts[axis];
        if (axes >> axis & 1 && source->parts[axis] > 1) {
            counter.axes[counter.axis_count] = axis;
            counter.strides[counter.axis_count++] = stride;
        }
    }
    return counter;
}

static bool fill_table(StrandTable *table, const Feed *feed, Counter *counter, int64_t most,
                       Arena *scratch) {
    int count = (int)grid_count(&table->reader);
    Arena *regions = arena_create(scratch);
    table->firsts = ARENA_ARRAY(counter->arena, int, count + 1);
    counter->needs = &table->needs;
    counter->places = ARENA_ARRAY(scratch, int, grid_count(counter->source));
    for (int combination = 0; combination < count && table->needs.count <= most; combination++) {
        int parts[MAX_RANK];
        grid_locate(&table->reader, combination, parts);
        Box box = grid_box(&table->reader, parts);
        Region region = feed_trace(feed, &box, regions);
        counter->first = table->needs.count;
        LIST_EACH (read, &region.boxes)
            count_box(counter, read, 0, 0, box_count(read, region.rank));
        table->firsts[combination + 1] = table->needs.count;
        arena_recycle(regions);
    }
    return table->needs.count <= most;
}

/* A table counts with all other strands whole. Dividing out what its counts have in common with
 * the whole leaves factors whose product with the scale is exact. */
static void reduce_table(Dependency *dependency, StrandTable *table, int64_t whole) {
    int64_t common = whole;
    LIST_EACH (need, &table->needs)
        common = integer_common_divisor(need->elements, common);
    LIST_EACH (need, &table->needs)
        need->elements /= common;
    dependency->scale /= whole / common;
}

Dependency *dependency_create(const Feed *feed, const Grid *reader, const Grid *source,
                              int64_t most, Arena *arena, Arena *scratch) {
    Dependency *dependency = ARENA_NEW(arena, Dependency);
    Box all = box_whole(&feed->layer->output->shape);
    Region read = feed_trace(feed, &all, scratch);
    int64_t whole = dependency->scale = region_count(&read);
    bool is_small = true;
    for (int number = 0; whole && is_small && number < feed->strands.count; number++) {
        const Strand *strand = &feed->strands.items[number];
        StrandTable table = {.reader = *reader};
        for (int axis = 0; axis < reader->rank; axis++)
            table.reader.parts[axis] = strand->reader_axes >> axis & 1 ? reader->parts[axis] : 1;
        Counter counter = counter_create(source, strand->source_axes);
        counter.arena = arena;
        if (!counter.axis_count && grid_count(&table.reader) == 1)
            continue;
        is_small = fill_table(&table, feed, &counter, most, scratch);
        reduce_table(dependency, &table, whole);
        LIST_PUSH(arena, &dependency->tables, table);
    }
    arena_reset(scratch);
    return is_small && dependency_edge_count(dependency) <= most ? dependency : NULL;
}

int64_t dependency_edge_count(const Dependency *dependency) {
    int64_t count = dependency->scale != 0;
    LIST_EACH (table, &dependency->tables)
        count = integer_multiply(count, table->needs.count);
    return count;
}

typedef struct Lister {
    const Need *begins[2 * MAX_RANK], *ends[2 * MAX_RANK];
    int count;
    Needs *needs;
    Arena *arena;
} Lister;

static void list_products(const Lister *lister, int depth, Need so_far) {
    if (depth == lister->count) {
        LIST_PUSH(lister->arena, lister->needs, so_far);
        return;
    }
    for (const Need *need = lister->begins[depth]; need < lister->ends[depth]; need++)
        list_products(lister, depth + 1,
                      (Need){so_far.tile + need->tile, so_far.elements * need->elements});
}

void dependency_list(const Dependency *dependency, const int *parts, Needs *needs, Arena *arena) {
    Lister lister;
    lister.count = 0;
    lister.needs = needs;
    lister.arena = arena;
    needs->count = 0;
    LIST_EACH (table, &dependency->tables) {
        int combination = 0;
        for (int axis = 0; axis < table->reader.rank; axis++)
            if (table->reader.parts[axis] > 1)
                combination = combination * table->reader.parts[axis] + parts[axis];
        lister.begins[lister.count] = table->needs.items + table->firsts[combination];
        lister.ends[lister.count++] = table->needs.items + table->firsts[combination + 1];
    }
    if (dependency->scale)
        list_products(&lister, 0, (Need){0, dependency->scale});
}
