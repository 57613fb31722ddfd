#include "support/models.h"

#include "base/bytes.h"
#include "base/text.h"
#include "formats/formats.h"
#include "formats/onnx/onnx.h"
#include "graph/inference.h"
#include "ops/families.h"

void testing_check(bool done, const Error *error) {
    if (!done)
        fail_msg("%s", error->message);
}

void testing_contains(const char *text, const char *part) {
    if (!strstr(text, part))
        fail_msg("expected \"%s\" in: %s", part, text);
}

static Model *parse(Arena *arena, const char *text, Error *error) {
    bool has_header = format_onnx_text.recognise(&(Source){.contents = bytes_of_string(text)});
    const char *header = has_header ? "" : "<ir_version: 10, opset_import: [\"\" : 21]> ";
    return model_read_bytes(bytes_of_string(string_format(arena, "%s%s", header, text)), "model",
                            vocabulary_standard(arena), arena, error);
}

Model *testing_parse(Arena *arena, const char *text) {
    Error error = {0};
    Model *model = parse(arena, text, &error);
    testing_check(model, &error);
    return model;
}

Model *testing_model(Arena *arena, const char *text) {
    Error error = {0};
    Model *model = testing_parse(arena, text);
    testing_check(graph_infer(model->graph, &error), &error);
    return model;
}

void testing_refuse(Arena *arena, const char *text, const char *cause) {
    Error error = {0};
    Model *model = parse(arena, text, &error);
    if (model && graph_infer(model->graph, &error))
        fail_msg("expected \"%s\", but the model was accepted", cause);
    testing_contains(error.message, cause);
}

const char *testing_print(const Model *model) {
    Error error = {0};
    Bytes text = {0};
    testing_check(model_write_bytes(model, &format_onnx_text, &text, model->arena, &error), &error);
    return string_from_bytes(model->arena, text.data, text.size);
}

static bool is_named(const Value *value, const char *name) {
    return value->name && string_equal(value->name, name);
}

Value *testing_value(const Model *model, const char *name) {
    LIST_EACH (input, &model->graph->inputs)
        if (is_named(*input, name))
            return *input;
    LIST_EACH (constant, &model->graph->initializers)
        if (is_named(*constant, name))
            return *constant;
    GRAPH_EACH_NODE (node, model->graph)
        for (int port = 0; port < node->output_count; port++)
            if (is_named(node->outputs[port], name))
                return node->outputs[port];
    fail_msg("the model has no value \"%s\"", name);
    return NULL;
}

const char *testing_type(const Model *model, const char *name) {
    return type_text(&testing_value(model, name)->type, model->arena);
}
