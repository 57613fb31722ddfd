#include "export/program.h"

Step *program_new_step(Program *program, const char *label, const Shape *shape,
                       const Scalar *target, const Scalar *value) {
    Arena *arena = program->pool.arena;
    Step *step = ARENA_NEW(arena, Step);
    *step = (Step){label, *shape, target,
                   .value = scalar_convert(&program->pool, value, target->element)};
    LIST_PUSH(arena, &step->writes, target->array);
    Scalars loads = scalar_loads(value, arena);
    LIST_EACH (load, &loads)
        if (!arrays_hold(&step->reads, (*load)->array))
            LIST_PUSH(arena, &step->reads, (*load)->array);
    return step;
}

void program_add_step(Program *program, Step *step) {
    if (!step->call && dim_is(shape_count(&step->shape), 0))
        return;
    Stage stage = {0};
    LIST_PUSH(program->pool.arena, &stage.steps, step);
    LIST_PUSH(program->pool.arena, &program->stages, stage);
}

static void gather_arrays(Arrays *all, const Arrays *some, Arena *arena) {
    LIST_EACH (array, some)
        if (*array && (*array)->role != ARRAY_CONSTANT && !arrays_hold(all, *array))
            LIST_PUSH(arena, all, *array);
}

Arrays stage_arrays(const Stage *stage, Arena *arena) {
    Arrays arrays = {0};
    LIST_EACH (step, &stage->steps) {
        gather_arrays(&arrays, &(*step)->reads, arena);
        gather_arrays(&arrays, &(*step)->writes, arena);
    }
    return arrays;
}

bool program_holds_in_arena(const Program *program, const Array *array) {
    bool is_port = array->role == ARRAY_INPUT || array->role == ARRAY_OUTPUT;
    return array->role == ARRAY_WORKING || (is_port && !program->has_external_io);
}
