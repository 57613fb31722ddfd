#include "report/schedule.h"
#include "api/command.h"
#include "api/load.h"
#include "api/words.h"
#include "api/workload.h"
#include "base/file.h"
#include "base/integer.h"
#include "base/output.h"
#include "schedule/plan_file.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A file, or the description itself, as a program that has no file would give it. */
static const Yaml *read_description(Job *job, const char *text, const char *name) {
    if ((*text == '{' || *text == '[') && !path_resolve(text, job->arena))
        return yaml_parse((Bytes){(const uint8_t *)text, strlen(text)}, name, YAML_REPEATS_REPLACE,
                          job->arena, job->error);
    return yaml_read(text, YAML_REPEATS_REPLACE, job->arena, job->error);
}

/* Stacks are ranges, as in "0-10,11-21", or lists of ids, as in "(0,1,2),(3,4)". */
static bool parse_stacks(Job *job, const char *text, Fusion *fusion) {
    const char *ends = strpbrk(text, "([;") ? ")];" : ",";
    Stack stack = {INT32_MAX, -1};
    fusion->has_stacks = true;
    for (char *cursor = string_copy(job->arena, text);; cursor++) {
        if (isdigit((unsigned char)*cursor)) {
            int64_t id = integer_min(strtoll(cursor, &cursor, 10), INT32_MAX);
            stack = (Stack){(int)integer_min(stack.first, id), (int)integer_max(stack.last, id)};
        }
        if (!strchr("-, ()[];", *cursor))
            return job_refuse_word(job, "layer-stacks", "0-10,11-21", text);
        if (strchr(ends, *cursor)) {
            LIST_PUSH(job->arena, &fusion->stacks, stack);
            stack = (Stack){INT32_MAX, -1};
        }
        if (!*cursor)
            return true;
    }
}

static int parse_width(Job *job, int64_t bits, int fallback) {
    if (bits < 0 || bits > MAX_WIDTH)
        job_misuse(job, "an operand has from 1 to %d bits", MAX_WIDTH);
    return bits ? (int)integer_clamp(bits, 1, MAX_WIDTH) : fallback;
}

/* A plan brings the objective and widths that it was made under, unless the user gives others. */
static bool parse_settings(Job *job, const gimbal_schedule_job *arguments,
                           ScheduleRequest *request) {
    Mapping recorded = request->mapping ? *request->mapping : (Mapping){0};
    int objective = (int)recorded.objective, mode = MODE_FUSED;
    if (!job_choose(job, "objective", arguments->objective, OBJECTIVE_NAMES, &objective) ||
        !job_choose(job, "mode", arguments->mode, "fused|lbl", &mode))
        return false;
    request->objective = objective;
    request->fusion.mode = mode;
    request->widths.activation =
        parse_width(job, arguments->activation_bits, recorded.widths.activation);
    request->widths.weight = parse_width(job, arguments->weight_bits, recorded.widths.weight);
    request->widths.partial = parse_width(job, arguments->partial_bits, recorded.widths.partial);
    request->search = (SearchOptions){
        (uint64_t)job->options.seed, (int)integer_clamp(job->options.threads, 0, MAX_CORES),
        arguments->time_budget ? *arguments->time_budget : -1, &job->monitor};
    return (!arguments->layer_stacks ||
            parse_stacks(job, arguments->layer_stacks, &request->fusion)) &&
           !job->error->failed;
}

static bool read_request(Job *job, const gimbal_schedule_job *arguments, ScheduleRequest *request) {
    if (!arguments->hardware)
        return job_misuse(job, "no hardware was given");
    const Yaml *hardware = read_description(job, arguments->hardware, "the hardware");
    request->hardware = hardware ? hardware_read(hardware, job->arena, job->error) : NULL;
    if (request->hardware && arguments->mapping) {
        const Yaml *mapping = read_description(job, arguments->mapping, "the mapping");
        request->mapping =
            mapping ? mapping_read(mapping, request->hardware, job->arena, job->error) : NULL;
    }
    if (job->error->failed || !parse_settings(job, arguments, request))
        return false;
    request->workload = job_load_work_to_run(job, &arguments->model, arguments->optimizer);
    return request->workload;
}

typedef struct ResultFile {
    const char *name;
    const char *mark; /* by which an earlier run's is known */
    const char *text;
} ResultFile;

typedef LIST(ResultFile) ResultFiles;

static const char plan_mark[] = "# Replay with `gimbal schedule";

static ResultFile plan_file(const char *name, const Schedule *schedule, const Point *point,
                            Arena *arena) {
    Text text = {.arena = arena};
    plan_file_write(schedule->problem, point->plan, schedule->widths, &text);
    return (ResultFile){name, plan_mark, text.data};
}

