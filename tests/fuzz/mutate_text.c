/* Changes ONNX text token by token, with what the operators' descriptors say that they take. */
#include "fuzz/mutate.h"

#include "base/text.h"
#include "formats/onnx/scanner.h"
#include "ops/families.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

typedef enum TokenKind {
    TOKEN_OTHER,
    TOKEN_INTEGER,
    TOKEN_REAL,
    TOKEN_ELEMENT,
    TOKEN_OPERATOR,
    TOKEN_NAME,
    TOKEN_ARGUMENT, /* a name that a node reads */
    TOKEN_COMMA,
} TokenKind;

typedef struct Token {
    const char *text;
    TokenKind kind;
} Token;

typedef struct Mutation {
    LIST(Token) tokens;
    Random *random;
    Arena *arena;
} Mutation;

int64_t mutate_integer(Random *random) {
    static const int powers[] = {4, 5, 6, 7, 8, 16, 20, 30, 31, 32, 39, 40, 53, 62, 63, 63};
    int choice = mutate_pick(random, 8);
    if (choice < 5)
        return choice < 4 ? random_between(random, -1, 4) : random_between(random, -6, 30);
    uint64_t edge =
        (UINT64_C(1) << powers[mutate_pick(random, COUNT_OF(powers))]) - mutate_pick(random, 2);
    return (int64_t)(choice == 7 ? 0 - edge : edge);
}

float mutate_real(Random *random) {
    static const float reals[] = {0,      1,     2,    3,    6,     0.5F,  0.3F,     1.5F,
                                  1e-30F, 1e-7F, 1e5F, 3e9F, 1e19F, 3e38F, INFINITY, NAN};
    return reals[mutate_pick(random, COUNT_OF(reals))] * (mutate_pick(random, 4) ? 1.0F : -1.0F);
}

const Operator *mutate_operator(Random *random, Arena *arena) {
    const Vocabulary *vocabulary = vocabulary_standard(arena);
    return vocabulary->operators.items[mutate_pick(random, vocabulary->operators.count)];
}

static TokenKind kind_of(const char *text, bool is_in_call) {
    if (isdigit((unsigned char)text[*text == '-']))
        return strpbrk(text, ".e") ? TOKEN_REAL : TOKEN_INTEGER;
    if (element_from_name(text) != ELEMENT_UNKNOWN)
        return TOKEN_ELEMENT;
    if (isupper((unsigned char)*text) &&
        islower((unsigned char)text[1]) + isupper((unsigned char)text[1]))
        return TOKEN_OPERATOR;
    if (is_plain_name(text))
        return is_in_call ? TOKEN_ARGUMENT : TOKEN_NAME;
    return *text == ',' ? TOKEN_COMMA : TOKEN_OTHER;
}

static void split(Mutation *mutation, Bytes contents) {
    bool is_in_body = false;
    bool is_in_call = false;
    int numbers = 0; /* in a row; weights would otherwise draw most changes */
    for (size_t start = 0, end = 0; start < contents.size; start = end) {
        bool is_word = isalnum(contents.data[start]) || strchr("_-", contents.data[start]);
        for (end = start + 1; is_word && end < contents.size &&
                              (isalnum(contents.data[end]) || strchr("_-+.", contents.data[end]));)
            end++;
        const char *text = string_from_bytes(mutation->arena, contents.data + start, end - start);
        is_in_body |= *text == '{';
        is_in_call = is_in_body && (*text == '(' || (is_in_call && *text != ')'));
        numbers = strchr("[{=", *text) ? 0 : numbers + is_word;
        TokenKind kind = kind_of(text, is_in_call);
        bool is_weight = numbers > 8 && (kind == TOKEN_INTEGER || kind == TOKEN_REAL);
        LIST_PUSH(mutation->arena, &mutation->tokens,
                  ((Token){text, is_weight ? TOKEN_OTHER : kind}));
    }
}

