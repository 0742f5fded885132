//! A lookup table from row number to row group, which reaches most rows of a split in about twenty
//! instructions.
//!
//! A random row costs two cache misses, and the processor overlaps those of several rows only if
//! few instructions lie between them. Searching for the shard and the row group in safe code costs
//! over twice as much per row as a flat `Vec` in `benches/reader.rs`.

use std::collections::BTreeMap;
use std::ptr;
use std::slice::from_raw_parts;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use super::{ListValues, Lists};
use crate::Ids;
use crate::once::get_or_init_racy;

/// The number of slots in the table. Each slot covers an equal range of rows. A slot that spans two
/// row groups serves only one of them, so there should be many more slots than groups.
const SLOTS: usize = 2048;

pub(crate) struct Shortcuts {
    /// For each slot, a row group that was read in its range: `NONE`, or one of `groups`.
    slots: Arc<[AtomicPtr<Group>; SLOTS]>,
    /// The base-2 logarithm of the number of rows per slot.
    shift: u32,
    /// The row groups, keyed by first row. Nothing is ever removed or replaced. `None` if the table
    /// is disabled. Only then are the `slots` shared, and they all stay `NONE`.
    groups: Option<Mutex<BTreeMap<usize, Arc<Group>>>>,
}

/// One row group's `lists`, with raw pointers to their offsets and values.
struct Group {
    first_row: usize,
    /// The number of rows whose end is a stored offset: all but the last.
    rows: usize,
    /// Equal to `rows` once all offsets and ids have been verified, and 0 until then.
    checked_rows: AtomicUsize,
    starts: *const u64,
    values_before: u64,
    values: *const u8,
    count: u64,
    /// The base-2 logarithm of a value's size in bytes.
    log_width: u8,
    lists: Option<Lists>,
}

// SAFETY: the pointers stand for shared slices of `lists`, which may be sent and shared.
unsafe impl Send for Group {}
// SAFETY: the pointers stand for shared slices of `lists`, which may be shared.
unsafe impl Sync for Group {}

static NONE: Group = Group {
    first_row: 0,
    rows: 0,
    checked_rows: AtomicUsize::new(0),
    starts: ptr::null(),
    values_before: 0,
    values: ptr::null(),
    count: 0,
    log_width: 0,
    lists: None,
};

fn empty_slots() -> Arc<[AtomicPtr<Group>; SLOTS]> {
    Arc::new([const { AtomicPtr::new((&raw const NONE).cast_mut()) }; SLOTS])
}

impl Shortcuts {
    /// Returns a table that has no shortcuts and takes none.
    pub(crate) fn disabled() -> Self {
        static EMPTY: OnceLock<Arc<[AtomicPtr<Group>; SLOTS]>> = OnceLock::new();
        Self { slots: get_or_init_racy(&EMPTY, empty_slots).clone(), shift: 0, groups: None }
    }

    pub(crate) fn new(rows: usize) -> Self {
        Self {
            slots: empty_slots(),
            shift: (rows / SLOTS + 1).next_power_of_two().ilog2(),
            groups: Some(Mutex::default()),
        }
    }

    /// Returns the ids of `row`. Returns `None` if the row has no shortcut, its group is not fully
    /// verified, or its offsets are out of bounds.
    #[inline(always)]
    pub(crate) fn get(&self, row: usize) -> Option<Ids<'_>> {
        let group = self.group(row);
        let row = row.wrapping_sub(group.first_row);
        if row >= group.checked_rows.load(Ordering::Relaxed) {
            return None;
        }
        // SAFETY: `starts` has `rows + 1` offsets, and `checked_rows` is at most `rows`.
        let [start, end] = unsafe { *group.starts.add(row).cast::<[u64; 2]>() };
        let start = start.wrapping_sub(group.values_before);
        let end = end.wrapping_sub(group.values_before);
        if end > group.count {
            return None;
        }
        let len = end.checked_sub(start)? as usize;
        // SAFETY: `values` is an aligned array of `count` values of this width, in a mapping that
        // the group keeps alive, and `start + len <= count`.
        Some(unsafe {
            let first = group.values.add((start as usize) << group.log_width);
            match group.log_width {
                0 => Ids::U8(from_raw_parts(first, len)),
                1 => Ids::U16(from_raw_parts(first.cast(), len)),
                _ => Ids::I32(from_raw_parts(first.cast(), len)),
            }
        })
    }

    /// Returns the lists that hold `row` and the row's index in them, if the row has a shortcut.
    #[inline(always)]
    pub(crate) fn lists(&self, row: usize) -> Option<(&Lists, usize)> {
        let group = self.group(row);
        let row = row.wrapping_sub(group.first_row);
        Some((group.lists.as_ref().filter(|_| row < group.rows)?, row))
    }

    /// Lets [`Self::get`] serve the group of `row`, if the whole group has been verified by now.
    pub(crate) fn enable_if_verified(&self, row: usize) {
        let group = self.group(row);
        if let Some(Lists { offsets, values }) = &group.lists
            && group.checked_rows.load(Ordering::Relaxed) == 0
            && offsets.starts.update_all_verified()
            && values.update_all_verified()
        {
            group.checked_rows.store(group.rows, Ordering::Relaxed);
        }
    }

    /// Records that `row` is in `lists`, which start at `first_row`, unless the row's slot is
    /// taken.
    pub(crate) fn add(&self, row: usize, first_row: usize, lists: &Lists) {
        let slot = self.slot(row);
        if !ptr::eq(slot.load(Ordering::Relaxed), &NONE) {
            return;
        }
        // Never waits: a process may fork while another thread holds the lock.
        let Some(Ok(mut groups)) = self.groups.as_ref().map(Mutex::try_lock) else { return };
        let group =
            groups.entry(first_row).or_insert_with(|| Arc::new(Group::new(first_row, lists)));
        slot.store(Arc::as_ptr(group).cast_mut(), Ordering::Release);
    }

    #[inline(always)]
    fn group(&self, row: usize) -> &Group {
        // SAFETY: a slot points to `NONE` or into `groups`, whose items live as long as `self`.
        unsafe { &*self.slot(row).load(Ordering::Acquire) }
    }

    #[inline(always)]
    fn slot(&self, row: usize) -> &AtomicPtr<Group> {
        &self.slots[(row >> self.shift) % SLOTS]
    }
}

impl Group {
    fn new(first_row: usize, lists: &Lists) -> Self {
        let (values, count, log_width) = match &lists.values {
            ListValues::U8(values) => (values.unverified().as_ptr(), values.len(), 0),
            ListValues::U16(values) => (values.unverified().as_ptr().cast(), values.len(), 1),
            ListValues::I32(values) => (values.unverified().as_ptr().cast(), values.len(), 2),
        };
        Self {
            first_row,
            rows: lists.offsets.starts.len().saturating_sub(1),
            checked_rows: AtomicUsize::new(0),
            starts: lists.offsets.starts.unverified().as_ptr(),
            values_before: lists.offsets.values.start,
            values,
            count: count as u64,
            log_width,
            lists: Some(lists.clone()),
        }
    }
}

impl std::fmt::Debug for Shortcuts {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Shortcuts").finish_non_exhaustive()
    }
}
