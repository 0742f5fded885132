//! Tests writing and reading SyntaxNet's maps.

use serde_json::json;
use shardc::reader::Role;

use crate::support::{Folder, sha256, terms, vocab_entries};
use crate::treebanks::{SAMPLE, conll, decoded};

/// Each map's file name, and the table that it holds.
const FILES: [(&str, &str); 7] = [
    ("word-map", "vocab"),
    ("lcword-map", "lower"),
    ("tag-map", "xpos"),
    ("category-map", "upos"),
    ("label-map", "deprel"),
    ("char-map", "char"),
    ("tag-to-category", "xpos"),
];

#[test]
fn the_maps_of_real_treebanks_are_syntaxnets_byte_for_byte() {
    let Some((folder, expected)) = Folder::with_reference_data("conllu") else { return };
    for (name, expected) in expected["corpora"].as_object().unwrap() {
        let file = expected["file"].as_str().unwrap();
        folder.build(&format!("conllu data/conllu/{file} --preset syntaxnet"));
        folder.ok("vocab out --format syntaxnet --force -o maps");
        for (file, _) in FILES {
            let written = folder.read(&format!("maps/{file}"));
            assert_eq!(sha256(written), expected["maps"][file]["sha256"], "{name} {file}");
        }
    }
    folder.build("conllu data/syntaxnet/tiny/corpus.conll --preset syntaxnet");
    folder.ok("vocab out --format syntaxnet --force -o maps");
    for (file, _) in FILES {
        let [ours, theirs] =
            ["maps", "data/syntaxnet/tiny"].map(|f| folder.read(&format!("{f}/{file}")));
        assert_eq!(ours, theirs);
    }
}

#[test]
fn real_maps_load_with_and_without_a_minimum_and_are_written_back_unchanged() {
    let Some((folder, expected)) = Folder::with_reference_data("syntaxnet") else { return };
    folder.write("in", conll(SAMPLE));
    for set in ["tiny", "en", "zh", "parsey"] {
        let (dataset, _) = folder.build(&format!("conllu in --vocab data/syntaxnet/{set}"));
        folder.ok("vocab out --format syntaxnet --force -o maps");
        for (file, table) in FILES {
            let Some(expected) = expected["files"].get(format!("{set}/{file}")) else { continue };
            let original = folder.read(&format!("data/syntaxnet/{set}/{file}"));
            assert!(folder.read(&format!("maps/{file}")) == original, "{set}/{file}");
            if let Some(unknown) = dataset.table(table).unwrap().special(Role::Unk) {
                assert_eq!(unknown, expected["entries"], "{set}/{file}");
            }
        }
    }
    let maps = expected["files"].as_object().unwrap().iter();
    for (name, expected) in maps.filter(|(_, map)| map["count_sum"].as_u64() > Some(0)) {
        let dataset =
            folder.compile_text(&format!("in --vocab data/syntaxnet/{name} --min-count 5"));
        let entries = vocab_entries(&dataset);
        assert_eq!(entries.len() - 4, expected["entries_min_frequency_5"], "{name}");
        assert_eq!(json!(entries[0]), expected["first"]);
    }
}

