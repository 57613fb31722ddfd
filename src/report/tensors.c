#include "report/tensors.h"

#include "base/integer.h"
#include "graph/numbers.h"
#include "report/columns.h"
#include "report/phrases.h"

#include <math.h>

enum { CHUNK = 512 };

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
    report_merge(json, json_pack("{so so sI}", "min", report_real(lowest), "max",
                                 report_real(highest), "nan_count", nan_count));
    if (count <= 1)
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
        report_append(list, json);
        bool is_plain = tensor->container == CONTAINER_TENSOR;
        COLUMNS_ADD(&columns, string_printable(arena, name), type_text(&type, arena),
                    is_plain ? elements_phrase(tensor, arena) : "",
                    is_plain && element_is(tensor->element, CLASS_NUMBER)
                        ? describe_range(tensor, json, arena)
                        : "");
    }
    columns_print(&columns, &report->text);
}

void report_inputs(Report *report, const Graph *graph, const Tensor *const *inputs,
                   bool are_random) {
    Arena *arena = report->scratch;
    json_t *json = report_set(report, "inputs", json_object());
    for (int i = 0; i < graph->inputs.count; i++) {
        if (!inputs[i])
            continue;
        const char *name = string_printable(arena, graph->inputs.items[i]->name);
        Type type = type_of_tensor(inputs[i], arena);
        report_put(json, name, json_string(type_text(&type, arena)));
        text_format(&report->text, "%sinput %s: %s\n", are_random ? "random " : "", name,
                    type_text(&type, arena));
    }
}
