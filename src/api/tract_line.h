/* A command line of tract's, taken apart. */
#pragma once

#include "api/words.h"

typedef enum TractAction { TRACT_DUMP, TRACT_RUN, TRACT_BENCH } TractAction;

typedef struct TractLine {
    const char *model, *format, *pulse, *threads;
    Words facts, symbols; /* from -i and --set */
    TractAction action;
    bool optimizes, extends_identifiers, is_quiet;

    bool profiles;
    const char *tgz, *tar, *folder;

    const char *inputs, *expected, *approximation, *saved;
    bool allows_random, allows_missing;
} TractLine;

/* Fails the job as wrongly used on a flag or subcommand that we cannot honour, and names it. */
bool tract_line_parse(Job *job, gimbal_list words, TractLine *line);
