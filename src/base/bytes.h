/* Comparing borrowed bytes. */
#pragma once

#include "base/list.h"

#include <string.h>

static inline Bytes bytes_of_string(const char *string) {
    return (Bytes){(const uint8_t *)string, strlen(string)};
}

static inline bool bytes_equal(Bytes a, Bytes b) {
    return a.size == b.size && (!a.size || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool bytes_have_prefix(Bytes bytes, const char *prefix) {
    return bytes.size >= strlen(prefix) && memcmp(bytes.data, prefix, strlen(prefix)) == 0;
}

/* What follows the first `count` bytes, which must be there. */
static inline Bytes bytes_skip(Bytes bytes, size_t count) {
    return (Bytes){bytes.data + count, bytes.size - count};
}
