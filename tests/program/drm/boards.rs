//! Systems on a chip, laid out as their drivers' sources and users' reports have them.

use serde_json::json;

use super::kit::{GIB, NODE, column, load, near, only, watch, while_counting};
use crate::support::{Machine, reason};

/// A platform device. Returns its folder.
pub fn platform(machine: &Machine, name: &str, driver: &str, compatible: &[&str]) -> String {
    let dir = format!("sys/devices/platform/{name}");
    machine.put(&format!("{dir}/uevent"), format!("DRIVER={driver}"));
    let node_name = name.rsplit('.').next().unwrap();
    for (file, strings) in [("name", &[node_name][..]), ("compatible", compatible)] {
        let bytes = format!("{}\0", strings.join("\0"));
        machine.put_bytes(&format!("{dir}/of_node/{file}"), bytes.as_bytes());
    }
    machine.link(&format!("sys/bus/platform/drivers/{driver}/{name}"), machine.path(&dir));
    dir
}

pub fn devfreq(machine: &Machine, device: &str, files: &[(&str, &str)]) {
    let name = device.rsplit('/').next().unwrap();
    let dir = format!("{device}/devfreq/{name}");
    machine.fill(&dir, files);
    machine.link(&format!("{dir}/device"), machine.path(device));
    machine.link(&format!("sys/class/devfreq/{name}"), machine.path(&dir));
}

pub fn zones(machine: &Machine, zones: &[(&str, &str)]) {
    for (number, (kind, millidegrees)) in zones.iter().enumerate() {
        let files = [("type", *kind), ("temp", *millidegrees)];
        machine.fill(&format!("sys/class/thermal/thermal_zone{number}"), &files);
    }
}

fn orin() -> Machine {
    let machine = Machine::new();
    let model = b"NVIDIA Jetson AGX Orin Developer Kit\0";
    machine.put_bytes("sys/firmware/devicetree/base/model", model);
    let gpu = platform(&machine, "17000000.gpu", "gk20a", &["nvidia,ga10b"]);
    machine.put(&format!("{gpu}/load"), 734);
    let steps = ("available_frequencies", "306000000 1300500000 612000000");
    devfreq(&machine, &gpu, &[("cur_freq", "612000000"), ("max_freq", "612000000"), steps]);
    let encoder = platform(&machine, "154c0000.nvenc", "tegra-nvenc", &["nvidia,tegra234-nvenc"]);
    devfreq(&machine, &encoder, &[("cur_freq", "115200000")]);
    machine.drm(&platform(&machine, "drm", "drm", &[]), 0);
    let display =
        platform(&machine, "13800000.display", "nv_platform", &["nvidia,tegra234-display"]);
    machine.drm(&display, 1);
    zones(&machine, &[("cpu-thermal", "61000"), ("GPU-therm", "48250")]);
    machine
}

#[test]
fn a_jetson_is_one_nvidia_gpu_with_load_clock_temperature_and_power() {
    let machine = orin();
    let rail = [("in2_label", "VDD_GPU_SOC"), ("in2_input", "19040"), ("curr2_input", "312")];
    machine.fill("sys/class/hwmon/hwmon1", &rail);
    machine.fill("sys/class/hwmon/hwmon1", &[("name", "ina3221"), ("in1_label", "VDD_CPU_CV")]);
    let gpu = only(&machine.once());
    assert_eq!([&gpu["vendor"], &gpu["kind"]], ["nvidia", "integrated"]);
    assert_eq!(gpu["name"], "NVIDIA Jetson AGX Orin");
    let gauges = [&gpu["busy_percent"], &gpu["temperature_celsius"], &gpu["power_watts"]];
    assert_eq!(gauges, [73.4, 48.25, 5.9]);
    assert_eq!([&gpu["clock_mhz"], &gpu["max_clock_mhz"]], [612, 1300]);
    assert_eq!(gpu["memory"]["total_bytes"], 64 * GIB);
    assert_eq!(reason(&gpu, "memory.used_bytes"), "unsupported");
}

