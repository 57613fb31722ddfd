/* The step of last resort: the operator's own evaluation, on row-major operands. */
#include "runtime/steps/steps.h"

#include <string.h>

/* A user's shape rule may answer differently once it sees the data. */
static bool keep_result(const Node *node, int position, const Tensor *result, const Call *call) {
    const Type *planned = &node->outputs[position]->type;
    size_t size = tensor_size(result);
    if (size != element_storage(planned->element, shape_count(&planned->shape).constant)) {
        error_set(call->error, "output %d does not have the size that its shape rule gave",
                  position);
        return node_locate(node, call->error);
    }
    if (size > 0)
        memcpy(call->data[position], result->data, size);
    return true;
}

/* The operands are the node's outputs and then its inputs. */
static bool run_interpreted(const void *job, const Call *call) {
    const Node *node = *(const Node *const *)job;
    Arena *arena = arena_create(call->arena);
    const Tensor **inputs = ARENA_ARRAY(arena, const Tensor *, node->input_count);
    const Tensor **outputs = ARENA_ARRAY(arena, const Tensor *, node->output_count);
    for (int i = 0; i < node->input_count; i++) {
        const Value *input = node_input(node, i);
        if (!input)
            continue;
        View layout = layout_of(input);
        inputs[i] = tensor_wrap(arena, input->type.element, layout.dims, layout.rank,
                                call->data[node->output_count + i]);
    }
    bool done = interpret_node(call->interpreter, node, inputs, outputs, arena, call->error);
    for (int i = 0; done && i < node->output_count; i++)
        done = !call->data[i] || keep_result(node, i, outputs[i], call);
    arena_destroy(arena);
    return done;
}

static const StepKind interpreted_step = {.name = "interpreted", .run = run_interpreted};

void plan_interpreted(Planner *planner, const Node *node) {
    View *inputs = ARENA_ARRAY(planner->scratch, View, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        if (node_input(node, i))
            inputs[i] = planner_row_major(planner, planner_input(planner, i));
    Step step = step_create(planner, &interpreted_step, (const void *)&node, sizeof(const Node *));
    for (int i = 0; i < node->output_count; i++) {
        const Value *output = node->outputs[i];
        View view = {0};
        if (output->uses) {
            View layout = layout_of(output);
            view = planner_place(planner, output, &layout);
            planner_define(planner, output, view);
        }
        step_add_operand(planner, &step, &view);
    }
    for (int i = 0; i < node->input_count; i++)
        step_add_operand(planner, &step, &inputs[i]);
    planner_add_step(planner, step);
}
