/* The orders of axes in which a node can work.
 *
 * A site is a node, or a value that control flow carries. It has a frame, a list of abstract axes,
 * and each axis of each operand lies on one of them. A form is an order of the frame, and so of
 * every operand:
 *
 *     Add         x[n,c,h,w] + b[c,1,1]      the frame is the result's axes; b lacks the first
 *     ReduceMean  y[n,c,w] of x[n,c,h,w]     the frame is x's axes; y lacks the third
 *     Reshape     y[n,c,hw] of x[n,c,h,w]    the frame is (n, c, hw); h and w both lie on the last
 */
#pragma once

#include "adapt/backend.h"
#include "optimize/patch.h"
#include "optimize/relayout.h"

typedef enum SiteKind {
    SITE_FIXED,    /* needs its operands as ONNX has them */
    SITE_CALL,     /* needs them as the backend says */
    SITE_RELAYOUT, /* see optimize/relayout.h */
    SITE_PRODUCT,  /* a MatMul, whose batch axes move, and which may exchange its operands */
    SITE_RESHAPE,
    SITE_FILL,    /* a ConstantOfShape */
    SITE_CARRIED, /* a result of an If, or what a Loop or Scan carries */
} SiteKind;

typedef struct Operand {
    struct Site *site;
    Value *value;
    Use *use;    /* NULL for a value that the site gives */
    Shape shape; /* as it was before any change */
    bool is_fixed;
    Order order;           /* if it is fixed */
    int8_t axes[MAX_RANK]; /* otherwise, the frame's axis for each of its own */

    struct Holding *holding; /* see adapt/holding.h */
    Order from_root;
} Operand;

/* An axis of a constant that lies along the merged axis of a Reshape. */
typedef struct WeightAxis {
    Use *use;
    int axis;
} WeightAxis;

typedef struct Site {
    SiteKind kind;
    Node *node;
    int rank; /* of the frame */
    LIST(Operand) operands;
    unsigned trailing;     /* the frame's axes that must come last */
    bool transposes;       /* see Support */
    OperandOrders *orders; /* of a call */

    /* A Reshape whose last axis only meets weights lets the axes that it is merged from, or split
     * into, come in any order. The values on the way to the weights have their entries moved. */
    LIST(WeightAxis) weights;
    LIST(Value *) scrambled;

    LIST(Order) forms; /* the candidates */
    int variable;
    Order form; /* the chosen one */
} Site;

/* Operands are the node's values of known rank. `support` may be NULL. */
Site *site_of_node(Node *node, const Support *support, Arena *arena);

/* The site of result `output` of an If, Loop or Scan, or NULL if its layout cannot change. */
Site *site_of_carried(Node *node, int output, Arena *arena);

/* A site without a frame, and adding a value to it as ONNX has it. */
Site *site_create(SiteKind kind, Node *node, Arena *arena);
void site_add_fixed(Site *site, Value *value, Use *use, Arena *arena);

Order operand_order(const Operand *operand, Order form);

/* A form that gives the operand this order, or comes near it. */
Order operand_form(const Operand *operand, Order order);

/* The form in which the trailing axes come last and all else stays. */
Order site_plain_form(const Site *site);

/* With a patch, also whether a Reshape's new sizes can be spelled in its graph. */
bool site_accepts(const Site *site, Order form, const Patch *patch);

/* What a form does to the node of a SITE_RELAYOUT. */
Relayout site_relayout(const Site *site, Order form);
