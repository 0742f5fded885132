//! Declares the columns of a lattice shard, and fills them from the catalog and the archives.

use shardc_reader::format::lattice::{ARCHIVE, ARCHIVE_OFFSET, CHECKSUM, CHUNK, DATA, KEY, SIZE};
use shardc_reader::format::manifest::{Column, Type};

use crate::columns::{ColumnBuffer, Values, coded_column, mapped_column};
use crate::error::Result;
use crate::input::Input;
use crate::sources::keyed::{ArchiveReader, Record, prefetch_bytes};

pub(super) fn schema(is_index_only: bool) -> Vec<Column> {
    vec![
        if is_index_only {
            mapped_column(CHECKSUM, Type::Int64)
        } else {
            mapped_column(DATA, Type::Binary)
        },
        mapped_column(KEY, Type::String),
        mapped_column("id", Type::Int64),
        mapped_column(SIZE, Type::Int64),
        mapped_column("samples", Type::Int64),
        mapped_column(CHUNK, Type::Int32),
        coded_column(ARCHIVE, Type::Int32, ARCHIVE),
        mapped_column(ARCHIVE_OFFSET, Type::Int64),
    ]
}

/// Fills `buffers` with the records of `runs`. Each run has the keys of one input and some of its
/// records. If `archives` is given, copies the records' bytes and verifies their checksums.
/// Otherwise stores only the checksums.
pub(super) fn fill(
    runs: &[(&str, &[Record])],
    archives: Option<&[Input]>,
    reader: &mut ArchiveReader,
    buffers: &mut [ColumnBuffer],
) -> Result<()> {
    let all = || runs.iter().flat_map(|(_, records)| *records);
    let longs =
        |value: fn(&Record) -> u64| ColumnBuffer::int64(all().map(|record| value(record) as i64));
    let ints =
        |value: fn(&Record) -> u32| ColumnBuffer::int32(all().map(|record| value(record) as i32));
    let others = [
        ColumnBuffer::strings(
            runs.iter().flat_map(|(keys, records)| records.iter().map(|record| record.key(keys))),
        ),
        longs(|record| record.id),
        longs(|record| record.size.into()),
        longs(|record| record.size.div_ceil(4).into()),
        ints(|record| record.chunk),
        ints(|record| record.archive),
        longs(|record| record.offset),
    ];
    buffers[1..].iter_mut().zip(others).for_each(|(buffers, new)| *buffers = new);
    let (Some(archives), ColumnBuffer { values: Values::Bytes(data), lengths, .. }) =
        (archives, &mut buffers[0])
    else {
        buffers[0] = longs(|record| record.checksum);
        return Ok(());
    };
    data.clear();
    *lengths = all().map(|record| record.size).collect();
    for (_, records) in runs {
        for (i, record) in records.iter().enumerate() {
            data.extend_from_slice(
                reader.read_unchanged(archives, record, || prefetch_bytes(&records[i..]))?,
            );
        }
    }
    Ok(())
}
