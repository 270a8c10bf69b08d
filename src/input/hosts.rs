//! Parses lists of hosts as Slurm and pdsh write them, such as `login,node[01-16,20]`.

use super::list;
use super::values::List;

const MAX_HOSTS: usize = 1024;
const BAD_RANGE: &str = "expected numbers in brackets, such as node[01-16] or node[1-3,7]";
const NO_HOST: &str = "expected a host name, user@host or ssh://host:port";
const TOO_MANY: &str = "that is more than 1024 hosts";

pub fn parse(text: &str) -> Result<List<String>, &'static str> {
    let (mut hosts, mut in_brackets) = (Vec::new(), false);
    let ends_a_host = |c: char| {
        in_brackets = c == '[' || (in_brackets && c != ']');
        list::is_separator(c) && !in_brackets
    };
    for pattern in text.split(ends_a_host).filter(|pattern| !pattern.is_empty()) {
        for name in expand(pattern)? {
            hosts.push(host(&name)?);
        }
        if hosts.len() > MAX_HOSTS {
            return Err(TOO_MANY);
        }
    }
    if hosts.is_empty() { Err(NO_HOST) } else { Ok(List(hosts)) }
}

fn expand(mut pattern: &str) -> Result<Vec<String>, &'static str> {
    let mut names = vec![String::new()];
    while let Some((before, rest)) = pattern.split_once('[') {
        let (inside, after) = rest.split_once(']').ok_or(BAD_RANGE)?;
        let numbers = numbers(inside, MAX_HOSTS / names.len())?;
        let longer = |name: &String| {
            numbers.iter().map(|n| format!("{name}{before}{n}")).collect::<Vec<_>>()
        };
        (names, pattern) = (names.iter().flat_map(longer).collect(), after);
    }
    Ok(names.into_iter().map(|name| name + pattern).collect())
}

/// Expands the numbers within brackets. Each is padded to as many digits as the first of its range.
fn numbers(text: &str, most: usize) -> Result<Vec<String>, &'static str> {
    let mut numbers = Vec::new();
    for entry in text.trim_end_matches([',', ' ']).split(',').map(str::trim) {
        let single = || entry.parse().ok().map(|number| number..=number);
        let range = list::range(entry).or_else(single).ok_or(BAD_RANGE)?;
        let width = entry.bytes().take_while(u8::is_ascii_digit).count();
        if range.is_empty() {
            return Err(BAD_RANGE);
        }
        numbers.extend(
            range.take(most + 1).map(|number| format!("{number:0width$}", width = width.min(16))),
        );
        if numbers.len() > most {
            return Err(TOO_MANY);
        }
    }
    Ok(numbers)
}

/// Checks a host name. Refuses anything that ssh could take for an option, or that ssh's config
/// could hand to a shell.
fn host(text: &str) -> Result<String, &'static str> {
    // A single colon with no slash means `host:port`: an IPv6 address has several colons, and a URL
    // has a slash.
    if text.matches(':').count() == 1 && !text.contains('/') {
        return Err("ssh would take the port for part of the name; write ssh://host:port");
    }
    let plain = |c: char| c.is_ascii_alphanumeric() || "._-@:/".contains(c);
    let sound =
        text.split(['@', '/']).all(|part| !part.starts_with('-')) && text.chars().all(plain);
    (sound && !text.is_empty()).then(|| text.into()).ok_or(NO_HOST)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_keep_their_zeros_and_a_wrong_one_is_refused() {
        let names = |list| parse(list).map(|hosts| hosts.0.join(" "));
        assert_eq!(
            names("a, me@n[08-10,3].lab").unwrap(),
            "a me@n08.lab me@n09.lab me@n10.lab me@n3.lab"
        );
        assert_eq!(names("r[1-2]n[9 - 10]").unwrap(), "r1n9 r1n10 r2n9 r2n10");
        for wrong in ["n[1-", "n[]", "n[3-1]", "n[a-b]", "n[[1]]", "[::1]"] {
            assert_eq!(names(wrong), Err(BAD_RANGE), "{wrong}");
        }
        for large in ["n[0-4000000000]", "a[1-99]b[1-99]", "a[1-1000],b[1-1000]"] {
            assert_eq!(names(large), Err(TOO_MANY));
        }
        assert!(names("-o[1-2]").is_err() && names("n1]").is_err());
        assert_eq!(names("a b, c,").unwrap(), "a b c");
    }

    #[test]
    fn fuzz() {
        crate::testing::fuzz_text(&["a, me@n[08-10,3].lab ssh://h:22"], |text| {
            let hosts = parse(text).map(|hosts| hosts.0).unwrap_or_default();
            assert!(hosts.iter().all(|host| !host.starts_with('-') && !host.contains(' ')));
        });
    }
}
