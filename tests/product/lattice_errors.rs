//! Tests the invalid inputs that `compile lattice` refuses.

use std::fs;

use proptest::prelude::*;
use shardc::{Build, Kind, Options};

use crate::lattices::{all_records, archive, lattice};
use crate::support::*;

#[test]
fn every_broken_toc_and_list_is_an_error_with_its_line() {
    let Some((folder, expected)) = Folder::with_reference_data("lattice") else { return };
    let causes = [
        ("no = sign", "no = sign"),
        ("no closing bracket", "no closing bracket"),
        ("empty path", "no earlier line names an archive"),
        ("offset is not a number", "is not a number"),
        ("offset beyond", "at offset 999999 of data/lattice/cntk/a.lats: the offset is beyond"),
        ("no lattice starts", "at offset 10 of data/lattice/cntk/a.lats: no lattice starts"),
        ("key already used", "already used on line 1"),
        ("archive does not exist", "\"absent.lats\" does not exist"),
        (
            "record runs past",
            "at offset 322 of data/lattice/cntk/truncated.lats: the record runs past",
        ),
        ("unknown lattice version", "unknown version 3"),
        ("no entries", "no entries"),
        ("TOC does not exist", "\"absent.toc\" does not exist"),
    ];
    let errors = expected["cntk"]["errors"].as_object().unwrap();
    assert_eq!(errors.len(), causes.len());
    for (name, error) in errors {
        let why = error["why"].as_str().unwrap();
        let (_, cause) = causes.iter().find(|(start, _)| why.starts_with(start)).unwrap();
        let line = error["line"].as_u64().map_or("the file".into(), |line| format!("line {line}:"));
        let call = format!("compile lattice data/lattice/cntk/{name} -o out");
        folder.fails(1, &call, &[&format!("{name}: {line}"), cause]);
    }
}

#[test]
fn an_scp_entry_that_is_not_a_file_offset_is_refused_and_never_run() {
    let folder = Folder::with("ark", "a 1 2\n");
    folder.write("ark.gz", gzip("a 1 2\n"));
    for (entry, cause) in [
        ("touch ran |", "a shell command, which shardc never runs"),
        ("sh -c 'x=[1]; touch ran'|", "a shell command"),
        ("| touch ran", "a shell command"),
        ("-", "standard input"),
        ("ark:2[0:5,7:12]", "a range of a matrix"),
        ("ark:4", "at offset 4 of ark: no object starts there"),
        ("ark.gz:2", "is compressed"),
    ] {
        // If the command in the entry ran, `fails` would notice the file that it creates.
        for (before, line) in [("", "line 1"), ("a ark:2\n", "line 2")] {
            folder.write("scp", format!("{before}key {entry}\n"));
            folder.fails(1, "compile lattice scp -o out", &[line, cause]);
        }
    }
}

#[test]
fn keys_must_be_distinct_and_so_must_their_ids() {
    let folder = Folder::with("a", lattice(0, 0));
    for (keys, mode, cause) in [
        (["7", "12ab"], "numeric", "\"12ab\" is not a number"),
        (["7", "18446744073709551616"], "numeric", "not a number of up to 64 bits"),
        (["42", "0042"], "numeric", "\"0042\" has the same id, 42, as \"42\" on line 1"),
        (["x", "x"], "hash", "\"x\" is a duplicate"),
    ] {
        folder.write("toc", format!("{}=a[0]\n{}=[0]\n", keys[0], keys[1]));
        let call = format!("compile lattice toc --keys {mode} -o out");
        folder.fails(1, &call, &["toc: line 2", cause]);
    }
    let hash =
        |key: &String| key.bytes().fold(5381_u64, |hash, byte| (hash * 33) ^ u64::from(byte));
    let mut keys: Vec<_> =
        ('A'..='Z').flat_map(|a| ('0'..='z').map(move |b| format!("{a}{b}"))).collect();
    keys.retain(|key| key.chars().all(char::is_alphanumeric));
    keys.sort_by_key(hash);
    let twins = keys.windows(2).find(|pair| hash(&pair[0]) == hash(&pair[1])).unwrap();
    folder.write("toc", format!("{}=a[0]\n{}=[0]\n", twins[0], twins[1]));
    folder.fails(
        1,
        "compile lattice toc --keys hash -o out",
        &["has the same id", "--keys string"],
    );
    folder.write("ark", "k 1\nk 2\n");
    folder.fails(1, "compile lattice ark -o out", &["ark: at offset 6", "used at offset 2"]);
}

