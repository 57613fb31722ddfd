#include "schedule/timeline.h"

#include <string.h>

/* The first entry that ends after `time`. Most requests are for the recent end. */
static int first_ending_after(const Timeline *timeline, int64_t time) {
    int place = timeline->count;
    while (place > 0 && timeline->items[place - 1].end > time)
        place--;
    return place;
}

int64_t timeline_find(const Timeline *timeline, int64_t earliest, int64_t duration) {
    for (int place = first_ending_after(timeline, earliest);
         place < timeline->count && timeline->items[place].begin < earliest + duration; place++)
        earliest = timeline->items[place].end;
    return earliest;
}

static void close_gap(Timeline *timeline, int place) {
    Busy *items = timeline->items;
    items[place].end = items[place + 1].end;
    timeline->count--;
    memmove(items + place + 1, items + place + 2,
            sizeof *items * (size_t)(timeline->count - place - 1));
}

void timeline_take(Timeline *timeline, int64_t begin, int64_t end) {
    Busy *items = timeline->items;
    int place = first_ending_after(timeline, begin);
    memmove(items + place + 1, items + place, sizeof *items * (size_t)(timeline->count++ - place));
    items[place] = (Busy){begin, end};
    if (place + 1 < timeline->count && items[place + 1].begin == end)
        close_gap(timeline, place);
    if (place > 0 && items[place - 1].end == begin)
        close_gap(timeline, place - 1);
    if (timeline->count <= TIMELINE_SIZE)
        return;
    int narrowest = 0;
    for (int gap = 1; gap < TIMELINE_SIZE / 2; gap++)
        if (items[gap + 1].begin - items[gap].end <
            items[narrowest + 1].begin - items[narrowest].end)
            narrowest = gap;
    close_gap(timeline, narrowest);
}

void room_open(Room *room, int64_t bits) {
    room->free_bits = bits;
    room->count = 1;
    room->items[0] = (Vacancy){0, bits};
}

int64_t room_find(const Room *room, int64_t bits) {
    int64_t time = 0;
    for (const Vacancy *vacancy = room->items; bits > 0; vacancy++) {
        bits -= vacancy->bits;
        time = vacancy->time;
    }
    return time;
}

static int first_later_than(const Room *room, int64_t time) {
    int place = room->count;
    while (place > 0 && room->items[place - 1].time > time)
        place--;
    return place;
}

static void remove_vacancies(Room *room, int begin, int end) {
    memmove(room->items + begin, room->items + end,
            sizeof *room->items * (size_t)(room->count - end));
    room->count -= end - begin;
}

void room_take(Room *room, int64_t time, int64_t bits) {
    int end = first_later_than(room, time);
    int begin = end;
    room->free_bits -= bits;
    while (begin > 0 && room->items[begin - 1].bits <= bits)
        bits -= room->items[--begin].bits;
    if (bits)
        room->items[begin - 1].bits -= bits;
    remove_vacancies(room, begin, end);
}

void room_give(Room *room, int64_t time, int64_t bits) {
    Vacancy *items = room->items;
    int place = first_later_than(room, time);
    room->free_bits += bits;
    if (place > 0 && items[place - 1].time == time) {
        items[place - 1].bits += bits;
        return;
    }
    memmove(items + place + 1, items + place, sizeof *items * (size_t)(room->count++ - place));
    items[place] = (Vacancy){time, bits};
    if (room->count <= TIMELINE_SIZE)
        return;
    int smallest = 0;
    for (int other = 1; other < TIMELINE_SIZE / 2; other++)
        smallest = items[other].bits < items[smallest].bits ? other : smallest;
    items[smallest + 1].bits += items[smallest].bits;
    remove_vacancies(room, smallest, smallest + 1);
}
