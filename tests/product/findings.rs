//! What the fuzz targets have found, each in its smallest form.

use shardc::reader::view::Rows;

use crate::support::{Folder, chunk, refuses};

#[test]
fn samples_of_text_alone_are_not_taken_for_a_compressed_export() {
    let folder = Folder::with("in", chunk(&[b"\x8c\x01a\x8c\x01b\x86."]));
    let (dataset, _) = folder.build("recordio in");
    refuses(dataset.splits()[0].view(Rows::new()), "no mapped column");
}
