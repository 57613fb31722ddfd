/* Which axes of a node's outputs each axis of its inputs becomes, and the paths that this gives
 * through a graph. It is read from the index maps, or from those of an operator's expansion. */
#pragma once

#include "graph/operator.h"

typedef enum AxisChange {
    AXIS_KEPT,
    AXIS_SLICED,
    AXIS_EXTENDED, /* by padding or joining */
    AXIS_RESAMPLED,
    AXIS_WINDOWED,
    AXIS_MIXED, /* each position of the result reads several, in some other way */
    AXIS_MERGED,
    AXIS_SPLIT,
    AXIS_REGROUPED, /* both at once */
    /* The axis ends in these. */
    AXIS_CONTRACTED,
    AXIS_REDUCED,
    AXIS_LOOKED_UP,
    AXIS_DROPPED,  /* one position is read */
    AXIS_MEASURED, /* no element is read */
    AXIS_LOST,     /* all is read, and no map says how */
    AXIS_CHANGE_COUNT,
} AxisChange;

typedef struct Axis {
    const Value *value;
    int number;
} Axis;

typedef struct AxisLink {
    const Node *node;
    Axis from, to; /* `to` has no value where the axis ends */
    AxisChange change;
    int64_t stride; /* of a slice or window; 0 if it is neither, or not constant */
    /* Where a reshape merges or splits: what one step of the short axis is in the long one; else 0.
     * So an axis that is merged and split off again is told from those that it was merged with. */
    Dim place;
} AxisLink;

typedef LIST(AxisLink) AxisLinks;
typedef LIST(Axis) AxisList;

static inline Dim axis_size(Axis axis) {
    return axis.value->type.shape.dims[axis.number];
}

/* At least one link for each axis of each input, unless the node has not been inferred. */
AxisLinks node_axis_links(const Node *node, Arena *arena);

/* Remembers the links of the nodes that it has seen. `(Lineage){.links.arena = arena}` is new. */
typedef struct Lineage {
    Table links;
} Lineage;

const AxisLinks *lineage_links(Lineage *lineage, const Node *node);

/* All links that lead to the axis, and all that lead on from it, in running order. */
AxisLinks lineage_before(Lineage *lineage, Axis axis);
AxisLinks lineage_after(Lineage *lineage, Axis axis);

/* For a node that fails inference: the axes of computed values whose sizes it cannot accept. */
AxisList node_clashing_axes(const Node *node, Arena *arena);
