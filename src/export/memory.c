#include "export/memory.h"

#include "base/integer.h"
#include "runtime/placement.h"

int64_t program_room(const Program *program, const Array *array) {
    return program_holds_in_arena(program, array)
               ? integer_round_up(array_bytes(array), ARRAY_ALIGNMENT)
               : 0;
}

int64_t overlay_saving(const Program *program, Overlay overlay) {
    if (!overlay.result)
        return 0;
    return integer_clamp(program_room(program, overlay.result) - overlay.lag, 0,
                         program_room(program, overlay.source));
}

static bool is_read_only_at(const Scalar *scalar, const Array *array, const Dim *position,
                            Arena *arena) {
    Scalars loads = scalar_loads(scalar, arena);
    LIST_EACH (load, &loads)
        if ((*load)->array == array && !(position && dim_equal(scalar_position(*load), *position)))
            return false;
    return true;
}

bool stage_may_overwrite(const Program *program, const Stage *stage, const Array *array) {
    const Step *step = stage->steps.items[0];
    if (stage->repeats || stage->turns.count || step->call)
        return false;
    const Array *result = step->target->array;
    if (array == result || array->element != result->element || !program_room(program, array) ||
        !program_room(program, result) || array_count(array) != array_count(result) ||
        shape_count(&step->shape).constant != array_count(result))
        return false;
    Arena *arena = program->pool.arena;
    Dim position = scalar_position(step->target);
    return is_read_only_at(step->value, array, &position, arena) &&
           (!step->value->reduction || is_read_only_at(step->value->reduction, array, NULL, arena));
}

static void touch(const Program *program, Arrays *all, Table *seen, const Arrays *arrays,
                  int stage) {
    LIST_EACH (array, arrays) {
        if (!program_holds_in_arena(program, *array))
            continue;
        if (!table_get_pointer(seen, *array)) {
            *table_pointer_slot(seen, *array) = seen;
            LIST_PUSH(program->pool.arena, all, *array);
            (*array)->first = stage;
            (*array)->shares = NULL;
        }
        (*array)->last = stage;
    }
}

static void share_in_place(Program *program, int number) {
    Stage *stage = &program->stages.items[number];
    const Step *step = stage->steps.items[0];
    LIST_EACH (array, &step->reads) {
        if (*array && (*array)->last == number && (*array)->role != ARRAY_OUTPUT &&
            stage_may_overwrite(program, stage, *array)) {
            step->target->array->shares = array_owner(*array);
            stage->occupied -= program_room(program, *array);
            return;
        }
    }
}

Arrays program_find_lifetimes(Program *program) {
    Arena *scratch = arena_create(program->pool.arena);
    Table seen = {.arena = scratch};
    Arrays all = {0};
    int count = program->stages.count;
    touch(program, &all, &seen, &program->inputs, 0);
    for (int number = 0; number < count; number++) {
        Arrays arrays = stage_arrays(&program->stages.items[number], scratch);
        touch(program, &all, &seen, &arrays, number);
    }
    touch(program, &all, &seen, &program->outputs, count ? count - 1 : 0);
    int64_t *changes = ARENA_ARRAY(scratch, int64_t, count + 2), occupied = 0;
    LIST_EACH (array, &all) {
        changes[(*array)->first] += program_room(program, *array);
        changes[(*array)->last + 1] -= program_room(program, *array);
    }
    for (int number = 0; number < count; number++) {
        Stage *stage = &program->stages.items[number];
        occupied += changes[number];
        stage->occupied = occupied - overlay_saving(program, stage->overlay);
        share_in_place(program, number);
    }
    arena_destroy(scratch);
    return all;
}

int64_t program_peak(const Program *program) {
    int64_t peak = 0;
    LIST_EACH (stage, &program->stages)
        peak = integer_max(peak, stage->occupied);
    return peak;
}

void program_place_arrays(Program *program) {
    Arrays arrays = program_find_lifetimes(program);
    Arena *scratch = arena_create(program->pool.arena);
    Table by_owner = {.arena = scratch};
    Lodgers lodgers = {0};
    LIST_EACH (array, &arrays) {
        Lodger *lodger = table_get_pointer(&by_owner, array_owner(*array));
        if (!lodger) {
            lodger = *table_pointer_slot(&by_owner, *array) = ARENA_NEW(scratch, Lodger);
            *lodger = (Lodger){(size_t)program_room(program, *array), .first = (*array)->first};
            LIST_PUSH(scratch, &lodgers, lodger);
        }
        lodger->last = (*array)->last;
    }
    LIST_EACH (stage, &program->stages) {
        if (!stage->overlay.result)
            continue;
        Lodger *result = table_get_pointer(&by_owner, stage->overlay.result);
        Lodger *source = table_get_pointer(&by_owner, array_owner(stage->overlay.source));
        result->trails = source->is_trailed = true;
        result->lag = (size_t)stage->overlay.lag;
    }
    program->arena_size =
        (int64_t)lodgers_place_tightly(&lodgers, (size_t)program_peak(program), scratch);
    LIST_EACH (array, &arrays)
        (*array)->place =
            (int64_t)((Lodger *)table_get_pointer(&by_owner, array_owner(*array)))->place;
    arena_destroy(scratch);
}
