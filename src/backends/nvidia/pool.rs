//! The memory of a GPU or of one MIG instance, as NVML reports it.

use super::errors::Explain;
use super::raw::Handle;
use crate::snapshot::reading::within;
use crate::snapshot::{Attempt, Reason, Why, possible};

const RESERVE_INCLUDED: Why =
    Why::new(Reason::Unsupported, "before driver R510, used memory includes the driver's reserve");

#[derive(Clone)]
pub struct Pool {
    pub total: u64,
    pub used: u64,
    pub free: u64,
    pub reserve: Attempt<u64>,
}

impl Pool {
    pub fn read(handle: &Handle) -> Attempt<Self> {
        match handle.device().memory_info().explained() {
            Ok(m) => {
                Ok(Self { total: m.total, used: m.used, free: m.free, reserve: Ok(m.reserved) })
            }
            Err(why) if why.reason == Reason::Unsupported => {
                let m = handle
                    .memory_info_v1()
                    .map_err(|older| if older.reason == why.reason { why } else { older })?;
                Ok(Self {
                    total: m.total,
                    used: m.used,
                    free: m.free,
                    reserve: Err(RESERVE_INCLUDED),
                })
            }
            Err(why) => Err(why),
        }
    }

    pub fn checked(&self, part: fn(&Self) -> u64) -> Attempt<u64> {
        possible::capacity(self.total).and_then(|total| within(part(self), 0, total))
    }
}
