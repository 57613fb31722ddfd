#include "base/thread_pool.h"
#include "support/testing.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 3, MOST_TASKS = 50 };

/* Not atomic, so that ThreadSanitizer checks the ordering that the pool promises. */
typedef struct Tally {
    int by_task[MOST_TASKS], by_thread[THREADS];
} Tally;

static void count_task(void *job, int64_t task, int thread) {
    Tally *tally = job;
    tally->by_task[task]++;
    tally->by_thread[thread]++;
    if (task % 8 == 0)
        sched_yield();
}

/* Returns the pool if every task of many jobs ran once, and else NULL. */
static void *run_jobs(void *pool) {
    for (int job = 0; job < 100; job++) {
        Tally tally = {0};
        int count = job % MOST_TASKS;
        thread_pool_run(pool, count, count_task, &tally);
        for (int task = 0; task < MOST_TASKS; task++) {
            if (tally.by_task[task] != (task < count))
                return NULL;
        }
        if (tally.by_thread[0] + tally.by_thread[1] + tally.by_thread[2] != count)
            return NULL;
    }
    return pool;
}

/* Returns only if all the tasks run at the same time. */
static void meet(void *job, int64_t task, int thread) {
    (void)task;
    (void)thread;
    atomic_int *arrived = job;
    atomic_fetch_add(arrived, 1);
    while (atomic_load(arrived) < THREADS)
        sched_yield();
}

static void test_sleeping_threads_wake(void **state) {
    ThreadPool *pool = thread_pool_create(THREADS, *state);
    for (int i = 0; i < 3; i++) {
        atomic_int arrived = 0;
        usleep(i * 5000);
        thread_pool_run(pool, THREADS, meet, &arrived);
        assert_int_equal(arrived, THREADS);
    }
}

static void test_several_callers_share_a_pool(void **state) {
    ThreadPool *pool = thread_pool_create(THREADS, *state);
    pthread_t other = 0;
    assert_int_equal(pthread_create(&other, NULL, run_jobs, pool), 0);
    void *own_result = run_jobs(pool), *other_result = NULL;
    pthread_join(other, &other_result);
    assert_non_null(own_result);
    assert_non_null(other_result);
}

static void test_a_forked_child_gets_threads_again(void **state) {
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
    skip(); /* the sanitizers cannot safely start threads after a fork */
#endif
    ThreadPool *pool = thread_pool_create(THREADS, *state);
    atomic_int arrived = 0;
    thread_pool_run(pool, THREADS, meet, &arrived);
    pid_t child = fork();
    if (child == 0) {
        bool right = run_jobs(pool);
        arrived = 0;
        thread_pool_run(pool, THREADS, meet, &arrived);
        arena_reset(*state);
        _exit(right ? 0 : 1);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static void test_default_size_follows_affinity(void **state) {
    cpu_set_t all, one;
    assert_int_equal(sched_getaffinity(0, sizeof all, &all), 0);
    assert_in_range(thread_pool_default_size(), 1, CPU_COUNT(&all));
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    int size = thread_pool_size(thread_pool_create(0, *state));
    assert_int_equal(sched_setaffinity(0, sizeof all, &all), 0);
    assert_int_equal(size, 1);
}

int main(void) {
    alarm(120); /* a lost thread shows as a hang */
    const struct CMUnitTest tests[] = {
        ARENA_TEST(test_sleeping_threads_wake),
        ARENA_TEST(test_several_callers_share_a_pool),
        ARENA_TEST(test_a_forked_child_gets_threads_again),
        ARENA_TEST(test_default_size_follows_affinity),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
