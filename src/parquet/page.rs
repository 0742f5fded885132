//! Writes the headers of data and dictionary pages: `PageHeader` of `parquet.thrift`, in Thrift's
//! compact protocol.
//!
//! The `parquet` crate writes a header only together with a body in one buffer, which would cost a
//! copy of every id.

use parquet::basic::{Encoding, PageType};

use super::hybrid::varint;

const I32: u8 = 5;
const STRUCT: u8 = 12;
const STOP: u8 = 0;

pub(super) fn data_header(out: &mut Vec<u8>, bytes: usize, entries: usize, encoding: Encoding) {
    let levels = Encoding::RLE as usize;
    header(out, PageType::DATA_PAGE, bytes, 5, &[entries, encoding as usize, levels, levels]);
}

pub(super) fn dictionary_header(out: &mut Vec<u8>, bytes: usize, entries: usize) {
    header(out, PageType::DICTIONARY_PAGE, bytes, 7, &[entries, Encoding::PLAIN as usize]);
}

/// Writes a `PageHeader`. Fields 1 to 3 are the page type and the two sizes; `field` is the id of
/// that type's struct, which holds `inner`.
fn header(out: &mut Vec<u8>, ty: PageType, bytes: usize, field: u8, inner: &[usize]) {
    integers(out, &[ty as usize, bytes, bytes]);
    out.push((field - 3) << 4 | STRUCT);
    integers(out, inner);
    out.extend([STOP, STOP]);
}

/// Writes consecutive i32 fields. Each is a field id delta of 1, its type, and its value in zigzag
/// form.
fn integers(out: &mut Vec<u8>, values: &[usize]) {
    for value in values {
        out.push(1 << 4 | I32);
        varint(out, value << 1);
    }
}

#[cfg(test)]
mod tests {
    use parquet::column::page::{CompressedPage, Page, PageWriter};
    use parquet::file::writer::{SerializedPageWriter, TrackedWrite};

    use super::*;

    #[test]
    fn a_data_header_is_the_one_that_the_parquet_crate_writes() {
        for (bytes, entries, encoding) in
            [(0, 1, Encoding::PLAIN), (70_000, 1 << 30, Encoding::RLE_DICTIONARY)]
        {
            let page = Page::DataPage {
                buf: vec![0; bytes].into(),
                num_values: entries as u32,
                encoding,
                def_level_encoding: Encoding::RLE,
                rep_level_encoding: Encoding::RLE,
                statistics: None,
            };
            let mut sink = TrackedWrite::new(Vec::new());
            SerializedPageWriter::new(&mut sink)
                .write_page(CompressedPage::new(page, bytes))
                .unwrap();
            let mut ours = Vec::new();
            data_header(&mut ours, bytes, entries, encoding);
            ours.resize(ours.len() + bytes, 0);
            assert_eq!(ours, sink.into_inner().unwrap());
        }
    }
}
