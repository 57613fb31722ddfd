/* What the regressors and classifiers of ai.onnx.ml share. Input 0 holds a row of features for each
 * sample, or one row. A classifier's outputs are a label and a row of scores for each sample. */
#pragma once

#include "ops/operands.h"

#define ML_DOMAIN .domain = "ai.onnx.ml"
#define TRANSFORM_SPEC                                                                             \
    {                                                                                              \
        "post_transform", .type = ATTRIBUTE_STRING, .string = "NONE",                              \
                          .choices = "NONE|SOFTMAX|LOGISTIC|SOFTMAX_ZERO|PROBIT"                   \
    }
#define LABEL_SPECS(integers)                                                                      \
    {integers, .type = ATTRIBUTE_INTS}, {                                                          \
        "classlabels_strings", .type = ATTRIBUTE_STRINGS                                           \
    }

typedef struct Samples {
    int64_t count, width;
    double *features;
} Samples;

Samples samples_read(const Node *node, Arena *arena);

/* The first of the attributes, a list that ends with NULL, that the node has and that is not
 * empty, as a tensor. Without one, an empty vector. */
const Tensor *attribute_tensor_among(const Node *node, const char *const *names, Arena *arena);
#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

const Tensor *class_labels(const Node *node, Arena *arena);

/* Gives an output a row of `width` scores for each sample. */
bool infer_scores(Inference *inference, int output, ElementType element, int64_t width);

/* The same for both outputs of a classifier, which must have labels. */
bool infer_classified(Inference *inference, int64_t width);
/* The shape rule of a classifier with a score for each label. */
bool infer_classifier(Inference *inference, const Node *node);

/* In the order that TreeEnsemble numbers them. */
typedef enum ScoreTransform {
    SCORES_NONE,
    SCORES_SOFTMAX,
    SCORES_LOGISTIC,
    SCORES_SOFTMAX_ZERO,
    SCORES_PROBIT
} ScoreTransform;

ScoreTransform node_score_transform(const Node *node);
void scores_transform(ScoreTransform transform, double *scores, int64_t count);

/* The position of the first largest. */
int64_t scores_best(const double *scores, int64_t count);

/* Turns the one score of a binary classifier, in scores[0], into both classes' final scores. It is
 * the second class's probability, or else a margin. */
void scores_complete_pair(ScoreTransform transform, bool is_probability, double scores[2]);

/* Stores one sample's label and scores. */
void classified_store(Evaluation *evaluation, const Node *node, const Tensor *labels,
                      int64_t sample, int64_t label, const double *scores);
