#include "values.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <string.h>

/* A small output is copied, so that keeping it does not keep the large ones of its run. */
enum { LARGEST_COPY = 4096 };

/* NumPy has the element types before bfloat16, apart from strings. */
static const int numpy_types[GIMBAL_BFLOAT16] = {
    [GIMBAL_UNKNOWN] = NPY_NOTYPE,      [GIMBAL_FLOAT] = NPY_FLOAT32,
    [GIMBAL_UINT8] = NPY_UINT8,         [GIMBAL_INT8] = NPY_INT8,
    [GIMBAL_UINT16] = NPY_UINT16,       [GIMBAL_INT16] = NPY_INT16,
    [GIMBAL_INT32] = NPY_INT32,         [GIMBAL_INT64] = NPY_INT64,
    [GIMBAL_STRING] = NPY_NOTYPE,       [GIMBAL_BOOL] = NPY_BOOL,
    [GIMBAL_FLOAT16] = NPY_FLOAT16,     [GIMBAL_DOUBLE] = NPY_FLOAT64,
    [GIMBAL_UINT32] = NPY_UINT32,       [GIMBAL_UINT64] = NPY_UINT64,
    [GIMBAL_COMPLEX64] = NPY_COMPLEX64, [GIMBAL_COMPLEX128] = NPY_COMPLEX128,
};

bool values_import_numpy(void) {
    return _import_array() == 0;
}

/* Hands a new reference, which may be NULL, over to the list. */
static PyObject *hold(PyObject *keep, PyObject *object) {
    int failed = !object || PyList_Append(keep, object);
    Py_XDECREF(object);
    return failed ? NULL : object;
}

void *values_allocate(PyObject *keep, Py_ssize_t count, size_t size) {
    PyObject *memory = hold(keep, PyByteArray_FromStringAndSize(NULL, count * (Py_ssize_t)size));
    return memory ? memset(PyByteArray_AsString(memory), 0, count * size) : NULL;
}

PyObject *text_to_object(const char *text) {
    if (!text)
        Py_RETURN_NONE;
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "surrogateescape");
}

const char *text_from_object(PyObject *object, PyObject *keep) {
    PyObject *bytes = hold(keep, PyUnicode_AsEncodedString(object, NULL, "surrogateescape"));
    char *text = NULL;
    return bytes && !PyBytes_AsStringAndSize(bytes, &text, NULL) ? text : NULL;
}

/* Takes `argument`, which may be NULL; `other` is optional. */
static PyObject *call_helper(const char *name, PyObject *argument, PyObject *other) {
    PyObject *module = argument ? PyImport_ImportModule("gimbal._values") : NULL;
    PyObject *result =
        module ? PyObject_CallMethod(module, name, other ? "(OO)" : "(O)", argument, other) : NULL;
    Py_XDECREF(module);
    Py_XDECREF(argument);
    return result;
}

/* GIMBAL_UNKNOWN unless the object is an array that can be read as it lies. */
static gimbal_element plain_element(PyObject *object) {
    PyArrayObject *array = (PyArrayObject *)object;
    if (!PyArray_Check(object) || !PyArray_ISCARRAY_RO(array) ||
        PyArray_NDIM(array) > GIMBAL_MAX_RANK)
        return GIMBAL_UNKNOWN;
    for (gimbal_element element = GIMBAL_FLOAT; element < GIMBAL_BFLOAT16; element++)
        if (numpy_types[element] == PyArray_TYPE(array))
            return element;
    return GIMBAL_UNKNOWN;
}

static bool from_tuple(gimbal_value *value, PyObject *tuple, PyObject *keep);

static bool contents_from_list(gimbal_value *value, PyObject *list, PyObject *keep) {
    bool is_text = value->kind == GIMBAL_TENSOR;
    Py_ssize_t count = PyList_Size(list);
    void *items = values_allocate(keep, count, is_text ? sizeof(gimbal_bytes) : sizeof *value);
    value->data = items;
    for (Py_ssize_t i = 0; items && i < count; i++) {
        PyObject *item = PyList_GetItem(list, i);
        if (is_text)
            ((gimbal_bytes *)items)[i] = (gimbal_bytes){PyBytes_AsString(item), PyBytes_Size(item)};
        else if (!from_tuple((gimbal_value *)items + i, item, keep))
            return false;
    }
    return !PyErr_Occurred();
}

static bool from_tuple(gimbal_value *value, PyObject *tuple, PyObject *keep) {
    PyObject *dims = NULL;
    PyObject *contents = NULL;
    if (!PyArg_ParseTuple(tuple, "iiO!O", &value->kind, &value->element, &PyTuple_Type, &dims,
                          &contents))
        return false;
    /* The library refuses a rank past its limit. */
    value->rank = (int)PyTuple_Size(dims);
    for (int axis = 0; axis < value->rank && axis < GIMBAL_MAX_RANK; axis++)
        value->dims[axis] = PyLong_AsLongLong(PyTuple_GetItem(dims, axis));
    if (PyList_Check(contents))
        return contents_from_list(value, contents, keep);
    value->data = PyArray_Check(contents) ? PyArray_DATA((PyArrayObject *)contents) : NULL;
    return !PyErr_Occurred();
}

