/* A plan: the steps that compute a graph whose shapes are all known, over one workspace. */
#pragma once

#include "evaluate/interpreter.h"
#include "kernels/convolution.h"
#include "runtime/view.h"

typedef struct Execution Execution;

/* What a step is run with. */
typedef struct Call {
    void *const *data; /* the address of each operand */
    Destination y;     /* of a step that has a sink */
    Workers workers;
    const Interpreter *interpreter;
    Arena *arena; /* for the few steps that must allocate, which free it again */
    Error *error;
    const Execution *execution;
} Call;

/* Some of a step's rows. For a step with a window they are whole lines of one image, and `axis`,
 * which is the kernel's axis `number`, holds only them and the input from line `first_input` on. */
typedef struct Band {
    int64_t rows;
    ConvolutionAxis axis;
    int number;
    int64_t first_input;
} Band;

enum { MOST_BAND_OPERANDS = 4 + TAIL_MAX_INPUTS };

typedef struct StepKind {
    const char *name;
    bool (*run)(const void *job, const Call *call);
    /* May be NULL. In its call every address is NULL, and there are MOST_BAND_OPERANDS. */
    size_t (*scratch_size)(const void *job, const Call *call);
    /* For steps that have rows: the job for a band, to be run on operands that begin at it. */
    const void *(*cut)(const void *job, const Band *band, Arena *arena);
} StepKind;

typedef struct Operand {
    Buffer *buffer;             /* NULL for one that is left out */
    int64_t offset, row_stride; /* in bytes */
} Operand;

/* How a step with a window reads operand 0: its rows are pixels, in lines along the outermost axis.
 * That operand has a row stride only if all its pixels are evenly spaced. */
typedef struct Lines {
    int64_t images, width, input_width;
    ConvolutionAxis axis;
    int number;
    int64_t image_stride, line_stride; /* in bytes */
    int64_t granule;                   /* the lines of one tile of the kernel */
} Lines;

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

    /* If it has rows, it can be cut into bands of them. It then writes one operand and cannot fail.
     */
    int64_t rows;
    int written;
    const Lines *lines;  /* may be NULL */
    double weight_bytes; /* that each band reads anew */
} Step;

typedef struct Plan {
    LIST(Step) steps;
    size_t working_size; /* of the intermediate results */
    size_t scratch_size;
    int most_operands;
} Plan;

/* What one run of a plan works in. */
struct Execution {
    char *workspace;        /* aligned to 64, with room for the working size */
    void *const *externals; /* the graph's inputs, then its outputs; aligned to their elements */
    void **addresses;       /* room for `most_operands` */
    Call call;              /* all but its `data`, `y` and `execution` */
    double *seconds;        /* if set, each step's time is added to its entry */
};

void plan_find_lifetimes(const Plan *plan);
size_t step_scratch_size(const Step *step, const Workers *workers);

/* Gives each working buffer its place, and sets the sizes. */
void plan_place_buffers(Plan *plan, const Workers *workers, Arena *scratch);

bool plan_run(const Plan *plan, const Execution *execution);

/* The step's destination, given the addresses of its operands. */
Destination sink_destination(const Sink *sink, void *const *data, Matrix *inputs);
