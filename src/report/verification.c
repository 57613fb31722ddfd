#include "report/verification.h"

#include "report/columns.h"

#include <math.h>

static json_t *optional_name(const Report *report, const char *name) {
    return name ? report_name(report, name) : json_null();
}

static double rms_error(const Difference *difference) {
    return difference->count ? sqrt(difference->squared_error / (double)difference->count) : 0;
}

static json_t *differences_json(const Report *report, const ValueDifferences *rows) {
    json_t *list = json_array();
    LIST_EACH (row, rows) {
        const Difference *difference = &row->difference;
        double unless_incomparable = difference->comparable ? 0 : NAN;
        report_append(
            list,
            json_pack("{so so sb so so so so sI sI}", "name", report_name(report, row->name),
                      "operator", report_name(report, row->op_type), "agrees", !difference->fault,
                      "fault", optional_name(report, difference->fault), "largest_error",
                      report_real(difference->largest_error + unless_incomparable), "rms_error",
                      report_real(rms_error(difference) + unless_incomparable), "largest_value",
                      report_real(difference->scale), "elements", (json_int_t)difference->count,
                      "outside_tolerance", (json_int_t)difference->outside));
    }
    return list;
}

static const char *figure_text(const Difference *difference, double figure, Arena *arena) {
    return difference->comparable ? string_format(arena, "%.3g", figure) : "";
}

static void print_differences(Report *report, const char *title, const ValueDifferences *rows) {
    Arena *arena = report->scratch;
    if (!rows->count)
        return;
    Columns columns = {arena, .alignment = "llrrrl"};
    COLUMNS_ADD(&columns, title, "operator", "largest error", "rms error", "largest value", "");
    LIST_EACH (row, rows) {
        const Difference *difference = &row->difference;
        COLUMNS_ADD(
            &columns, string_printable(arena, row->name), string_printable(arena, row->op_type),
            figure_text(difference, difference->largest_error, arena),
            figure_text(difference, rms_error(difference), arena),
            figure_text(difference, difference->scale, arena), difference->fault ? "DIFFERS" : "");
    }
    columns_print(&columns, &report->text);
    text_append(&report->text, "\n");
}

static void print_agreement(Report *report, const Verification *verification) {
    double largest = 0;
    LIST_EACH (row, &verification->outputs)
        largest = fmax(largest, row->difference.largest_error);
    text_format(&report->text, "verified on %d set%s of inputs; the largest error is %.3g",
                verification->runs, verification->runs == 1 ? "" : "s", largest);
    if (verification->rechecked)
        text_format(&report->text, ", and %d agreed only once rounding was accounted for",
                    verification->rechecked);
    text_append(&report->text, "\n");
}

void report_verification(Report *report, const Verification *verification,
                         VerificationDetail detail) {
    static const char *const verdicts[] = {[VERDICT_NOT_VERIFIED] = "not verified",
                                           [VERDICT_SAME] = "same",
                                           [VERDICT_DIFFERENT] = "different"};
    report_set(report, "verification",
               json_pack("{ss so so so si si si so so}", "verdict", verdicts[verification->verdict],
                         "reason", optional_name(report, verification->reason), "first_node",
                         optional_name(report, verification->first_node), "sizes",
                         optional_name(report, verification->sizes), "runs", verification->runs,
                         "rejected", verification->rejected, "rechecked", verification->rechecked,
                         "outputs", differences_json(report, &verification->outputs), "nodes",
                         differences_json(report, &verification->nodes)));
    if (detail >= DETAIL_NODES)
        print_differences(report, "tensor", &verification->nodes);
    if (detail >= DETAIL_OUTPUTS)
        print_differences(report, "output", &verification->outputs);
    if (verification->verdict == VERDICT_SAME)
        print_agreement(report, verification);
}

void report_rounding(Report *report, const Verification *verification) {
    report_set(report, "rounding", differences_json(report, &verification->outputs));
    LIST_EACH (row, &verification->outputs)
        if (row->difference.fault)
            report_warn(
                report,
                "float16 weights move output %s by up to %.3g (rms %.3g; its largest value "
                "is %.3g), so the file is verified against the model with the same rounding",
                string_quote(report->scratch, row->name), row->difference.largest_error,
                rms_error(&row->difference), row->difference.scale);
}
