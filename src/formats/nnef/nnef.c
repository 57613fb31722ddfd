#include "formats/nnef/nnef.h"

#include "base/file.h"
#include "base/output.h"
#include "formats/archives.h"
#include "formats/nnef/reader.h"
#include "formats/nnef/writer.h"

#include <ctype.h>

static bool is_graph_text(Bytes contents) {
    Scanner scanner = scanner_create(contents, NULL, NULL);
    return scanner_accept_word(&scanner, "version") && isdigit(scanner_peek(&scanner));
}

static bool recognise(const Source *source) {
    if (!source->path || !path_is_folder(source->path))
        return is_archive(source->contents) || is_graph_text(source->contents);
    Arena *arena = arena_create(NULL);
    bool has_graph = path_resolve(string_format(arena, "%s/graph.nnef", source->path), arena);
    arena_destroy(arena);
    return has_graph;
}

/* Of the files that are in the folder, only a model's are replaced. */
static bool place_in_folder(const char *folder, Destination *destination, Error *error) {
    static const char tensor_signature[] = "\x4E\xEF";
    Arena *arena = destination->arena;
    LIST_EACH (file, &destination->files)
        if (string_has_suffix(file->name, ".dat") &&
            !file_check_replaceable(string_format(arena, "%s/%s", destination->path, file->name),
                                    tensor_signature, error))
            return false;
    /* One that is left from an earlier model would apply to this one. */
    if (path_resolve(string_format(arena, "%s/graph.quant", destination->path), arena))
        LIST_PUSH(arena, &destination->files, (WrittenFile){"graph.quant", {.arena = arena}});
    LIST_EACH (file, &destination->files)
        file->name = string_format(arena, "%s/%s", folder, file->name);
    return true;
}

static bool write(const Model *model, Destination *destination, Error *error) {
    Arena *arena = destination->arena;
    const char *name = destination->path ? path_name(destination->path, arena) : "model.nnef.tar";
    const char *suffix = destination->options.suffix ? destination->options.suffix : name;
    if (!nnef_write(model, destination, error))
        return false;
    if (string_has_suffix(suffix, ".nnef"))
        return place_in_folder(name, destination, error);
    WrittenFile archive = {NULL, {.arena = arena}};
    bool done =
        archive_pack(string_has_suffix(suffix, ".tar") ? ARCHIVE_KIND_TAR : ARCHIVE_KIND_TAR_GZIP,
                     destination->files.items, destination->files.count, &archive.contents,
                     destination->options.monitor, error);
    destination->files.items[0] = archive;
    destination->files.count = 1;
    return done;
}

const Format format_nnef = {
    "nnef", {".nnef", ".nnef.tar", ".nnef.tgz", ".nnef.tar.gz"}, recognise, nnef_read, write};
