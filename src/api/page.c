#include "api/page.h"

#include "api/load.h"
#include "formats/formats.h"

Output *job_begin_page(Job *job, const Command *command, const void *arguments) {
    const char *path = job->options.html;
    if (!(command->groups & OPTIONS_SHOWING))
        job_misuse(job, "%s writes no page", command->about.name);
    if (format_of_path(path, &(Error){0}))
        job_misuse(job, "the option \"html\" takes a file such as page.html, and %s names a model",
                   string_quote(job->arena, path));
    for (const gimbal_option *option = command->options; option->name; option++)
        if (option->kind == GIMBAL_OPTION_OPERAND)
            job_check_not_model(job, path,
                                (const void *)((const char *)arguments + option->offset));
    return job->error->failed ? NULL : output_begin(path, &job->monitor, job->arena, job->error);
}

void job_show(Job *job, const char *label, const Model *model) {
    LIST_PUSH(job->arena, &job->shown, (ShownModel){label, model, job->fault});
}

bool job_finish_page(Job *job, const Command *command, Output *page) {
    if (!job->shown.count || job->result.status != GIMBAL_OK)
        return true;
    monitor_progress(&job->monitor, "drawing", 0);
    Text html = {.arena = job->arena};
    model_page(command->about.name, &job->shown, &job->report,
               job->error->failed ? job->error->message : "", &job->monitor, &html);
    Rope contents = {.arena = job->arena};
    rope_append(&contents, html.data, html.size);
    Error error = {0};
    if (!monitor_continue(&job->monitor, &error) || !output_write(page, NULL, &contents, &error) ||
        !output_commit(page, &error))
        return error_set(job->error, "%s", error.message);
    report_set(&job->report, "html", report_name(&job->report, job->options.html));
    text_format(&job->report.text, "wrote %s\n", string_printable(job->arena, job->options.html));
    return true;
}
