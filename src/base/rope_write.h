/* Writing a rope to an open file or pipe. */
#pragma once

#include "base/monitor.h"
#include "base/rope.h"

/* Fails with an error if it is interrupted, and else with errno set. `threads` is the most that it
 * may use, or 0 for as many as there are cores. With `stores`, the disk is set to work
 * on the file as it grows. */
bool rope_write(const Rope *rope, int descriptor, int threads, bool stores, const Monitor *monitor,
                Error *error);
