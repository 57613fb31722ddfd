/* The numbers of ONNX's fields. */
#include "formats/onnx/proto.h"

#include "base/text.h"

#define MEMBER(Proto, member) #member, offsetof(Proto, member)

static const Schema schema_type, schema_graph;

static const Field entry_fields[] = {
    {MEMBER(EntryProto, key), 1, FIELD_BYTES, NULL},
    {MEMBER(EntryProto, value), 2, FIELD_BYTES, NULL},
    {0},
};
static const Schema schema_entry = {"StringStringEntryProto", sizeof(EntryProto),
                                    .fields = entry_fields};

static const Field tensor_fields[] = {
    {MEMBER(TensorProto, dims), 1, FIELD_INTEGERS, NULL},
    {MEMBER(TensorProto, data_type), 2, FIELD_INTEGER, NULL},
    {MEMBER(TensorProto, float_data), 4, FIELD_PACKED_FLOATS, NULL},
    {MEMBER(TensorProto, int32_data), 5, FIELD_PACKED_VARINTS, NULL},
    {MEMBER(TensorProto, string_data), 6, FIELD_BLOBS, NULL},
    {MEMBER(TensorProto, int64_data), 7, FIELD_PACKED_VARINTS, NULL},
    {MEMBER(TensorProto, name), 8, FIELD_STRING, NULL},
    {MEMBER(TensorProto, raw_data), 9, FIELD_PIECE, NULL},
    {MEMBER(TensorProto, double_data), 10, FIELD_PACKED_DOUBLES, NULL},
    {MEMBER(TensorProto, uint64_data), 11, FIELD_PACKED_VARINTS, NULL},
    {MEMBER(TensorProto, external_data), 13, FIELD_MESSAGES, &schema_entry},
    {MEMBER(TensorProto, data_location), 14, FIELD_INTEGER, NULL},
    {0},
};
const Schema schema_tensor = {"TensorProto", sizeof(TensorProto), .fields = tensor_fields};

static const Field sparse_fields[] = {
    {MEMBER(SparseTensorProto, values), 1, FIELD_MESSAGE, &schema_tensor},
    {MEMBER(SparseTensorProto, indices), 2, FIELD_MESSAGE, &schema_tensor},
    {MEMBER(SparseTensorProto, dims), 3, FIELD_INTEGERS, NULL},
    {0},
};
static const Schema schema_sparse = {"SparseTensorProto", sizeof(SparseTensorProto),
                                     .fields = sparse_fields};

static const Field dimension_fields[] = {
    {MEMBER(DimensionProto, dim_value), 1, FIELD_INTEGER, NULL},
    {MEMBER(DimensionProto, dim_param), 2, FIELD_STRING, NULL},
    {0},
};
static const Schema schema_dimension = {"TensorShapeProto.Dimension", sizeof(DimensionProto),
                                        dimension_fields, .is_choice = true};

static const Field shape_fields[] = {
    {MEMBER(ShapeProto, dim), 1, FIELD_MESSAGES, &schema_dimension},
    {0},
};
static const Schema schema_shape = {"TensorShapeProto", sizeof(ShapeProto), .fields = shape_fields};

static const Field tensor_type_fields[] = {
    {MEMBER(TensorTypeProto, elem_type), 1, FIELD_INTEGER, NULL},
    {MEMBER(TensorTypeProto, shape), 2, FIELD_MESSAGE, &schema_shape},
    {0},
};
static const Schema schema_tensor_type = {"TypeProto.Tensor", sizeof(TensorTypeProto),
                                          .fields = tensor_type_fields};

static const Field holder_type_fields[] = {
    {MEMBER(HolderTypeProto, elem_type), 1, FIELD_MESSAGE, &schema_type},
    {0},
};
static const Schema schema_holder_type = {"TypeProto.Sequence", sizeof(HolderTypeProto),
                                          .fields = holder_type_fields};

static const Field map_type_fields[] = {
    {MEMBER(MapTypeProto, key_type), 1, FIELD_INTEGER, NULL},
    {MEMBER(MapTypeProto, value_type), 2, FIELD_MESSAGE, &schema_type},
    {0},
};
static const Schema schema_map_type = {"TypeProto.Map", sizeof(MapTypeProto),
                                       .fields = map_type_fields};

