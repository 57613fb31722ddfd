/* Equality is proven from the forms of the indices, and difference by a point that shows it. */
#include "base/random.h"
#include "index/compose.h"
#include "index/linear.h"

enum { MAX_ENUMERATED = 1 << 14, MAX_MATCHINGS = 200, WITNESS_TRIALS = 32 };

/* Steps `positions` through the loops in the mask; false after the last point. */
static bool advance(const Dim *extents, uint64_t loops, int64_t *positions) {
    for (; loops; loops &= loops - 1) {
        int loop = __builtin_ctzll(loops);
        if (++positions[loop] < extents[loop].constant)
            return true;
        positions[loop] = 0;
    }
    return false;
}

static bool is_enumerable(const Dim *extents, uint64_t loops) {
    Dim count = dim_of(1);
    for (; loops; loops &= loops - 1)
        count = dim_multiply(count, extents[__builtin_ctzll(loops)]);
    return dim_is_constant(count) && count.constant > 0 && count.constant <= MAX_ENUMERATED;
}

bool index_map_agree(const IndexMap *map, Dim a, Dim b) {
    Dim difference = dim_subtract(a, b);
    Linear linear;
    if (index_linear_form(difference, &linear) && !dim_has_symbols(difference))
        return dim_is(difference, 0);
    if (dim_is_opaque(difference))
        return false;
    Digits digits;
    index_map_split_loops(map, NULL, &difference, 1, &digits);
    uint64_t loops = dim_loops(difference);
    if (dim_has_symbols(difference) || !is_enumerable(digits.extents, loops))
        return dim_compare_equal(difference, dim_of(0)) == TRUTH_YES;
    int64_t positions[MAX_LOOPS] = {0};
    do {
        if (dim_evaluate(difference, positions))
            return false;
    } while (advance(digits.extents, loops, positions));
    return true;
}

/* Two maps, with the loops of `b` given as those of `a`. */
typedef struct Matching {
    const IndexMap *a, *b;
    Dim values[MAX_LOOPS];
    int attempts_left;
} Matching;

static bool bound_implies(Bound a, Bound b) {
    Dim shift = dim_subtract(b.value, a.value);
    return !dim_loops(shift) &&
           (dim_at_most(dim_of(0), shift) || dim_at_most(dim_of(0), b.value)) &&
           (dim_at_most(dim_add(a.limit, shift), b.limit) ||
            dim_compare_less(b.value, b.limit) == TRUTH_YES);
}

static bool domains_agree(const Matching *matching, const Access *a, const Access *b) {
    if (a->domain.count > 64)
        return false;
    uint64_t implied = 0;
    LIST_EACH (own, &b->domain) {
        Bound bound = {dim_substitute_loops(own->value, matching->values), own->limit};
        bool follows = false;
        for (int i = 0; i < a->domain.count; i++) {
            follows |= bound_implies(a->domain.items[i], bound);
            implied |= (uint64_t)bound_implies(bound, a->domain.items[i]) << i;
        }
        if (!follows)
            return false;
    }
    return __builtin_popcountll(implied) == a->domain.count;
}

static bool accesses_agree(const Matching *matching, const Access *a, const Access *b) {
    Dim position = dim_substitute_loops(access_position(b), matching->values);
    return a->input == b->input && domains_agree(matching, a, b) &&
           index_map_agree(matching->a, access_position(a), position);
}

/* A view's accesses pair up in order, and any other map's in their order for each input. */
static const Access *counterpart(const Matching *matching, int number) {
    const Accesses *own = &matching->a->accesses;
    if (matching->a->is_view)
        return matching->b->accesses.items[number];
    int earlier = 0;
    for (int i = 0; i < number; i++)
        earlier += own->items[i]->input == own->items[number]->input;
    LIST_EACH (access, &matching->b->accesses)
        if ((*access)->input == own->items[number]->input && earlier-- == 0)
            return *access;
    return NULL;
}

static bool all_accesses_agree(const Matching *matching) {
    for (int i = 0; i < matching->a->accesses.count; i++) {
        const Access *other = counterpart(matching, i);
        if (!other || !accesses_agree(matching, matching->a->accesses.items[i], other))
            return false;
    }
    return true;
}

