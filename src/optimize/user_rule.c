#include "optimize/user_rule.h"

#include "base/text.h"
#include "graph/inference.h"
#include "graph/numbers.h"
#include "optimize/matching.h"

enum { MAX_PATTERN_NODES = 64, MAX_MATCH_STEPS = 100000 };

const Operator *user_rule_operator(const UserRule *rule, const Node *node) {
    return vocabulary_find(rule->source->vocabulary, node->domain, node->op_type,
                           opsets_version(&rule->pattern.opsets, node->domain));
}

static int input_position(const UserRule *rule, const char *name) {
    const Graph *pattern = rule->pattern.body;
    for (int i = 0; i < pattern->inputs.count; i++)
        if (string_equal(pattern->inputs.items[i]->name, name))
            return i;
    return -1;
}

Value **user_rule_build(const UserRule *rule, const Function *function, const Bindings *bindings,
                        Builder *builder) {
    const Graph *body = function->body;
    Node call = bindings->variables;
    call.op = &operator_call;
    call.function = function;
    call.input_count = body->inputs.count;
    call.inputs = ARENA_ARRAY(builder_arena(builder), Use, call.input_count);
    for (int i = 0; i < call.input_count; i++)
        call.inputs[i].value = bindings->inputs[input_position(rule, body->inputs.items[i]->name)];
    call.output_count = body->outputs.count;
    Value **outputs = ARENA_ARRAY(builder_arena(builder), Value *, call.output_count);
    operator_call.expand(builder, &call, outputs);
    return outputs;
}

static bool has_declared_type(const Type *type, const Type *declared, Table *sizes) {
    if (declared->element && declared->element != type->element)
        return false;
    if (declared->shape.rank != RANK_UNKNOWN && declared->shape.rank != type->shape.rank)
        return false;
    for (int axis = 0; axis < declared->shape.rank; axis++) {
        const Dim *wanted = &declared->shape.dims[axis];
        if (!dim_is_constant(*wanted)) {
            void **slot = table_pointer_slot(sizes, wanted->terms);
            wanted = *slot = *slot ? *slot : (void *)&type->shape.dims[axis];
        }
        if (dim_compare_equal(*wanted, type->shape.dims[axis]) != TRUTH_YES)
            return false;
    }
    return true;
}

bool user_rule_holds(const UserRule *rule, const Bindings *bindings, Builder *builder) {
    Arena *arena = builder_arena(builder);
    Table sizes = {.arena = arena};
    for (int i = 0; i < rule->pattern.body->inputs.count; i++) {
        const Value *variable = rule->pattern.body->inputs.items[i];
        const Type *type = &bindings->inputs[i]->type;
        if (variable->declared && !has_declared_type(type, &variable->declared->type, &sizes))
            return error_set(builder->error, "%s is %s, not %s", value_label(variable, arena),
                             type_text(type, arena), type_text(&variable->declared->type, arena));
    }
    if (!rule->condition.body)
        return true;
    Value **answers = user_rule_build(rule, &rule->condition, bindings, builder);
    for (int i = 0; i < rule->condition.body->outputs.count && !builder->error->failed; i++) {
        const Tensor *answer = answers[i]->constant;
        if (!answer || answer->element != ELEMENT_BOOL)
            return error_set(builder->error, "the condition is not known to hold for all inputs");
        for (int64_t position = 0; position < tensor_count(answer); position++)
            if (!tensor_integer(answer, position))
                return error_set(builder->error, "the condition does not hold");
    }
    return !builder->error->failed;
}

/* Matching goes through a list of goals, so that it can come back and try the other order of a
 * commutative node's inputs. */
typedef struct Goal {
    const Value *pattern;
    Value *value;
    const struct Goal *next;
} Goal;

typedef struct Match {
    const UserRule *rule;
    Patch *patch;
    Table values; /* from the pattern's to the model's */
    Bindings bindings;
    int steps_left;
} Match;

static bool match_attribute(Match *match, const Attribute *wanted, const Node *node) {
    Node *variables = &match->bindings.variables;
    const Attribute *bound =
        wanted->reference ? node_attribute(variables, wanted->reference) : wanted;
    Attribute own = node_value(node, wanted->name);
    bool is_single =
        own.type == ATTRIBUTE_INT || own.type == ATTRIBUTE_REAL || own.type == ATTRIBUTE_STRING;
    bool is_absent =
        !node_attribute(node, wanted->name) && !(is_single && node_has_default(node, &own));
    if (bound)
        return !is_absent && attribute_equal(&own, bound);
    own.name = wanted->reference;
    if (!is_absent)
        LIST_PUSH(match->patch->scratch, &variables->attributes, own);
    return true;
}

