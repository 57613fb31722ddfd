#include "optimize/half.h"

#include "base/text.h"
#include "graph/numbers.h"
#include "graph/spelling.h"
#include "ops/operands.h"
#include "optimize/decompose.h"
#include "optimize/matching.h"

#include <math.h>

/* A smaller constant is a parameter, and does not by itself make a node worth converting. */
enum { SMALLEST_WEIGHT = 1024 };

static const double largest_half = 65504, smallest_half = 0x1p-24;

/* The least number that masks use. In float16, what is added to it is lost. */
static const double smallest_mask = 1e4;

enum { BLOCK = 1024 };

static bool needs_float(const Node *node) {
    return !node->op || !node->is_inferred || *node->domain || node->function ||
           node_subgraph(node, 0) ||
           node_has_flag(node, OPERATOR_NEEDS_FLOAT | OPERATOR_QUANTIZING | OPERATOR_RANDOM);
}

static bool is_float(const Value *value) {
    return value && value->type.container == CONTAINER_TENSOR &&
           value->type.element == ELEMENT_FLOAT;
}

/* Whether it comes from the model's inputs or weights, and not from sizes and positions. */
static bool is_data(const Table *data, const Value *value) {
    if (value_is_initializer(value))
        return tensor_count(value->constant) >= SMALLEST_WEIGHT;
    return value->is_input || table_get_pointer(data, value);
}

/* A huge bound stays finite, and a lone epsilon stays above 0. */
static const Tensor *narrow(const Tensor *tensor, Arena *arena) {
    Tensor *result = tensor_reserve(arena, ELEMENT_FLOAT16, tensor->dims, tensor->rank);
    int64_t count = tensor_count(tensor);
    double lowest = count == 1 ? smallest_half : 0;
    for (int64_t start = 0; start < count; start += BLOCK) {
        double numbers[BLOCK];
        int64_t length = count - start < BLOCK ? count - start : BLOCK;
        tensor_load_reals(tensor, start, 1, length, numbers);
        for (int64_t i = 0; i < length; i++) {
            double size = fabs(numbers[i]);
            if ((size > largest_half && isfinite(size)) || (size < lowest && size > 0))
                numbers[i] = copysign(size < lowest ? lowest : largest_half, numbers[i]);
        }
        tensor_store_reals(result, start, length, numbers);
    }
    return result;
}

typedef struct Narrowing {
    Table data;   /* the set of values that is_data has to be told of */
    Table wide;   /* the set of computed values that float16 may not hold */
    Table halves; /* from each constant to its float16 form */
    const Monitor *monitor;
    Error *error;
} Narrowing;

static bool holds_mask(const Tensor *tensor) {
    if (!tensor || tensor->missing || tensor->element != ELEMENT_FLOAT)
        return false;
    for (int64_t start = 0, count = tensor_count(tensor); start < count; start += BLOCK) {
        double numbers[BLOCK];
        int64_t length = count - start < BLOCK ? count - start : BLOCK;
        tensor_load_reals(tensor, start, 1, length, numbers);
        for (int64_t i = 0; i < length; i++)
            if (fabs(numbers[i]) >= smallest_mask && isfinite(numbers[i]))
                return true;
    }
    return false;
}

static bool makes_wide(const Node *node) {
    double exponent = 0;
    if (node_is(node, "Pow"))
        return !is_uniform(node_input(node, 1), &exponent) || exponent > 1;
    if (node_is(node, "ConstantOfShape"))
        return node_attribute(node, "value") && holds_mask(node_attribute(node, "value")->tensor);
    if (node_is(node, "Cast")) /* such as the sums of a product of bytes */
        return element_is(node_element(node, 0), CLASS_INTEGER) &&
               element_bits(node_element(node, 0)) > 16;
    return IS_ANY_OF(node, "ReduceSumSquare", "DynamicQuantizeLinear") ||
           (node_is(node, "Mul") && node_input(node, 0) == node_input(node, 1));
}

/* Whether the result is about as large as this input, which that of a Softmax or a Sqrt is not. */
static bool keeps_size(const Node *node, int input) {
    return (node->op && node->op->kind == OPERATOR_VIEW) || (node_is(node, "Div") && input == 0) ||
           (node_has_flag(node, OPERATOR_WEIGHTED) && input == 2) ||
           IS_ANY_OF(node, "Add", "Sub", "Mul", "Neg", "Where", "Cast", "Trilu", "ScatterND",
                     "ReduceSum", "ReduceMean");
}

