/* gimbal._native: requests, sessions and streams. _native.pyi gives the signatures. */
#include "callbacks.h"

static const char session_tag[] = "gimbal.session";
static const char stream_tag[] = "gimbal.stream";
static const char result_tag[] = "gimbal.result";

static void free_session(PyObject *capsule) {
    gimbal_session_free(PyCapsule_GetPointer(capsule, session_tag));
}

static void free_stream(PyObject *capsule) {
    gimbal_stream_free(PyCapsule_GetPointer(capsule, stream_tag));
}

static void free_result(PyObject *capsule) {
    gimbal_result_free(PyCapsule_GetPointer(capsule, result_tag));
}

static void raise_failure(const gimbal_result *result) {
    PyObject *module = PyImport_ImportModule("gimbal._errors");
    if (module)
        Py_XDECREF(PyObject_CallMethod(module, "fail", "iNsN", result->status,
                                       text_to_object(result->error), result->json,
                                       text_to_object(result->text)));
    Py_XDECREF(module);
}

/* A capsule that owns the result; or NULL, with what a callback or the job raised. */
static PyObject *own_result(const gimbal_result *result) {
    if (result->status != GIMBAL_OK && !PyErr_Occurred())
        raise_failure(result);
    PyObject *owner =
        PyErr_Occurred() ? NULL : PyCapsule_New((void *)result, result_tag, free_result);
    if (!owner)
        gimbal_result_free(result);
    return owner;
}

/* A setting is a name and its text, or a model's bytes. */
static bool apply_setting(gimbal_request *request, PyObject *setting, PyObject *keep) {
    const char *name = NULL;
    PyObject *value = NULL;
    if (!PyArg_ParseTuple(setting, "sO", &name, &value))
        return false;
    if (PyBytes_Check(value))
        gimbal_request_set_model(request, name,
                                 (gimbal_bytes){PyBytes_AsString(value), PyBytes_Size(value)});
    else
        gimbal_request_set(request, name, text_from_object(value, keep));
    return !PyErr_Occurred();
}

/* `arguments` is (command, settings, feed, operators, progress). */
static gimbal_request *make_request(PyObject *arguments, Watch *watch, PyObject *keep) {
    const char *command = NULL;
    PyObject *settings = NULL;
    PyObject *feed = NULL;
    PyObject *operators = NULL;
    if (!PyArg_ParseTuple(arguments, "sO!O!O!O", &command, &PyList_Type, &settings, &PyDict_Type,
                          &feed, &PyList_Type, &operators, &watch->progress))
        return NULL;
    watch->progress = watch->progress == Py_None ? NULL : watch->progress;
    gimbal_request *request = gimbal_request_create(command);
    if (!request)
        return (void *)PyErr_NoMemory();
    gimbal_options *options = gimbal_request_options(request);
    options->monitor = watch_monitor(watch);
    options->values = values_from_feed(feed, NULL, keep, &options->value_count);
    bool done = options->values && callbacks_set_operators(options, operators, keep);
    for (Py_ssize_t i = 0; done && i < PyList_Size(settings); i++)
        done = apply_setting(request, PyList_GetItem(settings, i), keep);
    if (!done)
        gimbal_request_free(request);
    return done ? request : NULL;
}

/* Runs the request, or opens its session if `session` is set, and returns the result's owner. */
static PyObject *submit(PyObject *arguments, gimbal_session **session) {
    Watch watch = {0};
    PyObject *keep = PyList_New(0);
    gimbal_request *request = keep ? make_request(arguments, &watch, keep) : NULL;
    PyObject *owner = NULL;
    if (request) {
        PyThreadState *thread = PyEval_SaveThread();
        const gimbal_result *result =
            session ? gimbal_request_open(request, session) : gimbal_request_run(request);
        PyEval_RestoreThread(thread);
        owner = own_result(result);
    }
    gimbal_request_free(request);
    Py_XDECREF(keep);
    return owner;
}

static PyObject *call(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *owner = submit(arguments, NULL);
    if (!owner)
        return NULL;
    const gimbal_result *result = PyCapsule_GetPointer(owner, result_tag);
    PyObject *answer = Py_BuildValue(
        "NsNNN", text_to_object(result->text), result->json, text_to_object(result->warnings),
        PyBytes_FromStringAndSize(result->model.data, (Py_ssize_t)result->model.size),
        values_to_list(result->values, result->value_count, owner, false));
    Py_DECREF(owner);
    return answer;
}

static PyObject *describe_port(const gimbal_port *port) {
    PyObject *shape = port->rank < 0 ? Py_NewRef(Py_None) : PyList_New(port->rank);
    for (int axis = 0; shape && axis < port->rank; axis++) {
        PyObject *size = port->dims[axis] < 0 ? text_to_object(port->symbols[axis])
                                              : PyLong_FromLongLong(port->dims[axis]);
        if (!size || PyList_SetItem(shape, axis, size))
            Py_CLEAR(shape);
    }
    return Py_BuildValue("NsNiN", text_to_object(port->name), port->type, shape, port->element,
                         PyBool_FromLong(port->has_default));
}

