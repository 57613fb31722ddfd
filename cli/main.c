/* The `gimbal` program: a command line becomes a request to the library. */
#include "arguments.h"
#include "help.h"
#include "terminal.h"

#include <errno.h>
#include <string.h>

enum { EXIT_DONE, EXIT_FAILED, EXIT_WRONG_USAGE };

static int point_to_help(const gimbal_command *command) {
    fprintf(stderr, "  see `gimbal help%s%s`\n", command ? " " : "", command ? command->name : "");
    return EXIT_WRONG_USAGE;
}

static int show(const gimbal_request *request, const Arguments *arguments) {
    const gimbal_result *result = gimbal_request_run(request);
    terminal_clear();
    if (arguments->own[OWN_JSON] && (*result->json || result->status == GIMBAL_OK))
        puts(*result->json ? result->json : "{}");
    else if (!arguments->own[OWN_QUIET])
        fputs(result->text, stdout);
    fflush(stdout);
    terminal_warn(result->warnings);
    gimbal_status status = result->status;
    if (status != GIMBAL_OK)
        terminal_fail("%s", result->error);
    gimbal_result_free(result);
    if (status == GIMBAL_WRONG_USAGE)
        return point_to_help(gimbal_request_command(request));
    return status == GIMBAL_OK ? EXIT_DONE : EXIT_FAILED;
}

static int refuse_operands(const gimbal_command *command, const Arguments *arguments) {
    const gimbal_option *missing = arguments->missing;
    if (!missing)
        terminal_fail("%s takes no further operand, such as \"%s\"", command->name,
                      arguments->surplus);
    else if (option_is_operand(missing))
        terminal_fail("%s needs %s", command->name, missing->placeholder);
    else
        terminal_fail("%s needs --%s %s", command->name, missing->name, missing->placeholder);
    return point_to_help(command);
}

static int serve(gimbal_request *request, bool wants_help, int count, char **words) {
    const gimbal_command *command = gimbal_request_command(request);
    if (!command)
        return show(request, &(Arguments){0});
    Arguments arguments = arguments_parse(request, count, words);
    if (wants_help || arguments.own[OWN_HELP]) {
        help_command(command);
        return EXIT_DONE;
    }
    if (!arguments.mistaken && (arguments.missing || arguments.surplus))
        return refuse_operands(command, &arguments);
    gimbal_request_options(request)->monitor = terminal_monitor(arguments.own[OWN_QUIET]);
    return show(request, &arguments);
}

static int dispatch(int count, char **words) {
    if (!count) {
        help_overview(stderr);
        return EXIT_WRONG_USAGE;
    }
    const char *first = words[0];
    bool wants_help = !strcmp(first, "help") || !strcmp(first, "--help") || !strcmp(first, "-h");
    if (wants_help && (count == 1 || help_is_own_command(words[1]))) {
        help_overview(stdout);
    } else if (!strcmp(first, "--version") || !strcmp(first, "version")) {
        printf("gimbal %s\n", gimbal_version());
    } else if (!strcmp(first, "man")) {
        help_man_page();
    } else if (!strcmp(first, "completion")) {
        if (count != 2 || !help_completion(words[1])) {
            terminal_fail("completion takes one of bash, zsh and fish");
            return point_to_help(NULL);
        }
    } else {
        gimbal_request *request = gimbal_request_create(words[wants_help]);
        int status = serve(request, wants_help, count - wants_help, words + wants_help);
        gimbal_request_free(request);
        return status;
    }
    return EXIT_DONE;
}

int main(int count, char **words) {
    int status = dispatch(count - 1, words + 1);
    if (fflush(stdout) || ferror(stdout)) {
        terminal_fail("cannot write to standard output: %s", strerror(errno));
        status = EXIT_FAILED;
    }
    terminal_resignal();
    return status;
}
