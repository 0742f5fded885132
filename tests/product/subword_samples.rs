//! Builds small tokenizers of every kind, and compares shardc with `tokenizers` 0.23 on a text. The
//! fuzz target `subwords` uses this file too.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::{Value, json};
use shardc::program::{EncodedRows, SubwordTokenizer, Workspace};
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokenizers::{NormalizedString, Normalizer, Tokenizer};

/// Bits of text that some pattern, normalizer or added token treats in its own way.
#[rustfmt::skip]
pub const FRAGMENTS: [&str; 78] = [
    "a",
    "b",
    "s",
    "t",
    "re",
    "ll",
    "A",
    "S",
    "B",
    "é",
    "É",
    "ſ",
    "ǅ",
    "ʰ",
    "İ",
    "Σ",
    "ж",
    "中",
    "한",
    "\u{1100}",
    "\u{1161}",
    "\u{11a8}",
    "𝐀",
    "1",
    "2",
    "3456",
    "²",
    "٣",
    "\u{11de0}",
    " ",
    " ",
    " ",
    " ",
    "  ",
    "\n",
    "\n",
    "\r",
    "\t",
    "\u{b}",
    "\u{1c}",
    "\u{85}",
    "\u{a0}",
    "\u{2028}",
    "\u{3000}",
    "'",
    "'",
    "’",
    "/",
    "/",
    ".",
    "(",
    ">",
    "#",
    "，",
    "€",
    "👩",
    "🇳",
    "\u{301}",
    "\u{323}",
    "\u{93e}",
    "\u{94d}",
    "\u{1d165}",
    "\u{1d16d}",
    "\u{600}",
    "\u{200d}",
    "\0",
    "\u{fffd}",
    "ﬁ",
    "ﷺ",
    "▁",
    "▁",
    "``",
    "<s>",
    "</s>",
    "<mask>",
    "<tab>",
    "a b",
    "<unk>",
];

pub fn text(random: &mut Rng, max_fragments: usize) -> String {
    // Drawing from a few fragments makes every combination of them likely.
    let few = [(); 6].map(|()| random.choice(FRAGMENTS).unwrap());
    let fragment = |random: &mut Rng| match random.u8(..100) {
        0 => random.char(..).to_string(),
        1 => random.char(..'\u{3400}').to_string(),
        2 => random.choice(few).unwrap().repeat(random.usize(..80)),
        3..30 => random.choice(FRAGMENTS).unwrap().into(),
        _ => random.choice(few).unwrap().into(),
    };
    (0..random.usize(..=max_fragments)).map(|_| fragment(random)).collect()
}

/// A tokenizer as both libraries load it.
pub struct Pair {
    pub ours: SubwordTokenizer,
    workspace: Workspace,
    theirs: Tokenizer,
    /// The ids and spellings of the special tokens that text may not become.
    hidden: BTreeMap<u32, String>,
    unknown: Option<u32>,
}

impl Pair {
    pub fn new(json: &str, parse_specials: bool) -> Self {
        let mut theirs: Tokenizer = json.parse().unwrap();
        theirs
            .with_padding(None)
            .with_truncation(None)
            .unwrap()
            .with_post_processor(None::<ByteLevel>);
        theirs.set_encode_special_tokens(!parse_specials);
        let added = theirs.get_added_tokens_decoder().into_iter();
        let hidden = added.filter(|(_, token)| token.special && !parse_specials);
        let hidden = hidden.map(|(id, token)| (id, token.content)).collect();
        let unknown = theirs.token_to_id("<unk>").or(theirs.token_to_id("[UNK]"));
        let ours = SubwordTokenizer::new(json.into(), parse_specials).unwrap();
        Self { workspace: ours.workspace(), ours, theirs, hidden, unknown }
    }

