//! Fetches raw samples from macOS: load and power from `io_report`, memory and clients from the I/O
//! `registry`, and temperatures from the `smc`.

mod io_report;
mod registry;
mod smc;

use std::collections::BTreeMap;
use std::time::Instant;

use objc2_metal::{MTLCopyAllDevices, MTLDevice};

use self::io_report::Subscription;
use self::registry::Entry;
use self::smc::Smc;
use super::raw::{Chip, Client, Clients, Probe, Sample};
use crate::platform::macos::host::HostMeter;
use crate::snapshot::{Attempt, Reason, Text, Why};

const NO_GPU: Why =
    Why::new(Reason::NoDriver, "it needs Apple Silicon, and neither an Intel nor a virtual Mac");

pub fn open() -> Attempt<Box<dyn Probe>> {
    let class = |entry: &Entry| entry.property::<Text>("IOClass");
    let is_apples = |entry: &Entry| class(entry).is_some_and(|it| it.starts_with("AGXAccelerator"));
    let accelerator = Entry::of_class(c"IOAccelerator").find(is_apples).ok_or(NO_GPU)?;
    // The whole table of properties takes 47 KB, so they are read one by one.
    let chip = Chip {
        model: accelerator.property("model"),
        cores: accelerator.property("gpu-core-count"),
        matched: accelerator.property("IONameMatched"),
        class: class(&accelerator),
        driver_version: accelerator.property("IOSourceVersion"),
        clock_table: Entry::named(c"pmgr")
            .find_map(|manager| manager.property("voltage-states9"))
            .unwrap_or_default(),
    };
    Ok(Box::new(Mac { accelerator, chip, sources: None }))
}

struct Mac {
    accelerator: Entry,
    chip: Chip,
    /// The sources of samples. Discovery needs none of them, so the first sample opens them.
    sources: Option<Sources>,
}

struct Sources {
    subscription: Option<Subscription>,
    smc: Option<Smc>,
    host: HostMeter,
    working_set_bytes: Option<u64>,
    last: Option<(Instant, Clients)>,
}

impl Sources {
    fn open() -> Self {
        let device = MTLCopyAllDevices().firstObject();
        Self {
            subscription: Subscription::open(),
            smc: Smc::open(),
            host: HostMeter::new(),
            working_set_bytes: device.map(|device| device.recommendedMaxWorkingSetSize()),
            last: None,
        }
    }
}

/// Lists the GPU's clients. They are not registered as services, so they are found as children of
/// the accelerator.
fn clients(accelerator: &Entry) -> Clients {
    let client = |entry: Entry| {
        let usage = entry.property("AppUsage")?;
        Some((entry.id()?, Client { creator: entry.property("IOUserClientCreator")?, usage }))
    };
    accelerator.children().filter_map(client).collect()
}

impl Probe for Mac {
    fn chip(&self) -> &Chip {
        &self.chip
    }

    fn sample(&mut self) -> Attempt<Sample> {
        let sources = self.sources.get_or_insert_with(Sources::open);
        let channels = sources.subscription.as_mut().map(Subscription::changes);
        let (now, clients) = (Instant::now(), clients(&self.accelerator));
        let (then, clients_before) = sources.last.replace((now, clients.clone())).unzip();
        Ok(Sample {
            seconds: then.map(|then| (now - then).as_secs_f64()),
            channels: channels.unwrap_or_default(),
            clients,
            clients_before: clients_before.unwrap_or_default(),
            statistics: self.accelerator.property("PerformanceStatistics").unwrap_or_default(),
            working_set_bytes: sources.working_set_bytes,
            available_bytes: sources.host.memory().available.ok(),
            sensors: sources.smc.as_ref().map_or_else(BTreeMap::new, Smc::gpu_temperatures),
        })
    }
}
