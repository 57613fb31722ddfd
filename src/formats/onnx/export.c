/* From a model to the message tree. Each message starts as a copy of its origin, so that what
 * Gimbal does not read passes through. */
#include "formats/onnx/mapping.h"

#include "base/bytes.h"
#include "base/integer.h"
#include "base/text.h"
#include "formats/onnx/names.h"
#include "formats/onnx/tensors.h"
#include "formats/onnx/types.h"
#include "graph/spelling.h"

#include <stdlib.h>

enum { IR_FUNCTIONS = 8, DEFAULT_OPSET = 17 };

/* The IR version that came with each opset of the default domain. */
static const struct {
    int opset, ir_version;
} releases[] = {{1, 3},  {9, 4},   {10, 5},  {11, 6},  {12, 7},  {15, 8},
                {19, 9}, {21, 10}, {23, 11}, {24, 12}, {25, 13}, {28, 14}};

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

static GraphProto *export_graph(Exporter *exporter, const Graph *graph, const NameScope *outer);

/* An empty string stays absent or present, as it was. */
static const char *respell(const char *original, const char *string) {
    return original || wire_string(string)[0] ? wire_string(string) : NULL;
}

static const char *read_value(Exporter *exporter, const Value *value) {
    if (value)
        exporter->is_read[value->id] = true;
    return namer_name(&exporter->namer, value);
}

static AttributeCode code_of(const Attribute *attribute) {
    int code = CODE_UNDEFINED;
    while (attribute_kinds[code].type != attribute->type)
        code++;
    return (AttributeCode)code;
}

static void export_tensor_value(const Tensor *tensor, const AttributeProto *origin,
                                AttributeProto *proto, Arena *arena) {
    const TensorProto *read = tensor_unchanged_origin(tensor);
    if (read && origin && origin->type.value == CODE_SPARSE_TENSOR) {
        proto->type = origin->type;
        proto->sparse_tensor = origin->sparse_tensor;
    } else {
        proto->t = tensor_to_proto(tensor, read ? read->name : NULL, arena);
    }
}

static void export_value(Exporter *exporter, const Attribute *attribute, const NameScope *scope,
                         AttributeProto *proto) {
    Arena *arena = exporter->arena;
    const AttributeProto *origin = attribute->origin;
    switch (attribute->type) {
    case ATTRIBUTE_INT:
        proto->i = wire_integer(attribute->integer);
        break;
    case ATTRIBUTE_REAL:
        proto->f = (WireFloat){(float)attribute->real, true};
        break;
    case ATTRIBUTE_STRING:
        proto->s = (Bytes){(const uint8_t *)attribute->string, (size_t)attribute->count};
        break;
    case ATTRIBUTE_TENSOR:
        export_tensor_value(attribute->tensor, origin, proto, arena);
        break;
    case ATTRIBUTE_GRAPH:
        proto->g = export_graph(exporter, attribute->graph, scope);
        break;
    case ATTRIBUTE_TYPE:
        proto->tp =
            type_to_proto(attribute->value_type, origin ? origin->tp : NULL, TRUST_ALL, arena);
        break;
    case ATTRIBUTE_INTS:
        proto->ints = (WireIntegers){(int64_t *)attribute->integers, attribute->count, 0};
        break;
    case ATTRIBUTE_REALS:
        packed_append(&proto->floats, attribute->reals, attribute->count * sizeof(float), arena);
        break;
    case ATTRIBUTE_STRINGS:
        proto->strings = (WireBlobs){(Bytes *)attribute->strings, attribute->count, 0};
        break;
    default:
        for (int position = 0; position < attribute->count; position++)
            LIST_PUSH(arena, &proto->graphs,
                      export_graph(exporter, attribute->graphs[position], scope));
    }
}

