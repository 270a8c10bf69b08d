"""Simulated hosts. Each is built in private mount and PID namespaces, over /sys, /dev and /run."""

import os
import resource
import stat
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

WORK = Path("/run/bench")
COUNTS = WORK / "counts"
# The name of every GPU process, which tells that a monitor has drawn its data.
JOB = "gpu-job"
DRM_MAJOR = 226

# Holds argv[1] descriptors, and up to twenty more that come and go.
CHURN = """
import os, random, sys, time
for _ in range(int(sys.argv[1])):
    os.dup(0)
while True:
    opened = [os.dup(0) for _ in range(random.randint(0, 20))]
    time.sleep(0.25)
    for descriptor in opened:
        os.close(descriptor)
"""


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text + "\n")


def symlink(path: Path, target: Path) -> None:
    for folder in path.parent, target:
        folder.mkdir(parents=True, exist_ok=True)
    path.symlink_to(os.path.relpath(target, path.parent))


def enter() -> None:
    """Restarts the script in namespaces of its own. When it ends, so does every process in them."""
    if os.getpid() != 1:
        os.execvp("unshare", ["unshare", "--pid", "--kill-child", "--mount-proc", sys.executable, "-B", *sys.argv])
    for folder in "/sys", "/run":
        subprocess.check_call(["mount", "-t", "tmpfs", "none", folder])
    # The terminals and the usual devices are carried over into a /dev that can be added to.
    (WORK / "dev").mkdir(parents=True)
    subprocess.check_call(["mount", "--rbind", "/dev", WORK / "dev"])
    subprocess.check_call(["mount", "-t", "tmpfs", "none", "/dev"])
    for name in "null", "ptmx", "tty", "urandom":
        os.mknod(f"/dev/{name}", stat.S_IFCHR | 0o666, os.stat(WORK / "dev" / name).st_rdev)
    for name in "dri", "pts":
        Path("/dev", name).mkdir()
    subprocess.check_call(["mount", "--bind", WORK / "dev/pts", "/dev/pts"])
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    COUNTS.write_bytes(bytes(128))
    # nvtop finds cards through libudev, which otherwise insists on the real sysfs.
    os.environ["SYSTEMD_DEVICE_VERIFY_SYSFS"] = "0"


def card(address: str, driver: str, vendor: int, model: int) -> Path:
    folder = Path("/sys/devices/pci0000:00", address)
    event = f"DRIVER={driver}\nPCI_CLASS=30000\nPCI_ID={vendor:X}:{model:X}\nPCI_SLOT_NAME={address}"
    files = {"uevent": event, "vendor": hex(vendor), "device": hex(model), "class": "0x030000", "enable": "1"}
    for name, text in files.items():
        write(folder / name, text)
    symlink(folder / "driver", Path("/sys/bus/pci/drivers", driver))
    symlink(folder / "subsystem", Path("/sys/bus/pci"))
    symlink(Path("/sys/bus/pci/devices", address), folder)
    return folder


def drm_node(device: Path, name: str, minor: int) -> None:
    folder = device / "drm" / name
    write(folder / "uevent", f"MAJOR={DRM_MAJOR}\nMINOR={minor}\nDEVNAME=dri/{name}")
    write(Path(f"/run/udev/data/c{DRM_MAJOR}:{minor}"), "I:1")
    symlink(folder / "device", device)
    symlink(folder / "subsystem", Path("/sys/class/drm"))
    symlink(Path("/sys/class/drm", name), folder)
    os.mknod(f"/dev/dri/{name}", stat.S_IFCHR | 0o666, os.makedev(DRM_MAJOR, minor))


def sleeper(name: str, descriptors: list[int]) -> int:
    quiet = subprocess.DEVNULL
    return subprocess.Popen([name, "1d"], executable="sleep", pass_fds=descriptors, stdin=quiet).pid


def idle_processes(count: int) -> None:
    descriptors = [os.open(os.devnull, os.O_RDONLY) for _ in range(57)]
    for _ in range(count):
        sleeper("idle", descriptors)


def churning_processes(count: int, descriptors: int) -> None:
    for _ in range(count):
        subprocess.Popen([sys.executable, "-Sc", CHURN, str(descriptors)], stdin=subprocess.DEVNULL)


def server(gpus: int = 8, jobs_each: int = 4) -> None:
    for bus in range(1, gpus + 1):
        card(f"0000:{bus:02x}:00.0", "nvidia", 0x10DE, 0x2330)
    source, sizes = Path(__file__).with_name("nvml.c"), [f"-DGPUS={gpus}", f"-DJOBS={jobs_each}"]
    subprocess.check_call(["cc", "-O2", "-fPIC", "-shared", *sizes, source, "-o", WORK / "libnvidia-ml.so.1"])
    idle_processes(468)
    Path("/dev/nvidia0").touch()
    node = os.open("/dev/nvidia0", os.O_RDONLY)
    pids = " ".join(str(sleeper(JOB, [node])) for _ in range(gpus * jobs_each))
    os.environ.update(LD_LIBRARY_PATH=str(WORK), BENCH_COUNTS=str(COUNTS), BENCH_PIDS=pids)


def training() -> None:
    server(jobs_each=1)


def bursts() -> None:
    training()
    os.environ["BENCH_BURSTS"] = "1"


def desktop() -> None:
    address = "0000:00:02.0"
    device = card(address, "i915", 0x8086, 0x9A49)
    drm_node(device, "card0", 0)
    drm_node(device, "renderD128", 128)
    idle_processes(480)
    # A node with no driver behind it can be opened only as a path.
    node = os.open("/dev/dri/renderD128", os.O_PATH)
    for client in range(20):
        pid = sleeper(JOB, [node])
        keys = {"driver": "i915", "pdev": address, "client-id": client, "engine-render": "1000 ns"}
        write(WORK / f"{pid}/{node}", "\n".join(f"drm-{key}:\t{value}" for key, value in keys.items()))
        subprocess.check_call(["mount", "--bind", WORK / str(pid), f"/proc/{pid}/fdinfo"])
    os.close(node)


def busy_desktop() -> None:
    desktop()
    churning_processes(30, 300)
    subprocess.Popen(["sh", "-c", "while sleep 0.4; do (sleep 2 &); done"], stdin=subprocess.DEVNULL)


def many_descriptors() -> None:
    desktop()
    churning_processes(3, 17_000)


HOSTS: dict[str, Callable[[], None]] = {
    "training": training,
    "bursts": bursts,
    "server": server,
    "desktop": desktop,
    "busy": busy_desktop,
    "descriptors": many_descriptors,
}
