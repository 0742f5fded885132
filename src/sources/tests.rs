//! Tests of sources by themselves: one file in, the batches of its blocks out.

use super::{
    Holdout, Kind, ParseContext, ParseJob, RowBatch, ScanStats, SetupContext, SourceInputs,
};
use crate::formats::{InputReader, Part};
use crate::input::{FileTracker, InputSet};
use crate::options::{Config, InputConfig, Options, Rows};
use crate::progress::Callbacks;
use crate::testing::input;
use crate::vocab::{Imported, WordCounter};

/// Reads a file that fits in one block. Returns the names of the columns, and the batch.
fn read(kind: Kind, name: &str, text: &str, given: Options) -> (Vec<String>, RowBatch) {
    let folder = tempfile::tempdir().unwrap();
    let spec = kind.spec();
    let mut splits = vec!["train".to_owned()];
    splits.extend(given.holdout.iter().map(|(name, _)| name.clone()));
    let resolved = given.resolve(spec.options, &splits, None).unwrap();
    let config = &Config::new(
        InputConfig::new(&given, crate::Kind::Text.spec().options).unwrap(),
        &resolved,
    );
    let input_reader = &InputReader::new(config.input.clone(), spec.convention).unwrap();
    let holdouts = &Holdout::per_split(config, &splits)[0];
    let inputs = vec![input(folder.path(), name, text.as_bytes())];
    let mut input_set = InputSet { splits, inputs, ..InputSet::default() };
    let source = Callbacks::default().with_progress(|progress| {
        let setup = SetupContext {
            input_reader,
            output: folder.path(),
            scratch: folder.path(),
            progress,
            tracker: &FileTracker::new(folder.path(), crate::storage::bucket::Watch::start()),

            broadcast: None,
        };
        (spec.open)(config, Imported::default(), &mut input_set, setup)
    });
    let source = source.unwrap();

    let vocabs = source.describe().vocabs;
    let counters = Vec::from_iter(vocabs.iter().map(|_| WordCounter::new(1, 0)));
    let context = ParseContext { counters: &Vec::from_iter(&counters), counted: true, holdouts };
    let mut batches = Vec::new();
    let mut emit = |job: ParseJob| {
        batches.push((job.parse)(context).unwrap());
        Ok(())
    };
    let inputs = SourceInputs { all: &input_set.inputs, input_reader, config };
    let part = Part { input: 0, range: 0..text.len() as u64 };
    assert!(source.read(inputs, &[part], &|_| Ok(()), &mut emit)[0].is_ok());
    let columns = source.schema(&ScanStats::default()).columns;
    (columns.into_iter().map(|column| column.name).collect(), batches.remove(0))
}

/// Returns the number of ids in each row.
fn lengths(batch: &RowBatch) -> Vec<u64> {
    batch.columns[0].lengths.iter().map(|&length| length as u64).collect()
}

fn rejected_lines(batch: &RowBatch) -> Vec<u32> {
    batch.segment_counts[0].rejected.iter().map(|(line, _)| *line).collect()
}

#[test]
fn plain_text_has_a_row_for_each_line_or_paragraph() {
    let text = "a b\nc\n\nd e f";
    let (_, batch) = read(Kind::Text, "a.txt", text, Options::new());
    assert_eq!((lengths(&batch), &batch.lines[..]), (vec![2, 1, 3], &[0, 1, 3][..]));
    assert_eq!(batch.segment_counts[0].skipped, 1);
    let (_, batch) = read(Kind::Text, "a.txt", text, Options::new().rows(Rows::Paragraph));
    assert_eq!((lengths(&batch), &batch.lines[..]), (vec![3, 3], &[0, 3][..]));
}

#[test]
fn a_bad_record_is_rejected_and_its_neighbours_are_read() {
    let json = "{\"text\": \"a b\"}\n{\"text\": 7}\n{\"other\": \"c\"}\n{\"text\": \"d\"}\n";
    let (_, batch) = read(Kind::Text, "a.jsonl", json, Options::new());
    assert_eq!((lengths(&batch), rejected_lines(&batch)), (vec![2, 1], vec![1, 2]));
}

#[test]
fn labels_and_kept_fields_follow_the_ids() {
    let csv = "id,text,label\n1,\"a,\nb\",pos\n2,c,neg\n";
    let (names, batch) = read(Kind::Labels, "a.csv", csv, Options::new().keep(["key=id"]));
    assert_eq!(names, ["ids", "label", "key"]);
    assert_eq!(lengths(&batch), [2, 1]);
}

#[test]
fn a_treebank_has_a_row_for_each_sentence() {
    let word = |id: u32, head: &str| format!("{id}\tw\tw\tX\tX\t_\t{head}\tdep\t_\t_\n");
    let sentences = [word(1, "2") + &word(2, "0"), word(1, "x"), word(1, "0")];
    let (_, batch) = read(Kind::Conllu, "a.conllu", &(sentences.join("\n") + "\n"), Options::new());
    assert_eq!((lengths(&batch), rejected_lines(&batch)), (vec![2, 1], vec![3]));
}

#[test]
fn a_holdout_takes_its_fraction_and_keeps_equal_records_together() {
    let text = String::from_iter((0..1000).map(|n| format!("item {n}\n  item   {n}\n")));
    let (_, batch) = read(Kind::Text, "a.txt", &text, Options::new().holdout("test", 0.2));
    let held_out = &batch.holdout_rows[0].lines;
    assert_eq!(batch.lines.len() + held_out.len(), 2000);
    assert!((320..480).contains(&held_out.len()), "{}", held_out.len());
    assert!(held_out.chunks(2).all(|pair| pair[0] % 2 == 0 && pair[1] == pair[0] + 1));
}
