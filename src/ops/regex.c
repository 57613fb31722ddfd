/* RegexFullMatch, in time linear in the text. Of RE2's syntax, Unicode properties are refused, as
 * is ignoring the case of characters beyond ASCII. */
#include "base/text.h"
#include "ops/evaluation_parts.h"
#include "ops/forms.h"
#include "ops/index_parts.h"

#include <ctype.h>
#include <string.h>

enum { MAX_STEPS = 20000, MAX_GROUPS = 100, MAX_REPEAT = 1000, LAST_CHARACTER = 0x10FFFF };

/* A bit for each letter of "imsU". */
enum { IGNORES_CASE = 1, HAS_LINES = 2, DOT_TAKES_NEWLINE = 4 };

typedef struct Span {
    int32_t first, last;
} Span;

typedef LIST(Span) Spans;

/* Offsets are relative, so that a piece of a program can be copied anywhere. */
typedef struct Step {
    enum { CONSUME, FORK, JUMP, CHECK } kind;
    int argument; /* whether the spans are negated; an offset; or one of "^$AzbB" */
    Spans spans;
    unsigned flags;
} Step;

typedef LIST(Step) Program;

typedef struct Parser {
    Bytes pattern;
    size_t at;
    Arena *arena;
    int depth, budget;
    unsigned flags;
    bool failed;
} Parser;

static int32_t next_character(Bytes text, size_t *at) {
    int32_t character = text.data[(*at)++];
    int more = character >= 0xF0 ? 3 : character >= 0xE0 ? 2 : character >= 0xC0;
    character &= more ? 0x3F >> more : 0xFF;
    for (; more && *at < text.size; more--)
        character = character << 6 | (text.data[(*at)++] & 0x3F);
    return character;
}

static bool is_word(Bytes text, size_t at) {
    return at < text.size && text.data[at] < 128 &&
           (isalnum(text.data[at]) || text.data[at] == '_');
}

static int peek(const Parser *parser) {
    return parser->failed || parser->at >= parser->pattern.size ? -1
                                                                : parser->pattern.data[parser->at];
}

static bool accept(Parser *parser, const char *text) {
    bool found = peek(parser) >= 0 &&
                 !strncmp((const char *)parser->pattern.data + parser->at, text, strlen(text));
    parser->at += found ? strlen(text) : 0;
    return found;
}

static void emit(Parser *parser, Program *program, Step step) {
    parser->failed |= --parser->budget < 0;
    if (!parser->failed)
        LIST_PUSH(parser->arena, program, step);
}

static void append(Parser *parser, Program *program, const Program *part) {
    for (int i = 0; i < part->count && !parser->failed; i++)
        emit(parser, program, part->items[i]);
}

/* `pairs` holds the first and last character of each span, in order. */
static void add_spans(Parser *parser, Spans *spans, const char *pairs, bool negated) {
    int32_t next = 0;
    for (const char *pair = pairs; pair == pairs || *pair; next = pair[1] + 1, pair += 2)
        LIST_PUSH(parser->arena, spans,
                  negated ? (Span){next, pair[0] - 1} : (Span){pair[0], pair[1]});
    if (negated)
        LIST_PUSH(parser->arena, spans, (Span){next, LAST_CHARACTER});
}

/* Reads \d, \s, \w or their opposites, if one is next. */
static bool parse_shorthand(Parser *parser, Spans *spans) {
    static const char *const classes[][3] = {
        {"\\d", "\\D", "09"}, {"\\s", "\\S", "\t\n\f\r  "}, {"\\w", "\\W", "09AZ__az"}};
    for (int i = 0; i < COUNT_OF(classes); i++) {
        bool negated = accept(parser, classes[i][1]);
        if (negated || accept(parser, classes[i][0])) {
            add_spans(parser, spans, classes[i][2], negated);
            return true;
        }
    }
    return false;
}

