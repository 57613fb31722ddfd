/* Writes a view back as nodes, in its cheapest spelling. */
#pragma once

#include "optimize/patch.h"

typedef enum ViewStepKind {
    STEP_RESHAPE,
    STEP_TRANSPOSE,
    STEP_SLICE,
    STEP_EXPAND,
    STEP_GATHER,
    STEP_BLOCKS,
} ViewStepKind;

/* One node. */
typedef struct ViewStep {
    ViewStepKind kind;
    Shape shape;               /* of its result */
    int64_t numbers[MAX_RANK]; /* a Transpose's permutation, or a Slice's steps */
    Dim starts[MAX_RANK];      /* of a Slice */
    int axis;                  /* of a Gather */
    Dim picked;    /* the position that a Gather reads there, over the loops of its result */
    int64_t block; /* of DepthToSpace, or negative for SpaceToDepth */
    bool is_depth_first;
} ViewStep;

enum { MAX_VIEW_STEPS = 6 };

typedef struct ViewPlan {
    const IndexMap *view;
    int count, transposes;
    ViewStep steps[MAX_VIEW_STEPS];
} ViewPlan;

/* A value seen through views, which a patch may spell anew. */
typedef struct Source {
    Value *value;
    const IndexMap *view;  /* reads `value`, through its sole access */
    int dying, transposes; /* of the nodes passed, those that only the view reads */
    bool is_shared;        /* a node passed has other readers */
    bool gathers, expands; /* one of them is a Gather, or an Expand */
} Source;

/* The map of an output that is a view of the node's inputs, else NULL. */
const IndexMap *value_view(const Value *value, Arena *arena);

/* The value through the identity. */
Source source_of(Value *value, Arena *arena);

/* Looks through one more node; false, changing nothing, if that gives no view of one value. */
bool source_step(Source *source, Arena *arena);

/* False if no spelling is known. A Gather with a list of indices is used only on request. */
bool view_plan(const Patch *patch, const IndexMap *view, bool may_gather, ViewPlan *plan);

/* Fails the builder if a size that it needs cannot be computed. */
Value *view_build(Patch *patch, const ViewPlan *plan, Value *input);
