//! Recognises, orders and normalises split names such as `train` and `test`.

/// The split that models are trained on.
pub(crate) const TRAIN: &str = "train";

/// The words in a file or folder name that assign it to a split.
const SPLIT_WORDS: [&str; 7] = [TRAIN, "test", "valid", "validation", "val", "dev", "eval"];

/// Returns the split word that equals `word`, ignoring case.
pub(crate) fn split_word(word: &str) -> Option<&'static str> {
    SPLIT_WORDS.into_iter().find(|split| split.eq_ignore_ascii_case(word))
}

/// Returns the split words that stand in `name` between non-letters: `test` in `ptb.test.txt`, but
/// not in `latest.txt`.
pub(crate) fn split_words(name: &str) -> impl Iterator<Item = &'static str> {
    name.split(|c: char| !c.is_alphabetic()).filter_map(split_word)
}

/// Returns the sort key of a split: `train` comes first, then the others by name.
pub(crate) fn split_order(name: &str) -> (bool, &str) {
    (name != TRAIN, name)
}

/// Returns the training splits among `splits`, which may be none: `train`; or else names such as
/// `training` and `train_clean_100`; or else all but evaluation splits such as `test` and
/// `dev_other`.
pub(crate) fn training_splits(splits: &[String]) -> Vec<String> {
    fn is_for_evaluation(name: &str) -> bool {
        let mut words = name.split(|c: char| !c.is_alphabetic());
        let others = ["testing", "evaluation", "development", "holdout", "heldout"];
        split_words(name).any(|word| word != TRAIN)
            || words.any(|word| others.iter().any(|other| other.eq_ignore_ascii_case(word)))
    }
    let rules: [fn(&str) -> bool; 3] = [
        |name| name == TRAIN,
        |name| name.to_ascii_lowercase().contains(TRAIN) && !is_for_evaluation(name),
        |name| !is_for_evaluation(name),
    ];
    let chosen = |rule: fn(&str) -> bool| splits.iter().filter(move |name| rule(name)).cloned();
    rules
        .map(|rule| Vec::from_iter(chosen(rule)))
        .into_iter()
        .find(|all| !all.is_empty())
        .unwrap_or_default()
}

/// Returns `name` as a dataset stores it. Hugging Face's `datasets` loads no split with a `-` in
/// its name, so `train-clean-100` becomes `train_clean_100`.
pub(crate) fn stored_split_name(name: &str) -> String {
    name.replace('-', "_")
}
