#include "formats/onnx/text.h"

#include "base/bytes.h"
#include "formats/onnx/scanner.h"
#include "formats/onnx/tensors.h"
#include "graph/numbers.h"

#include <inttypes.h>

enum { INDENT = 2, LINE_WIDTH = 100 };

typedef struct Printer {
    Text *text;
    size_t line_start;
    int depth;
    const Substitution *tensors;
    Error *error;
} Printer;

static void print_graph(Printer *printer, const GraphProto *graph);

static void print(const Printer *printer, const char *string) {
    text_append(printer->text, string);
}

static void print_line(Printer *printer, int extra_depth) {
    printer->line_start = printer->text->size + 1;
    text_format(printer->text, "\n%*s", INDENT * (printer->depth + extra_depth), "");
}

/* What goes before item number `position` of a list. */
static void separate(Printer *printer, int64_t position) {
    if (!position)
        return;
    print(printer, ",");
    if (printer->text->size - printer->line_start > LINE_WIDTH - 16)
        print_line(printer, 2);
    else
        print(printer, " ");
}

static void print_string(const Printer *printer, Bytes string) {
    print(printer, "\"");
    for (size_t position = 0; position < string.size; position++) {
        if (string.data[position] == '"' || string.data[position] == '\\')
            print(printer, "\\");
        text_append_bytes(printer->text, string.data + position, 1);
    }
    print(printer, "\"");
}

static void print_name(const Printer *printer, const char *name) {
    if (is_plain_name(wire_string(name)))
        print(printer, name);
    else
        print_string(printer, bytes_of_string(wire_string(name)));
}

static void print_names(Printer *printer, const WireStrings *names) {
    for (int position = 0; position < names->count; position++) {
        separate(printer, position);
        print_name(printer, names->items[position]);
    }
}

static void print_element(const Printer *printer, WireInteger number) {
    ElementType element = element_from_number(number.value);
    print(printer, element ? element_name(element) : "undefined");
}

static void print_tensor_type(const Printer *printer, const TensorTypeProto *type) {
    print_element(printer, type->elem_type);
    if (!type->shape)
        print(printer, "[]");
    for (int axis = 0; type->shape && axis < type->shape->dim.count; axis++) {
        const DimensionProto *dimension = type->shape->dim.items[axis];
        print(printer, axis ? "," : "[");
        if (dimension->dim_value.present)
            text_format(printer->text, "%" PRId64, dimension->dim_value.value);
        else if (dimension->dim_param)
            print_name(printer, dimension->dim_param);
        else
            print(printer, "?");
        print(printer, axis == type->shape->dim.count - 1 ? "]" : "");
    }
}

static void print_type(const Printer *printer, const TypeProto *type) {
    if (!type)
        return;
    if (type->sequence_type || type->optional_type) {
        print(printer, type->sequence_type ? "seq(" : "optional(");
        print_type(printer,
                   (type->sequence_type ? type->sequence_type : type->optional_type)->elem_type);
    } else if (type->map_type) {
        print(printer, "map(");
        print_element(printer, type->map_type->key_type);
        print(printer, ", ");
        print_type(printer, type->map_type->value_type);
    } else if (type->sparse_tensor_type) {
        print(printer, "sparse_tensor(");
        print_tensor_type(printer, type->sparse_tensor_type);
    } else if (type->opaque_type) {
        print(printer, "opaque(");
        print_name(printer, type->opaque_type->domain);
        print(printer, ", ");
        print_name(printer, type->opaque_type->name);
    } else {
        print_tensor_type(printer, type->tensor_type ? type->tensor_type : &(TensorTypeProto){0});
        return;
    }
    print(printer, ")");
}

static void print_entries(Printer *printer, const EntryProtos *entries) {
    print(printer, "[");
    for (int position = 0; position < entries->count; position++) {
        separate(printer, position);
        print_string(printer, entries->items[position]->key);
        print(printer, ": ");
        print_string(printer, entries->items[position]->value);
    }
    print(printer, "]");
}

