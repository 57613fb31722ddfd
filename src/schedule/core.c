#include "schedule/core.h"

#include "base/decimal.h"
#include "base/integer.h"
#include "schedule/memory_energy.h"

#include <math.h>
#include <string.h>

#define AXIS_NAMES "D1|D2|D3|D4|D5|D6"
#define OPERAND_NAMES "I1|I2|O"
#define DIRECTION_NAMES "fh|tl|fl|th"

static const int64_t MAX_MEMORY_BITS = (int64_t)1 << 60;
static const int64_t MAX_UNIT_COUNT = (int64_t)1 << 40;

double energy_read(const Yaml *node, double fallback, Error *error) {
    return yaml_real(node, 0, MAX_ENERGY, fallback, error);
}

NamedLoops named_loops_read(const Yaml *list, Arena *arena, Error *error) {
    NamedLoops loops = {0};
    YAML_EACH (item, list, error) {
        const Yaml *parts = yaml_split(item, arena);
        if (parts->kind != YAML_LIST || parts->items.count < 1 || parts->items.count > 2) {
            yaml_fail(item, error, "expected a loop and a count, such as \"K, 32\"");
            break;
        }
        const Yaml *count = parts->items.count == 2 ? &parts->items.items[1] : NULL;
        NamedLoop loop = {yaml_string(&parts->items.items[0], "", error), COUNT_OPEN};
        if (count && string_equal(count->text, "all"))
            loop.count = COUNT_ALL;
        else if (count && !string_equal(count->text, "*"))
            loop.count = yaml_integer(count, 1, INT32_MAX, 1, error);
        LIST_PUSH(arena, &loops, loop);
    }
    return loops;
}

Dataflow dataflow_read(const Yaml *map, Arena *arena, Error *error) {
    Dataflow dataflow = {0};
    if (!yaml_expect_keys(map, AXIS_NAMES, error))
        return dataflow;
    LIST_EACH (item, &map->items) {
        int axis = yaml_choice(item->key, AXIS_NAMES, 0, error);
        dataflow.given |= 1U << axis;
        dataflow.axes[axis] = named_loops_read(item, arena, error);
    }
    return dataflow;
}

static unsigned read_set(const Yaml *list, const char *choices, Error *error) {
    unsigned set = 0;
    YAML_EACH (item, list, error)
        set |= 1U << yaml_choice(item, choices, 0, error);
    return set;
}

static int64_t read_width(const Yaml *node, int64_t fallback, Error *error) {
    return yaml_integer(node, 1, INT32_MAX, fallback, error);
}

static bool direction_reads(Direction direction) {
    return direction == TO_BELOW || direction == TO_ABOVE;
}

/* The port's number among the memory's. Names such as "rw_port_1" say which way it can move. */
static int read_port(const Yaml *name, Direction direction, const char *names[MAX_PORTS],
                     Error *error) {
    const char *text = yaml_string(name, "", error);
    if (!name)
        return 0;
    const char *own = direction_reads(direction) ? "r_port_" : "w_port_";
    if (strncmp(text, own, strlen(own)) != 0 && strncmp(text, "rw_port_", strlen("rw_port_")) != 0)
        yaml_fail(name, error, "\"%s\" cannot %s: expected %sN or rw_port_N", text,
                  direction_reads(direction) ? "read" : "write", own);
    for (int port = 0; port < MAX_PORTS; port++) {
        if (!names[port])
            names[port] = text;
        if (string_equal(names[port], text))
            return port;
    }
    yaml_fail(name, error, "a memory has at most %d ports", MAX_PORTS);
    return 0;
}

