/* A user's own rule: a model whose graph only names it, with the functions `pattern`,
 * `replacement` and, optionally, `condition`. They share their inputs and attributes by name. */
#pragma once

#include "optimize/patch.h"

typedef struct UserRule {
    Rule rule;
    const Model *source;
    Function pattern, replacement, condition; /* the last has no body if there is none */
} UserRule;

/* NULL, with an error, if the model is no rule. The result lies in the model's arena. */
const UserRule *user_rule_create(const Model *source, Error *error);

/* The operator of one of the pattern's nodes. */
const Operator *user_rule_operator(const UserRule *rule, const Node *node);

/* What a match has bound the pattern's inputs and attribute variables to. */
typedef struct Bindings {
    Value **inputs;
    Node variables; /* as the attributes of a call */
} Bindings;

/* Whether the inputs have the types that the pattern declares and the condition is proven. The
 * condition's nodes are left in the builder. */
bool user_rule_holds(const UserRule *rule, const Bindings *bindings, Builder *builder);

/* Builds one of the rule's functions on the bindings, and returns its outputs. */
Value **user_rule_build(const UserRule *rule, const Function *function, const Bindings *bindings,
                        Builder *builder);
