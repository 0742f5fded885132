//! What the name of a split, or of a file, says about its use.

/// The split that models are trained on.
pub(crate) const TRAIN: &str = "train";

/// The words that give a file or a folder its split.
const SPLIT_WORDS: [&str; 7] = [TRAIN, "test", "valid", "validation", "val", "dev", "eval"];

/// The split that `word` spells, in any case.
pub(crate) fn split_word(word: &str) -> Option<&'static str> {
    SPLIT_WORDS.into_iter().find(|split| split.eq_ignore_ascii_case(word))
}

/// The split words that stand in `name` between non-letters: `test` in `ptb.test.txt`, but not in
/// `latest.txt`.
pub(crate) fn split_words(name: &str) -> impl Iterator<Item = &'static str> {
    name.split(|c: char| !c.is_alphabetic()).filter_map(split_word)
}

/// A dataset has `train` first, then the other splits by name.
pub(crate) fn split_order(name: &str) -> (bool, &str) {
    (name != TRAIN, name)
}

/// Those of `splits` that are for training: `train`; or else names such as `training` and
/// `train_clean_100`; or else all but the likes of `test` and `dev_other`. There may be none.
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

/// `name` as a dataset stores it. Hugging Face's `datasets` loads no split with a `-` in its name, so
/// `train-clean-100` becomes `train_clean_100`.
pub(crate) fn stored_split_name(name: &str) -> String {
    name.replace('-', "_")
}
