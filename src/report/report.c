#include "report/report.h"

#include <inttypes.h>
#include <math.h>

Report report_create(Arena *kept, Arena *scratch) {
    return (Report){.scratch = scratch, .text = {.arena = kept}, .warnings = {.arena = kept}};
}

static void release_json(void *report) {
    json_decref(((Report *)report)->json);
}

json_t *report_put(json_t *object, const char *key, json_t *value) {
    if (json_object_set_new(object, key, value))
        arena_out_of_memory();
    return value;
}

json_t *report_append(json_t *list, json_t *value) {
    if (json_array_append_new(list, value))
        arena_out_of_memory();
    return value;
}

void report_merge(json_t *object, json_t *members) {
    if (json_object_update_new(object, members))
        arena_out_of_memory();
}

json_t *report_set(Report *report, const char *key, json_t *value) {
    if (!report->json) {
        arena_defer(report->scratch, release_json, report);
        report->json = json_object();
    }
    return report_put(report->json, key, value);
}

static int append_json(const char *bytes, size_t size, void *text) {
    text_append_bytes(text, bytes, size);
    return 0;
}

static const char *spell_json(const json_t *value, Arena *arena) {
    Text text = {.arena = arena};
    if (!value || json_dump_callback(value, append_json, &text,
                                     JSON_ENSURE_ASCII | JSON_COMPACT | JSON_ENCODE_ANY))
        arena_out_of_memory();
    return text_string(&text);
}

const char *report_json_text(const Report *report) {
    if (report->spelled_json)
        return report->spelled_json;
    return report->json ? spell_json(report->json, report->text.arena) : "";
}

const char *report_json_spell(const Report *report, json_t *value) {
    const char *text = spell_json(value, report->scratch);
    json_decref(value);
    return text;
}

void report_warn(Report *report, const char *format, ...) {
    Error warning = {0};
    va_list arguments;
    va_start(arguments, format);
    error_set_list(&warning, format, arguments);
    va_end(arguments);
    text_format(&report->warnings, "%s\n", warning.message);
}

json_t *report_name(const Report *report, const char *name) {
    json_t *exact = json_string(name);
    return exact ? exact : json_string(string_printable(report->scratch, name));
}

json_t *report_real(double real) {
    return isfinite(real) ? json_real(real) : json_null();
}

const char *count_text(int64_t count, Arena *arena) {
    if (count < 1000)
        return string_format(arena, "%" PRId64, count);
    return string_format(arena, "%s,%03d", count_text(count / 1000, arena), (int)(count % 1000));
}

/* Three significant digits of a number below 1000. */
static int decimals(double number) {
    return (number < 99.95) + (number < 9.995);
}

const char *amount_text(double amount, const char *unit, Arena *arena) {
    static const char *const prefixes[] = {"", "k", "M", "G", "T", "P", "E"};
    int step = 0;
    for (; amount >= 999.5 && step + 1 < COUNT_OF(prefixes); step++)
        amount /= 1000;
    return string_format(arena, "%.*f%s%s%s", step ? decimals(amount) : 0, amount,
                         step || *unit ? " " : "", prefixes[step], unit);
}

const char *seconds_text(double seconds, Arena *arena) {
    static const char *const units[] = {"s", "ms", "us"};
    int step = 0;
    for (; seconds < 0.9995 && step + 1 < COUNT_OF(units); step++)
        seconds *= 1000;
    return string_format(arena, "%.*f %s", decimals(seconds), seconds, units[step]);
}
