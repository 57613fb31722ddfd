/* Changes NNEF and YAML word by word and line by line. */
#include "fuzz/mutate.h"

#include "formats/nnef/operations.h"
#include "fuzz/parts.h"

#include <ctype.h>
#include <inttypes.h>

typedef struct Editor {
    const char *text;
    Random *random;
    Arena *arena;
} Editor;

typedef struct Span {
    int begin, end;
} Span;

static int is_in_word(int character) {
    return isalnum(character) || character == '_' || character == '.';
}

static int is_in_line(int character) {
    return character && character != '\n';
}

static int is_in_item(int character) {
    return !strchr(",[](){};\n", character);
}

static int is_opening(int character) {
    return character == '[' || character == '{';
}

/* A run of characters that `belong`, which begins with one that `starts`; or an empty span. */
static Span pick_span(const Editor *editor, int (*starts)(int), int (*belongs)(int)) {
    const unsigned char *text = (const unsigned char *)editor->text;
    Span picked = {0};
    int seen = 0;
    for (int begin = 0, end = 0; text[begin]; begin = end > begin ? end : begin + 1) {
        for (end = begin; belongs(text[end]);)
            end++;
        if (end > begin && starts(text[begin]) && mutate_pick(editor->random, ++seen) == 0)
            picked = (Span){begin, end};
    }
    return picked;
}

/* From an opening bracket to the one that closes it. */
static Span pick_list(const Editor *editor) {
    Span span = pick_span(editor, is_opening, is_opening);
    span.end = span.begin;
    for (int depth = 0; editor->text[span.end] && (depth || span.end == span.begin); span.end++)
        depth += is_opening(editor->text[span.end]) - !!strchr("]}", editor->text[span.end]);
    return span;
}

static const char *spell(const Editor *editor, Span span) {
    return string_from_bytes(editor->arena, editor->text + span.begin, span.end - span.begin);
}

static const char *splice(const Editor *editor, Span span, const char *text) {
    return string_format(editor->arena, "%.*s%s%s", span.begin, editor->text, text,
                         editor->text + span.end);
}

static const char *draw_integer(const Editor *editor) {
    return string_format(editor->arena, "%" PRId64, mutate_integer(editor->random));
}

static const char *draw_word(const Editor *editor) {
    return spell(editor, pick_span(editor, isalpha, is_in_word));
}

static const char *draw_value(const Editor *editor) {
    static const char *const odd[] = {"[]", "{}",    "true", "false", "''",
                                      "~",  "1e300", "[[]]", "all"};
    Text list = {.arena = editor->arena};
    switch (mutate_pick(editor->random, 8)) {
    case 0:
        return odd[mutate_pick(editor->random, COUNT_OF(odd))];
    case 1:
        return string_format(editor->arena, "%#g", mutate_real(editor->random));
    case 2:
        return spell(editor, pick_list(editor));
    case 3:
        for (int count = mutate_pick(editor->random, 5); count >= 0; count--)
            text_format(&list, "%s%s", list.size ? ", " : "", draw_integer(editor));
        return string_format(editor->arena, "[%s]", list.data);
    case 4:
        return draw_word(editor);
    default:
        return draw_integer(editor);
    }
}

static const char *edit(const Editor *editor) {
    Span line = pick_span(editor, is_in_line, is_in_line);
    Span item = pick_span(editor, is_in_item, is_in_item);
    switch (mutate_pick(editor->random, 12)) {
    case 0:
        return splice(editor, line, "");
    case 1:
        return splice(editor, (Span){line.end, line.end},
                      string_format(editor->arena, "\n%s",
                                    spell(editor, pick_span(editor, is_in_line, is_in_line))));
    case 2:
        item.end += editor->text[item.end] == ',';
        return splice(editor, item, "");
    case 3:
        return splice(editor, (Span){item.begin, item.begin},
                      string_format(editor->arena, "%s,", spell(editor, item)));
    case 4:
        return splice(editor, pick_list(editor), draw_value(editor));
    case 5:
        return splice(editor, pick_span(editor, isalpha, is_in_word), draw_word(editor));
    case 6:
        return splice(editor, pick_span(editor, is_in_word, is_in_word), draw_value(editor));
    default:
        return splice(editor, pick_span(editor, isdigit, is_in_word), draw_integer(editor));
    }
}

static const Operation *draw_operation(Random *random) {
    const Operation *picked = operations_plain;
    int seen = 0;
    for (const Operation *const *table = operation_tables; *table; table++)
        for (const Operation *row = *table; row->name; row++)
            picked = mutate_pick(random, ++seen) ? picked : row;
    return picked;
}

static const char *draw_argument(const Editor *editor, const char *parameter, const char *tensor) {
    static const char tensors[] = "x|y|input|filter|value|indices|updates|index|A|B|q|k|v|grid";
    if (mutate_pick(editor->random, 8) == 0)
        return tensor;
    if (string_position_among(parameter, tensors) >= 0)
        return mutate_pick(editor->random, 6) ? tensor : draw_value(editor);
    return strstr(parameter, "type") ? "'f32'" : draw_value(editor);
}

/* The tensor that some statement assigns goes through one more operation. */
static const char *add_call(const Editor *editor) {
    Span line = pick_span(editor, is_in_line, is_in_line);
    const char *tensor = spell(editor, line);
    tensor = string_from_bytes(editor->arena, tensor, strcspn(tensor, "=("));
    const Operation *operation = draw_operation(editor->random);
    Parameters parameters = operation_parameters(operation, editor->arena, &(Error){0});
    Text call = {.arena = editor->arena};
    text_format(&call, "\n%s= %s(", tensor, operation->name);
    LIST_EACH (parameter, &parameters)
        if (!parameter->fallback || mutate_pick(editor->random, 4) == 0)
            text_format(&call, "%s%s = %s", parameter > parameters.items ? ", " : "",
                        parameter->name, draw_argument(editor, parameter->name, tensor));
    text_append(&call, ");");
    return splice(editor, (Span){line.end, line.end}, call.data);
}

static Editor editor_of(const Part *part, Random *random, Arena *arena) {
    return (Editor){string_from_bytes(arena, part->contents.data, part->contents.size), random,
                    arena};
}

Bytes mutate_nnef(Bytes contents, Random *random, Arena *arena) {
    enum { HEADER_WORDS = 14 };
    Parts parts = parts_split(contents, arena);
    Part *part = &parts.items[mutate_pick(random, 3) ? 0 : mutate_pick(random, parts.count)];
    if (memchr(part->contents.data, 0, part->contents.size)) {
        int32_t word = (int32_t)mutate_integer(random);
        size_t place = sizeof word * (size_t)mutate_pick(random, HEADER_WORDS);
        if (place + sizeof word <= part->contents.size)
            memcpy((uint8_t *)part->contents.data + place, &word, sizeof word);
    } else {
        Editor editor = editor_of(part, random, arena);
        part->contents = bytes_of_string((mutate_pick(random, 4) ? edit : add_call)(&editor));
    }
    return parts_join(&parts, arena);
}

Bytes mutate_descriptions(Bytes contents, Random *random, Arena *arena) {
    Parts parts = parts_split(contents, arena);
    Part *part = &parts.items[parts.count > 1 ? 1 + mutate_pick(random, parts.count - 1) : 0];
    Editor editor = editor_of(part, random, arena);
    part->contents = string_equal(part->name, "model")
                         ? mutate_onnx_text(part->contents, random, arena)
                         : bytes_of_string(edit(&editor));
    return parts_join(&parts, arena);
}