static AttributeProto *export_attribute(Exporter *exporter, const Attribute *attribute,
                                        const NameScope *scope) {
    const AttributeProto *origin = attribute->origin;
    AttributeProto *proto = PROTO_COPY(exporter->arena, AttributeProto, origin);
    if (attribute->type != ATTRIBUTE_OPAQUE)
        *proto = (AttributeProto){proto->unknown, .type = wire_integer(code_of(attribute))};
    proto->name = attribute->name;
    proto->ref_attr_name = attribute->reference;
    if (attribute->reference)
        LIST_PUSH(exporter->arena, &exporter->references, attribute->reference);
    else if (attribute->type != ATTRIBUTE_OPAQUE)
        export_value(exporter, attribute, scope, proto);
    return proto;
}

static NodeProto *export_node(Exporter *exporter, const Node *node, const NameScope *scope) {
    Arena *arena = exporter->arena;
    NodeProto *proto = PROTO_COPY(arena, NodeProto, node->origin);
    *proto = (NodeProto){proto->unknown, respell(proto->name, node->name), node->op_type,
                         respell(proto->domain, node->domain),
                         .overload = respell(proto->overload, node->overload)};
    Spelling spelling;
    if (exporter->error->failed)
        return proto;
    if (!node_spell(node, opsets_version(&exporter->opsets, node->domain), &spelling, arena,
                    exporter->error)) {
        node_locate(node, exporter->error);
        return proto;
    }
    LIST_EACH (input, &spelling.inputs)
        LIST_PUSH(arena, &proto->input, read_value(exporter, *input));
    for (int port = 0; port < node->output_count; port++)
        LIST_PUSH(arena, &proto->output, namer_name(&exporter->namer, node->outputs[port]));
    LIST_EACH (attribute, &spelling.attributes)
        LIST_PUSH(arena, &proto->attribute, export_attribute(exporter, attribute, scope));
    return proto;
}

/* A node of the default domain that the model does not have but its file needs. */
static NodeProto *add_node(Exporter *exporter, NodeProtos *nodes, const char *op_type,
                           const char *output) {
    NodeProto *proto = ARENA_NEW(exporter->arena, NodeProto);
    proto->op_type = op_type;
    LIST_PUSH(exporter->arena, &proto->output, output);
    LIST_PUSH(exporter->arena, nodes, proto);
    if (!opsets_version(&exporter->opsets, "")) {
        int version = opsets_version(&exporter->model->opsets, "");
        LIST_PUSH(exporter->arena, &exporter->opsets,
                  (Opset){"", version ? version : DEFAULT_OPSET});
    }
    return proto;
}

/* Runtimes refuse two nodes of one name in a graph, and inlining makes such. */
static NodeProtos export_nodes(Exporter *exporter, const Graph *graph, const NameScope *scope) {
    Arena *arena = exporter->arena;
    NodeProtos nodes = {0};
    Table names = {.arena = arena};
    GRAPH_EACH_NODE (node, graph) {
        NodeProto *proto = export_node(exporter, node, scope);
        void **namesake = wire_string(node->name)[0] ? table_name_slot(&names, node->name) : NULL;
        if (namesake && *namesake)
            proto->name = namer_invent(&exporter->namer, node->name);
        else if (namesake)
            *namesake = proto;
        LIST_PUSH(arena, &nodes, proto);
    }
    Table joined = {.arena = arena};
    for (int position = 0; position < graph->outputs.count; position++) {
        const char *port = scope->ports[position];
        const char *source = read_value(exporter, graph_output(graph, position));
        if (string_equal(port, source) || table_get_name(&joined, port))
            continue;
        NodeProto *identity = add_node(exporter, &nodes, "Identity", port);
        LIST_PUSH(arena, &identity->input, source);
        *table_name_slot(&joined, port) = identity;
    }
    return nodes;
}

/* An initializer that the file had and nobody reads stays. One whose readers all took it back as
 * an attribute goes. Valid once the graph's nodes have been exported. */
static bool is_needed(const Exporter *exporter, const Value *constant) {
    return exporter->is_read[constant->id] || (constant->name && !constant->uses);
}

static ValueInfoProto *describe(const Exporter *exporter, const char *name, const Type *type,
                                const Port *declared, Trust trust) {
    ValueInfoProto *proto =
        PROTO_COPY(exporter->arena, ValueInfoProto, declared ? declared->origin : NULL);
    if (declared && !declared->origin && !type_is_ranked(type) &&
        declared->type.container != CONTAINER_UNKNOWN)
        type = &declared->type;
    proto->name = name;
    if (proto->type || !declared || !declared->origin || trust != TRUST_ALL)
        proto->type = type_to_proto(type, proto->type, trust, exporter->arena);
    return proto;
}

