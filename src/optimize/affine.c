/* Constant scales and shifts, carried back through index maps into the weights that can take them:
 * (x w + b) s + t = x (w s) + (b s + t). */
#include "optimize/affine.h"

#include "graph/numbers.h"
#include "index/view.h"
#include "ops/arithmetic_parts.h"
#include "optimize/fold.h"
#include "optimize/matching.h"

#include <math.h>

enum { MAX_DEPTH = 10 };

/* Merging constants beyond these could overflow, or undo rounding that the model means to have,
 * as in (x + 2^23) - 2^23. */
static const double largest_factor = 1e6, smallest_merged_factor = 1e-6,
                    largest_merged_addend = 1e3;

typedef struct Absorption {
    Patch *patch;
    bool adds;   /* else multiplies */
    Node *split; /* the one Split on the way, whose other outputs are then replaced too */
} Absorption;

static Value *absorb(Absorption *absorption, Value *value, const Coefficients *numbers, int depth);

/* A constant, or what the patch has built from constants. */
static bool is_weight(const Patch *patch, const Value *value) {
    if (!value || value->constant)
        return value_has_weights(value);
    const Node *node = value->id >= patch->first_value ? value->producer : NULL;
    for (int i = 0; node && i < node->input_count; i++)
        if (!is_weight(patch, node_input(node, i)))
            return false;
    return node;
}

static Value *apply(Absorption *absorption, Value *value, const Coefficients *numbers) {
    Builder *builder = &absorption->patch->builder;
    return build(builder, absorption->adds ? "Add" : "Mul",
                 VALUES(value, build_coefficients(builder, numbers, value->type.element)));
}

static Value *rebuild(Patch *patch, const Node *node, int input, Value *value) {
    if (!value)
        return NULL;
    Value **inputs = ARENA_ARRAY(patch->scratch, Value *, node->input_count + 1);
    for (int i = 0; i <= node->input_count; i++)
        inputs[i] = i == input ? value : node_input(node, i);
    return build_like(&patch->builder, node, (Values){inputs, node->input_count + 1},
                      NO_ATTRIBUTES)[0];
}

/* The node's input with the numbers taken in, or NULL. */
static Value *into_input(Absorption *absorption, const Node *node, int input,
                         const Coefficients *numbers, int depth) {
    const IndexMap *map = node_index_map(node, 0, absorption->patch->scratch);
    const Access *access = map ? index_map_find_access(map, input) : NULL;
    Coefficients carried;
    if (!access || !coefficients_carry(numbers, map, access, 0, !absorption->adds, &carried))
        return NULL;
    return absorb(absorption, node_input(node, input), &carried, depth + 1);
}

static Value *into_split(Absorption *absorption, Value *part, const Coefficients *numbers,
                         int depth) {
    Patch *patch = absorption->patch;
    Node *split = part->producer;
    const IndexMap *map = node_index_map(split, part->port, patch->scratch);
    Coefficients carried;
    if (absorption->split || !map ||
        !coefficients_carry(numbers, map, map->accesses.items[0],
                            1U << node_axis(split, "axis", map->rank), !absorption->adds, &carried))
        return NULL;
    absorption->split = split;
    Value *first =
        rebuild(patch, split, 0, absorb(absorption, node_input(split, 0), &carried, depth + 1));
    if (!first || !first->producer)
        return NULL;
    for (int i = 0; i < split->output_count; i++)
        if (i != part->port && split->outputs[i]->uses)
            patch_replace(patch, split->outputs[i], first->producer->outputs[i]);
    return first->producer->outputs[part->port];
}

/* An operand of Add or Mul, or a Gemm's bias, which may grow by broadcasting if it is constant. */
static Value *into_operand(Absorption *absorption, const Node *node, int input,
                           const Coefficients *numbers, int depth) {
    Value *operand = node_input(node, input);
    if (!is_weight(absorption->patch, operand))
        return into_input(absorption, node, input, numbers, depth);
    bool safe = absorption->adds
                    ? coefficients_within(numbers, 0, largest_merged_addend)
                    : !node_is(node, "Mul") ||
                          coefficients_within(numbers, smallest_merged_factor, INFINITY);
    return safe ? apply(absorption, operand, numbers) : NULL;
}

