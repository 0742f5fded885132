//! A toy kind of source, for tests and as an example: each line becomes a row with its length.

use shardc_reader::format::manifest::Type;

use super::{text_input::TextInput, *};
use crate::formats::{Block, Framing};
use crate::{columns::mapped_column, input::Convention, options::KindOptions};

pub(super) const KIND: KindSpec = KindSpec {
    options: KindOptions { name: "toy", groups: &[] },
    help: KindHelp {
        about: "The length of each line",
        inputs: "Any text.",
        common_options: &[],
        option_overrides: &[],
        examples: &["shardc compile toy a.txt -o out"],
    },
    convention: Convention::Corpus,
    add_inputs: None,
    open: |_, _, _, _| Ok(Box::new(Toy(TextInput::new(Framing::LineEnd)))),
};

struct Toy(TextInput);

impl Source for Toy {
    fn describe(&self) -> Description<'_> {
        Description::default() // No vocabulary, and no columns `source` and `line`.
    }

    fn schema(&self, _: &ScanStats) -> SourceSchema {
        SourceSchema::new(vec![mapped_column("length", Type::Int64)])
    }

    fn ranges(&self, inputs: SourceInputs, index: usize) -> Result<InputRanges> {
        self.0.ranges(inputs, index)
    }

    fn read<'s>(
        &'s self,
        inputs: SourceInputs<'s>,
        parts: &[Part],
        on_read: OnRead,
        emit: Emit<'s, '_>,
    ) -> Vec<PartResult> {
        self.0.read(inputs, parts, on_read, emit, |block, _| Ok(parse(block)))
    }
}

fn parse(block: &Block) -> RowBatch {
    let mut lengths = Vec::new();
    let mut counts = Vec::new();
    for segment in &block.segments {
        let lines = block.buffer[segment.range.clone()].split_inclusive(|&byte| byte == b'\n');
        let rows = lines.clone().count();
        lengths.extend(lines.map(|line| line.len() as i64 - 1));
        counts.push(SegmentCounts { rows: rows as u32, ..SegmentCounts::new(segment, rows) });
    }
    RowBatch::new(vec![ColumnBuffer::int64(lengths)], Vec::new(), counts)
}
