#include "graph/spelling.h"

#include "base/text.h"
#include "graph/numbers.h"
#include "graph/signature.h"

#include <math.h>
#include <string.h>

static const char *const attribute_type_names[] = {
    [ATTRIBUTE_OPAQUE] = "of an unusual kind",
    [ATTRIBUTE_INT] = "an int",
    [ATTRIBUTE_REAL] = "a float",
    [ATTRIBUTE_STRING] = "a string",
    [ATTRIBUTE_TENSOR] = "a tensor",
    [ATTRIBUTE_GRAPH] = "a graph",
    [ATTRIBUTE_TYPE] = "a type",
    [ATTRIBUTE_INTS] = "a list of ints",
    [ATTRIBUTE_REALS] = "a list of floats",
    [ATTRIBUTE_STRINGS] = "a list of strings",
    [ATTRIBUTE_GRAPHS] = "a list of graphs",
};

/* Whether files of this opset have the input as an attribute. */
static bool is_moved(const AttributeSpec *spec, int opset) {
    return opset < spec->until;
}

static bool check_attribute(const Node *node, const AttributeSpec *spec, int opset, Error *error) {
    const Attribute *given = node_attribute(node, spec->name);
    if (!given && spec->required && opset >= spec->since && (!spec->until || is_moved(spec, opset)))
        return error_set(error, "the attribute \"%s\" is missing", spec->name);
    if (!given)
        return true;
    if (given->reference)
        return error_set(error, "the attribute \"%s\" refers to a caller's outside a function",
                         spec->name);
    if (spec->until && !is_moved(spec, opset))
        return error_set(error, "\"%s\" is input %d from opset %d on, not an attribute", spec->name,
                         spec->input, spec->until);
    if (given->type != spec->type)
        return error_set(error, "the attribute \"%s\" is %s but must be %s", spec->name,
                         attribute_type_names[given->type], attribute_type_names[spec->type]);
    if (spec->choices && given->type == ATTRIBUTE_STRING &&
        string_position_among(given->string, spec->choices) < 0)
        return error_set(error, "the attribute \"%s\" is %s but must be one of %s", spec->name,
                         string_quote(node->graph->model->arena, given->string), spec->choices);
    return true;
}

static void move_to_input(Node *node, const AttributeSpec *spec) {
    const Attribute *given = node_attribute(node, spec->name);
    if (!given)
        return;
    Tensor *tensor = attribute_to_tensor(given, node->graph->model->arena);
    if (spec->as_vector)
        tensor->dims[0] = tensor->rank = 1;
    Value *constant = graph_add_constant(node->graph, NULL, tensor);
    constant->is_attribute = true;
    node_set_input(node, spec->input, constant);
    node_remove_attribute(node, spec->name);
}

/* Why the node may mean something that we do not know, or NULL. */
static const char *find_doubt(const Node *node, const Operator *op, int opset) {
    Arena *arena = node->graph->model->arena;
    if (!*node->domain && (opset < OLDEST_OPSET || opset > NEWEST_OPSET))
        return string_format(arena, "opset %d is outside the supported %d to %d", opset,
                             OLDEST_OPSET, NEWEST_OPSET);
    if (!op)
        return string_format(arena, "it does not exist in opset %d", opset);
    if (op->flags & OPERATOR_ANY_ATTRIBUTES)
        return NULL;
    LIST_EACH (attribute, &node->attributes) {
        /* ONNX leaves names that begin with two underscores to tools. */
        if (!operator_find_spec(op, attribute->name) && strncmp(attribute->name, "__", 2) != 0)
            return string_format(arena, "the attribute %s is unknown",
                                 string_quote(arena, attribute->name));
    }
    return NULL;
}

/* A file may list omitted inputs past those that the operator has. */
static void drop_spare_inputs(Node *node) {
    const char *letters = node->op->inputs ? node->op->inputs : "";
    while (!strchr(letters, '*') && node->input_count > (int)strlen(letters) &&
           !node_input(node, node->input_count - 1))
        node->input_count--;
}

bool node_resolve(Node *node, const Opsets *opsets, Error *error) {
    const Model *model = node->graph->model;
    node->function = model_find_function(model, node);
    if (node->function) {
        node->op = &operator_call;
        return true;
    }
    if (!vocabulary_find(model->vocabulary, node->domain, node->op_type, 0))
        return true;
    int opset = opsets_version(opsets, node->domain);
    if (!opset && !*node->domain) {
        error_set(error, "the model imports no opset of the default domain");
        return node_locate(node, error);
    }
    const Operator *op = vocabulary_find(model->vocabulary, node->domain, node->op_type, opset);
    node->unsupported = find_doubt(node, op, opset);
    if (node->unsupported)
        return true;
    for (const AttributeSpec *spec = op->attributes; spec && spec->name; spec++) {
        if (!check_attribute(node, spec, opset, error))
            return node_locate(node, error);
        if (is_moved(spec, opset))
            move_to_input(node, spec);
    }
    node->op = op;
    drop_spare_inputs(node);
    /* Inference lets a fault pass in a subgraph that may never run; a missing input must not. */
    return node->graph == model->graph || node_check_signature(node, model->arena, error) ||
           node_locate(node, error);
}