/* Masks, squares, integer sums and their scales stay float up to a layer or to the node that makes
 * them small again. Records the outputs that are such, and returns whether the node must stay float
 * for it. */
static bool follow_wide(Narrowing *narrowing, const Node *node) {
    bool reads_wide = false, is_wide = makes_wide(node);
    for (int i = 0; i < node->input_count; i++) {
        const Value *input = node_input(node, i);
        bool is_marked = input && table_get_pointer(&narrowing->wide, input);
        reads_wide |= is_marked;
        is_wide |= input && keeps_size(node, i) && (is_marked || holds_mask(input->constant));
    }
    for (int i = 0; is_wide && i < node->output_count; i++)
        if (is_float(node->outputs[i]))
            *table_pointer_slot(&narrowing->wide, node->outputs[i]) = node->outputs[i];
    return is_wide || (reads_wide && !node_has_flag(node, OPERATOR_WEIGHTED));
}

static Value *build_half(Narrowing *narrowing, Builder *builder, Value *value) {
    if (!value->constant || value->constant->missing)
        return build_cast(builder, value, ELEMENT_FLOAT16);
    void **slot = table_pointer_slot(&narrowing->halves, value);
    if (!*slot)
        *slot = graph_add_constant(value->graph, value->producer ? NULL : value->name,
                                   narrow(value->constant, builder_arena(builder)));
    return *slot;
}

/* The node's outputs, computed in half precision and cast back; NULL if it cannot be. */
static Value **build_in_half(Narrowing *narrowing, Builder *builder, const Node *node) {
    Value **inputs = ARENA_ARRAY(narrowing->data.arena, Value *, node->input_count);
    bool has_scales =
        string_equal(node->op_type, "Resize") || string_equal(node->op_type, "Upsample");
    for (int i = 0; i < node->input_count; i++) {
        Value *input = node_input(node, i);
        if (input && input->type.container != CONTAINER_TENSOR)
            return NULL;
        inputs[i] =
            is_float(input) && !(i && has_scales) ? build_half(narrowing, builder, input) : input;
    }
    Value **halves = build_like(builder, node, (Values){inputs, node->input_count}, NO_ATTRIBUTES);
    if (builder->error->failed || !node_fits_model(halves[0]->producer))
        return NULL;
    halves[0]->producer->name = node->name;
    Value **outputs = ARENA_ARRAY(narrowing->data.arena, Value *, node->output_count);
    for (int i = 0; i < node->output_count; i++) {
        if (node->outputs[i]->type.container != CONTAINER_TENSOR)
            return NULL;
        halves[i]->name = node->outputs[i]->name;
        outputs[i] =
            is_float(node->outputs[i]) ? build_cast(builder, halves[i], ELEMENT_FLOAT) : halves[i];
    }
    return outputs;
}

static bool narrow_graph(void *user, Graph *graph) {
    Narrowing *narrowing = user;
    for (Node *node = graph->first, *next = NULL; node; node = next) {
        next = node->next;
        if (!monitor_continue(narrowing->monitor, narrowing->error))
            return false;
        bool reads_data = false;
        for (int i = 0; i < node->input_count; i++) {
            const Value *input = node_input(node, i);
            reads_data |= is_float(input) && is_data(&narrowing->data, input);
        }
        Error error;
        error.failed = false;
        Builder builder = {.graph = graph, .before = node, .error = &error};
        bool stays = follow_wide(narrowing, node) || needs_float(node);
        Value **outputs = reads_data && node->output_count && !stays
                              ? build_in_half(narrowing, &builder, node)
                              : NULL;
        if (outputs)
            node_hand_over(node, outputs, graph->model->value_count);
        else
            builder_undo(&builder);
        for (int i = 0; i < node->output_count && (reads_data || node_subgraph(node, 0)); i++)
            *table_pointer_slot(&narrowing->data, outputs ? outputs[i] : node->outputs[i]) = node;
    }
    return true;
}

bool model_convert_to_half(Model *model, const Monitor *monitor, Error *error) {
    Arena *arena = arena_create(model->arena);
    Narrowing narrowing = {{.arena = arena}, {.arena = arena}, {.arena = arena}, monitor, error};
    bool done = graph_visit(model->graph, narrow_graph, &narrowing);
    arena_destroy(arena);
    model_remove_dead(model);
    return done;
}
