//! Collects a template's output, and which message each part of it was written for.
//!
//! Templates write a conversation in a loop over its messages. What one pass through that loop
//! writes is that message's *turn*. So one rendering finds all turns, even if the template renders
//! the start of a conversation differently once more messages follow.

use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use minijinja::value::{Object, ValueKind};
use minijinja::{Error, State, Value};

use super::instrument::RECORDER;
use super::record::{ASSISTANT, ROLE};
use crate::util::lock;

#[derive(Debug)]
pub(super) struct Recorder(Mutex<Recording>);

#[derive(Debug, Default)]
pub(super) struct Recording {
    pub output: Vec<u8>,
    /// The output of each turn, in order. A turn has several parts if another is written inside it.
    pub turns: Vec<TurnPart>,
    /// The output of each `{% generation %}` block.
    pub generations: Vec<Range<usize>>,
    /// Whether a `{% generation %}` block was inside a macro, so that its place is unknown.
    pub has_lost_generation: bool,
    /// Each text from which the template has deleted something, and what remained. A deletion may join
    /// the halves of a marker.
    pub deletions: Vec<[Value; 2]>,
    /// The text of the last generation block, until the template has written it.
    unwritten: Option<String>,
    /// For each open loop, the turn that it is writing, if its item is a message.
    loops: Vec<Option<Turn>>,
    turns_begun: usize,
    max_output: usize,
    unavailable_fuel: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Turn {
    number: usize,
    pub is_assistant: bool,
}

#[derive(Clone, Debug)]
pub(super) struct TurnPart {
    pub turn: Turn,
    pub bytes: Range<usize>,
}

impl Recorder {
    /// The template may write `max_output` bytes, and starts with `unavailable_fuel` used up.
    pub fn new(max_output: usize, unavailable_fuel: u64) -> Arc<Self> {
        Arc::new(Self(Recording { max_output, unavailable_fuel, ..Recording::default() }.into()))
    }

    /// Announces that the template is about to write `text` as a generation block.
    pub fn expect_generation(&self, text: &str) {
        let mut recording = lock(&self.0);
        recording.has_lost_generation |= recording.unwritten.is_some();
        recording.unwritten = Some(text.to_owned()).filter(|text| !text.is_empty());
    }

    /// Records that the running template has made `result` from `text`, by replacing parts with `new`.
    pub fn note_replacement(state: &State, text: &Value, new: &Value, result: &Value) {
        if let Some(recorder) =
            state.lookup(RECORDER).and_then(|value| value.downcast_object::<Self>())
            && !new.is_true()
        {
            lock(&recorder.0).deletions.push([text.clone(), result.clone()]);
        }
    }

    pub fn finish(&self) -> Recording {
        let mut recording = std::mem::take(&mut *lock(&self.0));
        recording.has_lost_generation |= recording.unwritten.is_some();
        recording
    }
}

impl Recording {
    /// Begins a turn if `item` is a message.
    fn begin_turn(&mut self, item: &Value) -> Option<Turn> {
        let role = (item.kind() == ValueKind::Map).then(|| item.get_attr(ROLE))?.ok()?;
        self.turns_begun += 1;
        Some(Turn { number: self.turns_begun, is_assistant: role.as_str()? == ASSISTANT })
    }
}

/// The calls that [`instrument`](super::instrument::instrument) inserts.
impl Object for Recorder {
    fn call_method(
        self: &Arc<Self>,
        state: &mut State,
        method: &str,
        args: &[Value],
    ) -> Result<Value, Error> {
        let mut recording = lock(&self.0);
        match (method, args, recording.loops.last()) {
            ("start", ..) => state.consume_fuel(recording.unavailable_fuel)?,
            ("enter_loop", ..) => recording.loops.push(None),
            ("leave_loop", ..) => _ = recording.loops.pop(),
            // A loop over indexes gets its message from `{% set message = messages[i] %}`.
            ("next_item", [item], Some(_)) | ("indexed", [item], Some(None)) => {
                let turn = recording.begin_turn(item);
                recording.loops.pop();
                recording.loops.push(turn);
            }
            _ => {}
        }
        Ok(Value::UNDEFINED)
    }
}

impl io::Write for &Recorder {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        let recording = &mut *lock(&self.0);
        let bytes = recording.output.len()..recording.output.len() + text.len();
        if bytes.end > recording.max_output {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        recording.output.extend_from_slice(text);
        if let Some(generation) = recording.unwritten.take() {
            recording.has_lost_generation |= generation.as_bytes() != text;
            recording.generations.push(bytes.clone());
        }
        match (recording.loops.iter().rev().find_map(|&turn| turn), recording.turns.last_mut()) {
            (Some(turn), Some(last)) if last.turn == turn => last.bytes.end = bytes.end,
            (Some(turn), _) => recording.turns.push(TurnPart { turn, bytes }),
            (None, _) => {}
        }
        Ok(text.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