    /// Encodes `texts` together, with the cache as earlier calls left it, and checks each one's ids
    /// and ranges.
    pub fn check(&self, texts: &[impl AsRef<str>]) {
        let mut rows = EncodedRows::default();
        self.ours.encode(texts, &self.workspace, &mut rows);
        assert_eq!((&rows.failure, rows.lengths.len()), (&None, texts.len()));
        let mut rest: &[u32] = bytemuck::cast_slice(&rows.ids);
        let mut all_dropped = 0;
        for (text, &length) in texts.iter().map(AsRef::as_ref).zip(&rows.lengths) {
            let ids = rest.split_off(..length as usize).unwrap();
            let mut tokens = (Vec::new(), Vec::new());
            let push = |id, bytes: std::ops::Range<usize>| {
                tokens.extend([(id as u32, (bytes.start, bytes.end))]);
            };
            let dropped = self.ours.encode_with_ranges(text, push).unwrap();
            all_dropped += dropped;
            assert_eq!(ids, tokens.0, "with and without ranges, for {text:?}");

            let is_forged = |id: &u32| self.hidden.contains_key(id) && Some(*id) != self.unknown;
            assert!(!ids.iter().any(is_forged), "a special token, for {text:?}");
            let expected = self.theirs.encode(text, false).unwrap();
            if expected.get_ids().iter().any(is_forged) || self.spells_unknown(text) {
                continue;
            }
            assert_eq!(ids, expected.get_ids(), "for {text:?}");
            // The library's offsets are shifted after a character that it drops.
            if dropped == 0 {
                assert_eq!(tokens.1, expected.get_offsets(), "the ranges of {text:?}");
            }
        }
        assert_eq!(rows.dropped, all_dropped);
    }

    fn spells_unknown(&self, text: &str) -> bool {
        let mut text = NormalizedString::from(text);
        self.theirs.get_normalizer().iter().for_each(|step| step.normalize(&mut text).unwrap());
        self.unknown.and_then(|id| self.hidden.get(&id)).is_some_and(|it| text.get().contains(it))
    }
}

fn byte_level(add_prefix_space: bool, use_regex: bool) -> Value {
    json!({"type": "ByteLevel", "add_prefix_space": add_prefix_space, "trim_offsets": false,
           "use_regex": use_regex})
}

fn split(regex: &str) -> Value {
    json!({"type": "Split", "pattern": {"Regex": regex}, "behavior": "Isolated", "invert": false})
}

fn metaspace(prepend_scheme: &str, split: bool) -> Value {
    json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": prepend_scheme, "split": split})
}

fn replace(kind: &str, pattern: &str, content: &str) -> Value {
    json!({"type": "Replace", "pattern": {kind: pattern}, "content": content})
}

fn step(name: &str) -> Value {
    json!({"type": name})
}

fn bert(lowercase: bool) -> Value {
    json!({"type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true,
           "strip_accents": null, "lowercase": lowercase})
}

/// Returns a few of SentencePiece's rules, in its double-array format.
fn precompiled() -> Value {
    let rules = [
        ("\n", " "),
        ("\r", " "),
        ("\t", " "),
        ("\u{1c}", ""),
        ("\u{a0}", " "),
        ("\u{200d}", " "),
        ("▁", " "),
        ("ﬁ", "fi"),
        ("²", "2"),
        ("，", ","),
        ("a\u{301}", "á"),
        ("ﷺ", "a long, long phrase"),
    ];
    // Each node has a block of 256 units for its children, and for its value in unit 0.
    let mut units = vec![0_u32; 512];
    units[0] = 256 << 10;
    let mut replacements = String::new();
    for (from, to) in rules {
        let mut node = 0;
        let block = |units: &[u32], node: usize| node ^ (units[node] >> 10) as usize;
        for byte in from.bytes() {
            node = block(&units, node) ^ usize::from(byte);
            if units[node] == 0 {
                units[node] = ((node ^ units.len()) as u32) << 10 | u32::from(byte);
                units.resize(units.len() + 256, 0);
            }
        }
        units[node] |= 1 << 8;
        let value = block(&units, node);
        units[value] = 1 << 31 | replacements.len() as u32;
        replacements.extend([to, "\0"]);
    }
    let size = (4 * units.len() as u32).to_le_bytes();
    let bytes = [&size, bytemuck::cast_slice(&units), replacements.as_bytes()].concat();
    json!(tokenizers::normalizers::Precompiled::from(&bytes).unwrap())
}

/// A kind's name, whether it is fast, and its normalizers, pre-tokenizers and model.
type Kind = (&'static str, bool, Vec<Value>, Vec<Value>, &'static str);

