//! The product as a user drives it: the `shardc` command, and the reader on what it wrote.
//! One binary, to keep linking short.

mod commands;
mod damage;
mod dictionaries;
mod draws;
mod embedded;
mod embeddings;
mod export;
mod inputs;
mod labels;
mod loader;
mod mixing;
mod output;
mod ptb;
mod reference;
mod shards;
mod support;
mod syntaxnet;
mod treebanks;
mod views;
mod vocabulary;
mod word2vec;
