/* The evaluation of a view follows from its map. */
#include "graph/evaluation.h"
#include "index/copy.h"

/* Elements narrower than a byte are moved as bytes. */
static Tensor *repack(Arena *arena, const Tensor *tensor, ElementType element, bool widen) {
    Tensor *result =
        tensor_create(arena, widen ? ELEMENT_UINT8 : element, tensor->dims, tensor->rank);
    uint8_t *bytes = widen ? result->data : tensor->data;
    for (int64_t i = tensor_count(tensor) - 1; i >= 0; i--) {
        Tensor single = {.element = element, .data = &bytes[i]};
        if (widen)
            tensor_move(&single, 0, tensor, i, 1);
        else
            tensor_move(result, i, &single, 0, 1);
    }
    return result;
}

static bool copy_through_map(Evaluation *evaluation, const Node *node, int output,
                             const IndexMap *map) {
    Type type = node->outputs[output]->type;
    ElementType element = type.element;
    bool narrow = element_bits(element) < 8;
    const void **inputs = ARENA_ARRAY(evaluation->scratch, const void *, node->input_count);
    LIST_EACH (access, &map->accesses) {
        int input = (*access)->input;
        if (input == INPUT_ZERO || inputs[input])
            continue;
        const Tensor *tensor = node_tensor(node, input);
        inputs[input] =
            (narrow ? repack(evaluation->scratch, tensor, element, true) : tensor)->data;
    }
    type.element = narrow ? ELEMENT_UINT8 : element;
    Tensor *result = tensor_reserve_like(narrow ? evaluation->scratch : evaluation->results, &type);
    if (tensor_count(result) &&
        !index_map_copy(map, inputs, result->data, element_bits(type.element) / 8))
        return evaluation_fail(evaluation, "its index map is too complex to evaluate");
    evaluation->outputs[output] =
        narrow ? repack(evaluation->results, result, element, false) : result;
    return true;
}

bool view_evaluate(Evaluation *evaluation, const Node *node) {
    for (int i = 0; i < node->output_count; i++) {
        const IndexMap *map = node_index_map(node, i, evaluation->scratch);
        if (!map)
            return evaluation_fail(evaluation, "its inputs do not define a result");
        if (!copy_through_map(evaluation, node, i, map))
            return false;
    }
    return true;
}
