#include "optimize/fold.h"

#include "base/file.h"
#include "evaluate/interpreter.h"
#include "graph/cost.h"
#include "optimize/recipe.h"

enum { LARGE_WEIGHT_BYTES = 64 << 10 };

/* Past this much, folded weights go to disk, so that a model of any size takes little memory. */
enum { MAX_FOLDED_BYTES_IN_MEMORY = 256 << 20, SMALLEST_SPILLED_BYTES = 1 << 20 };

/* Whether the runtime's kernels will read the weight through this view. */
static bool is_packed_through(const Node *node) {
    if (!node_is(node, "Transpose") || value_bytes(node->outputs[0]) < LARGE_WEIGHT_BYTES)
        return false;
    VALUE_EACH_USE (use, node->outputs[0]) {
        if (!node_is(use->node, "MatMul") && !node_is(use->node, "Gemm"))
            return false;
    }
    /* A patch's new node has no readers yet, and would be copied without end if it stayed. */
    return node->outputs[0]->uses;
}

bool node_may_fold(const Optimizer *optimizer, const Node *node) {
    const Operator *op = node->op;
    if (!op || !(op->evaluate || op->expand || op->kind) || node_subgraph(node, 0) ||
        !node_is_pure(node) || op->flags & OPERATOR_QUANTIZING ||
        (optimizer->options->for_runtime && is_packed_through(node)))
        return false;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i]->type.container != CONTAINER_TENSOR)
            return false;
    for (int i = 0; i < node->input_count; i++)
        if (node_tensor(node, i) && tensor_has_long_strings(node_tensor(node, i)))
            return false;
    if (op->kind != OPERATOR_REDUCTION)
        return true;
    Arena *scratch = arena_create(optimizer->arena);
    bool affordable = dim_nominal(node_multiply_adds(node, scratch)) <= MAX_FOLDED_MULTIPLY_ADDS;
    arena_destroy(scratch);
    return affordable;
}

/* The tensor, which is all that `memory` holds, or else a copy on disk, with `memory` freed. */
static const Tensor *keep(Optimizer *optimizer, const Tensor *tensor, Arena *memory) {
    Arena *arena = optimizer->model->arena;
    Bytes contents = {tensor->data, tensor_size(tensor)};
    if (contents.size < SMALLEST_SPILLED_BYTES || tensor->element == ELEMENT_STRING)
        return tensor;
    optimizer->folded_bytes += (int64_t)contents.size;
    if (optimizer->folded_bytes <= MAX_FOLDED_BYTES_IN_MEMORY || !file_spill(&contents, arena))
        return tensor;
    tensor = tensor_wrap(arena, tensor->element, tensor->dims, tensor->rank, contents.data);
    arena_destroy(memory);
    return tensor;
}

bool value_has_weights(const Value *value) {
    return value && value->constant && tensor_can_be_written(value->constant);
}

void value_compute_weights(Optimizer *optimizer, Value *value) {
    if (!value || !value->constant || !value->constant->maker)
        return;
    Arena *memory = arena_create(optimizer->model->arena);
    value->constant = keep(optimizer, recipe_follow(value->constant, memory), memory);
}

void node_compute_weights(Optimizer *optimizer, const Node *node) {
    int first = node_is(node, "Gather") ? 1 : node_has_kind(node, OPERATOR_REDUCTION) ? 2 : 0;
    bool reads_variables = false;
    for (int i = 0; i < node->input_count; i++)
        reads_variables |= node_input(node, i) && !node_input(node, i)->constant;
    for (int i = first; i < node->input_count && reads_variables; i++)
        value_compute_weights(optimizer, node_input(node, i));
}

const Tensor **node_fold(Optimizer *optimizer, const Node *node, Error *error) {
    Arena *arena = optimizer->model->arena;
    const Tensor **inputs = ARENA_ARRAY(arena, const Tensor *, node->input_count);
    const Tensor **outputs = ARENA_ARRAY(arena, const Tensor *, node->output_count);
    bool inferred = true;
    for (int i = 0; i < node->output_count; i++) {
        outputs[i] = node->outputs[i]->constant;
        inferred &= outputs[i] != NULL;
    }
    if (inferred || (optimizer->options->defers_weights && (outputs[0] = recipe_create(node))))
        return outputs;
    for (int i = 0; i < node->input_count; i++) {
        value_compute_weights(optimizer, node_input(node, i));
        inputs[i] = node_tensor(node, i);
    }
    bool may_spill = node->output_count == 1 && !(node->op->flags & OPERATOR_SHARES) &&
                     !optimizer->options->for_runtime;
    Arena *memory = may_spill ? arena_create(arena) : arena;
    Interpreter interpreter = {.monitor = optimizer->options->monitor};
    if (!interpret_node(&interpreter, node, inputs, outputs, memory, error))
        return NULL;
    if (may_spill)
        outputs[0] = keep(optimizer, outputs[0], memory);
    return outputs;
}