static uint64_t inner_loops(const IndexMap *map) {
    uint64_t loops = 0;
    for (int loop = map->rank; loop < map->loops.count; loop++)
        loops |= (uint64_t)!dim_is(map->loops.items[loop].extent, 1) << loop;
    return loops;
}

/* Tries each way of pairing the inner loops that are left. */
static bool match_loops(Matching *matching, uint64_t left_of_a, uint64_t left_of_b) {
    if (!left_of_b)
        return !left_of_a && matching->attempts_left-- > 0 && all_accesses_agree(matching);
    int loop = __builtin_ctzll(left_of_b);
    Loop wanted = matching->b->loops.items[loop];
    for (uint64_t rest = left_of_a; rest && matching->attempts_left > 0; rest &= rest - 1) {
        int candidate = __builtin_ctzll(rest);
        Loop offered = matching->a->loops.items[candidate];
        if (offered.kind != wanted.kind || !dim_equal(offered.extent, wanted.extent))
            continue;
        matching->values[loop] = index_map_variable(matching->a, candidate);
        if (match_loops(matching, left_of_a & ~(UINT64_C(1) << candidate),
                        left_of_b & (left_of_b - 1)))
            return true;
    }
    matching->attempts_left--;
    return false;
}

static bool access_holds(const Access *access, const int64_t *positions) {
    LIST_EACH (bound, &access->domain) {
        int64_t value = dim_evaluate(bound->value, positions);
        if (value < 0 || value >= bound->limit.constant)
            return false;
    }
    return true;
}

/* A digest of which elements meet at which points of one output element, whatever their order. */
static uint64_t digest_reads(const IndexMap *map, const Dim *extents, const int64_t *element) {
    int64_t positions[MAX_LOOPS] = {0};
    for (int axis = 0; axis < map->rank; axis++)
        positions[axis] = element[axis];
    uint64_t digest = 0;
    do {
        Random point = {0};
        LIST_EACH (access, &map->accesses) {
            if (!access_holds(*access, positions))
                continue;
            uint64_t position = (uint64_t)dim_evaluate(access_position(*access), positions);
            point.state += random_bits(&(Random){position * 4099 + (uint64_t)(*access)->input});
            if (map->is_view)
                break;
        }
        digest += random_bits(&point);
    } while (advance(extents, inner_loops(map), positions));
    return digest;
}

static bool find_witness(const IndexMap *a, const IndexMap *b) {
    const IndexMap *maps[] = {a, b};
    Dim extents[2][MAX_LOOPS];
    for (int i = 0; i < 2; i++) {
        for (int loop = 0; loop < maps[i]->loops.count; loop++)
            extents[i][loop] = maps[i]->loops.items[loop].extent;
        if (!index_map_is_constant(maps[i]) || !is_enumerable(extents[i], inner_loops(maps[i])))
            return false;
    }
    Random random = {0};
    for (int trial = 0; trial < (inner_loops(a) ? 2 : WITNESS_TRIALS); trial++) {
        int64_t element[MAX_RANK];
        for (int axis = 0; axis < a->rank; axis++)
            element[axis] = random_between(&random, 0, extents[0][axis].constant - 1);
        if (digest_reads(a, extents[0], element) != digest_reads(b, extents[1], element))
            return true;
    }
    return false;
}

Truth index_map_compare(const IndexMap *a, const IndexMap *b) {
    if (a->rank != b->rank)
        return TRUTH_NO;
    Matching matching = {a, b, .attempts_left = MAX_MATCHINGS};
    Truth same_shape = TRUTH_YES;
    for (int axis = 0; axis < a->rank && same_shape != TRUTH_NO; axis++) {
        Truth same = dim_compare_equal(a->loops.items[axis].extent, b->loops.items[axis].extent);
        same_shape = same == TRUTH_YES ? same_shape : same;
        matching.values[axis] = index_map_variable(a, axis);
    }
    if (same_shape != TRUTH_YES || index_map_is_empty(a))
        return same_shape;
    if (a->is_view != b->is_view)
        return TRUTH_UNKNOWN;
    if (a->accesses.count == b->accesses.count &&
        match_loops(&matching, inner_loops(a), inner_loops(b)))
        return TRUTH_YES;
    return find_witness(a, b) ? TRUTH_NO : TRUTH_UNKNOWN;
}
