/* Resize, and its forerunners Upsample and Resize-10. */
#include "ops/resize.h"

#include "base/text.h"
#include "graph/builder.h"
#include "ops/evaluation_parts.h"
#include "ops/index_parts.h"

enum { ROI = 1, SCALES = 2, SIZES = 3 };

/* The forerunners take only scales, as input 1. */
static bool is_legacy(const Node *node) {
    return node->op->until != 0;
}

static bool transforms(const Node *node, const char *mode) {
    return string_equal(
        is_legacy(node) ? "asymmetric" : node_string(node, "coordinate_transformation_mode"), mode);
}

static int scales_input(const Node *node) {
    return is_legacy(node) ? 1 : SCALES;
}

/* An empty tensor stands for an omitted input. */
static bool is_given(const Node *node, int input) {
    return node_input(node, input) && !dim_is(shape_count(node_input_shape(node, input)), 0);
}

static bool keeps_aspect(const Node *node) {
    return is_given(node, SIZES) && !node_string_is(node, "keep_aspect_ratio_policy", "stretch");
}

/* The one scale that keeps the aspect ratio; 0 if it is not known. */
static float common_scale(const Node *node, const Axes *axes) {
    const Tensor *sizes = node_tensor(node, SIZES);
    bool shrinks = node_string_is(node, "keep_aspect_ratio_policy", "not_larger");
    float common = shrinks ? INFINITY : 0;
    for (int i = 0; i < axes->count; i++) {
        Dim size = input_dim(node, 0, axes->items[i]);
        if (!sizes || !dim_is_constant(size))
            return 0;
        float scale = size.constant ? (float)tensor_integer(sizes, i) / (float)size.constant : 1;
        common = shrinks ? fminf(common, scale) : fmaxf(common, scale);
    }
    return common;
}

/* Single precision decides sizes and ties, as in the runtimes that models are made for. */
static Dim scaled_size(Inference *inference, Dim size, float scale, float rounding) {
    if (dim_is_constant(size))
        return dim_of((int64_t)fminf((float)size.constant * scale + rounding, 0x1p62F));
    enum { EXACT = 256 };
    if (scale > EXACT * EXACT || scale * EXACT != floorf(scale * EXACT))
        return dim_fresh_size(inference->symbols);
    return dim_floor_divide(dim_scale(size, (int64_t)(scale * EXACT)), dim_of(EXACT));
}

static bool infer_resized(Inference *inference, const Node *node, const Axes *axes, int entry,
                          Dim *size) {
    Dim before = *size;
    const Tensor *scales = node_tensor(node, scales_input(node));
    if (is_given(node, SIZES)) {
        Contents sizes = value_contents(node_input(node, SIZES));
        if (sizes.count >= 0 && dim_highest(sizes.items[entry]) < 0)
            return infer_fail(inference, "entry %d of sizes is negative", entry);
        if (sizes.count < 0 || (keeps_aspect(node) && !node_tensor(node, SIZES)))
            *size = dim_fresh_size(inference->symbols);
        else if (!keeps_aspect(node))
            *size = infer_size(inference, sizes.items[entry]);
        else if (common_scale(node, axes) > 0)
            *size = scaled_size(inference, before, common_scale(node, axes), 0.5F);
        else
            *size = shape_is_constant(node_input_shape(node, 0))
                        ? dim_of(0)
                        : dim_fresh_size(inference->symbols);
    } else if (scales) {
        float scale = (float)tensor_real(scales, entry);
        if (!(scale > 0) || isinf(scale))
            return infer_fail(inference, "a scale must be positive and finite, not %g", scale);
        *size = scaled_size(inference, before, scale, 0);
    } else {
        *size = dim_fresh_size(inference->symbols);
    }
    return !dim_is(before, 0) || dim_lowest(*size) <= 0 ||
           infer_fail(inference, "cannot resize an empty axis to one that is not");
}

