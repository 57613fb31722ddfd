#include "report/schedule.h"

#include "base/decimal.h"
#include "report/columns.h"

typedef struct Named {
    const char *key, *label;
} Named;

static const Named energy_parts[ENERGY_PART_COUNT] = {
    [TRANSFER_FETCH] = {"fetch", "fetches from DRAM"},
    [TRANSFER_BETWEEN_CORES] = {"core_to_core", "transfers between cores"},
    [TRANSFER_EVICTION] = {"eviction", "evictions to DRAM"},
    [TRANSFER_RESULT] = {"result", "results to DRAM"},
    [ENERGY_LINKS] = {"links", "links and buses"},
    [ENERGY_STREAMING] = {"streaming", "operands streamed from DRAM"},
    [ENERGY_CORE_MEMORIES] = {"core_memories", "memories of the cores"},
    [ENERGY_UNITS] = {"arithmetic", "arithmetic"},
};

const char *transfer_kind_name(TransferKind kind) {
    return energy_parts[kind].key;
}

const char *point_file_name(int point, Arena *arena) {
    return string_format(arena, "pareto_%d.yaml", point + 1);
}

const char *site_label(const Hardware *hardware, int site, Arena *arena) {
    return string_format(arena, "core %d (%s)", site,
                         string_printable(arena, hardware->sites.items[site].core->name));
}

static const char *rounded_text(double number, const char *unit, Arena *arena) {
    Text text = {.arena = arena};
    decimal_append_rounded(&text, number, 4);
    text_append(&text, unit);
    return text.data;
}

static const char *share_text(double part, double whole, Arena *arena) {
    return string_format(arena, "%d%%", whole > 0 ? (int)lround(100 * part / whole) : 0);
}

static const char *bytes_text(int64_t bits, Arena *arena) {
    return amount_text((double)bits / 8, "B", arena);
}

static json_t *score_json(Score score) {
    return json_pack("{sIsoso}", "latency_cycles", (json_int_t)score.cycles, "energy_pj",
                     report_real(score.energy), "edp", report_real(score.cycles * score.energy));
}

static void add_score_row(Columns *columns, const char *label, Score score) {
    Arena *arena = columns->arena;
    COLUMNS_ADD(columns, label, count_text((int64_t)score.cycles, arena),
                rounded_text(score.energy, "", arena),
                rounded_text(score.cycles * score.energy, "", arena));
}

static void print_table(Report *report, const Columns *columns) {
    text_append(&report->text, "\n");
    columns_print(columns, &report->text);
}

/* Such as "8" or "8/16". */
static const char *widths_text(const bool *is_used, json_t *list, Arena *arena) {
    Text text = {.arena = arena};
    for (int bits = 1; bits <= MAX_WIDTH; bits++) {
        if (!is_used[bits])
            continue;
        text_format(&text, "%s%d", text.size ? "/" : "", bits);
        report_append(list, json_integer(bits));
    }
    return text.size ? text.data : "none";
}

static void report_widths(Report *report, const Problem *problem) {
    static const Named kinds[] = {
        {"activation", "activations"}, {"weight", "weights"}, {"partial", "partial sums"}};
    bool is_used[COUNT_OF(kinds)][MAX_WIDTH + 1] = {0};
    LIST_EACH (layer, &problem->workload->layers) {
        is_used[0][(*layer)->nest.operands[OPERAND_OUTPUT].bits] =
            is_used[2][(*layer)->nest.partial_bits] = true;
        LIST_EACH (reading, &(*layer)->readings)
            is_used[reading->is_weight][reading->bits] = true;
    }
    json_t *json = report_set(report, "bits", json_object());
    for (int kind = 0; kind < COUNT_OF(kinds); kind++) {
        json_t *list = json_array();
        text_format(&report->text, "%s %s %s", kind ? "," : "bits:", kinds[kind].label,
                    widths_text(is_used[kind], list, report->scratch));
        report_put(json, kinds[kind].key, list);
    }
    text_append(&report->text, "\n");
}

static void report_heading(Report *report, const Schedule *schedule) {
    const Problem *problem = schedule->problem;
    Arena *arena = report->scratch;
    int stack_count = 0;
    for (int layer = 0; layer < problem->layer_count; layer++)
        stack_count += !schedule->best->plan[layer].is_fused;
    report_set(report, "lower_bound", score_json(schedule->problem->bound));
    report_merge(report->json, score_json(schedule->best->score));

    report_set(report, "objective", json_string(objective_name(problem->objective)));
    json_t *files = report_set(report, "core_files", json_array());
    LIST_EACH (path, &problem->hardware->core_files)
        report_append(files, report_name(report, *path));
    report_set(report, "tile_count", json_integer(schedule->agenda->tasks.count));
    report_set(report, "stack_count", json_integer(stack_count));
    report_set(report, "plans_tried", json_integer(schedule->search.plan_count));
    report_set(report, "interrupted", json_boolean(schedule->search.was_interrupted));
    text_format(&report->text,
                "%s on %s\nlayers: %s, stacks: %s, tiles: %s\nobjective: %s, plans tried: %s%s\n",
                string_printable(arena, problem->workload->source),
                string_printable(arena, problem->hardware->name),
                count_text(problem->layer_count, arena), count_text(stack_count, arena),
                count_text(schedule->agenda->tasks.count, arena),
                objective_name(problem->objective), count_text(schedule->search.plan_count, arena),
                schedule->search.was_interrupted ? " (interrupted)" : "");
    report_widths(report, problem);
}

