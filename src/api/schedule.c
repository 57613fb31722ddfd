#include "report/schedule.h"
#include "api/command.h"
#include "api/load.h"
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
            return job_misuse(job, "the option \"layer-stacks\" takes the form 0-10,11-21, not %s",
                              string_quote(job->arena, text));
        if (strchr(ends, *cursor)) {
            LIST_PUSH(job->arena, &fusion->stacks, stack);
            stack = (Stack){INT32_MAX, -1};
        }
        if (!*cursor)
            return true;
    }
}

static int parse_choice(Job *job, const char *option, const char *text, const char *choices,
                        int fallback) {
    int position = text ? string_position_among(text, choices) : fallback;
    if (position < 0)
        job_misuse(job, "the option \"%s\" takes one of %s, not %s", option, choices,
                   string_quote(job->arena, text));
    return position < 0 ? fallback : position;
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
    request->objective = parse_choice(job, "objective", arguments->objective, OBJECTIVE_NAMES,
                                      (int)recorded.objective);
    request->fusion.mode = parse_choice(job, "mode", arguments->mode, "fused|lbl", MODE_FUSED);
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

static bool write_text(Job *job, Output *output, const char *name, const char *text) {
    Rope contents = {.arena = job->arena};
    rope_append(&contents, text, strlen(text));
    return output_write(output, name, &contents, job->error);
}

static bool write_plan(Job *job, Output *output, const char *name, const Schedule *schedule,
                       const Point *point) {
    Text text = {.arena = job->arena};
    plan_file_write(schedule->problem, point->plan, schedule->widths, &text);
    return write_text(job, output, name, text.data);
}

/* Other files in the folder stay. No monitor is asked, since an interrupted search is kept too. */
static bool write_folder(Job *job, const char *folder, const Schedule *schedule) {
    const Report *report = &job->report;
    Text page = {.arena = job->arena};
    schedule_page(schedule, text_string(&report->text), &page);
    Output *output = output_begin(string_format(job->arena, "%s/summary.json", folder), NULL,
                                  job->arena, job->error);
    bool is_written = output && write_text(job, output, NULL, report_json_text(report)) &&
                      write_plan(job, output, "mapping.yaml", schedule, schedule->best) &&
                      write_text(job, output, "events.json",
                                 report_json_spell(report, schedule_events(report, schedule))) &&
                      write_text(job, output, "trace.json",
                                 report_json_spell(report, schedule_trace(report, schedule))) &&
                      write_text(job, output, "schedule.html", page.data);
    const Front *front = &schedule->search.front;
    for (int point = 0; is_written && point < front->count; point++)
        is_written = write_plan(job, output, point_file_name(point, job->arena), schedule,
                                &front->points[point]);
    if (!is_written || !output_commit(output, job->error))
        return false;
    /* An earlier run's front may have been longer. */
    for (int point = front->count; point < FRONT_SIZE; point++)
        unlink(string_format(job->arena, "%s/%s", folder, point_file_name(point, job->arena)));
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
         "needs no weights, and may be "
         "a list of layers in ZigZag's YAML. Ctrl-C ends the search and keeps its best result.",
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
