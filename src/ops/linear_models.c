/* Linear models and support vector machines. */
#include "graph/product.h"
#include "ops/evaluation_parts.h"
#include "ops/scores.h"

static bool check_count(Evaluation *evaluation, Attribute list, int64_t count) {
    return list.count == count || evaluation_fail(evaluation, "%s has %d entries, not %lld",
                                                  list.name, list.count, (long long)count);
}

static double pair_term(double x, double y, bool is_distance) {
    return is_distance ? (x - y) * (x - y) : x * y;
}

/* The sum of the products, or else of the squared differences, in lanes that can be vectors. */
static inline double sum_pairs(const double *x, const float *y, int64_t count, bool is_distance) {
    enum { LANES = 8 };
    double sums[LANES] = {0}, total = 0;
    int64_t k = 0;
    for (; k + LANES <= count; k += LANES)
        for (int lane = 0; lane < LANES; lane++)
            sums[lane] += pair_term(x[k + lane], y[k + lane], is_distance);
    for (; k < count; k++)
        total += pair_term(x[k], y[k], is_distance);
    for (int lane = 0; lane < LANES; lane++)
        total += sums[lane];
    return total;
}

/* scores[s,t] += x[s,k] * weights[t,k] */
static IndexMap *index_scores(Evaluation *evaluation, Dim count, Dim targets, Dim width) {
    IndexMap *map =
        index_map_create(evaluation->scratch, evaluation->symbols, SHAPE(count, targets), false);
    Dim feature = index_map_add_loop(map, LOOP_REDUCING, width);
    for (int input = 0; input < 2; input++) {
        Access *access = index_map_add_access(map, input, SHAPE(input ? targets : count, width));
        access->index[0] = index_map_variable(map, input);
        access->index[1] = feature;
    }
    return map;
}

/* Rows of `targets` scores, or NULL. */
static double *linear_scores(Evaluation *evaluation, const Node *node, const char *offsets_name,
                             int64_t targets) {
    enum { SMALLEST_BATCH = 16 };
    const Tensor *x = node_tensor(node, 0);
    int64_t count = tensor_product(x, 0, x->rank - 1), width = x->dims[x->rank - 1];
    Attribute weights = node_value(node, "coefficients"), offsets = node_value(node, offsets_name);
    if (!check_count(evaluation, weights, integer_multiply(targets, width)))
        return NULL;
    double *scores = ARENA_ARRAY(evaluation->scratch, double, integer_multiply(count, targets));
    for (int64_t sample = 0; offsets.count && sample < count; sample++)
        for (int64_t i = 0; i < targets; i++)
            scores[sample * targets + i] = offsets.reals[i % offsets.count];
    const IndexMap *map = count < SMALLEST_BATCH ? NULL
                                                 : index_scores(evaluation, dim_of(count),
                                                                dim_of(targets), dim_of(width));
    if (map && product_fits(map)) {
        const Tensor *inputs[] = {x, attribute_to_tensor(&weights, evaluation->scratch)};
        return product_add(evaluation, map, inputs, NUMBERS_REAL, (Number *)scores) ? scores : NULL;
    }
    double *row = ARENA_ARRAY(evaluation->scratch, double, width);
    for (int64_t sample = 0; width && sample < count; sample++) {
        tensor_load_reals(x, sample * width, 1, width, row);
        for (int64_t i = 0; i < targets; i++)
            scores[sample * targets + i] += sum_pairs(row, weights.reals + i * width, width, false);
    }
    return scores;
}

static bool store_regressed(Evaluation *evaluation, const Node *node, double *scores) {
    const int64_t *dims = evaluation->outputs[0]->dims;
    ScoreTransform transform = node_score_transform(node);
    for (int64_t sample = 0; scores && sample < dims[0]; sample++)
        scores_transform(transform, scores + sample * dims[1], dims[1]);
    return scores && evaluation_store(evaluation, node, 0, scores);
}

static bool regressor_infer(Inference *inference, const Node *node) {
    return infer_scores(inference, 0, ELEMENT_FLOAT, node_int(node, "targets"));
}

