#include "support/testing.h"

#include "base/text.h"
#include "formats/yaml/document.h"

#include <string.h>

static const Yaml *parse(Arena *arena, const char *text, Error *error) {
    return yaml_parse((Bytes){(const uint8_t *)text, strlen(text)}, "a.yaml", YAML_REPEATS_FAIL,
                      arena, error);
}

static void assert_refused(Arena *arena, const char *text, const char *message) {
    Error error = {0};
    assert_null(parse(arena, text, &error));
    if (!strstr(error.message, message))
        fail_msg("\"%s\" lacks \"%s\"", error.message, message);
}

static void reads_typed_values(void **state) {
    Error error = {0};
    const Yaml *root = parse(*state,
                             "\xEF\xBB\xBF"
                             "base: &b {size: 16_777_216, cost: 1e-2}\r\n"
                             "copy: {<<: *b, cost: 3, wide: True}\r\npair: K, 32\r\nnone:\r\n",
                             &error);
    const Yaml *copy = yaml_require(root, "copy", &error);
    assert_int_equal(yaml_integer(yaml_find(copy, "size"), 0, INT32_MAX, 0, &error), 1 << 24);
    assert_true(yaml_real(yaml_find(copy, "cost"), 0, 9, 0, &error) == 3);
    assert_true(yaml_bool(yaml_find(copy, "wide"), false, &error));
    assert_string_equal(yaml_split(yaml_find(root, "pair"), *state)->items.items[1].text, "32");
    assert_null(yaml_find(root, "none"));
    assert_false(error.failed);
}

static void errors_name_the_line(void **state) {
    Error error = {0};
    const Yaml *root = parse(*state, "name: x\nsize: big\n", &error);
    assert_int_equal(yaml_integer(yaml_find(root, "size"), 1, 9, 5, &error), 5);
    assert_string_equal(error.message, "a.yaml:2: size: \"big\" is not a whole number from 1 to 9");
    error = (Error){0};
    assert_false(yaml_expect_keys(root, "name|sizes", &error));
    assert_string_equal(error.message,
                        "a.yaml:2: unknown key \"size\"; the keys here are name|sizes");
    assert_refused(*state, "a: 1\nb: 2\na: 3\n", "a.yaml:3: a: this key is also on line 1");
    assert_refused(*state, "a:\n\t- 1\n", "a.yaml:2: ");
    assert_refused(*state, "a:\n\t- 1\n", "line 2 has a tab");
    assert_refused(*state, "a:\xC2\xA0x\nb: 2\n", "line 1 has a no-break space");
    assert_refused(*state, "```yaml\na: 1\n```\n", "line 1 has a Markdown fence");
    assert_refused(*state, "a: 1\n---\nb: 2\n", "a.yaml:3: a second document");
    assert_refused(*state, "a: &a [*a]\n", "no anchor &a");
}

static void nesting_and_aliases_are_bounded(void **state) {
    Text deep = {.arena = *state};
    Text wide = {.arena = *state};
    Text chained = {.arena = *state};
    text_append(&wide, "- &0 [x]\n");
    text_append(&chained, "- &0 [x]\n");
    for (int level = 0; level < 40; level++) {
        text_append(&deep, "[");
        text_format(&wide, "- &%d [*%d, *%d]\n", level + 1, level, level);
        text_format(&chained, "- &%d [*%d]\n", level + 1, level);
    }
    Text long_text = {.arena = *state};
    text_format(&long_text, "- &a %0100000d\n", 0);
    for (int copy = 0; copy < 1000; copy++)
        text_append(&long_text, "- *a\n");
    assert_refused(*state, long_text.data, "aliases repeat");
    assert_refused(*state, deep.data, "nested more than");
    assert_refused(*state, wide.data, "aliases repeat");
    assert_refused(*state, chained.data, "nested more than");
}

int main(void) {
    const struct CMUnitTest tests[] = {ARENA_TEST(reads_typed_values),
                                       ARENA_TEST(errors_name_the_line),
                                       ARENA_TEST(nesting_and_aliases_are_bounded)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
