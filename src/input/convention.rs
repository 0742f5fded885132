//! The ways in which corpora are usually laid out on disk.

/// How the files of a kind of source are usually laid out. It decides which files in a folder are
/// data, whether archives are streamed or unpacked, and how formats are detected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Convention {
    /// Files of text or of records, perhaps beside a README.
    Corpus,
    /// A corpus in which a folder may name the class of its files.
    ClassFolders,
    /// CoNLL files, perhaps beside their plain text.
    Treebank,
    /// Index files, and the binary archives that they point into.
    Lattices,
    /// Index files and archives of features. A Kaldi data folder also brings its transcripts and speakers.
    Speech,
    /// Binary files that are numbered in order, such as `train-00000`.
    RecordIo,
    /// Parquet or Arrow files as an engine leaves them, or a shardc dataset.
    Tables,
}

impl Convention {
    /// Returns whether the files are Kaldi's or CNTK's, whose records have keys.
    pub fn has_keys(self) -> bool {
        matches!(self, Self::Lattices | Self::Speech)
    }

    /// Returns whether the files are read as text, from start to end.
    pub fn is_text(self) -> bool {
        matches!(self, Self::Corpus | Self::ClassFolders | Self::Treebank)
    }
}
