#include "schedule/seed.h"

#include "base/integer.h"
#include "schedule/shaping.h"

#include <math.h>

typedef struct Variant {
    double share;      /* of a store that one tile may take */
    double fuses_from; /* the size of a tensor, in stores, from which its layers are fused */
    bool follows;      /* a layer is cut like its producer wherever it can be */
} Variant;

static const Variant variants[SEED_COUNT] = {
    {0.8, INFINITY, false}, {0.25, INFINITY, false}, {0.5, INFINITY, true}, {0.2, 0.5, false},
    {0.2, 0.5, true},       {0.1, 0.1, false},       {0.05, 0.1, true},     {0.02, 0.02, true},
};

typedef struct Seeder {
    Catalog *catalog;
    const Problem *problem;
    Variant variant;
    LayerPlan *plan;
    Arena *scratch;
    int *stack_parts;   /* by layer: how many tiles those of its stack should have */
    int *step_axes;     /* by layer */
    double *site_loads; /* of all layers so far */

    /* Of the layer at hand. */
    int layer;
    LayerPlan best;
    double least;
} Seeder;

/* A layer's cost with nothing else on the chip. */
typedef struct Estimate {
    const Hardware *hardware;
    double *site_cycles, *channel_cycles;
    double dram_cycles, energy;
} Estimate;

static void estimate_transfer(Estimate *estimate, int from, int to, int64_t bits) {
    const Hardware *hardware = estimate->hardware;
    const Route *route = hardware_route(hardware, from, to);
    double cycles = (double)route_cycles(route, bits);
    estimate->energy += hardware_copy_energy(hardware, from, to, bits) + route->energy * cycles;
    if (from == hardware->dram || to == hardware->dram)
        estimate->dram_cycles += cycles;
    else
        for (int channel = 0; channel < route->count; channel++)
            estimate->channel_cycles[route->channels[channel]] += cycles;
}

/* Each block goes once to each store that reads it, and from there to the next. */
static void estimate_supply(const Seeder *seeder, const Binding *binding, int number,
                            Estimate *estimate) {
    const Hardware *hardware = estimate->hardware;
    const Supply *supply = &seeder->problem->layers[seeder->layer].supplies.items[number];
    const Link *link = binding->links[number];
    const Binding *source =
        link->source ? &seeder->catalog->bindings[supply->feed.source->layer->number] : NULL;
    int *holders =
        ARENA_ARRAY(seeder->scratch, int, source ? link->source->count : link->own_bits.count);
    int split_count = binding->tiling->split_count;
    for (int split = 0; split < split_count; split++)
        for (int tile = split; tile < binding->tiling->count; tile += split_count) {
            int store = tile_store(hardware, binding_site(binding, tile),
                                   binding->costs.items[tile], supply->reading->operand);
            for (int edge = link->firsts[tile]; edge < link->firsts[tile + 1]; edge++) {
                int block = link->blocks.items[edge];
                int home = source ? tile_store(hardware, binding_site(source, block),
                                               source->costs.items[block], OPERAND_OUTPUT)
                                  : hardware->dram;
                if (store != home && store + 1 != holders[block])
                    estimate_transfer(estimate,
                                      holders[block] && home == hardware->dram ? holders[block] - 1
                                                                               : home,
                                      store, link_block_bits(link, block));
                holders[block] = store + 1;
            }
        }
}

static double largest_of(const double *values, int count) {
    double largest = 0;
    for (int number = 0; number < count; number++)
        largest = fmax(largest, values[number]);
    return largest;
}

