/* The cores that this process may use. */
#include "base/integer.h"
#include "base/thread_pool.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __linux__

/* The first two numbers of a file, or 0 for each that is missing. */
static void read_numbers(const char *folder, const char *name, int64_t numbers[2]) {
    char path[2 * PATH_MAX], line[64] = "";
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    char *rest = file && fgets(line, sizeof line, file) ? line : "";
    numbers[0] = strtoll(rest, &rest, 10);
    numbers[1] = strtoll(rest, NULL, 10);
    if (file)
        (void)fclose(file);
}

/* Threads of one core share its vector units, so they count once. */
static int64_t physical_cores(void) {
    cpu_set_t allowed, cores;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return sysconf(_SC_NPROCESSORS_ONLN);
    CPU_ZERO(&cores);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &allowed))
            continue;
        char folder[64];
        (void)snprintf(folder, sizeof folder, "/sys/devices/system/cpu/cpu%d/topology", cpu);
        int64_t siblings[2];
        read_numbers(folder, "thread_siblings_list", siblings);
        CPU_SET(access(folder, R_OK) == 0 ? siblings[0] : cpu, &cores);
    }
    return CPU_COUNT(&cores);
}

/* The least quota of a cgroup and its ancestors, in cores; versions 1 and 2 name it differently. */
static int64_t cgroup_quota(const char *root, const char *group) {
    char folder[PATH_MAX];
    (void)snprintf(folder, sizeof folder, "%s%s", root, group);
    int64_t least = INT64_MAX;
    while (strlen(folder) >= strlen(root)) {
        int64_t quota[2], period[2];
        read_numbers(folder, "cpu.max", quota);
        if (quota[0] <= 0) {
            read_numbers(folder, "cpu.cfs_quota_us", quota);
            read_numbers(folder, "cpu.cfs_period_us", period);
            quota[1] = period[0];
        }
        if (quota[0] > 0 && quota[1] > 0)
            least = integer_min(least, integer_ceil_divide(quota[0], quota[1]));
        *strrchr(folder, '/') = '\0';
    }
    return least;
}

static int64_t usable_cores(void) {
    int64_t cores = physical_cores();
    FILE *groups = fopen("/proc/self/cgroup", "re");
    if (!groups)
        return cores;
    char line[PATH_MAX / 2]; /* "ID:CONTROLLERS:/GROUP" */
    while (fgets(line, sizeof line, groups)) {
        line[strcspn(line, "\n")] = '\0';
        const char *group = strchr(line, '/');
        if (group && strstr(line, "::/"))
            cores = integer_min(cores, cgroup_quota("/sys/fs/cgroup", group));
        else if (group && (strstr(line, "cpu,") || strstr(line, "cpu:")))
            cores = integer_min(cores, cgroup_quota("/sys/fs/cgroup/cpu", group));
    }
    (void)fclose(groups);
    return cores;
}

#else

static int64_t usable_cores(void) {
    return sysconf(_SC_NPROCESSORS_ONLN);
}

#endif

int thread_pool_default_size(void) {
    return (int)integer_clamp(usable_cores(), 1, THREAD_POOL_MAX_SIZE);
}

int64_t core_cache_size(void) {
    long size = 0;
#ifdef _SC_LEVEL2_CACHE_SIZE
    size = sysconf(_SC_LEVEL2_CACHE_SIZE);
#endif
    return size > 0 ? size : 512 << 10;
}
