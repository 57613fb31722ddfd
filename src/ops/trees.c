/* Tree ensembles: TreeEnsemble, and the regressor and classifier that came before it. */
#include "ops/trees.h"

#include "base/text.h"
#include "ops/evaluation_parts.h"
#include "ops/scores.h"

/* In the order that TreeEnsemble numbers them. */
typedef enum Test { AT_MOST, BELOW, AT_LEAST, ABOVE, EQUALS, DIFFERS, IS_MEMBER, LEAF } Test;
typedef enum Aggregate { AVERAGE, SUM, MINIMUM, MAXIMUM } Aggregate;

typedef struct Vote {
    int64_t target;
    double weight;
    const struct Vote *next;
} Vote;

/* How a feature compares with a threshold, as a bit for each outcome. */
enum { UNORDERED = 1, GREATER = 2, LESS = 4, EQUAL = 8 };

typedef struct TreeNode {
    double threshold;
    int32_t children[2]; /* offsets, for a test that fails and one that holds; 0 if there is none */
    int32_t feature;
    uint8_t test, outcomes; /* for which it holds */
    union {
        const double *members; /* ends with NaN */
        const Vote *votes;     /* of a leaf */
    };
} TreeNode;

typedef struct Forest {
    Arena *arena;
    TreeNode *nodes;
    int64_t node_count, targets, features;
    LIST(const TreeNode *) roots;
    Aggregate aggregate;
    bool votes_for_one_target, has_negative_votes;
    int64_t last_target; /* of a vote, or -1 */
} Forest;

/* Reads lists that must all have one length; the first failure sticks. */
typedef struct Columns {
    Evaluation *evaluation;
    const Node *node;
    int64_t count;
} Columns;

static const Tensor *column(const Columns *columns, const char *name) {
    Arena *arena = columns->evaluation->scratch;
    const Tensor *tensor = attribute_tensor_among(
        columns->node, NAMES(name, string_format(arena, "%s_as_tensor", name)), arena);
    if (tensor_count(tensor) == columns->count && element_is(tensor->element, CLASS_NUMBER))
        return tensor;
    if (tensor_count(tensor) || !string_equal(name, "nodes_missing_value_tracks_true"))
        evaluation_fail(columns->evaluation, "%s must have %lld numbers", name,
                        (long long)columns->count);
    return tensor_create(arena, ELEMENT_INT64, &columns->count, 1);
}

static const int64_t *integers(const Columns *columns, const char *name) {
    return tensor_integers(column(columns, name), columns->evaluation->scratch);
}

static const double *reals(const Columns *columns, const char *name) {
    return tensor_reals(column(columns, name), columns->evaluation->scratch);
}

/* The nodes come with their `test`. */
static void read_tests(const Columns *columns, const char *thresholds, Forest *forest) {
    static const uint8_t outcomes[LEAF] = {LESS | EQUAL, LESS,  GREATER | EQUAL,
                                           GREATER,      EQUAL, LESS | GREATER | UNORDERED};
    const int64_t *features = integers(columns, "nodes_featureids");
    const int64_t *missing = integers(columns, "nodes_missing_value_tracks_true");
    const double *values = reals(columns, thresholds);
    for (int64_t i = 0; i < columns->count; i++) {
        TreeNode *node = &forest->nodes[i];
        if (node->test == LEAF)
            continue;
        if (features[i] < 0 || features[i] > INT32_MAX) {
            evaluation_fail(columns->evaluation, "node %lld names no feature", (long long)i);
            return;
        }
        node->feature = (int32_t)features[i];
        forest->features = integer_max(forest->features, features[i] + 1);
        /* Any number compares with a threshold of NaN as NaN does with a number. */
        node->threshold = isnan(values[i]) ? 0 : values[i];
        node->outcomes = isnan(values[i]) && node->test != DIFFERS ? 0 : outcomes[node->test];
        node->outcomes |=
            (isnan(values[i]) && node->test == DIFFERS ? EQUAL : 0) | (missing[i] ? UNORDERED : 0);
    }
}

static void set_child(TreeNode *node, int side, const TreeNode *child) {
    node->children[side] = child ? (int32_t)(child - node) : 0;
}