#[test]
fn written_maps_give_the_same_ids_again_and_their_limits_prune_only_words() {
    let folder = Folder::with(
        "in",
        conll(&format!("{SAMPLE}\n1 12 _ NUM CD _ 0 root\n2 ca _ X MD _ 1 dep\n")),
    );
    for flags in ["--preset syntaxnet", ""] {
        let (dataset, notes) = folder.build(&format!("conllu in {flags}"));
        assert_eq!(notes.contains("1 token with a space"), !flags.is_empty());
        let rows = folder.head("out");
        let tags = terms(&dataset, "xpos");
        folder.ok("vocab out --format syntaxnet --force -o maps");
        let (dataset, _) = folder.build("conllu in --vocab maps");
        assert_eq!((folder.head("out"), terms(&dataset, "xpos")), (rows, tags));
        folder.ok("vocab out --format syntaxnet --force -o again");
        assert_eq!(folder.snapshot("again"), folder.snapshot("maps"));
    }
    assert_eq!(folder.read("maps/tag-map"), "4\nRB 3\nMD 2\nCD 1\nNNP 1\n");
    assert_eq!(
        folder.read("maps/tag-to-category"),
        "\tSYM\nCD\tNUM\nMD\tAUX\nNNP\tPROPN\nRB\tPART\n"
    );
    for flags in ["--min-count 2", "--max-words 1"] {
        let (dataset, _) = folder.build(&format!("conllu in --vocab maps {flags}"));
        let last =
            ["ids", "lower", "xpos"].map(|column| decoded(&dataset, "train", column).remove(2));
        assert_eq!(last, ["<unk>|ca", "<unk>|ca", "CD|MD"]);
    }
    let notes = folder.build("conllu in --vocab maps --preset syntaxnet").1;
    assert!(notes.contains("the digits 0 to 8"), "{notes}");

    folder.build("conllu in --normalize lower");
    let notes = folder.ok("vocab out --format syntaxnet --force -o maps").1;
    assert!(notes.contains("also add --normalize lower --lower unicode"), "{notes}");

    folder.compile_text("in");
    folder.fails(
        1,
        "vocab out --format syntaxnet --force -o maps",
        &["maps/lcword-map", "no such table"],
    );
    folder.fails(1, "vocab out --format syntaxnet -o in", &["a folder of files"]);
    folder.write("list", "absent\nca\n");
    folder.compile_text("in --vocab list");
    folder.fails(1, "vocab out --format syntaxnet -o new", &["\"absent\" (id 0)", "count of 0"]);
}

#[test]
fn an_invalid_map_is_an_error_with_its_file_and_line() {
    let folder = Folder::with("in", conll(SAMPLE));
    folder.write("maps/word-map", "\u{feff}3\r\nz 2\r\na b  2 \r\n7 1\r\nbeyond the header\r\n");
    let (dataset, notes) = folder.build("conllu in --vocab maps");
    assert_eq!(vocab_entries(&dataset)[..4], [("z", 2), ("a b ", 2), ("7", 1), ("<unk>", 0)]);
    assert!(notes.contains("maps/word-map: ignored 1 line"), "{notes}");
    for (map, says) in [
        ("two\na 1\n", "line 1: \"two\" is not the number of terms"),
        ("-1\n", "line 1"),
        ("", "line 1"),
        ("2\na 1\n", "line 3: the file ends here"),
        ("2\na 1\n 1\n", "line 3: \" 1\" is not a term"),
        ("2\n\na 1\n", "line 2"),
        ("1\na 0\n", "line 2: the count \"0\""),
        ("1\na 9223372036854775808\n", "line 2: the count"),
        ("2\na 1\nb 2\n", "line 3: the map is not sorted"),
        ("2\na 2\na 1\n", "line 3: \"a\" is on line 2 too"),
    ] {
        folder.write("maps/tag-map", map);
        folder.fails(
            1,
            "compile conllu in --vocab maps -o out",
            &[&format!("maps/tag-map: {says}")],
        );
    }
    folder.write("renamed", "3\n<UNK> 2\n9 1\n7 1\n");
    let dataset = folder.compile_text("in --vocab renamed --max-words 2");
    assert_eq!(dataset.vocab().unwrap().special(Role::Unk), Some(2));
    assert_eq!(folder.inspect()["options"]["normalize"], json!([]));
    folder.write("renamed", "2\na 1\nb 2\n");
    folder.fails(1, "compile text in --vocab renamed -o out", &["renamed: line 3", "not sorted"]);
    assert_eq!(
        vocab_entries(&folder.compile_text("in --vocab renamed --max-words 1"))[0],
        ("a", 1)
    );

    folder.write("maps/tag-map", "2\nRB 1\nMD 1\n");
    folder.write("maps/tag-to-category", "RB\tX\n\nRB\tY\n");
    let (dataset, notes) = folder.build("conllu in --vocab maps");
    assert!(notes.contains("tag-to-category has no line for \"MD\""), "{notes}");
    assert_eq!(dataset.table("xpos").unwrap().category(0).unwrap(), Some("Y"));
    folder.write("maps/tag-to-category", "RB\tX\nRB Y\n");
    folder.fails(1, "compile conllu in --vocab maps -o out", &["maps/tag-to-category: line 2"]);
}
