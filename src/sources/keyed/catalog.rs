//! Builds the catalog of all records: the location, size, checksum, id and chunk of each.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::archives::{ArchiveResolver, Archives};
use super::entries::{Entries, InputFormat};
use super::file_type::FileType;
use super::locate::Locator;
use super::measure::measure;
use super::numbering::{set_chunks, set_ids};
use crate::error::{Error, Result};
use crate::input::{Convention, Digest, Input, InputSet, RecordError};
use crate::options::{Config, Sizes};
use crate::progress::Stage;
use crate::sources::SetupContext;

#[derive(Serialize, Deserialize)]
pub(crate) struct Catalog {
    /// The records of each input, in input order.
    pub entries: Vec<Entries>,
    pub archives: Archives,
}

/// What happens to a record whose key an earlier record has too.
#[derive(Clone, Copy)]
pub(crate) enum Duplicates {
    /// `--on-error skip` rejects the later record.
    Rejected,
    /// The build fails, because either record may be the one that is meant.
    Fatal,
}

impl Catalog {
    /// Builds the catalog by reading every record once. A file found in a folder is removed from
    /// the inputs if an index points into it.
    pub fn new(
        config: &Config,
        input_set: &mut InputSet,
        setup: SetupContext,
        duplicates: Duplicates,
    ) -> Result<Self> {
        let (mut catalog, arks) = Self::read_indexes(config, input_set, setup)?;
        let Self { entries, archives } = &mut catalog;

        setup.progress.start(Stage::Load, archives.all.iter().map(|archive| archive.size).sum());
        let read = entries.par_iter_mut().zip(&input_set.inputs).zip(arks).map(
            |((input_entries, input), ark)| {
                let records = || match ark {
                    Some(number) => {
                        let ark = &archives.all[number as usize];
                        Entries::scan_ark(ark, number, config, setup.progress)
                            .map(|all| *input_entries = all)
                    }
                    None => measure(input_entries, &archives.all, config, setup.progress),
                };
                let (read, digest) =
                    rayon::join(records, || Digest::of(input, &|_| setup.progress.advance(0)));
                input_entries.digest = read.and(digest)?;
                input_entries.drop_rejected();
                Ok(())
            },
        );
        let read: Vec<Result<()>> = read.collect();

        set_ids(entries, &input_set.inputs, config, duplicates);
        for ((input_entries, input), read) in entries.iter_mut().zip(&input_set.inputs).zip(read) {
            input_entries.drop_rejected();
            read.and_then(|()| input_entries.check(input, config.input.skips_errors))?;
        }
        let mut rest = &mut entries[..];
        for inputs in input_set.inputs.chunk_by(|a, b| a.split == b.split) {
            let split = rest.split_off_mut(..inputs.len()).expect("each input has its entries");
            set_chunks(split, config.lattice.chunk_size);
        }
        Ok(catalog)
    }