static const Field opaque_type_fields[] = {
    {MEMBER(OpaqueTypeProto, domain), 1, FIELD_STRING, NULL},
    {MEMBER(OpaqueTypeProto, name), 2, FIELD_STRING, NULL},
    {0},
};
static const Schema schema_opaque_type = {"TypeProto.Opaque", sizeof(OpaqueTypeProto),
                                          .fields = opaque_type_fields};

static const Field type_fields[] = {
    {MEMBER(TypeProto, tensor_type), 1, FIELD_MESSAGE, &schema_tensor_type},
    {MEMBER(TypeProto, sequence_type), 4, FIELD_MESSAGE, &schema_holder_type},
    {MEMBER(TypeProto, map_type), 5, FIELD_MESSAGE, &schema_map_type},
    {MEMBER(TypeProto, opaque_type), 7, FIELD_MESSAGE, &schema_opaque_type},
    {MEMBER(TypeProto, sparse_tensor_type), 8, FIELD_MESSAGE, &schema_tensor_type},
    {MEMBER(TypeProto, optional_type), 9, FIELD_MESSAGE, &schema_holder_type},
    {0},
};
static const Schema schema_type = {"TypeProto", sizeof(TypeProto), type_fields, .is_choice = true};

static const Field value_info_fields[] = {
    {MEMBER(ValueInfoProto, name), 1, FIELD_STRING, NULL},
    {MEMBER(ValueInfoProto, type), 2, FIELD_MESSAGE, &schema_type},
    {0},
};
static const Schema schema_value_info = {"ValueInfoProto", sizeof(ValueInfoProto),
                                         .fields = value_info_fields};

static const Field attribute_fields[] = {
    {MEMBER(AttributeProto, name), 1, FIELD_STRING, NULL},
    {MEMBER(AttributeProto, f), 2, FIELD_FLOAT, NULL},
    {MEMBER(AttributeProto, i), 3, FIELD_INTEGER, NULL},
    {MEMBER(AttributeProto, s), 4, FIELD_BYTES, NULL},
    {MEMBER(AttributeProto, t), 5, FIELD_MESSAGE, &schema_tensor},
    {MEMBER(AttributeProto, g), 6, FIELD_MESSAGE, &schema_graph},
    {MEMBER(AttributeProto, floats), 7, FIELD_FLOATS, NULL},
    {MEMBER(AttributeProto, ints), 8, FIELD_INTEGERS, NULL},
    {MEMBER(AttributeProto, strings), 9, FIELD_BLOBS, NULL},
    {MEMBER(AttributeProto, tensors), 10, FIELD_MESSAGES, &schema_tensor},
    {MEMBER(AttributeProto, graphs), 11, FIELD_MESSAGES, &schema_graph},
    {MEMBER(AttributeProto, tp), 14, FIELD_MESSAGE, &schema_type},
    {MEMBER(AttributeProto, type_protos), 15, FIELD_MESSAGES, &schema_type},
    {MEMBER(AttributeProto, type), 20, FIELD_INTEGER, NULL},
    {MEMBER(AttributeProto, ref_attr_name), 21, FIELD_STRING, NULL},
    {MEMBER(AttributeProto, sparse_tensor), 22, FIELD_MESSAGE, &schema_sparse},
    {MEMBER(AttributeProto, sparse_tensors), 23, FIELD_MESSAGES, &schema_sparse},
    {0},
};
const Schema schema_attribute = {"AttributeProto", sizeof(AttributeProto),
                                 .fields = attribute_fields};

static const Field node_fields[] = {
    {MEMBER(NodeProto, input), 1, FIELD_STRINGS, NULL},
    {MEMBER(NodeProto, output), 2, FIELD_STRINGS, NULL},
    {MEMBER(NodeProto, name), 3, FIELD_STRING, NULL},
    {MEMBER(NodeProto, op_type), 4, FIELD_STRING, NULL},
    {MEMBER(NodeProto, attribute), 5, FIELD_MESSAGES, &schema_attribute},
    {MEMBER(NodeProto, domain), 7, FIELD_STRING, NULL},
    {MEMBER(NodeProto, overload), 8, FIELD_STRING, NULL},
    {0},
};
static const Schema schema_node = {"NodeProto", sizeof(NodeProto), .fields = node_fields};

