/* Weights in files beside the model. */
#pragma once

#include "formats/format.h"
#include "formats/onnx/tensors.h"

/* Points the tensor into the mapped file that `proto` names, or marks it as missing. */
bool external_data_load(TensorLoader *loader, const TensorProto *proto, Tensor *tensor);

typedef struct DataWriter {
    WrittenFile file;
    Table offsets; /* by data, so that tensors that share theirs store it once */
} DataWriter;

/* Chooses the data file's name: the destination's with ".data", or with a number too if a file
 * of that name belongs to anything but the model that is being replaced. */
bool external_data_begin(DataWriter *writer, const ModelProto *model,
                         const Destination *destination, Error *error);

/* The TensorProto to write in place of `message`: a reference to the data file, for weights.
 * `user` is a DataWriter. */
const void *external_data_store(void *user, const void *message);