#[rustfmt::skip]
fn kinds() -> Vec<Kind> {
    let contraction = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
    let lead = r"[^\r\n\p{L}\p{N}]?";
    let (upper, lower) = (r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]");
    let white = r"\s*[\r\n]+|\s+(?!\S)|\s+";
    let llama = |digits| format!(r"{contraction}|{lead}\p{{L}}+|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{white}");
    let qwen_3_5 = format!(r"{contraction}|{lead}[\p{{L}}\p{{M}}]+|\p{{N}}| ?[^\s\p{{L}}\p{{M}}\p{{N}}]+[\r\n]*|{white}");
    let cased = |end: &str, digits| format!(r"{lead}{upper}*{lower}+{end}|{lead}{upper}+{lower}*{end}|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{white}");
    let bytes = |regex: &str| vec![split(regex), byte_level(false, false)];
    let mut inverted = bytes(&llama(r"\p{N}{1,3}"));
    (inverted[0]["behavior"], inverted[0]["invert"]) = ("Removed".into(), true.into());
    let digits = json!({"type": "Digits", "individual_digits": true});
    let prepend = json!({"type": "Prepend", "prepend": "▁"});
    let strip = json!({"type": "Strip", "strip_left": false, "strip_right": true});
    let spaces = || replace("String", " ", "▁");
    let at_spaces = json!({"type": "Split", "pattern": {"String": " "}, "behavior": "MergedWithPrevious", "invert": false});
    vec![
        ("GPT-2", true, vec![], vec![byte_level(false, true)], "bytes"),
        ("prefix space", true, vec![step("NFKC")], vec![byte_level(true, true)], "bytes"),
        ("SmolLM2", true, vec![], vec![digits.clone(), byte_level(false, true)], "some bytes"),
        ("Llama 3", true, vec![], bytes(&llama(r"\p{N}{1,3}")), "whole bytes"),
        ("Phi-4", true, vec![], inverted, "bytes"),
        ("Qwen", true, vec![step("NFC")], bytes(&llama(r"\p{N}")), "bytes"),
        ("Qwen 3.5", true, vec![], bytes(&qwen_3_5), "bytes"),
        ("o200k", true, vec![], bytes(&cased(&format!("{contraction}?"), r"\p{N}{1,3}")), "whole bytes"),
        ("Tekken", true, vec![], bytes(&cased("", r"\p{N}")), "bytes"),
        ("two patterns", false, vec![], vec![split(r"\p{N}{1,3}"), split(r" ?\p{L}+|\s*$"), byte_level(false, false)], "bytes"),
        ("Llama 2", true, vec![prepend, spaces()], vec![], "pieces"),
        ("Mistral", true, vec![], vec![metaspace("first", false)], "pieces"),
        ("Gemma", true, vec![spaces()], vec![at_spaces], "pieces"),
        ("split pieces", true, vec![step("Nmt"), step("NFD")], vec![metaspace("never", true)], "pieces"),
        ("BERT", true, vec![bert(true)], vec![step("BertPreTokenizer")], "WordPiece"),
        ("cased BERT", true, vec![bert(false)], vec![step("BertPreTokenizer")], "WordPiece"),
        ("T5", true, vec![precompiled()], vec![step("WhitespaceSplit"), metaspace("always", true)], "Unigram"),
        ("Flan-T5", true, vec![precompiled(), strip, replace("Regex", " {2,}", "▁")], vec![metaspace("always", true)], "Unigram"),
        ("ALBERT", true, vec![replace("String", "``", "\""), step("NFKD"), step("StripAccents"), step("Lowercase"), precompiled()], vec![metaspace("always", true)], "Unigram"),
        ("unsplit Unigram", false, vec![], vec![metaspace("always", false)], "Unigram"),
        ("words", true, vec![step("Lowercase")], vec![step("WhitespaceSplit")], "WordLevel"),
        ("affixes", true, vec![], vec![step("Whitespace")], "affixes"),
        ("punctuation", false, vec![], vec![step("Punctuation")], "WordPiece"),
        ("library's bytes", false, vec![replace("Regex", "a+", "b")], vec![digits, byte_level(true, true)], "bytes"),
    ]
}

pub fn kind_count() -> usize {
    kinds().len()
}

/// Returns the name of kind `number`, whether it is fast, and a tokenizer.json of that kind.
pub fn build(number: usize, random: &mut Rng) -> (&'static str, bool, String) {
    let (name, is_fast, normalizers, pre_tokenizers, model) = kinds().swap_remove(number);
    let added = ["<unk>", "<s>", "</s>", "<mask>", "<tab>", "a b", "\n\n"];
    let added = added.into_iter().enumerate().take(random.usize(3..=7)).map(|(i, content)| {
        json!({"id": 0, "content": content, "special": i < 4, "single_word": i > 2 && random.u8(..3) == 0,
               "lstrip": i == 3 && random.bool(), "rstrip": i == 2 && random.bool(),
               "normalized": i < 6 && random.u8(..4) == 0})
    });
    let added = Value::from_iter(added);
    let file = json!({
        "version": "1.0",
        "added_tokens": added,
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": pre_tokenizers},
        "model": build_model(model, random),
    });
    (name, is_fast, file.to_string())
}

