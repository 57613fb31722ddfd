/* The operators that Gimbal knows. Each family's file defines `const Operator NAME_operators[]`,
 * closed by a zeroed entry, and families.c lists the families. */
#pragma once

#include "graph/operator.h"

Vocabulary *vocabulary_standard(Arena *arena);
