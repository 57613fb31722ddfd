#include "schedule/network.h"

#include <math.h>

/* How a walk reached a site. */
typedef struct Hop {
    int depth; /* 0 until it does */
    int previous, channel;
    Route route;
} Hop;

typedef LIST(int) Exits; /* the wirings on which a site sends */

typedef struct Walk {
    const Hardware *hardware;
    const Wirings *wirings;
    Exits *exits;
    int closed_site; /* which sends nothing */
    Hop *hops;
    bool *is_crossed; /* by wiring */
    int *reached, reached_count;
} Walk;

static bool site_has_store(const Site *site, int store) {
    return site->stores[OPERAND_INPUT] == store || site->stores[OPERAND_WEIGHT] == store ||
           site->stores[OPERAND_OUTPUT] == store;
}

/* From the sender at this depth that leaves the widest route. */
static Hop best_hop(const Walk *walk, const Wiring *wiring, int depth) {
    const Channel *channel = &walk->hardware->channels.items[wiring->channel];
    Hop best = {0};
    LIST_EACH (sender, &wiring->senders) {
        const Hop *hop = &walk->hops[*sender];
        double bandwidth = fmin(hop->route.bandwidth, channel->bandwidth);
        if (hop->depth != depth || *sender == walk->closed_site ||
            bandwidth <= best.route.bandwidth)
            continue;
        /* In and out of DRAM may be the same channel. */
        bool is_new = depth == 1 || hop->channel != wiring->channel;
        best = (Hop){depth + 1,
                     *sender,
                     wiring->channel,
                     {true, hop->route.count + is_new, NULL, bandwidth,
                      hop->route.energy + (is_new ? channel->energy : 0)}};
    }
    return best;
}

static bool is_better(const Hop *a, const Hop *b) {
    if (a->depth != b->depth)
        return !b->depth;
    return a->route.bandwidth != b->route.bandwidth ? a->route.bandwidth > b->route.bandwidth
                                                    : a->channel < b->channel;
}

static void cross(Walk *walk, const Wiring *wiring, int depth) {
    Hop best = best_hop(walk, wiring, depth);
    LIST_EACH (receiver, &wiring->receivers) {
        Hop *hop = &walk->hops[*receiver];
        if (!hop->depth)
            walk->reached[walk->reached_count++] = *receiver;
        if (is_better(&best, hop))
            *hop = best;
    }
}

/* Breadth first from every site that has the store. */
static void walk_from(Walk *walk, int store, Arena *scratch) {
    const Hardware *hardware = walk->hardware;
    walk->hops = ARENA_ARRAY(scratch, Hop, hardware->sites.count);
    walk->is_crossed = ARENA_ARRAY(scratch, bool, walk->wirings->count);
    walk->reached = ARENA_ARRAY(scratch, int, hardware->sites.count);
    walk->reached_count = 0;
    for (int site = 0; site < hardware->sites.count; site++) {
        if (!site_has_store(&hardware->sites.items[site], store))
            continue;
        walk->hops[site] = (Hop){.depth = 1, .route = {.exists = true, .bandwidth = INFINITY}};
        walk->reached[walk->reached_count++] = site;
    }
    for (int place = 0; place < walk->reached_count; place++) {
        int site = walk->reached[place];
        LIST_EACH (wiring, &walk->exits[site]) {
            if (site == walk->closed_site || walk->is_crossed[*wiring])
                continue;
            walk->is_crossed[*wiring] = true;
            cross(walk, &walk->wirings->items[*wiring], walk->hops[site].depth);
        }
    }
}

/* The farthest sites come first, so that those on their way share the ends of their lists. */
static void list_channels(Walk *walk, Arena *arena) {
    for (int place = walk->reached_count - 1; place >= 0; place--) {
        Hop *last = &walk->hops[walk->reached[place]];
        if (last->route.channels)
            continue;
        int *end = ARENA_ARRAY(arena, int, last->route.count) + last->route.count;
        for (Hop *hop = last; hop->depth > 1; hop = &walk->hops[hop->previous]) {
            end[-hop->route.count] = hop->channel;
            hop->route.channels = end - hop->route.count;
        }
    }
}

/* Fills in the routes that do not exist yet, and returns whether all do. */
static bool add_routes(Walk *walk, int from, Route *routes, Arena *arena, Arena *scratch) {
    const Hardware *hardware = walk->hardware;
    walk_from(walk, from, scratch);
    list_channels(walk, arena);
    for (int place = 0; place < walk->reached_count; place++) {
        int site = walk->reached[place];
        for (int operand = 0; operand < OPERAND_COUNT; operand++) {
            int to = hardware->sites.items[site].stores[operand];
            if (routes[to].exists)
                continue;
            routes[to] = walk->hops[site].route;
            if (!routes[to].count)
                routes[to].bandwidth = fmin((double)hardware->stores.items[from].read_width,
                                            (double)hardware->stores.items[to].write_width);
        }
    }
    arena_recycle(scratch);
    return walk->reached_count == hardware->sites.count;
}

void network_find_routes(Hardware *hardware, const Wirings *wirings, Arena *arena) {
    size_t count = hardware->stores.count;
    Arena *work = arena_create(arena);
    Arena *scratch = arena_create(work);
    Walk walk = {hardware, wirings, .exits = ARENA_ARRAY(work, Exits, hardware->sites.count)};
    for (int wiring = 0; wiring < wirings->count; wiring++)
        LIST_EACH (sender, &wirings->items[wiring].senders)
            LIST_PUSH(work, &walk.exits[*sender], wiring);
    hardware->routes = ARENA_ARRAY(arena, Route, count * count);
    for (int from = 0; from < hardware->stores.count; from++) {
        Route *routes = &hardware->routes[from * count];
        walk.closed_site =
            from == hardware->dram ? -1 : hardware->stores.items[hardware->dram].site;
        if (add_routes(&walk, from, routes, arena, scratch))
            continue;
        walk.closed_site = -1;
        add_routes(&walk, from, routes, arena, scratch);
    }
    arena_destroy(work);
}
