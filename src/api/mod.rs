//! The entry points of the library: [`Build`], [`Export`] and [`Encoder`].

mod build;
mod encoder;
mod export;
mod open;

pub use build::{Build, run_on, with_frames};
pub use encoder::Encoder;
pub use export::Export;

pub use open::{Cache, open, open_at};
