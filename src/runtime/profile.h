/* Gathers a profile from what runners report. */
#pragma once

#include "runtime/runner.h"
#include "runtime/session.h"

typedef struct Profiler Profiler;

Profiler *profiler_create(Profile *profile, Arena *arena);
Observer profiler_observer(Profiler *profiler);
void profiler_end_run(Profiler *profiler);

/* Fills in the profile, and measures the machine's limits on the workers. */
void profiler_finish(Profiler *profiler, const Workers *workers);
