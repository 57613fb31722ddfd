/* Chooses how the array's axes unroll a nest's loops. */
#include "schedule/core_search.h"

#include "base/integer.h"

enum { MAX_PROPOSALS = 16, MAX_COMBINATIONS = 20000 };

typedef struct Proposer {
    const CoreProblem *problem;
    int64_t caps[MAX_ARRAY_AXES][MAX_NEST_LOOPS];
    int64_t used[MAX_NEST_LOOPS]; /* the product of each loop's factors so far */
    Unrolling current;
    Unrolling *best;
    double ranks[MAX_PROPOSALS];
    int count, limit, combinations;
} Proposer;

static int operand_bits(const Nest *nest, Operand operand) {
    return operand == OPERAND_OUTPUT ? nest->partial_bits : nest->operands[operand].bits;
}

/* The operands of a memory, if no other memory lies between it and the array; else none. */
static unsigned innermost_operands(const CoreProblem *problem, int place) {
    const Hierarchy *hierarchy = problem->hierarchy;
    unsigned operands = hierarchy->operands[place];
    for (int lower = 0; lower < place; lower++)
        if (hierarchy->operands[lower] & operands)
            return 0;
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        if (!problem->nest->operands[operand].bits)
            operands &= ~(1U << operand);
    return operands;
}

/* Along an axis that an innermost memory spans, one access must feed all distinct elements. */
static int64_t loop_cap(const CoreProblem *problem, int axis, int loop) {
    const Nest *nest = problem->nest;
    int64_t cap = problem->hierarchy->core->axis_sizes[axis];
    for (int place = 0; place < problem->hierarchy->count; place++) {
        const Memory *memory = problem->hierarchy->memories[place];
        unsigned operands = memory->axes >> axis & 1 ? innermost_operands(problem, place) : 0;
        for (int operand = 0; operand < OPERAND_COUNT; operand++) {
            if (!(operands >> operand & 1 &&
                  nest_operand_loops(&nest->operands[operand]) >> loop & 1))
                continue;
            const Lane *lane =
                &memory->lanes[operand][operand == OPERAND_OUTPUT ? FROM_BELOW : TO_BELOW];
            cap = integer_min(cap, lane->width / operand_bits(nest, operand));
        }
    }
    return integer_max(cap, 1);
}

/* Lowers the largest factors until the memory holds the elements that its axes need at once. */
static void fit_memory(const Nest *nest, const Memory *memory, Operand operand,
                       Unrolling *unrolling) {
    unsigned loops = nest_operand_loops(&nest->operands[operand]);
    int64_t room = integer_max(memory->size / operand_bits(nest, operand), 1);
    for (;;) {
        int64_t product = 1;
        int *largest = NULL;
        for (int axis = 0; axis < MAX_ARRAY_AXES; axis++)
            for (int loop = 0; memory->axes >> axis & 1 && loop < nest->count; loop++) {
                int *factor = &unrolling->factors[axis][loop];
                product *= loops >> loop & 1 ? *factor : 1;
                if (loops >> loop & 1 && (!largest || *factor > *largest))
                    largest = factor;
            }
        if (product <= room || !largest)
            return;
        *largest -= 1 + *largest / 256;
    }
}

/* The cycles left, and among equals first the unrolling that leans least on one loop. */
static double rank_of(const Nest *nest, const Unrolling *unrolling) {
    double cycles = 1;
    double units = 1;
    int64_t largest = 1;
    for (int loop = 0; loop < nest->count; loop++) {
        int64_t total = 1;
        for (int axis = 0; axis < MAX_ARRAY_AXES; axis++)
            total *= unrolling->factors[axis][loop];
        cycles *= (double)integer_ceil_divide(nest->sizes[loop], total);
        units *= (double)total;
        largest = integer_max(largest, total);
    }
    return cycles * (1 + 0.01 * (double)largest / units);
}

static void propose(Proposer *proposer) {
    const CoreProblem *problem = proposer->problem;
    Unrolling unrolling = proposer->current;
    for (int place = 0; place < problem->hierarchy->count; place++)
        for (unsigned rest = innermost_operands(problem, place); rest; rest &= rest - 1)
            fit_memory(problem->nest, problem->hierarchy->memories[place], __builtin_ctz(rest),
                       &unrolling);
    double rank = rank_of(problem->nest, &unrolling);
    proposer->combinations++;
    if (proposer->count == proposer->limit && rank >= proposer->ranks[proposer->count - 1])
        return;
    proposer->count += proposer->count < proposer->limit;
    int place = proposer->count - 1;
    for (; place > 0 && proposer->ranks[place - 1] > rank; place--) {
        proposer->ranks[place] = proposer->ranks[place - 1];
        proposer->best[place] = proposer->best[place - 1];
    }
    proposer->ranks[place] = rank;
    proposer->best[place] = unrolling;
}

/* Unrolls the loop along the axis by up to `wanted`, and returns by how much. */
static int unroll(Proposer *proposer, int axis, int loop, int64_t wanted) {
    int64_t left = proposer->problem->nest->sizes[loop] / proposer->used[loop];
    int factor =
        (int)integer_max(integer_min(integer_min(wanted, proposer->caps[axis][loop]), left), 1);
    proposer->current.factors[axis][loop] = factor;
    proposer->used[loop] *= factor;
    return factor;
}

/* Tries one loop on each open axis from this one on. */
static void fill_axes(Proposer *proposer, int axis) {
    const CoreRules *rules = proposer->problem->rules;
    if (axis == MAX_ARRAY_AXES) {
        propose(proposer);
        return;
    }
    bool filled = false;
    for (int loop = 0; !(rules->given_axes >> axis & 1) && loop < proposer->problem->nest->count &&
                       proposer->combinations < MAX_COMBINATIONS;
         loop++) {
        if (rules->barred_loops[axis] >> loop & 1)
            continue;
        int factor = unroll(proposer, axis, loop, INT32_MAX);
        if (factor > 1)
            fill_axes(proposer, axis + 1);
        filled |= factor > 1;
        proposer->used[loop] /= factor;
        proposer->current.factors[axis][loop] = 1;
    }
    if (!filled)
        fill_axes(proposer, axis + 1);
}

int unrollings_propose(const CoreProblem *problem, Unrolling *unrollings, int limit) {
    Proposer proposer = {
        .problem = problem, .best = unrollings, .limit = (int)integer_min(limit, MAX_PROPOSALS)};
    for (int loop = 0; loop < MAX_NEST_LOOPS; loop++)
        proposer.used[loop] = 1;
    for (int axis = 0; axis < MAX_ARRAY_AXES; axis++) {
        int64_t room = problem->hierarchy->core->axis_sizes[axis];
        for (int loop = 0; loop < problem->nest->count; loop++) {
            proposer.caps[axis][loop] = room > 1 ? loop_cap(problem, axis, loop) : 1;
            room /= unroll(&proposer, axis, loop,
                           integer_min(problem->rules->factors[axis][loop], room));
        }
    }
    fill_axes(&proposer, 0);
    return proposer.count;
}
