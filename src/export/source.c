/* The model's code: a function for each distinct loop nest, and one that calls them in turn. */
#include "base/integer.h"
#include "export/data.h"
#include "export/folder.h"
#include "export/function.h"
#include "export/names.h"

#include <inttypes.h>

typedef struct Source {
    Folder *folder;
    Program *program;
    Arena *arena;
    Data weights;
    Helpers helpers;
    Text functions, calls, kernels;
    Table by_definition, declared;
    bool arena_types[ELEMENT_TYPE_COUNT];
} Source;

static const char *arena_address(Source *source, const Array *array) {
    ElementType element = array->element;
    source->arena_types[element] = true;
    return string_format(source->arena, "arena.as_%s + %" PRId64, element_name(element),
                         array->place / (int64_t)element_storage(element, 1));
}

static const char *address_of(Source *source, const Array *array) {
    if (array->role == ARRAY_CONSTANT)
        return data_add(&source->weights, array->contents, array->name);
    if (array->role == ARRAY_STATE)
        return string_format(source->arena, "state->%s", folder_name(source->folder, array));
    return program_holds_in_arena(source->program, array) ? arena_address(source, array)
                                                          : folder_name(source->folder, array);
}

/* Steps that differ only in the arrays that they work on share a function. */
static const char *define_function(Source *source, const char *label, const char *parameters,
                                   const char *body) {
    const char *definition = string_format(source->arena, "(%s) {\n%s}\n\n", parameters, body);
    const char *name = table_get_name(&source->by_definition, definition);
    if (name)
        return name;
    name = string_format(source->arena, "step_%d", source->folder->sources.function_count++);
    *table_name_slot(&source->by_definition, definition) = (void *)name;
    text_format(&source->functions, "/* %s */\nSTEP void %s%s",
                name_in_comment(label, source->arena), name, definition);
    return name;
}

/* The statement that runs a nest, for the given line if it has lines; NULL if it does nothing. */
static const char *write_nest(Source *source, const Step *step, const char *line) {
    Arena *arena = source->arena;
    Pool *pool = &source->program->pool;
    Nest nest = nest_of_step(pool, step, source->folder->options->has_vectors);
    if (nest.value->kind == SCALAR_LOAD && step->target->array->shares)
        return NULL;
    int64_t *most = &source->folder->sources.patch_bytes;
    *most = integer_max(*most, nest.patch ? array_bytes(nest.patch->nest.target->array) : 0);
    Speller speller = {arena, &source->helpers, .names = {.arena = arena},
                       .picks = {.arena = arena}, .tables = {.arena = arena}};
    const char *body = nest_spell(pool, &nest, &speller);
    Text parameters = {.arena = arena}, arguments = parameters;
    LIST_EACH (parameter, &speller.parameters) {
        bool is_first = parameter == speller.parameters.items;
        text_format(&parameters, "%s%s *restrict %s", is_first ? "" : ",\n    const ",
                    element_c_type(parameter->array->element), parameter->name);
        text_format(&arguments, "%s%s", is_first ? "" : ", ", address_of(source, parameter->array));
    }
    if (speller.uses_line) {
        text_append(&parameters, ", int line");
        text_format(&arguments, ", %s", line);
    }
    return string_format(arena, "%s(%s);",
                         define_function(source, step->label, parameters.data, body),
                         arguments.data);
}

static void write_operands(Source *source, const Arrays *arrays, const char *name, Text *text) {
    text_format(text, "    const kernel_tensor %s[] = {\n", name);
    LIST_EACH (each, arrays) {
        const Array *array = *each;
        text_format(text, "        {(void *)(%s), %d, %d, {",
                    array ? address_of(source, array) : "0", array ? (int)array->element : 0,
                    array ? array->shape.rank : 0);
        for (int axis = 0; array && axis < array->shape.rank; axis++)
            text_format(text, "%s%" PRId64, axis ? ", " : "", array->shape.dims[axis].constant);
        text_append(text, array && array->shape.rank ? "}},\n" : "0}},\n");
    }
    text_append(text, arrays->count ? "    };\n" : "        {0, 0, 0, {0}}};\n");
}

