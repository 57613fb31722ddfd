#include "base/monitor.h"

#include <time.h>

bool monitor_continue(const Monitor *monitor, Error *error) {
    if (monitor && monitor->interrupted && monitor->interrupted(monitor->user))
        return error_set(error, "interrupted");
    return true;
}

void monitor_progress(const Monitor *monitor, const char *stage, double fraction) {
    if (monitor && monitor->progress)
        monitor->progress(monitor->user, stage, fraction);
}

double clock_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}
