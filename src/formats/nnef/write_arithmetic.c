/* The nodes that compute. */
#include "formats/nnef/writer.h"

#include "formats/nnef/data.h"
#include "formats/nnef/names.h"
#include "formats/nnef/operations.h"
#include "ops/window.h"

#include <string.h>

#define REDUCTIONS                                                                                 \
    "ReduceSum|ReduceMean|ReduceMax|ReduceMin|ReduceProd|GlobalAveragePool|GlobalMaxPool"

static const char *logical_text(bool logical) {
    return logical ? "true" : "false";
}

static const char *attribute_text(Writer *writer, const Node *node, const AttributeSpec *spec) {
    if (spec->type == ATTRIBUTE_STRING)
        return phrase(writer, "'%s'", node_string(node, spec->name));
    if (spec->type == ATTRIBUTE_REAL)
        return real_text(writer, node_real(node, spec->name));
    bool is_axis = string_equal(spec->name, "axis");
    return size_text(writer,
                     dim_of(is_axis ? node_axis(node, "axis", node_input_shape(node, 0)->rank)
                                    : node_int(node, spec->name)));
}

/* An operand of an element-wise node. Only scalars broadcast as they do in ONNX. */
static const char *aligned(Writer *writer, const Node *node, int input) {
    const Value *value = node_input(node, input);
    bool is_logic = string_position_among(node->op_type, "And|Or|Not") >= 0;
    if (!is_logic && !node_is(node, "Where"))
        writer_needs_floats(writer, value);
    return operand_of_rank(writer, value, value_rank(value) ? value_rank(node->outputs[0]) : 0);
}

const char *write_plain(Writer *writer, const Node *node) {
    const Operation *operation = operation_of_operator(node->op_type);
    Parameters parameters = operation_parameters(operation, writer->arena, writer->error);
    Text arguments = {.arena = writer->arena};
    int input = 0;
    LIST_EACH (attribute, &node->attributes)
        if (!parameters_have(&parameters, attribute->name) && !node_has_default(node, attribute))
            return writer_fail(writer, "%s has no attribute %s", operation->name, attribute->name);
    LIST_EACH (parameter, &parameters) {
        const AttributeSpec *spec = operator_find_spec(node->op, parameter->name);
        if (spec)
            list_append(&arguments,
                        phrase(writer, "%s = %s", spec->name, attribute_text(writer, node, spec)));
        else if (!node_input(node, input))
            list_append(&arguments, "0");
        else if (node->op->kind == OPERATOR_ELEMENTWISE)
            list_append(&arguments, aligned(writer, node, input++));
        else
            list_append(&arguments, operand(writer, node_input(node, input++)));
    }
    return phrase(writer, "%s(%s)", operation->name, text_string(&arguments));
}

static const char *write_folded(Writer *writer, const Node *node) {
    const char *name = operation_of_operator(node->op_type)->name;
    const char *result = aligned(writer, node, 0);
    for (int i = 1; i < node->input_count; i++) {
        const char *step = phrase(writer, "%s(%s, %s)", name, result, aligned(writer, node, i));
        if (i == node->input_count - 1)
            return step;
        result = emit(writer, "%s", step);
    }
    return phrase(writer, "copy(%s)", result);
}

/* The remainder of a division toward zero, moved to the divisor's side of 0. */
static const char *write_modulo(Writer *writer, const Node *node) {
    const char *x = aligned(writer, node, 0);
    const char *y = aligned(writer, node, 1);
    if (element_is(node_element(node, 0), CLASS_SIGNED))
        x = emit(writer, "add(sub(%s, mul(div(%s, %s), %s)), %s)", x, x, y, y, y);
    return phrase(writer, "sub(%s, mul(div(%s, %s), %s))", x, x, y, y);
}

static const char *write_cast(Writer *writer, const Node *node) {
    const char *input = operand(writer, node_input(node, 0));
    ElementType from = node_element(node, 0);
    ElementType to = node->outputs[0]->type.element;
    if (from == ELEMENT_BOOL && to == ELEMENT_FLOAT && !writer->in_tract)
        return phrase(writer, "select(%s, 1.0, 0.0)", input);
    if (from == ELEMENT_FLOAT && to == ELEMENT_BOOL)
        return phrase(writer, "ne(%s, 0.0)", input);
    return from == to ? phrase(writer, "copy(%s)", input)
                      : phrase(writer, "tract_core_cast(%s, to = '%s')", input,
                               datum_name(to) ? datum_name(to) : "");
}

