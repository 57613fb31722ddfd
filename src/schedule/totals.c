#include "schedule/totals.h"

#include "base/integer.h"

#include <stdlib.h>

static void tally_run(Tally *tally, const Task *task, const Run *run) {
    tally->begin = tally->task_count++ ? integer_min(tally->begin, run->begin) : run->begin;
    tally->end = integer_max(tally->end, run->end);
    tally->cycles += task->cost->cycles;
    tally->stall += task->cost->stall;
    tally->energy += tile_cost_energy(task->cost) + run->link_energy;
}

static void add_runs(Totals *totals, const Problem *problem, const Agenda *agenda,
                     const Trace *trace) {
    for (int number = 0; number < agenda->tasks.count; number++) {
        const Task *task = &agenda->tasks.items[number];
        const Run *run = &trace->runs.items[number];
        tally_run(&totals->phases[problem->layers[task->layer].layer->phase], task, run);
        tally_run(&totals->layers[task->layer], task, run);
        tally_run(&totals->sites[task->site], task, run);
        totals->energies[ENERGY_UNITS] += task->cost->unit_energy;
        totals->energies[ENERGY_CORE_MEMORIES] += task->cost->memory_energy;
        totals->energies[ENERGY_STREAMING] += task->cost->dram_energy;
        totals->energies[ENERGY_LINKS] += run->link_energy;
        LIST_EACH (channel, &run->channels)
            totals->channel_cycles[*channel] += task->cost->cycles;
    }
}

static void add_transfers(Totals *totals, const Problem *problem, const Agenda *agenda,
                          const Trace *trace) {
    LIST_EACH (transfer, &trace->transfers) {
        int layer = agenda->tasks.items[transfer->task].layer;
        double energy = transfer->memory_energy + transfer->link_energy;
        totals->phases[problem->layers[layer].layer->phase].energy += energy;
        totals->layers[layer].energy += energy;
        totals->energies[transfer->kind] += transfer->memory_energy;
        totals->energies[ENERGY_LINKS] += transfer->link_energy;
        int64_t *moved = &totals->moved_bits[transfer->kind];
        *moved = integer_add(*moved, agenda->blocks.items[transfer->block].bits);
        const Route *route = hardware_route(problem->hardware, transfer->from, transfer->to);
        for (int channel = 0; !transfer->is_shared && channel < route->count; channel++)
            totals->channel_cycles[route->channels[channel]] += transfer->end - transfer->begin;
    }
}

static int earlier_first(const void *a, const void *b) {
    int64_t difference = ((const Level *)a)->time - ((const Level *)b)->time;
    return (difference > 0) - (difference < 0);
}

/* Turns a list of changes into the levels that they lead to. */
static void accumulate(Occupancy *occupancy) {
    Level *levels = occupancy->levels.items;
    qsort(levels, (size_t)occupancy->levels.count, sizeof *levels, earlier_first);
    int count = 1;
    for (int change = 1; change < occupancy->levels.count; change++) {
        Level level = {levels[change].time, levels[count - 1].bits + levels[change].bits};
        count += level.time != levels[count - 1].time;
        levels[count - 1] = level;
    }
    occupancy->levels.count = count;
    LIST_EACH (level, &occupancy->levels)
        occupancy->peak = integer_max(occupancy->peak, level->bits);
}

static void add_residences(Totals *totals, const Problem *problem, const Agenda *agenda,
                           const Trace *trace, Arena *arena) {
    const Hardware *hardware = problem->hardware;
    for (int store = 0; store < hardware->stores.count; store++)
        LIST_PUSH(arena, &totals->stores[store].levels,
                  (Level){0, store == hardware->dram ? problem_resting_bits(problem, arena) : 0});
    LIST_EACH (residence, &trace->residences) {
        if (residence->store == hardware->dram &&
            agenda->blocks.items[residence->block].tensor->layer->is_in_place)
            continue;
        LIST_PUSH(arena, &totals->stores[residence->store].levels,
                  (Level){residence->begin, residence->bits});
        LIST_PUSH(arena, &totals->stores[residence->store].levels,
                  (Level){residence->end, -residence->bits});
    }
    for (int store = 0; store < hardware->stores.count; store++)
        accumulate(&totals->stores[store]);
}

Totals totals_find(const Problem *problem, const Agenda *agenda, const Trace *trace, Arena *arena) {
    const Hardware *hardware = problem->hardware;
    Totals totals = {.layers = ARENA_ARRAY(arena, Tally, problem->layer_count),
                     .sites = ARENA_ARRAY(arena, Tally, hardware->sites.count),
                     .channel_cycles = ARENA_ARRAY(arena, int64_t, hardware->channels.count),
                     .stores = ARENA_ARRAY(arena, Occupancy, hardware->stores.count)};
    add_runs(&totals, problem, agenda, trace);
    add_transfers(&totals, problem, agenda, trace);
    add_residences(&totals, problem, agenda, trace, arena);
    return totals;
}
