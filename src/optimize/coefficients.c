#include "optimize/coefficients.h"

#include "base/integer.h"
#include "graph/numbers.h"

#include <math.h>

enum { MAX_COEFFICIENTS = 1 << 18 };

Coefficients coefficients_fill(int rank, const int64_t *dims, double number, Arena *arena) {
    Coefficients coefficients = {.rank = rank, .count = 1};
    for (int axis = 0; axis < rank; axis++) {
        coefficients.dims[axis] = dims[axis];
        coefficients.count *= dims[axis];
    }
    coefficients.numbers = ARENA_ARRAY(arena, double, coefficients.count);
    for (int64_t i = 0; i < coefficients.count; i++)
        coefficients.numbers[i] = number;
    return coefficients;
}

bool coefficients_read(const Value *constant, int rank, Coefficients *coefficients, Arena *arena) {
    const Tensor *tensor = constant ? constant->constant : NULL;
    if (!tensor || tensor->missing || tensor->rank > rank || !tensor_count(tensor) ||
        tensor_count(tensor) > MAX_COEFFICIENTS)
        return false;
    *coefficients = (Coefficients){rank, {0}, tensor_count(tensor), tensor_reals(tensor, arena)};
    for (int axis = 0, own = tensor->rank - rank; axis < rank; axis++, own++)
        coefficients->dims[axis] = own < 0 ? 1 : tensor->dims[own];
    return true;
}

bool coefficients_within(const Coefficients *coefficients, double lowest, double highest) {
    for (int64_t i = 0; i < coefficients->count; i++) {
        double magnitude = fabs(coefficients->numbers[i]);
        if (magnitude != 0 && !(magnitude >= lowest && magnitude <= highest))
            return false;
    }
    return true;
}

/* The operand's axes that the coefficients will vary along, and the loops that index those. */
typedef struct Reach {
    int64_t dims[MAX_RANK];
    int64_t extents[MAX_LOOPS]; /* 1 for a loop that plays no part */
    int64_t points;
} Reach;

static bool find_reach(const Coefficients *output, const IndexMap *map, const Access *access,
                       unsigned varied, Reach *reach) {
    uint64_t varying = 0;
    for (int axis = 0; axis < output->rank; axis++)
        varying |= (uint64_t)(output->dims[axis] > 1) << axis;
    uint64_t loops = varying;
    int64_t count = 1;
    for (int axis = 0; axis < access->shape.rank; axis++) {
        Dim index = access->index[axis];
        Dim size = access->shape.dims[axis];
        bool varies = dim_loops(index) & varying || varied >> axis & 1;
        if (varies && (!dim_is_constant(size) || dim_has_symbols(index)))
            return false;
        reach->dims[axis] = varies ? size.constant : 1;
        count = integer_multiply(count, reach->dims[axis]);
        loops |= varies ? dim_loops(index) : 0;
    }
    reach->points = 1;
    for (int loop = 0; loop < map->loops.count; loop++) {
        Dim extent = loops >> loop & 1 ? map->loops.items[loop].extent : dim_of(1);
        if (!dim_is_constant(extent))
            return false;
        reach->extents[loop] = extent.constant;
        reach->points = integer_multiply(reach->points, extent.constant);
    }
    return count && count <= MAX_COEFFICIENTS && reach->points && reach->points <= MAX_COEFFICIENTS;
}

/* Which of the operand's coefficients the point reads, or -1 if it reads padding. */
static int64_t operand_position(const Reach *reach, const Access *access, const int64_t *point) {
    int64_t position = 0;
    for (int axis = 0; axis < access->shape.rank; axis++) {
        int64_t index = reach->dims[axis] > 1 ? dim_evaluate(access->index[axis], point) : 0;
        if (index < 0 || index >= reach->dims[axis])
            return -1;
        position = position * reach->dims[axis] + index;
    }
    return position;
}

bool coefficients_carry(const Coefficients *output, const IndexMap *map, const Access *access,
                        unsigned varied, double neutral, Coefficients *operand) {
    Reach reach;
    if (!find_reach(output, map, access, varied, &reach))
        return false;
    *operand = coefficients_fill(access->shape.rank, reach.dims, neutral, map->arena);
    bool *is_set = ARENA_ARRAY(map->arena, bool, operand->count);
    int64_t point[MAX_LOOPS] = {0};
    for (int64_t done = 0; done < reach.points; done++) {
        int64_t source = 0;
        for (int axis = 0; axis < output->rank; axis++)
            source = source * output->dims[axis] + (output->dims[axis] > 1 ? point[axis] : 0);
        int64_t target = operand_position(&reach, access, point);
        if (target >= 0 && is_set[target] && operand->numbers[target] != output->numbers[source])
            return false;
        if (target >= 0) {
            operand->numbers[target] = output->numbers[source];
            is_set[target] = true;
        }
        for (int loop = map->loops.count - 1; loop >= 0 && ++point[loop] == reach.extents[loop];)
            point[loop--] = 0;
    }
    return true;
}

Value *build_coefficients(Builder *builder, const Coefficients *coefficients, ElementType element) {
    int first = 0;
    while (first < coefficients->rank && coefficients->dims[first] == 1)
        first++;
    Tensor *tensor = tensor_reserve(builder_arena(builder), element, coefficients->dims + first,
                                    coefficients->rank - first);
    tensor_store_reals(tensor, 0, coefficients->count, coefficients->numbers);
    return build_constant(builder, tensor);
}
