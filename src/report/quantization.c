#include "report/quantization.h"

#include "report/columns.h"

#include <inttypes.h>

static const char *const state_names[] = {
    [LAYER_INTEGER] = "integer", [LAYER_KEPT] = "kept", [LAYER_OVER_BUDGET] = "budget"};
static const char *const state_phrases[] = {[LAYER_INTEGER] = "",
                                            [LAYER_KEPT] = "float, as asked",
                                            [LAYER_OVER_BUDGET] = "float, for the budget"};

static const char *decibels_text(Noise noise, Arena *arena) {
    if (noise.noise == 0)
        return noise.signal > 0 ? "exact" : "-";
    return string_format(arena, "%.1f dB", noise_decibels(noise));
}

static void report_layers(Report *report, const Quantization *quantization) {
    Arena *arena = report->scratch;
    json_t *list = report_set(report, "layers", json_array());
    Columns columns = {arena, .alignment = "llrrl"};
    COLUMNS_ADD(&columns, "layer", "operators", "weights SNR", "result SNR", "");
    LIST_EACH (layer, &quantization->layers) {
        COLUMNS_ADD(&columns, string_printable(arena, layer->name), layer->operators,
                    decibels_text(layer->weights, arena), decibels_text(layer->result, arena),
                    state_phrases[layer->state]);
        report_append(list,
                      json_pack("{sosssssoso}", "name", report_name(report, layer->name),
                                "operators", layer->operators, "state", state_names[layer->state],
                                "weights_snr", report_real(noise_decibels(layer->weights)), "snr",
                                report_real(noise_decibels(layer->result))));
    }
    columns_print(&columns, &report->text);
    text_append(&report->text, "\n");
}

static void report_floats(Report *report, const Quantization *quantization) {
    json_t *list = report_set(report, "float_operators", json_array());
    LIST_EACH (name, &quantization->float_operators) {
        text_format(&report->text, "%s%s", json_array_size(list) ? ", " : "left in float: ",
                    string_printable(report->scratch, *name));
        report_append(list, report_name(report, *name));
    }
    text_append(&report->text, json_array_size(list) ? "\n" : "");
}

static void report_errors(Report *report, const Quantization *quantization) {
    Arena *arena = report->scratch;
    const Graph *graph = quantization->model->graph;
    json_t *list = report_set(report, "errors", json_array());
    report_set(report, "measured_samples", json_integer(quantization->measured));
    if (!quantization->outputs)
        text_append(&report->text, "the outputs' error is measured only with --calibration\n");
    for (int i = 0; quantization->outputs && i < graph->outputs.count; i++) {
        const char *name = graph->outputs.items[i].name;
        Noise noise = quantization->outputs[i];
        text_format(&report->text, "output %s: error %.3g, SNR %s, on %" PRId64 " sample%s\n",
                    string_quote(arena, name), noise_error(noise), decibels_text(noise, arena),
                    quantization->measured, quantization->measured == 1 ? "" : "s");
        report_append(list, json_pack("{sososo}", "name", report_name(report, name), "error",
                                      report_real(noise_error(noise)), "snr",
                                      report_real(noise_decibels(noise))));
    }
}

static void report_ports(Report *report, const Quantization *quantization) {
    json_t *list = report_set(report, "integer_ports", json_array());
    LIST_EACH (port, &quantization->integer_ports) {
        const char *side = port->is_input ? "input" : "output";
        const char *type = element_name(port->coding.element);
        text_format(&report->text, "%s %s is %s with scale %.9g and zero point %d\n", side,
                    string_quote(report->scratch, port->name), type, port->coding.scale,
                    port->coding.zero);
        report_append(list, json_pack("{sosssssfsi}", "name", report_name(report, port->name),
                                      "side", side, "type", type, "scale",
                                      (double)port->coding.scale, "zero_point", port->coding.zero));
    }
}

void report_quantization(Report *report, const Quantization *quantization) {
    report_layers(report, quantization);
    report_floats(report, quantization);
    report_errors(report, quantization);
    report_ports(report, quantization);
    text_append(&report->text, "\n");
}