/// Makes a model from random merges. They ignore where a pre-tokenizer would split, so that a wrong
/// split gives wrong ids.
fn build_model(kind: &str, random: &mut Rng) -> Value {
    let is_bytes = kind.ends_with("bytes");
    let spell = |text: &str| {
        let mut text = NormalizedString::from(text);
        match is_bytes {
            true => tokenizers::normalizers::ByteLevel::new().normalize(&mut text).unwrap(),
            false => text.replace(' ', "▁").unwrap(),
        }
        text.get().to_owned()
    };
    let mut alphabet = BTreeSet::from_iter(spell(&FRAGMENTS.concat()).chars());
    alphabet.extend(ByteLevel::alphabet().into_iter().filter(|_| is_bytes));
    alphabet.retain(|c| is_bytes && kind != "some bytes" || !"É€Σ\t#ĉ".contains(*c));
    let mut tokens = Vec::from_iter(alphabet.iter().map(char::to_string));
    let mut merges = Vec::new();
    let mut join = |left: &str, right: &str| {
        let joined = format!("{left}{right}");
        // As in real SentencePiece models, few tokens go on past a space.
        let spans_words = kind == "pieces" && right.starts_with('▁') && !left.ends_with(['▁', 'b']);
        let is_new = !tokens.contains(&joined);
        let has = |token: &str| tokens.iter().any(|known| known == token);
        if is_new && !spans_words && has(left) && has(right) {
            merges.push(json!([left, right]));
            tokens.push(joined.clone());
        }
        tokens.contains(&joined).then_some(joined)
    };
    // A special token is also a result of merges, and a step towards a longer token.
    for (left, right) in [("<", "s"), ("<s", ">"), ("<s>", "a")] {
        join(left, right);
    }
    for _ in 0..60 {
        let mut parts = Vec::from_iter(spell(&text(random, 20)).chars().map(String::from));
        for _ in 0..parts.len().min(30).saturating_sub(1) {
            let at = random.usize(1..parts.len());
            if let Some(joined) = join(&parts[at - 1], &parts[at]) {
                parts.splice(at - 1..=at, [joined]);
            }
        }
    }
    for special in ["<unk>", "</s>"].map(String::from) {
        tokens.extend((!tokens.contains(&special)).then_some(special));
    }
    let has_bytes = !is_bytes && random.bool();
    tokens.extend((0..=u8::MAX).filter(|_| has_bytes).map(|byte| format!("<0x{byte:02X}>")));
    let variants = |tokens: &[String], affix: &dyn Fn(&String) -> String| {
        tokens.iter().step_by(2).map(affix).chain(tokens.iter().cloned()).collect::<Vec<_>>()
    };
    // Half of the models have ids of more than 16 bits.
    let first = if random.bool() { 65_500 } else { 0 };
    let ids = |tokens: Vec<String>| BTreeMap::from_iter(tokens.into_iter().zip(first..));
    match kind {
        "Unigram" => {
            let unknown = tokens.iter().position(|token| token == "<unk>");
            // Few scores, so that paths tie.
            let vocab =
                tokens.iter().map(|token| json!([token, -0.7 * f64::from(random.u8(1..6))]));
            json!({"type": kind, "vocab": Value::from_iter(vocab), "unk_id": unknown, "byte_fallback": has_bytes})
        }
        "WordPiece" => json!({
            "type": kind, "vocab": ids(variants(&tokens, &|token| format!("##{token}"))), "unk_token": "<unk>",
            "continuing_subword_prefix": "##", "max_input_chars_per_word": 20,
        }),
        "WordLevel" => json!({"type": kind, "vocab": ids(tokens), "unk_token": "<unk>"}),
        "affixes" => json!({
            "type": "BPE", "vocab": ids(variants(&tokens, &|token| format!("{token}</w>"))), "merges": merges,
            "end_of_word_suffix": "</w>", "unk_token": "<unk>",
        }),
        _ => json!({
            "type": "BPE", "vocab": ids(tokens), "merges": merges, "ignore_merges": kind == "whole bytes",
            "unk_token": (!is_bytes).then_some("<unk>"), "fuse_unk": random.bool(), "byte_fallback": has_bytes,
        }),
    }
}
