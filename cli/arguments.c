#include "arguments.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>

enum { MAX_OPTIONS = 96, LONGEST_NAME = 64, OPERAND = 1, FIRST_LONG_CODE = 256 };

typedef struct Parser {
    gimbal_request *request;
    Arguments arguments;
    const gimbal_option *options[MAX_OPTIONS];
    bool given[MAX_OPTIONS];
    int count;
    /* The option that the words from here on are names for, and the last such word so far. That one
     * is held back, since it is the operand if no other word is. */
    const gimbal_option *listing, *held_option;
    const char *held;
    struct option long_options[MAX_OPTIONS + 1];
    char letters[2 * MAX_OPTIONS + 3];
} Parser;

static void prepare(Parser *parser) {
    /* Operands come in their place among the options, and getopt prints nothing. */
    char *letter = stpcpy(parser->letters, "-:");
    struct option *long_option = parser->long_options;
    const gimbal_command *command = gimbal_request_command(parser->request);
    const gimbal_option *option = NULL;
    for (; parser->count < MAX_OPTIONS && (option = option_at(command, parser->count));
         parser->count++) {
        parser->options[parser->count] = option;
        if (option_is_operand(option))
            continue;
        int argument = option->kind == GIMBAL_OPTION_NAMES ? optional_argument
                       : option->placeholder               ? required_argument
                                                           : no_argument;
        *long_option++ =
            (struct option){option->name, argument, NULL, FIRST_LONG_CODE + parser->count};
        if (option->letter)
            *letter++ = option->letter;
        if (option->letter && option->placeholder)
            *letter++ = ':';
    }
}

static void take(Parser *parser, int position, const char *value) {
    const gimbal_option *option = parser->options[position];
    int own = position - (parser->count - OWN_OPTION_COUNT);
    parser->given[position] = true;
    if (own >= 0)
        parser->arguments.own[own] = true;
    else
        gimbal_request_set(parser->request, option->name, option->placeholder ? value : NULL);
}

static void take_operand(Parser *parser, const char *word) {
    for (int i = 0; i < parser->count; i++)
        if (option_is_operand(parser->options[i]) && !parser->given[i]) {
            take(parser, i, word);
            return;
        }
    if (!parser->arguments.surplus)
        parser->arguments.surplus = word;
}

static void release_held(Parser *parser) {
    if (parser->held)
        gimbal_request_set(parser->request, parser->held_option->name, parser->held);
}

static void take_word(Parser *parser, const char *word) {
    if (!parser->listing) {
        take_operand(parser, word);
        return;
    }
    release_held(parser);
    parser->held = word;
    parser->held_option = parser->listing;
}

static int find_letter(const Parser *parser, int letter) {
    for (int i = 0; i < parser->count; i++)
        if (parser->options[i]->letter == letter)
            return i;
    return -1;
}

static bool spells_long(const char *word, const gimbal_option *option) {
    return !strncmp(word, "--", 2) && !strcmp(word + 2, option->name);
}

/* The request words what is wrong with an option, and suggests another. */
static void take_option(Parser *parser, int code, const char *word) {
    bool is_long = word[1] == '-';
    char name[LONGEST_NAME];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
    int meant = code == ':' ? optopt : code;
    int position = is_long ? meant - FIRST_LONG_CODE : find_letter(parser, meant);
    /* An abbreviation is refused, since --input and --inputs mean different things. */
    if (position >= 0 && (!is_long || spells_long(name, parser->options[position]))) {
        parser->arguments.mistaken |= code == ':';
        take(parser, position, code == ':' ? NULL : optarg);
        bool lists = parser->options[position]->kind == GIMBAL_OPTION_NAMES && !optarg;
        parser->listing = lists ? parser->options[position] : NULL;
        return;
    }
    /* With its dashes, the word is no option's name. */
    parser->arguments.mistaken = true;
    gimbal_request_set(parser->request, name, NULL);
}

/* A command with another tool's syntax reads its words itself, all but these few. */
static Arguments pass_words(Parser *parser, int count, char **words) {
    for (int i = 1; i < count; i++) {
        int own = 0;
        while (own < OWN_OPTION_COUNT && !spells_long(words[i], &own_options[own]))
            own++;
        own = strcmp(words[i], "-h") ? own : OWN_HELP;
        if (own < OWN_OPTION_COUNT)
            parser->arguments.own[own] = true;
        else
            take(parser, 0, words[i]);
    }
    return parser->arguments;
}

Arguments arguments_parse(gimbal_request *request, int count, char **words) {
    Parser parser = {.request = request};
    prepare(&parser);
    if (parser.options[0]->kind == GIMBAL_OPTION_WORDS)
        return pass_words(&parser, count, words);
    for (;;) {
        const char *word = words[optind];
        int code = getopt_long(count, words, parser.letters, parser.long_options, NULL);
        if (code == -1)
            break;
        if (code == OPERAND)
            take_word(&parser, optarg);
        else
            take_option(&parser, code, word);
    }
    for (; optind < count; optind++)
        take_operand(&parser, words[optind]);
    if (parser.held && option_is_operand(parser.options[0]) && !parser.given[0])
        take_operand(&parser, parser.held);
    else
        release_held(&parser);

    bool stands_alone = false;
    for (int i = parser.count - 1; i >= 0; i--) {
        stands_alone |= parser.given[i] && parser.options[i]->stands_alone;
        if (parser.options[i]->required && !parser.given[i])
            parser.arguments.missing = parser.options[i];
    }
    if (stands_alone)
        parser.arguments.missing = NULL;
    return parser.arguments;
}
