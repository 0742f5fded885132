//! End-to-end tests of the `shardc` command, and of the reader on its output. They form one binary,
//! to keep linking short.

mod cache;
mod checked_reads;
mod commands;
mod concurrency;
#[cfg(target_os = "linux")]
mod crashes;
mod damage;
mod data_files;
mod dictionaries;
mod draws;
mod embedded;
mod embeddings;
mod export;
mod file_variants;
mod fuzz_regressions;
mod holdout;
mod inputs;
mod label_fields;
mod labels;
mod lattice_errors;
mod lattices;
mod layers;
mod limits;
mod lists;
mod loader;
mod memory;
mod mixing;
mod output;
mod preserved;
mod ptb;
mod public_layouts;
mod recordio;
mod records;
mod reference;
mod reference_data;
mod resuming;
mod revision;
mod shards;
mod shuffles;
mod splits;
mod stopping;
mod stored;
#[cfg(target_os = "linux")]
mod subword_samples;
mod subwords;
mod supervisor;
mod support;
mod syntaxnet;
mod tables;
mod tokenizers;
mod treebanks;
mod views;
mod vocabulary;
mod word2vec;
