/* Variable elimination, smallest table first. Where every table would be too large, a variable is
 * held at its value so far, and the rest is solved exactly around it. Rounds that hold different
 * variables make a local search in which the cost never rises. */
#include "adapt/solver.h"

#include "adapt/messages.h"
#include "base/integer.h"
#include "base/random.h"

/* Each free variable has at least two values, so no table has a wider scope. */
enum { MAX_SCOPE = 17, FRUITLESS_ROUNDS = 3, MAX_ROUNDS = 12, MAX_SEARCH_TABLE = 256 };

typedef struct Scope {
    int count;
    int variables[MAX_SCOPE];
} Scope;

/* A table over a scope, the last variable changing fastest. */
typedef struct Factor {
    Scope scope;
    const int64_t *costs;
    bool is_used;
} Factor;

typedef enum State { STATE_FREE, STATE_HELD, STATE_ELIMINATED } State;

typedef struct Variable {
    State state;
    bool is_queued;
    int64_t *costs;
    LIST(Factor *) factors;
    Scope neighbours; /* once it is eliminated: its best value is best[their values] */
    uint8_t *best;
} Variable;

typedef struct Round {
    const ChoiceProblem *problem;
    Arena *arena;
    int64_t limit; /* on the entries of a table */
    bool is_trial; /* no table is filled: it only finds whether all can be eliminated */
    int *chosen;
    Variable *variables;
    LIST(int) queue;
    LIST(int) eliminated;
} Round;

int choice_add_variable(ChoiceProblem *problem, int count) {
    LIST_PUSH(problem->arena, &problem->variables,
              (Choice){count, ARENA_ARRAY(problem->arena, int64_t, count)});
    return problem->variables.count - 1;
}

static int value_count(const ChoiceProblem *problem, int variable) {
    return problem->variables.items[variable].count;
}

int64_t *choice_add_pair(ChoiceProblem *problem, int first, int second) {
    size_t size = (size_t)value_count(problem, first) * (size_t)value_count(problem, second);
    int64_t *costs = ARENA_ARRAY(problem->arena, int64_t, size);
    LIST_PUSH(problem->arena, &problem->pairs, (PairCosts){first, second, costs});
    return costs;
}

static int64_t add_costs(int64_t a, int64_t b) {
    return integer_min(a + b, COST_FORBIDDEN);
}

/* The entry for the values that are chosen at the moment. */
static int64_t entry_of(const Round *round, const Scope *scope) {
    int64_t entry = 0;
    for (const int *variable = scope->variables; variable < scope->variables + scope->count;
         variable++)
        entry = entry * value_count(round->problem, *variable) + round->chosen[*variable];
    return entry;
}

static void enqueue(Round *round, int variable) {
    Variable *entry = &round->variables[variable];
    if (entry->state == STATE_FREE && !entry->is_queued)
        LIST_PUSH(round->arena, &round->queue, variable);
    entry->is_queued = true;
}

static bool scope_has(const Scope *scope, int variable) {
    for (int i = 0; i < scope->count; i++)
        if (scope->variables[i] == variable)
            return true;
    return false;
}

/* A table of one free variable joins its own costs, so that a hub's list stays short. */
static void add_factor(Round *round, const Scope *scope, const int64_t *costs) {
    Scope free = {0};
    for (int i = 0; i < scope->count; i++)
        if (round->variables[scope->variables[i]].state == STATE_FREE &&
            !scope_has(&free, scope->variables[i]))
            free.variables[free.count++] = scope->variables[i];
    if (free.count == 1 && !round->is_trial) {
        int *chosen = &round->chosen[free.variables[0]];
        int64_t *own = round->variables[free.variables[0]].costs;
        int before = *chosen;
        for (*chosen = 0; *chosen < value_count(round->problem, free.variables[0]); ++*chosen)
            own[*chosen] = add_costs(own[*chosen], costs[entry_of(round, scope)]);
        *chosen = before;
        return;
    }
    Factor *factor = ARENA_COPY(round->arena, Factor, &((Factor){*scope, costs, false}), 1);
    for (int i = 0; i < free.count && free.count > 1; i++)
        LIST_PUSH(round->arena, &round->variables[free.variables[i]].factors, factor);
}