/* The tensor's data as the numbers of its typed field: narrow reals by their bits. */
static Tensor typed_numbers(const Tensor *tensor) {
    Tensor numbers = *tensor;
    int bits = typed_number_bits(tensor->element);
    if (element_is(tensor->element, CLASS_COMPLEX))
        numbers.element = bits == 32 ? ELEMENT_FLOAT : ELEMENT_DOUBLE;
    else if (element_bits(tensor->element) < 8 ||
             (element_is(tensor->element, CLASS_REAL) && bits < 32))
        numbers.element = bits == 16 ? ELEMENT_UINT16 : ELEMENT_UINT8;
    numbers.rank = 1;
    numbers.dims[0] = bits % 8 ? tensor_count(tensor) : (int64_t)tensor_size(tensor) * 8 / bits;
    return numbers;
}

static int64_t six_bits(const Tensor *bytes, int64_t position) {
    int64_t bit = position * 6;
    int64_t next = bit % 8 > 2 ? tensor_integer(bytes, bit / 8 + 1) : 0;
    return (tensor_integer(bytes, bit / 8) | next << 8) >> bit % 8 & 0x3F;
}

static void print_data(Printer *printer, const Tensor *tensor) {
    Tensor numbers = tensor->element == ELEMENT_STRING ? *tensor : typed_numbers(tensor);
    int64_t count = tensor->missing ? 0 : tensor_count(&numbers);
    for (int64_t position = 0; position < count; position++) {
        separate(printer, position);
        if (tensor->element == ELEMENT_STRING)
            print_string(printer, ((const Bytes *)tensor->data)[position]);
        else if (element_is(numbers.element, CLASS_REAL))
            decimal_append(printer->text, tensor_real(&numbers, position),
                           numbers.element == ELEMENT_FLOAT ? PRECISION_FLOAT : PRECISION_DOUBLE);
        else
            text_format(printer->text, numbers.element == ELEMENT_UINT64 ? "%" PRIu64 : "%" PRId64,
                        element_bits(tensor->element) == 6 ? six_bits(&numbers, position)
                                                           : tensor_integer(&numbers, position));
    }
}

/* What follows "=". */
static void print_contents(Printer *printer, const TensorProto *proto) {
    if (printer->tensors)
        proto = printer->tensors->replace(printer->tensors->user, proto);
    if (proto->data_location.value == DATA_LOCATION_EXTERNAL) {
        print_entries(printer, &proto->external_data);
        return;
    }
    print(printer, "{");
    print_data(printer, proto->tensor);
    print(printer, "}");
}

static void print_tensor(Printer *printer, const TensorProto *proto, bool is_initializer) {
    print_element(printer, proto->data_type);
    for (int axis = 0; axis < proto->dims.count; axis++)
        text_format(printer->text, "%s%" PRId64 "%s", axis ? "," : "[", proto->dims.items[axis],
                    axis == proto->dims.count - 1 ? "]" : "");
    print(printer, " ");
    /* ONNX's own parser takes no quoted name inside an attribute, where it means nothing. */
    if (is_initializer || is_plain_name(wire_string(proto->name))) {
        print_name(printer, proto->name);
        print(printer, " ");
    }
    print(printer, "= ");
    print_contents(printer, proto);
}

static void print_float(const Printer *printer, const void *bytes) {
    float real = 0;
    memcpy(&real, bytes, sizeof real);
    decimal_append(printer->text, real, PRECISION_FLOAT);
}

static int count_items(const AttributeProto *list) {
    const int counts[ATTRIBUTE_CODE_COUNT] = {
        [CODE_FLOATS] = list->floats.count / (int)sizeof(float),
        [CODE_INTS] = list->ints.count,
        [CODE_STRINGS] = list->strings.count,
        [CODE_TENSORS] = list->tensors.count,
        [CODE_GRAPHS] = list->graphs.count,
        [CODE_SPARSE_TENSORS] = list->sparse_tensors.count,
        [CODE_TYPE_PROTOS] = list->type_protos.count,
    };
    return counts[list->type.value];
}

