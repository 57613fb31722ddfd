/* Gimbal's C API: optimize, convert, verify, inspect and run ONNX models.
 *
 * The library never exits, prints or keeps global state, so any call may be made from any thread.
 * A call borrows its arguments until it returns, and gives a result that the caller frees.
 *
 * A struct that starts with `size` may grow at its end in later versions. Set `size` to its sizeof
 * and the fields that you need; zero is every field's default:
 *
 *     gimbal_optimize_job job = {sizeof job, .model.path = "in.onnx", .output = "out.onnx"};
 *     const gimbal_result *result = gimbal_optimize(&job, NULL);
 *     puts(result->status == GIMBAL_OK ? result->text : result->error);
 *     gimbal_result_free(result);
 */
#ifndef GIMBAL_H
#define GIMBAL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* Such as "0.1.0". */
const char *gimbal_version(void);

/* ---- Values ---------------------------------------------------------------------------------- */

/* Numbered as ONNX's TensorProto.DataType is. */
typedef enum gimbal_element {
    GIMBAL_UNKNOWN,
    GIMBAL_FLOAT,
    GIMBAL_UINT8,
    GIMBAL_INT8,
    GIMBAL_UINT16,
    GIMBAL_INT16,
    GIMBAL_INT32,
    GIMBAL_INT64,
    GIMBAL_STRING,
    GIMBAL_BOOL,
    GIMBAL_FLOAT16,
    GIMBAL_DOUBLE,
    GIMBAL_UINT32,
    GIMBAL_UINT64,
    GIMBAL_COMPLEX64,
    GIMBAL_COMPLEX128,
    GIMBAL_BFLOAT16,
    GIMBAL_FLOAT8E4M3FN,
    GIMBAL_FLOAT8E4M3FNUZ,
    GIMBAL_FLOAT8E5M2,
    GIMBAL_FLOAT8E5M2FNUZ,
    GIMBAL_UINT4,
    GIMBAL_INT4,
    GIMBAL_FLOAT4E2M1,
    GIMBAL_FLOAT8E8M0,
    GIMBAL_UINT2,
    GIMBAL_INT2,
    GIMBAL_FLOAT6E2M3,
    GIMBAL_FLOAT6E3M2,
} gimbal_element;

/* The bits that one element of a numeric or bool tensor takes. */
int gimbal_element_bits(gimbal_element element);

typedef enum gimbal_kind {
    GIMBAL_TENSOR,
    GIMBAL_SEQUENCE, /* `data` is dims[0] gimbal_values */
    GIMBAL_MAP,      /* `data` is two gimbal_values: the keys and the values */
    GIMBAL_NOTHING,  /* an empty optional; an optional that holds something is just that thing */
} gimbal_kind;

enum { GIMBAL_MAX_RANK = 12 };

typedef struct gimbal_bytes {
    const void *data;
    size_t size;
} gimbal_bytes;

/* A tensor's data is row-major, and packed as ONNX packs it where an element is less than a byte.
 * The data of a string tensor is an array of gimbal_bytes. */
typedef struct gimbal_value {
    const char *name; /* an input without one takes the position that it has in its array */
    gimbal_kind kind;
    gimbal_element element;
    int rank;
    int64_t dims[GIMBAL_MAX_RANK];
    const void *data;
} gimbal_value;

/* ---- Results --------------------------------------------------------------------------------- */

typedef enum gimbal_status {
    GIMBAL_OK,
    GIMBAL_FAILED,      /* bad input, or results that differ */
    GIMBAL_WRONG_USAGE, /* an option that is unknown or malformed */
    GIMBAL_INTERRUPTED,
} gimbal_status;

/* Never NULL, nor is any of its strings. It owns all that it points to. */
typedef struct gimbal_result {
    gimbal_status status;
    const char *error;          /* where, what and how to go on; empty if the status is GIMBAL_OK */
    const char *warnings;       /* one on each line, such as why a model could not be verified */
    const char *text;           /* the report, for people; a failed job may have part of one */
    const char *json;           /* the same report, for programs */
    gimbal_bytes model;         /* what a job wrote if it was given no output path */
    const gimbal_value *values; /* the outputs of a run */
    size_t value_count;
} gimbal_result;

