#include "schedule/hardware.h"

#include "base/file.h"
#include "base/integer.h"
#include "base/table.h"
#include "base/text.h"
#include "schedule/network.h"

#include <math.h>
#include <string.h>
#include <sys/stat.h>

typedef LIST(int) CoreIds;

typedef struct Reader {
    Hardware *hardware;
    const Yaml *root;
    Arena *arena;
    Error *error;
    Table files, cores; /* by path, and by content */
    Wirings wirings;
} Reader;

/* Stream finds a bare name anywhere under its own inputs, and other paths from its own root. Away
 * from that tree, the nearest file of that name in a `cores` folder is the one that is meant. */
static const char *find_core_file(Reader *reader, const Yaml *reference) {
    static const char *const places[] = {"cores", ".", "../cores", "../../cores"};
    Arena *arena = reader->arena;
    const char *folder = path_folder(reference->file, arena);
    const char *name = path_name(reference->text, arena);
    const char *beside = string_format(arena, "%s/%s", folder, reference->text);
    if (!string_equal(name, reference->text)) {
        if (reference->text[0] != '/' && path_resolve(beside, arena))
            return beside;
        if (path_resolve(reference->text, arena))
            return reference->text;
    }
    for (int place = 0; place < COUNT_OF(places); place++) {
        const char *path = string_format(arena, "%s/%s/%s", folder, places[place], name);
        if (path_resolve(path, arena) && !path_same_file(path, reference->file))
            return path;
    }
    yaml_fail(reference, reader->error, "cannot find the core file \"%s\"", reference->text);
    error_note(reader->error, "looked in %s and in the cores folders in and above it", folder);
    return NULL;
}

static void append_content(Text *content, const Yaml *node) {
    text_format(content, "%s\n%s\n%d\n", node->key ? node->key->text : "", node->text,
                node->items.count);
    LIST_EACH (item, &node->items)
        append_content(content, item);
}

/* Equal descriptions give one core, so that a tile's cost on it is found once. */
static const Core *intern_core(Reader *reader, const Yaml *description) {
    Text content = {.arena = reader->arena};
    LIST_EACH (item, &description->items)
        append_content(&content, item);
    void **slot = table_name_slot(&reader->cores, text_string(&content));
    if (!*slot)
        *slot = (void *)core_read(description, &reader->hardware->warnings, reader->arena,
                                  reader->error);
    return *slot;
}

/* Cores lie outside the chip's folder in Stream's own tree, but a message must not come to quote
 * from any other file of the user's. */
static bool is_yaml_file(const char *path, Arena *arena) {
    const char *target = path_resolve(path, arena);
    struct stat status;
    return target && (string_has_suffix(target, ".yaml") || string_has_suffix(target, ".yml")) &&
           stat(target, &status) == 0 && S_ISREG(status.st_mode);
}

static const Core *read_core(Reader *reader, const Yaml *node) {
    if (node->kind != YAML_SCALAR)
        return intern_core(reader, node);
    const char *path = find_core_file(reader, node);
    if (!path)
        return NULL;
    if (!is_yaml_file(path, reader->arena)) {
        yaml_fail(node, reader->error, "the core file %s is not a regular .yaml file",
                  string_quote(reader->arena, node->text));
        return NULL;
    }
    void **slot = table_name_slot(&reader->files, path);
    if (!*slot) {
        const Yaml *file = yaml_read(path, YAML_REPEATS_REPLACE, reader->arena, reader->error);
        *slot = file ? (void *)intern_core(reader, file) : NULL;
        LIST_PUSH(reader->arena, &reader->hardware->core_files, path);
    }
    return *slot;
}

static bool read_sites(Reader *reader) {
    const Yaml *cores = yaml_require(reader->root, "cores", reader->error);
    if (!yaml_expect(cores, YAML_MAP, reader->error))
        return false;
    if (cores->items.count < 1 || cores->items.count > MAX_CORES)
        return yaml_fail(cores, reader->error, "expected 1 to %d cores", MAX_CORES);
    Hardware *hardware = reader->hardware;
    for (int site = 0; site < cores->items.count; site++)
        LIST_PUSH(reader->arena, &hardware->sites, (Site){0});
    LIST_EACH (node, &cores->items) {
        Site *site =
            &hardware->sites
                 .items[yaml_integer(node->key, 0, cores->items.count - 1, 0, reader->error)];
        if (site->core || node->earlier_line)
            return yaml_fail(node, reader->error, "this core id is used twice");
        site->core = read_core(reader, node);
        if (reader->error->failed)
            return false;
    }
    return true;
}

