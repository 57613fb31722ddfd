/* A loop nest as the body of a C function. */
#pragma once

#include "export/spelling.h"

/* Returns its statements. The speller then lists what they refer to. */
const char *nest_spell(Pool *pool, const Nest *nest, Speller *speller);