/* The 2024 format: widths for the whole memory, and a map of port names for each operand. */
static void read_ports_by_operand(const Yaml *node, Memory *memory, Error *error) {
    const Yaml *ports = yaml_require(node, "ports", error);
    const Yaml *operands = yaml_find(node, "operands");
    if (error->failed || !yaml_expect(ports, YAML_LIST, error))
        return;
    if (ports->items.count != operands->items.count) {
        yaml_fail(ports, error, "%d entries for %d operands", ports->items.count,
                  operands->items.count);
        return;
    }
    Lane read = {.width = read_width(yaml_require(node, "r_bw", error), 1, error)};
    Lane write = {.width = read_width(yaml_require(node, "w_bw", error), 1, error)};
    read.granule = read_width(yaml_find(node, "min_r_granularity"), read.width, error);
    write.granule = read_width(yaml_find(node, "min_w_granularity"), write.width, error);
    const char *names[MAX_PORTS] = {0};
    for (int entry = 0; entry < ports->items.count; entry++) {
        const Yaml *map = &ports->items.items[entry];
        int operand = yaml_choice(&operands->items.items[entry], OPERAND_NAMES, 0, error);
        if (!yaml_expect_keys(map, DIRECTION_NAMES, error))
            return;
        LIST_EACH (name, &map->items) {
            Direction direction = yaml_choice(name->key, DIRECTION_NAMES, 0, error);
            Lane *lane = &memory->lanes[operand][direction];
            *lane = direction_reads(direction) ? read : write;
            lane->port = read_port(name, direction, names, error);
        }
    }
}

/* The 2026 format: each port has its widths, and lists the moves that it serves. */
static void read_ports_by_name(const Yaml *node, Memory *memory, Arena *arena, Error *error) {
    const Yaml *ports = yaml_require(node, "ports", error);
    const char *names[MAX_PORTS] = {0};
    YAML_EACH (port, ports, error) {
        yaml_expect_keys(port, "name|type|bandwidth_min|bandwidth_max|allocation", error);
        yaml_choice(yaml_find(port, "type"), "read|write|read_write", 0, error);
        Lane lane = {.width = read_width(yaml_require(port, "bandwidth_max", error), 1, error),
                     .granule = read_width(yaml_require(port, "bandwidth_min", error), 1, error)};
        const Yaml *moves = yaml_require(port, "allocation", error);
        YAML_EACH (move, moves, error) {
            const Yaml *parts = yaml_split(move, arena);
            if (parts->items.count != 2) {
                yaml_fail(move, error, "expected an operand and a direction, such as \"I1, tl\"");
                return;
            }
            int operand = yaml_choice(&parts->items.items[0], OPERAND_NAMES, 0, error);
            Direction direction = yaml_choice(&parts->items.items[1], DIRECTION_NAMES, 0, error);
            lane.port = read_port(yaml_require(port, "name", error), direction, names, error);
            memory->lanes[operand][direction] = lane;
        }
    }
}

/* An outermost memory may name no ports for what lies above it; it then uses those that it has. */
static void complete_top_lanes(Memory *memory, Operand operand) {
    Lane *lanes = memory->lanes[operand];
    Lane write = memory->lanes[OPERAND_OUTPUT][FROM_BELOW];
    if (!lanes[FROM_ABOVE].width)
        lanes[FROM_ABOVE] = write.width ? write : lanes[TO_BELOW];
    if (!lanes[TO_ABOVE].width)
        lanes[TO_ABOVE] = lanes[TO_BELOW];
}

static void check_lanes(const Yaml *node, const Memory *memory, Error *error) {
    static const char *const operands[] = {"I1", "I2", "O"};
    static const char *const directions[] = {"fh", "tl", "fl", "th"};
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        int needed = operand == OPERAND_OUTPUT ? DIRECTION_COUNT : FROM_BELOW;
        for (int direction = 0; memory->operands >> operand & 1 && direction < needed; direction++)
            if (!memory->lanes[operand][direction].width)
                yaml_fail(node, error, "no port serves \"%s, %s\"", operands[operand],
                          directions[direction]);
    }
}

