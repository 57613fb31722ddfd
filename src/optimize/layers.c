/* What Conv, Gemm and the pools can do themselves: padding, adding, and having no bias. */
#include "graph/numbers.h"
#include "ops/slicing.h"
#include "ops/window.h"
#include "optimize/matching.h"
#include "optimize/sizes.h"

#include <math.h>

/* A b + c = Gemm(A, b, c), for matrices */
static void make_gemm(Patch *patch, Node *node) {
    const Type *type = &node->outputs[0]->type;
    if (!node_is(node, "Add") || type->shape.rank != 2 || !element_is(type->element, CLASS_REAL))
        return;
    for (int side = 0; side < 2; side++) {
        Value *value = node_input(node, side);
        const Node *gemm = made_only_for_reader(value, "Gemm");
        const Node *product = gemm ? gemm : made_only_for_reader(value, "MatMul");
        if (!product || node_input(product, 2) || node_input_shape(product, 0)->rank != 2 ||
            node_input_shape(product, 1)->rank != 2)
            continue;
        if (!shape_equal(&value->type.shape, &type->shape)) {
            patch_decline(patch, "the addend makes the result larger than the product");
            return;
        }
        Values inputs =
            VALUES(node_input(product, 0), node_input(product, 1), node_input(node, !side));
        patch_replace(patch, node->outputs[0],
                      gemm ? build_like(&patch->builder, gemm, inputs,
                                        ATTRIBUTES(attribute_real("beta", 1)))[0]
                           : build(&patch->builder, "Gemm", inputs));
        return;
    }
}

/* Folds beta into a constant bias, so that later addends can join it. */
static void plain_gemm_bias(Patch *patch, Node *node) {
    if (!node_is(node, "Gemm") || !node_tensor(node, 2) || node_real(node, "beta") == 1 ||
        node_real(node, "beta") == 0 || node_input(node, 2)->type.element != ELEMENT_FLOAT)
        return;
    Builder *builder = &patch->builder;
    Value *beta = build_scalar(builder, ELEMENT_FLOAT, node_real(node, "beta"));
    Value *bias = build(builder, "Mul", VALUES(node_input(node, 2), beta));
    patch_replace_node(patch, node,
                       build_like(builder, node,
                                  VALUES(node_input(node, 0), node_input(node, 1), bias),
                                  ATTRIBUTES(attribute_real("beta", 1))));
}

/* Zeros as a constant, or filled to a computed shape and maybe cut up since. */
static bool is_zeros(const Value *value, int steps) {
    const Node *node = value ? value->producer : NULL;
    if (made_by(value, "ConstantOfShape")) {
        const Tensor *fill = node_value(node, "value").tensor;
        return !fill || tensor_is_zero(fill);
    }
    if (steps && (node_is_reshaping(node) || IS_ANY_OF(node, "Expand", "Slice", "Split", "Gather")))
        return is_zeros(node_input(node, 0), steps - 1);
    return is_all(value, 0);
}

/* A bit for each input that counts as zeros if it is left out. */
static unsigned zero_by_default(const Node *node) {
    enum { BIAS = 1 << 2, CELL_BIAS = 1 << 3, STATES_AND_PEEPHOLES = 7 << 5 };
    if (IS_ANY_OF(node, "RNN", "GRU", "LSTM"))
        return CELL_BIAS | STATES_AND_PEEPHOLES;
    return IS_ANY_OF(node, "Conv", "ConvTranspose", "Gemm") ? BIAS : 0;
}

static void drop_zero_inputs(Patch *patch, Node *node) {
    enum { MAX_INPUTS = 8, MAX_STEPS = 4 };
    unsigned optional = node->input_count <= MAX_INPUTS ? zero_by_default(node) : 0;
    Value *inputs[MAX_INPUTS];
    bool has_dropped = false;
    for (int i = 0; optional && i < node->input_count; i++) {
        bool drops = optional >> i & 1 && is_zeros(node_input(node, i), MAX_STEPS);
        inputs[i] = drops ? NULL : node_input(node, i);
        has_dropped |= drops;
    }
    if (has_dropped)
        patch_replace_node(
            patch, node,
            build_like(&patch->builder, node, (Values){inputs, node->input_count}, NO_ATTRIBUTES));
}

