//! The entry points of the library: [`Build`], [`Export`] and [`Encoder`].

mod encoder;
mod export;

pub use encoder::Encoder;
pub use export::Export;