static bool add_vote(Evaluation *evaluation, Forest *forest, TreeNode *leaf, int64_t target,
                     double weight) {
    if (!leaf || target < 0 || target >= forest->targets)
        return evaluation_fail(evaluation, "a weight names a node or target that does not exist");
    forest->votes_for_one_target &= forest->last_target < 0 || forest->last_target == target;
    forest->has_negative_votes |= !(weight >= 0);
    forest->last_target = target;
    if (leaf->test == LEAF)
        leaf->votes = ARENA_COPY(forest->arena, Vote, (&(Vote){target, weight, leaf->votes}), 1);
    return true;
}

static TreeNode *find_node(const Table *table, int64_t tree, int64_t id) {
    return table_get(table, (int64_t[]){tree, id}, 2 * sizeof(int64_t));
}

/* The older operators name a node by its tree and its number there. A tree starts at its root. */
static bool read_named(Evaluation *evaluation, const Node *node, const char *prefix,
                       Forest *forest) {
    static const char *const names[] = {"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE",   "BRANCH_GT",
                                        "BRANCH_EQ",  "BRANCH_NEQ", [LEAF] = "LEAF"};
    Arena *arena = evaluation->scratch;
    Attribute modes = node_value(node, "nodes_modes");
    Columns columns = {evaluation, node, forest->node_count = modes.count};
    TreeNode *nodes = forest->nodes = ARENA_ARRAY(forest->arena, TreeNode, modes.count);
    const int64_t *trees = integers(&columns, "nodes_treeids"),
                  *ids = integers(&columns, "nodes_nodeids");
    const int64_t *children[] = {integers(&columns, "nodes_falsenodeids"),
                                 integers(&columns, "nodes_truenodeids")};
    Table table = {.arena = arena};
    for (int i = 0; i < modes.count; i++) {
        *table_slot(&table, (int64_t[]){trees[i], ids[i]}, 2 * sizeof(int64_t)) = &nodes[i];
        void **root = table_slot(&table, &trees[i], sizeof *trees);
        if (!*root)
            LIST_PUSH(forest->arena, &forest->roots, *root = &nodes[i]);
        while (!names[nodes[i].test] ||
               !string_equal((const char *)modes.strings[i].data, names[nodes[i].test]))
            if (++nodes[i].test > LEAF)
                return evaluation_fail(evaluation, "node %d has an unknown mode", i);
    }
    read_tests(&columns, "nodes_values", forest);
    for (int i = 0; i < modes.count; i++)
        for (int side = 0; side < 2 && nodes[i].test != LEAF; side++)
            set_child(&nodes[i], side, find_node(&table, trees[i], children[side][i]));
    const char *targets_name = string_format(arena, "%s_ids", prefix);
    columns.count = node_value(node, targets_name).count;
    const int64_t *targets = integers(&columns, targets_name);
    trees = integers(&columns, string_format(arena, "%s_treeids", prefix));
    ids = integers(&columns, string_format(arena, "%s_nodeids", prefix));
    const double *weights = reals(&columns, string_format(arena, "%s_weights", prefix));
    for (int64_t i = 0; i < columns.count; i++)
        if (!add_vote(evaluation, forest, find_node(&table, trees[i], ids[i]), targets[i],
                      weights[i]))
            return false;
    return !evaluation->error->failed;
}

/* Each membership test takes the next run of values, up to a NaN. */
static bool read_members(Evaluation *evaluation, const Node *node, Forest *forest) {
    const Tensor *given =
        attribute_tensor_among(node, NAMES("membership_values"), evaluation->scratch);
    int64_t count = element_is(given->element, CLASS_REAL) ? tensor_count(given) : 0, next = 0;
    const double *members = count ? tensor_reals(given, forest->arena) : NULL;
    for (int64_t i = 0; i < forest->node_count; i++) {
        if (forest->nodes[i].test != IS_MEMBER)
            continue;
        int64_t first = next;
        while (next < count && !isnan(members[next]))
            next++;
        if (next++ >= count)
            return evaluation_fail(evaluation, "membership_values has too few sets");
        forest->nodes[i].members = members + first;
    }
    return true;
}

