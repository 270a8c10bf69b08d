//! Formats the findings as text for people.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};

use clap::builder::styling::{AnsiColor, Style};

use super::VERSION;
use super::findings::{About, Finding, Level, Subject};
use crate::presentation::text::wrap;
use crate::snapshot::text::join;

/// The column at which a finding's text starts.
const MARGIN: u16 = 11;

pub struct Report<'a> {
    pub subjects: &'a [Subject],
    /// The width to wrap text to, or `None` if stdout is not a terminal. Commands are never
    /// wrapped, so that they can be copied.
    pub width: Option<u16>,
    pub color: bool,
}

impl Report<'_> {
    fn paint(&self, style: Style, text: impl Display) -> String {
        if self.color { format!("{style}{text}{style:#}") } else { text.to_string() }
    }

    fn finding(&self, f: &mut Formatter<'_>, finding: &Finding) -> fmt::Result {
        let style = match finding.level {
            Level::Ok => AnsiColor::Green.on_default(),
            Level::Note => Style::new().dimmed(),
            Level::Limited => AnsiColor::Yellow.on_default(),
            Level::Problem => AnsiColor::Red.on_default().bold(),
        };
        let blank = " ".repeat(MARGIN.into());
        let mut margin = format!("  {}  ", self.paint(style, format_args!("{:<7}", finding.level)));
        let room = self.width.map_or(u16::MAX, |width| width.saturating_sub(MARGIN).max(20));
        for line in wrap(&finding.text, room) {
            writeln!(f, "{margin}{}", line.trim_end())?;
            margin.clone_from(&blank);
        }
        let command = AnsiColor::Cyan.on_default();
        finding.fix.iter().try_for_each(|fix| writeln!(f, "{blank}$ {}", self.paint(command, fix)))
    }

    fn summary(&self) -> String {
        let findings = || self.subjects.iter().flat_map(|subject| &subject.findings);
        let problems = findings().filter(|finding| finding.level == Level::Problem);
        let count = match problems.map(|finding| &finding.text).collect::<BTreeSet<_>>().len() {
            0 => "No problem found.".into(),
            1 => "1 problem found.".into(),
            more => format!("{more} problems found."),
        };
        let limited = findings().any(|finding| finding.level == Level::Limited);
        count + if limited { " More privilege would show more." } else { "" }
    }
}

impl Display for Report<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "gputop {VERSION}")?;
        // A server's eight GPUs mostly have the same findings, which are then said once.
        for alike in self.subjects.chunk_by(|a, b| a.findings == b.findings) {
            let comma = if let About::Gpu { .. } = alike[0].about { ",\n" } else { ", " };
            let titles =
                alike.iter().map(|subject| self.paint(Style::new().bold(), &subject.title));
            writeln!(f, "\n{}", join(titles, comma))?;
            alike[0].findings.iter().try_for_each(|finding| self.finding(f, finding))?;
        }
        writeln!(f, "\n{}", self.summary())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_wraps_under_itself_and_a_command_stays_whole() {
        let mut subject = Subject::new(About::Host, &Default::default(), "Host");
        let command = "sudo usermod -aG render $USER";
        subject.add_with_fix(Level::Limited, "cannot open the render node", vec![command.into()]);
        let text = Report { subjects: &[subject], width: Some(32), color: false }.to_string();
        let expected = "
  limited  cannot open the
           render node
           $ sudo usermod -aG render $USER
";
        assert!(text.contains(expected), "{text}");
    }
}
