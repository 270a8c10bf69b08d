//! Finds the models that `--model` names: a file, a folder, or a name in one of the stores that
//! [`ollama`], LM Studio and the Hugging Face [`hub`] keep.

mod folder;
pub mod hub;
mod ollama;

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::model_file::json_file;
use crate::snapshot::Text;
use crate::snapshot::text::join;

const MAX_SUGGESTIONS: usize = 5;
/// How alike a stored model's name must be to be suggested, by Jaro and Winkler's measure.
const LEAST_LIKENESS: f64 = 0.7;

#[derive(Clone, Debug, Default)]
pub struct Found {
    /// A GGUF file, or a folder of safetensors.
    pub path: PathBuf,
    /// What the user would call the model: its name in ollama, or the name of its file or folder.
    pub label: Text,
    /// The name under which the model was published, such as `unsloth/Qwen3-8B-GGUF`.
    repository: String,
    pub is_in_ollama: bool,
}

pub fn find(typed: &Path) -> Result<Vec<Found>> {
    let shown = typed.display();
    if typed.is_dir() {
        let found = folder::models_in(typed).with_context(|| shown.to_string())?;
        ensure!(!found.is_empty(), "{shown}: there is no GGUF file or safetensors model in it");
        return Ok(folder::without_repeats(found));
    }
    if typed.symlink_metadata().is_ok() {
        return Ok(vec![folder::model_of_file(typed)]);
    }
    let stored = Vec::from_iter(stores().iter().flat_map(|it| folder::models_in(it)).flatten());
    let is_path = typed.is_absolute() || typed.starts_with(".") || typed.starts_with("..");
    let name = typed.to_string_lossy().trim().to_lowercase();
    match by_name(&stored, name.trim_start_matches("https://")) {
        found if !found.is_empty() && !is_path => Ok(folder::without_repeats(found)),
        _ if is_path => bail!("{shown}: no such file or folder"),
        _ => bail!(
            "{shown}: no such file or folder, and no such model in ollama, LM Studio or the Hugging \
             Face cache{}",
            suggestions(&stored, &name)
        ),
    }
}

fn stores() -> Vec<PathBuf> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct LmStudioSettings {
        downloads_folder: PathBuf,
    }

    let variable = |name: &str| env::var(name).ok().filter(|value| !value.is_empty());
    let home = env::home_dir().unwrap_or_default();
    let lm_studio = json_file::<LmStudioSettings>(&home.join(".lmstudio/settings.json"));
    let chosen = [
        variable("OLLAMA_MODELS").map(PathBuf::from),
        lm_studio.ok().map(|settings| settings.downloads_folder),
        variable("LLAMA_CACHE").map(PathBuf::from),
        hub::cache(variable),
    ];
    // An absolute path replaces the home folder. ollama's service keeps its store at one of those.
    let usual = [
        ".ollama/models",
        "/usr/share/ollama/.ollama/models",
        "/var/lib/ollama",
        ".lmstudio/models",
        ".cache/lm-studio/models",
        ".cache/llama.cpp",
    ];
    chosen.into_iter().flatten().chain(usual.map(|below| home.join(below))).collect()
}

/// Returns the models that match `name` most exactly. The name is in lower case, and may end in a
/// tag or a quantisation: `qwen3:8b`, `unsloth/qwen3-8b-gguf:q4_k_m`, or LM Studio's `qwen3-8b@q8_0`.
fn by_name(stored: &[Found], name: &str) -> Vec<Found> {
    let (base, tag) = name.split_once([':', '@']).unwrap_or((name, ""));
    let base = base.trim_start_matches("hf.co/").trim_start_matches("huggingface.co/");
    // The tag is the end of the model's label, or the name of its folder.
    let has_tag = |found: &Found| {
        let label = found.label.to_lowercase();
        let before = if found.is_in_ollama { &[':'][..] } else { &['-', '.', '_'] };
        let folder = found.path.parent().and_then(Path::file_name).unwrap_or_default();
        tag.is_empty()
            || label.strip_suffix(tag).is_some_and(|start| start.ends_with(before))
            || folder.eq_ignore_ascii_case(tag)
    };
    // LM Studio names its own copy of a model after the model's maker.
    let has_publisher =
        |found: &Found| !base.contains('/') || found.repository.starts_with("lmstudio-community/");
    let has_name = |found: &Found| match base.ends_with(".gguf") {
        true => base == format!("{}.gguf", found.label.to_lowercase()),
        false => [&found.repository, &*found.label].map(bare).contains(&bare(base)),
    };
    let latest = format!("{name}:latest");
    let tests: [&dyn Fn(&Found) -> bool; 3] = [
        &|it| it.is_in_ollama && [name, &latest].contains(&&*it.label.to_lowercase()),
        &|it| it.repository.eq_ignore_ascii_case(base) && has_tag(it),
        &|it| has_name(it) && has_publisher(it) && has_tag(it),
    ];
    let mut matches =
        tests.iter().map(|test| Vec::from_iter(stored.iter().filter(|it| test(it)).cloned()));
    matches.find(|found| !found.is_empty()).unwrap_or_default()
}

/// Returns a name in lower case, without its publisher and its format.
fn bare(name: &str) -> String {
    let last = name.rsplit('/').next().unwrap_or(name).to_lowercase();
    last.trim_end_matches(".gguf").trim_end_matches("-gguf").into()
}

fn suggestions(stored: &[Found], name: &str) -> String {
    let name = bare(name);
    let likeness = |label: &str| match bare(label) {
        own if own.contains(&name) => 1.0,
        own => strsim::jaro_winkler(&own, &name),
    };
    let mut near =
        Vec::from_iter(stored.iter().map(|found| (likeness(&found.label), &found.label)));
    near.retain(|&(likeness, _)| likeness >= LEAST_LIKENESS);
    near.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    near.dedup();
    match join(near.iter().take(MAX_SUGGESTIONS).map(|(_, label)| label), ", ") {
        labels if labels.is_empty() => "; gputop downloads nothing".into(),
        labels => format!(". The nearest are: {labels}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz() {
        let seeds =
            ["hf.co/org/É-GGUF:Q4_K_M", "models--a--b/snapshots/1/É-00002-of-00003.gguf.part"];
        crate::testing::fuzz_text(&seeds, |text| {
            let (stored, name) = ([folder::model_of_file(Path::new(text))], text.to_lowercase());
            drop((by_name(&stored, &name), suggestions(&stored, &name)));
        });
    }
}