    /// Parses the TOCs and scps, and drops the inputs that are skipped. Also returns the archive
    /// number of each input that is an ark.
    fn read_indexes(
        config: &Config,
        input_set: &mut InputSet,
        setup: SetupContext,
    ) -> Result<(Self, Vec<Option<u32>>)> {
        let locator = Locator::new(&config.input, &input_set.members, setup.tracker)?;
        let file_type = |input| FileType::detect(input, setup.input_reader, &locator);
        let has_windows = setup.input_reader.convention == Convention::Speech;
        let file_types: Vec<_> = input_set.inputs.par_iter().map(file_type).collect();
        let file_types = file_types.into_iter().collect::<Result<Vec<_>>>()?;

        // Parse the indexes first, to learn which files they point into.
        let mut archives = Archives::default();
        let mut parsed = Vec::new();
        for (index, &file_type) in input_set.inputs.iter().zip(&file_types) {
            let format = match file_type {
                FileType::Toc => InputFormat::Toc,
                FileType::Scp => InputFormat::Scp,
                FileType::Script => InputFormat::Script,
                FileType::Text if index.is_explicit => InputFormat::Scp,
                _ => {
                    parsed.push(None);
                    continue;
                }
            };
            parsed.push(Some(index.read_text(config.input.encoding).and_then(|text| {
                let locator = &locator;
                let archives = &mut archives;
                let known = Default::default();
                Entries::parse_index(
                    format,
                    &text,
                    ArchiveResolver { index, config, locator, archives, known },
                    has_windows,
                )
            })));
        }
        let is_archive: Vec<_> = input_set
            .inputs
            .iter()
            .map(|input| !input.is_explicit && archives.contains(input))
            .collect();

        let mut entries = Vec::new();
        let mut arks = Vec::new();
        let inputs = std::mem::take(&mut input_set.inputs).into_iter().zip(file_types).zip(parsed);
        for (((input, file_type), parsed), is_archive) in inputs.zip(is_archive) {
            if let Some(why) = skip_reason(&input, file_type, is_archive) {
                input_set.skipped_files.add(&input.origin, why);
                continue;
            }
            if file_type == FileType::EmptyArk {
                input_set.notes.push(format!("{} is empty", input.origin));
            }
            let is_kaldi =
                matches!(file_type, FileType::Scp | FileType::Ark | FileType::ResavedArk);
            if is_kaldi && config.lattice.sizes == Sizes::Gap {
                let message = "this is a Kaldi file, and --sizes gap applies only to CNTK's TOCs. \
                     Remove --sizes";
                return Err(Error::input(&input.origin, message));
            }
            arks.push(match file_type {
                FileType::Ark => Some(archives.register(&input)),
                FileType::ResavedArk => {
                    let clean = input.with_bytes(
                        input.read_text(config.input.encoding)?.as_bytes(),
                        setup.scratch,
                    )?;
                    Some(archives.register(&clean))
                }
                _ => None,
            });
            let errors = Vec::from_iter(content_error(file_type).map(|error| (1, error)));
            entries.push(parsed.unwrap_or_else(|| Ok(Entries { errors, ..Entries::default() }))?);
            input_set.inputs.push(input);
        }
        if input_set.inputs.is_empty() {
            let notes = Vec::from_iter(input_set.skipped_files.notes()).join("; ");
            return Err(Error::corpus(format!(
                "there is no TOC, scp or ark: {notes}. Check the path. A Kaldi data folder needs a \
                 feats.scp, because shardc computes no features from audio"
            )));
        }
        Ok((Self { entries, archives }, arks))
    }
}

/// Returns the reason why a file is not read as an input of its own, if there is one.
fn skip_reason(input: &Input, file_type: FileType, is_archive: bool) -> Option<&'static str> {
    match file_type {
        _ if input.is_explicit => None,
        _ if is_archive => Some("read only through the index that names it"),
        FileType::CntkArchive => Some("an archive that no TOC names"),
        FileType::Text => Some("not a TOC, scp or ark"),
        FileType::List => {
            Some("a list of files; to read it, pass it as an input, outside any archive")
        }
        _ => None,
    }
}

fn content_error(file_type: FileType) -> Option<RecordError> {
    Some(match file_type {
        FileType::Empty => {
            RecordError::malformed("the file is empty: it has no entries", "Check the path")
        }
        FileType::CntkArchive => RecordError::fatal(
            "the file is a CNTK archive, which has no keys",
            "Pass its TOC instead",
        ),
        FileType::Mlf => RecordError::fatal(
            "the file is an MLF, which has labels and no features",
            "Pass the features as the input, and this file with --join NAME=PATH",
        ),
        FileType::Unknown => RecordError::malformed(
            "the file is not a TOC, list, scp or ark, judging by its bytes at offset 0",
            "If it is UTF-16, set that with --encoding. If it is an HTK file, pass a script that \
             lists it. Otherwise choose other files with --include",
        ),
        _ => return None,
    })
}
