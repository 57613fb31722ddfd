#include "runtime/placement.h"

#include <stdlib.h>
#include <string.h>

/* A round of the search compares each lodger with each. */
static const int64_t most_comparisons = 200000000, most_rounds = 400;

static size_t top_of(const Lodger *lodger) {
    return lodger->place + lodger->size;
}

/* The lowest place of `upper` above `lower`, if they are alive at once. */
static size_t place_above(const Lodger *lower, const Lodger *upper) {
    bool may_overlap = lower->trails && upper->is_trailed && lower->first == upper->last;
    return may_overlap ? lower->place + lower->lag : top_of(lower);
}

static bool collide(const Lodger *a, const Lodger *b) {
    return a->first <= b->last && b->first <= a->last && a->place < place_above(b, a) &&
           b->place < place_above(a, b);
}

/* Puts it in the lowest gap among those that it meets. `placed` is sorted by place. */
static void take_lowest_gap(Lodgers *placed, Lodger *lodger, Arena *scratch) {
    lodger->place = 0;
    int position = 0;
    for (; position < placed->count; position++) {
        const Lodger *next = placed->items[position];
        if (top_of(lodger) <= next->place)
            break;
        if (!collide(lodger, next))
            continue;
        lodger->place = place_above(next, lodger);
        /* It may have moved into one that it could overlap from below. */
        position = lodger->trails ? -1 : position;
    }
    while (position > 0 && placed->items[position - 1]->place > lodger->place)
        position--;
    LIST_PUSH(scratch, placed, lodger);
    Lodger **slot = placed->items + position;
    memmove(slot + 1, slot, (size_t)(placed->count - 1 - position) * sizeof(Lodger *));
    *slot = lodger;
}

static bool take_over(Lodgers *live, Lodger *lodger) {
    const Lodger *old = lodger->may_replace;
    if (!old || old->last != lodger->first || old->size < lodger->size)
        return false;
    LIST_EACH (slot, live) {
        if (*slot == old) {
            lodger->place = old->place;
            *slot = lodger;
            return true;
        }
    }
    return false;
}

static void release_before(Lodgers *live, int step) {
    int kept = 0;
    LIST_EACH (lodger, live) {
        if ((*lodger)->last >= step)
            live->items[kept++] = *lodger;
    }
    live->count = kept;
}

size_t lodgers_place_in_turn(const Lodgers *lodgers, Arena *scratch) {
    Lodgers live = {0};
    size_t size = 0;
    LIST_EACH (lodger, lodgers) {
        release_before(&live, (*lodger)->first);
        if (!take_over(&live, *lodger))
            take_lowest_gap(&live, *lodger, scratch);
        size = top_of(*lodger) > size ? top_of(*lodger) : size;
    }
    return size;
}

static int compare_sizes(const void *left, const void *right) {
    const Lodger *a = *(Lodger *const *)left, *b = *(Lodger *const *)right;
    if (a->size != b->size)
        return a->size > b->size ? -1 : 1;
    return (a > b) - (a < b);
}

/* Places them in this order, and returns the position of the one that reaches highest. */
static int place_in_order(Lodger **order, int count, Lodgers *placed, Arena *scratch) {
    int highest = 0;
    placed->count = 0;
    for (int i = 0; i < count; i++) {
        take_lowest_gap(placed, order[i], scratch);
        highest = top_of(order[i]) > top_of(order[highest]) ? i : highest;
    }
    return highest;
}

/* The largest choose first. Whichever then reaches highest chooses earlier in the next round. */
size_t lodgers_place_tightly(const Lodgers *lodgers, size_t enough, Arena *scratch) {
    size_t best = lodgers_place_in_turn(lodgers, scratch);
    int count = lodgers->count;
    if (best <= enough)
        return best;
    Lodger *trials = ARENA_ARRAY(scratch, Lodger, count),
           **order = ARENA_ARRAY(scratch, Lodger *, count);
    for (int i = 0; i < count; i++) {
        trials[i] = *lodgers->items[i];
        order[i] = &trials[i];
    }
    qsort(order, (size_t)count, sizeof(Lodger *), compare_sizes);
    Lodgers placed = {0};
    for (int64_t round = 0;
         best > enough && round < most_rounds && round * count * count < most_comparisons;
         round++) {
        int position = place_in_order(order, count, &placed, scratch),
            earlier = (int)(position * (round % 3) / 3);
        Lodger *highest = order[position];
        for (int i = 0; top_of(highest) < best && i < count; i++)
            lodgers->items[i]->place = trials[i].place;
        best = top_of(highest) < best ? top_of(highest) : best;
        memmove(order + earlier + 1, order + earlier,
                (size_t)(position - earlier) * sizeof(Lodger *));
        order[earlier] = highest;
    }
    return best;
}
