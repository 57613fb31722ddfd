/* Proves the operators' descriptors on cases that an oracle has solved.
 *
 * Each line of standard input names a folder with model.onnx, input_N.pb and output_N.pb. A line
 * "FOLDER: what is wrong" is printed for each that fails, and last how much was checked. */
#include "base/text.h"
#include "evaluate/interpreter.h"
#include "formats/formats.h"
#include "graph/arithmetic.h"
#include "graph/builder.h"
#include "graph/inference.h"
#include "graph/numbers.h"
#include "index/footprint.h"
#include "ops/families.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { DISTURBANCES = 6, MOST_DISTURBED_POINTS = 20000 };

typedef struct Tally {
    long sizes, symbolic_sizes, disturbances, expansions;
} Tally;

typedef struct Case {
    Arena *arena;
    Error *error;
    Tally *tally;
    const Model *model; /* as read */
    const Tensor **inputs, **expected;
    Table sizes; /* of the symbols that stand for the inputs' sizes */
    Random random;
} Case;

static const Interpreter interpreter = {0};

static bool read_value(Case *test, const char *folder, const char *role, int position,
                       const Type *type, const Tensor **value) {
    NamedTensors read = {0};
    const char *path = string_format(test->arena, "%s/%s_%d.pb", folder, role, position);
    if (!tensors_read(path, type, &read, test->arena, test->error))
        return false;
    *value = read.items[0].tensor;
    return true;
}

static bool read_case(Case *test, const char *folder, const Vocabulary *vocabulary) {
    const char *path = string_format(test->arena, "%s/model.onnx", folder);
    test->model = model_read(path, vocabulary, test->arena, test->error);
    if (!test->model)
        return false;
    const Graph *graph = test->model->graph;
    test->inputs = ARENA_ARRAY(test->arena, const Tensor *, graph->inputs.count);
    test->expected = ARENA_ARRAY(test->arena, const Tensor *, graph->outputs.count);
    for (int i = 0; i < graph->inputs.count && !test->error->failed; i++)
        read_value(test, folder, "input", i, &graph->inputs.items[i]->type, &test->inputs[i]);
    for (int i = 0; i < graph->outputs.count && !test->error->failed; i++)
        read_value(test, folder, "output", i, &graph->outputs.items[i].type, &test->expected[i]);
    return !test->error->failed;
}

typedef enum Knowledge {
    KNOWS_PARAMETERS = 1, /* small integer inputs and scalars are constants */
    KNOWS_SIZES = 2,      /* or else each size of the other inputs is a symbol of its own */
} Knowledge;

static bool is_parameter(const Tensor *tensor) {
    return tensor->rank == 0 || (tensor->rank == 1 && tensor->dims[0] <= 2 * MAX_RANK &&
                                 element_is(tensor->element, CLASS_INTEGER));
}

/* The case's graph, inferred from that much knowledge of its inputs. */
static Graph *infer_knowing(Case *test, unsigned knowledge) {
    Model *model = model_clone(test->model, test->arena);
    for (int i = 0; i < model->graph->inputs.count; i++) {
        Value *input = model->graph->inputs.items[i];
        const Tensor *tensor = test->inputs[i];
        if (input->type.container != CONTAINER_TENSOR)
            continue;
        input->type.shape = tensor_shape(tensor);
        if (knowledge & KNOWS_PARAMETERS && i > 0 && is_parameter(tensor))
            input->constant = tensor;
        for (int axis = 0; !input->constant && !(knowledge & KNOWS_SIZES) && axis < tensor->rank;
             axis++) {
            const char *name = string_format(test->arena, "size_%d_%d", i, axis);
            input->type.shape.dims[axis] = dim_symbol(model->symbols, name);
            *table_name_slot(&test->sizes, name) = (void *)&tensor->dims[axis];
        }
    }
    return graph_infer(model->graph, test->error) ? model->graph : NULL;
}

static Dim actual_size(void *test, Dim symbol) {
    const char *name = dim_name(symbol);
    const int64_t *size = name ? table_get_name(&((Case *)test)->sizes, name) : NULL;
    return size ? dim_of(*size) : symbol;
}

/* Whatever inference claims of an output must be true of the oracle's. */
static bool check_type(Case *test, const Value *value, const Tensor *expected) {
    const Type *type = &value->type;
    if (type->container != CONTAINER_TENSOR || expected->container != CONTAINER_TENSOR)
        return true;
    bool holds = (!type->element || type->element == expected->element) &&
                 (type->shape.rank == RANK_UNKNOWN || type->shape.rank == expected->rank);
    for (int axis = 0; holds && axis < type->shape.rank; axis++) {
        Dim size = dim_substitute(type->shape.dims[axis], actual_size, test);
        holds = dim_compare_equal(size, dim_of(expected->dims[axis])) != TRUTH_NO;
        test->tally->sizes += dim_is_constant(size);
        test->tally->symbolic_sizes +=
            dim_is_constant(size) && !dim_is_constant(type->shape.dims[axis]);
    }
    for (int i = 0; holds && value->contents && i < tensor_count(expected); i++)
        holds = dim_compare_equal(dim_substitute(value->contents[i], actual_size, test),
                                  dim_of(tensor_integer(expected, i))) != TRUTH_NO;
    Type actual = type_of_tensor(expected, test->arena);
    return holds || error_set(test->error, "inferred %s or its contents for a %s",
                              type_text(type, test->arena), type_text(&actual, test->arena));
}

