//! Fuzzes each backend that reads sysfs, with a device whose files may hold anything.

use super::*;
use crate::platform::DeviceList;
use crate::snapshot::health::Health;
use crate::snapshot::possible::{MAX_CELSIUS, MAX_MHZ, MAX_WATTS};
use crate::testing::fuzz_files;

const CARD: &str = "sys/class/drm/card0/device";
const RENDER_NODE: &str = "sys/class/drm/renderD128/device";
const NPU: &str = "sys/class/accel/accel0/device";

const PCI_FILES: [(&str, &str); 10] = [
    ("current_link_speed", "16.0 GT/s PCIe"),
    ("current_link_width", "8"),
    ("max_link_speed", "32.0 GT/s PCIe"),
    ("max_link_width", "16"),
    ("numa_node", "1"),
    ("aer_dev_correctable", "RxErr 1\nTOTAL_ERR_COR 1"),
    ("aer_dev_fatal", "TOTAL_ERR_FATAL 0"),
    ("power/runtime_status", "active"),
    ("power/control", "auto"),
    ("power/autosuspend_delay_ms", "5000"),
];

const SENSORS: [(&str, &str); 12] = [
    ("hwmon/hwmon0/temp1_input", "45000"),
    ("hwmon/hwmon0/temp1_label", "edge"),
    ("hwmon/hwmon0/temp1_crit", "100000"),
    ("hwmon/hwmon0/power1_input", "31000000"),
    ("hwmon/hwmon0/power1_cap", "300000000"),
    ("hwmon/hwmon0/power1_max", "300000000"),
    ("hwmon/hwmon0/energy1_input", "123456789"),
    ("hwmon/hwmon0/freq2_input", "96000000"),
    ("hwmon/hwmon0/fan1_input", "900"),
    ("hwmon/hwmon0/pwm1", "80"),
    ("hwmon/hwmon0/pwm1_max", "255"),
    ("hwmon/hwmon0/in0_input", "750"),
];

/// Fuzzes a device's files, and returns the clock that is read while they are intact. A name that
/// starts with a slash is relative to the root, and any other to the device's folder.
fn fuzz_device(device: &str, files: &[&[(&str, &str)]]) -> Option<u64> {
    let path = |name: &str| name.strip_prefix('/').map_or(format!("{device}/{name}"), String::from);
    let files: Vec<_> = files.concat().into_iter().map(|(name, text)| (path(name), text)).collect();
    fuzz_files(&files, |folder| {
        let gpu = sample(Root::at(folder.path()))?;
        assert!(gpu.busy_percent.get().is_none_or(|percent| (0.0..=100.0).contains(&percent)));
        assert!(gpu.clock_mhz.get().max(gpu.max_clock_mhz.get()) <= Some(MAX_MHZ));
        assert!(gpu.temperature_celsius.get() <= Some(MAX_CELSIUS));
        assert!(gpu.power_watts.get() <= Some(MAX_WATTS));
        gpu.clock_mhz.get()
    })
}

fn sample(root: Root) -> Option<Gpu> {
    let device = DeviceList::new(&root).devices().pop()?;
    device.count_bus_errors(&mut Health::default());
    _ = (device.awake_cause(), device.autosuspend_delay(), device.numa_node());
    let backends = all(&Options { root, ..Options::default() });
    let backend = backends.iter().find(|backend| backend.claims(&device))?;
    let mut gpu = Gpu::default();
    backend.describe(&device, &mut gpu);
    let mut collector = backend.open(&FoundGpu::of_device(&device)).ok()?;
    // Rates take two samples.
    for _ in 0..2 {
        let demand = Demand::everything(Duration::from_secs(1));
        let clients = Clients { list: Vec::new(), warm: true, hidden: None, contained: false };
        let context = SampleContext { demand, started: Instant::now(), clients: Ok(clients) };
        collector.sample(&context, &mut gpu).ok()?;
    }
    Some(gpu)
}

