/* A plan: the steps that compute a graph whose shapes are all known, over one workspace. */
#pragma once

#include "evaluate/interpreter.h"
#include "runtime/view.h"

/* What a step is run with. */
typedef struct Call {
    void *const *data; /* the address of each operand */
    Destination y;     /* of a step that has a sink */
    Workers workers;
    const Interpreter *interpreter;
    Arena *arena; /* for the few steps that must allocate, which free it again */
    Error *error;
} Call;

typedef struct StepKind {
    const char *name;
    bool (*run)(const void *job, const Call *call);
    /* May be NULL. In its call every address is NULL. */
    size_t (*scratch_size)(const void *job, const Call *call);
} StepKind;

typedef struct Operand {
    Buffer *buffer; /* NULL for one that is left out */
    int64_t offset; /* in bytes */
} Operand;

/* Where a step puts its rows of results, and the element-wise tail that it applies to them. */
typedef struct Sink {
    int operand; /* that is written; one for each input of the tail follows it */
    int64_t row_stride;
    const Tail *tail;
    int input_count;
    Matrix inputs[TAIL_MAX_INPUTS]; /* their strides */
} Sink;

typedef LIST(const Node *) Nodes;

typedef struct Step {
    const StepKind *kind;
    const void *job; /* belongs to the kind */
    LIST(Operand) operands;
    const Sink *sink; /* may be NULL */
    Nodes nodes;      /* that it stands for */
    double flops, bytes;
} Step;

typedef struct Plan {
    LIST(Step) steps;
    size_t working_size; /* of the intermediate results; the kernels' scratch follows them */
    size_t scratch_size;
    int most_operands;
} Plan;

/* What one run of a plan works in. */
typedef struct Execution {
    char *workspace;        /* aligned to 64, with room for the working and scratch sizes */
    void *const *externals; /* the graph's inputs, then its outputs; aligned to their elements */
    void **addresses;       /* room for `most_operands` */
    Call call;              /* all but its `data`, `y` and scratch */
    double *seconds;        /* if set, each step's time is added to its entry */
} Execution;

/* Gives each working buffer its place, and sets the sizes. */
void plan_place_buffers(Plan *plan, const Workers *workers, Arena *scratch);

bool plan_run(const Plan *plan, const Execution *execution);

/* The step's destination, given the addresses of its operands. */
Destination sink_destination(const Sink *sink, void *const *data, Matrix *inputs);