static bool same_element(const Tensor *a, const Tensor *b, int64_t position) {
    if (a->element == ELEMENT_STRING) {
        Bytes x = ((const Bytes *)a->data)[position], y = ((const Bytes *)b->data)[position];
        return x.size == y.size && (!x.size || memcmp(x.data, y.data, x.size) == 0);
    }
    if (!element_is(a->element, CLASS_REAL))
        return tensor_integer(a, position) == tensor_integer(b, position);
    double x = tensor_real(a, position), y = tensor_real(b, position);
    return x == y || (isnan(x) && isnan(y));
}

static bool check_value(Case *test, const Tensor *actual, const Tensor *expected) {
    Shape shape = tensor_shape(actual), wanted = tensor_shape(expected);
    if (actual->container != expected->container || !shape_equal(&shape, &wanted) ||
        (actual->container == CONTAINER_TENSOR && actual->element != expected->element))
        return error_set(test->error, "an output has the wrong type or shape, %s",
                         shape_text(&shape, test->arena));
    for (int64_t i = 0; actual->container == CONTAINER_SEQUENCE && i < actual->dims[0]; i++)
        if (!check_value(test, tensor_items(actual)[i], tensor_items(expected)[i]))
            return false;
    bool is_real = element_is(actual->element, CLASS_REAL);
    double tolerance = element_bits(actual->element) > 16 ? 1e-3 : 1e-2;
    if (node_is(test->model->graph->first, "Cast") && !test->model->graph->first->next)
        tolerance = 0;
    for (int64_t i = 0; actual->container == CONTAINER_TENSOR && i < tensor_count(actual); i++) {
        if (same_element(actual, expected, i))
            continue;
        if (!is_real)
            return error_set(test->error, "element %" PRId64 " is wrong", i);
        double got = tensor_real(actual, i), want = tensor_real(expected, i);
        if (!isfinite(want) || !(fabs(got - want) <= tolerance * (fabs(want) + 0.1)))
            return error_set(test->error, "element %" PRId64 " is %g, not %g", i, got, want);
    }
    return true;
}

static bool check_types(Case *test, const Graph *graph) {
    for (int i = 0; i < graph->outputs.count; i++)
        if (!check_type(test, graph_output(graph, i), test->expected[i]))
            return false;
    return true;
}

static bool check_values(Case *test, const Graph *graph) {
    const Tensor **outputs = ARENA_ARRAY(test->arena, const Tensor *, graph->outputs.count);
    if (!interpret_graph(&interpreter, graph, test->inputs, outputs, test->arena, test->error))
        return false;
    for (int i = 0; i < graph->outputs.count; i++)
        if (!check_value(test, outputs[i], test->expected[i]))
            return error_locate(test->error, "output %d", i);
    return true;
}

/* An expansion or a formula must compute what the operator does, where it can be built at all. */
static bool check_expansion(Case *test, Graph *graph) {
    Node *node = graph->first;
    Error refusal = {0};
    Builder builder = {.graph = graph, .before = node, .error = &refusal};
    Value *only = NULL, **results = &only;
    if (node->op->expand)
        results = build_expansion(&builder, node);
    else if (node_has_kind(node, OPERATOR_ELEMENTWISE) && !node->op->evaluate)
        only = build_node_formula(&builder, node);
    if (refusal.failed || !results[0])
        return true;
    for (int i = 0; i < node->output_count; i++)
        value_replace_uses(node->outputs[i], results[i]);
    node_remove(node);
    test->tally->expansions++;
    return check_values(test, graph) || error_locate(test->error, "expanded");
}

static const Tensor *disturbed(Case *test, const Tensor *tensor, int64_t position) {
    Tensor *copy = tensor_copy(test->arena, tensor);
    if (copy->element == ELEMENT_STRING)
        ((Bytes *)copy->data)[position] = (Bytes){(const uint8_t *)"7", 1};
    else if (element_is(copy->element, CLASS_REAL))
        tensor_set_real(copy, position,
                        tensor_real(copy, position) + 100 * random_normal(&test->random));
    else
        tensor_set_integer(copy, position, tensor_integer(copy, position) ^ 1);
    return copy;
}

static Box box_at(const Tensor *tensor, int64_t position) {
    Box box;
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        box.ranges[axis] = (Range){position % tensor->dims[axis], 1, 1};
        position /= tensor->dims[axis];
    }
    return box;
}

typedef struct Disturbance {
    int input;
    Region element;
    const Tensor **before, **after;
} Disturbance;