static MemoryShape read_shape(const Yaml *node, const Memory *memory, Error *error) {
    MemoryShape shape = {yaml_choice(yaml_find(node, "mem_type"), MEMORY_KIND_NAMES, 0, error),
                         (double)memory->size, 1, 1};
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        shape.width = fmax(shape.width, (double)memory->lanes[operand][TO_BELOW].width);
        for (int direction = 0; direction < DIRECTION_COUNT; direction++)
            shape.ports = fmax(shape.ports, memory->lanes[operand][direction].port + 1);
    }
    return shape;
}

/* Where CACTI is asked for, the file's own figures stand if it has both, and else a fit's. */
static void read_energies(const Yaml *node, Memory *memory, Text *warnings, Error *error) {
    const Yaml *asks = yaml_find(node, "auto_cost_extraction");
    if (!yaml_bool(asks, false, error)) {
        memory->read_energy = energy_read(yaml_require(node, "r_cost", error), 0, error);
        memory->write_energy = energy_read(yaml_require(node, "w_cost", error), 0, error);
        return;
    }
    MemoryShape shape = read_shape(node, memory, error);
    const Yaml *read = yaml_find(node, "r_cost");
    const Yaml *write = yaml_find(node, "w_cost");
    /* A 0 only holds the place of CACTI's figure. */
    bool is_given = energy_read(read, 0, error) > 0 && energy_read(write, 0, error) > 0;
    memory->read_energy =
        is_given ? energy_read(read, 0, error) : memory_energy_estimate(shape, false);
    memory->write_energy =
        is_given ? energy_read(write, 0, error) : memory_energy_estimate(shape, true);
    text_format(warnings, "%s:%d: CACTI is not run: %s takes r_cost ",
                string_printable(warnings->arena, asks->file), asks->line,
                string_quote(warnings->arena, memory->name));
    decimal_append_rounded(warnings, memory->read_energy, 3);
    text_append(warnings, " and w_cost ");
    decimal_append_rounded(warnings, memory->write_energy, 3);
    text_append(
        warnings,
        is_given ? " from the file\n"
                 : " from a fit to it, which may be off by a factor of 2; give both to set them\n");
}

static void read_memory(const Yaml *node, Memory *memory, Text *warnings, Arena *arena,
                        Error *error) {
    yaml_expect_keys(node,
                     "size|r_cost|w_cost|area|latency|mem_type|auto_cost_extraction|operands|ports|"
                     "served_dimensions|force_double_buffering|r_bw|w_bw|r_port|w_port|"
                     "rw_port|min_r_granularity|min_w_granularity",
                     error);
    *memory = (Memory){
        .name = node->key->text,
        .size = yaml_integer(yaml_require(node, "size", error), 1, MAX_MEMORY_BITS, 1, error),
        .must_double_buffer = yaml_bool(yaml_find(node, "force_double_buffering"), false, error)};
    memory->operands = read_set(yaml_require(node, "operands", error), OPERAND_NAMES, error);
    memory->axes = read_set(yaml_require(node, "served_dimensions", error), AXIS_NAMES, error);
    if (yaml_find(node, "r_bw") || yaml_find(node, "w_bw"))
        read_ports_by_operand(node, memory, error);
    else
        read_ports_by_name(node, memory, arena, error);
    read_energies(node, memory, warnings, error);
    if (node->earlier_line)
        yaml_fail(node, error, "the memory on line %d has this name too", node->earlier_line);
}