/* One value, or item number `item` of a list. */
static void print_value(Printer *printer, const AttributeProto *attribute, int item) {
    AttributeCode code = (AttributeCode)attribute->type.value;
    bool listed = attribute_kinds[code].item;
    switch (listed ? attribute_kinds[code].item : code) {
    case CODE_FLOAT:
        print_float(printer, listed ? attribute->floats.items + item * sizeof(float)
                                    : (const void *)&attribute->f.value);
        break;
    case CODE_INT:
        text_format(printer->text, "%" PRId64,
                    listed ? attribute->ints.items[item] : attribute->i.value);
        break;
    case CODE_STRING:
        print_string(printer, listed ? attribute->strings.items[item] : attribute->s);
        break;
    case CODE_TENSOR:
        print_tensor(printer, listed ? attribute->tensors.items[item] : attribute->t, false);
        break;
    case CODE_GRAPH:
        print_graph(printer, listed ? attribute->graphs.items[item] : attribute->g);
        break;
    case CODE_TYPE_PROTO:
        print_type(printer, listed          ? attribute->type_protos.items[item]
                            : attribute->tp ? attribute->tp
                                            : &(TypeProto){0});
        break;
    default:
        error_set(printer->error, "the textual syntax cannot spell the attribute %s",
                  string_quote(printer->text->arena, attribute->name));
    }
}

static void print_attribute(Printer *printer, const AttributeProto *given) {
    AttributeProto attribute = *given;
    if (attribute.type.value < 0 || attribute.type.value >= ATTRIBUTE_CODE_COUNT)
        attribute.type.value = CODE_UNDEFINED;
    const AttributeKind *kind = &attribute_kinds[attribute.type.value];
    int count = count_items(&attribute);
    print_name(printer, attribute.name);
    if (attribute.type.value && (attribute.ref_attr_name || (kind->item && !count)))
        text_format(printer->text, ": %s", kind->name);
    print(printer, " = ");
    if (attribute.ref_attr_name) {
        print(printer, "@");
        print_name(printer, attribute.ref_attr_name);
        return;
    }
    print(printer, kind->item ? "[" : "");
    for (int item = 0; item < (kind->item ? count : 1); item++) {
        separate(printer, item);
        print_value(printer, &attribute, item);
    }
    print(printer, kind->item ? "]" : "");
}

static void print_operator(const Printer *printer, const NodeProto *node) {
    const char *domain = wire_string(node->domain);
    while (*domain) {
        size_t length = strcspn(domain, ".");
        if (!length || (domain[length] && !domain[length + 1]))
            length = strlen(domain);
        print_name(printer, string_from_bytes(printer->text->arena, domain, length));
        print(printer, ".");
        domain += length + (domain[length] == '.');
    }
    print_name(printer, node->op_type);
    if (wire_string(node->overload)[0]) {
        print(printer, ":");
        print_name(printer, node->overload);
    }
}

static void print_node(Printer *printer, const NodeProto *node) {
    if (wire_string(node->name)[0] || !node->output.count) {
        print(printer, "[");
        print_name(printer, node->name);
        print(printer, "] ");
    }
    print_names(printer, &node->output);
    print(printer, " = ");
    print_operator(printer, node);
    for (int position = 0; position < node->attribute.count; position++) {
        print(printer, position ? "" : "<");
        separate(printer, position);
        print_attribute(printer, node->attribute.items[position]);
    }
    print(printer, node->attribute.count ? ">(" : "(");
    print_names(printer, &node->input);
    print(printer, ")");
}

static void print_nodes(Printer *printer, const NodeProtos *nodes) {
    print_line(printer, 0);
    print(printer, "{");
    printer->depth++;
    LIST_EACH (node, nodes) {
        print_line(printer, 0);
        print_node(printer, *node);
    }
    printer->depth--;
    print_line(printer, 0);
    print(printer, "}");
}

static void print_value_info(const Printer *printer, const ValueInfoProto *info) {
    print_type(printer, info->type);
    print(printer, info->type ? " " : "");
    print_name(printer, info->name);
}

static void print_ports(Printer *printer, const ValueInfoProtos *ports) {
    print(printer, "(");
    for (int position = 0; position < ports->count; position++) {
        separate(printer, position);
        print_value_info(printer, ports->items[position]);
    }
    print(printer, ")");
}