static void add_hint(const Exporter *exporter, const Value *value, ValueInfoProtos *hints) {
    const ValueInfoProto *origin = value->declared ? value->declared->origin : NULL;
    const char *name = namer_name(&exporter->namer, value);
    bool only_declared = value->producer && !value->producer->op && !value_is_output(value);
    if (value->declared && name[0] && (only_declared || (origin && origin->listed_at)))
        LIST_PUSH(exporter->arena, hints,
                  describe(exporter, name, &value->type, value->declared, exporter->trust));
}

static int compare_listing(const void *a, const void *b) {
    const ValueInfoProto *first = *(ValueInfoProto *const *)a;
    const ValueInfoProto *second = *(ValueInfoProto *const *)b;
    int order = first->listed_at - second->listed_at;
    return order ? order : strcmp(first->name, second->name);
}

/* The value_info of the values that survive, in the file's order. */
static ValueInfoProtos export_hints(const Exporter *exporter, const Graph *graph) {
    ValueInfoProtos hints = {0};
    LIST_EACH (input, &graph->inputs)
        add_hint(exporter, *input, &hints);
    LIST_EACH (constant, &graph->initializers)
        if (is_needed(exporter, *constant))
            add_hint(exporter, *constant, &hints);
    GRAPH_EACH_NODE (node, graph)
        for (int port = 0; port < node->output_count; port++)
            add_hint(exporter, node->outputs[port], &hints);
    if (hints.count)
        qsort((void *)hints.items, (size_t)hints.count, sizeof *hints.items, compare_listing);
    return hints;
}

static void add_initializer(const Exporter *exporter, const Value *value, const Tensor *tensor,
                            GraphProto *proto) {
    Arena *arena = exporter->arena;
    const char *name = namer_name(&exporter->namer, value);
    const TensorProto *origin = tensor_unchanged_origin(tensor);
    if (origin && origin->sparse && origin->tensor == tensor && string_equal(origin->name, name))
        LIST_PUSH(arena, &proto->sparse_initializer, (SparseTensorProto *)origin->sparse);
    else
        LIST_PUSH(arena, &proto->initializer, tensor_to_proto(tensor, name, arena));
}

static const TypeProto *declared_type(const Port *port) {
    const ValueInfoProto *origin = port ? port->origin : NULL;
    return origin ? origin->type : NULL;
}

/* The model's outputs must state a rank, so inference supplies one that the file left out. */
static Trust output_trust(const Exporter *exporter, const Port *port) {
    const TypeProto *type = declared_type(port);
    return !type || (type->tensor_type && !type->tensor_type->shape) ? TRUST_NONE : exporter->trust;
}

static void export_interface(Exporter *exporter, const Graph *graph, const NameScope *scope,
                             GraphProto *proto) {
    bool is_main = graph == exporter->model->graph;
    LIST_EACH (item, &graph->inputs) {
        const Value *input = *item;
        Trust trust =
            is_main ? type_trust(&input->type, declared_type(input->declared)) : exporter->trust;
        LIST_PUSH(exporter->arena, &proto->input,
                  describe(exporter, namer_name(&exporter->namer, input), &input->type,
                           input->declared, trust));
        if (input->fallback)
            add_initializer(exporter, input, input->fallback, proto);
    }
    for (int position = 0; position < graph->outputs.count; position++) {
        const Port *port = &graph->outputs.items[position];
        LIST_PUSH(exporter->arena, &proto->output,
                  describe(exporter, scope->ports[position], &graph_output(graph, position)->type,
                           port, is_main ? output_trust(exporter, port) : exporter->trust));
    }
}

static void require_ir_version(Exporter *exporter, int version) {
    exporter->ir_version = (int)integer_max(exporter->ir_version, version);
}

