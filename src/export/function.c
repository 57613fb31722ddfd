#include "export/function.h"

#include "export/tabulate.h"

#include <inttypes.h>

typedef struct Writer {
    Pool *pool;
    const Nest *nest;
    Speller *speller;
    Text text;
    int depth, variable_count;
} Writer;

static void write_line(Writer *writer, const char *line) {
    text_format(&writer->text, "%*s%s\n", 4 * writer->depth, "", line);
}

#define WRITE(writer, ...) write_line(writer, string_format((writer)->text.arena, __VA_ARGS__))

static void close_blocks(Writer *writer, int depth) {
    while (writer->depth > depth) {
        writer->depth--;
        write_line(writer, "}");
    }
}

static void open_loop(Writer *writer, int loop, Dim begin, Dim end) {
    const char *name = writer->speller->loops[loop], *first = spell_index(writer->speller, begin);
    WRITE(writer, "for (int %s = %s; %s < %s; %s++) {", name, first, name,
          spell_index(writer->speller, end), name);
    writer->depth++;
}

static void open_loops(Writer *writer, LoopRole role, bool unrolls) {
    for (int loop = 0; loop < writer->nest->count; loop++) {
        const NestLoop *own = &writer->nest->loops[loop];
        if (own->role == role && unrolls && own->unrolling > 1)
            WRITE(writer, "UNROLL(%" PRId64 ")", own->unrolling);
        if (own->role == role)
            open_loop(writer, loop, dim_of(0), dim_of(own->extent));
    }
}

/* Whether the operand is always computed along with the scalar, so that it may be computed ahead.
 */
static bool is_eager(const Scalar *scalar, int operand) {
    bool is_lazy = scalar->kind == SCALAR_GUARD || scalar->kind == SCALAR_PICK;
    return scalar->operands[operand] && scalar->kind != SCALAR_REDUCE && (!is_lazy || operand == 0);
}

/* Lists the parts in the order of their computing, and marks in `uses` those needed again. */
static void count_uses(const Scalar *scalar, Table *uses, Scalars *parts) {
    bool is_seen = table_get_pointer(uses, scalar);
    *table_pointer_slot(uses, scalar) = is_seen ? (void *)uses : (void *)parts;
    if (is_seen)
        return;
    for (int i = 0; i < 3; i++)
        if (is_eager(scalar, i))
            count_uses(scalar->operands[i], uses, parts);
    LIST_PUSH(uses->arena, parts, scalar);
}

/* Gives a variable to each part that is needed twice, or that would make a line hard to read. */
static void write_variables(Writer *writer, const Scalar *scalar) {
    Speller *speller = writer->speller;
    Table uses = {.arena = speller->arena};
    Scalars parts = {0};
    count_uses(scalar, &uses, &parts);
    LIST_EACH (each, &parts) {
        const Scalar *part = *each;
        bool is_shared = table_get_pointer(&uses, part) == &uses;
        if (part->kind == SCALAR_CONSTANT || part->kind == SCALAR_REDUCE ||
            !(is_shared || part->kind == SCALAR_RESCALE))
            continue;
        const char *name = string_format(speller->arena, "t%d", writer->variable_count++);
        WRITE(writer, "const %s %s = %s;", element_c_type(part->element), name,
              spell_scalar(speller, part));
        *table_pointer_slot(&speller->names, part) = (void *)name;
    }
}

/* Narrows a loop to where 0 <= value < limit; false if the value is not linear in it. */
static bool narrow_loop(Pool *pool, const Scalar *condition, int loop, int64_t extent, Dim *begin,
                        Dim *end) {
    int64_t step = 0;
    if (condition->kind != SCALAR_INSIDE || !index_step(condition->dims[0], loop, &step) || !step)
        return false;
    Dim value = condition->dims[0], last = dim_offset(condition->dims[1], -1);
    Dim rest = dim_subtract(value, dim_scale(dim_loop(pool->symbols, loop, dim_of(extent)), step));
    if (step < 0) {
        rest = dim_subtract(last, rest);
        step = -step;
    }
    *begin = dim_max(*begin, dim_ceil_divide(dim_scale(rest, -1), dim_of(step)));
    *end = dim_min(*end, dim_offset(dim_floor_divide(dim_subtract(last, rest), dim_of(step)), 1));
    return true;
}

/* Each condition goes to the innermost loop that it depends on, if it can as that loop's bounds. */
static void open_reducing_loops(Writer *writer, const Scalar *domain) {
    const Nest *nest = writer->nest;
    Scalars conditions = {0};
    scalar_conditions(domain, &conditions, writer->text.arena);
    for (int loop = 0; loop <= nest->count; loop++) {
        if (loop < nest->count && nest->loops[loop].role != ROLE_REDUCING)
            continue;
        LIST_EACH (condition, &conditions) {
            if (!*condition || (*condition)->loops >> loop)
                continue;
            WRITE(writer, "if (%s) {", spell_scalar(writer->speller, *condition));
            writer->depth++;
            *condition = NULL;
        }
        if (loop == nest->count)
            break;
        int64_t extent = nest->loops[loop].extent;
        Dim begin = dim_of(0), end = dim_of(extent);
        LIST_EACH (condition, &conditions)
            if (*condition && (*condition)->loops >> loop == 1 &&
                narrow_loop(writer->pool, *condition, loop, extent, &begin, &end))
                *condition = NULL;
        open_loop(writer, loop, begin, end);
    }
}

