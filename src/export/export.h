/* A model as a folder of standalone C. */
#pragma once

#include "base/rope.h"
#include "export/program.h"

typedef struct ExportOptions {
    const char *prefix;     /* of the files and of every public name */
    const Library *library; /* or NULL */
    int64_t max_ram;        /* for the arena and the state together; 0 for no limit */
    bool has_external_io;
    bool has_vectors;
} ExportOptions;

/* Plans a model that model_lower_for_c has lowered. NULL if it does not fit `max_ram`. */
Program *export_plan(const Model *model, const ExportOptions *options, Arena *arena, Error *error);

int64_t arrays_bytes(const Arrays *arrays);

/* What the self-test feeds in and expects: for each call in turn, a tensor for each of the
 * program's inputs, and after those one for each output. */
typedef struct Samples {
    int call_count;
    LIST(const Tensor *) tensors;
    bool is_quantized; /* so that a rounding may show as a whole step */
} Samples;

typedef struct SourceFile {
    const char *name; /* inside the folder */
    Text text;
    Rope data; /* what follows it */
} SourceFile;

typedef struct Sources {
    LIST(SourceFile) files;
    int64_t constant_bytes;
    int64_t patch_bytes; /* the most that a step gathers on its stack */
    int function_count, call_count;
} Sources;

/* Every file starts with a line that holds this. */
#define EXPORT_MARK "Written by gimbal export"

Sources export_sources(Program *program, const Model *model, const Samples *samples,
                       const ExportOptions *options);
