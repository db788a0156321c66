/* Stands in for libnvidia-ml.so.1, with two GPUs.
 *
 * GPU 0 follows the file named by GPU_SCRIPT, whose lines hold, in order of time:
 *   from_unix_seconds watts memory_mib utilization celsius throttle_reasons
 * Negative watts make every call hang. GPU 1 idles at 20 W and has no clock or throttle reasons.
 * As on real GPUs, the energy counters move every 100 ms. They count a quarter more than the power,
 * so that a test can tell which was used, and each reading adds a byte to the file GPU_COUNTER_LOG.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { SUCCESS = 0, NOT_SUPPORTED = 3, POWER_INSTANT = 186, UNSIGNED_INT = 1 };

typedef intptr_t Gpu; /* its index plus one */
typedef struct { double from, watts, mib, utilization, celsius, reasons, joules; } State;
typedef struct { unsigned version; unsigned long long total, reserved, free, used; } Memory;
typedef struct { unsigned id, scope; long long at, latency; int type, result; uint64_t value; } Field;

static State state(Gpu gpu) {
    struct timespec clock;
    clock_gettime(CLOCK_REALTIME, &clock);
    double now = clock.tv_sec + clock.tv_nsec / 1e9;
    double counted = clock.tv_sec + clock.tv_nsec / 100000000 / 10.0;
    State current = {0}, next = {0};
    double joules = 0;
    FILE *script = fopen(getenv("GPU_SCRIPT"), "r");
    while (fscanf(script, "%lf %lf %lf %lf %lf %lf", &next.from, &next.watts, &next.mib,
                  &next.utilization, &next.celsius, &next.reasons) == 6 && next.from <= now) {
        if (next.from < counted) joules += (next.watts - current.watts) * (counted - next.from);
        current = next;
    }
    fclose(script);
    while (current.watts < 0) pause();
    current.joules = joules;
    return gpu == 1 ? current : (State){0, 20, 300, 0, 31, 0, 20 * counted};
}

int nvmlInit_v2(void) { return state(1), SUCCESS; }
int nvmlShutdown(void) { return SUCCESS; }
int nvmlDeviceGetCount_v2(unsigned *count) { return *count = 2, SUCCESS; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, Gpu *gpu) { return *gpu = index + 1, SUCCESS; }

int nvmlSystemGetDriverVersion(char *text, unsigned size) {
    return snprintf(text, size, "580.1.2"), SUCCESS;
}

int nvmlDeviceGetName(Gpu gpu, char *text, unsigned size) {
    return snprintf(text, size, gpu == 1 ? "Stand-in Large" : "Stand-in Small"), SUCCESS;
}

int nvmlDeviceGetMemoryInfo_v2(Gpu gpu, Memory *memory) {
    return memory->used = state(gpu).mib * (1 << 20), SUCCESS;
}

int nvmlDeviceGetUtilizationRates(Gpu gpu, unsigned *rates) {
    return rates[0] = state(gpu).utilization, SUCCESS;
}

int nvmlDeviceGetTemperature(Gpu gpu, int sensor, unsigned *celsius) {
    return *celsius = state(gpu).celsius, sensor == 0 ? SUCCESS : NOT_SUPPORTED;
}

int nvmlDeviceGetClockInfo(Gpu gpu, int clock, unsigned *megahertz) {
    return *megahertz = clock == 1 ? 1755 : 1, gpu == 1 ? SUCCESS : NOT_SUPPORTED;
}

/* The average is 0.4 W off, so that a test can tell it from the instant power. */
int nvmlDeviceGetPowerUsage(Gpu gpu, unsigned *milliwatts) {
    return *milliwatts = state(gpu).watts * 1000 + (gpu == 1 ? 400 : 0), SUCCESS;
}

int nvmlDeviceGetFieldValues(Gpu gpu, int count, Field *fields) {
    for (Field *field = fields; field < fields + count; field++) {
        field->type = UNSIGNED_INT;
        field->result = field->id == POWER_INSTANT ? SUCCESS : NOT_SUPPORTED;
        field->value = state(gpu).watts * 1000;
    }
    return SUCCESS;
}

int nvmlDeviceGetTotalEnergyConsumption(Gpu gpu, unsigned long long *millijoules) {
    FILE *log = fopen(getenv("GPU_COUNTER_LOG"), "a");
    fputc('.', log);
    fclose(log);
    return *millijoules = state(gpu).joules * 1250, SUCCESS;
}

int nvmlDeviceGetCurrentClocksThrottleReasons(Gpu gpu, unsigned long long *reasons) {
    return *reasons = state(gpu).reasons, gpu == 1 ? SUCCESS : NOT_SUPPORTED;
}
