/* The page: a Gantt chart and the memories on one time axis, and the Pareto front. It is plain SVG,
 * with a title on each mark for the browser to show. */
#include "report/schedule.h"

#include "base/decimal.h"
#include "base/integer.h"
#include "report/html.h"

#include <stdlib.h>
#include <string.h>

/* Time runs over this many units, however wide the browser draws them. */
enum { SPAN = 100000, NARROWEST_BAR = 10, TICKS = 8, PLOT_WIDTH = 560, PLOT_HEIGHT = 260 };

extern const char asset_schedule_css[];

typedef struct Bar {
    int64_t begin, end;
    const Work *tensor;
    const char *what;
} Bar;

typedef LIST(Bar) Bars;

typedef struct Page {
    const Schedule *schedule;
    const Hardware *hardware;
    Text *html;
    Arena *arena;
} Page;

static int to_units(const Page *page, int64_t time) {
    return (int)((double)time / fmax(page->schedule->best->score.cycles, 1) * SPAN);
}

static void open_row(const Page *page, const char *label, int height) {
    text_format(page->html,
                "<div class=row><span>%s</span><svg height=%d viewBox='0 0 %d 100' "
                "preserveAspectRatio=none>",
                label, height, SPAN);
}

static int earlier_first(const void *a, const void *b) {
    int64_t difference = ((const Bar *)a)->begin - ((const Bar *)b)->begin;
    return (difference > 0) - (difference < 0);
}

/* A bar too narrow to see takes in those that begin within its width. */
static void draw_bars(const Page *page, const char *label, Bars *bars, int height) {
    if (!bars->count)
        return;
    qsort(bars->items, (size_t)bars->count, sizeof(Bar), earlier_first);
    open_row(page, html_text(label, page->arena), height);
    int drawn = 0;
    LIST_EACH (bar, bars) {
        int left = to_units(page, bar->begin);
        if (drawn && to_units(page, bar->end) <= drawn)
            continue;
        drawn = (int)integer_max(to_units(page, bar->end), left + NARROWEST_BAR);
        const Layer *layer = bar->tensor->layer;
        text_format(page->html,
                    "<rect x=%d width=%d height=100 fill='hsl(%d,%d%%,%d%%)'><title>%s: "
                    "%s&#10;cycles %s to %s</title></rect>",
                    left, drawn - left, layer ? layer->number * 137 % 360 : 215, layer ? 55 : 15,
                    48 + (int)(bar - bars->items) % 2 * 8, html_text(bar->what, page->arena),
                    html_text(bar->tensor->name, page->arena), count_text(bar->begin, page->arena),
                    count_text(bar->end, page->arena));
    }
    text_append(page->html, "</svg></div>\n");
}

static void draw_gantt(const Page *page) {
    const Schedule *schedule = page->schedule;
    const Hardware *hardware = page->hardware;
    Bars *sites = ARENA_ARRAY(page->arena, Bars, hardware->sites.count);
    Bars *channels = ARENA_ARRAY(page->arena, Bars, hardware->channels.count);
    for (int number = 0; number < schedule->agenda->tasks.count; number++) {
        const Task *task = &schedule->agenda->tasks.items[number];
        const Layer *layer = schedule->problem->layers[task->layer].layer;
        const Run *run = &schedule->trace.runs.items[number];
        LIST_PUSH(page->arena, &sites[task->site],
                  (Bar){run->begin, run->end, layer->output, layer->op_type});
        LIST_EACH (channel, &run->channels)
            LIST_PUSH(page->arena, &channels[*channel],
                      (Bar){run->begin, run->end, layer->output, "streaming"});
    }
    LIST_EACH (transfer, &schedule->trace.transfers) {
        const Route *route = hardware_route(hardware, transfer->from, transfer->to);
        for (int channel = 0; channel < route->count; channel++)
            LIST_PUSH(page->arena, &channels[route->channels[channel]],
                      (Bar){transfer->begin, transfer->end,
                            schedule->agenda->blocks.items[transfer->block].tensor,
                            transfer_kind_name(transfer->kind)});
    }
    for (int site = 0; site < hardware->sites.count; site++)
        draw_bars(page, site_label(hardware, site, page->arena), &sites[site], 26);
    for (int channel = hardware->channels.count - 1; channel >= 0; channel--)
        draw_bars(page, hardware->channels.items[channel].name, &channels[channel], 15);
}