#[test]
fn a_record_must_be_smaller_than_the_limit() {
    let folder = Folder::with("toc", "small=a[0]\nlarge=[68]\n");
    folder.write("a", [lattice(0, 0), lattice((50_000_000 - 68) / 4, 0)].concat());
    let says = ["line 2: \"large\"", "fewer than 50000000", "--max-record"];
    folder.fails(1, "compile lattice toc -o out", &says);
    folder.ok("compile lattice toc --max-record 50000001 --index-only -o out");
    folder.fails(1, "compile lattice toc --max-record 68 -o out", &["line 1: \"small\""]);
    folder.fails(2, "compile lattice toc --max-record 2GiB -o out", &["at most 1GiB"]);
    folder.fails(2, "compile lattice toc --min-count 2 -o out", &["no --min-count"]);
    folder.fails(2, "compile text toc --index-only -o out", &["no --index-only"]);
}

#[test]
fn bad_entries_may_be_skipped_but_a_truncated_archive_may_not() {
    let folder = Folder::new();
    let (records, _) = archive(&folder, "a", 3);
    // After line 5 it is not known which archive is meant.
    folder.write("toc", "p=a[0]\nq=[1]\np=[68]\nr=[68]\ns b[0]\nt=[0]\nu=a[164]\n");
    let data = folder.build("lattice toc --on-error skip").0;
    assert_eq!(all_records(&data.splits()[0]), records);
    assert_eq!(folder.record_counts("train"), [7, 3, 0, 4]);
    let lines = folder.parquet_rows("out/tables/rejected.parquet");
    assert!(
        lines.iter().zip([2, 3, 5, 6]).all(|(row, line)| row.contains(&format!("line: {line},")))
    );
    assert!(folder.head("out").iter().map(|row| &row["id"]).eq(&[0, 1, 2]));

    folder.write("a", &records.concat()[..200]);
    folder.fails(
        1,
        "compile lattice toc --on-error skip -o out",
        &["line 7", "offset 164", "cut short"],
    );
}

#[test]
fn an_ark_truncated_inside_any_kind_of_object_is_an_error_with_its_offset() {
    let int = |number: i32| number.to_le_bytes();
    let weight = [&[0; 8][..], &int(1), &int(7)].concat();
    let state = [&weight[..], &1_i64.to_le_bytes(), &[0; 8], &weight, &int(0)].concat();
    let fst = b"\xd6\xfd\xb2\x7e\x06\0\0\0vector\x10\0\0\0compactlattice44\x02\0\0\0";
    let compressed = |tag: &[u8], bytes| [tag, &[0; 8], &int(2), &int(3), &vec![1; bytes]].concat();
    let objects = [
        [&fst[..], &[0; 20], &1_i64.to_le_bytes(), &[0; 8], &state].concat(),
        [&b"\0BDM \x04"[..], &int(2), b"\x04", &int(1), &[1; 16]].concat(),
        [&b"\0BDV \x04"[..], &int(1), &[1; 8]].concat(),
        [&b"\0B\x04"[..], &int(1), b"\x04", &int(9)].concat(),
        compressed(b"\0BCM ", 30),
        compressed(b"\0BCM2 ", 12),
        compressed(b"\0BCM3 ", 6),
        b" [\n 1 ]\n".into(),
    ];
    let folder = Folder::new();
    let build = Build::new(Kind::Lattice, folder.path("out")).input(folder.path("ark"));
    let build = build.options(Options::new().threads(1));
    for object in &objects {
        let ark = [b"first ", &objects[2][..], b"second ", object].concat();
        for end in 25..ark.len() {
            folder.write("ark", &ark[..end]);
            let message = build.run().unwrap_err().to_string();
            assert!(
                message.contains(if end < 31 { "offset 24" } else { "offset 31" }),
                "{message}"
            );
        }
        folder.write("ark", &ark);
        assert_eq!(all_records(&build.run().unwrap().dataset.splits()[0])[1], *object);
    }
    folder.write("ark", [&b"post \0B\x04"[..], &int(1), b"\x08", &int(9)].concat());
    folder.fails(1, "compile lattice ark --on-error skip -o out", &["offset 5", "posterior"]);
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn a_damaged_archive_gives_an_error_or_all_its_records(at in 0_usize..288, byte: u8) {
        let folder = Folder::new();
        let (records, toc) = archive(&folder, "a", 3);
        folder.write("toc", toc);
        let mut bytes = fs::read(folder.path("a")).unwrap();
        bytes[at] = byte;
        folder.write("a", &bytes);
        match Build::new(Kind::Lattice, folder.path("out")).input(folder.path("toc")).run() {
            Ok(report) => {
                let found = all_records(&report.dataset.splits()[0]);
                prop_assert!(found.iter().map(Vec::len).eq(records.iter().map(Vec::len)));
                prop_assert_eq!(found.concat(), bytes);
            }
            Err(error) => prop_assert!(error.to_string().contains("at offset"), "{}", error),
        }
    }
}

