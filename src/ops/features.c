/* The scalers, encoders and maps of ai.onnx.ml. */
#include "ops/evaluation_parts.h"
#include "ops/index_parts.h"
#include "ops/moving_parts.h"
#include "ops/scores.h"

#include <stdlib.h>

static Value *build_attribute(Builder *builder, const Node *node, const char *const *names,
                              ElementType element) {
    const Tensor *tensor = attribute_tensor_among(node, names, builder_arena(builder));
    if (!tensor_count(tensor))
        return builder_fail(builder, "needs the attribute %s", names[0]);
    return build_constant(builder, tensor_convert(builder_arena(builder), tensor, element));
}

static void scaler_expand(Builder *builder, const Node *node, Value **outputs) {
    outputs[0] = build_formula(builder, "(x - y) * z",
                               build_cast(builder, node_input(node, 0), ELEMENT_FLOAT),
                               build_attribute(builder, node, NAMES("offset"), ELEMENT_FLOAT),
                               build_attribute(builder, node, NAMES("scale"), ELEMENT_FLOAT));
}

static void binarizer_expand(Builder *builder, const Node *node, Value **outputs) {
    Value *x = node_input(node, 0);
    Value *real =
        element_is(x->type.element, CLASS_REAL) ? x : build_cast(builder, x, ELEMENT_DOUBLE);
    Value *threshold = build_number_like(builder, real, node_real(node, "threshold"));
    outputs[0] =
        build_cast(builder, build(builder, "Greater", VALUES(real, threshold)), x->type.element);
}

static void imputer_expand(Builder *builder, const Node *node, Value **outputs) {
    Value *x = node_input(node, 0);
    bool is_real = element_is(x->type.element, CLASS_REAL);
    double real = node_real(node, "replaced_value_float");
    Value *replaced =
        is_real
            ? build_number_like(builder, x, real)
            : build_cast(builder, build_integer(builder, node_int(node, "replaced_value_int64")),
                         x->type.element);
    Value *is_missing = is_real && isnan(real) ? build(builder, "IsNaN", VALUES(x))
                                               : build(builder, "Equal", VALUES(x, replaced));
    Value *imputed = build_attribute(
        builder, node, NAMES("imputed_value_floats", "imputed_value_int64s"), x->type.element);
    outputs[0] = build(builder, "Where", VALUES(is_missing, imputed, x));
}

static void normalizer_expand(Builder *builder, const Node *node, Value **outputs) {
    Value *x = build_cast(builder, node_input(node, 0), ELEMENT_FLOAT);
    const char *name = node_string_is(node, "norm", "MAX")  ? "ReduceMax"
                       : node_string_is(node, "norm", "L1") ? "ReduceL1"
                                                            : "ReduceL2";
    Value *norm =
        build_reduce(builder, name, x, value_rank(x) > 0 ? 1U << (value_rank(x) - 1) : 0, true);
    outputs[0] = build_formula(builder, "select(y == 0, x, x / y)", x, norm, NULL);
}

static bool normalizer_index(const Node *node, int output, IndexMap *map) {
    index_across(map, node, 0, map->rank ? 1U << (map->rank - 1) : 0, LOOP_WHOLE);
    return output == 0;
}

static void extractor_expand(Builder *builder, const Node *node, Value **outputs) {
    Value *x = node_input(node, 0);
    Value *columns = build_flat(builder, node_input(node, 1));
    outputs[0] =
        build_gather(builder, build_unsqueeze(builder, x, value_rank(x) == 1), columns, -1);
}

/* Each input's features are cut or padded to its stated width. */
static void vectorizer_expand(Builder *builder, const Node *node, Value **outputs) {
    Attribute widths = node_value(node, "inputdimensions");
    if (widths.count != node->input_count) {
        outputs[0] = builder_fail(builder, "inputdimensions needs an entry for each input");
        return;
    }
    Value **parts = ARENA_ARRAY(builder_arena(builder), Value *, widths.count);
    for (int i = 0; i < widths.count; i++) {
        Value *x = build_cast(builder, node_input(node, i), ELEMENT_FLOAT);
        x = build_with(builder, "Flatten", VALUES(x),
                       ATTRIBUTES(attribute_int("axis", value_rank(x) > 1)));
        x = build(builder, "Pad",
                  VALUES(x, build_integers(builder, INTEGERS(0, 0, 0, widths.integers[i]))));
        parts[i] = build_slice(builder, x, 1, 0, widths.integers[i]);
    }
    outputs[0] = build_concat(builder, (Values){parts, widths.count}, 1);
}

