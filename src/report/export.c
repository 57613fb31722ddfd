#include "report/export.h"

#include "base/integer.h"
#include "export/memory.h"
#include "report/columns.h"

enum { PLOT_WIDTH = 64, PLOT_HEIGHT = 8 };

/* The most that any of the stages under one column of the plot occupies. */
static int64_t column_bytes(const Stages *stages, int column) {
    int64_t begin = (int64_t)column * stages->count / PLOT_WIDTH, bytes = 0;
    int64_t end = integer_max(begin + 1, (int64_t)(column + 1) * stages->count / PLOT_WIDTH);
    for (int64_t number = begin; number < end; number++)
        bytes = integer_max(bytes, stages->items[number].occupied);
    return bytes;
}

static void plot_memory(Report *report, const Program *program) {
    Arena *arena = report->scratch;
    int64_t peak = program_peak(program);
    text_append(&report->text, "\nbytes alive in the arena\n");
    for (int row = PLOT_HEIGHT; row > 0; row--) {
        char cells[PLOT_WIDTH];
        int width = 0;
        for (int column = 0; column < PLOT_WIDTH; column++) {
            int64_t halves =
                integer_ceil_divide(column_bytes(&program->stages, column) * 2 * PLOT_HEIGHT, peak);
            cells[column] = " .#"[integer_clamp(halves - INT64_C(2) * (row - 1), 0, 2)];
            width = cells[column] == ' ' ? width : column + 1;
        }
        const char *label =
            row % (PLOT_HEIGHT / 2) ? "" : count_text(peak * row / PLOT_HEIGHT, arena);
        text_format(&report->text, "%12s |%.*s\n", label, width, cells);
    }
    text_format(&report->text, "%12s  stage 1%*d\n", "", PLOT_WIDTH - 7, program->stages.count);
    const Stage *fullest = program->stages.items;
    while (fullest->occupied < peak)
        fullest++;
    text_format(&report->text, "the peak is at stage %d, %s\n",
                (int)(fullest - program->stages.items) + 1,
                string_printable(arena, fullest->steps.items[fullest->steps.count - 1]->label));
}

static void list_stages(Report *report, const Program *program) {
    json_t *stages = report_set(report, "stages", json_array());
    LIST_EACH (stage, &program->stages) {
        json_t *steps = json_array();
        LIST_EACH (step, &stage->steps)
            report_append(steps, report_name(report, (*step)->label));
        report_append(stages, json_pack("{s:o,s:I,s:b}", "steps", steps, "live_bytes",
                                        (json_int_t)stage->occupied, "depth_first",
                                        stage->turns.count > 0));
    }
}

void report_export(Report *report, const Program *program, const Sources *sources) {
    Arena *arena = report->scratch;
    int64_t ports = arrays_bytes(&program->inputs) + arrays_bytes(&program->outputs),
            state = arrays_bytes(&program->states);
    const struct {
        const char *key, *title;
        int64_t bytes;
        const char *remark;
    } figures[] = {
        {"flash_bytes", "flash", sources->constant_bytes,
         string_format(arena, "of constants, beside the code of %d loop nests",
                       sources->function_count)},
        {"ram_bytes", "RAM", program->arena_size + state, ""},
        {"arena_bytes", "  arena", program->arena_size, ""},
        {"peak_bytes", "  peak", program_peak(program), "alive at once"},
        {"state_bytes", state ? "  state" : NULL, state, "for each signal"},
        {"stack_bytes", sources->patch_bytes ? "stack" : NULL, sources->patch_bytes,
         "for one step's operands, beside its sums; --scalar needs none"},
        {"io_bytes", "inputs, outputs", ports,
         program->has_external_io ? "in the caller's memory" : "inside the arena"},
    };
    Columns columns = {arena, .alignment = "lrl"};
    for (int i = 0; i < COUNT_OF(figures); i++) {
        report_set(report, figures[i].key, json_integer(figures[i].bytes));
        if (figures[i].title)
            COLUMNS_ADD(&columns, figures[i].title,
                        string_format(arena, "%s B", count_text(figures[i].bytes, arena)),
                        figures[i].remark);
    }
    report_set(report, "kernel_calls", json_integer(sources->call_count));
    if (sources->call_count)
        COLUMNS_ADD(&columns, "kernel calls", count_text(sources->call_count, arena),
                    "to be defined by you");
    columns_print(&columns, &report->text);
    list_stages(report, program);
    if (program_peak(program))
        plot_memory(report, program);
}
