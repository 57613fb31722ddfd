/* Planning the one arena that holds all that a program computes. */
#pragma once

#include "export/program.h"

enum { ARRAY_ALIGNMENT = 8 };

/* The bytes that the array takes in the arena; 0 if it lies elsewhere. */
int64_t program_room(const Program *program, const Array *array);

/* The bytes that it saves. */
int64_t overlay_saving(const Program *program, Overlay overlay);

/* Whether the stage, were it the array's last reader, could write its result over it. */
bool stage_may_overwrite(const Program *program, const Stage *stage, const Array *array);

/* Sets when each array is alive, which are overwritten in place, and what each stage occupies.
 * Returns the arrays of the arena in the order of their births. */
Arrays program_find_lifetimes(Program *program);

/* The most that any stage occupies. */
int64_t program_peak(const Program *program);

/* Reorders the stages if that lowers the peak. In sequence.c. */
void program_order_stages(Program *program);

/* Joins stages into ones that go depth first, a line at a time, until none occupies more than
 * `limit`, or else as little as can be. Nothing is computed twice. In lines.c. */
void program_interleave_lines(Program *program, int64_t limit);

/* Gives each array its place, and sets the size of the arena. */
void program_place_arrays(Program *program);
