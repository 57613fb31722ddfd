#include "schedule/agenda.h"

static int add_copy(Agenda *agenda, int block, int store) {
    LIST_PUSH(agenda->arena, &agenda->copies,
              (Copy){.block = block,
                     .store = store,
                     .next = NONE,
                     .next_use = INT32_MAX,
                     .last_read = NONE});
    return agenda->copies.count - 1;
}

static void add_block(Agenda *agenda, const Work *tensor, int64_t bits, int dram) {
    int copy = add_copy(agenda, agenda->blocks.count, dram);
    agenda->copies.items[copy].is_present = !tensor->layer;
    LIST_PUSH(agenda->arena, &agenda->blocks, (Block){tensor, bits, copy, .sender = NONE});
}

static int find_copy(Agenda *agenda, int block, int store) {
    int copy = agenda->blocks.items[block].in_dram;
    while (agenda->copies.items[copy].store != store) {
        if (agenda->copies.items[copy].next == NONE) {
            int added = add_copy(agenda, block, store);
            agenda->copies.items[copy].next = added;
        }
        copy = agenda->copies.items[copy].next;
    }
    return copy;
}

static void add_blocks(Agenda *agenda, const Problem *problem, const Binding *binding, int layer) {
    const ProblemLayer *entry = &problem->layers[layer];
    int dram = problem->hardware->dram;
    agenda->done[layer] = 0;
    agenda->first_blocks[layer] = agenda->blocks.count;
    agenda->first_links[layer] = agenda->link_blocks.count;
    for (int tile = 0; tile < binding->tiling->count; tile++)
        add_block(agenda, entry->layer->output, binding->tiling->shapes[tile]->bits, dram);
    for (int supply = 0; supply < entry->supplies.count; supply++) {
        const Work *source = entry->supplies.items[supply].feed.source;
        LIST_PUSH(agenda->arena, &agenda->link_blocks,
                  source->layer ? agenda->first_blocks[source->layer->number]
                                : agenda->blocks.count);
        LIST_EACH (bits, &binding->links[supply]->own_bits)
            add_block(agenda, source, *bits, dram);
    }
}

static void add_read(Agenda *agenda, int block, int store) {
    int number = find_copy(agenda, block, store);
    Copy *copy = &agenda->copies.items[number];
    *(copy->last_read == NONE ? &copy->next_use : &agenda->reads.items[copy->last_read].next_use) =
        agenda->tasks.count;
    copy->last_read = agenda->reads.count;
    copy->uses++;
    agenda->blocks.items[block].uses++;
    LIST_PUSH(agenda->arena, &agenda->reads, (Read){number, INT32_MAX});
}

static void add_task(Agenda *agenda, const Problem *problem, const Binding *binding, int layer,
                     int tile) {
    const ProblemLayer *entry = &problem->layers[layer];
    Task task = {layer, tile, binding_site(binding, tile), binding->costs.items[tile],
                 .first_read = agenda->reads.count};
    for (int supply = 0; supply < entry->supplies.count; supply++) {
        const Link *link = binding->links[supply];
        int store = tile_store(problem->hardware, task.site, task.cost,
                               entry->supplies.items[supply].reading->operand);
        int first_block = agenda->link_blocks.items[agenda->first_links[layer] + supply];
        for (int edge = link->firsts[tile]; edge < link->firsts[tile + 1]; edge++)
            add_read(agenda, first_block + link->blocks.items[edge], store);
    }
    task.read_count = agenda->reads.count - task.first_read;
    task.output = find_copy(agenda, agenda->first_blocks[layer] + tile,
                            tile_store(problem->hardware, task.site, task.cost, OPERAND_OUTPUT));
    LIST_PUSH(agenda->arena, &agenda->tasks, task);
}

static bool can_step(const Agenda *agenda, const Catalog *catalog, int layer) {
    const Binding *binding = &catalog->bindings[layer];
    const ProblemLayer *entry = &catalog->problem->layers[layer];
    if (agenda->done[layer] == binding->tiling->count)
        return false;
    int step = agenda->done[layer] / binding->tiling->split_count;
    for (int supply = 0; supply < entry->supplies.count; supply++) {
        const Layer *producer = entry->supplies.items[supply].feed.source->layer;
        if (producer && binding->links[supply]->latest[step] >= agenda->done[producer->number])
            return false;
    }
    return true;
}

/* In a stack the deepest layer that can take a step goes first, so that data is used while fresh.
 */
static void add_stack(Agenda *agenda, const Catalog *catalog, int first, int end) {
    for (int layer = end - 1; layer >= first; layer--) {
        if (!can_step(agenda, catalog, layer))
            continue;
        const Binding *binding = &catalog->bindings[layer];
        for (int split = 0; split < binding->tiling->split_count; split++)
            add_task(agenda, catalog->problem, binding, layer, agenda->done[layer]++);
        int last_reader = catalog->problem->layers[layer].last_reader;
        layer = last_reader < end ? last_reader + 1 : end;
    }
}

bool agenda_make(Agenda *agenda, Catalog *catalog, const LayerPlan *plan, Error *error) {
    const Problem *problem = catalog->problem;
    if (!agenda->done) {
        agenda->first_blocks = ARENA_ARRAY(agenda->arena, int, problem->layer_count);
        agenda->first_links = ARENA_ARRAY(agenda->arena, int, problem->layer_count);
        agenda->done = ARENA_ARRAY(agenda->arena, int, problem->layer_count);
    }
    agenda->tasks.count = agenda->reads.count = agenda->blocks.count = 0;
    agenda->copies.count = agenda->link_blocks.count = 0;
    int64_t size = 0;
    for (int layer = 0; layer < problem->layer_count; layer++) {
        const Binding *binding = catalog_bind(catalog, &plan[layer], layer, error);
        if (!binding)
            return false;
        size += binding->tiling->count;
        for (int supply = 0; supply < problem->layers[layer].supplies.count; supply++)
            size += binding->links[supply]->blocks.count;
        if (size > MAX_AGENDA_READS)
            return error && error_set(error, "the mapping makes more than %d tiles and edges",
                                      MAX_AGENDA_READS);
        add_blocks(agenda, problem, binding, layer);
    }
    for (int first = 0, end = 0; first < problem->layer_count; first = end) {
        end = problem_stack_end(problem, plan, first);
        add_stack(agenda, catalog, first, end);
    }
    return true;
}
