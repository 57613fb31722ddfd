/* Scan as tract's scan: the body is a fragment, and what it reads from outside are parameters. */
#include "formats/nnef/writer.h"

#include "base/integer.h"
#include "formats/nnef/names.h"
#include "ops/window.h"

/* The lists of tuples that the call takes, and the fragment's signature. */
typedef struct Signature {
    Writer *writer;
    Block *outer, *inner;
    Text scanned, whole, states, outputs, parameters, results;
} Signature;

static const char *declare(Writer *writer, Text *list, const char *stem) {
    const char *identifier = identifier_create(&writer->identifiers, stem);
    list_append(list, phrase(writer, "%s: tensor<scalar>", identifier));
    return identifier;
}

static const char *outer_operand(const Signature *signature, const Value *value) {
    signature->writer->block = signature->outer;
    const char *text = operand(signature->writer, value);
    signature->writer->block = signature->inner;
    return text;
}

static void capture(void *user, Value *value) {
    Signature *signature = user;
    Writer *writer = signature->writer;
    if (value->constant || table_get_pointer(&signature->inner->operands, value) ||
        !table_get_pointer(&signature->outer->operands, value))
        return;
    const char *parameter = declare(writer, &signature->parameters, "outer");
    list_append(&signature->whole,
                phrase(writer, "('%s', %s)", parameter, outer_operand(signature, value)));
    writer_note_sizes(writer, value, parameter);
}

static int stream_axis(const Node *node, const char *attribute, int position, const Value *value) {
    return (int)integer_modulo(window_entry(node, attribute, position, 0),
                               integer_max(value_rank(value), 1));
}

static void write_inputs(Signature *signature, const Node *node, const char *const *results,
                         int state_count) {
    Writer *writer = signature->writer;
    const Graph *body = node_subgraph(node, 0);
    for (int i = 0; i < node->input_count; i++) {
        const char *outer = outer_operand(signature, node_input(node, i));
        const char *parameter =
            declare(writer, &signature->parameters, i < state_count ? "state" : "slice");
        if (i < state_count) {
            list_append(&signature->states,
                        phrase(writer, "('%s', %s, '%s')", parameter, outer, results[i]));
        } else {
            int axis = stream_axis(node, "scan_input_axes", i - state_count, node_input(node, i));
            list_append(
                &signature->scanned,
                phrase(writer, "('%s', %s, %d, %d)", parameter, outer, axis,
                       window_entry(node, "scan_input_directions", i - state_count, 0) ? -1 : 1));
            parameter = emit_on_axes(writer, "squeeze", parameter, 1U << axis);
        }
        writer_note_sizes(writer, body->inputs.items[i], parameter);
    }
    GRAPH_EACH_NODE (reader, body)
        node_visit_reads(reader, capture, signature);
    node_visit_reads(body->sink, capture, signature);
}

static void write_outputs(Signature *signature, const Node *node, const char *const *results,
                          int state_count) {
    Writer *writer = signature->writer;
    for (int i = 0; i < node->output_count; i++) {
        const char *value = operand(writer, graph_output(node_subgraph(node, 0), i));
        if (i < state_count) {
            text_format(&writer->block->text, "    %s = copy(%s);\n", results[i], value);
            list_append(&signature->outputs, phrase(writer, "('%s', 'last', 0, 1)", results[i]));
            continue;
        }
        int axis = stream_axis(node, "scan_output_axes", i - state_count, node->outputs[i]);
        text_format(&writer->block->text, "    %s = unsqueeze(%s, axes = [%d]);\n", results[i],
                    value, axis);
        list_append(
            &signature->outputs,
            phrase(writer, "('%s', 'full', %d, %d)", results[i], axis,
                   window_entry(node, "scan_output_directions", i - state_count, 0) ? -1 : 1));
    }
}

const char *write_scan(Writer *writer, const Node *node) {
    Text list = {.arena = writer->arena};
    Block inner = block_create(writer);
    Signature signature = {writer, writer->block, &inner, list, list, list, list, list, list};
    int state_count = node->input_count - (int)node_int(node, "num_scan_inputs");
    const char *name = identifier_create(&writer->identifiers, "scan_step");
    const char **results = ARENA_ARRAY(writer->arena, const char *, node->output_count);
    for (int i = 0; i < node->output_count; i++)
        results[i] = declare(writer, &signature.results, i < state_count ? "next" : "result");
    writer->block = &inner;
    write_inputs(&signature, node, results, state_count);
    write_nodes(writer, node_subgraph(node, 0));
    write_outputs(&signature, node, results, state_count);
    writer->block = signature.outer;
    text_format(&writer->fragments, "\nfragment %s(%s) -> (%s)\n{\n%s}\n", name,
                text_string(&signature.parameters), text_string(&signature.results),
                text_string(&inner.text));
    define(writer, (Values){node->outputs, node->output_count},
           phrase(writer,
                  "tract_core_scan(body = '%s', scan = [%s], full = [%s], state = [%s], output = "
                  "[%s], reset_every_turn = true)",
                  name, text_string(&signature.scanned), text_string(&signature.whole),
                  text_string(&signature.states), text_string(&signature.outputs)));
    return NULL;
}
