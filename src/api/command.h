/* A command is one file here that defines a Command, and a row in command.c. Its table of options
 * serves the command line, its help, the man page, shell completion and Python alike. */
#pragma once

#include "api/job.h"

/* Sets of the options in gimbal_options. */
typedef enum OptionGroup {
    OPTIONS_LOADING = 1,     /* --shape, --set, --inputs, --outputs, --freeze-inputs */
    OPTIONS_RUNNING = 2,     /* --input, --seed, --threads */
    OPTIONS_REWRITING = 4,   /* --no-optimize */
    OPTIONS_COMPARING = 8,   /* --atol, --rtol */
    OPTIONS_WRITING = 16,    /* --no-verify, --keep-failed, --external-data */
    OPTIONS_SEARCHING = 32,  /* --seed, --threads */
    OPTIONS_STREAMING = 64,  /* --pulse, --state */
    OPTIONS_SHOWING = 128,   /* --html */
    OPTIONS_VERIFYING = 256, /* --no-verify, --keep-failed */
    OPTIONS_TRANSFORMING =
        OPTIONS_SHOWING | OPTIONS_LOADING | OPTIONS_RUNNING | OPTIONS_COMPARING | OPTIONS_WRITING,
} OptionGroup;

typedef struct Command {
    gimbal_command about;
    const gimbal_option *options; /* its own, operands first, closed by a zeroed entry */
    unsigned groups;
    size_t job_size; /* of its struct in gimbal.h, which `run` receives */
    bool (*run)(Job *job, const void *arguments);
} Command;

/* The first row of nearly every table. */
#define MODEL_OPERAND(Struct)                                                                      \
    {                                                                                              \
        "model", GIMBAL_OPTION_OPERAND, offsetof(Struct, model), "MODEL", "the model to read",     \
            .required = true                                                                       \
    }

/* For a command that makes a model. */
#define OUTPUT_OPTION(Struct)                                                                      \
    {                                                                                              \
        "output", GIMBAL_OPTION_TEXT, offsetof(Struct, output), "FILE",                            \
            "the model to write, in the format that its suffix names", .letter = 'o',              \
                                                                       .required = true            \
    }

extern const Command command_export, command_optimize, command_convert, command_adapt,
    command_onnx2tf, command_quantize, command_run, command_bench, command_verify, command_inspect,
    command_ops, command_check_rule, command_reduce, command_tiles, command_schedule, command_tract;

/* What a command's function in gimbal.h returns. */
const gimbal_result *command_call(const Command *command, const void *arguments,
                                  const gimbal_options *options);

/* Whether the option is a field of gimbal_options rather than of the command's job. */
bool command_shares_option(const Command *command, size_t position);
