#include "api/onnx2tf_flags.h"

#include "api/words.h"
#include "base/suggestion.h"

#include <ctype.h>
#include <string.h>

typedef enum Arity { SWITCH, ONE, MANY, REFUSED } Arity;

typedef struct Flag {
    const char *letters, *name;
    Arity arity;
    Onnx2tfFlag meaning;
    const char *remark; /* a warning when it is given, or why it is refused */
} Flag;

#define IDLE(letters, name, arity)                                                                 \
    { letters, name, arity, ONNX2TF_OTHER, NULL }
#define NEEDLESS(letters, name, arity, remark)                                                     \
    { letters, name, arity, ONNX2TF_OTHER, remark }
#define REFUSE(letters, name, why)                                                                 \
    { letters, name, REFUSED, ONNX2TF_OTHER, why }

static const char no_hints[] = "layouts follow from the operators, so no hints are needed";
static const char own_inputs[] = "sizes and values for verifying are found from the model";
static const char only_tflite[] = "Gimbal writes TFLite files, not TensorFlow or Keras models";
static const char no_pytorch[] = "Gimbal writes TFLite files, not PyTorch models";
static const char only_builtins[] = "Gimbal writes builtin operators only";

static const Flag flags[] = {
    {"-i", "--input_onnx_file_path", ONE, ONNX2TF_MODEL, NULL},
    {"-o", "--output_folder_path", ONE, ONNX2TF_FOLDER, NULL},
    {"-b", "--batch_size", ONE, ONNX2TF_BATCH, NULL},
    {"-ois", "--overwrite_input_shape", MANY, ONNX2TF_SHAPES, NULL},
    {"-k", "--keep_ncw_or_nchw_or_ncdhw_input_names", MANY, ONNX2TF_KEPT, NULL},
    {"-kt", "--keep_nwc_or_nhwc_or_ndhwc_input_names", MANY, ONNX2TF_KEPT, NULL},
    {"-kat", "--keep_shape_absolutely_input_names", MANY, ONNX2TF_KEPT, NULL},
    {"-inimc", "--input_names_to_interrupt_model_conversion", MANY, ONNX2TF_INPUTS, NULL},
    {"-onimc", "--output_names_to_interrupt_model_conversion", MANY, ONNX2TF_OUTPUTS, NULL},
    {"-coto", "--check_onnx_tf_outputs_elementwise_close", SWITCH, ONNX2TF_CHECK_OUTPUTS, NULL},
    {"-cotof", "--check_onnx_tf_outputs_elementwise_close_full", SWITCH, ONNX2TF_CHECK_NODES, NULL},
    {"-cotoa", "--check_onnx_tf_outputs_elementwise_close_atol", ONE, ONNX2TF_ATOL, NULL},
    {"-cotor", "--check_onnx_tf_outputs_elementwise_close_rtol", ONE, ONNX2TF_RTOL, NULL},
    {"-dgc", "--disable_group_convolution", SWITCH, ONNX2TF_NO_GROUPS, NULL},
    {"-ebu", "--enable_batchmatmul_unfold", SWITCH, ONNX2TF_NO_BATCHES, NULL},
    {"-ofgd", "--optimization_for_gpu_delegate", SWITCH, ONNX2TF_GPU, NULL},
    {"-oiqt", "--output_integer_quantized_tflite", SWITCH, ONNX2TF_INTEGERS, NULL},
    {"-odrqt", "--output_dynamic_range_quantized_tflite", SWITCH, ONNX2TF_INTEGER_WEIGHTS, NULL},
    {"-cind", "--custom_input_op_name_np_data_path", MANY, ONNX2TF_DATA, NULL},
    {"-qt", "--quant_type", ONE, ONNX2TF_GRANULARITY, NULL},
    {"-iqd", "--input_quant_dtype", ONE, ONNX2TF_INPUT_TYPE, NULL},
    {"-oqd", "--output_quant_dtype", ONE, ONNX2TF_OUTPUT_TYPE, NULL},
    {"-n", "--non_verbose", SWITCH, ONNX2TF_QUIET, NULL},
    {"-v", "--verbosity", ONE, ONNX2TF_VERBOSITY, NULL},
    {"-q", "--quiet", SWITCH, ONNX2TF_QUIET, NULL},
    {"--no-verify", "--no_verify", SWITCH, ONNX2TF_NO_VERIFY, NULL},

    /* What these ask for is always so. */
    IDLE("-osd", "--output_signaturedefs", SWITCH),
    IDLE("-coion", "--copy_onnx_input_output_names_to_tflite", SWITCH),
    IDLE("-nuo", "--not_use_onnxsim", SWITCH),
    IDLE("-nuonag", "--not_use_opname_auto_generate", SWITCH),
    IDLE("-nlt", "--no_large_tensor", SWITCH),
    IDLE("-dsm", "--disable_strict_mode", SWITCH),
    IDLE("-tb", "--tflite_backend", ONE),

    NEEDLESS("-prf", "--param_replacement_file", ONE, no_hints),
    NEEDLESS("-agj", "--auto_generate_json", SWITCH, no_hints),
    NEEDLESS("-agje", "--auto_generate_json_on_error", SWITCH, no_hints),
    NEEDLESS("-sh", "--shape_hints", MANY, own_inputs),
    NEEDLESS("-vh", "--value_hints", MANY, own_inputs),

    REFUSE("-fdosm", "--flatbuffer_direct_output_saved_model", only_tflite),
    REFUSE("-oh5", "--output_h5", only_tflite),
    REFUSE("-okv3", "--output_keras_v3", only_tflite),
    REFUSE("-otfv1pb", "--output_tfv1_pb", only_tflite),
    REFUSE("-ow", "--output_weights", only_tflite),
    REFUSE("-fdopt", "--flatbuffer_direct_output_pytorch", no_pytorch),
    REFUSE("-fdots", "--flatbuffer_direct_output_torchscript", no_pytorch),
    REFUSE("-fdodo", "--flatbuffer_direct_output_dynamo_onnx", no_pytorch),
    REFUSE("-fdoep", "--flatbuffer_direct_output_exported_program", no_pytorch),
    REFUSE("-fdaco", "--flatbuffer_direct_allow_custom_ops", only_builtins),
    REFUSE("-fdcoa", "--flatbuffer_direct_custom_op_allowlist", only_builtins),
    REFUSE("-it", "--input_tflite_file_path", "`gimbal convert` reads TFLite files"),
    REFUSE("-easm", "--enable_auto_split_model", "one TFLite file holds a model of any size"),
};

