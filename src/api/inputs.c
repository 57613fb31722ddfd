#include "api/inputs.h"

#include "api/load.h"
#include "api/value.h"
#include "base/file.h"
#include "formats/formats.h"
#include "graph/interface.h"
#include "graph/numbers.h"
#include "verify/inputs.h"

#include <string.h>

InputIndex input_index_create(const Graph *graph, Arena *arena) {
    InputIndex index = {graph, {.arena = arena}};
    LIST_EACH (input, &graph->inputs)
        *table_name_slot(&index.by_name, (*input)->name) = input;
    return index;
}

int input_index_find(const InputIndex *index, const char *name) {
    Value **input = table_get_name(&index->by_name, name);
    return input ? (int)(input - index->graph->inputs.items) : -1;
}

static bool place(const Graph *graph, size_t position, const Tensor *tensor, const Tensor **tensors,
                  Arena *arena, Error *error) {
    if (position >= (size_t)graph->inputs.count)
        return error_set(error, "there are more values than the model's %d inputs",
                         graph->inputs.count);
    if (tensors[position])
        return error_set(error, "input %s is given twice",
                         value_label(graph->inputs.items[position], arena));
    tensors[position] = tensor;
    return true;
}

bool inputs_bind(const InputIndex *index, const gimbal_value *values, size_t count,
                 const Tensor **tensors, Arena *arena, Error *error) {
    for (size_t i = 0; i < count; i++) {
        const char *name = values[i].name;
        int position = name ? input_index_find(index, name) : (int)i;
        if (position < 0)
            return graph_refuse_input(index->graph, name, arena, error);
        const Tensor *tensor = tensor_from_value(&values[i], arena, error);
        if (!tensor)
            return error_locate(error, "input %s",
                                name ? string_quote(arena, name) : string_format(arena, "%zu", i));
        if (!place(index->graph, position, tensor, tensors, arena, error))
            return false;
    }
    return true;
}

typedef struct Reader {
    InputIndex index;
    const Tensor **tensors;
    Arena *arena;
    Error *error;
} Reader;

/* Where a value without a name goes. */
static int first_unset(const Reader *reader) {
    const Graph *graph = reader->index.graph;
    int position = 0;
    while (position < graph->inputs.count &&
           (reader->tensors[position] || graph->inputs.items[position]->fallback))
        position++;
    return position;
}

static const Type *type_at(const Reader *reader, int position) {
    const Graph *graph = reader->index.graph;
    return position < graph->inputs.count ? &graph->inputs.items[position]->type : NULL;
}

/* NumPy's files hold the types that NumPy lacks in wider ones. */
static bool place_from_file(Reader *reader, int position, const Tensor *tensor) {
    const Type *type = type_at(reader, position);
    if (type && type->container == CONTAINER_TENSOR && type->element >= ELEMENT_BFLOAT16 &&
        tensor->container == CONTAINER_TENSOR && tensor->element != type->element &&
        element_is(tensor->element, CLASS_NUMBER))
        tensor = tensor_convert(reader->arena, tensor, type->element);
    return place(reader->index.graph, position, tensor, reader->tensors, reader->arena,
                 reader->error);
}

/* Takes the arrays NAME/0, NAME/1... from `first` on as a sequence, and returns how many. */
static int gather_sequence(Reader *reader, const NamedTensors *found, int first, int *position,
                           const Tensor **sequence) {
    const char *name = found->items[first].name;
    if (!string_has_suffix(name, "/0"))
        return 0;
    name = string_from_bytes(reader->arena, name, strlen(name) - 2);
    if ((*position = input_index_find(&reader->index, name)) < 0)
        return 0;
    LIST(const Tensor *) items = {0};
    for (int i = first; i < found->count; i++) {
        if (!string_equal(found->items[i].name,
                          string_format(reader->arena, "%s/%d", name, items.count)))
            break;
        LIST_PUSH(reader->arena, &items, found->items[i].tensor);
    }
    *sequence = tensor_sequence(reader->arena, found->items[first].tensor->element, items.items,
                                items.count);
    return items.count;
}

static bool names_output(const Graph *graph, const char *name) {
    LIST_EACH (output, &graph->outputs)
        if (string_equal(output->name, name))
            return true;
    return false;
}

static bool place_all(Reader *reader, const NamedTensors *found) {
    const Graph *graph = reader->index.graph;
    for (int i = 0; i < found->count; i++) {
        const char *name = found->items[i].name;
        const Tensor *tensor = found->items[i].tensor;
        int position = input_index_find(&reader->index, name);
        int gathered = position < 0 ? gather_sequence(reader, found, i, &position, &tensor) : 0;
        i += gathered ? gathered - 1 : 0;
        /* np.savez calls the arrays that it is given without names arr_0, arr_1... */
        if (position < 0 && (!*name || !strncmp(name, "arr_", strlen("arr_"))))
            position = first_unset(reader);
        if (position < 0 && names_output(graph, name))
            continue; /* a recording of a run holds its outputs too */
        if (position < 0)
            return graph_refuse_input(graph, name, reader->arena, reader->error);
        if (!place_from_file(reader, position, tensor))
            return false;
    }
    return true;
}

/* Either side of NAME=FILE may hold an equals sign, so an input's name decides. */
static int named_position(const Reader *reader, const char *text, const char **path) {
    for (const char *sign = text; (sign = strchr(sign, '=')); sign++) {
        int position =
            input_index_find(&reader->index, string_from_bytes(reader->arena, text, sign - text));
        if (position >= 0) {
            *path = sign + 1;
            return position;
        }
    }
    *path = text;
    return -1;
}

/* Whether it is NAME=FILE with a name that no input has. */
static bool misnames_input(const char *text, Arena *arena) {
    const char *sign = strchr(text, '=');
    return sign && !path_resolve(text, arena) && path_resolve(sign + 1, arena);
}

static bool read_file(Reader *reader, const char *text) {
    const char *path = NULL;
    int position = named_position(reader, text, &path);
    if (position < 0 && misnames_input(text, reader->arena))
        return graph_refuse_input(reader->index.graph,
                                  string_from_bytes(reader->arena, text, strcspn(text, "=")),
                                  reader->arena, reader->error);
    NamedTensors found = {0};
    if (!tensors_read(path, type_at(reader, position < 0 ? first_unset(reader) : position), &found,
                      reader->arena, reader->error))
        return false;
    bool done = false;
    if (position < 0)
        done = place_all(reader, &found);
    else if (found.count == 1)
        done = place_from_file(reader, position, found.items[0].tensor);
    else
        error_set(reader->error, "it holds %d arrays, and NAME=FILE takes one", found.count);
    return done || error_locate(reader->error, "%s", string_printable(reader->arena, path));
}

const Tensor **job_inputs(Job *job, const Model *model) {
    Reader reader = {input_index_create(model->graph, job->arena),
                     ARENA_ARRAY(job->arena, const Tensor *, model->graph->inputs.count),
                     job->arena, job->error};
    if (!inputs_bind(&reader.index, job->options.values, job->options.value_count, reader.tensors,
                     job->arena, job->error)) {
        job_blame(job, model);
        return NULL;
    }
    for (gimbal_list text = job->options.input; text && *text; text++)
        if (!read_file(&reader, *text))
            return NULL;
    return reader.tensors;
}

bool job_draw_inputs(Job *job, const Model *model, const Tensor **inputs) {
    return inputs_complete(model, inputs, job->options.seed, job->arena, job->error) ||
           job_blame(job, model);
}