static PyObject *describe_ports(const gimbal_port *ports, size_t count) {
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *port = describe_port(&ports[i]);
        if (!port || PyList_SetItem(list, (Py_ssize_t)i, port))
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *open_session(PyObject *module, PyObject *arguments) {
    (void)module;
    gimbal_session *session = NULL;
    PyObject *owner = submit(arguments, &session);
    PyObject *handle = owner ? PyCapsule_New(session, session_tag, free_session) : NULL;
    Py_XDECREF(owner);
    if (!handle) {
        gimbal_session_free(session);
        return NULL;
    }
    return Py_BuildValue("NNN", handle, describe_ports(session->inputs, session->input_count),
                         describe_ports(session->outputs, session->output_count));
}

static PyObject *run(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    (void)module;
    if (count != 3 || !PyDict_Check(arguments[1]) || !PyDict_Check(arguments[2]))
        return PyErr_Format(PyExc_TypeError, "the inputs must be a dict from names to values");
    gimbal_session *session = PyCapsule_GetPointer(arguments[0], session_tag);
    PyObject *keep = session ? PyList_New(0) : NULL;
    size_t input_count = 0;
    const gimbal_value *inputs =
        keep ? values_from_feed(arguments[1], arguments[2], keep, &input_count) : NULL;
    PyObject *outputs = NULL;
    if (inputs) {
        Watch watch = {0};
        gimbal_monitor monitor = watch_monitor(&watch);
        PyThreadState *thread = PyEval_SaveThread();
        const gimbal_result *result = gimbal_session_run(session, inputs, input_count, &monitor);
        PyEval_RestoreThread(thread);
        PyObject *owner = own_result(result);
        outputs = owner ? values_to_list(result->values, result->value_count, owner, false) : NULL;
        Py_XDECREF(owner);
    }
    Py_XDECREF(keep);
    return outputs;
}

static PyObject *open_stream(PyObject *module, PyObject *capsule) {
    (void)module;
    gimbal_session *session = PyCapsule_GetPointer(capsule, session_tag);
    gimbal_stream *stream = NULL;
    PyObject *owner = session ? own_result(gimbal_stream_create(session, &stream)) : NULL;
    PyObject *handle = owner ? PyCapsule_New(stream, stream_tag, free_stream) : NULL;
    Py_XDECREF(owner);
    if (!handle) {
        gimbal_stream_free(stream);
        return NULL;
    }
    PyObject *delays = PyList_New((Py_ssize_t)stream->output_count);
    for (size_t i = 0; delays && i < stream->output_count; i++) {
        PyObject *delay =
            Py_BuildValue("iL", stream->delays[i].axis, (long long)stream->delays[i].frames);
        if (!delay || PyList_SetItem(delays, (Py_ssize_t)i, delay))
            Py_CLEAR(delays);
    }
    return Py_BuildValue("NNNN", handle, describe_ports(stream->inputs, stream->input_count),
                         describe_ports(stream->outputs, stream->output_count), delays);
}

static PyObject *run_stream(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *capsule = NULL;
    PyObject *feed = NULL;
    PyObject *ports = NULL;
    int flushes = 0;
    if (!PyArg_ParseTuple(arguments, "OO!O!p", &capsule, &PyDict_Type, &feed, &PyDict_Type, &ports,
                          &flushes))
        return NULL;
    gimbal_stream *stream = PyCapsule_GetPointer(capsule, stream_tag);
    PyObject *keep = stream ? PyList_New(0) : NULL;
    size_t count = 0;
    const gimbal_value *inputs = keep ? values_from_feed(feed, ports, keep, &count) : NULL;
    PyObject *outputs = NULL;
    if (inputs) {
        PyThreadState *thread = PyEval_SaveThread();
        const gimbal_result *result =
            (flushes ? gimbal_stream_flush : gimbal_stream_run)(stream, inputs, count);
        PyEval_RestoreThread(thread);
        if (result->status == GIMBAL_OK)
            outputs = values_to_list(result->values, result->value_count, NULL, false);
        else if (!PyErr_Occurred())
            raise_failure(result);
    }
    Py_XDECREF(keep);
    return outputs;
}

static PyObject *reset_stream(PyObject *module, PyObject *capsule) {
    (void)module;
    gimbal_stream *stream = PyCapsule_GetPointer(capsule, stream_tag);
    if (stream)
        gimbal_stream_reset(stream);
    return stream ? Py_NewRef(Py_None) : NULL;
}

static PyObject *element_bits(PyObject *module, PyObject *element) {
    (void)module;
    long number = PyLong_AsLong(element);
    return PyErr_Occurred() ? NULL : PyLong_FromLong(gimbal_element_bits((gimbal_element)number));
}

static PyMethodDef methods[] = {
    {"call", call, METH_VARARGS, NULL},
    {"open_session", open_session, METH_VARARGS, NULL},
    {"run", (PyCFunction)(void (*)(void))run, METH_FASTCALL, NULL},
    {"open_stream", open_stream, METH_O, NULL},
    {"run_stream", run_stream, METH_VARARGS, NULL},
    {"reset_stream", reset_stream, METH_O, NULL},
    {"element_bits", element_bits, METH_O, NULL},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "gimbal._native", .m_methods = methods};

PyMODINIT_FUNC PyInit__native(void) {
    PyObject *module = values_import_numpy() ? PyModule_Create(&definition) : NULL;
    if (module && PyModule_AddStringConstant(module, "version", gimbal_version()))
        Py_CLEAR(module);
    return module;
}
