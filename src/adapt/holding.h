/* The layout problem of a model: its sites, and the tensors that pass between them.
 *
 * A value and all Transposes of it are one holding. Its source gives it in one order, and each
 * other order that a reader needs costs a Transpose. So the model's own Transposes are no nodes
 * here, and stay only where they are needed. */
#pragma once

#include "adapt/site.h"

/* A value that has the holding's elements in this order of the root's axes. */
typedef struct Version {
    Order order;
    Value *value;
} Version;

/* A Shape or Size node, which any order serves. */
typedef struct Measure {
    Node *node;
    Order from_root;
} Measure;

typedef struct Holding {
    Operand *source; /* its value is the root */
    bool is_constant;
    LIST(Operand *) readers;
    LIST(Measure) measures;
    LIST(Order) offered; /* to the sites around it, as candidates */
    LIST(Version) versions;
} Holding;

typedef struct Layouts {
    Arena *arena;
    LIST(Site *) sites; /* in running order; an If or Loop comes before all inside it */
    LIST(Holding *) holdings;
} Layouts;

Layouts layouts_find(Model *model, const Backend *backend, Arena *arena);

/* The order of the root's axes in which an operand is held in this form. */
static inline Order operand_root_order(const Operand *operand, Order form) {
    return order_then(operand->from_root, operand_order(operand, form));
}

/* Whether two orders differ only in where the axes of size 1 are. */
static inline bool holding_is_alike(const Holding *holding, Order a, Order b) {
    const Shape *shape = &holding->source->shape;
    return order_equal(order_without_units(a, shape), order_without_units(b, shape));
}

/* Spreads candidate forms from the operands whose order is fixed, or only from those of calls.
 * `patch` is for site_accepts. */
void layouts_spread(Layouts *layouts, Patch *patch, bool from_calls);

/* Gives each site the candidate that moves the fewest bytes overall. */
void layouts_choose(Layouts *layouts);

/* Rewrites the model for the chosen forms, through the patch's builder. */
void layouts_apply(Layouts *layouts, Patch *patch);
