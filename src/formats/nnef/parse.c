#include "formats/nnef/syntax.h"

#include "base/bytes.h"

#include <ctype.h>

typedef struct Sign {
    const char *text, *operation;
    int precedence;
} Sign;

/* A sign comes before any that it begins with. */
static const Sign binary_signs[] = {
    {"in", "in", 1}, {"||", "or", 2}, {"&&", "and", 2}, {"==", "eq", 4}, {"!=", "ne", 4},
    {"<=", "le", 4}, {">=", "ge", 4}, {"<", "lt", 4},   {">", "gt", 4},  {"+", "add", 5},
    {"-", "sub", 5}, {"*", "mul", 6}, {"/", "div", 6},  {"^", "pow", 7},
};

static bool failed(const Scanner *scanner) {
    return scanner->error->failed;
}

static bool comes_next(Scanner *scanner, const char *text) {
    if (isalpha((unsigned char)*text) && !strpbrk(text, "\"'"))
        return bytes_equal(scanner_peek_word(scanner), bytes_of_string(text));
    scanner_peek(scanner);
    return bytes_have_prefix(bytes_skip(scanner->text, scanner->position), text);
}

static void expect_word(Scanner *scanner, const char *word) {
    if (!scanner_accept_word(scanner, word))
        scanner_fail_expected(scanner, string_quote(scanner->arena, word));
}

static bool has_string(Scanner *scanner) {
    return scanner_peek(scanner) == '"' || scanner_peek(scanner) == '\'';
}

static const char *parse_string(Scanner *scanner) {
    return (const char *)scanner_quoted(scanner, scanner_peek(scanner) == '\'' ? '\'' : '"').data;
}

/* tract's extended identifiers are strings behind an i. */
static const char *parse_identifier(Scanner *scanner) {
    if (comes_next(scanner, "i\"") || comes_next(scanner, "i'")) {
        scanner->position++;
        return parse_string(scanner);
    }
    if (!scanner_peek_word(scanner).size)
        scanner_fail_expected(scanner, "an identifier");
    return scanner_name(scanner);
}

static Expression *begin(Scanner *scanner, ExpressionKind kind) {
    Expression *expression = ARENA_NEW(scanner->arena, Expression);
    scanner_peek(scanner);
    *expression = (Expression){kind, scanner->position, .name = ""};
    return expression;
}

static void add(Scanner *scanner, Expression *expression, Expression *operand) {
    LIST_PUSH(scanner->arena, &expression->operands, operand);
}

static Expression *begin_operator(Scanner *scanner, const char *operation, const char *sign) {
    Expression *call = begin(scanner, EXPRESSION_CALL);
    call->name = operation;
    call->is_operator = true;
    scanner->position += strlen(sign);
    return call;
}

static void parse_arguments(Scanner *scanner, Expression *call) {
    call->kind = EXPRESSION_CALL;
    for (int count = 0; scanner_next_item(scanner, ')', &count);) {
        Expression *argument = parse_expression(scanner);
        if (argument->kind == EXPRESSION_NAME && scanner_accept(scanner, '=')) {
            const char *label = argument->name;
            argument = parse_expression(scanner);
            argument->label = label;
        }
        add(scanner, call, argument);
    }
}

/* `f<scalar>(` must not be taken for two comparisons. */
static const char *accept_generic(Scanner *scanner) {
    Scanner ahead = *scanner;
    if (!scanner_accept(&ahead, '<'))
        return NULL;
    Bytes type = scanner_peek_word(&ahead);
    ahead.position += type.size ? type.size : scanner_peek(&ahead) == '?';
    if (!scanner_accept(&ahead, '>') || scanner_peek(&ahead) != '(')
        return NULL;
    *scanner = ahead;
    return string_from_bytes(scanner->arena, type.data, type.size);
}

static Expression *parse_binary(Scanner *scanner, int lowest);
static Expression *parse_unary(Scanner *scanner);

static void parse_comprehension(Scanner *scanner, Expression *expression) {
    expression->kind = EXPRESSION_COMPREHENSION;
    do {
        add(scanner, expression, parse_unary(scanner));
        expect_word(scanner, "in");
        add(scanner, expression, parse_binary(scanner, 0));
    } while (scanner_accept(scanner, ','));
    add(scanner, expression, scanner_accept_word(scanner, "if") ? parse_expression(scanner) : NULL);
    expect_word(scanner, "yield");
    add(scanner, expression, parse_expression(scanner));
    scanner_expect(scanner, "]");
}

static Expression *parse_list(Scanner *scanner, Expression *list, ExpressionKind kind) {
    list->kind = kind;
    for (int count = 0; scanner_next_item(scanner, kind == EXPRESSION_ARRAY ? ']' : ')', &count);)
        add(scanner, list, parse_expression(scanner));
    return kind == EXPRESSION_TUPLE && list->operands.count == 1 ? list->operands.items[0] : list;
}

