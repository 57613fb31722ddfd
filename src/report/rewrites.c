#include "report/rewrites.h"

#include "report/columns.h"

void report_rules(Report *report, Rules rules) {
    json_t *json = report_set(report, "rules", json_object());
    Columns columns = {report->scratch, .alignment = "ll"};
    LIST_EACH (rule, &rules) {
        const char *name = string_printable(report->scratch, (*rule)->name);
        const char *description = string_printable(report->scratch, (*rule)->description);
        report_put(json, name, json_string(description));
        COLUMNS_ADD(&columns, name, description);
    }
    columns_print(&columns, &report->text);
}

void report_rewrites(Report *report, const OptimizeReport *rewrites, bool explain) {
    Arena *arena = report->scratch;
    json_t *counts = report_set(report, "rewrites", json_object());
    Columns columns = {arena, .alignment = "lr"};
    LIST_EACH (count, &rewrites->counts) {
        if (!count->applied)
            continue;
        report_put(counts, string_printable(arena, count->rule->name),
                   json_integer(count->applied));
        COLUMNS_ADD(&columns, string_printable(arena, count->rule->name),
                    count_text(count->applied, arena));
    }
    if (!explain)
        return;
    json_t *explanations = report_set(report, "explanations", json_array());
    LIST_EACH (line, &rewrites->explanations) {
        report_append(explanations,
                      json_pack("{so so sb so}", "rule", report_name(report, line->rule), "node",
                                report_name(report, line->node), "applied", line->applied, "text",
                                report_name(report, line->text)));
        text_format(&report->text, "%s %s at %s: %s\n", string_printable(arena, line->rule),
                    line->applied ? "applied" : "declined", line->node, line->text);
    }
    text_append(&report->text, "\n");
    columns_print(&columns, &report->text);
    text_append(&report->text, "\n");
}

void report_rule_check(Report *report, const char *name, const RuleCheck *check) {
    report_set(report, "rule", report_name(report, name));
    report_set(report, "cases", json_integer(check->listed + check->drawn));
    json_t *examples = report_set(report, "counterexamples", json_array());
    LIST_EACH (example, &check->counterexamples) {
        json_t *bindings = json_array();
        text_format(&report->text, "%s%s:\n", example->fault,
                    example->is_empty ? ", at size 0" : "");
        LIST_EACH (binding, &example->bindings) {
            report_append(bindings, report_name(report, *binding));
            text_format(&report->text, "  %s\n", string_printable(report->scratch, *binding));
        }
        text_format(&report->text, "  %s\n\n", example->detail);
        report_append(examples, json_pack("{ss sb so so}", "fault", example->fault, "empty",
                                          example->is_empty, "bindings", bindings, "detail",
                                          report_name(report, example->detail)));
    }
    text_format(&report->text, "%s: %s in the %s smallest cases and %s random ones\n",
                string_printable(report->scratch, name),
                check->counterexamples.count ? "counterexamples" : "no counterexample",
                count_text(check->listed, report->scratch),
                count_text(check->drawn, report->scratch));
}
