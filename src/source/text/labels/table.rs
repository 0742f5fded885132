//! Resolves the classes whose ids are known before any record is read: from `--labels`, from the
//! `--vocab` dataset, or from a Hugging Face `ClassLabel`.

use std::collections::{BTreeSet, HashSet};

use rayon::prelude::*;

use crate::input::{Fault, Input};
use crate::printing::{listed, quoted};
use crate::source::columnar::File;
use crate::vocab::TermList;
use crate::{Error, Options, Result};

#[derive(Default)]
pub(super) struct ClassTable {
    /// The classes in id order, or `None` if they are collected from the documents.
    pub list: Option<TermList>,
    pub known: Known,
    pub reads_names: bool,
}

/// The classes that a label field may hold.
#[derive(Debug, Default)]
pub(super) enum Known {
    #[default]
    Any,
    /// The classes of `--labels`. Records of other classes are skipped.
    Listed,
    /// A closed set of classes. Any other class is an error.
    Fixed(Fixed),
}

#[derive(Debug)]
pub(super) struct Fixed {
    pub classes: BTreeSet<String>,
    /// The class name for each id, if one `ClassLabel` with non-numeric names defines the classes.
    pub by_number: Vec<String>,
    /// The origin of the classes and the first few of them, for error messages.
    described: String,
}

impl Fixed {
    fn new(whose: &str, classes: &[String]) -> Self {
        let described = format!("{whose}, which has {}", listed(classes.iter().map(quoted)));
        Self { classes: classes.iter().cloned().collect(), by_number: Vec::new(), described }
    }

    pub fn fault(&self, class: &str) -> Fault {
        let cause = format!("the class {} has no id in {}", quoted(class), self.described);
        Fault::fatal(cause, "Name all classes to read with --labels")
    }
}

impl ClassTable {
    /// Builds the table. `inherited` is the `--vocab` dataset's label table, and `declared` holds
    /// the names of any `ClassLabel`.
    pub fn new(
        options: &Options,
        lent: Option<TermList>,
        (declared, is_one_list): (Vec<String>, bool),
        folders: &BTreeSet<String>,
    ) -> Result<Self> {
        let lent_classes = lent
            .iter()
            .flat_map(TermList::iter)
            .map(|(class, _)| String::from_utf8_lossy(class).into());
        let lent_classes: Vec<String> = lent_classes.collect();
        let asked = options.labels.as_ref().unwrap_or(&lent_classes);
        // `--labels 0,2` means the numbers of a `ClassLabel`.
        let reads_names = asked.is_empty() || shares_any(asked, &declared);
        let (list, known) = match (&options.labels, lent) {
            (Some(listed), Some(lent)) if shares_any(listed, &lent_classes) => {
                let has_id = HashSet::<_>::from_iter(&lent_classes);
                let new = Vec::from_iter(listed.iter().filter(|class| !has_id.contains(class)));
                let list = if new.is_empty() {
                    lent
                } else {
                    TermList::of_classes(lent_classes.iter().chain(new))
                };
                (Some(list), Known::Listed)
            }
            (Some(listed), _) => (Some(TermList::of_classes(listed)), Known::Listed),
            (None, Some(lent)) => {
                (Some(lent), Known::Fixed(Fixed::new("the --vocab dataset", &lent_classes)))
            }
            (None, None) if declared.is_empty() => (None, Known::Any),
            (None, None) => {
                let mut fixed = Fixed::new("the ClassLabel of the other files", &declared);
                if is_one_list && declared.iter().all(|name| name.parse::<usize>().is_err()) {
                    fixed.by_number = declared.clone();
                }
                (Some(TermList::of_classes(&declared)), Known::Fixed(fixed))
            }
        };
        if let Known::Fixed(fixed) = &known
            && let Some(new) = folders.difference(&fixed.classes).next()
        {
            return Err(Error::corpus(fixed.fault(new).message()));
        }
        Ok(Self { list, known, reads_names })
    }
}

fn shares_any(these: &[String], those: &[String]) -> bool {
    let those = HashSet::<_>::from_iter(those);
    these.iter().any(|class| those.contains(class))
}

/// Returns the names that `field` has as a `ClassLabel` in any of `files`, in order of first
/// appearance, and whether all those files have the same list.
pub(super) fn declared_names(files: Vec<&Input>, field: &str) -> Result<(Vec<String>, bool)> {
    let of_file = |input: &&Input| Ok(File::open(input)?.class_names(field));
    let (mut names, mut seen, mut is_one_list) = (Vec::new(), HashSet::new(), true);
    for own in files.par_iter().map(of_file).collect::<Vec<Result<_>>>() {
        let Some(own) = own? else { continue };
        is_one_list &= names.is_empty() || names == own;
        names.extend(own.into_iter().filter(|name| seen.insert(name.clone())));
    }
    Ok((names, is_one_list))
}
