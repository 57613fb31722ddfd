#include "adapt/sample.h"

#include "adapt/adapt.h"
#include "graph/builder.h"

#include <string.h>

enum { MOST_INPUTS = 3 };

static bool needs_attribute(const Operator *op) {
    for (const AttributeSpec *spec = op->attributes; spec && spec->name; spec++)
        if (spec->required)
            return true;
    return false;
}

static Model *sample_model(const Vocabulary *vocabulary, const Operator *op, ElementType element,
                           Arena *arena) {
    static const char *const names[MOST_INPUTS] = {"a", "b", "c"};
    int count = op->inputs ? (int)strspn(op->inputs, "TBANR") : 0;
    if (!count || count > MOST_INPUTS || op->until || op->domain || needs_attribute(op))
        return NULL;
    Model *model = model_create(arena, vocabulary, op->name);
    model_set_opset(model, "", NEWEST_OPSET);
    Shape shape = shape_of_sizes(INTEGERS(1, 4, 4, 4));
    Value *inputs[MOST_INPUTS];
    for (int i = 0; i < count; i++)
        inputs[i] = graph_add_input(model->graph, names[i], type_tensor(element, &shape));
    Builder builder = {.graph = model->graph, .error = &(Error){0}};
    Value *result = build(&builder, op->name, (Values){inputs, count});
    if (builder.error->failed || !type_is_static(&result->type))
        return NULL;
    graph_add_output(model->graph, (Port){"y", .type = result->type}, result);
    return model;
}

Truth backend_takes_sample(const Backend *backend, const Vocabulary *vocabulary, const Operator *op,
                           Arena *arena) {
    static const ElementType elements[] = {ELEMENT_FLOAT, ELEMENT_INT32, ELEMENT_BOOL};
    Arena *scratch = arena_create(arena);
    Model *model = NULL;
    for (int i = 0; i < COUNT_OF(elements) && !model; i++)
        model = sample_model(vocabulary, op, elements[i], scratch);
    Truth truth = TRUTH_UNKNOWN;
    if (model) {
        AdaptOptions options = {.refusals = &(Refusals){0}};
        truth = model_adapt(model, backend, &options, &(Error){0}) ? TRUTH_YES : TRUTH_NO;
    }
    arena_destroy(scratch);
    return truth;
}