static void write_kernel_call(Source *source, const Step *step) {
    const KernelCall *call = step->call;
    if (!table_get_name(&source->declared, call->function))
        kernel_declare(call, &source->kernels);
    *table_name_slot(&source->declared, call->function) = source;
    source->folder->sources.call_count++;
    Text block = {.arena = source->arena};
    write_operands(source, &step->reads, "inputs", &block);
    write_operands(source, &step->writes, "outputs", &block);
    text_format(&block, "    const %s_attributes attributes = ", call->function);
    kernel_write_attributes(call, &block);
    text_format(&block, ";\n    %s(inputs, outputs, &attributes);\n", call->function);
    text_format(&source->calls, "    { /* %s */\n", name_in_comment(step->label, source->arena));
    for (const char *c = block.data; *c; c++)
        text_format(&source->calls, "%s%c", c == block.data || c[-1] == '\n' ? "    " : "", *c);
    text_append(&source->calls, "    }\n");
}

static void write_step(Source *source, const Step *step, const char *indent) {
    const char *statement = write_nest(source, step, "line");
    if (statement)
        text_format(&source->calls, "%s/* %s */\n%s%s\n", indent,
                    name_in_comment(step->label, source->arena), indent, statement);
}

static void write_turns(Source *source, const Stage *stage) {
    Tensor *turns = tensor_create(source->arena, ELEMENT_UINT8, (int64_t[]){stage->turns.count}, 1);
    for (int turn = 0; turn < stage->turns.count; turn++)
        ((uint8_t *)turns->data)[turn] = (uint8_t)stage->turns.items[turn];
    text_format(
        &source->calls,
        "    /* Depth first: each step computes its next line when its turn comes. */\n"
        "    for (int turn = 0, lines[%d] = {0}; turn < %d; turn++) {\n"
        "        const int which = %s[turn], line = lines[which]++;\n        switch (which) {\n",
        stage->steps.count, stage->turns.count,
        data_add(&source->weights, turns, "whose turn it is"));
    for (int number = 0; number < stage->steps.count; number++) {
        text_format(&source->calls, "        case %d:\n", number);
        write_step(source, stage->steps.items[number], "            ");
        text_append(&source->calls, "            break;\n");
    }
    text_append(&source->calls, "        }\n    }\n");
}

static void write_stage(Source *source, const Stage *stage) {
    if (stage->turns.count) {
        write_turns(source, stage);
    } else if (stage->repeats) {
        text_format(&source->calls, "    for (int line = 0; line < %" PRId64 "; line++) {\n",
                    stage->repeats);
        LIST_EACH (step, &stage->steps)
            write_step(source, *step, "        ");
        text_append(&source->calls, "    }\n");
    } else if (stage->steps.items[0]->call) {
        write_kernel_call(source, stage->steps.items[0]);
    } else {
        write_step(source, stage->steps.items[0], "    ");
    }
}

/* Between the caller's buffers and the arena, unless they are the same. */
static void write_copies(Source *source, const Arrays *ports) {
    LIST_EACH (port, ports) {
        const char *name = folder_name(source->folder, *port), *own = address_of(source, *port);
        bool is_input = (*port)->role == ARRAY_INPUT;
        if (source->program->has_external_io || !array_count(*port))
            text_format(&source->calls, "    (void)%s;\n", name);
        else
            text_format(&source->calls,
                        "    if (%s != %s)\n        memmove(%s, %s, %" PRId64 ");\n", name, own,
                        is_input ? own : name, is_input ? name : own, array_bytes(*port));
    }
}

static void write_arena(const Source *source, Text *text) {
    Text members = {.arena = source->arena};
    int64_t size = integer_max(source->program->arena_size, 8);
    for (ElementType element = 0; element < ELEMENT_TYPE_COUNT; element++)
        if (source->arena_types[element])
            text_format(&members, "    %s as_%s[%" PRId64 "];\n", element_c_type(element),
                        element_name(element), size / (int64_t)element_storage(element, 1));
    const char *macro = source->folder->macro_prefix;
    if (members.size)
        text_format(text,
                    "/* Define this to put the arena in a section of your choice. */\n#ifndef "
                    "%s_ARENA_ATTRIBUTES\n#define %s_ARENA_ATTRIBUTES\n#endif\n"
                    "static union {\n%s} arena %s_ARENA_ATTRIBUTES;\n\n",
                    macro, macro, members.data, macro);
}