/* Starts an item of a list in angle brackets that has a line for each. */
static void next_line_item(Printer *printer, int *count) {
    print(printer, *count ? "," : "");
    print_line(printer, 0);
    print(printer, (*count)++ ? " " : "<");
}

static void print_hints(Printer *printer, const ValueInfoProtos *hints, int count) {
    LIST_EACH (hint, hints) {
        next_line_item(printer, &count);
        print_value_info(printer, *hint);
    }
    print(printer, count ? ">" : "");
}

static void print_graph(Printer *printer, const GraphProto *graph) {
    if (graph->sparse_initializer.count)
        error_set(printer->error, "the textual syntax cannot spell sparse initializers");
    /* ONNX's own parser takes a quoted name in an attribute for a string. */
    print_name(printer, !printer->depth || is_plain_name(wire_string(graph->name)) ? graph->name
                                                                                   : "subgraph");
    print(printer, " ");
    print_ports(printer, &graph->input);
    print(printer, " => ");
    print_ports(printer, &graph->output);
    int count = 0;
    LIST_EACH (tensor, &graph->initializer) {
        next_line_item(printer, &count);
        print_tensor(printer, *tensor, true);
    }
    print_hints(printer, &graph->value_info, count);
    print_nodes(printer, &graph->node);
}

static void print_opsets(Printer *printer, const OpsetProtos *opsets) {
    print(printer, "opset_import: [");
    for (int position = 0; position < opsets->count; position++) {
        separate(printer, position);
        print_string(printer, bytes_of_string(wire_string(opsets->items[position]->domain)));
        text_format(printer->text, " : %" PRId64, opsets->items[position]->version.value);
    }
    print(printer, "]");
}

static void print_property(Printer *printer, const char *key, Bytes value) {
    if (!value.size)
        return;
    separate(printer, 1);
    text_format(printer->text, "%s: ", key);
    print_string(printer, value);
}

static void print_function(Printer *printer, const FunctionProto *function) {
    print(printer, "\n");
    print_line(printer, 0);
    print(printer, "<");
    print_opsets(printer, &function->opset_import);
    print_property(printer, "domain", bytes_of_string(wire_string(function->domain)));
    print_property(printer, "overload", bytes_of_string(wire_string(function->overload)));
    print_property(printer, "doc_string", function->doc_string);
    print(printer, ">");
    print_line(printer, 0);
    print_name(printer, function->name);
    int count = function->attribute.count;
    print(printer, count + function->attribute_proto.count ? " <" : "");
    print_names(printer, &function->attribute);
    LIST_EACH (attribute, &function->attribute_proto) {
        separate(printer, count++);
        print_attribute(printer, *attribute);
    }
    print(printer, count ? "> (" : " (");
    print_names(printer, &function->input);
    print(printer, ") => (");
    print_names(printer, &function->output);
    print(printer, ")");
    print_hints(printer, &function->value_info, 0);
    print_nodes(printer, &function->node);
}

bool text_print_model(const ModelProto *model, const Substitution *tensors, Text *text,
                      Error *error) {
    Printer printer = {.text = text, .tensors = tensors, .error = error};
    text_format(text, "<ir_version: %" PRId64 ", ", model->ir_version.value);
    print_opsets(&printer, &model->opset_import);
    print_property(&printer, "producer_name", model->producer_name);
    print_property(&printer, "producer_version", model->producer_version);
    print_property(&printer, "domain", model->domain);
    print_property(&printer, "doc_string", model->doc_string);
    if (model->model_version.present)
        text_format(text, ", model_version: %" PRId64, model->model_version.value);
    if (model->metadata_props.count) {
        print(&printer, ", metadata_props: ");
        print_entries(&printer, &model->metadata_props);
    }
    print(&printer, ">");
    print_line(&printer, 0);
    print_graph(&printer, model->graph);
    LIST_EACH (function, &model->functions)
        print_function(&printer, *function);
    print(&printer, "\n");
    return !error->failed;
}
