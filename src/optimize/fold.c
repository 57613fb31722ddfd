#include "optimize/fold.h"

#include "base/file.h"
#include "evaluate/interpreter.h"
#include "graph/cost.h"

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
    if (op->kind != OPERATOR_REDUCTION)
        return true;
    Arena *scratch = arena_create(optimizer->arena);
    bool affordable = dim_nominal(node_multiply_adds(node, scratch)) <= MAX_FOLDED_MULTIPLY_ADDS;
    arena_destroy(scratch);
    return affordable;
}

/* Frees `memory`, which holds nothing but `*result`, if that can be moved to disk. */
static void spill(Optimizer *optimizer, const Tensor **result, Arena *memory) {
    Arena *arena = optimizer->model->arena;
    const Tensor *tensor = *result;
    Bytes contents = {tensor->data, tensor_size(tensor)};
    if (contents.size < SMALLEST_SPILLED_BYTES || tensor->element == ELEMENT_STRING)
        return;
    optimizer->folded_bytes += (int64_t)contents.size;
    if (optimizer->folded_bytes <= MAX_FOLDED_BYTES_IN_MEMORY || !file_spill(&contents, arena))
        return;
    *result = tensor_wrap(arena, tensor->element, tensor->dims, tensor->rank, contents.data);
    arena_destroy(memory);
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
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = node_tensor(node, i);
    if (inferred)
        return outputs;
    bool may_spill = node->output_count == 1 && !(node->op->flags & OPERATOR_SHARES) &&
                     !optimizer->options->for_runtime;
    Arena *memory = may_spill ? arena_create(arena) : arena;
    Interpreter interpreter = {.monitor = optimizer->options->monitor};
    if (!interpret_node(&interpreter, node, inputs, outputs, memory, error))
        return NULL;
    if (may_spill)
        spill(optimizer, outputs, memory);
    return outputs;
}
