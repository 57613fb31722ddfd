/* From a loop order to tiles in each memory, and from those to traffic. */
#include "schedule/core_cost.h"

#include "schedule/core_timing.h"

#include <math.h>
#include <string.h>

/* What one level holds of one operand. */
typedef struct Holding {
    int cut; /* how many of the order's factors lie at or below it */
    double exact_elements, floored_elements;
    int bits;     /* of an element, as it moves above the level */
    double share; /* of the memory, without the loops that only stream through it */
    bool is_double_buffered;
} Holding;

typedef struct Trial {
    const Placement *placement;
    const LoopOrder *order;
    double counts[MAX_FACTORS + 1][MAX_NEST_LOOPS]; /* of each loop within the first factors */
    double periods[MAX_FACTORS + 1];
    int last_reduction; /* the place in the order after the outermost reducing factor */
    int levels[OPERAND_COUNT][MAX_CORE_MEMORIES]; /* of each memory, or -1 */
    Holding holdings[OPERAND_COUNT][MAX_CORE_MEMORIES];
    MemoryMoves moves[MAX_CORE_MEMORIES];
} Trial;

/* The cuts that one operand could have in one memory. */
typedef struct Choices {
    int first, count;
    double bits[MAX_FACTORS + 1];
    double traffic[MAX_FACTORS + 1];
} Choices;

static bool indexes(const Trial *trial, Operand operand, int factor) {
    return trial->placement->indexing[operand] >> trial->order->factors[factor].loop & 1;
}

static void start_trial(Trial *trial) {
    const Placement *placement = trial->placement;
    trial->periods[0] = 1;
    trial->last_reduction = 0;
    for (int loop = 0; loop < MAX_NEST_LOOPS; loop++)
        trial->counts[0][loop] = 1;
    for (int place = 0; place < trial->order->count; place++) {
        Factor factor = trial->order->factors[place];
        memcpy(trial->counts[place + 1], trial->counts[place], sizeof *trial->counts);
        trial->counts[place + 1][factor.loop] *= (double)factor.size;
        trial->periods[place + 1] = trial->periods[place] * (double)factor.size;
        if (!indexes(trial, OPERAND_OUTPUT, place))
            trial->last_reduction = place + 1;
    }
    memset(trial->levels, -1, sizeof trial->levels);
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        for (int level = 0; level < placement->level_counts[operand]; level++)
            trial->levels[operand][placement->levels[operand][level].memory] = level;
}

static double tile_elements(const Trial *trial, Operand operand, const Spread *spread, int cut) {
    const Nest *nest = trial->placement->nest;
    double counts[MAX_NEST_LOOPS];
    for (int loop = 0; loop < nest->count; loop++)
        counts[loop] = trial->counts[cut][loop] * spread->counts[loop];
    return nest_footprint(&nest->operands[operand], counts);
}

static int cut_below(const Trial *trial, Operand operand, int level) {
    return level ? trial->holdings[operand][level - 1].cut : 0;
}

/* Whether partial sums cross the boundary below the level, and so must come back. */
static bool is_partial_below(const Trial *trial, Operand operand, int level) {
    return operand == OPERAND_OUTPUT && level < trial->placement->level_counts[operand] &&
           (cut_below(trial, operand, level) < trial->last_reduction ||
            trial->placement->levels[operand][level].exact.reduces_above);
}

static int bits_below(const Trial *trial, Operand operand, int level) {
    const Nest *nest = trial->placement->nest;
    return is_partial_below(trial, operand, level) ? nest->partial_bits
                                                   : nest->operands[operand].bits;
}

