//! Small valid inputs, and a sample dataset of each shape.

use std::fs;

use shardc::reader::Dataset;

/// The input file and the call that build each sample dataset.
pub const CALLS: [(&str, &str); 12] = [
    ("sample.txt", "text blank=keep tree shard_size=16"),
    ("sample.csv", "labels embeddings=sample.vec tree"),
    ("sample.conllu", "conllu"),
    ("sample.ark", "lattice"),
    ("sample.ark", "lattice index_only"),
    ("sample.txt", "text view=padded"),
    ("sample.csv", "labels embeddings=sample.vec view=embedded:max_len=3"),
    ("sample.jsonl", "chat tokenizer=sample.json template=sample.jinja"),
    ("sample.jsonl", "text tokenizer=sample.json field=a,b target_field=c"),
    ("features.ark", "speech join=ali=alignments.ark"),
    ("sample.conllu", "conllu tokenizer=sample.json"),
    ("sample.csv", "labels label_separator=x"),
];

pub(crate) fn write() {
    let files: [(&str, &[u8]); 10] = [
        ("features.ark", include_bytes!("../../examples/features.ark")),
        ("alignments.ark", include_bytes!("../../examples/alignments.ark")),
        ("sample.jsonl", include_bytes!("../../tests/stored/inputs/chats.jsonl")),
        ("sample.json", include_bytes!("../../tests/stored/inputs/tokenizer.json")),
        ("sample.jinja", include_bytes!("../../tests/stored/inputs/chat.jinja")),
        ("sample.txt", "the cat sat\n\non the mat é\nthe end\n".as_bytes()),
        ("sample.csv", b"text,label\nthe cat,x\nthe end of the cat,y\n"),
        ("sample.vec", b"the 1 2 3 4 5\ncat 5 4 3 2 1\n"),
        ("sample.conllu", include_bytes!("../../examples/treebank.conllu")),
        ("sample.ark", include_bytes!("../../examples/lattices.ark")),
    ];
    files.iter().for_each(|(name, bytes)| fs::write(name, bytes).unwrap());
}

/// Compiles one of [`CALLS`] into the folder `valid`.
pub fn compile((input, call): (&str, &str)) -> Dataset {
    crate::build(call, input, "valid").run().unwrap().dataset
}
