/* How a pulsed model is to be called. */
#pragma once

#include "graph/streaming.h"
#include "report/report.h"

void report_streaming(Report *report, const Streaming *streaming);