static const char *reduction_name(const Node *node) {
    static const char *const names[] = {
        "sum_reduce",  "mean_reduce", "max_reduce", "min_reduce", "tract_core_product_reduce",
        "mean_reduce", "max_reduce"};
    if (node_element(node, 0) == ELEMENT_BOOL)
        return node_is(node, "ReduceMax") ? "any_reduce" : "all_reduce";
    return names[string_position_among(node->op_type, REDUCTIONS)];
}

/* NNEF's reductions keep their axes. */
static const char *reduction_text(Writer *writer, const Node *node, const char *name,
                                  unsigned mask) {
    const Value *input = node_input(node, 0);
    if (input->type.element != ELEMENT_BOOL)
        writer_needs_floats(writer, input);
    if (!mask)
        return phrase(writer, "copy(%s)", operand(writer, input));
    if (value_rank(node->outputs[0]) == value_rank(input))
        return phrase(writer, "%s(%s, axes = %s)", name, operand(writer, input),
                      axes_text(writer, mask));
    return phrase(writer, "squeeze(%s, axes = %s)",
                  emit_on_axes(writer, name, operand(writer, input), mask),
                  axes_text(writer, mask));
}

static const char *write_reduction(Writer *writer, const Node *node) {
    int rank = node_input_shape(node, 0)->rank;
    Axes axes = {0};
    if (!operator_find_spec(node->op, "keepdims"))
        axes.mask = axes_between(2, rank);
    else if (node_tensor(node, 1) && tensor_count(node_tensor(node, 1)))
        axes_read(node_tensor(node, 1), rank, &axes, writer->error);
    else if (!node_int(node, "noop_with_empty_axes"))
        axes.mask = axes_between(0, rank);
    return reduction_text(writer, node, reduction_name(node), axes.mask);
}

static const char *write_argument(Writer *writer, const Node *node) {
    const char *name = phrase(writer,
                              node_int(node, "select_last_index") ? "tract_core_arg%s_reduce_last"
                                                                  : "arg%s_reduce",
                              node_is(node, "ArgMax") ? "max" : "min");
    return reduction_text(writer, node, name,
                          1U << node_axis(node, "axis", node_input_shape(node, 0)->rank));
}

static const char *write_softmax(Writer *writer, const Node *node) {
    writer_needs_floats(writer, node_input(node, 0));
    return phrase(writer, "softmax(%s, axes = [%d])", operand(writer, node_input(node, 0)),
                  node_axis(node, "axis", node_input_shape(node, 0)->rank));
}

/* NNEF multiplies only matrices, in tensors of one rank. */
static const char *write_matmul(Writer *writer, const Node *node) {
    const Value *a = node_input(node, 0);
    const Value *b = node_input(node, 1);
    int rank = value_rank(node->outputs[0]) + (value_rank(a) == 1) + (value_rank(b) == 1);
    writer_needs_floats(writer, a);
    const char *left = operand_of_rank(writer, a, rank);
    const char *product = phrase(writer, "matmul(%s, %s%s)", left, operand_of_rank(writer, b, rank),
                                 value_rank(b) == 1 ? ", transposeB = true" : "");
    unsigned added = (unsigned)(value_rank(a) == 1) << (rank - 2) | (unsigned)(value_rank(b) == 1)
                                                                        << (rank - 1);
    return added ? phrase(writer, "squeeze(%s, axes = %s)", emit(writer, "%s", product),
                          axes_text(writer, added))
                 : product;
}

static const char *write_einsum(Writer *writer, const Node *node) {
    Text inputs = {.arena = writer->arena};
    Text equation = {.arena = writer->arena};
    for (int i = 0; i < node->input_count; i++)
        list_append(&inputs, operand(writer, node_input(node, i)));
    for (const char *letter = node_string(node, "equation"); *letter; letter++)
        text_append_bytes(&equation, letter, *letter != ' ');
    return phrase(writer, "tract_core_einsum([%s], expr = '%s', acc = '%s')", text_string(&inputs),
                  text_string(&equation), datum_name(node_element(node, 0)));
}

/* A pool's lists begin with the batch and the channel. Where a symbolic size decides how far the
 * last window passes the end, it may pass by any amount short of a stride. */
