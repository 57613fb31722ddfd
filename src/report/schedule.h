/* A schedule for people and for programs. */
#pragma once

#include "report/report.h"
#include "schedule/schedule.h"

/* The summary: figures, bound, energy by part, bottleneck, phases, memories and the front. */
void report_schedule(Report *report, const Schedule *schedule);

/* Every tile, transfer and residence, with the chip that they ran on: enough to check it all. */
json_t *schedule_events(const Report *report, const Schedule *schedule);

/* The Trace Event format that Perfetto opens, with a cycle shown as a microsecond. */
json_t *schedule_trace(const Report *report, const Schedule *schedule);

/* One page that needs no other file. `summary` is the text of report_schedule. */
void schedule_page(const Schedule *schedule, const char *summary, Text *html);

/* Of the mapping of a point of the front. */
const char *point_file_name(int point, Arena *arena);

/* Such as "fetch". */
const char *transfer_kind_name(TransferKind kind);

/* Such as "core 2 (tpu_like)". */
const char *site_label(const Hardware *hardware, int site, Arena *arena);
