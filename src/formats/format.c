#include "formats/format.h"

#include "base/bytes.h"

bool source_check_downloaded(Bytes contents, Error *error) {
    if (!bytes_have_prefix(contents, "version https://git-lfs."))
        return true;
    error_set(error, "this is a Git LFS pointer, not the file that it stands for");
    return error_note(error, "run `git lfs pull` in its repository");
}
