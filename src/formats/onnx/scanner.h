/* The tokens of ONNX's textual syntax. Failure is sticky: it moves the scanner to the end of the
 * text, so every loop stops and a parser checks once. */
#pragma once

#include "base/decimal.h"
#include "base/list.h"

typedef struct Scanner {
    Bytes text;
    size_t position;
    int depth;
    Arena *arena;
    Error *error;
} Scanner;

/* Skips a byte order mark. */
Scanner scanner_create(Bytes text, Arena *arena, Error *error);

/* Fails with the line and column of the next token. */
PRINTF_LIKE(2) void scanner_fail(Scanner *scanner, const char *format, ...);

/* Fails with "expected WHAT but found ...". */
void scanner_fail_expected(Scanner *scanner, const char *what);

/* The first character of the next token, or -1 at the end. */
int scanner_peek(Scanner *scanner);

/* Takes the character if it comes next. */
bool scanner_accept(Scanner *scanner, char character);

/* Takes these characters, or fails. */
void scanner_expect(Scanner *scanner, const char *characters);

/* Steps through "item, item" and the closing character, with `*count` starting at 0:
 *     for (int count = 0; scanner_next_item(scanner, ')', &count);) */
bool scanner_next_item(Scanner *scanner, char closing, int *count);

/* The identifier that comes next, which may be empty, without taking it. */
Bytes scanner_peek_word(Scanner *scanner);

/* Takes this identifier if it comes next. */
bool scanner_accept_word(Scanner *scanner, const char *word);

bool scanner_has_name(Scanner *scanner);

/* An identifier or a quoted string. */
const char *scanner_name(Scanner *scanner);
Bytes scanner_string(Scanner *scanner);
Bytes scanner_quoted(Scanner *scanner, char quote);

/* Whether a number comes next that has a point or an exponent, or is inf or nan. */
bool scanner_has_real(Scanner *scanner);
double scanner_real(Scanner *scanner, Precision precision);

/* With `is_unsigned`, the bits of a uint64. */
int64_t scanner_integer(Scanner *scanner, bool is_unsigned);

/* Whether the name can be written without quotes wherever a name may stand. */
bool is_plain_name(const char *name);

/* Whether the word begins a type. */
bool is_type_word(Bytes word);
