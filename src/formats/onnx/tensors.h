/* Between TensorProtos and tensors. */
#pragma once

#include "formats/onnx/proto.h"

typedef struct TensorLoader {
    ModelProto *model; /* gives the path, and collects the data files */
    Table data_files;
    size_t expanded;
    Arena *arena;
    Error *error;
} TensorLoader;

/* Checks each TensorProto in a message and sets its `tensor`. */
bool tensors_load(TensorLoader *loader, const Schema *schema, void *message);

/* The dense form of a loaded sparse tensor, or NULL. */
TensorProto *tensor_expand_sparse(TensorLoader *loader, const SparseTensorProto *sparse);

/* The tensor's origin, if it has one that holds the same data; else NULL. */
const TensorProto *tensor_unchanged_origin(const Tensor *tensor);

/* The tensor with its data inside, unless that is missing. `name` may be NULL. */
TensorProto *tensor_to_proto(const Tensor *tensor, const char *name, Arena *arena);

/* A copy that says all but the data and where it is. */
TensorProto *tensor_proto_without_data(const TensorProto *proto, Arena *arena);

/* How many bits of raw data each number in the typed field stands for. */
int typed_number_bits(ElementType element);

/* The field that holds this type's numbers when they are not raw data. */
WirePacked *tensor_typed_field(TensorProto *proto, ElementType element);
