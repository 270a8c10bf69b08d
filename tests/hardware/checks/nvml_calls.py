"""The calls that gputop makes to NVML for a whole GPU, with arguments like gputop's own."""

from __future__ import annotations

import time
from ctypes import byref, c_uint, c_ulonglong, c_void_p
from typing import Any

from . import nvml
from .nvml import ROOM, FieldValue, Nvml

# A call is a function's name, what sets it apart from other calls of it, and its arguments.
Call = tuple[str, str, list[Any]]

# Each of these functions takes the device, and writes one number or structure.
WITH_ONE_RESULT = """
    UtilizationRates PowerUsage EnforcedPowerLimit PowerManagementDefaultLimit PerformanceState
    TotalEnergyConsumption CurrentClocksEventReasons CurrPcieLinkGeneration CurrPcieLinkWidth
    MaxPcieLinkGeneration MaxPcieLinkWidth PcieReplayCounter NumFans NumGpuCores MemoryBusWidth
    MinorNumber PersistenceMode PciInfo_v3
""".split()
WITH_TWO_RESULTS = (
    "EncoderUtilization DecoderUtilization EccMode MigMode CudaComputeCapability".split()
)
# Each of these takes a number that says which value is meant, and writes one result.
WITH_A_CHOICE = [
    ("Temperature", "", 0),
    ("TemperatureThreshold", "slowdown", 1),
    ("ClockInfo", "graphics", 0),
    ("ClockInfo", "memory", 2),
    ("MaxClockInfo", "graphics", 0),
    ("FanSpeed_v2", "fan 0", 0),
    ("NvLinkState", "link 0", 0),
    ("NvLinkRemotePciInfo_v2", "link 0", 0),
    ("PcieThroughput", "sent", 0),
    ("PcieThroughput", "received", 1),
]
# Each of these takes a structure that starts with its size in bytes and its version.
WITH_A_VERSION = [("MemoryInfo_v2", 40, 2), ("FanSpeedRPM", 12, 1), ("GpuFabricInfoV", 36, 2)]
FIELDS = {
    "memory temperature": [82],
    "ECC and remapped rows": [3, 4, 142, 143, 144, 145],
    "recovery action": [230],
    "NVLink traffic": [138, 139],
}
ALL_LINKS = 0xFFFFFFFF
XID_EVENTS = 8


def space(first_word: int = 0) -> Any:
    """Returns zeroed memory that holds any result, or `ROOM` records of up to 32 bytes."""
    return (c_ulonglong * (4 * ROOM))(first_word)


def count() -> Any:
    return byref(c_uint(ROOM))


def of_device() -> list[Call]:
    """Returns the calls whose names start with `nvmlDeviceGet`, without that and the device."""
    last_second = c_ulonglong(time.time_ns() // 1000 - 1_000_000)
    calls: list[Call] = [(name, "", [space()]) for name in WITH_ONE_RESULT]
    calls += [(name, "", [space(), space()]) for name in WITH_TWO_RESULTS]
    calls += [(name, note, [choice, space()]) for name, note, choice in WITH_A_CHOICE]
    calls += [(name, "", [space(size | version << 24)]) for name, size, version in WITH_A_VERSION]
    calls += [(name, "", [space(), 96]) for name in ("Name", "UUID")]
    for kind in ("Compute", "Graphics", "MPSCompute"):
        calls.append((f"{kind}RunningProcesses_v3", "", [count(), space()]))
    calls.append(("ProcessUtilization", "1 s", [space(), count(), last_second]))
    for note, number in (("GPU", nvml.GPU_SAMPLES), ("memory", nvml.MEMORY_SAMPLES)):
        calls.append(("Samples", f"{note}, 1 s", [number, last_second, space(), count(), space()]))
    calls.append(
        ("Samples", "GPU, all", [nvml.GPU_SAMPLES, c_ulonglong(0), space(), count(), space()])
    )
    for note, ids in FIELDS.items():
        scope = ALL_LINKS if note.startswith("NVLink") else 0
        fields = (FieldValue * len(ids))(*(FieldValue(number, scope) for number in ids))
        calls.append(("FieldValues", note, [len(ids), fields]))
    return calls


class Calls:
    def __init__(self, library: Nvml) -> None:
        self.library = library
        self.gpm_samples = [library.gpm_sample() for _ in range(2)] if library.has_gpm() else []
        self.events = c_void_p()
        if library.call("nvmlEventSetCreate", byref(self.events)) == nvml.SUCCESS:
            kinds = c_ulonglong(XID_EVENTS)
            library.call("nvmlDeviceRegisterEvents", library.device, kinds, self.events)

    def next_round(self) -> list[Call]:
        """Returns every call with fresh arguments. GPM needs the rounds to be over 0.1 s apart."""
        device = self.library.device
        calls = [
            (f"nvmlDeviceGet{name}", note, [device, *rest]) for name, note, rest in of_device()
        ]
        calls.append(("nvmlDeviceGetCount_v2", "", [space()]))
        if self.events:
            calls.append(("nvmlEventSetWait_v2", "no wait", [self.events, space(), 0]))
        if self.gpm_samples:
            self.gpm_samples.reverse()
            request = nvml.metrics_request(*self.gpm_samples)
            calls.append(("nvmlGpmSampleGet", "", [device, self.gpm_samples[1]]))
            calls.append(("nvmlGpmMetricsGet", f"{request.numMetrics} metrics", [byref(request)]))
        return calls