/* The free variables that share a factor with this one; false if their table passes `limit`. */
static bool find_neighbours(Round *round, int variable, int64_t limit, Scope *scope) {
    Variable *own = &round->variables[variable];
    int64_t size = value_count(round->problem, variable);
    scope->count = 0;
    for (int i = 0; i < own->factors.count && size <= limit; i++) {
        const Factor *factor = own->factors.items[i];
        if (factor->is_used) {
            own->factors.items[i--] = own->factors.items[--own->factors.count];
            continue;
        }
        for (int k = 0; k < factor->scope.count && size <= limit; k++) {
            int other = factor->scope.variables[k];
            if (other == variable || round->variables[other].state != STATE_FREE ||
                scope_has(scope, other))
                continue;
            scope->variables[scope->count++] = other;
            size *= value_count(round->problem, other);
        }
    }
    return size <= limit;
}

/* The least cost of a variable's factors, given the values of its neighbours. */
static int64_t least_cost(Round *round, int variable, uint8_t *best) {
    const Variable *own = &round->variables[variable];
    int64_t least = INT64_MAX;
    for (int value = 0; value < value_count(round->problem, variable); value++) {
        round->chosen[variable] = value;
        int64_t cost = own->costs[value];
        LIST_EACH (factor, &own->factors)
            cost = add_costs(cost, (*factor)->costs[entry_of(round, &(*factor)->scope)]);
        if (cost < least) {
            least = cost;
            *best = (uint8_t)value;
        }
    }
    return least;
}

/* For all values of the neighbours: returns the least cost, and stores the value that has it. */
static const int64_t *tabulate(Round *round, int variable, const Scope *scope) {
    Variable *own = &round->variables[variable];
    int before[MAX_SCOPE];
    size_t size = 1;
    for (int i = 0; i < scope->count; i++) {
        before[i] = round->chosen[scope->variables[i]];
        round->chosen[scope->variables[i]] = 0;
        size *= (size_t)value_count(round->problem, scope->variables[i]);
    }
    int64_t *costs = ARENA_ARRAY(round->arena, int64_t, size);
    own->best = ARENA_ARRAY(round->arena, uint8_t, size);
    for (size_t entry = 0; entry < size; entry++) {
        costs[entry] = least_cost(round, variable, &own->best[entry]);
        for (int i = scope->count - 1; i >= 0; i--) {
            int *value = &round->chosen[scope->variables[i]];
            if (++*value < value_count(round->problem, scope->variables[i]))
                break;
            *value = 0;
        }
    }
    for (int i = 0; i < scope->count; i++)
        round->chosen[scope->variables[i]] = before[i];
    return costs;
}

static void eliminate(Round *round, int variable, const Scope *scope) {
    Variable *own = &round->variables[variable];
    const int64_t *costs = round->is_trial ? NULL : tabulate(round, variable, scope);
    for (int i = 0; i < scope->count; i++)
        enqueue(round, scope->variables[i]);
    LIST_EACH (factor, &own->factors)
        (*factor)->is_used = true;
    own->state = STATE_ELIMINATED;
    own->neighbours = *scope;
    LIST_PUSH(round->arena, &round->eliminated, variable);
    add_factor(round, scope, costs);
}

static void eliminate_queued(Round *round, int64_t limit) {
    while (round->queue.count) {
        int variable = round->queue.items[--round->queue.count];
        Scope scope;
        round->variables[variable].is_queued = false;
        if (round->variables[variable].state == STATE_FREE &&
            find_neighbours(round, variable, limit, &scope))
            eliminate(round, variable, &scope);
    }
}

static void hold(Round *round, int variable) {
    round->variables[variable].state = STATE_HELD;
    LIST_EACH (factor, &round->variables[variable].factors)
        for (int i = 0; i < (*factor)->scope.count; i++)
            enqueue(round, (*factor)->scope.variables[i]);
}

