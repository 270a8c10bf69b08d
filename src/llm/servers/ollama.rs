//! Reads the list of loaded models at ollama's `/api/ps`, as its `api/types.go` defines it.

use serde::Deserialize;

use crate::snapshot::Text;
use crate::snapshot::inference::LoadedModel;

const MAX_MODELS: usize = 64;

#[derive(Deserialize)]
struct Answer {
    models: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    name: Text,
    size: u64,
    #[serde(default)]
    size_vram: u64,
}

/// Returns the models sorted by name, as ollama's own order changes with each request.
pub fn parse(body: &str) -> Option<Vec<LoadedModel>> {
    let Answer { models } = serde_json::from_str(body).ok()?;
    let loaded = |Entry { name, size, size_vram }| LoadedModel {
        name,
        size_bytes: size,
        gpu_bytes: size_vram,
    };
    let mut models: Vec<_> = models.into_iter().take(MAX_MODELS).map(loaded).collect();
    models.sort_by(|a, b| a.name.cmp(&b.name));
    Some(models)
}

/// Guesses the model of each process from the GPU memory that the process holds, as ollama does not
/// say which process runs which model. The closest pairs are made first.
pub fn pair<'a>(models: &'a [LoadedModel], held: &[Option<u64>]) -> Vec<Option<&'a LoadedModel>> {
    let any_on_gpu = models.iter().any(|model| model.gpu_bytes > 0);
    let mut left: Vec<_> = models.iter().filter(|it| it.gpu_bytes > 0 || !any_on_gpu).collect();
    if let ([only], [_]) = (&left[..], held) {
        return vec![Some(only)];
    }
    let mut pairs = vec![None; held.len()];
    loop {
        let unpaired = (0..held.len()).filter(|&process| pairs[process].is_none());
        let distances = unpaired.filter_map(|process| {
            let bytes = held[process]?;
            let to_each = left.iter().map(|model| model.gpu_bytes.abs_diff(bytes)).zip(0..);
            to_each.min().map(|(distance, model)| (distance, process, model))
        });
        let Some((_, process, model)) = distances.min() else { return pairs };
        pairs[process] = Some(left.remove(model));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz() {
        let seed = r#"{"models":[{"name":"a","size":9,"size_vram":5},{"name":"b","size":1}]}"#;
        crate::testing::fuzz_text(&[seed], |body| {
            assert_eq!(pair(&parse(body).unwrap_or_default(), &[Some(u64::MAX), None]).len(), 2);
        });
    }
}