/* An attribute that the pattern leaves out must be at its default. */
static bool match_attributes(Match *match, const Node *pattern, const Node *node) {
    LIST_EACH (wanted, &pattern->attributes) {
        if (!match_attribute(match, wanted, node))
            return false;
    }
    LIST_EACH (attribute, &node->attributes) {
        if (!node_attribute(pattern, attribute->name) && !node_has_default(node, attribute))
            return false;
    }
    return true;
}

static bool commutes(const Node *node) {
    return node->input_count == 2 && node_has_flag(node, OPERATOR_COMMUTES);
}

static bool solve(Match *match, const Goal *goal);

static bool solve_inputs(Match *match, const Node *pattern, const Node *node, bool swapped,
                         const Goal *rest) {
    int count = pattern->input_count > node->input_count ? pattern->input_count : node->input_count;
    Goal *goals = ARENA_ARRAY(match->patch->scratch, Goal, count);
    for (int i = 0; i < count; i++)
        goals[i] = (Goal){node_input(pattern, i), node_input(node, swapped ? 1 - i : i),
                          i + 1 < count ? &goals[i + 1] : rest};
    return solve(match, count ? goals : rest);
}

static bool solve_producer(Match *match, const Goal *goal) {
    const Node *pattern = goal->pattern->producer;
    const Node *node = goal->value->producer;
    if (string_equal(pattern->op_type, "Constant"))
        return goal->value->constant &&
               tensor_equal(attribute_to_tensor(pattern->attributes.items, match->patch->scratch),
                            goal->value->constant) &&
               solve(match, goal->next);
    if (!node || !node->is_inferred || node->op != user_rule_operator(match->rule, pattern) ||
        goal->value->port != goal->pattern->port || node->output_count != pattern->output_count ||
        !match_attributes(match, pattern, node))
        return false;
    return solve_inputs(match, pattern, node, false, goal->next) ||
           (commutes(node) && solve_inputs(match, pattern, node, true, goal->next));
}

static bool conclude(Match *match) {
    const Graph *pattern = match->rule->pattern.body;
    for (int i = 0; i < pattern->inputs.count; i++)
        match->bindings.inputs[i] = table_get_pointer(&match->values, pattern->inputs.items[i]);
    patch_restart(match->patch);
    return user_rule_holds(match->rule, &match->bindings, &match->patch->builder);
}

static bool solve(Match *match, const Goal *goal) {
    if (!goal)
        return conclude(match);
    if (!goal->pattern || !goal->value)
        return !goal->pattern && !goal->value && solve(match, goal->next);
    const Value *bound = table_get_pointer(&match->values, goal->pattern);
    if (bound || --match->steps_left < 0)
        return bound == goal->value && solve(match, goal->next);
    int variable_count = match->bindings.variables.attributes.count;
    *table_pointer_slot(&match->values, goal->pattern) = goal->value;
    if (goal->pattern->producer ? solve_producer(match, goal) : solve(match, goal->next))
        return true;
    *table_pointer_slot(&match->values, goal->pattern) = NULL;
    match->bindings.variables.attributes.count = variable_count;
    return false;
}

static void propose(Patch *patch, Node *node) {
    const UserRule *rule = patch->rule->data;
    const Graph *pattern = rule->pattern.body;
    const Value *root = graph_output(pattern, 0);
    if (node->op != user_rule_operator(rule, root->producer) || root->port >= node->output_count)
        return;
    Match match = {rule,
                   patch,
                   {.arena = patch->scratch},
                   {.inputs = ARENA_ARRAY(patch->scratch, Value *, pattern->inputs.count)},
                   MAX_MATCH_STEPS};
    if (!solve(&match, &(Goal){root, node->outputs[root->port], NULL}))
        return;
    Value **outputs = user_rule_build(rule, &rule->replacement, &match.bindings, &patch->builder);
    for (int i = 0; i < pattern->outputs.count; i++)
        patch_replace(patch, node->outputs[graph_output(pattern, i)->port], outputs[i]);
}

