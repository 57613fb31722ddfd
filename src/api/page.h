/* The page that a job writes if its options name one. */
#pragma once

#include "api/command.h"
#include "base/output.h"

/* Starts the page, so that one that cannot be written is refused before the work; or NULL. */
Output *job_begin_page(Job *job, const Command *command, const void *arguments);

/* Puts a model on the page. It must last as long as the job. */
void job_show(Job *job, const char *label, const Model *model);

/* Writes the page, also of a job that failed once it had shown a model. */
bool job_finish_page(Job *job, const Command *command, Output *page);