static GraphProto *export_graph(Exporter *exporter, const Graph *graph, const NameScope *outer) {
    NameScope scope = namer_open_scope(&exporter->namer, graph, outer);
    GraphProto *proto = PROTO_COPY(exporter->arena, GraphProto, graph->origin);
    *proto = (GraphProto){proto->unknown, wire_string(graph->name)[0] ? graph->name : "graph",
                          .node = export_nodes(exporter, graph, &scope)};
    export_interface(exporter, graph, &scope, proto);
    bool has_fallbacks = proto->initializer.count;
    LIST_EACH (constant, &graph->initializers)
        if (is_needed(exporter, *constant))
            add_initializer(exporter, *constant, (*constant)->constant, proto);
    if (has_fallbacks || (graph != exporter->model->graph && proto->initializer.count))
        require_ir_version(exporter, IR_SEPARATE_INITIALIZERS);
    proto->value_info = export_hints(exporter, graph);
    return proto;
}

static OpsetProtos export_opsets(const Exporter *exporter) {
    OpsetProtos protos = {0};
    LIST_EACH (opset, &exporter->opsets) {
        OpsetProto proto = {.domain = opset->domain, .version = wire_integer(opset->version)};
        LIST_PUSH(exporter->arena, &protos, ARENA_COPY(exporter->arena, OpsetProto, &proto, 1));
    }
    return protos;
}

/* The list is borrowed: with no spare capacity, adding to it makes a copy. */
static void use_opsets(Exporter *exporter, const Opsets *opsets) {
    exporter->opsets = (Opsets){opsets->items, opsets->count, 0};
}

/* A function has no initializers, so its constants become nodes. */
static NodeProtos export_body(Exporter *exporter, const Graph *body, const NameScope *scope) {
    NodeProtos rest = export_nodes(exporter, body, scope);
    NodeProtos nodes = {0};
    LIST_EACH (constant, &body->initializers) {
        if (!is_needed(exporter, *constant))
            continue;
        Attribute value = attribute_tensor("value", (*constant)->constant);
        NodeProto *node =
            add_node(exporter, &nodes, "Constant", namer_name(&exporter->namer, *constant));
        LIST_PUSH(exporter->arena, &node->attribute, export_attribute(exporter, &value, scope));
    }
    LIST_EACH (node, &rest)
        LIST_PUSH(exporter->arena, &nodes, *node);
    return nodes;
}

/* For a function that Gimbal made: the attributes that it reads and has no default for. */
static void declare_references(const Exporter *exporter, FunctionProto *proto) {
    Table declared = {.arena = exporter->arena};
    LIST_EACH (attribute, &proto->attribute_proto)
        *table_name_slot(&declared, (*attribute)->name) = proto;
    LIST_EACH (name, &exporter->references)
        if (!table_get_name(&declared, *name)) {
            *table_name_slot(&declared, *name) = proto;
            LIST_PUSH(exporter->arena, &proto->attribute, *name);
        }
}

static FunctionProto *export_function(Exporter *exporter, const Function *function) {
    Arena *arena = exporter->arena;
    const Graph *body = function->body;
    NameScope scope = namer_open_scope(&exporter->namer, body, NULL);
    use_opsets(exporter, &function->opsets);
    exporter->references = (WireStrings){0};
    FunctionProto *proto = PROTO_COPY(arena, FunctionProto, function->origin);
    *proto = (FunctionProto){proto->unknown,
                             function->name,
                             respell(proto->domain, function->domain),
                             respell(proto->overload, function->overload),
                             proto->doc_string,
                             .attribute = proto->attribute,
                             .node = export_body(exporter, body, &scope)};
    LIST_EACH (input, &body->inputs)
        LIST_PUSH(arena, &proto->input, namer_name(&exporter->namer, *input));
    proto->output = (WireStrings){scope.ports, body->outputs.count, 0};
    LIST_EACH (attribute, &function->defaults)
        LIST_PUSH(arena, &proto->attribute_proto, export_attribute(exporter, attribute, NULL));
    if (!function->origin)
        declare_references(exporter, proto);
    proto->value_info = export_hints(exporter, body);
    proto->opset_import = export_opsets(exporter);
    require_ir_version(exporter, IR_FUNCTIONS);
    return proto;
}

