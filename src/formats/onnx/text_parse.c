#include "formats/onnx/text.h"

#include "formats/onnx/scanner.h"
#include "formats/onnx/tensors.h"

static GraphProto *parse_graph(Scanner *scanner);

static bool has_type(Scanner *scanner) {
    return is_type_word(scanner_peek_word(scanner));
}

/* The caller undoes this with `depth--`. */
static bool descend(Scanner *scanner) {
    if (++scanner->depth > MAX_NESTING + 8)
        scanner_fail(scanner, "graphs or types are nested too deeply");
    return !scanner->error->failed;
}

static WireInteger parse_element(Scanner *scanner) {
    if (scanner_accept_word(scanner, "undefined"))
        return (WireInteger){0};
    Bytes word = scanner_peek_word(scanner);
    ElementType element =
        element_from_name(string_from_bytes(scanner->arena, word.data, word.size));
    if (element)
        scanner->position += word.size;
    else
        scanner_fail_expected(scanner, "a type");
    return wire_integer(element);
}

/* "float" is a scalar, and "float[]" has an unknown rank. */
static TensorTypeProto *parse_tensor_type(Scanner *scanner) {
    TensorTypeProto *type = ARENA_NEW(scanner->arena, TensorTypeProto);
    type->elem_type = parse_element(scanner);
    type->shape = ARENA_NEW(scanner->arena, ShapeProto);
    if (!scanner_accept(scanner, '['))
        return type;
    for (int count = 0; scanner_next_item(scanner, ']', &count);) {
        DimensionProto *dimension = ARENA_NEW(scanner->arena, DimensionProto);
        if (scanner_has_name(scanner))
            dimension->dim_param = scanner_name(scanner);
        else if (!scanner_accept(scanner, '?'))
            dimension->dim_value = wire_integer(scanner_integer(scanner, false));
        LIST_PUSH(scanner->arena, &type->shape->dim, dimension);
    }
    if (!type->shape->dim.count)
        type->shape = NULL;
    return type;
}

/* Names joined by dots. `*last` gets the last one and the result has those before it. */
static const char *parse_qualified(Scanner *scanner, const char **last) {
    Text prefix = {.arena = scanner->arena};
    for (*last = scanner_name(scanner); scanner_accept(scanner, '.'); *last = scanner_name(scanner))
        text_format(&prefix, "%s%s", prefix.size ? "." : "", *last);
    return text_string(&prefix);
}

static const char *parse_dotted(Scanner *scanner) {
    if (!scanner_has_name(scanner))
        return NULL;
    const char *last = NULL;
    const char *prefix = parse_qualified(scanner, &last);
    return prefix[0] ? string_format(scanner->arena, "%s.%s", prefix, last) : last;
}

static OpaqueTypeProto *parse_opaque(Scanner *scanner) {
    OpaqueTypeProto *opaque = ARENA_NEW(scanner->arena, OpaqueTypeProto);
    opaque->name = parse_dotted(scanner);
    if (scanner_accept(scanner, ',')) {
        opaque->domain = opaque->name;
        opaque->name = parse_dotted(scanner);
    }
    return opaque;
}

static bool accept_constructor(Scanner *scanner, const char *word) {
    if (!scanner_accept_word(scanner, word))
        return false;
    scanner_expect(scanner, "(");
    return true;
}

static TypeProto *parse_type(Scanner *scanner);

static TypeProto *parse_item_type(Scanner *scanner) {
    TypeProto *type = descend(scanner) && scanner_peek(scanner) != ')' ? parse_type(scanner) : NULL;
    scanner->depth--;
    return type;
}

static HolderTypeProto *parse_holder(Scanner *scanner) {
    HolderTypeProto *holder = ARENA_NEW(scanner->arena, HolderTypeProto);
    holder->elem_type = parse_item_type(scanner);
    return holder;
}

