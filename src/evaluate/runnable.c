#include "evaluate/runnable.h"

#include "base/text.h"
#include "ops/forms.h"

#include <inttypes.h>

enum { NODES_SHOWN = 4 };

typedef struct Refusal {
    const char *what; /* the operator, and why if there is more to say */
    Text nodes;
    int count;
} Refusal;

typedef struct Survey {
    Arena *arena;
    LIST(Refusal *) refusals;
    Table by_operator, functions;
    const Function *function; /* whose definition is being read */
    const char *missing;
} Survey;

static void refuse(Survey *survey, const Node *node, const char *why) {
    Arena *arena = survey->arena;
    const char *what =
        string_printable(arena, string_format(arena, "%s%s%s", node->domain,
                                              *node->domain ? "." : "", node->op_type));
    if (why)
        what = string_format(arena, "%s (%s)", what, why);
    void **slot = table_name_slot(&survey->by_operator, what);
    if (!*slot) {
        *slot = ARENA_COPY(arena, Refusal, (&(Refusal){what, {.arena = arena}, 0}), 1);
        LIST_PUSH(arena, &survey->refusals, (Refusal *)*slot);
    }
    Refusal *refusal = *slot;
    if (refusal->count++ >= NODES_SHOWN)
        return;
    text_format(&refusal->nodes, "%s%s", refusal->count > 1 ? ", " : "", node_label(node, arena));
    if (survey->function)
        text_format(&refusal->nodes, " in function %s",
                    string_quote(arena, survey->function->name));
}

static bool survey_graph(void *user, Graph *graph);

static void survey_function(Survey *survey, const Function *function) {
    if (table_get_pointer(&survey->functions, function))
        return;
    *table_pointer_slot(&survey->functions, function) = (void *)function;
    const Function *caller = survey->function;
    survey->function = function;
    graph_visit(function->body, survey_graph, survey);
    survey->function = caller;
}

static void survey_tensor(Survey *survey, const Tensor *tensor) {
    if (tensor && !survey->missing)
        survey->missing = tensor->missing;
}

static bool survey_graph(void *user, Graph *graph) {
    Survey *survey = user;
    LIST_EACH (initializer, &graph->initializers) {
        if ((*initializer)->uses)
            survey_tensor(survey, (*initializer)->constant);
    }
    GRAPH_EACH_NODE (node, graph) {
        const Function *function = model_find_function(graph->model, node);
        const Operator *op = node->op;
        if (survey->function)
            op = vocabulary_find(graph->model->vocabulary, node->domain, node->op_type,
                                 opsets_version(&survey->function->opsets, node->domain));
        const char *form = op && !function ? node_refused_form(node, survey->arena) : NULL;
        if (function)
            survey_function(survey, function);
        else if (form || !op || !(op->evaluate || op->expand || op->kind))
            refuse(survey, node, form ? form : node->unsupported);
        for (int i = 0; i < node->output_count; i++)
            survey_tensor(survey, node->outputs[i]->constant);
    }
    return true;
}

bool model_check_runnable(const Model *model, Error *error) {
    Arena *arena = arena_create(NULL);
    Survey survey = {.arena = arena, .by_operator.arena = arena, .functions.arena = arena};
    graph_visit(model->graph, survey_graph, &survey);
    int count = survey.refusals.count;
    if (count)
        error_set(error, "%d operator%s not supported:", count, count == 1 ? " is" : "s are");
    LIST_EACH (each, &survey.refusals) {
        const Refusal *refusal = *each;
        int more = refusal->count - NODES_SHOWN;
        error_note(error, "%s: %s%s", refusal->what, text_string(&refusal->nodes),
                   more > 0 ? string_format(arena, " and %d more", more) : "");
    }
    if (survey.missing)
        error_set(error, "%s", survey.missing);
    bool runnable = !count && !survey.missing;
    arena_destroy(arena);
    return runnable;
}

static bool fits(const Type *type, const Tensor *tensor) {
    if (type->container == CONTAINER_OPTIONAL)
        return tensor->container == CONTAINER_OPTIONAL || fits(type->item, tensor);
    if (type->container != tensor->container)
        return type->container == CONTAINER_UNKNOWN;
    if (type->container == CONTAINER_SEQUENCE) {
        /* Sizes are not held against items: exporters declare those of the first alone. */
        Type item = *type->item;
        item.shape.rank = RANK_UNKNOWN;
        for (int64_t i = 0; i < tensor->dims[0]; i++)
            if (!fits(&item, tensor_items(tensor)[i]))
                return false;
    }
    if (type->container != CONTAINER_TENSOR)
        return true;
    const Shape *shape = &type->shape;
    if ((type->element && type->element != tensor->element) ||
        (shape->rank != RANK_UNKNOWN && shape->rank != tensor->rank))
        return false;
    for (int axis = 0; axis < shape->rank; axis++)
        if (dim_is_constant(shape->dims[axis]) && shape->dims[axis].constant != tensor->dims[axis])
            return false;
    return true;
}

typedef struct Binding {
    int64_t size;
    const Value *input;
} Binding;

static bool bind_sizes(Table *bindings, const Value *input, const Tensor *tensor, Error *error) {
    Arena *arena = bindings->arena;
    for (int axis = 0; axis < input->type.shape.rank; axis++) {
        const char *name = dim_name(input->type.shape.dims[axis]);
        if (!name)
            continue;
        void **slot = table_name_slot(bindings, name);
        if (!*slot)
            *slot = ARENA_COPY(arena, Binding, (&(Binding){tensor->dims[axis], input}), 1);
        const Binding *binding = *slot;
        if (binding->size != tensor->dims[axis])
            return error_set(error, "the size %s is %" PRId64 " in input %s but %" PRId64 " in %s",
                             string_quote(arena, name), binding->size,
                             value_label(binding->input, arena), tensor->dims[axis],
                             value_label(input, arena));
    }
    return true;
}

bool graph_check_inputs(const Graph *graph, const Tensor *const *inputs, Arena *arena,
                        Error *error) {
    Table bindings = {.arena = arena};
    for (int i = 0; i < graph->inputs.count; i++) {
        const Value *input = graph->inputs.items[i];
        const Tensor *tensor = inputs[i] ? inputs[i] : input->fallback;
        if (!tensor)
            return error_set(error, "the input %s (%s) is missing", value_label(input, arena),
                             type_text(&input->type, arena));
        if (tensor->missing && input->uses)
            return error_set(error, "the default of the input %s: %s", value_label(input, arena),
                             tensor->missing);
        if (!fits(&input->type, tensor)) {
            Type given = type_of_tensor(tensor, arena);
            return error_set(error, "the input %s is %s but the model takes %s",
                             value_label(input, arena), type_text(&given, arena),
                             type_text(&input->type, arena));
        }
        if (!bind_sizes(&bindings, input, tensor, error))
            return false;
    }
    return true;
}
