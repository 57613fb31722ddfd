#include "help.h"

#include "options.h"

#include <string.h>

enum { LINE_WIDTH = 80, HELP_COLUMN = 28 };

static const char tagline[] = "optimize, convert, verify and run ONNX models";
static const char exit_statuses[] = "0 done, 1 failed or results differ, 2 wrong usage.";

/* Those that the program serves itself. */
static const struct {
    const char *name, *operand, *prints;
} own_commands[] = {
    {"help", " COMMAND", "a command's options, with an example"},
    {"completion", " SHELL", "a completion script for bash, zsh or fish"},
    {"man", "", "the man page"},
};

enum { OWN_COMMAND_COUNT = sizeof own_commands / sizeof *own_commands };

bool help_is_own_command(const char *name) {
    for (int i = 0; i < OWN_COMMAND_COUNT; i++)
        if (!strcmp(name, own_commands[i].name))
            return true;
    return false;
}

/* Prints a paragraph whose first line has reached `column`, and whose others are indented. */
static void print_wrapped(const char *text, int column, int indent) {
    for (bool first = true; *text; first = false) {
        int length = (int)strcspn(text, " ");
        if (!first && column + 1 + length > LINE_WIDTH)
            column = printf("\n%*s", indent, "") - 1;
        else if (!first)
            column += printf(" ");
        column += printf("%.*s", length, text);
        text += length + (text[length] == ' ');
    }
    putchar('\n');
}

static void print_synopsis(const gimbal_command *command) {
    printf("gimbal %s", command->name);
    const gimbal_option *option = NULL;
    EACH_OPTION (option, command) {
        if (option_is_operand(option))
            printf(" %s", option->placeholder);
        else if (option->required && option->letter)
            printf(" -%c %s", option->letter, option->placeholder);
        else if (option->required)
            printf(" --%s %s", option->name, option->placeholder);
    }
    puts(" [OPTIONS]");
}

/* Returns the width. */
static int print_spelling(const gimbal_option *option) {
    if (option_is_operand(option))
        return printf("%s", option->placeholder);
    int width = option->letter ? printf("-%c, ", option->letter) : 0;
    width += printf("--%s", option->name);
    return width + (option->placeholder ? printf(" %s", option->placeholder) : 0);
}

void help_overview(FILE *stream) {
    fprintf(stream, "gimbal: %s\n\nusage: gimbal COMMAND [OPTIONS]\n\n", tagline);
    const gimbal_command *command = NULL;
    EACH_COMMAND (command)
        fprintf(stream, "  %-12s%s\n", command->name, command->summary);
    fputc('\n', stream);
    for (int i = 0; i < OWN_COMMAND_COUNT; i++) {
        int width = fprintf(stream, "  gimbal %s%s", own_commands[i].name, own_commands[i].operand);
        fprintf(stream, "%*s%s\n", HELP_COLUMN - width, "", own_commands[i].prints);
    }
    fprintf(stream, "  gimbal --version\n\nExit status: %s\n", exit_statuses);
}

void help_command(const gimbal_command *command) {
    printf("usage: ");
    print_synopsis(command);
    putchar('\n');
    print_wrapped(command->description, 0, 0);
    putchar('\n');
    const gimbal_option *option = NULL;
    EACH_OPTION (option, command) {
        int width = printf("  ");
        width += print_spelling(option);
        if (width + 2 > HELP_COLUMN)
            width = printf("\n") - 1;
        printf("%*s", HELP_COLUMN - width, "");
        print_wrapped(option->help, HELP_COLUMN, HELP_COLUMN);
    }
    printf("\nexample:\n  %s\n", command->example);
}

void help_man_page(void) {
    printf(".TH GIMBAL 1 \"\" \"gimbal %s\"\n.char - \\-\n.SH NAME\ngimbal \\- %s\n"
           ".SH SYNOPSIS\n.B gimbal\nCOMMAND [OPTIONS]\n.SH COMMANDS\n",
           gimbal_version(), tagline);
    const gimbal_command *command = NULL;
    const gimbal_option *option = NULL;
    EACH_COMMAND (command) {
        printf(".SS ");
        print_synopsis(command);
        printf("\\&%s\n", command->description);
        EACH_OPTION (option, command) {
            printf(".TP\n.B ");
            print_spelling(option);
            printf("\n\\&%s\n", option->help);
        }
        printf(".PP\n.EX\n%s\n.EE\n", command->example);
    }
    for (int i = 0; i < OWN_COMMAND_COUNT; i++)
        printf(".SS gimbal %s%s\nPrints %s.\n", own_commands[i].name, own_commands[i].operand,
               own_commands[i].prints);
    printf(".SH EXIT STATUS\n%s\n.SH ENVIRONMENT\n"
           ".TP\n.B GIMBAL_ISA\nthe instruction set of the kernels, in place of the best one\n"
           ".TP\n.B NO_COLOR\nturns colour off\n",
           exit_statuses);
}

static void complete_bash(void) {
    const gimbal_command *command = NULL;
    const gimbal_option *option = NULL;
    printf("_gimbal() {\n    local word=${COMP_WORDS[COMP_CWORD]} words=\n"
           "    if [ \"$COMP_CWORD\" = 1 ] || [ \"${COMP_WORDS[1]}\" = help ]; then\n"
           "        words='--version");
    for (int i = 0; i < OWN_COMMAND_COUNT; i++)
        printf(" %s", own_commands[i].name);
    EACH_COMMAND (command)
        printf(" %s", command->name);
    printf(
        "'\n    elif [ \"${COMP_WORDS[1]}\" = completion ]; then\n        words='bash zsh fish'\n"
        "    elif [[ $word == -* ]]; then\n        case ${COMP_WORDS[1]} in\n");
    EACH_COMMAND (command) {
        printf("        %s) words='", command->name);
        EACH_OPTION (option, command)
            if (!option_is_operand(option))
                printf(" --%s", option->name);
        puts("' ;;");
    }
    puts("        esac\n    fi\n    COMPREPLY=($(compgen -W \"$words\" -- \"$word\"))\n}\n"
         "complete -o default -F _gimbal gimbal");
}

static void print_fish_description(const char *text) {
    printf(" -d '");
    for (; *text; text++)
        printf(*text == '\'' || *text == '\\' ? "\\%c" : "%c", *text);
    puts("'");
}

static void complete_fish(void) {
    const gimbal_command *command = NULL;
    const gimbal_option *option = NULL;
    for (int i = 0; i < OWN_COMMAND_COUNT; i++) {
        printf("complete -c gimbal -f -n __fish_use_subcommand -a %s", own_commands[i].name);
        print_fish_description(own_commands[i].prints);
    }
    EACH_COMMAND (command) {
        printf("complete -c gimbal -f -n __fish_use_subcommand -a %s", command->name);
        print_fish_description(command->summary);
        EACH_OPTION (option, command) {
            if (option_is_operand(option))
                continue;
            printf("complete -c gimbal -n '__fish_seen_subcommand_from %s' -l %s%s", command->name,
                   option->name, option->placeholder ? " -r" : "");
            print_fish_description(option->help);
        }
    }
}

bool help_completion(const char *shell) {
    bool is_zsh = !strcmp(shell, "zsh");
    if (is_zsh)
        puts("autoload -U +X bashcompinit && bashcompinit");
    if (is_zsh || !strcmp(shell, "bash"))
        complete_bash();
    else if (!strcmp(shell, "fish"))
        complete_fish();
    else
        return false;
    return true;
}
