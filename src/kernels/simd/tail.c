/* Runs a tail's program over blocks that stay in the nearest cache, an instruction at a time. */
#include "base/integer.h"
#include "kernels/tail_program.h"
#include "kernels/vector/math.h"

enum { BLOCK_VECTORS = 512 / VECTOR_LANES };

/* Where a block of values is. `spread` is 0 if each row repeats one vector, and else 1. */
typedef struct View {
    const float *data;
    int64_t row_stride, spread;
} View;

typedef struct Block {
    int64_t rows, columns;
    View x, y, z;
    float *target;
    int64_t target_stride;
    const TailInstruction *instruction;
} Block;

typedef struct Arguments {
    Vector x, y, z, constants[4];
    FormulaOpcode opcode;
} Arguments;

VECTOR_INLINE Vector view_load(View view, int64_t column, int64_t left) {
    return vector_load_up_to(view.data + column * view.spread, left);
}

VECTOR_INLINE void map(const Block *given, Vector (*function)(const Arguments *)) {
    Block block = *given;
    Arguments arguments = {.opcode = block.instruction->opcode};
    UNROLLED
    for (int i = 0; i < 4; i++)
        arguments.constants[i] = vector_splat(block.instruction->constants[i]);
    for (int64_t row = 0; row < block.rows; row++) {
        int64_t column = 0;
        for (; column + VECTOR_LANES <= block.columns; column += VECTOR_LANES) {
            arguments.x = view_load(block.x, column, VECTOR_LANES);
            arguments.y = view_load(block.y, column, VECTOR_LANES);
            arguments.z = view_load(block.z, column, VECTOR_LANES);
            vector_store(block.target + column, function(&arguments));
        }
        int left = (int)(block.columns % VECTOR_LANES);
        if (left > 0) {
            arguments.x = view_load(block.x, column, left);
            arguments.y = view_load(block.y, column, left);
            arguments.z = view_load(block.z, column, left);
            vector_store_partial(block.target + column, function(&arguments), left);
        }
        block.x.data += block.x.row_stride;
        block.y.data += block.y.row_stride;
        block.z.data += block.z.row_stride;
        block.target += block.target_stride;
    }
}

/* Defines map_NAME, the loop of `expression` over a block; C has no other way to inline it. */
#define DEFINE_MAP(name, expression)                                                               \
    VECTOR_INLINE Vector compute_##name(const Arguments *a) {                                      \
        return expression;                                                                         \
    }                                                                                              \
    static void map_##name(const Block *block) {                                                   \
        map(block, compute_##name);                                                                \
    }

VECTOR_INLINE Vector truth(VectorMask mask) {
    return vector_select(mask, vector_splat(1), vector_zero());
}

VECTOR_INLINE Vector choose(Vector condition, Vector yes, Vector no) {
    return vector_select(vector_equal(condition, vector_zero()), no, yes);
}

/* `result` where x is a number, and else its NaN. */
VECTOR_INLINE Vector unless_nan(Vector x, Vector result) {
    return vector_select(vector_equal(x, x), result, x);
}

VECTOR_INLINE Vector hard_swish(Vector x, const Vector *k) {
    return x * vector_min(k[3], vector_max(k[2], vector_fma(x, k[0], k[1])));
}

VECTOR_INLINE Vector small_power(Vector x, float exponent) {
    Vector square = x * x;
    return exponent == 2 ? square : square * (exponent == 3 ? x : square);
}

/* For the opcodes that are too rare to have vector code. */
static Vector by_lanes(FormulaOpcode opcode, Vector x, Vector y) {
    Vector result = x;
    for (int lane = 0; lane < VECTOR_LANES; lane++)
        result[lane] = (float)formula_apply(opcode, x[lane], y[lane], 0);
    return result;
}