static const Field graph_fields[] = {
    {MEMBER(GraphProto, node), 1, FIELD_MESSAGES, &schema_node},
    {MEMBER(GraphProto, name), 2, FIELD_STRING, NULL},
    {MEMBER(GraphProto, initializer), 5, FIELD_MESSAGES, &schema_tensor},
    {MEMBER(GraphProto, input), 11, FIELD_MESSAGES, &schema_value_info},
    {MEMBER(GraphProto, output), 12, FIELD_MESSAGES, &schema_value_info},
    {MEMBER(GraphProto, value_info), 13, FIELD_MESSAGES, &schema_value_info},
    {MEMBER(GraphProto, sparse_initializer), 15, FIELD_MESSAGES, &schema_sparse},
    {0},
};
static const Schema schema_graph = {"GraphProto", sizeof(GraphProto), .fields = graph_fields};

static const Field opset_fields[] = {
    {MEMBER(OpsetProto, domain), 1, FIELD_STRING, NULL},
    {MEMBER(OpsetProto, version), 2, FIELD_INTEGER, NULL},
    {0},
};
static const Schema schema_opset = {"OperatorSetIdProto", sizeof(OpsetProto),
                                    .fields = opset_fields};

static const Field function_fields[] = {
    {MEMBER(FunctionProto, name), 1, FIELD_STRING, NULL},
    {MEMBER(FunctionProto, input), 4, FIELD_STRINGS, NULL},
    {MEMBER(FunctionProto, output), 5, FIELD_STRINGS, NULL},
    {MEMBER(FunctionProto, attribute), 6, FIELD_STRINGS, NULL},
    {MEMBER(FunctionProto, node), 7, FIELD_MESSAGES, &schema_node},
    {MEMBER(FunctionProto, doc_string), 8, FIELD_BYTES, NULL},
    {MEMBER(FunctionProto, opset_import), 9, FIELD_MESSAGES, &schema_opset},
    {MEMBER(FunctionProto, domain), 10, FIELD_STRING, NULL},
    {MEMBER(FunctionProto, attribute_proto), 11, FIELD_MESSAGES, &schema_attribute},
    {MEMBER(FunctionProto, value_info), 12, FIELD_MESSAGES, &schema_value_info},
    {MEMBER(FunctionProto, overload), 13, FIELD_STRING, NULL},
    {0},
};
static const Schema schema_function = {"FunctionProto", sizeof(FunctionProto),
                                       .fields = function_fields};

static const Field training_fields[] = {
    {MEMBER(TrainingProto, initialization), 1, FIELD_MESSAGE, &schema_graph},
    {MEMBER(TrainingProto, algorithm), 2, FIELD_MESSAGE, &schema_graph},
    {0},
};
static const Schema schema_training = {"TrainingInfoProto", sizeof(TrainingProto),
                                       .fields = training_fields};

static const Field model_fields[] = {
    {MEMBER(ModelProto, ir_version), 1, FIELD_INTEGER, NULL},
    {MEMBER(ModelProto, producer_name), 2, FIELD_BYTES, NULL},
    {MEMBER(ModelProto, producer_version), 3, FIELD_BYTES, NULL},
    {MEMBER(ModelProto, domain), 4, FIELD_BYTES, NULL},
    {MEMBER(ModelProto, model_version), 5, FIELD_INTEGER, NULL},
    {MEMBER(ModelProto, doc_string), 6, FIELD_BYTES, NULL},
    {MEMBER(ModelProto, graph), 7, FIELD_MESSAGE, &schema_graph},
    {MEMBER(ModelProto, opset_import), 8, FIELD_MESSAGES, &schema_opset},
    {MEMBER(ModelProto, metadata_props), 14, FIELD_MESSAGES, &schema_entry},
    {MEMBER(ModelProto, training_info), 20, FIELD_MESSAGES, &schema_training},
    {MEMBER(ModelProto, functions), 25, FIELD_MESSAGES, &schema_function},
    {0},
};
const Schema schema_model = {"ModelProto", sizeof(ModelProto), .fields = model_fields};

