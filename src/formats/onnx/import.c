/* From the message tree to a model. */
#include "formats/onnx/mapping.h"

#include "base/integer.h"
#include "base/text.h"
#include "formats/onnx/tensors.h"
#include "formats/onnx/types.h"
#include "graph/inference.h"

#include <inttypes.h>
#include <limits.h>

typedef struct Importer {
    Model *model;
    TensorLoader loader;
    Arena *arena;   /* the model's */
    Arena *scratch; /* for the scopes */
    Error *error;
} Importer;

typedef struct Scope {
    const struct Scope *outer;
    Graph *graph;
    Table values;
    int depth;
} Scope;

static Graph *import_graph(Importer *importer, GraphProto *proto, const Scope *outer);

static const char *quote(const Importer *importer, const char *name) {
    return string_quote(importer->scratch, wire_string(name));
}

static Value *look_up(const Scope *scope, const char *name) {
    Value *value = NULL;
    for (; scope && !value; scope = scope->outer)
        value = table_get_name(&scope->values, name);
    return value;
}

static bool define(const Importer *importer, Scope *scope, Value *value) {
    void **slot = table_name_slot(&scope->values, value->name);
    if (*slot)
        return error_set(importer->error, "%s is defined twice", quote(importer, value->name));
    *slot = value;
    return true;
}

static Port port_from_proto(const Importer *importer, const ValueInfoProto *proto) {
    return (Port){wire_string(proto->name), type_from_proto(proto->type, importer->model), proto};
}

static void declare(const Importer *importer, Value *value, Port port) {
    value->declared = ARENA_COPY(importer->arena, Port, &port, 1);
}

/* The oldest files give no type, only the value. */
static AttributeCode attribute_code(const AttributeProto *proto) {
    if (proto->type.value)
        return proto->type.value > 0 && proto->type.value < ATTRIBUTE_CODE_COUNT
                   ? (AttributeCode)proto->type.value
                   : CODE_UNDEFINED;
    const bool given[] = {
        [CODE_FLOAT] = proto->f.present,
        [CODE_INT] = proto->i.present,
        [CODE_STRING] = proto->s.data,
        [CODE_TENSOR] = proto->t,
        [CODE_GRAPH] = proto->g,
        [CODE_FLOATS] = proto->floats.count,
        [CODE_INTS] = proto->ints.count,
        [CODE_STRINGS] = proto->strings.count,
        [CODE_GRAPHS] = proto->graphs.count,
    };
    int code = COUNT_OF(given) - 1;
    while (code > CODE_UNDEFINED && !given[code])
        code--;
    return (AttributeCode)code;
}

static Bytes terminated(Bytes bytes, Arena *arena) {
    const char *string = bytes.size ? string_from_bytes(arena, bytes.data, bytes.size) : "";
    return (Bytes){(const uint8_t *)string, bytes.size};
}

static bool import_list(Importer *importer, const AttributeProto *proto, const Scope *scope,
                        Attribute *attribute) {
    Arena *arena = importer->arena;
    if (attribute->type == ATTRIBUTE_INTS) {
        attribute->count = proto->ints.count;
        attribute->integers = proto->ints.items;
    } else if (attribute->type == ATTRIBUTE_REALS) {
        attribute->count = proto->floats.count / (int)sizeof(float);
        attribute->reals = ARENA_COPY(arena, float, proto->floats.items, attribute->count);
    } else if (attribute->type == ATTRIBUTE_STRINGS) {
        Bytes *strings = ARENA_ARRAY(arena, Bytes, proto->strings.count);
        LIST_EACH (string, &proto->strings)
            strings[attribute->count++] = terminated(*string, arena);
        attribute->strings = strings;
    } else if (attribute->type == ATTRIBUTE_GRAPHS) {
        attribute->graphs = ARENA_ARRAY(arena, Graph *, proto->graphs.count);
        LIST_EACH (graph, &proto->graphs) {
            attribute->graphs[attribute->count] = import_graph(importer, *graph, scope);
            if (!attribute->graphs[attribute->count++])
                return false;
        }
    }
    return true;
}

