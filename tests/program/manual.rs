//! The README, the manual, the help and the man page, against the program.

#[cfg(feature = "nvidia")]
mod examples;
mod help;
mod links;
mod page;
#[cfg(feature = "nvidia")]
mod shell;
