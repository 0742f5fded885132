//! Tests the files of a dataset: their bytes, id widths and schemas.

use std::fs;
use std::path::Path;

use parquet::file::reader::{FileReader, SerializedFileReader};
use shardc::reader::{Batch, Column, Dataset, Error, Ids, Loader, Split, Value, Vocab};

use crate::support::{Folder, corpus, decoded_rows, gzip, ids};

fn open(path: &Path) -> SerializedFileReader<fs::File> {
    SerializedFileReader::try_from(path).unwrap()
}

#[test]
fn the_bytes_are_the_same_on_any_threads_and_from_any_folder() {
    let large = corpus(1, 130_000);
    let packed = gzip(corpus(2, 5000));
    for flags in ["--min-count 2 --oov drop", "--shard-size 100kB"] {
        let build = |threads: usize| {
            let folder = Folder::with(&format!("in{threads}/large"), &large);
            folder.write(&format!("in{threads}/packed"), &packed);
            folder.ok(&format!("compile text in{threads} -o out --threads {threads} {flags}"));
            folder
        };
        let first = build(1);
        let groups = open(&first.path("out/train/part-000000.parquet")).num_row_groups();
        assert!(
            groups > 1 || first.snapshot("out/train").len() > 50,
            "the test needs parallel work"
        );
        for threads in [2, 7] {
            assert!(
                build(threads).snapshot("out") == first.snapshot("out"),
                "{threads} threads, {flags}"
            );
        }
        let dataset = Dataset::open(first.path("out")).unwrap();
        shardc::verify(&dataset).unwrap();
    }
}

#[test]
fn rows_in_any_order_are_the_lines_across_row_groups_and_shards() {
    let text = corpus(5, 150_000);
    let folder = Folder::with("in", &text);
    let dataset = folder.compile_text("in --blank keep --shard-size 6MB");
    assert!(open(&folder.path("out/train/part-000000.parquet")).num_row_groups() > 1);
    assert_eq!(folder.inspect()["splits"]["train"]["shards"], 2);
    let train = dataset.split("train").unwrap();
    let vocab = dataset.vocab().unwrap();
    let mut lines: Vec<_> = text.lines().enumerate().collect();
    fastrand::Rng::with_seed(0).shuffle(&mut lines);
    for (row, line) in lines {
        let words = train.ids(row).unwrap().iter().map(|id| vocab.term(id).unwrap());
        assert!(words.eq(line.split_whitespace()), "row {row}");
    }
    for row in [train.len(), 1 << 18, 1 << 40, usize::MAX] {
        assert!(matches!(train.ids(row), Err(Error::OutOfRange { .. })));
    }
}

#[test]
fn ids_take_the_least_width_and_come_back_unchanged() {
    for (words, width) in [(256, 1), (257, 2), (65_536, 2), (65_537, 4), (70_000, 4)] {
        let text: String =
            (0..words).map(|i| format!("{i:05}{}", if i % 7 == 6 { '\n' } else { ' ' })).collect();
        let folder = Folder::with("in", text);
        let dataset = folder.compile_text(
            "in --oov drop --special unk= --special start= --special end= --special pad=",
        );
        assert_eq!(ids(&dataset, "train").concat(), (0..words).collect::<Vec<_>>());
        let (found, address) = match dataset.split("train").unwrap().ids(0).unwrap() {
            Ids::U8(ids) => (1, ids.as_ptr().addr()),
            Ids::U16(ids) => (2, ids.as_ptr().addr()),
            Ids::I32(ids) => (4, ids.as_ptr().addr()),
            other => panic!("{other:?}"),
        };
        assert_eq!((found, address % 64), (width, 0), "{words} words");
    }
}

#[test]
fn a_line_that_threads_share_is_one_row() {
    let line = corpus(3, 150_000).replace('\n', "");
    let folder = Folder::with("in", format!("first\n{line}\nlast\n"));
    let dataset = folder.compile_text("in --shard-size 1MB --threads 3");
    let expected = line.split_whitespace().collect::<Vec<_>>().join("|");
    assert!(decoded_rows(&dataset, "train") == ["first", &expected, "last"]);
}

