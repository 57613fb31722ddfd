#include "runtime/profile.h"

#include "base/text.h"
#include "kernels/limits.h"

#include <math.h>

/* The steps of one plan, or one node that is run alone. */
typedef struct Section {
    StepProfile *steps; /* their `flops` and `bytes` are those of one call */
    double *seconds;    /* in this run */
    int count, calls, last_calls;
} Section;

struct Profiler {
    Profile *profile;
    Arena *arena;
    LIST(Section *) sections;
    Table by_subject;
};

Profiler *profiler_create(Profile *profile, Arena *arena) {
    Profiler *profiler = ARENA_NEW(arena, Profiler);
    *profile = (Profile){0};
    *profiler = (Profiler){profile, arena, .by_subject.arena = arena};
    return profiler;
}

/* A new section's steps are left for the caller to describe. */
static Section *enter_section(Profiler *profiler, const void *subject, int count, bool is_new) {
    void **slot = table_pointer_slot(&profiler->by_subject, subject);
    if (!*slot || is_new) {
        Section *section = *slot = ARENA_NEW(profiler->arena, Section);
        section->steps = ARENA_ARRAY(profiler->arena, StepProfile, count);
        section->seconds = ARENA_ARRAY(profiler->arena, double, count);
        section->count = count;
        LIST_PUSH(profiler->arena, &profiler->sections, section);
    }
    Section *section = *slot;
    section->calls++;
    return section;
}

static StepProfile describe(const char *kernel, const Node *const *nodes, int count,
                            const Type *result, Arena *arena) {
    Text operators = {.arena = arena};
    for (int i = 0; i < count; i++)
        text_format(&operators, "%s%s", i ? "+" : "", nodes[i]->op_type);
    const char *name = *nodes[0]->name ? nodes[0]->name : nodes[0]->outputs[0]->name;
    return (StepProfile){kernel, text_string(&operators), string_copy(arena, name ? name : ""),
                         shape_text(&result->shape, arena), .seconds = INFINITY};
}

static double *observe_plan(void *user, const Plan *plan, double seconds_to_make) {
    Profiler *profiler = user;
    Profile *profile = profiler->profile;
    profile->plan_seconds += seconds_to_make;
    if (plan->working_size > profile->working_bytes)
        profile->working_bytes = plan->working_size;
    Section *section = enter_section(profiler, plan, plan->steps.count, seconds_to_make > 0);
    for (int i = 0; i < section->count && !section->steps[i].kernel; i++) {
        const Step *step = &plan->steps.items[i];
        section->steps[i] = describe(step->kind->name, step->nodes.items, step->nodes.count,
                                     &step->nodes.items[0]->outputs[0]->type, profiler->arena);
        section->steps[i].flops = step->flops;
        section->steps[i].bytes = step->bytes;
    }
    return section->seconds;
}

static void observe_node(void *user, const Node *node, const Tensor *const *outputs,
                         double seconds) {
    Profiler *profiler = user;
    if (node->output_count == 0)
        return;
    Section *section = enter_section(profiler, node, 1, false);
    Type result = type_of_tensor(outputs[0], profiler->arena);
    if (!section->steps->kernel)
        *section->steps = describe("interpreted", &node, 1, &result, profiler->arena);
    *section->seconds += seconds;
}

Observer profiler_observer(Profiler *profiler) {
    return (Observer){observe_plan, observe_node, profiler};
}

void profiler_end_run(Profiler *profiler) {
    LIST_EACH (each, &profiler->sections) {
        Section *section = *each;
        for (int i = 0; i < section->count && section->calls; i++) {
            section->steps[i].seconds = fmin(section->steps[i].seconds, section->seconds[i]);
            section->seconds[i] = 0;
        }
        section->last_calls = section->calls;
        section->calls = 0;
    }
}

void profiler_finish(Profiler *profiler, const Workers *workers) {
    Profile *profile = profiler->profile;
    /* Where shapes depend on data, runs differ in their plans; those of the last are shown. */
    LIST_EACH (each, &profiler->sections) {
        const Section *section = *each;
        for (int i = 0; i < section->count && section->last_calls; i++) {
            StepProfile step = section->steps[i];
            step.flops *= section->last_calls;
            step.bytes *= section->last_calls;
            profile->seconds += step.seconds;
            LIST_PUSH(profiler->arena, &profile->steps, step);
        }
    }
    Limits limits = limits_measure(workers, profiler->arena);
    profile->peak_flops = limits.flops;
    profile->peak_bytes = limits.bytes;
}
