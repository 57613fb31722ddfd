/* The steps that `adapt`, `convert` and the commands built on them share. */
#pragma once

#include "adapt/backend.h"
#include "api/job.h"

/* Gives the model the interface that --channels-last asks for, if `names` is not NULL. */
bool job_make_channels_last(Job *job, Model *model, gimbal_list names);

/* Stores the backend that `name` gives, or else that of the output's format, or else NULL. */
bool job_choose_backend(Job *job, const Model *model, const char *name, const char *output,
                        const Backend **backend);

/* What `adapt` and `convert` are asked for. */
typedef struct AdaptRequest {
    const gimbal_source *model;
    const char *output, *backend;
    gimbal_list channels_last;
} AdaptRequest;

/* The original with the interface that is asked for, or NULL. Stores the chosen backend. */
Model *job_load_to_adapt(Job *job, const AdaptRequest *request, const Backend **backend);

/* A copy of the model, or with --no-verify the model itself, adapted and reported; or NULL.
 * Without a backend, it only has its Transposes assigned anew. For TFLite, a Q/DQ model is
 * itself first refitted as quantize/refit.h says. */
Model *job_adapt(Job *job, Model *original, const Backend *backend, bool explains);

#define BACKEND_OPTION(Struct, is_required, text)                                                  \
    {                                                                                              \
        "backend", GIMBAL_OPTION_TEXT, offsetof(Struct, backend), "NAME|FILE", text,               \
            .required = is_required                                                                \
    }

#define CHANNELS_LAST_OPTION(Struct)                                                               \
    {                                                                                              \
        "channels-last", GIMBAL_OPTION_NAMES, offsetof(Struct, channels_last), "[NAME...]",        \
            .help = "move the channels of these inputs and outputs last (default: of all images)"  \
    }