static TypeProto *parse_type(Scanner *scanner) {
    TypeProto *type = ARENA_NEW(scanner->arena, TypeProto);
    if (accept_constructor(scanner, "seq")) {
        type->sequence_type = parse_holder(scanner);
    } else if (accept_constructor(scanner, "optional")) {
        type->optional_type = parse_holder(scanner);
    } else if (accept_constructor(scanner, "sparse_tensor")) {
        type->sparse_tensor_type = parse_tensor_type(scanner);
    } else if (accept_constructor(scanner, "opaque")) {
        type->opaque_type = parse_opaque(scanner);
    } else if (accept_constructor(scanner, "map")) {
        type->map_type = ARENA_NEW(scanner->arena, MapTypeProto);
        type->map_type->key_type = parse_element(scanner);
        scanner_expect(scanner, ",");
        type->map_type->value_type = parse_item_type(scanner);
    } else {
        type->tensor_type = parse_tensor_type(scanner);
        return type;
    }
    scanner_expect(scanner, ")");
    return type;
}

/* After the opening bracket. */
static EntryProtos parse_entries(Scanner *scanner) {
    EntryProtos entries = {0};
    for (int count = 0; scanner_next_item(scanner, ']', &count);) {
        EntryProto *entry = ARENA_NEW(scanner->arena, EntryProto);
        entry->key = scanner_string(scanner);
        scanner_expect(scanner, ":");
        entry->value = scanner_string(scanner);
        LIST_PUSH(scanner->arena, &entries, entry);
    }
    return entries;
}

static void parse_float(Scanner *scanner, WirePacked *floats) {
    float real = (float)scanner_real(scanner, PRECISION_FLOAT);
    packed_append(floats, &real, sizeof real, scanner->arena);
}

static void parse_datum(Scanner *scanner, TensorProto *tensor) {
    ElementType element = (ElementType)tensor->data_type.value;
    WirePacked *field = tensor_typed_field(tensor, element);
    if (element == ELEMENT_STRING) {
        LIST_PUSH(scanner->arena, &tensor->string_data, scanner_string(scanner));
    } else if (field == &tensor->float_data) {
        parse_float(scanner, field);
    } else if (field == &tensor->double_data) {
        double real = scanner_real(scanner, PRECISION_DOUBLE);
        packed_append(field, &real, sizeof real, scanner->arena);
    } else if (element_is(element, CLASS_REAL) && scanner_has_real(scanner)) {
        scanner_fail(scanner, "the syntax gives a %s as the integer that has its bits",
                     element_name(element));
    } else {
        int64_t integer = scanner_integer(scanner, field == &tensor->uint64_data);
        if (field == &tensor->int32_data && (integer < INT32_MIN || integer > INT32_MAX))
            scanner_fail(scanner, "the integer before this is too large for %s",
                         element_name(element));
        packed_append_varint(field, (uint64_t)integer, scanner->arena);
    }
}

static TensorProto *parse_tensor(Scanner *scanner, const TypeProto *type, const char *name) {
    TensorProto *tensor = ARENA_NEW(scanner->arena, TensorProto);
    const TensorTypeProto *dense = type ? type->tensor_type : NULL;
    if (!dense || !dense->shape || !dense->elem_type.value) {
        scanner_fail(scanner, "a tensor's data needs an element type and a shape before it");
        return tensor;
    }
    tensor->name = name;
    tensor->data_type = dense->elem_type;
    LIST_EACH (dimension, &dense->shape->dim) {
        if (!(*dimension)->dim_value.present)
            scanner_fail(scanner, "a tensor's data needs constant sizes");
        LIST_PUSH(scanner->arena, &tensor->dims, (*dimension)->dim_value.value);
    }
    if (scanner_accept(scanner, '[')) {
        tensor->data_location = wire_integer(DATA_LOCATION_EXTERNAL);
        tensor->external_data = parse_entries(scanner);
    } else if (scanner_accept(scanner, '{')) {
        for (int count = 0; scanner_next_item(scanner, '}', &count);)
            parse_datum(scanner, tensor);
    }
    return tensor;
}

/* A type, or a tensor if more follows the type. */
static AttributeCode parse_typed_value(Scanner *scanner, AttributeProto *value) {
    TypeProto *type = parse_type(scanner);
    const char *name = scanner_has_name(scanner) ? scanner_name(scanner) : NULL;
    if (!scanner_accept(scanner, '=') && !name && scanner_peek(scanner) != '{') {
        value->tp = type;
        return CODE_TYPE_PROTO;
    }
    value->t = parse_tensor(scanner, type, wire_string(name));
    return CODE_TENSOR;
}

