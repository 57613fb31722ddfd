/* Turns a stage's nodes into steps, in order.
 *
 * A value is stored, as a view of a buffer, or pending, as an expression that no step computes yet.
 * It stays pending while its readers can take it so. That is how tails fuse, and how a step comes
 * to write straight into a Concat or an output. Whoever needs the value's view stores it. */
#pragma once

#include "runtime/plan.h"
#include "runtime/stage.h"
#include "runtime/weights.h"

/* The plan refers to the stage, whose nodes it may reorder. */
Plan *plan_create(const Stage *stage, Weights *weights, const Workers *workers, Arena *arena);

/* The rest is for the files that make steps. */

typedef struct Expression Expression; /* runtime/expression.h */
typedef struct Movement Movement;     /* runtime/movement.h */

typedef struct ValueState {
    View view;                 /* has no buffer until the value is stored */
    View floats;               /* of truth values, once they have been converted */
    View target;               /* where it is to be stored, if that was settled beforehand */
    const Expression *pending; /* or NULL */
    const Movement *movement;  /* of a view's output, once it has been worked out */
    const Node *group;         /* the last node of the element-wise chain that takes it */
    bool may_wait;
    bool zeroes_masked_rows; /* of a Softmax whose guard against NaN has been taken into it */
} ValueState;

typedef struct Planner {
    Plan *plan;
    const Stage *stage;
    Weights *weights;
    Workers workers;
    Arena *arena;   /* for what the plan keeps */
    Arena *scratch; /* for all else */
    ValueState *values;
    const Node *node; /* being planned */
    bool is_placing;  /* a Concat within another */
} Planner;

static inline ValueState *planner_state(const Planner *planner, const Value *value) {
    return &planner->values[value->id];
}

void planner_define(Planner *planner, const Value *value, View view);
void planner_define_pending(Planner *planner, const Value *value, const Expression *expression);

/* Stores the value if it is pending. A constant's view may be at any alignment. */
View planner_view(Planner *planner, const Value *value);

/* The view of an input of the current node, or one without a buffer if it is left out. */
View planner_input(Planner *planner, int position);

/* The same view, of an aligned copy if it is of a constant that is not aligned. */
View planner_aligned(Planner *planner, View view);

/* The view itself if it has the dense `layout`, and else a copy that has. */
View planner_arrange(Planner *planner, View view, const View *layout);
View planner_row_major(Planner *planner, View view);

/* The strides of the view as a matrix with contiguous rows, after arranging it if it has none. */
Matrix planner_rows(Planner *planner, View *view, const View *layout, int64_t columns);

/* A new working buffer with this dense layout. */
View planner_allocate(Planner *planner, ElementType element, const View *layout);

/* A row-major view of a tensor that lives as long as the plan. */
View planner_constant(Planner *planner, const Tensor *tensor);

/* Where storing the value would save a copy; no buffer if nowhere. `layout` is how its step would
 * like to write it. */
View planner_wanted(Planner *planner, const Value *value, const View *layout);

/* That place if it has just this layout, and else a new buffer. */
View planner_place(Planner *planner, const Value *value, const View *layout);

/* `key->derive(argument)` for a view of a constant, made once for the session if it can be. */
const void *planner_derive(Planner *planner, const View *constant, WeightsKey key,
                           const void *argument);

/* The address of a constant's first element. */
const void *view_data(const View *constant);

/* A step that stands for the current node, with a copy of `job` and no operand yet. */
Step step_create(Planner *planner, const StepKind *kind, const void *job, size_t job_size);
void step_add_operand(Planner *planner, Step *step, const View *view);
/* The same for an operand that moves on by `row_stride` elements with each of the step's rows. */
void step_add_rows(Planner *planner, Step *step, const View *view, int64_t row_stride);

void planner_add_step(Planner *planner, Step step);