/* Holds the variables that are left, in a random order, until the others can be eliminated. */
static void hold_some(Round *round, Random *random) {
    LIST(int) left = {0};
    for (int variable = 0; variable < round->problem->variables.count; variable++)
        if (round->variables[variable].state == STATE_FREE)
            LIST_PUSH(round->arena, &left, variable);
    while (left.count) {
        int *drawn = &left.items[random_between(random, 0, left.count - 1)];
        int variable = *drawn;
        *drawn = left.items[--left.count];
        if (round->variables[variable].state == STATE_FREE)
            hold(round, variable);
        eliminate_queued(round, round->limit);
    }
}

/* Gives each variable in turn its best value beside the others', so that those held are good. */
static void descend(Round *round) {
    for (int variable = 0; variable < round->problem->variables.count; variable++) {
        uint8_t best = 0;
        least_cost(round, variable, &best);
        round->chosen[variable] = best;
    }
}

static Round start_round(const ChoiceProblem *problem, int *chosen, int64_t limit, bool is_trial) {
    int count = problem->variables.count;
    Arena *arena = arena_create(problem->arena);
    Round round = {problem, arena, limit, is_trial,
                   .variables = ARENA_ARRAY(arena, Variable, count)};
    round.chosen = chosen;
    for (int i = 0; i < count; i++) {
        const Choice *choice = &problem->variables.items[i];
        round.variables[i].state = choice->count > 1 ? STATE_FREE : STATE_HELD;
        round.variables[i].costs = ARENA_COPY(arena, int64_t, choice->costs, choice->count);
    }
    LIST_EACH (pair, &problem->pairs)
        add_factor(&round, &(Scope){2, {pair->first, pair->second}}, pair->costs);
    return round;
}

static void eliminate_narrow(Round *round) {
    for (int64_t limit = 4; limit <= round->limit; limit *= 2) {
        for (int i = round->problem->variables.count - 1; i >= 0; i--)
            enqueue(round, i);
        eliminate_queued(round, limit);
    }
}

static bool is_narrow(const ChoiceProblem *problem) {
    Round trial = start_round(problem, NULL, MAX_ELIMINATION_TABLE, true);
    eliminate_narrow(&trial);
    bool all_went = true;
    for (int i = 0; i < problem->variables.count; i++)
        all_went &= trial.variables[i].state != STATE_FREE;
    arena_destroy(trial.arena);
    return all_went;
}

static void improve(const ChoiceProblem *problem, int *chosen, int64_t limit, Random *random) {
    Round round = start_round(problem, chosen, limit, false);
    descend(&round);
    eliminate_narrow(&round);
    hold_some(&round, random);
    for (int i = round.eliminated.count - 1; i >= 0; i--) {
        const Variable *variable = &round.variables[round.eliminated.items[i]];
        chosen[round.eliminated.items[i]] = variable->best[entry_of(&round, &variable->neighbours)];
    }
    arena_destroy(round.arena);
}

static int64_t total_cost(const ChoiceProblem *problem, const int *chosen) {
    int64_t cost = 0;
    for (int i = 0; i < problem->variables.count; i++)
        cost = add_costs(cost, problem->variables.items[i].costs[chosen[i]]);
    LIST_EACH (pair, &problem->pairs) {
        int entry = chosen[pair->first] * value_count(problem, pair->second) + chosen[pair->second];
        cost = add_costs(cost, pair->costs[entry]);
    }
    return cost;
}

Choices choice_solve(const ChoiceProblem *problem) {
    Choices choices = {ARENA_ARRAY(problem->arena, int, problem->variables.count), INT64_MAX,
                       is_narrow(problem)};
    Random random = {0};
    if (!choices.is_least)
        choice_estimate(problem, choices.chosen);
    int rounds = choices.is_least ? 1 : MAX_ROUNDS;
    for (int fruitless = 0; rounds && fruitless < FRUITLESS_ROUNDS; rounds--) {
        improve(problem, choices.chosen,
                choices.is_least ? MAX_ELIMINATION_TABLE : MAX_SEARCH_TABLE, &random);
        int64_t cost = total_cost(problem, choices.chosen);
        fruitless = cost < choices.cost ? 0 : fruitless + 1;
        choices.cost = cost;
    }
    return choices;
}
