/* What the writers of a folder's files share. */
#pragma once

#include "export/data.h"
#include "export/export.h"

typedef struct Folder {
    Program *program;
    const Model *model;
    const ExportOptions *options;
    Arena *arena;
    const char *prefix, *macro_prefix;
    Table names; /* from each input, output and state to its identifier, such as "input_image" */
    Sources sources;
} Folder;

/* Adds a file whose first line is a comment that says what it is. The text is to be filled in
 * before the next file is added. */
Text *folder_add_file(Folder *folder, const char *name, const char *purpose);

void folder_add_data(Folder *folder, const char *name, const char *purpose, const Data *data);

static inline const char *folder_name(const Folder *folder, const Array *port) {
    return table_get_pointer(&folder->names, port);
}

/* The inputs, and then the outputs. */
Arrays folder_ports(const Folder *folder);

/* The declaration of the function that runs the model, without a semicolon. */
const char *folder_signature(const Folder *folder);

/* Adds the model's code and weights, and the header of the user's kernels. In source.c. */
void folder_add_model(Folder *folder);

/* Add main.c and the files under test/. In drivers.c. */
void folder_add_main(Folder *folder);
void folder_add_test(Folder *folder, const Samples *samples);
