/* Between TypeProtos and types. */
#pragma once

#include "formats/onnx/proto.h"

/* What cannot be expressed, such as a rank past the limit, becomes unknown. NULL is unknown. */
Type type_from_proto(const TypeProto *proto, Model *model);

/* How far a declaration can still be trusted, given what became of the model's inputs. */
typedef enum Trust {
    TRUST_ALL,       /* nothing changed: only what inference contradicts is replaced */
    TRUST_CONSTANTS, /* symbols were bound: sizes that inference knows replace declared names */
    TRUST_NONE,      /* sizes changed: declared constants stay only where inference agrees */
} Trust;

/* How an input's type relates to its declaration. */
Trust type_trust(const Type *type, const TypeProto *declared);

/* The declaration, which may be NULL, brought up to date. NULL if nothing is known. */
TypeProto *type_to_proto(const Type *type, const TypeProto *declared, Trust trust, Arena *arena);
