#include "schedule/core_search.h"

#include "base/integer.h"

#include <math.h>
#include <string.h>

enum {
    COARSE_FACTORS = 6, /* as in ZigZag's default search */
    FINE_FACTORS = 10,
    MAX_PERMUTED_FACTORS = 8,
    QUICK_UNROLLINGS = 3,
    THOROUGH_UNROLLINGS = 12,
    LARGEST_TRIED_PRIME = 1 << 10,
};

typedef struct Search {
    const CoreProblem *problem;
    Placement placement;
    int fixed; /* how many of the innermost factors stay where they are */
    bool found;
    CoreCost *best;
} Search;

static const Score NO_FIT = {INFINITY, INFINITY};

static Score try_order(Search *search, const LoopOrder *order) {
    CoreCost cost;
    if (!core_cost_evaluate(&search->placement, order, &cost))
        return NO_FIT;
    Score score = {cost.cycles, cost.energy};
    if (!search->found || score_better(score, (Score){search->best->cycles, search->best->energy},
                                       search->problem->objective))
        *search->best = cost;
    search->found = true;
    return score;
}

/* The factors of one loop, smallest first. */
typedef struct Primes {
    int count;
    int64_t items[64];
} Primes;

static void factorize(int64_t number, Primes *primes) {
    primes->count = 0;
    for (int64_t prime = 2; prime * prime <= number && prime < LARGEST_TRIED_PRIME; prime++)
        for (; number % prime == 0; number /= prime)
            primes->items[primes->count++] = prime;
    if (number > 1)
        primes->items[primes->count++] = number;
}

static void merge_smallest(Primes *primes) {
    int64_t merged = primes->items[0] * primes->items[1];
    int place = 0;
    for (; place + 2 < primes->count && primes->items[place + 2] < merged; place++)
        primes->items[place] = primes->items[place + 2];
    primes->items[place] = merged;
    for (place++, primes->count--; place < primes->count; place++)
        primes->items[place] = primes->items[place + 1];
}

/* The factors that the rules fix, and then the rest in at most `limit` factors, or one for each
 * loop; those are sorted by loop and size. */
static LoopOrder first_order(Search *search, int limit) {
    const LoopOrder *innermost = &search->problem->rules->innermost;
    int loop_count = search->problem->nest->count;
    int64_t trips[MAX_NEST_LOOPS];
    memcpy(trips, search->placement.trips, sizeof trips);
    LoopOrder order = {0};
    for (int place = 0; place < innermost->count && order.count < MAX_FACTORS - MAX_NEST_LOOPS;
         place++) {
        Factor factor = innermost->factors[place];
        factor.size = integer_common_divisor(factor.size, trips[factor.loop]);
        trips[factor.loop] /= factor.size;
        if (factor.size > 1)
            order.factors[order.count++] = factor;
    }
    search->fixed = order.count;
    Primes primes[MAX_NEST_LOOPS];
    int total = 0;
    for (int loop = 0; loop < loop_count; loop++) {
        factorize(trips[loop], &primes[loop]);
        total += primes[loop].count;
    }
    for (; total > limit; total--) {
        Primes *most = primes;
        for (int loop = 1; loop < loop_count; loop++)
            most = primes[loop].count > most->count ? &primes[loop] : most;
        if (most->count < 2)
            break;
        merge_smallest(most);
    }
    for (int loop = 0; loop < loop_count; loop++)
        for (int place = 0; place < primes[loop].count; place++)
            order.factors[order.count++] = (Factor){loop, primes[loop].items[place]};
    return order;
}

static bool factor_before(Factor a, Factor b) {
    return a.loop != b.loop ? a.loop < b.loop : a.size < b.size;
}

static void move_factor(LoopOrder *order, int from, int to) {
    Factor moved = order->factors[from];
    for (int step = from < to ? 1 : -1; from != to; from += step)
        order->factors[from] = order->factors[from + step];
    order->factors[to] = moved;
}

/* Every distinct order of the factors from `place` on, which are sorted. */
static void permute(Search *search, LoopOrder *order, int place) {
    if (place == order->count)
        try_order(search, order);
    for (int next = place; next < order->count; next++) {
        if (next > place && !factor_before(order->factors[next - 1], order->factors[next]))
            continue;
        move_factor(order, next, place);
        permute(search, order, place + 1);
        move_factor(order, place, next);
    }
}

/* Moves one factor at a time for as long as that helps. */
static void climb(Search *search, LoopOrder order, Score score) {
    int span = order.count - search->fixed;
    for (int move = 0, since_gain = 0; since_gain < span * span; move++, since_gain++) {
        int from = search->fixed + move / span % span;
        int to = search->fixed + move % span;
        if (to == from || to == from - 1)
            continue;
        LoopOrder moved = order;
        move_factor(&moved, from, to);
        Score tried = try_order(search, &moved);
        if (score_better(tried, score, search->problem->objective)) {
            order = moved;
            score = tried;
            since_gain = 0;
        }
    }
}

/* The order in which the operand stays put longest: the loops that do not index it come first. */
static LoopOrder stationary_order(const Search *search, LoopOrder order, Operand operand) {
    int inner = search->fixed;
    for (int place = inner; place < order.count; place++)
        if (!(search->placement.indexing[operand] >> order.factors[place].loop & 1))
            move_factor(&order, place, inner++);
    return order;
}

static void search_locally(Search *search, int factor_limit) {
    LoopOrder first = first_order(search, factor_limit);
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        LoopOrder order = stationary_order(search, first, operand);
        climb(search, order, try_order(search, &order));
    }
}

static void search_orders(Search *search, const Unrolling *unrolling) {
    const CoreProblem *problem = search->problem;
    placement_create(&search->placement, problem->nest, problem->hierarchy, unrolling);
    search_locally(search, problem->is_thorough ? FINE_FACTORS : COARSE_FACTORS);
    if (!problem->is_thorough)
        return;
    LoopOrder order = first_order(search, COARSE_FACTORS);
    if (order.count - search->fixed <= MAX_PERMUTED_FACTORS)
        permute(search, &order, search->fixed);
}

/* False once nothing is unrolled. */
static bool halve_largest_factor(Unrolling *unrolling, int loop_count) {
    int *largest = &unrolling->factors[0][0];
    for (int axis = 0; axis < MAX_ARRAY_AXES; axis++)
        for (int loop = 0; loop < loop_count; loop++)
            if (unrolling->factors[axis][loop] > *largest)
                largest = &unrolling->factors[axis][loop];
    *largest /= 2;
    return *largest > 0;
}

bool core_search(const CoreProblem *problem, CoreCost *cost) {
    Search search = {.problem = problem, .best = cost};
    Unrolling unrollings[THOROUGH_UNROLLINGS];
    int count = unrollings_propose(problem, unrollings,
                                   problem->is_thorough ? THOROUGH_UNROLLINGS : QUICK_UNROLLINGS);
    for (int number = 0; number < count; number++)
        search_orders(&search, &unrollings[number]);
    /* An outer memory may be too small for what the whole array reads at once. */
    while (!search.found && halve_largest_factor(unrollings, problem->nest->count))
        search_orders(&search, unrollings);
    return search.found;
}
