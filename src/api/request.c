/* Fills in a command's structs from text, through its table of options. */
#include "api/command.h"
#include "api/words.h"
#include "base/decimal.h"
#include "base/suggestion.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

struct gimbal_request {
    Arena *arena;
    const Command *command;
    void *arguments;
    gimbal_options options;
    Error mistake;
    bool lacks_memory;
};

typedef struct Setting {
    bool (*action)(const struct Setting *setting);
    gimbal_request *request;
    const char *name, *text;
    const gimbal_bytes *model;
} Setting;

static bool perform(void *argument) {
    const Setting *setting = argument;
    setting->action(setting);
    return true;
}

/* A mistake is kept in the request; running out of memory is no mistake of the user's. */
static void submit(Setting setting) {
    gimbal_request *request = setting.request;
    if (request && !request->mistake.failed)
        request->lacks_memory = !arena_guard(perform, &setting, &request->mistake);
}

static bool choose_command(const Setting *setting) {
    gimbal_request *request = setting->request;
    Arena *arena = request->arena = arena_create(NULL);
    Suggestion suggestion = {.typed = setting->name};
    const gimbal_command *command = NULL;
    for (size_t i = 0; (command = gimbal_command_at(i)); i++) {
        if (string_equal(command->name, setting->name))
            break;
        suggestion_consider(&suggestion, command->name);
    }
    if (!command) {
        suggestion_consider(&suggestion, "help");
        return error_set(&request->mistake, "there is no command %s%s",
                         string_quote(arena, setting->name), suggestion_text(&suggestion, arena));
    }
    request->command = (const Command *)command;
    request->arguments = arena_allocate(arena, 1, request->command->job_size);
    *(size_t *)request->arguments = request->command->job_size;
    return true;
}

gimbal_request *gimbal_request_create(const char *command) {
    gimbal_request *request = calloc(1, sizeof *request);
    if (request) {
        request->options.size = sizeof request->options;
        submit((Setting){choose_command, request, .name = command});
    }
    return request;
}

void gimbal_request_free(gimbal_request *request) {
    if (request)
        arena_destroy(request->arena);
    free(request);
}

const gimbal_command *gimbal_request_command(const gimbal_request *request) {
    return request && request->command ? &request->command->about : NULL;
}

gimbal_options *gimbal_request_options(gimbal_request *request) {
    return &request->options;
}

static gimbal_list append(gimbal_list list, const char *item, Arena *arena) {
    Words longer = {0};
    for (; list && *list; list++)
        LIST_PUSH(arena, &longer, *list);
    LIST_PUSH(arena, &longer, item);
    return words_close(longer, arena);
}

static bool parse_flag(const char *text, bool *flag) {
    *flag = !strcasecmp(text, "true") || string_equal(text, "1");
    return *flag || !strcasecmp(text, "false") || string_equal(text, "0");
}

static bool parse_count(const char *text, int64_t *count) {
    return word_to_integer(text, 0, INT32_MAX, count);
}

static bool parse_real(const char *text, double *real) {
    return decimal_parse(text, PRECISION_DOUBLE, real) && isfinite(*real) && *real >= 0;
}

/* Returns what the text should have been, or NULL once it is stored. */
static const char *store(gimbal_option_kind kind, const char *text, void *field, Arena *arena) {
    static const char whole_number[] = "a whole number from 0 to 2147483647";
    switch (kind) {
    case GIMBAL_OPTION_FLAG:
        return parse_flag(text, field) ? NULL : "true or false";
    case GIMBAL_OPTION_COUNT:
        return parse_count(text, field) ? NULL : whole_number;
    case GIMBAL_OPTION_LIMIT:
        return parse_count(text, *(int64_t **)field = ARENA_NEW(arena, int64_t)) ? NULL
                                                                                 : whole_number;
    case GIMBAL_OPTION_REAL:
        return parse_real(text, *(double **)field = ARENA_NEW(arena, double))
                   ? NULL
                   : "a number that is not negative";
    case GIMBAL_OPTION_TEXT:
        *(const char **)field = string_copy(arena, text);
        break;
    case GIMBAL_OPTION_LIST:
    case GIMBAL_OPTION_WORDS:
        *(gimbal_list *)field = append(*(gimbal_list *)field, string_copy(arena, text), arena);
        break;
    case GIMBAL_OPTION_NAMES:
        /* As Python spells them; 0 and 1 are common names of tensors. */
        if (!string_equal(text, "False"))
            *(gimbal_list *)field =
                append(*(gimbal_list *)field,
                       string_equal(text, "True") ? NULL : string_copy(arena, text), arena);
        break;
    case GIMBAL_OPTION_OPERAND:
        ((gimbal_source *)field)->path = string_copy(arena, text);
        break;
    }
    return NULL;
}

