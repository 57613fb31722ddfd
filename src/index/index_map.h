/* An index map says which input elements make each element of one output.
 *
 * Its first loops are the output's axes, in order; more loops follow for what each element reduces
 * over or needs whole. An access gives, for each axis of an input, an index in terms of the loops,
 * and holds only inside its domain:
 *
 *     Conv   y[n,o,p] += x[n, c, 2p+i-1] * w[o,c,i]      x only where 0 <= 2p+i-1 < width
 *
 * A view copies each element from the first access whose domain holds, and its accesses leave no
 * element out. Any other operator reads all accesses whose domains hold. An input with no access
 * (a Reshape's target, a Slice's bounds) is a parameter: the map was built from it. */
#pragma once

#include "base/list.h"
#include "index/shape.h"

enum { MAX_LOOPS = 48 };

typedef enum LoopKind {
    LOOP_PARALLEL, /* an axis of the output */
    LOOP_REDUCING, /* combined by the operator's reducer, in any order */
    LOOP_WHOLE,    /* needed whole in some other way, as by Softmax */
    LOOP_DATA,     /* one position, which the data chooses, as by Gather */
} LoopKind;

typedef struct Loop {
    LoopKind kind;
    Dim extent;
} Loop;

/* 0 <= value < limit */
typedef struct Bound {
    Dim value, limit;
} Bound;

/* In place of an input's number: the element is zero (or false, or the empty string). */
enum { INPUT_ZERO = -1 };

typedef struct Access {
    int input;
    Shape shape;         /* of the input */
    Dim index[MAX_RANK]; /* one for each of its axes */
    LIST(Bound) domain;  /* all must hold */
} Access;

typedef LIST(Access *) Accesses;

typedef struct IndexMap {
    Arena *arena;
    Symbols *symbols;
    bool is_view;
    int rank; /* of the output */
    LIST(Loop) loops;
    Accesses accesses;
} IndexMap;

/* A map with one parallel loop for each axis of `output`, and no access yet. */
IndexMap *index_map_create(Arena *arena, Symbols *symbols, const Shape *output, bool is_view);

Shape index_map_output_shape(const IndexMap *map);

/* Whether it holds no symbol, so that it can be executed. */
bool index_map_is_constant(const IndexMap *map);

/* The variable of a loop; for `loop` below the rank, the position along that output axis. */
Dim index_map_variable(const IndexMap *map, int loop);

/* Stores the variable of every loop. */
void index_map_variables(const IndexMap *map, Dim *variables);

/* Adds a loop that is not parallel and returns its variable. */
Dim index_map_add_loop(IndexMap *map, LoopKind kind, Dim extent);

/* Adds an access whose indices are all 0 until the caller sets them. `shape` is NULL for
 * INPUT_ZERO. */
Access *index_map_add_access(IndexMap *map, int input, const Shape *shape);

/* Adds an access that reads each axis at the output's position, for the caller to shift. */
Access *index_map_add_aligned(IndexMap *map, int input, const Shape *shape);
/* Adds an access that broadcasts the input against the output, as NumPy does. */
Access *index_map_add_broadcast(IndexMap *map, int input, const Shape *shape);

/* Adds an access to the element at the same row-major position, as a Reshape has. */
Access *index_map_add_reshape(IndexMap *map, int input, const Shape *shape);

/* The index into an axis of size `size` that is broadcast along `variable`, of extent `extent`. */
Dim index_broadcast(Dim variable, Dim extent, Dim size);

/* The row-major position of an index within the axes [begin, end) of a shape, and back. */
Dim index_flatten(const Dim *index, const Shape *shape, int begin, int end);
void index_unflatten(Dim position, const Shape *shape, int begin, int end, Dim *index);

/* Whether the output is certain to have no element. */
bool index_map_is_empty(const IndexMap *map);

/* Narrows the domain to 0 <= value < limit. A bound that always holds is left out. */
void access_require(IndexMap *map, Access *access, Dim value, Dim limit);

/* Narrows the domain to where every index lies inside the input: what padding means. */
void access_require_inside(IndexMap *map, Access *access);

/* The row-major position in the input that the access reads. */
Dim access_position(const Access *access);

/* A bit for each loop that the access's indices follow, and for each of the map's of one kind. */
uint64_t access_loops(const Access *access);
uint64_t index_map_loops_of_kind(const IndexMap *map, LoopKind kind);

/* The first access to `input`, or NULL. */
const Access *index_map_find_access(const IndexMap *map, int input);

/* How many points of the loop nest do work, counting padding but not the gaps that a domain of
 * the form "index % stride == 0" leaves. For a contraction, its multiply-adds. */
Dim index_map_work(const IndexMap *map);

/* Such as "y[i0,i1] += a[i0,i2], b[i2,i1]". */
const char *index_map_text(const IndexMap *map, Arena *arena);
