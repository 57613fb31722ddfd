#include "export/library.h"

#include "export/names.h"
#include "ops/window.h"
#include "optimize/sizes.h"

#include <inttypes.h>
#include <string.h>

Library *library_create(const Backend *backend, Arena *arena) {
    Library *library = ARENA_NEW(arena, Library);
    EACH_SUPPORT (support, backend)
        library->entry_count++;
    Support *supports = ARENA_ARRAY(arena, Support, library->entry_count + 2);
    Text named = {.arena = arena};
    Support *next = supports;
    EACH_SUPPORT (support, backend) {
        *next = *support;
        next->elements = support->elements ? support->elements : backend->elements;
        next->max_rank = support->max_rank ? support->max_rank : backend->max_rank;
        text_format(&named, "%s%s", named.size ? "|" : "", support->operators);
        next++;
    }
    next->operators = text_string(&named);
    library->backend =
        (Backend){backend->name, supports, .has_other_operators = true, .ignores_opset = true};
    const char *slash = strrchr(backend->name, '/'), *stem = slash ? slash + 1 : backend->name;
    library->name = name_lower(string_from_bytes(arena, stem, strcspn(stem, ".")), arena);
    if (!name_is_identifier(library->name))
        library->name = "kernel";
    return library;
}

/* A second entry for one operator has other layouts or limits, and so a function of its own. */
static const char *name_function(const Library *library, const Support *support, const Node *node,
                                 Arena *arena) {
    int rank = 1;
    for (const Support *earlier = library->backend.supports; earlier < support; earlier++)
        rank += string_position_among(node->op_type, earlier->operators) >= 0;
    const char *name =
        string_format(arena, "%s_%s", library->name, name_lower(node->op_type, arena));
    return rank == 1 ? name : string_format(arena, "%s_%d", name, rank);
}

const Support *library_entry(const Library *library, const Node *node) {
    const Support *support = backend_support(&library->backend, node, NULL);
    for (int i = 0; i < library->entry_count; i++)
        if (support == &library->backend.supports[i])
            return support;
    return NULL;
}

const KernelCall *library_call(const Library *library, const Node *node, Arena *arena) {
    LayoutCall opened = {.inner = node};
    if (!library || !node->op || !node->is_inferred || node_is_reshaping(node) ||
        node_subgraph(node, 0))
        return NULL;
    bool is_laid_out = layout_call_open(node, &opened, arena);
    const Support *support = library_entry(library, opened.inner);
    if (!support || !(is_laid_out || support_is_met(support, node)))
        return NULL;
    KernelCall call = {name_function(library, support, opened.inner, arena), opened.inner};
    return ARENA_COPY(arena, KernelCall, &call, 1);
}

/* The C type of an attribute that kernels are given, or NULL. */
static const char *attribute_c_type(const AttributeSpec *spec) {
    static const char *const types[] = {[ATTRIBUTE_INT] = "int32_t ",
                                        [ATTRIBUTE_REAL] = "float ",
                                        [ATTRIBUTE_STRING] = "const char *",
                                        [ATTRIBUTE_INTS] = "kernel_integers "};
    bool is_given = !spec->until && (int)spec->type < COUNT_OF(types) &&
                    string_position_among(spec->name, "auto_pad|output_shape") < 0;
    return is_given ? types[spec->type] : NULL;
}

void kernel_declare(const KernelCall *call, Text *text) {
    const Operator *op = call->node->op;
    text_format(text, "\n/* %s */\ntypedef struct %s_attributes {\n", op->name, call->function);
    text_append(text, "    int input_count, output_count;\n");
    for (const AttributeSpec *spec = op->attributes; spec && spec->name; spec++)
        if (attribute_c_type(spec))
            text_format(text, "    %s%s;\n", attribute_c_type(spec), spec->name);
    text_format(text,
                "} %s_attributes;\n\nvoid %s(const kernel_tensor *inputs, const kernel_tensor "
                "*outputs,\n    const %s_attributes *attributes);\n",
                call->function, call->function, call->function);
}

static Attribute resolved_attribute(const Node *node, const char *name, int64_t *room) {
    Window window;
    int which = string_position_among(name, "kernel_shape|strides|dilations|pads");
    if (which < 0 || !node_window(node, &window))
        return node_value(node, name);
    for (int i = 0; i < window.rank; i++) {
        const WindowAxis *axis = &window.axes[i];
        room[i] = (int64_t[]){axis->kernel, axis->stride, axis->dilation,
                              axis->pad_begin.constant}[which];
        room[window.rank + i] = axis->pad_end.constant;
    }
    return attribute_ints(name, room, string_equal(name, "pads") ? 2 * window.rank : window.rank);
}

static void write_attribute(const Attribute *attribute, Text *text) {
    if (attribute->type == ATTRIBUTE_INT) {
        text_format(text, "%" PRId32, (int32_t)attribute->integer);
    } else if (attribute->type == ATTRIBUTE_REAL) {
        text_append(text, real_literal(attribute->real, ELEMENT_FLOAT, text->arena));
    } else if (attribute->type == ATTRIBUTE_STRING) {
        text_format(text, "\"%s\"", name_in_comment(attribute->string, text->arena));
    } else {
        text_format(text, "{%d, (const int32_t[]){%s", attribute->count,
                    attribute->count ? "" : "0");
        for (int i = 0; i < attribute->count; i++)
            text_format(text, "%s%" PRId32, i ? ", " : "", (int32_t)attribute->integers[i]);
        text_append(text, "}}");
    }
}

void kernel_write_attributes(const KernelCall *call, Text *text) {
    const Node *node = call->node;
    text_format(text, "{\n        .input_count = %d,\n        .output_count = %d,\n",
                node->input_count, node->output_count);
    for (const AttributeSpec *spec = node->op->attributes; spec && spec->name; spec++) {
        if (!attribute_c_type(spec))
            continue;
        int64_t room[2 * MAX_RANK];
        Attribute attribute = resolved_attribute(node, spec->name, room);
        text_format(text, "        .%s = ", spec->name);
        write_attribute(&attribute, text);
        text_append(text, ",\n");
    }
    text_append(text, "    }");
}
