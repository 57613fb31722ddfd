/* Finds the routes of a chip. */
#pragma once

#include "schedule/hardware.h"

/* Any of the senders reaches any of the receivers by the channel. */
typedef struct Wiring {
    int channel;
    LIST(int) senders;
    LIST(int) receivers;
} Wiring;

typedef LIST(Wiring) Wirings;

/* Fills in the routes. A route has the fewest hops, and then the widest narrowest channel; it
 * passes through DRAM only where there is no other way. */
void network_find_routes(Hardware *hardware, const Wirings *wirings, Arena *arena);