/* A graph's name may be quoted too. */
static bool has_graph(Scanner *scanner) {
    if (scanner_peek(scanner) != '"')
        return scanner_has_name(scanner) && !scanner_has_real(scanner);
    Scanner ahead = *scanner;
    scanner_string(&ahead);
    return scanner_peek(&ahead) == '(';
}

static AttributeCode parse_value(Scanner *scanner, AttributeProto *value, AttributeCode expected) {
    if (has_type(scanner))
        return parse_typed_value(scanner, value);
    if (has_graph(scanner)) {
        value->g = parse_graph(scanner);
        return CODE_GRAPH;
    }
    if (scanner_peek(scanner) == '"') {
        value->s = scanner_string(scanner);
        return CODE_STRING;
    }
    if (expected == CODE_FLOAT || scanner_has_real(scanner)) {
        value->f = (WireFloat){(float)scanner_real(scanner, PRECISION_FLOAT), true};
        return CODE_FLOAT;
    }
    value->i = wire_integer(scanner_integer(scanner, false));
    return CODE_INT;
}

static void append_value(AttributeProto *list, const AttributeProto *value, Arena *arena) {
    if (value->i.present)
        LIST_PUSH(arena, &list->ints, value->i.value);
    else if (value->f.present)
        packed_append(&list->floats, &value->f.value, sizeof(float), arena);
    else if (value->s.data)
        LIST_PUSH(arena, &list->strings, value->s);
    else if (value->t)
        LIST_PUSH(arena, &list->tensors, value->t);
    else if (value->g)
        LIST_PUSH(arena, &list->graphs, value->g);
    else
        LIST_PUSH(arena, &list->type_protos, value->tp);
}

static void check_kind(Scanner *scanner, AttributeCode expected, AttributeCode found) {
    if (expected && found != expected)
        scanner_fail(scanner, "the value before this is of type %s, but %s was expected",
                     attribute_kinds[found].name, attribute_kinds[expected].name);
}

static AttributeCode parse_list(Scanner *scanner, AttributeProto *list, AttributeCode declared) {
    AttributeCode item = attribute_kinds[declared].item ? attribute_kinds[declared].item : declared;
    for (int count = 0; scanner_next_item(scanner, ']', &count);) {
        AttributeProto value = {0};
        AttributeCode found = parse_value(scanner, &value, item);
        check_kind(scanner, item, found);
        append_value(list, &value, scanner->arena);
        item = found;
    }
    for (int code = 0; item && code < ATTRIBUTE_CODE_COUNT; code++)
        if (attribute_kinds[code].item == item)
            return (AttributeCode)code;
    scanner_fail(scanner, "an empty list needs its type, as in `axes: ints = []`");
    return CODE_UNDEFINED;
}

static AttributeCode parse_annotation(Scanner *scanner) {
    if (!scanner_accept(scanner, ':'))
        return CODE_UNDEFINED;
    for (int code = CODE_FLOAT; code < ATTRIBUTE_CODE_COUNT; code++)
        if (scanner_accept_word(scanner, attribute_kinds[code].name))
            return (AttributeCode)code;
    scanner_fail_expected(scanner, "an attribute type");
    return CODE_UNDEFINED;
}

static AttributeProto *parse_attribute(Scanner *scanner, const char *name) {
    AttributeProto *attribute = ARENA_NEW(scanner->arena, AttributeProto);
    attribute->name = name;
    AttributeCode code = parse_annotation(scanner);
    scanner_expect(scanner, "=");
    if (scanner_accept(scanner, '@')) {
        attribute->ref_attr_name = scanner_name(scanner);
    } else if (scanner_accept(scanner, '[')) {
        code = parse_list(scanner, attribute, code);
    } else {
        AttributeCode found = parse_value(scanner, attribute, code);
        check_kind(scanner, code, found);
        code = found;
    }
    attribute->type = (WireInteger){code, code != CODE_UNDEFINED};
    return attribute;
}

static void parse_attributes(Scanner *scanner, AttributeProtos *attributes) {
    if (scanner_accept(scanner, '<'))
        for (int count = 0; scanner_next_item(scanner, '>', &count);)
            LIST_PUSH(scanner->arena, attributes, parse_attribute(scanner, scanner_name(scanner)));
}