/* Returns the name of one total. */
static const char *declare_totals(Writer *writer, const Scalar *reduction) {
    Text sizes = {.arena = writer->text.arena}, total = sizes;
    text_append(&total, "total");
    int rank = 0, depth = writer->depth;
    for (int loop = 0; loop < writer->nest->count; loop++) {
        if (writer->nest->loops[loop].role < ROLE_ROW)
            continue;
        text_format(&sizes, "[%" PRId64 "]", writer->nest->loops[loop].extent);
        text_format(&total, "[%s]", writer->speller->loops[loop]);
        rank++;
    }
    const Scalar *identity = scalar_identity(writer->pool, reduction->opcode, reduction->element);
    const char *type = element_c_type(reduction->element),
               *start = spell_scalar(writer->speller, identity);
    if (!rank || scalar_is(identity, 0)) {
        WRITE(writer, "%s total%s = %.*s%s%.*s;", type, text_string(&sizes), rank, "{{", start,
              rank, "}}");
        return total.data;
    }
    WRITE(writer, "%s total%s;", type, sizes.data);
    open_loops(writer, ROLE_ROW, false);
    open_loops(writer, ROLE_LANE, false);
    WRITE(writer, "%s = %s;", total.data, start);
    close_blocks(writer, depth);
    return total.data;
}

static void write_reduction(Writer *writer, const Scalar *reduction) {
    Speller *speller = writer->speller;
    int depth = writer->depth;
    const char *total = declare_totals(writer, reduction);
    if (writer->nest->patch)
        write_line(writer, "VECTORIZE");
    open_reducing_loops(writer, reduction->operands[1]);
    open_loops(writer, ROLE_ROW, true);
    open_loops(writer, ROLE_LANE, true);
    write_variables(writer, reduction->operands[0]);
    WRITE(writer, "%s;", spell_accumulation(speller, reduction, total));
    close_blocks(writer, depth);
    speller->names = (Table){.arena = speller->arena};
    *table_pointer_slot(&speller->names, reduction) = (void *)total;
}

static void name_loops(const Nest *nest, Speller *speller) {
    static const char *const names[] = {[ROLE_OUTER] = "i",
                                        [ROLE_BLOCK] = "block",
                                        [ROLE_REDUCING] = "k",
                                        [ROLE_ROW] = "row",
                                        [ROLE_LANE] = "lane"};
    int counts[COUNT_OF(names)] = {0};
    for (int loop = 0; loop < nest->count; loop++) {
        LoopRole role = nest->loops[loop].role;
        speller->loops[loop] =
            role != ROLE_OUTER && role != ROLE_REDUCING
                ? names[role]
                : string_format(speller->arena, "%s%d", names[role], counts[role]++);
    }
}

static void write_store(Writer *writer, const char *target) {
    write_variables(writer, writer->nest->value);
    WRITE(writer, "%s = %s;", target, spell_scalar(writer->speller, writer->nest->value));
}

static void write_patch(Writer *writer, const NestPatch *patch) {
    const Nest *reader = writer->nest;
    int depth = writer->depth;
    writer->nest = &patch->nest;
    name_loops(writer->nest, writer->speller);
    WRITE(writer, "int16_t patch[%" PRId64 "]%s;", array_count(patch->nest.target->array),
          patch->has_zeros ? " = {0}" : "");
    open_loops(writer, ROLE_ROW, false);
    open_reducing_loops(writer, patch->domain);
    write_store(writer, spell_scalar(writer->speller, patch->nest.target));
    close_blocks(writer, depth);
    writer->speller->names = (Table){.arena = writer->speller->arena};
    writer->nest = reader;
    name_loops(reader, writer->speller);
}

const char *nest_spell(Pool *pool, const Nest *nest, Speller *speller) {
    Writer writer = {pool, nest, speller, {.arena = speller->arena}, .depth = 1};
    name_loops(nest, speller);
    const char *target = spell_scalar(speller, nest->target);
    open_loops(&writer, ROLE_OUTER, false);
    if (nest->patch)
        write_patch(&writer, nest->patch);
    open_loops(&writer, ROLE_BLOCK, false);
    if (nest->value->reduction)
        write_reduction(&writer, nest->value->reduction);
    open_loops(&writer, ROLE_ROW, nest->patch);
    open_loops(&writer, ROLE_LANE, nest->patch);
    write_store(&writer, target);
    close_blocks(&writer, 1);
    return writer.text.data;
}