static int read_core_id(Reader *reader, const Yaml *node) {
    return (int)yaml_integer(node, 0, reader->hardware->sites.count - 1, 0, reader->error);
}

static CoreIds read_core_ids(Reader *reader, const Yaml *node) {
    CoreIds ids = {0};
    const Yaml *list = yaml_split(node, reader->arena);
    YAML_EACH (item, list, reader->error)
        LIST_PUSH(reader->arena, &ids, read_core_id(reader, item));
    if (node && ids.count < 2)
        yaml_fail(node, reader->error, "expected two or more core ids");
    return ids;
}

static int add_store(Reader *reader, int site, Operand operand) {
    const Memory *memory = core_top_memory(reader->hardware->sites.items[site].core, operand);
    const Lane *lanes = memory->lanes[operand];
    LIST_PUSH(reader->arena, &reader->hardware->stores,
              (Store){memory, site, lanes[TO_BELOW].width, lanes[FROM_ABOVE].width});
    return reader->hardware->stores.count - 1;
}

/* `owners` gives, for each site, the first site with which it shares its outermost memories. */
static void add_stores(Reader *reader, const int *owners, int dram_site) {
    Hardware *hardware = reader->hardware;
    for (int id = 0; id < hardware->sites.count; id++) {
        Site *site = &hardware->sites.items[id];
        for (int operand = 0; operand < OPERAND_COUNT; operand++) {
            int first = 0;
            while (id != dram_site &&
                   core_top_memory(site->core, first) != core_top_memory(site->core, operand))
                first++;
            site->stores[operand] = owners[id] != id
                                        ? hardware->sites.items[owners[id]].stores[operand]
                                    : first < operand ? site->stores[first]
                                                      : add_store(reader, id, operand);
        }
    }
    hardware->dram = hardware->sites.items[dram_site].stores[OPERAND_OUTPUT];
}

static void share(Reader *reader, const Yaml *group, int *owners, int first, int second) {
    const Site *sites = reader->hardware->sites.items;
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        if (core_top_memory(sites[first].core, operand)->size !=
            core_top_memory(sites[second].core, operand)->size)
            yaml_fail(group, reader->error,
                      "cores %d and %d cannot share outermost memories of different sizes", first,
                      second);
    int kept = (int)integer_min(owners[first], owners[second]);
    int merged = (int)integer_max(owners[first], owners[second]);
    for (int site = merged; kept != merged && site < reader->hardware->sites.count; site++)
        owners[site] = owners[site] == merged ? kept : owners[site];
}

static const int *read_sharing(Reader *reader, int dram_site) {
    int *owners = ARENA_ARRAY(reader->arena, int, reader->hardware->sites.count);
    for (int site = 0; site < reader->hardware->sites.count; site++)
        owners[site] = site;
    const Yaml *groups = yaml_find(reader->root, "core_memory_sharing");
    YAML_EACH (group, groups, reader->error) {
        CoreIds ids = read_core_ids(reader, group);
        LIST_EACH (id, &ids) {
            if (*id == dram_site)
                yaml_fail(group, reader->error, "core %d is the DRAM, which no core shares", *id);
            share(reader, group, owners, ids.items[0], *id);
        }
    }
    return owners;
}

static void add_channel(Reader *reader, Channel channel) {
    LIST_PUSH(reader->arena, &reader->hardware->channels, channel);
}

/* Wires the newest channel. */
static void wire(Reader *reader, const int *senders, int sender_count, const int *receivers,
                 int receiver_count) {
    Wiring wiring = {.channel = reader->hardware->channels.count - 1};
    for (int sender = 0; sender < sender_count; sender++)
        LIST_PUSH(reader->arena, &wiring.senders, senders[sender]);
    for (int receiver = 0; receiver < receiver_count; receiver++)
        LIST_PUSH(reader->arena, &wiring.receivers, receivers[receiver]);
    LIST_PUSH(reader->arena, &reader->wirings, wiring);
}

