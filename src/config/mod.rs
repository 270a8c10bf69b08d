//! The config file: read without ever failing, and saved without losing what the user wrote.
//!
//! [`Config::load`] has `document` read the TOML, skipping the broken lines that `statements`
//! finds. The table in `keys` then turns each value into one of the `settings`. `save` uses the
//! same table to write changed settings back into the file. `card_file` reads the other TOML files
//! that users write, with their own figures for a card.

pub mod card_file;
mod document;
mod keys;
mod save;
pub mod settings;
mod statements;

use std::path::{Path, PathBuf};

use toml_edit::{DocumentMut, Item};

use self::document::{BadLine, TomlFile};
use self::keys::KEYS;
pub use self::save::save;
use self::settings::Settings;
use crate::snapshot::counters::Catalogue;
use crate::snapshot::text::join;

#[derive(Default)]
pub struct Config {
    pub path: Option<PathBuf>,
    pub settings: Settings,
    /// The user's own counters and suites.
    pub counters: Catalogue,
    /// The shell command that is run for each event.
    pub on_event: Option<String>,
    /// The folder that `record --dir` writes to.
    pub history: Option<PathBuf>,
    /// Why the file, or a key in it, was not used.
    pub problem: Option<String>,
}

fn default_path() -> Option<PathBuf> {
    Some(own_folder("XDG_CONFIG_HOME", ".config")?.join("config.toml"))
}

/// Returns gputop's folder within the one that an XDG variable names, or else within `in_home`.
pub fn own_folder(variable: &str, in_home: &str) -> Option<PathBuf> {
    // The XDG specification says to ignore a relative path.
    let absolute =
        |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(absolute(variable).or_else(|| Some(absolute("HOME")?.join(in_home)))?.join("gputop"))
}

/// Resolves a folder from the config file. `~` is the home folder, and a relative path starts at
/// the config file's folder.
fn locate(folder: &Path, config_file: &Path) -> Option<PathBuf> {
    match folder.strip_prefix("~") {
        _ if folder == "" => None,
        Ok(below_home) => Some(std::env::home_dir()?.join(below_home)),
        Err(_) => Some(config_file.parent()?.join(folder)),
    }
}

impl Config {
    /// Loads the chosen or the default config file. A missing default file is no problem, and a bad
    /// setting is skipped with a message in `problem`.
    pub fn load(chosen: Option<&Path>) -> Self {
        let Some(path) = chosen.map(Path::to_owned).or_else(default_path) else {
            return Self::default();
        };
        let read = match TomlFile::read(&path, BadLine::Skip) {
            Ok(Some(file)) => Ok(Self::parse(&file)),
            Ok(None) if chosen.is_some() => {
                Err(format!("{}: no such file (F12 in the live view creates it)", path.display()))
            }
            Ok(None) => Ok(Self::default()),
            Err(problem) => Err(problem),
        };
        let on_defaults = |problem| Self {
            problem: Some(format!("{problem}; running on defaults")),
            ..Self::default()
        };
        let config = read.unwrap_or_else(on_defaults);
        let history = config.history.as_deref().and_then(|folder| locate(folder, &path));
        Self { path: Some(path), history, ..config }
    }

    fn parse(file: &TomlFile) -> Self {
        let (mut config, mut problems) = (Self::default(), file.skipped.clone());
        for (name, item) in file.document.iter() {
            let text = || item.as_str().ok_or("expected text in quotes".to_owned());
            let outcome = match name {
                "on_event" => text().map(|command| config.on_event = Some(command.into())),
                "history" => text().map(|folder| config.history = Some(folder.into())),
                "counters" => read_counters(item, &mut config.counters),
                _ if let Some(key) = KEYS.iter().find(|key| key.name == name) => {
                    (key.read)(&mut config.settings, item)
                }
                _ => Ok(()),
            };
            problems.extend(
                outcome.err().map(|cause| file.error_at(name, &format!("{cause}; ignored"))),
            );
        }
        problems.extend(find_typo(file));
        Self { problem: (!problems.is_empty()).then(|| join(problems, "\n")), ..config }
    }
}

