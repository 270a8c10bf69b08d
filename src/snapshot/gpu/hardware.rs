//! What a GPU is made of, and how it is joined to others.

use serde::Deserialize;
use serde::Serialize;

use crate::snapshot::Text;

/// What the driver says the chip is made of. The spec sheet is derived from it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hardware {
    /// The PCI vendor and device ids, as in `10de:2330`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pci_id: Option<Text>,
    /// CUDA cores, stream processors, or execution units times their width.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fp32_lanes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_bus_bits: Option<u64>,
    /// The memory's transfer rate per pin, at the highest memory clock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_megatransfers_per_second: Option<u64>,
    /// The size of the last-level cache.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_bytes: Option<u64>,
    /// The power limit that the card has unless someone changes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stock_power_limit_watts: Option<f64>,
    /// The memory clock of an AMD card at rest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lowest_memory_clock_mhz: Option<u64>,
    /// ROCm's number for the GPU.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rocm_index: Option<u32>,
    /// The GPU's name in `ROCR_VISIBLE_DEVICES`: its UUID if ROCm can identify it by that, or else
    /// its number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rocm_id: Option<Text>,
    /// On an SR-IOV virtual function, the address of the GPU that it is a share of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub virtual_function_of: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub numa_node: Option<u32>,
    /// The addresses of the GPUs and switches at the far ends of the GPU's NVLinks. The links are
    /// read only to choose several GPUs, or to show the GPU's details.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nvlink_peers: Vec<Text>,
    /// Whether the GPU's first NVLink is up. This field is not stored or sent.
    #[serde(skip)]
    pub has_nvlink: bool,
    /// The addresses of the other GPUs in this GPU's XGMI hive.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub xgmi_peers: Vec<Text>,
    /// The N of `/dev/nvidiaN`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub minor_number: Option<u32>,
}
