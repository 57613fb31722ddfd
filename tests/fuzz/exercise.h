/* What every fuzzing target does with a model that its reader accepted. */
#pragma once

#include "formats/format.h"

/* Aborts, as a fuzzer expects of a finding, unless `holds`. */
void exercise_require(bool holds, const char *what, const Error *error);

/* Returns `done`, which must be true just when there is no error. */
bool exercise_agree(bool done, const Error *error);

/* Infers, writes, runs, optimizes and converts a resolved model. False, with the error, if
 * inference or the plain evaluator refuses it. */
bool exercise_model(Model *model, Error *error);

/* The same for a file, read as `format` whatever it looks like. */
bool exercise_file(const Format *format, Bytes contents, Arena *arena, Error *error);
