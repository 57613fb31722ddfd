/* Channels and rooms against a record of every cycle. */
#include "support/testing.h"

#include "base/integer.h"
#include "base/random.h"
#include "schedule/timeline.h"

#include <stdbool.h>

enum { CYCLES = 4000, CAPACITY = 100 };

/* Until its history fills, a timeline finds the very first gap; after that, still a free one. */
static void a_channel_is_never_given_twice(void **state) {
    (void)state;
    Random random = {1};
    Timeline timeline = {0};
    bool is_busy[CYCLES] = {0};
    for (int request = 0; request < 300; request++) {
        int64_t earliest = random_between(&random, 0, CYCLES / 2);
        int64_t duration = random_between(&random, 1, 6);
        int64_t first = earliest;
        for (int64_t cycle = first; cycle < first + duration; cycle++)
            first = is_busy[cycle] ? cycle + 1 : first;
        int64_t begin = timeline_find(&timeline, earliest, duration);
        assert_true(request <= TIMELINE_SIZE ? begin == first : begin >= first);
        timeline_take(&timeline, begin, begin + duration);
        for (int64_t cycle = begin; cycle < begin + duration; cycle++) {
            assert_false(is_busy[cycle]);
            is_busy[cycle] = true;
        }
    }
}

static void a_room_is_free_for_good_from_when_it_says(void **state) {
    (void)state;
    Random random = {2};
    Room room;
    room_open(&room, CAPACITY);
    int64_t held[CYCLES] = {0};
    for (int request = 0; request < 300; request++) {
        int64_t bits = random_between(&random, 1, request % 50 ? 3 : CAPACITY);
        int64_t first = CYCLES;
        while (first > 0 && held[first - 1] + bits <= CAPACITY)
            first--;
        int64_t found = room_find(&room, bits);
        assert_true(request < TIMELINE_SIZE ? found == first : found >= first);
        int64_t begin = found + random_between(&random, 0, 30);
        int64_t end = begin + random_between(&random, 1, 60);
        room_take(&room, begin, bits);
        room_give(&room, end, bits);
        for (int64_t cycle = begin; cycle < integer_min(end, CYCLES); cycle++)
            assert_true((held[cycle] += bits) <= CAPACITY);
    }
    assert_int_equal(room.free_bits, CAPACITY);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_channel_is_never_given_twice),
                                       cmocka_unit_test(a_room_is_free_for_good_from_when_it_says)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