static bool assign(const Setting *setting, const gimbal_option *option, void *field) {
    gimbal_request *request = setting->request;
    if (setting->model && option->kind == GIMBAL_OPTION_OPERAND) {
        /* Even an empty model is one in memory. */
        const void *data = setting->model->data ? setting->model->data : "";
        *(gimbal_source *)field = (gimbal_source){NULL, data, setting->model->size};
        return true;
    }
    if (!setting->text && !setting->model && option->kind == GIMBAL_OPTION_FLAG) {
        *(bool *)field = true;
        return true;
    }
    if (!setting->text && !setting->model && option->kind == GIMBAL_OPTION_NAMES) {
        *(gimbal_list *)field = append(*(gimbal_list *)field, NULL, request->arena);
        return true;
    }
    if (!setting->text)
        return error_set(&request->mistake, "the option \"%s\" needs a value", option->name);
    const char *expected = store(option->kind, setting->text, field, request->arena);
    return !expected ||
           error_set(&request->mistake, "the option \"%s\" takes %s, not %s", option->name,
                     expected, string_quote(request->arena, setting->text));
}

static bool apply(const Setting *setting) {
    gimbal_request *request = setting->request;
    const Command *command = request->command;
    char *name = string_copy(request->arena, setting->name);
    for (char *underscore = name; (underscore = strchr(underscore, '_'));)
        *underscore = '-';
    Suggestion suggestion = {.typed = name + strspn(name, "-")};
    const gimbal_option *option = NULL;
    for (size_t i = 0; (option = gimbal_command_option(&command->about, i)); i++) {
        char *fields =
            command_shares_option(command, i) ? (char *)&request->options : request->arguments;
        if (string_equal(option->name, name))
            return assign(setting, option, fields + option->offset);
        suggestion_consider(&suggestion, option->name);
    }
    /* With dashes it comes from the command line, which adds these to every command. */
    static const char *const everywhere[] = {"json", "quiet", "help"};
    for (int i = 0; *name == '-' && i < COUNT_OF(everywhere); i++)
        suggestion_consider(&suggestion, everywhere[i]);
    if (suggestion.best && *name == '-')
        suggestion.best = string_format(request->arena, "--%s", suggestion.best);
    return error_set(&request->mistake, "%s has no option %s%s", command->about.name,
                     string_quote(request->arena, setting->name),
                     suggestion_text(&suggestion, request->arena));
}

void gimbal_request_set(gimbal_request *request, const char *option, const char *value) {
    submit((Setting){apply, request, option, .text = value});
}

void gimbal_request_set_model(gimbal_request *request, const char *option, gimbal_bytes model) {
    submit((Setting){apply, request, option, .model = &model});
}

static bool refuse(Job *job, const void *argument) {
    const gimbal_request *request = argument;
    if (!request || request->lacks_memory)
        arena_out_of_memory();
    return job_misuse(job, "%s",
                      request->mistake.failed ? request->mistake.message
                                              : "only a request to \"run\" opens a session");
}

const gimbal_result *gimbal_request_run(const gimbal_request *request) {
    if (!request || request->mistake.failed)
        return job_run(refuse, request, NULL);
    return command_call(request->command, request->arguments, &request->options);
}

const gimbal_result *gimbal_request_open(const gimbal_request *request, gimbal_session **session) {
    *session = NULL;
    if (!request || request->mistake.failed || request->command != &command_run)
        return job_run(refuse, request, NULL);
    const gimbal_run_job *arguments = request->arguments;
    return gimbal_session_create(&arguments->model, &request->options, session);
}
