//! Corpora whose records have fields: JSON, CSV and TSV. Other programs write Parquet in `tests/python`.

use proptest::prelude::*;
use serde_json::{Value, json};
use shardc::{Build, Encoder, Kind, Options, Tokenizer};

use crate::support::{Folder, ids, rows, seeded, terms, zip};

fn column(folder: &Folder, name: &str) -> Value {
    folder.head("out").iter().map(|row| row[name].clone()).collect()
}

#[track_caller]
fn texts(name: &str, text: &str, flags: &str) -> Vec<String> {
    let folder = Folder::with(name, text);
    let dataset = folder.compile(&format!("{name} --tokenizer chars {flags}"));
    let encoder = Encoder::new(&dataset).unwrap();
    ids(&dataset, "train").iter().map(|ids| encoder.decode(ids).unwrap()).collect()
}

#[test]
fn blank_text_is_skipped_and_a_broken_record_is_named_or_listed() {
    let good = "{\"text\":\"\"}\n{\"text\":\"a\"}\n\n";
    let faults = [
        (r#"{"body":"b","id":1}"#, r#"no field "text"; it has "body", "id""#),
        (r#"{"text":null,"id":1}"#, r#"is null; the record has "text", "id""#),
        (r#"{"text":["b"]}"#, "is a list, not text"),
        (r#"{"text":7}"#, "is a number, not text"),
        (r#"{"text":"b"#, "broken at byte 10"),
        (r#"{"text":"b"} {"text":"c"}"#, "trailing characters"),
        (r#""b""#, "no JSON object"),
        (r#"{"text":"\ud83d"}"#, "half of a surrogate pair"),
    ];
    for (record, says) in faults {
        let folder = Folder::with("in.jsonl", format!("{good}{record}\n{{\"text\":\"z\"}}"));
        folder.fails(
            1,
            "compile text in.jsonl -o out",
            &["in.jsonl: line 4", says, "--on-error skip"],
        );
        assert_eq!(rows(&folder.compile("in.jsonl --on-error skip"), "train"), ["a", "z"]);
        assert_eq!(folder.counts("train"), [5, 2, 2, 1]);
        assert_eq!(folder.places(), ["in.jsonl:2", "in.jsonl:5"]);
        let [listed] = &folder.table("out/tables/rejected.parquet")[..] else { panic!() };
        assert!(
            listed.starts_with(r#"{source: "in.jsonl", line: 4, "#) && listed.contains(says),
            "{listed}"
        );
    }
}

#[test]
fn json_is_read_as_programs_write_it() {
    let lines = "{\"score\": NaN, \"text\": \"NaN \\\"\\ud83d\\ude00\\r\\u0000\u{2028}\", \"x\": -Infinity}\n\
                 \u{feff}{\"text\": \"old\", \"te\\u0078t\": \"new\"}\n {\"Text\" : \"c\"}\t\n";
    assert_eq!(texts("in.jsonl", lines, ""), ["NaN \"😀\r\0\u{2028}", "new", "c"]);
    assert_eq!(texts("in", r#"{"a":{"b":"x"},"c":1}"#, "--field a.b"), ["x"]);
    assert_eq!(texts("in.json", r#"[{"text":"}{\"","n":{}},{"text":"b"}]"#, ""), ["}{\"", "b"]);
    assert_eq!(texts("in.json", "{\n\"text\":\"a\"\n}\n{\n\"text\":\"b\"\n}", ""), ["a", "b"]);

    let folder = Folder::with("in.jsonl", r#"{"text":"a\ud83d b\ude00"}"#);
    assert_eq!(rows(&folder.compile("in.jsonl --lossy"), "train"), ["a\u{fffd}|b\u{fffd}"]);
    assert_eq!(folder.inspect()["splits"]["train"]["replaced"], 2);
    assert_eq!(texts("in.json", "{ \"text\": \"a\",\n  \"n\": 1 }", ""), ["a"]);
    let arrays = [
        ("[{\"text\":\"a\"},\n{\"text\":\"b", "line 2: \"{"),
        ("[{\"text\":\"a\"},\n{\"text\":\"b\"},", "ends before its array does"),
        (
            "[{\"text\":\"a \"x\"},\n{\"text\":\"b \"y\"},\n{\"text\":\"c\"}]",
            "line 1: the JSON is broken",
        ),
    ];
    for (array, says) in arrays {
        folder.write("in.json", array);
        folder.fails(1, "compile text in.json --on-error skip -o cut", &["in.json", says]);
    }
}

#[test]
fn a_name_the_content_or_a_flag_tells_the_format() {
    let (record, other) = (r#"{"text":"a"}"#, r#"{"body":"a"}"#);
    for name in ["in", "in.txt", "IN.NDJSON"] {
        assert_eq!(texts(name, record, ""), ["a"]);
        assert_eq!(texts(name, record, "--format text"), [record]);
        assert_eq!(texts(name, record, "--rows file"), [record]);
    }
    assert_eq!(texts("in.txt", other, ""), [other]);
    assert_eq!(texts("in", "{ a } [b]", ""), ["{ a } [b]"]);
    assert_eq!(texts("in.txt", "n\ttext\n1\ta", "--field text"), ["a"]);
    Folder::with("in", other).fails(
        1,
        "compile text in -o out",
        &["\"body\"", "--field", "--format text"],
    );

    let folder = Folder::with("hub/data/train.jsonl", record);
    folder.write("hub/README.md", "About");
    folder.write("hub/data/test.jsonl", record);
    folder.write("hub/more.txt", "b");
    let (dataset, notes) = folder.build("text hub");
    assert_eq!(rows(&dataset, "train"), ["a", "a", "b"]);
    for note in [
        "passed over hub/README.md",
        "hub/more.txt was read as plain",
        "--split test=hub/data/test.jsonl",
    ] {
        assert!(notes.contains(note), "{notes}");
    }
    assert!(folder.run("compile text - -o out", record.as_bytes()).status.success());
    assert_eq!(folder.ok("head out").0, "0\ta\n");
}

#[test]
fn a_table_as_people_save_it_gives_the_rows_of_the_clean_one() {
    let saved = [
        "id,text\n1,\"a, b; \"\"c\"\"\"\n2,\"d\ne\"\n",
        "Export of Monday\n\nid;Text\r\n1;\"a, b; \"\"c\"\"\"\r\n2;\"d\r\ne\"\r\n",
        "sep=|\n\"id\"|\" TEXT \"\n\"1\"|\"a, b; \"\"c\"\"\"\n|\n\"2\"|\"d\ne\"",
        "Title,,,\n,text,,\n1,\"a, b; \"\"c\"\"\",,\n,,,\n2,\"d\ne\"\n",
        "id, text\n1, \"a, b; \"\"c\"\"\" \n2, \"d\ne\"\n",
        "id\ttext\n1\t\"a, b; \"\"c\"\"\"\n\u{feff}id\ttext\n2\t\"d\ne\"\n",
        "id,text\n1,\"a, b; \\\"c\\\"\"\n2,\"d\ne\"\n",
        "text\n\"a, b; \"\"c\"\"\"\n\"d\ne\"\n",
    ];
    for table in saved {
        assert_eq!(texts("in.csv", table, ""), ["a, b; \"c\"", "d\ne"], "{table}");
    }
    assert_eq!(texts("in.csv", "text\na, b; c\n", ""), ["a, b; c"]);
    assert_eq!(texts("in.csv", "3,\"a, b\",c\n1,2,d\n", "--field 2"), ["a, b", "2"]);
    assert_eq!(texts("in.csv", "1;a, b\n2;c, d\n", "--field 2"), ["a, b", "c, d"]);
    assert_eq!(texts("in.tsv", "a, b\nc, d\n", "--field 1"), ["a, b", "c, d"]);
    assert_eq!(texts("in.csv", "Reviews, of Monday\ntext,n\na,1\n", ""), ["a"]);

    let folder = Folder::with("in.csv", saved[1]);
    assert!(
        folder.build("text in.csv").1.contains("above a header were passed over, as in in.csv")
    );
    assert_eq!(folder.places(), ["in.csv:4", "in.csv:5"]);
    assert_eq!(folder.counts("train"), [2, 2, 0, 0]);
}

#[test]
fn quotes_in_tsv_that_has_no_quoting_join_no_lines() {
    let sentences = ["\"It opens", "and closes\"", "\"Hi,\" he said", "\"whole\""];
    let table = sentences.map(|text| format!("{text}\t0\n")).concat();
    assert_eq!(texts("in.tsv", &format!("text\tlabel\n{table}"), ""), sentences);
    let joined = "text\tlabel\n\"It opens\t0\nand closes\"\t1\n";
    assert_eq!(texts("in.tsv", joined, ""), sentences[..2]);
    let says = ["in.tsv: line 3", "quotes join lines", "--quotes"];
    let folder = Folder::with("in.tsv", joined);
    assert!(folder.build("text in.tsv").1.contains("quotes were read as text, as in in.tsv"));
    assert_eq!(texts("in.tsv", joined, "--quotes double"), ["It opens\t0\nand closes"]);
    folder.write("in.tsv", joined.replacen('\n', &format!("\n{}\t0\n", "long ".repeat(60_000)), 1));
    folder.fails(1, "compile text in.tsv -o out", &says);
    assert_eq!(texts("in.tsv", "text\n\"a\"\n", "--quotes none"), ["\"a\""]);
}

#[test]
fn a_broken_table_is_named_and_only_a_record_with_a_sure_end_is_skipped() {
    let folder = Folder::with("in.csv", "id,text\n1,\"a\nb\"\n2,c,d\n3\n4,\"e\"f\n5,g\n");
    folder.fails(1, "compile text in.csv -o out", &["in.csv: line 4", "3 fields"]);
    assert_eq!(rows(&folder.compile("in.csv --on-error skip"), "train"), ["a|b", "g"]);
    assert_eq!(folder.counts("train"), [5, 2, 0, 3]);
    let cases = [
        ("id,text\n1,a\n2,\"b\n3,c\n", "", ["line 3", "before it closes"]),
        ("id,text\n1,a\n2,\"b\n3,\"c\"\n", "", ["line 3", "closing quote"]),
        ("id;body\n1;a\n", "", ["\"id\", \"body\"", "--field"]),
        ("id,type\n1,text\n2,video\n", "", ["no header", "\"id\", \"type\""]),
        ("id\tbody\n1\tMail, text, or call\n2\ta, b, c\n", "", ["no header", "\"body\""]),
        ("id,text\n1,a\n", "--keep url", ["no field \"url\"", "--keep"]),
        ("text,text\na,b\n", "", ["two columns", "Rename"]),
    ];
    for (table, flags, says) in cases {
        folder.write("in.csv", table);
        folder.fails(1, &format!("compile text in.csv {flags} --on-error skip -o out"), &says);
    }
}

#[test]
fn kept_fields_get_the_narrowest_type_that_holds_all_their_values() {
    let folder = Folder::with(
        "in.csv",
        "text,n,x,b,zip,big\na,1,1,true,007,1\nb,,0.5,False,12,99999999999999999999\n",
    );
    folder.write(
        "in.jsonl",
        r#"{"text":"a","n":1,"x":1,"b":true,"zip":"007","big":1,"m":{"k":[1]},"source":"s"}
           {"text":"", "n":"of a record that is no row"}
           {"text":"b","x":0.5,"b":false,"zip":"12","big":99999999999999999999,"m":null}"#,
    );
    for file in ["in.csv", "in.jsonl"] {
        // Each record is a block of its own.
        folder.compile(&format!("{file} --keep n,x,b,zip,big --shard-size 8"));
        let found = ["n", "x", "b", "zip", "big"].map(|name| column(&folder, name));
        let due = json!([
            [1, null],
            [1.0, 0.5],
            [true, false],
            ["007", "12"],
            ["1", "99999999999999999999"]
        ]);
        assert_eq!(json!(found), due, "{file}");
    }
    folder.compile("in.jsonl --keep m,k=m.k,origin=source,text");
    let found = ["m", "k", "origin", "text"].map(|name| column(&folder, name));
    assert_eq!(
        json!(found),
        json!([[r#"{"k":[1]}"#, null], ["[1]", null], ["s", null], ["a", "b"]])
    );
    folder.fails(2, "compile text in.jsonl --keep Source -o out", &["--keep my_Source=Source"]);
    folder.fails(
        1,
        "compile text in.jsonl --keep ulr -o out",
        &["no record has the field \"ulr\""],
    );
}

#[test]
fn classes_come_from_a_field_and_numbers_keep_their_order() {
    let record = |label: &str| format!("{{\"text\":\"a\",\"label\":{label}}}\n");
    let folder = Folder::with("train.jsonl", ["10", "2", "0.0", "null"].map(record).concat());
    folder.write("test.csv", "Label,text\n1,a\n10.0,a\n");
    let (dataset, notes) = folder.build("labels train.jsonl --split test=test.csv");
    assert_eq!(terms(&dataset, "label"), ["0", "1", "2", "10"]);
    assert_eq!(column(&folder, "label"), json!([3, 2, 0, -1]));
    assert_eq!(folder.head("out --split test")[1]["label"], 3);
    assert!(notes.contains("-1 in 1 row"), "{notes}");

    std::fs::rename(folder.path("out"), folder.path("lender")).unwrap();
    folder.build("labels test.csv --vocab lender");
    assert_eq!(column(&folder, "label"), json!([1, 3]));
    folder.write("new.jsonl", record("1") + &record("7"));
    folder.fails(
        1,
        "compile labels new.jsonl --vocab lender -o out",
        &["line 2", "\"7\" has no id"],
    );

    let notes = folder.build("labels train.jsonl --labels 2,10").1;
    assert_eq!(
        (column(&folder, "label"), folder.counts("train")),
        (json!([1, 0, -1]), [4, 3, 1, 0])
    );
    assert!(
        notes.contains("skipped 1 record whose class is not in --labels, such as \"0\""),
        "{notes}"
    );
    folder.fails(1, "compile labels train.jsonl --labels 2,ten -o out", &["\"ten\"", "--labels"]);
    folder.fails(
        1,
        "compile labels train.jsonl --label-field y -o out",
        &["line 1", "--label-field"],
    );
    folder.write("typed.csv", "text,label\na,pos\nb,Pos.\nc, pos \n");
    assert!(folder.build("labels typed.csv").1.contains("\"Pos.\" and \"pos\" are two classes"));
}

#[test]
fn folders_are_classes_or_splits_of_records_as_their_names_say() {
    let table: &[u8] = b"text,label\na,x\nb,y\n";
    let folder = Folder::with(
        "splits",
        zip(&[("d/train/0.csv", table), ("d/test/0.csv", table), ("d/README", b"x")]),
    );
    let dataset = folder.build("labels splits").0;
    assert_eq!(
        (terms(&dataset, "label"), folder.counts("test")),
        (vec!["x".into(), "y".into()], [2, 2, 0, 0])
    );

    folder.write("hub/data/train-0.csv", table);
    folder.write("hub/load.py", "pass");
    assert_eq!(terms(&folder.build("labels hub").0, "label"), ["x", "y"]);

    folder.write("in/neg/0.csv", table);
    folder.write("in/pos/0.csv", table);
    let (dataset, notes) = folder.build("labels in");
    assert!(
        terms(&dataset, "label") == ["neg", "pos"] && notes.contains("--label-field"),
        "{notes}"
    );
    assert_eq!(terms(&folder.build("labels in --label-field label").0, "label"), ["x", "y"]);
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn each_format_gives_every_text_its_row_and_line_wherever_blocks_end(
        texts in prop::collection::vec("[ab é,;\t\n\"\\\\{}\\[]{0,30}x", 1..30),
        shard_size in 1..400_u64,
        threads in 1..4_usize,
    ) {
        let objects = || texts.iter().map(|text| json!({"n": {}, "text": text}));
        let quoted = |text: &String| format!("\"{}\",0\n", text.replace('"', "\"\""));
        let files = [
            ("in.jsonl", objects().map(|object| format!("{object}\n")).collect(), 1, Some(1)),
            ("in.json", format!("{:#}", Value::from_iter(objects())), 2, Some(4)),
            ("in.csv", format!("text,n\n{}", String::from_iter(texts.iter().map(quoted))), 2, None),
        ];
        for (name, file, first_line, lines) in files {
            let folder = Folder::with(name, file);
            let options = Options::new().tokenizer(Tokenizer::Chars).shard_size(shard_size).threads(threads);
            let build = Build::new(Kind::Text, folder.path("out")).input(folder.path(name));
            let dataset = build.options(options).run().unwrap().dataset;
            let encoder = Encoder::new(&dataset).unwrap();
            let found: Vec<_> = ids(&dataset, "train").iter().map(|ids| encoder.decode(ids).unwrap()).collect();
            prop_assert_eq!(&found, &texts);
            let due = texts.iter().scan(first_line, |line, text| Some(std::mem::replace(line, *line + lines.unwrap_or(text.split('\n').count()))));
            prop_assert_eq!(column(&folder, "line"), Value::from_iter(due));
        }
    }
}