static Value *into_arithmetic(Absorption *absorption, const Node *node, const Coefficients *numbers,
                              int depth) {
    Patch *patch = absorption->patch;
    bool is_sum = node_is(node, "Add") || node_is(node, "Sub");
    if (absorption->adds && !is_sum)
        return NULL;
    /* A constant is tried first, as it takes anything. */
    int first =
        (node_is(node, "Add") || node_is(node, "Mul")) && is_weight(patch, node_input(node, 1));
    if (is_sum && !absorption->adds) {
        Value *other = into_operand(absorption, node, !first, numbers, depth);
        Value *one = other ? into_operand(absorption, node, first, numbers, depth) : NULL;
        if (!one)
            return NULL;
        Values inputs = first ? VALUES(other, one) : VALUES(one, other);
        return build_like(&patch->builder, node, inputs, NO_ATTRIBUTES)[0];
    }
    return rebuild(patch, node, first, into_operand(absorption, node, first, numbers, depth));
}

static bool is_layer(const Node *node) {
    return node_has_flag(node, OPERATOR_WEIGHTED) && node->output_count == 1;
}

/* The layer with a bias of zeros, or NULL if it can have none. */
static const Node *with_bias(Patch *patch, const Node *node) {
    if (node_input(node, 2))
        return node;
    const Type *result = &node->outputs[0]->type;
    Shape shape = {0};
    if (node_is(node, "LayerNormalization"))
        shape = *node_input_shape(node, 1);
    else if (node_is(node, "Conv") || node_is(node, "ConvTranspose"))
        shape_append(&shape, result->shape.dims[1]);
    else if (!node_is(node, "Gemm"))
        return NULL;
    Type type = type_tensor(result->element, &shape);
    if (!type_is_static(&type))
        return NULL;
    Tensor *zeros = tensor_create_like(builder_arena(&patch->builder), &type);
    return rebuild(patch, node, 2, build_constant(&patch->builder, zeros))->producer;
}

static Value *into_bias(Absorption *absorption, const Node *node, const Coefficients *numbers,
                        int depth) {
    if (!is_weight(absorption->patch, node_input(node, 2)))
        return NULL;
    if (!node_is(node, "Gemm"))
        return into_input(absorption, node, 2, numbers, depth);
    if (absorption->adds && node_real(node, "beta") != 1)
        return NULL;
    return apply(absorption, node_input(node, 2), numbers);
}

static Value *into_layer(Absorption *absorption, const Node *node, const Coefficients *numbers,
                         int depth) {
    Patch *patch = absorption->patch;
    if (absorption->adds) {
        node = with_bias(patch, node);
        return node ? rebuild(patch, node, 2, into_bias(absorption, node, numbers, depth)) : NULL;
    }
    Value *bias = node_input(node, 2) ? into_bias(absorption, node, numbers, depth) : NULL;
    if (node_input(node, 2) && !bias)
        return NULL;
    /* In a product of two activations, the scale goes on into what makes the first. */
    bool is_product = node_is(node, "MatMul") || node_is(node, "Gemm");
    int side = !is_product || is_weight(patch, node_input(node, 1));
    /* The runtime scales a product for free, and packs its weights straight from the file. */
    if (is_product && side && patch->optimizer->options->for_runtime)
        return NULL;
    Value *result = rebuild(patch, node, side, into_input(absorption, node, side, numbers, depth));
    return result && result->producer && bias ? rebuild(patch, result->producer, 2, bias) : result;
}

/* `value` with the numbers taken in by constants behind it, or NULL if that needs a new step. */
static Value *absorb(Absorption *absorption, Value *value, const Coefficients *numbers, int depth) {
    Patch *patch = absorption->patch;
    if (is_weight(patch, value))
        return apply(absorption, value, numbers);
    const Node *node = value->producer;
    bool is_own = value->id >= patch->first_value;
    if (depth > MAX_DEPTH || !node || !node->is_inferred || node->graph != patch->builder.graph ||
        !(is_own || value_only_reader(value)) || !node_inputs_are_ranked(node))
        return NULL;
    if (is_layer(node))
        return into_layer(absorption, node, numbers, depth);
    if (node_is(node, "Add") || node_is(node, "Sub") || node_is(node, "Mul") ||
        node_is(node, "Div"))
        return into_arithmetic(absorption, node, numbers, depth);
    if (node_is(node, "Split"))
        return into_split(absorption, value, numbers, depth);
    const IndexMap *map =
        node_has_kind(node, OPERATOR_VIEW) ? node_index_map(node, 0, patch->scratch) : NULL;
    if ((map && view_sole_access(map)) || node_is(node, "Gather"))
        return rebuild(patch, node, 0, into_input(absorption, node, 0, numbers, depth));
    return NULL;
}

