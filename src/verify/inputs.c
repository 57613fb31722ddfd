#include "verify/inputs.h"

#include "verify/draw.h"
#include "verify/sizes.h"

static bool is_open(const Graph *graph, const Tensor *const *inputs, int position) {
    return !inputs[position] && !graph->inputs.items[position]->fallback;
}

/* If the model accepts no sizes, running it on those that came furthest tells the user why. */
bool inputs_complete(const Model *model, const Tensor **inputs, uint64_t seed, Arena *arena,
                     Error *error) {
    int position = 0;
    while (position < model->graph->inputs.count && !is_open(model->graph, inputs, position))
        position++;
    if (position == model->graph->inputs.count)
        return true;
    Sizer sizer = sizer_create(model, inputs, arena_create(arena));
    const Graph *graph = sizer.probe->graph;
    Draw draw = {{seed}, .amplitude = 1, .low = 1, .high = 4};
    sizer_apply(&sizer, sizer_find(&sizer));
    for (; position < graph->inputs.count && !error->failed; position++)
        if (is_open(graph, inputs, position))
            inputs[position] = draw_input(graph->inputs.items[position], &draw, arena, error);
    arena_destroy(sizer.arena);
    return !error->failed;
}
