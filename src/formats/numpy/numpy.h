/* NumPy's .npy and .npz files. Reading takes either byte order, Fortran order and compression;
 * it refuses pickled objects. Tensors may point into `contents`, and `contents` into tensors. */
#pragma once

#include "formats/format.h"

bool npy_recognise(Bytes contents);
const Tensor *npy_read(Bytes contents, Arena *arena, Error *error);

/* NumPy has no bfloat16 and no types narrower than a byte: those are widened without loss. */
bool npy_write(const Tensor *tensor, Rope *contents, Error *error);

/* The items of a sequence NAME are stored as NAME/0, NAME/1 and so on. */
bool npz_read(Bytes contents, NamedTensors *tensors, Arena *arena, Error *error);
bool npz_write(const NamedTensors *tensors, Rope *contents, Error *error);