static void report_front(Report *report, const Schedule *schedule) {
    const Front *front = &schedule->search.front;
    Columns columns = {report->scratch, .alignment = "lrrr"};
    COLUMNS_ADD(&columns, "", "cycles", "pJ", "cycles x pJ");
    add_score_row(&columns, "schedule", schedule->best->score);
    add_score_row(&columns, "lower bound", schedule->problem->bound);
    if (front->count > 1) {
        add_score_row(&columns, "fastest found", front->points[0].score);
        add_score_row(&columns, "thriftiest found", front->points[front->count - 1].score);
    }
    print_table(report, &columns);
    json_t *points = report_set(report, "pareto", json_array());
    for (int point = 0; point < front->count; point++)
        report_append(points, score_json(front->points[point].score));
}

static void report_energy(Report *report, const Schedule *schedule) {
    Arena *arena = report->scratch;
    Columns columns = {arena, .alignment = "lrrr"};
    json_t *json = report_set(report, "energy_breakdown_pj", json_object());
    COLUMNS_ADD(&columns, "energy", "pJ", "share", "moved");
    for (int part = ENERGY_PART_COUNT - 1; part >= 0; part--) {
        double energy = schedule->totals.energies[part];
        report_put(json, energy_parts[part].key, report_real(energy));
        if (energy > 0)
            COLUMNS_ADD(&columns, energy_parts[part].label, rounded_text(energy, "", arena),
                        share_text(energy, schedule->best->score.energy, arena),
                        part < TRANSFER_KIND_COUNT
                            ? bytes_text(schedule->totals.moved_bits[part], arena)
                            : "");
    }
    print_table(report, &columns);
}

static json_t *tally_json(const Tally *tally) {
    return json_pack("{sIsIsosIsIso}", "tile_count", (json_int_t)tally->task_count, "busy_cycles",
                     (json_int_t)tally->cycles, "stall_cycles", report_real(tally->stall), "begin",
                     (json_int_t)tally->begin, "end", (json_int_t)tally->end, "energy_pj",
                     report_real(tally->energy));
}

static void report_phases(Report *report, const Schedule *schedule) {
    static const char *const names[PHASE_COUNT] = {"forward", "backward", "update"};
    Arena *arena = report->scratch;
    Columns columns = {arena, .alignment = "lrrrr"};
    json_t *json = report_set(report, "phases", json_object());
    COLUMNS_ADD(&columns, "phase", "busy cycles", "first cycle", "last cycle", "pJ");
    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        const Tally *tally = &schedule->totals.phases[phase];
        report_put(json, names[phase], tally_json(tally));
        COLUMNS_ADD(&columns, names[phase], count_text(tally->cycles, arena),
                    count_text(tally->begin, arena), count_text(tally->end, arena),
                    rounded_text(tally->energy, "", arena));
    }
    print_table(report, &columns);
}

static void report_cores(Report *report, const Schedule *schedule) {
    const Hardware *hardware = schedule->problem->hardware;
    Arena *arena = report->scratch;
    Columns columns = {arena, .alignment = "lrrrr"};
    json_t *json = report_set(report, "cores", json_array());
    COLUMNS_ADD(&columns, "core", "tiles", "busy", "of which stalled", "peak memory");
    for (int site = 0; site < hardware->sites.count; site++) {
        const Tally *tally = &schedule->totals.sites[site];
        int64_t peak =
            schedule->totals.stores[hardware->sites.items[site].stores[OPERAND_OUTPUT]].peak;
        report_append(json, tally_json(tally));
        if (tally->task_count)
            COLUMNS_ADD(
                &columns, site_label(hardware, site, arena), count_text(tally->task_count, arena),
                share_text((double)tally->cycles, schedule->best->score.cycles, arena),
                share_text(tally->stall, (double)tally->cycles, arena), bytes_text(peak, arena));
    }
    print_table(report, &columns);
}

/* The bottleneck is the core or channel that is busy longest. */
static void report_limits(Report *report, const Schedule *schedule) {
    const Hardware *hardware = schedule->problem->hardware;
    const Totals *totals = &schedule->totals;
    Arena *arena = report->scratch;
    const char *name = "nothing";
    int64_t longest = 0;
    for (int number = 0; number < hardware->channels.count + hardware->sites.count; number++) {
        int site = number - hardware->channels.count;
        int64_t cycles = site < 0 ? totals->channel_cycles[number] : totals->sites[site].cycles;
        if (cycles > longest) {
            longest = cycles;
            name = site < 0 ? hardware->channels.items[number].name
                            : site_label(hardware, site, arena);
        }
    }
    int64_t peak = totals->stores[hardware->dram].peak;
    report_set(report, "bottleneck",
               json_pack("{sssI}", "name", name, "busy_cycles", (json_int_t)longest));
    report_set(report, "peak_dram_bytes", json_integer((peak + 7) / 8));
    text_format(&report->text, "\nbottleneck: %s, busy %s of the time\npeak DRAM use: %s\n", name,
                share_text((double)longest, schedule->best->score.cycles, arena),
                bytes_text(peak, arena));
}

static void report_layers(Report *report, const Schedule *schedule) {
    json_t *layers = report_set(report, "layers", json_array());
    for (int number = 0; number < schedule->problem->layer_count; number++) {
        const Layer *layer = schedule->problem->layers[number].layer;
        json_t *json =
            json_pack("{sisososo}", "id", layer->id, "node", report_name(report, layer->node_name),
                      "operator", report_name(report, layer->op_type), "tensor",
                      report_name(report, layer->output->name));
        report_merge(json, tally_json(&schedule->totals.layers[number]));
        report_append(layers, json);
    }
}

void report_schedule(Report *report, const Schedule *schedule) {
    report_heading(report, schedule);
    report_front(report, schedule);
    report_energy(report, schedule);
    if (schedule->problem->workload->is_training)
        report_phases(report, schedule);
    report_cores(report, schedule);
    report_limits(report, schedule);
    report_layers(report, schedule);
}
