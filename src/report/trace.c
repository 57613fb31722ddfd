#include "report/trace.h"

#include "report/columns.h"
#include "report/phrases.h"

#include <inttypes.h>

enum { MOST_NAMED = 3, MOST_FAULTS = 6 };

static const struct {
    const char *name, *action;
} changes[AXIS_CHANGE_COUNT] = {
    [AXIS_KEPT] = {"kept", "keeps it"},
    [AXIS_SLICED] = {"sliced", "slices it"},
    [AXIS_EXTENDED] = {"extended", "extends it"},
    [AXIS_RESAMPLED] = {"resampled", "resamples it"},
    [AXIS_WINDOWED] = {"window", "slides a window along it"},
    [AXIS_MIXED] = {"mixed", "mixes its positions"},
    [AXIS_MERGED] = {"merged", "merges it with others"},
    [AXIS_SPLIT] = {"split", "splits it"},
    [AXIS_REGROUPED] = {"regrouped", "regroups it with others"},
    [AXIS_CONTRACTED] = {"contracted", "contracts it"},
    [AXIS_REDUCED] = {"reduced", "reduces it"},
    [AXIS_LOOKED_UP] = {"looked up", "looks up positions in it"},
    [AXIS_DROPPED] = {"dropped", "reads one position of it"},
    [AXIS_MEASURED] = {"measured", "reads only its size"},
    [AXIS_LOST] = {"lost", "reads all of it"},
};

typedef LIST(const char *) Phrases;

const char *change_name(AxisChange change) {
    return changes[change].name;
}

static bool has_stride(const AxisLink *link) {
    return link->stride && link->stride != 1;
}

const char *link_phrase(const AxisLink *link, Arena *arena) {
    if (link->change == AXIS_DROPPED && dim_is(axis_size(link->from), 1))
        return "drops or broadcasts it";
    const char *action = changes[link->change].action;
    return has_stride(link) ? string_format(arena, "%s (stride %" PRId64 ")", action, link->stride)
                            : action;
}

bool link_changes_axis(const AxisLink *link) {
    return link->change != AXIS_KEPT && link->change != AXIS_MEASURED;
}

/* "a", "a and b", "a, b and c", or past `most` of them "a, b, c and 4 more". */
static const char *list_phrase(const Phrases *phrases, int most, Arena *arena) {
    Text text = {.arena = arena};
    for (int i = 0; i < phrases->count && i < most; i++)
        text_format(&text, "%s%s",
                    !i                        ? ""
                    : i + 1 == phrases->count ? " and "
                                              : ", ",
                    phrases->items[i]);
    if (phrases->count > most)
        text_format(&text, " and %d more", phrases->count - most);
    return text_string(&text);
}

static const char *node_phrase(const Node *node, Arena *arena) {
    return *node->name ? string_quote(arena, node->name) : node_label(node, arena);
}

/* Operators with a window are the only ones whose definition names their axes. */
static bool has_named_axes(const Value *value) {
    const Node *node = value->producer;
    return node && node->op && operator_find_spec(node->op, "kernel_shape") &&
           value->type.shape.rank >= 3 && value->type.shape.rank <= 5;
}

static const char *axis_name(int axis, int rank) {
    static const char *const spatial[] = {"depth", "height", "width"};
    if (axis < 2)
        return axis ? "channels" : "batch";
    return rank == 3 ? "length" : spatial[axis + 5 - rank - 2];
}

/* Some axes of one value, a bit for each. */
typedef struct AxisSet {
    const Value *value;
    unsigned axes;
} AxisSet;

static const char *set_phrase(AxisSet set, bool by_name, Arena *arena) {
    int rank = set.value->type.shape.rank;
    by_name &= has_named_axes(set.value);
    Phrases axes = {0};
    for (int axis = 0; axis < rank; axis++)
        if (set.axes >> axis & 1)
            LIST_PUSH(arena, &axes,
                      by_name ? axis_name(axis, rank) : string_format(arena, "%d", axis));
    const char *noun = axes.count > 1 ? "axes " : "axis ";
    const char *kind = value_is_literal(set.value) ? "constant " : "";
    return string_format(arena, "%s%s of %s%s", by_name ? "" : noun,
                         list_phrase(&axes, MAX_RANK, arena), set.value->is_input ? "input " : kind,
                         value_label(set.value, arena));
}