/* Reads the rest of a class such as [:alpha:]. */
static void parse_named_class(Parser *parser, Spans *spans) {
    bool folds = parser->flags & IGNORES_CASE, negated = accept(parser, "^");
    const char *const classes[][2] = {{"alnum:]", "09AZaz"},
                                      {"alpha:]", "AZaz"},
                                      {"ascii:]", "\0\x7F"},
                                      {"blank:]", "\t\t  "},
                                      {"cntrl:]", "\0\x1F\x7F\x7F"},
                                      {"digit:]", "09"},
                                      {"graph:]", "!~"},
                                      {"lower:]", folds ? "AZaz" : "az"},
                                      {"print:]", " ~"},
                                      {"punct:]", "!/:@[`{~"},
                                      {"space:]", "\t\r  "},
                                      {"upper:]", folds ? "AZaz" : "AZ"},
                                      {"word:]", "09AZ__az"},
                                      {"xdigit:]", "09AFaf"}};
    for (int i = 0; i < COUNT_OF(classes); i++)
        if (accept(parser, classes[i][0])) {
            add_spans(parser, spans, classes[i][1], negated);
            return;
        }
    parser->failed = true;
}

static int32_t parse_number(Parser *parser, int base, int most_digits) {
    int32_t number = -1;
    for (int c = peek(parser); most_digits-- && c >= 0 && (base == 16 ? isxdigit(c) : isdigit(c));
         c = peek(parser)) {
        number = (number < 0 ? 0 : number * base) + (isdigit(c) ? c - '0' : tolower(c) - 'a' + 10);
        parser->at++;
    }
    return number;
}

static int32_t parse_literal(Parser *parser) {
    static const char letters[] = "afnrtv", controls[] = "\a\f\n\r\t\v";
    bool is_braced = accept(parser, "\\x{");
    if (is_braced || accept(parser, "\\x")) {
        int32_t number = parse_number(parser, 16, is_braced ? 6 : 2);
        parser->failed |= number < 0 || (is_braced && !accept(parser, "}"));
        return number;
    }
    bool is_escaped = accept(parser, "\\");
    parser->failed |= peek(parser) < 0;
    int32_t character = parser->failed ? 0 : next_character(parser->pattern, &parser->at);
    if (!is_escaped || character > 127 || !isalnum(character))
        return character;
    const char *letter = strchr(letters, character);
    parser->failed |= !letter;
    return letter ? controls[letter - letters] : 0;
}

static void add_literals(Parser *parser, Spans *spans, int32_t first, int32_t last) {
    parser->failed |= last < first || (last > 127 && parser->flags & IGNORES_CASE);
    LIST_PUSH(parser->arena, spans, (Span){first, last});
}

static Step parse_class(Parser *parser) {
    Step step = {CONSUME, accept(parser, "^"), .flags = parser->flags};
    do {
        if (accept(parser, "[:")) {
            parse_named_class(parser, &step.spans);
            continue;
        }
        if (parse_shorthand(parser, &step.spans))
            continue;
        int32_t first = parse_literal(parser);
        bool is_range = peek(parser) == '-' && parser->pattern.data[parser->at + 1] != ']' &&
                        accept(parser, "-");
        add_literals(parser, &step.spans, first, is_range ? parse_literal(parser) : first);
    } while (!parser->failed && !accept(parser, "]"));
    return step;
}

static Step parse_step(Parser *parser) {
    static const char *const checks[][2] = {{"^", "^"},   {"\\A", "A"}, {"$", "$"},
                                            {"\\z", "z"}, {"\\b", "b"}, {"\\B", "B"}};
    for (int i = 0; i < COUNT_OF(checks); i++)
        if (accept(parser, checks[i][0]))
            return (Step){CHECK, checks[i][1][0], .flags = parser->flags};
    if (accept(parser, "["))
        return parse_class(parser);
    parser->failed |= peek(parser) > 0 && strchr("*+?", peek(parser));
    Step step = {CONSUME, accept(parser, "."), .flags = parser->flags};
    if (step.argument && parser->flags & DOT_TAKES_NEWLINE)
        return step;
    if (step.argument || !parse_shorthand(parser, &step.spans)) {
        int32_t character = step.argument ? '\n' : parse_literal(parser);
        add_literals(parser, &step.spans, character, character);
    }
    return step;
}

