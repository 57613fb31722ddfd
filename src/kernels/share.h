/* Dividing memory-bound work among threads. */
#pragma once

#include "kernels/tail.h"

typedef struct Share {
    int64_t begin, end;
} Share;

typedef void (*ShareWork)(const void *job, Share share, const Workers *workers);

/* Cuts `units` of work, which touch `elements` in all, into one share for each thread, or fewer
 * where waking them would take longer than the work. */
void share_out(const Workers *workers, int64_t units, int64_t elements, ShareWork work,
               const void *job);

/* Applies the destination's tail, if it has one, to rows that a share has just written. */
void share_finish(const Destination *y, Isa isa, int64_t row, int64_t rows, int64_t columns);
