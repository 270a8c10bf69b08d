//! Reads Prometheus's text format. The `prometheus-parse` crate takes no name with a colon, and
//! all of these servers' names have one.

pub struct Sample<'a> {
    labels: Vec<(&'a str, String)>,
    /// NaN if it is no number.
    pub value: f64,
}

impl Sample<'_> {
    pub fn label(&self, name: &str) -> Option<&str> {
        self.labels.iter().find(|(own, _)| *own == name).map(|(_, value)| &**value)
    }
}

/// Those of one name.
pub fn samples<'a>(page: &'a str, name: &str) -> Vec<Sample<'a>> {
    page.lines().filter_map(|line| sample(line.trim_start().strip_prefix(name)?)).collect()
}

/// From what follows the name. A timestamp is passed over.
fn sample(text: &str) -> Option<Sample<'_>> {
    let (labels, rest) = match text.trim_start().strip_prefix('{') {
        Some(inside) => labels(inside)?,
        None => (Vec::new(), text.strip_prefix([' ', '\t'])?),
    };
    let value = rest.split_whitespace().next()?.parse().unwrap_or(f64::NAN);
    Some(Sample { labels, value })
}

/// With what follows the closing brace.
fn labels(mut text: &str) -> Option<(Vec<(&str, String)>, &str)> {
    const MAX_LABELS: usize = 64;
    let mut labels = Vec::new();
    while labels.len() <= MAX_LABELS {
        text = text.trim_start_matches([' ', ',']);
        if let Some(rest) = text.strip_prefix('}') {
            return Some((labels, rest));
        }
        let (name, rest) = text.split_once('=')?;
        let (value, rest) = quoted(rest.trim_start())?;
        labels.push((name.trim(), value));
        text = rest;
    }
    None
}

/// With what follows the closing quote.
fn quoted(text: &str) -> Option<(String, &str)> {
    let (mut value, mut chars) = (String::new(), text.strip_prefix('"')?.chars());
    loop {
        match chars.next()? {
            '"' => return Some((value, chars.as_str())),
            '\\' => value.push(chars.next().map(|c| if c == 'n' { '\n' } else { c })?),
            plain => value.push(plain),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_names_match_and_a_label_may_hold_anything() {
        let page =
            "# HELP a:b 7\na:b_by_reason 1\na:b{m=\"x} 9, \\\"y\\\\\",} 2.5e1 17\r\na:b\t3\na:b{ 4";
        let found = samples(page, "a:b");
        assert_eq!(Vec::from_iter(found.iter().map(|sample| sample.value)), [25.0, 3.0]);
        assert_eq!(found[0].label("m"), Some("x} 9, \"y\\"));
    }
}
