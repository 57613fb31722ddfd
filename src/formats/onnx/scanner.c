#include "formats/onnx/scanner.h"

#include "base/bytes.h"
#include "graph/element.h"

#include <strings.h>

enum { LONGEST_NUMBER = 1200, LONGEST_SHOWN = 40 };

static bool is_digit(int character) {
    return character >= '0' && character <= '9';
}

static bool is_letter(int character) {
    return ((character | 0x20) >= 'a' && (character | 0x20) <= 'z') || character == '_';
}

static int character_at(const Scanner *scanner, size_t position) {
    return position < scanner->text.size ? scanner->text.data[position] : -1;
}

static size_t word_length(Bytes text) {
    size_t length = 0;
    while (length < text.size &&
           (is_letter(text.data[length]) || (length && is_digit(text.data[length]))))
        length++;
    return length;
}

static bool is_special_real(Bytes word) {
    const char *letters = (const char *)word.data;
    return (word.size == 3 &&
            (!strncasecmp(letters, "inf", 3) || !strncasecmp(letters, "nan", 3))) ||
           (word.size == 8 && !strncasecmp(letters, "infinity", 8));
}

bool is_type_word(Bytes word) {
    static const char *const keywords[] = {"undefined", "seq",    "map",
                                           "optional",  "opaque", "sparse_tensor"};
    char name[32] = "";
    if (word.size && word.size < sizeof name)
        memcpy(name, word.data, word.size);
    for (int position = 0; position < COUNT_OF(keywords); position++)
        if (string_equal(name, keywords[position]))
            return true;
    return element_from_name(name) != ELEMENT_UNKNOWN;
}

bool is_plain_name(const char *name) {
    Bytes word = bytes_of_string(name);
    return word.size && word_length(word) == word.size && !is_type_word(word) &&
           !is_special_real(word);
}

Scanner scanner_create(Bytes text, Arena *arena, Error *error) {
    while (bytes_have_prefix(text, "\xEF\xBB\xBF"))
        text = bytes_skip(text, 3);
    return (Scanner){.text = text, .arena = arena, .error = error};
}

int scanner_peek(Scanner *scanner) {
    for (bool in_comment = false;; scanner->position++) {
        int character = character_at(scanner, scanner->position);
        in_comment = character == '#' || (in_comment && character != '\n' && character != '\r');
        bool is_space = character == ' ' || (character >= '\t' && character <= '\r');
        if (character < 0 || !(in_comment || is_space))
            return character;
    }
}

void scanner_fail(Scanner *scanner, const char *format, ...) {
    if (scanner->error->failed)
        return;
    size_t line = 1;
    size_t column = 1;
    for (size_t position = 0; position < scanner->position; position++) {
        int character = character_at(scanner, position);
        bool ends_line =
            character == '\n' || (character == '\r' && character_at(scanner, position + 1) != '\n');
        line += ends_line;
        column = ends_line ? 1 : column + ((character & 0xC0) != 0x80);
    }
    va_list arguments;
    va_start(arguments, format);
    error_set_list(scanner->error, format, arguments);
    va_end(arguments);
    error_locate(scanner->error, "line %zu, column %zu", line, column);
    scanner->position = scanner->text.size;
}

void scanner_fail_expected(Scanner *scanner, const char *what) {
    Bytes token = scanner_peek_word(scanner);
    const char *found = "the end of the text";
    if (scanner_peek(scanner) >= 0) {
        token.size += !token.size;
        while (character_at(scanner, scanner->position + token.size) >= 0x80)
            token.size++;
        size_t size = token.size < LONGEST_SHOWN ? token.size : LONGEST_SHOWN;
        found = token.data[0] ? string_quote(scanner->arena,
                                             string_from_bytes(scanner->arena, token.data, size))
                              : "a zero byte (is the text UTF-16?)";
    }
    scanner_fail(scanner, "expected %s but found %s", what, found);
}

bool scanner_accept(Scanner *scanner, char character) {
    bool found = scanner_peek(scanner) == character;
    scanner->position += found;
    return found;
}

void scanner_expect(Scanner *scanner, const char *characters) {
    scanner_peek(scanner);
    if (bytes_have_prefix(bytes_skip(scanner->text, scanner->position), characters))
        scanner->position += strlen(characters);
    else
        scanner_fail_expected(scanner, string_quote(scanner->arena, characters));
}

bool scanner_next_item(Scanner *scanner, char closing, int *count) {
    if (scanner_accept(scanner, closing))
        return false;
    if ((*count)++ && !scanner_accept(scanner, ','))
        scanner_fail_expected(scanner, string_format(scanner->arena, "\",\" or \"%c\"", closing));
    return !scanner->error->failed;
}

Bytes scanner_peek_word(Scanner *scanner) {
    scanner_peek(scanner);
    Bytes rest = bytes_skip(scanner->text, scanner->position);
    return (Bytes){rest.data, word_length(rest)};
}

