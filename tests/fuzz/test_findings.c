/* Replays tests/fuzz/findings/TARGET/ through each target. A file that has a line with
 * "# refused: CAUSE" must be refused for that cause, and one with "# accepted" must not be. */
#include "support/models.h"

#include "base/file.h"
#include "base/text.h"
#include "fuzz/targets.h"

#include <glob.h>
#include <string.h>

static void replay(const FuzzTarget *target, const char *path, Arena *arena) {
    static const char refused[] = "# refused: ";
    Bytes file = {0};
    Error error = {0};
    testing_check(file_map(path, &file, arena, &error), &error);
    print_message("%s\n", path);
    /* A copy, so that a sanitizer sees a read past its end. */
    Bytes contents = {arena_copy(arena, file.data, file.size, 1), file.size};
    bool accepted = fuzz_target_try(target, contents, &error);
    char *text = string_format(arena, "%.*s", (int)file.size, (const char *)file.data);
    char *cause = strstr(text, refused);
    if (cause) {
        cause[strcspn(cause, "\r\n")] = '\0';
        testing_contains(error.message, cause + strlen(refused));
    } else if (strstr(text, "# accepted")) {
        testing_check(accepted, &error);
    }
}

static void findings_stay_fixed(void **state) {
    size_t count = 0;
    for (int row = 0; fuzz_target_at(row); row++) {
        const FuzzTarget *target = fuzz_target_at(row);
        glob_t found = {0};
        glob(string_format(*state, "tests/fuzz/findings/%s/*", target->name), 0, NULL, &found);
        for (size_t i = 0; i < found.gl_pathc; i++)
            replay(target, found.gl_pathv[i], *state);
        count += found.gl_pathc;
        globfree(&found);
    }
    assert_true(count > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {ARENA_TEST(findings_stay_fixed)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
