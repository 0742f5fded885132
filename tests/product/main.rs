//! The product as a user drives it: the `shardc` command, and the reader on what it wrote.
//! One binary, to keep linking short.

mod commands;
mod damage;
mod inputs;
mod output;
mod ptb;
mod reference;
mod shards;
mod support;
mod vocabulary;
