//! The tables of a snapshot's GPUs, engines, processes and jobs.

use strum::IntoEnumIterator;

use crate::presentation::columns::{Column, DASH, age, figure};
use crate::presentation::phrases::{fan_text, memory_text, power_text, state_text};
use crate::presentation::table::Align::{Left, Right};
use crate::presentation::table::Overflow::{Cut, Wrap};
use crate::presentation::table::Table;
use crate::presentation::text::cut;
use crate::snapshot::lists::{named_hosts, ranges};
use crate::snapshot::sweep::{Launch, Sweeps};
use crate::snapshot::text::join;
use crate::snapshot::units::Units;
use crate::snapshot::{Job, Snapshot, Unit, Verdict};

/// The process columns that a narrow terminal may drop, the least useful first.
const SPARE_OF_PROCESSES: [Column; 6] = [
    Column::HostMemory,
    Column::Parent,
    Column::Engine,
    Column::Cpu,
    Column::Workload,
    Column::Age,
];

/// Builds the tables, and fits each into `width`. A table with nothing to show is empty.
pub fn all(snapshot: &Snapshot, units: Units, width: Option<u16>) -> [Table; 4] {
    [
        gpus(snapshot, units).fit(width, &["ADDRESS", "FAN", "CLOCK", "POWER", "TEMP"], Cut),
        engines(snapshot, units).fit(width, &["ENGINES"], Wrap),
        processes(snapshot, units, width),
        jobs(snapshot, units).fit(width, &["CPU", "AGE", "BUSY", "GPU MEM"], Wrap),
    ]
}

fn gpus(snapshot: &Snapshot, units: Units) -> Table {
    let headers =
        [("GPU", Right), ("NAME", Left), ("ADDRESS", Left), ("BUSY", Right), ("MEMORY", Right)];
    let sensors =
        [("TEMP", Right), ("POWER", Right), ("FAN", Right), ("CLOCK", Right), ("STATE", Left)];
    let mut table = Table::new(headers.into_iter().chain(sensors));
    for gpu in &snapshot.gpus {
        table.row([
            gpu.index.to_string(),
            gpu.short_name().into(),
            gpu.id.to_string(),
            figure(&gpu.busy_percent, Unit::Percent, units),
            memory_text(gpu, units),
            figure(&gpu.temperature_celsius, Unit::Celsius, units),
            power_text(gpu, units),
            fan_text(gpu, units).unwrap_or_else(|| DASH.into()),
            figure(&gpu.clock_mhz, Unit::Mhz, units),
            state_text(gpu).into(),
        ]);
        for (number, partition) in gpu.partitions.iter().enumerate() {
            let cells = [
                format!("{}:{number}", gpu.index),
                partition.name.to_string(),
                String::new(),
                figure(&partition.busy_percent, Unit::Percent, units),
                memory_text(&partition.as_gpu(gpu), units),
            ];
            let no_sensors = std::iter::repeat_n(String::new(), sensors.len() - 1);
            table.row(cells.into_iter().chain(no_sensors).chain([partition.state_word().into()]));
        }
    }
    table
}

/// Lists the engines that work and the verdict's evidence. GPUs that read alike share a row.
fn engines(snapshot: &Snapshot, units: Units) -> Table {
    let mut rows = Vec::<(Vec<u32>, [String; 2])>::new();
    for gpu in &snapshot.gpus {
        let measured = gpu
            .engines
            .items()
            .iter()
            .filter(|engine| engine.busy_percent.get().is_some_and(|busy| busy >= 0.5));
        let engines = join(
            measured
                .map(|e| format!("{} {}", e.name, figure(&e.busy_percent, Unit::Percent, units))),
            ", ",
        );
        let verdict = gpu.verdict.value();
        let evidence = verdict.map(|verdict| verdict.explanation(units)).unwrap_or_default();
        let cells = [engines, evidence];
        match rows.iter_mut().find(|(_, known)| *known == cells) {
            Some((indices, _)) => indices.push(gpu.index),
            None if cells.iter().all(String::is_empty) => {}
            None => rows.push((vec![gpu.index], cells)),
        }
    }
    let mut table = Table::new([("GPU", Right), ("ENGINES", Left), ("EVIDENCE", Left)]);
    for (indices, cells) in rows {
        table.row([ranges(&indices)].into_iter().chain(cells));
    }
    table
}