static Expression *parse_primary(Scanner *scanner) {
    Expression *expression = begin(scanner, EXPRESSION_LITERAL);
    Item *literal = &expression->literal;
    if (scanner_accept(scanner, '('))
        return parse_list(scanner, expression, EXPRESSION_TUPLE);
    if (scanner_accept(scanner, '[')) {
        if (!scanner_accept_word(scanner, "for"))
            return parse_list(scanner, expression, EXPRESSION_ARRAY);
        parse_comprehension(scanner, expression);
    } else if (has_string(scanner)) {
        *literal = (Item){ITEM_STRING, .string = parse_string(scanner)};
    } else if (scanner_accept_word(scanner, "true")) {
        *literal = (Item){ITEM_LOGICAL, .integer = true};
    } else if (scanner_accept_word(scanner, "false")) {
        *literal = (Item){ITEM_LOGICAL, .integer = false};
    } else if (scanner_peek_word(scanner).size && !comes_next(scanner, "inf")) {
        expression->kind = EXPRESSION_NAME;
        expression->name = parse_identifier(scanner);
        expression->generic = accept_generic(scanner);
        if (scanner_accept(scanner, '('))
            parse_arguments(scanner, expression);
    } else if (scanner_has_real(scanner)) {
        *literal = (Item){ITEM_REAL, .real = scanner_real(scanner, PRECISION_DOUBLE)};
    } else if (isdigit(scanner_peek(scanner)) || scanner_peek(scanner) == '-') {
        *literal = (Item){ITEM_INTEGER, .integer = scanner_integer(scanner, false)};
    } else {
        scanner_fail_expected(scanner, "an expression");
    }
    return expression;
}

static Expression *parse_subscripts(Scanner *scanner, Expression *sequence) {
    while (scanner_accept(scanner, '[')) {
        Expression *subscript = begin(scanner, EXPRESSION_SUBSCRIPT);
        add(scanner, subscript, sequence);
        add(scanner, subscript, scanner_peek(scanner) == ':' ? NULL : parse_expression(scanner));
        if (scanner_accept(scanner, ':')) {
            subscript->kind = EXPRESSION_RANGE;
            add(scanner, subscript,
                scanner_peek(scanner) == ']' ? NULL : parse_expression(scanner));
        }
        scanner_expect(scanner, "]");
        sequence = subscript;
    }
    return sequence;
}

static bool has_negative_number(Scanner *scanner) {
    return scanner_peek(scanner) == '-' && scanner->position + 1 < scanner->text.size &&
           isdigit(scanner->text.data[scanner->position + 1]);
}

/* Every recursion of the grammar passes through here or through parse_expression. */
static bool descend(Scanner *scanner) {
    if (++scanner->depth > 2 * MAX_SYNTAX_NESTING)
        scanner_fail(scanner, "expressions nest deeper than the limit of %d", MAX_SYNTAX_NESTING);
    return !failed(scanner);
}

static Expression *parse_unary(Scanner *scanner) {
    Expression *expression = NULL;
    bool is_negated = scanner_peek(scanner) == '-' && !has_negative_number(scanner);
    if (!descend(scanner)) {
        expression = begin(scanner, EXPRESSION_LITERAL);
    } else if (is_negated || scanner_peek(scanner) == '!') {
        expression = begin_operator(scanner, is_negated ? "neg" : "not", "-");
        add(scanner, expression, parse_unary(scanner));
    } else if (scanner_accept(scanner, '+')) {
        expression = parse_unary(scanner);
    } else {
        expression = parse_subscripts(scanner, parse_primary(scanner));
    }
    scanner->depth--;
    return expression;
}

static const Sign *next_sign(Scanner *scanner) {
    int next = scanner_peek(scanner);
    for (int row = 0; row < COUNT_OF(binary_signs); row++)
        if (binary_signs[row].text[0] == next && comes_next(scanner, binary_signs[row].text))
            return &binary_signs[row];
    return NULL;
}

static Expression *parse_binary(Scanner *scanner, int lowest) {
    Expression *left = parse_unary(scanner);
    for (const Sign *sign; (sign = next_sign(scanner)) && sign->precedence >= lowest;) {
        Expression *call = begin_operator(scanner, sign->operation, sign->text);
        add(scanner, call, left);
        add(scanner, call, parse_binary(scanner, sign->precedence + 1));
        left = call;
    }
    return left;
}

Expression *parse_expression(Scanner *scanner) {
    descend(scanner);
    Expression *expression = parse_binary(scanner, 0);
    if (scanner_accept_word(scanner, "if")) {
        Expression *choice = begin(scanner, EXPRESSION_CHOICE);
        add(scanner, choice, expression);
        add(scanner, choice, parse_expression(scanner));
        expect_word(scanner, "else");
        add(scanner, choice, parse_expression(scanner));
        expression = choice;
    }
    scanner->depth--;
    return expression;
}

static void skip_type(Scanner *scanner) {
    for (int depth = 0; !failed(scanner);) {
        int next = scanner_peek(scanner);
        size_t word = scanner_peek_word(scanner).size;
        if (!depth && (next == ',' || next == ')' || next == '='))
            return;
        depth += (next == '(') - (next == ')');
        if (word || (next > 0 && strchr("()[]<>,?", next)))
            scanner->position += word ? word : 1;
        else
            scanner_fail_expected(scanner, "a type");
    }
}