DEFINE_MAP(copy, a->x)
DEFINE_MAP(affine, vector_fma(a->x, a->constants[0], a->constants[1]))
DEFINE_MAP(clamp, vector_min(a->constants[1], vector_max(a->constants[0], a->x)))
DEFINE_MAP(multiply_add, vector_fma(a->x, a->y, a->z))
DEFINE_MAP(small_power, small_power(a->x, a->constants[0][0]))
DEFINE_MAP(root, vector_fractional_power(a->x, a->constants[0]))
DEFINE_MAP(leaky, vector_leaky(a->x, a->y))
DEFINE_MAP(silu, vector_silu(a->x, a->y, a->constants[0]))
DEFINE_MAP(gelu, vector_gelu(a->x))
DEFINE_MAP(hard_swish, hard_swish(a->x, a->constants))
DEFINE_MAP(add, a->x + a->y)
DEFINE_MAP(subtract, a->x - a->y)
DEFINE_MAP(multiply, (a->x) * (a->y))
DEFINE_MAP(divide, a->x / a->y)
DEFINE_MAP(min, unless_nan(a->x, vector_min(a->x, a->y)))
DEFINE_MAP(max, unless_nan(a->x, vector_max(a->x, a->y)))
DEFINE_MAP(equal, truth(vector_equal(a->x, a->y)))
DEFINE_MAP(less, truth(vector_less(a->x, a->y)))
DEFINE_MAP(less_equal, truth(vector_less_equal(a->x, a->y)))
DEFINE_MAP(both, choose(a->x, choose(a->y, vector_splat(1), vector_zero()), vector_zero()))
DEFINE_MAP(either, choose(a->x, vector_splat(1), choose(a->y, vector_splat(1), vector_zero())))
DEFINE_MAP(is_zero, truth(vector_equal(a->x, vector_zero())))
DEFINE_MAP(select, choose(a->x, a->y, a->z))
DEFINE_MAP(negate, -a->x)
DEFINE_MAP(abs, vector_abs(a->x))
DEFINE_MAP(floor, vector_floor(a->x))
DEFINE_MAP(ceil, -vector_floor(-a->x))
DEFINE_MAP(round, vector_round(a->x))
DEFINE_MAP(sqrt, vector_sqrt(a->x))
DEFINE_MAP(exp, vector_exp(a->x))
DEFINE_MAP(expm1, vector_expm1(a->x))
DEFINE_MAP(log, vector_log(a->x))
DEFINE_MAP(log1p, vector_log1p(a->x))
DEFINE_MAP(erf, vector_erf(a->x))
DEFINE_MAP(sigmoid, vector_sigmoid(a->x))
DEFINE_MAP(tanh, vector_tanh(a->x))
DEFINE_MAP(sin, vector_is_angle(a->x) ? vector_sin(a->x) : by_lanes(FORMULA_SIN, a->x, a->x))
DEFINE_MAP(cos, vector_is_angle(a->x) ? vector_cos(a->x) : by_lanes(FORMULA_COS, a->x, a->x))
DEFINE_MAP(by_lanes, by_lanes(a->opcode, a->x, a->y))

typedef void (*Map)(const Block *block);

static const Map operation_maps[] = {
    [TAIL_COPY] = map_copy,         [TAIL_AFFINE] = map_affine,
    [TAIL_CLAMP] = map_clamp,       [TAIL_MULTIPLY_ADD] = map_multiply_add,
    [TAIL_POWER] = map_small_power, [TAIL_ROOT] = map_root,
    [TAIL_LEAKY] = map_leaky,       [TAIL_SILU] = map_silu,
    [TAIL_GELU] = map_gelu,         [TAIL_HARD_SWISH] = map_hard_swish,
};

static const Map opcode_maps[] = {
    [FORMULA_ADD] = map_add,
    [FORMULA_SUBTRACT] = map_subtract,
    [FORMULA_MULTIPLY] = map_multiply,
    [FORMULA_DIVIDE] = map_divide,
    [FORMULA_MIN] = map_min,
    [FORMULA_MAX] = map_max,
    [FORMULA_EQUAL] = map_equal,
    [FORMULA_LESS] = map_less,
    [FORMULA_LESS_EQUAL] = map_less_equal,
    [FORMULA_AND] = map_both,
    [FORMULA_OR] = map_either,
    [FORMULA_NOT] = map_is_zero,
    [FORMULA_SELECT] = map_select,
    [FORMULA_NEGATE] = map_negate,
    [FORMULA_ABS] = map_abs,
    [FORMULA_FLOOR] = map_floor,
    [FORMULA_CEIL] = map_ceil,
    [FORMULA_ROUND] = map_round,
    [FORMULA_SQRT] = map_sqrt,
    [FORMULA_EXP] = map_exp,
    [FORMULA_EXPM1] = map_expm1,
    [FORMULA_LOG] = map_log,
    [FORMULA_LOG1P] = map_log1p,
    [FORMULA_ERF] = map_erf,
    [FORMULA_SIGMOID] = map_sigmoid,
    [FORMULA_TANH] = map_tanh,
    [FORMULA_SIN] = map_sin,
    [FORMULA_COS] = map_cos,
};

static Map map_of(const TailInstruction *instruction) {
    if (instruction->operation != TAIL_OPCODE)
        return operation_maps[instruction->operation];
    bool listed =
        (int)instruction->opcode < COUNT_OF(opcode_maps) && opcode_maps[instruction->opcode];
    return listed ? opcode_maps[instruction->opcode] : map_by_lanes;
}