void gimbal_result_free(const gimbal_result *result);

/* ---- Callbacks ------------------------------------------------------------------------------- */

/* Each is optional, and is called on the thread that called the library. */
typedef struct gimbal_monitor {
    bool (*interrupted)(void *user); /* asked often; true ends the call as GIMBAL_INTERRUPTED */
    void (*progress)(void *user, const char *stage, double fraction);
    void *user;
} gimbal_monitor;

/* One node of a user's own operator, while a callback works on it. */
typedef struct gimbal_call {
    const gimbal_value *inputs; /* an omitted one is GIMBAL_NOTHING */
    size_t input_count;
    const gimbal_value *attributes; /* named; a number or string has rank 0, and a list rank 1 */
    size_t attribute_count;
    size_t output_count;
} gimbal_call;

/* A user's own operator. Its callbacks return false on failure, and may be called from several
 * threads at once. */
typedef struct gimbal_operator {
    const char *domain, *name;

    /* Sets every output. */
    bool (*evaluate)(void *user, gimbal_call *call);

    /* Optional: sets the element type and sizes of every output from those of the inputs, none of
     * which has data. A negative size stands for a symbolic one: copy it to say that two sizes
     * are equal, or give -1 for a size that only the data decides. */
    bool (*infer)(void *user, gimbal_call *call);
    void *user;
} gimbal_operator;

/* Copies the value. Both return false if the call has failed. */
bool gimbal_call_set_output(gimbal_call *call, size_t position, const gimbal_value *value);
bool gimbal_call_fail(gimbal_call *call, const char *cause);

/* ---- Options that mean the same in every job ------------------------------------------------- */

/* Strings, closed by NULL. */
typedef const char *const *gimbal_list;
#define GIMBAL_LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

/* A model in a file, or in memory if `data` is set; `path` then only names it in messages. */
typedef struct gimbal_source {
    const char *path;
    const void *data;
    size_t size;
} gimbal_source;

/* Where a field has the name of a command-line option, it takes the same text. */
typedef struct gimbal_options {
    size_t size;

    /* Loading */
    gimbal_list shape;   /* "NAME:1,3,224,224" gives an input its shape */
    gimbal_list set;     /* "N=4" gives a symbolic size its value */
    gimbal_list inputs;  /* tensors at which the graph is cut, to become inputs */
    gimbal_list outputs; /* tensors that become the only outputs */
    bool freeze_inputs;  /* inputs that have an initializer become constants */
    const gimbal_operator *operators;
    size_t operator_count;

    /* Running and verifying. Inputs that are not given are drawn from `seed`. */
    gimbal_list input; /* .npz, .npy or .pb files, each as FILE or NAME=FILE */
    const gimbal_value *values;
    size_t value_count;
    int64_t seed;
    int64_t threads;           /* 0 for as many as the process may use */
    bool no_optimize;          /* take the graph as it is */
    const double *atol, *rtol; /* NULL for the tolerance of each element type */

    /* Writing */
    bool no_verify;
    bool keep_failed;   /* write a result that differs from the original; the job still fails */
    bool external_data; /* put the weights in a file beside the model, whatever their size */

    gimbal_monitor monitor;

    /* Streaming */
    const char *pulse; /* "T=8" makes the model take 8 frames of its axis T in each call */
    gimbal_list state; /* "IN=OUT" says that an output is an input of the next call */

    const char *html; /* a file for the report as a page, with the nodes and their axes */
} gimbal_options;

/* ---- Jobs ------------------------------------------------------------------------------------ */
/* Each does what the command of its name does. `options` may be NULL. An output's suffix chooses
 * its format; without an output, ONNX goes to the result's `model`. */

typedef struct gimbal_optimize_job {
    size_t size;
    gimbal_source model;
    const char *output;
    gimbal_list skip, only;    /* names of rules */
    const int64_t *stop_after; /* that many rewrites */
    bool explain;
    bool list_rules;  /* and do nothing else */
    gimbal_list rule; /* files with rules of your own */
    int64_t opset;    /* to write, or 0 for the model's own */
    bool fp16;
    gimbal_list also; /* names of rules that apply only on request */
} gimbal_optimize_job;

