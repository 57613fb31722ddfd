/* zip and tar archives, read and made in memory. Nothing is ever extracted to disk. */
#pragma once

#include "formats/format.h"

typedef struct ArchiveMember {
    const char *name; /* UTF-8 */
    Bytes contents;
} ArchiveMember;

typedef LIST(ArchiveMember) ArchiveMembers;

/* What an archive may expand to, with the archives inside it. */
size_t archive_room(Bytes contents);

/* The regular files of a zip, tar or gzipped tar archive, whose sizes are taken from `room`. They
 * may point into `contents`. */
bool archive_unpack(Bytes contents, size_t *room, ArchiveMembers *members, Arena *arena,
                    Error *error);

typedef enum ArchiveKind { ARCHIVE_KIND_ZIP, ARCHIVE_KIND_TAR, ARCHIVE_KIND_TAR_GZIP } ArchiveKind;

/* Appends an archive of the files; a zip stores them uncompressed. */
bool archive_pack(ArchiveKind kind, const WrittenFile *files, int count, Rope *contents,
                  const Monitor *monitor, Error *error);
