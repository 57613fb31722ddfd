/* What a job tells its user: the same facts as text and as one JSON object. */
#pragma once

#include "base/list.h"
#include "base/text.h"

#include <jansson.h>

typedef struct Report {
    Arena *scratch;
    Text text, warnings;
    json_t *json;             /* NULL until the first member */
    const char *spelled_json; /* in its place, one that is too large to build as a tree */
} Report;

/* The texts lie in `kept`, and all else ends with `scratch`, which the report must outlive. */
Report report_create(Arena *kept, Arena *scratch);

/* These take the value, and return it to be filled in. Jansson gives NULL for a value that it has
 * no memory for, which they treat as any failed allocation, so a report is whole or an error. Keys
 * and strings must be UTF-8. */
json_t *report_put(json_t *object, const char *key, json_t *value);
json_t *report_append(json_t *list, json_t *value);
void report_merge(json_t *object, json_t *members);

/* Puts a member into the report's own object. */
json_t *report_set(Report *report, const char *key, json_t *value);

/* The object, or "" if it has no member. */
const char *report_json_text(const Report *report);

/* Any other value as text, which ends with `scratch`. This takes the value. */
const char *report_json_spell(const Report *report, json_t *value);

PRINTF_LIKE(2) void report_warn(Report *report, const char *format, ...);

/* A name from a model: exact if it is UTF-8, else in its printable form. */
json_t *report_name(const Report *report, const char *name);

/* Infinities and NaN, which JSON lacks, become null. */
json_t *report_real(double real);

/* Quantities as people read them: "12,345", "1.23 G", "4.50 MB" and "830 us". */
const char *count_text(int64_t count, Arena *arena);
const char *amount_text(double amount, const char *unit, Arena *arena);
const char *seconds_text(double seconds, Arena *arena);