/* Any token of this kind, or else a spare one. */
static Token *pick_token(const Mutation *mutation, TokenKind kind) {
    Token *picked = ARENA_COPY(mutation->arena, Token, (&(Token){"x", TOKEN_OTHER}), 1);
    int seen = 0;
    LIST_EACH (token, &mutation->tokens)
        if (token->kind == kind && mutate_pick(mutation->random, ++seen) == 0)
            picked = token;
    return picked;
}

static const char *draw_text(const Mutation *mutation, TokenKind kind) {
    Random *random = mutation->random;
    switch (kind) {
    case TOKEN_INTEGER:
        return string_format(mutation->arena, "%" PRId64, mutate_integer(random));
    case TOKEN_REAL:
        return string_format(mutation->arena, "%#g", mutate_real(random));
    case TOKEN_ELEMENT:
        return element_name((ElementType)(1 + mutate_pick(random, mutate_pick(random, 4)
                                                                      ? ELEMENT_UINT64
                                                                      : ELEMENT_TYPE_COUNT - 1)));
    case TOKEN_OPERATOR: {
        const Operator *op = mutate_operator(random, mutation->arena);
        return op->domain ? string_format(mutation->arena, "%s.%s", op->domain, op->name)
                          : op->name;
    }
    default:
        return pick_token(mutation, mutate_pick(random, 3) ? TOKEN_ARGUMENT : TOKEN_NAME)->text;
    }
}

/* A size or a type often has to change everywhere for the model to stay valid. */
static void replace(const Mutation *mutation, TokenKind kind, TokenKind with) {
    Token *picked = pick_token(mutation, kind);
    const char *before = picked->text;
    picked->text = draw_text(mutation, with);
    if (kind != TOKEN_ARGUMENT && mutate_pick(mutation->random, kind == TOKEN_ELEMENT ? 2 : 4) == 0)
        LIST_EACH (token, &mutation->tokens)
            if (string_equal(token->text, before))
                token->text = picked->text;
}

static void change_length(const Mutation *mutation) {
    Token *token =
        pick_token(mutation, mutate_pick(mutation->random, 3) ? TOKEN_INTEGER : TOKEN_ARGUMENT);
    if (token->kind == TOKEN_OTHER)
        return;
    bool has_next = token + 1 < mutation->tokens.items + mutation->tokens.count;
    if (mutate_pick(mutation->random, 2)) {
        token->text =
            string_format(mutation->arena, "%s, %s", token->text, draw_text(mutation, token->kind));
        return;
    }
    token->text = "";
    if (has_next && token[1].kind == TOKEN_COMMA)
        token[1].text = "";
}

static const char *draw_list(const Mutation *mutation, TokenKind kind, int count) {
    Text list = {.arena = mutation->arena};
    for (int i = 0; i < count; i++)
        text_format(&list, "%s%s", i ? ", " : "", draw_text(mutation, kind));
    return text_string(&list);
}

static const char *draw_choice(const Mutation *mutation, const char *choices) {
    const char *choice = choices + mutate_pick(mutation->random, (int)strlen(choices));
    while (choice > choices && choice[-1] != '|')
        choice--;
    return string_format(mutation->arena, "%.*s", (int)strcspn(choice, "|"), choice);
}

static const char *draw_attribute(const Mutation *mutation, const AttributeSpec *spec) {
    bool is_real = spec->type == ATTRIBUTE_REAL || spec->type == ATTRIBUTE_REALS;
    bool is_list = spec->type == ATTRIBUTE_INTS || spec->type == ATTRIBUTE_REALS;
    if (spec->choices)
        return string_format(mutation->arena, "%s = \"%s\"", spec->name,
                             draw_choice(mutation, spec->choices));
    const char *numbers = draw_list(mutation, is_real ? TOKEN_REAL : TOKEN_INTEGER,
                                    is_list ? 1 + mutate_pick(mutation->random, 4) : 1);
    return string_format(mutation->arena, is_list ? "%s = [%s]" : "%s = %s", spec->name, numbers);
}

