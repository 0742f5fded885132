//! Tests `compile lattice`, and reading the records that it stores.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use serde_json::{Value, json};
use shardc::reader::{Dataset, Loader, Split, concat};

use crate::support::*;

/// Builds a CNTK lattice of 68 + 4 * `tokens` bytes.
pub fn lattice(tokens: usize, fill: u8) -> Vec<u8> {
    let tokens = [&(tokens as u32).to_le_bytes()[..], &vec![fill; 4 * tokens]].concat();
    [&b"LAT \x02"[..], &[0; 35], b"NODS\0\0\0\0EDGS\0\0\0\0ALNS", &tokens, b"END "].concat()
}

/// Writes the archive `name`, and returns its records and its TOC. The keys are `name` and a number.
pub fn archive(folder: &Folder, name: &str, count: usize) -> (Vec<Vec<u8>>, String) {
    let records: Vec<_> = (0..count).map(|i| lattice(i * 7 % 40, i as u8)).collect();
    folder.write(name, records.concat());
    let mut toc = String::new();
    let mut offset = 0;
    for (i, record) in records.iter().enumerate() {
        toc += &format!("{name}{i}={}[{offset}]\n", if i == 0 { name } else { "" });
        offset += record.len();
    }
    (records, toc)
}

pub fn all_records(split: &Split) -> Vec<Vec<u8>> {
    (0..split.len()).map(|row| split.record(row).unwrap().into()).collect()
}

fn column(folder: &Folder, name: &str) -> Vec<Value> {
    folder.head("out").iter().map(|row| row[name].clone()).collect()
}

fn chunk_sizes(split: &Split) -> Value {
    (0..split.chunk_count().unwrap()).map(|chunk| split.chunk(chunk).unwrap().len()).collect()
}

/// Compiles `arguments`, and asserts that the rows are `expected`.
fn check(folder: &Folder, arguments: &str, expected: &[&Value]) -> Dataset {
    let dataset = folder.build(&format!("lattice {arguments}")).0;
    let split = dataset.split("train").unwrap();
    let rows = folder.head("out");
    assert_eq!(rows.len(), expected.len(), "{arguments}");
    for (number, (row, record)) in rows.iter().zip(expected).enumerate() {
        let archive = &terms(&dataset, "archive")[row["archive"].as_u64().unwrap() as usize];
        assert_eq!(
            json!([row["key"], archive, row["archive_offset"], row["size"], row["samples"]]),
            json!(["key", "archive", "offset", "size", "samples"].map(|key| &record[key])),
        );
        assert_eq!(sha256(split.record(number).unwrap()), record["sha256"]);
        assert_eq!(split.find(record["key"].as_str().unwrap()).unwrap(), Some(number));
    }
    dataset
}

#[test]
fn every_toc_and_list_has_the_expected_records_chunks_and_ids() {
    let Some((folder, expected)) = Folder::with_reference_data("lattice") else { return };
    let cntk = &expected["cntk"];
    let record = |key: &Value| {
        cntk["records"].as_array().unwrap().iter().find(|r| r["key"] == *key).unwrap()
    };
    let indexes = ["tocs", "lists"].into_iter().flat_map(|kind| cntk[kind].as_object().unwrap());
    for (name, index) in indexes {
        let records: Vec<_> = index["keys"].as_array().unwrap().iter().map(record).collect();
        let path = format!("data/lattice/cntk/{name}");
        let dataset = check(&folder, &path, &records);
        assert_eq!(column(&folder, "id"), Vec::from_iter(0..records.len()));
        if let Some(chunks) = index.get("chunks") {
            assert_eq!(chunk_sizes(&dataset.splits()[0]), chunks["67108864"], "{name}");
        }
        if let Some(bytes) = index.get("bytes") {
            let split = &folder.inspect()["splits"]["train"];
            assert_eq!([&split["record_bytes"], &split["samples"]], [bytes, &index["samples"]]);
        }
        let (mode, id) =
            if name == "numeric.toc" { ("numeric", "numeric_id") } else { ("hash", "hash_id") };
        let flags = "--chunk-size 1000 --index-only";
        let dataset = check(&folder, &format!("{path} --keys {mode} {flags}"), &records);
        let ids =
            column(&folder, "id").into_iter().map(|id| (id.as_i64().unwrap() as u64).to_string());
        assert_eq!(
            json!(Vec::from_iter(ids)),
            json!(Vec::from_iter(records.iter().map(|r| &r[id])))
        );
        if let Some(chunks) = index.get("chunks") {
            assert_eq!(chunk_sizes(&dataset.splits()[0]), chunks["1000"], "{name}");
        }

        let by_gaps = format!("lattice {path} --sizes gap");
        match index.get("original_sizes") {
            None => drop(check(&folder, &format!("{path} --sizes gap"), &records)),
            Some(Value::Null) => {
                folder.fails(1, &format!("compile {by_gaps} -o out"), &["line 1", "file order"]);
            }
            Some(sizes) => {
                folder.build(&by_gaps);
                assert_eq!(json!(column(&folder, "size")), *sizes);
            }
        }
    }
}

