/* The checks that the shape rules of several families share. */
#pragma once

#include "graph/inference.h"
#include "ops/operands.h"

/* Fails unless the input, if given, broadcasts to `shape` and leaves it as it is. */
bool infer_fits(Inference *inference, int input, const Shape *shape);
/* Fails unless the input, if given, can have this shape. `name` is the input's in the standard. */
bool infer_input_shape(Inference *inference, int input, const Shape *shape, const char *name);

/* Reads an attribute that names an element type of these classes, or fails. If it is 0, the type
 * is `absent`. */
bool infer_element(Inference *inference, const char *attribute, ElementType absent,
                   unsigned classes, ElementType *element);
/* Reads the size that an input of one element names; fails if it is negative. */
bool infer_scalar_size(Inference *inference, int input, Dim *size);