static bool import_value(Importer *importer, const AttributeProto *proto, const Scope *scope,
                         Attribute *attribute) {
    const TensorProto *tensor = proto->t;
    Type type;
    switch (attribute->type) {
    case ATTRIBUTE_INT:
        attribute->integer = proto->i.value;
        return true;
    case ATTRIBUTE_REAL:
        attribute->real = proto->f.value;
        return true;
    case ATTRIBUTE_STRING:
        attribute->string = (const char *)terminated(proto->s, importer->arena).data;
        attribute->count = (int)proto->s.size;
        return proto->s.size < INT_MAX;
    case ATTRIBUTE_TENSOR:
        if (proto->type.value == CODE_SPARSE_TENSOR && proto->sparse_tensor)
            tensor = tensor_expand_sparse(&importer->loader, proto->sparse_tensor);
        attribute->tensor = tensor ? tensor->tensor : NULL;
        return tensor;
    case ATTRIBUTE_GRAPH:
        attribute->graph = proto->g ? import_graph(importer, proto->g, scope) : NULL;
        return attribute->graph;
    case ATTRIBUTE_TYPE:
        type = type_from_proto(proto->tp, importer->model);
        attribute->value_type = ARENA_COPY(importer->arena, Type, &type, 1);
        return true;
    default:
        return import_list(importer, proto, scope, attribute);
    }
}

/* A reference has no value of its own, so it is opaque until a call gives it one. */
static bool import_attribute(Importer *importer, const AttributeProto *proto, const Scope *scope,
                             Attribute *attribute) {
    *attribute = (Attribute){.name = wire_string(proto->name), .origin = proto};
    if (wire_string(proto->ref_attr_name)[0]) {
        attribute->reference = proto->ref_attr_name;
        return true;
    }
    attribute->type = attribute_kinds[attribute_code(proto)].type;
    if (import_value(importer, proto, scope, attribute))
        return true;
    error_set(importer->error, "it has no value");
    return error_locate(importer->error, "attribute %s", quote(importer, proto->name));
}

static bool connect_node(Importer *importer, Node *node, const Scope *scope) {
    const NodeProto *proto = node->origin;
    for (int position = 0; position < proto->input.count; position++) {
        const char *name = proto->input.items[position];
        Value *value = name[0] ? look_up(scope, name) : NULL;
        if (name[0] && !value)
            return error_set(importer->error, "its input %s is not defined", quote(importer, name));
        node_set_input(node, position, value);
    }
    if (proto->attribute.count > MAX_ATTRIBUTES)
        return error_set(importer->error, "it has more than %d attributes", MAX_ATTRIBUTES);
    LIST_EACH (item, &proto->attribute) {
        Attribute attribute;
        if (!import_attribute(importer, *item, scope, &attribute))
            return false;
        if (node_attribute(node, attribute.name))
            return error_set(importer->error, "attribute %s is given twice",
                             quote(importer, attribute.name));
        node_set_attribute(node, attribute);
    }
    return true;
}

static bool fail_in_node(const Importer *importer, const Node *node) {
    return error_locate(importer->error, "%s", node_label(node, importer->scratch));
}

static bool create_node(Importer *importer, const NodeProto *proto, Scope *scope) {
    Node *node =
        graph_add_node(scope->graph, NULL, wire_string(proto->op_type), proto_domain(proto->domain),
                       proto->input.count, proto->output.count);
    node->name = wire_string(proto->name);
    node->overload = wire_string(proto->overload);
    node->origin = proto;
    for (int position = 0; position < node->output_count; position++) {
        Value *output = node->outputs[position];
        output->is_omitted = !proto->output.items[position][0];
        output->name = output->is_omitted ? NULL : proto->output.items[position];
        if (output->name && !define(importer, scope, output))
            return fail_in_node(importer, node);
    }
    if (node->op_type[0])
        return true;
    error_set(importer->error, "it names no operator");
    return fail_in_node(importer, node);
}