bool value_from_object(gimbal_value *value, PyObject *object, PyObject *ports, PyObject *keep) {
    value->element = plain_element(object);
    if (!value->element) {
        PyObject *port = ports ? PyDict_GetItemString(ports, value->name) : NULL;
        PyObject *tuple = hold(keep, call_helper("lower", Py_NewRef(object), port));
        return tuple && from_tuple(value, tuple, keep);
    }
    PyArrayObject *array = (PyArrayObject *)object;
    value->kind = GIMBAL_TENSOR;
    value->rank = PyArray_NDIM(array);
    for (int axis = 0; axis < value->rank; axis++)
        value->dims[axis] = PyArray_DIM(array, axis);
    value->data = PyArray_DATA(array);
    return !PyList_Append(keep, object);
}

gimbal_value *values_from_feed(PyObject *feed, PyObject *ports, PyObject *keep, size_t *count) {
    Py_ssize_t size = PyDict_Size(feed);
    gimbal_value *values = size < 0 ? NULL : values_allocate(keep, size, sizeof *values);
    PyObject *name = NULL;
    PyObject *object = NULL;
    *count = 0;
    for (Py_ssize_t position = 0;
         values && *count < (size_t)size && PyDict_Next(feed, &position, &name, &object);) {
        gimbal_value *value = &values[(*count)++];
        if (!PyUnicode_Check(name))
            return (void *)PyErr_Format(PyExc_TypeError, "an input's name is %R, no string", name);
        if (!(value->name = text_from_object(name, keep)) ||
            !value_from_object(value, object, ports, keep))
            return NULL;
    }
    return values;
}

PyObject *sizes_to_tuple(const int64_t *sizes, int count) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *size = PyLong_FromLongLong(sizes[i]);
        if (!size || PyTuple_SetItem(tuple, i, size))
            Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *make_array(int number, int rank, const npy_intp *dims, const void *data,
                            size_t size, PyObject *owner) {
    if (!owner || size <= LARGEST_COPY) {
        PyObject *copy = PyArray_SimpleNew(rank, dims, number);
        if (copy && size)
            memcpy(PyArray_DATA((PyArrayObject *)copy), data, size);
        return copy;
    }
    PyObject *array = PyArray_SimpleNewFromData(rank, dims, number, (void *)data);
    if (array && PyArray_SetBaseObject((PyArrayObject *)array, Py_NewRef(owner)))
        Py_CLEAR(array);
    return array;
}

static PyObject *strings_to_list(const gimbal_bytes *strings, Py_ssize_t count) {
    PyObject *list = PyList_New(count);
    for (Py_ssize_t i = 0; list && i < count; i++) {
        PyObject *string =
            PyUnicode_DecodeUTF8(strings[i].data, (Py_ssize_t)strings[i].size, "surrogateescape");
        if (!string || PyList_SetItem(list, i, string))
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *to_object(const gimbal_value *value, PyObject *owner) {
    if (value->kind == GIMBAL_NOTHING)
        Py_RETURN_NONE;
    if (value->kind == GIMBAL_SEQUENCE)
        return values_to_list(value->data, value->dims[0], owner, false);
    npy_intp dims[GIMBAL_MAX_RANK];
    npy_intp count = 1;
    for (int axis = 0; axis < value->rank; axis++)
        count *= dims[axis] = value->dims[axis];
    npy_intp size = (count * gimbal_element_bits(value->element) + 7) / 8;
    PyObject *contents = NULL;
    if (value->kind == GIMBAL_MAP)
        contents = values_to_list(value->data, 2, owner, false);
    else if (value->element == GIMBAL_STRING)
        contents = strings_to_list(value->data, count);
    else if (value->element >= GIMBAL_BFLOAT16)
        contents = make_array(NPY_UINT8, 1, &size, value->data, size, owner);
    else
        return make_array(numpy_types[value->element], value->rank, dims, value->data, size, owner);
    return call_helper("lift",
                       Py_BuildValue("iiNN", value->kind, value->element,
                                     sizes_to_tuple(value->dims, value->rank), contents),
                       NULL);
}

static PyObject *to_type(const gimbal_value *value) {
    if (value->kind == GIMBAL_NOTHING)
        Py_RETURN_NONE;
    return Py_BuildValue("iN", value->element, sizes_to_tuple(value->dims, value->rank));
}

PyObject *values_to_list(const gimbal_value *values, size_t count, PyObject *owner,
                         bool types_only) {
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *item = types_only ? to_type(&values[i]) : to_object(&values[i], owner);
        if (!item || PyList_SetItem(list, (Py_ssize_t)i, item))
            Py_CLEAR(list);
    }
    return list;
}