static ResultFiles result_files(const Report *report, const Schedule *schedule, Arena *arena) {
    Text page = {.arena = arena};
    schedule_page(schedule, text_string(&report->text), &page);
    const ResultFile fixed[] = {
        {"summary.json", "{\"lower_bound\":", report_json_text(report)},
        plan_file("mapping.yaml", schedule, schedule->best, arena),
        {"events.json", "{\"dram\":", report_json_spell(report, schedule_events(report, schedule))},
        {"trace.json", "\"thread_name\",\"args\":{\"name\":\"core 0",
         report_json_spell(report, schedule_trace(report, schedule))},
        {"schedule.html", "<html lang=en><meta charset=utf-8>", page.data},
    };
    ResultFiles files = {0};
    for (int i = 0; i < COUNT_OF(fixed); i++)
        LIST_PUSH(arena, &files, fixed[i]);
    const Front *front = &schedule->search.front;
    for (int point = 0; point < front->count; point++)
        LIST_PUSH(arena, &files,
                  plan_file(point_file_name(point, arena), schedule, &front->points[point], arena));
    return files;
}

/* An earlier run's front may have been longer. */
static void remove_old_plans(Job *job, const char *folder, const Front *front) {
    InputFiles inputs = input_files_below(job->arena, job->arena);
    for (int point = front->count; point < FRONT_SIZE; point++) {
        const char *path =
            string_format(job->arena, "%s/%s", folder, point_file_name(point, job->arena));
        if (file_has_mark(path, plan_mark) && !input_files_include(&inputs, path))
            unlink(path);
    }
}

/* Other files in the folder stay. No monitor is asked, since an interrupted search is kept too. */
static bool write_folder(Job *job, const char *folder, const Schedule *schedule) {
    Arena *arena = job->arena;
    ResultFiles files = result_files(&job->report, schedule, arena);
    Output *output =
        output_begin(string_format(arena, "%s/summary.json", folder), NULL, arena, job->error);
    if (!output)
        return false;
    LIST_EACH (file, &files) {
        Rope contents = {.arena = arena};
        rope_append(&contents, file->text, strlen(file->text));
        if (!file_check_replaceable(string_format(arena, "%s/%s", folder, file->name), file->mark,
                                    job->error) ||
            !output_write(output, file->name, &contents, job->error))
            return false;
    }
    output_allow_replacing_inputs(output); /* a plan may be replayed into its own folder */
    if (!output_commit(output, job->error))
        return false;
    remove_old_plans(job, folder, &schedule->search.front);
    return true;
}

static bool schedule(Job *job, const void *argument) {
    const gimbal_schedule_job *arguments = argument;
    ScheduleRequest request = {0};
    if (!read_request(job, arguments, &request) ||
        (arguments->output && !folder_create(arguments->output, job->arena, job->error)))
        return false;
    const Schedule *found = schedule_find(&request, &job->report.warnings, job->arena, job->error);
    if (!found)
        return false;
    report_schedule(&job->report, found);
    return !arguments->output || write_folder(job, arguments->output, found);
}

#define OPTION(name, kind, field) name, GIMBAL_OPTION_##kind, offsetof(gimbal_schedule_job, field)

static const gimbal_option schedule_options[] = {
    MODEL_OPERAND(gimbal_schedule_job),
    {OPTION("hardware", TEXT, hardware), "FILE",
     "the chip in Stream's YAML, or one core in ZigZag's", .required = true},
    {OPTION("mapping", TEXT, mapping), "FILE",
     .help = "what may run where, or the mapping.yaml of an earlier run"},
    {OPTION("output", TEXT, output), "DIR", "write the mapping, trace and HTML page here",
     .letter = 'o'},
    {OPTION("objective", TEXT, objective), "NAME",
     .help = "latency, energy or their product, edp (default)"},
    {OPTION("mode", TEXT, mode), "NAME", .help = "fused (default), or lbl for layer by layer"},
    {OPTION("layer-stacks", TEXT, layer_stacks), "0-10,11-21",
     .help = "fuse just these layers, by Stream's ids (default: search)"},
    {OPTION("time-budget", REAL, time_budget), "SECONDS",
     .help = "search for this long (default: by the model's size)"},
    {OPTION("optimizer", TEXT, optimizer), "FILE",
     .help = "a training model's optimizer_model.onnx, to include its step"},
    {OPTION("activation-bits", COUNT, activation_bits), "N",
     .help = "the width of activations (default: by the format)"},
    {OPTION("weight-bits", COUNT, weight_bits), "N", .help = "the width of weights"},
    {OPTION("partial-bits", COUNT, partial_bits), "N", .help = "the width of partial sums"},
    {0},
};

const Command command_schedule = {
    .about =
        {"schedule", "schedule a model on a multi-core accelerator",
         "Searches for a layer-fused schedule and reports its latency, energy and memory. MODEL "
         "needs no weights, and may be a list of layers in ZigZag's YAML. Ctrl-C ends the search "
         "and keeps its best result.",
         "gimbal schedule model.onnx --hardware quad_core.yaml -o schedule"},
    .options = schedule_options,
    .groups = OPTIONS_LOADING | OPTIONS_SEARCHING,
    .job_size = sizeof(gimbal_schedule_job),
    .run = schedule,
};

const gimbal_result *gimbal_schedule(const gimbal_schedule_job *job,
                                     const gimbal_options *options) {
    return command_call(&command_schedule, job, options);
}
