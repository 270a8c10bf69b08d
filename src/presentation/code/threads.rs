//! Lists the threads of the processes whose stacks cannot be read.

use super::{Detail, Kind, Line, processes, with_share};
use crate::presentation::table::Align::Left;
use crate::presentation::table::Table;
use crate::snapshot::stack::{ThreadGroup, ThreadRole};

const MAX_ROWS: usize = 6;

pub fn lines(groups: &[ThreadGroup], detail: Detail) -> Vec<Line> {
    let shown = detail.limit(groups.len(), MAX_ROWS);
    let mut table = Table::headless([Left; 3]);
    for group in &groups[..shown] {
        let (name, count) = (&group.name, group.count);
        let which = match (group.role, count) {
            (ThreadRole::Main, _) => format!("main thread {name}"),
            (ThreadRole::Worker, 1) => format!("child {name}"),
            (ThreadRole::Worker, _) => format!("{count} children {name}"),
            (ThreadRole::Other, 1) => format!("thread {name}"),
            (ThreadRole::Other, _) => format!("{count} threads {name}"),
        };
        let wait = group.wait.as_ref().map(|wait| format!(" in {wait}")).unwrap_or_default();
        let doing = with_share(format!("{}{wait}", group.state.phrase()), group.percent);
        table.row([processes(&group.ranks, &group.pids), which, doing]);
    }
    let rows = table.to_string();
    let mut lines: Vec<Line> = rows.lines().map(|row| Line::new(Kind::Row, 0, row)).collect();
    let hidden: u32 = groups[shown..].iter().fold(0, |sum, group| sum.saturating_add(group.count));
    if hidden > 0 {
        lines.push(Line::new(Kind::Note, 0, format!("Threads not shown: {hidden}.")));
    }
    lines
}
