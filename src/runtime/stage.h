/* A stage is the longest run of a graph's nodes whose shapes follow from what is known when it
 * starts. Most graphs are one stage; a node whose shapes depend on data ends one. */
#pragma once

#include "evaluate/interpreter.h"

/* A value while a graph runs. */
typedef struct Slot {
    const Tensor *tensor;
    bool is_fixed; /* it was computed from shapes alone, so a stage may take it as a constant */
    bool is_free;  /* it shares no data, and lies where the outputs of the run are to lie */
} Slot;

/* What a stage assumed of a value that it reads. */
typedef struct Premise {
    enum { PREMISE_SHAPE, PREMISE_CONTENTS, PREMISE_FALLBACK } kind;
    const Value *value;
    const Tensor *tensor; /* without data, for a shape */
} Premise;

typedef struct StageOutput {
    const Value *value;
    const Tensor *constant; /* if it needs no computing */
} StageOutput;

typedef struct Stage {
    /* The nodes, with constant shapes, less all that could be computed at once. Its inputs are the
     * premises about shapes and its outputs the outputs that are not constant, both in order. */
    Graph *graph;
    const Node *end; /* the node after the last, which is left to the interpreter; or NULL */
    LIST(Premise) premises;
    LIST(StageOutput) outputs;
    Table lasting;        /* the tensors of the graph that are the model's own */
    size_t constant_size; /* of the others */
} Stage;

/* The stage that begins at `first`. `slots` is indexed by the ids of the model's values, and its
 * nodes' ids must rise in running order. */
Stage *stage_create(const Node *first, const Slot *slots, const Monitor *monitor, Arena *arena);

bool stage_applies(const Stage *stage, const Slot *slots);
