/* What an exported model needs: flash, RAM, and how the RAM is used over time. */
#pragma once

#include "export/export.h"
#include "report/report.h"

void report_export(Report *report, const Program *program, const Sources *sources);
