/* ONNX's messages, with the fields that Gimbal reads under their names in onnx.proto. Protobuf and
 * the textual syntax both become this tree, and the `origin` of each part of a model points into
 * it. Members after a blank line are Gimbal's own notes and never reach a file. */
#pragma once

#include "formats/onnx/wire.h"
#include "graph/model.h"

typedef struct GraphProto GraphProto;
typedef struct SequenceProto SequenceProto;
typedef struct SparseTensorProto SparseTensorProto;
typedef struct TypeProto TypeProto;

typedef struct EntryProto {
    UnknownFields unknown;
    Bytes key, value;
} EntryProto;

typedef LIST(EntryProto *) EntryProtos;

enum { DATA_LOCATION_EXTERNAL = 1 };

typedef struct TensorProto {
    UnknownFields unknown;
    const char *name;
    WireIntegers dims;
    WireInteger data_type, data_location;
    RopePiece raw_data;
    WirePacked float_data, double_data, int32_data, int64_data, uint64_data;
    WireBlobs string_data;
    EntryProtos external_data;

    const Tensor *tensor;            /* what all this says */
    const SparseTensorProto *sparse; /* the sparse initializer that this is the dense form of */
} TensorProto;

struct SparseTensorProto {
    UnknownFields unknown;
    TensorProto *values, *indices;
    WireIntegers dims;
};

typedef struct DimensionProto {
    UnknownFields unknown;
    WireInteger dim_value;
    const char *dim_param;
} DimensionProto;

typedef struct ShapeProto {
    UnknownFields unknown;
    LIST(DimensionProto *) dim;
} ShapeProto;

/* Of a dense or a sparse tensor. */
typedef struct TensorTypeProto {
    UnknownFields unknown;
    WireInteger elem_type;
    ShapeProto *shape;
} TensorTypeProto;

/* Of a sequence or an optional. */
typedef struct HolderTypeProto {
    UnknownFields unknown;
    TypeProto *elem_type;
} HolderTypeProto;

typedef struct MapTypeProto {
    UnknownFields unknown;
    WireInteger key_type;
    TypeProto *value_type;
} MapTypeProto;

typedef struct OpaqueTypeProto {
    UnknownFields unknown;
    const char *domain, *name;
} OpaqueTypeProto;

struct TypeProto {
    UnknownFields unknown;
    TensorTypeProto *tensor_type, *sparse_tensor_type;
    HolderTypeProto *sequence_type, *optional_type;
    MapTypeProto *map_type;
    OpaqueTypeProto *opaque_type;
};

typedef struct ValueInfoProto {
    UnknownFields unknown;
    const char *name;
    TypeProto *type;

    bool is_hint; /* from a value_info list, and not an input or output */
} ValueInfoProto;

typedef LIST(ValueInfoProto *) ValueInfoProtos;

typedef enum AttributeCode {
    CODE_UNDEFINED,
    CODE_FLOAT,
    CODE_INT,
    CODE_STRING,
    CODE_TENSOR,
    CODE_GRAPH,
    CODE_FLOATS,
    CODE_INTS,
    CODE_STRINGS,
    CODE_TENSORS,
    CODE_GRAPHS,
    CODE_SPARSE_TENSOR,
    CODE_SPARSE_TENSORS,
    CODE_TYPE_PROTO,
    CODE_TYPE_PROTOS,
    ATTRIBUTE_CODE_COUNT,
} AttributeCode;

typedef struct AttributeKind {
    const char *name;   /* in the textual syntax */
    AttributeType type; /* in the graph */
    AttributeCode item; /* of a list; else CODE_UNDEFINED */
} AttributeKind;

extern const AttributeKind attribute_kinds[ATTRIBUTE_CODE_COUNT];