/* TreeEnsemble numbers its tests and its leaves apart; here the leaves follow the tests. */
static bool read_numbered(Evaluation *evaluation, const Node *node, Forest *forest) {
    Columns tests = {evaluation, node, node_value(node, "nodes_featureids").count};
    Columns leaves = {evaluation, node, node_value(node, "leaf_targetids").count};
    forest->node_count = tests.count + leaves.count;
    TreeNode *nodes = forest->nodes = ARENA_ARRAY(forest->arena, TreeNode, forest->node_count);
    const int64_t *modes = integers(&tests, "nodes_modes");
    const int64_t *children[] = {integers(&tests, "nodes_falsenodeids"),
                                 integers(&tests, "nodes_truenodeids")};
    const int64_t *is_leaf[] = {integers(&tests, "nodes_falseleafs"),
                                integers(&tests, "nodes_trueleafs")};
    for (int64_t i = 0; i < tests.count; i++) {
        if (modes[i] < 0 || modes[i] >= LEAF)
            return evaluation_fail(evaluation, "node %lld has an unknown mode", (long long)i);
        nodes[i].test = modes[i];
        for (int side = 0; side < 2; side++)
            if (children[side][i] >= 0 &&
                children[side][i] < (is_leaf[side][i] ? leaves : tests).count)
                set_child(&nodes[i], side,
                          nodes + children[side][i] + (is_leaf[side][i] ? tests.count : 0));
    }
    read_tests(&tests, "nodes_splits", forest);
    const int64_t *targets = integers(&leaves, "leaf_targetids");
    const double *weights = reals(&leaves, "leaf_weights");
    for (int64_t i = 0; i < leaves.count; i++) {
        nodes[tests.count + i].test = LEAF;
        add_vote(evaluation, forest, &nodes[tests.count + i], targets[i], weights[i]);
    }
    Attribute roots = node_value(node, "tree_roots");
    for (int i = 0; i < roots.count; i++) {
        if (roots.integers[i] < 0 || roots.integers[i] >= tests.count)
            return evaluation_fail(evaluation, "the root of tree %d does not exist", i);
        LIST_PUSH(forest->arena, &forest->roots, nodes + roots.integers[i]);
    }
    return !evaluation->error->failed && read_members(evaluation, node, forest);
}

static Aggregate read_aggregate(const Node *node) {
    int64_t choice = node_choice(node, "aggregate_function");
    return choice >= 0 && choice <= MAXIMUM ? (Aggregate)choice : SUM;
}

/* NULL, with an error, if the attributes describe no forest. */
static const Forest *forest_read(Evaluation *evaluation, const Node *node, Arena *arena) {
    Forest forest = {arena, .aggregate = SUM, .votes_for_one_target = true, .last_target = -1};
    bool classifies = operator_find_spec(node->op, "class_ids");
    if (classifies) {
        forest.targets = tensor_count(class_labels(node, evaluation->scratch));
    } else {
        forest.targets = node_int(node, "n_targets");
        forest.aggregate = read_aggregate(node);
    }
    bool read = node->op->until
                    ? read_named(evaluation, node, classifies ? "class" : "target", &forest)
                    : read_numbered(evaluation, node, &forest);
    return read ? ARENA_COPY(arena, Forest, &forest, 1) : NULL;
}

static const Forest *forest_of(Evaluation *evaluation, const Node *node) {
    return node->op->data ? node->op->data : forest_read(evaluation, node, evaluation->scratch);
}

static bool holds(const TreeNode *node, double x) {
    if (node->test == IS_MEMBER)
        for (const double *member = node->members; !isnan(*member); member++)
            if (*member == x)
                return true;
    return node->outcomes >> ((x >= node->threshold) + 2 * (x <= node->threshold)) & 1;
}

/* One sample's way through one tree. */
typedef struct Walk {
    const TreeNode *node;
    const double *features;
    int64_t first_score;
    int tree;
} Walk;

/* So many walks take their steps in turn, without a branch, so that their loads overlap. */
enum { WALKS = 8 };

/* Each ends at a leaf, unless its way leads out of the tree or in a circle. */
static void finish_walks(const Forest *forest, Walk *walks, int count) {
    int32_t moved = forest->features > 0;
    for (int64_t steps = 0; moved && steps < forest->node_count; steps++) {
        moved = 0;
        for (Walk *walk = walks; walk < walks + count; walk++) {
            const TreeNode *node = walk->node;
            int32_t offset = node->children[holds(node, walk->features[node->feature])];
            walk->node += offset;
            moved |= offset;
        }
    }
}

