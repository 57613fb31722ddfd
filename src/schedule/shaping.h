/* The ways of cutting and placing one layer that the seeds and the search's moves share. */
#pragma once

#include "schedule/problem.h"

/* Allowed cores whose arrays are of one size. */
typedef struct Team {
    int count;
    int sites[MAX_SPLITS];
} Team;

/* The team of the layer's allowed core number `member`. */
Team team_of(const Problem *problem, int layer, int member);

/* Splits the layer `count` ways along one axis and no other, over the team from `first` on. */
void shaping_split(LayerPlan *plan, int axis, int count, const Team *team, int first);

/* The axis of the feed's layer along which an axis of its source goes on, or -1. */
int shaping_carried_axis(const Feed *feed, int axis);

/* The cuts and cores of the feed's source, carried over to its layer. */
LayerPlan shaping_follow(const Feed *feed, const LayerPlan *source);

/* Adds steps, along the axes where they help most, until a tile's operands take no more than this
 * share of its core's stores. */
void shaping_fit_steps(const Problem *problem, int layer, LayerPlan *plan, double share);

/* Whether each element of the layer needs little more than the same element of its inputs. */
bool shaping_is_light(const Layer *layer);

/* The most tiles that the search makes of one layer. */
enum { MAX_SEARCHED_TILES = 512 };
