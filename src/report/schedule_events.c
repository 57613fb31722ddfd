/* A schedule's events as JSON: in full, and as a trace for Perfetto. */
#include "report/schedule.h"

static json_t *integers_json(const int *integers, int count) {
    json_t *list = json_array();
    for (int number = 0; number < count; number++)
        report_append(list, json_integer(integers[number]));
    return list;
}

static const Work *task_tensor(const Schedule *schedule, const Task *task) {
    return schedule->problem->layers[task->layer].layer->output;
}

static json_t *box_json(const Schedule *schedule, const Task *task) {
    const Tiling *tiling = schedule->bindings[task->layer].tiling;
    int parts[MAX_RANK];
    grid_locate(&tiling->grid, tiling->cells[task->tile], parts);
    json_t *box = json_array();
    for (int axis = 0; axis < tiling->grid.rank; axis++)
        report_append(box,
                      json_pack("[II]", (json_int_t)grid_begin(&tiling->grid, axis, parts[axis]),
                                (json_int_t)grid_begin(&tiling->grid, axis, parts[axis] + 1)));
    return box;
}

static json_t *copy_json(const Agenda *agenda, int copy) {
    return json_pack("[ii]", agenda->copies.items[copy].block, agenda->copies.items[copy].store);
}

static json_t *task_json(const Report *report, const Schedule *schedule, int number) {
    const Agenda *agenda = schedule->agenda;
    const Task *task = &agenda->tasks.items[number];
    const Run *run = &schedule->trace.runs.items[number];
    json_t *reads = json_array();
    for (int read = 0; read < task->read_count; read++)
        report_append(reads, copy_json(agenda, agenda->reads.items[task->first_read + read].copy));
    return json_pack("{sososisIsIsosososo}", "tensor",
                     report_name(report, task_tensor(schedule, task)->name), "box",
                     box_json(schedule, task), "core", task->site, "begin", (json_int_t)run->begin,
                     "end", (json_int_t)run->end, "energy_pj",
                     report_real(tile_cost_energy(task->cost) + run->link_energy), "reads", reads,
                     "writes", copy_json(agenda, task->output), "channels",
                     integers_json(run->channels.items, run->channels.count));
}

static json_t *transfer_json(const Hardware *hardware, const Transfer *transfer) {
    const Route *route = hardware_route(hardware, transfer->from, transfer->to);
    return json_pack("{sssisisisIsIsososb}", "kind", transfer_kind_name(transfer->kind), "block",
                     transfer->block, "from", transfer->from, "to", transfer->to, "begin",
                     (json_int_t)transfer->begin, "end", (json_int_t)transfer->end, "energy_pj",
                     report_real(transfer->memory_energy + transfer->link_energy), "channels",
                     integers_json(route->channels, route->count), "shared", transfer->is_shared);
}

static void add_chip(json_t *json, const Report *report, const Hardware *hardware) {
    report_put(json, "dram", json_integer(hardware->dram));
    json_t *cores = report_put(json, "cores", json_array());
    LIST_EACH (site, &hardware->sites)
        report_append(cores, json_pack("{soso}", "name", report_name(report, site->core->name),
                                       "stores", integers_json(site->stores, OPERAND_COUNT)));
    json_t *stores = report_put(json, "stores", json_array());
    LIST_EACH (store, &hardware->stores)
        report_append(stores,
                      json_pack("{sosisI}", "name", report_name(report, store->memory->name),
                                "core", store->site, "bits", (json_int_t)store->memory->size));
    json_t *channels = report_put(json, "channels", json_array());
    LIST_EACH (channel, &hardware->channels)
        report_append(channels,
                      json_pack("{sssf}", "name", channel->name, "bandwidth", channel->bandwidth));
}