/* The bytes that stand for an element in a table. All NaNs are one key, as are both zeros. */
static Bytes key_of(const Tensor *tensor, const uint64_t *numbers, int64_t position) {
    Bytes key = numbers ? (Bytes){(const uint8_t *)(numbers + position), sizeof *numbers}
                        : tensor_strings(tensor)[position];
    return key.size ? key : (Bytes){(const uint8_t *)"", 0};
}

/* For each element of `x`, its position among the keys or -1; NULL if their kinds differ. */
static int64_t *look_up(Evaluation *evaluation, const Tensor *keys, const Tensor *x) {
    Arena *arena = evaluation->scratch;
    bool is_text = x->element == ELEMENT_STRING;
    if (!element_is(keys->element, is_text ? CLASS_STRING : CLASS_NUMBER)) {
        evaluation_fail(evaluation, "cannot look up %s among keys of %s", element_name(x->element),
                        element_name(keys->element));
        return NULL;
    }
    const uint64_t *known = is_text ? NULL : tensor_order_keys(keys, arena);
    const uint64_t *wanted =
        is_text ? NULL : tensor_order_keys(tensor_convert(arena, x, keys->element), arena);
    Table table = {.arena = arena};
    char *places = arena_allocate(arena, tensor_count(keys), 1);
    for (int64_t i = 0; i < tensor_count(keys); i++)
        *table_slot(&table, key_of(keys, known, i).data, key_of(keys, known, i).size) = places + i;
    int64_t *positions = ARENA_ARRAY(arena, int64_t, tensor_count(x));
    for (int64_t i = 0; i < tensor_count(x); i++) {
        const char *place = table_get(&table, key_of(x, wanted, i).data, key_of(x, wanted, i).size);
        positions[i] = place ? place - places : -1;
    }
    return positions;
}

typedef struct Mapping {
    const Tensor *keys, *values;
} Mapping;

/* CategoryMapper and the first LabelEncoder map strings to integers or back, as the input asks. */
static Mapping read_mapping(const Node *node, Arena *arena) {
    const Tensor *keys = attribute_tensor_among(
        node, NAMES("keys_tensor", "keys_strings", "keys_int64s", "keys_floats"), arena);
    if (tensor_count(keys))
        return (Mapping){keys, attribute_tensor_among(node,
                                                      NAMES("values_tensor", "values_strings",
                                                            "values_int64s", "values_floats"),
                                                      arena)};
    const Tensor *strings =
        attribute_tensor_among(node, NAMES("cats_strings", "classes_strings"), arena);
    const Tensor *integers = attribute_tensor_among(node, NAMES("cats_int64s"), arena);
    if (node->op->until) {
        Tensor *positions = tensor_create(arena, ELEMENT_INT64, strings->dims, 1);
        for (int64_t i = 0; i < strings->dims[0]; i++)
            tensor_set_integer(positions, i, i);
        integers = positions;
    }
    return node_element(node, 0) == ELEMENT_STRING ? (Mapping){strings, integers}
                                                   : (Mapping){integers, strings};
}

static bool encoder_infer(Inference *inference, const Node *node) {
    Mapping mapping = read_mapping(node, inference->arena);
    if (tensor_count(mapping.keys) != tensor_count(mapping.values))
        return infer_fail(inference, "needs as many values as keys");
    return infer_output(inference, 0, mapping.values->element, node_input_shape(node, 0));
}

static const Tensor *default_value(const Node *node, ElementType element, Arena *arena) {
    const Tensor *given = attribute_tensor_among(node, NAMES("default_tensor"), arena);
    if (tensor_count(given) && given->element == element)
        return given;
    Attribute value = node_value(node, element == ELEMENT_STRING         ? "default_string"
                                       : element_is(element, CLASS_REAL) ? "default_float"
                                                                         : "default_int64");
    if (element != ELEMENT_STRING)
        return tensor_convert(arena, attribute_to_tensor(&value, arena), element);
    return attribute_to_tensor(&value, arena);
}