const gimbal_result *gimbal_optimize(const gimbal_optimize_job *job, const gimbal_options *options);

typedef struct gimbal_check_rule_job {
    size_t size;
    gimbal_source rule;
    int64_t attempts; /* 0 for 200,000 */
} gimbal_check_rule_job;

const gimbal_result *gimbal_check_rule(const gimbal_check_rule_job *job,
                                       const gimbal_options *options);

typedef struct gimbal_reduce_job {
    size_t size;
    gimbal_source model;
    const char *command; /* for the shell; what --while takes */
    const char *output;
} gimbal_reduce_job;

const gimbal_result *gimbal_reduce(const gimbal_reduce_job *job, const gimbal_options *options);

typedef struct gimbal_convert_job {
    size_t size;
    gimbal_source model;
    const char *output;
    const char *backend;       /* NULL for that of the output's format */
    gimbal_list channels_last; /* as for adapt */
    bool fp16;                 /* store the weights of a TFLite file as float16 */
} gimbal_convert_job;

const gimbal_result *gimbal_convert(const gimbal_convert_job *job, const gimbal_options *options);

typedef struct gimbal_adapt_job {
    size_t size;
    gimbal_source model;
    const char *output;
    const char *backend;       /* a built-in one such as "nhwc", or a YAML file */
    gimbal_list channels_last; /* inputs and outputs; an empty list, not NULL, for all images */
} gimbal_adapt_job;

const gimbal_result *gimbal_adapt(const gimbal_adapt_job *job, const gimbal_options *options);

/* Samples lie along axis 0. They are the files in `calibration`, and the options' `values`. */
typedef struct gimbal_quantize_job {
    size_t size;
    gimbal_source model;
    const char *output;
    gimbal_list calibration; /* .npz or .npy files, each as FILE or NAME=FILE */
    bool weights_only;
    const char *activations;              /* "int8", "uint8" or "int16" */
    const char *input_type, *output_type; /* one of those, or "float" */
    const char *ranges;                   /* "least-error", "min-max" or "percentile" */
    const double *percentile;
    bool per_tensor, no_bias_correction, no_smoothing;
    gimbal_list keep_float;    /* names of nodes or operators */
    const double *max_error;   /* the norm of an output's error, over that of the output */
    gimbal_list channels_last; /* as for adapt */
} gimbal_quantize_job;

const gimbal_result *gimbal_quantize(const gimbal_quantize_job *job, const gimbal_options *options);

typedef struct gimbal_export_job {
    size_t size;
    gimbal_source model;
    const char *output;  /* the folder */
    const char *prefix;  /* of its files and functions; NULL for "model" */
    const char *max_ram; /* optional: such as "48000" or "64K" */
    const char *backend; /* optional: a description of the caller's own kernels */
    bool external_io;    /* inputs and outputs lie outside the arena */
    bool scalar;         /* the target has no vector registers */
} gimbal_export_job;

const gimbal_result *gimbal_export(const gimbal_export_job *job, const gimbal_options *options);

typedef struct gimbal_onnx2tf_job {
    size_t size;
    gimbal_list arguments; /* an onnx2tf command line, word by word, without the program's name */
} gimbal_onnx2tf_job;

const gimbal_result *gimbal_onnx2tf(const gimbal_onnx2tf_job *job, const gimbal_options *options);

typedef struct gimbal_run_job {
    size_t size;
    gimbal_source model;
    const char *output; /* optional: a file for the result's `values` */
} gimbal_run_job;

const gimbal_result *gimbal_run(const gimbal_run_job *job, const gimbal_options *options);

typedef struct gimbal_bench_job {
    size_t size;
    gimbal_source model;
    int64_t runs; /* 0 for as many as fit in a second */
    bool profile; /* also time each step */
} gimbal_bench_job;

const gimbal_result *gimbal_bench(const gimbal_bench_job *job, const gimbal_options *options);

