//! Tests `compile conllu`: sentences, their tables, and batches of them.

use std::fs;

use serde_json::json;
use shardc::reader::{Dataset, Role, Value, mix};

use crate::support::{
    Folder, assert_error, batch_to_json, decoded_rows, gzip, sha256, terms, view, whole_batch,
};

/// Converts shorthand to CoNLL-U: spaces become tabs, and `~` becomes a space.
pub fn conll(text: &str) -> String {
    let line =
        |line: &str| if line.starts_with('#') { line.into() } else { line.replace(' ', "\t") };
    text.split('\n').map(line).collect::<Vec<_>>().join("\n").replace('~', " ")
}

pub const SAMPLE: &str = "\
# sent_id = one
1 Émile Émile PROPN NNP Number=Sing 2 nsubj _ _
2-3 can't _ _ _ _ _ _ _ _
2 ca can AUX MD _ 0 root _ _
3 n't not PART RB _ 2 advmod _ _
3.1 go go VERB VB _ _ _ 2:conj _

# only a comment

1 # # SYM _ _ _ _
2 20~000 _ ADV RB _ 1 nummod:gov
3 _ _ ADV RB _ 1 dep
";

/// Returns each row of a column as its terms.
pub fn decoded(dataset: &Dataset, split: &str, column: &str) -> Vec<String> {
    let table = dataset.table(if column == "ids" { "vocab" } else { column }).unwrap();
    let split = dataset.split(split).unwrap();
    let row = |row| match split.column(column).unwrap().get(row).unwrap() {
        Value::Ids(ids) => {
            ids.iter().map(|id| table.term(id).unwrap()).collect::<Vec<_>>().join("|")
        }
        other => panic!("{other:?}"),
    };
    (0..split.len()).map(row).collect()
}

#[test]
fn ranges_and_empty_nodes_are_no_words_and_each_word_keeps_its_category() {
    let folder = Folder::with("in", conll(SAMPLE));
    let (dataset, notes) = folder.build("conllu in");
    for (column, expected) in [
        ("ids", ["Émile|ca|n't", "#|20 000|_"]),
        ("lower", ["émile|ca|n't", "#|20 000|_"]),
        ("upos", ["PROPN|AUX|PART", "SYM|ADV|ADV"]),
        ("xpos", ["NNP|MD|RB", "|RB|RB"]),
        ("deprel", ["nsubj|root|advmod", "|nummod:gov|dep"]),
    ] {
        assert_eq!(decoded(&dataset, "train", column), expected);
    }
    let rows = folder.head("out");
    let column = |name| json!([rows[0][name], rows[1][name]]);
    assert_eq!(column("head"), json!([[1, -1, 1], [-2, 0, 0]]));
    assert_eq!(column("form"), json!([["Émile", "ca", "n't"], ["#", "20 000", "_"]]));
    assert_eq!(column("lemma"), json!([["Émile", "can", "not"], ["#", "", ""]]));
    assert_eq!(column("feats"), json!([["Number=Sing", "", ""], ["", "", ""]]));
    assert_eq!((column("sent_id"), column("line")), (json!(["one", ""]), json!([1, 10])));
    assert_eq!(folder.record_counts("train"), [3, 2, 1, 0]);

    assert_eq!(terms(&dataset, "xpos"), ["RB", "MD", "NNP", "<unk>", "<pad>", ""]);
    assert_eq!(dataset.table("xpos").unwrap().category(0).unwrap(), Some("PART"));
    assert!(
        notes.contains("1 tag with more than one category: \"RB\" (\"PART\", \"ADV\")"),
        "{notes}"
    );
    assert!(
        folder
            .ok("head out")
            .0
            .ends_with("xpos: _ RB RB\tdeprel: _ nummod:gov dep\thead: -2 0 0\n")
    );
}

#[test]
fn a_treebank_as_people_save_it_has_the_same_rows() {
    let clean = conll(SAMPLE);
    let folder = Folder::with("in", &clean);
    folder.build("conllu in");
    let expected = folder.head("out");
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [
        clean.replace('\n', "\r\n").into_bytes(),
        clean.replace('\n', " \n").replace("= one", "one").into_bytes(),
        clean.replace("\n\n1", "\n\t\t\t\n\u{feff}1").trim_end().into(),
        gzip(format!("\u{feff}{clean}\n\n")),
        utf16,
    ] {
        folder.write("in", saved);
        folder.build("conllu in");
        assert_eq!(folder.head("out"), expected);
    }
}