/// Builds a Kaldi binary object in which each number is preceded by its size.
fn size_prefixed(numbers: &[i32]) -> Vec<u8> {
    let marked = numbers.iter().flat_map(|number| [&[4], &number.to_le_bytes()[..]].concat());
    b"\0B".iter().copied().chain(marked).collect()
}

#[test]
fn a_posterior_is_not_taken_for_a_shorter_alignment() {
    let weight = 0.5_f32.to_bits() as i32;
    let folder = Folder::with(
        "a.ark",
        [&b"u "[..], &size_prefixed(&[2, 1, 7, weight, 1, 8, weight])].concat(),
    );
    folder.write("a.scp", "u a.ark:2\n");
    for input in ["a.scp", "a.ark"] {
        folder.fails(1, &format!("compile lattice {input} -o out"), &["\"u\"", "posterior"]);
    }
}

#[test]
fn an_scp_whose_ark_has_other_keys_at_its_offsets_is_refused() {
    for objects in
        [[size_prefixed(&[1, 5]), size_prefixed(&[1, 6])], [b"5 \n".into(), b"6 \n".into()]]
    {
        let [first, second] = &objects;
        let folder = Folder::with("a.ark", [b"u2 ", &first[..], b"u1 ", second].concat());
        folder.write("a.scp", format!("u1 a.ark:3\nu2 a.ark:{}\n", 6 + first.len()));
        let says = ["a.scp: line 1", "\"u1\"", "a different key"];
        folder.fails(1, "compile lattice a.scp --on-error skip -o out", &says);
        let renamed = folder.follow_advice("lattice a.scp", "--check-keys=false");
        assert_eq!(renamed.splits()[0].record(0).unwrap(), first);
    }
}

#[test]
fn an_empty_alignment_before_a_key_of_digits_is_a_record() {
    for ark in ["101 1 2 \n102 \n103 3 \n", "101 1 2\n102\n103 3\n\n", "101 1 2 \n102 \n103 \n"] {
        let folder = Folder::with("a.ark", ark);
        let dataset = folder.build("lattice a.ark").0;
        let train = &dataset.splits()[0];
        assert!((0..train.len()).map(|row| train.key(row).unwrap()).eq(["101", "102", "103"]));
    }
}

#[test]
fn an_scp_line_that_points_at_a_key_is_refused() {
    let arks = [
        "u1 1 2\n",
        "u1  [\n 1 2 ]\n",
        "u1 \n0\t1\t2\t1,1,\n1\n\n",
        "7 1 2\n",
        "8 1\n7 2\n",
        "\nu1 1 2\n",
    ];
    for (ark, line) in arks.into_iter().flat_map(|ark| [(ark, "7 a.ark:0\n"), (ark, "7 a.ark\n")]) {
        let folder = Folder::with("a.ark", ark);
        folder.write("a.scp", line);
        folder.fails(1, "compile lattice a.scp -o out", &["a.scp: line 1", "starts with a key"]);
    }
    for object in ["1 2 3\n", " [\n 1 2 ]\n"] {
        let folder = Folder::with("object", object);
        folder.write("a.scp", "7 object\n");
        assert_eq!(
            folder.build("lattice a.scp").0.splits()[0].record(0).unwrap(),
            object.as_bytes()
        );
    }
}