static void read_array(const Yaml *array, Core *core, Error *error) {
    yaml_expect_keys(array,
                     "dimensions|sizes|unit_energy|unit_area|systolic_dimensions|input_precision|"
                     "is_imc|imc_type|adc_resolution|bit_serial_precision",
                     error);
    if (yaml_bool(yaml_find(array, "is_imc"), false, error))
        yaml_fail(yaml_find(array, "is_imc"), error, "in-memory-compute cores are not supported");
    const Yaml *names = yaml_require(array, "dimensions", error);
    const Yaml *sizes = yaml_require(array, "sizes", error);
    if (!yaml_expect(names, YAML_LIST, error) || !yaml_expect(sizes, YAML_LIST, error))
        return;
    if (names->items.count != sizes->items.count) {
        yaml_fail(sizes, error, "%d sizes for %d dimensions", sizes->items.count,
                  names->items.count);
        return;
    }
    for (int entry = 0; entry < names->items.count; entry++)
        core->axis_sizes[yaml_choice(&names->items.items[entry], AXIS_NAMES, 0, error)] =
            yaml_integer(&sizes->items.items[entry], 0, INT32_MAX, 1, error);
    for (int axis = 0; axis < MAX_ARRAY_AXES; axis++)
        core->unit_count = integer_multiply(core->unit_count, core->axis_sizes[axis]);
    if (core->unit_count > MAX_UNIT_COUNT)
        yaml_fail(sizes, error, "more than 2^40 units");
    core->unit_energy = energy_read(yaml_require(array, "unit_energy", error), 0, error);
    core->systolic_axes = read_set(yaml_find(array, "systolic_dimensions"), AXIS_NAMES, error);
}

static void read_memories(const Yaml *memories, Core *core, Text *warnings, Arena *arena,
                          Error *error) {
    if (!yaml_expect(memories, YAML_MAP, error))
        return;
    if (memories->items.count >= MAX_CORE_MEMORIES) {
        yaml_fail(memories, error, "a core has at most %d memories", MAX_CORE_MEMORIES - 1);
        return;
    }
    LIST_EACH (memory, &memories->items)
        read_memory(memory, &core->memories[core->memory_count++], warnings, arena, error);
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        const Memory *top = core_top_memory(core, operand);
        if (top)
            complete_top_lanes(&core->memories[top - core->memories], operand);
        else
            yaml_fail(memories, error, "each of I1, I2 and O needs a memory");
    }
    for (int memory = 0; memory < core->memory_count; memory++)
        check_lanes(&memories->items.items[memory], &core->memories[memory], error);
}

const Core *core_read(const Yaml *description, Text *warnings, Arena *arena, Error *error) {
    const Yaml *type = yaml_find(description, "type");
    if (type && !strncmp(type->text, "aie", strlen("aie")))
        yaml_fail(type, error, "AIE cores are not supported");
    yaml_choice(type,
                "compute|memory|shim|offchip|zigzag.compute|zigzag.memory|zigzag.shim|"
                "zigzag.offchip",
                0, error);
    yaml_expect_keys(description,
                     "name|type|memories|operational_array|dataflows|operator_types|"
                     "operand_precision|banks",
                     error);
    Core *core = ARENA_NEW(arena, Core);
    core->name = yaml_string(yaml_require(description, "name", error), "", error);
    core->origin = yaml_find(description, "memories");
    core->unit_count = 1;
    for (int axis = 0; axis < MAX_ARRAY_AXES; axis++)
        core->axis_sizes[axis] = 1;
    read_array(yaml_require(description, "operational_array", error), core, error);
    read_memories(yaml_require(description, "memories", error), core, warnings, arena, error);
    core->dataflow = dataflow_read(yaml_find(description, "dataflows"), arena, error);
    const Yaml *operators = yaml_find(description, "operator_types");
    YAML_EACH (name, operators, error)
        LIST_PUSH(arena, &core->operators, yaml_string(name, "", error));
    return error->failed ? NULL : core;
}

const Memory *core_top_memory(const Core *core, Operand operand) {
    for (int memory = core->memory_count - 1; memory >= 0; memory--)
        if (core->memories[memory].operands >> operand & 1)
            return &core->memories[memory];
    return NULL;
}

bool core_runs(const Core *core, const char *op_type) {
    LIST_EACH (name, &core->operators) {
        if (string_equal(*name, op_type))
            return true;
    }
    return core->unit_count && !core->operators.count;
}
