/* What is known of a value before the model runs. */
#pragma once

#include "graph/tensor.h"

typedef struct Type {
    Container container;
    ElementType element;     /* of a tensor, or of a map's keys; may be unknown */
    Shape shape;             /* of a tensor; the rank may be unknown */
    const struct Type *item; /* what a sequence, optional or map holds */
} Type;

Type type_unknown(void);
Type type_tensor(ElementType element, const Shape *shape); /* a NULL shape is of unknown rank */
Type type_holding(Container container, Type item, Arena *arena);

/* The type of a concrete value. The items of a sequence get an unknown rank. */
Type type_of_tensor(const Tensor *tensor, Arena *arena);

/* A tensor of known element type and rank. */
bool type_is_ranked(const Type *type);

/* A tensor of known element type and constant sizes. */
bool type_is_static(const Type *type);

/* What holds of a value that may have either type: sizes that differ become fresh. */
Type type_union(const Type *a, const Type *b, Symbols *symbols, Arena *arena);

/* The type with every size fresh. */
Type type_forget_sizes(const Type *type, Symbols *symbols, Arena *arena);

/* The type with each size substituted. */
Type type_substitute(const Type *type, DimReplacer replace, void *user, Arena *arena);

/* Such as "float[batch,3]" or "seq(int64[2])". */
const char *type_text(const Type *type, Arena *arena);

/* A zeroed tensor of a static type, and one whose contents are not yet set. */
Tensor *tensor_create_like(Arena *arena, const Type *type);
Tensor *tensor_reserve_like(Arena *arena, const Type *type);
