#include "report/phrases.h"

#include "base/integer.h"
#include "base/text.h"
#include "graph/numbers.h"
#include "graph/operator.h"

#include <inttypes.h>

enum { ELEMENTS_SHOWN = 8, LONGEST_STRING = 60 };

const char *operator_name(const char *domain, const char *name, Arena *arena) {
    return domain && *domain ? string_format(arena, "%s.%s", domain, name) : name;
}

static const char *element_phrase(const Tensor *tensor, int64_t position, Arena *arena) {
    if (tensor->element == ELEMENT_STRING) {
        Bytes string = ((const Bytes *)tensor->data)[position];
        bool is_cut = string.size > LONGEST_STRING;
        const char *start =
            string_from_bytes(arena, string.data, is_cut ? LONGEST_STRING : string.size);
        return string_format(arena, "%s%s", string_quote(arena, start), is_cut ? "..." : "");
    }
    if (element_is(tensor->element, CLASS_REAL))
        return string_format(arena, "%.6g", tensor_real(tensor, position));
    return string_format(arena, element_is(tensor->element, CLASS_SIGNED) ? "%" PRId64 : "%" PRIu64,
                         tensor_integer(tensor, position));
}

const char *elements_phrase(const Tensor *tensor, Arena *arena) {
    if (tensor->container != CONTAINER_TENSOR || tensor->missing ||
        element_is(tensor->element, CLASS_COMPLEX))
        return "...";
    Text text = {.arena = arena};
    int64_t count = tensor_count(tensor);
    for (int64_t i = 0; i < integer_min(count, ELEMENTS_SHOWN); i++)
        text_format(&text, "%s%s", i ? "," : "", element_phrase(tensor, i, arena));
    text_append(&text, count > ELEMENTS_SHOWN ? ",..." : "");
    return text_string(&text);
}

static const char *tensor_phrase(const Tensor *tensor, Arena *arena) {
    return string_format(arena, tensor->rank ? "[%s]" : "%s", elements_phrase(tensor, arena));
}

bool node_is_literal(const Node *node) {
    return node_is(node, "Constant") && node->outputs[0]->constant;
}

bool value_is_literal(const Value *value) {
    return value_is_initializer(value) || (value->producer && node_is_literal(value->producer));
}

const char *operand_phrase(const Value *value, Arena *arena) {
    if (!value)
        return "_";
    const char *name = string_printable(arena, value->name ? value->name : "");
    const Tensor *tensor = value->constant;
    if (!value_is_literal(value))
        return name;
    if (tensor->rank <= 1 && tensor_count(tensor) <= ELEMENTS_SHOWN && !tensor->missing)
        return tensor_phrase(tensor, arena);
    return string_format(arena, "%s%s", name, shape_text(&value->type.shape, arena));
}

const char *attributes_phrase(const Node *node, Arena *arena) {
    Text text = {.arena = arena};
    LIST_EACH (attribute, &node->attributes) {
        const Tensor *tensor = attribute_to_tensor(attribute, arena);
        if (tensor->element)
            text_format(&text, "%s%s=%s", text.size ? " " : "",
                        string_printable(arena, attribute->name), tensor_phrase(tensor, arena));
    }
    return text_string(&text);
}

json_t *size_json(Dim size, Arena *arena) {
    return dim_is_constant(size) ? json_integer(size.constant) : json_string(dim_text(size, arena));
}
