/* One fuzzing target for each reader. The fuzzer and the tests of its findings share them. */
#pragma once

#include "base/arena.h"
#include "base/bytes.h"
#include "base/random.h"

typedef struct FuzzTarget {
    const char *name; /* also of its folders of seeds and findings */

    /* Reads the input and does what a user would with it. False, with the error, if it is refused;
     * a finding aborts. */
    bool (*body)(Bytes contents, Arena *arena, Error *error);

    /* Optional: a changed input that is likely to be still well formed. */
    Bytes (*mutate)(Bytes contents, Random *random, Arena *arena);
} FuzzTarget;

/* NULL past the last, and for an unknown name. */
const FuzzTarget *fuzz_target_at(int position);
const FuzzTarget *fuzz_target_named(const char *name);

/* The body, in an arena of its own. To run out of memory is a finding. */
bool fuzz_target_try(const FuzzTarget *target, Bytes contents, Error *error);
