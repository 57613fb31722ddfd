#include "schedule/simulator.h"

#include "base/integer.h"
#include "schedule/timeline.h"

static const int64_t MAX_CYCLES = (int64_t)1 << 53;

typedef struct StoreState {
    Room room;
    LIST(int) residents;
    int64_t wanted; /* the room that the current task has yet to take */
} StoreState;

struct Simulator {
    Catalog *catalog;
    const Hardware *hardware;
    Arena *arena;
    Agenda agenda;
    StoreState *stores;
    Timeline *channels;
    int64_t *idle_from;      /* by site */
    LIST(int) held;          /* the channels of a streaming task */
    LIST(Residence) buffers; /* and its room */
    int task;
    int64_t end;
    double energy;
    Score *layer_scores;
    Trace *trace;
};

Simulator *simulator_create(Catalog *catalog, Arena *arena) {
    const Hardware *hardware = catalog->problem->hardware;
    Simulator *simulator = ARENA_NEW(arena, Simulator);
    *simulator =
        (Simulator){catalog,
                    hardware,
                    arena,
                    {.arena = arena},
                    .stores = ARENA_ARRAY(arena, StoreState, hardware->stores.count),
                    .channels = ARENA_ARRAY(arena, Timeline, hardware->channels.count),
                    .layer_scores = ARENA_ARRAY(arena, Score, catalog->problem->layer_count),
                    .idle_from = ARENA_ARRAY(arena, int64_t, hardware->sites.count)};
    return simulator;
}

const Agenda *simulator_agenda(const Simulator *simulator) {
    return &simulator->agenda;
}

const Score *simulator_layer_scores(const Simulator *simulator) {
    return simulator->layer_scores;
}

static Copy *copy_at(const Simulator *simulator, int number) {
    return number == NONE ? NULL : &simulator->agenda.copies.items[number];
}

static Block *block_of(const Simulator *simulator, const Copy *copy) {
    return &simulator->agenda.blocks.items[copy->block];
}

static void record_residence(Simulator *simulator, Residence residence) {
    if (simulator->trace)
        LIST_PUSH(simulator->trace->arena, &simulator->trace->residences, residence);
}

/* The first time that suits all the channels. */
static int64_t find_channels(const Simulator *simulator, const int *channels, int count,
                             int64_t begin, int64_t duration) {
    for (int number = 0, agreed = 0; agreed < count; number = number + 1 < count ? number + 1 : 0) {
        int64_t found = timeline_find(&simulator->channels[channels[number]], begin, duration);
        agreed = found == begin ? agreed + 1 : 1;
        begin = found;
    }
    return begin;
}

static int64_t take_channels(Simulator *simulator, const int *channels, int count, int64_t earliest,
                             int64_t duration) {
    int64_t begin = find_channels(simulator, channels, count, earliest, duration);
    for (int number = 0; number < count; number++)
        timeline_take(&simulator->channels[channels[number]], begin, begin + duration);
    return begin;
}

/* The copy has its room from `taken` on, and its data from `ready`. */
static void settle(Simulator *simulator, Copy *copy, int64_t taken, int64_t ready) {
    copy->is_present = true;
    copy->taken = taken;
    copy->ready = copy->last_use = ready;
    simulator->end = integer_max(simulator->end, ready);
    if (copy->store == simulator->hardware->dram)
        return;
    StoreState *store = &simulator->stores[copy->store];
    room_take(&store->room, taken, block_of(simulator, copy)->bits);
    copy->place = store->residents.count;
    LIST_PUSH(simulator->arena, &store->residents, (int)(copy - simulator->agenda.copies.items));
}

static void drop(Simulator *simulator, Copy *copy) {
    int64_t bits = block_of(simulator, copy)->bits;
    copy->is_present = false;
    record_residence(simulator, (Residence){copy->block, copy->store, bits, copy->taken,
                                            copy->ready, copy->last_use});
    if (copy->store == simulator->hardware->dram)
        return;
    StoreState *store = &simulator->stores[copy->store];
    room_give(&store->room, copy->last_use, bits);
    int moved = store->residents.items[copy->place] =
        store->residents.items[--store->residents.count];
    copy_at(simulator, moved)->place = copy->place;
}

static int single_channel(const Route *route) {
    return route->count == 1 ? route->channels[0] : NONE;
}