static bool regressor_evaluate(Evaluation *evaluation, const Node *node) {
    return store_regressed(
        evaluation, node, linear_scores(evaluation, node, "intercepts", node_int(node, "targets")));
}

static bool classify_linearly(Evaluation *evaluation, const Node *node, const char *offsets) {
    const Tensor *labels = class_labels(node, evaluation->scratch), *x = node_tensor(node, 0);
    bool is_binary =
        tensor_count(labels) == 2 && node_value(node, "coefficients").count == x->dims[x->rank - 1];
    int64_t width = is_binary ? 1 : tensor_count(labels);
    double *scores = linear_scores(evaluation, node, offsets, width);
    ScoreTransform transform = node_score_transform(node);
    for (int64_t i = 0; scores && i < evaluation->outputs[0]->dims[0]; i++, scores += width) {
        double pair[2] = {scores[0]};
        int64_t label = is_binary ? scores[0] > 0 : scores_best(scores, width);
        if (is_binary)
            scores_complete_pair(transform, true, pair);
        else
            scores_transform(transform, scores, width);
        classified_store(evaluation, node, labels, i, label, is_binary ? pair : scores);
    }
    return scores;
}

static bool classifier_evaluate(Evaluation *evaluation, const Node *node) {
    return classify_linearly(evaluation, node, "intercepts");
}

/* The kernel between one sample and each support vector. */
static void apply_kernel(const Node *node, const double *x, int64_t width, int64_t count,
                         double *result) {
    const float *vector = node_value(node, "support_vectors").reals;
    Attribute given = node_value(node, "kernel_params");
    const float *parameters = given.count == 3 ? given.reals : (float[3]){0};
    char kind = node_string(node, "kernel_type")[0];
    for (int64_t i = 0; i < count; i++, vector += width) {
        double total =
            kind == 'R' ? sum_pairs(x, vector, width, true) : sum_pairs(x, vector, width, false);
        double inner = parameters[0] * total + parameters[1];
        result[i] = kind == 'R'   ? exp(-parameters[0] * total)
                    : kind == 'P' ? pow(inner, parameters[2])
                    : kind == 'S' ? tanh(inner)
                                  : total;
    }
}

static bool machine_regressor_infer(Inference *inference, const Node *node) {
    (void)node;
    return infer_scores(inference, 0, ELEMENT_FLOAT, 1);
}

static bool machine_regressor_evaluate(Evaluation *evaluation, const Node *node) {
    Samples samples = samples_read(node, evaluation->scratch);
    Attribute weights = node_value(node, "coefficients"), rho = node_value(node, "rho");
    int64_t count = integer_max(node_int(node, "n_supports"), 0);
    if (count && !(check_count(evaluation, weights, count) && check_count(evaluation, rho, 1) &&
                   check_count(evaluation, node_value(node, "support_vectors"),
                               integer_multiply(count, samples.width))))
        return false;
    double *scores = count ? ARENA_ARRAY(evaluation->scratch, double, samples.count)
                           : linear_scores(evaluation, node, "rho", 1);
    double *kernels = ARENA_ARRAY(evaluation->scratch, double, count);
    for (int64_t i = 0; scores && i < samples.count; i++) {
        apply_kernel(node, samples.features + i * samples.width, samples.width, count, kernels);
        for (int64_t k = 0; k < count; k++)
            scores[i] += kernels[k] * weights.reals[k];
        scores[i] += count ? rho.reals[0] : 0;
        if (node_int(node, "one_class"))
            scores[i] = scores[i] > 0 ? 1 : -1;
    }
    return store_regressed(evaluation, node, scores);
}

static bool scores_pairs(const Node *node, int64_t classes) {
    return node_value(node, "support_vectors").count && !node_value(node, "prob_a").count &&
           classes > 2;
}

static bool machine_classifier_infer(Inference *inference, const Node *node) {
    int64_t classes = tensor_count(class_labels(node, inference->arena));
    return infer_classified(inference,
                            scores_pairs(node, classes) ? classes * (classes - 1) / 2 : classes);
}

