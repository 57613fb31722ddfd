/* A target as data: the operators that it has, and in which layouts, element types and sizes.
 *
 *     {"Conv", .condition = node_is_depthwise, .min_rank = 4, .max_rank = 4,
 *      .inputs = {CHANNELS_LAST, LAYOUT(1, 2, 3, 0)}, .outputs = {CHANNELS_LAST}},
 *     {"Add|Sub|Mul", .elements = ELEMENT_BIT(FLOAT) | ELEMENT_BIT(INT32), .max_rank = 6},
 *     {"Softmax", .last_axis = true},
 */
#pragma once

#include "ops/layout_call.h"

/* A zeroed layout is ONNX's own. */
typedef struct Layout {
    bool is_channels_last; /* axis 1 goes last, at any rank */
    Order order;           /* for operands of just this rank */
} Layout;

#define CHANNELS_LAST                                                                              \
    { .is_channels_last = true }
#define LAYOUT(...)                                                                                \
    {                                                                                              \
        .order = { sizeof((int8_t[]){__VA_ARGS__}), {__VA_ARGS__} }                                \
    }

/* A set of element types; 0 stands for all. */
typedef uint32_t Elements;
#define ELEMENT_BIT(NAME) (UINT32_C(1) << ELEMENT_##NAME)

/* A string attribute is one of `choices`, as "nearest|linear"; each number of any other lies in
 * [lowest, highest]. A window's "kernel_shape" and "pads" count however the node implies them. */
typedef struct AttributeLimit {
    const char *name, *choices;
    double lowest, highest;
} AttributeLimit;

/* One form in which a backend has some operators. A zeroed field sets no limit. */
typedef struct Support {
    const char *operators; /* with their newest meaning, as "Add|Sub" or "com.microsoft.Gelu" */
    Elements elements;     /* of the inputs that share the type T, or else of input 0 */
    int min_rank;          /* of input 0 */
    int max_rank;          /* of every operand */
    int64_t max_size;      /* of any axis of any operand */
    unsigned constants;    /* a bit for each input that, if given, must be constant */
    bool last_axis;        /* it works along the last axis alone; layouts are chosen to suit */
    bool transposes; /* a MatMul takes in a Transpose of an operand's last two axes for free */
    const AttributeLimit *limits; /* closed by a zeroed entry */
    bool (*condition)(const Node *node, Error *why);

    /* If any is set, the node becomes a call as ops/layout_call.h describes. Otherwise it stays a
     * plain node, and works in whichever order of axes moves the fewest bytes. */
    Layout inputs[MAX_LAID_OPERANDS], outputs[MAX_LAID_OPERANDS];

    const struct Support *more; /* in the entry that closes a list: another list to go on with */
} Support;

typedef struct Backend {
    const char *name;
    const Support *supports;  /* closed by a zeroed entry; the first that takes a node applies */
    bool has_other_operators; /* those that no entry names are taken as they are */
    bool ignores_opset;       /* it is not written as ONNX, so nodes are of the newest opset */
    bool absorbs_shuffles;    /* it slices and joins channels faster than it shuffles them */
    Elements elements;        /* for entries that give none */
    int max_rank;             /* of every tensor */
    int64_t max_bytes;        /* of every tensor of constant shape */

    /* Optional: builds a node that no entry takes in another way, in ONNX's layouts. It is tried
     * before Casts, merged axes and the operator's expansion, and again on what it builds. False,
     * with nothing built, if it knows none. */
    bool (*respell)(const struct Backend *backend, Builder *builder, const Node *node,
                    Value **outputs);
} Backend;

/* This entry, or at the end of a list the first of the one that it goes on with; else NULL. */
static inline const Support *support_from(const Support *support) {
    return !support || support->operators ? support : support->more;
}

#define EACH_SUPPORT(support, backend)                                                             \
    for (const Support *support = support_from((backend)->supports); support;                      \
         support = support_from(support + 1))

/* Plain ONNX, and ONNX with every windowed and per-channel operator channels-last. */
extern const Backend backend_onnx, backend_nhwc;

extern const Backend backend_nnef;

/* The built-in backends, and then NULL. */
const Backend *backend_at(int position);

/* The built-in backend with this name, or NULL. A format's backend has the format's name. */
const Backend *backend_named(const char *name);

/* Their names between commas. */
const char *backend_names(Arena *arena);

/* A built-in backend, or else the one that a YAML file describes; NULL on failure. */
const Backend *backend_load(const char *name_or_path, const Vocabulary *vocabulary, Arena *arena,
                            Error *error);

/* The entry that takes the node, or NULL with the reason in `why`, which may be NULL. */
const Support *backend_support(const Backend *backend, const Node *node, Error *why);

/* Whether some entry is for the operator, in whichever form. */
bool backend_has_operator(const Backend *backend, const Operator *op);

/* The element types in which some entry has the node's operator; 0 if none has it. */
Elements backend_elements(const Backend *backend, const Node *node);

/* Of the ranks at which some entry has it, the one nearest to `rank`. */
int backend_nearest_rank(const Backend *backend, const Node *node, int rank);

/* Whether a node that the entry takes is in its layouts already. */
bool support_is_met(const Support *support, const Node *node);

/* How the entry holds the node's operands; false if all are as ONNX has them. */
bool support_orders(const Support *support, const Node *node, OperandOrders *orders);

/* A condition: the node is a Conv with one input channel in each of several groups. */
bool node_is_depthwise(const Node *node, Error *why);