/* Whether the block's last transfer can deliver it by this route too. */
static bool can_share(const Simulator *simulator, const Copy *from, const Route *route,
                      int64_t earliest) {
    const Block *block = block_of(simulator, from);
    return route->count == 1 && copy_at(simulator, block->sender) == from &&
           block->channel == single_channel(route) && earliest <= block->sent;
}

static void send(Simulator *simulator, Copy *from, Copy *to, int64_t earliest, TransferKind kind) {
    Block *block = block_of(simulator, from);
    const Route *route = hardware_route(simulator->hardware, from->store, to->store);
    int64_t duration = route_cycles(route, block->bits);
    earliest = integer_max(earliest, from->ready);
    bool is_shared = can_share(simulator, from, route, earliest);
    int64_t begin =
        is_shared ? block->sent
                  : take_channels(simulator, route->channels, route->count, earliest, duration);
    block->sender = (int)(from - simulator->agenda.copies.items);
    block->channel = single_channel(route);
    block->sent = begin;
    from->last_use = integer_max(from->last_use, begin + duration);
    settle(simulator, to, begin, begin + duration);
    double memory_energy =
        hardware_copy_energy(simulator->hardware, from->store, to->store, block->bits);
    double link_energy = is_shared ? 0 : route->energy * (double)duration;
    simulator->energy += memory_energy + link_energy;
    if (simulator->trace)
        LIST_PUSH(simulator->trace->arena, &simulator->trace->transfers,
                  (Transfer){kind, from->block, from->store, to->store, simulator->task, begin,
                             begin + duration, memory_energy, link_energy, is_shared});
}

/* Of the block's copies on the chip but outside this store, the one that looks nearest; or NULL. */
static Copy *nearest_copy(const Simulator *simulator, const Block *block, int store) {
    Copy *nearest = NULL;
    double soonest = INFINITY;
    for (Copy *copy = copy_at(simulator, copy_at(simulator, block->in_dram)->next); copy;
         copy = copy_at(simulator, copy->next)) {
        if (!copy->is_present || copy->store == store)
            continue;
        const Route *route = hardware_route(simulator->hardware, copy->store, store);
        double arrival = (double)copy->ready +
                         (double)route_cycles(route, block->bits) * route->count * route->count;
        if (arrival < soonest) {
            soonest = arrival;
            nearest = copy;
        }
    }
    return nearest;
}

/* What a transfer would cost the objective: its energy, how late it makes the current task, and the
 * time that it takes from the DRAM, for which all cores wait. */
static double transfer_price(const Simulator *simulator, const Copy *from, const Copy *to,
                             int64_t earliest) {
    const Hardware *hardware = simulator->hardware;
    const Route *route = hardware_route(hardware, from->store, to->store);
    int64_t bits = block_of(simulator, from)->bits;
    int64_t duration = route_cycles(route, bits);
    earliest = integer_max(earliest, from->ready);
    bool is_shared = can_share(simulator, from, route, earliest);
    int64_t begin =
        is_shared ? block_of(simulator, from)->sent
                  : find_channels(simulator, route->channels, route->count, earliest, duration);
    int64_t needed = simulator->idle_from[simulator->agenda.tasks.items[simulator->task].site];
    int64_t cycles = integer_max(begin + duration - needed, 0) +
                     (from->store == hardware->dram && !is_shared ? duration : 0);
    double energy = hardware_copy_energy(hardware, from->store, to->store, bits) +
                    (is_shared ? 0 : route->energy * (double)duration);
    Score prices = simulator->catalog->problem->prices;
    return (double)cycles * prices.cycles + energy * prices.energy;
}

/* Evicts what is needed last until the bits are free, and returns from when they are. */
static int64_t make_room(Simulator *simulator, int number, int64_t bits) {
    if (number == simulator->hardware->dram)
        return 0;
    StoreState *store = &simulator->stores[number];
    while (store->room.free_bits < bits) {
        Copy *victim = copy_at(simulator, store->residents.items[0]);
        LIST_EACH (resident, &store->residents) {
            Copy *copy = copy_at(simulator, *resident);
            if (copy->pinned_for != simulator->task + 1 &&
                (victim->pinned_for == simulator->task + 1 || copy->next_use > victim->next_use))
                victim = copy;
        }
        const Block *block = block_of(simulator, victim);
        if (!copy_at(simulator, block->in_dram)->is_present &&
            !nearest_copy(simulator, block, number))
            send(simulator, victim, copy_at(simulator, block->in_dram), 0, TRANSFER_EVICTION);
        drop(simulator, victim);
    }
    return room_find(&store->room, bits);
}

