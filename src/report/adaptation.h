/* What adapting a model to a backend did, or could not do. */
#pragma once

#include "adapt/interface.h"
#include "adapt/reasons.h"
#include "optimize/decompose.h"
#include "report/report.h"

/* The member "channels_last", and a line for each new shape. */
void report_moved_ports(Report *report, const MovedPorts *ports);

/* The member "transposes"; as text, their count and with `in_full` each one's reason. */
void report_transposes(Report *report, const Reasons *reasons, bool in_full);

/* The member "refused". The text lists them if the error had no room for all. */
void report_refusals(Report *report, const Refusals *refusals);
