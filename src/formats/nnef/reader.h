/* Reading is evaluating: the graph's assignments run in turn, fragments are expanded as they are
 * called, and each operation adds nodes. Failure is sticky, as it is for a Builder: whatever fails
 * returns something harmless of the kind that was asked for. */
#pragma once

#include "formats/nnef/bundle.h"
#include "formats/nnef/operations.h"
#include "ops/arithmetic_parts.h"

/* What a model and its submodels share. */
typedef struct Expansion {
    int64_t steps_left; /* a fragment may call itself, so a short text can ask for any amount */
    int paid_values;    /* how many of the model's have been taken from those */
    int depth, scan_depth;
    Table routines;  /* the Operations that have been called, parsed */
    Table submodels; /* each Reader, by the outer one and the label */
} Expansion;

typedef struct Reader {
    Builder *builder;
    Arena *arena; /* lives while the model is read */
    Expansion *expansion;
    Bundle bundle;
    Document document;
    Table names;
    Scanner quantization;
    Table quantized; /* the call in graph.quant for each identifier */
    Table variables; /* each Tensor, by its label */
    Table sizes;     /* the scalar for each symbol that an input's shape has shown */
    Value *argument; /* in a submodel, what the `external` being read stands for */
    int nesting;     /* how many models lie around this one */
    bool is_in_external, is_located;
} Reader;

typedef struct Scope {
    Table items;
    const struct Scope *outer; /* of a comprehension */
    bool is_built_in;          /* the expressions are a row's, and have no position in a file */
} Scope;

/* An operation with its arguments. */
struct Call {
    Reader *reader;
    Builder *builder;
    const Operation *operation;
    const Parameters *parameters;
    const char *generic;
    Scope scope;
};

typedef struct Integers {
    const int64_t *items;
    int count;
} Integers;

/* read.c */

bool nnef_read(const Source *source, Model *model, Error *error);

/* evaluate.c */

Scope scope_create(const Reader *reader);
void scope_set(Scope *scope, const char *name, Item item);
Item evaluate(Reader *reader, const Scope *scope, const Expression *expression);

/* Gives the names in `target`, which may be an array or tuple of them, their parts of `item`. */
void assign(Reader *reader, Scope *scope, const Expression *target, Item item);

/* Runs the body on the arguments in `scope`, and returns a tuple of the results. */
Item run_fragment(Reader *reader, const Fragment *fragment, Scope *scope);

/* Calls what `call` names, with `first`, unless that is NULL, before its own arguments. */
Item invoke(Reader *reader, const Scope *scope, const Expression *call, const Item *first);

/* Pays for the steps and for what has been built since, and fails once the expansion has passed its
 * limit. A loop that builds asks in each round. */
bool reader_spend(Reader *reader, int64_t steps);

/* Fails now if so many more values would pass it. */
bool reader_foresee(Reader *reader, int64_t values);

/* Pays for going through the item, if it is a string or a symbol. */
bool reader_spend_on_text(Reader *reader, Item item);

/* literals.c: what is computed while reading. Each is false where the items are not of its kind. */

bool compute_operator(Reader *reader, const char *name, const Item *operands, int count,
                      Item *result);
bool compute_function(Reader *reader, const char *name, Item argument, Item *result);
Item compute_subscript(Reader *reader, Item sequence, Item index);
Item compute_range(Reader *reader, Item sequence, const Item *begin, const Item *end);

/* items.c */

static inline bool reader_failed(const Reader *reader) {
    return reader->builder->error->failed;
}

PRINTF_LIKE(2) Item reader_fail(Reader *reader, const char *format, ...);

/* Fails with "expected WANTED but found" the kind of the item. */
Item reader_fail_kind(Reader *reader, const char *wanted, Item item);

static inline Item item_of_tensor(Value *tensor) {
    return (Item){ITEM_TENSOR, .tensor = tensor};
}

static inline bool item_is_list(Item item) {
    return item.kind == ITEM_ARRAY || item.kind == ITEM_TUPLE;
}

Item item_of_tensors(Reader *reader, ItemKind kind, Value *const *tensors, int count);

/* After a failure, parts may be missing. */
Value *reader_concat(Reader *reader, Values parts, int axis);

/* Literals become a tensor of `element`, or of their own type if that is unknown. A tensor stays
 * as it is. */
Value *item_tensor(Reader *reader, Item item, ElementType element);

/* These take a constant tensor too. */
int64_t item_integer(Reader *reader, Item item);
double item_real(Reader *reader, Item item);
const char *item_string(Reader *reader, Item item);

/* The item as an array: a vector becomes its elements, and a single item the only one. */
Item item_list(Reader *reader, Item item);

/* Whether it is an integer or a constant tensor of one. */
bool item_is_constant(Item item);

/* A size or position, which may be computed, as an int64 vector of one entry. */
Value *item_size(Reader *reader, Item item);

Item call_item(const Call *call, const char *name);
Value *call_tensor(const Call *call, const char *name);
int64_t call_integer(const Call *call, const char *name);
double call_real(const Call *call, const char *name);
const char *call_string(const Call *call, const char *name);
Item call_list(const Call *call, const char *name);
Integers call_integers(const Call *call, const char *name);

/* An axis counted from the front, and a bit for each of several. */
int call_axis(const Call *call, const char *name, int rank);
unsigned call_axes(const Call *call, const char *name, int rank);

/* The items as one int64 vector. */
Value *call_sizes(const Call *call, const char *name);

/* Which of `choices`, written as "a|b", a string is; fails, and gives 0, if none. */
int call_choice(const Call *call, const char *name, const char *choices);

/* The element type that a string names as tract does. */
ElementType call_element(const Call *call, const char *name);

/* The element type in `external<integer>(...)`; float if there is none. */
ElementType call_generic(const Call *call);

/* tract's optional tensors default to `false`. */
static inline bool call_has(const Call *call, const char *name) {
    return call_item(call, name).kind != ITEM_LOGICAL;
}

/* read_arithmetic.c */

/* What a row with only `onnx` does. */
Item read_plain(Call *call);

/* NNEF aligns leading axes, so the operands of lower rank get trailing ones. */
void align_ranks(Builder *builder, Value **operands, int count);

/* read_scan.c */

Item read_scan(Call *call);

/* quantization.c */

/* What the tensor of this identifier stands for, given what its statement computed. An input or
 * variable that holds the integers themselves is dequantized; any other is rounded. */
Value *read_quantized(Reader *reader, const char *identifier, Value *value);

/* The integers behind a value that read_quantized made, or else the value. */
Value *quantized_storage(Value *value);

/* For tract's integer products, whose operations have these parameters. */
#define REQUANTIZING "a0, a_scale, b0, b_scale, c0, c_scale"

/* The integers less the zero point in `name`, as floats. A vector of them runs along `axis`. */
Value *read_centered(const Call *call, Value *integers, const char *name, int axis);

/* Scales and rounds a sum of such products to the type that the parameter `type` names. */
Value *read_requantized(const Call *call, Value *sum, int axis, const char *type);