static double estimate_layer(const Seeder *seeder, const Binding *binding) {
    const Hardware *hardware = seeder->problem->hardware;
    Estimate estimate = {
        hardware, .site_cycles = ARENA_ARRAY(seeder->scratch, double, hardware->sites.count),
        .channel_cycles = ARENA_ARRAY(seeder->scratch, double, hardware->channels.count)};
    for (int tile = 0; tile < binding->tiling->count; tile++) {
        const TileCost *cost = binding->costs.items[tile];
        *(cost->streamed ? &estimate.dram_cycles
                         : &estimate.site_cycles[binding_site(binding, tile)]) +=
            (double)cost->cycles;
        estimate.energy += tile_cost_energy(cost);
    }
    for (int supply = 0; supply < seeder->problem->layers[seeder->layer].supplies.count; supply++)
        estimate_supply(seeder, binding, supply, &estimate);
    double cycles = largest_of(estimate.site_cycles, hardware->sites.count) +
                    largest_of(estimate.channel_cycles, hardware->channels.count) +
                    estimate.dram_cycles;
    arena_reset(seeder->scratch);
    return cycles * seeder->problem->prices.cycles +
           estimate.energy * seeder->problem->prices.energy;
}

/* `fits` adds the steps that the variant calls for: first those of the stack, then any more. */
static void consider(Seeder *seeder, LayerPlan candidate, bool fits, double discount) {
    LayerPlan *plan = &seeder->plan[seeder->layer];
    candidate.is_fused = plan->is_fused;
    *plan = candidate;
    problem_conform_layer(seeder->problem, seeder->plan, seeder->layer);
    if (fits) {
        int64_t tiles = cuts_count(plan->cuts.steps) * cuts_count(plan->cuts.splits);
        plan->cuts.steps[seeder->step_axes[seeder->layer]] *=
            (int)integer_max(seeder->stack_parts[seeder->layer] / tiles, 1);
        problem_conform_layer(seeder->problem, seeder->plan, seeder->layer);
        shaping_fit_steps(
            seeder->problem, seeder->layer, plan,
            seeder->stack_parts[seeder->layer] > 1 ? 0.6 : fmax(seeder->variant.share, 0.25));
        problem_conform_layer(seeder->problem, seeder->plan, seeder->layer);
    }
    const Binding *binding = catalog_bind(seeder->catalog, plan, seeder->layer, NULL);
    double cost = binding ? discount * estimate_layer(seeder, binding) : INFINITY;
    if (cost < seeder->least) {
        seeder->least = cost;
        seeder->best = *plan;
    }
}

static void consider_team(Seeder *seeder, const Team *team) {
    const ProblemLayer *entry = &seeder->problem->layers[seeder->layer];
    int idlest = 0;
    for (int member = 1; member < team->count; member++)
        if (seeder->site_loads[team->sites[member]] < seeder->site_loads[team->sites[idlest]])
            idlest = member;
    LayerPlan candidate = layer_plan_whole();
    shaping_split(&candidate, 0, 1, team, idlest);
    consider(seeder, candidate, true, 1);
    for (int count = team->count; count > 1; count /= 4)
        for (int axis = 0; axis < entry->layer->output->shape.rank; axis++) {
            if (!(entry->rules->open_axes >> axis & 1) || work_size(entry->layer->output, axis) < 2)
                continue;
            shaping_split(&candidate, axis, count, team, 0);
            consider(seeder, candidate, true, 1);
        }
}

static bool place_layer(Seeder *seeder, Error *error) {
    const ProblemLayer *entry = &seeder->problem->layers[seeder->layer];
    seeder->least = INFINITY;
    for (int supply = 0; supply < entry->supplies.count && supply < 4; supply++) {
        const Feed *feed = &entry->supplies.items[supply].feed;
        if (feed->source->layer)
            consider(seeder, shaping_follow(feed, &seeder->plan[feed->source->layer->number]),
                     !shaping_is_light(entry->layer), seeder->variant.follows ? 0.6 : 1);
    }
    for (int member = 0; member < entry->rules->cores.count; member++) {
        Team team = team_of(seeder->problem, seeder->layer, member);
        if (team.sites[0] == entry->rules->cores.items[member])
            consider_team(seeder, &team);
    }
    if (seeder->least < INFINITY)
        seeder->plan[seeder->layer] = seeder->best;
    const Binding *binding =
        catalog_bind(seeder->catalog, &seeder->plan[seeder->layer], seeder->layer, error);
    for (int tile = 0; binding && tile < binding->tiling->count; tile++)
        seeder->site_loads[binding_site(binding, tile)] +=
            (double)binding->costs.items[tile]->cycles;
    return binding;
}