static void list_choices(const Trial *trial, Operand operand, int place, Choices *choices) {
    int level = trial->levels[operand][place];
    int end = trial->order->count;
    choices->first = 0;
    choices->count = level < 0;
    choices->bits[0] = choices->traffic[0] = 0;
    if (level < 0)
        return;
    const Memory *memory = trial->placement->hierarchy->memories[place];
    const Spread *spread = &trial->placement->levels[operand][level].exact;
    bool is_top = level + 1 == trial->placement->level_counts[operand];
    int element_bits = bits_below(trial, operand, level);
    choices->first = is_top ? end : cut_below(trial, operand, level);
    for (int cut = choices->first; cut <= end; cut++) {
        double elements = tile_elements(trial, operand, spread, cut);
        if (memory->must_double_buffer && elements < tile_elements(trial, operand, spread, end))
            elements *= 2;
        double bits = elements * element_bits;
        if (bits > (double)memory->size)
            break;
        choices->bits[choices->count] = bits;
        choices->traffic[choices->count++] =
            is_top ? 0 : bits * (trial->periods[end] / trial->periods[cut]);
    }
}

/* Of the cuts that fit the memory together, takes those that move the least from above. */
static bool fill_memory(Trial *trial, int place) {
    Choices choices[OPERAND_COUNT];
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        list_choices(trial, operand, place, &choices[operand]);
    double size = (double)trial->placement->hierarchy->memories[place]->size;
    double least = INFINITY;
    int best[OPERAND_COUNT] = {0};
    for (int i = 0; i < choices[0].count; i++)
        for (int w = 0; w < choices[1].count; w++)
            for (int o = 0; o < choices[2].count; o++) {
                double bits = choices[0].bits[i] + choices[1].bits[w] + choices[2].bits[o];
                double traffic =
                    choices[0].traffic[i] + choices[1].traffic[w] + choices[2].traffic[o];
                if (bits <= size && traffic <= least) {
                    least = traffic;
                    memcpy(best, (int[]){i, w, o}, sizeof best);
                }
            }
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        if (trial->levels[operand][place] >= 0)
            trial->holdings[operand][trial->levels[operand][place]].cut =
                choices[operand].first + best[operand];
    return least < INFINITY;
}

/* A loop that does not index the operand costs nothing in the level below, so it sinks there. */
static int skip_reuse(const Trial *trial, Operand operand, int cut) {
    while (cut < trial->order->count && !indexes(trial, operand, cut))
        cut++;
    return cut;
}

/* The product of the factors at the top of the level whose loops are among `loops`. */
static double top_run(const Trial *trial, Operand operand, int level, unsigned loops) {
    int end = trial->holdings[operand][level].cut;
    int begin = end;
    while (begin > cut_below(trial, operand, level) &&
           loops >> trial->order->factors[begin - 1].loop & 1)
        begin--;
    return trial->periods[end] / trial->periods[begin];
}

static void measure_holdings(Trial *trial, Operand operand) {
    const Placement *placement = trial->placement;
    for (int level = 0; level < placement->level_counts[operand]; level++) {
        const OperandLevel *spreads = &placement->levels[operand][level];
        Holding *holding = &trial->holdings[operand][level];
        holding->cut = skip_reuse(trial, operand, holding->cut);
        holding->exact_elements =
            rint(tile_elements(trial, operand, &spreads->exact, holding->cut));
        holding->floored_elements =
            placement->is_fractional
                ? tile_elements(trial, operand, &spreads->floored, holding->cut)
                : holding->exact_elements;
        holding->bits = bits_below(trial, operand, level + 1);
        double streaming = top_run(trial, operand, level, placement->nest->operands[operand].plain);
        holding->share = floor(holding->exact_elements * holding->bits / streaming) /
                         (double)placement->hierarchy->memories[spreads->memory]->size;
    }
}

/* Operands get a second buffer while there is room, the output first. */
static void double_buffer(Trial *trial, int place) {
    double used = 0;
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        if (trial->levels[operand][place] >= 0)
            used += trial->holdings[operand][trial->levels[operand][place]].share;
    for (int operand = OPERAND_COUNT - 1; operand >= 0; operand--) {
        if (trial->levels[operand][place] < 0)
            continue;
        Holding *holding = &trial->holdings[operand][trial->levels[operand][place]];
        holding->is_double_buffered = used <= 0.5 || holding->share <= 1 - used;
        if (used > 0.5 && holding->is_double_buffered)
            used += holding->share;
    }
}