typedef struct gimbal_verify_job {
    size_t size;
    gimbal_source model, other;
    bool per_node;
    gimbal_list channels_last; /* as `other` was written with */
} gimbal_verify_job;

const gimbal_result *gimbal_verify(const gimbal_verify_job *job, const gimbal_options *options);

typedef struct gimbal_inspect_job {
    size_t size;
    gimbal_source model;
    bool summary;              /* leave out the list of nodes */
    const char *mermaid, *dot; /* files for a drawing; "-" makes it the report's text */
    gimbal_list trace;         /* "r:1" tells the path of axis 1 of the tensor r */
} gimbal_inspect_job;

const gimbal_result *gimbal_inspect(const gimbal_inspect_job *job, const gimbal_options *options);

typedef struct gimbal_tract_job {
    size_t size;
    gimbal_list words; /* what follows "tract" on its command line */
} gimbal_tract_job;

const gimbal_result *gimbal_tract(const gimbal_tract_job *job, const gimbal_options *options);

typedef struct gimbal_ops_job {
    size_t size;
    bool markdown;
} gimbal_ops_job;

const gimbal_result *gimbal_ops(const gimbal_ops_job *job, const gimbal_options *options);

/* For both of these the model needs no weights, and may be a list of layers in ZigZag's YAML. */
typedef struct gimbal_tiles_job {
    size_t size;
    gimbal_source model;
    gimbal_list split; /* "conv1:2=8" cuts axis 2 of that tensor into 8 parts */
} gimbal_tiles_job;

const gimbal_result *gimbal_tiles(const gimbal_tiles_job *job, const gimbal_options *options);

/* An interruption ends the search, and the job then succeeds with the best schedule so far. */
typedef struct gimbal_schedule_job {
    size_t size;
    gimbal_source model;
    const char *hardware, *mapping; /* each a path, or the description itself as JSON */
    const char *output;             /* optional: a folder for the mapping, trace and HTML page */
    const char *objective;          /* "edp", "latency" or "energy" */
    const char *mode;               /* "fused" or "lbl" */
    const char *layer_stacks;       /* such as "0-10,11-21"; NULL leaves them to the search */
    const double *time_budget; /* in seconds; NULL for an effort that follows the model's size */
    const char *optimizer;     /* the optimizer_model.onnx that goes with a training model */
    int64_t activation_bits, weight_bits, partial_bits;
} gimbal_schedule_job;

const gimbal_result *gimbal_schedule(const gimbal_schedule_job *job, const gimbal_options *options);

/* ---- Sessions -------------------------------------------------------------------------------- */

/* An input or output of a model. */
typedef struct gimbal_port {
    const char *name;
    const char *type;       /* such as "tensor(float)" or "seq(tensor(int64))" */
    gimbal_element element; /* of a tensor, or of the tensors inside; for a map, its values */
    int rank;               /* -1 if it is unknown, or this is no tensor */
    int64_t dims[GIMBAL_MAX_RANK];        /* -1 for a symbolic size */
    const char *symbols[GIMBAL_MAX_RANK]; /* the name of a symbolic size, or NULL */
    bool has_default;                     /* an input that may be left out */
} gimbal_port;

/* A model made ready to run. Many threads may run it at once, and so may a forked child. */
typedef struct gimbal_session {
    const gimbal_port *inputs, *outputs;
    size_t input_count, output_count;
} gimbal_session;

/* Sets `*session`, to NULL on failure. The memory of a model given as `data`, and the `user` of
 * each operator, must outlive the session. */
const gimbal_result *gimbal_session_create(const gimbal_source *model,
                                           const gimbal_options *options, gimbal_session **session);

/* The result's `values` are the outputs, in order. They are aligned, and share no data with the
 * inputs, the session or each other. `monitor` may be NULL. */
const gimbal_result *gimbal_session_run(gimbal_session *session, const gimbal_value *inputs,
                                        size_t input_count, const gimbal_monitor *monitor);

void gimbal_session_free(gimbal_session *session);

/* ---- Streams --------------------------------------------------------------------------------- */

