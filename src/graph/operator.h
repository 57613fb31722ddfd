/* An operator is one descriptor, an entry in the table of its family's file under src/ops.
 *
 * All hooks take a node whose inputs carry types and, where known, constants. Evaluation presents
 * its tensors in just that way and runs the shape rule first, so the rule is the one place that
 * checks a node, and helpers that read a node serve symbolic and concrete shapes alike. */
#pragma once

#include "formula/formula.h"
#include "graph/model.h"
#include "index/index_map.h"

typedef struct Inference Inference;   /* graph/inference.h */
typedef struct Evaluation Evaluation; /* graph/evaluation.h */
typedef struct Builder Builder;       /* graph/builder.h */

typedef enum OperatorKind {
    OPERATOR_OTHER,
    OPERATOR_VIEW,        /* moves elements; evaluation follows from the map */
    OPERATOR_ELEMENTWISE, /* shape, map and evaluation follow from broadcasting and the formula */
    OPERATOR_REDUCTION,   /* contractions and pools too; evaluation follows from map and formulas */
} OperatorKind;

typedef enum OperatorFlag {
    /* How its hooks are called. */
    OPERATOR_UNRANKED = 1 << 0,       /* the shape rule copes with inputs of unknown type or rank */
    OPERATOR_SHARES = 1 << 1,         /* an evaluated output may point into an input or attribute */
    OPERATOR_ANY_ATTRIBUTES = 1 << 2, /* takes attributes that it does not declare */

    /* What passes must respect. */
    OPERATOR_RANDOM = 1 << 3,      /* may give another result each time: never folded or merged */
    OPERATOR_QUANTIZING = 1 << 4,  /* backends look for it, so it stays even on constants */
    OPERATOR_JUMPS = 1 << 5,       /* turns a rounding difference into a jump, as ArgMax does */
    OPERATOR_NEEDS_FLOAT = 1 << 6, /* converts, counts or takes coordinates: not for float16 */

    /* What they may make use of. */
    OPERATOR_MEASURES = 1 << 7,    /* reads the shape of its input, and no element */
    OPERATOR_COMMUTES = 1 << 8,    /* f(x, y) is f(y, x) */
    OPERATOR_INVOLUTION = 1 << 9,  /* f(f(x)) is x */
    OPERATOR_IDEMPOTENT = 1 << 10, /* f(f(x)) is f(x) */
    OPERATOR_WEIGHTED = 1 << 11,   /* proportional to input 1, but for a bias that is input 2 */
    OPERATOR_ALONG_AXIS = 1 << 12, /* treats all axes alike but the one that "axis" names */
    OPERATOR_RECURS = 1 << 13,     /* a cell that ops/recurrent.h describes */
} OperatorFlag;

/* In a formula x, y and z are inputs 0, 1 and 2, and other names are numeric attributes. */
typedef struct Arithmetic {
    /* An element-wise operator's result, or the term of a reduction. With more inputs than it
     * names, it is folded over them from the left. */
    const char *formula;
    /* Of a reduction or running total: ADD, MULTIPLY, MIN or MAX; and the result from the `total`
     * and `count` of the terms, and from inputs that no reducing loop indexes. NULL means "total".
     */
    FormulaOpcode reducer;
    const char *finish;
} Arithmetic;

struct Operator {
    const char *name;
    const char *domain; /* NULL for the default one */
    int since;          /* the first opset with this meaning */
    int until;          /* the first opset without it; 0 for the newest meaning */
    OperatorKind kind;
    unsigned flags;

    /* A letter for each input, in lower case if it is optional; a closing * repeats the last.
     * T: the one element type that all T inputs share; I: any integer; R: any real; B: bool;
     * N: any number or bool; S: string; A: any tensor; Q: a sequence; V: any value. */
    const char *inputs;
    unsigned classes; /* of T; 0 means CLASS_NUMBER */
    int max_outputs;  /* 0 means 1 */
    const AttributeSpec *attributes;

    /* The shape rule: checks the node and gives each output its type. */
    bool (*infer)(Inference *inference, const Node *node);

    /* Fills in the map of one output, whose parallel loops are there; false if it has none. */
    bool (*index)(const Node *node, int output, IndexMap *map);

    Arithmetic arithmetic;
    ElementType result; /* of an element-wise operator, if it is not T */

    /* For arithmetic that depends on the node's attributes or inputs. */
    Arithmetic (*choose_arithmetic)(const Node *node);

    bool (*evaluate)(Evaluation *evaluation, const Node *node);

    /* Builds the same outputs from simpler operators. It stands in for a missing shape rule or
     * evaluation, and serves targets that lack the operator. It fails through the builder. */
    void (*expand)(Builder *builder, const Node *node, Value **outputs);

    /* The oldest opset that has this use of the operator, where the attributes' `since` does not
     * tell: an element type, a mode or an input that came later. */
    int (*oldest_opset)(const Node *node);

    const void *data; /* for hooks that serve several operators */
};

enum { ANY_OUTPUTS = 1 << 30 };

/* The operator of every call of a model-local function; its expansion is the body. */
extern const Operator operator_call;

static inline const char *operator_domain(const Operator *op) {
    return op->domain ? op->domain : "";
}

/* The declaration of an attribute, or NULL. */
const AttributeSpec *operator_find_spec(const Operator *op, const char *name);

Vocabulary *vocabulary_create(Arena *arena);
void vocabulary_add(Vocabulary *vocabulary, const Operator *op);

/* The operator with its meaning in that opset, or in the newest that has it if `opset` is 0. */
const Operator *vocabulary_find(const Vocabulary *vocabulary, const char *domain, const char *name,
                                int opset);

/* Whether the node, which may be NULL, is this default-domain operator with its newest meaning. */
bool node_is(const Node *node, const char *name);

static inline bool node_has_kind(const Node *node, OperatorKind kind) {
    return node && node->op && node->op->kind == kind;
}

static inline bool node_has_flag(const Node *node, unsigned any_of_flags) {
    return node && node->op && node->op->flags & any_of_flags;
}

/* Room for the node's outputs and for those that its operator could have besides. */
static inline int node_output_capacity(const Node *node) {
    return node->output_count + (node->op->max_outputs == ANY_OUTPUTS ? 0 : node->op->max_outputs);
}

/* An attribute that the operator declares, or its default. Lists default to empty. */
int64_t node_int(const Node *node, const char *name);
double node_real(const Node *node, const char *name);
const char *node_string(const Node *node, const char *name);
bool node_string_is(const Node *node, const char *name, const char *string);
Attribute node_value(const Node *node, const char *name);
/* Which of its declared choices a string attribute is, counted from 0; an int is its own number. */
int64_t node_choice(const Node *node, const char *name);

/* Whether one of the node's attributes only spells out its default. */
bool node_has_default(const Node *node, const Attribute *attribute);

/* An axis attribute that the shape rule has checked, counted from the front. */
int node_axis(const Node *node, const char *name, int rank);

/* Whether each input is a tensor of known type and rank, or known to be no tensor. */
bool node_inputs_are_ranked(const Node *node);

/* The map of one output of an inferred node, or NULL if it has none: it then needs everything. */
IndexMap *node_index_map(const Node *node, int output, Arena *arena);

/* Whether the node and all inside it are known and give the same result each time. */
bool node_is_pure(const Node *node);
