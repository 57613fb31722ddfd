/* A schedule's events as JSON: in full, and as a trace for Perfetto. */
#include "report/schedule.h"

static json_t *integers_json(const int *integers, int count) {
    json_t *list = json_array();
    for (int number = 0; number < count; number++)
        json_array_append_new(list, json_integer(integers[number]));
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
        json_array_append_new(
            box, json_pack("[II]", (json_int_t)grid_begin(&tiling->grid, axis, parts[axis]),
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
        json_array_append_new(reads,
                              copy_json(agenda, agenda->reads.items[task->first_read + read].copy));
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

static json_t *add_list(json_t *object, const char *key) {
    json_object_set_new(object, key, json_array());
    return json_object_get(object, key);
}

static void add_chip(json_t *json, const Report *report, const Hardware *hardware) {
    json_object_set_new(json, "dram", json_integer(hardware->dram));
    json_t *cores = add_list(json, "cores");
    LIST_EACH (site, &hardware->sites)
        json_array_append_new(cores,
                              json_pack("{soso}", "name", report_name(report, site->core->name),
                                        "stores", integers_json(site->stores, OPERAND_COUNT)));
    json_t *stores = add_list(json, "stores");
    LIST_EACH (store, &hardware->stores)
        json_array_append_new(
            stores, json_pack("{sosisI}", "name", report_name(report, store->memory->name), "core",
                              store->site, "bits", (json_int_t)store->memory->size));
    json_t *channels = add_list(json, "channels");
    LIST_EACH (channel, &hardware->channels)
        json_array_append_new(
            channels, json_pack("{sssf}", "name", channel->name, "bandwidth", channel->bandwidth));
}

json_t *schedule_events(const Report *report, const Schedule *schedule) {
    const Hardware *hardware = schedule->problem->hardware;
    json_t *json = json_object();
    add_chip(json, report, hardware);
    json_t *blocks = add_list(json, "blocks");
    LIST_EACH (block, &schedule->agenda->blocks)
        json_array_append_new(blocks, json_pack("{sosI}", "tensor",
                                                report_name(report, block->tensor->name), "bits",
                                                (json_int_t)block->bits));
    json_t *tiles = add_list(json, "tiles");
    for (int task = 0; task < schedule->agenda->tasks.count; task++)
        json_array_append_new(tiles, task_json(report, schedule, task));
    json_t *transfers = add_list(json, "transfers");
    LIST_EACH (transfer, &schedule->trace.transfers)
        json_array_append_new(transfers, transfer_json(hardware, transfer));
    json_t *residences = add_list(json, "residences");
    LIST_EACH (stay, &schedule->trace.residences)
        json_array_append_new(
            residences, json_pack("{sosisIsIsI}", "block",
                                  stay->block == NONE ? json_null() : json_integer(stay->block),
                                  "store", stay->store, "bits", (json_int_t)stay->bits, "begin",
                                  (json_int_t)stay->begin, "end", (json_int_t)stay->end));
    return json;
}

/* Cores are the first threads, and channels follow. */
static void add_slice(json_t *events, int thread, const char *category, json_t *name, int64_t begin,
                      int64_t end, json_t *arguments) {
    json_array_append_new(events,
                          json_pack("{sssisisssosIsIso}", "ph", "X", "pid", 1, "tid", thread + 1,
                                    "cat", category, "name", name, "ts", (json_int_t)begin, "dur",
                                    (json_int_t)(end - begin), "args", arguments));
}

static void add_tracks(json_t *events, const Report *report, const Schedule *schedule) {
    const Hardware *hardware = schedule->problem->hardware;
    for (int thread = 0; thread < hardware->sites.count + hardware->channels.count; thread++) {
        int channel = thread - hardware->sites.count;
        json_array_append_new(events,
                              json_pack("{sssisisss{ss}}", "ph", "M", "pid", 1, "tid", thread + 1,
                                        "name", "thread_name", "args", "name",
                                        channel < 0 ? site_label(hardware, thread, report->scratch)
                                                    : hardware->channels.items[channel].name));
    }
    for (int store = 0; store < hardware->stores.count; store++) {
        const char *name = hardware_store_name(hardware, store, report->scratch);
        LIST_EACH (level, &schedule->totals.stores[store].levels)
            json_array_append_new(events, json_pack("{sssisssIs{sI}}", "ph", "C", "pid", 1, "name",
                                                    name, "ts", (json_int_t)level->time, "args",
                                                    "bytes", (json_int_t)(level->bits / 8)));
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
