/* Progress, Ctrl-C, warnings and errors: all that goes to stderr. */
#pragma once

#include "gimbal.h"

/* Catches Ctrl-C, and draws progress if stderr is a terminal and `quiet` is not set. */
gimbal_monitor terminal_monitor(bool quiet);

/* Erases the progress line. */
void terminal_clear(void);

void terminal_warn(const char *lines);
__attribute__((format(printf, 1, 2))) void terminal_fail(const char *format, ...);

/* Ends the process by the signal that stopped the job, so that a calling script stops too. */
void terminal_resignal(void);
