/* Which operators Gimbal knows, and what it can do with each. */
#pragma once

#include "graph/operator.h"
#include "report/report.h"

/* With `markdown`, the text is the page docs/operators.md. */
void report_support(Report *report, const Vocabulary *vocabulary, bool markdown);