static bool reaches(const Region *reach, const Box *box, Arena *arena) {
    Region element = region_of_box(box, reach->rank, arena);
    return region_intersect(reach, &element, arena).boxes.count;
}

static bool check_reach(Case *test, const Node *node, int output, const Disturbance *disturbance) {
    const IndexMap *map =
        node->outputs[output]->is_omitted ? NULL : node_index_map(node, output, test->arena);
    const Carrier *carrier = map ? carrier_create(map, disturbance->input, test->arena) : NULL;
    if (!carrier)
        return true;
    Region reach = carrier_forward(carrier, &disturbance->element, test->arena);
    const Tensor *before = disturbance->before[output], *after = disturbance->after[output];
    test->tally->disturbances++;
    for (int64_t i = 0; i < tensor_count(before); i++) {
        Box box = box_at(before, i);
        if (tensor_count(after) != tensor_count(before) ||
            (!same_element(before, after, i) && !reaches(&reach, &box, test->arena)))
            return error_set(test->error,
                             "input %d reaches element %" PRId64 " of output %d, outside %s",
                             disturbance->input, i, output, index_map_text(map, test->arena));
    }
    return true;
}

static const Tensor *tensor_of(const Case *test, const Value *value) {
    for (int i = 0; value && i < value->graph->inputs.count; i++)
        if (value->graph->inputs.items[i] == value)
            return test->inputs[i];
    return value ? value->constant : NULL;
}

/* Disturbing an input element changes no output outside the region that the map gives. */
static bool check_maps(Case *test, const Node *node) {
    const Tensor **inputs = ARENA_ARRAY(test->arena, const Tensor *, node->input_count);
    Disturbance disturbance = {
        .before = ARENA_ARRAY(test->arena, const Tensor *, node->output_count),
        .after = ARENA_ARRAY(test->arena, const Tensor *, node->output_count)};
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = tensor_of(test, node_input(node, i));
    const IndexMap *map = node_index_map(node, 0, test->arena);
    if (!map || dim_nominal(index_map_work(map)) > MOST_DISTURBED_POINTS ||
        !interpret_node(&interpreter, node, inputs, disturbance.before, test->arena, test->error))
        return !test->error->failed;
    for (int trial = 0; trial < DISTURBANCES * node->input_count && !test->error->failed; trial++) {
        disturbance.input = trial % node->input_count;
        const Tensor *original = inputs[disturbance.input];
        if (!original || node_input(node, disturbance.input)->constant || !tensor_count(original))
            continue;
        int64_t position = random_between(&test->random, 0, tensor_count(original) - 1);
        Box box = box_at(original, position);
        disturbance.element = region_of_box(&box, original->rank, test->arena);
        inputs[disturbance.input] = disturbed(test, original, position);
        Error refusal = {0}; /* of an index that is now out of range, say */
        if (interpret_node(&interpreter, node, inputs, disturbance.after, test->arena, &refusal))
            for (int output = 0; output < node->output_count; output++)
                check_reach(test, node, output, &disturbance);
        inputs[disturbance.input] = original;
    }
    return !test->error->failed;
}

static bool check_knowing(Case *test, unsigned knowledge) {
    Graph *graph = infer_knowing(test, knowledge);
    if (!graph || (knowledge == KNOWS_SIZES && !check_values(test, graph)) ||
        !check_types(test, graph))
        return false;
    const Node *node = graph->first;
    if (!node || node->next || !node->op || !node_inputs_are_ranked(node))
        return true;
    return knowledge & KNOWS_SIZES ? check_maps(test, node) : check_expansion(test, graph);
}

int main(void) {
    static const unsigned knowledge[] = {KNOWS_SIZES, KNOWS_SIZES | KNOWS_PARAMETERS,
                                         KNOWS_PARAMETERS, 0};
    Arena *root = arena_create(NULL);
    const Vocabulary *vocabulary = vocabulary_standard(root);
    Tally tally = {0};
    for (char folder[4096]; fgets(folder, sizeof folder, stdin);) {
        folder[strcspn(folder, "\n")] = '\0';
        Error error = {0};
        Arena *arena = arena_create(root);
        Case test = {.arena = arena, .error = &error, .tally = &tally, .sizes = {.arena = arena}};
        read_case(&test, folder, vocabulary);
        for (int i = 0; i < COUNT_OF(knowledge) && !error.failed; i++)
            if (!check_knowing(&test, knowledge[i]))
                error_locate(&error, "%s sizes",
                             knowledge[i] & KNOWS_SIZES ? "constant" : "symbolic");
        if (error.failed)
            printf("%s: %s\n", folder, string_printable(arena, error.message));
        fflush(stdout);
        arena_destroy(arena);
    }
    printf("sizes=%ld symbolic_sizes=%ld disturbances=%ld expansions=%ld\n", tally.sizes,
           tally.symbolic_sizes, tally.disturbances, tally.expansions);
    arena_destroy(root);
    return 0;
}
