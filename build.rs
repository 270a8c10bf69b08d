//! Links a release for Linux with `assets/sections.ld`, if the linker takes scripts. mold does not.

use std::env;
use std::error::Error;
use std::path::Path;
use std::process::Command;

const SCRIPT: &str = "assets/sections.ld";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={SCRIPT}");
    let argument = format!("-Wl,-T,{}", Path::new(SCRIPT).canonicalize()?.display());
    let is_wanted =
        env::var("CARGO_CFG_TARGET_OS")? == "linux" && env::var("PROFILE")? == "release";
    if is_wanted && links_with(&argument)? {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
    Ok(())
}

/// Tries it on an empty program.
fn links_with(argument: &str) -> Result<bool, Box<dyn Error>> {
    let folder = env::var("OUT_DIR")?;
    std::fs::write(Path::new(&folder).join("empty.rs"), "fn main() {}")?;
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.current_dir(folder).args(["empty.rs", "--target", &env::var("TARGET")?]);
    rustc.args(env::var("CARGO_ENCODED_RUSTFLAGS")?.split_terminator('\x1f'));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    Ok(rustc.arg(format!("-Clink-arg={argument}")).output()?.status.success())
}