/* Brings a block of an input of any strides into a form that a View can describe. */
static View load(Matrix input, const Block *block, float *temporary) {
    if (input.column_stride == 1)
        return (View){input.data, input.row_stride, 1};
    if (input.column_stride != 0) {
        matrix_copy(VECTOR_ISA, input, block->rows, block->columns, temporary, block->columns);
        return (View){temporary, block->columns, 1};
    }
    for (int64_t row = 0; row < (input.row_stride ? block->rows : 1); row++)
        vector_store(temporary + row * VECTOR_LANES,
                     vector_splat(input.data[row * input.row_stride]));
    return (View){temporary, input.row_stride ? VECTOR_LANES : 0, 0};
}

typedef struct Machine {
    const Matrix *operands;
    int64_t row, column; /* of the block */
    View views[TAIL_PLACES];
    Vector temporaries[TAIL_TEMPORARIES][BLOCK_VECTORS];
} Machine;

VECTOR_INLINE View view_of(const Machine *machine, int place) {
    if (place >= TAIL_MAX_INPUTS)
        return machine->views[place];
    Matrix input = matrix_from(machine->operands[place], machine->row, machine->column);
    return (View){input.data, input.row_stride, 1};
}

static void run_block(Machine *machine, const TailProgram *program, Block *block) {
    float *output = block->target;
    int64_t output_stride = block->target_stride;
    machine->views[TAIL_OUTPUT_PLACE] = (View){output, output_stride, 1};
    LIST_EACH (instruction, program) {
        bool last = instruction->target == TAIL_OUTPUT_PLACE;
        block->target =
            last ? output
                 : (float *)machine->temporaries[instruction->target - TAIL_FIRST_TEMPORARY];
        block->target_stride =
            last ? output_stride : integer_round_up(block->columns, VECTOR_LANES);
        const int *operands = instruction->operands;
        View *result = &machine->views[instruction->target];
        if (instruction->operation == TAIL_CONSTANT) {
            *result = load((Matrix){instruction->constants, 0, 0}, block, block->target);
        } else if (instruction->operation == TAIL_LOAD) {
            Matrix input =
                matrix_from(machine->operands[operands[0]], machine->row, machine->column);
            *result = load(input, block, block->target);
        } else {
            block->instruction = instruction;
            block->x = view_of(machine, operands[0]);
            block->y = instruction->operand_count > 1 ? view_of(machine, operands[1]) : block->x;
            block->z = instruction->operand_count > 2 ? view_of(machine, operands[2]) : block->x;
            map_of(instruction)(block);
            *result = (View){block->target, block->target_stride, 1};
        }
    }
}

/* The commonest programs are one instruction, which needs neither blocks nor temporaries. */
static void run_single(const TailInstruction *instruction, const Destination *y, int64_t row,
                       int64_t column, int64_t rows, int64_t columns) {
    Block block;
    block.rows = rows;
    block.columns = columns;
    block.target = y->data + row * y->row_stride + column;
    block.target_stride = y->row_stride;
    block.instruction = instruction;
    View *views[] = {&block.x, &block.y, &block.z};
    UNROLLED
    for (int i = 0; i < 3; i++) {
        int place = instruction->operands[i < instruction->operand_count ? i : 0];
        bool input = place != TAIL_OUTPUT_PLACE;
        views[i]->data = input ? matrix_from(y->operands[place], row, column).data : block.target;
        views[i]->row_stride = input ? y->operands[place].row_stride : y->row_stride;
        views[i]->spread = 1;
    }
    map_of(instruction)(&block);
}

static void run(const TailProgram *program, const Destination *y, int64_t row, int64_t column,
                int64_t rows, int64_t columns) {
    if (program->count == 1) {
        run_single(program->items, y, row, column, rows, columns);
        return;
    }
    Machine machine;
    machine.operands = y->operands;
    int64_t width = integer_min(columns, (int64_t)BLOCK_VECTORS * VECTOR_LANES);
    int64_t height = BLOCK_VECTORS / integer_ceil_divide(width, VECTOR_LANES);
    Block block;
    for (machine.row = row; machine.row < row + rows; machine.row += height) {
        for (machine.column = column; machine.column < column + columns; machine.column += width) {
            block.rows = integer_min(height, row + rows - machine.row);
            block.columns = integer_min(width, column + columns - machine.column);
            block.target = y->data + machine.row * y->row_stride + machine.column;
            block.target_stride = y->row_stride;
            run_block(&machine, program, &block);
        }
    }
}

const TailKernels KERNEL(tail_kernels) = {run};
