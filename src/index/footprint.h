/* Carries regions through a map whose sizes are all constant. Results are exact, except on axes
 * indexed by data, which count as read whole. */
#pragma once

#include "index/index_map.h"
#include "index/region.h"

/* What a map says of one input, prepared once for many regions. Threads may share it. */
typedef struct Carrier Carrier;

/* NULL if the map holds a symbol, or domains too intricate to tell apart. An input that the map
 * does not read gives empty regions. */
Carrier *carrier_create(const IndexMap *map, int input, Arena *arena);

/* The elements of the input that are read to compute `tile` of the output. */
Region carrier_backward(const Carrier *carrier, const Region *tile, Arena *arena);

/* The elements of the output that read any element of `part` of the input. */
Region carrier_forward(const Carrier *carrier, const Region *part, Arena *arena);