/* Drops the copies that no tile needs and that no other store still waits for. */
static void release(Simulator *simulator, const Block *block) {
    Copy *dram = copy_at(simulator, block->in_dram);
    for (const Copy *copy = dram; copy; copy = copy_at(simulator, copy->next))
        if (copy->uses && !copy->is_present)
            return;
    for (Copy *copy = copy_at(simulator, dram->next); copy; copy = copy_at(simulator, copy->next))
        if (copy->is_present && !copy->uses)
            drop(simulator, copy);
    const Layer *producer = block->tensor->layer;
    if (dram->is_present && !block->uses && producer && !producer->is_result)
        drop(simulator, dram);
}

static void fetch(Simulator *simulator, Copy *copy) {
    int dram = simulator->hardware->dram;
    int64_t earliest = make_room(simulator, copy->store, block_of(simulator, copy)->bits);
    Copy *source = nearest_copy(simulator, block_of(simulator, copy), copy->store);
    Copy *in_dram = copy_at(simulator, block_of(simulator, copy)->in_dram);
    if (!source || (in_dram->is_present && transfer_price(simulator, in_dram, copy, earliest) <
                                               transfer_price(simulator, source, copy, earliest)))
        source = in_dram;
    send(simulator, source, copy, earliest,
         source->store == dram ? TRANSFER_FETCH
         : copy->store == dram ? TRANSFER_EVICTION
                               : TRANSFER_BETWEEN_CORES);
    release(simulator, block_of(simulator, copy));
}

/* Brings in the task's inputs, and returns when the last is there. */
static int64_t gather_inputs(Simulator *simulator, const Task *task) {
    const Read *reads = simulator->agenda.reads.items;
    for (int read = task->first_read; read < task->first_read + task->read_count; read++) {
        Copy *copy = copy_at(simulator, reads[read].copy);
        if (copy->pinned_for != simulator->task + 1)
            simulator->stores[copy->store].wanted -= block_of(simulator, copy)->bits;
        copy->pinned_for = simulator->task + 1;
    }
    int64_t ready = 0;
    for (int read = task->first_read; read < task->first_read + task->read_count; read++) {
        Copy *copy = copy_at(simulator, reads[read].copy);
        if (!copy->is_present)
            fetch(simulator, copy);
        ready = integer_max(ready, copy->ready);
    }
    return ready;
}

static void finish_inputs(Simulator *simulator, const Task *task, int64_t end) {
    const Read *reads = simulator->agenda.reads.items;
    for (int read = task->first_read; read < task->first_read + task->read_count; read++) {
        Copy *copy = copy_at(simulator, reads[read].copy);
        Block *block = block_of(simulator, copy);
        copy->last_use = integer_max(copy->last_use, end);
        copy->next_use = reads[read].next_use;
        block->uses--;
        if (!--copy->uses)
            release(simulator, block);
    }
}

static void hold_route(Simulator *simulator, const Route *route) {
    for (int number = 0; number < route->count; number++) {
        bool is_held = false;
        LIST_EACH (channel, &simulator->held)
            is_held |= *channel == route->channels[number];
        if (!is_held)
            LIST_PUSH(simulator->arena, &simulator->held, route->channels[number]);
    }
}

/* A streaming task buffers in all the room of its stores that its other operands leave, and holds
 * the way to DRAM for as long as it runs. Returns when it begins. */
static int64_t start_streaming(Simulator *simulator, const Task *task, int64_t begin, Run *run) {
    const Hardware *hardware = simulator->hardware;
    const int *stores = hardware->sites.items[task->site].stores;
    const Copy *output = copy_at(simulator, task->output);
    simulator->held.count = 0;
    for (unsigned rest = task->cost->streamed; rest; rest &= rest - 1) {
        int store = stores[__builtin_ctz(rest)];
        begin = integer_max(begin, make_room(simulator, store, simulator->stores[store].wanted));
        hold_route(simulator, hardware_route(hardware, hardware->dram, store));
        if (__builtin_ctz(rest) == OPERAND_OUTPUT)
            hold_route(simulator, hardware_route(hardware, store, hardware->dram));
    }
    begin = take_channels(simulator, simulator->held.items, simulator->held.count, begin,
                          task->cost->cycles);
    int64_t end = begin + task->cost->cycles;
    simulator->stores[output->store].wanted -= block_of(simulator, output)->bits;
    for (unsigned rest = task->cost->streamed; rest; rest &= rest - 1) {
        int number = stores[__builtin_ctz(rest)];
        StoreState *store = &simulator->stores[number];
        if (!store->wanted)
            continue;
        room_take(&store->room, begin, store->wanted);
        LIST_PUSH(simulator->arena, &simulator->buffers,
                  (Residence){NONE, number, store->wanted, begin, begin, end});
        store->wanted = 0;
    }
    LIST_EACH (channel, &simulator->held) {
        run->link_energy += hardware->channels.items[*channel].energy * (double)task->cost->cycles;
        if (simulator->trace)
            LIST_PUSH(simulator->trace->arena, &run->channels, *channel);
    }
    return begin;
}

