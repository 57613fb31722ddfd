/* The .dat file of a variable, and tract's names for element types. */
#pragma once

#include "base/rope.h"
#include "graph/tensor.h"

/* Numbers stay in `contents`. tract's blocks of 4-bit weights become floats. NULL on failure. */
const Tensor *data_read(Bytes contents, Arena *arena, Error *error);

bool data_write(const Tensor *tensor, Rope *contents, Error *error);

/* Such as "f32"; NULL for a type that NNEF lacks. */
const char *datum_name(ElementType element);

/* ELEMENT_UNKNOWN if there is no such type. tract's symbolic integers are int64. */
ElementType datum_element(const char *name);
