/* Errors are sticky: the first cause stays, and callers add where it happened as they return. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>

#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))

enum { ERROR_MESSAGE_SIZE = 4096 };

typedef struct Error {
    bool failed;
    char message[ERROR_MESSAGE_SIZE];
} Error;

/* All return false, so that `return error_set(...)` reports and fails in one statement. */
PRINTF_LIKE(2) bool error_set(Error *error, const char *format, ...);
bool error_set_list(Error *error, const char *format, va_list arguments);

/* Turns "cause" into "place: cause". */
PRINTF_LIKE(2) bool error_locate(Error *error, const char *format, ...);

/* Adds an indented line that says how to go on. */
PRINTF_LIKE(2) bool error_note(Error *error, const char *format, ...);