static void run_task(Simulator *simulator, const Task *task) {
    const Hardware *hardware = simulator->hardware;
    Copy *output = copy_at(simulator, task->output);
    const Block *block = block_of(simulator, output);
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        int store = hardware->sites.items[task->site].stores[operand];
        simulator->stores[store].wanted = hardware->stores.items[store].memory->size;
    }
    simulator->stores[hardware->dram].wanted = 0;
    Run run = {.begin =
                   integer_max(gather_inputs(simulator, task), simulator->idle_from[task->site])};
    run.begin = integer_max(run.begin, make_room(simulator, output->store, block->bits));
    if (task->cost->streamed)
        run.begin = start_streaming(simulator, task, run.begin, &run);
    run.end = simulator->idle_from[task->site] = run.begin + task->cost->cycles;
    settle(simulator, output, run.begin, run.end);
    LIST_EACH (buffer, &simulator->buffers) {
        room_give(&simulator->stores[buffer->store].room, buffer->end, buffer->bits);
        record_residence(simulator, *buffer);
    }
    simulator->buffers.count = 0;
    simulator->energy += tile_cost_energy(task->cost) + run.link_energy;
    if (simulator->trace)
        LIST_PUSH(simulator->trace->arena, &simulator->trace->runs, run);
    finish_inputs(simulator, task, run.end);
    if (block->tensor->layer->is_result && output->store != hardware->dram)
        send(simulator, output, copy_at(simulator, block->in_dram), 0, TRANSFER_RESULT);
    release(simulator, block);
}

static void reset(Simulator *simulator, Trace *trace) {
    const Hardware *hardware = simulator->hardware;
    for (int store = 0; store < hardware->stores.count; store++) {
        room_open(&simulator->stores[store].room, hardware->stores.items[store].memory->size);
        simulator->stores[store].residents.count = 0;
    }
    for (int channel = 0; channel < hardware->channels.count; channel++)
        simulator->channels[channel].count = 0;
    for (int site = 0; site < hardware->sites.count; site++)
        simulator->idle_from[site] = 0;
    for (int layer = 0; layer < simulator->catalog->problem->layer_count; layer++)
        simulator->layer_scores[layer] = (Score){0};
    simulator->end = 0;
    simulator->energy = 0;
    simulator->trace = trace;
}

bool simulator_run(Simulator *simulator, const LayerPlan *plan, Score *score, Trace *trace,
                   Error *error) {
    Agenda *agenda = &simulator->agenda;
    if (!agenda_make(agenda, simulator->catalog, plan, error))
        return false;
    reset(simulator, trace);
    for (simulator->task = 0; simulator->task < agenda->tasks.count; simulator->task++) {
        const Task *task = &agenda->tasks.items[simulator->task];
        Score before = {(double)simulator->end, simulator->energy};
        run_task(simulator, task);
        simulator->layer_scores[task->layer].cycles += (double)simulator->end - before.cycles;
        simulator->layer_scores[task->layer].energy += simulator->energy - before.energy;
        if (simulator->end > MAX_CYCLES)
            return error && error_set(error, "the schedule takes more than 2^53 cycles");
    }
    /* The results stay in DRAM. */
    for (int block = 0; trace && block < agenda->blocks.count; block++) {
        Copy *copy = copy_at(simulator, agenda->blocks.items[block].in_dram);
        copy->last_use = simulator->end;
        if (copy->is_present && agenda->blocks.items[block].tensor->layer)
            drop(simulator, copy);
    }
    *score = (Score){(double)simulator->end, simulator->energy};
    return true;
}
