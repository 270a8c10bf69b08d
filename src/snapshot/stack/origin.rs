//! Tells the user's own code from installed packages and from Python itself, by a frame's path.

use super::Frame;

const PACKAGE_FOLDERS: [&str; 2] = ["/site-packages/", "/dist-packages/"];
/// Packages that every job calls, so that a frame of theirs says little about what the job does.
const FRAMEWORKS: [&str; 6] = ["torch/", "jax/", "tensorflow/", "numpy/", "triton/", "cupy/"];

/// Whose code a frame is in. A greater origin says more to the user.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// Python's standard library, and the scripts that pip writes to start a program.
    Python,
    Framework,
    Package,
    Own,
}

impl Frame {
    pub fn origin(&self) -> Origin {
        let file = &*self.file;
        if let Some(within) = PACKAGE_FOLDERS.iter().find_map(|it| Some(file.rsplit_once(it)?.1)) {
            let is_framework = FRAMEWORKS.iter().any(|name| within.starts_with(name));
            return if is_framework { Origin::Framework } else { Origin::Package };
        }
        let is_start_script = file.rsplit('/').nth(1) == Some("bin") && !file.ends_with(".py");
        if is_in_standard_library(file) || is_start_script || file.starts_with("<frozen ") {
            Origin::Python
        } else if file.contains("/torchinductor_") || file.starts_with("<eval_with_key>") {
            Origin::Framework
        } else if file.starts_with('<') && !file.starts_with("<ipython-") {
            // `<string>` is either a library's generated code or the program of `python -c`.
            Origin::Package
        } else {
            Origin::Own
        }
    }
}

/// Whether a path has a part such as `lib/python3.12`.
fn is_in_standard_library(file: &str) -> bool {
    let is_versioned = |folder: &str| {
        let version = folder.strip_prefix("python").unwrap_or_default().trim_end_matches('t');
        version.contains('.') && version.chars().all(|c| c.is_ascii_digit() || c == '.')
    };
    let mut pairs = file.split('/').zip(file.split('/').skip(1));
    pairs.any(|(parent, folder)| matches!(parent, "lib" | "lib64") && is_versioned(folder))
}

pub fn has_own_code(frames: &[Frame]) -> bool {
    frames.iter().any(|frame| frame.origin() == Origin::Own)
}

/// Returns the place of the innermost frame of the user's own code. In a program that is installed
/// whole, the innermost frame of the best origin stands in for that.
pub fn own_place(frames: &[Frame]) -> Option<usize> {
    (0..frames.len()).rev().max_by_key(|&place| frames[place].origin())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::frames;

    #[test]
    fn each_path_has_its_origin() {
        for (file, origin) in [
            ("/home/ml/run/train.py", Origin::Own),
            ("train.py", Origin::Own),
            ("/home/ml/lib/python-tools/data.py", Origin::Own),
            ("/home/ml/bin/train.py", Origin::Own),
            ("/tmp/ipykernel_77/1234.py", Origin::Own),
            ("<ipython-input-3-5e1f>", Origin::Own),
            ("/usr/lib/python3/dist-packages/PIL/Image.py", Origin::Package),
            ("/v/lib/python3.12/site-packages/torchvision/io.py", Origin::Package),
            ("<string>", Origin::Package),
            ("/v/lib/python3.12/site-packages/torch/_tensor.py", Origin::Framework),
            ("/tmp/torchinductor_ml/ab/cab.py", Origin::Framework),
            ("/usr/lib64/python3.9/selectors.py", Origin::Python),
            ("/opt/conda/lib/python3.14t/queue.py", Origin::Python),
            ("<frozen importlib._bootstrap>", Origin::Python),
            ("/v/bin/vllm", Origin::Python),
        ] {
            assert_eq!(Frame { file: file.into(), ..Frame::default() }.origin(), origin, "{file}");
        }
    }

    #[test]
    fn the_innermost_frame_of_the_best_origin_is_shown() {
        let own = frames("wait std/threading.py, backward pkg/torch/a.py, step t.py, main t.py");
        let installed = frames("call pkg/torch/a.py, run pkg/vllm/a.py, serve pkg/vllm/b.py");
        assert_eq!([own, installed, vec![]].map(|it| own_place(&it)), [Some(2), Some(1), None]);
    }
}
