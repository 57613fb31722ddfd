/* The tiles of each layer under a plan, what each reads and what it costs. A catalog belongs to one
 * thread, and remembers what it has derived, so that a plan that differs from the last in a few
 * layers is quick to take up.
 *
 * Here a layer's tiles are numbered in the order in which they run: step by step, and within a step
 * split by split. A block is what moves between stores: the whole output of a tile, or the part of
 * a tensor in DRAM that a tile reads. */
#pragma once

#include "schedule/tile_cost.h"

typedef struct TileShape {
    int64_t sizes[MAX_RANK];
    int64_t bits; /* of its output */
} TileShape;

typedef struct Tiling {
    Grid grid;
    int count, split_count;
    int *cells; /* each tile's number in the grid */
    int *tiles; /* and the other way round */
    const TileShape **shapes;
} Tiling;

/* What the tiles of a layer read through one supply. */
typedef struct Link {
    const Tiling *reader, *source; /* the source's is NULL for a tensor in DRAM */
    int *firsts;                   /* of each tile's blocks, and the end of the last one's */
    LIST(int) blocks;              /* tiles of the source, or the link's own blocks */
    LIST(int64_t) own_bits;        /* of those */
    int64_t *bits;                 /* of each tile's blocks together */
    int *latest;                   /* the last block that each step reads, or -1 */
} Link;

typedef struct Binding {
    LayerPlan plan;
    const Tiling *tiling;
    const Link **links; /* one for each supply */
    LIST(const TileCost *) costs;
    bool is_sound;
} Binding;

typedef struct Catalog {
    const Problem *problem;
    Arena *kept;  /* for costs, which other threads read */
    Arena *arena; /* for all else */
    Arena *scratch;
    Table tilings, links;
    int64_t size; /* how many tiles and edges those hold */
    Binding *bindings;
} Catalog;

Catalog *catalog_create(const Problem *problem, Arena *arena);

/* Takes up one layer of a plan, after all that it reads from. NULL if a tile fits no memory of its
 * core, or there are too many edges; `error`, which may be NULL, then says which. */
const Binding *catalog_bind(Catalog *catalog, const LayerPlan *plan, int layer, Error *error);

/* Forgets all if it has grown large. Layers must then be bound anew. */
void catalog_trim(Catalog *catalog);

static inline int binding_site(const Binding *binding, int tile) {
    return binding->plan.cores[tile % binding->tiling->split_count];
}

static inline int64_t link_block_bits(const Link *link, int block) {
    return link->source ? link->source->shapes[block]->bits : link->own_bits.items[block];
}