#[test]
fn every_scp_and_its_ark_have_the_expected_records() {
    let Some((folder, expected)) = Folder::with_reference_data("lattice") else { return };
    for (name, records) in expected["kaldi"].as_object().unwrap() {
        let records = Vec::from_iter(records.as_array().unwrap());
        check(&folder, &format!("data/lattice/kaldi/{name}"), &records);
        check(&folder, &format!("data/lattice/kaldi/{name} --index-only"), &records);
        if name != "mixed.scp" {
            let ark = name.replace("scp", "ark");
            check(&folder, &format!("data/lattice/kaldi/{ark}"), &records);
            folder.write(
                &ark,
                gzip(fs::read(folder.path(&format!("data/lattice/kaldi/{ark}"))).unwrap()),
            );
            check(&folder, &ark, &records);
        }
    }
}

#[test]
fn records_are_found_by_row_key_and_chunk_across_shards_and_splits() {
    let folder = Folder::new();
    let [(a, a_toc), (b, b_toc)] = ["a", "b"].map(|name| archive(&folder, name, 700));
    folder.write("a.toc", &a_toc);
    folder.write("both.toc", b_toc + &a_toc);
    for flags in ["", "--index-only"] {
        let call = format!(
            "lattice both.toc --split valid=a.toc --chunk-size 5kB --shard-size 30kB {flags}"
        );
        let data = folder.build(&call).0;
        let [train, valid] = ["train", "valid"].map(|name| data.split(name).unwrap());
        assert!(folder.inspect()["splits"]["train"]["shards"].as_u64().unwrap() > 2);
        assert!(all_records(train) == [&b[..], &a].concat() && all_records(valid) == a);
        let found = ["b3", "a699", "a", "a700", ""].map(|key| train.find(key).unwrap());
        assert_eq!(found, [Some(3), Some(1399), None, None, None]);
        assert_eq!((valid.find("a699").unwrap(), valid.find("b3").unwrap()), (Some(699), None));
        // A key has one id in all splits.
        assert_eq!(folder.head("out --split valid")[5]["id"], 705);

        let chunks: Vec<_> =
            (0..train.chunk_count().unwrap()).map(|i| train.chunk(i).unwrap()).collect();
        assert!(
            chunks.iter().cloned().flatten().eq(0..1400) && chunks.iter().any(|c| c.start == 700)
        );
        let bytes =
            |rows: std::ops::Range<usize>| rows.map(|r| train.record(r).unwrap().len()).sum();
        for chunk in &chunks {
            assert!(5000 >= bytes(chunk.clone()));
            assert!(chunk.end % 700 == 0 || 5000_usize < bytes(chunk.start..chunk.end + 1));
        }
        assert_error(train.chunk(chunks.len()), "out of range");

        let chosen = concat([train, valid]).unwrap().select([9, 1405, 2]).unwrap();
        assert_eq!(
            ["a5", "b2", "b1"].map(|key| chosen.find(key).unwrap()),
            [Some(1), Some(2), None]
        );
        assert_eq!((chosen.key(1).unwrap(), chosen.record(1).unwrap()), ("a5", &a[5][..]));
        assert_error(chosen.chunk_count(), "has no chunks");

        let before = folder.snapshot("out");
        folder.build(&format!("{call} --threads 1 --force"));
        assert!(before == folder.snapshot("out"));
    }
    folder.write("text", "a");
    assert_error(folder.compile_text("text").splits()[0].find("a"), "has no keys");
}

#[test]
fn the_loader_batches_records_alike_from_shards_archives_and_an_export() {
    let folder = Folder::new();
    let (stored, toc) = archive(&folder, "a", 50);
    folder.write("toc", toc);
    folder.ok("compile lattice toc -o whole");
    folder.ok("compile lattice toc --index-only -o index");
    folder.ok("compile lattice toc --index-only --view rows -o deep/export");
    let splits = ["whole", "index", "deep/export"].map(|name| {
        let dataset = Dataset::open(folder.path(name)).unwrap();
        shardc::verify(&dataset).unwrap();
        dataset.splits()[0].clone()
    });
    let batches = splits.map(|split| {
        let loader = Loader::builder(view(&split, "rows"), 16).bucket(32).build().unwrap();
        let mut batch = shardc::reader::Batch::new();
        let rows = (0..loader.len()).flat_map(|step| {
            loader.fill(step, &mut batch).unwrap();
            batch_to_json(&batch)
        });
        rows.collect::<Vec<_>>()
    });
    assert!(batches[0] == batches[1] && batches[0] == batches[2] && batches[0].len() == 50);
    assert!(batches[0][..32].is_sorted_by_key(|row| row["size"].as_u64()));
    for row in &batches[0] {
        let index = row["index"].as_u64().unwrap() as usize;
        assert_eq!(
            json!([row["data"], row["key"]]),
            json!([stored[index], format!("a{index}").as_bytes()])
        );
    }
    assert_eq!(folder.head("index --view rows")[3]["key"], "a3");
    folder.fails(2, "head whole --view padded", &["called ids", "rows view"]);
}