/* All names are defined before any is read, since files do not always sort their nodes. */
static bool import_nodes(Importer *importer, const NodeProtos *nodes, Scope *scope) {
    LIST_EACH (proto, nodes)
        if (!create_node(importer, *proto, scope))
            return false;
    GRAPH_EACH_NODE (node, scope->graph)
        if (!connect_node(importer, node, scope))
            return fail_in_node(importer, node);
    return true;
}

static void import_value_info(const Importer *importer, const ValueInfoProtos *list,
                              const Scope *scope) {
    LIST_EACH (item, list) {
        ValueInfoProto *proto = *item;
        Value *value = table_get_name(&scope->values, wire_string(proto->name));
        proto->is_hint = true;
        if (value && !(value->is_input && value->declared))
            declare(importer, value, port_from_proto(importer, proto));
    }
}

static bool add_output(const Importer *importer, const Scope *scope, Port port) {
    Value *value = look_up(scope, port.name);
    if (!value)
        return error_set(importer->error, "output %s is not defined", quote(importer, port.name));
    if (!value->declared && value->graph == scope->graph && value->producer && port.origin)
        declare(importer, value, port);
    graph_add_output(scope->graph, port, value);
    return true;
}

static bool check_input(const Importer *importer, const ValueInfoProto *proto) {
    const TensorTypeProto *type = proto->type ? proto->type->tensor_type : NULL;
    if (!wire_string(proto->name)[0])
        return error_set(importer->error, "an input has no name");
    if (!type || !type->shape)
        return true;
    Shape shape = {0};
    LIST_EACH (dimension, &type->shape->dim) /* a negative size is a symbol */
        shape_append(&shape, dim_of(integer_max((*dimension)->dim_value.value, 1)));
    return shape_check_limits(&shape, importer->scratch, importer->error) ||
           error_locate(importer->error, "input %s", quote(importer, proto->name));
}

static bool add_initializer(const Importer *importer, Scope *scope, const TensorProto *proto) {
    if (!wire_string(proto->name)[0])
        return error_set(importer->error, "an initializer has no name");
    Value *input = table_get_name(&scope->values, proto->name);
    if (!input || !input->is_input || input->fallback)
        return define(importer, scope,
                      graph_add_constant(scope->graph, proto->name, proto->tensor));
    input->fallback = proto->tensor;
    return true;
}

static bool import_inputs(Importer *importer, const GraphProto *proto, Scope *scope) {
    Table constants = {.arena = importer->scratch};
    if (importer->model->ir_version < IR_SEPARATE_INITIALIZERS)
        LIST_EACH (tensor, &proto->initializer)
            *table_name_slot(&constants, wire_string((*tensor)->name)) = *tensor;
    LIST_EACH (input, &proto->input) {
        if (!check_input(importer, *input))
            return false;
        Port port = port_from_proto(importer, *input);
        if (table_get_name(&constants, port.name))
            continue;
        Value *value = graph_add_input(scope->graph, port.name, port.type);
        declare(importer, value, port);
        if (!define(importer, scope, value))
            return false;
    }
    return true;
}

static bool import_initializers(Importer *importer, const GraphProto *proto, Scope *scope) {
    LIST_EACH (tensor, &proto->initializer)
        if (!add_initializer(importer, scope, *tensor))
            return false;
    LIST_EACH (sparse, &proto->sparse_initializer) {
        TensorProto *dense = tensor_expand_sparse(&importer->loader, *sparse);
        if (!dense || !add_initializer(importer, scope, dense))
            return false;
        dense->sparse = *sparse;
    }
    return true;
}

static Scope open_scope(const Importer *importer, const char *name, const Scope *outer) {
    return (Scope){outer,
                   graph_create(importer->model, wire_string(name)),
                   {.arena = importer->scratch},
                   outer ? outer->depth + 1 : 0};
}