static bool check_pattern_node(const UserRule *rule, const Node *node, Error *error) {
    const Operator *op = user_rule_operator(rule, node);
    if (!op || node_subgraph(node, 0))
        return error_set(error,
                         op ? "a pattern cannot hold a subgraph" : "the operator is unknown");
    if (node_is_dead(node))
        return error_set(error, "the pattern's result does not depend on it");
    bool is_constant = string_equal(node->op_type, "Constant");
    if (is_constant && (node->attributes.count != 1 || node->attributes.items[0].reference))
        return error_set(error, "a Constant must have one value; use an input for any value");
    LIST_EACH (attribute, &node->attributes) {
        const AttributeSpec *spec = operator_find_spec(op, attribute->name);
        if (!spec || spec->until || (spec->type != attribute->type && !attribute->reference))
            return error_set(error, "the attribute %s is %s",
                             string_quote(rule->source->arena, attribute->name),
                             !spec         ? "unknown"
                             : spec->until ? "an input in the newest opset; write it so"
                                           : "of the wrong type");
    }
    return true;
}

static bool check_pattern(const UserRule *rule, Error *error) {
    const Graph *pattern = rule->pattern.body;
    if (!pattern->outputs.count || pattern->outputs.count != rule->replacement.body->outputs.count)
        return error_set(error, "the pattern and the replacement must have as many outputs");
    for (int i = 0; i < pattern->outputs.count; i++)
        if (!pattern->last || graph_output(pattern, i)->producer != pattern->last)
            return error_set(error, "the pattern's outputs must be those of its last node");
    LIST_EACH (input, &pattern->inputs) {
        if (!(*input)->uses)
            return error_set(error, "the pattern does not read its input %s",
                             value_label(*input, rule->source->arena));
    }
    int count = 0;
    GRAPH_EACH_NODE (node, pattern) {
        if (++count > MAX_PATTERN_NODES)
            return error_set(error, "the pattern is past the limit of %d nodes", MAX_PATTERN_NODES);
        if (!check_pattern_node(rule, node, error))
            return node_locate(node, error);
    }
    return true;
}

static bool binds_variable(const Graph *pattern, const char *name) {
    GRAPH_EACH_NODE (node, pattern) {
        LIST_EACH (attribute, &node->attributes) {
            if (attribute->reference && string_equal(attribute->reference, name))
                return true;
        }
    }
    return false;
}

/* The replacement and the condition may use only what the pattern binds. */
static bool check_names(const UserRule *rule, const Function *function, Error *error) {
    Arena *arena = rule->source->arena;
    LIST_EACH (input, &function->body->inputs) {
        if (input_position(rule, (*input)->name) < 0)
            return error_set(error, "the %s takes %s, which is no input of the pattern",
                             function->name, value_label(*input, arena));
    }
    GRAPH_EACH_NODE (node, function->body) {
        LIST_EACH (attribute, &node->attributes) {
            if (attribute->reference && !binds_variable(rule->pattern.body, attribute->reference))
                return error_set(error, "the %s uses the variable %s, which the pattern lacks",
                                 function->name, string_quote(arena, attribute->reference));
        }
    }
    return true;
}

static bool find_functions(UserRule *rule, Error *error) {
    LIST_EACH (each, &rule->source->functions) {
        const char *name = (*each)->name;
        Function *part = string_equal(name, "pattern")       ? &rule->pattern
                         : string_equal(name, "replacement") ? &rule->replacement
                         : string_equal(name, "condition")   ? &rule->condition
                                                             : NULL;
        if (!part)
            return error_set(error, "the function %s is none of pattern, replacement and condition",
                             string_quote(rule->source->arena, name));
        *part = **each;
        if (!part->opsets.count)
            part->opsets = rule->source->opsets;
    }
    return (rule->pattern.body && rule->replacement.body) ||
           error_set(error, "a rule must define the functions pattern and replacement");
}

const UserRule *user_rule_create(const Model *source, Error *error) {
    UserRule *rule = ARENA_NEW(source->arena, UserRule);
    rule->source = source;
    rule->rule = (Rule){
        string_printable(source->arena, source->graph->name),
        string_format(source->arena, "From %s", string_printable(source->arena, source->source)),
        propose, RULE_ANY_COST, rule};
    if (find_functions(rule, error) && check_pattern(rule, error) &&
        check_names(rule, &rule->replacement, error) &&
        (!rule->condition.body || check_names(rule, &rule->condition, error)))
        return rule;
    error_locate(error, "%s", source->source);
    return NULL;
}
