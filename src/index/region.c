#include "index/region.h"

#include "base/integer.h"

#include <stdlib.h>

Range range_of(int64_t first, int64_t step, int64_t count) {
    if (count <= 1 || step == 0)
        return (Range){first, 1, count > 0};
    return step > 0 ? (Range){first, step, count}
                    : (Range){first + (count - 1) * step, -step, count};
}

/* The x in [0, modulus) with value * x = 1 modulo a modulus that shares no factor with the value.
 */
static int64_t modular_inverse(int64_t value, int64_t modulus) {
    int64_t remainders[] = {modulus, value % modulus};
    int64_t factors[] = {0, 1};
    int turn = 0;
    for (; remainders[1 - turn]; turn = 1 - turn) {
        int64_t quotient = remainders[turn] / remainders[1 - turn];
        remainders[turn] -= quotient * remainders[1 - turn];
        factors[turn] -= quotient * factors[1 - turn];
    }
    return integer_modulo(factors[turn], modulus);
}

Range range_intersect(Range a, Range b) {
    int64_t low = integer_max(a.begin, b.begin);
    int64_t high = integer_min(range_last(a), range_last(b));
    if (!a.count || !b.count || low > high)
        return range_between(low, low);
    if (a.step == 1 && b.step == 1)
        return range_between(low, high + 1);
    int64_t common = integer_common_divisor(a.step, b.step);
    if ((b.begin - a.begin) % common)
        return range_between(low, low);
    /* The positions of `a` that meet `b` recur with this period (the Chinese remainder theorem). */
    int64_t period = b.step / common;
    __extension__ __int128 distance = integer_modulo((b.begin - a.begin) / common, period);
    int64_t meeting = (int64_t)(distance * modular_inverse(a.step / common, period) % period);
    int64_t first = integer_ceil_divide(low - a.begin, a.step);
    int64_t last = (high - a.begin) / a.step;
    first += integer_modulo(meeting - first, period);
    if (first > last)
        return range_between(low, low);
    return range_of(a.begin + first * a.step, integer_multiply(a.step, period),
                    (last - first) / period + 1);
}

static bool range_fits(Range range, int64_t begin, int64_t step) {
    return (range.begin - begin) % step == 0 && (range.count == 1 || range.step % step == 0);
}

/* Whether the union of two disjoint ranges is a range, which then replaces `a`. */
static bool range_join(Range *a, Range b) {
    int64_t begin = integer_min(a->begin, b.begin);
    int64_t span = integer_max(range_last(*a), range_last(b)) - begin;
    int64_t count = a->count + b.count;
    int64_t step = span == count - 1 ? 1 : span / (count - 1);
    if (step != 1 && (!step || !range_fits(*a, begin, step) || !range_fits(b, begin, step)))
        return false;
    if (step * (count - 1) != span)
        return false;
    *a = (Range){begin, step, count};
    return true;
}

Box box_whole(const Shape *shape) {
    Box box = {0};
    for (int axis = 0; axis < shape->rank; axis++)
        box.ranges[axis] = range_between(0, shape->dims[axis].constant);
    return box;
}

int64_t box_count(const Box *box, int rank) {
    int64_t count = 1;
    for (int axis = 0; axis < rank; axis++)
        count = integer_multiply(count, box->ranges[axis].count);
    return count;
}

/* False if they share nothing. `result` may be either of them. */
static bool box_intersect(const Box *a, const Box *b, int rank, Box *result) {
    for (int axis = 0; axis < rank; axis++) {
        result->ranges[axis] = range_intersect(a->ranges[axis], b->ranges[axis]);
        if (!result->ranges[axis].count)
            return false;
    }
    return true;
}

void region_push(Region *region, const Box *box, Arena *arena) {
    if (!region->boxes.capacity) { /* most regions never hold a second box */
        region->boxes.items = arena_reserve(arena, 1, sizeof(Box));
        region->boxes.capacity = 1;
    }
    LIST_PUSH(arena, &region->boxes, *box);
}

Region region_of_box(const Box *box, int rank, Arena *arena) {
    Region region = {.rank = rank};
    if (box_count(box, rank))
        region_push(&region, box, arena);
    return region;
}

static void push_slab(Region *region, Box box, int axis, Range range, Arena *arena) {
    box.ranges[axis] = range;
    if (range.count)
        region_push(region, &box, arena);
}

/* Pushes the box without `inner`, which is a part of its range on that axis. */
static void push_around(Region *region, const Box *box, int axis, Range inner, Arena *arena) {
    Range outer = box->ranges[axis];
    int64_t step = outer.step;
    int64_t after = (range_last(outer) - range_last(inner)) / step;
    push_slab(region, *box, axis, range_of(outer.begin, step, (inner.begin - outer.begin) / step),
              arena);
    push_slab(region, *box, axis, range_of(range_last(inner) + step, step, after), arena);
    int64_t gaps = inner.count - 1;
    int64_t width = gaps ? inner.step / step - 1 : 0;
    for (int64_t i = 0; i < integer_min(gaps, width); i++)
        push_slab(region, *box, axis,
                  gaps <= width ? range_of(inner.begin + i * inner.step + step, step, width)
                                : range_of(inner.begin + (i + 1) * step, inner.step, gaps),
                  arena);
}

/* Takes a box away from the region's boxes, from number `first` on. */
static void remove_box(Region *region, int first, const Box *removed, Arena *arena) {
    for (int i = region->boxes.count - 1; i >= first; i--) {
        Box shared;
        if (!box_intersect(&region->boxes.items[i], removed, region->rank, &shared))
            continue;
        Box box = region->boxes.items[i];
        region->boxes.items[i] = region->boxes.items[--region->boxes.count];
        for (int axis = 0; axis < region->rank; axis++) {
            push_around(region, &box, axis, shared.ranges[axis], arena);
            box.ranges[axis] = shared.ranges[axis];
        }
    }
}

