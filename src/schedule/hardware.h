/* A chip: cores, their outermost memories, and the channels that join them to each other and to
 * DRAM. */
#pragma once

#include "base/limits.h"
#include "schedule/core.h"

#include <math.h>

typedef enum HardwareFormat {
    HARDWARE_2024,
    HARDWARE_2026,
    HARDWARE_LONE_CORE, /* ZigZag's: all data starts and ends in the core's outermost memories */
} HardwareFormat;

/* An outermost memory, which holds whole tiles between the layers. Cores may share one. */
typedef struct Store {
    const Memory *memory;
    int site; /* the first core that has it */
    int64_t read_width, write_width;
} Store;

/* One transfer at a time: one direction of a link, or a whole bus. */
typedef struct Channel {
    const char *name;
    double bandwidth;
    double energy; /* of a busy cycle */
} Channel;

/* A transfer holds all of its route's channels at once. Within a core it needs none. */
typedef struct Route {
    bool exists;
    int count;
    const int *channels;      /* from the receiver back */
    double bandwidth, energy; /* the narrowest, and the sum */
} Route;

/* A core at its place on the chip. */
typedef struct Site {
    const Core *core; /* sites made from one description share it */
    int stores[OPERAND_COUNT];
} Site;

typedef struct Hardware {
    const char *name;
    const Yaml *origin;
    LIST(const char *) core_files;
    Text warnings; /* one on each line */
    HardwareFormat format;
    LIST(Site) sites; /* by core id */
    LIST(Store) stores;
    LIST(Channel) channels;
    int dram;      /* the store in which inputs start and results end */
    Route *routes; /* between every two stores */
} Hardware;

/* Core files are looked for around `description`'s own file. NULL on failure. */
const Hardware *hardware_read(const Yaml *description, Arena *arena, Error *error);

static inline const Route *hardware_route(const Hardware *hardware, int from, int to) {
    return &hardware->routes[from * hardware->stores.count + to];
}

static inline int64_t route_cycles(const Route *route, int64_t bits) {
    return (int64_t)ceil((double)bits / route->bandwidth);
}

/* Of reading the bits from one store and writing them to another. */
double hardware_copy_energy(const Hardware *hardware, int from, int to, int64_t bits);

/* Such as "core 2 sram_2MB". */
const char *hardware_store_name(const Hardware *hardware, int store, Arena *arena);

/* Whether the core has arithmetic units that a layer can use. */
bool hardware_computes(const Hardware *hardware, int site);

/* Reads the id of such a core. */
int hardware_read_worker(const Hardware *hardware, const Yaml *id, Error *error);