#[test]
fn a_compressed_file_is_sharded_by_its_text() {
    let text = corpus(4, 2000);
    let folder = Folder::with("in", gzip(&text));
    folder.compile_text(&format!("in --shard-size {}", text.len() / 10 + 1));
    assert_eq!(folder.inspect()["splits"]["train"]["shards"], 10);
}

#[test]
fn files_have_the_published_schemas() {
    let folder = Folder::with("in", b"a\n\xff\n");
    folder.write("empty", "");
    let dataset = folder.compile_text("in --split none=empty --on-error skip");
    let check = |file: &str, schema: &str| {
        let schema =
            fs::read_to_string(format!("{}/schemas/{schema}.schema", env!("CARGO_MANIFEST_DIR")));
        let schema = parquet::schema::parser::parse_message_type(&schema.unwrap()).unwrap();
        let file = open(&folder.path(&format!("out/{file}.parquet")));
        assert_eq!(file.metadata().file_metadata().schema(), &schema);
    };
    for (file, schema) in [
        ("train/part-000000", "text"),
        ("none/part-000000", "text"),
        ("tables/vocab", "tables/vocab"),
        ("tables/inputs", "tables/inputs"),
        ("tables/rejected", "tables/rejected"),
    ] {
        check(file, schema);
    }
    assert!(dataset.split("none").unwrap().is_empty());
    assert_eq!(open(&folder.path("out/none/part-000000.parquet")).num_row_groups(), 0);

    folder.write("in", "a b c\n");
    for view in
        ["rows", "padded", "ngram", "seq", "packed:length=2", "skipgram:negatives=1,paths=true"]
    {
        folder.compile_text(&format!("in --tree --view {view}"));
        check("train/part-000000", &format!("views/{}", view.split(':').next().unwrap()));
        check("tables/vocab", "tables/vocab-tree");
    }

    folder.write("classes/x/a", "a");
    folder.write("vectors", "a 1 2\n");
    folder.build("labels classes --embeddings vectors");
    check("train/part-000000", "labels");
    check("tables/vocab", "tables/vocab-vectors");
    check("tables/label", "tables/vocab");
    folder.build("labels classes --embeddings vectors --view embedded");
    check("train/part-000000", "views/embedded");

    folder.write("in", "1\ta\t_\t_\t_\t_\t0\t_\n");
    folder.build("conllu in");
    check("train/part-000000", "conllu");
    check("tables/xpos", "tables/xpos");
    for table in ["vocab", "lower", "upos", "deprel", "char"] {
        check(&format!("tables/{table}"), "tables/vocab");
    }

    folder.write("in", "key 1 2\n");
    folder.build("lattice in");
    check("train/part-000000", "lattice");
    check("tables/archive", "tables/archive");
    check("tables/keys", "tables/keys");
    folder.build("lattice in --index-only");
    check("train/part-000000", "lattice-index");
}

#[test]
fn the_reader_is_shared_by_threads_and_names_what_it_lacks() {
    fn is_shareable<T: Send + Sync>() {}
    is_shareable::<(Dataset, Split, Vocab, Column, Ids, Error, Loader, Batch)>();

    let folder = Folder::with("in", "a b\nc\n".repeat(50));
    let dataset = folder.compile_text("in --shard-size 60");
    let train = dataset.split("train").unwrap();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(decoded_rows(&dataset, "train"), ["a|b", "c"].repeat(50)));
        }
    });
    assert_eq!((train.len(), train.tokens()), (100, 150));
    assert_eq!(train.column("ids_offset").unwrap().get(3).unwrap(), Value::Int(5));
    assert_eq!(train.column("ids").unwrap().get(99).unwrap(), Value::Ids(Ids::I32(&[2])));
    assert!(matches!(train.ids(100), Err(Error::OutOfRange { .. })));
    assert!(train.column("source").unwrap_err().to_string().contains("it has: ids, ids_offset"));
    assert!(dataset.split("test").unwrap_err().to_string().contains("it has: train"));
}