static const char preamble[] =
    "#include <limits.h>\n#include <math.h>\n#include <string.h>\n\n"
    "#if INT_MAX < 2147483647\n#error \"indices need an int of 32 bits\"\n#endif\n\n"
    "/* The code means the same without these. GCC 12 can miscompile a step that it specialises\n"
    " * for one address in the arena, so it is told not to. */\n"
    "#define PRAGMA(text) _Pragma(#text)\n"
    "#if defined __clang__\n"
    "#define STEP static __attribute__((noinline))\n#define UNROLL(count)\n"
    "#elif defined __GNUC__ && __GNUC__ >= 8\n"
    "#define STEP static __attribute__((noipa))\n"
    "#define UNROLL(count) PRAGMA(GCC unroll count)\n"
    "#else\n#define STEP static\n#define UNROLL(count)\n#endif\n"
    "#if defined __clang__ && defined __SSE2__\n"
    "#pragma clang diagnostic ignored \"-Wpass-failed\"\n"
    "#define VECTORIZE PRAGMA(clang loop vectorize_width(8) interleave_count(1))\n"
    "#else\n#define VECTORIZE\n#endif\n\n";

static const char kernel_types[] =
    "#include <stdint.h>\n\n#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n"
    "/* Operands come in ONNX's order. Their elements are row-major over `dims`, which are in the\n"
    " * layout that the backend description asks for. Inputs are read-only and overlap no output. "
    "*/\n"
    "typedef struct kernel_tensor {\n"
    "    void *data; /* NULL for an operand that is left out */\n"
    "    int type;   /* as ONNX numbers them: 1 float, 2 uint8, 3 int8, 6 int32, 7 int64 */\n"
    "    int rank;\n    int32_t dims[12];\n} kernel_tensor;\n\n"
    "/* Attributes speak of ONNX's own layout. A window's are all given, with padding worked out. "
    "*/\n"
    "typedef struct kernel_integers {\n    int count;\n    const int32_t *items;\n} "
    "kernel_integers;\n";

static void write_accessors(Source *source, Text *text) {
    const Folder *folder = source->folder;
    Arrays ports = source->program->has_external_io ? (Arrays){0} : folder_ports(folder);
    LIST_EACH (port, &ports)
        text_format(text, "\n%s *%s_%s(void) {\n    return %s;\n}\n",
                    element_c_type((*port)->element), folder->prefix, folder_name(folder, *port),
                    arena_address(source, *port));
    if (source->program->states.count)
        text_format(text,
                    "\nvoid %s_reset(%s_state *state) {\n    memset(state, 0, sizeof *state);\n}\n",
                    folder->prefix, folder->prefix);
}

void folder_add_model(Folder *folder) {
    Arena *arena = folder->arena;
    Text empty = {.arena = arena}, accessors = empty;
    Table table = {.arena = arena};
    Source source = {folder,         folder->program,
                     arena,          data_start("weights", arena),
                     {table, empty}, empty,
                     empty,          empty,
                     table,          .declared = table};
    write_copies(&source, &folder->program->inputs);
    LIST_EACH (stage, &folder->program->stages)
        write_stage(&source, stage);
    write_copies(&source, &folder->program->outputs);
    write_accessors(&source, &accessors);

    const char *prefix = folder->prefix;
    const char *kernels = source.kernels.size ? string_format(arena, "%s_kernels.h", prefix) : NULL;
    Text *text = folder_add_file(folder, string_format(arena, "%s.c", prefix),
                                 "The model. It needs nothing but libm.");
    text_format(text, "#include \"%s.h\"\n", prefix);
    if (kernels)
        text_format(text, "#include \"%s\"\n", kernels);
    text_format(text, "\n%s#include \"%s_weights.h\"\n\n", preamble, prefix);
    write_arena(&source, text);
    text_format(text, "%s%s%s {\n%s}\n%s", text_string(&source.helpers.text),
                text_string(&source.functions), folder_signature(folder),
                text_string(&source.calls), text_string(&accessors));

    folder_add_data(folder, string_format(arena, "%s_weights.h", prefix),
                    "The weights, in the order in which the loops read them.", &source.weights);
    folder->sources.constant_bytes = source.weights.bytes;
    if (kernels)
        text_format(folder_add_file(folder, kernels,
                                    "The kernels that the model calls, which are yours to define."),
                    "#ifndef %s_KERNELS_H_INCLUDED\n#define %s_KERNELS_H_INCLUDED\n\n%s%s\n#ifdef "
                    "__cplusplus\n}\n#endif\n\n#endif\n",
                    folder->macro_prefix, folder->macro_prefix, kernel_types, source.kernels.data);
}
