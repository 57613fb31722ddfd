/* What an exported model runs: stages, one after another, over arrays. */
#pragma once

#include "export/library.h"
#include "export/scalar.h"

/* A loop nest that stores `value` at `target` for each point of `shape`, or else a call. */
typedef struct Step {
    const char *label; /* the operators that it computes, and the model's name for the result */
    Shape shape;
    const Scalar *target, *value;
    const KernelCall *call;
    Arrays reads, writes; /* of a call, one for each operand, and NULL for an omitted one */
} Step;

/* The lines of `result` may be written over those of `source` that are no longer needed, if it
 * starts `lag` bytes lower or more. Both are NULL for none. */
typedef struct Overlay {
    Array *result, *source;
    int64_t lag;
} Overlay;

/* Most stages are one step. In the others the steps hold the program's `line`, and run once for
 * each of its values: all in turn, as a recurrent cell's do, or in the order that `turns` gives. */
typedef struct Stage {
    LIST(Step *) steps;
    int64_t repeats;
    LIST(int) turns; /* which step computes its next line */
    Overlay overlay;
    int64_t occupied; /* the bytes of the arena that are alive meanwhile */
} Stage;

typedef LIST(Stage) Stages;

typedef struct Program {
    Pool pool;
    Dim line;
    Stages stages;
    Arrays inputs, outputs, states;
    bool has_external_io; /* inputs and outputs stay in the caller's memory */
    bool has_overlays;    /* its stages may have them */
    int64_t arena_size;
} Program;

Step *program_new_step(Program *program, const char *label, const Shape *shape,
                       const Scalar *target, const Scalar *value);

/* Adds a stage of one step, unless that has nothing to write. */
void program_add_step(Program *program, Step *step);

/* Each array that the stage reads or writes, once, but for constants. */
Arrays stage_arrays(const Stage *stage, Arena *arena);

bool program_holds_in_arena(const Program *program, const Array *array);