static const Field map_fields[] = {
    {MEMBER(MapProto, name), 1, FIELD_STRING, NULL},
    {MEMBER(MapProto, key_type), 2, FIELD_INTEGER, NULL},
    {MEMBER(MapProto, keys), 3, FIELD_PACKED_VARINTS, NULL},
    {MEMBER(MapProto, string_keys), 4, FIELD_BLOBS, NULL},
    {MEMBER(MapProto, values), 5, FIELD_MESSAGE, &schema_sequence},
    {0},
};
const Schema schema_map = {"MapProto", sizeof(MapProto), .fields = map_fields};

static const Field sequence_fields[] = {
    {MEMBER(SequenceProto, name), 1, FIELD_STRING, NULL},
    {MEMBER(SequenceProto, elem_type), 2, FIELD_INTEGER, NULL},
    {MEMBER(SequenceProto, tensor_values), 3, FIELD_MESSAGES, &schema_tensor},
    {MEMBER(SequenceProto, sequence_values), 5, FIELD_MESSAGES, &schema_sequence},
    {MEMBER(SequenceProto, map_values), 6, FIELD_MESSAGES, &schema_map},
    {MEMBER(SequenceProto, optional_values), 7, FIELD_MESSAGES, &schema_sequence},
    {0},
};
const Schema schema_sequence = {"SequenceProto", sizeof(SequenceProto), .fields = sequence_fields};

const AttributeKind attribute_kinds[ATTRIBUTE_CODE_COUNT] = {
    [CODE_UNDEFINED] = {"undefined", ATTRIBUTE_OPAQUE, CODE_UNDEFINED},
    [CODE_FLOAT] = {"float", ATTRIBUTE_REAL, CODE_UNDEFINED},
    [CODE_INT] = {"int", ATTRIBUTE_INT, CODE_UNDEFINED},
    [CODE_STRING] = {"string", ATTRIBUTE_STRING, CODE_UNDEFINED},
    [CODE_TENSOR] = {"tensor", ATTRIBUTE_TENSOR, CODE_UNDEFINED},
    [CODE_GRAPH] = {"graph", ATTRIBUTE_GRAPH, CODE_UNDEFINED},
    [CODE_FLOATS] = {"floats", ATTRIBUTE_REALS, CODE_FLOAT},
    [CODE_INTS] = {"ints", ATTRIBUTE_INTS, CODE_INT},
    [CODE_STRINGS] = {"strings", ATTRIBUTE_STRINGS, CODE_STRING},
    [CODE_TENSORS] = {"tensors", ATTRIBUTE_OPAQUE, CODE_TENSOR},
    [CODE_GRAPHS] = {"graphs", ATTRIBUTE_GRAPHS, CODE_GRAPH},
    [CODE_SPARSE_TENSOR] = {"sparse_tensor", ATTRIBUTE_TENSOR, CODE_UNDEFINED},
    [CODE_SPARSE_TENSORS] = {"sparse_tensors", ATTRIBUTE_OPAQUE, CODE_SPARSE_TENSOR},
    [CODE_TYPE_PROTO] = {"type_proto", ATTRIBUTE_TYPE, CODE_UNDEFINED},
    [CODE_TYPE_PROTOS] = {"type_protos", ATTRIBUTE_OPAQUE, CODE_TYPE_PROTO},
};

const char *proto_domain(const char *domain) {
    return !domain || string_equal(domain, "ai.onnx") ? "" : domain;
}

_Static_assert(offsetof(TensorProto, name) == sizeof(UnknownFields) &&
                   offsetof(AttributeProto, name) == sizeof(UnknownFields) &&
                   offsetof(ValueInfoProto, name) == sizeof(UnknownFields),
               "name_of serves all three");

static const char *name_of(const void *message) {
    return wire_string(*(const char *const *)((const UnknownFields *)message + 1));
}

void proto_order_like(void **items, int count, void *const *before, int before_count,
                      Arena *arena) {
    void **waiting = ARENA_COPY(arena, void *, items, count);
    Table by_name = {.arena = arena};
    int placed = 0;
    for (int position = 0; position < count; position++)
        *table_name_slot(&by_name, name_of(waiting[position])) = &waiting[position];
    for (int position = 0; position < before_count; position++) {
        void **item = table_get_name(&by_name, name_of(before[position]));
        if (item && *item) {
            items[placed++] = *item;
            *item = NULL;
        }
    }
    for (int position = 0; position < count; position++)
        if (waiting[position])
            items[placed++] = waiting[position];
}