/* Along `axis`, an output has `frames` frames before its first real one. The axis is -1 unless the
 * model was pulsed. */
typedef struct gimbal_delay {
    int axis;
    int64_t frames;
} gimbal_delay;

/* The state of one signal on its way through a session that has the option `pulse` or `state`. A
 * session serves any number of streams and must outlive them; each is for one thread at a time. */
typedef struct gimbal_stream {
    const gimbal_port *inputs, *outputs; /* those that are no state */
    size_t input_count, output_count;
    const gimbal_delay *delays; /* one for each output */
} gimbal_stream;

/* Sets `*stream`, to NULL on failure. */
const gimbal_result *gimbal_stream_create(gimbal_session *session, gimbal_stream **stream);

/* Takes one pulse of each input and gives one of each output. So that a call need not allocate,
 * the result belongs to the stream until its next call: do not free it. */
const gimbal_result *gimbal_stream_run(gimbal_stream *stream, const gimbal_value *inputs,
                                       size_t input_count);

/* Ends a pulsed stream: takes its last frames, however many or none, gives all that is still to
 * come, and resets it. This result too belongs to the stream. */
const gimbal_result *gimbal_stream_flush(gimbal_stream *stream, const gimbal_value *inputs,
                                         size_t input_count);

void gimbal_stream_reset(gimbal_stream *stream);
void gimbal_stream_free(gimbal_stream *stream);

/* ---- Jobs by name, for command lines and language bindings ----------------------------------- */

typedef enum gimbal_option_kind {
    GIMBAL_OPTION_FLAG,    /* bool */
    GIMBAL_OPTION_COUNT,   /* int64_t, not negative */
    GIMBAL_OPTION_LIMIT,   /* const int64_t *, not negative */
    GIMBAL_OPTION_REAL,    /* const double *, not negative */
    GIMBAL_OPTION_TEXT,    /* const char * */
    GIMBAL_OPTION_LIST,    /* gimbal_list, to which each use adds */
    GIMBAL_OPTION_OPERAND, /* gimbal_source, given by position on a command line */
    GIMBAL_OPTION_NAMES,   /* gimbal_list that may be given empty, or as several words in a row */
    GIMBAL_OPTION_WORDS,   /* gimbal_list: a whole command line, which the command itself reads */
} gimbal_option_kind;

typedef struct gimbal_option {
    const char *name; /* such as "keep-failed" */
    gimbal_option_kind kind;
    size_t offset;           /* of its field, in the job or in gimbal_options */
    const char *placeholder; /* of its value, such as "FILE"; NULL for a flag */
    const char *help;
    char letter;   /* of its short form, or 0 */
    bool required; /* on a command line, unless an option that stands alone is there */
    bool stands_alone;
} gimbal_option;

typedef struct gimbal_command {
    const char *name, *summary, *description, *example;
} gimbal_command;

/* Each returns NULL past the last. */
const gimbal_command *gimbal_command_at(size_t position);
const gimbal_option *gimbal_command_option(const gimbal_command *command, size_t position);

/* A job and its options, being filled in from text. The first mistake is kept, and is what
 * running the request reports; so is a NULL request, which means that memory ran out. */
typedef struct gimbal_request gimbal_request;

gimbal_request *gimbal_request_create(const char *command);
void gimbal_request_free(gimbal_request *request);

/* NULL if there is none of that name. */
const gimbal_command *gimbal_request_command(const gimbal_request *request);

/* Copies the value. A flag takes "true", "false", or NULL for true. In a name, _ may stand for -.
 */
void gimbal_request_set(gimbal_request *request, const char *option, const char *value);

/* Gives an operand a model in memory, which is borrowed. */
void gimbal_request_set_model(gimbal_request *request, const char *option, gimbal_bytes model);

/* For what text cannot say: callbacks and values. The request must not be NULL. */
gimbal_options *gimbal_request_options(gimbal_request *request);

const gimbal_result *gimbal_request_run(const gimbal_request *request);

/* gimbal_session_create, for a request of the command "run". */
const gimbal_result *gimbal_request_open(const gimbal_request *request, gimbal_session **session);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
