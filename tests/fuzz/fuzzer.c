/* libFuzzer's entry points: `fuzzer --target=NAME [libFuzzer's options] CORPUS`. */
#include "fuzz/targets.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);

static const FuzzTarget *target;

/* A large allocation fails, and so reaches the library's own handling of that. */
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
__attribute__((visibility("default"))) const char *__asan_default_options(void) {
    return "allocator_may_return_null=1:max_allocation_size_mb=128:malloc_context_size=0:"
           "quarantine_size_mb=16:handle_abort=1";
}

__attribute__((visibility("default"))) int LLVMFuzzerInitialize(const int *count,
                                                                char ***arguments) {
    static const char option[] = "--target=";
    for (int i = 1; i < *count; i++)
        if (!strncmp((*arguments)[i], option, strlen(option)))
            target = fuzz_target_named((*arguments)[i] + strlen(option));
    if (target)
        return 0;
    (void)fprintf(stderr, "give %sNAME, with one of these names:\n", option);
    for (int row = 0; fuzz_target_at(row); row++)
        (void)fprintf(stderr, "  %s\n", fuzz_target_at(row)->name);
    exit(2);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fuzz_target_try(target, (Bytes){data, size}, &(Error){0});
    return 0;
}

/* One change in eight is to the bytes, whatever the target's own mutator could do. */
__attribute__((visibility("default"))) size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size,
                                                                      size_t most, unsigned seed) {
    Random random = {seed};
    if (!target->mutate || random_bits(&random) % 8 == 0)
        return LLVMFuzzerMutate(data, size, most);
    Arena *arena = arena_create(NULL);
    Bytes changed = target->mutate((Bytes){data, size}, &random, arena);
    if (changed.size && changed.size <= most) {
        size = changed.size;
        memmove(data, changed.data, size);
    }
    arena_destroy(arena);
    return size;
}
