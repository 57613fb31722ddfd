#include "report/adaptation.h"

#include "graph/cost.h"

void report_moved_ports(Report *report, const MovedPorts *ports) {
    Arena *arena = report->scratch;
    json_t *list = report_set(report, "channels_last", json_array());
    LIST_EACH (port, ports) {
        const char *side = port->is_input ? "input" : "output";
        const char *before = type_text(&port->before, arena);
        const char *after = type_text(&port->after, arena);
        text_format(&report->text, "%s %s is now %s, was %s\n", side,
                    string_quote(arena, port->name), after, before);
        report_append(list, json_pack("{so ss ss ss}", "name", report_name(report, port->name),
                                      "side", side, "before", before, "after", after));
    }
    if (ports->count)
        text_append(&report->text, "\n");
    else
        report_warn(report, "no input or output holds images; name those to make channels-last");
}

void report_transposes(Report *report, const Reasons *reasons, bool in_full) {
    Arena *arena = report->scratch;
    json_t *list = report_set(report, "transposes", json_array());
    Text lines = {.arena = arena};
    double total = 0;
    LIST_EACH (reason, reasons) {
        const Node *node = reason->transpose;
        const char *label = node_label(node, arena);
        const char *from = shape_text(node_input_shape(node, 0), arena);
        const char *to = shape_text(&node->outputs[0]->type.shape, arena);
        json_int_t bytes = value_bytes(node->outputs[0]);
        total += (double)bytes;
        text_format(&lines, "  %s to %s: %s, and %s\n", from, to, reason->before, reason->after);
        report_append(list,
                      json_pack("{ss ss ss sI ss ss}", "node", label, "from", from, "to", to,
                                "bytes", bytes, "before", reason->before, "after", reason->after));
    }
    text_append(&report->text, report->text.size ? "\n" : "");
    if (!reasons->count)
        text_append(&report->text, "no Transpose remains\n");
    else
        text_format(&report->text, "%d Transpose%s, moving %s\n%s", reasons->count,
                    reasons->count == 1 ? " remains" : "s remain", amount_text(total, "B", arena),
                    in_full ? text_string(&lines) : "");
}

void report_refusals(Report *report, const Refusals *refusals) {
    json_t *list = report_set(report, "refused", json_array());
    LIST_EACH (refusal, refusals) {
        if (refusals->count > REFUSALS_LISTED)
            text_format(&report->text, "%s: %s\n", refusal->node, refusal->why);
        report_append(list, json_pack("{ss so}", "node", refusal->node, "why",
                                      report_name(report, refusal->why)));
    }
}