/* How often the last atom repeats; `last` is -1 for no limit. */
static Span parse_repeat(Parser *parser) {
    size_t start = parser->at;
    Span times = {1, 1};
    if (accept(parser, "*") || accept(parser, "+")) {
        times = (Span){parser->pattern.data[start] == '+', -1};
    } else if (accept(parser, "?")) {
        times.first = 0;
    } else if (accept(parser, "{")) {
        times.first = parse_number(parser, 10, 8);
        times.last = accept(parser, ",") ? parse_number(parser, 10, 8) : times.first;
        if (times.first < 0 || !accept(parser, "}")) { /* the brace is a literal */
            parser->at = start;
            return (Span){1, 1};
        }
        parser->failed |= integer_max(times.first, times.last) > MAX_REPEAT ||
                          (times.last >= 0 && times.last < times.first);
    }
    if (parser->at > start)
        accept(parser, "?"); /* laziness does not change whether the whole text matches */
    return times;
}

static void append_repeated(Parser *parser, Program *program, const Program *atom, Span times) {
    for (int i = 0; i < times.first && !parser->failed; i++)
        append(parser, program, atom);
    for (int i = times.last < 0 ? 1 : times.last - times.first; i > 0 && !parser->failed; i--) {
        emit(parser, program, (Step){FORK, .argument = atom->count + 1 + (times.last < 0)});
        append(parser, program, atom);
    }
    if (times.last < 0)
        emit(parser, program, (Step){JUMP, .argument = -atom->count - 1});
}

static Program parse_alternatives(Parser *parser);

/* Reads the "i-s" of "(?i-s)" or "(?i-s:". */
static void parse_flags(Parser *parser) {
    static const char *const letters[] = {"i", "m", "s", "U"};
    bool clears = false;
    for (size_t start = 0; start != parser->at;) {
        start = parser->at;
        clears = clears || accept(parser, "-");
        for (int i = 0; i < COUNT_OF(letters); i++)
            if (accept(parser, letters[i]))
                parser->flags = clears ? parser->flags & ~(1U << i) : parser->flags | 1U << i;
    }
}

/* Reads on from an opening parenthesis. False if it only sets flags for the group around it. */
static bool parse_group(Parser *parser, Program *group) {
    unsigned outer_flags = parser->flags;
    if (accept(parser, "?P<") || accept(parser, "?<")) {
        size_t name = parser->at;
        while (is_word(parser->pattern, parser->at))
            parser->at++;
        parser->failed |= parser->at == name || !accept(parser, ">");
    } else if (accept(parser, "?")) {
        parse_flags(parser);
        if (accept(parser, ")"))
            return false;
        parser->failed |= !accept(parser, ":");
    }
    *group = parse_alternatives(parser);
    parser->failed |= !accept(parser, ")");
    parser->flags = outer_flags;
    return true;
}

static Program parse_sequence(Parser *parser) {
    Program program = {0};
    while (peek(parser) >= 0 && peek(parser) != '|' && peek(parser) != ')') {
        Program atom = {0};
        if (!accept(parser, "("))
            emit(parser, &atom, parse_step(parser));
        else if (!parse_group(parser, &atom))
            continue;
        append_repeated(parser, &program, &atom, parse_repeat(parser));
    }
    return program;
}

static Program parse_alternatives(Parser *parser) {
    parser->failed |= ++parser->depth > MAX_GROUPS;
    Program program = {0}, branch = parse_sequence(parser);
    for (; accept(parser, "|"); branch = parse_sequence(parser)) {
        emit(parser, &program, (Step){FORK, .argument = branch.count + 2});
        append(parser, &program, &branch);
        emit(parser, &program, (Step){JUMP, .argument = 0});
    }
    append(parser, &program, &branch);
    for (int i = 0; i < program.count; i++)
        if (program.items[i].kind == JUMP && !program.items[i].argument)
            program.items[i].argument = program.count - i;
    parser->depth--;
    return program;
}

