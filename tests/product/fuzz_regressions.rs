//! Regression tests for bugs that the fuzz targets found, each with a minimal input.

use shardc::reader::view::Rows;

use crate::support::{Folder, assert_error, recordio_chunk};

#[test]
fn samples_of_text_alone_are_not_taken_for_a_compressed_export() {
    let folder = Folder::with("in", recordio_chunk(&[b"\x8c\x01a\x8c\x01b\x86."]));
    let (dataset, _) = folder.build("recordio in");
    assert_error(dataset.splits()[0].view(Rows::new()), "no column that a trainer can read");
}

#[test]
fn a_column_without_a_name_is_empty_in_a_record_that_ends_before_it() {
    let folder = Folder::with("in.csv", "id,\n1,a\n2,b\n3\n");
    folder.compile_text("in.csv --field 2 --header");
    assert_eq!(folder.record_counts("train"), [3, 2, 1, 0]);
}