static void add_attribute(const Mutation *mutation) {
    Token *token = pick_token(mutation, TOKEN_OPERATOR);
    const Operator *op = vocabulary_find(vocabulary_standard(mutation->arena), "", token->text, 0);
    int count = 0;
    while (op && op->attributes && op->attributes[count].name)
        count++;
    if (!count)
        return;
    const char *attribute =
        draw_attribute(mutation, &op->attributes[mutate_pick(mutation->random, count)]);
    Token *end = mutation->tokens.items + mutation->tokens.count;
    Token *next = token + 1 + (token + 1 < end && *token[1].text == ' ');
    if (next < end && *next->text == '<')
        next->text = string_format(mutation->arena, "<%s, ", attribute);
    else
        token->text = string_format(mutation->arena, "%s <%s>", token->text, attribute);
}

/* A node that makes `name` from `source`, or a vector of integers in its place. */
static const char *draw_node(const Mutation *mutation, const char *name, const char *source) {
    Arena *arena = mutation->arena;
    if (mutate_pick(mutation->random, 5) == 0)
        return string_format(
            arena, "%s = Constant <value_ints = [%s]> ()", name,
            draw_list(mutation, TOKEN_INTEGER, 1 + mutate_pick(mutation->random, 4)));
    const Operator *op = mutate_operator(mutation->random, arena);
    Text node = {.arena = arena};
    text_format(&node, "%s = %s <", name, op->name);
    for (const AttributeSpec *spec = op->attributes; spec && spec->name; spec++)
        if (spec->required)
            text_format(&node, "%s%s", node.data[node.size - 1] == '<' ? "" : ", ",
                        draw_attribute(mutation, spec));
    text_format(&node, "> (%s", source);
    for (size_t i = 1;
         op->inputs && i < strlen(op->inputs) && isupper((unsigned char)op->inputs[i]); i++)
        text_format(&node, ", %s", draw_text(mutation, TOKEN_ARGUMENT));
    text_append(&node, ")");
    return text_string(&node);
}

/* The reader sorts nodes, so the new one may stand at the end of its graph. */
static void insert_node(const Mutation *mutation) {
    Token *argument = pick_token(mutation, TOKEN_ARGUMENT);
    if (argument->kind == TOKEN_OTHER)
        return;
    const char *name = string_format(mutation->arena, "v%d", mutate_pick(mutation->random, 1000));
    int depth = 0;
    for (Token *token = argument; token < mutation->tokens.items + mutation->tokens.count;
         token++) {
        depth += (*token->text == '{') - (*token->text == '}');
        if (depth < 0) {
            token->text =
                string_format(mutation->arena, " %s }", draw_node(mutation, name, argument->text));
            argument->text = name;
            return;
        }
    }
}

Bytes mutate_onnx_text(Bytes contents, Random *random, Arena *arena) {
    static const TokenKind replacements[][2] = {
        {TOKEN_INTEGER, TOKEN_INTEGER},   {TOKEN_INTEGER, TOKEN_INTEGER},
        {TOKEN_INTEGER, TOKEN_INTEGER},   {TOKEN_INTEGER, TOKEN_INTEGER},
        {TOKEN_INTEGER, TOKEN_NAME},      {TOKEN_REAL, TOKEN_REAL},
        {TOKEN_ELEMENT, TOKEN_ELEMENT},   {TOKEN_OPERATOR, TOKEN_OPERATOR},
        {TOKEN_ARGUMENT, TOKEN_ARGUMENT}, {TOKEN_NAME, TOKEN_INTEGER},
    };
    static void (*const others[])(const Mutation *mutation) = {
        change_length, add_attribute, add_attribute, insert_node, insert_node};
    Mutation mutation = {.random = random, .arena = arena};
    split(&mutation, contents);
    int choice = mutate_pick(random, COUNT_OF(replacements) + COUNT_OF(others));
    if (choice < COUNT_OF(replacements))
        replace(&mutation, replacements[choice][0], replacements[choice][1]);
    else
        others[choice - COUNT_OF(replacements)](&mutation);
    Text text = {.arena = arena};
    LIST_EACH (token, &mutation.tokens)
        text_append(&text, token->text);
    return (Bytes){(const uint8_t *)text.data, text.size};
}
