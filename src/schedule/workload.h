/* A model as a scheduler sees it: layers that compute, joined by views that only move elements.
 * All sizes are constant, and once built it is only read, so threads may share it. */
#pragma once

#include "graph/model.h"
#include "index/footprint.h"
#include "schedule/nest.h"

typedef struct Layer Layer;
typedef struct Work Work;

/* A tensor: the output of a layer or of a view, or else one that starts in DRAM. */
struct Work {
    const char *name;
    int number; /* larger than those of its inputs */
    Shape shape;
    int element_bits;
    bool is_view;
    Layer *layer;
    const IndexMap *map; /* NULL if every element needs all of every input */
    LIST(Work *) inputs; /* by the map's input numbers; NULL for one that is not read */
    Carrier **carriers;  /* for each input, if there is a map */
};

typedef enum Phase { PHASE_FORWARD, PHASE_BACKWARD, PHASE_UPDATE, PHASE_COUNT } Phase;

enum { MAX_WIDTH = 1024 };

/* The widths of operands in bits; 0 leaves one to the next convention. */
typedef struct Widths {
    int activation, weight, partial, output;
} Widths;

/* How a core reads one input of a layer. */
typedef struct Reading {
    int input;
    Operand operand;
    bool is_in_nest; /* else each element that a tile needs is read once */
    bool is_chosen_by_data;
    bool is_weight; /* and so of the weights' width */
    int bits;
    unsigned axes;    /* of the output, that index it */
    double per_point; /* the elements that one position on those axes needs */
} Reading;

typedef struct LayerLoop {
    const char *name; /* as mapping files have it; several loops may share one */
    int map_loop;     /* that it is, or is a digit of; an axis of the output if below the rank */
} LayerLoop;

/* A layer whose map needs an axis whole, or that has no map, is no plain nest. Its last loop is
 * then sized for each tile so that the nest does the work that the tile's inputs call for. */
typedef enum NestStyle {
    NEST_EXACT,
    NEST_SWEEP,      /* a pass over the largest input */
    NEST_STATISTICS, /* several, as Softmax makes */
    NEST_RECURRENCE, /* every weight meets every row of the first input */
} NestStyle;

struct Layer {
    int number;
    Work *output;
    const char *node_name, *op_type;
    const char *file_op_type; /* of the node in the file, which this may be a part of */
    int id;                   /* Stream's number for that node */
    Phase phase;
    bool is_result;   /* must end in DRAM */
    bool is_in_place; /* where its first input was */
    Widths widths;    /* that the file gives this layer */

    /* Set by workload_describe. */
    NestStyle style;
    Nest nest;
    LayerLoop loops[MAX_NEST_LOOPS];
    LIST(Reading) readings;
    const char *const *loop_names; /* of the map's loops, where a layer list gives them */
};

typedef struct Workload {
    const char *source; /* the file's name */
    Arena *arena;
    LIST(Work *) works;
    LIST(Layer *) layers; /* in an order in which they can run */
    bool is_training;
} Workload;

typedef struct NodeNotes NodeNotes; /* schedule/preparation.h */

/* Every computing node of an inferred model, as it stands. NULL on failure. */
Workload *workload_of_graph(Model *model, Arena *arena, Error *error);

/* What an accelerator has to run, after model_prepare_to_run has changed the model. Values that are
 * known beforehand are constants. `optimizer` may be NULL; otherwise its step follows each
 * gradient. */
Workload *workload_to_run(Model *model, NodeNotes *notes, const Model *optimizer, Arena *arena,
                          Error *error);

/* ZigZag's list of layers. NULL on failure. */
Workload *workload_of_list(const Yaml *list, Arena *arena, Error *error);

/* For those three. `inputs` are borrowed; false if the map holds a symbol. */
Work *workload_add(Workload *workload, const char *name, const Shape *shape, int element_bits);
bool work_connect(Workload *workload, Work *work, const IndexMap *map, Work *const *inputs,
                  int input_count);
Layer *workload_add_layer(Workload *workload, Work *output);

/* Gives each layer its nest. A width comes from `given`, else from the layer, else from
 * `convention`, else from the element type. */
void workload_describe(Workload *workload, Widths given, Widths convention);

static inline int64_t work_size(const Work *work, int axis) {
    return work->shape.dims[axis].constant;
}

static inline int64_t work_count(const Work *work) {
    return shape_count(&work->shape).constant;
}

static inline double layer_output_bits(const Layer *layer) {
    return (double)work_count(layer->output) * layer->nest.operands[OPERAND_OUTPUT].bits;
}

/* The elements that a tile of these sizes needs of one input, not counting what views repeat. */
double reading_elements(const Layer *layer, const Reading *reading, const int64_t *sizes);

/* The nest of a tile of these sizes. */
Nest layer_tile_nest(const Layer *layer, const int64_t *sizes);

/* How many times a core runs that nest. */
int layer_passes(const Layer *layer);
