#include "api/load.h"

#include "api/custom.h"
#include "api/streaming.h"
#include "api/words.h"
#include "base/file.h"
#include "formats/formats.h"
#include "graph/inference.h"
#include "graph/interface.h"
#include "ops/families.h"
#include "report/trace.h"

#include <ctype.h>
#include <string.h>

Vocabulary *job_vocabulary(Job *job, Arena *arena) {
    Vocabulary *vocabulary = vocabulary_standard(arena);
    for (size_t i = 0; i < job->options.operator_count; i++) {
        const gimbal_operator *own = &job->options.operators[i];
        if (!own->name || !own->evaluate) {
            job_misuse(job, "an operator of your own needs a name and an `evaluate`");
            return NULL;
        }
        vocabulary_add(vocabulary, custom_operator(own, arena));
    }
    return vocabulary;
}

Model *job_read(Job *job, const gimbal_source *source, Arena *arena) {
    if (!source || (!source->path && !source->data)) {
        job_misuse(job, "no model was given");
        return NULL;
    }
    const Vocabulary *vocabulary = job_vocabulary(job, arena);
    if (!vocabulary)
        return NULL;
    monitor_progress(&job->monitor, "reading", 0);
    const char *name = string_copy(arena, source->path ? source->path : "the model");
    if (!source->data)
        return model_read(name, vocabulary, arena, job->error);
    return model_read_bytes((Bytes){source->data, source->size}, name, vocabulary, arena,
                            job->error);
}

/* The next item of a list between commas, without the spaces around it. */
static char *next_item(char **rest) {
    char *item = strsep(rest, ",");
    item += strspn(item, " ");
    for (size_t length = strlen(item); length && item[length - 1] == ' ';)
        item[--length] = '\0';
    return item;
}

static bool parse_shape(const char *text, InterfaceEdit *edit, Arena *arena) {
    char *name = string_copy(arena, text);
    char *rest = strrchr(name, ':');
    if (!rest || rest == name)
        return false;
    *rest++ = '\0';
    ShapeEdit shape = {.input = name};
    for (rest = *rest ? rest : NULL; rest;) {
        const char *size = next_item(&rest);
        bool is_name = isalpha((unsigned char)*size) || *size == '_' || string_equal(size, "?");
        if (!is_name && !word_to_integer(size, 0, MAX_ELEMENTS, &(int64_t){0}))
            return false;
        LIST_PUSH(arena, &shape.sizes, size);
    }
    LIST_PUSH(arena, &edit->shapes, shape);
    return true;
}

static bool parse_symbols(const char *text, InterfaceEdit *edit, Arena *arena) {
    for (char *rest = string_copy(arena, text); rest;) {
        const char *size = NULL;
        SymbolEdit symbol = {.name = word_split_at_last(next_item(&rest), '=', &size, arena)};
        if (!symbol.name || !*symbol.name || !word_to_integer(size, 0, MAX_ELEMENTS, &symbol.size))
            return false;
        LIST_PUSH(arena, &edit->symbols, symbol);
    }
    return true;
}

static const Node *first_fault(Graph *graph, Error *error) {
    Node *node = graph->first;
    while (node && node_infer(node, error))
        node = node->next;
    return node;
}

/* If the job's error is that of a node, finds the node and says where its sizes come from. */
static void explain_fault(Job *job, Graph *graph) {
    Error error = {0};
    const Node *node = first_fault(graph, &error);
    if (!node || !string_equal(error.message, job->error->message))
        return;
    job->fault = node;
    trace_fault(node, job->error, job->arena);
}

static bool prepare(Job *job, Model *model, bool allows_absent_symbols) {
    const gimbal_options *options = &job->options;
    InterfaceEdit edit = {.freeze_inputs = options->freeze_inputs,
                          .allows_absent_symbols = allows_absent_symbols};
    for (gimbal_list text = options->shape; text && *text; text++)
        if (!parse_shape(*text, &edit, job->arena))
            return job_refuse_word(
                job, "shape", "NAME:1,3,224,224, with a name or ? for a size that varies", *text);
    for (gimbal_list text = options->set; text && *text; text++)
        if (!parse_symbols(*text, &edit, job->arena))
            return job_refuse_word(job, "set", "N=4", *text);
    for (gimbal_list name = options->inputs; name && *name; name++)
        LIST_PUSH(job->arena, &edit.inputs, *name);
    for (gimbal_list name = options->outputs; name && *name; name++)
        LIST_PUSH(job->arena, &edit.outputs, *name);
    if (model_edit_interface(model, &edit, job->error))
        return true;
    explain_fault(job, model->graph);
    return job_blame(job, model);
}

bool job_prepare(Job *job, Model *model) {
    return prepare(job, model, false);
}

bool job_prepare_other(Job *job, Model *model) {
    return prepare(job, model, true);
}

Model *job_load(Job *job, const gimbal_source *source, Arena *arena) {
    Model *model = job_read(job, source, arena);
    return model && job_prepare(job, model) ? job_make_streaming(job, model) : NULL;
}

bool job_check_not_model(Job *job, const char *output, const gimbal_source *model) {
    return !output || !model->path || !path_same_file(output, model->path) ||
           job_misuse(job, "%s is the model, and writing there would lose it",
                      string_printable(job->arena, output));
}

bool job_blame(Job *job, const Model *model) {
    return model_locate(model, job->error);
}

bool job_blame_run(Job *job, const Model *model, const Tensor *const *inputs) {
    if (job->result.status == GIMBAL_INTERRUPTED)
        return false;
    Graph *graph = model_clone(model, job->arena)->graph;
    for (int i = 0; i < graph->inputs.count; i++)
        if (inputs[i])
            graph->inputs.items[i]->type = type_of_tensor(inputs[i], job->arena);
    const Node *node = first_fault(graph, &(Error){0});
    if (node && strstr(job->error->message, node_label(node, job->arena)))
        trace_fault(node, job->error, job->arena);
    return job_blame(job, model);
}