static void count_votes(const Forest *forest, const Vote *vote, double *scores, bool *scored) {
    for (; vote; vote = vote->next) {
        double *score = &scores[vote->target];
        if (forest->aggregate <= SUM)
            *score += vote->weight;
        else if (!scored[vote->target] || (vote->weight < *score) == (forest->aggregate == MINIMUM))
            *score = vote->weight;
        scored[vote->target] = true;
    }
}

/* A row of scores for each sample, or NULL. Each tree sees all samples while it is in the cache. */
static double *forest_score(Evaluation *evaluation, const Node *node, const Forest *forest) {
    Samples samples = samples_read(node, evaluation->scratch);
    if (samples.width < forest->features) {
        evaluation_fail(evaluation, "the trees need %lld features, but the input has %lld",
                        (long long)forest->features, (long long)samples.width);
        return NULL;
    }
    int64_t count = integer_multiply(samples.count, forest->targets), sample = 0;
    double *scores = ARENA_ARRAY(evaluation->scratch, double, count);
    bool *scored = ARENA_ARRAY(evaluation->scratch, bool, count);
    for (int tree = 0; samples.count && tree < forest->roots.count;) {
        Walk walks[WALKS];
        int begun = 0;
        for (; begun < WALKS && tree < forest->roots.count; begun++) {
            walks[begun] =
                (Walk){forest->roots.items[tree], samples.features + sample * samples.width,
                       sample * forest->targets, tree};
            sample = sample + 1 < samples.count ? sample + 1 : 0;
            tree += sample == 0;
        }
        finish_walks(forest, walks, begun);
        for (const Walk *walk = walks; walk < walks + begun; walk++) {
            if (walk->node->test != LEAF) {
                evaluation_fail(evaluation,
                                "tree %d has a cycle, or needs a node that does not exist",
                                walk->tree);
                return NULL;
            }
            count_votes(forest, walk->node->votes, scores + walk->first_score,
                        scored + walk->first_score);
        }
    }
    for (int64_t i = 0; forest->aggregate == AVERAGE && forest->roots.count && i < count; i++)
        scores[i] /= forest->roots.count;
    return scores;
}

static const Tensor *base_values(const Node *node, Arena *arena) {
    const Tensor *base =
        attribute_tensor_among(node, NAMES("base_values", "base_values_as_tensor"), arena);
    return element_is(base->element, CLASS_REAL) ? base
                                                 : tensor_create(arena, ELEMENT_FLOAT, INTEGERS(0));
}

static void add_base(const Tensor *base, double *scores, int64_t count) {
    for (int64_t i = 0; i < integer_min(count, tensor_count(base)); i++)
        scores[i] += tensor_real(base, i);
}

static bool regressor_infer(Inference *inference, const Node *node) {
    return infer_scores(inference, 0, node->op->until ? ELEMENT_FLOAT : node_element(node, 0),
                        node_int(node, "n_targets"));
}

static bool regressor_evaluate(Evaluation *evaluation, const Node *node) {
    const Forest *forest = forest_of(evaluation, node);
    double *scores = forest ? forest_score(evaluation, node, forest) : NULL;
    const Tensor *base = base_values(node, evaluation->scratch);
    ScoreTransform transform = node_score_transform(node);
    for (int64_t sample = 0; scores && sample < evaluation->outputs[0]->dims[0]; sample++) {
        add_base(base, scores + sample * forest->targets, forest->targets);
        scores_transform(transform, scores + sample * forest->targets, forest->targets);
    }
    return scores && evaluation_store(evaluation, node, 0, scores);
}