/* One machine for each pair of classes. */
typedef struct Machines {
    int64_t classes, *starts; /* of each class's support vectors, and their end */
    double *kernels, *margins, *votes, *odds, *gradient, *shares;
} Machines;

static void hold_votes(const Node *node, const Machines *machines) {
    const float *weights = node_value(node, "coefficients").reals,
                *rho = node_value(node, "rho").reals;
    Attribute slopes = node_value(node, "prob_a"), offsets = node_value(node, "prob_b");
    int64_t classes = machines->classes, *starts = machines->starts, count = starts[classes];
    for (int64_t i = 0; i < classes; i++)
        machines->votes[i] = 0;
    for (int64_t i = 0, pair = 0; i < classes; i++)
        for (int64_t j = i + 1; j < classes; j++, pair++) {
            double margin = rho[pair];
            for (int64_t k = starts[i]; k < starts[i + 1]; k++)
                margin += weights[(j - 1) * count + k] * machines->kernels[k];
            for (int64_t k = starts[j]; k < starts[j + 1]; k++)
                margin += weights[i * count + k] * machines->kernels[k];
            machines->margins[pair] = margin;
            machines->votes[margin > 0 ? i : j]++;
            double chance =
                slopes.count ? 1 / (1 + exp(margin * slopes.reals[pair] + offsets.reals[pair])) : 0;
            machines->odds[i * classes + j] = fmin(fmax(chance, 1e-7), 1 - 1e-7);
            machines->odds[j * classes + i] = 1 - machines->odds[i * classes + j];
        }
}

/* Q p for the quadratic form of Wu, Lin and Weng's second coupling method; returns p Q p. */
static double coupling_gradient(const Machines *machines) {
    int64_t n = machines->classes;
    const double *r = machines->odds, *p = machines->shares;
    double form = 0;
    for (int64_t i = 0; i < n; i++) {
        machines->gradient[i] = 0;
        for (int64_t j = 0; j < n; j++)
            machines->gradient[i] += r[j * n + i] * (r[j * n + i] * p[i] - r[i * n + j] * p[j]);
        form += p[i] * machines->gradient[i];
    }
    return form;
}

/* Class probabilities from the pairwise ones, with libsvm's stopping rule. */
static void couple(const Machines *machines) {
    int64_t n = machines->classes;
    for (int64_t i = 0; i < n; i++)
        machines->shares[i] = 1 / (double)n;
    for (int round = 0; round < 100; round++) {
        double form = coupling_gradient(machines), worst = 0;
        for (int64_t i = 0; i < n; i++)
            worst = fmax(worst, fabs(machines->gradient[i] - form));
        if (worst < 0.005 / (double)n)
            return;
        for (int64_t i = 0; i < n; i++) {
            double diagonal = 0;
            for (int64_t j = 0; j < n; j++)
                diagonal += machines->odds[j * n + i] * machines->odds[j * n + i];
            double step = (form - machines->gradient[i]) / diagonal;
            for (int64_t j = 0; j < n; j++)
                machines->shares[j] = (machines->shares[j] + (j == i ? step : 0)) / (1 + step);
            form = coupling_gradient(machines);
        }
    }
}

static bool read_machines(Evaluation *evaluation, const Node *node, int64_t width,
                          Machines *machines) {
    Arena *arena = evaluation->scratch;
    Attribute sizes = node_value(node, "vectors_per_class"), slopes = node_value(node, "prob_a");
    int64_t n = machines->classes, pairs = n * (n - 1) / 2;
    if (!check_count(evaluation, sizes, integer_max(n, 2)) ||
        !check_count(evaluation, node_value(node, "rho"), pairs) ||
        (slopes.count && !(check_count(evaluation, slopes, pairs) &&
                           check_count(evaluation, node_value(node, "prob_b"), pairs))))
        return false;
    machines->starts = ARENA_ARRAY(arena, int64_t, n + 1);
    for (int64_t i = 0; i < n; i++)
        machines->starts[i + 1] =
            machines->starts[i] + integer_clamp(sizes.integers[i], 0, INT32_MAX);
    int64_t count = machines->starts[n];
    if (!check_count(evaluation, node_value(node, "support_vectors"),
                     integer_multiply(count, width)) ||
        !check_count(evaluation, node_value(node, "coefficients"), integer_multiply(count, n - 1)))
        return false;
    machines->kernels = ARENA_ARRAY(arena, double, count);
    machines->margins = ARENA_ARRAY(arena, double, pairs + 1);
    machines->odds = ARENA_ARRAY(arena, double, n *n);
    machines->votes = ARENA_ARRAY(arena, double, 3 * n);
    machines->gradient = machines->votes + n;
    machines->shares = machines->gradient + n;
    return true;
}