static bool read_normalization(const Node *node, Affine *affine, Arena *arena) {
    int rank = node_input_shape(node, 0)->rank;
    Coefficients given[4];
    for (int i = 0; i < 4; i++)
        if (!coefficients_read(node_input(node, i + 1), 1, &given[i], arena) ||
            given[i].count != given[0].count)
            return false;
    if (rank < 2 || node->output_count > 1 || node_int(node, "training_mode"))
        return false;
    int64_t dims[MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        dims[axis] = axis == 1 ? given[0].count : 1;
    *affine = (Affine){node_input(node, 0), coefficients_fill(rank, dims, 0, arena),
                       coefficients_fill(rank, dims, 0, arena)};
    for (int64_t i = 0; i < given[0].count; i++) {
        double scale = given[0].numbers[i] / sqrt(given[3].numbers[i] + node_real(node, "epsilon"));
        affine->scale.numbers[i] = scale;
        affine->shift.numbers[i] = given[1].numbers[i] - given[2].numbers[i] * scale;
    }
    return true;
}

static bool read_constants(const Node *node, Affine *affine, Arena *arena) {
    if (node_is(node, "BatchNormalization"))
        return read_normalization(node, affine, arena);
    bool inverts = node_is(node, "Sub") || node_is(node, "Div");
    bool scales = node_is(node, "Mul") || node_is(node, "Div");
    if (!inverts && !scales && !node_is(node, "Add"))
        return false;
    int side = inverts || node_tensor(node, 1);
    *affine = (Affine){.input = node_input(node, !side)};
    Coefficients *numbers = scales ? &affine->scale : &affine->shift;
    if (!coefficients_read(node_input(node, side), node->outputs[0]->type.shape.rank, numbers,
                           arena))
        return false;
    for (int64_t i = 0; i < numbers->count && inverts; i++)
        numbers->numbers[i] = scales ? 1 / numbers->numbers[i] : -numbers->numbers[i];
    return true;
}

bool affine_read(Patch *patch, const Node *node, Affine *affine) {
    const Type *type = node && node->is_inferred ? &node->outputs[0]->type : NULL;
    if (!type || !type_is_ranked(type) || !element_is(type->element, CLASS_REAL) ||
        !read_constants(node, affine, patch->scratch) || affine->input->constant ||
        !shape_equal(&affine->input->type.shape, &type->shape))
        return false;
    /* Half precision has little range for a product to grow or shrink in. */
    bool is_narrow = element_bits(type->element) < 32;
    if (coefficients_within(&affine->scale, is_narrow ? 1e-2 : 0,
                            is_narrow ? 1e2 : largest_factor) &&
        coefficients_within(&affine->shift, 0, largest_factor))
        return true;
    patch_decline(patch, "the constant is too large or small to merge safely");
    return false;
}

static void fold_affine(Patch *patch, Node *node) {
    Affine affine;
    if (!affine_read(patch, node, &affine) || !affine.input->producer)
        return;
    Absorption absorption = {patch, false, NULL};
    Value *result = affine.input;
    if (affine.scale.count)
        result = absorb(&absorption, result, &affine.scale, 0);
    absorption.adds = true;
    if (result && affine.shift.count) {
        Value *shifted = absorb(&absorption, result, &affine.shift, 0);
        result =
            shifted || !affine.scale.count ? shifted : apply(&absorption, result, &affine.shift);
    }
    if (result) {
        patch_replace(patch, node->outputs[0], result);
        return;
    }
    patch_restart(patch);
    if (is_layer(affine.input->producer) && !value_only_reader(affine.input))
        patch_decline(patch, "the layer's own result has another reader");
}

const Rule affine_rules[] = {
    {"fold-affine", "Folds constant scales, biases and BatchNormalization into the weights before",
     fold_affine, 0, NULL},
    {0},
};
