/* A user's own kernels, which a backend description lists. What they do not cover is generated. */
#pragma once

#include "adapt/backend.h"
#include "base/text.h"

typedef struct Library {
    Backend backend; /* the user's entries, and after them one that takes all that they name */
    int entry_count;
    const char *name; /* an identifier */
} Library;

typedef struct KernelCall {
    const char *function;
    const Node *node; /* as ONNX has it, whatever the layouts of the operands */
} KernelCall;

Library *library_create(const Backend *backend, Arena *arena);

/* The user's entry that takes the node once it is laid out, or NULL. */
const Support *library_entry(const Library *library, const Node *node);

/* The call that computes the node, or NULL. `library` may be NULL. */
const KernelCall *library_call(const Library *library, const Node *node, Arena *arena);

/* The declaration of the call's function and of the struct that holds its attributes. */
void kernel_declare(const KernelCall *call, Text *text);

/* The initializer of that struct, with a window's defaults and automatic padding worked out. */
void kernel_write_attributes(const KernelCall *call, Text *text);
