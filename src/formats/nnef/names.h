/* Identifiers for any names. An identifier that differs from its name has a comment, which other
 * readers pass over and ours turns back into the name:
 *
 *     # tensor net_conv_out is "net/conv;out"
 */
#pragma once

#include "base/list.h"
#include "base/table.h"
#include "base/text.h"

/* A new identifier like `name` that both Khronos and tract take. It differs in more than case from
 * those in `taken`, as it may become the name of a file. */
const char *identifier_create(Table *taken, const char *name);

/* tract's i"name", for a name that is no identifier; NULL if it is taken or not printable. */
const char *identifier_extend(Table *taken, const char *name);

/* `role` is "tensor", "symbol" or "node"; a node goes by the identifier of its first output. */
void names_record(Text *comments, const char *role, const char *identifier, const char *name);

/* What the comments in a graph.nnef record. */
Table names_read(Bytes text, Arena *arena);

/* The recorded name, or NULL. */
const char *names_find(const Table *names, const char *role, const char *identifier);