static bool encoder_evaluate(Evaluation *evaluation, const Node *node) {
    Mapping mapping = read_mapping(node, evaluation->scratch);
    Tensor *y = evaluation->outputs[0];
    const int64_t *positions = look_up(evaluation, mapping.keys, node_tensor(node, 0));
    if (!positions)
        return false;
    const Tensor *fallback = default_value(node, y->element, evaluation->scratch);
    for (int64_t i = 0; i < tensor_count(y); i++)
        tensor_move(y, i, positions[i] < 0 ? fallback : mapping.values,
                    integer_max(positions[i], 0), 1);
    return true;
}

static const Tensor *vocabulary_of(const Node *node, Arena *arena) {
    return attribute_tensor_among(
        node, NAMES("cats_strings", "cats_int64s", "string_vocabulary", "int64_vocabulary"), arena);
}

static bool one_hot_infer(Inference *inference, const Node *node) {
    Shape shape = *node_input_shape(node, 0);
    shape_append(&shape, dim_of(tensor_count(vocabulary_of(node, inference->arena))));
    return infer_output(inference, 0, ELEMENT_FLOAT, &shape);
}

static bool one_hot_index(const Node *node, int output, IndexMap *map) {
    index_across(map, node, 0, 0, LOOP_WHOLE);
    return output == 0;
}

static bool one_hot_evaluate(Evaluation *evaluation, const Node *node) {
    const Tensor *categories = vocabulary_of(node, evaluation->scratch), *x = node_tensor(node, 0);
    const int64_t *positions = look_up(evaluation, categories, x);
    for (int64_t i = 0; positions && i < tensor_count(x); i++) {
        if (positions[i] >= 0)
            tensor_set_real(evaluation->outputs[0], i * tensor_count(categories) + positions[i], 1);
        else if (!node_int(node, "zeros"))
            return evaluation_fail(evaluation, "element %lld is in no category", (long long)i);
    }
    return positions;
}

static bool dictionary_infer(Inference *inference, const Node *node) {
    const Type *map = &node_input(node, 0)->type;
    if (map->container != CONTAINER_MAP)
        return map->container == CONTAINER_UNKNOWN ||
               infer_fail(inference, "the input must be a map");
    Dim width = dim_of(tensor_count(vocabulary_of(node, inference->arena)));
    return infer_output(inference, 0, map->item->element, SHAPE(dim_of(1), width));
}

static bool dictionary_evaluate(Evaluation *evaluation, const Node *node) {
    const Tensor *const *map = tensor_items(node_tensor(node, 0));
    const int64_t *positions =
        look_up(evaluation, vocabulary_of(node, evaluation->scratch), map[0]);
    for (int64_t i = 0; positions && i < tensor_count(map[0]); i++)
        if (positions[i] >= 0)
            tensor_move(evaluation->outputs[0], positions[i], map[1], i, 1);
    return positions;
}

static bool cast_map_infer(Inference *inference, const Node *node) {
    const Type *map = &node_input(node, 0)->type;
    if (map->container != CONTAINER_UNKNOWN &&
        (map->container != CONTAINER_MAP || map->element != ELEMENT_INT64))
        return infer_fail(inference, "the input must be a map with int64 keys");
    ElementType element = node_string_is(node, "cast_to", "TO_FLOAT")   ? ELEMENT_FLOAT
                          : node_string_is(node, "cast_to", "TO_INT64") ? ELEMENT_INT64
                                                                        : ELEMENT_STRING;
    Dim width = node_string_is(node, "map_form", "SPARSE") ? dim_of(node_int(node, "max_map"))
                                                           : dim_fresh_size(inference->symbols);
    return infer_output(inference, 0, element, SHAPE(dim_of(1), width));
}

/* What Cast makes of the tensor, or NULL. */
static const Tensor *cast_tensor(Evaluation *evaluation, const Node *node, const Tensor *tensor,
                                 ElementType element) {
    Builder builder = {.graph = node->graph, .error = evaluation->error};
    const Node *cast = build_cast(&builder, build_constant(&builder, tensor), element)->producer;
    const Tensor *result = tensor;
    if (cast)
        node_evaluate(cast, &tensor, &result, NULL, evaluation->scratch, evaluation->error);
    return evaluation->error->failed ? NULL : result;
}

