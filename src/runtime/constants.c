#include "runtime/constants.h"

#include "graph/numbers.h"
#include "kernels/convert.h"
#include "runtime/widen.h"

static bool find_number_type(ElementType element, NumberType *type) {
    static const ElementType elements[] = {
        [NUMBER_BOOL] = ELEMENT_BOOL,        [NUMBER_UINT8] = ELEMENT_UINT8,
        [NUMBER_INT8] = ELEMENT_INT8,        [NUMBER_INT32] = ELEMENT_INT32,
        [NUMBER_INT64] = ELEMENT_INT64,      [NUMBER_FLOAT16] = ELEMENT_FLOAT16,
        [NUMBER_BFLOAT16] = ELEMENT_BFLOAT16};
    for (*type = 0; (int)*type < COUNT_OF(elements); (*type)++)
        if (elements[*type] == element)
            return true;
    return false;
}

void convert_tensor(Tensor *target, const Tensor *source, const Workers *workers) {
    Convert convert = {.to_floats = target->element == ELEMENT_FLOAT,
                       tensor_count(source),
                       source->data,
                       target->data};
    bool has_floats = convert.to_floats || source->element == ELEMENT_FLOAT;
    if (has_floats &&
        find_number_type((convert.to_floats ? source : target)->element, &convert.type))
        convert_run(&convert, workers);
    else
        tensor_convert_into(target, source, (Rounding){0});
}

/* The weights of a half-precision model all go this way. */
static bool widens_weights(const Node *node) {
    return node_is(node, "Cast") && element_is_half(node_input(node, 0)->type.element) &&
           node->outputs[0]->type.element == ELEMENT_FLOAT && node_tensor(node, 0);
}

static void check_constant(void *user, Value *value) {
    *(bool *)user &= value->constant != NULL;
}

bool node_views_weights(const Node *node) {
    if (!node_has_kind(node, OPERATOR_VIEW) || node->input_count != 1 || node->output_count != 1)
        return false;
    VALUE_EACH_USE (use, node->outputs[0]) {
        if (!node_is(use->node, "MatMul") && !node_is(use->node, "Gemm"))
            return false;
    }
    return node_input(node, 0)->constant;
}

static bool has_constant_outputs(const Node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (!node->outputs[i]->constant && !node->outputs[i]->is_omitted)
            return false;
    return true;
}

bool node_compute_constants(Node *node, const Monitor *monitor, Arena *arena, Error *error) {
    bool reads_constants = true;
    node_visit_reads(node, check_constant, &reads_constants);
    if (!reads_constants || has_constant_outputs(node) || !node_is_pure(node))
        return true;
    if (widens_weights(node)) {
        Tensor *floats = tensor_reserve_like(arena, &node->outputs[0]->type);
        convert_tensor(floats, node_tensor(node, 0), &(Workers){.isa = ISA_PORTABLE});
        node->outputs[0]->constant = floats;
        return true;
    }
    const Tensor **inputs = ARENA_ARRAY(arena, const Tensor *, node->input_count);
    const Tensor **outputs = ARENA_ARRAY(arena, const Tensor *, node->output_count);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = node_tensor(node, i);
    if (!interpret_node(&(Interpreter){.monitor = monitor}, node, inputs, outputs, arena, error))
        return false;
    for (int i = 0; i < node->output_count; i++) {
        node->outputs[i]->constant = outputs[i];
        node->outputs[i]->type = type_of_tensor(outputs[i], node->graph->model->arena);
    }
    return true;
}

void graph_detach_constants(Graph *graph) {
    GRAPH_EACH_NODE (node, graph) {
        for (int i = 0; i < node->output_count; i++) {
            Value *output = node->outputs[i];
            if (output->constant && output->uses)
                value_replace_uses(output, graph_add_constant(graph, NULL, output->constant));
        }
    }
}
