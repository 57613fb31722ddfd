/* A plan laid out for simulation: every tile in its order of priority, and every block with the
 * stores in which it will be wanted. */
#pragma once

#include "schedule/catalog.h"

enum { NONE = -1, MAX_AGENDA_READS = 1 << 25 };

/* A block's place in one store. */
typedef struct Copy {
    int block, store;
    int next;       /* copy of the same block, or NONE */
    int uses;       /* by tiles that have not run yet */
    int next_use;   /* the first of those tasks */
    int last_read;  /* while the agenda is made */
    int pinned_for; /* one more than the task that needs it now */
    int place;      /* in its store's list of residents */
    bool is_present;
    int64_t taken, ready, last_use; /* when it got its room, its data, and was last needed */
} Copy;

typedef struct Block {
    const Work *tensor;
    int64_t bits;
    int in_dram; /* its first copy */
    int uses;    /* of all its copies */
    /* The last transfer, which another may share if it goes the same way. */
    int sender, channel;
    int64_t sent;
} Block;

typedef struct Read {
    int copy;
    int next_use; /* the next task that reads this copy */
} Read;

typedef struct Task {
    int layer, tile, site;
    const TileCost *cost;
    int output; /* a copy */
    int first_read, read_count;
} Task;

typedef struct Agenda {
    Arena *arena;
    LIST(Task) tasks;
    LIST(Read) reads;
    LIST(Block) blocks;
    LIST(Copy) copies;
    LIST(int) link_blocks;                  /* the first block of each link of each layer */
    int *first_blocks, *first_links, *done; /* by layer */
} Agenda;

/* Replaces what the agenda held, reusing its memory. It fails as catalog_bind does. */
bool agenda_make(Agenda *agenda, Catalog *catalog, const LayerPlan *plan, Error *error);
