/* How long work reports progress and learns that it should stop. A NULL monitor does neither. */
#pragma once

#include "base/error.h"

typedef struct Monitor {
    bool (*interrupted)(void *user);
    void (*progress)(void *user, const char *stage, double fraction);
    void *user;
} Monitor;

/* False, with the error "interrupted", once the user has asked to stop. */
bool monitor_continue(const Monitor *monitor, Error *error);

void monitor_progress(const Monitor *monitor, const char *stage, double fraction);

/* Seconds on a clock that never goes back. */
double clock_seconds(void);