Parameters parse_parameters(Scanner *scanner) {
    Parameters parameters = {0};
    for (int count = 0; scanner_next_item(scanner, ')', &count);) {
        Parameter parameter = {.name = parse_identifier(scanner)};
        if (scanner_accept(scanner, ':'))
            skip_type(scanner);
        if (scanner_accept(scanner, '='))
            parameter.fallback = parse_expression(scanner);
        LIST_PUSH(scanner->arena, &parameters, parameter);
    }
    return parameters;
}

bool parameters_have(const Parameters *parameters, const char *name) {
    LIST_EACH (parameter, parameters)
        if (string_equal(parameter->name, name))
            return true;
    return false;
}

/* Either side of an assignment may be a tuple without parentheses. */
static Expression *parse_side(Scanner *scanner) {
    Expression *first = parse_expression(scanner);
    if (scanner_peek(scanner) != ',')
        return first;
    Expression *tuple = begin(scanner, EXPRESSION_TUPLE);
    add(scanner, tuple, first);
    while (scanner_accept(scanner, ','))
        add(scanner, tuple, parse_expression(scanner));
    return tuple;
}

static void parse_fragment(Scanner *scanner, Fragment *fragment) {
    scanner_peek(scanner);
    fragment->position = scanner->position;
    fragment->name = parse_identifier(scanner);
    if (scanner_accept(scanner, '<')) {
        scanner_expect(scanner, "?");
        if (scanner_accept(scanner, '='))
            parse_identifier(scanner);
        scanner_expect(scanner, ">");
    }
    scanner_expect(scanner, "(");
    fragment->parameters = parse_parameters(scanner);
    scanner_expect(scanner, "->");
    scanner_expect(scanner, "(");
    fragment->results = parse_parameters(scanner);
    if (scanner_accept(scanner, ';'))
        return;
    scanner_expect(scanner, "{");
    while (!failed(scanner) && !scanner_accept(scanner, '}')) {
        Assignment assignment = {.target = parse_side(scanner)};
        scanner_expect(scanner, "=");
        assignment.source = parse_side(scanner);
        scanner_expect(scanner, ";");
        LIST_PUSH(scanner->arena, &fragment->body, assignment);
    }
}

/* What follows an extension's name is free text. */
static void parse_extension(Scanner *scanner, Document *document) {
    const char *name = parse_identifier(scanner);
    document->is_tracts |= bytes_have_prefix(bytes_of_string(name), "tract_");
    if (string_equal(name, "tract_symbol") && scanner_peek_word(scanner).size)
        *table_name_slot(&document->symbols, parse_identifier(scanner)) = document;
    while (scanner->position < scanner->text.size && scanner->text.data[scanner->position] != ';')
        scanner->position++;
    scanner_expect(scanner, ";");
}

bool parse_document(Bytes text, Document *document, Arena *arena, Error *error) {
    *document = (Document){scanner_create(text, arena, error), .fragments = {.arena = arena},
                           .symbols = {.arena = arena}};
    Scanner *scanner = &document->scanner;
    expect_word(scanner, "version");
    if (!comes_next(scanner, "1."))
        scanner_fail_expected(scanner, "a version that begins with \"1.\"");
    scanner_real(scanner, PRECISION_DOUBLE);
    scanner_expect(scanner, ";");
    while (scanner_accept_word(scanner, "extension"))
        parse_extension(scanner, document);
    while (scanner_accept_word(scanner, "fragment")) {
        Fragment *fragment = ARENA_NEW(arena, Fragment);
        parse_fragment(scanner, fragment);
        if (fragment->body.count)
            *table_name_slot(&document->fragments, fragment->name) = fragment;
        document->is_tracts |= string_equal(fragment->name, "tract_core_properties");
    }
    expect_word(scanner, "graph");
    parse_fragment(scanner, &document->graph);
    if (scanner_peek(scanner) >= 0)
        scanner_fail_expected(scanner, "the end of the text");
    return !error->failed;
}

bool parse_quantization(Scanner *scanner, Table *calls) {
    while (scanner_peek(scanner) >= 0) {
        const char *name = has_string(scanner) ? parse_string(scanner) : parse_identifier(scanner);
        scanner_expect(scanner, ":");
        Expression *call = begin(scanner, EXPRESSION_CALL);
        call->name = parse_identifier(scanner);
        scanner_expect(scanner, "(");
        parse_arguments(scanner, call);
        scanner_expect(scanner, ";");
        *table_name_slot(calls, name) = call;
    }
    return !failed(scanner);
}

void syntax_locate(const Scanner *scanner, size_t position) {
    Scanner place = *scanner;
    const char *cause = string_copy(place.arena, place.error->message);
    place.position = position;
    place.error->failed = false;
    scanner_fail(&place, "%s", cause);
}
