/* Precedence climbing. Formulas are the project's own text, so nesting needs no limit. */
#include "formula/formula.h"

#include "base/text.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

typedef struct Parser {
    const char *rest;
    Formula *formula;
    FormulaResolver resolve;
    void *user;
    Arena *arena;
    Error *error;
    bool failed;
} Parser;

typedef struct Infix {
    const char *symbol;
    int precedence;
    FormulaOpcode opcode;
    bool swapped, negated;
} Infix;

/* A symbol comes before any shorter one that it begins with. */
static const Infix infixes[] = {
    {"||", 1, .opcode = FORMULA_OR},
    {"&&", 2, .opcode = FORMULA_AND},
    {"|", 3, .opcode = FORMULA_BIT_OR},
    {"^", 4, .opcode = FORMULA_BIT_XOR},
    {"&", 5, .opcode = FORMULA_BIT_AND},
    {"==", 6, .opcode = FORMULA_EQUAL},
    {"!=", 6, .opcode = FORMULA_EQUAL, .negated = true},
    {"<<", 8, .opcode = FORMULA_SHIFT_LEFT},
    {">>", 8, .opcode = FORMULA_SHIFT_RIGHT},
    {"<=", 7, .opcode = FORMULA_LESS_EQUAL},
    {">=", 7, .opcode = FORMULA_LESS_EQUAL, .swapped = true},
    {"<", 7, .opcode = FORMULA_LESS},
    {">", 7, .opcode = FORMULA_LESS, .swapped = true},
    {"+", 9, .opcode = FORMULA_ADD},
    {"-", 9, .opcode = FORMULA_SUBTRACT},
    {"*", 10, .opcode = FORMULA_MULTIPLY},
    {"/", 10, .opcode = FORMULA_DIVIDE},
    {"%", 10, .opcode = FORMULA_REMAINDER},
};

#define OPCODE_ITEM(NAME, name, operand_count) FORMULA_##NAME,
static const FormulaOpcode all_opcodes[] = {FORMULA_OPCODES(OPCODE_ITEM)};

static int parse_expression(Parser *parser, int lowest_precedence);

static int add_constant(Parser *parser, double constant) {
    FormulaStep step = {.opcode = FORMULA_CONSTANT, .constant = constant};
    return formula_add_step(parser->formula, step, parser->arena);
}

static int add_operation(Parser *parser, FormulaOpcode opcode, int first, int second) {
    FormulaStep step = {.opcode = opcode, .operands = {first, second}};
    return formula_add_step(parser->formula, step, parser->arena);
}

/* Skips the rest of the text, so that parsing runs on to its end. */
static int fail(Parser *parser, const char *expected) {
    if (!parser->failed)
        error_set(parser->error, "expected %s at \"%s\"", expected, parser->rest);
    parser->failed = true;
    parser->rest = "";
    return add_constant(parser, 0);
}

static bool is_next(Parser *parser, const char *symbol) {
    parser->rest += strspn(parser->rest, " ");
    return strncmp(parser->rest, symbol, strlen(symbol)) == 0;
}

static bool accept(Parser *parser, const char *symbol) {
    bool found = is_next(parser, symbol);
    if (found)
        parser->rest += strlen(symbol);
    return found;
}

static void expect(Parser *parser, const char *symbol) {
    if (!accept(parser, symbol))
        fail(parser, symbol);
}

/* Digits with an optional point. strtod would follow the locale of the program around us. */
static int parse_number(Parser *parser) {
    double digits = 0, divisor = 1;
    for (bool in_fraction = false;; parser->rest++) {
        if (*parser->rest == '.' && !in_fraction) {
            in_fraction = true;
        } else if (isdigit((unsigned char)*parser->rest)) {
            digits = 10 * digits + (*parser->rest - '0');
            divisor *= in_fraction ? 10 : 1;
        } else {
            return add_constant(parser, digits / divisor);
        }
    }
}

static int parse_call(Parser *parser, const char *name) {
    for (int i = 0; i < COUNT_OF(all_opcodes); i++) {
        FormulaStep step = {.opcode = all_opcodes[i]};
        int count = formula_operand_count(step.opcode);
        if (count == 0 || !string_equal(name, formula_opcode_name(step.opcode)))
            continue;
        for (int operand = 0; operand < count; operand++) {
            expect(parser, operand ? "," : "(");
            step.operands[operand] = parse_expression(parser, 0);
        }
        expect(parser, ")");
        return formula_add_step(parser->formula, step, parser->arena);
    }
    return fail(parser, string_format(parser->arena, "a function, not %s,", name));
}

static int parse_name(Parser *parser) {
    const char *start = parser->rest;
    while (isalnum((unsigned char)*parser->rest) || *parser->rest == '_')
        parser->rest++;
    const char *name = string_from_bytes(parser->arena, start, (size_t)(parser->rest - start));
    if (is_next(parser, "("))
        return parse_call(parser, name);
    if (string_equal(name, "inf"))
        return add_constant(parser, INFINITY);
    FormulaStep step = {0};
    if (parser->resolve(parser->user, name, &step))
        return formula_add_step(parser->formula, step, parser->arena);
    parser->rest = start;
    return fail(parser, "a number or a known name");
}

static int parse_operand(Parser *parser) {
    if (accept(parser, "-")) {
        int operand = parse_operand(parser);
        FormulaStep step = parser->formula->steps.items[operand];
        return step.opcode == FORMULA_CONSTANT ? add_constant(parser, -step.constant)
                                               : add_operation(parser, FORMULA_NEGATE, operand, 0);
    }
    if (accept(parser, "!"))
        return add_operation(parser, FORMULA_NOT, parse_operand(parser), 0);
    if (accept(parser, "~"))
        return add_operation(parser, FORMULA_BIT_NOT, parse_operand(parser), 0);
    if (accept(parser, "(")) {
        int inner = parse_expression(parser, 0);
        expect(parser, ")");
        return inner;
    }
    return isdigit((unsigned char)*parser->rest) ? parse_number(parser) : parse_name(parser);
}

static const Infix *next_infix(Parser *parser) {
    for (int i = 0; i < COUNT_OF(infixes); i++)
        if (is_next(parser, infixes[i].symbol))
            return &infixes[i];
    return NULL;
}

static int parse_expression(Parser *parser, int lowest_precedence) {
    int left = parse_operand(parser);
    for (;;) {
        const Infix *infix = next_infix(parser);
        if (!infix || infix->precedence < lowest_precedence)
            return left;
        expect(parser, infix->symbol);
        int right = parse_expression(parser, infix->precedence + 1);
        left = infix->swapped ? add_operation(parser, infix->opcode, right, left)
                              : add_operation(parser, infix->opcode, left, right);
        if (infix->negated)
            left = add_operation(parser, FORMULA_NOT, left, 0);
    }
}

bool formula_parse(Formula *formula, const char *text, FormulaResolver resolve, void *user,
                   Arena *arena, Error *error) {
    *formula = (Formula){0};
    Parser parser = {text, formula, resolve, user, arena, error, false};
    formula->result = parse_expression(&parser, 0);
    if (*parser.rest)
        fail(&parser, "an operator");
    if (parser.failed)
        return error_locate(error, "formula \"%s\"", text);
    formula_prune(formula, arena);
    return true;
}
