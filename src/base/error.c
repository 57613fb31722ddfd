#include "base/error.h"

#include "base/printable.h"

#include <stdio.h>
#include <string.h>

static const char note_start[] = "\n  ";

/* Whatever went into a message, it is only text, and only a note starts a line. */
static void escape(Error *error, size_t position) {
    char *message = error->message;
    while (message[position += printable_span(message + position)]) {
        char *rest = message + position++;
        if (!strncmp(rest, note_start, strlen(note_start)))
            continue;
        char escaped[ERROR_MESSAGE_SIZE];
        size_t room = sizeof error->message - (size_t)(rest - message);
        (void)snprintf(escaped, room, "\\x%02x%s", (unsigned char)*rest, rest + 1);
        memcpy(rest, escaped, strlen(escaped) + 1);
    }
}

static void append_list(Error *error, const char *format, va_list arguments) {
    size_t used = strlen(error->message);
    vsnprintf(error->message + used, sizeof error->message - used, format, arguments);
    escape(error, used);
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
    /* The cause may come first or last, so it is the middle that gives way. */
    size_t needed = strlen(located.message) + strlen(error->message) + sizeof ": ...";
    int half = ERROR_MESSAGE_SIZE / 4;
    if (needed > ERROR_MESSAGE_SIZE && strlen(error->message) > (size_t)2 * half)
        append(&located, ": %.*s...%s", half, error->message, strchr(error->message, 0) - half);
    else
        append(&located, ": %s", error->message);
    *error = located;
    return false;
}

bool error_note(Error *error, const char *format, ...) {
    append(error, "%s", note_start);
    va_list arguments;
    va_start(arguments, format);
    append_list(error, format, arguments);
    va_end(arguments);
    return false;
}
