/* The two programs around an exported model: main.c and the self-test. */
#include "export/data.h"
#include "export/folder.h"
#include "export/names.h"
#include "graph/numbers.h"

#include <inttypes.h>
#include <math.h>

static const char *count_macro(const Folder *folder, const Array *port) {
    return string_format(folder->arena, "%s_%s_COUNT", folder->macro_prefix,
                         name_upper(folder_name(folder, port), folder->arena));
}

/* Starts `main` with a variable for each buffer, and returns the statement that runs the model. */
static const char *open_main(const Folder *folder, Text *text) {
    const Program *program = folder->program;
    Text arguments = {.arena = folder->arena};
    text_append(text, "int main(void) {\n");
    if (program->states.count) {
        text_format(text, "    static %s_state state;\n    %s_reset(&state);\n", folder->prefix,
                    folder->prefix);
        text_append(&arguments, "&state");
    }
    Arrays ports = folder_ports(folder);
    LIST_EACH (port, &ports) {
        const char *name = folder_name(folder, *port), *type = element_c_type((*port)->element);
        if (program->has_external_io)
            text_format(text, "    static %s %s[%s];\n", type, name,
                        array_count(*port) ? count_macro(folder, *port) : "1");
        else
            text_format(text, "    %s *%s = %s_%s();\n", type, name, folder->prefix, name);
        text_format(&arguments, "%s%s", arguments.size ? ", " : "", name);
    }
    return string_format(folder->arena, "%s_run(%s);", folder->prefix, text_string(&arguments));
}

void folder_add_main(Folder *folder) {
    const Program *program = folder->program;
    int64_t bytes = arrays_bytes(&program->inputs);
    Text *text = folder_add_file(folder, "main.c",
                                 "Reads the raw inputs in order from stdin and writes the raw "
                                 "outputs to stdout, until\n * stdin ends.");
    text_format(text, "#include \"%s.h\"\n\n#include <stdio.h>\n\n", folder->prefix);
    const char *run = open_main(folder, text);
    text_append(text, "    int next = EOF;\n    do {\n        size_t size = 0;\n");
    LIST_EACH (input, &program->inputs)
        text_format(text, "        size += fread(%s, 1, %" PRId64 ", stdin);\n",
                    folder_name(folder, *input), array_bytes(*input));
    text_format(text,
                "        if (size != %" PRId64 ") {\n"
                "            fprintf(stderr, \"the inputs take %" PRId64
                " bytes, but only %%lu came\\n\", (unsigned long)size);\n"
                "            return 1;\n        }\n        %s\n",
                bytes, bytes, run);
    LIST_EACH (output, &program->outputs)
        text_format(text, "        fwrite(%s, 1, %" PRId64 ", stdout);\n",
                    folder_name(folder, *output), array_bytes(*output));
    text_format(text,
                "        if (fflush(stdout) != 0 || ferror(stdout)) {\n            perror(\"cannot "
                "write the outputs\");\n            return 1;\n        }\n"
                "%s    } while (next != EOF && ungetc(next, stdin) != EOF);\n    return 0;\n}\n",
                bytes ? "        next = getchar();\n" : "");
}

/* How far an output may be from the runtime's, whose sums go in another order. */
static double tolerance_of(const Tensor *expected, bool is_quantized) {
    if (!element_is(expected->element, CLASS_REAL))
        return is_quantized && element_is(expected->element, CLASS_INTEGER) &&
                       element_bits(expected->element) <= 16
                   ? ldexp(1, element_bits(expected->element) - 6)
                   : 0;
    double largest = 0.1;
    for (int64_t i = 0; i < tensor_count(expected); i++)
        largest = isfinite(tensor_real(expected, i)) ? fmax(largest, fabs(tensor_real(expected, i)))
                                                     : largest;
    return largest * (is_quantized ? 3e-2 : 1e-3);
}

static const char comparison[] =
    "static int differs(double actual, double expected, double tolerance) {\n"
    "    return !(actual == expected || fabs(actual - expected) <= tolerance ||\n"
    "             (actual != actual && expected != expected));\n}\n\n";

static void write_verdict(const Samples *samples, Text *text) {
    if (samples->is_quantized)
        text_append(text, "\n    /* The expected values come from floats. Now and then a sum near "
                          "a half rounds the other\n"
                          "     * way in integers, and later layers magnify that, so half of the "
                          "runs must agree. */");
    text_format(text,
                "\n    wrong = failed > %d;\n"
                "    printf(\"%%s: %%d of %d runs differ\\n\", wrong ? \"FAILED\" : \"passed\", "
                "failed);\n    return wrong;\n}\n",
                samples->is_quantized ? samples->call_count / 2 : 0, samples->call_count);
}

void folder_add_test(Folder *folder, const Samples *samples) {
    Arena *arena = folder->arena;
    Data data = data_start("sample", arena);
    Text *text = folder_add_file(
        folder, "test/self_test.c",
        "Checks the compiled model against what Gimbal's runtime computed from the original.");
    text_format(text,
                "#include \"../%s.h\"\n\n#include <math.h>\n#include <stdio.h>\n#include "
                "<string.h>\n\n#include \"samples.h\"\n\n%s",
                folder->prefix, comparison);
    const char *run = open_main(folder, text);
    text_append(text, "    int failed = 0, wrong;\n");
    const Tensor *const *tensor = samples->tensors.items;
    for (int call = 0; call < samples->call_count; call++) {
        text_append(text, "\n    wrong = 0;\n");
        LIST_EACH (input, &folder->program->inputs)
            text_format(text, "    memcpy(%s, %s, %" PRId64 ");\n", folder_name(folder, *input),
                        data_add(&data, *tensor++, (*input)->name), array_bytes(*input));
        text_format(text, "    %s\n", run);
        LIST_EACH (output, &folder->program->outputs) {
            const char *tolerance = real_literal(
                (float)tolerance_of(*tensor, samples->is_quantized), ELEMENT_FLOAT, arena);
            text_format(text,
                        "    for (int i = 0; i < %s; i++)\n        wrong |= "
                        "differs(%s[i], %s[i], %s);\n",
                        count_macro(folder, *output), folder_name(folder, *output),
                        data_add(&data, *tensor++, (*output)->name), tolerance);
        }
        text_append(text, "    failed += wrong;\n");
    }
    write_verdict(samples, text);
    folder_add_data(folder, "test/samples.h",
                    "The inputs of the self-test, and the outputs that it expects.", &data);
}
