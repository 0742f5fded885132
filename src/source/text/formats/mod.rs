//! From each format to documents.

mod columns;
mod delimited;
mod json;
mod object;
mod plain;

use super::documents::Documents;
use super::reader::Reader;
use crate::input::{Block, Fault, Layout};
use crate::printing::{listed, quoted};
pub(super) use columns::{Columns, find_field, is_scalar};

/// Adds the records of `block`. Returns their text, if it could stay in the block.
pub(super) fn read<'b>(
    reader: &Reader,
    block: &'b mut Block,
    documents: &mut Documents,
) -> Option<&'b str> {
    let is_plain =
        block.segments.iter().all(|segment| matches!(segment.stream.layout, Layout::Plain));
    if is_plain && reader.kept.is_empty() {
        return Some(plain::read_in_place(reader, block, documents));
    }
    for segment in &block.segments {
        let (text, stream) = (&block.buffer[segment.range.clone()], &*segment.stream);
        documents.begin(segment, memchr::memchr_iter(b'\n', text).count());
        match &stream.layout {
            _ if segment.fault.is_some() => {}
            Layout::Plain | Layout::Treebank { .. } | Layout::Binary(_) => {
                plain::read(reader, stream, text, documents)
            }
            Layout::JsonLines => json::read_lines(reader, stream, text, documents),
            &Layout::JsonObjects { is_array } => {
                json::read_objects(reader, segment, is_array, text, documents)
            }
            Layout::Delimited(header) => delimited::read(reader, stream, header, text, documents),
        }
    }
    None
}

/// The fault of a record or a file that has the fields `names`, but not the one that `flag` asks for.
fn lacking<'a>((field, flag): (&str, &str), names: impl Iterator<Item = &'a str>) -> Fault {
    let names = listed(names.map(quoted));
    let names = if names.is_empty() { "none" } else { &names };
    let remedy = match flag {
        "--field" => "Name the text's with --field, read plain text with --format text",
        "--label-field" => "Name the class's with --label-field, compile text without classes",
        _ => "Check --keep",
    };
    Fault::malformed(format!("there is no field {}; it has {names}", quoted(field)), remedy)
}
