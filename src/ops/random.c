/* Operators that draw. The standard leaves the generator open, so only distributions are kept. */
#include "graph/evaluation.h"
#include "ops/element_opsets.h"
#include "ops/index_parts.h"
#include "ops/inference_parts.h"

#include <string.h>

/* A node's own seed gives the same draws on every evaluation. */
static Random *generator(Evaluation *evaluation, const Node *node) {
    if (!node_attribute(node, "seed"))
        return evaluation->host->random;
    Random *random = ARENA_NEW(evaluation->scratch, Random);
    double seed = node_real(node, "seed");
    memcpy(&random->state, &seed, sizeof seed);
    return random;
}

static bool shaped_infer(Inference *inference, const Node *node) {
    Attribute sizes = node_value(node, "shape");
    Shape shape = {0};
    for (int axis = 0; axis < sizes.count; axis++)
        shape_append(&shape, dim_of(sizes.integers[axis]));
    ElementType element;
    return infer_element(inference, "dtype", ELEMENT_FLOAT, CLASS_REAL, &element) &&
           infer_output(inference, 0, element, &shape);
}

static bool like_infer(Inference *inference, const Node *node) {
    unsigned classes = node_is(node, "Bernoulli") ? CLASS_NUMBER | CLASS_BOOL : CLASS_REAL;
    ElementType element;
    return infer_element(inference, "dtype", node_element(node, 0), classes, &element) &&
           infer_output(inference, 0, element, node_input_shape(node, 0));
}

static bool fill(Evaluation *evaluation, const Node *node, double (*draw)(Random *random),
                 double offset, double scale) {
    Random *random = generator(evaluation, node);
    for (int64_t i = 0, count = tensor_count(evaluation->outputs[0]); i < count; i++)
        tensor_set_real(evaluation->outputs[0], i, offset + scale * draw(random));
    return true;
}

static bool normal_evaluate(Evaluation *evaluation, const Node *node) {
    return fill(evaluation, node, random_normal, node_real(node, "mean"), node_real(node, "scale"));
}

/* With no more bits than a float holds, so that storing a draw cannot round it up to 1. */
static double draw_fraction(Random *random) {
    return (double)(random_bits(random) >> 40) * 0x1p-24;
}

static bool uniform_evaluate(Evaluation *evaluation, const Node *node) {
    double low = node_real(node, "low");
    return fill(evaluation, node, draw_fraction, low, node_real(node, "high") - low);
}

static bool bernoulli_evaluate(Evaluation *evaluation, const Node *node) {
    Random *random = generator(evaluation, node);
    const double *chances = input_reals(node, 0, evaluation->scratch);
    for (int64_t i = 0, count = tensor_count(evaluation->outputs[0]); i < count; i++)
        tensor_set_real(evaluation->outputs[0], i, random_uniform(random) < chances[i]);
    return true;
}

static bool multinomial_infer(Inference *inference, const Node *node) {
    ElementType element;
    if (!infer_rank(inference, 0, 2, 2) ||
        !infer_element(inference, "dtype", ELEMENT_INT32, CLASS_SIGNED, &element))
        return false;
    if (dim_is(input_dim(node, 0, 1), 0))
        return infer_fail(inference, "there is no class to draw");
    return infer_output(inference, 0, element,
                        SHAPE(input_dim(node, 0, 0), dim_of(node_int(node, "sample_size"))));
}

static bool multinomial_evaluate(Evaluation *evaluation, const Node *node) {
    Random *random = generator(evaluation, node);
    Tensor *y = evaluation->outputs[0];
    int64_t classes = node_tensor(node, 0)->dims[1];
    double *row = input_reals(node, 0, evaluation->scratch);
    for (int64_t batch = 0; batch < y->dims[0]; batch++, row += classes) {
        double largest = -INFINITY, total = 0;
        for (int64_t i = 0; i < classes; i++)
            largest = fmax(largest, row[i]);
        for (int64_t i = 0; i < classes; i++)
            row[i] = total += exp(row[i] - largest);
        for (int64_t sample = 0; sample < y->dims[1]; sample++) {
            double draw = random_uniform(random) * total;
            int64_t low = 0;
            for (int64_t high = classes - 1; low < high;) {
                int64_t middle = (low + high) / 2;
                if (row[middle] > draw)
                    high = middle;
                else
                    low = middle + 1;
            }
            tensor_set_integer(y, batch * y->dims[1] + sample, low);
        }
    }
    return true;
}

#define DRAWS .flags = OPERATOR_RANDOM, .oldest_opset = bfloat16_since_22
#define DRAW_SPECS                                                                                 \
    {"dtype", .type = ATTRIBUTE_INT}, {                                                            \
        "seed", .type = ATTRIBUTE_REAL, .has_no_default = true                                     \
    }
#define NORMAL_SPECS                                                                               \
    DRAW_SPECS, {"mean", .type = ATTRIBUTE_REAL}, {                                                \
        "scale", .type = ATTRIBUTE_REAL, .number = 1                                               \
    }
#define UNIFORM_SPECS                                                                              \
    DRAW_SPECS, {"low", .type = ATTRIBUTE_REAL}, {                                                 \
        "high", .type = ATTRIBUTE_REAL, .number = 1                                                \
    }

const Operator random_operators[] = {
    {"RandomNormal", .since = 1, DRAWS, .inputs = "",
     .attributes = SPECS(NORMAL_SPECS, {"shape", .type = ATTRIBUTE_INTS, .required = true}),
     .infer = shaped_infer, .evaluate = normal_evaluate},
    {"RandomUniform", .since = 1, DRAWS, .inputs = "",
     .attributes = SPECS(UNIFORM_SPECS, {"shape", .type = ATTRIBUTE_INTS, .required = true}),
     .infer = shaped_infer, .evaluate = uniform_evaluate},
    {"RandomNormalLike", .since = 1, DRAWS, .inputs = "A", .attributes = SPECS(NORMAL_SPECS),
     .infer = like_infer, .evaluate = normal_evaluate},
    {"RandomUniformLike", .since = 1, DRAWS, .inputs = "A", .attributes = SPECS(UNIFORM_SPECS),
     .infer = like_infer, .evaluate = uniform_evaluate},
    {"Bernoulli", .since = 15, DRAWS, .inputs = "R", .attributes = SPECS(DRAW_SPECS),
     .infer = like_infer, .index = index_like_input, .evaluate = bernoulli_evaluate},
    {"Multinomial", .since = 7, DRAWS, .inputs = "R",
     .attributes = SPECS(DRAW_SPECS, {"sample_size", .type = ATTRIBUTE_INT, .number = 1}),
     .infer = multinomial_infer, .evaluate = multinomial_evaluate},
    {0},
};
