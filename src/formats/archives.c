#include "formats/archives.h"

#include "base/integer.h"
#include "base/text.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <locale.h>
#include <string.h>

static void restore_locale(void *previous) {
    freelocale(uselocale(previous));
}

/* libarchive converts names to and from the thread's locale, so that is UTF-8 while the returned
 * arena lives. */
static Arena *begin_work(Arena *parent) {
    Arena *arena = arena_create(parent);
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    if (utf8)
        arena_defer(arena, restore_locale, uselocale(utf8));
    return arena;
}

static void free_archive(void *archive) {
    archive_free(archive);
}

/* Freeing one that is unfinished would write its end, into memory that may be gone. */
static void abandon_archive(void *archive) {
    archive_write_fail(archive);
    archive_free(archive);
}

static void free_entry(void *entry) {
    archive_entry_free(entry);
}

static void *own(Arena *arena, void (*release)(void *resource), void *resource) {
    if (!resource)
        arena_out_of_memory();
    arena_defer(arena, release, resource);
    return resource;
}

static bool fail(struct archive *archive, const char *what, Arena *arena, Error *error) {
    if (archive_errno(archive) == ENOMEM)
        arena_out_of_memory();
    const char *cause = archive_error_string(archive);
    return error_set(error, "%s: %s", what,
                     string_printable(arena, cause ? cause : "it ends early"));
}

static bool lies_in(Bytes whole, const void *data, size_t size) {
    return size <= whole.size && (uintptr_t)data - (uintptr_t)whole.data <= whole.size - size;
}

/* A member that is stored as it is stays where it lies. Reading on to the end is what checks its
 * checksum. */
static bool read_member(struct archive *archive, Bytes whole, size_t size, Bytes *contents,
                        Arena *arena) {
    const void *block = NULL;
    uint8_t *copy = NULL;
    size_t length = 0, done = 0;
    la_int64_t offset = 0;
    int status = ARCHIVE_OK;
    *contents = (Bytes){whole.data, size};
    for (; (status = archive_read_data_block(archive, &block, &length, &offset)) == ARCHIVE_OK;
         done += length) {
        if (length > size - done || (length && (size_t)offset != done))
            return false;
        if (length == size && lies_in(whole, block, length)) {
            contents->data = block;
        } else if (length) {
            contents->data = copy = copy ? copy : arena_reserve(arena, size, 1);
            memcpy(copy + done, block, length);
        }
    }
    return status == ARCHIVE_EOF && done == size;
}

static bool read_members(struct archive *archive, Bytes whole, size_t *room,
                         ArchiveMembers *members, Arena *arena, Error *error) {
    struct archive_entry *entry = NULL;
    int status = ARCHIVE_OK;
    while ((status = archive_read_next_header(archive, &entry)) == ARCHIVE_OK) {
        size_t size = (size_t)archive_entry_size(entry);
        if (size > *room)
            return error_set(error,
                             "the archive expands past the limit of 32 GiB, or of %d times "
                             "its size",
                             MAX_ARCHIVE_RATIO);
        *room -= size;
        if (archive_entry_filetype(entry) != AE_IFREG || !archive_entry_pathname(entry))
            continue;
        ArchiveMember member = {.name = string_copy(arena, archive_entry_pathname(entry))};
        if (!read_member(archive, whole, size, &member.contents, arena))
            break;
        LIST_PUSH(arena, members, member);
    }
    return status == ARCHIVE_EOF || fail(archive, "the archive is damaged", arena, error);
}

size_t archive_room(Bytes contents) {
    return (size_t)integer_min(integer_multiply((int64_t)contents.size, MAX_ARCHIVE_RATIO),
                               MAX_ARCHIVE_SIZE);
}

bool archive_unpack(Bytes contents, size_t *room, ArchiveMembers *members, Arena *arena,
                    Error *error) {
    Arena *work = begin_work(arena);
    struct archive *archive = own(work, free_archive, archive_read_new());
    archive_read_support_format_zip_seekable(archive);
    archive_read_support_format_tar(archive);
    archive_read_support_filter_gzip(archive);
    bool done = archive_read_open_memory(archive, contents.data, contents.size) == ARCHIVE_OK
                    ? read_members(archive, contents, room, members, arena, error)
                    : fail(archive, "the archive is truncated or damaged", arena, error);
    arena_destroy(work);
    return done;
}

static la_ssize_t collect(struct archive *archive, void *user, const void *data, size_t size) {
    (void)archive;
    Rope *contents = user;
    rope_append(contents, arena_copy(contents->arena, data, size, 1), size);
    return (la_ssize_t)size;
}

static bool write_member(struct archive *archive, struct archive_entry *entry,
                         const WrittenFile *file, const Monitor *monitor, Error *error) {
    const size_t between_checks = 1 << 20;
    if (strlen(file->name) > UINT16_MAX)
        return error_set(error, "a name in an archive has at most %d bytes", UINT16_MAX);
    archive_entry_clear(entry);
    archive_entry_set_pathname(entry, file->name);
    archive_entry_set_filetype(entry, AE_IFREG);
    archive_entry_set_perm(entry, 0644);
    archive_entry_set_size(entry, (la_int64_t)file->contents.size);
    if (archive_write_header(archive, entry) < ARCHIVE_WARN)
        return false;
    LIST_EACH (piece, &file->contents.pieces)
        for (size_t done = 0; done < piece->bytes.size;) {
            size_t rest = piece->bytes.size - done;
            la_ssize_t step = archive_write_data(archive, piece->bytes.data + done,
                                                 rest < between_checks ? rest : between_checks);
            if (step <= 0 || !monitor_continue(monitor, error))
                return false;
            done += (size_t)step;
        }
    return true;
}

bool archive_pack(ArchiveKind kind, const WrittenFile *files, int count, Rope *contents,
                  const Monitor *monitor, Error *error) {
    Arena *work = begin_work(contents->arena);
    struct archive *archive = own(work, abandon_archive, archive_write_new());
    struct archive_entry *entry = own(work, free_entry, archive_entry_new());
    if (kind == ARCHIVE_KIND_ZIP) {
        archive_write_set_format_zip(archive);
        archive_write_zip_set_compression_store(archive);
    } else {
        archive_write_set_format_pax_restricted(archive);
    }
    if (kind == ARCHIVE_KIND_TAR_GZIP)
        archive_write_add_filter_gzip(archive);
    monitor_progress(monitor, "packing", 0);
    archive_write_set_bytes_per_block(archive, 0);
    bool done = archive_write_open(archive, contents, NULL, collect, NULL) == ARCHIVE_OK;
    for (int position = 0; done && position < count; position++)
        done = write_member(archive, entry, &files[position], monitor, error);
    done = (done && archive_write_close(archive) == ARCHIVE_OK) ||
           fail(archive, "cannot make the archive", work, error);
    arena_destroy(work);
    return done;
}