/* Nothing before a comma is an omitted value, and nothing after the last comma is nothing. */
static WireStrings parse_names(Scanner *scanner) {
    WireStrings names = {0};
    while (scanner_has_name(scanner) || scanner_peek(scanner) == ',') {
        LIST_PUSH(scanner->arena, &names, scanner_has_name(scanner) ? scanner_name(scanner) : "");
        if (!scanner_accept(scanner, ','))
            break;
    }
    return names;
}

static NodeProto *parse_node(Scanner *scanner) {
    NodeProto *node = ARENA_NEW(scanner->arena, NodeProto);
    if (scanner_accept(scanner, '[')) {
        node->name = scanner_has_name(scanner) ? scanner_name(scanner) : "";
        scanner_expect(scanner, "]");
    }
    node->output = parse_names(scanner);
    if (!scanner_accept(scanner, '='))
        scanner_fail_expected(scanner, node->output.count ? "\"=\"" : "a node or \"}\"");
    node->domain = parse_qualified(scanner, &node->op_type);
    if (scanner_accept(scanner, ':'))
        node->overload = scanner_name(scanner);
    parse_attributes(scanner, &node->attribute);
    scanner_expect(scanner, "(");
    node->input = parse_names(scanner);
    scanner_expect(scanner, ")");
    if (!node->attribute.count)
        parse_attributes(scanner, &node->attribute);
    return node;
}

static NodeProtos parse_nodes(Scanner *scanner) {
    NodeProtos nodes = {0};
    scanner_expect(scanner, "{");
    while (!scanner_accept(scanner, '}') && !scanner->error->failed)
        LIST_PUSH(scanner->arena, &nodes, parse_node(scanner));
    return nodes;
}

/* A word that would begin a type is a name if nothing follows it. */
static ValueInfoProto *parse_value_info(Scanner *scanner) {
    ValueInfoProto *info = ARENA_NEW(scanner->arena, ValueInfoProto);
    Scanner ahead = *scanner;
    Bytes word = scanner_peek_word(&ahead);
    ahead.position += word.size;
    int next = scanner_peek(&ahead);
    if (is_type_word(word) && next != ',' && next != ')')
        info->type = parse_type(scanner);
    else if (word.size && (next == '[' || scanner_has_name(&ahead)))
        scanner_fail_expected(scanner, "a type");
    info->name = scanner_name(scanner);
    return info;
}

/* With a graph, an item may have a value, which makes it an initializer. */
static void parse_declarations(Scanner *scanner, char closing, GraphProto *graph,
                               ValueInfoProtos *list) {
    for (int count = 0; scanner_next_item(scanner, closing, &count);) {
        ValueInfoProto *info = parse_value_info(scanner);
        bool has_value = graph && scanner_accept(scanner, '=');
        if (has_value)
            LIST_PUSH(scanner->arena, &graph->initializer,
                      parse_tensor(scanner, info->type, info->name));
        if (!has_value || list == &graph->input)
            LIST_PUSH(scanner->arena, list, info);
    }
}

static GraphProto *parse_graph(Scanner *scanner) {
    GraphProto *graph = ARENA_NEW(scanner->arena, GraphProto);
    if (descend(scanner)) {
        graph->name = scanner_name(scanner);
        if (scanner_accept(scanner, '('))
            parse_declarations(scanner, ')', graph, &graph->input);
        scanner_expect(scanner, "=>");
        scanner_expect(scanner, "(");
        parse_declarations(scanner, ')', NULL, &graph->output);
        if (scanner_accept(scanner, '<'))
            parse_declarations(scanner, '>', graph, &graph->value_info);
        graph->node = parse_nodes(scanner);
    }
    scanner->depth--;
    return graph;
}

static OpsetProtos parse_opsets(Scanner *scanner) {
    OpsetProtos opsets = {0};
    scanner_expect(scanner, "[");
    for (int count = 0; scanner_next_item(scanner, ']', &count);) {
        OpsetProto *opset = ARENA_NEW(scanner->arena, OpsetProto);
        opset->domain = (const char *)scanner_string(scanner).data;
        scanner_expect(scanner, ":");
        opset->version = wire_integer(scanner_integer(scanner, false));
        LIST_PUSH(scanner->arena, &opsets, opset);
    }
    return opsets;
}

