//! What each Xid, an error code of NVIDIA's driver, means, and whether the GPU is still fit for
//! use. The actions are those of NVIDIA's catalogue, as leptonai/gpud carries it in
//! `xid/catalog_generated.go`.

use super::Fault;

#[derive(Clone, Copy)]
enum Action {
    Ignore,
    RestartProgram,
    /// The driver's recovery action, which is reported as a separate fault, says whether anything
    /// is needed.
    HeedDriver,
    ResetGpu,
    Reboot,
    CheckCables,
    /// The catalogue has a procedure for the Xid, or says to ask NVIDIA.
    LookUp,
}

/// The severity that the kernel's line gives for Xids 144 to 150. NVML's event has only the number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Fatal,
    Nonfatal,
    Unstated,
}

fn catalogue(xid: u64, severity: Severity) -> (&'static str, Action) {
    use Action::{CheckCables, HeedDriver, Ignore, LookUp, Reboot, ResetGpu, RestartProgram};
    match xid {
        8 => ("the GPU stopped processing a program's work", RestartProgram),
        11 | 25 | 32 | 80 => ("a program sent corrupt commands", RestartProgram),
        13 | 69 => ("a graphics engine exception", RestartProgram),
        31 => ("a page fault in GPU memory", RestartProgram),
        39..=41 | 70..=72 | 75..=77 | 85 | 126..=135 => ("a copy engine error", RestartProgram),
        60 | 68 | 82..=84 | 86 | 88 | 89 | 96..=105 | 139 => {
            ("a video engine error", RestartProgram)
        }
        94 => ("a memory error that was contained", RestartProgram),

        14 | 106..=108 | 141 | 152 | 153 | 162..=165 => ("a notice", Ignore),
        37 | 38 | 44 | 66 | 67 => ("a driver or firmware error", Ignore),
        43 => ("a program's work was stopped after its error", Ignore),
        45 => ("a program's work was cleared away", Ignore),
        63 | 157 | 160 | 161 => ("a faulty part of memory is to be retired", Ignore),
        92 => ("many corrected ECC errors", Ignore),
        93 => ("the InfoROM is wearing out", Ignore),
        121 => ("a corrected error on the link to the CPU", Ignore),
        137 => ("a program's NVLink access was refused", Ignore),
        // The new action is read from the driver, and reported as a separate fault.
        154 => ("the recovery action has changed", Ignore),

        46 | 109 | 158 => ("the GPU has timed out", ResetGpu),
        48 | 95 | 140 | 171 | 172 => ("an uncorrected ECC error", ResetGpu),
        62 | 119 | 120 => ("one of the GPU's controllers has failed", ResetGpu),
        64 => ("remapping faulty memory has failed", ResetGpu),
        110 => ("a security fault", ResetGpu),
        136 | 155 => ("an NVLink error", ResetGpu),
        143 => ("the GPU has failed to start", ResetGpu),
        156 => ("a faulty part of the GPU is being retired", ResetGpu),

        79 => ("the GPU has fallen off the bus", Reboot),
        151 => ("rotating a key has failed", Reboot),
        54 => ("auxiliary power is not connected", CheckCables),
        74 => ("an NVLink error", LookUp),
        144..=150 => match severity {
            Severity::Fatal => ("a fatal NVLink error", LookUp),
            Severity::Nonfatal => ("a non-fatal NVLink error", HeedDriver),
            Severity::Unstated => ("an NVLink error", HeedDriver),
        },
        _ => ("an error", LookUp),
    }
}

pub struct Explanation {
    pub meaning: &'static str,
    pub remedy: &'static str,
    pub serious: bool,
}

pub fn explain(xid: u64, severity: Severity) -> Explanation {
    let (meaning, action) = catalogue(xid, severity);
    let (remedy, serious) = match action {
        Action::Ignore => ("the GPU needs no action", false),
        Action::RestartProgram => ("restart the program", false),
        Action::HeedDriver => ("the GPU needs no action unless the driver asks for one", false),
        Action::ResetGpu => ("reset the GPU", true),
        Action::Reboot => ("reboot", true),
        Action::CheckCables => ("check its cables", true),
        Action::LookUp => ("see NVIDIA's Xid catalogue", true),
    };
    Explanation { meaning, remedy, serious }
}

pub fn describe(xid: u64) -> Fault {
    let Explanation { meaning, remedy, serious } = explain(xid, Severity::Unstated);
    Fault { detail: format!("Xid {xid}: {meaning}; {remedy}").into(), serious }
}
