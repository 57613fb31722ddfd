#include "schedule/front.h"

#include <string.h>

static bool covers(Score a, Score b) {
    return a.cycles <= b.cycles && a.energy <= b.energy;
}

bool front_covers(const Front *front, Score score) {
    for (int place = 0; place < front->count; place++)
        if (covers(front->points[place].score, score))
            return true;
    return false;
}

static void remove_point(Front *front, int place) {
    Point removed = front->points[place];
    memmove(front->points + place, front->points + place + 1,
            sizeof removed * (size_t)(--front->count - place));
    front->points[front->count] = removed;
}

/* The area that only this inner point covers. */
static double own_area(const Point *point) {
    return (point[1].score.cycles - point->score.cycles) *
           (point[-1].score.energy - point->score.energy);
}

void front_offer(Front *front, Score score, const LayerPlan *plan) {
    if (front_covers(front, score))
        return;
    for (int place = front->count - 1; place >= 0; place--)
        if (covers(score, front->points[place].score))
            remove_point(front, place);
    Point added = {score, front->points[front->count].plan};
    if (!added.plan)
        added.plan = ARENA_ARRAY(front->arena, LayerPlan, front->layer_count);
    memcpy(added.plan, plan, sizeof *plan * (size_t)front->layer_count);
    int place = front->count++;
    for (; place > 0 && front->points[place - 1].score.cycles > score.cycles; place--)
        front->points[place] = front->points[place - 1];
    front->points[place] = added;
    if (front->count <= FRONT_SIZE)
        return;
    const Point *best = front_best(front);
    const Point *least = front->points + (best == front->points + 1 ? 2 : 1);
    for (const Point *point = least; point < front->points + FRONT_SIZE; point++)
        least = point != best && own_area(point) < own_area(least) ? point : least;
    remove_point(front, (int)(least - front->points));
}

const Point *front_best(const Front *front) {
    const Point *best = front->points;
    for (const Point *point = best; point < front->points + front->count; point++)
        best = score_better(point->score, best->score, front->objective) ? point : best;
    return best;
}
