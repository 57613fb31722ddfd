#include "kernels/convert.h"

#include "kernels/share.h"

static void convert_share(const void *what, Share share, const Workers *workers) {
    KERNEL_SELECT(convert_kernels, workers->isa)->convert(what, share.begin, share.end);
}

void convert_run(const Convert *convert, const Workers *workers) {
    share_out(workers, convert->count, convert->count, convert_share, convert);
}
