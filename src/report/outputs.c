#include "report/outputs.h"

#include "base/integer.h"
#include "graph/numbers.h"
#include "report/columns.h"

#include <inttypes.h>
#include <math.h>

enum { ELEMENTS_SHOWN = 6, CHUNK = 512 };

static const char *element_text(const Tensor *tensor, int64_t position, Arena *arena) {
    if (tensor->element == ELEMENT_STRING) {
        Bytes string = ((const Bytes *)tensor->data)[position];
        return string_quote(arena, string_from_bytes(arena, string.data, string.size));
    }
    if (element_is(tensor->element, CLASS_REAL))
        return string_format(arena, "%.6g", tensor_real(tensor, position));
    return string_format(arena, element_is(tensor->element, CLASS_SIGNED) ? "%" PRId64 : "%" PRIu64,
                         tensor_integer(tensor, position));
}

static const char *first_elements(const Tensor *tensor, Arena *arena) {
    Text text = {.arena = arena};
    int64_t count = tensor_count(tensor);
    for (int64_t i = 0; i < integer_min(count, ELEMENTS_SHOWN); i++)
        text_format(&text, "%s%s", i ? " " : "", element_text(tensor, i, arena));
    text_append(&text, count > ELEMENTS_SHOWN ? " ..." : "");
    return text_string(&text);
}

static const char *describe_range(const Tensor *tensor, json_t *json, Arena *arena) {
    double lowest = NAN;
    double highest = NAN;
    json_int_t nan_count = 0;
    int64_t count = tensor_count(tensor);
    for (int64_t start = 0; start < count; start += CHUNK) {
        double reals[CHUNK];
        int64_t length = integer_min(CHUNK, count - start);
        tensor_load_reals(tensor, start, 1, length, reals);
        for (int64_t i = 0; i < length; i++) {
            lowest = fmin(lowest, reals[i]);
            highest = fmax(highest, reals[i]);
            nan_count += isnan(reals[i]) != 0;
        }
    }
    json_object_update_new(json, json_pack("{so so sI}", "min", report_real(lowest), "max",
                                           report_real(highest), "nan_count", nan_count));
    if (count <= ELEMENTS_SHOWN)
        return "";
    return string_format(arena, "(from %.6g to %.6g%s)", lowest, highest,
                         nan_count ? string_format(arena, ", %lld NaN", nan_count) : "");
}

void report_outputs(Report *report, const Graph *graph, const Tensor *const *outputs) {
    Arena *arena = report->scratch;
    json_t *list = report_set(report, "outputs", json_array());
    Columns columns = {arena, .alignment = "llll"};
    for (int i = 0; i < graph->outputs.count; i++) {
        const Tensor *tensor = outputs[i];
        const char *name = graph->outputs.items[i].name;
        Type type = type_of_tensor(tensor, arena);
        json_t *json = json_pack("{so ss}", "name", report_name(report, name), "type",
                                 type_text(&type, arena));
        json_array_append_new(list, json);
        unsigned classes = tensor->container == CONTAINER_TENSOR ? CLASS_NUMBER | CLASS_BOOL : 0;
        bool is_numeric = element_is(tensor->element, classes);
        bool is_text = classes && tensor->element == ELEMENT_STRING;
        COLUMNS_ADD(&columns, string_printable(arena, name), type_text(&type, arena),
                    is_numeric || is_text ? first_elements(tensor, arena) : "",
                    is_numeric ? describe_range(tensor, json, arena) : "");
    }
    columns_print(&columns, &report->text);
}