static void connect_cores(Reader *reader, Channel channel, CoreIds ids, bool is_bus) {
    if (is_bus) {
        channel.name = string_format(reader->arena, "bus %d", reader->hardware->channels.count);
        add_channel(reader, channel);
        wire(reader, ids.items, ids.count, ids.items, ids.count);
        return;
    }
    for (int from = 0; from < 2 && ids.count == 2; from++) {
        const int *sender = &ids.items[from];
        const int *receiver = &ids.items[1 - from];
        channel.name = string_format(reader->arena, "link %d to %d", *sender, *receiver);
        add_channel(reader, channel);
        wire(reader, sender, 1, receiver, 1);
    }
}

static double read_bandwidth(const Yaml *map, const char *key, Error *error) {
    return yaml_real(yaml_require(map, key, error), 1e-3, 1e15, 1, error);
}

static void read_connections(Reader *reader, double energy) {
    Error *error = reader->error;
    const Yaml *connections = yaml_require(reader->root, "core_connectivity", error);
    YAML_EACH (node, connections, error) {
        if (reader->hardware->format == HARDWARE_2024) {
            CoreIds ids = read_core_ids(reader, node);
            Channel channel = {NULL, read_bandwidth(reader->root, "bandwidth", error), energy};
            connect_cores(reader, channel, ids, ids.count > 2);
            continue;
        }
        yaml_expect_keys(node, "type|cores|bandwidth|unit_energy_cost", error);
        bool is_bus = yaml_choice(yaml_find(node, "type"), "link|bus", 0, error);
        CoreIds ids = read_core_ids(reader, yaml_require(node, "cores", error));
        if (!is_bus && ids.count != 2)
            yaml_fail(node, error, "a link joins two cores; for more, say \"type: bus\"");
        Channel channel = {NULL, read_bandwidth(node, "bandwidth", error),
                           energy_read(yaml_find(node, "unit_energy_cost"), energy, error)};
        connect_cores(reader, channel, ids, is_bus);
    }
}

/* The 2024 format joins every core to DRAM, by one channel for each port that DRAM has. */
static void connect_dram(Reader *reader, double energy) {
    const Store *dram = &reader->hardware->stores.items[reader->hardware->dram];
    const Lane *lanes = dram->memory->lanes[OPERAND_OUTPUT];
    int count = reader->hardware->sites.count;
    int *all = ARENA_ARRAY(reader->arena, int, count);
    for (int site = 0; site < count; site++)
        all[site] = site;
    bool one_port = lanes[TO_BELOW].port == lanes[FROM_ABOVE].port;
    add_channel(reader, (Channel){one_port ? "DRAM channel" : "DRAM writes",
                                  (double)dram->write_width, energy});
    wire(reader, all, count, &dram->site, 1);
    if (!one_port)
        add_channel(reader, (Channel){"DRAM reads", (double)dram->read_width, energy});
    wire(reader, &dram->site, 1, all, count);
}

/* Stream 2 can cap a core's transfers at a measured rate, which here caps its channels. */
static void read_measured_bandwidths(Reader *reader) {
    const Yaml *rates = yaml_find(reader->root, "bandwidth");
    if (!yaml_expect(rates, YAML_MAP, reader->error))
        return;
    double *caps = ARENA_ARRAY(reader->arena, double, reader->hardware->sites.count);
    for (int site = 0; site < reader->hardware->sites.count; site++)
        caps[site] = INFINITY;
    LIST_EACH (rate, &rates->items) {
        Yaml id = *rate->key;
        id.text = string_from_bytes(reader->arena, id.text, strcspn(id.text, "."));
        double *cap = &caps[read_core_id(reader, &id)];
        *cap = fmin(*cap, read_bandwidth(rate, "contiguous", reader->error));
    }
    LIST_EACH (wiring, &reader->wirings) {
        Channel *capped = &reader->hardware->channels.items[wiring->channel];
        LIST_EACH (sender, &wiring->senders)
            capped->bandwidth = fmin(capped->bandwidth, caps[*sender]);
    }
}

/* The id of the DRAM's core. */
static int read_dram(Reader *reader) {
    Hardware *hardware = reader->hardware;
    if (hardware->format == HARDWARE_2026)
        return read_core_id(reader, yaml_find(reader->root, "offchip_core_id"));
    const Yaml *node = yaml_find(reader->root, "offchip_core");
    if (!node)
        yaml_fail(reader->root, reader->error,
                  "there is no DRAM: give \"offchip_core\" or \"offchip_core_id\"");
    else
        LIST_PUSH(reader->arena, &hardware->sites, (Site){.core = read_core(reader, node)});
    return hardware->sites.count - 1;
}