#[test]
fn an_invalid_sentence_is_an_error_with_its_line_or_is_rejected_whole() {
    let word = |id: &str, head: &str| format!("{id} bad _ BAD _ _ {head} _ _ _\n");
    let cases = [
        (
            word("1", "0") + &word("2", "3"),
            "line 4: the head 3 points outside its sentence, which has 2 words",
        ),
        (word("1", "99999999999"), "line 3: the head"),
        (word("1", "-1"), "line 3: the head \"-1\" is not the ID"),
        (word("1", "0x0"), "line 3: the head \"0x0\""),
        (word("1", "0") + &word("1", "0"), "line 4: the word's ID is \"1\", but 2 was expected"),
        (word("1-", "0"), "line 3: the word's ID is \"1-\""),
        ("1~bad~_~_~_~_~0~_\n".into(), "line 3: \"1 bad _ _ _ _ 0 _\" has 1 field"),
        (word("1", "0") + &word("2\0", "1"), "line 4: a NUL"),
    ];
    for (sentence, says) in cases {
        let folder = Folder::with("in", conll(&format!("1 a _ X _ _ 0 _\n\n{sentence}")));
        folder.fails(1, "compile conllu in -o out", &[&format!("in: {says}"), "--on-error skip"]);
        let (dataset, _) = folder.build("conllu in --on-error skip");
        assert_eq!(folder.record_counts("train"), [2, 1, 0, 1]);
        assert_eq!(terms(&dataset, "upos"), ["X", "<unk>", "<pad>", ""]);
    }
    for other in ["1 a a a X X _ _ 0 0 ROOT ROOT _ _\n", "# global.columns = ID FORM UPOS\n1 a X\n"]
    {
        let folder = Folder::with("in", conll(other));
        folder.fails(1, "compile conllu in -o out --on-error skip", &["in: line 1", "the columns"]);
    }
    let folder = Folder::with("in", conll(SAMPLE));
    folder.fails(2, "compile conllu in -o out --oov drop", &["--oov drop"]);
    folder.fails(2, "compile conllu in -o out --rows line", &["compile conllu has no --rows"]);
}

#[test]
fn a_tag_that_training_never_saw_is_unknown_in_another_split_and_with_inherited_tables() {
    let folder = Folder::with("in", conll(SAMPLE));
    folder.write("new", conll("1 CA _ INTJ RB _ 0 root\n2 7 _ AUX UH _ 1 dep\n"));
    let (first, notes) = folder.build("conllu in --split test=new --normalize digits");
    assert!(notes.contains("the table upos lacks \"INTJ\""), "{notes}");
    let columns = |dataset: &Dataset, split| {
        ["ids", "lower", "upos", "xpos"].map(|c| decoded(dataset, split, c).concat())
    };
    let expected = ["<unk>|<unk>", "ca|<unk>", "<unk>|AUX", "RB|<unk>"];
    assert_eq!(columns(&first, "test"), expected);

    fs::rename(folder.path("out"), folder.path("first")).unwrap();
    let (second, _) = folder.build("conllu new --vocab first");
    assert_eq!(columns(&second, "train"), expected);
    let tables = |name| {
        let mut files = folder.snapshot(name);
        files.remove(std::path::Path::new("inputs.parquet"));
        files
    };
    assert!(tables("out/tables") == tables("first/tables"));
    assert_eq!(folder.inspect()["options"]["normalize"], json!(["digits"]));

    let notes = folder.build("conllu new --vocab first --preset syntaxnet").1;
    assert!(notes.contains("the --preset sets a different --lower"), "{notes}");

    // A text dataset provides only the words. Its `--oov drop` would break a sentence, so is
    // ignored.
    folder.ok("compile text in -o text --oov drop");
    let (third, notes) = folder.build("conllu new --vocab text");
    assert_eq!(columns(&third, "train"), ["<unk>|<unk>", "ca|7", "INTJ|AUX", "RB|UH"]);
    assert!(notes.contains("lower, upos, xpos, deprel"), "{notes}");
}

