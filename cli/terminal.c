#include "terminal.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static const double first_draw_seconds = 0.3;
static const double redraw_seconds = 0.1;

static volatile sig_atomic_t caught_signal;
static double start, next_draw;
static bool is_drawn;
static char progress_line[64];

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static bool is_terminal(void) {
    const char *kind = getenv("TERM");
    return isatty(STDERR_FILENO) && !(kind && !strcmp(kind, "dumb"));
}

static void catch_signal(int number) {
    caught_signal = number;
}

/* The system's answer to reading a page of a mapped file that is no longer there. */
static void catch_lost_page(int number) {
    static const char message[] = "error: an input was cut short or failed while it was in use\n";
    (void)number;
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    _exit(EXIT_FAILURE);
}

static void draw_progress(void) {
    if (!*progress_line || now() < next_draw)
        return;
    next_draw = now() + redraw_seconds;
    is_drawn = true;
    fprintf(stderr, "\r\033[K%s, %.0f s", progress_line, now() - start);
}

/* It is asked often, so a long stage shows even if it announced itself only once. */
static bool interrupted(void *user) {
    (void)user;
    draw_progress();
    return caught_signal;
}

static void take_progress(void *user, const char *stage, double fraction) {
    (void)user;
    snprintf(progress_line, sizeof progress_line, fraction > 0 ? "%s %.0f%%" : "%s", stage,
             100 * fraction);
    draw_progress();
}

gimbal_monitor terminal_monitor(bool quiet) {
    /* The first signal stops the job and removes what it began to write; a second one kills. */
    static const int stopping[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < sizeof stopping / sizeof *stopping; i++) {
        struct sigaction action = {.sa_handler = catch_signal, .sa_flags = SA_RESETHAND};
        struct sigaction before;
        if (!sigaction(stopping[i], NULL, &before) && before.sa_handler != SIG_IGN)
            sigaction(stopping[i], &action, NULL);
    }
    signal(SIGXFSZ, SIG_IGN); /* so that the write fails and says why */
    signal(SIGBUS, catch_lost_page);
    start = now();
    next_draw = start + first_draw_seconds;
    return (gimbal_monitor){interrupted, !quiet && is_terminal() ? take_progress : NULL, NULL};
}

void terminal_clear(void) {
    if (is_drawn)
        fputs("\r\033[K", stderr);
    is_drawn = false;
}

static void print_label(const char *label, int colour) {
    const char *refused = getenv("NO_COLOR");
    if (is_terminal() && !(refused && *refused))
        fprintf(stderr, "\033[1;%dm%s:\033[0m ", colour, label);
    else
        fprintf(stderr, "%s: ", label);
}

void terminal_warn(const char *lines) {
    enum { YELLOW = 33 };
    while (*lines) {
        int length = (int)strcspn(lines, "\n");
        if (*lines != ' ')
            print_label("warning", YELLOW);
        fprintf(stderr, "%.*s\n", length, lines);
        lines += length + (lines[length] == '\n');
    }
}

void terminal_fail(const char *format, ...) {
    enum { RED = 31 };
    print_label("error", RED);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
}

void terminal_resignal(void) {
    if (caught_signal)
        raise(caught_signal);
}
