//! Tests that miniatures of public datasets compile into the right splits and classes. Layouts that
//! need Hugging Face's `datasets` or Spark to write them are in `tests/python/test_layouts.py`.

use crate::support::*;

fn folder_of(files: &[(&str, &str)]) -> Folder {
    let folder = Folder::new().with_words("a b c d e = dull fine good odd fire warm calm");
    files.iter().for_each(|(path, text)| folder.write(path, text));
    folder.write(
        "all.tar.gz",
        gzip(tar(&Vec::from_iter(files.iter().map(|(path, text)| (*path, text.as_bytes()))))),
    );
    folder
}

/// Compiles the folder `name` and an archive of it. Asserts that both give `splits`, whose rows
/// have the given `classes`.
#[track_caller]
fn check(folder: &Folder, name: &str, call: &str, splits: &str, classes: &[&[&str]]) {
    for input in [name, "all.tar.gz"] {
        let (dataset, _) = folder.build(&format!("{call} {input} --vocab words"));
        assert_eq!(describe_splits(&dataset), splits, "{input}");
        for (split, expected) in dataset.splits().iter().zip(classes) {
            let names = terms(&dataset, "label");
            let name = |id: i64| usize::try_from(id).map_or("", |id| &names[id]);
            assert_eq!(
                Vec::from_iter(labels(&dataset, split.name()).into_iter().map(name)),
                *expected
            );
        }
    }
}

#[test]
fn glue_sst_2() {
    let mut files = vec![
        ("SST-2/train.tsv", "sentence\tlabel\ndull \t0\nfine \t1\n"),
        ("SST-2/dev.tsv", "sentence\tlabel\ngood \t1\n"),
        ("SST-2/test.tsv", "index\tsentence\n0\todd\n"),
    ];
    let original = ["README", "SOStr", "STree", "datasetSentences", "datasetSplit", "dictionary"];
    let original = original.map(|name| format!("SST-2/original/{name}.txt"));
    files.extend(original.iter().map(|path| (&path[..], "1|2\n")));
    let folder = folder_of(&files);
    let splits = "train: dull fine; dev: good; test: odd";
    check(&folder, "SST-2", "labels --field sentence", splits, &[&["0", "1"], &["1"], &[""]]);
    check(&folder, "SST-2", "text --field sentence", splits, &[]);
    assert!(folder.compile_error("labels SST-2").contains("--field"));
}

#[test]
fn a_kaggle_competition() {
    let folder = folder_of(&[
        ("k/sample_submission.csv", "id,target\n2,0\n"),
        ("k/test.csv", "id,keyword,text\n2,,calm\n"),
        ("k/train.csv", "id,keyword,text,target\n0,,fire,1\n1,sun,warm,0\n"),
    ]);
    check(
        &folder,
        "k",
        "labels --label-field target",
        "train: fire warm; test: calm",
        &[&["1", "0"], &[""]],
    );
}

#[test]
fn penn_treebank_and_wikitext() {
    let folder = folder_of(&[
        ("data/README", "About\n"),
        ("data/ptb.char.test.txt", "c _\n"),
        ("data/ptb.char.train.txt", "a _\n"),
        ("data/ptb.char.valid.txt", "b _\n"),
        ("data/ptb.test.txt", " c \n"),
        ("data/ptb.train.txt", " a \n"),
        ("data/ptb.valid.txt", " b \n"),
    ]);
    check(&folder, "data", "text", "train: a; test: c; valid: b", &[]);
    for ending in ["tokens", "raw"] {
        let paths =
            ["train", "valid", "test"].map(|split| format!("wikitext-2/wiki.{split}.{ending}"));
        let folder =
            folder_of(&[(&paths[0], " \n = a = \n"), (&paths[1], " b \n"), (&paths[2], " c \n")]);
        check(&folder, "wikitext-2", "text", "train: =|a|=; test: c; valid: b", &[]);
    }
}

#[test]
fn a_clone_of_a_universal_dependencies_treebank() {
    let [a, b, c] = ["a", "b", "c"]
        .map(|word| format!("# text = {word}\n1\t{word}\t_\tX\t_\t_\t0\troot\t_\t_\n\n"));
    let folder = folder_of(&[
        ("UD_X/.git/HEAD", "ref"),
        ("UD_X/CONTRIBUTING.md", "Help"),
        ("UD_X/LICENSE.txt", "Terms"),
        ("UD_X/README.md", "About"),
        ("UD_X/eval.log", "PASS"),
        ("UD_X/not-to-release/sources/1.conllu", &a),
        ("UD_X/not-to-release/sources/2.conllu", &a),
        ("UD_X/not-to-release/sources/3.conllu", &b),
        ("UD_X/not-to-release/sources/4.conllu", &c),
        ("UD_X/stats.xml", "<treebank/>"),
        ("UD_X/x_y-ud-dev.conllu", &b),
        ("UD_X/x_y-ud-dev.txt", "b"),
        ("UD_X/x_y-ud-test.conllu", &c),
        ("UD_X/x_y-ud-train.conllu", &a),
    ]);
    check(&folder, "UD_X", "conllu", "train: a; dev: b; test: c", &[]);
    check(&folder, "UD_X/*", "conllu --include *.conllu", "train: a; dev: b; test: c", &[]);
    assert!(folder.compile_error("conllu UD_X/*").contains("--split"));
    let folder = folder_of(&[("d/README.md", "About"), ("d/x.conllu", &a)]);
    check(&folder, "d", "conllu", "train: a", &[]);
}

#[test]
fn acl_imdb() {
    let folder = folder_of(&[
        ("aclImdb/README", "About"),
        ("aclImdb/imdb.vocab", "the"),
        ("aclImdb/imdbEr.txt", "0.1"),
        ("aclImdb/test/labeledBow.feat", "1 0:1"),
        ("aclImdb/test/neg/0_2.txt", "d"),
        ("aclImdb/test/pos/0_9.txt", "e"),
        ("aclImdb/test/urls_neg.txt", "url"),
        ("aclImdb/train/neg/0_3.txt", "a"),
        ("aclImdb/train/pos/0_8.txt", "b"),
        ("aclImdb/train/unsup/0_0.txt", "c"),
        ("aclImdb/train/unsupBow.feat", "0 0:1"),
    ]);
    check(
        &folder,
        "aclImdb",
        "labels",
        "train: a b c; test: d e",
        &[&["neg", "pos", ""], &["neg", "pos"]],
    );
    check(
        &folder,
        "aclImdb",
        "labels --labels pos,neg",
        "train: a b; test: d e",
        &[&["neg", "pos"]],
    );
}

#[test]
fn twenty_newsgroups_by_date() {
    let folder = folder_of(&[
        ("20news-bydate-test/rec.autos/3", "c"),
        ("20news-bydate-test/sci.med/4", "d"),
        ("20news-bydate-train/rec.autos/1", "a"),
        ("20news-bydate-train/sci.med/2", "b"),
    ]);
    let classes: &[&str] = &["rec.autos", "sci.med"];
    check(
        &folder,
        "20news-*",
        "labels --encoding latin1",
        "train: a b; test: c d",
        &[classes, classes],
    );
}
