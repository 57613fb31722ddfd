#include "api/tract_line.h"

#include <string.h>

typedef enum Takes { TAKES_NOTHING, TAKES_FLAG, TAKES_TEXT, TAKES_LIST } Takes;

enum { ANYWHERE = -1 };

typedef struct Flag {
    const char *names;
    int action; /* after which it may stand */
    Takes takes;
    size_t offset;
} Flag;

#define FIELD(field) offsetof(TractLine, field)

/* Those that take nothing ask for what Gimbal always does. */
static const Flag flags[] = {
    {"-f|--format", ANYWHERE, TAKES_TEXT, FIELD(format)},
    {"-O|--optimize", ANYWHERE, TAKES_FLAG, FIELD(optimizes)},
    {"-i|--input", ANYWHERE, TAKES_LIST, FIELD(facts)},
    {"--set", ANYWHERE, TAKES_LIST, FIELD(symbols)},
    {"--pulse", ANYWHERE, TAKES_TEXT, FIELD(pulse)},
    {"--threads", ANYWHERE, TAKES_TEXT, FIELD(threads)},
    {"--nnef-extended-identifier", ANYWHERE, TAKES_FLAG, FIELD(extends_identifiers)},
    {"--nnef-tract-core|--nnef-tract-onnx|--nnef-tract-transformers", ANYWHERE,
     .takes = TAKES_NOTHING},
    {"--onnx-ignore-output-shapes|--onnx-ignore-output-types|--onnx-ignore-value-info", ANYWHERE,
     .takes = TAKES_NOTHING},
    {"--input-from-bundle|--input-from-npz", ANYWHERE, TAKES_TEXT, FIELD(inputs)},
    {"-R|--allow-random-input", ANYWHERE, TAKES_FLAG, FIELD(allows_random)},
    {"--cost|--nnef-deterministic", TRACT_DUMP, .takes = TAKES_NOTHING},
    {"-q", TRACT_DUMP, TAKES_FLAG, FIELD(is_quiet)},
    {"--profile", TRACT_DUMP, TAKES_FLAG, FIELD(profiles)},
    {"--nnef", TRACT_DUMP, TAKES_TEXT, FIELD(tgz)},
    {"--nnef-tar", TRACT_DUMP, TAKES_TEXT, FIELD(tar)},
    {"--nnef-dir", TRACT_DUMP, TAKES_TEXT, FIELD(folder)},
    {"--assert-output-bundle", TRACT_RUN, TAKES_TEXT, FIELD(expected)},
    {"--approx", TRACT_RUN, TAKES_TEXT, FIELD(approximation)},
    {"--allow-missing-outputs", TRACT_RUN, TAKES_FLAG, FIELD(allows_missing)},
    {"--save-outputs-npz|--save-outputs", TRACT_RUN, TAKES_TEXT, FIELD(saved)},
};

static const char *const actions[] = {"dump", "run", "bench"};

static const char other_actions[] =
    "compare|criterion|list-ops|list-runtimes|list-knobs|kernels|hwbench|llm-bench";

static const Flag *find_flag(const char *name) {
    for (int row = 0; row < COUNT_OF(flags); row++)
        if (string_position_among(name, flags[row].names) >= 0)
            return &flags[row];
    return NULL;
}

/* A value follows as the next word, after "=", or straight after a letter. Steps over it. */
static bool parse_flag(Job *job, gimbal_list *word, TractLine *line) {
    const char *text = **word;
    size_t length = text[1] == '-' ? strcspn(text, "=") : strnlen(text, 2);
    const char *name = string_from_bytes(job->arena, text, length);
    const char *value = text[length] ? text + length + (text[length] == '=') : NULL;
    const Flag *flag = find_flag(name);
    if (!flag || (value && flag->takes < TAKES_TEXT))
        return job_misuse(job, "tract's flag %s is not supported",
                          string_printable(job->arena, flag ? text : name));
    if (flag->action != ANYWHERE && flag->action != (int)line->action)
        return job_misuse(job, "%s belongs after \"%s\"", name, actions[flag->action]);
    if (flag->takes >= TAKES_TEXT && !value && !(value = *++*word))
        return job_misuse(job, "%s needs a value", name);
    void *field = (char *)line + flag->offset;
    if (flag->takes == TAKES_FLAG)
        *(bool *)field = true;
    else if (flag->takes == TAKES_TEXT)
        *(const char **)field = value;
    else if (flag->takes == TAKES_LIST)
        LIST_PUSH(job->arena, (Words *)field, value);
    return true;
}

bool tract_line_parse(Job *job, gimbal_list words, TractLine *line) {
    bool has_action = false;
    for (gimbal_list word = words; word && *word; word++) {
        int action = 0;
        while (action < COUNT_OF(actions) && !string_equal(*word, actions[action]))
            action++;
        if (**word == '-') {
            if (!parse_flag(job, &word, line))
                return false;
        } else if (string_position_among(*word, other_actions) >= 0) {
            return job_misuse(job, "tract's subcommand %s is not supported", *word);
        } else if (!has_action && action < COUNT_OF(actions)) {
            line->action = (TractAction)action;
            has_action = true;
        } else if (line->model) {
            return job_misuse(job, "%s is neither dump, run nor bench",
                              string_quote(job->arena, *word));
        } else {
            line->model = *word;
        }
    }
    if (line->format && string_position_among(line->format, "onnx|nnef|tflite") < 0)
        return job_misuse(job, "tract's format %s is not supported",
                          string_quote(job->arena, line->format));
    return line->model || job_misuse(job, "no model was given");
}
