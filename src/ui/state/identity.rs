//! Keys that identify a GPU, a job or a process from one snapshot to the next.

use crate::snapshot::Text;

/// Identifies a job or a process while its row moves.
#[derive(Clone, Debug, PartialEq)]
pub enum RowKey {
    Job(JobKey),
    Process(ProcessKey),
}

#[derive(Clone, Debug, PartialEq)]
pub struct JobKey {
    pub host: Text,
    pub id: Text,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ProcessKey {
    pub gpu: GpuKey,
    pub pid: u32,
    pub start_ticks: Option<u64>,
}

/// Identifies a GPU by its host and address. Its index may change between snapshots.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GpuKey {
    pub host: Text,
    pub id: Text,
}
