//! Sharing.

mod owners;
pub mod pick;
mod reservations;
pub mod run;

pub use self::owners::Owners;
pub use self::pick::PickArgs;
pub use self::run::RunArgs;
