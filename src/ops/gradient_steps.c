/* The optimizers of the training preview. After the rate and the step count come the tensors, then
 * their gradients, then each kind of state; the outputs are the tensors and the states. */
#include "graph/evaluation.h"
#include "ops/inference_parts.h"

typedef struct Optimizer {
    int states;
    void (*update)(const Node *node, double rate, double step, double gradient, double *x,
                   double *state);
} Optimizer;

static void update_adagrad(const Node *node, double rate, double step, double gradient, double *x,
                           double *state) {
    state[0] += gradient * gradient;
    rate /= 1 + step * node_real(node, "decay_factor");
    *x -= rate * gradient / (sqrt(state[0]) + node_real(node, "epsilon"));
}

static void update_momentum(const Node *node, double rate, double step, double gradient, double *x,
                            double *state) {
    double alpha = node_real(node, "alpha");
    state[0] = alpha * state[0] + (step > 0 ? node_real(node, "beta") : 1) * gradient;
    *x -=
        rate * (node_string_is(node, "mode", "nesterov") ? gradient + alpha * state[0] : state[0]);
}

static void update_adam(const Node *node, double rate, double step, double gradient, double *x,
                        double *state) {
    double alpha = node_real(node, "alpha"), beta = node_real(node, "beta");
    state[0] = alpha * state[0] + (1 - alpha) * gradient;
    state[1] = beta * state[1] + (1 - beta) * gradient * gradient;
    if (step > 0)
        rate *= sqrt(1 - pow(beta, step)) / (1 - pow(alpha, step));
    *x -= rate * state[0] / (sqrt(state[1]) + node_real(node, "epsilon"));
    *x *= 1 - node_real(node, "norm_coefficient_post");
}

static bool optimizer_infer(Inference *inference, const Node *node) {
    const Optimizer *optimizer = node->op->data;
    int count = node->output_count / (1 + optimizer->states);
    if (!count || node->output_count != count * (1 + optimizer->states) ||
        node->input_count != 2 + count + node->output_count)
        return infer_fail(inference, "needs %d inputs and %d outputs for each tensor",
                          2 + optimizer->states, 1 + optimizer->states);
    for (int i = 0; i < node->input_count - 2; i++) {
        const Value *tensor = node_input(node, 2 + i % count);
        if (!infer_input_shape(inference, 2 + i, &tensor->type.shape, "a gradient or state"))
            return false;
        infer_type(inference, i, tensor->type);
    }
    return infer_count(inference, 0, dim_of(1)) && infer_count(inference, 1, dim_of(1));
}

static bool optimizer_evaluate(Evaluation *evaluation, const Node *node) {
    const Optimizer *optimizer = node->op->data;
    int count = node->output_count / (1 + optimizer->states);
    double rate = input_real(node, 0, 0), step = input_real(node, 1, 0);
    for (int tensor = 0; tensor < count; tensor++)
        for (int64_t i = 0; i < tensor_count(evaluation->outputs[tensor]); i++) {
            double given[4] = {0}; /* the element, its gradient and its states */
            for (int k = 0; k < 2 + optimizer->states; k++)
                given[k] = tensor_real(node_tensor(node, 2 + k * count + tensor), i);
            optimizer->update(node, rate, step,
                              given[1] + node_real(node, "norm_coefficient") * given[0], given,
                              given + 2);
            for (int k = 0; k <= optimizer->states; k++)
                tensor_set_real(evaluation->outputs[k * count + tensor], i, given[k + (k > 0)]);
        }
    return true;
}

#define OPTIMIZER                                                                                  \
    .domain = "ai.onnx.preview.training", .since = 1, .inputs = "RIR*",                            \
    .max_outputs = ANY_OUTPUTS, .infer = optimizer_infer, .evaluate = optimizer_evaluate

const Operator gradient_step_operators[] = {
    {"Adagrad", OPTIMIZER, .data = &(const Optimizer){1, update_adagrad},
     .attributes = SPECS({"decay_factor", .type = ATTRIBUTE_REAL},
                         {"epsilon", .type = ATTRIBUTE_REAL, .number = 1e-6},
                         {"norm_coefficient", .type = ATTRIBUTE_REAL})},
    {"Momentum", OPTIMIZER, .data = &(const Optimizer){1, update_momentum},
     .attributes =
         SPECS({"alpha", .type = ATTRIBUTE_REAL, .required = true},
               {"beta", .type = ATTRIBUTE_REAL, .required = true},
               {"mode", .type = ATTRIBUTE_STRING, .required = true, .choices = "standard|nesterov"},
               {"norm_coefficient", .type = ATTRIBUTE_REAL, .required = true})},
    {"Adam", OPTIMIZER, .data = &(const Optimizer){2, update_adam},
     .attributes = SPECS({"alpha", .type = ATTRIBUTE_REAL, .number = 0.9},
                         {"beta", .type = ATTRIBUTE_REAL, .number = 0.999},
                         {"epsilon", .type = ATTRIBUTE_REAL, .number = 1e-6},
                         {"norm_coefficient", .type = ATTRIBUTE_REAL},
                         {"norm_coefficient_post", .type = ATTRIBUTE_REAL})},
    {0},
};