fn processes(snapshot: &Snapshot, units: Units, width: Option<u16>) -> Table {
    let columns = || Column::iter().filter(|&column| column != Column::SystemMemory);
    let rank_place = columns().take_while(|&column| column <= Column::Gpu).count();
    let header = |column: Column| (column.header(), if column.is_text() { Left } else { Right });
    let mut headers = Vec::from_iter(columns().map(header));
    headers.insert(rank_place, ("RANK", Right));
    let mut table = Table::new(headers);
    for gpu in &snapshot.gpus {
        for process in gpu.processes.items() {
            let mut cells = Vec::from_iter(columns().map(|column| match column {
                // Cut to a terminal's width, a whole command would show little but its path.
                Column::Command if width.is_some() => process.short_label(),
                _ => column.cell(gpu, process, snapshot.time, units),
            }));
            cells.insert(rank_place, process.rank.map(|it| it.to_string()).unwrap_or_default());
            table.row(cells);
        }
    }
    let processes = Vec::from_iter(snapshot.gpus.iter().flat_map(|gpu| gpu.processes.items()));
    let launches = Vec::from_iter(processes.iter().map(|it| Launch::of_process(it)));
    let sweeps = Sweeps::from_iter(launches.iter().flatten());
    // The arguments that tell the runs of a sweep apart are wrapped, and never cut.
    let shorten = |row: usize, whole: &str, room| {
        let Some(difference) = launches[row].as_ref().and_then(|it| sweeps.difference(it)) else {
            return cut(whole, room).to_string();
        };
        let shorter = format!("{} … {difference}", processes[row].program_and_arguments().0);
        if shorter.len() < whole.len() { shorter } else { whole.into() }
    };
    table.fit(width, &SPARE_OF_PROCESSES.map(Column::header), Wrap).shorten_last(shorten)
}

/// Lists only the jobs that one row in the table of processes does not describe in full. A job
/// that spans hosts is listed under one of them.
fn jobs(snapshot: &Snapshot, units: Units) -> Table {
    let who = [("JOB", Right), ("USER", Left), ("GPUS", Right), ("AGE", Right)];
    let usage = [("BUSY", Right), ("GPU MEM", Right), ("CPU", Right)];
    let mut table =
        Table::new(who.into_iter().chain(usage).chain([("STATE", Left), ("PROGRAM", Left)]));
    let launch = |job: &Job| Launch::of_job(Some(job), snapshot.processes_of(job).next()?);
    let jobs = snapshot.jobs.iter().filter(|job| job.has_parts() && snapshot.stands_for(job));
    let jobs = Vec::from_iter(jobs.map(|job| (job, launch(job))));
    let sweeps = Sweeps::from_iter(jobs.iter().filter_map(|(_, launch)| launch.as_ref()));
    for (job, launch) in jobs {
        let difference = launch.and_then(|launch| sweeps.difference(&launch));
        let gpus = match &job.span {
            Some(span) => format!("{} on {}", span.gpu_count, named_hosts(&job.hosts)),
            None => ranges(&Vec::from_iter(snapshot.gpus_of(job).map(|gpu| gpu.index))),
        };
        let job = job.as_whole();
        table.row([
            job.pid.to_string(),
            job.user.value().map_or(DASH, |user| user).into(),
            gpus,
            age(&job.started, snapshot.time),
            figure(&job.busy_percent, Unit::Percent, units),
            figure(&job.memory_bytes, Unit::Bytes, units),
            figure(&job.cpu_percent, Unit::Percent, units),
            job.verdict.value().map_or(DASH, Verdict::word).into(),
            difference.map_or_else(|| job.label(), |it| format!("{} {it}", job.label())),
        ]);
    }
    table
}
