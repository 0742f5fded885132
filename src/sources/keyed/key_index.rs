//! Builds the table `keys`, by which a reader finds the row of a key.

use shardc_reader::format::lattice::{self, KEYS, Probe, SLOT};
use shardc_reader::format::manifest::Type;

use crate::columns::{ColumnBuffer, GROUP_VALUES, mapped_column};
use crate::sources::ExtraTable;

/// Returns the table for `splits`, each of which yields the hashed keys of its rows.
pub(crate) fn key_table<'s>(
    splits: impl Iterator<Item = impl Iterator<Item = Probe> + Clone + 's> + 's,
) -> ExtraTable<'s> {
    let groups = splits.map(hash_table).flat_map(|slots| {
        (0..slots.len()).step_by(GROUP_VALUES).map(move |first| {
            let group = &slots[first..slots.len().min(first + GROUP_VALUES)];
            (group.len(), vec![ColumnBuffer::int64(group.iter().copied())])
        })
    });
    ExtraTable {
        name: KEYS,
        columns: vec![mapped_column(SLOT, Type::Int64)],
        groups: Box::new(groups),
    }
}

/// Builds the open-addressing hash table of one split's keys.
fn hash_table(keys: impl Iterator<Item = Probe> + Clone) -> Vec<i64> {
    let mut slots = vec![0; lattice::slots(keys.clone().count())];
    for (row, probe) in keys.enumerate() {
        let empty = probe.slot_indexes(slots.len()).find(|&at| slots[at] == 0);
        slots[empty.expect("there are more slots than keys")] = probe.slot(row);
    }
    slots
}
