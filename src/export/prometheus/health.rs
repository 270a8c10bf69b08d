//! The series of a GPU's errors, links and energy.

use super::{Add, Family};
use crate::snapshot::Vendor;
use crate::snapshot::health::{Count, Health};

const ENERGY: Family = Family::counter("gputop_gpu_energy_joules_total", "Energy used");
const ECC: Family =
    Family::counter("gputop_gpu_ecc_errors_total", "ECC or RAS errors since the driver was loaded");
const ROWS: Family = Family::gauge("gputop_gpu_remapped_rows", "Memory rows that are remapped");
const PAGES: Family = Family::gauge("gputop_gpu_retired_pages", "Memory pages that are retired");
const PENDING: Family =
    Family::gauge("gputop_gpu_memory_repair_pending", "Above 0 if bad memory awaits a reset");
const FAILED: Family =
    Family::gauge("gputop_gpu_memory_repair_failed", "Above 0 if bad memory stays in use");
const RECOVERY: Family =
    Family::gauge("gputop_gpu_recovery_action", "Above 0 if the driver asks for a reset");
const REPLAYS: Family =
    Family::counter("gputop_gpu_pcie_replays_total", "Packets that PCIe sent again");
const BUS_ERRORS: Family =
    Family::counter("gputop_gpu_pcie_errors_total", "PCIe errors, as AER counts them");
const XIDS: Family = Family::counter("gputop_gpu_xids_total", "Xids since gputop started");
const XIDS_BY_CODE: Family =
    Family::counter("gputop_gpu_xid_errors_total", "The same, by their number");
const NVLINKS: Family = Family::gauge("gputop_gpu_nvlinks", "NVLinks that the GPU has");
const NVLINKS_UP: Family = Family::gauge("gputop_gpu_nvlinks_up", "NVLinks that are up");
const XGMI: Family = Family::gauge("gputop_gpu_xgmi_links", "XGMI links that are not disabled");
const XGMI_UP: Family = Family::gauge("gputop_gpu_xgmi_links_up", "XGMI links that are up");
const RECEIVED: Family =
    Family::counter("gputop_gpu_nvlink_rx_bytes_total", "Data into the GPU on all NVLinks");
const SENT: Family =
    Family::counter("gputop_gpu_nvlink_tx_bytes_total", "Data out of the GPU on all NVLinks");

pub fn add(health: &Health, vendor: Vendor, add: Add) {
    let (links, links_up) =
        if vendor == Vendor::Amd { (XGMI, XGMI_UP) } else { (NVLINKS, NVLINKS_UP) };
    for (count, family, kind) in [
        (Count::EccCorrected, ECC, Some("corrected")),
        (Count::EccUncorrected, ECC, Some("uncorrected")),
        (Count::RowsRemappedCorrectable, ROWS, Some("correctable")),
        (Count::RowsRemappedUncorrectable, ROWS, Some("uncorrectable")),
        (Count::PagesRetired, PAGES, None),
        (Count::RemapPending, PENDING, None),
        (Count::RetirementPending, PENDING, None),
        (Count::RemapFailed, FAILED, None),
        (Count::RetirementFailed, FAILED, None),
        (Count::RecoveryAction, RECOVERY, None),
        (Count::PcieReplays, REPLAYS, None),
        (Count::PcieCorrectable, BUS_ERRORS, Some("correctable")),
        (Count::PcieNonfatal, BUS_ERRORS, Some("nonfatal")),
        (Count::PcieFatal, BUS_ERRORS, Some("fatal")),
        (Count::Links, links, None),
        (Count::LinksUp, links_up, None),
    ] {
        if let Some(number) = health.get(count) {
            add(family, kind.map(|kind| ("kind", kind)).as_slice(), number as f64);
        }
    }
    for (count, family, factor) in [
        (Count::EnergyMillijoules, ENERGY, 1e-3),
        (Count::LinkRxKib, RECEIVED, 1024.0),
        (Count::LinkTxKib, SENT, 1024.0),
    ] {
        if let Some(number) = health.get(count) {
            add(family, &[], number as f64 * factor);
        }
    }
    if let Some(xids) = &health.xids {
        add(XIDS, &[], xids.iter().map(|xid| xid.count as f64).fold(0.0, |a, b| a + b));
        xids.iter()
            .for_each(|it| add(XIDS_BY_CODE, &[("xid", &it.code.to_string())], it.count as f64));
    }
}