typedef struct AttributeProto {
    UnknownFields unknown;
    const char *name, *ref_attr_name;
    WireInteger type, i;
    WireFloat f;
    Bytes s;
    TensorProto *t;
    GraphProto *g;
    SparseTensorProto *sparse_tensor;
    TypeProto *tp;
    WirePacked floats;
    WireIntegers ints;
    WireBlobs strings;
    LIST(TensorProto *) tensors;
    LIST(GraphProto *) graphs;
    LIST(SparseTensorProto *) sparse_tensors;
    LIST(TypeProto *) type_protos;
} AttributeProto;

typedef LIST(AttributeProto *) AttributeProtos;

typedef struct NodeProto {
    UnknownFields unknown;
    const char *name, *op_type, *domain, *overload;
    WireStrings input, output;
    AttributeProtos attribute;
} NodeProto;

typedef LIST(NodeProto *) NodeProtos;

struct GraphProto {
    UnknownFields unknown;
    const char *name;
    NodeProtos node;
    LIST(TensorProto *) initializer;
    LIST(SparseTensorProto *) sparse_initializer;
    ValueInfoProtos input, output, value_info;
};

typedef struct OpsetProto {
    UnknownFields unknown;
    const char *domain;
    WireInteger version;
} OpsetProto;

typedef LIST(OpsetProto *) OpsetProtos;

typedef struct FunctionProto {
    UnknownFields unknown;
    const char *name, *domain, *overload;
    Bytes doc_string;
    WireStrings input, output, attribute;
    AttributeProtos attribute_proto;
    NodeProtos node;
    OpsetProtos opset_import;
    ValueInfoProtos value_info;
} FunctionProto;

/* Decoded only so that the tensors inside it follow their external data. */
typedef struct TrainingProto {
    UnknownFields unknown;
    GraphProto *initialization, *algorithm;
} TrainingProto;

/* A file of external data that a model refers to. */
typedef struct DataFile {
    const char *location; /* as the model spells it */
    const char *path;     /* NULL if it is missing */
    Bytes contents;
} DataFile;

typedef struct ModelProto {
    UnknownFields unknown;
    WireInteger ir_version, model_version;
    Bytes producer_name, producer_version, domain, doc_string;
    OpsetProtos opset_import;
    GraphProto *graph;
    EntryProtos metadata_props;
    LIST(TrainingProto *) training_info;
    LIST(FunctionProto *) functions;

    const char *path; /* of the file that it came from, or NULL */
    LIST(DataFile *) data_files;
} ModelProto;

typedef enum ItemCode {
    ITEM_UNDEFINED,
    ITEM_TENSOR,
    ITEM_SPARSE_TENSOR,
    ITEM_SEQUENCE,
    ITEM_MAP,
    ITEM_OPTIONAL,
} ItemCode;

typedef struct MapProto {
    UnknownFields unknown;
    const char *name;
    WireInteger key_type;
    WirePacked keys;
    WireBlobs string_keys;
    SequenceProto *values;
} MapProto;

/* An OptionalProto is the same on the wire, with at most one value. */
struct SequenceProto {
    UnknownFields unknown;
    const char *name;
    WireInteger elem_type;
    LIST(TensorProto *) tensor_values;
    LIST(SequenceProto *) sequence_values, optional_values;
    LIST(MapProto *) map_values;
};

extern const Schema schema_model, schema_tensor, schema_attribute, schema_sequence, schema_map;

/* A shallow copy of a message to change and write, or an empty one for NULL. Lists must be
 * replaced before they are added to. */
#define PROTO_COPY(arena, Proto, origin)                                                           \
    ((origin) ? ARENA_COPY(arena, Proto, origin, 1) : ARENA_NEW(arena, Proto))

/* Sorts a list of tensors, attributes or value infos as their namesakes stand in another. Those
 * without one go last. */
#define PROTO_ORDER_LIKE(list, before, arena)                                                      \
    proto_order_like((void **)(list)->items, (list)->count, (void *const *)(before)->items,        \
                     (before)->count, arena)

void proto_order_like(void **items, int count, void *const *before, int before_count, Arena *arena);

/* "" for the default domain, however it is spelled. */
const char *proto_domain(const char *domain);
