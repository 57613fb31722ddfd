#include "optimize/opset.h"

#include "base/text.h"
#include "graph/inference.h"
#include "graph/spelling.h"
#include "ops/arithmetic_parts.h"
#include "ops/slicing.h"
#include "optimize/decompose.h"

/* Whether a Split says how to cut in a way that only opsets on the other side of 18 take. */
static bool cuts_differently(const Node *node, int opset) {
    return node_is(node, "Split") && !node_input(node, 1) &&
           (opset >= 18) != (node_attribute(node, "num_outputs") != NULL);
}

static bool opset_accepts(const Target *target, const Node *node, Error *why) {
    int opset = *(const int *)target->user;
    if (node->function)
        return error_set(why, "its function is defined in another opset");
    if (*node->domain)
        return true;
    if (!node->op)
        return error_set(why, "the operator is unknown");
    if (cuts_differently(node, opset))
        return error_set(why, "the sizes of its parts are not known");
    return node_fits_opset(node, opset, why);
}

/* The older Softmax and its like agree with the newer ones on the last axis. */
static Value *build_on_last_axis(Builder *builder, const Node *node, const Operator *older) {
    Value *x = node_input(node, 0);
    int last = value_rank(x) - 1;
    int axis = node_axis(node, "axis", last + 1);
    int64_t swap[MAX_RANK];
    for (int i = 0; i <= last; i++)
        swap[i] = i == axis ? last : i == last ? axis : i;
    Node pattern = *node;
    pattern.op = older;
    Value *y = build_like(builder, &pattern, VALUES(build_transpose(builder, x, swap, last + 1)),
                          ATTRIBUTES(attribute_int("axis", last)))[0];
    return build_transpose(builder, y, swap, last + 1);
}

static bool respell_split(Builder *builder, const Node *node, int opset, Value **outputs) {
    int axis = node_axis(node, "axis", node_input_shape(node, 0)->rank);
    int64_t *sizes = ARENA_ARRAY(builder_arena(builder), int64_t, node->output_count);
    for (int i = 0; i < node->output_count && opset < 18; i++) {
        if (!dim_is_constant(node->outputs[i]->type.shape.dims[axis]))
            return false;
        sizes[i] = node->outputs[i]->type.shape.dims[axis].constant;
    }
    Value *listed = opset < 18 ? build_integers(builder, sizes, node->output_count) : NULL;
    Attribute attributes[] = {attribute_int("axis", axis),
                              attribute_int("num_outputs", node->output_count)};
    Value **parts = build_outputs(builder, "Split", VALUES(node_input(node, 0), listed),
                                  (Attributes){attributes, listed ? 1 : 2}, node->output_count);
    for (int i = 0; i < node->output_count; i++)
        outputs[i] = parts[i];
    return true;
}

/* A Pad with amounts for every axis. */
static Value *build_full_pad(Builder *builder, const Node *node) {
    Padding padding;
    if (!node_input(node, 3) || !node_tensor(node, 1) ||
        !pad_amounts(node, &padding, builder->error))
        return NULL;
    int rank = node_input_shape(node, 0)->rank;
    int64_t pads[2 * MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        pads[axis] = padding.before[axis].constant;
        pads[rank + axis] = padding.after[axis].constant;
    }
    Values inputs =
        VALUES(node_input(node, 0), build_integers(builder, pads, 2 * rank), node_input(node, 2));
    return build_like(builder, node, inputs, NO_ATTRIBUTES)[0];
}

/* Without allowzero a 0 copies, which differs only where the target holds a literal one. */
static Value *build_copying_reshape(Builder *builder, const Node *node) {
    Contents target = value_contents(node_input(node, 1));
    for (int i = 0; i < target.count; i++)
        if (dim_is(target.items[i], 0) || dim_lowest(target.items[i]) < -MAX_ELEMENTS)
            return NULL;
    return target.count < 0
               ? NULL
               : build(builder, "Reshape", VALUES(node_input(node, 0), node_input(node, 1)));
}

bool build_for_opset(Builder *builder, const Node *node, Value **outputs) {
    int opset = opsets_version(&builder->graph->model->opsets, "");
    if (node->function || !node_inputs_are_ranked(node))
        return false;
    const Operator *older =
        vocabulary_find(builder->graph->model->vocabulary, "", node->op_type, opset);
    if (cuts_differently(node, opset))
        return respell_split(builder, node, opset, outputs);
    if (older != node->op &&
        (node_is(node, "Softmax") || node_is(node, "LogSoftmax") || node_is(node, "Hardmax")))
        outputs[0] = build_on_last_axis(builder, node, older);
    else if (node_is(node, "Shape"))
        outputs[0] = build_slice(builder, build(builder, "Shape", VALUES(node_input(node, 0))), 0,
                                 node_int(node, "start"),
                                 node_attribute(node, "end") ? node_int(node, "end") : MAX_RANK);
    else if (node_is(node, "CastLike"))
        outputs[0] = build_cast(builder, node_input(node, 0), node_element(node, 1));
    else if (node_is(node, "Pad"))
        outputs[0] = build_full_pad(builder, node);
    else if (node_is(node, "Reshape"))
        outputs[0] = build_copying_reshape(builder, node);
    return outputs[0];
}

static bool opset_respell(const Target *target, Builder *builder, const Node *node,
                          Value **outputs) {
    (void)target;
    return build_for_opset(builder, node, outputs);
}

bool model_convert_opset(Model *model, int opset, Error *error) {
    if (opset == opsets_version(&model->opsets, ""))
        return true;
    LIST_EACH (function, &model->functions) {
        LIST_EACH (import, &(*function)->opsets) {
            if (!opsets_version(&model->opsets, import->domain))
                model_set_opset(model, import->domain, import->version);
        }
    }
    model_set_opset(model, "", opset);
    Target target = {opset_accepts, opset_respell, string_format(model->arena, "opset %d", opset),
                     &opset, NULL};
    return model_decompose(model, &target, error);
}
