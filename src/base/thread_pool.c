#include "base/thread_pool.h"

#include "base/integer.h"
#include "base/stack.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

/* Long enough to span the serial steps of a model, short enough not to warm an idle machine. */
enum { SPIN_NANOSECONDS = 500000, SPINS_PER_CHECK = 256, CACHE_LINE = 128 };

/* A thread and its share of the current job, alone in a cache line. */
typedef struct Member {
    union {
        struct {
            _Atomic uint64_t tasks; /* the next in the low half, the end in the high half */
            ThreadPool *pool;
            pthread_t thread;
        };
        char line[CACHE_LINE];
    };
} Member;

/* A job never waits for a thread that has taken none of its tasks, so one that sleeps, is
 * descheduled or was lost in a fork only costs its help. */
struct ThreadPool {
    /* Read only by a thread that holds a task, so constant meanwhile. */
    alignas(64) ThreadTask task;
    void *job;
    int64_t first_task;
    _Atomic uint32_t generation;
    atomic_bool stopping;

    alignas(64) _Atomic int64_t unfinished;

    alignas(64) atomic_bool busy;
    bool helped; /* in the last job */
    int size, started;
    pid_t process; /* in which the threads were started */
    Member *members;

    alignas(64) atomic_int sleepers;
    pthread_mutex_t lock;
    pthread_cond_t wake;
};

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* The owner takes from the front of its share and the others from the back. -1 if it is empty. */
static int64_t take_task(Member *member, bool own) {
    uint64_t tasks = atomic_load(&member->tasks);
    while ((uint32_t)tasks < tasks >> 32) {
        uint64_t rest = own ? tasks + 1 : tasks - (UINT64_C(1) << 32);
        if (atomic_compare_exchange_weak(&member->tasks, &tasks, rest))
            return own ? (uint32_t)tasks : (int64_t)(rest >> 32);
    }
    return -1;
}

/* Returns how many tasks the thread ran. */
static int64_t run_tasks(ThreadPool *pool, int thread) {
    int64_t done = 0;
    for (int i = 0; i < pool->size; i++) {
        Member *member = &pool->members[(thread + i) % pool->size];
        for (int64_t task = 0; (task = take_task(member, i == 0)) >= 0; done++)
            pool->task(pool->job, pool->first_task + task, thread);
    }
    if (done)
        atomic_fetch_sub(&pool->unfinished, done);
    return done;
}

static void wait_for_job(ThreadPool *pool, uint32_t seen) {
    int64_t deadline = nanoseconds() + SPIN_NANOSECONDS;
    do {
        for (int i = 0; i < SPINS_PER_CHECK; i++) {
            if (atomic_load(&pool->generation) != seen)
                return;
            relax();
        }
        sched_yield();
    } while (nanoseconds() < deadline);
    pthread_mutex_lock(&pool->lock);
    atomic_fetch_add(&pool->sleepers, 1);
    while (atomic_load(&pool->generation) == seen)
        pthread_cond_wait(&pool->wake, &pool->lock);
    atomic_fetch_sub(&pool->sleepers, 1);
    pthread_mutex_unlock(&pool->lock);
}

static void *serve(void *argument) {
    Member *member = argument;
    ThreadPool *pool = member->pool;
    for (;;) {
        uint32_t seen = atomic_load(&pool->generation);
        if (atomic_load(&pool->stopping))
            return NULL;
        run_tasks(pool, (int)(member - pool->members));
        wait_for_job(pool, seen);
    }
}

/* If the system refuses a thread, the others take its share. Signals stay with the program's own
 * threads. */
static void start_threads(ThreadPool *pool) {
    pool->process = getpid();
    atomic_store(&pool->sleepers, 0);
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->wake, NULL);
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGBUS); /* blocked, it would end the program without its handler */
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_FOR_NESTING);
    for (pool->started = 1; pool->started < pool->size; pool->started++) {
        Member *member = &pool->members[pool->started];
        member->pool = pool;
        if (pthread_create(&member->thread, &attributes, serve, member) != 0)
            break;
    }
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void announce(ThreadPool *pool) {
    atomic_fetch_add(&pool->generation, 1);
    if (atomic_load(&pool->sleepers) == 0)
        return;
    pthread_mutex_lock(&pool->lock);
    pthread_cond_broadcast(&pool->wake);
    pthread_mutex_unlock(&pool->lock);
}

static void stop_threads(void *resource) {
    ThreadPool *pool = resource;
    if (pool->process != getpid())
        return;
    atomic_store(&pool->stopping, true);
    announce(pool);
    for (int i = 1; i < pool->started; i++)
        pthread_join(pool->members[i].thread, NULL);
    pthread_cond_destroy(&pool->wake);
    pthread_mutex_destroy(&pool->lock);
}

ThreadPool *thread_pool_create(int size, Arena *arena) {
    ThreadPool *pool = ARENA_NEW(arena, ThreadPool);
    pool->size =
        (int)integer_min(size > 0 ? size : thread_pool_default_size(), THREAD_POOL_MAX_SIZE);
    pool->members = ARENA_ARRAY(arena, Member, pool->size);
    start_threads(pool);
    arena_defer(arena, stop_threads, pool);
    return pool;
}

int thread_pool_size(const ThreadPool *pool) {
    return pool ? pool->size : 1;
}

static void share_tasks(ThreadPool *pool, uint64_t count) {
    /* A forked child has none of the threads. Asking costs a system call, so only on a hint. */
    if ((!pool->helped || atomic_load(&pool->sleepers)) && pool->process != getpid())
        start_threads(pool);
    atomic_store_explicit(&pool->unfinished, (int64_t)count, memory_order_relaxed);
    for (int i = 0; i < pool->size; i++) {
        uint64_t first = count * i / pool->size, end = count * (i + 1) / pool->size;
        atomic_store_explicit(&pool->members[i].tasks, end << 32 | first, memory_order_release);
    }
    announce(pool);
    pool->helped = run_tasks(pool, 0) < (int64_t)count;
    for (uint32_t spins = 1; atomic_load(&pool->unfinished); spins++) {
        relax();
        if (spins % SPINS_PER_CHECK == 0)
            sched_yield();
    }
}

void thread_pool_run(ThreadPool *pool, int64_t count, ThreadTask task, void *job) {
    if (thread_pool_size(pool) == 1 || count <= 1 || atomic_exchange(&pool->busy, true)) {
        for (int64_t i = 0; i < count; i++)
            task(job, i, 0);
        return;
    }
    pool->task = task;
    pool->job = job;
    for (pool->first_task = 0; pool->first_task < count; pool->first_task += INT32_MAX)
        share_tasks(pool, integer_min(count - pool->first_task, INT32_MAX));
    atomic_store_explicit(&pool->busy, false, memory_order_release);
}