#[test]
fn padded_batches_every_list_with_its_own_padding() {
    let folder = Folder::with("in", conll(&format!("{SAMPLE}\n1 ca _ ADV RB _ 0 root\n")));
    let (dataset, _) = folder.build("conllu in --shard-size 60");
    let stored = folder.head("out");
    let padded = view(&dataset.splits()[0], "padded:max_len=2");
    let batch = whole_batch(&padded, 0, 0);
    let batched = batch_to_json(&batch);
    for name in ["ids", "lower", "upos", "xpos", "deprel", "head"] {
        let table = batch.tensor(name).unwrap().table();
        let pad =
            table.map_or(-2, |table| dataset.table(table).unwrap().special(Role::Pad).unwrap());
        assert_eq!(table.is_none(), name == "head");
        let kept = |at: usize| match &stored[1][name][at] {
            head if name == "head" && head.as_i64() >= Some(2) => json!(-2),
            value => value.clone(),
        };
        assert_eq!(batched[1][name], json!([kept(0), kept(1)]));
        assert_eq!(batched[2][name], json!([stored[2][name][0], pad]));
    }
    assert_eq!((&batched[2]["mask"], &batched[2]["length"]), (&json!([1, 0]), &json!(1)));
    for (spec, expected) in
        [("padded:max_len=2", batched), ("rows", folder.head("out --view rows"))]
    {
        folder.ok(&format!("export out --view {spec} -o stored"));
        let export = Dataset::open(folder.path("stored")).unwrap();
        shardc::verify(&export).unwrap();
        assert_eq!(batch_to_json(&whole_batch(&view(&export.splits()[0], "rows"), 0, 0)), expected);
    }
    folder.write("other", conll(&format!("{SAMPLE}\n1 ca _ X RB _ 0 root\n")));
    folder.ok("compile conllu other -o second");
    let other =
        view(&Dataset::open(folder.path("second")).unwrap().splits()[0], "padded:max_len=2");
    assert_error(mix([(padded, 1.0), (other, 1.0)], 4), "each have their own table upos");
}

#[test]
fn real_treebanks_have_their_forms_tags_and_heads_on_any_threads() {
    let Some((folder, expected)) = Folder::with_reference_data("conllu") else { return };
    for expected in expected["corpora"].as_object().unwrap().values() {
        let call =
            format!("conllu data/conllu/{} --shard-size 300kB", expected["file"].as_str().unwrap());
        let (dataset, notes) = folder.build(&format!("{call} --threads 1"));
        let rows = folder.head("out");
        assert_eq!(
            json!([rows.len(), dataset.splits()[0].tokens()]),
            json!([expected["sentences"], expected["tokens"]])
        );
        let forms = |row: &serde_json::Value| {
            serde_json::from_value::<Vec<String>>(row["form"].clone()).unwrap()
        };
        let text: String = rows.iter().map(|row| forms(row).join("\t") + "\n").collect();
        assert_eq!(sha256(&text), expected["forms_sha256"]);
        assert!(decoded(&dataset, "train", "ids").join("\n") + "\n" == text.replace('\t', "|"));
        // The reference output treats a missing head as the root.
        let heads = rows.iter().flat_map(|row| row["head"].as_array().unwrap());
        assert_eq!(
            heads.map(|head| head.as_i64().unwrap().max(-1)).sum::<i64>(),
            expected["head_sum"]
        );
        for (column, key) in [("upos", "categories"), ("xpos", "tags"), ("deprel", "labels")] {
            let first = decoded(&dataset, "train", column).swap_remove(0);
            assert_eq!(
                json!(first.split('|').collect::<Vec<_>>()),
                expected["first_sentence"][key]
            );
        }
        let conflicts = expected["tags_with_several_categories"].as_object().unwrap().len();
        assert!(notes.contains(&format!("note: {conflicts} tag")), "{notes}");

        let bytes = folder.snapshot("out");
        folder.build(&format!("{call} --threads 5 --force"));
        assert!(folder.snapshot("out") == bytes);
    }
}

#[test]
fn a_file_truncated_in_its_last_line_is_refused() {
    let word = |id| format!("{id}\ta\t_\tX\t_\t_\t0\troot\t_\t_\n");
    for cut in [
        "2\tb\t_\tX\t_\t_\t0\tro",
        "2\tb\t_\tX\t_\t_\t0\troot\t_\n",
        "\n1\tb\t_\tX\t_\t_\t0\tro",
        "2-3\tdu",
    ] {
        let folder = Folder::with("in", word(1) + cut);
        for flags in ["", "--shard-size 8"] {
            folder.fails(
                1,
                &format!("compile conllu in {flags} -o out"),
                &["in: line", "cut short"],
            );
        }
    }
    let folder = Folder::with("in", (word(1) + &word(2)).replace("\t_\t_\n", "\n").trim_end());
    assert_eq!(decoded_rows(&folder.build("conllu in").0, "train"), ["a|a"]);
}
