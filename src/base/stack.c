#ifdef __APPLE__
#define _XOPEN_SOURCE 700 /* for ucontext.h */
#define _DARWIN_C_SOURCE
#pragma clang diagnostic ignored "-Wdeprecated-declarations"
#endif

#include "base/stack.h"

#include "base/arena.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <ucontext.h>
#include <unistd.h>

/* Python's callbacks run on it too, and count on a usual stack. */
enum { OWN_STACK_SIZE = 8 << 20, GUARD_SIZE = 64 << 10 };

typedef struct Detour {
    bool (*work)(void *argument);
    void *argument;
    Error *error;
    bool is_done;
} Detour;

/* The argument of a context's function, as makecontext passes only integers. */
static _Thread_local Detour *starting;

static size_t measure_stack(void) {
#ifdef __APPLE__
    return pthread_get_stacksize_np(pthread_self());
#else
    /* Of the first thread, the C library would read a file to answer. */
    struct rlimit limit;
    if (gettid() == getpid() && getrlimit(RLIMIT_STACK, &limit) == 0)
        return limit.rlim_cur;
    size_t size = 0;
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstacksize(&attributes, &size);
        pthread_attr_destroy(&attributes);
    }
    return size;
#endif
}

static void take_detour(void) {
    Detour *detour = starting;
    starting = NULL;
    detour->is_done = arena_guard(detour->work, detour->argument, detour->error);
}

static bool run_on(void *stack, Detour *detour) {
    ucontext_t here, there;
    if (mprotect(stack, GUARD_SIZE, PROT_NONE) != 0 || getcontext(&there) != 0)
        return false;
    there.uc_stack = (stack_t){.ss_sp = stack, .ss_size = OWN_STACK_SIZE};
    there.uc_link = &here;
    makecontext(&there, take_detour, 0);
    starting = detour;
    return swapcontext(&here, &there) == 0;
}

bool stack_guard(size_t size, bool (*work)(void *argument), void *argument, Error *error) {
    static _Thread_local size_t thread_stack_size;
    if (!thread_stack_size)
        thread_stack_size = measure_stack();
    if (thread_stack_size >= size)
        return arena_guard(work, argument, error);
    Detour detour = {work, argument, error, false};
    void *stack =
        mmap(NULL, OWN_STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    bool ran = stack != MAP_FAILED && run_on(stack, &detour);
    if (stack != MAP_FAILED)
        munmap(stack, OWN_STACK_SIZE);
    return ran ? detour.is_done : error_set(error, "out of memory");
}
