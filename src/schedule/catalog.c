#include "schedule/catalog.h"

#include "base/integer.h"
#include "schedule/dependency.h"

#include <string.h>

enum { MAX_LINK_EDGES = 1 << 24, MAX_CATALOG_SIZE = 1 << 22 };

static void start_afresh(Catalog *catalog) {
    const Problem *problem = catalog->problem;
    arena_reset(catalog->arena);
    catalog->scratch = arena_create(catalog->arena);
    catalog->tilings = catalog->links = (Table){.arena = catalog->arena};
    catalog->size = 0;
    catalog->bindings = ARENA_ARRAY(catalog->arena, Binding, problem->layer_count);
    for (int layer = 0; layer < problem->layer_count; layer++)
        catalog->bindings[layer].links =
            ARENA_ARRAY(catalog->arena, const Link *, problem->layers[layer].supplies.count);
}

Catalog *catalog_create(const Problem *problem, Arena *arena) {
    Catalog *catalog = ARENA_NEW(arena, Catalog);
    *catalog =
        (Catalog){.problem = problem, .kept = arena_create(arena), .arena = arena_create(arena)};
    start_afresh(catalog);
    return catalog;
}

void catalog_trim(Catalog *catalog) {
    if (catalog->size > MAX_CATALOG_SIZE)
        start_afresh(catalog);
}

/* Tiles mostly have the shape of one of the last few. */
static const TileShape *intern_shape(const Tiling *tiling, int cell, const TileShape *shape,
                                     Arena *arena) {
    for (int earlier = cell - 1; earlier >= 0 && earlier >= cell - 8; earlier--)
        if (!memcmp(tiling->shapes[tiling->tiles[earlier]], shape, sizeof *shape))
            return tiling->shapes[tiling->tiles[earlier]];
    return ARENA_COPY(arena, TileShape, shape, 1);
}

static const Tiling *tiling_create(const Layer *layer, const Cuts *cuts, Arena *arena) {
    Tiling *tiling = ARENA_NEW(arena, Tiling);
    tiling->grid = cuts_grid(cuts, layer);
    tiling->count = (int)grid_count(&tiling->grid);
    tiling->split_count = (int)cuts_count(cuts->splits);
    tiling->cells = ARENA_ARRAY(arena, int, tiling->count);
    tiling->tiles = ARENA_ARRAY(arena, int, tiling->count);
    tiling->shapes = ARENA_ARRAY(arena, const TileShape *, tiling->count);
    for (int cell = 0; cell < tiling->count; cell++) {
        int parts[MAX_RANK];
        grid_locate(&tiling->grid, cell, parts);
        Box box = grid_box(&tiling->grid, parts);
        TileShape shape = {.bits = box_count(&box, tiling->grid.rank) *
                                   layer->nest.operands[OPERAND_OUTPUT].bits};
        int step = 0;
        int split = 0;
        for (int axis = 0; axis < tiling->grid.rank; axis++) {
            shape.sizes[axis] = box.ranges[axis].count;
            int steps = cuts->steps[axis];
            int place = parts[axis] % steps;
            step = step * steps + (parts[axis] / steps % 2 ? steps - 1 - place : place);
            split = split * cuts->splits[axis] + parts[axis] / steps;
        }
        int tile = tiling->tiles[cell] = step * tiling->split_count + split;
        tiling->cells[tile] = cell;
        tiling->shapes[tile] = intern_shape(tiling, cell, &shape, arena);
    }
    return tiling;
}

static const Tiling *find_tiling(Catalog *catalog, int layer, const Cuts *cuts) {
    struct {
        int layer;
        Cuts cuts;
    } key = {layer, *cuts};
    void **slot = table_slot(&catalog->tilings, &key, sizeof key);
    if (!*slot) {
        const Tiling *tiling =
            tiling_create(catalog->problem->layers[layer].layer, cuts, catalog->arena);
        catalog->size += tiling->count + 64;
        *slot = (void *)tiling;
    }
    return *slot;
}

/* Tiles that agree on every axis which bears on a tensor in DRAM read the same block of it. */
static int shared_cell(const Supply *supply, const Grid *grid, const int *parts) {
    unsigned axes = supply->reading->is_chosen_by_data ? ~0U : 0;
    LIST_EACH (strand, &supply->feed.strands)
        axes |= strand->source_axes ? strand->reader_axes : 0;
    int cell = 0;
    for (int axis = 0; axis < grid->rank; axis++)
        cell = cell * grid->parts[axis] + (axes >> axis & 1 ? parts[axis] : 0);
    return cell;
}

static void fill_link(Link *link, const Supply *supply, const Dependency *dependency, Arena *arena,
                      Arena *scratch) {
    const Tiling *reader = link->reader;
    int *own_blocks = ARENA_ARRAY(scratch, int, reader->count); /* by cell, counted from 1 */
    Needs needs = {0};
    for (int tile = 0; tile < reader->count; tile++) {
        int parts[MAX_RANK];
        grid_locate(&reader->grid, reader->cells[tile], parts);
        dependency_list(dependency, parts, &needs, scratch);
        int *latest = &link->latest[tile / reader->split_count];
        *latest = tile % reader->split_count ? *latest : -1;
        LIST_EACH (need, &needs) {
            int *own = link->source ? NULL : &own_blocks[shared_cell(supply, &reader->grid, parts)];
            if (own && !*own) {
                LIST_PUSH(arena, &link->own_bits,
                          supply_bits(supply, reader->shapes[tile]->sizes, need->elements));
                *own = link->own_bits.count;
            }
            int block = own ? *own - 1 : link->source->tiles[need->tile];
            link->blocks.items[link->blocks.count++] = block;
            link->bits[tile] += link_block_bits(link, block);
            *latest = (int)integer_max(*latest, block);
        }
        link->firsts[tile + 1] = link->blocks.count;
    }
}