static bool accept_key(Scanner *scanner, const char *key) {
    if (!scanner_accept_word(scanner, key))
        return false;
    scanner_expect(scanner, ":");
    return true;
}

static void parse_function_property(Scanner *scanner, FunctionProto *function) {
    if (accept_key(scanner, "opset_import"))
        function->opset_import = parse_opsets(scanner);
    else if (accept_key(scanner, "doc_string"))
        function->doc_string = scanner_string(scanner);
    else if (accept_key(scanner, "domain"))
        function->domain = scanner_name(scanner);
    else if (accept_key(scanner, "overload"))
        function->overload = scanner_name(scanner);
    else
        scanner_fail_expected(scanner, "domain, overload, opset_import or doc_string");
}

static WireStrings parse_parameters(Scanner *scanner, FunctionProto *function) {
    ValueInfoProtos parameters = {0};
    WireStrings names = {0};
    scanner_expect(scanner, "(");
    parse_declarations(scanner, ')', NULL, &parameters);
    LIST_EACH (parameter, &parameters) {
        LIST_PUSH(scanner->arena, &names, (*parameter)->name);
        if ((*parameter)->type)
            LIST_PUSH(scanner->arena, &function->value_info, *parameter);
    }
    return names;
}

static void parse_function_attribute(Scanner *scanner, FunctionProto *function) {
    const char *name = scanner_name(scanner);
    if (scanner_peek(scanner) == ':' || scanner_peek(scanner) == '=')
        LIST_PUSH(scanner->arena, &function->attribute_proto, parse_attribute(scanner, name));
    else
        LIST_PUSH(scanner->arena, &function->attribute, name);
}

static FunctionProto *parse_function(Scanner *scanner) {
    FunctionProto *function = ARENA_NEW(scanner->arena, FunctionProto);
    if (scanner_accept(scanner, '<'))
        for (int count = 0; scanner_next_item(scanner, '>', &count);)
            parse_function_property(scanner, function);
    if (!scanner_has_name(scanner))
        scanner_fail_expected(scanner, "a function or the end of the text");
    function->name = scanner_name(scanner);
    if (scanner_accept(scanner, '<'))
        for (int count = 0; scanner_next_item(scanner, '>', &count);)
            parse_function_attribute(scanner, function);
    function->input = parse_parameters(scanner, function);
    scanner_expect(scanner, "=>");
    function->output = parse_parameters(scanner, function);
    if (scanner_accept(scanner, '<'))
        parse_declarations(scanner, '>', NULL, &function->value_info);
    function->node = parse_nodes(scanner);
    return function;
}

static void parse_model_property(Scanner *scanner, ModelProto *model) {
    if (accept_key(scanner, "ir_version")) {
        model->ir_version = wire_integer(scanner_integer(scanner, false));
    } else if (accept_key(scanner, "model_version")) {
        model->model_version = wire_integer(scanner_integer(scanner, false));
    } else if (accept_key(scanner, "opset_import")) {
        model->opset_import = parse_opsets(scanner);
    } else if (accept_key(scanner, "producer_name")) {
        model->producer_name = scanner_string(scanner);
    } else if (accept_key(scanner, "producer_version")) {
        model->producer_version = scanner_string(scanner);
    } else if (accept_key(scanner, "domain")) {
        model->domain = scanner_string(scanner);
    } else if (accept_key(scanner, "doc_string")) {
        model->doc_string = scanner_string(scanner);
    } else if (accept_key(scanner, "metadata_props")) {
        scanner_expect(scanner, "[");
        model->metadata_props = parse_entries(scanner);
    } else {
        scanner_fail_expected(scanner, "a property of the model, such as ir_version");
    }
}

ModelProto *text_parse_model(Bytes text, Arena *arena, Error *error) {
    Scanner scanner = scanner_create(text, arena, error);
    ModelProto *model = ARENA_NEW(arena, ModelProto);
    if (scanner_accept(&scanner, '<'))
        for (int count = 0; scanner_next_item(&scanner, '>', &count);)
            parse_model_property(&scanner, model);
    model->graph = parse_graph(&scanner);
    while (scanner_peek(&scanner) >= 0 && !error->failed)
        LIST_PUSH(arena, &model->functions, parse_function(&scanner));
    return error->failed ? NULL : model;
}
