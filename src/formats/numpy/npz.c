#include "formats/numpy/numpy.h"

#include "base/bytes.h"
#include "base/text.h"
#include "formats/archives.h"

#include <inttypes.h>

#define SUFFIX ".npy"

typedef LIST(WrittenFile) Members;

bool npz_read(Bytes contents, NamedTensors *tensors, Arena *arena, Error *error) {
    ArchiveMembers members = {0};
    if (!archive_unpack(contents, &(size_t){archive_room(contents)}, &members, arena, error))
        return false;
    LIST_EACH (member, &members) {
        /* What macOS adds when it makes an archive. */
        if (bytes_have_prefix(bytes_of_string(member->name), "__MACOSX/"))
            continue;
        size_t suffix = string_has_suffix(member->name, SUFFIX) ? strlen(SUFFIX) : 0;
        const char *name = string_from_bytes(arena, member->name, strlen(member->name) - suffix);
        const Tensor *tensor = npy_read(member->contents, arena, error);
        if (!tensor)
            return error_locate(error, "member %s", string_quote(arena, name));
        LIST_PUSH(arena, tensors, (NamedTensor){name, tensor});
    }
    return true;
}

/* An empty optional has no member. */
static bool add_value(const char *name, const Tensor *value, Members *members, Arena *arena,
                      Error *error) {
    if (value->container == CONTAINER_TENSOR) {
        WrittenFile member = {string_format(arena, "%s" SUFFIX, name), {.arena = arena}};
        bool done = npy_write(value, &member.contents, error);
        LIST_PUSH(arena, members, member);
        return done;
    }
    bool is_map = value->container == CONTAINER_MAP;
    int64_t count = is_map ? 2 : value->container == CONTAINER_SEQUENCE ? value->dims[0] : 0;
    for (int64_t item = 0; item < count; item++) {
        const char *part = is_map ? string_format(arena, "%s/%s", name, item ? "values" : "keys")
                                  : string_format(arena, "%s/%" PRId64, name, item);
        if (!add_value(part, tensor_items(value)[item], members, arena, error))
            return false;
    }
    return true;
}

bool npz_write(const NamedTensors *tensors, Rope *contents, Error *error) {
    Members members = {0};
    LIST_EACH (named, tensors)
        if (!add_value(named->name, named->tensor, &members, contents->arena, error))
            return false;
    return archive_pack(ARCHIVE_KIND_ZIP, members.items, members.count, contents, NULL, error);
}