#[test]
fn a_jetson_has_processes_where_debugfs_can_be_read() {
    let machine = orin();
    machine.process(2210, "python3");
    let table = "CLIENT   PROCESS   PID   SIZE\n    BASE  SIZE FLAGS\nuser  Web Content  2210  1024K\n\
                 \t0  1024K  10003\nuser  python3  2210  3072K\ntotal  4096K";
    machine.put("sys/kernel/debug/nvmap/iovmm/maps", table);
    let gpu = only(&machine.once());
    assert_eq!(column(&gpu["processes"], "memory_bytes"), json!([4 << 20]));
    assert_eq!(gpu["memory"]["used_bytes"], 4 << 20);
}

#[test]
fn on_a_jetson_a_program_that_has_loaded_cuda_is_a_job() {
    let machine = orin();
    for (pid, library) in [(2210, "nvidia/libcuda.so.1.1"), (2211, "libGL.so.1")] {
        machine.process(pid, "app");
        machine
            .put(&format!("proc/{pid}/maps"), format!("f0-f1 r-xp 0 b3:01 77 /usr/lib/{library}"));
    }
    machine.put("sys/kernel/debug/nvmap/iovmm/maps", "user app 2210 8K\nuser app 2211 4K");
    assert_eq!(column(&machine.once()["jobs"], "pids"), json!([[2210]]));
}

#[test]
#[cfg(feature = "nvidia")]
fn a_chip_under_nvml_takes_what_nvml_lacks_from_sysfs_and_a_card_beside_it_does_not() {
    use crate::support::nvml::{Gpu, Nvml, code};

    let machine = Machine::new();
    let thor = Gpu { name: "NVIDIA Thor".into(), capability: [11, 0], ..Gpu::geforce(0) };
    let nvml = Nvml::new(&machine, [thor, Gpu::geforce(1)]);
    for call in ["ClockInfo", "MaxClockInfo", "Temperature", "TemperatureV", "PowerUsage"] {
        let call = format!("nvmlDeviceGet{call}");
        nvml.edit(|it| it.gpus.iter_mut().for_each(|gpu| gpu.fail(&call, code::NOT_SUPPORTED)));
    }
    for (name, hertz) in [("gpu-gpc-0", "315000000"), ("gpu-nvd-0", "1692000000")] {
        let files = [("cur_freq", hertz), ("max_freq", "1575000000")];
        machine.fill(&format!("sys/class/devfreq/{name}"), &files);
    }
    zones(&machine, &[("cpu-thermal", "61000"), ("gpu-thermal", "48250")]);
    let rail = [
        ("name", "ina3221"),
        ("in1_label", "VDD_GPU"),
        ("in1_input", "19040"),
        ("curr1_input", "312"),
    ];
    machine.fill("sys/class/hwmon/hwmon1", &rail);
    let gauges = |gpu: usize| {
        let gpu = &nvml.once()["gpus"][gpu];
        json!(
            ["clock_mhz", "max_clock_mhz", "temperature_celsius", "power_watts"]
                .map(|key| &gpu[key])
        )
    };
    assert_eq!(
        [gauges(0), gauges(1)],
        [json!([315, 1575, 48.25, 5.9]), json!([null, null, null, null])]
    );
    nvml.edit_gpu(0, |gpu| gpu.faults.clear());
    assert_eq!(gauges(0), json!([210, 3165, 41.0, 21.5]));
}

#[test]
fn a_jetson_that_is_powered_off_has_no_temperature() {
    let machine = orin();
    machine.put("sys/class/thermal/thermal_zone1/temp", -256_000);
    assert!(only(&machine.once())["temperature_celsius"].is_null());
}

