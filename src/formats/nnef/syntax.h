/* graph.nnef and graph.quant as trees. Declared types are skipped: tract's files do not keep to
 * them, and every tensor's type follows from the operations. */
#pragma once

#include "base/limits.h"
#include "base/table.h"
#include "formats/onnx/scanner.h"

typedef enum ItemKind {
    ITEM_INTEGER,
    ITEM_REAL,
    ITEM_LOGICAL,
    ITEM_STRING,
    ITEM_SYMBOL, /* one of tract's symbolic sizes, by name */
    ITEM_ARRAY,
    ITEM_TUPLE,
    ITEM_TENSOR,
} ItemKind;

/* What an expression comes to. */
typedef struct Item {
    ItemKind kind;
    int count; /* of `items` */
    union {
        int64_t integer; /* a logical too */
        double real;
        const char *string;
        const struct Item *items;
        struct Value *tensor;
    };
} Item;

typedef enum ExpressionKind {
    EXPRESSION_LITERAL,
    EXPRESSION_NAME,
    EXPRESSION_ARRAY,
    EXPRESSION_TUPLE,
    EXPRESSION_CALL,          /* operators too: `a + b` calls "add" with `is_operator` set */
    EXPRESSION_CHOICE,        /* then, condition, otherwise */
    EXPRESSION_SUBSCRIPT,     /* sequence, index */
    EXPRESSION_RANGE,         /* sequence, begin, end; either bound may be NULL */
    EXPRESSION_COMPREHENSION, /* pairs of a target and a sequence; a condition or NULL; the item */
} ExpressionKind;

typedef struct Expression {
    ExpressionKind kind;
    size_t position;
    const char *name;
    const char *label;   /* of a named argument */
    const char *generic; /* the type in `external<integer>(...)`, or NULL */
    bool is_operator;
    Item literal;
    LIST(struct Expression *) operands;
} Expression;

typedef struct Parameter {
    const char *name;
    const Expression *fallback; /* or NULL */
} Parameter;

typedef LIST(Parameter) Parameters;

typedef struct Assignment {
    const Expression *target, *source;
} Assignment;

/* The graph is one too. */
typedef struct Fragment {
    const char *name;
    size_t position;
    Parameters parameters, results;
    LIST(Assignment) body;
} Fragment;

typedef struct Document {
    Scanner scanner; /* for positions */
    Fragment graph;
    Table fragments; /* those that have a body */
    Table symbols;   /* those that an extension declares */
    bool is_tracts;  /* it uses one of tract's extensions, or has tract's properties */
} Document;

bool parse_document(Bytes text, Document *document, Arena *arena, Error *error);

/* Stores the call for each tensor's identifier. */
bool parse_quantization(Scanner *scanner, Table *calls);

/* Reads "name, name: type, name = default" and the closing parenthesis. */
Parameters parse_parameters(Scanner *scanner);

bool parameters_have(const Parameters *parameters, const char *name);

/* Never NULL, even after a failure. */
Expression *parse_expression(Scanner *scanner);

/* Adds the line and column of `position` to the scanner's error. */
void syntax_locate(const Scanner *scanner, size_t position);
