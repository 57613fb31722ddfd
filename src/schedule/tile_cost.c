#include "schedule/tile_cost.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>
#include <xxhash.h>

enum { BUCKET_COUNT = 1 << 15 };

/* No tile takes longer, so that sums of cycles cannot overflow. */
static const double MAX_TILE_CYCLES = 0x1p44;

typedef struct CostKey {
    const Core *core;
    int kind;
    unsigned streamed;
    int64_t sizes[MAX_RANK];
} CostKey;

typedef struct CostEntry {
    const struct CostEntry *next;
    CostKey key;
    bool fits;
    TileCost cost;
} CostEntry;

/* Entries are only ever added, at the head of a bucket. Two threads may add the same one. */
struct CostCache {
    _Atomic(const CostEntry *) buckets[BUCKET_COUNT];
};

struct CostCache *cost_cache_create(Arena *arena) {
    return ARENA_NEW(arena, struct CostCache);
}

/* An input outside the nest, such as a bias, is read once from the memory that holds it. */
static void add_other_inputs(const Layer *layer, const CostKey *key, const Memory *dram,
                             TileCost *cost) {
    LIST_EACH (reading, &layer->readings) {
        if (reading->is_in_nest)
            continue;
        bool is_streamed = key->streamed >> reading->operand & 1;
        const Memory *memory = is_streamed ? dram : core_top_memory(key->core, reading->operand);
        const Lane *lane = &memory->lanes[reading->operand][TO_BELOW];
        double bits = reading_elements(layer, reading, key->sizes) * reading->bits;
        double words =
            ceil(bits / (double)lane->granule) * (double)lane->granule / (double)lane->width;
        cost->cycles += (int64_t)fmin(ceil(words), MAX_TILE_CYCLES);
        *(is_streamed ? &cost->dram_energy : &cost->memory_energy) += words * memory->read_energy;
    }
}

static bool compute_cost(const Problem *problem, const CostKey *key, TileCost *cost) {
    const ProblemLayer *entry = &problem->layers[key->kind];
    const Memory *dram = problem->hardware->stores.items[problem->hardware->dram].memory;
    bool is_lone = problem->hardware->format == HARDWARE_LONE_CORE;
    Nest nest = layer_tile_nest(entry->layer, key->sizes);
    Hierarchy hierarchy = hierarchy_create(key->core, &nest, dram, key->streamed);
    CoreRules rules = rules_for_core(entry->rules, entry->layer, key->core, is_lone);
    CoreCost found;
    if (!core_search(&(CoreProblem){&nest, &hierarchy, &rules, problem->objective, is_lone},
                     &found) ||
        found.cycles > MAX_TILE_CYCLES)
        return false;
    int passes = layer_passes(entry->layer);
    double dram_energy = found.memory_energy[key->core->memory_count];
    *cost = (TileCost){.streamed = key->streamed,
                       .cycles = (int64_t)ceil(found.cycles - 1e-6) * passes,
                       .stall = (found.cycles - found.temporal) * passes,
                       .unit_energy = found.unit_energy * passes,
                       .memory_energy = (found.energy - found.unit_energy - dram_energy) * passes,
                       .dram_energy = dram_energy * passes};
    add_other_inputs(entry->layer, key, dram, cost);
    return true;
}

static const TileCost *look_up(const Problem *problem, const CostKey *key, Arena *arena) {
    _Atomic(const CostEntry *) *bucket =
        &problem->costs->buckets[XXH3_64bits(key, sizeof *key) % BUCKET_COUNT];
    const CostEntry *entry = atomic_load(bucket);
    while (entry && memcmp(&entry->key, key, sizeof *key) != 0)
        entry = entry->next;
    if (entry)
        return entry->fits ? &entry->cost : NULL;
    CostEntry *added = ARENA_NEW(arena, CostEntry);
    added->key = *key;
    added->fits = compute_cost(problem, key, &added->cost);
    added->next = atomic_load(bucket);
    while (!atomic_compare_exchange_weak(bucket, &added->next, added)) {
    }
    return added->fits ? &added->cost : NULL;
}

/* The largest operand still on the core, of those in an overfull store or else of all; -1 if none.
 */
static int largest_resident(const Hardware *hardware, const Site *site, const int64_t *bits,
                            unsigned streamed, bool only_overfull) {
    int largest = -1;
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        int64_t total = 0;
        for (int other = 0; other < OPERAND_COUNT; other++)
            total += !(streamed >> other & 1) && site->stores[other] == site->stores[operand]
                         ? bits[other]
                         : 0;
        bool is_overfull = total > hardware->stores.items[site->stores[operand]].memory->size;
        if (!(streamed >> operand & 1) && (is_overfull || !only_overfull) &&
            (largest < 0 || bits[operand] > bits[largest]))
            largest = operand;
    }
    return largest;
}

const TileCost *tile_cost_find(const Problem *problem, int layer, const int64_t *sizes, int site,
                               const int64_t bits[OPERAND_COUNT], Arena *arena) {
    const Hardware *hardware = problem->hardware;
    const Site *place = &hardware->sites.items[site];
    CostKey key = {.core = place->core, .kind = problem->layers[layer].kind};
    memcpy(key.sizes, sizes, sizeof key.sizes);
    if (hardware->format == HARDWARE_LONE_CORE)
        return look_up(problem, &key, arena);
    for (;;) {
        int operand = largest_resident(hardware, place, bits, key.streamed, true);
        if (operand < 0) {
            const TileCost *cost = look_up(problem, &key, arena);
            operand = largest_resident(hardware, place, bits, key.streamed, false);
            if (cost || operand < 0)
                return cost;
        }
        key.streamed |= 1U << operand;
    }
}
