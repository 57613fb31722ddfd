/* The optimizer's rules, and what they did. */
#pragma once

#include "optimize/rule_check.h"
#include "report/report.h"

void report_rules(Report *report, Rules rules);

/* The counts are always in the JSON, and in the text only with the explanations. */
void report_rewrites(Report *report, const OptimizeReport *rewrites, bool explain);

void report_rule_check(Report *report, const char *name, const RuleCheck *check);