static void add_constant_input(const Exporter *exporter, const TensorProto *tensor,
                               const ValueInfoProto *origin, ValueInfoProtos *inputs) {
    Type type = type_of_tensor(tensor->tensor, exporter->arena);
    Port declared = {tensor->name, type, origin};
    LIST_PUSH(exporter->arena, inputs,
              describe(exporter, tensor->name, &type, &declared, TRUST_NONE));
}

/* IR 3 wants every initializer among the inputs. Those that were there keep their places. */
static void list_initializers(const Exporter *exporter, GraphProto *proto) {
    const GraphProto *origin = exporter->model->graph->origin;
    const ValueInfoProtos before = origin ? origin->input : (ValueInfoProtos){0};
    Table unlisted = {.arena = exporter->arena};
    ValueInfoProtos inputs = {0};
    int next = 0;
    LIST_EACH (tensor, &proto->initializer)
        *table_name_slot(&unlisted, (*tensor)->name) = *tensor;
    LIST_EACH (input, &before) {
        void **tensor = table_name_slot(&unlisted, (*input)->name);
        if (*tensor)
            add_constant_input(exporter, *tensor, *input, &inputs);
        else if (next < proto->input.count &&
                 string_equal(proto->input.items[next]->name, (*input)->name))
            LIST_PUSH(exporter->arena, &inputs, proto->input.items[next++]);
        *tensor = NULL;
    }
    while (next < proto->input.count)
        LIST_PUSH(exporter->arena, &inputs, proto->input.items[next++]);
    LIST_EACH (tensor, &proto->initializer)
        if (table_get_name(&unlisted, (*tensor)->name))
            add_constant_input(exporter, *tensor, NULL, &inputs);
    proto->input = inputs;
}

/* The file's own IR version stays as long as its opset does. */
static int starting_ir_version(const Model *model) {
    const ModelProto *origin = model->origin;
    int opset = opsets_version(&model->opsets, "");
    int version = model->ir_version;
    if (origin && version) {
        if (!origin->opset_import.count && opset == 1)
            return version;
        LIST_EACH (import, &origin->opset_import)
            if (!proto_domain((*import)->domain)[0] && (*import)->version.value == opset)
                return version;
    }
    for (int row = 0; row < COUNT_OF(releases); row++)
        if (releases[row].opset <= opset)
            version = (int)integer_max(version, releases[row].ir_version);
    return origin && model->ir_version ? version
                                       : (int)integer_max(version, IR_SEPARATE_INITIALIZERS);
}

static Trust model_trust(const Model *model) {
    Trust trust = TRUST_ALL;
    LIST_EACH (input, &model->graph->inputs) {
        Trust of_input = type_trust(&(*input)->type, declared_type((*input)->declared));
        trust = of_input > trust ? of_input : trust;
    }
    return trust;
}

ModelProto *model_to_proto(const Model *model, Arena *arena, Error *error) {
    Exporter exporter = {.model = model,
                         .namer = namer_create(model, arena),
                         .is_read = ARENA_ARRAY(arena, bool, model->value_count),
                         .ir_version = starting_ir_version(model),
                         .arena = arena,
                         .error = error};
    ModelProto *proto = PROTO_COPY(arena, ModelProto, model->origin);
    if (!model->origin)
        proto->producer_name = bytes_of_string("gimbal");
    proto->functions.count = proto->functions.capacity = 0;
    LIST_EACH (function, &model->functions)
        LIST_PUSH(arena, &proto->functions, export_function(&exporter, *function));
    use_opsets(&exporter, &model->opsets);
    exporter.trust = model_trust(model);
    proto->graph = export_graph(&exporter, model->graph, NULL);
    if (exporter.ir_version < IR_SEPARATE_INITIALIZERS)
        list_initializers(&exporter, proto->graph);
    proto->ir_version = wire_integer(exporter.ir_version);
    if (exporter.ir_version >= releases[0].ir_version || proto->opset_import.count)
        proto->opset_import = export_opsets(&exporter);
    return error->failed ? NULL : proto;
}
