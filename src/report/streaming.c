#include "report/streaming.h"

void report_streaming(Report *report, const Streaming *streaming) {
    Arena *arena = report->scratch;
    json_t *outputs = json_array();
    json_t *states = json_object();
    text_append(&report->text, report->text.size ? "\n" : "");
    LIST_EACH (pace, &streaming->outputs) {
        report_append(outputs, json_pack("{so si sI sI}", "name", report_name(report, pace->name),
                                         "axis", pace->axis, "frames", (json_int_t)pace->frames,
                                         "delay", (json_int_t)pace->delay));
        text_format(&report->text, "output %s: %s frames a call on axis %d, after a delay of %s\n",
                    string_quote(arena, pace->name), count_text(pace->frames, arena), pace->axis,
                    count_text(pace->delay, arena));
    }
    LIST_EACH (pair, &streaming->states)
        report_put(states, string_printable(arena, pair->input), report_name(report, pair->output));
    if (streaming->states.count)
        text_format(&report->text,
                    "%d states: each pulse_state_N starts as zeros and then takes pulse_next_N\n",
                    streaming->states.count);
    if (streaming->overrun)
        text_format(&report->text,
                    "%s is 0 until the input ends, and then counts the frames past its end\n",
                    streaming->overrun);
    report_set(report, "stream",
               json_pack("{sI so so ss?}", "pulse", (json_int_t)streaming->pulse, "outputs",
                         outputs, "states", states, "overrun", streaming->overrun));
}