static bool resize_infer(Inference *inference, const Node *node) {
    Axes axes;
    if (!axes_from_attribute(node, node_input_shape(node, 0)->rank, &axes, inference->error))
        return false;
    int given = is_given(node, SIZES) ? SIZES : scales_input(node);
    if (!is_given(node, given))
        return infer_fail(inference, "needs either scales or sizes");
    if (given == SIZES && node_tensor(node, SCALES) && is_given(node, SCALES))
        return infer_fail(inference, "takes scales or sizes, not both");
    if (!infer_count(inference, given, dim_of(axes.count)))
        return false;
    if (transforms(node, "tf_crop_and_resize") && is_given(node, ROI) &&
        !infer_count(inference, ROI, dim_of(2 * (int64_t)axes.count)))
        return false;
    if (!node_string_is(node, "mode", "nearest") &&
        !element_is(node_element(node, 0), CLASS_NUMBER))
        return infer_fail(inference, "cannot interpolate %s", element_name(node_element(node, 0)));
    Shape shape = *node_input_shape(node, 0);
    for (int i = 0; i < axes.count; i++)
        if (!infer_resized(inference, node, &axes, i, &shape.dims[axes.items[i]]))
            return false;
    return infer_output(inference, 0, node_element(node, 0), &shape);
}

/* What places the output positions of one axis on the input. */
typedef struct Stretch {
    Dim before, after;
    float scale;      /* 0 if it is not known */
    float start, end; /* of the region of interest, as fractions */
    bool crops;
} Stretch;

static Stretch read_stretch(const Node *node, int axis) {
    Stretch stretch = {
        input_dim(node, 0, axis), node->outputs[0]->type.shape.dims[axis], 1, 0, 1, false};
    Axes axes;
    axes_from_attribute(node, node_input_shape(node, 0)->rank, &axes, NULL);
    int entry = 0;
    while (entry < axes.count && axes.items[entry] != axis)
        entry++;
    if (entry == axes.count)
        return stretch;
    const Tensor *scales = node_tensor(node, scales_input(node));
    if (keeps_aspect(node))
        stretch.scale = common_scale(node, &axes);
    else if (!is_given(node, SIZES))
        stretch.scale = scales ? (float)tensor_real(scales, entry) : 0;
    else if (dim_is_constant(stretch.before) && dim_is_constant(stretch.after))
        stretch.scale = stretch.before.constant
                            ? (float)stretch.after.constant / (float)stretch.before.constant
                            : 1;
    else
        stretch.scale = dim_equal(stretch.before, stretch.after) ? 1 : 0;
    if (transforms(node, "tf_crop_and_resize") && is_given(node, ROI)) {
        const Tensor *roi = node_tensor(node, ROI);
        if (!roi)
            return (Stretch){stretch.before, stretch.after, 0, 0, 1, true};
        stretch.start = (float)tensor_real(roi, entry);
        stretch.end = (float)tensor_real(roi, axes.count + entry);
        stretch.crops = stretch.start != 0 || stretch.end != 1;
    }
    return stretch;
}

static bool is_identity(const Stretch *stretch) {
    return stretch->scale == 1 && !stretch->crops;
}

static float source_coordinate(const Node *node, const Stretch *stretch, int64_t position) {
    float x = (float)position, scale = stretch->scale;
    float before = (float)stretch->before.constant, after = (float)stretch->after.constant;
    float centred = (x + 0.5F) / scale - 0.5F;
    if (transforms(node, "asymmetric"))
        return x / scale;
    if (transforms(node, "half_pixel"))
        return centred;
    if (transforms(node, "pytorch_half_pixel"))
        return after > 1 ? centred : 0;
    if (transforms(node, "align_corners"))
        return after > 1 ? x * (before - 1) / (after - 1) : 0;
    if (transforms(node, "half_pixel_symmetric"))
        return before / 2 * (1 - after / (scale * before)) + centred;
    if (transforms(node, "tf_half_pixel_for_nn"))
        return (x + 0.5F) / scale;
    float span = stretch->end - stretch->start;
    return after > 1 ? stretch->start * (before - 1) + x * span * (before - 1) / (after - 1)
                     : (stretch->start + stretch->end) * (before - 1) / 2;
}

static const char *nearest_mode(const Node *node, float scale) {
    return !is_legacy(node) ? node_string(node, "nearest_mode") : scale < 1 ? "ceil" : "floor";
}

static double round_nearest(const char *mode, double x) {
    return string_equal(mode, "floor")               ? floor(x)
           : string_equal(mode, "ceil")              ? ceil(x)
           : string_equal(mode, "round_prefer_ceil") ? floor(x + 0.5)
                                                     : ceil(x - 0.5);
}