static const char *axis_phrase(Axis axis, Arena *arena) {
    return set_phrase((AxisSet){axis.value, 1U << axis.number}, false, arena);
}

/* A computed input goes before a constant, and then one that gives more of the axis, as an image's
 * patches give more tokens than the class token does. */
static bool is_better_source(Axis axis, Axis chosen) {
    if (axis.value == chosen.value || axis.value->constant)
        return false;
    Dim size = axis_size(axis), chosen_size = axis_size(chosen);
    return chosen.value->constant ||
           (dim_is_constant(chosen_size) &&
            (!dim_is_constant(size) || size.constant > chosen_size.constant));
}

/* The axes of one input that make those of the set, with the link that changes most. NULL if the
 * axes start here. */
static const AxisLink *step_back(Lineage *lineage, AxisSet set, AxisSet *source) {
    if (!set.value->producer)
        return NULL;
    const AxisLinks *links = lineage_links(lineage, set.value->producer);
    const AxisLink *chosen = NULL;
    unsigned made = 0;
    LIST_EACH (link, links) {
        if (link->to.value != set.value || !(set.axes >> link->to.number & 1))
            continue;
        if (!chosen || is_better_source(link->from, chosen->from)) {
            *source = (AxisSet){link->from.value, made = 0};
            chosen = link;
        }
        if (link->from.value != source->value)
            continue;
        source->axes |= 1U << link->from.number;
        made |= 1U << link->to.number;
        chosen = link->change > chosen->change ? link : chosen;
    }
    return made == set.axes ? chosen : NULL;
}

/* Follows axes back while they only move, to a value that has names for them if there is one. */
static AxisSet named_source(Lineage *lineage, AxisSet set) {
    for (AxisSet source = {0}; !has_named_axes(set.value); set = source) {
        const AxisLink *link = step_back(lineage, set, &source);
        if (!link || link->change != AXIS_KEPT)
            break;
    }
    return set;
}

static const char *passage_phrase(const AxisLink *link, Arena *arena) {
    const char *node = node_phrase(link->node, arena);
    return has_stride(link) ? string_format(arena, "%s (stride %" PRId64 ")", node, link->stride)
                            : string_format(arena, "%s (%s)", node, changes[link->change].name);
}

/* Completes `axis 1 of "r" ...`. Of the nodes on the way it names those that change the size. */
static const char *origin_phrase(Lineage *lineage, Axis axis, Arena *arena) {
    AxisSet set = {axis.value, 1U << axis.number};
    AxisSet source = {0};
    Phrases through = {0};
    const AxisLink *link = NULL;
    while ((link = step_back(lineage, set, &source)) && link->change != AXIS_MERGED &&
           link->change != AXIS_REGROUPED &&
           !(has_named_axes(set.value) && source.value->constant)) {
        if (link->change != AXIS_KEPT && !dim_same(axis_size(link->from), axis_size(link->to)))
            LIST_PUSH(arena, &through, passage_phrase(link, arena));
        set = source;
    }
    const char *origin = set_phrase(set, true, arena);
    if (link && (link->change == AXIS_MERGED || link->change == AXIS_REGROUPED))
        origin =
            string_format(arena, "%s, %s%s", set_phrase(named_source(lineage, source), true, arena),
                          changes[link->change].name, through.count ? "," : "");
    else if (set.value == axis.value && !has_named_axes(set.value))
        return axis.value->producer
                   ? string_format(arena, "is made by %s", node_phrase(axis.value->producer, arena))
                   : "starts there";
    if (!through.count)
        return string_format(arena, "is %s", origin);
    Phrases in_order = {0};
    while (through.count)
        LIST_PUSH(arena, &in_order, through.items[--through.count]);
    return string_format(arena, "comes from %s through %s", origin,
                         list_phrase(&in_order, MOST_NAMED, arena));
}

void trace_fault(const Node *node, Error *error, Arena *arena) {
    Lineage lineage = {.links.arena = arena};
    AxisList axes = node_clashing_axes(node, arena);
    for (int i = 0; i < axes.count && i < MOST_FAULTS; i++)
        if (axes.items[i].value->producer)
            error_note(error, "%s %s", axis_phrase(axes.items[i], arena),
                       origin_phrase(&lineage, axes.items[i], arena));
}

