//! Better messages than the parser's own for two common mistakes: a missing kind, and an option
//! name from another tool.

use std::ffi::OsString;
use std::path::Path;

use crate::chat::is_chat_field;
use crate::formats::{ColumnarFile, RECORDIO_MAGIC};
use crate::input::{Input, KALDI_FILES, kaldi_path};
use crate::options::{Guess, guess, split_word};
use crate::sources::Kind;
use crate::storage::{self, FileKind};
use crate::util::shell_quoted;

/// How many bytes at the start of a file are searched for field names.
const PEEK_BYTES: usize = 4096;
/// How many entries of a folder are looked at.
const PEEK_ENTRIES: usize = 32;

/// Returns the message for `arguments`, which did not parse, if they show one of the two mistakes.
pub(super) fn explain(arguments: &[OsString]) -> Option<String> {
    let arguments = Vec::from_iter(arguments.iter().map(|argument| argument.to_string_lossy()));
    let arguments = Vec::from_iter(arguments.iter().map(|argument| &**argument));
    let [_, "compile", rest @ ..] = &arguments[..] else { return None };
    let Ok(kind) = rest.first()?.parse::<Kind>() else { return Some(missing_kind(rest)) };
    let accepts = |field| kind.spec().options.accepts_argument(field);
    let flags = rest.iter().filter_map(|word| word.strip_prefix("--")?.split('=').next());
    // `--lower` is a real option of treebanks.
    flags.filter(|&name| name != "lower" || !accepts("lower")).find_map(|name| {
        let Guess { purpose, flag, .. } = guess(name).filter(|guess| accepts(guess.field))?;
        Some(format!("error: compile {kind} has no --{name}. To {purpose}, use {flag}"))
    })
}

/// Lists the kinds, and suggests a command. `arguments` are those after `compile`.
fn missing_kind(arguments: &[&str]) -> String {
    let mut message = "error: compile needs a kind before its inputs. The kinds are:\n".to_owned();
    for kind in Kind::ALL {
        message += &format!("  {:9} {}\n", kind.name(), kind.spec().help.about);
    }
    let follows_option = |at: usize| at > 0 && arguments[at - 1].starts_with('-');
    let is_word = |&at: &usize| !arguments[at].starts_with('-') && !follows_option(at);
    let mut words = Vec::from_iter((0..arguments.len()).filter(is_word));
    // The kind may stand in the wrong place, or be misspelt, as "txt" is.
    let misplaced = words.iter().find_map(|&at| Some((at, arguments[at].parse::<Kind>().ok()?)));
    let is_misspelt = |word: &str| {
        word.bytes().all(|byte| byte.is_ascii_alphabetic()) && !storage::exists(Path::new(word))
    };
    let misspelt = (words.len() > 1 && is_misspelt(arguments[words[0]])).then(|| words.remove(0));
    let kind = match misplaced {
        Some((_, kind)) => kind,
        None if arguments.iter().any(|word| word.starts_with("--join")) => Kind::Speech,
        None if arguments.iter().any(|word| word.starts_with("--label")) => Kind::Labels,
        None => {
            words.first().and_then(|&at| guess_kind(Path::new(arguments[at]))).unwrap_or(Kind::Text)
        }
    };
    let mut arguments = arguments.to_vec();
    if let Some(at) = misplaced.map(|(at, _)| at).or(misspelt) {
        arguments.remove(at);
    }
    let is_output =
        |word: &&str| ["-o", "-qo", "--output"].iter().any(|flag| word.starts_with(flag));
    if !arguments.iter().any(is_output) {
        arguments.extend(["-o", "out"]);
    }
    let arguments = Vec::from_iter(arguments.into_iter().map(shell_quoted)).join(" ");
    message + &format!("\nTry: shardc compile {kind} {arguments}")
}

/// Guesses the kind of an input. A wrong guess only gives a poor hint.
fn guess_kind(path: &Path) -> Option<Kind> {
    if storage::is_folder(path) { kind_of_folder(path, 2) } else { kind_of_file(path) }
}

fn kind_of_file(path: &Path) -> Option<Kind> {
    let name = path.file_name()?.to_string_lossy().to_lowercase();
    let has_extension = |all: &[&str]| name.split('.').skip(1).any(|part| all.contains(&part));
    if has_extension(&["conllu", "conll", "conllx"]) {
        return Some(Kind::Conllu);
    } else if has_extension(&["bin", "idx"]) {
        return Some(Kind::Table);
    } else if name == KALDI_FILES[0] {
        return Some(Kind::Speech);
    } else if has_extension(&["scp", "ark", "toc"])
        || !kaldi_path(path).is_ok_and(|bare| bare == path)
    {
        return Some(Kind::Lattice);
    }
    // Only a regular file is opened, as a pipe would block.
    let info = storage::stat(path).ok().filter(|info| info.kind == FileKind::File)?;
    let input = Input::new(name, path.into(), &info);
    let start = input.read_head(PEEK_BYTES).ok()?;
    if start.starts_with(&RECORDIO_MAGIC) {
        return Some(Kind::Recordio);
    } else if let Ok(file) = ColumnarFile::open(&input) {
        let schema = file.schema();
        let has = |name| schema.index_of(name).is_ok();
        if schema.fields().iter().any(|field| is_chat_field(field.name())) {
            return Some(Kind::Chat);
        }
        let has_lists = schema.fields().iter().any(|field| field.data_type().is_nested());
        return Some(match (has_lists && !has("text"), has("label")) {
            (true, _) => Kind::Table,
            (false, true) => Kind::Labels,
            (false, false) => Kind::Text,
        });
    }
    let first_line = String::from_utf8_lossy(start.split(|&byte| byte == b'\n').next()?);
    let mut fields = first_line.split([',', ';', '\t', '"']).map(str::trim);
    Some(if fields.clone().any(is_chat_field) {
        Kind::Chat
    } else if fields.any(|field| field.eq_ignore_ascii_case("label")) {
        Kind::Labels
    } else {
        Kind::Text
    })
}

/// Looks at the first files in `folder`. Text files in several subfolders suggest class folders.
fn kind_of_folder(folder: &Path, depth: usize) -> Option<Kind> {
    let mut paths = Vec::from_iter(storage::list(folder).ok()?.take(PEEK_ENTRIES).flatten());
    paths.retain(|path| {
        path.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b"."))
    });
    paths.sort();
    let (folders, files): (Vec<_>, Vec<_>) =
        paths.iter().partition(|path| storage::is_folder(path));
    let of_files =
        files.iter().filter_map(|path| kind_of_file(path)).find(|&kind| kind != Kind::Text);
    let is_split =
        |path: &Path| split_word(&path.file_name().unwrap_or_default().to_string_lossy()).is_some();
    match &folders[..] {
        _ if of_files.is_some() => of_files,
        [first, _, ..] if !is_split(first) => Some(Kind::Labels),
        [first, ..] if depth > 0 => kind_of_folder(first, depth - 1),
        _ => None,
    }
}
