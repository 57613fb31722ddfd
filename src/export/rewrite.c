/* Visiting and rebuilding scalar expressions, each shared part once. */
#include "export/scalar.h"

typedef struct Rewriter {
    Pool *pool;
    ScalarChange change;
    void *user;
    Table done;
} Rewriter;

static const Scalar *rewrite_part(Rewriter *rewriter, const Scalar *scalar) {
    const Scalar *result = table_get_pointer(&rewriter->done, scalar);
    if (result)
        return result;
    Scalar copy = *scalar;
    for (int i = 0; i < 3 && scalar->operands[i]; i++)
        copy.operands[i] = rewrite_part(rewriter, scalar->operands[i]);
    result = rewriter->change(rewriter->pool, &copy, rewriter->user);
    *table_pointer_slot(&rewriter->done, scalar) = (void *)result;
    return result;
}

const Scalar *scalar_rewrite(Pool *pool, const Scalar *scalar, ScalarChange change, void *user) {
    Rewriter rewriter = {pool, change, user, {.arena = arena_create(pool->arena)}};
    const Scalar *result = rewrite_part(&rewriter, scalar);
    arena_destroy(rewriter.done.arena);
    return result;
}

typedef struct Replacements {
    const Dim *values;
    int count;
} Replacements;

static Dim replace_loop(void *user, Dim variable) {
    const Replacements *replacements = user;
    int loop = dim_loop_number(variable);
    return loop >= 0 && loop < replacements->count ? replacements->values[loop] : variable;
}

static const Scalar *substitute_part(Pool *pool, Scalar *part, void *replacements) {
    for (int i = 0; i < part->dim_count; i++)
        part->dims[i] = dim_substitute(part->dims[i], replace_loop, replacements);
    return scalar_make(pool, part);
}

const Scalar *scalar_substitute(Pool *pool, const Scalar *scalar, const Dim *values, int count) {
    return scalar_rewrite(pool, scalar, substitute_part, &(Replacements){values, count});
}

static const Scalar *load_by_position(Pool *pool, Scalar *part, void *user) {
    (void)user;
    return part->kind == SCALAR_LOAD
               ? scalar_load_position(pool, part->array, scalar_position(part))
               : scalar_make(pool, part);
}

const Scalar *scalar_by_positions(Pool *pool, const Scalar *scalar) {
    return scalar_rewrite(pool, scalar, load_by_position, NULL);
}

static void gather_parts(const Scalar *scalar, Table *seen, Scalars *parts, Arena *arena) {
    if (table_get_pointer(seen, scalar))
        return;
    *table_pointer_slot(seen, scalar) = seen;
    for (int i = 0; i < 3 && scalar->operands[i]; i++)
        gather_parts(scalar->operands[i], seen, parts, arena);
    LIST_PUSH(arena, parts, scalar);
}

Scalars scalar_parts(const Scalar *scalar, Arena *arena) {
    Table seen = {.arena = arena_create(arena)};
    Scalars parts = {0};
    gather_parts(scalar, &seen, &parts, arena);
    arena_destroy(seen.arena);
    return parts;
}

Scalars scalar_loads(const Scalar *scalar, Arena *arena) {
    Scalars parts = scalar_parts(scalar, arena), loads = {0};
    LIST_EACH (part, &parts)
        if ((*part)->kind == SCALAR_LOAD)
            LIST_PUSH(arena, &loads, *part);
    return loads;
}