static const Link *link_create(Catalog *catalog, const Supply *supply, const Tiling *reader,
                               const Tiling *source) {
    Arena *arena = catalog->arena;
    Grid whole = grid_of_shape(&supply->feed.source->shape);
    const Dependency *dependency =
        dependency_create(&supply->feed, &reader->grid, source ? &source->grid : &whole,
                          MAX_LINK_EDGES, catalog->scratch, arena_create(catalog->scratch));
    Link *link = NULL;
    if (dependency) {
        link = ARENA_NEW(arena, Link);
        *link = (Link){reader,
                       source,
                       ARENA_ARRAY(arena, int, reader->count + 1),
                       .blocks.items = ARENA_ARRAY(arena, int, dependency_edge_count(dependency)),
                       .bits = ARENA_ARRAY(arena, int64_t, reader->count),
                       .latest = ARENA_ARRAY(arena, int, reader->count / reader->split_count)};
        fill_link(link, supply, dependency, arena, catalog->scratch);
        catalog->size += link->blocks.count + reader->count + 32;
    }
    arena_reset(catalog->scratch);
    return link;
}

static const Link *find_link(Catalog *catalog, const Supply *supply, const Tiling *reader,
                             const Tiling *source) {
    const void *key[] = {supply, reader, source};
    void **slot = table_slot(&catalog->links, (const void *)key, sizeof key);
    if (!*slot)
        *slot = (void *)link_create(catalog, supply, reader, source);
    return *slot;
}

static const Tiling *source_tiling(const Catalog *catalog, const Supply *supply) {
    const Layer *producer = supply->feed.source->layer;
    return producer ? catalog->bindings[producer->number].tiling : NULL;
}

static bool is_current(const Catalog *catalog, const LayerPlan *plan, int layer) {
    const Binding *binding = &catalog->bindings[layer];
    const ProblemLayer *entry = &catalog->problem->layers[layer];
    if (!binding->is_sound || memcmp(&binding->plan, plan, sizeof *plan) != 0)
        return false;
    for (int supply = 0; supply < entry->supplies.count; supply++)
        if (binding->links[supply]->source !=
            source_tiling(catalog, &entry->supplies.items[supply]))
            return false;
    return true;
}

static bool refuse_tile(const Catalog *catalog, int layer, int site, Error *error) {
    const Problem *problem = catalog->problem;
    const Layer *refused = problem->layers[layer].layer;
    const Core *core = problem->hardware->sites.items[site].core;
    yaml_fail(core->origin, error, "the %s that makes %s cannot fit the memories of core %d, %s",
              refused->op_type, string_quote(catalog->scratch, refused->output->name), site,
              string_quote(catalog->scratch, core->name));
    return problem->hardware->format == HARDWARE_LONE_CORE &&
           error_note(error, "a core on its own must hold a whole layer in its outermost memories");
}

static bool cost_tiles(Catalog *catalog, Binding *binding, int layer, Error *error) {
    const ProblemLayer *entry = &catalog->problem->layers[layer];
    binding->costs.count = 0;
    for (int tile = 0; tile < binding->tiling->count; tile++) {
        const TileShape *shape = binding->tiling->shapes[tile];
        int64_t bits[OPERAND_COUNT] = {[OPERAND_OUTPUT] = shape->bits};
        for (int supply = 0; supply < entry->supplies.count; supply++)
            bits[entry->supplies.items[supply].reading->operand] +=
                binding->links[supply]->bits[tile];
        int site = binding_site(binding, tile);
        const TileCost *cost =
            tile_cost_find(catalog->problem, layer, shape->sizes, site, bits, catalog->kept);
        if (!cost)
            return error && refuse_tile(catalog, layer, site, error);
        LIST_PUSH(catalog->arena, &binding->costs, cost);
    }
    return true;
}

const Binding *catalog_bind(Catalog *catalog, const LayerPlan *plan, int layer, Error *error) {
    Binding *binding = &catalog->bindings[layer];
    const ProblemLayer *entry = &catalog->problem->layers[layer];
    if (is_current(catalog, plan, layer))
        return binding;
    binding->is_sound = false;
    binding->plan = *plan;
    binding->tiling = find_tiling(catalog, layer, &plan->cuts);
    for (int number = 0; number < entry->supplies.count; number++) {
        const Supply *supply = &entry->supplies.items[number];
        binding->links[number] =
            find_link(catalog, supply, binding->tiling, source_tiling(catalog, supply));
        if (binding->links[number])
            continue;
        if (error)
            error_set(error, "the tiles of %s have more than %d edges: use fewer",
                      string_quote(catalog->scratch, entry->layer->output->name), MAX_LINK_EDGES);
        return NULL;
    }
    binding->is_sound = cost_tiles(catalog, binding, layer, error);
    return binding->is_sound ? binding : NULL;
}
