#include "schedule/core_timing.h"

#include <math.h>

/* The moves of one port. */
typedef struct PortMoves {
    int count;
    const Move *items[OPERAND_COUNT * DIRECTION_COUNT];
    bool serves_both_inputs;
} PortMoves;

/* The hop between a level and the next, before the first cycle or after the last. */
typedef struct Hop {
    double cycles;
    int shared_ends; /* how many of its two ports serve both inputs */
} Hop;

typedef struct Hops {
    Hop items[OPERAND_COUNT][MAX_CORE_MEMORIES];
} Hops;

static double larger(double a, double b) {
    return a > b ? a : b;
}

static double lane_cycles(const Lane *lane, double bits) {
    return ceil(bits / (double)lane->width);
}

static void sort_moves(const Move **moves, int count, double (*key)(const Move *)) {
    for (int next = 1; next < count; next++) {
        const Move *move = moves[next];
        int place = next;
        for (; place > 0 && key(moves[place - 1]) < key(move); place--)
            moves[place] = moves[place - 1];
        moves[place] = move;
    }
}

static double move_period(const Move *move) {
    return move->period;
}

static double move_cycles(const Move *move) {
    return lane_cycles(move->lane, move->bits);
}

/* How many of the first `span` cycles lie in a window. Moves come longest period first, and every
 * period and window divides the longer ones. */
static double covered_cycles(const Move *const *moves, int count, double span) {
    if (!count)
        return 0;
    if (span <= moves[0]->window)
        return span;
    double period = span < moves[0]->period ? span : moves[0]->period;
    double covered = moves[0]->window + covered_cycles(moves + 1, count - 1, period) -
                     covered_cycles(moves + 1, count - 1, moves[0]->window);
    return covered * (span / period);
}

static double port_stall(const PortMoves *port, double temporal) {
    double stalls = 0;
    double demand = 0; /* of the moves that fit their windows, which compete for them */
    bool always_open = false;
    for (int number = 0; number < port->count; number++) {
        const Move *move = port->items[number];
        double excess = (move_cycles(move) - move->window) * (move->repeats - 1);
        stalls += larger(excess, 0);
        demand += move->window * (move->repeats - 1) - larger(-excess, 0);
        always_open |= move->window == move->period;
    }
    if (port->count == 1)
        return stalls;
    if (always_open)
        return stalls + larger(demand - temporal, 0);
    PortMoves sorted = *port;
    sort_moves(sorted.items, sorted.count, move_period);
    return stalls + larger(demand - covered_cycles(sorted.items, sorted.count, temporal), 0);
}

static void record_end(Hops *hops, const PortMoves *port, const Move *move, double cycles) {
    bool is_upper_end = move->direction == TO_BELOW || move->direction == FROM_BELOW;
    if (is_upper_end && !move->level)
        return;
    Hop *hop = &hops->items[move->operand][move->level - is_upper_end];
    hop->cycles = larger(hop->cycles, cycles);
    hop->shared_ends += port->serves_both_inputs;
}

/* A move that happens once may hide, all but its first tile, in the time that the port has left. */
static void hide_single_moves(Hops *hops, const PortMoves *port, const Move **singles, int count,
                              double spare) {
    double cycles[OPERAND_COUNT * DIRECTION_COUNT];
    sort_moves(singles, count, move_cycles);
    for (int number = 0; number < count; number++)
        cycles[number] = move_cycles(singles[number]);
    bool has_spare = spare > 0;
    for (int last = 0; last < count && has_spare; last++) {
        double hidden = cycles[last] - lane_cycles(singles[last]->lane, singles[last]->first_bits);
        has_spare = spare >= hidden * (last + 1);
        hidden = has_spare ? hidden : spare / (last + 1);
        for (int number = 0; number <= last; number++)
            cycles[number] -= hidden;
        spare -= hidden * (last + 1);
    }
    for (int number = 0; number < count; number++)
        record_end(hops, port, singles[number], cycles[number]);
}

static void find_port_hops(Hops *hops, const PortMoves *port, double running) {
    const Move *singles[OPERAND_COUNT * DIRECTION_COUNT];
    int single_count = 0;
    double idle = 1;
    for (int number = 0; number < port->count; number++) {
        const Move *move = port->items[number];
        bool is_partial_sum = move->operand == OPERAND_OUTPUT && move->direction <= TO_BELOW;
        if (is_partial_sum)
            continue;
        if (move->repeats == 1) {
            singles[single_count++] = move;
        } else {
            idle -= floor(move->bits / move->period) / (double)move->lane->width;
            record_end(hops, port, move, move_cycles(move));
        }
    }
    hide_single_moves(hops, port, singles, single_count, idle * running);
}

/* One input goes first through the shared ports, and the other follows while it goes on alone. */
static double loading_cycles(const Placement *placement, const Hops *hops) {
    double shared[2] = {0};
    double alone[2] = {0};
    for (int input = 0; input < 2; input++) {
        double half_shared = 0;
        for (int level = 0; level + 1 < placement->level_counts[input]; level++) {
            const Hop *hop = &hops->items[input][level];
            if (hop->shared_ends == 1)
                half_shared = hop->cycles;
            else
                *(hop->shared_ends ? &shared[input] : &alone[input]) += hop->cycles;
        }
        alone[input] += half_shared;
    }
    return fmin(shared[0] + larger(shared[1] + alone[1], alone[0]),
                shared[1] + larger(shared[0] + alone[0], alone[1]));
}

static bool serves(const Hierarchy *hierarchy, int place, Operand operand, int port) {
    const Lane *lanes = hierarchy->memories[place]->lanes[operand];
    return hierarchy->operands[place] >> operand & 1 &&
           (lanes[FROM_ABOVE].port == port || lanes[TO_BELOW].port == port);
}

static int group_by_port(const Hierarchy *hierarchy, const MemoryMoves *moves, PortMoves *ports) {
    int count = 0;
    for (int place = 0; place < hierarchy->count; place++) {
        PortMoves *by_number[MAX_PORTS] = {0};
        for (int number = 0; number < moves[place].count; number++) {
            const Move *move = &moves[place].items[number];
            int port = move->lane->port;
            if (!by_number[port]) {
                by_number[port] = &ports[count++];
                by_number[port]->count = 0;
                by_number[port]->serves_both_inputs =
                    serves(hierarchy, place, OPERAND_INPUT, port) &&
                    serves(hierarchy, place, OPERAND_WEIGHT, port);
            }
            by_number[port]->items[by_number[port]->count++] = move;
        }
    }
    return count;
}

void core_timing_find(const Placement *placement, const MemoryMoves *moves, CoreCost *cost) {
    PortMoves ports[MAX_CORE_MEMORIES * MAX_PORTS];
    int port_count = group_by_port(placement->hierarchy, moves, ports);
    cost->stall = 0;
    for (int port = 0; port < port_count; port++)
        cost->stall = larger(cost->stall, port_stall(&ports[port], cost->temporal));
    Hops hops = {0};
    for (int port = 0; port < port_count; port++)
        find_port_hops(&hops, &ports[port], cost->temporal + cost->stall);
    cost->loading = loading_cycles(placement, &hops);
    cost->draining = placement->skew;
    for (int level = 0; level + 1 < placement->level_counts[OPERAND_OUTPUT]; level++)
        cost->draining += hops.items[OPERAND_OUTPUT][level].cycles;
}
