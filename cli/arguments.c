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
        *long_option++ =
            (struct option){option->name, option->placeholder ? required_argument : no_argument,
                            NULL, FIRST_LONG_CODE + parser->count};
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

static int find_letter(const Parser *parser, int letter) {
    for (int i = 0; i < parser->count; i++)
        if (parser->options[i]->letter == letter)
            return i;
    return -1;
}

/* The request words what is wrong with an option, and suggests another. */
static void take_option(Parser *parser, int code, const char *word) {
    bool is_long = word[1] == '-';
    char name[LONGEST_NAME];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
    int meant = code == ':' ? optopt : code;
    int position = is_long ? meant - FIRST_LONG_CODE : find_letter(parser, meant);
    /* An abbreviation is refused, since --input and --inputs mean different things. */
    if (position >= 0 && (!is_long || !strcmp(name + 2, parser->options[position]->name))) {
        parser->arguments.mistaken |= code == ':';
        take(parser, position, code == ':' ? NULL : optarg);
        return;
    }
    /* With its dashes, the word is no option's name. */
    parser->arguments.mistaken = true;
    gimbal_request_set(parser->request, name, NULL);
}

Arguments arguments_parse(gimbal_request *request, int count, char **words) {
    Parser parser = {.request = request};
    prepare(&parser);
    for (;;) {
        const char *word = words[optind];
        int code = getopt_long(count, words, parser.letters, parser.long_options, NULL);
        if (code == -1)
            break;
        if (code == OPERAND)
            take_operand(&parser, optarg);
        else
            take_option(&parser, code, word);
    }
    for (; optind < count; optind++)
        take_operand(&parser, words[optind]);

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
