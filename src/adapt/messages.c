/* Sequential tree-reweighted message passing (Kolmogorov, 2006). Unlike a local search, it carries
 * the pull of a distant variable through a whole region that would gain only by changing at once.
 */
#include "adapt/messages.h"

#include <math.h>

enum { SWEEPS = 60 };

/* A pair as one of its variables sees it. */
typedef struct Link {
    int other;
    const int64_t *costs;
    int own_stride, other_stride;
    double *incoming, *outgoing;
} Link;

typedef LIST(Link) Links;

static Links *link_variables(const ChoiceProblem *problem, Arena *arena) {
    Links *links = ARENA_ARRAY(arena, Links, problem->variables.count);
    LIST_EACH (pair, &problem->pairs) {
        if (pair->first == pair->second)
            continue;
        int width = problem->variables.items[pair->second].count;
        double *to_first = ARENA_ARRAY(arena, double, problem->variables.items[pair->first].count);
        double *to_second = ARENA_ARRAY(arena, double, width);
        LIST_PUSH(arena, &links[pair->first],
                  (Link){pair->second, pair->costs, width, 1, to_first, to_second});
        LIST_PUSH(arena, &links[pair->second],
                  (Link){pair->first, pair->costs, 1, width, to_second, to_first});
    }
    return links;
}

static double link_cost(const Link *link, int own, int other) {
    return (double)link->costs[own * link->own_stride + other * link->other_stride];
}

/* Tells the other variable what each of its values would cost at least, less the least of those. */
static void send(const Link *link, const double *belief, int count, int other_count) {
    double least = INFINITY;
    for (int other = 0; other < other_count; other++) {
        double cost = INFINITY;
        for (int own = 0; own < count; own++)
            cost = fmin(cost, belief[own] - link->incoming[own] + link_cost(link, own, other));
        link->outgoing[other] = cost;
        least = fmin(least, cost);
    }
    for (int other = 0; other < other_count; other++)
        link->outgoing[other] -= least;
}

/* A variable shares its belief among the links that lead on in the sweep's direction. */
static void pass_on(const ChoiceProblem *problem, const Links *links, int variable,
                    bool is_forward) {
    const Choice *choice = &problem->variables.items[variable];
    int later = 0;
    LIST_EACH (link, links)
        later += link->other > variable;
    double belief[MAX_CHOICES];
    for (int value = 0; value < choice->count; value++) {
        belief[value] = (double)choice->costs[value];
        LIST_EACH (link, links)
            belief[value] += link->incoming[value];
        belief[value] /= fmax(1, fmax(later, links->count - later));
    }
    LIST_EACH (link, links)
        if ((link->other > variable) == is_forward)
            send(link, belief, choice->count, problem->variables.items[link->other].count);
}

/* The best value, given those of the earlier variables and the messages of the later ones. */
static int decide(const Choice *choice, const Links *links, int variable, const int *chosen) {
    int best = 0;
    double least = INFINITY;
    for (int value = 0; value < choice->count; value++) {
        double cost = (double)choice->costs[value];
        LIST_EACH (link, links)
            cost += link->other < variable ? link_cost(link, value, chosen[link->other])
                                           : link->incoming[value];
        best = cost < least ? value : best;
        least = fmin(least, cost);
    }
    return best;
}

void choice_estimate(const ChoiceProblem *problem, int *chosen) {
    Arena *arena = arena_create(problem->arena);
    const Links *links = link_variables(problem, arena);
    int count = problem->variables.count;
    for (int sweep = 0; sweep < SWEEPS; sweep++)
        for (int i = 0; i < count; i++) {
            int variable = sweep % 2 ? count - 1 - i : i;
            pass_on(problem, &links[variable], variable, sweep % 2 == 0);
        }
    for (int i = 0; i < count; i++)
        chosen[i] = decide(&problem->variables.items[i], &links[i], i, chosen);
    arena_destroy(arena);
}
