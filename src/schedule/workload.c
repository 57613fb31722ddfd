#include "schedule/workload.h"

Work *workload_add(Workload *workload, const char *name, const Shape *shape, int element_bits) {
    Work *work = ARENA_NEW(workload->arena, Work);
    *work = (Work){name, workload->works.count, *shape, .element_bits = element_bits};
    LIST_PUSH(workload->arena, &workload->works, work);
    return work;
}

bool work_connect(Workload *workload, Work *work, const IndexMap *map, Work *const *inputs,
                  int input_count) {
    work->map = map;
    work->carriers = ARENA_ARRAY(workload->arena, Carrier *, input_count);
    for (int input = 0; input < input_count; input++)
        LIST_PUSH(workload->arena, &work->inputs, map ? NULL : inputs[input]);
    for (int number = 0; map && number < map->accesses.count; number++) {
        int input = map->accesses.items[number]->input;
        if (input == INPUT_ZERO || work->carriers[input])
            continue;
        work->inputs.items[input] = inputs[input];
        work->carriers[input] = carrier_create(map, input, workload->arena);
        if (!work->carriers[input])
            return false;
    }
    return true;
}

Layer *workload_add_layer(Workload *workload, Work *output) {
    Layer *layer = ARENA_NEW(workload->arena, Layer);
    *layer = (Layer){.number = workload->layers.count, .output = output};
    output->layer = layer;
    LIST_PUSH(workload->arena, &workload->layers, layer);
    return layer;
}
