/* How long a model takes, as a whole and step by step. */
#pragma once

#include "report/report.h"
#include "runtime/session.h"

typedef struct Timing {
    double load_seconds, first_seconds; /* the first run also plans */
    LIST(double) runs;                  /* at least one; the report sorts them */
} Timing;

void report_timing(Report *report, const Session *session, Timing *timing);
void report_profile(Report *report, const Profile *profile);
