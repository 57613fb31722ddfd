/* A few threads that share numbered tasks. They spin briefly between jobs and then sleep.
 *
 * Any number of threads may run jobs on one pool: one at a time gets its help, and the others do
 * their own tasks. A pool keeps working in a forked child. */
#pragma once

#include "base/arena.h"

#include <stdint.h>

typedef struct ThreadPool ThreadPool;

/* No two tasks of a job run at the same time with the same `thread`, which is below the pool's
 * size, so it can index scratch memory. */
typedef void (*ThreadTask)(void *job, int64_t task, int thread);

enum { THREAD_POOL_MAX_SIZE = 256 };

/* The physical cores that this process may use, under its affinity and its cgroup's quota. */
int thread_pool_default_size(void);

/* The bytes of a core's second cache, or a common size if the system does not tell. */
int64_t core_cache_size(void);

/* `size` counts the calling thread; 0 takes the default. The threads end with the arena. */
ThreadPool *thread_pool_create(int size, Arena *arena);

/* A NULL pool is the calling thread alone, here and below. */
int thread_pool_size(const ThreadPool *pool);

/* Runs tasks 0 to `count` - 1 and returns when all are done. Thread t starts on the t-th run of
 * consecutive tasks, so that jobs which split their data alike find it in their own cache, and
 * then takes what the others have left. */
void thread_pool_run(ThreadPool *pool, int64_t count, ThreadTask task, void *job);