/// Adds each valid counter and suite to `catalogue`, and returns an error for the first invalid
/// one.
fn read_counters(item: &Item, catalogue: &mut Catalogue) -> Result<(), String> {
    const NO_TABLE: &str = "expected the tables metrics and suites";
    let mut outcome = Ok(());
    for (section, entries) in item.as_table_like().ok_or(NO_TABLE)?.iter() {
        let is_known = matches!(section, "metrics" | "suites");
        let Some(entries) = entries.as_table_like().filter(|_| is_known) else {
            outcome = outcome.and(Err(format!("{section}: {NO_TABLE}")));
            continue;
        };
        for (name, entry) in entries.iter() {
            let mut alone = DocumentMut::new();
            alone[section] = toml_edit::table();
            alone[section][name] = entry.clone();
            match toml_edit::de::from_document::<Catalogue>(alone) {
                Ok(Catalogue { metrics, suites }) => {
                    catalogue.metrics.extend(metrics);
                    catalogue.suites.extend(suites);
                }
                Err(error) => outcome = outcome.and(Err(format!("{name}: {}", error.message()))),
            }
        }
    }
    outcome
}

/// Finds a key that is misspelt or in the wrong place. Other unknown keys pass in silence, as they
/// may belong to other versions of gputop.
fn find_typo(file: &TomlFile) -> Option<String> {
    let known = || KEYS.iter().map(|key| key.name).chain(["on_event", "history", "counters"]);
    file.document.iter().find_map(|(name, item)| {
        if known().any(|key| key == name) {
            return None;
        }
        let resembled = known().find(|key| {
            strsim::damerau_levenshtein(&name.to_lowercase(), key) <= 1 + key.len() / 8
        });
        let nested = || known().find(|&key| item.get(key).is_some());
        let advice = match (resembled, nested()) {
            (Some(key), _) => format!("ignored; did you mean {key}?"),
            (_, Some(key)) => format!("ignored; {key} belongs above any [table]"),
            _ => return None,
        };
        Some(file.error_at(name, &advice))
    })
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::time::Duration;

    use super::*;
    use crate::config::settings::ThemeName;
    use crate::presentation::columns::Column;
    use crate::snapshot::units::Units;

    fn with_file(text: impl AsRef<[u8]>) -> (tempfile::TempDir, PathBuf, Config) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("config.toml");
        fs::write(&path, text).unwrap();
        let config = Config::load(Some(&path));
        (folder, path, config)
    }

    fn all_changed() -> Settings {
        Settings {
            interval: Duration::from_millis(250),
            window_seconds: 900,
            charts: vec!["power", "temperature"],
            columns: vec![Column::Pid, Column::HostMemory],
            sort: Column::Cpu,
            reverse: true,
            hidden_gpus: vec!["0000:03:00.0".into(), "node7/0000:10:00.0".into()],
            theme: ThemeName::Light,
            units: Units { fahrenheit: true, mebibytes: true, ascii: false },
            mouse: false,
            servers: true,
        }
    }

    #[test]
    fn every_setting_round_trips_and_can_be_undone() {
        let (_folder, path, _) = with_file("");
        for settings in [all_changed(), Settings::default()] {
            save(&path, &Config::load(Some(&path)).settings, &settings).unwrap();
            assert_eq!(Config::load(Some(&path)).settings, settings);
        }
    }

    #[test]
    fn saving_keeps_an_edit_that_was_made_to_the_file_meanwhile() {
        let (_folder, path, config) = with_file("theme = 'dark'\n");
        fs::write(&path, "theme = 'nord'\nwindow = '5m'\n").unwrap();
        let changed = Settings { mouse: false, ..config.settings.clone() };
        save(&path, &config.settings, &changed).unwrap();
        let saved = fs::read_to_string(path).unwrap();
        assert_eq!(saved, "theme = 'nord'\nwindow = '5m'\nmouse = false\n");
    }

    #[test]
    fn the_first_released_config_still_opens() {
        let (_folder, _, config) = with_file(include_str!("../../tests/released/config-1.toml"));
        assert_eq!(
            (config.problem, config.settings),
            (None, Settings { servers: false, ..all_changed() })
        );
        assert_eq!(config.counters.suites["mine"], ["dram_share", "sm_activity"]);

        let (folder, _, config) =
            with_file(include_str!("../../tests/released/config-1-extended.toml"));
        assert_eq!((config.problem, config.settings.servers), (None, true));
        assert_eq!(config.history, Some(folder.path().join("history")));
        assert_eq!(config.on_event.as_deref(), Some("logger -t gputop"));
    }

    #[test]
    fn saving_keeps_comments_unknown_keys_and_line_endings() {
        let (_folder, path, _) =
            with_file("# mine\r\ntheme = 'dark' # eyes\r\nfuture = 1\r\n\r\n[plugin]\r\nx = 2\r\n");
        save(&path, &Settings::default(), &all_changed()).unwrap();
        let saved = fs::read_to_string(path).unwrap();
        assert!(
            saved.starts_with("# mine\r\ntheme = \"light\" # eyes\r\nfuture = 1\r\n"),
            "{saved}"
        );
        assert!(saved.ends_with("[plugin]\r\nx = 2\r\n"));
    }

    #[test]
    fn saving_keeps_the_comments_in_a_list_and_writes_no_default() {
        let (_folder, path, config) =
            with_file("charts = [\n  \"busy\", # a\n  \"fan\", # b\n  \"clock\", # c\n]\n");
        let charts = vec!["busy", "clock", "power"];
        save(
            &path,
            &config.settings,
            &Settings { charts: charts.clone(), ..config.settings.clone() },
        )
        .unwrap();
        assert_eq!(Config::load(Some(&path)).settings.charts, charts);
        let saved = fs::read_to_string(path).unwrap();
        assert!(saved.starts_with("charts = [\n  \"busy\", # a\n"), "{saved}");
        assert!(
            saved.contains("# b\n") && saved.contains("# c\n") && !saved.contains("columns"),
            "{saved}"
        );
    }

    #[test]
    fn a_key_that_is_nearly_ours_is_pointed_out_and_the_rest_applies() {
        for (text, expected) in [
            (
                "temprature_unit = 'celsius'",
                ":2: temprature_unit: ignored; did you mean temperature_unit?",
            ),
            ("Theme = 'dark'", "did you mean theme?"),
            ("[counter.suites]\nmine = []", "did you mean counters?"),
            ("[general]\ntheme = 'dark'", ":2: general: ignored; theme belongs above any [table]"),
        ] {
            let config = with_file(format!("mouse = false\n{text}")).2;
            assert!(
                config.problem.unwrap().ends_with(expected) && !config.settings.mouse,
                "{text}"
            );
        }
        assert_eq!(with_file("future = 1\n[plugin]\nx = 2").2.problem, None);
    }

    #[test]
    fn a_hidden_gpu_may_be_spelled_as_for_the_flag() {
        let config = with_file("hidden_gpus = ['17:00.0', 'a/00000000:1B:00.0']").2;
        assert_eq!(config.settings.hidden_gpus, ["0000:17:00.0", "a/0000:1b:00.0"]);
    }

    #[test]
    fn marks_line_endings_and_letter_case_change_nothing() {
        let clean = with_file(
            "theme = \"light\"\ncharts = [\"power\"]\ninterval = \"250ms\"\nmouse = false\n",
        )
        .2;
        let text = "\u{feff}theme = \"LIGHT\"\r\ncharts = [\"Power\"]\r\ninterval = \"250MS\"\r\nmouse = False\r\n";
        let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let latin1 = [text.as_bytes(), b"# caf\xe9\n"].concat();
        let latin1 = &latin1["\u{feff}".len()..];
        for messy in [with_file(text).2, with_file(utf16).2, with_file(latin1).2] {
            assert_eq!((messy.problem, &messy.settings), (None, &clean.settings));
        }
    }

    #[test]
    fn a_bad_setting_is_named_with_its_line_and_costs_only_itself() {
        for (bad, expected) in [
            ("theme = 'pink'", ":2: theme: expected one of auto, dark, light, terminal"),
            ("hidden_gpus = ['7']", ":2: hidden_gpus: expected PCI addresses"),
            ("interval = 0", ":2: interval: expected a time from 50ms"),
            ("interval = 250ms", ":2: "),
            ("theme = dark", ":2: text needs quotes, as in \"dark\""),
            ("theme = nord", ":2: text needs quotes, as in \"nord\""),
            ("charts = ['busy', fan]", ":2: text needs quotes, as in \"fan\""),
            ("charts = ['busy',", ":2: "),
            ("hidden_gpus = '0-3'", ":2: hidden_gpus: expected PCI addresses"),
            ("hidden_gpus = ['03:00']", ":2: hidden_gpus: expected PCI addresses"),
            ("sort = 'pid'", ":2: duplicate key"),
            ("theme: dark", ":2: "),
            ("theme = 'nord'\u{a0}", ":2: "),
            ("\u{feff}theme = 'nord'", ":2: "),
            ("theme = 'nord'\rx", ":2: "),
            ("theme = {", ":2: "),
            ("on_event = echo ${HOME", ":2: "),
            ("'sort' = 'pid'", ":2: duplicate key"),
            ("sort.x = 1", ":2: duplicate key"),
            ("counters.metrics.x = { header = 'X'", ":2: unclosed inline table"),
            ("charts = [\n  'busy',\n  fan,\n]", ":4: text needs quotes, as in \"fan\""),
            ("counters.metric.x = {}", "counters: metric: expected the tables metrics and suites"),
            ("counters.metrics = 'x'", "counters: metrics: expected the tables"),
            ("on_event = 7", ":2: on_event: expected text"),
            ("counters.metrics.x = { header = 'X' }", "counters: x: missing field `format`"),
        ] {
            let rest = "mouse = false\ncounters.suites.mine = ['sm_activity']";
            let config = with_file(format!("sort = 'cpu'\n{bad}\n{rest}")).2;
            assert!(config.problem.as_ref().unwrap().contains(expected), "{:?}", config.problem);
            let kept = Settings { sort: Column::Cpu, mouse: false, ..Settings::default() };
            assert_eq!((config.settings, config.counters.suites.len()), (kept, 1), "{bad}");
        }
    }

    #[test]
    fn a_list_that_is_left_open_spares_the_table_after_it() {
        let config = with_file("mouse = false\ncharts = ['busy'\n[counters.suites]\nmine = []").2;
        assert!(config.problem.unwrap().contains(":2: unclosed array"));
        assert_eq!((config.settings.mouse, config.counters.suites.len()), (false, 1));
    }

    #[test]
    fn a_file_that_is_no_toml_is_never_written_to() {
        let oversized = "#".repeat((1 << 20) + 1);
        for text in ["theme = dark", "[counters\nx = 1", &oversized] {
            let (_folder, path, config) = with_file(text);
            assert!(
                config.problem.is_some()
                    && save(&path, &Settings::default(), &all_changed()).is_err()
            );
            assert_eq!(fs::read_to_string(path).unwrap(), text);
        }
    }

    #[test]
    fn a_link_to_a_file_that_is_not_there_stays_a_link() {
        let folder = tempfile::tempdir().unwrap();
        let link = folder.path().join("config.toml");
        std::os::unix::fs::symlink("unmounted/config.toml", &link).unwrap();
        assert!(save(&link, &Settings::default(), &all_changed()).unwrap_err().contains("link"));
        assert!(link.is_symlink());
    }

    #[test]
    fn fuzz() {
        let seeds: [&[u8]; 3] = [
            include_bytes!("../../tests/released/config-1.toml"),
            b"charts = [\n  'busy', # a\n  'fan', # b\n]\nmouse = True # c\n",
            b"\xff\xfea\0=\x001\0",
        ];
        crate::testing::fuzz(&seeds, |bytes| {
            let (_folder, path, _) = with_file(bytes);
            if save(&path, &Settings::default(), &all_changed()).is_ok() {
                assert!(TomlFile::read(&path, BadLine::Refuse).is_ok());
            } else {
                assert_eq!(fs::read(&path).unwrap(), bytes);
            }
        });
    }
}