static bool move_to_attribute(const Node *node, const AttributeSpec *spec, Spelling *spelling,
                              Arena *arena, Error *error) {
    if (!node_input(node, spec->input))
        return !spec->required ||
               error_set(error, "\"%s\" must be given before opset %d", spec->name, spec->until);
    const Tensor *tensor = node_tensor(node, spec->input);
    int count = tensor ? (int)tensor_count(tensor) : 0;
    bool single = spec->type == ATTRIBUTE_INT || spec->type == ATTRIBUTE_REAL;
    if (!tensor || (single && count != 1) || !element_is(tensor->element, CLASS_NUMBER))
        return error_set(error, "\"%s\" must be a constant before opset %d", spec->name,
                         spec->until);
    Attribute attribute;
    if (spec->type == ATTRIBUTE_INT)
        attribute = attribute_int(spec->name, tensor_integer(tensor, 0));
    else if (spec->type == ATTRIBUTE_INTS)
        attribute = attribute_ints(spec->name, tensor_integers(tensor, arena), count);
    else if (spec->type == ATTRIBUTE_REALS)
        attribute =
            attribute_reals(spec->name, tensor_convert(arena, tensor, ELEMENT_FLOAT)->data, count);
    else
        attribute = attribute_real(spec->name, tensor_real(tensor, 0));
    if (spec->type == ATTRIBUTE_REAL && isfinite(tensor_real(tensor, 0)) &&
        attribute.real != tensor_real(tensor, 0))
        return error_set(error, "\"%s\" must fit a float before opset %d", spec->name, spec->until);
    LIST_PUSH(arena, &spelling->attributes, attribute);
    spelling->inputs.items[spec->input] = NULL;
    return true;
}

static bool spell_attributes(const Node *node, int opset, Spelling *spelling, Arena *arena,
                             Error *error) {
    LIST_EACH (attribute, &node->attributes) {
        const AttributeSpec *spec = node->op ? operator_find_spec(node->op, attribute->name) : NULL;
        if (!spec || opset >= spec->since)
            LIST_PUSH(arena, &spelling->attributes, *attribute);
        else if (!node_has_default(node, attribute))
            return error_set(error, "the attribute \"%s\" needs opset %d", spec->name, spec->since);
    }
    return true;
}

bool node_spell(const Node *node, int opset, Spelling *spelling, Arena *arena, Error *error) {
    *spelling = (Spelling){0};
    for (int i = 0; i < node->input_count; i++)
        LIST_PUSH(arena, &spelling->inputs, node_input(node, i));
    const Operator *op = node->op;
    if (!spell_attributes(node, opset, spelling, arena, error))
        return false;
    if (!op || node->function)
        return true;
    if (opset < op->since)
        return error_set(error, "this form of %s needs opset %d", op->name, op->since);
    if (op->until && opset >= op->until)
        return error_set(error, "this form of %s ends with opset %d", op->name, op->until - 1);
    int fixed_inputs = node->input_count;
    for (const AttributeSpec *spec = op->attributes; spec && spec->name; spec++) {
        if (!is_moved(spec, opset))
            continue;
        if (!move_to_attribute(node, spec, spelling, arena, error))
            return false;
        fixed_inputs = spec->input < fixed_inputs ? spec->input : fixed_inputs;
    }
    for (; spelling->inputs.count > fixed_inputs; spelling->inputs.count--)
        if (spelling->inputs.items[spelling->inputs.count - 1])
            return error_set(error, "input %d of %s needs a newer opset",
                             spelling->inputs.count - 1, op->name);
    return true;
}

bool node_fits_opset(const Node *node, int opset, Error *error) {
    int oldest = node->op && node->op->oldest_opset ? node->op->oldest_opset(node) : 0;
    for (int i = -node->output_count; i < node->input_count && node->op && !*node->domain; i++) {
        const Value *value = i < 0 ? node->outputs[-1 - i] : node_input(node, i);
        if (value && element_first_opset(value->type.element) > oldest)
            oldest = element_first_opset(value->type.element);
    }
    if (opset < oldest)
        return error_set(error, "this use of %s needs opset %d", node->op->name, oldest);
    Arena *arena = arena_create(node->graph->model->arena);
    Spelling spelling;
    bool fits = node_spell(node, opset, &spelling, arena, error);
    arena_destroy(arena);
    return fits;
}

bool node_fits_model(const Node *node) {
    Error error;
    error.failed = false;
    return node_fits_opset(node, opsets_version(&node->graph->model->opsets, node->domain), &error);
}
