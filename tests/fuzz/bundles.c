#include "fuzz/bundles.h"

#include "adapt/adapt.h"
#include "adapt/description.h"
#include "formats/archives.h"
#include "formats/formats.h"
#include "formats/nnef/bundle.h"
#include "formats/nnef/nnef.h"
#include "fuzz/exercise.h"
#include "fuzz/parts.h"
#include "graph/inference.h"
#include "ops/families.h"
#include "report/schedule.h"
#include "schedule/plan_file.h"
#include "schedule/preparation.h"

bool exercise_nnef(Bytes contents, Arena *arena, Error *error) {
    Parts parts = parts_split(contents, arena);
    if (parts.count == 1 || is_archive(contents))
        return exercise_file(&format_nnef, contents, arena, error);
    WrittenFile *files = ARENA_ARRAY(arena, WrittenFile, parts.count);
    for (int i = 0; i < parts.count; i++) {
        files[i] = (WrittenFile){i ? parts.items[i].name : "graph.nnef", {.arena = arena}};
        rope_append(&files[i].contents, parts.items[i].contents.data, parts.items[i].contents.size);
    }
    Rope archive = {.arena = arena};
    return archive_pack(ARCHIVE_KIND_TAR, files, parts.count, &archive, NULL, error) &&
           exercise_file(&format_nnef, rope_join(&archive, arena), arena, error);
}

static const char small_model[] =
    "<ir_version: 10, opset_import: [\"\": 21]>\n"
    "g (float[1,4,8,8] x, float[6,4,3,3] w, float[96,5] v) => (float[1,5] y) {\n"
    "  [first] a = Conv<pads = [1, 1, 1, 1]>(x, w)\n"
    "  b = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(a)\n"
    "  c = Flatten(b)\n"
    "  d = Gemm(c, v)\n"
    "  y = Softmax(d)\n"
    "}";

static const char small_chip[] =
    "{name: pair, cores: {0: array_16x16.yaml, 1: array_16x16.yaml, 2: vector_32.yaml},"
    " offchip_core: lpddr.yaml, core_connectivity: ['0, 1'], bandwidth: 128}";

static Bytes part_or(const Parts *parts, const char *name, const char *fallback) {
    return parts_find(parts, name) ? *parts_find(parts, name) : bytes_of_string(fallback);
}

/* It seems to lie among the examples, whose cores it may name. */
static const Yaml *parse_part(Bytes text, const char *name, Arena *arena, Error *error) {
    return yaml_parse(text, string_format(arena, "examples/accelerators/%s.yaml", name),
                      YAML_REPEATS_REPLACE, arena, error);
}

static Model *read_model(const Parts *parts, Arena *arena, Error *error) {
    return model_read_bytes(part_or(parts, "model", small_model), "model",
                            vocabulary_standard(arena), arena, error);
}

static bool adapt(const Parts *parts, Arena *arena, Error *error) {
    const Yaml *root = parse_part(*parts_find(parts, "backend"), "backend", arena, error);
    const Backend *backend =
        root ? backend_read(root, vocabulary_standard(arena), arena, error) : NULL;
    Model *model = backend ? read_model(parts, arena, error) : NULL;
    return model && graph_infer(model->graph, error) &&
           model_adapt(model, backend, &(AdaptOptions){0}, error);
}

/* A path could lead the fuzzer to any file of the machine. */
static bool holds_path(const Yaml *node) {
    LIST_EACH (item, &node->items)
        if (holds_path(item))
            return true;
    return strchr(node->text, '/');
}

static const Hardware *read_hardware(const Parts *parts, Arena *arena, Error *error) {
    const Yaml *root = parse_part(part_or(parts, "hardware", small_chip), "hardware", arena, error);
    if (root && holds_path(root))
        error_set(error, "paths are not followed here");
    return error->failed ? NULL : hardware_read(root, arena, error);
}

static Workload *read_workload(const Parts *parts, Arena *arena, Error *error) {
    if (parts_find(parts, "layers")) {
        const Yaml *list = parse_part(*parts_find(parts, "layers"), "layers", arena, error);
        return list ? workload_of_list(list, arena, error) : NULL;
    }
    Model *model = read_model(parts, arena, error);
    NodeNotes *notes = model ? node_notes_take(model, arena, error) : NULL;
    return notes && graph_infer(model->graph, error)
               ? workload_to_run(model, notes, NULL, arena, error)
               : NULL;
}

static bool ends_second_round(void *rounds) {
    return ++*(int *)rounds > 1;
}

/* `mapping` may be NULL. */
static const Schedule *find_schedule(const Parts *parts, const Hardware *hardware,
                                     const Bytes *mapping, Arena *arena, Error *error) {
    Monitor monitor = {ends_second_round, .user = &(int){0}};
    ScheduleRequest request = {.hardware = hardware, .search = {1, 1, -1, &monitor}};
    const Yaml *root = mapping ? parse_part(*mapping, "mapping", arena, error) : NULL;
    request.mapping = root ? mapping_read(root, hardware, arena, error) : NULL;
    request.workload = error->failed ? NULL : read_workload(parts, arena, error);
    if (request.mapping)
        request.widths = request.mapping->widths;
    return request.workload ? schedule_find(&request, &(Text){.arena = arena}, arena, error) : NULL;
}

static void write_reports(const Schedule *schedule, Arena *arena) {
    Report *report = ARENA_NEW(arena, Report);
    *report = report_create(arena, arena_create(arena));
    report_schedule(report, schedule);
    report_json_text(report);
    if (schedule->agenda->tasks.count > 16)
        return;
    report_json_spell(report, schedule_events(report, schedule));
    report_json_spell(report, schedule_trace(report, schedule));
    schedule_page(schedule, text_string(&report->text), &(Text){.arena = arena});
}

/* The plan that is written must replay to the same figures. */
static bool schedule(const Parts *parts, Arena *arena, Error *error) {
    const Hardware *hardware = read_hardware(parts, arena, error);
    const Schedule *found =
        hardware ? find_schedule(parts, hardware, parts_find(parts, "mapping"), arena, error)
                 : NULL;
    if (!found)
        return false;
    write_reports(found, arena);
    Score score = found->best->score;
    exercise_require(isfinite(score.cycles * score.energy), "the figures are not finite", error);
    Text plan = {.arena = arena};
    plan_file_write(found->problem, found->best->plan, found->widths, &plan);
    const Schedule *again = find_schedule(
        parts, hardware, &(Bytes){(const uint8_t *)plan.data, plan.size}, arena, error);
    exercise_require(again && again->best->score.cycles == score.cycles &&
                         again->best->score.energy == score.energy,
                     "the plan does not replay", error);
    return true;
}

bool exercise_descriptions(Bytes contents, Arena *arena, Error *error) {
    Parts parts = parts_split(contents, arena);
    return exercise_agree((parts_find(&parts, "backend") ? adapt : schedule)(&parts, arena, error),
                          error);
}
