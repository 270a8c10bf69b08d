//! Decodes the records of NVML's process lists, whose size differs between drivers.

use super::raw::{MAX_RECORD, ProcessList, Records};
use crate::platform::linux::ioctl::uint_at;
use crate::snapshot::possible::MAX_BYTES;

/// `PID_MAX_LIMIT` in the kernel's `include/linux/threads.h`.
const HIGHEST_PID: u64 = 4 * 1024 * 1024;

#[derive(Clone)]
pub struct ListedProcess {
    pub pid: u32,
    /// The MIG instance that the process uses.
    pub instance: u64,
    pub bytes: Option<u64>,
    pub compute: bool,
    pub graphics: bool,
    pub mps_client: bool,
}

/// Drivers 535.43 to 535.85 added a field to the record without a new version of the call.
pub fn writes_wide_records(driver_version: &str) -> bool {
    let mut numbers = driver_version.split('.').map(|part| part.parse::<u32>().ok());
    matches!((numbers.next(), numbers.next()), (Some(Some(535)), Some(Some(43..=85))))
}

/// Decodes the records, at the first record size with which every PID is a possible one.
pub fn decode(records: &Records, wide: bool, list: ProcessList) -> Vec<ListedProcess> {
    let sizes: &[usize] = match records.version {
        1 => &[16],
        3 if wide => &[MAX_RECORD, 24],
        _ => &[24, MAX_RECORD],
    };
    let process = |record: &[u8]| {
        Some(ListedProcess {
            pid: uint_at(record, 0, 4).filter(|pid| (1..=HIGHEST_PID).contains(pid))? as u32,
            bytes: uint_at(record, 8, 8).filter(|&bytes| bytes < MAX_BYTES),
            instance: uint_at(record, 16, 4).unwrap_or(u32::MAX.into()),
            compute: list != ProcessList::Graphics,
            graphics: list == ProcessList::Graphics,
            mps_client: list == ProcessList::Mps,
        })
    };
    let at = |size: usize| records.bytes.chunks_exact(size).take(records.count).map(process);
    let whole = sizes.iter().find_map(|&size| at(size).collect());
    whole.unwrap_or_else(|| at(sizes[0]).flatten().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz() {
        let record = [42_u64, 1 << 30, u64::MAX].map(u64::to_ne_bytes).concat();
        crate::testing::fuzz(&[&record.repeat(4), b"535.54.03"], |bytes| {
            let wide = writes_wide_records(&String::from_utf8_lossy(bytes));
            for version in 1..=3 {
                let records = Records { bytes: bytes.into(), count: 3, version };
                let listed = decode(&records, wide, ProcessList::Compute);
                assert!(listed.iter().all(|it| (1..=HIGHEST_PID).contains(&it.pid.into())));
            }
        });
    }
}