static int compare_keys(const void *a, const void *b) {
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

/* A dense result has the values in the order of their keys, and a sparse one has each at its key.
 */
static bool cast_map_evaluate(Evaluation *evaluation, const Node *node) {
    const Tensor *const *map = tensor_items(node_tensor(node, 0));
    ElementType element = node->outputs[0]->type.element;
    const Tensor *values = cast_tensor(evaluation, node, map[1], element);
    int64_t count = tensor_count(map[0]);
    int64_t(*entries)[2] = arena_allocate(evaluation->scratch, count, sizeof *entries);
    for (int64_t i = 0; i < count; i++) {
        entries[i][0] = tensor_integer(map[0], i);
        entries[i][1] = i;
    }
    qsort(entries, count, sizeof *entries, compare_keys);
    bool is_sparse = node_string_is(node, "map_form", "SPARSE");
    Tensor *y = is_sparse ? evaluation->outputs[0]
                          : evaluation_allocate(evaluation, 0, element, INTEGERS(1, count));
    if (!values || !y)
        return false;
    if (is_sparse && count && entries[0][0] < 0)
        return evaluation_fail(evaluation, "the key %lld is negative", (long long)entries[0][0]);
    for (int64_t i = 0; i < count && (!is_sparse || entries[i][0] < y->dims[1]); i++)
        tensor_move(y, is_sparse ? entries[i][0] : i, values, entries[i][1], 1);
    return true;
}

static bool zip_infer(Inference *inference, const Node *node) {
    const Tensor *labels = class_labels(node, inference->arena);
    Shape shape = *node_input_shape(node, 0);
    Type map = type_holding(CONTAINER_MAP, type_tensor(node_element(node, 0), &(Shape){0}),
                            inference->arena);
    map.element = labels->element;
    return infer_rank(inference, 0, 1, 2) &&
           infer_same(inference, &shape.dims[shape.rank - 1], dim_of(tensor_count(labels)),
                      "scores and labels") &&
           infer_type(inference, 0, type_holding(CONTAINER_SEQUENCE, map, inference->arena));
}

static bool zip_evaluate(Evaluation *evaluation, const Node *node) {
    Arena *arena = evaluation->results;
    const Tensor *x = node_tensor(node, 0),
                 *labels = tensor_copy(arena, class_labels(node, evaluation->scratch));
    int64_t count = x->rank == 2 ? x->dims[0] : 1, width = tensor_count(labels);
    const Tensor **maps = ARENA_ARRAY(arena, const Tensor *, count);
    for (int64_t i = 0; i < count; i++) {
        Tensor *scores = tensor_create(arena, x->element, &width, 1);
        tensor_move(scores, 0, x, i * width, width);
        const Tensor **parts =
            ARENA_COPY(arena, const Tensor *, ((const Tensor *[]){labels, scores}), 2);
        Tensor map = {CONTAINER_MAP, labels->element, .data = (void *)parts};
        maps[i] = ARENA_COPY(arena, Tensor, &map, 1);
    }
    evaluation->outputs[0] = tensor_sequence(arena, labels->element, maps, count);
    return true;
}

#define FIRST ML_DOMAIN, .since = 1
#define ENCODER                                                                                    \
    .inputs = "T", .classes = CLASS_NUMBER | CLASS_STRING, .infer = encoder_infer,                 \
    .index = index_like_input, .evaluate = encoder_evaluate
#define DEFAULT_SPECS                                                                              \
    {"default_int64", .type = ATTRIBUTE_INT, .number = -1},                                        \
        {"default_string", .type = ATTRIBUTE_STRING, .string = "_Unused"}, {                       \
        "default_float", .type = ATTRIBUTE_REAL, .number = -0.0                                    \
    }
#define CATEGORY_SPECS                                                                             \
    {"cats_int64s", .type = ATTRIBUTE_INTS}, {                                                     \
        "cats_strings", .type = ATTRIBUTE_STRINGS                                                  \
    }
#define ANY_LIST_SPECS(name)                                                                       \
    {name "_floats", .type = ATTRIBUTE_REALS}, {name "_int64s", .type = ATTRIBUTE_INTS},           \
        {name "_strings", .type = ATTRIBUTE_STRINGS}, {                                            \
        name "_tensor", .type = ATTRIBUTE_TENSOR, .since = 4                                       \
    }

const Operator feature_operators[] = {
    {"Scaler", FIRST, .inputs = "N",
     .attributes = SPECS({"offset", .type = ATTRIBUTE_REALS}, {"scale", .type = ATTRIBUTE_REALS}),
     .index = index_like_input, .expand = scaler_expand},
    {"Binarizer", FIRST, .flags = OPERATOR_JUMPS, .inputs = "N",
     .attributes = SPECS({"threshold", .type = ATTRIBUTE_REAL}), .index = index_like_input,
     .expand = binarizer_expand},
    {"Imputer", FIRST, .inputs = "N",
     .attributes = SPECS({"imputed_value_floats", .type = ATTRIBUTE_REALS},
                         {"imputed_value_int64s", .type = ATTRIBUTE_INTS},
                         {"replaced_value_float", .type = ATTRIBUTE_REAL},
                         {"replaced_value_int64", .type = ATTRIBUTE_INT}),
     .index = index_like_input, .expand = imputer_expand},
    {"Normalizer", FIRST, .inputs = "N",
     .attributes =
         SPECS({"norm", .type = ATTRIBUTE_STRING, .string = "MAX", .choices = "MAX|L1|L2"}),
     .index = normalizer_index, .expand = normalizer_expand},
    {"ArrayFeatureExtractor", FIRST, .inputs = "AI", .expand = extractor_expand},
    {"FeatureVectorizer", FIRST, .inputs = "N*",
     .attributes = SPECS({"inputdimensions", .type = ATTRIBUTE_INTS}), .expand = vectorizer_expand},
    {"LabelEncoder", ML_DOMAIN, .since = 2, ENCODER,
     .attributes = SPECS(DEFAULT_SPECS, ANY_LIST_SPECS("keys"), ANY_LIST_SPECS("values"),
                         {"default_tensor", .type = ATTRIBUTE_TENSOR, .since = 4})},
    {"LabelEncoder", FIRST, .until = 2, ENCODER,
     .attributes = SPECS(DEFAULT_SPECS, {"classes_strings", .type = ATTRIBUTE_STRINGS})},
    {"CategoryMapper", FIRST, ENCODER, .attributes = SPECS(DEFAULT_SPECS, CATEGORY_SPECS)},
    {"OneHotEncoder", FIRST, .inputs = "T", .classes = CLASS_NUMBER | CLASS_STRING,
     .attributes = SPECS(CATEGORY_SPECS, {"zeros", .type = ATTRIBUTE_INT, .number = 1}),
     .infer = one_hot_infer, .index = one_hot_index, .evaluate = one_hot_evaluate},
    {"DictVectorizer", FIRST, .flags = OPERATOR_UNRANKED, .inputs = "V",
     .attributes = SPECS({"int64_vocabulary", .type = ATTRIBUTE_INTS},
                         {"string_vocabulary", .type = ATTRIBUTE_STRINGS}),
     .infer = dictionary_infer, .evaluate = dictionary_evaluate},
    {"CastMap", FIRST, .flags = OPERATOR_UNRANKED, .inputs = "V",
     .attributes =
         SPECS({"cast_to", .type = ATTRIBUTE_STRING, .string = "TO_FLOAT",
                .choices = "TO_FLOAT|TO_STRING|TO_INT64"},
               {"map_form", .type = ATTRIBUTE_STRING, .string = "DENSE", .choices = "DENSE|SPARSE"},
               {"max_map", .type = ATTRIBUTE_INT, .number = 1}),
     .infer = cast_map_infer, .evaluate = cast_map_evaluate},
    {"ZipMap", FIRST, .inputs = "R", .attributes = SPECS(LABEL_SPECS("classlabels_int64s")),
     .infer = zip_infer, .evaluate = zip_evaluate},
    {0},
};
