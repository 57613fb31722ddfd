/* What a model format provides. Its row goes into the table in formats/formats.c. */
#pragma once

#include "base/monitor.h"
#include "base/rope.h"
#include "base/text.h"
#include "graph/model.h"

typedef struct Source {
    const char *path; /* NULL for a model in memory, which can refer to no other file */
    Bytes contents;   /* empty for a folder; lives as long as the model */
} Source;

typedef enum ExternalData {
    EXTERNAL_DATA_IF_NEEDED, /* when one file would pass the format's limit */
    EXTERNAL_DATA_ALWAYS,
} ExternalData;

typedef struct WriteOptions {
    ExternalData external_data;
    const Monitor *monitor;
    int threads;        /* the most to use, or 0 */
    Text *dialect;      /* if set, a format that has several says here which it wrote, and why */
    bool half_weights;  /* store float weights as float16, where the format computes in floats */
    const char *suffix; /* if set, it chooses the format in place of the path's own */
    bool extends_identifiers; /* spell names in NNEF as tract's i"name" */
} WriteOptions;

/* `name` is as output_write takes it: NULL for the destination itself. */
typedef struct WrittenFile {
    const char *name;
    Rope contents;
} WrittenFile;

typedef struct Destination {
    const char *path; /* NULL for memory, which takes a single file */
    WriteOptions options;
    Arena *arena;
    LIST(WrittenFile) files; /* added by the writer, the one that refers to the others first */
} Destination;

typedef struct Format {
    const char *name;
    const char *extensions[4];

    /* Whether the source is certainly, or for want of a signature plausibly, of this format. */
    bool (*recognise)(const Source *source);

    /* Fills an empty model; the caller resolves it and names the file in an error. */
    bool (*read)(const Source *source, Model *model, Error *error);

    /* Takes a model that is already adapted to the format, and leaves it unchanged. */
    bool (*write)(const Model *model, Destination *destination, Error *error);
} Format;

typedef struct NamedTensor {
    const char *name; /* "" where the file gives none */
    const Tensor *tensor;
} NamedTensor;

typedef LIST(NamedTensor) NamedTensors;

/* Fails on the short text that Git LFS leaves in place of a file that it has not fetched. */
bool source_check_downloaded(Bytes contents, Error *error);
