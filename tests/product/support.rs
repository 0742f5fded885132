//! Shared test helpers: a scratch folder to run `shardc` in, builders of inputs, and functions that
//! inspect the result.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use parquet::file::reader::SerializedFileReader;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use shardc::reader::view::Spec;
use shardc::reader::{Batch, Data, Dataset, Loader, Split, Tensor, View};
use shardc::{Blank, Build, Kind, Options};

pub use crate::reference_data::reference_data;

const PROGRAM: &str = env!("CARGO_BIN_EXE_shardc");

/// The contents of a folder by relative path. Subfolders map to `None`.
pub type Snapshot = BTreeMap<PathBuf, Option<Vec<u8>>>;

/// A temporary folder in which a test writes inputs and runs `shardc`.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn with(name: &str, bytes: impl AsRef<[u8]>) -> Self {
        let folder = Self::new();
        folder.write(name, bytes);
        folder
    }

    /// Adds the file `words`, a word list for `--vocab` that lets the rows of every split be
    /// decoded.
    pub fn with_words(self, words: &str) -> Self {
        self.write("words", words.replace(' ', "\n"));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    /// Returns a `shardc` command that runs in this folder with piped I/O. `arguments` is split at
    /// spaces.
    pub fn command(&self, arguments: &str) -> Command {
        self.configure(Command::new(PROGRAM), arguments)
    }

    /// Returns a command like [`Self::command`] that first runs the shell code `setup`, such as a
    /// `ulimit`.
    pub fn command_with_setup(&self, setup: &str, arguments: &str) -> Command {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("{setup}; exec \"$0\" \"$@\""), PROGRAM]);
        self.configure(shell, arguments)
    }

    fn configure(&self, mut command: Command, arguments: &str) -> Command {
        command.args(arguments.split_whitespace()).current_dir(&self.0).envs(NO_NETWORK);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, arguments: &str, stdin: &[u8]) -> Output {
        let mut child = self.command(arguments).spawn().unwrap();
        child.stdin.take().unwrap().write_all(stdin).unwrap();
        child.wait_with_output().unwrap()
    }

    /// Runs `shardc` and asserts that it succeeds. Returns its standard output and standard error.
    #[track_caller]
    pub fn ok(&self, arguments: &str) -> (String, String) {
        let output = self.run(arguments, b"");
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{arguments}: {stderr}");
        (String::from_utf8(output.stdout).unwrap(), stderr)
    }

    /// Asserts that the call exits with `status`, prints every string in `says`, and changes no
    /// file, except for finished pieces that it reports keeping.
    #[track_caller]
    pub fn fails(&self, status: i32, arguments: &str, says: &[&str]) {
        let mut before = self.snapshot("");
        let output = self.run(arguments, b"");
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(status), "{arguments}: {stderr}");
        for words in says {
            assert!(stderr.contains(words), "{arguments}: {words:?} is not in: {stderr}");
        }
        let mut after = self.snapshot("");
        if stderr.contains("the finished pieces") {
            let is_work = |path: &PathBuf| path.to_string_lossy().contains(".shardc-");
            [&mut before, &mut after]
                .into_iter()
                .for_each(|files| files.retain(|path, _| !is_work(path)));
        }
        assert!(after == before, "{arguments} changed files");
    }

    /// Runs `compile text` into `out`, and verifies the dataset.
    #[track_caller]
    pub fn compile_text(&self, arguments: &str) -> Dataset {
        self.build(&format!("text {arguments}")).0
    }

    /// Compiles into `out` and verifies the dataset. The first argument is the kind. Returns the
    /// dataset and the notes.
    #[track_caller]
    pub fn build(&self, arguments: &str) -> (Dataset, String) {
        let (_, notes) = self.ok(&format!("compile {arguments} -o out"));
        let dataset = Dataset::open(self.path("out")).unwrap();
        shardc::verify(&dataset).unwrap();
        (dataset, notes)
    }

    /// Runs a shell command line in this folder, with `shardc` defined as the binary under test.
    pub fn sh(&self, line: &str) -> Output {
        let script = format!("shardc() {{ \"$0\" \"$@\"; }}; {line}");
        Command::new("sh")
            .args(["-c", &script, PROGRAM])
            .current_dir(&self.0)
            .envs(NO_NETWORK)
            .output()
            .unwrap()
    }

    /// Asserts that `compile` refuses `arguments`, which a shell parses. Returns the error message.
    #[track_caller]
    pub fn compile_error(&self, arguments: &str) -> String {
        let output = self.sh(&format!("shardc compile {arguments} -o refused"));
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(1), "{arguments}: {message}");
        assert!(!self.path("refused").exists());
        message
    }

    /// Compiles `arguments`, which a shell parses, into `out`, and verifies the dataset.
    #[track_caller]
    pub fn build_in_shell(&self, arguments: &str) -> Dataset {
        let output = self.sh(&format!("shardc compile {arguments} -o out"));
        assert!(
            output.status.success(),
            "{arguments}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        let dataset = Dataset::open(self.path("out")).unwrap();
        shardc::verify(&dataset).unwrap();
        dataset
    }

    /// Asserts that `compile` refuses `arguments` and suggests exactly `flags`. Then compiles with
    /// `flags` appended, and returns the dataset.
    #[track_caller]
    pub fn follow_advice(&self, arguments: &str, flags: &str) -> Dataset {
        let message = self.compile_error(arguments);
        let is_advised = [" ", "\n"].iter().any(|end| message.contains(&format!(" {flags}{end}")));
        assert!(is_advised, "{arguments}: {flags:?} is not in: {message}");
        self.build_in_shell(&format!("{arguments} {flags}"))
    }

    /// Returns a new folder in which `data` links to the reference data, and the `expected.json` of
    /// the corpus `name`. Returns `None` if that corpus is missing.
    pub fn with_reference_data(name: &str) -> Option<(Self, Value)> {
        let data = reference_data(name)?;
        let folder = Self::new();
        std::os::unix::fs::symlink(data.parent()?, folder.path("data")).unwrap();
        Some((
            folder,
            serde_json::from_slice(&fs::read(data.join("expected.json")).unwrap()).unwrap(),
        ))
    }

    /// Compiles `rows` into the folder `name`, with a vocabulary in which the word `i` has id `i`.
    /// The four specials follow its `words` words.
    pub fn compile_ids(
        &self,
        name: &str,
        rows: &[Vec<i32>],
        words: i32,
        options: Options,
    ) -> Dataset {
        let line =
            |row: &Vec<i32>| row.iter().map(|id| format!("{id} ")).collect::<String>() + "\n";
        self.write("rows", rows.iter().map(line).collect::<String>());
        self.write("words", (0..words).map(|id| format!("{id}\n")).collect::<String>());
        let options = options.vocab(self.path("words")).blank(Blank::Keep).threads(1);
        let build = Build::new(Kind::Text, self.path(name)).input(self.path("rows"));
        build.options(options).run().unwrap().dataset
    }

    /// Returns the rows that `head --json` prints for a whole split.
    pub fn head(&self, arguments: &str) -> Vec<Value> {
        let lines = self.ok(&format!("head {arguments} --json -n 1000000")).0;
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Returns `[read, rows, skipped, rejected]` for a split of `out`.
    pub fn record_counts(&self, split: &str) -> [u64; 4] {
        let split = &self.inspect()["splits"][split];
        ["read", "rows", "skipped", "rejected"].map(|key| split[key].as_u64().unwrap())
    }

    pub fn inspect(&self) -> Value {
        serde_json::from_str(&self.ok("inspect out --json").0).unwrap()
    }

    /// Returns `SOURCE:LINE` for each row of the first split of `out`.
    pub fn source_lines(&self) -> Vec<String> {
        let place = |row: &Value| format!("{}:{}", row["source"].as_str().unwrap(), row["line"]);
        self.head("out").iter().map(place).collect()
    }

    /// Returns the rows of a Parquet file, as the `parquet` crate's row reader prints them.
    pub fn parquet_rows(&self, name: &str) -> Vec<String> {
        let reader = SerializedFileReader::try_from(self.path(name).as_path()).unwrap();
        reader.into_iter().map(|row| row.unwrap().to_string()).collect()
    }

    /// Returns whether the work folder `name` contains only finished pieces of interrupted builds.
    pub fn has_only_kept_pieces(&self, name: &str) -> bool {
        let mut entries = fs::read_dir(self.path(name)).unwrap();
        entries.all(|entry| entry.unwrap().file_name().to_str().unwrap().starts_with("kept-"))
    }

    /// Reads every file and folder below `name`, except the cache files `.stamp` and `.pieces`.
    pub fn snapshot(&self, name: &str) -> Snapshot {
        let root = self.path(name);
        let paths =
            walkdir::WalkDir::new(&root).into_iter().map(|entry| entry.unwrap().into_path());
        let paths = paths.filter(|path| !path.ends_with(".stamp") && !path.ends_with(".pieces"));
        paths.map(|path| (path.strip_prefix(&root).unwrap().into(), fs::read(&path).ok())).collect()
    }
}

pub fn ids(dataset: &Dataset, split: &str) -> Vec<Vec<i32>> {
    let split = dataset.split(split).unwrap();
    (0..split.len()).map(|row| split.ids(row).unwrap().to_vec()).collect()
}

/// Returns each row as its terms, joined by `|`.
pub fn decoded_rows(dataset: &Dataset, split: &str) -> Vec<String> {
    let vocab = dataset.vocab().unwrap();
    let decode =
        |ids: Vec<i32>| ids.iter().map(|&id| vocab.term(id).unwrap()).collect::<Vec<_>>().join("|");
    ids(dataset, split).into_iter().map(decode).collect()
}

/// Creates a folder with a file at each of `paths`. Each file contains its own name.
pub fn folder_with_files(paths: &[&str]) -> Folder {
    let folder = Folder::new();
    paths.iter().for_each(|path| folder.write(path, path.rsplit('/').next().unwrap()));
    folder
}

/// Formats each split with its rows, as in `train: a b; test: c`. Words outside the vocabulary show
/// as `<unk>`.
pub fn describe_splits(dataset: &Dataset) -> String {
    let split = |split: &Split| {
        format!("{}: {}", split.name(), decoded_rows(dataset, split.name()).join(" "))
    };
    Vec::from_iter(dataset.splits().iter().map(split)).join("; ")
}

pub fn labels(dataset: &Dataset, split: &str) -> Vec<i64> {
    let split = dataset.split(split).unwrap();
    let label = |row| match split.column("label").unwrap().get(row).unwrap() {
        shardc::reader::Value::Int(label) => label,
        other => panic!("{other:?}"),
    };
    (0..split.len()).map(label).collect()
}

pub fn vocab_entries(dataset: &Dataset) -> Vec<(&str, u64)> {
    let vocab = dataset.vocab().unwrap();
    (0..vocab.len() as i32).map(|id| (vocab.term(id).unwrap(), vocab.count(id).unwrap())).collect()
}

pub fn terms(dataset: &Dataset, table: &str) -> Vec<String> {
    let table = dataset.table(table).unwrap();
    table.ids().map(|id| table.term(id).unwrap().into()).collect()
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

#[track_caller]
pub fn view(split: &Split, spec: &str) -> View {
    split.view(spec.parse::<Spec>().unwrap()).unwrap()
}

/// Returns all examples of a view, in order, in one batch.
pub fn whole_batch(view: &View, seed: u64, epoch: u64) -> Batch {
    let mut batch = Batch::new();
    view.take(&(0..view.len()).collect::<Vec<_>>(), seed, epoch, &mut batch).unwrap();
    batch
}

/// Returns each row of a batch as `head --json` would print it, using only shapes and offsets.
pub fn batch_to_json(batch: &Batch) -> Vec<Value> {
    let mut records = vec![json!({}); batch.len()];
    let is_offsets =
        |tensor: &Tensor| tensor.name().ends_with("_offset") && tensor.shape() != [batch.len()];
    for tensor in batch.tensors().iter().filter(|tensor| !is_offsets(tensor)) {
        let values: Vec<Value> = match tensor.data() {
            Data::Bool(values) => values.iter().map(|&value| u8::from(value).into()).collect(),
            Data::I8(values) => values.iter().map(|&value| value.into()).collect(),
            Data::I32(values) => values.iter().map(|&value| value.into()).collect(),
            Data::I64(values) => values.iter().map(|&value| value.into()).collect(),
            Data::F32(values) => values.iter().map(|&value| value.into()).collect(),
            Data::F64(values) => values.iter().map(|&value| value.into()).collect(),
            Data::U8(values) => values.iter().map(|&value| value.into()).collect(),
            other => panic!("{other:?}"),
        };
        assert_eq!(values.len(), tensor.shape().iter().product::<usize>());
        let offsets = batch.values::<i64>(&format!("{}_offset", tensor.name())).ok();
        let offsets = offsets.filter(|offsets| offsets.len() > batch.len());
        for (i, record) in records.iter_mut().enumerate() {
            record[tensor.name()] = match (offsets, tensor.shape()) {
                (Some(offsets), _) => json!(values[offsets[i] as usize..offsets[i + 1] as usize]),
                (None, [_]) => json!(values[i]),
                _ => json!(values[i * values.len() / batch.len()..][..values.len() / batch.len()]),
            };
        }
    }
    records
}

/// Returns the `index` column of each step's batch.
pub fn step_indices(loader: &Loader) -> Vec<Vec<i64>> {
    let mut batch = Batch::new();
    let step = |step| {
        loader.fill(step, &mut batch).unwrap();
        batch.values("index").unwrap().to_vec()
    };
    (0..loader.len()).map(step).collect()
}

/// Asserts that `result` is an error whose message contains `says`.
#[track_caller]
pub fn assert_error<T>(result: shardc::reader::Result<T>, says: &str) {
    let message = result.err().expect("an error").to_string();
    assert!(message.contains(says), "{says:?} is not in: {message}");
}

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// Builds a tar archive. Names are stored verbatim, including a leading `./`.
pub fn tar(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, bytes) in members {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(bytes.len() as u64);
        header.set_cksum();
        builder.append(&header, *bytes).unwrap();
    }
    builder.into_inner().unwrap()
}

pub fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, bytes) in members {
        writer.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        writer.write_all(bytes).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

/// Builds one uncompressed RecordIO chunk in Go's container format.
pub fn recordio_chunk<R: AsRef<[u8]>>(records: &[R]) -> Vec<u8> {
    let framed =
        |record: &R| [&(record.as_ref().len() as u32).to_le_bytes(), record.as_ref()].concat();
    let body: Vec<u8> = records.iter().flat_map(framed).collect();
    let mut crc = flate2::Crc::new();
    crc.update(&body);
    let header = [0x0102_0304, crc.sum(), 0, body.len() as u32, records.len() as u32];
    [header.map(u32::to_le_bytes).as_flattened(), &body].concat()
}

/// Returns a tokenizer.json that splits at white space and knows `words`. The first word is the
/// unknown token.
pub fn tokenizer_json(words: &[&str]) -> String {
    let vocab = BTreeMap::from_iter(words.iter().zip(0..));
    let model = json!({"type": "WordLevel", "vocab": vocab, "unk_token": words[0]});
    json!({"added_tokens": [], "pre_tokenizer": {"type": "WhitespaceSplit"}, "model": model})
        .to_string()
}

/// Generates lines of words from a long-tailed distribution. The same seed gives the same text.
pub fn corpus(seed: u64, lines: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut text = String::new();
    for _ in 0..lines {
        for _ in 0..random.usize(..20) {
            let limit = 1 << random.u32(1..18);
            text += &format!("w{} ", random.u32(..limit));
        }
        text.push('\n');
    }
    text
}

/// Builds a Parquet file with the given list columns.
pub fn parquet_of_lists(columns: &[(&str, Vec<Vec<i64>>)]) -> Vec<u8> {
    use arrow_array::types::Int64Type;
    use arrow_array::{ArrayRef, ListArray, RecordBatch};
    let arrays = columns.iter().map(|(name, lists)| {
        let lists = lists.iter().map(|list| Some(list.iter().copied().map(Some)));
        (
            name,
            std::sync::Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(lists))
                as ArrayRef,
        )
    });
    let batch = RecordBatch::try_from_iter(arrays).unwrap();
    let mut writer =
        parquet::arrow::ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

/// Keeps a command that is given a URL on this machine.
const NO_NETWORK: [(&str, &str); 2] =
    [("AWS_ENDPOINT_URL", "http://127.0.0.1:9"), ("HF_ENDPOINT", "http://127.0.0.1:9")];