#[cfg(feature = "amd")]
#[test]
fn fuzz_amdgpu() {
    let node = "simd_count 192\nsimd_per_cu 2\nlocation_id 768\ndomain 0\ngfx_target_version 90402\n\
                unique_id 77\nmax_engine_clk_fcompute 2100";
    let files = [
        ("uevent", "DRIVER=amdgpu\nPCI_ID=1002:74A1\nPCI_SLOT_NAME=0000:03:00.0"),
        ("revision", "0xc8"),
        ("product_name", "AMD Instinct MI300X"),
        ("gpu_busy_percent", "50"),
        ("mem_busy_percent", "20"),
        ("mem_info_vram_total", "25753026560"),
        ("mem_info_vram_used", "1073741824"),
        ("mem_info_gtt_total", "8589934592"),
        ("mem_info_gtt_used", "1048576"),
        ("hwmon/hwmon0/freq1_input", "1200000000"),
        ("pp_dpm_sclk", "S: 19Mhz\n0: 500Mhz\n1: 1200Mhz *\n2: 2100Mhz"),
        ("pp_dpm_mclk", "0: 96Mhz *\n1: 1249Mhz"),
        ("current_compute_partition", "DPX"),
        ("ras/umc_err_count", "ue: 0\nce: 3"),
        ("ras/gpu_vram_bad_pages", "0x00000001 : 0x00001000 : R"),
        ("/sys/class/kfd/kfd/topology/nodes/1/gpu_id", "77"),
        ("/sys/class/kfd/kfd/topology/nodes/1/properties", node),
        ("/sys/class/kfd/kfd/topology/nodes/1/mem_banks/0/properties", "size_in_bytes 4294967296"),
        ("/sys/class/kfd/kfd/topology/nodes/2/gpu_id", "78"),
        ("/sys/class/kfd/kfd/topology/nodes/2/properties", node),
        ("/sys/class/kfd/kfd/proc/42/vram_77", "1048576"),
        ("/sys/class/kfd/kfd/proc/42/vram_78", "0"),
        ("/sys/class/kfd/kfd/proc/42/queues/0/gpuid", "78"),
        ("/usr/share/libdrm/amdgpu.ids", "1.0.0\n74A1,\tC8,\tAMD Instinct MI300X"),
    ];
    assert_eq!(fuzz_device(CARD, &[&files, &PCI_FILES, &SENSORS]), Some(1200));
}

#[cfg(feature = "intel")]
#[test]
fn fuzz_i915() {
    let files = [
        ("uevent", "DRIVER=i915\nPCI_ID=8086:46A6\nPCI_SLOT_NAME=0000:00:02.0"),
        ("../gt/gt0/rps_act_freq_mhz", "1200"),
        ("../gt/gt0/rps_max_freq_mhz", "1400"),
        ("../gt/gt0/rc6_residency_ms", "123456"),
        ("../gt/gt0/throttle_reason_status", "1"),
        ("../gt/gt0/throttle_reason_pl1", "1"),
        ("/sys/class/powercap/intel-rapl:0:1/name", "uncore"),
        ("/sys/class/powercap/intel-rapl:0:1/energy_uj", "123456789"),
        ("/sys/class/powercap/intel-rapl:0:1/max_energy_range_uj", "262143328850"),
        ("/proc/meminfo", "MemTotal: 67108864 kB\nMemAvailable: 33554432 kB"),
    ];
    assert_eq!(fuzz_device(CARD, &[&files]), Some(1200));
}

#[cfg(feature = "intel")]
#[test]
fn fuzz_xe() {
    let files = [
        ("uevent", "DRIVER=xe\nPCI_ID=8086:E20B\nPCI_SLOT_NAME=0000:03:00.0"),
        ("tile0/gt0/freq0/act_freq", "1200"),
        ("tile0/gt0/freq0/max_freq", "2850"),
        ("tile0/gt0/freq0/throttle/status", "1"),
        ("tile0/gt0/freq0/throttle/reason_thermal", "1"),
        ("tile0/gt0/gtidle/name", "gt0-rc"),
        ("tile0/gt0/gtidle/idle_residency_ms", "123456"),
    ];
    assert_eq!(fuzz_device(CARD, &[&files, &PCI_FILES, &SENSORS]), Some(1200));
}

#[test]
fn fuzz_boards() {
    for compatible in ["rockchip,rk3588-mali\0arm,mali-valhall-csf", "qcom,adreno-690.0"] {
        let files = [
            ("uevent", "DRIVER=panthor"),
            ("of_node/compatible", compatible),
            ("devfreq/gpu/cur_freq", "1200000000"),
            ("devfreq/gpu/available_frequencies", "300000000 1200000000"),
            ("devfreq/gpu/load", "37@1200000000Hz"),
            ("/sys/class/thermal/thermal_zone0/type", "gpu-thermal"),
            ("/sys/class/thermal/thermal_zone0/temp", "45000"),
            ("/sys/firmware/devicetree/base/compatible", "radxa,rock-5b\0rockchip,rk3588"),
        ];
        assert_eq!(fuzz_device(RENDER_NODE, &[&files]), Some(1200));
    }
}

#[test]
fn fuzz_intel_npu() {
    let files = [
        ("uevent", "DRIVER=intel_vpu\nPCI_ID=8086:7D1D\nPCI_SLOT_NAME=0000:00:0b.0"),
        ("npu_busy_time_us", "123456"),
        ("npu_current_frequency_mhz", "1200"),
        ("npu_max_frequency_mhz", "1400"),
        ("npu_memory_utilization", "1048576"),
    ];
    assert_eq!(fuzz_device(NPU, &[&files]), Some(1200));
}
