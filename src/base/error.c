#include "base/error.h"

#include <stdio.h>
#include <string.h>

static void append_list(Error *error, const char *format, va_list arguments) {
    size_t used = strlen(error->message);
    vsnprintf(error->message + used, sizeof error->message - used, format, arguments);
}

PRINTF_LIKE(2) static void append(Error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    append_list(error, format, arguments);
    va_end(arguments);
}

bool error_set_list(Error *error, const char *format, va_list arguments) {
    if (!error->failed) {
        error->failed = true;
        error->message[0] = '\0';
        append_list(error, format, arguments);
    }
    return false;
}

bool error_set(Error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_set_list(error, format, arguments);
    va_end(arguments);
    return false;
}

bool error_locate(Error *error, const char *format, ...) {
    Error located = {0};
    va_list arguments;
    va_start(arguments, format);
    error_set_list(&located, format, arguments);
    va_end(arguments);
    append(&located, ": %s", error->message);
    *error = located;
    return false;
}

bool error_note(Error *error, const char *format, ...) {
    append(error, "\n  ");
    va_list arguments;
    va_start(arguments, format);
    append_list(error, format, arguments);
    va_end(arguments);
    return false;
}
