#include "base/text.h"
#include "index/terms.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static void write_dim(Text *text, Dim dim);

static void write_operand(Text *text, Dim dim) {
    const Atom *atom = terms_sole_atom(dim);
    bool is_bare = !dim.terms ||
                   (atom && !dim.constant && atom->kind != DIM_DIVIDE && atom->kind != DIM_MODULO);
    text_append(text, is_bare ? "" : "(");
    write_dim(text, dim);
    text_append(text, is_bare ? "" : ")");
}

static void write_atom(Text *text, const Atom *atom) {
    static const char *const functions[] = {
        [DIM_MIN] = "min", [DIM_MAX] = "max", [DIM_BROADCAST] = "broadcast"};
    if (atom->name) {
        bool reads_as_formula = strpbrk(atom->name, " +-*/%(),");
        text_append(text,
                    (reads_as_formula ? string_quote : string_printable)(text->arena, atom->name));
    } else if (atom->kind == DIM_LOOP) {
        text_format(text, "i%d", atom->loop);
    } else if (atom->kind == DIM_TABLE) {
        text_append(text, "table[");
        write_dim(text, atom->a);
        text_append(text, "]");
    } else if (atom->kind == DIM_DIVIDE || atom->kind == DIM_MODULO) {
        write_operand(text, atom->a);
        text_append(text, atom->kind == DIM_DIVIDE ? "/" : "%");
        write_operand(text, atom->b);
    } else if (atom->kind >= DIM_MIN) {
        text_format(text, "%s(", functions[atom->kind]);
        write_dim(text, atom->a);
        text_append(text, ", ");
        write_dim(text, atom->b);
        text_append(text, ")");
    } else {
        text_format(text, "?%" PRIu32, atom->id);
    }
}

static void write_term(Text *text, Term term, bool is_first) {
    if (!is_first)
        text_append(text, term.coefficient < 0 ? " - " : " + ");
    else if (term.coefficient < 0)
        text_append(text, "-");
    if (llabs(term.coefficient) != 1)
        text_format(text, "%lld*", llabs(term.coefficient));
    const Atom *atom = term_atom(term);
    if (atom && (term.coefficient == 1 || (term.coefficient == -1 && !is_first))) {
        write_atom(text, atom);
        return;
    }
    for (int i = 0; i < term.monomial->degree; i++) {
        text_append(text, i ? "*" : "");
        write_operand(text, term.monomial->atoms[i]->self);
    }
}

static void write_dim(Text *text, Dim dim) {
    if (!dim.terms) {
        text_format(text, "%" PRId64, dim.constant);
        return;
    }
    for (int i = 0; i < dim.terms->count; i++)
        write_term(text, dim.terms->items[i], i == 0);
    if (dim.constant > 0)
        text_format(text, " + %" PRId64, dim.constant);
    else if (dim.constant < 0)
        text_format(text, " - %" PRIu64, -(uint64_t)dim.constant);
}

const char *dim_text(Dim dim, Arena *arena) {
    if (dim_name(dim))
        return string_printable(arena, dim_name(dim));
    Text text = {.arena = arena};
    write_dim(&text, dim);
    return text_string(&text);
}