/* Returns why the pattern is refused, or NULL. */
static const char *compile(Bytes pattern, Program *program, Arena *arena) {
    Parser parser = {pattern, .arena = arena, .budget = MAX_STEPS};
    *program = parse_alternatives(&parser);
    if (!parser.failed && parser.at == pattern.size)
        return NULL;
    return string_format(arena, "the pattern is invalid, too large or not supported near byte %zu",
                         parser.at);
}

const char *regex_refusal(Bytes pattern, Arena *arena) {
    return compile(pattern, &(Program){0}, arena);
}

static bool passes(const Step *step, Bytes text, size_t at) {
    int check = step->argument;
    bool by_line = step->flags & HAS_LINES && (check == '^' || check == '$');
    if (check == '^' || check == 'A')
        return at == 0 || (by_line && text.data[at - 1] == '\n');
    if (check == '$' || check == 'z')
        return at == text.size || (by_line && text.data[at] == '\n');
    return ((at && is_word(text, at - 1)) != is_word(text, at)) == (check == 'b');
}

static bool consumes(const Step *step, int32_t character) {
    enum { LONG_S = 0x17F, KELVIN = 0x212A }; /* which fold to letters of ASCII */
    int32_t twin = character;
    if (step->flags & IGNORES_CASE) {
        character = character == LONG_S ? 's' : character == KELVIN ? 'k' : character;
        twin = character < 128 && isalpha(character) ? character ^ ('a' - 'A') : character;
    }
    bool inside = false;
    LIST_EACH (span, &step->spans) {
        inside |= (character >= span->first && character <= span->last) ||
                  (twin >= span->first && twin <= span->last);
    }
    return step->kind == CONSUME && inside != step->argument;
}

/* Follows all ways through the program at once. */
static bool matches(const Program *program, Bytes text, Arena *arena) {
    int end = program->count, count = 1;
    int *pending = ARENA_ARRAY(arena, int, 3 * end + 1);
    bool *reached = ARENA_ARRAY(arena, bool, end + 1);
    for (size_t at = 0; count;) {
        memset(reached, 0, end + 1);
        while (count) {
            int i = pending[--count];
            const Step *step = i < end && !reached[i] ? &program->items[i] : NULL;
            reached[i] = true;
            if (step && (step->kind == FORK || step->kind == JUMP))
                pending[count++] = i + step->argument;
            if (step && (step->kind == FORK || (step->kind == CHECK && passes(step, text, at))))
                pending[count++] = i + 1;
        }
        if (at == text.size)
            return reached[end];
        int32_t character = next_character(text, &at);
        for (int i = 0; i < end; i++)
            if (reached[i] && consumes(&program->items[i], character))
                pending[count++] = i + 1;
    }
    return false;
}

static bool regex_infer(Inference *inference, const Node *node) {
    return infer_output(inference, 0, ELEMENT_BOOL, node_input_shape(node, 0));
}

static bool regex_evaluate(Evaluation *evaluation, const Node *node) {
    Attribute pattern = node_value(node, "pattern");
    Program program;
    const char *refusal = compile((Bytes){(const uint8_t *)pattern.string, pattern.count}, &program,
                                  evaluation->scratch);
    if (refusal)
        return evaluation_fail(evaluation, "%s", refusal);
    const Tensor *x = node_tensor(node, 0);
    Arena *arena = arena_create(evaluation->scratch);
    for (int64_t i = 0; i < tensor_count(x); i++, arena_reset(arena))
        tensor_set_integer(evaluation->outputs[0], i,
                           matches(&program, tensor_strings(x)[i], arena));
    return true;
}

const Operator regex_operators[] = {
    {"RegexFullMatch", .since = 20, .inputs = "S",
     .attributes = SPECS({"pattern", .type = ATTRIBUTE_STRING, .required = true}),
     .infer = regex_infer, .index = index_like_input, .evaluate = regex_evaluate},
    {0},
};
