/* The files of one NNEF model, in a folder or in an archive that stays in memory. */
#pragma once

#include "base/table.h"
#include "formats/format.h"

typedef struct Bundle {
    const char *path;   /* of graph.nnef; NULL for an archive */
    Table members;      /* of an archive, each as Bytes */
    size_t *room;       /* that the outermost archive has left for those inside it */
    const char *prefix; /* of this model's files among them: "" or "inner/" */
    Bytes graph;        /* graph.nnef */
    Arena *arena;       /* in which the contents of the files live */
} Bundle;

bool is_archive(Bytes contents);

/* The source is a folder, an archive, or the graph.nnef of a folder. */
bool bundle_open(const Source *source, Bundle *bundle, Arena *arena, Error *error);

/* The model that tract keeps inside another, as the folder LABEL or as LABEL.nnef.tar or .tgz. */
bool bundle_open_inner(const Bundle *outer, const char *label, Bundle *inner, Error *error);

/* False if there is no such file; with an error only if it is there and may not be read. */
bool bundle_find(const Bundle *bundle, const char *name, Bytes *contents, Error *error);
