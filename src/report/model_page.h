/* The page that --html writes: a job's report as charts, and its models with their axes' paths.
 * The page holds them as JSON, and the scripts in assets/ draw it. */
#pragma once

#include "base/monitor.h"
#include "graph/model.h"
#include "report/report.h"

typedef struct ShownModel {
    const char *label;
    const Model *model;
    const Node *fault; /* at which inference failed, and so the last node; or NULL */
} ShownModel;

typedef LIST(ShownModel) ShownModels;

/* With two models, the second is compared with the first. `error` is "" if the job succeeded.
 * An interruption leaves the page incomplete. */
void model_page(const char *command, const ShownModels *models, const Report *report,
                const char *error, const Monitor *monitor, Text *html);
