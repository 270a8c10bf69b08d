//! Reads the headers of a language model's files. The weights themselves are never read.

mod attention;
pub mod gguf;
mod header;
pub mod safetensors;

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Result, ensure};

/// Opens a regular file, and returns it with its length. Anything else is refused: opening a pipe
/// would wait for a writer, and opening a device may set it off.
fn open(path: &Path) -> Result<(File, u64)> {
    let metadata = path.metadata()?;
    ensure!(!metadata.is_dir(), "it is a folder; name the .gguf file");
    ensure!(metadata.is_file(), "it is no regular file");
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    Ok((file, metadata.len()))
}