static const char *window_text(Writer *writer, const Window *window, bool is_pool) {
    Text lists[4];
    bool is_automatic = false;
    for (int i = 0; i < COUNT_OF(lists); i++) {
        lists[i] = (Text){.arena = writer->arena};
        text_append(&lists[i], !is_pool ? "" : i < 3 ? "1, 1" : "(0, 0), (0, 0)");
    }
    for (const WindowAxis *axis = window->axes; axis < window->axes + window->rank; axis++) {
        int64_t overhang =
            dim_is_constant(axis->overhang) ? axis->overhang.constant : axis->stride - 1;
        /* tract may fail to load a needless stride. */
        bool has_one_place =
            !overhang && dim_is(dim_add(axis->input, dim_add(axis->pad_begin, axis->pad_end)),
                                window_span(axis));
        is_automatic |= !dim_is_constant(axis->pad_begin) || !dim_is_constant(axis->pad_end);
        list_append(&lists[0], size_text(writer, dim_of(axis->kernel)));
        list_append(&lists[1], size_text(writer, dim_of(has_one_place ? 1 : axis->stride)));
        list_append(&lists[2], size_text(writer, dim_of(axis->dilation)));
        list_append(&lists[3], phrase(writer, "(%lld, %lld)", (long long)axis->pad_begin.constant,
                                      (long long)axis->pad_end.constant + overhang));
    }
    return phrase(writer, "%sstride = [%s], dilation = [%s], padding = [%s]",
                  is_pool ? phrase(writer, "size = [%s], ", text_string(&lists[0])) : "",
                  text_string(&lists[1]), text_string(&lists[2]),
                  is_automatic ? "" : text_string(&lists[3]));
}

/* tract moves the stride of a kernel of size 1 up through what makes the input, where nothing else
 * reads that, and not always soundly. So it is taken out of the window and applied first. */
static const char *emit_unstrided(Writer *writer, const Value *value, Window *window) {
    const char *input = operand(writer, value);
    for (int i = 0; i < window->rank && value->producer && value_only_reader(value); i++) {
        WindowAxis *axis = &window->axes[i];
        if (axis->kernel > 1 || axis->stride == 1 || dim_is(axis->input, 1) ||
            !dim_is(axis->pad_begin, 0) || !dim_is(axis->pad_end, 0))
            continue;
        input = emit_strided(writer, input, i + 2, axis->input, axis->stride);
        axis->stride = 1;
    }
    return input;
}

static const char *write_windowed(Writer *writer, const Node *node) {
    Window window;
    if (!node_window(node, &window))
        return writer_fail(writer, "the size of its kernel is not known");
    writer_needs_floats(writer, node_input(node, 0));
    const char *input = operand(writer, node_input(node, 0));
    if (!node_is(node, "Conv")) {
        bool is_average = node_is(node, "AveragePool");
        return phrase(writer, "%s(%s, %s, border = '%s')", is_average ? "avg_pool" : "max_pool",
                      input, window_text(writer, &window, true),
                      is_average && node_int(node, "count_include_pad") ? "constant" : "ignore");
    }
    input = emit_unstrided(writer, node_input(node, 0), &window);
    const char *filter = operand(writer, node_input(node, 1));
    const char *bias =
        node_input(node, 2) ? operand_of_rank(writer, node_input(node, 2), 2) : "0.0";
    return phrase(writer, "conv(%s, %s, %s, %s, groups = %lld)", input, filter, bias,
                  window_text(writer, &window, false), (long long)window.group);
}

static const char *write_resize(Writer *writer, const Node *node) {
    const Value *scales = node_input(node, 2);
    const Shape *shape = &node->outputs[0]->type.shape;
    const char *input = operand(writer, node_input(node, 0));
    const char *modes =
        phrase(writer, "coord_transformer = '%s', interpolator = '%s', nearest_mode = '%s'",
               node_string(node, "coordinate_transformation_mode"), node_string(node, "mode"),
               node_string(node, "nearest_mode"));
    if (scales && !dim_is(shape_count(&scales->type.shape), 0))
        return phrase(writer,
                      "tract_onnx_resize(%s, %s, %s, cubic_coeff_a = %s, exclude_outside = %s)",
                      input, operand(writer, scales), modes,
                      real_text(writer, node_real(node, "cubic_coeff_a")),
                      logical_text(node_int(node, "exclude_outside")));
    return phrase(writer, "tract_core_resize(%s, sizes = %s, %s)", input,
                  sizes_text(writer, shape->dims, shape->rank), modes);
}

