#include "report/timing.h"

#include "report/columns.h"

#include <stdlib.h>

static int by_size(const void *left, const void *right) {
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

void report_timing(Report *report, const Session *session, Timing *timing) {
    int count = timing->runs.count;
    double *runs = timing->runs.items;
    qsort(runs, count, sizeof *runs, by_size);
    const struct {
        const char *key, *label;
        double seconds;
    } rows[] = {
        {"median_seconds", "median", runs[count / 2]},
        {"best_seconds", "best", runs[0]},
        {"worst_seconds", "worst", runs[count - 1]},
        {"load_seconds", "load", timing->load_seconds},
        {"first_run_seconds", "first run", timing->first_seconds},
    };
    Columns columns = {report->scratch, .alignment = "lr"};
    for (int i = 0; i < COUNT_OF(rows); i++) {
        report_set(report, rows[i].key, report_real(rows[i].seconds));
        COLUMNS_ADD(&columns, rows[i].label, seconds_text(rows[i].seconds, report->scratch));
    }
    int threads = session_threads(session);
    report_set(report, "runs", json_integer(count));
    report_set(report, "threads", json_integer(threads));
    report_set(report, "isa", json_string(session_isa(session)));
    text_format(&report->text, "%s run%s on %d thread%s with %s kernels\n",
                count_text(count, report->scratch), count == 1 ? "" : "s", threads,
                threads == 1 ? "" : "s", session_isa(session));
    columns_print(&columns, &report->text);
}

static const char *ratio_text(double amount, double whole, double unit, Arena *arena) {
    return amount > 0 && whole > 0 ? string_format(arena, "%.1f", amount / whole / unit) : "";
}

static void add_step(Columns *columns, const StepProfile *step, double total_seconds) {
    Arena *arena = columns->arena;
    COLUMNS_ADD(columns, seconds_text(step->seconds, arena),
                ratio_text(step->seconds, total_seconds, 0.01, arena),
                ratio_text(step->flops, step->seconds, 1e9, arena),
                ratio_text(step->bytes, step->seconds, 1e9, arena), step->kernel,
                string_printable(arena, step->operators), step->shape,
                string_printable(arena, step->name));
}

static int by_time(const void *left, const void *right) {
    return by_size(&((const StepProfile *)right)->seconds, &((const StepProfile *)left)->seconds);
}

/* One row for each kernel, the slowest first, and one for all. */
static void add_sums(Columns *columns, const Profile *profile) {
    StepProfile *sums = ARENA_ARRAY(columns->arena, StepProfile, profile->steps.count + 1);
    StepProfile all = {"all", .operators = "", .name = "", .shape = ""};
    int count = 0;
    LIST_EACH (step, &profile->steps) {
        int kernel = 0;
        while (kernel < count && !string_equal(sums[kernel].kernel, step->kernel))
            kernel++;
        if (kernel == count)
            sums[count++] = (StepProfile){step->kernel, .operators = "", .name = "", .shape = ""};
        StepProfile *targets[] = {&sums[kernel], &all};
        for (int i = 0; i < COUNT_OF(targets); i++) {
            targets[i]->seconds += step->seconds;
            targets[i]->flops += step->flops;
            targets[i]->bytes += step->bytes;
        }
    }
    qsort(sums, count, sizeof *sums, by_time);
    sums[count++] = all;
    for (int i = 0; i < count; i++)
        add_step(columns, &sums[i], profile->seconds);
}

void report_profile(Report *report, const Profile *profile) {
    Arena *arena = report->scratch;
    json_t *steps = report_set(report, "steps", json_array());
    Columns columns = {arena, .alignment = "rrrrllll"};
    COLUMNS_ADD(&columns, "time", "%", "GFLOP/s", "GB/s", "kernel", "operators", "shape", "name");
    LIST_EACH (step, &profile->steps) {
        add_step(&columns, step, profile->seconds);
        report_append(steps,
                      json_pack("{so ss so ss so so so}", "name", report_name(report, step->name),
                                "kernel", step->kernel, "operators",
                                report_name(report, step->operators), "shape", step->shape,
                                "seconds", report_real(step->seconds), "flops",
                                report_real(step->flops), "bytes", report_real(step->bytes)));
    }
    COLUMNS_ADD(&columns, "", "", "", "", "", "", "", "");
    add_sums(&columns, profile);
    columns_print(&columns, &report->text);

    report_set(report, "plan_seconds", report_real(profile->plan_seconds));
    report_set(report, "working_bytes", json_integer((json_int_t)profile->working_bytes));
    report_set(report, "peak_flops", report_real(profile->peak_flops));
    report_set(report, "peak_bytes", report_real(profile->peak_bytes));
    text_append(&report->text, "\n");
    if (profile->plan_seconds > 0) /* the shapes were not those of the runs before */
        text_format(&report->text, "%s to plan; ", seconds_text(profile->plan_seconds, arena));
    text_format(&report->text, "%s of working memory; the machine reaches %s and %s\n\n",
                amount_text((double)profile->working_bytes, "B", arena),
                amount_text(profile->peak_flops, "FLOP/s", arena),
                amount_text(profile->peak_bytes, "B/s", arena));
}
