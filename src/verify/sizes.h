/* Finding sizes for the symbols of a model's inputs. The model's own shape rules, run on a copy
 * with concrete inputs, say which sizes it accepts, so nothing is executed to find out. */
#pragma once

#include "graph/model.h"

typedef struct SizeSymbol {
    Dim dim;
    int axis;       /* where it first appears */
    int64_t pinned; /* its size in a given tensor or the like, or -1 */
} SizeSymbol;

typedef struct Sizer {
    const Model *model;
    Model *probe; /* the copy, inferred with the sizes that were last tried */
    LIST(SizeSymbol *) symbols;
    const int64_t *applied; /* those sizes */
    Table by_dim;
    Arena *arena;
} Sizer;

/* A binding is an array with a size for each of the sizer's symbols. */

/* `given` has an entry, or NULL, for each input. These tensors and the fallbacks of the other
 * inputs pin their symbols. */
Sizer sizer_create(const Model *model, const Tensor *const *given, Arena *arena);

/* Fixes the symbols of one input to the constant sizes in `shape`, unless they are fixed. */
void sizer_pin(Sizer *sizer, int input, const Shape *shape);

/* Small sizes, distinct where the model allows it, and large enough that no axis inside the model
 * shrinks to one element if growing helps. Where none are found, those that came furthest. */
const int64_t *sizer_find(Sizer *sizer);

/* A binding like `sizes` with every free size `from` changed to `to`, and with other sizes changed
 * if they depend on those. NULL if there is no such size or the model accepts no such binding. */
const int64_t *sizer_vary(Sizer *sizer, const int64_t *sizes, int64_t from, int64_t to);

/* Infers the probe with this binding, as far as that goes. */
void sizer_apply(Sizer *sizer, const int64_t *sizes);

/* Such as "N=2, T=3". */
const char *sizer_text(const Sizer *sizer, const int64_t *sizes, Arena *arena);
