#include "support/models.h"

#include "evaluate/interpreter.h"

#include <string.h>

/* The interpreter frees an input after its last reader, unless that is OPERATOR_SHARES. */
static void the_pieces_of_a_split_own_their_strings(void **state) {
    Model *model =
        testing_model(*state, "g (string[1] x) => (seq(string[1]) y) { y = SplitToSequence(x) }");
    char word[] = "word";
    Bytes bytes = {(const uint8_t *)word, strlen(word)};
    const Tensor *x = tensor_wrap(*state, ELEMENT_STRING, INTEGERS(1), &bytes), *y = NULL;
    Error error = {0};
    testing_check(interpret_graph(&(Interpreter){0}, model->graph, &x, &y, *state, &error), &error);
    memset(word, 0, sizeof word);
    assert_memory_equal(((const Bytes *)tensor_items(y)[0]->data)->data, "word", bytes.size);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(the_pieces_of_a_split_own_their_strings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