static bool machine_classifier_evaluate(Evaluation *evaluation, const Node *node) {
    if (!node_value(node, "support_vectors").count)
        return classify_linearly(evaluation, node, "rho");
    const Tensor *labels = class_labels(node, evaluation->scratch);
    Samples samples = samples_read(node, evaluation->scratch);
    int64_t n = tensor_count(labels);
    Machines machines = {.classes = n};
    if (!read_machines(evaluation, node, samples.width, &machines))
        return false;
    ScoreTransform transform = node_score_transform(node);
    bool couples = node_value(node, "prob_a").count;
    for (int64_t i = 0; i < samples.count; i++) {
        apply_kernel(node, samples.features + i * samples.width, samples.width, machines.starts[n],
                     machines.kernels);
        hold_votes(node, &machines);
        double *scores = couples ? machines.shares : machines.margins;
        if (couples)
            couple(&machines);
        if (couples || n > 2)
            scores_transform(transform, scores, couples ? n : n * (n - 1) / 2);
        else
            scores_complete_pair(transform, false, scores);
        classified_store(evaluation, node, labels, i, scores_best(machines.votes, n), scores);
    }
    return true;
}

#define MODEL ML_DOMAIN, .since = 1, .inputs = "N"
#define REALS(name)                                                                                \
    { name, .type = ATTRIBUTE_REALS }
#define MACHINE_SPECS                                                                              \
    TRANSFORM_SPEC, REALS("coefficients"), REALS("kernel_params"), REALS("rho"),                   \
        REALS("support_vectors"), {                                                                \
        "kernel_type", .type = ATTRIBUTE_STRING, .string = "LINEAR",                               \
                       .choices = "LINEAR|POLY|RBF|SIGMOID"                                        \
    }

const Operator linear_model_operators[] = {
    {"LinearRegressor", MODEL,
     .attributes = SPECS(TRANSFORM_SPEC, REALS("coefficients"), REALS("intercepts"),
                         {"targets", .type = ATTRIBUTE_INT, .number = 1}),
     .infer = regressor_infer, .evaluate = regressor_evaluate},
    {"LinearClassifier", MODEL, .flags = OPERATOR_JUMPS, .max_outputs = 2,
     .attributes = SPECS(TRANSFORM_SPEC, LABEL_SPECS("classlabels_ints"), REALS("coefficients"),
                         REALS("intercepts"), {"multi_class", .type = ATTRIBUTE_INT}),
     .infer = infer_classifier, .evaluate = classifier_evaluate},
    {"SVMRegressor", MODEL,
     .attributes = SPECS(MACHINE_SPECS, {"n_supports", .type = ATTRIBUTE_INT},
                         {"one_class", .type = ATTRIBUTE_INT}),
     .infer = machine_regressor_infer, .evaluate = machine_regressor_evaluate},
    {"SVMClassifier", MODEL, .flags = OPERATOR_JUMPS, .max_outputs = 2,
     .attributes = SPECS(MACHINE_SPECS, LABEL_SPECS("classlabels_ints"), REALS("prob_a"),
                         REALS("prob_b"), {"vectors_per_class", .type = ATTRIBUTE_INTS}),
     .infer = machine_classifier_infer, .evaluate = machine_classifier_evaluate},
    {0},
};
