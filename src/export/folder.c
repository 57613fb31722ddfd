/* The folder as a whole, its header and its Makefile. */
#include "export/folder.h"

#include "base/file.h"
#include "export/names.h"
#include "graph/streaming.h"

#include <inttypes.h>

Text *folder_add_file(Folder *folder, const char *name, const char *purpose) {
    SourceFile file = {name, .text = {.arena = folder->arena}};
    bool is_c = !string_equal(name, "Makefile");
    const char *source =
        name_in_comment(path_name(folder->model->source, folder->arena), folder->arena);
    text_format(&file.text, "%s " EXPORT_MARK " from %s; the next export replaces it.\n%s %s%s\n",
                is_c ? "/*" : "#", source, is_c ? " *" : "#", purpose, is_c ? " */" : "");
    LIST_PUSH(folder->arena, &folder->sources.files, file);
    return &folder->sources.files.items[folder->sources.files.count - 1].text;
}

void folder_add_data(Folder *folder, const char *name, const char *purpose, const Data *data) {
    folder_add_file(folder, name, purpose);
    folder->sources.files.items[folder->sources.files.count - 1].data = data->text;
}

static void name_ports(Folder *folder, const Arrays *ports, const char *kind) {
    Table taken = {.arena = folder->arena};
    LIST_EACH (port, ports)
        *table_pointer_slot(&folder->names, *port) =
            string_format(folder->arena, "%s_%s", kind, name_unique((*port)->name, &taken));
}

Arrays folder_ports(const Folder *folder) {
    Arrays ports = {0};
    LIST_EACH (input, &folder->program->inputs)
        LIST_PUSH(folder->arena, &ports, *input);
    LIST_EACH (output, &folder->program->outputs)
        LIST_PUSH(folder->arena, &ports, *output);
    return ports;
}

const char *folder_signature(const Folder *folder) {
    Text text = {.arena = folder->arena};
    if (folder->program->states.count)
        text_format(&text, "%s_state *state", folder->prefix);
    Arrays ports = folder_ports(folder);
    LIST_EACH (port, &ports)
        text_format(&text, "%s%s%s *%s",
                    !text.size        ? ""
                    : ports.count > 2 ? ",\n    "
                                      : ", ",
                    (*port)->role == ARRAY_INPUT ? "const " : "", element_c_type((*port)->element),
                    folder_name(folder, *port));
    return string_format(folder->arena, "void %s_run(%s)", folder->prefix,
                         text.size ? text.data : "void");
}

static const char *describe(const Folder *folder, const Array *array) {
    return string_format(folder->arena, "%s: %s%s", name_in_comment(array->name, folder->arena),
                         element_name(array->element), shape_text(&array->shape, folder->arena));
}

static void write_port(const Folder *folder, const Array *port, Text *text) {
    const char *macro = string_format(folder->arena, "%s_%s", folder->macro_prefix,
                                      name_upper(folder_name(folder, port), folder->arena));
    text_format(text, "\n/* %s */\n#define %s_COUNT %" PRId64 "\n", describe(folder, port), macro,
                array_count(port));
    const Streaming *streaming = folder->model->streaming;
    if (!streaming)
        return;
    if (port->role == ARRAY_INPUT && streaming->overrun &&
        string_equal(streaming->overrun, port->name))
        text_append(text, "/* 0, until the signal ends; then how many frames so far have only "
                          "filled pulses up. */\n");
    LIST_EACH (pace, &streaming->outputs)
        if (port->role == ARRAY_OUTPUT && string_equal(pace->name, port->name))
            text_format(text,
                        "#define %s_DELAY %" PRId64
                        " /* frames along axis %d before the first real one */\n",
                        macro, pace->delay, pace->axis);
}

static void write_state(const Folder *folder, Text *text) {
    text_format(text,
                "\n/* What one call leaves for the next. Each signal needs its own. */\ntypedef "
                "struct %s_state {\n",
                folder->prefix);
    LIST_EACH (state, &folder->program->states)
        text_format(text, "    %s %s[%" PRId64 "]; /* %s */\n", element_c_type((*state)->element),
                    folder_name(folder, *state), integer_max(array_count(*state), 1),
                    describe(folder, *state));
    text_format(text,
                "} %s_state;\n\n/* Starts a signal. A zeroed state is the same. */\nvoid "
                "%s_reset(%s_state *state);\n",
                folder->prefix, folder->prefix, folder->prefix);
}

