/* The hidden folder in which an output is prepared. */
#pragma once

#include "base/list.h"

typedef struct Staging {
    char *path; /* "" once it is removed */
    int lock;   /* an open descriptor, or -1 */
    LIST(char *) files;
} Staging;

/* Makes an empty folder in `home` for the output `name`; it is removed along with `arena`. What a
 * killed process left for the same output goes. NULL, with errno set, if it cannot be made. */
Staging *staging_create(const char *home, const char *name, Arena *arena);

/* The path for the file `name` in it. Such files are removed even when memory has run out. */
char *staging_add(Staging *staging, const char *name, Arena *arena);

void staging_remove(Staging *staging);

/* Removes a folder and all in it, following no link. */
void folder_remove(const char *path);
