/* Calls from the library back into Python, made while the GIL is released. An exception that one
 * of them leaves set stops the job. */
#pragma once

#include "values.h"

typedef struct Watch {
    PyObject *progress; /* a callable, or NULL */
    double next_check;  /* 0 before the first */
    bool has_raised;
} Watch;

/* Lets signal handlers run now and then, so that Ctrl-C interrupts. */
gimbal_monitor watch_monitor(Watch *watch);

/* `operators` is a list of (domain, name, evaluate, infer or None), which must outlive its use. */
bool callbacks_set_operators(gimbal_options *options, PyObject *operators, PyObject *keep);
