/* Room on the stack, whatever thread calls the library. */
#pragma once

#include "base/error.h"

#include <stddef.h>

/* What work takes at most: on graphs or texts that nest as deep as they may, and on flat ones. */
enum { STACK_FOR_NESTING = 4 << 20, STACK_FOR_FLAT_RUN = 256 << 10 };

/* As arena_guard. If the thread's stack is smaller than `size`, the work runs on the same thread
 * but on a stack of its own. */
bool stack_guard(size_t size, bool (*work)(void *argument), void *argument, Error *error);
