#include "schedule/feed.h"

#include <stdlib.h>

/* The tensors between a layer and its sources, those nearest the layer first. */
typedef struct Reach {
    LIST(const Work *) works;
    Table places; /* to its entry in `works` */
    LIST(FeedStep) steps;
} Reach;

static bool is_read(const Reach *reach, int place, int input, int chosen) {
    const Work *reader = reach->works.items[place];
    return reader->inputs.items[input] &&
           (place ? reader->is_view : chosen == EVERY_INPUT || chosen == input);
}

static int later_first(const void *a, const void *b) {
    return (*(const Work *const *)b)->number - (*(const Work *const *)a)->number;
}

static Reach reach_from(const Layer *layer, int chosen, Arena *arena) {
    Reach reach = {.places = {.arena = arena}};
    LIST_PUSH(arena, &reach.works, layer->output);
    for (int place = 0; place < reach.works.count; place++)
        for (int input = 0; input < reach.works.items[place]->inputs.count; input++) {
            Work *read = reach.works.items[place]->inputs.items[input];
            if (!is_read(&reach, place, input, chosen) || table_get_pointer(&reach.places, read))
                continue;
            *table_pointer_slot(&reach.places, read) = read;
            LIST_PUSH(arena, &reach.works, read);
        }
    qsort((void *)reach.works.items, (size_t)reach.works.count, sizeof(Work *), later_first);
    LIST_EACH (work, &reach.works)
        *table_pointer_slot(&reach.places, *work) = (void *)work;
    for (int place = 0; place < reach.works.count; place++) {
        const Work *reader = reach.works.items[place];
        for (int input = 0; input < reader->inputs.count; input++) {
            const Work **read =
                (const Work **)table_get_pointer(&reach.places, reader->inputs.items[input]);
            if (is_read(&reach, place, input, chosen))
                LIST_PUSH(arena, &reach.steps,
                          (FeedStep){reader, input, place, (int)(read - reach.works.items)});
        }
    }
    return reach;
}

/* Disjoint sets of the loops of each place; the first loops of a place are its axes. */
static int find_set(int *parents, int member) {
    while (parents[member] != member)
        member = parents[member] = parents[parents[member]];
    return member;
}

/* Joins the loops of a place to a set, or to each other if `set` is negative; returns the set. */
static int join_loops(int *parents, int set, int place, uint64_t loops) {
    for (; loops; loops &= loops - 1) {
        int other = find_set(parents, place * MAX_LOOPS + __builtin_ctzll(loops));
        set = set < 0 ? other : find_set(parents, set);
        parents[other] = set;
    }
    return set;
}

/* False if the step reads its input in more than one way, so that no axis stands apart. */
static bool join_step(int *parents, const FeedStep *step) {
    const IndexMap *map = step->reader->map;
    int ways = 0;
    uint64_t earlier = 0;
    for (int number = 0; map && number < map->accesses.count; number++) {
        const Access *access = map->accesses.items[number];
        if (access->input != step->input) {
            LIST_EACH (bound, &access->domain)
                earlier |= map->is_view ? dim_loops(bound->value) : 0;
            continue;
        }
        ways++;
        /* A view takes an access only outside all earlier domains, which is no product. */
        join_loops(parents, -1, step->from, earlier);
        LIST_EACH (bound, &access->domain)
            join_loops(parents, -1, step->from, dim_loops(bound->value));
        for (int axis = 0; axis < access->shape.rank; axis++)
            join_loops(parents, step->to * MAX_LOOPS + axis, step->from,
                       dim_loops(access->index[axis]));
    }
    return ways <= 1;
}

static void find_strands(Feed *feed, Arena *arena, Arena *scratch) {
    int count = feed->place_count * MAX_LOOPS;
    int *parents = ARENA_ARRAY(scratch, int, count);
    for (int member = 0; member < count; member++)
        parents[member] = member;
    bool is_one_path = feed->steps.count == feed->place_count - 1;
    LIST_EACH (step, &feed->steps)
        is_one_path &= join_step(parents, step);
    int sets[2 * MAX_RANK];
    int reader_rank = feed->layer->output->shape.rank;
    for (int end = 0; end < reader_rank + feed->source->shape.rank; end++) {
        int axis = end < reader_rank ? end : end - reader_rank;
        int member = end < reader_rank ? axis : feed->source_place * MAX_LOOPS + axis;
        int set = is_one_path ? find_set(parents, member) : 0;
        int number = 0;
        while (number < feed->strands.count && sets[number] != set)
            number++;
        if (number == feed->strands.count) {
            sets[number] = set;
            LIST_PUSH(arena, &feed->strands, (Strand){0});
        }
        Strand *strand = &feed->strands.items[number];
        *(end < reader_rank ? &strand->reader_axes : &strand->source_axes) |= 1U << axis;
    }
}

/* Keeps the steps that lead to one source, and numbers their places anew. */
static Feed feed_to(const Layer *layer, const Reach *reach, int source, Arena *arena,
                    Arena *scratch) {
    Feed feed = {.layer = layer, .source = reach->works.items[source]};
    int *places = ARENA_ARRAY(scratch, int, reach->works.count);
    places[source] = 1;
    for (int step = reach->steps.count - 1; step >= 0; step--)
        places[reach->steps.items[step].from] |= places[reach->steps.items[step].to];
    for (int place = 0; place < reach->works.count; place++)
        places[place] = places[place] ? feed.place_count++ : -1;
    feed.source_place = places[source];
    LIST_EACH (step, &reach->steps) {
        if (places[step->to] >= 0)
            LIST_PUSH(arena, &feed.steps,
                      (FeedStep){step->reader, step->input, places[step->from], places[step->to]});
    }
    find_strands(&feed, arena, scratch);
    return feed;
}

Feeds feeds_find(const Layer *layer, int input, Arena *arena) {
    Arena *scratch = arena_create(arena);
    Reach reach = reach_from(layer, input, scratch);
    Arena *inner = arena_create(scratch);
    Feeds feeds = {0};
    for (int place = reach.works.count - 1; place > 0; place--) {
        if (!reach.works.items[place]->is_view)
            LIST_PUSH(arena, &feeds, feed_to(layer, &reach, place, arena, inner));
        arena_reset(inner);
    }
    arena_destroy(scratch);
    return feeds;
}

Region feed_trace(const Feed *feed, const Box *box, Arena *arena) {
    Region *regions = ARENA_ARRAY(arena, Region, feed->place_count);
    regions[0] = region_of_box(box, feed->layer->output->shape.rank, arena);
    LIST_EACH (step, &feed->steps) {
        if (!regions[step->from].boxes.count)
            continue;
        const Shape *shape = &step->reader->inputs.items[step->input]->shape;
        Region read;
        if (step->reader->map) {
            read =
                carrier_backward(step->reader->carriers[step->input], &regions[step->from], arena);
        } else {
            Box whole = box_whole(shape);
            read = region_of_box(&whole, shape->rank, arena);
        }
        Region *region = &regions[step->to];
        *region = region->boxes.count ? region_unite(region, &read, arena) : read;
    }
    return regions[feed->source_place];
}
