#include "formats/onnx/export.h"

#include "base/integer.h"
#include "base/text.h"
#include "formats/onnx/tensors.h"
#include "graph/spelling.h"

enum { DEFAULT_OPSET = 17 };

const char *respell(const char *original, const char *string) {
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

AttributeProto *export_attribute(Exporter *exporter, const Attribute *attribute,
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
    const NodeProto *origin = node->origin;
    if (origin && spelling.attributes.count > node->attributes.count)
        PROTO_ORDER_LIKE(&proto->attribute, &origin->attribute, arena);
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

/* Only an Identity can give a value a second name, and old ones take nothing but tensors. */
static void check_renaming(Exporter *exporter, Value *value) {
    const Operator *op = vocabulary_find(exporter->model->vocabulary, "", "Identity", 0);
    int oldest = op->oldest_opset(&(Node){.inputs = &(Use){.value = value}, .input_count = 1});
    int opset = opsets_version(&exporter->opsets, "");
    if (opset && opset < oldest)
        error_set(exporter->error, "to pass on %s, Identity needs opset %d",
                  value_label(value, exporter->arena), oldest);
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
        check_renaming(exporter, graph_output(graph, position));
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

ValueInfoProto *export_value_info(const Exporter *exporter, const char *name, const Type *type,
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
    if (value->declared && name[0] && (only_declared || (origin && origin->is_hint)))
        LIST_PUSH(
            exporter->arena, hints,
            export_value_info(exporter, name, &value->type, value->declared, exporter->trust));
}

ValueInfoProtos export_hints(const Exporter *exporter, const Graph *graph,
                             const ValueInfoProtos *before) {
    ValueInfoProtos hints = {0};
    LIST_EACH (input, &graph->inputs)
        add_hint(exporter, *input, &hints);
    LIST_EACH (constant, &graph->initializers)
        if (is_needed(exporter, *constant))
            add_hint(exporter, *constant, &hints);
    GRAPH_EACH_NODE (node, graph)
        for (int port = 0; port < node->output_count; port++)
            add_hint(exporter, node->outputs[port], &hints);
    PROTO_ORDER_LIKE(&hints, before, exporter->arena);
    return hints;
}

static void add_initializer(const Exporter *exporter, const Value *value, const Tensor *tensor,
                            GraphProto *proto) {
    Arena *arena = exporter->arena;
    const char *name = namer_name(&exporter->namer, value);
    const TensorProto *origin = tensor_unchanged_origin(tensor);
    if (tensor->container != CONTAINER_TENSOR)
        error_set(exporter->error, "the constant %s is not a tensor, as ONNX requires",
                  string_quote(arena, name));
    else if (origin && origin->sparse && origin->tensor == tensor &&
             string_equal(origin->name, name))
        LIST_PUSH(arena, &proto->sparse_initializer, (SparseTensorProto *)origin->sparse);
    else
        LIST_PUSH(arena, &proto->initializer, tensor_to_proto(tensor, name, arena));
}

const TypeProto *declared_type(const Port *port) {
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
                  export_value_info(exporter, namer_name(&exporter->namer, input), &input->type,
                                    input->declared, trust));
        if (input->fallback)
            add_initializer(exporter, input, input->fallback, proto);
    }
    for (int position = 0; position < graph->outputs.count; position++) {
        const Port *port = &graph->outputs.items[position];
        const Value *value = graph_output(graph, position);
        /* ONNX's checker infers no type for an output that is an initializer, and needs one. */
        bool lacks_type = value_is_initializer(value) && port->type.container == CONTAINER_UNKNOWN;
        bool needs_type = is_main || value_is_initializer(value);
        LIST_PUSH(exporter->arena, &proto->output,
                  export_value_info(exporter, scope->ports[position], &value->type,
                                    lacks_type ? NULL : port,
                                    needs_type ? output_trust(exporter, port) : exporter->trust));
    }
}

void require_ir_version(Exporter *exporter, int version) {
    exporter->ir_version = (int)integer_max(exporter->ir_version, version);
}

GraphProto *export_graph(Exporter *exporter, const Graph *graph, const NameScope *outer) {
    NameScope scope = namer_open_scope(&exporter->namer, graph, outer);
    const GraphProto *origin = graph->origin ? graph->origin : &(const GraphProto){0};
    GraphProto *proto = ARENA_NEW(exporter->arena, GraphProto);
    *proto = (GraphProto){origin->unknown, wire_string(graph->name)[0] ? graph->name : "graph",
                          .node = export_nodes(exporter, graph, &scope)};
    export_interface(exporter, graph, &scope, proto);
    bool has_fallbacks = proto->initializer.count;
    LIST_EACH (constant, &graph->initializers)
        if (is_needed(exporter, *constant))
            add_initializer(exporter, *constant, (*constant)->constant, proto);
    if (has_fallbacks || (graph != exporter->model->graph && proto->initializer.count))
        require_ir_version(exporter, IR_SEPARATE_INITIALIZERS);
    if (has_fallbacks)
        PROTO_ORDER_LIKE(&proto->initializer, &origin->initializer, exporter->arena);
    proto->value_info = export_hints(exporter, graph, &origin->value_info);
    return proto;
}

NodeProtos export_body(Exporter *exporter, const Graph *body, const NameScope *scope) {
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