/* The outputs of the model that the axis reaches, at its start or after a link. */
static Phrases exits_of(Axis start, const AxisLinks *after, Arena *arena) {
    const Graph *graph = start.value->graph;
    unsigned *reached = ARENA_ARRAY(arena, unsigned, graph->model->value_count);
    reached[start.value->id] = 1U << start.number;
    LIST_EACH (link, after)
        if (link->to.value)
            reached[link->to.value->id] |= 1U << link->to.number;
    Phrases exits = {0};
    for (int i = 0; i < graph->outputs.count; i++)
        for (int axis = 0; axis < MAX_RANK; axis++)
            if (reached[graph_output(graph, i)->id] >> axis & 1)
                LIST_PUSH(arena, &exits,
                          string_format(arena, "axis %d of output %s", axis,
                                        string_quote(arena, graph->outputs.items[i].name)));
    return exits;
}

/* The first nodes that do more than pass the axis on, each once, and the outputs that have it. */
static const char *fate_phrase(Axis start, const AxisLinks *after, Arena *arena) {
    Phrases events = {0};
    const Node *last = NULL;
    LIST_EACH (link, after) {
        if (link->change < AXIS_MERGED || link->change == AXIS_MEASURED || link->node == last)
            continue;
        last = link->node;
        LIST_PUSH(
            arena, &events,
            string_format(arena, "%s %s", node_phrase(last, arena), link_phrase(link, arena)));
    }
    Text text = {.arena = arena};
    for (int i = 0; i < events.count && i < MOST_NAMED; i++)
        text_format(&text, "; %s", events.items[i]);
    if (events.count > MOST_NAMED)
        text_format(&text, "; %d more follow", events.count - MOST_NAMED);
    Phrases exits = exits_of(start, after, arena);
    if (exits.count)
        text_format(&text, "; it reaches %s", list_phrase(&exits, MOST_NAMED, arena));
    return text_string(&text);
}

static json_t *axis_json(const Report *report, Axis axis) {
    if (!axis.value)
        return json_null();
    return json_pack("{so si so}", "tensor",
                     report_name(report, axis.value->name ? axis.value->name : ""), "axis",
                     axis.number, "size", size_json(axis_size(axis), report->scratch));
}

static const char *axis_cell(Axis axis, Arena *arena) {
    return axis.value
               ? string_format(arena, "%s:%d (%s)",
                               string_printable(arena, axis.value->name ? axis.value->name : ""),
                               axis.number, dim_text(axis_size(axis), arena))
               : "";
}

/* All links as JSON, and those that change the axis as a table. */
static json_t *list_links(Report *report, const char *title, const AxisLinks *links) {
    Arena *arena = report->scratch;
    json_t *list = json_array();
    Columns columns = {arena, .alignment = "llll"};
    LIST_EACH (link, links) {
        const char *name = operator_name(link->node->domain, link->node->op_type, arena);
        report_append(
            list,
            json_pack("{so so so so ss so}", "node", report_name(report, link->node->name),
                      "operator", report_name(report, name), "from", axis_json(report, link->from),
                      "to", axis_json(report, link->to), "change", changes[link->change].name,
                      "stride", link->stride ? json_integer(link->stride) : json_null()));
        if (!link_changes_axis(link))
            continue;
        if (!columns.cells.count)
            COLUMNS_ADD(&columns, title, "", "from", "to");
        COLUMNS_ADD(&columns, string_printable(arena, name), link_phrase(link, arena),
                    axis_cell(link->from, arena), axis_cell(link->to, arena));
    }
    if (columns.cells.count) {
        text_append(&report->text, "\n");
        columns_print(&columns, &report->text);
    }
    return list;
}

void report_trace(Report *report, Axis axis) {
    Arena *arena = report->scratch;
    Lineage lineage = {.links.arena = arena};
    AxisLinks before = lineage_before(&lineage, axis);
    AxisLinks after = lineage_after(&lineage, axis);
    const char *sentence =
        string_format(arena, "%s %s%s", axis_phrase(axis, arena),
                      origin_phrase(&lineage, axis, arena), fate_phrase(axis, &after, arena));
    text_format(&report->text, "%s%s\n", report->text.size ? "\n" : "", sentence);

    json_t *traces = json_object_get(report->json, "traces");
    json_t *json = axis_json(report, axis);
    report_append(traces ? traces : report_set(report, "traces", json_array()), json);
    report_put(json, "text", json_string(sentence));
    report_put(json, "before", list_links(report, "before", &before));
    report_put(json, "after", list_links(report, "after", &after));
}
