#include "api/onnx2tf_integers.h"

#include "api/inputs.h"
#include "api/quantization.h"
#include "api/words.h"
#include "graph/interface.h"
#include "graph/numbers.h"

/* A mean or deviation: one number, or one for each position along an axis. */
typedef struct Statistic {
    LIST(double) numbers;
    int axes_after;
} Statistic;

typedef struct DataSource {
    const char *name, *path;
    Statistic mean, deviation; /* empty if they are not given */
} DataSource;

typedef LIST(DataSource) DataSources;

/* Takes a number in any depth of lists, of which one may be longer than 1. */
static bool gather(const json_t *json, int depth, int *axis, Statistic *statistic, Arena *arena) {
    if (json_is_number(json)) {
        LIST_PUSH(arena, &statistic->numbers, json_number_value(json));
        statistic->axes_after = *axis < 0 ? 0 : depth - *axis - 1;
        return true;
    }
    size_t count = json_array_size(json);
    if (count == 0 || (count > 1 && *axis >= 0))
        return false;
    *axis = count > 1 ? depth : *axis;
    for (size_t i = 0; i < count; i++)
        if (!gather(json_array_get(json, i), depth + 1, axis, statistic, arena))
            return false;
    return true;
}

static bool read_statistic(const char *text, Statistic *statistic, Arena *arena) {
    json_t *json = text ? json_loads(text, JSON_DECODE_ANY, NULL) : NULL;
    bool done = json && gather(json, 0, &(int){-1}, statistic, arena);
    json_decref(json);
    return done;
}

/* Each -cind gave NAME FILE [MEAN STD], and their words run on. */
static bool read_sources(Job *job, const Graph *graph, gimbal_list words, DataSources *sources) {
    InputIndex inputs = input_index_create(graph, job->arena);
    while (words && *words) {
        DataSource source = {words[0], .path = words[1]};
        if (input_index_find(&inputs, source.name) < 0)
            return graph_refuse_input(graph, source.name, job->arena, job->error);
        bool has_statistics = source.path && words[2] && input_index_find(&inputs, words[2]) < 0;
        if (!source.path ||
            (has_statistics && !(read_statistic(words[2], &source.mean, job->arena) &&
                                 read_statistic(words[3], &source.deviation, job->arena))))
            return job_misuse(job, "-cind takes NAME FILE [MEAN STD], with a number or a list such "
                                   "as \"[[[[0.485,0.456,0.406]]]]\" for each of the last two");
        LIST_PUSH(job->arena, sources, source);
        words += has_statistics ? 4 : 2;
    }
    return true;
}

/* How many elements in a row share one of its numbers; 0 if it does not fit the array. */
static int64_t stride_of(const Statistic *statistic, const Tensor *array) {
    int axis = array->rank - 1 - statistic->axes_after;
    if (statistic->numbers.count == 1)
        return 1;
    return axis >= 0 && array->dims[axis] == statistic->numbers.count
               ? tensor_product(array, axis + 1, array->rank)
               : 0;
}

/* (x - mean) / deviation, or NULL. */
static const Tensor *normalize(Job *job, const DataSource *source, const Tensor *array) {
    const Statistic *mean = &source->mean, *deviation = &source->deviation;
    int64_t mean_stride = stride_of(mean, array), deviation_stride = stride_of(deviation, array);
    if (!mean_stride || !deviation_stride || !element_is(array->element, CLASS_NUMBER)) {
        Type type = type_of_tensor(array, job->arena);
        error_set(job->error, "%s: the mean and deviation of -cind do not fit its %s",
                  string_printable(job->arena, source->path), type_text(&type, job->arena));
        return NULL;
    }
    Tensor *result = tensor_convert(job->arena, array, ELEMENT_FLOAT);
    float *reals = result->data;
    for (int64_t i = 0, count = tensor_count(result); i < count; i++)
        reals[i] =
            (float)((reals[i] - mean->numbers.items[i / mean_stride % mean->numbers.count]) /
                    deviation->numbers.items[i / deviation_stride % deviation->numbers.count]);
    return result;
}

static gimbal_list files_of(Job *job, const DataSources *sources) {
    Words files = {0};
    LIST_EACH (source, sources)
        LIST_PUSH(job->arena, &files,
                  string_format(job->arena, "%s=%s", source->name, source->path));
    return words_close(files, job->arena);
}

static const Tensor **read_arrays(Job *job, const Model *model, const DataSources *sources) {
    job->options.input = files_of(job, sources);
    const Tensor **arrays = job_inputs(job, model);
    for (int i = 0; arrays && i < model->graph->inputs.count; i++)
        LIST_EACH (source, sources)
            if (source->mean.numbers.count &&
                string_equal(source->name, model->graph->inputs.items[i]->name) &&
                !(arrays[i] = normalize(job, source, arrays[i])))
                return NULL;
    return arrays;
}

static const char *value_or(const Onnx2tfLine *line, Onnx2tfFlag flag, const char *otherwise) {
    return line->values[flag] ? *line->values[flag] : otherwise;
}

static bool write_one(Job *job, const Model *model, gimbal_quantize_job arguments, const char *stem,
                      const Tensor *const *arrays) {
    gimbal_options options = job->options;
    arguments.output = string_format(job->arena, "%s_%s.tflite", stem, arguments.output);
    text_append(&job->report.text, "\n");
    bool done = job_quantize(job, model, &arguments, arrays);
    job->options = options;
    job->stand_in = NULL;
    return done;
}

static bool write_calibrated(Job *job, const Model *model, const Onnx2tfLine *line,
                             const DataSources *sources, bool per_tensor, const char *stem) {
    if (!sources->count)
        return job_misuse(job, "-oiqt needs samples: -cind NAME FILE [MEAN STD] for each input");
    const gimbal_quantize_job files[] = {
        {.output = "full_integer_quant",
         .input_type = value_or(line, ONNX2TF_INPUT_TYPE, "int8"),
         .output_type = value_or(line, ONNX2TF_OUTPUT_TYPE, "int8")},
        {.output = "integer_quant"},
        {.output = "integer_quant_with_int16_act", .activations = "int16"},
        {.output = "full_integer_quant_with_int16_act",
         .activations = "int16",
         .input_type = "int16",
         .output_type = "int16"},
    };
    const Tensor **arrays = read_arrays(job, model, sources);
    job->options.input = NULL;
    for (int i = 0; arrays && i < COUNT_OF(files); i++) {
        gimbal_quantize_job arguments = files[i];
        arguments.per_tensor = per_tensor;
        if (!write_one(job, model, arguments, stem, arrays))
            return false;
    }
    return arrays;
}

bool onnx2tf_write_integers(Job *job, const Model *model, const Onnx2tfLine *line,
                            const char *stem) {
    DataSources sources = {0};
    int per_tensor = string_position_among(value_or(line, ONNX2TF_GRANULARITY, "per-channel"),
                                           "per-channel|per-tensor");
    if (per_tensor < 0)
        return job_misuse(job, "-qt takes per-channel or per-tensor");
    if (!read_sources(job, model->graph, line->values[ONNX2TF_DATA], &sources))
        return false;
    if (!line->values[ONNX2TF_INTEGERS])
        job->options.input = files_of(job, &sources);
    else if (!write_calibrated(job, model, line, &sources, per_tensor, stem))
        return false;
    gimbal_quantize_job weights = {
        .output = "dynamic_range_quant", .weights_only = true, .per_tensor = per_tensor};
    return !(line->values[ONNX2TF_INTEGERS] || line->values[ONNX2TF_INTEGER_WEIGHTS]) ||
           write_one(job, model, weights, stem, NULL);
}
