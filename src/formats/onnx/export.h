/* The parts of model_to_proto. Each message starts as a copy of its origin, so that what Gimbal
 * does not read passes through. Failure is sticky in `error`. */
#pragma once

#include "formats/onnx/mapping.h"
#include "formats/onnx/names.h"
#include "formats/onnx/types.h"

typedef struct Exporter {
    const Model *model;
    Opsets opsets;          /* of the function being written, or of the model */
    WireStrings references; /* the caller's attributes that the function reads */
    Namer namer;
    bool *is_read; /* by value id */
    Trust trust;
    int ir_version;
    Arena *arena;
    Error *error;
} Exporter;

GraphProto *export_graph(Exporter *exporter, const Graph *graph, const NameScope *outer);

/* The nodes of a function, which has no initializers: its constants become nodes too. */
NodeProtos export_body(Exporter *exporter, const Graph *body, const NameScope *scope);

/* The value_info of the values that survive, in the order that the file had it. */
ValueInfoProtos export_hints(const Exporter *exporter, const Graph *graph,
                             const ValueInfoProtos *before);

AttributeProto *export_attribute(Exporter *exporter, const Attribute *attribute,
                                 const NameScope *scope);

/* `declared` may be NULL. */
ValueInfoProto *export_value_info(const Exporter *exporter, const char *name, const Type *type,
                                  const Port *declared, Trust trust);

/* The type that the file gave a port, or NULL. */
const TypeProto *declared_type(const Port *port);

void require_ir_version(Exporter *exporter, int version);

/* `string`, but that an empty one stays absent if `original` was. */
const char *respell(const char *original, const char *string);
