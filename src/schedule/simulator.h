/* Plays a plan on the chip, event by event.
 *
 * Tiles are placed in their order of priority, and each core runs its own in that order. Whatever
 * a tile needs is put at the earliest time at which its source, a route and room are all free, so
 * weights arrive while earlier tiles still compute. docs/schedule.md has the rules. */
#pragma once

#include "schedule/agenda.h"

typedef enum TransferKind {
    TRANSFER_FETCH,
    TRANSFER_BETWEEN_CORES,
    TRANSFER_EVICTION,
    TRANSFER_RESULT,
    TRANSFER_KIND_COUNT,
} TransferKind;

typedef struct Transfer {
    TransferKind kind;
    int block, from, to; /* the latter two are stores */
    int task;            /* that called for it */
    int64_t begin, end;
    double memory_energy, link_energy;
    bool is_shared; /* it rides on an earlier transfer of the block, and takes no channel */
} Transfer;

/* A task's time. While it streams, it holds the routes to and from DRAM. */
typedef struct Run {
    int64_t begin, end;
    double link_energy;
    LIST(int) channels;
} Run;

/* Room that is taken in a store: by a block, or by the buffers of a streaming tile (NONE). */
typedef struct Residence {
    int block, store;
    int64_t bits, begin, ready, end;
} Residence;

typedef struct Trace {
    Arena *arena;
    LIST(Run) runs; /* one for each task */
    LIST(Transfer) transfers;
    LIST(Residence) residences;
} Trace;

typedef struct Simulator Simulator;

/* A simulator belongs to one thread. */
Simulator *simulator_create(Catalog *catalog, Arena *arena);

/* `trace` and `error` may be NULL. It fails as agenda_make does. */
bool simulator_run(Simulator *simulator, const LayerPlan *plan, Score *score, Trace *trace,
                   Error *error);

/* Of the last run: for each layer, its tiles with their waits and transfers. */
const Score *simulator_layer_scores(const Simulator *simulator);

/* Of the last run. */
const Agenda *simulator_agenda(const Simulator *simulator);
