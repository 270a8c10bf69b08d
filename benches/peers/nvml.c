/* An NVML that answers at once, for GPUS busy H100s, and counts its calls.
 * BENCH_COUNTS names the file of counts, and BENCH_PIDS lists JOBS processes for each GPU.
 * With BENCH_BURSTS set, the GPUs work for a second and wait for a second. With BENCH_HUNG set,
 * the last GPU never gives its load. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

#ifndef GPUS
#define GPUS 8
#endif
#ifndef JOBS
#define JOBS 4
#endif
#define GIB (1ull << 30)
/* The driver takes five samples of the loads a second, and keeps them for 14 s. */
#define STEP 200000
#define STEPS_KEPT 70

/* In the order of PRICES_MS in compare.py. */
enum kind {
    GAUGE, MEMORY, LINK_WIDTH, COMPUTE_LIST, OTHER_LIST, PROCESS_LOADS, SAMPLES, GPM_SAMPLE, GPM_METRICS, KINDS
};
enum status { SUCCESS = 0, INSUFFICIENT_SIZE = 7 };

/* A handle is the GPU's index plus one. */
typedef uintptr_t device;

static uint64_t *counts;
static unsigned pids[GPUS][JOBS];
static int has_bursts, has_hung_gpu;

static int counted(enum kind kind) {
    __atomic_fetch_add(&counts[kind], 1, __ATOMIC_RELAXED);
    return SUCCESS;
}

static uint64_t microseconds(void) {
    struct timeval time;
    gettimeofday(&time, NULL);
    return time.tv_sec * 1000000ull + time.tv_usec;
}

/* The load changes each second, so that the screen does. */
static unsigned busy_at(device gpu, uint64_t time) {
    uint64_t second = time / 1000000;
    return has_bursts && second % 2 ? 0 : 50 + (second * 37 + gpu * 11) % 50;
}

static unsigned busy(device gpu) { return busy_at(gpu, microseconds()); }

int nvmlInit_v2(void) {
    int file = open(getenv("BENCH_COUNTS"), O_RDWR | O_CLOEXEC);
    counts = mmap(NULL, KINDS * sizeof *counts, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    char *rest = getenv("BENCH_PIDS");
    for (int n = 0; n < GPUS * JOBS; n++) pids[n / JOBS][n % JOBS] = strtoul(rest, &rest, 10);
    has_bursts = getenv("BENCH_BURSTS") != NULL;
    has_hung_gpu = getenv("BENCH_HUNG") != NULL;
    return SUCCESS;
}

int nvmlInitWithFlags(unsigned flags) { return nvmlInit_v2(); }
int nvmlShutdown(void) { return SUCCESS; }
const char *nvmlErrorString(int status) { return status ? "failure" : "success"; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = GPUS; return counted(GAUGE); }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, device *gpu) { *gpu = index + 1; return counted(GAUGE); }

int nvmlDeviceGetHandleByPciBusId_v2(const char *address, device *gpu) {
    *gpu = strtoul(strchr(address, ':') + 1, NULL, 16);
    return counted(GAUGE);
}

int nvmlDeviceGetName(device gpu, char *name, unsigned size) {
    snprintf(name, size, "NVIDIA H100 80GB HBM3");
    return counted(GAUGE);
}

int nvmlDeviceGetUUID(device gpu, char *uuid, unsigned size) {
    snprintf(uuid, size, "GPU-%08x-0000-0000-0000-000000000000", (unsigned)gpu);
    return counted(GAUGE);
}

int nvmlSystemGetDriverVersion(char *version, unsigned size) {
    snprintf(version, size, "580.178.04");
    return counted(GAUGE);
}

struct pci { char short_address[16]; unsigned domain, bus, slot, id, board_id; char address[32]; };

int nvmlDeviceGetPciInfo_v3(device gpu, struct pci *pci) {
    *pci = (struct pci){.bus = gpu, .id = 0x233010de};
    sprintf(pci->short_address, "0000:%02x:00.0", pci->bus);
    sprintf(pci->address, "00000000:%02x:00.0", pci->bus);
    return counted(GAUGE);
}

