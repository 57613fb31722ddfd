#include "formats/nnef/bundle.h"

#include "base/bytes.h"
#include "base/file.h"
#include "base/text.h"
#include "formats/archives.h"

enum { TAR_SIGNATURE_OFFSET = 257 };

bool is_archive(Bytes contents) {
    return bytes_have_prefix(contents, "\x1F\x8B") ||
           (contents.size > TAR_SIGNATURE_OFFSET &&
            bytes_have_prefix(bytes_skip(contents, TAR_SIGNATURE_OFFSET), "ustar"));
}

static bool find_in_folder(const Bundle *bundle, const char *name, Bytes *contents, Error *error) {
    const char *path = NULL;
    return path_find_companion(bundle->path, name, "the file", &path, bundle->arena, error) &&
           path && file_map(path, contents, bundle->arena, error) &&
           source_check_downloaded(*contents, error);
}

bool bundle_find(const Bundle *bundle, const char *name, Bytes *contents, Error *error) {
    name = string_format(bundle->arena, "%s%s", bundle->prefix, name + strspn(name, "/"));
    if (bundle->path)
        return find_in_folder(bundle, name, contents, error);
    const Bytes *member = table_get_name(&bundle->members, name);
    if (member)
        *contents = *member;
    return member;
}

/* An archive made from outside the model's folder has that folder's name before each file's. */
static bool open_archive(Bytes contents, size_t *room, Bundle *bundle, Arena *arena, Error *error) {
    room = room ? room : ARENA_COPY(arena, size_t, &(size_t){archive_room(contents)}, 1);
    *bundle = (Bundle){.members = {.arena = arena}, .room = room, .arena = arena};
    ArchiveMembers members = {0};
    if (!archive_unpack(contents, room, &members, arena, error))
        return false;
    LIST_EACH (member, &members) {
        const char *name = member->name;
        while (bytes_have_prefix(bytes_of_string(name), "./"))
            name += 2;
        *table_name_slot(&bundle->members, name) = &member->contents;
        const char *last = strrchr(name, '/') ? strrchr(name, '/') + 1 : name;
        size_t length = (size_t)(last - name);
        if (string_equal(last, "graph.nnef") &&
            (!bundle->prefix || length < strlen(bundle->prefix))) {
            bundle->prefix = string_from_bytes(arena, name, length);
            bundle->graph = member->contents;
        }
    }
    return bundle->prefix || error_set(error, "not a model: the archive holds no graph.nnef");
}

bool bundle_open(const Source *source, Bundle *bundle, Arena *arena, Error *error) {
    if (is_archive(source->contents))
        return open_archive(source->contents, NULL, bundle, arena, error);
    *bundle = (Bundle){.prefix = "", .graph = source->contents, .arena = arena};
    if (!source->path)
        return true;
    bool is_folder = path_is_folder(source->path);
    bundle->path = is_folder ? string_format(arena, "%s/graph.nnef", source->path) : source->path;
    return !is_folder || bundle_find(bundle, "graph.nnef", &bundle->graph, error) ||
           error_set(error, "not a model: the folder holds no graph.nnef");
}

bool bundle_open_inner(const Bundle *outer, const char *label, Bundle *inner, Error *error) {
    Arena *arena = outer->arena;
    Bytes contents;
    if (bundle_find(outer, string_format(arena, "%s.nnef.tar", label), &contents, error) ||
        bundle_find(outer, string_format(arena, "%s.nnef.tgz", label), &contents, error))
        return open_archive(contents, outer->room, inner, arena, error);
    *inner = *outer;
    inner->prefix = string_format(arena, "%s%s/", outer->prefix, label);
    return bundle_find(inner, "graph.nnef", &inner->graph, error) ||
           error_set(error, "there is no submodel %s", string_quote(arena, label));
}