#[test]
fn an_offset_may_lie_beyond_4_gib() {
    let folder = Folder::new();
    let far = (5_u64 << 30) + 2;
    let record = lattice(9, 1);
    let vector = b"\0BFV \x04\x01\0\0\0abcd";
    let sparse = File::create(folder.path("sparse")).unwrap();
    sparse.write_all_at(&[&record[..], b"further ", vector].concat(), far).unwrap();
    folder.write("toc", format!("far=sparse[{far}]\n"));
    folder.write("scp", format!("further sparse:{}\n", far + record.len() as u64 + 8));
    for flags in ["", "--index-only"] {
        let data = folder.build(&format!("lattice toc scp {flags}")).0;
        assert_eq!(all_records(&data.splits()[0]), [&record[..], vector]);
        assert_eq!(column(&folder, "archive_offset")[0], far);
    }
}

#[test]
fn a_reader_notices_an_archive_that_has_changed_or_moved() {
    let folder = Folder::new();
    let (records, toc) = archive(&folder, "project/data/a", 3);
    folder.write("project/toc", toc.replace("=project/", "="));
    let compile = "compile lattice project/toc --index-only -o project/out";
    folder.ok(compile);
    fs::rename(folder.path("project"), folder.path("moved")).unwrap();
    let compile = compile.replace("project", "moved");
    assert!(folder.ok(&compile).0.contains("up to date"));
    let split = Dataset::open(folder.path("moved/out")).unwrap().splits()[0].clone();
    assert_eq!(all_records(&split), records);

    let file = File::options().write(true).open(folder.path("moved/data/a")).unwrap();
    file.write_all_at(b"x", 68 + 70).unwrap();
    assert_error(split.record(1), "the 96 bytes at offset 68 do not match their checksum");
    assert_eq!(split.record(2).unwrap(), records[2]);
    folder.fails(1, "verify moved/out", &["data/a", "has changed"]);
    folder.fails(1, "export moved/out --view rows -o export", &["has changed"]);
    assert!(folder.ok(&compile).0.contains("compiled"));

    fs::rename(folder.path("moved/out"), folder.path("alone")).unwrap();
    folder.fails(1, "verify alone", &["no such file"]);
    folder.ok("verify alone --root moved/data");
    file.set_len(0).unwrap();
    assert_error(split.record(2), "it has 0 bytes, not 288");
}

#[test]
fn paths_are_tried_under_the_root_then_beside_their_file_then_from_here() {
    let folder = Folder::new();
    for (fill, place) in (0..).zip(["d/a", "lists/d/a", "disk/d/a"]) {
        folder.write(place, lattice(1, fill));
    }
    let found = |index: &str, flags: &str| {
        folder.write("lists/toc", index);
        folder.build(&format!("lattice lists/toc {flags}")).0.splits()[0].record(0).unwrap()[64]
    };
    assert_eq!(found("k=d/a[0]", ""), 1);
    assert_eq!(found("k=disk\\d\\a[0]", ""), 2);
    assert_eq!(found("k=d/a[0]", "--root disk"), 2);
    assert_eq!(found("k=/gone/exp/d/a[0]", "--root disk"), 2);
    fs::remove_file(folder.path("lists/d/a")).unwrap();
    assert_eq!(found("k=d/a[0]", ""), 0);

    folder.write("toc", "j=/x/a[0]\nk=/y/a[0]\n");
    folder.fails(1, "compile lattice toc --root d -o out", &["line 2", "both lead to", "--root"]);
    folder.fails(1, "compile lattice toc --root nowhere -o out", &["nowhere", "--root"]);
}

