//! The column `chars` of the view `padded`: the characters of each word, as ids of a table.

use std::collections::HashMap;

use crate::Batch;
use crate::Error;
use crate::Result;
use crate::Role;
use crate::Split;
use crate::Value;
use crate::batch::{Form, Placement};
use crate::format::manifest::{Column, WORD, WORD_SEPARATOR};
use crate::split::LocatedRow;

const CHARS: &str = "chars";

pub(super) fn no_spelling() -> Error {
    Error::request(
        "chars needs the words as they were written. Only `compile conllu`, and `compile labels` on \
         lists of words and tags, store those. If this is such a dataset, compile it again",
    )
}

#[derive(Debug)]
pub(super) struct Chars {
    /// The number of characters that each word is cut or padded to.
    width: usize,
    /// The index of the column of spellings, and of the column `word` if there is one.
    spelling: usize,
    word: Option<usize>,
    table: String,
    ascii_ids: [i32; 128],
    other_ids: HashMap<char, i32>,
    unknown: i32,
    pub pad: i32,
}

impl Chars {
    pub fn new(split: &Split, width: usize) -> Result<Self> {
        let columns = &split.schema().columns;
        if split.schema().value_columns().any(|(_, column)| column.name == CHARS) {
            return Err(Error::request(
                "the dataset already has a column called chars. Compile again with another name \
                 for that column",
            ));
        }
        let spelling = columns.iter().position(Column::is_spelling).ok_or_else(no_spelling)?;
        let table_name = columns[spelling].table.clone().unwrap_or_default();
        let table = split.schema().tables.get(&table_name)?;
        let [unknown, pad] = [Role::Unk, Role::Pad].map(|role| table.special(role).unwrap_or(0));
        let mut other_ids = HashMap::new();
        for id in table.ids() {
            other_ids.extend(table.term(id)?.parse::<char>().ok().map(|c| (c, id)));
        }
        Ok(Self {
            width,
            spelling,
            word: columns.iter().position(|column| column.name == WORD && column.is_mapped_list()),
            table: table_name,
            ascii_ids: std::array::from_fn(|c| {
                other_ids.remove(&(c as u8).into()).unwrap_or(unknown)
            }),
            other_ids,
            unknown,
            pad,
        })
    }

    #[inline]
    fn id(&self, c: char) -> i32 {
        let id = self.ascii_ids.get(c as usize).or_else(|| self.other_ids.get(&c));
        id.copied().unwrap_or(self.unknown)
    }

    /// Adds the column, for the `placements` of `ids` in a column of `steps` steps a row.
    pub fn push(
        &self,
        rows: &[LocatedRow],
        placements: &[Placement],
        steps: usize,
        form: Form,
        batch: &mut Batch,
    ) -> Result<()> {
        let mut ids = batch.filled(rows.len(), steps.saturating_mul(self.width), self.pad)?;
        let (mut words, mut numbers) = (Vec::new(), Vec::new());
        for (row, placement) in rows.iter().zip(placements) {
            // A part of a `concat` may lack the column.
            let Value::Text(text) = row.value(self.spelling)? else { return Err(no_spelling()) };
            words.clear();
            words.extend(text.split(WORD_SEPARATOR));
            numbers.clear();
            for part in placement.parts() {
                match self.word.map(|word| row.part(word, part.clone())).transpose()? {
                    Some(Value::Ids(of_pieces)) => {
                        numbers.extend(of_pieces.iter().map(|n| n as usize))
                    }
                    _ => numbers.extend(part),
                }
            }
            let slots = ids[placement.slot * self.width..].chunks_exact_mut(self.width);
            for (slots, &number) in slots.zip(&numbers) {
                let word = words.get(number).ok_or_else(|| row.damage_error())?;
                slots.iter_mut().zip(word.chars()).for_each(|(slot, c)| *slot = self.id(c));
            }
        }
        batch.push(CHARS, form, ids);
        batch.set_last_step_width(Some(self.width));
        batch.set_last_table(Some(&self.table));
        Ok(())
    }
}