static bool is_flag(const char *word) {
    return word[0] == '-' && word[1] && !isdigit((unsigned char)word[1]) && word[1] != '.';
}

static const Flag *find_flag(Job *job, const char *word) {
    Suggestion suggestion = {.typed = word};
    for (const Flag *flag = flags; flag < flags + COUNT_OF(flags); flag++) {
        if (string_equal(word, flag->letters) || string_equal(word, flag->name))
            return flag;
        suggestion_consider(&suggestion, flag->name);
    }
    job_misuse(job, is_flag(word) ? "the flag %s is not supported%s" : "%s follows no flag%s",
               string_printable(job->arena, word), suggestion_text(&suggestion, job->arena));
    return NULL;
}

/* Takes the flag that the words start with, and returns the words after it; NULL on failure. */
static gimbal_list take_flag(Job *job, gimbal_list words, Onnx2tfLine *line) {
    char *word = string_copy(job->arena, *words++);
    char *attached = strchr(word, '=');
    if (attached)
        *attached++ = '\0';
    const Flag *flag = find_flag(job, word);
    if (flag && flag->arity == REFUSED)
        job_misuse(job, "%s (%s) cannot be honoured: %s", flag->letters, flag->name, flag->remark);
    if (job->error->failed || !flag)
        return NULL;
    Words values = {0};
    for (gimbal_list earlier = line->values[flag->meaning];
         flag->arity == MANY && flag->meaning && earlier && *earlier; earlier++)
        LIST_PUSH(job->arena, &values, *earlier);
    int before = values.count;
    if (attached)
        LIST_PUSH(job->arena, &values, attached);
    while (*words && !is_flag(*words) &&
           (flag->arity == MANY || (flag->arity == ONE && !values.count)))
        LIST_PUSH(job->arena, &values, *words++);
    if ((values.count > before) != (flag->arity != SWITCH)) {
        job_misuse(job, "%s %s", word, flag->arity == SWITCH ? "takes no value" : "needs a value");
        return NULL;
    }
    line->values[flag->meaning] = words_close(values, job->arena);
    if (flag->remark)
        report_warn(&job->report, "%s has no effect: %s", flag->letters, flag->remark);
    return words;
}

bool onnx2tf_parse(Job *job, gimbal_list words, Onnx2tfLine *line) {
    *line = (Onnx2tfLine){0};
    while (words && *words)
        words = take_flag(job, words, line);
    return !job->error->failed;
}
