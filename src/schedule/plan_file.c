#include "schedule/plan_file.h"

#include <inttypes.h>

static void write_counts(Text *text, const char *key, const int *counts, int count) {
    text_format(text, ", %s: [", key);
    for (int number = 0; number < count; number++)
        text_format(text, "%s%d", number ? ", " : "", counts[number]);
    text_append(text, "]");
}

static void write_loops(Text *text, const NamedLoops *loops) {
    text_append(text, "[");
    LIST_EACH (loop, loops) {
        text_format(text, "%s[\"%s\"", loop == loops->items ? "" : ", ",
                    mapping_spell(loop->name, text->arena));
        if (loop->count > 0)
            text_format(text, ", %" PRId64, loop->count);
        text_append(text, "]");
    }
    text_append(text, "]");
}

static void write_dataflow(Text *text, const char *key, const Dataflow *dataflow) {
    for (unsigned rest = dataflow->given; rest; rest &= rest - 1) {
        if (rest == dataflow->given)
            text_format(text, ", %s: {", key);
        text_format(text, "%sD%d: ", rest == dataflow->given ? "" : ", ", __builtin_ctz(rest) + 1);
        write_loops(text, &dataflow->axes[__builtin_ctz(rest)]);
    }
    text_append(text, dataflow->given ? "}" : "");
}

/* What the user's own mapping said about the inside of a core. */
static void write_core_rules(Text *text, const MappingEntry *entry) {
    write_dataflow(text, "spatial_mapping", &entry->spatial);
    write_dataflow(text, "spatial_mapping_hint", &entry->hints);
    if (entry->order.count) {
        text_append(text, ", temporal_ordering: ");
        write_loops(text, &entry->order);
    }
    text_append(text, entry->swaps_inputs ? ", memory_operand_links: {I: I2, W: I1}" : "");
}

void plan_file_write(const Problem *problem, const LayerPlan *plan, Widths widths, Text *text) {
    text_format(
        text,
        "# Replay with `gimbal schedule --mapping`, on the same model, sizes and hardware.\n"
        "objective: %s\n",
        objective_name(problem->objective));
    if (widths.activation || widths.weight || widths.partial)
        text_format(text, "bits: {activation: %d, weight: %d, partial: %d}\n", widths.activation,
                    widths.weight, widths.partial);
    text_append(text, problem->layer_count ? "plan:\n" : "plan: []\n");
    for (int layer = 0; layer < problem->layer_count; layer++) {
        const ProblemLayer *entry = &problem->layers[layer];
        const Work *output = entry->layer->output;
        int cores[MAX_SPLITS];
        for (int split = 0; split < MAX_SPLITS; split++)
            cores[split] = plan[layer].cores[split];
        text_format(text, "- {tensor: \"%s\", fused: %s", mapping_spell(output->name, text->arena),
                    plan[layer].is_fused ? "true" : "false");
        write_counts(text, "steps", plan[layer].cuts.steps, output->shape.rank);
        write_counts(text, "splits", plan[layer].cuts.splits, output->shape.rank);
        write_counts(text, "cores", cores, (int)cuts_count(plan[layer].cuts.splits));
        if (entry->rules->entry)
            write_core_rules(text, entry->rules->entry);
        text_append(text, "}\n");
    }
}