static int compare_numbers(int64_t a, int64_t b) {
    return (a > b) - (a < b);
}

typedef struct Sorting {
    int rank, axis;
} Sorting;

static int compare_begins(const void *a, const void *b, void *order) {
    int axis = ((const Sorting *)order)->axis;
    return compare_numbers(((const Box *)a)->ranges[axis].begin,
                           ((const Box *)b)->ranges[axis].begin);
}

static int compare_other_axes(const Box *a, const Box *b, Sorting order) {
    int sign = 0;
    for (int axis = 0; axis < order.rank && !sign; axis++) {
        Range left = a->ranges[axis];
        Range right = b->ranges[axis];
        if (axis != order.axis)
            sign = 4 * compare_numbers(left.begin, right.begin) +
                   2 * compare_numbers(left.count, right.count) +
                   compare_numbers(left.step, right.step);
    }
    return sign;
}

static int compare_for_joining(const void *a, const void *b, void *order) {
    int sign = compare_other_axes(a, b, *(const Sorting *)order);
    return sign ? sign : compare_begins(a, b, order);
}

static void join_along(Region *region, int axis) {
    Sorting order = {region->rank, axis};
    Box *boxes = region->boxes.items;
    qsort_r(boxes, (size_t)region->boxes.count, sizeof *boxes, compare_for_joining, &order);
    int kept = 0;
    for (int i = 0; i < region->boxes.count; i++) {
        boxes[kept++] = boxes[i];
        while (kept > 1 && !compare_other_axes(&boxes[kept - 2], &boxes[kept - 1], order) &&
               range_join(&boxes[kept - 2].ranges[axis], boxes[kept - 1].ranges[axis]))
            kept--;
    }
    region->boxes.count = kept;
}

static bool varies_along(const Region *region, int axis) {
    LIST_EACH (box, &region->boxes)
        if (box->ranges[axis].begin != region->boxes.items[0].ranges[axis].begin)
            return true;
    return false;
}

void region_coalesce(Region *region) {
    for (int axis = region->rank - 1; axis >= 0 && region->boxes.count > 1; axis--)
        if (varies_along(region, axis))
            join_along(region, axis);
}

/* The smallest box with steps of 1 that holds the region. */
static Box region_hull(const Region *region) {
    Box hull = {0};
    for (int axis = 0; axis < region->rank; axis++) {
        int64_t begin = region->boxes.count ? INT64_MAX : 0;
        int64_t end = 0;
        LIST_EACH (box, &region->boxes) {
            begin = integer_min(begin, box->ranges[axis].begin);
            end = integer_max(end, range_last(box->ranges[axis]) + 1);
        }
        hull.ranges[axis] = range_between(begin, end);
    }
    return hull;
}

/* The axis on which the boxes overlap least. */
static int sweep_axis(const Region *region) {
    Box hull = region_hull(region);
    int best = 0;
    double least = 0;
    for (int axis = 0; axis < region->rank; axis++) {
        double depth = 0;
        LIST_EACH (box, &region->boxes)
            depth += (double)(range_last(box->ranges[axis]) - box->ranges[axis].begin + 1);
        depth /= (double)hull.ranges[axis].count;
        if (!axis || depth < least) {
            best = axis;
            least = depth;
        }
    }
    return best;
}

void region_normalize(Region *region, Arena *arena) {
    if (region->boxes.count < 2 || !region->rank) {
        region->boxes.count = region->boxes.count > 0;
        return;
    }
    Sorting order = {region->rank, sweep_axis(region)};
    Box *boxes = region->boxes.items;
    qsort_r(boxes, (size_t)region->boxes.count, sizeof *boxes, compare_begins, &order);
    Region result = {.rank = region->rank};
    int open = 0; /* the boxes that later ones may still meet are kept at the front */
    for (int i = 0; i < region->boxes.count; i++) {
        Box box = boxes[i];
        int first = result.boxes.count;
        region_push(&result, &box, arena);
        for (int j = open - 1; j >= 0; j--) {
            if (range_last(boxes[j].ranges[order.axis]) < box.ranges[order.axis].begin)
                boxes[j] = boxes[--open];
            else
                remove_box(&result, first, &boxes[j], arena);
        }
        if (result.boxes.count > first)
            boxes[open++] = box;
    }
    *region = result;
    region_coalesce(region);
}

static void push_all(Region *region, const Region *other, Arena *arena) {
    LIST_EACH (box, &other->boxes)
        region_push(region, box, arena);
}

Region region_unite(const Region *a, const Region *b, Arena *arena) {
    Region result = {.rank = a->rank};
    push_all(&result, a, arena);
    push_all(&result, b, arena);
    if (a->boxes.count && b->boxes.count)
        region_normalize(&result, arena);
    return result;
}

Region region_intersect(const Region *a, const Region *b, Arena *arena) {
    Region result = {.rank = a->rank};
    Box shared = {0};
    LIST_EACH (left, &a->boxes)
        LIST_EACH (right, &b->boxes)
            if (box_intersect(left, right, a->rank, &shared))
                region_push(&result, &shared, arena);
    return result;
}

Region region_subtract(const Region *a, const Region *b, Arena *arena) {
    Region result = {.rank = a->rank};
    push_all(&result, a, arena);
    LIST_EACH (box, &b->boxes)
        remove_box(&result, 0, box, arena);
    return result;
}

int64_t region_count(const Region *region) {
    int64_t count = 0;
    LIST_EACH (box, &region->boxes)
        count = integer_add(count, box_count(box, region->rank));
    return count;
}
