#include "graph/attribute.h"

#include "base/text.h"

#include <string.h>

Attribute attribute_int(const char *name, int64_t integer) {
    return (Attribute){name, ATTRIBUTE_INT, .integer = integer};
}

Attribute attribute_real(const char *name, double real) {
    /* Files hold floats, and a node must mean the same before and after it is written. */
    return (Attribute){name, ATTRIBUTE_REAL, .real = (float)real};
}

Attribute attribute_string(const char *name, const char *string) {
    return (Attribute){name, ATTRIBUTE_STRING, (int)strlen(string), .string = string};
}

Attribute attribute_ints(const char *name, const int64_t *integers, int count) {
    return (Attribute){name, ATTRIBUTE_INTS, count, .integers = integers};
}

Attribute attribute_reals(const char *name, const float *reals, int count) {
    return (Attribute){name, ATTRIBUTE_REALS, count, .reals = reals};
}

Attribute attribute_tensor(const char *name, const Tensor *tensor) {
    return (Attribute){name, ATTRIBUTE_TENSOR, .tensor = tensor};
}

Attribute attribute_graph(const char *name, Graph *graph) {
    return (Attribute){name, ATTRIBUTE_GRAPH, .graph = graph};
}

Attribute attribute_copy(const Attribute *attribute, Arena *arena) {
    Attribute copy = *attribute;
    int count = attribute->count;
    copy.name = string_copy(arena, attribute->name);
    if (attribute->reference)
        return copy;
    if (attribute->type == ATTRIBUTE_STRING)
        copy.string = string_from_bytes(arena, attribute->string, count);
    else if (attribute->type == ATTRIBUTE_INTS)
        copy.integers = ARENA_COPY(arena, int64_t, attribute->integers, count);
    else if (attribute->type == ATTRIBUTE_REALS)
        copy.reals = ARENA_COPY(arena, float, attribute->reals, count);
    else if (attribute->type == ATTRIBUTE_GRAPHS)
        copy.graphs = ARENA_COPY(arena, Graph *, attribute->graphs, count);
    else if (attribute->type == ATTRIBUTE_STRINGS) {
        Bytes *strings = ARENA_COPY(arena, Bytes, attribute->strings, count);
        for (int i = 0; i < count; i++)
            strings[i].data = (uint8_t *)string_from_bytes(arena, strings[i].data, strings[i].size);
        copy.strings = strings;
    }
    return copy;
}

/* Plain data as a tensor, so that one comparison serves all kinds; `missing` for other kinds. */
static Tensor as_tensor(const Attribute *attribute) {
    Tensor tensor = {.rank = 1, .dims = {attribute->count}};
    switch (attribute->type) {
    case ATTRIBUTE_INT:
        return (Tensor){.element = ELEMENT_INT64, .data = (void *)&attribute->integer};
    case ATTRIBUTE_REAL:
        return (Tensor){.element = ELEMENT_DOUBLE, .data = (void *)&attribute->real};
    case ATTRIBUTE_TENSOR:
        return *attribute->tensor;
    case ATTRIBUTE_STRING:
        tensor.element = ELEMENT_UINT8;
        tensor.data = (void *)attribute->string;
        return tensor;
    case ATTRIBUTE_INTS:
        tensor.element = ELEMENT_INT64;
        tensor.data = (void *)attribute->integers;
        return tensor;
    case ATTRIBUTE_REALS:
        tensor.element = ELEMENT_FLOAT;
        tensor.data = (void *)attribute->reals;
        return tensor;
    case ATTRIBUTE_STRINGS:
        tensor.element = ELEMENT_STRING;
        tensor.data = (void *)attribute->strings;
        return tensor;
    default:
        return (Tensor){.missing = "not plain data"};
    }
}

Tensor *attribute_to_tensor(const Attribute *attribute, Arena *arena) {
    Tensor tensor = as_tensor(attribute);
    if (attribute->type == ATTRIBUTE_REAL) {
        float real = (float)attribute->real;
        return tensor_wrap(arena, ELEMENT_FLOAT, NULL, 0, ARENA_COPY(arena, float, &real, 1));
    }
    if (attribute->type == ATTRIBUTE_STRING) {
        Bytes bytes = {tensor.data, attribute->count};
        return tensor_wrap(arena, ELEMENT_STRING, NULL, 0, ARENA_COPY(arena, Bytes, &bytes, 1));
    }
    return attribute->type == ATTRIBUTE_INT ? tensor_copy(arena, &tensor)
                                            : ARENA_COPY(arena, Tensor, &tensor, 1);
}

bool attribute_equal(const Attribute *a, const Attribute *b) {
    if (a == b || a->type != b->type || a->reference || b->reference)
        return a == b;
    Tensor left = as_tensor(a);
    Tensor right = as_tensor(b);
    return tensor_equal(&left, &right);
}

int attribute_subgraphs(const Attribute *attribute, Graph *const **graphs) {
    if (attribute->reference)
        return 0;
    if (attribute->type == ATTRIBUTE_GRAPH) {
        *graphs = &attribute->graph;
        return 1;
    }
    if (attribute->type != ATTRIBUTE_GRAPHS)
        return 0;
    *graphs = attribute->graphs;
    return attribute->count;
}
