/* onnx2tf's job, done by the steps of `convert` and `verify`. */
#include "adapt/adapt.h"
#include "adapt/lower.h"
#include "api/adaptation.h"
#include "api/command.h"
#include "api/comparison.h"
#include "api/inputs.h"
#include "api/load.h"
#include "api/onnx2tf_integers.h"
#include "api/words.h"
#include "api/write.h"
#include "base/decimal.h"
#include "base/file.h"
#include "base/output.h"
#include "graph/inference.h"
#include "report/verification.h"

#include <math.h>
#include <string.h>

static bool is_among(gimbal_list list, const char *word) {
    for (; list && *list; list++)
        if (string_equal(*list, word))
            return true;
    return false;
}

static bool has_shape(gimbal_list shapes, const char *input) {
    for (; shapes && *shapes; shapes++)
        if (strrchr(*shapes, ':') == *shapes + strlen(input) &&
            !strncmp(*shapes, input, strlen(input)))
            return true;
    return false;
}

/* -b fixes the first axis of each input where that is symbolic, unless -ois gives its shape. */
static gimbal_list input_shapes(Job *job, const Graph *graph, const Onnx2tfLine *line) {
    gimbal_list given = line->values[ONNX2TF_SHAPES];
    gimbal_list batch = line->values[ONNX2TF_BATCH];
    Words shapes = {0};
    LIST_EACH (input, &graph->inputs) {
        const Shape *shape = &(*input)->type.shape;
        if (!batch || shape->rank < 1 || dim_is_constant(shape->dims[0]) ||
            has_shape(given, (*input)->name))
            continue;
        Text text = {.arena = job->arena};
        text_format(&text, "%s:%s", (*input)->name, *batch);
        for (int axis = 1; axis < shape->rank; axis++)
            text_append(&text, ",?");
        LIST_PUSH(job->arena, &shapes, text_string(&text));
    }
    for (; given && *given; given++)
        LIST_PUSH(job->arena, &shapes, *given);
    return words_close(shapes, job->arena);
}

static bool feeds_only_recurrence(const Value *input) {
    VALUE_EACH_USE (use, input)
        if (!node_has_flag(use->node, OPERATOR_RECURS))
            return false;
    return input->uses;
}

/* onnx2tf's rule, which its callers feed by: every input of rank 3 to 5, image or not. */
static bool move_inputs(Job *job, Model *model, gimbal_list kept) {
    Words moved = {0};

    LIST_EACH (input, &model->graph->inputs) {
        int rank = (*input)->type.shape.rank;

        if (type_is_ranked(&(*input)->type) && rank >= 3 && rank <= 5 &&
            !is_among(kept, (*input)->name) && !feeds_only_recurrence(*input))
            LIST_PUSH(job->arena, &moved, (*input)->name);
    }
    InputIndex inputs = input_index_create(model->graph, job->arena);
    for (; kept && *kept; kept++)
        if (input_index_find(&inputs, *kept) < 0)
            report_warn(&job->report, "there is no input %s to keep",
                        string_quote(job->arena, *kept));
    return !moved.count || job_make_channels_last(job, model, words_close(moved, job->arena));
}

static Model *load(Job *job, const Onnx2tfLine *line) {
    Model *model =
        job_read(job, &(gimbal_source){.path = *line->values[ONNX2TF_MODEL]}, job->arena);
    if (!model)
        return NULL;
    job->options.shape = input_shapes(job, model->graph, line);
    job->options.inputs = line->values[ONNX2TF_INPUTS];
    job->options.outputs = line->values[ONNX2TF_OUTPUTS];
    job->options.freeze_inputs = true;
    return job_prepare(job, model) && move_inputs(job, model, line->values[ONNX2TF_KEPT]) ? model
                                                                                          : NULL;
}

static bool has_no_batch_to_unfold(const Node *node, Error *why) {
    return product_batch_count(node) < 2 || error_set(why, "it multiplies a batch of matrices");
}

/* -dgc and -ebu are a backend that lacks grouped Convs or batches of MatMuls, and has all else. */
static Model *split_up(Job *job, Model *original, const Onnx2tfLine *line) {
    static const AttributeLimit one_group[] = {{"group", NULL, 1, 1}, {0}};
    Support supports[4] = {0};
    Support *next = supports;
    if (line->values[ONNX2TF_NO_GROUPS]) {
        *next++ = (Support){"Conv", .condition = node_is_depthwise};
        *next++ = (Support){"Conv", .limits = one_group};
    }
    if (line->values[ONNX2TF_NO_BATCHES])
        *next++ = (Support){"MatMul", .condition = has_no_batch_to_unfold};
    if (next == supports)
        return original;
    Backend backend = {"-dgc or -ebu", supports, .has_other_operators = true,
                       .ignores_opset = true};
    Model *model = model_clone(original, job->arena);
    AdaptOptions options = {.monitor = &job->monitor};
    return model_adapt(model, &backend, &options, job->error) || job_blame(job, model) ? model
                                                                                       : NULL;
}

static bool read_tolerance(Job *job, gimbal_list given, double *tolerance) {
    return !given ||
           (decimal_parse(*given, PRECISION_DOUBLE, tolerance) && isfinite(*tolerance) &&
            *tolerance >= 0) ||
           job_misuse(job, "a tolerance is a number that is not negative, not %s",
                      string_quote(job->arena, *given));
}

