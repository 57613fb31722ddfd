#include "ops/forms.h"

#include "base/text.h"
#include "ops/operands.h"

/* A form of an operator of com.microsoft. */
typedef struct Form {
    const char *op_type;
    enum { SETS, CLEARS, TAKES, GIVES } how; /* an attribute, an input or an output */
    const char *name;
    int position; /* of the input or output */
} Form;

static const Form refused_forms[] = {
    {"Attention", SETS, "do_rotary", 0},
    {"Attention", SETS, "past_present_share_buffer", 0},
    {"GroupQueryAttention", CLEARS, "causal", 0},
    {"GroupQueryAttention", SETS, "sliding_window_cache", 0},
    {"GroupQueryAttention", TAKES, "k_scale", 12},
    {"GroupQueryAttention", TAKES, "v_scale", 13},
    {"GroupQueryAttention", TAKES, "q_norm_weight", 14},
    {"GroupQueryAttention", TAKES, "k_norm_weight", 15},
    {"GroupQueryAttention", TAKES, "query_seqlens", 16},
    {"GroupQueryAttention", GIVES, "output_qk", 3},
    {"MultiHeadAttention", TAKES, "past_sequence_length", 8},
    {"MultiHeadAttention", TAKES, "cache_indirection", 9},
    {"MultiHeadAttention", GIVES, "qk", 3},
    {"RotaryEmbedding", SETS, "is_packed_batching", 0},
};

static const Attribute *own_attribute(const Node *node, const char *name, AttributeType type) {
    const Attribute *given = node_attribute(node, name);
    return given && !given->reference && given->type == type ? given : NULL;
}

static const char *describe_if_used(const Node *node, const Form *form, Arena *arena) {
    if (form->how == TAKES && node_input(node, form->position))
        return string_format(arena, "with the input %s", form->name);
    if (form->how == GIVES && node_gives(node, form->position))
        return string_format(arena, "with the output %s", form->name);
    const Attribute *given = own_attribute(node, form->name, ATTRIBUTE_INT);
    if (given && form->how == (given->integer ? SETS : CLEARS))
        return string_format(arena, "with %s=%lld", form->name, (long long)given->integer);
    return NULL;
}

static const char *refuse_standard(const Node *node, Arena *arena) {
    const Attribute *pattern = own_attribute(node, "pattern", ATTRIBUTE_STRING);
    const Attribute *format = own_attribute(node, "format", ATTRIBUTE_STRING);
    if (pattern && string_equal(node->op_type, "RegexFullMatch"))
        return regex_refusal((Bytes){(const uint8_t *)pattern->string, pattern->count}, arena);
    if (format && string_equal(node->op_type, "DequantizePacked"))
        return block_format_refusal(format->string, arena);
    return NULL;
}

const char *node_refused_form(const Node *node, Arena *arena) {
    if (!*node->domain)
        return refuse_standard(node, arena);
    const char *why = NULL;
    for (int i = 0; i < COUNT_OF(refused_forms) && !why; i++)
        if (string_equal(node->op_type, refused_forms[i].op_type) &&
            string_equal(node->domain, "com.microsoft"))
            why = describe_if_used(node, &refused_forms[i], arena);
    return why;
}

void build_check_form(Builder *builder, const Node *node) {
    const char *why = node_refused_form(node, builder_arena(builder));
    if (why)
        builder_fail(builder, "%s is not supported %s", node->op_type, why);
}

static bool set_aside(void *arena, Graph *graph) {
    GRAPH_EACH_NODE (node, graph) {
        if (!node->op || node->function || !node->op->expand || node->op->infer)
            continue;
        node->unsupported = node_refused_form(node, arena);
        if (node->unsupported)
            node->op = NULL;
    }
    return true;
}

void model_set_aside_refused_forms(Model *model) {
    graph_visit(model->graph, set_aside, model->arena);
}
