/* When a channel is free, and when a store has room. Both keep a bounded history and err towards
 * being taken, so that a simulation's time stays linear in its events. */
#pragma once

#include <stdint.h>

enum { TIMELINE_SIZE = 48 };

typedef struct Busy {
    int64_t begin, end;
} Busy;

/* In order, and apart from each other. */
typedef struct Timeline {
    int count;
    Busy items[TIMELINE_SIZE + 1];
} Timeline;

/* The first time, from `earliest` on, at which it is free for `duration`. */
int64_t timeline_find(const Timeline *timeline, int64_t earliest, int64_t duration);
void timeline_take(Timeline *timeline, int64_t begin, int64_t end);

/* Room that is free from `time` on, for good. */
typedef struct Vacancy {
    int64_t time, bits;
} Vacancy;

/* In order of time. */
typedef struct Room {
    int64_t free_bits; /* of all vacancies */
    int count;
    Vacancy items[TIMELINE_SIZE + 1];
} Room;

void room_open(Room *room, int64_t bits);

/* The first time from which `bits`, at most `free_bits`, are free. */
int64_t room_find(const Room *room, int64_t bits);

/* Takes, of what is free by `time`, what became so last; that leaves the most for fetching early.
 */
void room_take(Room *room, int64_t time, int64_t bits);
void room_give(Room *room, int64_t time, int64_t bits);
