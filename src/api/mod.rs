//! The entry points of the library: [`Build`], [`Filter`], the exports and [`Encoder`].

mod build;
mod callbacks;
mod encoder;
mod executor;
mod export;
mod filter;
mod open;
mod token_export;

pub use build::{Build, run_on, with_frames};
pub use callbacks::Runnable;
pub use encoder::Encoder;
pub use executor::open_executor;
pub use export::Export;
pub use filter::{Filter, filter_on};
pub use open::{Cache, open, open_at};
pub use token_export::{TokenExport, TokenReport};