/* A core's store is drawn against its size, and the DRAM against its peak. */
static void draw_store(const Page *page, int store) {
    const Occupancy *occupancy = &page->schedule->totals.stores[store];
    int64_t size = page->hardware->stores.items[store].memory->size;
    if (!occupancy->peak)
        return;
    double top = (double)(store == page->hardware->dram ? occupancy->peak : size);
    open_row(page,
             string_format(
                 page->arena, "%s<br>peak %s of %s",
                 html_text(hardware_store_name(page->hardware, store, page->arena), page->arena),
                 amount_text((double)occupancy->peak / 8, "B", page->arena),
                 amount_text((double)size / 8, "B", page->arena)),
             48);
    text_append(page->html, "<path fill='#4a7fb5' d='M0 100");
    int last = 100;
    LIST_EACH (level, &occupancy->levels) {
        int height = 100 - (int)lround(100 * (double)level->bits / top);
        if (height != last && level->time < (int64_t)page->schedule->best->score.cycles)
            text_format(page->html, "H%dV%d", to_units(page, level->time), last = height);
    }
    text_format(page->html, "H%dV100z'/></svg></div>\n", SPAN);
}

static void draw_ticks(const Page *page) {
    text_append(page->html, "<div class=row><span>cycles</span><div class=ticks>");
    for (int tick = 0; tick < TICKS; tick++)
        text_format(
            page->html, "<i>%s</i>",
            count_text((int64_t)page->schedule->best->score.cycles * tick / TICKS, page->arena));
    text_append(page->html, "</div></div>\n");
}

/* Where a value lies on an axis of `length` that has a margin at both ends. */
static int plot_position(double value, double low, double high, int length) {
    return (int)(length * (high > low ? 0.06 + 0.88 * (value - low) / (high - low) : 0.5));
}

static void draw_front(const Page *page) {
    const Front *front = &page->schedule->search.front;
    Score fastest = front->points[0].score;
    Score thriftiest = front->points[front->count - 1].score;
    text_format(page->html,
                "<svg width=%d viewBox='-100 -10 %d %d' style='max-width:100%%'><path d='M0 "
                "0V%dH%d' fill=none stroke='#888'/>"
                "<text x=%d y=%d text-anchor=middle>cycles</text><text x=-8 y=%d "
                "text-anchor=end>energy</text>",
                PLOT_WIDTH + 140, PLOT_WIDTH + 140, PLOT_HEIGHT + 40, PLOT_HEIGHT, PLOT_WIDTH,
                PLOT_WIDTH / 2, PLOT_HEIGHT + 18 + (front->count == 1) * 12,
                PLOT_HEIGHT / 2 - (front->count == 1) * 20);
    for (const Point *point = front->points; point < front->points + front->count; point++) {
        int x = plot_position(point->score.cycles, fastest.cycles, thriftiest.cycles, PLOT_WIDTH);
        int y = PLOT_HEIGHT -
                plot_position(point->score.energy, thriftiest.energy, fastest.energy, PLOT_HEIGHT);
        const char *cycles = count_text((int64_t)point->score.cycles, page->arena);
        Text energy = {.arena = page->arena};
        decimal_append_rounded(&energy, point->score.energy, 4);
        text_format(page->html,
                    "<circle cx=%d cy=%d r=6 fill='%s'><title>%s: %s cycles, %s "
                    "pJ</title></circle>",
                    x, y, point == page->schedule->best ? "#d1495b" : "#4a7fb5",
                    point_file_name((int)(point - front->points), page->arena), cycles,
                    energy.data);
        if (point == front->points || point == front->points + front->count - 1)
            text_format(page->html,
                        "<text x=%d y=%d text-anchor=middle>%s</text><text x=-8 y=%d "
                        "text-anchor=end>%s pJ</text>",
                        x, PLOT_HEIGHT + 18, cycles, y + 4, energy.data);
    }
    text_append(page->html, "</svg>\n");
}

void schedule_page(const Schedule *schedule, const char *summary, Text *html) {
    Page page = {schedule, schedule->problem->hardware, html, html->arena};
    html_begin(html, string_format(page.arena, "%s on %s", schedule->problem->workload->source,
                                   page.hardware->name));
    text_format(html,
                "<style>%s</style>\n<h2>Cores, links and memories over time</h2>"
                "<p>Each layer has a colour; inputs and weights are grey. "
                "<label>Zoom <input type=range min=0 max=7 step=.25 value=0 "
                "oninput=\"document.body.style.setProperty('--zoom',2**this.value)\"></label></p>"
                "<div class=chart><div class=rows>\n",
                asset_schedule_css);
    draw_gantt(&page);
    draw_ticks(&page);
    for (int store = 0; store < page.hardware->stores.count; store++)
        draw_store(&page, store);
    text_append(html, "</div></div>\n<h2>Pareto front</h2><p>The red point is this schedule.</p>");
    draw_front(&page);
    text_append(html, "<h2>Summary</h2><pre>");
    char *rest = string_copy(page.arena, summary);
    while (rest)
        text_format(html, "%s\n", html_text(strsep(&rest, "\n"), page.arena));
    text_append(html, "</pre></html>\n");
}