static Graph *import_graph(Importer *importer, GraphProto *proto, const Scope *outer) {
    Scope scope = open_scope(importer, proto->name, outer);
    scope.graph->origin = proto;
    if (scope.depth > MAX_NESTING) {
        error_set(importer->error, "subgraphs are nested more than %d deep", MAX_NESTING);
        return NULL;
    }
    if (!import_inputs(importer, proto, &scope) || !import_initializers(importer, proto, &scope) ||
        !import_nodes(importer, &proto->node, &scope))
        return NULL;
    import_value_info(importer, &proto->value_info, &scope);
    LIST_EACH (output, &proto->output)
        if (!add_output(importer, &scope, port_from_proto(importer, *output)))
            return NULL;
    return scope.graph;
}

/* Of several imports of one domain the newest counts, as onnx.proto says. */
static bool import_opsets(const Importer *importer, const OpsetProtos *protos, Opsets *opsets) {
    if (protos->count > MAX_OPSETS)
        return error_set(importer->error, "more than %d opsets are imported", MAX_OPSETS);
    LIST_EACH (proto, protos) {
        const char *domain = proto_domain((*proto)->domain);
        int64_t version = (*proto)->version.value;
        if (version < 0 || version > INT_MAX)
            return error_set(importer->error, "domain %s has the impossible opset %" PRId64,
                             quote(importer, domain), version);
        Opset *known = NULL;
        LIST_EACH (opset, opsets)
            known = string_equal(opset->domain, domain) ? opset : known;
        if (known)
            known->version = (int)integer_max(known->version, version);
        else
            LIST_PUSH(importer->arena, opsets, (Opset){domain, (int)version});
    }
    return true;
}

static bool import_body(Importer *importer, const FunctionProto *proto, Function *function) {
    Scope scope = open_scope(importer, proto->name, NULL);
    function->body = scope.graph;
    LIST_EACH (name, &proto->input)
        if (!define(importer, &scope, graph_add_input(scope.graph, *name, type_unknown())))
            return false;
    if (!import_nodes(importer, &proto->node, &scope))
        return false;
    import_value_info(importer, &proto->value_info, &scope);
    LIST_EACH (name, &proto->output)
        if (!add_output(importer, &scope, (Port){*name, type_unknown(), NULL}))
            return false;
    LIST_EACH (item, &proto->attribute_proto) {
        Attribute attribute;
        if (!import_attribute(importer, *item, NULL, &attribute))
            return false;
        LIST_PUSH(importer->arena, &function->defaults, attribute);
    }
    return true;
}

static bool import_function(Importer *importer, const FunctionProto *proto) {
    Function *function = ARENA_NEW(importer->arena, Function);
    *function = (Function){wire_string(proto->name), proto_domain(proto->domain),
                           wire_string(proto->overload), .origin = proto};
    if (!import_opsets(importer, &proto->opset_import, &function->opsets) ||
        !import_body(importer, proto, function))
        return error_locate(importer->error, "function %s", quote(importer, proto->name));
    model_add_function(importer->model, function);
    return true;
}

static bool import_model(Importer *importer, ModelProto *proto) {
    Model *model = importer->model;
    if (!proto->graph)
        return error_set(importer->error, "not an ONNX model, or a truncated one: it has no graph");
    model->origin = proto;
    model->ir_version = (int)integer_clamp(proto->ir_version.value, 0, INT_MAX);
    if (!proto->opset_import.count && model->ir_version != 1 && model->ir_version != 2)
        return error_set(importer->error, "the model imports no opset: it is truncated, or lacks "
                                          "its opset_import");
    if (!proto->opset_import.count)
        model_set_opset(model, "", 1);
    if (!import_opsets(importer, &proto->opset_import, &model->opsets) ||
        !tensors_load(&importer->loader, &schema_model, proto))
        return false;
    LIST_EACH (function, &proto->functions)
        if (!import_function(importer, *function))
            return false;
    model->graph = import_graph(importer, proto->graph, NULL);
    return model->graph;
}

bool model_from_proto(ModelProto *proto, Model *model, Error *error) {
    TensorLoader loader = {.model = proto, .arena = model->arena, .error = error};
    Importer importer = {model, loader, model->arena, arena_create(model->arena), error};
    bool done = import_model(&importer, proto);
    arena_destroy(importer.scratch);
    return done;
}
