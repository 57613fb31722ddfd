#include "quantize/samples.h"

#include "base/text.h"
#include "graph/numbers.h"

#include <inttypes.h>
#include <math.h>

static bool size_fits(Dim expected, int64_t size) {
    return dim_is_constant(expected) ? expected.constant == size : size > 0;
}

/* Whether the array's last axes are those of the shape from `first` on. */
static bool ends_like(const Tensor *array, const Shape *shape, int first) {
    for (int axis = first; axis < shape->rank; axis++)
        if (!size_fits(shape->dims[axis], array->dims[axis + array->rank - shape->rank]))
            return false;
    return true;
}

static bool split(SampleSource *source, const Shape *shape) {
    const Tensor *array = source->array;
    source->one = *array;
    source->count = 1;
    if (array->rank == shape->rank + 1) {
        source->count = array->dims[0];
        source->one.rank--;
        for (int axis = 0; axis < shape->rank; axis++)
            source->one.dims[axis] = array->dims[axis + 1];
        return ends_like(array, shape, 0);
    }
    if (array->rank != shape->rank || shape->rank == 0)
        return array->rank == shape->rank;
    int64_t batch = dim_is_constant(shape->dims[0]) ? shape->dims[0].constant : 1;
    source->one.dims[0] = batch;
    source->count = batch ? array->dims[0] / batch : 1;
    return source->count * batch == array->dims[0] && ends_like(array, shape, 1);
}

/* Whether the array would fit with one axis moved. */
static bool fits_moved(const Tensor *array, const Shape *shape, int from, int to) {
    Tensor moved = *array;
    for (int axis = from, step = from < to ? 1 : -1; axis != to; axis += step)
        moved.dims[axis] = array->dims[axis + step];
    moved.dims[to] = array->dims[from];
    return split(&(SampleSource){.array = &moved}, shape);
}

static bool refuse(const Value *input, const Tensor *array, Arena *arena, Error *error) {
    const Shape *shape = &input->type.shape;
    Text expected = {.arena = arena};
    bool has_batch =
        shape->rank > 0 && (!dim_is_constant(shape->dims[0]) || dim_is(shape->dims[0], 1));
    text_format(&expected, "%s[samples", element_name(input->type.element));
    for (int axis = has_batch; axis < shape->rank; axis++)
        text_format(&expected, ",%s", dim_text(shape->dims[axis], arena));
    Type given = array ? type_of_tensor(array, arena) : type_unknown();
    error_set(error, "the calibration data for input %s is %s, but %s] is expected",
              value_label(input, arena), array ? type_text(&given, arena) : "missing",
              string_printable(arena, text_string(&expected)));
    if (!array)
        return false;
    if (array->element != input->type.element)
        error_note(error, "convert it to %s, and scale it as the model's input is scaled",
                   element_name(input->type.element));
    if (shape->rank < 3 || array->rank < shape->rank ||
        split(&(SampleSource){.array = array}, shape))
        return false;
    int channels = array->rank - shape->rank + 1, last = array->rank - 1;
    if (fits_moved(array, shape, last, channels))
        error_note(error, "it seems to have its channels last: numpy.moveaxis(data, -1, %d)",
                   channels);
    else if (fits_moved(array, shape, channels, last))
        error_note(error, "it seems to have its channels first: numpy.moveaxis(data, %d, -1)",
                   channels);
    return false;
}

static bool open_source(SampleSource *source, const Value *input, Arena *arena, Error *error) {
    const Tensor *array = source->array;
    if (!array && input->fallback)
        return true;
    if (!type_is_ranked(&input->type)) {
        error_set(error, "input %s is not a tensor of known rank", value_label(input, arena));
        return error_note(error, "--shape gives a tensor its shape");
    }
    if (!array || array->container != CONTAINER_TENSOR || array->element != input->type.element ||
        !split(source, &input->type.shape))
        return refuse(input, array, arena, error);
    return source->count > 0 || error_set(error, "the calibration data for input %s has no samples",
                                          value_label(input, arena));
}

bool samples_open(Samples *samples, const Graph *graph, const Tensor *const *arrays, Arena *arena,
                  Error *error) {
    *samples = (Samples){graph, ARENA_ARRAY(arena, SampleSource, graph->inputs.count), 1};
    const Value *longest = NULL;
    for (int i = 0; i < graph->inputs.count; i++) {
        samples->sources[i].array = arrays[i];
        if (!open_source(&samples->sources[i], graph->inputs.items[i], arena, error))
            return false;
        if (samples->sources[i].count > samples->count) {
            samples->count = samples->sources[i].count;
            longest = graph->inputs.items[i];
        }
    }
    for (int i = 0; i < graph->inputs.count; i++) {
        const Value *input = graph->inputs.items[i];
        int64_t count = samples->sources[i].count;
        if (arrays[i] && count != samples->count && !(count == 1 && type_is_static(&input->type)))
            return error_set(
                error,
                "the calibration data has %" PRId64 " samples for input %s, but %" PRId64 " for %s",
                samples->count, value_label(longest, arena), count, value_label(input, arena));
    }
    return true;
}

static bool holds_nan(const Tensor *tensor) {
    const float *reals = tensor->data;
    bool found = false;
    for (int64_t i = tensor->element == ELEMENT_FLOAT ? tensor_count(tensor) : 0; i-- > 0;)
        found |= isnan(reals[i]) != 0;
    return found;
}

const Tensor **samples_at(const Samples *samples, int64_t position, Arena *arena, Error *error) {
    const Graph *graph = samples->graph;
    const Tensor **inputs = ARENA_ARRAY(arena, const Tensor *, graph->inputs.count);
    for (int i = 0; i < graph->inputs.count; i++) {
        const SampleSource *source = &samples->sources[i];
        if (!source->array)
            continue;
        Tensor *one =
            tensor_reserve(arena, source->one.element, source->one.dims, source->one.rank);
        int64_t size = tensor_count(one);
        tensor_move(one, 0, source->array, position % source->count * size, size);
        if (holds_nan(one)) {
            error_set(error, "input %s holds NaN", value_label(graph->inputs.items[i], arena));
            return NULL;
        }
        inputs[i] = one;
    }
    return inputs;
}