/* A report at the user's tolerances. As in onnx2tf, a difference here does not fail the job. */
static bool check(Job *job, const Model *original, const char *file, bool per_node) {
    Model *written = job_read(job, &(gimbal_source){.path = file}, job->arena);
    Verification verification = {0};
    if (!written || !graph_infer(written->graph, job->error) ||
        !job_compare(job, original, written, per_node, &verification))
        return false;
    text_append(&job->report.text, "\n");
    report_verification(&job->report, &verification, per_node ? DETAIL_NODES : DETAIL_OUTPUTS);
    if (verification.verdict != VERDICT_SAME)
        report_warn(&job->report, "at the tolerances of -cotoa and -cotor: %s",
                    verification.reason);
    return true;
}

/* "saved_model/net" for "models/net.onnx". */
static const char *output_stem(const char *folder, const char *model, Arena *arena) {
    const char *name = path_name(model, arena);
    const char *suffix = strrchr(name, '.');
    int length = (int)(suffix && suffix != name ? (size_t)(suffix - name) : strlen(name));
    return string_format(arena, "%s/%.*s", folder, length, name);
}

static bool write_files(Job *job, const Model *original, const Model *split, const Model *model,
                        const Onnx2tfLine *line, const double *tolerances) {
    const char *folder =
        line->values[ONNX2TF_FOLDER] ? *line->values[ONNX2TF_FOLDER] : "saved_model";
    const char *stem = output_stem(folder, *line->values[ONNX2TF_MODEL], job->arena);
    const char *single = string_format(job->arena, "%s_float32.tflite", stem);
    const char *half = string_format(job->arena, "%s_float16.tflite", stem);
    if (!folder_create(folder, job->arena, job->error) ||
        !onnx2tf_write_integers(job, split, line, stem))
        return false;
    job->writing.half_weights = true;
    if (!job_write_verified(job, original, model, half))
        return false;
    job->writing.half_weights = false;
    if (!job_write_verified(job, original, model, single))
        return false;
    report_set(&job->report, "output_float16", report_name(&job->report, half));
    if (!line->values[ONNX2TF_CHECK_NODES] && !line->values[ONNX2TF_CHECK_OUTPUTS])
        return true;
    job->options.atol = &tolerances[0];
    job->options.rtol = &tolerances[1];
    if (!check(job, original, single, line->values[ONNX2TF_CHECK_NODES]))
        return false;
    const char *report = report_json_text(&job->report);
    return file_write(string_format(job->arena, "%s_accuracy_report.json", stem), report,
                      strlen(report), job->arena, job->error);
}

static bool onnx2tf(Job *job, const void *argument) {
    Onnx2tfLine line;
    double tolerances[] = {1e-4, 0};
    if (!onnx2tf_parse(job, ((const gimbal_onnx2tf_job *)argument)->arguments, &line) ||
        !read_tolerance(job, line.values[ONNX2TF_ATOL], &tolerances[0]) ||
        !read_tolerance(job, line.values[ONNX2TF_RTOL], &tolerances[1]))
        return false;
    if (!line.values[ONNX2TF_MODEL])
        return job_misuse(job, "onnx2tf needs -i MODEL");
    gimbal_list batch = line.values[ONNX2TF_BATCH];
    if (batch && !word_to_integer(*batch, 0, MAX_ELEMENTS, &(int64_t){0}))
        return job_misuse(job, "-b takes a number, not %s", string_quote(job->arena, *batch));
    Model *original = load(job, &line);
    Model *split = original ? split_up(job, original, &line) : NULL;
    const Backend *backend = backend_named(line.values[ONNX2TF_GPU] ? "tflite-gpu" : "tflite");
    Model *model = split ? job_adapt(job, split, backend, false) : NULL;
    /* Only now, so that the original is kept for -cotof. */
    job->options.no_verify |= line.values[ONNX2TF_NO_VERIFY] != NULL;
    if (!model || !write_files(job, original, split, model, &line, tolerances))
        return false;
    gimbal_list verbosity = line.values[ONNX2TF_VERBOSITY];
    if (line.values[ONNX2TF_QUIET] || is_among(verbosity, "warn") || is_among(verbosity, "error"))
        job->report.text = (Text){.arena = job->kept};
    return true;
}

static const gimbal_option onnx2tf_options[] = {
    {"arguments", GIMBAL_OPTION_WORDS, offsetof(gimbal_onnx2tf_job, arguments), "-i MODEL [FLAGS]",
     .help =
         "onnx2tf's flags: -o -b -ois -k -kt -kat -inimc -onimc -coto -cotof -cotoa -cotor -osd "
         "-coion -nuo -ebu -dgc -ofgd -oiqt -odrqt -cind -qt -iqd -oqd -prf -n -v, their long "
         "forms, and --no-verify"},
    {0},
};

const Command command_onnx2tf = {
    .about = {"onnx2tf", "convert to TFLite from an onnx2tf command line",
              "Takes onnx2tf's flags and writes its files, MODEL_float32.tflite and "
              "MODEL_float16.tflite, with its channels-last inputs. Both are verified. A flag that "
              "cannot be honoured is refused by name.",
              "gimbal onnx2tf -i model.onnx -o saved_model -b 1"},
    .options = onnx2tf_options,
    .job_size = sizeof(gimbal_onnx2tf_job),
    .run = onnx2tf,
};

const gimbal_result *gimbal_onnx2tf(const gimbal_onnx2tf_job *job, const gimbal_options *options) {
    return command_call(&command_onnx2tf, job, options);
}
