//! Tests corpora whose records have fields: JSON, CSV and TSV. Parquet input is tested in
//! `tests/python`, where other programs write it.

use proptest::prelude::*;
use serde_json::{Value, json};
use shardc::{Build, Encoder, Kind, Options, Tokenizer};

use crate::support::{Folder, decoded_rows, ids, seeded, terms, zip};

fn column(folder: &Folder, name: &str) -> Value {
    folder.head("out").iter().map(|row| row[name].clone()).collect()
}

#[track_caller]
fn texts(name: &str, text: &str, flags: &str) -> Vec<String> {
    let folder = Folder::with(name, text);
    let dataset = folder.compile_text(&format!("{name} --tokenizer chars {flags}"));
    let encoder = Encoder::new(&dataset).unwrap();
    ids(&dataset, "train").iter().map(|ids| encoder.decode(ids).unwrap()).collect()
}

#[test]
fn blank_text_is_skipped_and_a_broken_record_is_named_or_listed() {
    let good = "{\"text\":\"\"}\n{\"text\":\"a\"}\n\n";
    let bad_records = [
        (r#"{"body":"b","id":1}"#, r#"no field "text"; it has "body", "id""#),
        (r#"{"text":null,"id":1}"#, r#"is null; the record has "text", "id""#),
        (r#"{"text":["b"]}"#, "is a list, not text"),
        (r#"{"text":7}"#, "is a number, not text"),
        (r#"{"text":"b"#, "invalid at byte 10"),
        (r#"{"text":"b"} {"text":"c"}"#, "trailing characters"),
        (r#""b""#, "not a JSON object"),
        (r#"{"text":"\ud83d"}"#, "half of a surrogate pair"),
    ];
    for (record, says) in bad_records {
        let folder = Folder::with("in.jsonl", format!("{good}{record}\n{{\"text\":\"z\"}}"));
        folder.fails(
            1,
            "compile text in.jsonl -o out",
            &["in.jsonl: line 4", says, "--on-error skip"],
        );
        assert_eq!(
            decoded_rows(&folder.compile_text("in.jsonl --on-error skip"), "train"),
            ["a", "z"]
        );
        assert_eq!(folder.record_counts("train"), [5, 2, 2, 1]);
        assert_eq!(folder.source_lines(), ["in.jsonl:2", "in.jsonl:5"]);
        let [listed] = &folder.parquet_rows("out/tables/rejected.parquet")[..] else { panic!() };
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
    assert_eq!(
        decoded_rows(&folder.compile_text("in.jsonl --lossy"), "train"),
        ["a\u{fffd}|b\u{fffd}"]
    );
    assert_eq!(folder.inspect()["splits"]["train"]["replaced"], 2);
    assert_eq!(texts("in.json", "{ \"text\": \"a\",\n  \"n\": 1 }", ""), ["a"]);
    let arrays = [
        ("[{\"text\":\"a\"},\n{\"text\":\"b", "line 2: \"{"),
        ("[{\"text\":\"a\"},\n{\"text\":\"b\"},", "ends before the closing bracket of its array"),
        (
            "[{\"text\":\"a \"x\"},\n{\"text\":\"b \"y\"},\n{\"text\":\"c\"}]",
            "line 1: the JSON is invalid",
        ),
    ];
    for (array, says) in arrays {
        folder.write("in.json", array);
        folder.fails(1, "compile text in.json --on-error skip -o cut", &["in.json", says]);
    }
}

#[test]
fn the_format_comes_from_the_name_the_content_or_a_flag() {
    let record = r#"{"text":"a"}"#;
    let other = r#"{"body":"a"}"#;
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

    let folder = Folder::with("hub/data/0.jsonl", record);
    folder.write("hub/README.md", "About");
    folder.write("hub/data/1.jsonl", record);
    folder.write("hub/more.txt", "b");
    let (dataset, notes) = folder.build("text hub");
    assert_eq!(decoded_rows(&dataset, "train"), ["a", "a", "b"]);
    for note in ["skipped hub/README.md", "more.txt was read as plain"] {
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
    folder.compile_text("in.csv");
    assert_eq!(folder.source_lines(), ["in.csv:4", "in.csv:5"]);
    assert_eq!(folder.record_counts("train"), [4, 2, 2, 0]);
    let detected = json!([{
        "split": "train", "format": "csv", "encoding": "utf-8", "delimiter": ";", "quotes": "double",
        "header": true, "files": 1, "first_file": "in.csv",
    }]);
    assert_eq!(folder.inspect()["detected"], detected);
    assert!(folder.ok("inspect out").0.contains("csv, utf-8, delimiter ';', quotes double"));
}

#[test]
fn columns_without_a_name_may_hold_values() {
    assert_eq!(
        texts("in.csv", "v1,v2,,,\nham,a,,,\nham,b,c,,\nspam,d\n", "--field v2"),
        ["a", "b", "d"]
    );
}

#[test]
fn a_record_is_never_taken_for_the_header() {
    for table in [
        "sentence\nfirst\nText\nfourth\n",
        "sentence\nfirst\n\ntext\nfourth\n",
        "review id,review type\nabc,text\ndef,video\n",
        "id,type,note\n1,text\n2,video\n",
    ] {
        let says = ["in.csv", "there is no field \"text\"", "--field"];
        Folder::with("in.csv", table).fails(1, "compile text in.csv -o out", &says);
    }
    assert_eq!(texts("in.csv", "Export of Monday\n\ntext\na\ntext\n", ""), ["a", "text"]);
}

#[test]
fn a_header_above_columns_that_are_given_by_number_is_no_row() {
    for table in [
        "label,text\nham,a\nspam,b\n",
        "v1,v2\nham,a b\nspam,c d\n",
        "kind,mail\n0,a\n1,b\n",
        "0,1\nham,a\nspam,b\n",
        "v1\tv2\nham\ta\nspam\tb\nham\tc\nspam\td\n",
    ] {
        let folder = Folder::with("in.csv", table);
        let records = table.lines().count() - 1;
        let call = "labels in.csv --field 2 --label-field 1";
        let dataset = folder.follow_advice(call, "--header");
        let numbered = usize::from(table.starts_with('0'));
        assert_eq!(dataset.splits()[0].len(), records, "{table}");
        assert!(numbered == 1 || terms(&dataset, "label").len() == 2, "{table}");
        assert_eq!(folder.follow_advice(call, "--header=false").splits()[0].len(), records + 1);
    }
    assert_eq!(
        texts("in.csv", "pos,good\nneg,bad\nneg,poor\n", "--field 2"),
        ["good", "bad", "poor"]
    );
}

#[test]
fn a_quoted_field_of_csv_may_be_longer_than_what_is_read_to_find_the_header() {
    let folder = Folder::with("in.csv", format!("text\n\"{}\"\n", "a line\n".repeat(60_000)));
    assert_eq!(folder.compile_text("in.csv").splits()[0].len(), 1);
}

#[test]
fn quotes_in_tsv_are_read_as_the_file_proves_or_are_refused() {
    let sentences = ["\"It opens", "and closes\"", "\"Hi,\" he said", "\"whole\""];
    let table = sentences.map(|text| format!("{text}\t0\n")).concat();
    assert_eq!(texts("in.tsv", &format!("text\tlabel\n{table}"), ""), sentences);
    assert_eq!(texts("in.tsv", "text\tn\n\"a\"\t1\n\"\"\"b\"\"\"\t2\n", ""), ["a", "\"b\""]);
    assert_eq!(texts("in.tsv", "\"text\"\t\"n\"\n\"a\"\t1\n", ""), ["a"]);
    assert_eq!(texts("in.tsv", "text\tnote\na\t\"unused\"\n", ""), ["a"]);

    let doubtful = "\"Hello\"\ta\n\"open\tb\nmid\tc\nclose\"\td\n";
    for before in [0, 60_000] {
        let table = format!("text\tlabel\n{}{doubtful}", "long\ta\n".repeat(before));
        let folder = Folder::with("in.tsv", table);
        let call = "text in.tsv --on-error skip";
        let as_text = decoded_rows(&folder.follow_advice(call, "--quotes none"), "train");
        assert_eq!(as_text[before..], ["\"Hello\"", "\"open", "mid", "close\""]);
        let enclosed = decoded_rows(&folder.follow_advice(call, "--quotes double"), "train");
        assert_eq!(enclosed[before..], ["Hello", "open|b|mid|c|close"]);
    }
    let late = format!("text\tn\n{}\"Hi,\" he said\t1\n", "long\t1\n".repeat(60_000));
    let folder = Folder::with("in.tsv", late);
    let dataset = folder.follow_advice("text in.tsv --on-error skip", "--quotes none");
    assert_eq!(decoded_rows(&dataset, "train")[60_000], "\"Hi,\"|he|said");
}

#[test]
fn a_backslash_escapes_in_what_spark_wrote_and_nowhere_else() {
    let table = "id,text\n1,\"x, C:\\\\dir\"\n";
    assert_eq!(texts("part-00000-1f-c000.csv", table, ""), ["x, C:\\dir"]);
    assert_eq!(texts("part-0.csv", table, ""), ["x, C:\\\\dir"]);
    assert_eq!(
        texts("part-00000.csv", &format!("{table}2,\"\"\"\"\n"), ""),
        ["x, C:\\\\dir", "\""]
    );

    let late = format!("id,text\n{}2,\"a \\\"b\\\"\"\n", "1,long\n".repeat(60_000));
    let folder = Folder::with("in.csv", late);
    let dataset = folder.follow_advice("text in.csv", "--quotes backslash");
    assert_eq!(decoded_rows(&dataset, "train")[60_000], "a|\"b\"");
}

#[test]
fn a_table_without_a_table_extension_is_not_read_as_plain_text() {
    let piped = |folder: &Folder, flags: &str| {
        folder.sh(&format!("cat in | shardc compile text - -o out {flags}"))
    };
    for (table, remedy) in [
        ("id,text\n1,a\n2,b\n", "--format csv"),
        ("Export of Monday\n\nText\tid\na\t1\nb\t2\n", "--format tsv"),
        ("text\na\nb\n", "--format csv"),
    ] {
        let folder = Folder::with("in", table);
        let message = String::from_utf8(piped(&folder, "").stderr).unwrap();
        assert!(message.contains(remedy), "{message}");
        assert!(piped(&folder, remedy).status.success());
        assert_eq!(folder.ok("head out").0, "0\ta\n1\tb\n");
    }
    assert!(!piped(&Folder::with("in", "sentence,label\na,1\n"), "").status.success());
    assert!(piped(&Folder::with("in", "Mail, text, or call\nus\ntoday\n"), "").status.success());
    for header in ["id,text", "ID,TEXT"] {
        let folder = Folder::with("in.txt", format!("{header}\n1,a\n"));
        assert_eq!(
            decoded_rows(&folder.follow_advice("text in.txt", "--format csv"), "train"),
            ["a"]
        );
        assert_eq!(
            decoded_rows(&folder.follow_advice("text in.txt", "--format text"), "train"),
            [header, "1,a"]
        );
    }
}

#[test]
fn only_what_json_allows_stands_between_records() {
    for json in
        ["[A]]],,[A]", "[A][A]", "[A A]", "[A,,A]", "[,A]", "[A,]", "[A]]", "[A,[A]]", "[A],A]"]
    {
        let folder = Folder::with("in.json", json.replace('A', r#"{"text":"a"}"#));
        for flags in ["", "--shard-size 4"] {
            folder.fails(
                1,
                &format!("compile text in.json --on-error skip {flags} -o out"),
                &["in.json"],
            );
        }
    }
}

#[test]
fn records_may_lie_under_a_key_and_a_frame_of_pandas_is_named() {
    let json = "{\"data\": {\"about\": \"rows: [\\\"\",\n\"rows\": [\n{\"text\":\"a]\"},\n{\"text\":\"b\"}], \"n\": [2]}}";
    let folder = Folder::with("in.json", json);
    assert_eq!(
        decoded_rows(&folder.follow_advice("text in.json", "--records data.rows"), "train"),
        ["a]", "b"]
    );
    assert_eq!(folder.source_lines(), ["in.json:3", "in.json:4"]);
    for (key, says) in
        [("rows", "no key \"rows\"; the object has \"data\""), ("data", "is not an array")]
    {
        folder.fails(1, &format!("compile text in.json --records {key} -o out"), &[says]);
    }
    folder.write("in.json", &json[..json.len() - 1]);
    folder.fails(1, "compile text in.json --records data.rows -o out", &["ends before"]);
    folder.write("in.json", r#"{"data":[{"text":"a"}]}"#);
    assert_eq!(
        decoded_rows(&folder.follow_advice("text in.json", "--records data"), "train"),
        ["a"]
    );

    for frame in [
        r#"{"text":{"0":"a"},"label":{"0":1}}"#,
        r#"{"0":{"text":"a","label":1}}"#,
        r#"{"columns":["text"],"index":[0],"data":[["a"]]}"#,
    ] {
        folder.write("in.json", frame);
        assert!(folder.compile_error("text in.json").contains("orient=\"records\""), "{frame}");
    }
}

#[test]
fn a_broken_table_is_named_and_only_a_record_with_a_sure_end_is_skipped() {
    let folder = Folder::with("in.csv", "id,text\n1,\"a\nb\"\n2,c,d\n3\n4,\"e\"f\n5,g\n");
    folder.fails(1, "compile text in.csv -o out", &["in.csv: line 4", "3 fields"]);
    assert_eq!(decoded_rows(&folder.compile_text("in.csv --on-error skip"), "train"), ["a|b", "g"]);
    assert_eq!(folder.record_counts("train"), [5, 2, 0, 3]);
    let cases = [
        ("id,text\n1,a\n2,\"b\n3,c\n", "", ["line 3", "before it closes"]),
        ("id,text\n1,a\n2,\"b\n3,\"c\"\n", "", ["line 3", "closing quote"]),
        ("id;body\n1;a\n", "", ["\"id\", \"body\"", "--field"]),
        ("id,type\n1,text\n2,video\n", "", ["no field", "\"id\", \"type\""]),
        ("id\tbody\n1\tMail, text, or call\n2\ta, b, c\n", "", ["no field", "\"body\""]),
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
        folder.compile_text(&format!("{file} --keep n,x,b,zip,big --shard-size 8"));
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
    folder.compile_text("in.jsonl --keep m,k=m.k,origin=source,text");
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

    std::fs::rename(folder.path("out"), folder.path("first")).unwrap();
    folder.build("labels test.csv --vocab first");
    assert_eq!(column(&folder, "label"), json!([1, 3]));
    folder.write("new.jsonl", record("1") + &record("7"));
    folder.fails(
        1,
        "compile labels new.jsonl --vocab first -o out",
        &["line 2", "\"7\" has no id"],
    );

    let notes = folder.build("labels train.jsonl --labels 2,10").1;
    assert_eq!(
        (column(&folder, "label"), folder.record_counts("train")),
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
        &["train.jsonl", "no field \"y\"", "\"text\", \"label\"", "--label-field"],
    );
    folder.write("typed.csv", "text,label\na,pos\nb,Pos.\nc, pos \n");
    assert_eq!(
        terms(&folder.follow_advice("labels typed.csv", "--label-type class"), "label"),
        ["Pos.", "pos"]
    );
}

#[test]
fn the_folders_around_records_with_labels_are_no_classes() {
    let table: &[u8] = b"text,label\na,x\nb,y\n";
    let folder = Folder::with(
        "splits",
        zip(&[("d/train/0.csv", table), ("d/test/0.csv", table), ("d/README", b"x")]),
    );
    let dataset = folder.build("labels splits").0;
    assert_eq!(
        (terms(&dataset, "label"), folder.record_counts("test")),
        (vec!["x".into(), "y".into()], [2, 2, 0, 0])
    );

    folder.write("hub/data/train-0.csv", table);
    folder.write("hub/load.py", "pass");
    assert_eq!(terms(&folder.build("labels hub").0, "label"), ["x", "y"]);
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
