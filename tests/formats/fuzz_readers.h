/* A libFuzzer target for the readers: `clang -fsanitize=fuzzer` it with the library. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Reads the bytes as a model, which is then inferred, written and read again, and as each kind of
 * tensor file. Aborts if a refusal has no message or a written model cannot be read. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