/* ConvInteger pads with its input's zero point. */
static bool fills_as_node_pads(const Value *fill, const Node *node) {
    const Value *zero_point = node_is(node, "ConvInteger") ? node_input(node, 2) : NULL;
    double own = node_is(node, "MaxPool") ? -INFINITY : 0;
    if (zero_point && !is_uniform(zero_point, &own))
        return false;
    return fill ? is_all(fill, own) : own == 0;
}

/* Why the window's own padding is not the same as this Pad's, or NULL. */
static const char *pad_obstacle(const Node *node, const Node *pad, const Window *window) {
    if (!node_string_is(pad, "mode", "constant"))
        return "the Pad does not fill with a constant";
    if (!fills_as_node_pads(node_input(pad, 2), node))
        return node_is(node, "MaxPool") ? "MaxPool's own padding is minus infinity"
                                        : "the Pad does not fill with 0";
    if (node->output_count > 1 || node_int(node, "ceil_mode"))
        return "the pool's indices or last window depend on its padding";
    for (int axis = 0; axis < window->rank && node_is(node, "AveragePool"); axis++)
        if (!node_int(node, "count_include_pad") &&
            (window->axes[axis].pad_begin.constant || window->axes[axis].pad_end.constant))
            return "the pool does not count its own padding";
    return NULL;
}

static void absorb_pad(Patch *patch, Node *node) {
    bool is_pool = node_is(node, "MaxPool") || node_is(node, "AveragePool");
    const Node *pad = is_pool || IS_ANY_OF(node, "Conv", "ConvInteger")
                          ? made_by(node_input(node, 0), "Pad")
                          : NULL;
    Window window;
    Padding padding;
    if (!pad || is_empty(node_input(pad, 0)) || !node_window(node, &window) ||
        !window_is_constant(&window))
        return;
    if (!pad_amounts(pad, &padding, patch->builder.error)) {
        patch_decline(patch, "the amounts are known only at run time");
        return;
    }
    if (pad_obstacle(node, pad, &window)) {
        patch_decline(patch, "%s", pad_obstacle(node, pad, &window));
        return;
    }
    int64_t pads[2 * MAX_RANK];
    for (int i = 0; i < 2 * (window.rank + 2); i++) {
        int axis = i / 2 - 2;
        Dim amount = i % 2 ? padding.after[i / 2] : padding.before[i / 2];
        if (!dim_is_constant(amount) || amount.constant < 0 || (axis < 0 && amount.constant)) {
            patch_decline(patch, "the Pad does more than add to the spatial axes");
            return;
        }
        if (axis < 0)
            continue;
        const WindowAxis *own = &window.axes[axis];
        int64_t total = amount.constant + (i % 2 ? own->pad_end : own->pad_begin).constant;
        if (is_pool && (total >= own->kernel || own->dilation > 1)) {
            patch_decline(patch, "a window could hold nothing but padding");
            return;
        }
        pads[axis + i % 2 * window.rank] = total;
    }
    Attribute changed[] = {attribute_ints("pads", pads, 2 * window.rank),
                           attribute_string("auto_pad", "NOTSET"),
                           attribute_int("count_include_pad", 1)};
    Values inputs =
        VALUES(node_input(pad, 0), node_input(node, 1), node_input(node, 2), node_input(node, 3));
    patch_replace_node(patch, node,
                       build_like(&patch->builder, node, inputs,
                                  (Attributes){changed, node_is(node, "AveragePool") ? 3 : 2}));
}

const Rule layer_rules[] = {
    {"make-gemm", "Joins a product of matrices and an Add into Gemm", make_gemm, 0, NULL},
    {"plain-gemm-bias", "Folds Gemm's beta into a constant bias", plain_gemm_bias, RULE_ANY_COST,
     NULL},
    {"drop-zero-bias", "Leaves out a bias, or a recurrent layer's first state, of zeros",
     drop_zero_inputs, RULE_ANY_COST, NULL},
    {"absorb-pad", "Makes a Pad the padding of the Conv or pool that reads it", absorb_pad, 0,
     NULL},
    {0},
};