/* With two classes, converters give all weights to one of them, and mean the second. */
static bool classifier_evaluate(Evaluation *evaluation, const Node *node) {
    const Tensor *labels = class_labels(node, evaluation->scratch),
                 *base = base_values(node, evaluation->scratch);
    const Forest *forest = forest_of(evaluation, node);
    double *scores = forest ? forest_score(evaluation, node, forest) : NULL;
    if (!scores)
        return false;
    ScoreTransform transform = node_score_transform(node);
    bool is_binary = forest->targets == 2 && forest->votes_for_one_target;
    bool is_probability = transform != SCORES_LOGISTIC && !forest->has_negative_votes;
    for (int64_t i = 0; i < evaluation->outputs[0]->dims[0]; i++, scores += forest->targets) {
        add_base(base, scores, is_binary ? 1 : forest->targets);
        int64_t label = is_binary ? (scores[0] += scores[1]) > (is_probability ? 0.5 : 0)
                                  : scores_best(scores, forest->targets);
        if (is_binary)
            scores_complete_pair(transform, is_probability, scores);
        else
            scores_transform(transform, scores, forest->targets);
        classified_store(evaluation, node, labels, i, label, scores);
    }
    return true;
}

/* The node gets a descriptor of its own, whose `data` is the forest. A fault is left for evaluation
 * to report, as the node may never run. */
void node_build_forest(Node *node) {
    const Operator *op = node->op;
    if (!op || (op->evaluate != regressor_evaluate && op->evaluate != classifier_evaluate))
        return;
    Arena *arena = node->graph->model->arena;
    Error ignored = {0};
    Evaluation reading = {.scratch = arena_create(arena), .error = &ignored};
    Operator own = *op;
    own.data = forest_read(&reading, node, arena);
    node->op = ARENA_COPY(arena, Operator, &own, 1);
    arena_destroy(reading.scratch);
}

#define INTS(name)                                                                                 \
    { name, .type = ATTRIBUTE_INTS }
#define REALS(name)                                                                                \
    {name, .type = ATTRIBUTE_REALS}, {                                                             \
        name "_as_tensor", .type = ATTRIBUTE_TENSOR, .since = 3                                    \
    }
#define TENSOR(name)                                                                               \
    { name, .type = ATTRIBUTE_TENSOR }
#define NODE_SPECS                                                                                 \
    INTS("nodes_falsenodeids"), INTS("nodes_truenodeids"), INTS("nodes_featureids"),               \
        INTS("nodes_missing_value_tracks_true")
#define NAMED_SPECS(prefix)                                                                        \
    NODE_SPECS, TRANSFORM_SPEC, REALS("base_values"), REALS("nodes_hitrates"),                     \
        REALS("nodes_values"), INTS("nodes_nodeids"), INTS("nodes_treeids"),                       \
        {"nodes_modes", .type = ATTRIBUTE_STRINGS}, INTS(prefix "_ids"), INTS(prefix "_nodeids"),  \
        INTS(prefix "_treeids"), REALS(prefix "_weights")

const Operator tree_operators[] = {
    {"TreeEnsemble", ML_DOMAIN, .since = 5, .flags = OPERATOR_JUMPS, .inputs = "R",
     .attributes =
         SPECS(NODE_SPECS, {"aggregate_function", .type = ATTRIBUTE_INT, .number = SUM},
               {"n_targets", .type = ATTRIBUTE_INT}, {"post_transform", .type = ATTRIBUTE_INT},
               INTS("leaf_targetids"), INTS("nodes_falseleafs"), INTS("nodes_trueleafs"),
               INTS("tree_roots"), TENSOR("leaf_weights"), TENSOR("membership_values"),
               TENSOR("nodes_hitrates"), TENSOR("nodes_modes"), TENSOR("nodes_splits")),
     .infer = regressor_infer, .evaluate = regressor_evaluate},
    {"TreeEnsembleRegressor", ML_DOMAIN, .since = 1, .until = 5, .flags = OPERATOR_JUMPS,
     .inputs = "N",
     .attributes = SPECS(NAMED_SPECS("target"), {"n_targets", .type = ATTRIBUTE_INT},
                         {"aggregate_function", .type = ATTRIBUTE_STRING, .string = "SUM",
                          .choices = "AVERAGE|SUM|MIN|MAX"}),
     .infer = regressor_infer, .evaluate = regressor_evaluate},
    {"TreeEnsembleClassifier", ML_DOMAIN, .since = 1, .until = 5, .flags = OPERATOR_JUMPS,
     .inputs = "N", .max_outputs = 2,
     .attributes = SPECS(NAMED_SPECS("class"), LABEL_SPECS("classlabels_int64s")),
     .infer = infer_classifier, .evaluate = classifier_evaluate},
    {0},
};
