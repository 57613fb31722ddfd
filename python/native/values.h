/* Between Python's objects and gimbal_values. Plain NumPy arrays are handled here, without a copy.
 * All else goes through gimbal._values, as the tuple (kind, element, dims, contents). Functions
 * that fail leave an exception set. */
#pragma once

#include <Python.h>

#include "gimbal.h"

bool values_import_numpy(void);

/* Zeroed memory that lives as long as the list `keep`. */
void *values_allocate(PyObject *keep, Py_ssize_t count, size_t size);

/* What `value` points to is put into `keep`. `ports`, a dict or NULL, says by the value's name
 * what an object that is no array should become. */
bool value_from_object(gimbal_value *value, PyObject *object, PyObject *ports, PyObject *keep);

/* The items of a dict, or NULL. */
gimbal_value *values_from_feed(PyObject *feed, PyObject *ports, PyObject *keep, size_t *count);

/* A list. Large arrays share the values' data and keep `owner` alive; without an owner all are
 * copies. With `types_only`, the items are pairs (element, dims). */
PyObject *values_to_list(const gimbal_value *values, size_t count, PyObject *owner,
                         bool types_only);

/* Names that are not UTF-8 make the round trip as surrogates. NULL gives None. */
PyObject *text_to_object(const char *text);
const char *text_from_object(PyObject *object, PyObject *keep);

PyObject *sizes_to_tuple(const int64_t *sizes, int count);