double cubic_weight(double distance, double a) {
    if (distance <= 1)
        return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
    return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

/* An interpolation kernel, widened by 1 / `squeeze` against aliasing. */
typedef struct Kernel {
    bool is_cubic, excludes_outside;
    double a, squeeze;
} Kernel;

static void fill_taps(const Kernel *kernel, double x, int64_t position, ResizeAxis *axis) {
    int64_t *sources = axis->sources + position * axis->taps;
    double *weights = axis->weights + position * axis->taps, total = 0;
    int64_t first = (int64_t)floor(x) + 1 - axis->taps / 2, heaviest = 0;
    for (int64_t tap = 0; tap < axis->taps; tap++) {
        double distance = fabs((double)(first + tap) - x) * kernel->squeeze;
        sources[tap] = integer_clamp(first + tap, 0, axis->input_size - 1);
        if (!kernel->excludes_outside || sources[tap] == first + tap)
            weights[tap] =
                kernel->is_cubic ? cubic_weight(distance, kernel->a) : fmax(1 - distance, 0);
        total += weights[tap];
        heaviest = weights[tap] > weights[heaviest] ? tap : heaviest;
    }
    for (int64_t tap = 0; tap < axis->taps; tap++) {
        weights[tap] = total != 0 ? weights[tap] / total : 0;
        if (weights[tap] == 0) /* so that nothing depends on an element that it does not use */
            sources[tap] = sources[heaviest];
    }
}

bool resize_axis(const Node *node, int axis, ResizeAxis *result, Arena *arena) {
    Stretch stretch = read_stretch(node, axis);
    if (!dim_is_constant(stretch.before) || !dim_is_constant(stretch.after) ||
        (stretch.scale == 0 && stretch.after.constant))
        return false;
    int64_t size = stretch.before.constant, count = stretch.after.constant;
    *result = (ResizeAxis){size, count, is_identity(&stretch), .taps = 1};
    if (result->is_identity || !count)
        return true;
    Kernel kernel = {.is_cubic = node_string_is(node, "mode", "cubic"), .squeeze = 1};
    if (!is_legacy(node)) {
        kernel.excludes_outside = node_int(node, "exclude_outside");
        kernel.a = node_real(node, "cubic_coeff_a");
        kernel.squeeze = node_int(node, "antialias") ? fminf(stretch.scale, 1) : 1;
    }
    bool is_nearest = node_string_is(node, "mode", "nearest");
    if (!is_nearest)
        result->taps = 2 * (int64_t)ceil((1 + kernel.is_cubic) / kernel.squeeze);
    result->sources = ARENA_ARRAY(arena, int64_t, integer_multiply(count, result->taps));
    result->weights = ARENA_ARRAY(arena, double, integer_multiply(count, result->taps));
    result->outside = stretch.crops ? ARENA_ARRAY(arena, bool, count) : NULL;
    for (int64_t position = 0; position < count; position++) {
        double x = source_coordinate(node, &stretch, position);
        if (stretch.crops && !(x >= 0 && x <= (double)(size - 1))) {
            result->outside[position] = true;
        } else if (is_nearest) {
            double nearest = round_nearest(nearest_mode(node, stretch.scale), x);
            result->sources[position] = integer_clamp((int64_t)nearest, 0, size - 1);
            result->weights[position] = 1;
        } else {
            fill_taps(&kernel, x, position, result);
        }
    }
    return true;
}

bool resize_short_axis(const Node *node, int axis, ResizeAxis *result, Arena *arena) {
    enum { LONGEST = 1 << 20 };
    Stretch stretch = read_stretch(node, axis);
    return (is_identity(&stretch) ||
            dim_highest(dim_max(stretch.before, stretch.after)) <= LONGEST) &&
           resize_axis(node, axis, result, arena);
}

/* Whether each input position is simply repeated a whole number of times. */
static bool repeats(const Node *node, const Stretch *stretch) {
    if (!node_string_is(node, "mode", "nearest") || stretch->scale < 1 ||
        stretch->scale != floorf(stretch->scale))
        return false;
    const char *mode = nearest_mode(node, stretch->scale);
    if (string_equal(mode, "floor"))
        return transforms(node, "asymmetric");
    return !string_equal(mode, "ceil") &&
           (transforms(node, "half_pixel") || transforms(node, "pytorch_half_pixel"));
}

static void index_axis(const Node *node, int axis, IndexMap *map, Access *access) {
    Stretch stretch = read_stretch(node, axis);
    Dim position = index_map_variable(map, axis);
    ResizeAxis tables;
    if (is_identity(&stretch) || repeats(node, &stretch)) {
        access->index[axis] = dim_floor_divide(position, dim_of((int64_t)stretch.scale));
        return;
    }
    if (dim_is(stretch.after, 0) || !resize_short_axis(node, axis, &tables, map->arena)) {
        access->index[axis] = index_map_add_loop(map, LOOP_WHOLE, stretch.before);
        return;
    }
    int64_t count = tables.output_size * tables.taps;
    if (tables.taps > 1)
        position = dim_add(dim_scale(position, tables.taps),
                           index_map_add_loop(map, LOOP_WHOLE, dim_of(tables.taps)));
    for (int64_t i = 0; tables.outside && i < count; i++)
        if (tables.outside[i / tables.taps])
            tables.sources[i] = -1;
    access->index[axis] = dim_table(tables.sources, count, position);
    access_require(map, access, access->index[axis], stretch.before);
}

static bool resize_index(const Node *node, int output, IndexMap *map) {
    (void)output;
    Access *access = index_map_add_access(map, 0, node_input_shape(node, 0));
    for (int axis = 0; axis < map->rank; axis++)
        index_axis(node, axis, map, access);
    /* A crop that is not constant is data, which every element needs. */
    if (transforms(node, "tf_crop_and_resize") && is_given(node, ROI) && !node_tensor(node, ROI))
        index_across(map, node, ROI, ~0U, LOOP_WHOLE);
    return true;
}

static void interpolate(const ResizeAxis *axis, Slices slices, const double *x, double *y) {
    for (int64_t outer = 0; outer < slices.outer; outer++, x += axis->input_size * slices.inner)
        for (int64_t position = 0; position < axis->output_size; position++, y += slices.inner)
            for (int64_t i = position * axis->taps; i < (position + 1) * axis->taps; i++) {
                const double *row = x + axis->sources[i] * slices.inner;
                for (int64_t inner = 0; inner < slices.inner; inner++)
                    y[inner] += axis->weights[i] * row[inner];
            }
}

/* Copies keep any element type; sums are made of doubles. */
static Tensor *resize_along(const Tensor *x, int number, const ResizeAxis *axis, Arena *arena) {
    Tensor shape = *x;
    shape.dims[number] = axis->output_size;
    Tensor *y = tensor_create(arena, x->element, shape.dims, shape.rank);
    Slices slices = slices_along(x, number);
    if (axis->taps > 1)
        interpolate(axis, slices, x->data, y->data);
    else
        for (int64_t position = 0; position < axis->output_size; position++)
            slices_move(slices, y, position, x, axis->sources[position], 1);
    return y;
}

static void extrapolate(Tensor *y, int number, const ResizeAxis *axis, double value) {
    int64_t inner = slices_along(y, number).inner, count = tensor_count(y);
    for (int64_t i = 0; i < count; i++)
        if (axis->outside[i / inner % axis->output_size])
            tensor_set_real(y, i, value);
}

/* Rounds half to even and clamps to an integer type's range; NaN becomes 0. */
static double round_saturating(double real, ElementType element) {
    bool is_signed = element_is(element, CLASS_SIGNED);
    double limit = ldexp(1, element_bits(element) - is_signed);
    return isnan(real) ? 0 : fmin(fmax(nearbyint(real), is_signed ? -limit : 0), limit - 1);
}

static bool resize_evaluate(Evaluation *evaluation, const Node *node) {
    const Tensor *x = node_tensor(node, 0);
    Tensor *y = evaluation->outputs[0];
    int64_t count = tensor_count(y);
    if (!count)
        return true;
    bool is_nearest = node_string_is(node, "mode", "nearest");
    if (!is_nearest)
        x = tensor_convert(evaluation->scratch, x, ELEMENT_DOUBLE);
    ResizeAxis axes[MAX_RANK];
    for (int axis = y->rank - 1; axis >= 0; axis--) {
        resize_axis(node, axis, &axes[axis], evaluation->scratch);
        if (!axes[axis].is_identity)
            x = resize_along(x, axis, &axes[axis], evaluation->scratch);
    }
    if (is_nearest) {
        tensor_move(y, 0, x, 0, count);
    } else {
        double *reals = x->data;
        for (int64_t i = 0; element_is(y->element, CLASS_INTEGER) && i < count; i++)
            reals[i] = round_saturating(reals[i], y->element);
        tensor_store_reals(y, 0, count, reals);
    }
    for (int axis = 0; axis < y->rank; axis++)
        if (axes[axis].outside && element_is(y->element, CLASS_NUMBER | CLASS_BOOL))
            extrapolate(y, axis, &axes[axis], node_real(node, "extrapolation_value"));
    return true;
}

static int resize_oldest_opset(const Node *node) {
    if (transforms(node, "half_pixel_symmetric"))
        return 19;
    return node_input(node, ROI) && node_input(node, SCALES) ? 0 : 13;
}

static Value *build_asymmetric(Builder *builder, Value *x, Value *scales, const char *mode,
                               const char *rounding) {
    Tensor *roi = tensor_create(builder_arena(builder), ELEMENT_FLOAT, INTEGERS(0));
    return build_with(builder, "Resize", VALUES(x, build_constant(builder, roi), scales),
                      ATTRIBUTES(attribute_string("mode", mode),
                                 attribute_string("coordinate_transformation_mode", "asymmetric"),
                                 attribute_string("nearest_mode", rounding)));
}

/* The nearest position was rounded down on axes that grow, and up on those that shrink. */
static void legacy_expand(Builder *builder, const Node *node, Value **outputs) {
    Value *x = node_input(node, 0), *scales = node_input(node, 1);
    const Tensor *known = node_tensor(node, 1);
    bool may_shrink = !known && string_equal(node->op->name, "Resize");
    for (int64_t i = 0; known && i < tensor_count(known); i++)
        may_shrink |= tensor_real(known, i) < 1;
    bool is_nearest = node_string_is(node, "mode", "nearest");
    if (may_shrink && is_nearest) {
        Value *one = build_scalar(builder, ELEMENT_FLOAT, 1);
        x = build_asymmetric(builder, x, build(builder, "Min", VALUES(scales, one)), "nearest",
                             "ceil");
        scales = build(builder, "Max", VALUES(scales, one));
    }
    outputs[0] = build_asymmetric(builder, x, scales, is_nearest ? "nearest" : "linear", "floor");
}

#define RESIZE_HOOKS                                                                               \
    .classes = CLASS_ANY, .infer = resize_infer, .index = resize_index, .evaluate = resize_evaluate

const Operator resize_operators[] = {
    {.name = "Resize",
     .since = 11,
     .inputs = "Trri",
     .attributes = SPECS(
         {"antialias", .type = ATTRIBUTE_INT, .since = 18},
         {"axes", .type = ATTRIBUTE_INTS, .since = 18},
         {"coordinate_transformation_mode", .type = ATTRIBUTE_STRING, .string = "half_pixel",
          .choices = "half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|"
                     "asymmetric|tf_half_pixel_for_nn|tf_crop_and_resize"},
         {"cubic_coeff_a", .type = ATTRIBUTE_REAL, .number = -0.75},
         {"exclude_outside", .type = ATTRIBUTE_INT},
         {"extrapolation_value", .type = ATTRIBUTE_REAL},
         {"keep_aspect_ratio_policy", .type = ATTRIBUTE_STRING, .string = "stretch",
          .choices = "stretch|not_larger|not_smaller", .since = 18},
         {"mode", .type = ATTRIBUTE_STRING, .string = "nearest", .choices = "nearest|linear|cubic"},
         {"nearest_mode", .type = ATTRIBUTE_STRING, .string = "round_prefer_floor",
          .choices = "round_prefer_floor|round_prefer_ceil|floor|ceil"}),
     .oldest_opset = resize_oldest_opset,
     RESIZE_HOOKS},
    {.name = "Resize",
     .since = 10,
     .until = 11,
     .inputs = "TR",
     .attributes = SPECS(
         {"mode", .type = ATTRIBUTE_STRING, .string = "nearest", .choices = "nearest|linear"}),
     .expand = legacy_expand,
     RESIZE_HOOKS},
    {.name = "Upsample",
     .since = 7,
     .until = 10,
     .inputs = "TR",
     .attributes = SPECS({"mode", .type = ATTRIBUTE_STRING, .string = "nearest",
                          .choices = "nearest|linear|bilinear"},
                         {"scales", .type = ATTRIBUTE_REALS, .input = 1, .until = 9}),
     .expand = legacy_expand,
     RESIZE_HOOKS},
    {0},
};
