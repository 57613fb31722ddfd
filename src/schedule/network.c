#include "schedule/network.h"

#include <math.h>

typedef struct Hop {
    int depth; /* 0 until the site is reached */
    int previous, channel;
    double bandwidth;
} Hop;

typedef struct Walk {
    const Hardware *hardware;
    const Wirings *wirings;
    Hop *hops;
} Walk;

static bool site_has_store(const Site *site, int store) {
    return site->stores[OPERAND_INPUT] == store || site->stores[OPERAND_WEIGHT] == store ||
           site->stores[OPERAND_OUTPUT] == store;
}

static bool cross_channel(Walk *walk, const Wiring *wiring, int depth, int closed_site) {
    int channel = wiring->channel;
    Hop best = {.depth = depth + 1, .channel = channel};
    LIST_EACH (sender, &wiring->senders) {
        const Hop *hop = &walk->hops[*sender];
        double bandwidth = fmin(hop->bandwidth, walk->hardware->channels.items[channel].bandwidth);
        if (hop->depth == depth && *sender != closed_site && bandwidth > best.bandwidth) {
            best.previous = *sender;
            best.bandwidth = bandwidth;
        }
    }
    bool reached = false;
    LIST_EACH (receiver, &wiring->receivers) {
        Hop *hop = &walk->hops[*receiver];
        if ((!hop->depth || hop->depth == best.depth) && best.bandwidth > hop->bandwidth) {
            *hop = best;
            reached = true;
        }
    }
    return reached;
}

/* Breadth first from every site that has the store, without sending from `closed_site`. */
static void walk_from(Walk *walk, int store, int closed_site) {
    const Hardware *hardware = walk->hardware;
    for (int site = 0; site < hardware->sites.count; site++)
        walk->hops[site] = site_has_store(&hardware->sites.items[site], store)
                               ? (Hop){.depth = 1, .bandwidth = INFINITY}
                               : (Hop){0};
    bool reached = true;
    for (int depth = 1; reached; depth++) {
        reached = false;
        LIST_EACH (wiring, walk->wirings)
            reached |= cross_channel(walk, wiring, depth, closed_site);
    }
}

static Route route_to(const Walk *walk, int site, Arena *arena) {
    const Hop *hop = &walk->hops[site];
    int *channels = ARENA_ARRAY(arena, int, hop->depth);
    Route route = {.exists = true, .channels = channels, .bandwidth = hop->bandwidth};
    for (; hop->depth > 1; hop = &walk->hops[hop->previous]) {
        /* In and out of DRAM may be the same channel. */
        if (route.count && channels[route.count - 1] == hop->channel)
            continue;
        channels[route.count++] = hop->channel;
        route.energy += walk->hardware->channels.items[hop->channel].energy;
    }
    return route;
}

static void record_routes(const Walk *walk, int from, Route *routes, Arena *arena) {
    const Hardware *hardware = walk->hardware;
    for (int site = 0; site < hardware->sites.count; site++) {
        int length = walk->hops[site].depth - 1;
        for (int operand = 0; length >= 0 && operand < OPERAND_COUNT; operand++) {
            int to = hardware->sites.items[site].stores[operand];
            if (routes[to].exists && routes[to].count <= length)
                continue;
            routes[to] = route_to(walk, site, arena);
            if (!length)
                routes[to].bandwidth = fmin((double)hardware->stores.items[from].read_width,
                                            (double)hardware->stores.items[to].write_width);
        }
    }
}

void network_find_routes(Hardware *hardware, const Wirings *wirings, Arena *arena) {
    size_t count = hardware->stores.count;
    Walk walk = {hardware, wirings, ARENA_ARRAY(arena, Hop, hardware->sites.count)};
    Route *detours = ARENA_ARRAY(arena, Route, count);
    hardware->routes = ARENA_ARRAY(arena, Route, count * count);
    for (int from = 0; from < hardware->stores.count; from++) {
        Route *routes = &hardware->routes[from * count];
        walk_from(&walk, from,
                  from == hardware->dram ? -1 : hardware->stores.items[hardware->dram].site);
        record_routes(&walk, from, routes, arena);
        walk_from(&walk, from, -1);
        record_routes(&walk, from, detours, arena);
        for (size_t to = 0; to < count; to++) {
            if (!routes[to].exists)
                routes[to] = detours[to];
            detours[to].exists = false;
        }
    }
}