#[test]
fn a_raspberry_pi_has_everyones_load_with_no_process_in_view() {
    let machine = Machine::new();
    let v3d = platform(&machine, "1002000000.v3d", "v3d", &["brcm,2712-v3d"]);
    machine.drm(&v3d, 0);
    zones(&machine, &[("cpu-thermal", "55100")]);
    machine.put("sys/kernel/debug/clk/fw-clk-v3d/clk_rate", 960_000_000);
    let advance = |ns: u64| {
        let row = |(queue, busy): (&str, u64)| format!("{queue}\t{ns}\t7\t{busy}\n");
        let rows = [("bin", ns / 10), ("render", ns * 3 / 5), ("cpu", ns)].map(row).concat();
        machine
            .put(&format!("{v3d}/gpu_stats"), format!("queue\ttimestamp\tjobs\truntime\n{rows}"));
    };
    let gpu = while_counting(advance, || {
        watch(&mut machine.gputop(), "60% load", |gpu| near(&gpu["busy_percent"], 60.0))
    });
    assert_eq!(gpu["name"], "Broadcom VideoCore VII");
    assert!(near(load(&gpu, "bin"), 10.0) && load(&gpu, "cpu").is_null());
    assert_eq!((&gpu["clock_mhz"], &gpu["temperature_celsius"]), (&json!(960), &json!(55.1)));
}

#[test]
fn an_adreno_takes_the_nodes_of_its_display_controller() {
    for (compatible, name) in [
        ("qcom,adreno-690.0", "Qualcomm Adreno 690"),
        ("qcom,adreno-43050c01", "Qualcomm Adreno X1-85"),
    ] {
        let machine = Machine::new();
        machine.drm(&platform(&machine, "ae01000.display-controller", "msm_dpu", &[]), 0);
        let adreno = platform(&machine, "3d00000.gpu", "adreno", &[compatible, "qcom,adreno"]);
        devfreq(&machine, &adreno, &[("cur_freq", "550000000"), ("max_freq", "1250000000")]);
        zones(&machine, &[("gpuss0-thermal", "41000"), ("gpuss1-thermal", "43000")]);
        machine.process(50, "gnome-shell");
        machine.open(50, 5, NODE, "drm-driver:\tmsm\ndrm-client-id:\t1\ndrm-engine-gpu:\t5 ns");
        let gpu = only(&machine.once());
        assert_eq!([&gpu["id"], &gpu["name"]], ["3d00000.gpu", name]);
        assert_eq!([&gpu["clock_mhz"], &gpu["processes"][0]["pid"]], [550, 50]);
        assert_eq!([&gpu["busy_percent"], &gpu["temperature_celsius"]], [0.0, 43.0]);
    }
}

#[test]
fn a_mali_is_named_by_its_model_or_else_its_family() {
    for (compatible, name) in [
        (["rockchip,rk3588-mali", "arm,mali-valhall-csf"], "Arm Mali-G610 (RK3588)"),
        (["rockchip,rk3399-mali", "arm,mali-t860"], "Arm Mali-T860 (RK3399)"),
        (["mediatek,mt8183-mali", "arm,mali-bifrost"], "Arm Mali Bifrost (MT8183)"),
    ] {
        let machine = Machine::new();
        machine.drm(&platform(&machine, "fb000000.gpu", "panfrost", &compatible), 0);
        assert_eq!(only(&machine.once())["name"], name);
    }
}

#[test]
fn on_rockchips_kernel_the_mali_and_the_npu_are_listed_and_the_display_is_not() {
    let machine = Machine::new();
    let board = b"radxa,rock-5b\0rockchip,rk3588\0";
    machine.put_bytes("sys/firmware/devicetree/base/compatible", board);
    machine.drm(&platform(&machine, "display-subsystem", "rockchip-drm", &[]), 0);
    machine.drm(&platform(&machine, "fdab0000.npu", "RKNPU", &["rockchip,rk3588-rknpu"]), 1);
    machine.put("sys/kernel/debug/rknpu/load", "NPU load:  Core0:  3%, Core1: 41%, Core2:  0%,");
    let mali = platform(&machine, "ff000000.gpu", "mali", &["arm,mali-bifrost"]);
    devfreq(&machine, &mali, &[("cur_freq", "300000000"), ("load", "37@300000000Hz")]);
    zones(&machine, &[("gpu-thermal", "40000"), ("npu-thermal", "45000")]);
    let gpus = &machine.once()["gpus"];
    assert_eq!(column(gpus, "name"), json!(["Arm Mali-G610 (RK3588)", "Rockchip NPU (RK3588)"]));
    assert_eq!(column(gpus, "busy_percent"), json!([37.0, 41.0]));
    assert_eq!(column(gpus, "temperature_celsius"), json!([40.0, 45.0]));
}
