/* An NVML that answers at once, for eight busy GPUs, and counts its calls.
 * BENCH_COUNTS names the file of counts, and BENCH_PIDS lists JOBS processes for each GPU.
 * With SAMPLES defined, it has the driver's five samples of the load a second too. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>

#define GPUS 8
#ifndef JOBS
#define JOBS 4
#endif
#define GIB (1ull << 30)

/* In the order of PRICES_MS in compare.py. */
enum kind { GAUGE, PROCESS_LIST, PROCESS_LOADS, KINDS };
enum status { SUCCESS = 0, INSUFFICIENT_SIZE = 7 };

/* A handle is the GPU's index plus one. */
typedef uintptr_t device;

static uint64_t *counts;
static unsigned pids[GPUS][JOBS];

static int counted(enum kind kind) {
    __atomic_fetch_add(&counts[kind], 1, __ATOMIC_RELAXED);
    return SUCCESS;
}

static uint64_t microseconds(void) {
    struct timeval time;
    gettimeofday(&time, NULL);
    return time.tv_sec * 1000000ull + time.tv_usec;
}

/* It changes each second, so that the screen does. */
static unsigned busy(device gpu) { return 50 + (microseconds() / 1000000 * 37 + gpu * 11) % 50; }

int nvmlInit_v2(void) {
    int file = open(getenv("BENCH_COUNTS"), O_RDWR | O_CLOEXEC);
    counts = mmap(NULL, KINDS * sizeof *counts, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    char *rest = getenv("BENCH_PIDS");
    for (int n = 0; n < GPUS * JOBS; n++) pids[n / JOBS][n % JOBS] = strtoul(rest, &rest, 10);
    return SUCCESS;
}

int nvmlShutdown(void) { return SUCCESS; }
const char *nvmlErrorString(int status) { return status ? "failure" : "success"; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = GPUS; return counted(GAUGE); }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, device *gpu) { *gpu = index + 1; return counted(GAUGE); }

int nvmlDeviceGetHandleByPciBusId_v2(const char *address, device *gpu) {
    *gpu = strtoul(strchr(address, ':') + 1, NULL, 16);
    return counted(GAUGE);
}

int nvmlDeviceGetName(device gpu, char *name, unsigned size) {
    snprintf(name, size, "NVIDIA A100-SXM4-80GB");
    return counted(GAUGE);
}

struct pci { char short_address[16]; unsigned domain, bus, slot, id, board_id; char address[32]; };

int nvmlDeviceGetPciInfo_v3(device gpu, struct pci *pci) {
    *pci = (struct pci){.bus = gpu, .id = 0x20b210de};
    sprintf(pci->short_address, "0000:%02x:00.0", pci->bus);
    sprintf(pci->address, "00000000:%02x:00.0", pci->bus);
    return counted(GAUGE);
}

int nvmlDeviceGetMemoryInfo(device gpu, uint64_t memory[3]) {
    memcpy(memory, (uint64_t[]){80 * GIB, 40 * GIB, 40 * GIB}, 3 * sizeof *memory);
    return counted(GAUGE);
}

int nvmlDeviceGetUtilizationRates(device gpu, unsigned loads[2]) {
    loads[0] = busy(gpu);
    loads[1] = loads[0] / 2;
    return counted(GAUGE);
}

#define PLAIN(name, value) \
    int nvmlDeviceGet##name(device gpu, unsigned *out) { *out = value; return counted(GAUGE); }
#define OF_KIND(name, value) \
    int nvmlDeviceGet##name(device gpu, int kind, unsigned *out) { *out = value; return counted(GAUGE); }
#define CODEC(name) \
    int nvmlDeviceGet##name(device gpu, unsigned *load, unsigned *period) { \
        *load = 0; \
        *period = 167000; \
        return counted(GAUGE); \
    }

PLAIN(PowerUsage, busy(gpu) * 3500)
PLAIN(EnforcedPowerLimit, 400000)
PLAIN(FanSpeed, 40)
PLAIN(CurrPcieLinkGeneration, 4)
PLAIN(MaxPcieLinkGeneration, 4)
PLAIN(CurrPcieLinkWidth, 16)
PLAIN(MaxPcieLinkWidth, 16)
OF_KIND(Temperature, 40 + busy(gpu) / 4)
OF_KIND(TemperatureThreshold, 89)
OF_KIND(ClockInfo, 1410)
OF_KIND(MaxClockInfo, 1410)
OF_KIND(PcieThroughput, busy(gpu) * 1000)
CODEC(EncoderUtilization)
CODEC(DecoderUtilization)

int nvmlDeviceGetCurrentClocksThrottleReasons(device gpu, uint64_t *reasons) {
    *reasons = 0;
    return counted(GAUGE);
}

/* Tells the caller how many records there are, and whether it has room for them. */
static int has_room(const void *records, unsigned *count) {
    unsigned room = records ? *count : 0;
    *count = JOBS;
    return room >= JOBS;
}

struct holder { unsigned pid; uint64_t bytes; };

int nvmlDeviceGetComputeRunningProcesses(device gpu, unsigned *count, struct holder *holders) {
    counted(PROCESS_LIST);
    if (!has_room(holders, count)) return INSUFFICIENT_SIZE;
    for (int job = 0; job < JOBS; job++) holders[job] = (struct holder){pids[gpu - 1][job], 10 * GIB};
    return SUCCESS;
}

int nvmlDeviceGetGraphicsRunningProcesses(device gpu, unsigned *count, struct holder *holders) {
    *count = 0;
    return counted(PROCESS_LIST);
}

int nvmlDeviceGetMPSComputeRunningProcesses(device gpu, unsigned *count, struct holder *holders) {
    return nvmlDeviceGetGraphicsRunningProcesses(gpu, count, holders);
}

struct load { unsigned pid; uint64_t time; unsigned cores, memory, encoder, decoder; };

int nvmlDeviceGetProcessUtilization(device gpu, struct load *loads, unsigned *count, uint64_t since) {
    counted(PROCESS_LOADS);
    if (!has_room(loads, count)) return INSUFFICIENT_SIZE;
    for (int job = 0; job < JOBS; job++)
        loads[job] = (struct load){pids[gpu - 1][job], microseconds(), busy(gpu) / JOBS};
    return SUCCESS;
}

#ifdef SAMPLES
struct sample { uint64_t time, value; };

int nvmlDeviceGetSamples(device gpu, int kind, uint64_t since, int *type, unsigned *count, struct sample *samples) {
    const uint64_t step = 200000, now = microseconds();
    unsigned room = samples ? *count : 0;
    *type = 1; /* NVML_VALUE_TYPE_UNSIGNED_INT */
    *count = 0;
    for (uint64_t time = (since / step + 1) * step; time <= now && *count < room; time += step)
        samples[(*count)++] = (struct sample){time, busy(gpu)};
    return counted(GAUGE);
}
#endif