static bool read_chip(Reader *reader) {
    Hardware *hardware = reader->hardware;
    Error *error = reader->error;
    hardware->format = yaml_find(reader->root, "offchip_core_id") ? HARDWARE_2026 : HARDWARE_2024;
    if (!yaml_expect_keys(reader->root,
                          "name|cores|offchip_core|offchip_core_id|core_connectivity|bandwidth|"
                          "unit_energy_cost|core_memory_sharing|core_coordinates|technology_node|"
                          "memory_aliases|kernel_library|reconfiguration",
                          error) ||
        !read_sites(reader))
        return false;
    int dram_site = read_dram(reader);
    if (error->failed)
        return false;
    if (core_top_memory(hardware->sites.items[dram_site].core, OPERAND_OUTPUT)->operands !=
        ALL_OPERANDS)
        return yaml_fail(reader->root, error, "the DRAM must hold I1, I2 and O");
    add_stores(reader, read_sharing(reader, dram_site), dram_site);
    double energy = energy_read(yaml_find(reader->root, "unit_energy_cost"), 0, error);
    read_connections(reader, energy);
    if (hardware->format == HARDWARE_2024)
        connect_dram(reader, energy);
    else
        read_measured_bandwidths(reader);
    return !error->failed;
}

static bool read_lone_core(Reader *reader) {
    const Core *core =
        core_read(reader->root, &reader->hardware->warnings, reader->arena, reader->error);
    if (!core)
        return false;
    reader->hardware->format = HARDWARE_LONE_CORE;
    LIST_PUSH(reader->arena, &reader->hardware->sites, (Site){.core = core});
    add_stores(reader, (const int[]){0}, 0);
    return true;
}

static bool check_reachable(const Hardware *hardware, Error *error) {
    for (int store = 0; store < hardware->stores.count; store++)
        if (!hardware_route(hardware, hardware->dram, store)->exists)
            return yaml_fail(yaml_find(hardware->origin, "core_connectivity"), error,
                             "nothing joins core %d to the DRAM",
                             hardware->stores.items[store].site);
    return true;
}

const Hardware *hardware_read(const Yaml *description, Arena *arena, Error *error) {
    Hardware *hardware = ARENA_NEW(arena, Hardware);
    Reader reader = {
        hardware, description, arena, error, .files = {.arena = arena}, .cores = {.arena = arena}};
    hardware->origin = description;
    hardware->warnings.arena = arena;
    hardware->name = yaml_string(yaml_require(description, "name", error), "", error);
    bool is_core = yaml_find(description, "memories") || yaml_find(description, "type");
    if (error->failed || !(is_core ? read_lone_core(&reader) : read_chip(&reader)))
        return NULL;
    network_find_routes(hardware, &reader.wirings, arena);
    return check_reachable(hardware, error) ? hardware : NULL;
}

const char *hardware_store_name(const Hardware *hardware, int store, Arena *arena) {
    const Store *named = &hardware->stores.items[store];
    return string_format(arena, "core %d %s", named->site, named->memory->name);
}

bool hardware_computes(const Hardware *hardware, int site) {
    return hardware->sites.items[site].core->unit_count &&
           (hardware->format == HARDWARE_LONE_CORE ||
            site != hardware->stores.items[hardware->dram].site);
}

int hardware_read_worker(const Hardware *hardware, const Yaml *id, Error *error) {
    int site = (int)yaml_integer(id, 0, INT32_MAX, 0, error);
    if (site < hardware->sites.count && hardware_computes(hardware, site))
        return site;
    yaml_fail(id, error, "%s has no core %d that computes", hardware->origin->file, site);
    return 0;
}

double hardware_copy_energy(const Hardware *hardware, int from, int to, int64_t bits) {
    const Store *sender = &hardware->stores.items[from];
    const Store *receiver = &hardware->stores.items[to];
    return (double)integer_ceil_divide(bits, sender->read_width) * sender->memory->read_energy +
           (double)integer_ceil_divide(bits, receiver->write_width) *
               receiver->memory->write_energy;
}