bool scanner_accept_word(Scanner *scanner, const char *word) {
    bool found = bytes_equal(scanner_peek_word(scanner), bytes_of_string(word));
    scanner->position += found ? strlen(word) : 0;
    return found;
}

bool scanner_has_name(Scanner *scanner) {
    return scanner_peek(scanner) == '"' || scanner_peek_word(scanner).size;
}

/* A backslash only makes the next character literal. */
Bytes scanner_quoted(Scanner *scanner, char quote) {
    if (scanner_peek(scanner) != quote) {
        scanner_fail_expected(scanner, "a quoted string");
        return bytes_of_string("");
    }
    size_t end = scanner->position + 1;
    while (end < scanner->text.size && scanner->text.data[end] != (uint8_t)quote)
        end += scanner->text.data[end] == '\\' ? 2 : 1;
    if (end >= scanner->text.size) {
        scanner_fail(scanner, "this string has no closing quote");
        return bytes_of_string("");
    }
    uint8_t *string = arena_allocate(scanner->arena, end - scanner->position, 1);
    size_t size = 0;
    for (size_t position = scanner->position + 1; position < end; position++) {
        position += scanner->text.data[position] == '\\';
        string[size++] = scanner->text.data[position];
    }
    scanner->position = end + 1;
    return (Bytes){string, size};
}

Bytes scanner_string(Scanner *scanner) {
    return scanner_quoted(scanner, '"');
}

const char *scanner_name(Scanner *scanner) {
    if (scanner_peek(scanner) == '"') {
        Bytes string = scanner_string(scanner);
        if (strlen((const char *)string.data) != string.size)
            scanner_fail(scanner, "a name holds a zero byte");
        return (const char *)string.data;
    }
    Bytes word = scanner_peek_word(scanner);
    if (!word.size)
        scanner_fail_expected(scanner, "a name");
    scanner->position += word.size;
    return string_from_bytes(scanner->arena, word.data, word.size);
}

static size_t skip_digits(const Scanner *scanner, size_t position) {
    while (is_digit(character_at(scanner, position)))
        position++;
    return position;
}

/* The length of the number that comes next, or 0. */
static size_t measure_number(Scanner *scanner, bool *is_real) {
    size_t sign = scanner_peek(scanner) == '-';
    size_t start = scanner->position + sign;
    Bytes word = bytes_skip(scanner->text, start);
    word.size = word_length(word);
    *is_real = is_special_real(word);
    if (*is_real)
        return sign + word.size;
    size_t whole = skip_digits(scanner, start);
    size_t end = character_at(scanner, whole) == '.' ? skip_digits(scanner, whole + 1) : whole;
    if ((character_at(scanner, end) | 0x20) == 'e') {
        int next = character_at(scanner, end + 1);
        end = skip_digits(scanner, end + 1 + (next == '+' || next == '-'));
    }
    *is_real = whole > start && end > whole;
    return whole > start ? end - scanner->position : 0;
}

bool scanner_has_real(Scanner *scanner) {
    bool is_real = false;
    measure_number(scanner, &is_real);
    return is_real;
}

double scanner_real(Scanner *scanner, Precision precision) {
    bool is_real = false;
    size_t length = measure_number(scanner, &is_real);
    char digits[LONGEST_NUMBER];
    size_t kept = length < sizeof digits ? length : 0;
    memcpy(digits, scanner->text.data + scanner->position, kept);
    digits[kept] = '\0';
    double real = 0;
    if (!length)
        scanner_fail_expected(scanner, "a number");
    else if (!decimal_parse(digits, precision, &real))
        scanner_fail(scanner, "this number is malformed or too large for a %s",
                     precision == PRECISION_FLOAT ? "float" : "double");
    else
        scanner->position += length;
    return real;
}

int64_t scanner_integer(Scanner *scanner, bool is_unsigned) {
    bool is_real = false;
    size_t length = measure_number(scanner, &is_real);
    if (is_real)
        scanner_fail(scanner, "expected an integer but found a real number");
    if (is_real || !length) {
        scanner_fail_expected(scanner, "an integer");
        return 0;
    }
    const uint8_t *digits = scanner->text.data + scanner->position;
    bool negative = digits[0] == '-';
    uint64_t limit = is_unsigned ? (negative ? 0 : UINT64_MAX) : (uint64_t)INT64_MAX + negative;
    uint64_t magnitude = 0;
    for (size_t position = negative; position < length; position++)
        if (__builtin_mul_overflow(magnitude, 10, &magnitude) ||
            __builtin_add_overflow(magnitude, digits[position] - '0', &magnitude) ||
            magnitude > limit) {
            scanner_fail(scanner, "this integer is out of range");
            return 0;
        }
    scanner->position += length;
    return (int64_t)(negative ? 0 - magnitude : magnitude);
}
