//! Reads documents from plain text, where a record is a line, a paragraph or a file.

use super::partition_value;
use crate::formats::{Block, Stream};
use crate::input::{RecordError, valid_text};
use crate::sources::records::Records;
use crate::sources::text::documents::Documents;
use crate::sources::text::rules::RecordRules;
use crate::sources::text::value::{Value, ValueType};
use crate::tokenize::Positions;

/// Reads a block of only plain text without copying it. Returns the text that the row spans point
/// into.
pub(super) fn read_in_place<'b>(
    rules: &RecordRules,
    block: &'b mut Block,
    documents: &mut Documents,
) -> &'b str {
    let length = block.len();
    let bytes = &mut block.buffer[..length];
    let is_valid = valid_text(bytes).is_some();
    let mut positions = Positions::default();
    let mut rejected = Vec::new();
    for segment in &block.segments {
        let text = &bytes[segment.range.clone()];
        let offset = segment.range.start as u32;
        let line_ends = positions.line_ends(text);
        documents.begin_segment(segment, line_ends.len());
        let Documents { rows, lines, segment_counts, classes, .. } = documents;
        let Some(segment_count) = segment_counts.last_mut().filter(|_| segment.error.is_none())
        else {
            continue;
        };
        for ([start, end], line) in Records::new(rules.unit, text, line_ends) {
            let record = &text[start as usize..end as usize];
            let span = [offset + start, offset + end];
            if !is_valid
                && let Err((line_offset, error)) =
                    RecordError::validate_text(record, segment.stream.encoding)
            {
                segment_count.rejected.push((line + line_offset, error));
                rejected.push(span);
            } else if rules.skips(record) {
                segment_count.skipped += 1;
            } else {
                segment_count.rows += 1;
                rows.push(span);
                lines.push(line);
            }
        }
        if rules.labeler.is_some() {
            let class = segment.stream.origin.class.as_deref().unwrap_or("");
            (0..segment_count.rows).for_each(|_| classes.push(&[class]));
        }
    }
    // Blank out rejected records: the splitter needs valid text with only white space between rows.
    for [start, end] in rejected {
        bytes[start as usize..end as usize].fill(b' ');
    }
    simdutf8::basic::from_utf8(bytes).expect("every fault was overwritten")
}

pub(super) fn read(rules: &RecordRules, stream: &Stream, text: &[u8], documents: &mut Documents) {
    let fields = rules.fields(stream).into_iter();
    let mut values = Vec::from_iter(
        fields.map(|field| partition_value(&stream.origin, field).unwrap_or_default()),
    );
    for ([start, end], line) in Records::new(rules.unit, text, Positions::default().line_ends(text))
    {
        match RecordError::validate_text(&text[start as usize..end as usize], stream.encoding) {
            Ok(record) => {
                values[0] = Value::new(ValueType::String, record);
                rules.add(documents, line, Ok(&values));
            }
            Err((line_offset, error)) => rules.add(documents, line + line_offset, Err(error)),
        }
    }
}