json_t *schedule_events(const Report *report, const Schedule *schedule) {
    const Hardware *hardware = schedule->problem->hardware;
    json_t *json = json_object();
    add_chip(json, report, hardware);
    json_t *blocks = report_put(json, "blocks", json_array());
    LIST_EACH (block, &schedule->agenda->blocks)
        report_append(blocks,
                      json_pack("{sosI}", "tensor", report_name(report, block->tensor->name),
                                "bits", (json_int_t)block->bits));
    json_t *tiles = report_put(json, "tiles", json_array());
    for (int task = 0; task < schedule->agenda->tasks.count; task++)
        report_append(tiles, task_json(report, schedule, task));
    json_t *transfers = report_put(json, "transfers", json_array());
    LIST_EACH (transfer, &schedule->trace.transfers)
        report_append(transfers, transfer_json(hardware, transfer));
    json_t *residences = report_put(json, "residences", json_array());
    LIST_EACH (stay, &schedule->trace.residences)
        report_append(residences,
                      json_pack("{sosisIsIsI}", "block",
                                stay->block == NONE ? json_null() : json_integer(stay->block),
                                "store", stay->store, "bits", (json_int_t)stay->bits, "begin",
                                (json_int_t)stay->begin, "end", (json_int_t)stay->end));
    return json;
}

/* Cores are the first threads, and channels follow. */
static void add_slice(json_t *events, int thread, const char *category, json_t *name, int64_t begin,
                      int64_t end, json_t *arguments) {
    report_append(events, json_pack("{sssisisssosIsIso}", "ph", "X", "pid", 1, "tid", thread + 1,
                                    "cat", category, "name", name, "ts", (json_int_t)begin, "dur",
                                    (json_int_t)(end - begin), "args", arguments));
}

static void add_tracks(json_t *events, const Report *report, const Schedule *schedule) {
    const Hardware *hardware = schedule->problem->hardware;
    for (int thread = 0; thread < hardware->sites.count + hardware->channels.count; thread++) {
        int channel = thread - hardware->sites.count;
        report_append(events, json_pack("{sssisisss{ss}}", "ph", "M", "pid", 1, "tid", thread + 1,
                                        "name", "thread_name", "args", "name",
                                        channel < 0 ? site_label(hardware, thread, report->scratch)
                                                    : hardware->channels.items[channel].name));
    }
    for (int store = 0; store < hardware->stores.count; store++) {
        const char *name = hardware_store_name(hardware, store, report->scratch);
        LIST_EACH (level, &schedule->totals.stores[store].levels)
            report_append(events, json_pack("{sssisssIs{sI}}", "ph", "C", "pid", 1, "name", name,
                                            "ts", (json_int_t)level->time, "args", "bytes",
                                            (json_int_t)(level->bits / 8)));
    }
}

json_t *schedule_trace(const Report *report, const Schedule *schedule) {
    const Hardware *hardware = schedule->problem->hardware;
    json_t *events = json_array();
    add_tracks(events, report, schedule);
    for (int number = 0; number < schedule->agenda->tasks.count; number++) {
        const Task *task = &schedule->agenda->tasks.items[number];
        const Run *run = &schedule->trace.runs.items[number];
        const char *name = task_tensor(schedule, task)->name;
        add_slice(events, task->site, "compute", report_name(report, name), run->begin, run->end,
                  json_pack("{soso}", "box", box_json(schedule, task), "energy_pj",
                            report_real(tile_cost_energy(task->cost))));
        LIST_EACH (channel, &run->channels)
            add_slice(events, hardware->sites.count + *channel, "streaming",
                      report_name(report, name), run->begin, run->end, json_object());
    }
    LIST_EACH (transfer, &schedule->trace.transfers) {
        const Route *route = hardware_route(hardware, transfer->from, transfer->to);
        const Block *block = &schedule->agenda->blocks.items[transfer->block];
        for (int channel = 0; !transfer->is_shared && channel < route->count; channel++)
            add_slice(events, hardware->sites.count + route->channels[channel],
                      transfer_kind_name(transfer->kind), report_name(report, block->tensor->name),
                      transfer->begin, transfer->end,
                      json_pack("{sIsisi}", "bits", (json_int_t)block->bits, "from_core",
                                hardware->stores.items[transfer->from].site, "to_core",
                                hardware->stores.items[transfer->to].site));
    }
    return events;
}