static double weight_bits(const ProblemLayer *entry) {
    double bits = 0;
    LIST_EACH (supply, &entry->supplies) {
        if (!supply->feed.source->layer && supply->reading->operand == OPERAND_WEIGHT)
            bits += (double)work_count(supply->feed.source) * supply->reading->bits;
    }
    return bits;
}

static double largest_store(const Hardware *hardware) {
    double size = 0;
    for (int store = 0; store < hardware->stores.count; store++)
        if (store != hardware->dram &&
            hardware_computes(hardware, hardware->stores.items[store].site))
            size = fmax(size, (double)hardware->stores.items[store].memory->size);
    return size;
}

/* The axis that carries on the rows of a producer, or else the layer's own rows. */
static int choose_step_axis(const Seeder *seeder, const ProblemLayer *entry) {
    const Layer *layer = entry->layer;
    LIST_EACH (supply, &entry->supplies) {
        const Layer *producer = supply->feed.source->layer;
        int axis = producer
                       ? shaping_carried_axis(&supply->feed, seeder->step_axes[producer->number])
                       : -1;
        if (axis >= 0 && work_size(layer->output, axis) >= 4 &&
            layer_output_bits(producer) * 8 >= layer_output_bits(layer))
            return axis;
    }
    for (int loop = 0; loop < layer->nest.count; loop++)
        if (string_position_among(layer->loops[loop].name, "OZ|OY|OX|D") >= 0 &&
            layer->loops[loop].map_loop < layer->output->shape.rank)
            return layer->loops[loop].map_loop;
    return 0;
}

/* Layers fuse across large tensors for as long as their weights fit a core together. */
static void choose_stacks(Seeder *seeder) {
    const Problem *problem = seeder->problem;
    double capacity = largest_store(problem->hardware);
    double weights = 0;
    int large_until = -1; /* the last reader of a large tensor */
    for (int layer = 0; layer < problem->layer_count; layer++) {
        const ProblemLayer *entry = &problem->layers[layer];
        double own = weight_bits(entry);
        seeder->plan[layer] = layer_plan_whole();
        seeder->plan[layer].is_fused = layer <= large_until && weights + own < capacity;
        seeder->step_axes[layer] = choose_step_axis(seeder, entry);
        weights = own + (seeder->plan[layer].is_fused ? weights : 0);
        if (layer_output_bits(entry->layer) > capacity * seeder->variant.fuses_from)
            large_until = (int)integer_max(large_until, entry->last_reader);
    }
    problem_conform(problem, seeder->plan);
}

/* All layers of a stack take the same steps: enough for its largest tensor. */
static void size_stacks(Seeder *seeder) {
    const Problem *problem = seeder->problem;
    double most = largest_store(problem->hardware) * seeder->variant.share;
    for (int first = 0, end = 0; first < problem->layer_count; first = end) {
        end = problem_stack_end(problem, seeder->plan, first);
        int parts = 1;
        for (int layer = first; layer < end && end > first + 1; layer++)
            while (parts < MAX_SEARCHED_TILES &&
                   layer_output_bits(problem->layers[layer].layer) > most * parts)
                parts *= 2;
        for (int layer = first; layer < end; layer++)
            seeder->stack_parts[layer] = parts;
    }
}

bool seed_build(Catalog *catalog, int variant, LayerPlan *plan, Arena *scratch, Error *error) {
    const Problem *problem = catalog->problem;
    Seeder seeder = {catalog,
                     problem,
                     variants[variant],
                     plan,
                     arena_create(scratch),
                     .stack_parts = ARENA_ARRAY(scratch, int, problem->layer_count),
                     .step_axes = ARENA_ARRAY(scratch, int, problem->layer_count),
                     .site_loads = ARENA_ARRAY(scratch, double, problem->hardware->sites.count)};
    choose_stacks(&seeder);
    size_stacks(&seeder);
    for (; seeder.layer < problem->layer_count; seeder.layer++)
        if (!place_layer(&seeder, error))
            return false;
    return true;
}
