#include "schedule/schedule.h"

/* Stream's 2026 format goes by element types; the 2024 format and ZigZag ignore them. */
static Widths conventional_widths(const Hardware *hardware) {
    return hardware->format == HARDWARE_2026
               ? (Widths){0}
               : (Widths){.activation = 8, .weight = 8, .partial = 16};
}

static void warn_of_unmapped(const Workload *workload, Text *warnings) {
    Table seen = {.arena = workload->arena};
    LIST_EACH (layer, &workload->layers) {
        if ((*layer)->output->map || !(*layer)->readings.count ||
            table_get_name(&seen, (*layer)->op_type))
            continue;
        *table_name_slot(&seen, (*layer)->op_type) = *layer;
        text_format(warnings,
                    "%s has no index map here: each tile needs all of its inputs, and costs one "
                    "pass over them\n",
                    string_printable(workload->arena, (*layer)->op_type));
    }
}

/* Below this, no sum of bits or of cycles within one step of a simulation overflows. */
static bool check_traffic(const Problem *problem, Error *error) {
    const Hardware *hardware = problem->hardware;
    double bits = 0;
    for (const ProblemLayer *entry = problem->layers;
         entry < problem->layers + problem->layer_count; entry++) {
        bits += layer_output_bits(entry->layer);
        LIST_EACH (supply, &entry->supplies)
            bits += (double)work_count(supply->feed.source) * supply->reading->bits;
    }
    double slowest = 1;
    LIST_EACH (channel, &hardware->channels)
        slowest = fmin(slowest, channel->bandwidth);
    return bits / slowest <= MAX_MOVED_BITS ||
           error_set(error,
                     "%s: its layers move more than 2^52 bits, or as "
                     "many cycles' worth on the slowest channel of %s",
                     problem->workload->source, hardware->origin->file);
}

static bool check_dram(const Schedule *schedule, Error *error) {
    const Hardware *hardware = schedule->problem->hardware;
    const Store *dram = &hardware->stores.items[hardware->dram];
    int64_t peak = schedule->totals.stores[hardware->dram].peak;
    return hardware->format == HARDWARE_LONE_CORE || peak <= dram->memory->size ||
           yaml_fail(yaml_find(hardware->sites.items[dram->site].core->origin, dram->memory->name),
                     error, "%s cannot fit: it needs %lld bits of DRAM, and there are %lld",
                     schedule->problem->workload->source, (long long)peak,
                     (long long)dram->memory->size);
}

const Schedule *schedule_find(const ScheduleRequest *request, Text *warnings, Arena *arena,
                              Error *error) {
    workload_describe(request->workload, request->widths, conventional_widths(request->hardware));
    const LayerRules *rules = rules_create(request->workload, request->hardware, request->mapping,
                                           &request->fusion, warnings, error);
    if (!rules)
        return NULL;
    text_append(warnings, text_string(&request->hardware->warnings));
    warn_of_unmapped(request->workload, warnings);
    const Problem *problem =
        problem_create(request->workload, request->hardware, rules, request->objective, arena);
    if (!check_traffic(problem, error))
        return NULL;
    Schedule *schedule = ARENA_NEW(arena, Schedule);
    *schedule = (Schedule){problem, request->widths, .trace.arena = arena};
    if (!search_run(problem, &request->search, &schedule->search, arena, error))
        return NULL;
    schedule->best = front_best(&schedule->search.front);
    Catalog *catalog = catalog_create(problem, arena);
    Simulator *simulator = simulator_create(catalog, arena);
    if (!simulator_run(simulator, schedule->best->plan, &(Score){0}, &schedule->trace, error))
        return NULL;
    schedule->bindings = catalog->bindings;
    schedule->agenda = simulator_agenda(simulator);
    schedule->totals = totals_find(problem, schedule->agenda, &schedule->trace, arena);
    return check_dram(schedule, error) ? schedule : NULL;
}
