#include "api/write.h"

#include "api/comparison.h"
#include "api/load.h"
#include "api/page.h"
#include "api/session.h"
#include "base/file.h"
#include "formats/formats.h"
#include "formats/tflite/tflite.h"
#include "graph/inference.h"
#include "graph/numbers.h"
#include "report/verification.h"

/* A model that is written, but not yet where its user can see it. */
typedef struct Draft {
    Output *file; /* or NULL, for one in memory */
    Bytes bytes;

} Draft;

bool job_check_writable(Job *job, const char *path) {
    Arena *trial = arena_create(job->arena);
    bool can_write = output_begin(path, NULL, trial, job->error);
    arena_destroy(trial);
    return can_write;
}

bool job_check_output(Job *job, const char *output) {
    if (!output && job->options.external_data)
        return job_misuse(job, "external data needs an output path");
    return !output || (format_of_path(output, job->error) && job_check_writable(job, output));
}

static bool write_draft(Job *job, const Model *model, const char *output, Draft *draft) {
    if (!output)
        return model_write_bytes(model, format_named("onnx", job->error), &draft->bytes, job->kept,
                                 job->error);
    Text dialect = {.arena = job->arena};
    WriteOptions options = job->writing;
    options.external_data =
        job->options.external_data ? EXTERNAL_DATA_ALWAYS : EXTERNAL_DATA_IF_NEEDED;
    options.monitor = &job->monitor;
    options.threads = job_session_options(job).threads;
    options.dialect = &dialect;

    draft->file = model_stage(model, output, &options, job->arena, job->error);
    if (draft->file && dialect.size) {
        report_set(&job->report, "dialect", report_name(&job->report, dialect.data));
        text_format(&job->report.text, "%s%s\n", job->report.text.size ? "\n" : "", dialect.data);
    }
    return draft->file;
}

static bool round_weights(void *arena, Graph *graph) {
    LIST_EACH (entry, &graph->initializers) {
        const Tensor *weights = (*entry)->constant;
        if (weights && !weights->missing && tflite_halves(weights))
            (*entry)->constant = tensor_convert(
                arena, tensor_convert(arena, weights, ELEMENT_FLOAT16), ELEMENT_FLOAT);
    }
    return true;
}

/* Rounding the weights was asked for, however far it moves the outputs. So the file is right if the
 * result is, and if it agrees with that result once the same weights are rounded there. */
static bool recheck_rounded(Job *job, const Model *original, const Model *result,
                            const Model *written, Verification *verification) {
    Verification check = {0};
    if (!job_compare(job, original, result, false, &check) || check.verdict != VERDICT_SAME)
        return !job->error->failed;
    Model *rounded = model_clone(result, job->arena);
    graph_visit(rounded->graph, round_weights, job->arena);
    if (!job_compare(job, rounded, written, false, &check) || check.verdict != VERDICT_SAME)
        return !job->error->failed;
    report_rounding(&job->report, verification);
    *verification = check;
    return true;
}

static bool verify_draft(Job *job, const Model *original, const Model *result, const Draft *draft,
                         Verification *verification) {
    Error fault = {0};
    const Vocabulary *vocabulary = original->vocabulary;
    Model *written =
        draft->file ? model_read(output_preview(draft->file), vocabulary, job->arena, &fault)
                    : model_read_bytes(draft->bytes, "the result", vocabulary, job->arena, &fault);
    if (!written || !graph_infer(written->graph, &fault)) {
        verification->verdict = VERDICT_DIFFERENT;
        verification->reason = string_format(job->arena, "it is not valid: %s", fault.message);
        return true;
    }
    if (!job_compare(job, original, written, false, verification))
        return false;
    bool may_be_rounding = verification->verdict == VERDICT_DIFFERENT &&
                           job->writing.half_weights && !job->options.atol && !job->options.rtol;
    return !may_be_rounding || recheck_rounded(job, original, result, written, verification);
}

bool job_commit(Job *job, Output *file, const char *output) {
    if (!monitor_continue(&job->monitor, job->error) || !output_commit(file, job->error))
        return false;
    report_set(&job->report, "output", report_name(&job->report, output));
    text_format(&job->report.text, "wrote %s\n", string_printable(job->arena, output));
    return true;
}

static bool publish(Job *job, const Draft *draft, const char *output) {
    if (draft->file)
        return job_commit(job, draft->file, output);
    if (!monitor_continue(&job->monitor, job->error))
        return false;
    job->result.model = (gimbal_bytes){draft->bytes.data, draft->bytes.size};
    return true;
}

bool job_report_verdict(Job *job, const Verification *verification) {
    text_append(&job->report.text, job->report.text.size ? "\n" : "");
    if (job->stand_in && verification->verdict == VERDICT_SAME)
        text_format(&job->report.text, "against %s, the file is ", job->stand_in);
    report_verification(&job->report, verification, DETAIL_VERDICT);
    if (verification->verdict == VERDICT_NOT_VERIFIED && !job->options.no_verify)
        report_warn(&job->report, "not verified: %s", verification->reason);
    return verification->verdict != VERDICT_DIFFERENT || job->options.keep_failed;
}

bool job_conclude(Job *job, const Model *original, const Verification *verification) {
    if (verification->verdict != VERDICT_DIFFERENT)
        return true;
    error_set(job->error, "the result differs from the original: %s", verification->reason);
    if (!job->options.keep_failed)
        error_note(job->error, "nothing was written; --keep-failed writes it all the same");
    return job_blame(job, original);
}

bool job_write_verified(Job *job, const Model *original, const Model *result, const char *output) {
    if (original != result && !job->shown.count)
        job_show(job, "original", original);
    job_show(job, "result", result);
    Draft draft = {0};
    Verification verification = {.reason = "verification is turned off"};
    if (!write_draft(job, result, output, &draft) ||
        (!job->options.no_verify && !verify_draft(job, original, result, &draft, &verification)))
        return false;
    if (verification.verdict == VERDICT_DIFFERENT && output && job->options.keep_failed &&
        path_same_file(output, original->source)) {
        report_warn(&job->report, "a result that differs is not kept in place of its model");
        job->options.keep_failed = false;
    }
    if (job_report_verdict(job, &verification) && !publish(job, &draft, output))
        return false;
    return job_conclude(job, original, &verification);
}