int nvmlDeviceGetMemoryInfo(device gpu, uint64_t memory[3]) {
    memcpy(memory, (uint64_t[]){80 * GIB, 40 * GIB, 40 * GIB}, 3 * sizeof *memory);
    return counted(MEMORY);
}

int nvmlDeviceGetUtilizationRates(device gpu, unsigned loads[2]) {
    while (has_hung_gpu && gpu == GPUS) pause();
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

PLAIN(Index, gpu - 1)
PLAIN(PowerUsage, 100000 + busy(gpu) * 6000)
PLAIN(EnforcedPowerLimit, 700000)
PLAIN(FanSpeed, 40)
PLAIN(CurrPcieLinkGeneration, 5)
PLAIN(MaxPcieLinkGeneration, 5)
PLAIN(MaxPcieLinkWidth, 16)
OF_KIND(Temperature, 40 + busy(gpu) / 4)
OF_KIND(TemperatureThreshold, 89)
OF_KIND(ClockInfo, 1980)
OF_KIND(MaxClockInfo, 1980)
OF_KIND(PcieThroughput, busy(gpu) * 1000)
CODEC(EncoderUtilization)
CODEC(DecoderUtilization)

int nvmlDeviceGetCurrPcieLinkWidth(device gpu, unsigned *lanes) {
    *lanes = 16;
    return counted(LINK_WIDTH);
}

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
    counted(COMPUTE_LIST);
    if (!has_room(holders, count)) return INSUFFICIENT_SIZE;
    for (int job = 0; job < JOBS; job++) holders[job] = (struct holder){pids[gpu - 1][job], 40 * GIB / JOBS};
    return SUCCESS;
}

int nvmlDeviceGetGraphicsRunningProcesses(device gpu, unsigned *count, struct holder *holders) {
    *count = 0;
    return counted(OTHER_LIST);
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

struct sample { uint64_t time, value; };

int nvmlDeviceGetSamples(device gpu, int kind, uint64_t since, int *type, unsigned *count, struct sample *samples) {
    const uint64_t now = microseconds(), oldest = now - STEPS_KEPT * STEP;
    /* The kinds are NVML_GPU_UTILIZATION_SAMPLES (1) and NVML_MEMORY_UTILIZATION_SAMPLES (2). */
    const unsigned divisor = kind == 2 ? 2 : 1;
    unsigned room = samples ? *count : 0;
    *type = 1; /* NVML_VALUE_TYPE_UNSIGNED_INT */
    *count = 0;
    for (uint64_t time = ((since > oldest ? since : oldest) / STEP + 1) * STEP; time <= now && *count < room; time += STEP)
        samples[(*count)++] = (struct sample){time, busy_at(gpu, time) / divisor};
    return counted(SAMPLES);
}

/* A GPM sample holds only its GPU. */
struct gpm_metric { unsigned id; int status; double value; char *names[3]; };
struct gpm_request { unsigned version, count; device *earlier, *later; struct gpm_metric metrics[]; };

int nvmlGpmQueryDeviceSupport(device gpu, unsigned support[2]) { support[1] = 1; return counted(GAUGE); }
int nvmlGpmSampleAlloc(device **sample) { *sample = malloc(sizeof **sample); return SUCCESS; }
int nvmlGpmSampleFree(device *sample) { free(sample); return SUCCESS; }
int nvmlGpmSampleGet(device gpu, device *sample) { *sample = gpu; return counted(GPM_SAMPLE); }

int nvmlGpmMetricsGet(struct gpm_request *request) {
    for (struct gpm_metric *metric = request->metrics; metric < request->metrics + request->count; metric++) {
        metric->status = SUCCESS;
        /* The first two metrics are the activity of the GPU and of its SMs. */
        metric->value = busy(*request->later) / (metric->id <= 2 ? 1.0 : 2.0);
    }
    return counted(GPM_METRICS);
}
