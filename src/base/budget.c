#include "base/budget.h"

#include "base/arena.h"

#include <inttypes.h>
#include <unistd.h>

typedef struct Spending {
    const Budget *budget;
    int64_t steps;
    bool (*work)(void *argument, const Monitor *monitor);
    void *argument;
    bool is_done;
} Spending;

static bool must_stop(void *user) {
    Spending *spending = user;
    const Monitor *outer = spending->budget->monitor;
    return ++spending->steps > spending->budget->steps ||
           (outer && outer->interrupted && outer->interrupted(outer->user));
}

static void spend(void *user) {
    Spending *spending = user;
    spending->is_done = spending->work(spending->argument, &(Monitor){must_stop, .user = user});
}

bool budget_run(Budget *budget, bool (*work)(void *argument, const Monitor *monitor),
                void *argument, Error *error) {
    size_t half = (size_t)sysconf(_SC_PHYS_PAGES) / 2 * (size_t)sysconf(_SC_PAGESIZE);
    size_t bytes = half < budget->bytes ? half : budget->bytes;
    Spending spending = {budget, 0, work, argument, false};
    bool fits = arena_run_within(bytes, spend, &spending);
    if (fits && spending.steps <= budget->steps)
        return spending.is_done;
    budget->is_spent = true;
    error->failed = false;
    if (fits)
        return error_set(error, "it runs past the limit of %" PRId64 " steps", budget->steps);
    return error_set(error, "it needs more memory than there is, or than the limit of %zu MiB",
                     bytes >> 20);
}
