//! The compiler's output, pinned. A change of any byte must come with a new `REVISION` in
//! `src/revision.rs`, or datasets that were built before the change would be called up to date.

use serde_json::Value;

use crate::support::{Folder, corpus, sha256};

/// The hash of all outputs, for each version and revision. Add a line for a new one; change none.
const PINNED: &[(&str, u64, &str)] = &[
    ("0.1.0", 2, "89ce09d0efbbc6756258b831077678b54b7502df561b998a403cc96463023871"),
    ("0.1.0", 3, "9f61ae436ec946fd8bcd3007fac6f18dc8587ce5f639a53b4e1de148f1eb5ab0"),
    ("0.1.0", 4, "b448059c18818c6fea5ef686c849a35c83c4b9a66b7668588beb97a258c136c1"),
    ("0.1.0", 5, "40319972306a096a5e4d5feec79f0d59c09e5e5fd7fe8b2761dccf3a1232b8e4"),
    ("0.1.0", 6, "165777d439b32da6b6d42dbfc7cf484103ff86b7ef4b23a89b0920e2ffb5a202"),
    ("0.1.0", 7, "9ae0f01f27a851615a5c08a88db35639343b9bf2c2e011b377cee10d8536358b"),
    ("0.1.0", 8, "081b50f38087e9b96230a95564c2967ca367ff458a55ecb84cbbbca8539df934"),
];

const CALLS: [&str; 27] = [
    "compile text inputs/harbour.txt --split valid=inputs/valid.txt --normalize lower --tree --on-error skip",
    "compile text large --holdout test=0.1 --min-count 2 --shard-size 300kB",
    "compile text inputs/harbour.txt --tokenizer inputs/tokenizer.json",
    "compile labels inputs/reviews.csv --keep id --embeddings inputs/vectors.txt",
    "compile conllu inputs/treebank.conllu",
    "compile lattice inputs/lattices.ark --keys hash",
    "compile recordio inputs/samples.recordio --columns ids,label,weight",
    "compile table inputs/table.parquet --holdout test=0.5",
    "export out/2 --view packed:length=8,tail=pad",
    "export out/4 --view padded:max_len=3",
    "export out/3 --view embedded:max_len=4",
    "export out/0 --view skipgram:negatives=2,subsample=0.01,paths=true",
    "export out/0 --view ngram:n=3",
    "export out/0 --view seq",
    "compile chat inputs/chats.jsonl --tokenizer inputs/tokenizer.json --template inputs/chat.jinja",
    "export out/14 --view packed:length=16",
    "compile text inputs/chats.jsonl --field a,b --target-field c --tokenizer inputs/tokenizer.json",
    "export out/16 --view padded:max_len=6,side=left",
    "compile speech inputs/speech --join ali=inputs/alignments.ark --join state=inputs/states.mlf",
    "compile conllu inputs/entities.txt --columns form,_,_,ner --tokenizer inputs/tokenizer.json",
    "compile labels inputs/topics.csv --label-field topics --label-separator |",
    "compile labels inputs/files --format bytes --holdout test=0.5 --stratify",
    "filter out/1 --dedup near --similarity 0.5",
    "export out/2 --format megatron",
    "export out/2 --format nanogpt",
    "export out/2 --format llmc",
    "compile table out/23 --tokenizer inputs/tokenizer.json",
];

#[test]
fn the_output_changes_only_with_the_revision() {
    let folder = Folder::with("large", corpus(1, 10_000));
    let inputs = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/inputs");
    std::os::unix::fs::symlink(inputs, folder.path("inputs")).unwrap();
    for (number, call) in CALLS.iter().enumerate() {
        folder.ok(&format!("{call} -o out/{number}"));
    }
    let files = folder.snapshot("out").into_iter();
    let files =
        files.filter_map(|(path, bytes)| Some(format!("{} {}\n", path.display(), sha256(bytes?))));
    let hash = sha256(String::from_iter(files));

    let manifest: Value = folder.read("out/0/manifest.json").parse().unwrap();
    let builder = (
        manifest["builder_version"].as_str().unwrap(),
        manifest["builder_revision"].as_u64().unwrap(),
    );
    match PINNED.iter().find(|(version, revision, _)| (*version, *revision) == builder) {
        Some((.., pinned)) => assert_eq!(hash, *pinned, "the output has changed: raise REVISION"),
        None => panic!("add a line to PINNED: {:?}", (builder.0, builder.1, hash)),
    }
}

#[test]
fn a_dataset_of_an_earlier_revision_is_built_again() {
    let folder = Folder::new();
    let stored = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored");
    assert!(
        folder
            .sh(&format!("cp -r '{stored}/1/conllu' out && cp '{stored}/inputs/treebank.conllu' ."))
            .status
            .success()
    );
    let said = folder.ok("compile conllu treebank.conllu -o out").1;
    assert!(said.contains("rebuilt: it was built by "), "{said}");
}
