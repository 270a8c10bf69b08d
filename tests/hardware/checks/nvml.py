"""NVML through ctypes. Layouts and constants are those of nvml.h, as nvml-wrapper-sys has it."""

from __future__ import annotations

import ctypes
from ctypes import Structure, byref, c_char_p, c_double, c_longlong, c_uint, c_ulonglong, c_void_p
from typing import Any

SUCCESS, NOT_SUPPORTED, NOT_FOUND, INSUFFICIENT_SIZE, FUNCTION_NOT_FOUND = 0, 3, 6, 7, 13
ANSWERS = {
    SUCCESS: "success",
    2: "invalid argument",
    NOT_SUPPORTED: "not supported",
    4: "no permission",
    NOT_FOUND: "not found",
    INSUFFICIENT_SIZE: "insufficient size",
    10: "timeout",
    FUNCTION_NOT_FOUND: "function not found",
    15: "GPU is lost",
    25: "argument version mismatch",
}

GPU_SAMPLES, MEMORY_SAMPLES = 1, 2
UNSIGNED_INT = 1
GPM_VERSION = 1
GPM_GRAPHICS, GPM_DRAM = 1, 10
# gputop asks for these metrics, and first offers each list this much room.
GPM_METRICS = [1, 2, 3, 4, 5, 10, 11, 12, 13, 20, 21, 60, 61]
ROOM = 128


class Value(ctypes.Union):
    _fields_ = [("uiVal", c_uint), ("ullVal", c_ulonglong)]


class Sample(Structure):
    _fields_ = [("timeStamp", c_ulonglong), ("sampleValue", Value)]


class FieldValue(Structure):
    _fields_ = [
        ("fieldId", c_uint),
        ("scopeId", c_uint),
        ("timestamp", c_longlong),
        ("latencyUsec", c_longlong),
        ("valueType", c_uint),
        ("nvmlReturn", c_uint),
        ("value", Value),
    ]


class GpmMetric(Structure):
    _fields_ = [
        ("metricId", c_uint),
        ("nvmlReturn", c_uint),
        ("value", c_double),
        ("metricInfo", c_void_p * 3),
    ]


class GpmMetricsGet(Structure):
    _fields_ = [
        ("version", c_uint),
        ("numMetrics", c_uint),
        ("sample1", c_void_p),
        ("sample2", c_void_p),
        ("metrics", GpmMetric * 210),
    ]


class Refused(Exception):
    """NVML answered a call with an error."""


def answer(code: int) -> str:
    return ANSWERS.get(code, f"error {code}")


def metrics_request(earlier: c_void_p, later: c_void_p) -> GpmMetricsGet:
    request = GpmMetricsGet(GPM_VERSION, len(GPM_METRICS), earlier, later)
    for metric, number in zip(request.metrics, GPM_METRICS):
        metric.metricId = number
    return request


class Nvml:
    def __init__(self, address: str) -> None:
        self.library = ctypes.CDLL("libnvidia-ml.so.1")
        self.device = c_void_p()
        self.must("nvmlInit_v2")
        self.must(
            "nvmlDeviceGetHandleByPciBusId_v2", c_char_p(address.encode()), byref(self.device)
        )

    def call(self, name: str, *arguments: Any) -> int:
        function = getattr(self.library, name, None)
        return FUNCTION_NOT_FOUND if function is None else int(function(*arguments))

    def must(self, name: str, *arguments: Any) -> None:
        if (code := self.call(name, *arguments)) != SUCCESS:
            raise Refused(f"{name}: {answer(code)}")

    def samples(self, kind: int, since: int) -> list[tuple[int, int]]:
        """Returns the time and the percentage of each sample after `since`, in microseconds."""
        value_type = c_uint()
        for room in (ROOM, 32 * ROOM):
            count, samples = c_uint(room), (Sample * room)()
            arguments = [kind, c_ulonglong(since), byref(value_type), byref(count), samples]
            code = self.call("nvmlDeviceGetSamples", self.device, *arguments)
            if code != INSUFFICIENT_SIZE:
                break
        if code in (NOT_FOUND, NOT_SUPPORTED):
            return []
        if code != SUCCESS or value_type.value != UNSIGNED_INT:
            raise Refused(f"nvmlDeviceGetSamples: {answer(code)}, with the type {value_type.value}")
        found = ((it.timeStamp, it.sampleValue.uiVal) for it in samples[: count.value])
        return sorted(sample for sample in found if sample[0] > since)

    def has_gpm(self) -> bool:
        support = (c_uint * 2)(GPM_VERSION, 0)
        return self.call("nvmlGpmQueryDeviceSupport", self.device, support) == 0 and support[1] != 0

    def gpm_sample(self) -> c_void_p:
        sample = c_void_p()
        self.must("nvmlGpmSampleAlloc", byref(sample))
        self.must("nvmlGpmSampleGet", self.device, sample)
        return sample

    def gpm_metrics(self, earlier: c_void_p, later: c_void_p) -> dict[int, float]:
        request = metrics_request(earlier, later)
        self.must("nvmlGpmMetricsGet", byref(request))
        metrics = request.metrics[: request.numMetrics]
        return {it.metricId: it.value for it in metrics if it.nvmlReturn == SUCCESS}
