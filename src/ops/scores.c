#include "ops/scores.h"

#include "base/text.h"
#include "ops/evaluation_parts.h"

Samples samples_read(const Node *node, Arena *arena) {
    const Tensor *x = node_tensor(node, 0);
    return (Samples){x->rank == 2 ? x->dims[0] : 1, x->dims[x->rank - 1], tensor_reals(x, arena)};
}

const Tensor *attribute_tensor_among(const Node *node, const char *const *names, Arena *arena) {
    for (; *names; names++) {
        const Attribute *attribute = node_attribute(node, *names);
        if (!attribute)
            continue;
        const Tensor *tensor = attribute->type == ATTRIBUTE_TENSOR
                                   ? attribute->tensor
                                   : attribute_to_tensor(attribute, arena);
        if (!tensor->missing && tensor_count(tensor))
            return tensor;
    }
    return tensor_create(arena, ELEMENT_FLOAT, INTEGERS(0));
}

const Tensor *class_labels(const Node *node, Arena *arena) {
    return attribute_tensor_among(
        node, NAMES("classlabels_strings", "classlabels_ints", "classlabels_int64s"), arena);
}

static Dim sample_count(const Node *node) {
    return node_input_shape(node, 0)->rank == 2 ? input_dim(node, 0, 0) : dim_of(1);
}

bool infer_scores(Inference *inference, int output, ElementType element, int64_t width) {
    return infer_rank(inference, 0, 1, 2) &&
           (width > 0 || infer_fail(inference, "has nothing to score")) &&
           infer_output(inference, output, element,
                        SHAPE(sample_count(inference->node), dim_of(width)));
}

bool infer_classified(Inference *inference, int64_t width) {
    const Tensor *labels = class_labels(inference->node, inference->arena);
    if (!tensor_count(labels))
        return infer_fail(inference, "has no class labels");
    return infer_scores(inference, 1, ELEMENT_FLOAT, width) &&
           infer_output(inference, 0, labels->element, SHAPE(sample_count(inference->node)));
}

bool infer_classifier(Inference *inference, const Node *node) {
    return infer_classified(inference, tensor_count(class_labels(node, inference->arena)));
}

ScoreTransform node_score_transform(const Node *node) {
    int64_t choice = node_choice(node, "post_transform");
    return choice >= 0 && choice <= SCORES_PROBIT ? (ScoreTransform)choice : SCORES_NONE;
}

/* The normal distribution's quantile, by Newton's method from the centre, which cannot overshoot.
 */
static double probit(double probability) {
    if (!(probability > 0 && probability < 1))
        return probability == 0 ? -INFINITY : probability == 1 ? INFINITY : NAN;
    double x = 0, step = 1;
    for (int i = 0; i < 100 && fabs(step) > 1e-9; i++) {
        step = (erfc(-x / M_SQRT2) / 2 - probability) * sqrt(2 * M_PI) * exp(x * x / 2);
        x -= step;
    }
    return x;
}

void scores_transform(ScoreTransform transform, double *scores, int64_t count) {
    double largest = scores[scores_best(scores, count)], total = 0;
    for (int64_t i = 0; transform != SCORES_NONE && i < count; i++) {
        if (transform == SCORES_LOGISTIC)
            scores[i] = 1 / (1 + exp(-scores[i]));
        else if (transform == SCORES_PROBIT)
            scores[i] = probit(scores[i]);
        else if (transform == SCORES_SOFTMAX || fabs(scores[i]) > 1e-7)
            total += scores[i] = exp(scores[i] - largest);
    }
    for (int64_t i = 0; total > 0 && i < count; i++)
        scores[i] /= total;
}

int64_t scores_best(const double *scores, int64_t count) {
    int64_t best = 0;
    for (int64_t i = 1; i < count; i++)
        best = scores[i] > scores[best] ? i : best;
    return best;
}

void scores_complete_pair(ScoreTransform transform, bool is_probability, double scores[2]) {
    scores[1] = scores[0];
    scores[0] = (is_probability && transform != SCORES_LOGISTIC) - scores[1];
    if (transform == SCORES_LOGISTIC || transform == SCORES_PROBIT)
        scores_transform(transform, scores, 2);
}

void classified_store(Evaluation *evaluation, const Node *node, const Tensor *labels,
                      int64_t sample, int64_t label, const double *scores) {
    tensor_move(evaluation->outputs[0], sample, labels, label, 1);
    Tensor *all = evaluation_output(evaluation, node, 1);
    if (all)
        tensor_store_reals(all, sample * all->dims[1], all->dims[1], scores);
}
