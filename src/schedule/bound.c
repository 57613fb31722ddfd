#include "schedule/bound.h"

#include "base/integer.h"

/* Of the channels by which DRAM sends, and if `both_ways` of those by which it receives too. */
static double dram_bandwidth(const Hardware *hardware, bool both_ways, Arena *scratch) {
    bool *is_used = ARENA_ARRAY(scratch, bool, hardware->channels.count);
    for (int store = 0; store < hardware->stores.count; store++) {
        const Route *out = hardware_route(hardware, hardware->dram, store);
        const Route *in = hardware_route(hardware, store, hardware->dram);
        if (out->count)
            is_used[out->channels[out->count - 1]] = true;
        if (in->count && both_ways)
            is_used[in->channels[0]] = true;
    }
    double channels = 0;
    for (int channel = 0; channel < hardware->channels.count; channel++)
        channels += is_used[channel] ? hardware->channels.items[channel].bandwidth : 0;
    /* A tile that streams its operands goes at the speed of the DRAM's own ports. */
    const Store *dram = &hardware->stores.items[hardware->dram];
    const Lane *lanes = dram->memory->lanes[OPERAND_OUTPUT];
    bool writes_apart = both_ways && lanes[TO_BELOW].port != lanes[FROM_BELOW].port;
    return fmax(channels, (double)(dram->read_width + (writes_apart ? dram->write_width : 0)));
}

/* Of each tensor that starts in DRAM, the most that one layer reads. */
static double fetched_bits(const Problem *problem, Arena *scratch) {
    int64_t *most = ARENA_ARRAY(scratch, int64_t, problem->workload->works.count);
    double total = 0;
    for (int layer = 0; layer < problem->layer_count; layer++) {
        const Shape *shape = &problem->layers[layer].layer->output->shape;
        Box all = box_whole(shape);
        LIST_EACH (supply, &problem->layers[layer].supplies) {
            if (supply->feed.source->layer)
                continue;
            Region read = feed_trace(&supply->feed, &all, scratch);
            int64_t *bits = &most[supply->feed.source->number];
            int64_t more =
                supply_bits(supply, grid_of_shape(shape).sizes, region_count(&read)) - *bits;
            total += (double)integer_max(more, 0);
            *bits += integer_max(more, 0);
        }
    }
    return total;
}

static Score dram_bound(const Problem *problem, Arena *scratch) {
    const Hardware *hardware = problem->hardware;
    if (hardware->format == HARDWARE_LONE_CORE)
        return (Score){0};
    const Store *dram = &hardware->stores.items[hardware->dram];
    double fetched = fetched_bits(problem, scratch);
    double results = 0;
    LIST_EACH (layer, &problem->workload->layers)
        results += (*layer)->is_result ? layer_output_bits(*layer) : 0;
    return (Score){fmax(fetched / dram_bandwidth(hardware, false, scratch),
                        (fetched + results) / dram_bandwidth(hardware, true, scratch)),
                   fetched / (double)dram->read_width * dram->memory->read_energy +
                       results / (double)dram->write_width * dram->memory->write_energy};
}

/* The most units of a core that any tile of the layer can use. */
static double usable_units(const Problem *problem, const Layer *layer, const LayerRules *allowed,
                           const Core *core) {
    const Nest *nest = &layer->nest;
    CoreRules rules =
        rules_for_core(allowed, layer, core, problem->hardware->format == HARDWARE_LONE_CORE);
    double units = 1;
    for (int axis = 0; axis < MAX_ARRAY_AXES; axis++) {
        double used = rules.given_axes >> axis & 1 ? 1 : INFINITY;
        for (int loop = 0; loop < nest->count; loop++)
            used *=
                (double)integer_clamp(rules.factors[axis][loop], 1,
                                      layer->style == NEST_EXACT ? nest->sizes[loop] : INT32_MAX);
        units *= fmin(used, (double)core->axis_sizes[axis]);
    }
    return units;
}

static Score cores_bound(const Problem *problem, bool follows_mapping, Arena *scratch) {
    const Hardware *hardware = problem->hardware;
    bool *is_used = ARENA_ARRAY(scratch, bool, hardware->sites.count);
    Score bound = {0};
    double all_work = 0;
    double all_units = 0;
    double core_cycles = 0;
    int core_count = 0;
    for (const ProblemLayer *entry = problem->layers;
         entry < problem->layers + problem->layer_count; entry++) {
        const Layer *layer = entry->layer;
        LayerRules rules = follows_mapping ? *entry->rules : rules_open(hardware, layer, scratch);
        if (!rules.cores.count)
            continue;
        /* Of any other nest, only one operation for each element and pass is certain. */
        double work = layer->style == NEST_EXACT
                          ? nest_work(&layer->nest)
                          : (double)work_count(layer->output) * layer_passes(layer);
        double fastest = 0;
        double together = 0;
        double unit_energy = INFINITY;
        LIST_EACH (site, &rules.cores) {
            const Core *core = hardware->sites.items[*site].core;
            double units = usable_units(problem, layer, &rules, core);
            fastest = fmax(fastest, units);
            together += units;
            unit_energy = fmin(unit_energy, core->unit_energy);
            all_units += is_used[*site] ? 0 : (double)core->unit_count;
            core_count += !is_used[*site];
            is_used[*site] = true;
        }
        all_work += work;
        core_cycles += work / fastest;
        bound.cycles = fmax(bound.cycles, work / together);
        bound.energy += work * unit_energy;
    }
    if (core_count)
        bound.cycles = fmax(bound.cycles, fmax(all_work / all_units, core_cycles / core_count));
    return bound;
}

static Score combine(Score cores, Score dram) {
    return (Score){floor(fmax(cores.cycles, dram.cycles)), cores.energy + dram.energy};
}

Bounds bounds_find(const Problem *problem, Arena *scratch) {
    Score dram = dram_bound(problem, scratch);
    return (Bounds){combine(cores_bound(problem, true, scratch), dram),
                    combine(cores_bound(problem, false, scratch), dram)};
}
