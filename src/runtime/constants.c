#include "runtime/constants.h"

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
