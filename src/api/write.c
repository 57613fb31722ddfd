#include "api/write.h"

#include "api/load.h"
#include "formats/formats.h"

bool job_check_output(Job *job, const char *output) {
    if (!output && job->options.external_data)
        return job_misuse(job, "external data needs an output path");
    return !output || format_of_path(output, job->error);
}

bool job_write_verified(Job *job, const Model *original, const Model *result, const char *output) {
    (void)original;
    report_warn(&job->report, "not verified");
    if (output)
        return model_write(result, output, NULL, job->error);
    Bytes bytes = {0};
    if (!model_write_bytes(result, format_named("onnx", job->error), &bytes, job->kept, job->error))
        return false;
    job->result.model = (gimbal_bytes){bytes.data, bytes.size};
    return true;
}