static void add_move(Trial *trial, Move move, double exact_bits, CoreCost *cost) {
    const OperandLevel *level = &trial->placement->levels[move.operand][move.level];
    const Memory *memory = trial->placement->hierarchy->memories[level->memory];
    move.lane = &memory->lanes[move.operand][move.direction];
    double granule = (double)move.lane->granule;
    double words = trunc(ceil(exact_bits / granule) * (granule / (double)move.lane->width) *
                         move.repeats * level->exact.instances);
    bool reads = move.direction == TO_BELOW || move.direction == TO_ABOVE;
    cost->memory_energy[level->memory] +=
        words * (reads ? memory->read_energy : memory->write_energy);
    MemoryMoves *moves = &trial->moves[level->memory];
    moves->items[moves->count++] = move;
}

/* Adds the moves across the boundary below a level: the same tile, seen from either side. */
static void add_boundary(Trial *trial, Operand operand, int level, CoreCost *cost) {
    const Holding *holdings = trial->holdings[operand];
    Holding below = {.exact_elements = 1, .floored_elements = 1, .is_double_buffered = true};
    if (level) {
        below = holdings[level - 1];
    } else if (operand != OPERAND_OUTPUT) {
        below.cut = skip_reuse(trial, operand, 0);
    }
    double bits = bits_below(trial, operand, level);
    Move move = {.operand = operand,
                 .period = trial->periods[below.cut],
                 .repeats = cost->temporal / trial->periods[below.cut],
                 .window = trial->periods[below.cut],
                 .first_bits = holdings[0].floored_elements * holdings[0].bits};
    if (!below.is_double_buffered)
        move.window /= top_run(trial, operand, level - 1, ~trial->placement->indexing[operand]);
    const OperandLevel *above = &trial->placement->levels[operand][level];
    bool goes[2] = {operand != OPERAND_OUTPUT || is_partial_below(trial, operand, level),
                    operand == OPERAND_OUTPUT};
    for (int upward = 0; upward < 2; upward++) {
        if (!goes[upward])
            continue;
        move.level = level;
        move.direction = upward ? FROM_BELOW : TO_BELOW;
        move.bits = below.floored_elements * above->floored.fanout * bits;
        add_move(trial, move, below.exact_elements * above->exact.fanout * bits, cost);
        move.level = level - 1;
        move.direction = upward ? TO_ABOVE : FROM_ABOVE;
        move.bits = below.floored_elements * bits;
        if (level)
            add_move(trial, move, below.exact_elements * bits, cost);
    }
}

bool core_cost_evaluate(const Placement *placement, const LoopOrder *order, CoreCost *cost) {
    const Hierarchy *hierarchy = placement->hierarchy;
    Trial trial;
    trial.placement = placement;
    trial.order = order;
    start_trial(&trial);
    for (int place = 0; place < hierarchy->count; place++)
        if (!fill_memory(&trial, place))
            return false;
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        measure_holdings(&trial, operand);
    for (int place = 0; place < hierarchy->count; place++) {
        double_buffer(&trial, place);
        trial.moves[place].count = 0;
    }
    *cost = (CoreCost){.temporal = trial.periods[order->count],
                       .unit_energy = nest_work(placement->nest) * hierarchy->core->unit_energy};
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        for (int level = 0; level < placement->level_counts[operand]; level++)
            add_boundary(&trial, operand, level, cost);
    core_timing_find(placement, trial.moves, cost);
    cost->cycles = cost->temporal + cost->stall + cost->loading + cost->draining;
    cost->energy = cost->unit_energy;
    for (int place = 0; place < hierarchy->count; place++)
        cost->energy += cost->memory_energy[place];
    return true;
}