static void add_header(Folder *folder) {
    const Program *program = folder->program;
    const char *macro = folder->macro_prefix;
    Text *text = folder_add_file(folder, string_format(folder->arena, "%s.h", folder->prefix),
                                 "The model's interface. Tensors are row-major.");
    text_format(text,
                "#ifndef %s_H_INCLUDED\n#define %s_H_INCLUDED\n\n#include <stdint.h>\n\n#ifdef "
                "__cplusplus\nextern \"C\" {\n#endif\n\n"
                "#define %s_ARENA_BYTES %" PRId64 "\n",
                macro, macro, macro, program->arena_size);
    Arrays ports = folder_ports(folder);
    LIST_EACH (port, &ports)
        write_port(folder, *port, text);
    if (program->states.count)
        write_state(folder, text);
    text_format(text,
                "\n/* Runs the model once. It works in one static arena, so calls must not "
                "overlap%s. */\n%s;\n",
                program->has_external_io ? ",\n * and nor must the buffers" : "",
                folder_signature(folder));
    if (!program->has_external_io)
        text_append(
            text,
            "\n/* Each tensor's own place in the arena. Passing these saves a buffer and a copy, "
            "but a run\n"
            " * overwrites the inputs there, and writing an input overwrites the outputs. */\n");
    LIST_EACH (port, &ports)
        if (!program->has_external_io)
            text_format(text, "%s *%s_%s(void);\n", element_c_type((*port)->element),
                        folder->prefix, folder_name(folder, *port));
    text_append(text, "\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n");
}

static void add_makefile(Folder *folder) {
    const char *name = folder->prefix;
    bool calls = folder->sources.call_count;
    Text *text = folder_add_file(folder, "Makefile",
                                 "`make` builds the program, `make test` runs the self-test, and "
                                 "`make library` an archive.");
    text_format(text, "CFLAGS ?= -O2\nLDLIBS += -lm\n%s\n",
                calls ? "# The sources, objects or archives that define the kernels.\nKERNELS ?=\n"
                      : "");
    const char *kernels = calls ? " $(KERNELS)" : "",
               *link = "\t$(CC) -std=c99 -I. $(CFLAGS) $(LDFLAGS)";
    text_format(text, "%s: main.c %s.o%s\n%s -o $@ $^ $(LDLIBS)\n\n", name, name, kernels, link);
    text_format(text, "%s.o: %s.c %s.h %s_weights.h\n\t$(CC) -std=c99 $(CFLAGS) -c -o $@ %s.c\n\n",
                name, name, name, name, name);
    text_format(text, "library: lib%s.a\nlib%s.a: %s.o\n\t$(AR) rcs $@ $^\n\n", name, name, name);
    text_format(text,
                "test: test/self_test\n\t$(RUN) test/self_test\ntest/self_test: test/self_test.c "
                "test/samples.h %s.o%s\n"
                "%s -o $@ test/self_test.c %s.o%s $(LDLIBS)\n\n",
                name, kernels, link, name, kernels);
    text_format(text,
                "clean:\n\t$(RM) %s %s.o lib%s.a test/self_test\n\n.PHONY: library test clean\n",
                name, name, name);
}

Sources export_sources(Program *program, const Model *model, const Samples *samples,
                       const ExportOptions *options) {
    Arena *arena = program->pool.arena;
    Folder folder = {program,
                     model,
                     options,
                     arena,
                     options->prefix,
                     name_upper(options->prefix, arena),
                     .names = {.arena = arena}};
    name_ports(&folder, &program->inputs, "input");
    name_ports(&folder, &program->outputs, "output");
    name_ports(&folder, &program->states, "last");
    add_header(&folder);
    folder_add_model(&folder);
    folder_add_main(&folder);
    folder_add_test(&folder, samples);
    add_makefile(&folder);
    return folder.sources;
}
