/* How the elements of one source reach one layer, through any views. */
#pragma once

#include "schedule/workload.h"

/* One read on the way. Places number the tensors of a feed, from the layer's output at 0. */
typedef struct FeedStep {
    const Work *reader;
    int input;
    int from, to; /* the places of the reader and of what it reads */
} FeedStep;

/* Axes of the layer's output and of the source that depend on no others. What a box of the output
 * needs of the source is the product of what it needs along each strand. */
typedef struct Strand {
    unsigned reader_axes, source_axes;
} Strand;

typedef struct Feed {
    const Layer *layer;
    const Work *source; /* the output of a layer, or a tensor that starts in DRAM */
    int place_count, source_place;
    LIST(FeedStep) steps; /* each after all that lead to its reader */
    LIST(Strand) strands;
} Feed;

typedef LIST(Feed) Feeds;

enum { EVERY_INPUT = -1 };

/* A feed for each source that the layer reads through `input`. */
Feeds feeds_find(const Layer *layer, int input, Arena *arena);

/* The elements of the source that a box of the layer's output needs. */
Region feed_trace(const Feed *feed, const Box *box, Arena *arena);