static const char *write_grid_sample(Writer *writer, const Node *node) {
    const char *mode = node_string(node, "mode");
    const char *input = operand(writer, node_input(node, 0));
    return phrase(
        writer,
        "tract_core_grid_sample(%s, %s, mode = '%s%s', padding_mode = '%s', align_corners = %s)",
        input, operand(writer, node_input(node, 1)), strchr("lc", *mode) ? "bi" : "", mode,
        node_string(node, "padding_mode"), logical_text(node_int(node, "align_corners")));
}

static bool is_size(const Writer *writer, Value *value) {
    return value->type.element == ELEMENT_INT64 && value_has_contents(value) &&
           size_can_be_written(writer, value_contents(value).items[0]);
}

/* A scalar that is a size stays one, so that tract knows the length of what it counts. */
static const char *count_text(Writer *writer, Value *value) {
    return is_size(writer, value) ? size_text(writer, value_contents(value).items[0])
                                  : emit_on_axes(writer, "squeeze", operand(writer, value),
                                                 axes_between(0, value_rank(value)));
}

static const char *write_range(Writer *writer, const Node *node) {
    Text bounds = {.arena = writer->arena};
    bool are_sizes = true;
    for (int i = 0; i < 3; i++)
        are_sizes &= is_size(writer, node_input(node, i));
    for (int i = 0; i < 3; i++)
        list_append(&bounds, are_sizes ? count_text(writer, node_input(node, i))
                                       : operand(writer, node_input(node, i)));
    const char *range = phrase(writer, "tract_core_range(%s)", text_string(&bounds));
    /* tract miscomputes a causal mask whose positions it can trace to a range; it cannot past abs.
     */
    bool counts_up = are_sizes &&
                     dim_at_most(dim_of(0), value_contents(node_input(node, 0)).items[0]) &&
                     dim_at_most(dim_of(1), value_contents(node_input(node, 2)).items[0]);
    return counts_up ? phrase(writer, "abs(%s)", emit(writer, "%s", range)) : range;
}

static const char *write_top(Writer *writer, const Node *node) {
    if (node->output_count < 2) {
        error_set(writer->error, "TopK must list both of its outputs");
        return NULL;
    }
    const char *input = operand(writer, node_input(node, 0));
    define(writer, (Values){node->outputs, 2},
           phrase(writer, "tract_core_topk(%s, %s, axis = %d, largest = %s)", input,
                  count_text(writer, node_input(node, 1)),
                  node_axis(node, "axis", node_input_shape(node, 0)->rank),
                  logical_text(node_int(node, "largest"))));
    return NULL;
}

/* tract's scatter_nd takes no negative index. */
static const char *write_scatter(Writer *writer, const Node *node) {
    const Shape *shape = node_input_shape(node, 1);
    const char *type = datum_name(node_element(node, 1));
    const char *data = operand(writer, node_input(node, 0));
    const char *indices = operand(writer, node_input(node, 1));
    Dim depth = shape->dims[shape->rank - 1];
    if (!dim_is_constant(depth))
        return writer_fail(writer, "the number of indexed axes must be constant");
    const char *sizes =
        emit(writer, "tract_core_cast(%s, to = '%s')",
             sizes_text(writer, node_input_shape(node, 0)->dims, (int)depth.constant), type);
    sizes = emit_on_axes(writer, "unsqueeze", sizes, axes_between(0, shape->rank - 1));
    indices = emit(writer, "select(lt(%s, tract_core_cast(0, to = '%s')), add(%s, %s), %s)",
                   indices, type, indices, sizes, indices);
    return phrase(writer, "tract_core_scatter_nd(%s, %s, %s, reduction = '%s')", data, indices,
                  operand(writer, node_input(node, 2)), node_string(node, "reduction"));
}

static const char *write_nonzero(Writer *writer, const Node *node) {
    return phrase(writer, "tract_onnx_non_zero(%s, count_symbol = '%s')",
                  operand(writer, node_input(node, 0)),
                  identifier_create(&writer->identifiers, "count"));
}

const NodeWriter arithmetic_writers[] = {
    {"Min|Max", write_folded},
    {"Mod", write_modulo},
    {"Cast|CastLike", write_cast},
    {REDUCTIONS, write_reduction},
    {"ArgMax|ArgMin", write_argument},
    {"Softmax", write_softmax},
    {"MatMul", write_matmul},
    {"Einsum", write_einsum},
    {"Conv|MaxPool|AveragePool", write_windowed},
    {"Resize", write_resize},
    {"GridSample", write_grid_sample},
    {"Range", write_range},
    {"TopK", write_top},
    {"ScatterND", write_scatter},
    {"NonZero", write_nonzero},
    {"Scan", write_scan},
    {0},
};
