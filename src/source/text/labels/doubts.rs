//! Layouts and classes that can be read, but that probably mean something else.

use std::collections::HashMap;
use std::path::Path;

use unicode_normalization::UnicodeNormalization;

use crate::Options;
use crate::input::Root;
use crate::options::TRAIN;
use crate::printing::quoted;
use crate::source::splits::split_named;

/// A folder with the name of a split goes to `train`, as any input without `--split` does.
pub(super) fn about_split(root: &Root) -> Option<String> {
    let (shown, name) = (&root.shown, Path::new(&root.shown).file_name()?.to_str()?);
    (root.split == TRAIN && split_named(name)? != TRAIN).then(|| {
        format!("{shown} goes to the split train. To keep it apart, write --split {name}={shown}")
    })
}

/// Records in class folders may have a class of their own.
pub(super) fn about_fields(root: &Root, options: &Options) -> Option<String> {
    root.files.iter().all(|file| file.has_fields(options)).then(|| {
        format!(
            "the folders in {} are the classes. To take them from a field, give --label-field",
            root.shown
        )
    })
}

/// The classes below `top` may be splits under other names, or may hold the splits.
pub(super) fn about_classes(root: &Root, top: &str) -> Option<String> {
    let paths = root.files.iter().filter_map(|file| root.path_of(file).strip_prefix(top));
    let mut holders = HashMap::new();
    for (class, rest) in paths.filter_map(|path| path.split_once('/')) {
        let Some((inner, _)) = rest.split_once('/') else { continue };
        let first = *holders.entry(inner).or_insert(class);
        let sign = if first != class {
            format!("both {first} and {class} hold a folder {inner}")
        } else if split_named(inner).is_some() {
            format!("{class} holds a folder {inner}")
        } else {
            continue;
        };
        return Some(format!(
            "the folders in {} were taken for classes, though {sign}. If the classes lie deeper, give \
             their folders with --split NAME=PATH",
            root.shown
        ));
    }
    None
}

/// Classes such as `pos` and `Pos.` were likely typed for one.
pub(super) fn about_spelling(classes: &[&[u8]]) -> Option<String> {
    let mut by_letters = HashMap::new();
    classes.iter().find_map(|class| {
        let plain = String::from_iter(String::from_utf8_lossy(class).nfkc()).to_lowercase();
        let first = by_letters.insert(plain.trim_end_matches('.').to_owned(), class)?;
        Some(format!(
            "{} and {} are two classes. If they are one, spell it one way",
            quoted(first),
            quoted(class)
        ))
    })
}