#[test]
fn indexes_and_text_arks_may_be_saved_in_any_way() {
    let folder = Folder::new();
    let (_, toc) = archive(&folder, "é", 3);
    let ark =
        "one \n0\t1\t5\t1.5,2,3_4\n1\n\ntwo  [\n 1 2\n 3 4 ]\nthree 7 7 8 \nfour \nfive  [ 1 ]\n";
    let objects =
        ["\n0\t1\t5\t1.5,2,3_4\n1\n\n", " [\n 1 2\n 3 4 ]\n", "7 7 8 \n", "\n", " [ 1 ]\n"];
    folder.write("clean.toc", &toc);
    folder.write("clean.ark", ark);
    assert_eq!(
        all_records(&folder.build("lattice clean.ark").0.splits()[0]),
        objects.map(str::as_bytes)
    );
    for (text, keys) in
        [("a [\n 1\n 2 3 ]\nb [ 1 ] [ 2 ]\n", ["a", "b"]), ("c \nd 1\n", ["c", "d"])]
    {
        folder.write("in", text);
        folder.build("lattice in");
        assert_eq!(column(&folder, "key"), keys);
    }
    folder.write("in", "a  [\n 1\nb  [\n 2 ]\n");
    folder.fails(1, "compile lattice in -o out", &["\"a\", at offset 2", "closing bracket"]);
    folder.write("padded.ark", ark.replace('\n', " \t\n").trim_end());
    folder.build("lattice padded.ark");
    assert_eq!(column(&folder, "key"), ["one", "two", "three", "four", "five"]);
    for text in [&toc[..], "clean.toc\n", "two clean.ark:28\none\tclean.ark:4\n", ark] {
        folder.write("in", text);
        let clean = all_records(&folder.build("lattice in").0.splits()[0]);
        let keys = column(&folder, "key");
        let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let texts =
            [text.replace('\n', "\r\n"), text.replace('\n', "\r"), format!("\u{feff}\n{text}\n\n")];
        for bytes in texts.map(String::into_bytes).into_iter().chain([utf16, gzip(text)]) {
            folder.write("in", &bytes);
            let data = folder.build("lattice in").0;
            assert!(all_records(&data.splits()[0]) == clean, "{}", bytes.escape_ascii());
            assert_eq!(column(&folder, "key"), keys);
        }
    }
}

#[test]
fn of_a_folder_or_a_tar_archive_each_record_is_read_once() {
    let folder = Folder::new();
    let (records, toc) = archive(&folder, "a", 2);
    let files: [(&str, &[u8]); 10] = [
        ("in/utt2num_frames", b"q 1\n"),
        ("in/log/1.log", b"# decode --beam=13 ark:- [x:y]\n"),
        ("in/lat.2.gz", &gzip("")),
        ("in/a", &records.concat()),
        ("in/a.symlist", b"sil\nsp\n"),
        ("in/a.toc", toc.as_bytes()),
        ("in/ali.ark", b"p 1 2\nq 3\n"),
        ("in/ali.scp", b"q ali.ark:8\n"),
        ("in/more.ark.gz", &gzip("r 4\n")),
        ("in/README", b"Some lattices.\n"),
    ];
    files.iter().for_each(|(name, bytes)| folder.write(name, bytes));
    folder.write("in.tgz", gzip(tar(&files)));
    for input in ["in", "in.tgz"] {
        let (data, notes) = folder.build(&format!("lattice {input}"));
        assert_eq!(column(&folder, "key"), ["a0", "a1", "q", "r"]);
        assert_eq!(terms(&data, "archive"), ["a", "ali.ark", "more.ark.gz"]);
        assert!(
            ["README", "a.symlist", "ali.ark", "utt2num", "lat.2.gz is empty"]
                .iter()
                .all(|name| notes.contains(name)),
            "{notes}"
        );
        folder.fails(
            1,
            &format!("compile lattice {input} --index-only -o out"),
            &["compressed", "--index-only"],
        );
    }
}

#[test]
fn the_sample_has_two_lattices() {
    let folder = Folder::with("in", include_bytes!("../../examples/lattices.ark"));
    folder.build("lattice in");
    assert_eq!(column(&folder, "key"), ["utt1", "utt2"]);
}

#[test]
fn opaque_records_are_sized_by_gaps_on_request() {
    let folder = Folder::with("blob", b"\x1f\x8babcdefg");
    folder.write("toc", "x=blob[0]\ny=[3]\nz=[4]\n");
    let data = folder.build("lattice toc --sizes gap").0;
    assert_eq!(all_records(&data.splits()[0]), [&b"\x1f\x8ba"[..], b"b", b"cdefg"]);
    assert_eq!(column(&folder, "samples"), [1, 1, 2]);
    // Otherwise x would swallow y.
    folder.write("toc", "x=blob[0]\ny=[?]\nz=[4]\n");
    folder.build("lattice toc --sizes gap --on-error skip");
    assert_eq!(column(&folder, "key"), ["z"]);
}

#[test]
fn an_empty_value_does_not_swallow_keys_that_start_with_a_digit() {
    let folder = Folder::with("ali.ark", "19-198-0 \n19-198-1 4 5 \n19-198-2 6 \n");
    let dataset = folder.build("lattice ali.ark").0;
    let train = &dataset.splits()[0];
    assert_eq!((train.len(), train.find("19-198-2").unwrap()), (3, Some(2)));
}
