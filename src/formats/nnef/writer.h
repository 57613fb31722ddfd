/* Writing graph.nnef, one operation to a statement. The writer first keeps to what both Khronos and
 * tract load. If some node needs tract's dialect, it starts again and uses that freely. */
#pragma once

#include "base/text.h"
#include "formats/format.h"
#include "ops/arithmetic_parts.h"

/* The body of the graph, or of a scan's fragment. */
typedef struct Block {
    Text text;
    Table operands; /* what stands for each value: an identifier or a literal */
    Table sizes;    /* for a Dim, an expression that reads it from the shape of a tensor */
} Block;

typedef struct Writer {
    Arena *arena;
    Error *error;
    Destination *files; /* graph.nnef, then the variables */
    bool in_tract;
    const char *reason; /* why the standard does not suffice; NULL while it does */
    bool uses_onnx_registry;
    Table identifiers;
    Table reserved; /* for the value of an output, the output's identifier */
    Table labels;   /* for each Tensor that has a file */
    Table symbols;  /* the identifier of each Dim that is a symbol */
    Text extensions, comments, fragments;
    Block *block;
} Writer;

/* Adds graph.nnef and the variables to `files`, and says which dialect they are in. */
bool nnef_write(const Model *model, Destination *files, Error *error);

/* write.c */

/* Notes that `what`, such as "the operation tract_core_erf", is not in the standard. */
PRINTF_LIKE(2) void writer_needs_tract(Writer *writer, const char *format, ...);

/* The standard computes only with floats. */
void writer_needs_floats(Writer *writer, const Value *value);

/* Returns "", which serves as an identifier from then on. */
PRINTF_LIKE(2) const char *writer_fail(Writer *writer, const char *format, ...);

PRINTF_LIKE(2) const char *phrase(Writer *writer, const char *format, ...);

/* Assigns the expression to a new identifier, which it returns. */
PRINTF_LIKE(2) const char *emit(Writer *writer, const char *format, ...);

/* Gives outputs of a node their own identifiers, and assigns the expression to them. */
void define(Writer *writer, Values results, const char *expression);

/* What stands for the value. Constants and sizes are written when they are first asked for. */
const char *operand(Writer *writer, const Value *value);

/* The value with leading axes up to a rank, as NNEF would add trailing ones. */
const char *operand_of_rank(Writer *writer, const Value *value, int rank);

const char *variable(Writer *writer, const Tensor *tensor, const char *name);

Block block_create(Writer *writer);
void write_nodes(Writer *writer, const Graph *graph);

/* Lets the sizes of the value be read from what stands for it. */
void writer_note_sizes(Writer *writer, const Value *value, const char *identifier);

/* sizes.c */

/* Whether the size follows from the inputs' symbols and the shapes of what has been written. */
bool size_can_be_written(const Writer *writer, Dim size);
const char *size_text(Writer *writer, Dim size);

/* Such as "[1, 2 * N]". */
const char *sizes_text(Writer *writer, const Dim *sizes, int count);
const char *integers_text(Writer *writer, const int64_t *integers, int count);
const char *axes_text(Writer *writer, unsigned mask);
const char *real_text(Writer *writer, double real);

/* Each of the rest gives the expression for the node's one output, or else defines all outputs and
 * returns NULL. */
typedef struct NodeWriter {
    const char *operators;
    const char *(*write)(Writer *writer, const Node *node);
} NodeWriter;

/* Each is closed by a zeroed row. */
extern const NodeWriter view_writers[], arithmetic_writers[];

/* For a node that is one row of operations_plain. */
const char *write_plain(Writer *writer, const Node *node);
const char *write_scan(Writer *writer, const Node *node);

/* write_views.c */

/* An expression for a tensor without elements. */
const char *empty_text(Writer *writer, const Type *type);

/* Appends an item to others between commas. */
void list_append(Text *list, const char *item);

/* Emits the first element of an axis and those at each stride after it. */
const char *emit_strided(Writer *writer, const char *input, int axis, Dim size, int64_t stride);

/* Emits `name(input, axes = [...])`, unless there are no axes. */
const char *emit_on_axes(Writer *writer, const char *name, const char *input, unsigned mask);
