//! Reads documents from plain text, where a record is a line, a paragraph or a file.

use super::super::value::{Value, ValueType};
use super::{Documents, Reader, folder_value};
use crate::input::{Block, Fault, Stream, sound_text};
use crate::source::records::Records;
use crate::tokenize::Positions;

/// Reads a block of only plain text without copying it. Returns the text that the row spans point
/// into.
pub(super) fn read_in_place<'b>(
    reader: &Reader,
    block: &'b mut Block,
    documents: &mut Documents,
) -> &'b str {
    let length = block.len();
    let bytes = &mut block.buffer[..length];
    let is_sound = sound_text(bytes).is_some();
    let (mut positions, mut rejected) = (Positions::default(), Vec::new());
    for segment in &block.segments {
        let (text, offset) = (&bytes[segment.range.clone()], segment.range.start as u32);
        let line_ends = positions.line_ends(text);
        documents.begin(segment, line_ends.len());
        let Documents { rows, lines, tallies, classes, .. } = documents;
        let Some(tally) = tallies.last_mut().filter(|_| segment.fault.is_none()) else { continue };
        for ([start, end], line) in Records::new(reader.unit, text, line_ends) {
            let (record, span) =
                (&text[start as usize..end as usize], [offset + start, offset + end]);
            if !is_sound && let Err((below, fault)) = Fault::check(record, segment.stream.encoding)
            {
                tally.rejected.push((line + below, fault));
                rejected.push(span);
            } else if reader.skips(record) {
                tally.skipped += 1;
            } else {
                tally.rows += 1;
                rows.push(span);
                lines.push(line);
            }
        }
        if reader.classes.is_some() {
            let class = segment.stream.origin.class.as_deref().unwrap_or("");
            (0..tally.rows).for_each(|_| classes.push(&[class]));
        }
    }
    // Blank out rejected records: the splitter needs valid text with only white space between rows.
    for [start, end] in rejected {
        bytes[start as usize..end as usize].fill(b' ');
    }
    simdutf8::basic::from_utf8(bytes).expect("every fault was overwritten")
}

pub(super) fn read(reader: &Reader, stream: &Stream, text: &[u8], documents: &mut Documents) {
    let fields = reader.fields(stream).into_iter();
    let mut values =
        Vec::from_iter(fields.map(|field| folder_value(&stream.origin, field).unwrap_or_default()));
    for ([start, end], line) in
        Records::new(reader.unit, text, Positions::default().line_ends(text))
    {
        match Fault::check(&text[start as usize..end as usize], stream.encoding) {
            Ok(record) => {
                values[0] = Value::new(ValueType::String, record);
                reader.add(documents, line, Ok(&values));
            }
            Err((below, fault)) => reader.add(documents, line + below, Err(fault)),
        }
    }
}
