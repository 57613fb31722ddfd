#include "callbacks.h"

#include <time.h>

enum { EVALUATE = 2, INFER = 3 };

/* Taking the GIL may mean waiting for another thread, so it is done rarely. */
static const double check_seconds = 0.05;

static bool interrupted(void *user) {
    Watch *watch = user;
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    double now = (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
    if (now < watch->next_check)
        return watch->has_raised;
    if (watch->next_check > 0) {
        PyGILState_STATE state = PyGILState_Ensure();
        watch->has_raised = PyErr_Occurred() || PyErr_CheckSignals();
        PyGILState_Release(state);
    }
    watch->next_check = now + check_seconds;
    return watch->has_raised;
}

static void progress(void *user, const char *stage, double fraction) {
    Watch *watch = user;
    PyGILState_STATE state = PyGILState_Ensure();
    if (!PyErr_Occurred())
        Py_XDECREF(PyObject_CallFunction(watch->progress, "sd", stage, fraction));
    watch->has_raised = PyErr_Occurred();
    PyGILState_Release(state);
}

gimbal_monitor watch_monitor(Watch *watch) {
    return (gimbal_monitor){interrupted, watch->progress ? progress : NULL, watch};
}

static PyObject *attribute_names(const gimbal_call *call) {
    PyObject *names = PyList_New((Py_ssize_t)call->attribute_count);
    for (size_t i = 0; names && i < call->attribute_count; i++) {
        PyObject *name = text_to_object(call->attributes[i].name);
        if (!name || PyList_SetItem(names, (Py_ssize_t)i, name))
            Py_CLEAR(names);
    }
    return names;
}

/* The answer is a list of outputs, or a string that says why there are none. */
static bool take_answer(gimbal_call *call, PyObject *answer, PyObject *keep) {
    if (PyUnicode_Check(answer)) {
        const char *cause = text_from_object(answer, keep);
        return cause && gimbal_call_fail(call, cause);
    }
    for (Py_ssize_t i = 0; i < PyList_Size(answer); i++) {
        gimbal_value value = {0};
        if (!value_from_object(&value, PyList_GetItem(answer, i), NULL, keep) ||
            !gimbal_call_set_output(call, i, &value))
            return false;
    }
    return true;
}

static bool ask(PyObject *operator, int which, gimbal_call *call) {
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *keep = PyErr_Occurred() ? NULL : PyList_New(0);
    PyObject *answer =
        keep ? PyObject_CallFunction(
                   PyTuple_GetItem(operator, which), "NNN",
                   values_to_list(call->inputs, call->input_count, NULL, which == INFER),
                   attribute_names(call),
                   values_to_list(call->attributes, call->attribute_count, NULL, false))
             : NULL;
    bool done = answer && take_answer(call, answer, keep);
    Py_XDECREF(answer);
    Py_XDECREF(keep);
    PyGILState_Release(state);
    return done;
}

static bool evaluate(void *user, gimbal_call *call) {
    return ask(user, EVALUATE, call);
}

static bool infer(void *user, gimbal_call *call) {
    return ask(user, INFER, call);
}

bool callbacks_set_operators(gimbal_options *options, PyObject *operators, PyObject *keep) {
    Py_ssize_t count = PyList_Size(operators);
    gimbal_operator *entries = values_allocate(keep, count, sizeof *entries);
    for (Py_ssize_t i = 0; entries && i < count; i++) {
        PyObject *tuple = PyList_GetItem(operators, i);
        PyObject *callables[2];
        if (!PyArg_ParseTuple(tuple, "ssOO", &entries[i].domain, &entries[i].name, &callables[0],
                              &callables[1]))
            return false;
        entries[i].evaluate = evaluate;
        entries[i].infer = callables[1] == Py_None ? NULL : infer;
        entries[i].user = tuple;
    }
    options->operators = entries;
    options->operator_count = count;
    return entries;
}
