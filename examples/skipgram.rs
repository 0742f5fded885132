//! Trains word vectors by skip-gram with negative sampling, and prints nearest neighbours.
//!
//! ```text
//! cargo run --release --example skipgram -- CORPUS [WORD...]
//! ```
//!
//! `CORPUS` is anything that `shardc compile text` reads, or a compiled dataset. A corpus of a
//! million words takes some seconds. Training itself needs only the crate `shardc-reader`.
#![allow(clippy::print_stdout, clippy::print_stderr)]

use std::error::Error;
use std::path::Path;
use std::process::ExitCode;

use shardc::reader::view::Skipgram;
use shardc::reader::{Batch, Dataset, Loader, Result};
use shardc::{Build, Kind, Normalizer, Oov, Options};

const DIMENSIONS: usize = 48;
const NEGATIVES: usize = 5;
const EPOCHS: u64 = 5;
const LEARNING_RATE: f32 = 0.05;

type Vector = [f32; DIMENSIONS];

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let result = match arguments.split_first() {
        Some((corpus, words)) => run(corpus.as_ref(), words),
        None => Err("usage: skipgram CORPUS [WORD...]".into()),
    };
    result.map_or_else(
        |error| {
            eprintln!("{}", error.to_string().escape_debug());
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn run(corpus: &Path, words: &[String]) -> Result<(), Box<dyn Error>> {
    let scratch = tempfile::tempdir()?;
    let data = if corpus.join("manifest.json").exists() {
        Dataset::open(corpus)?
    } else {
        compile(corpus, scratch.path())?
    };
    let vocab = data.vocab()?;
    let vectors = train(&data)?;
    let mut ids = Vec::new();
    for word in words {
        match vocab.id(word)? {
            Some(id) => ids.push(id),
            None => println!("{word:?} is not in the vocabulary"),
        }
    }
    if words.is_empty() {
        // Pick ten words spread over the thousand most frequent.
        let counted = vocab.ids().filter(|&id| vocab.count(id).is_ok_and(|count| count > 0));
        ids.extend(counted.step_by(vocab.len().min(1000).div_ceil(10)).take(10));
    }
    for id in ids {
        let terms = nearest(&vectors, id).into_iter().map(|other| vocab.term(other));
        println!("{:?}: {:?}", vocab.term(id)?, terms.collect::<Result<Vec<_>>>()?);
    }
    Ok(())
}

fn compile(corpus: &Path, scratch: &Path) -> shardc::Result<Dataset> {
    let options = Options::new().normalize([Normalizer::Lower]).min_count(3).oov(Oov::Drop);
    Ok(Build::new(Kind::Text, scratch.join("out")).input(corpus).options(options).run()?.dataset)
}

/// Returns a unit vector for each id that was counted, and zeros for the others.
fn train(data: &Dataset) -> Result<Vec<Vector>> {
    let view = data.split("train")?.view(Skipgram::new().negatives(NEGATIVES).subsample(1e-3))?;
    let vocab = data.vocab()?;
    let mut random = fastrand::Rng::with_seed(0);
    let mut small = |_| (random.f32() - 0.5) / DIMENSIONS as f32;
    let mut inputs: Vec<Vector> = vocab.ids().map(|_| std::array::from_fn(&mut small)).collect();
    let mut outputs = vec![[0.0; DIMENSIONS]; vocab.len()];

    let mut batch = Batch::new();
    for epoch in 0..EPOCHS {
        let loader = Loader::builder(view.clone(), 1024).epoch(epoch).build()?;
        let mut loss = 0.0;
        let mut pairs = 0;
        for step in 0..loader.len() {
            loader.fill(step, &mut batch)?;
            let progress = (epoch as f32 + step as f32 / loader.len() as f32) / EPOCHS as f32;
            let targets = batch.values::<i32>("target")?;
            let contexts = batch.values("context")?;
            let negatives = batch.values::<i32>("negatives")?.chunks(NEGATIVES);
            for ((&target, context), negatives) in targets.iter().zip(contexts).zip(negatives) {
                let labelled = negatives.iter().map(|word| (word, false)).chain([(context, true)]);
                let rate = LEARNING_RATE * (1.0 - progress);
                loss += gradient_step(&mut inputs[target as usize], &mut outputs, labelled, rate);
            }
            pairs += batch.len();
        }
        eprintln!("epoch {epoch}: {pairs} pairs, loss {:.3}", loss / pairs.max(1) as f64);
    }
    for (id, vector) in vocab.ids().zip(&mut inputs) {
        let scale = if vocab.count(id)? > 0 { dot(vector, vector).sqrt().recip() } else { 0.0 };
        *vector = vector.map(|value| value * scale);
    }
    Ok(inputs)
}

/// Takes one step of logistic regression on whether each word is a true context. Returns the loss.
fn gradient_step<'a>(
    input: &mut Vector,
    outputs: &mut [Vector],
    labelled: impl Iterator<Item = (&'a i32, bool)>,
    rate: f32,
) -> f64 {
    let before = *input;
    let mut likelihood = 1.0;
    for (&word, is_context) in labelled {
        let output = &mut outputs[word as usize];
        let error = f32::from(is_context) - 1.0 / (1.0 + (-dot(&before, output)).exp());
        likelihood *= f64::from(1.0 - error.abs()).max(1e-7);
        for i in 0..DIMENSIONS {
            input[i] += rate * error * output[i];
            output[i] += rate * error * before[i];
        }
    }
    -likelihood.ln()
}

fn dot(a: &Vector, b: &Vector) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Returns the five other ids with the highest cosine similarity to `id`.
fn nearest(vectors: &[Vector], id: i32) -> Vec<i32> {
    let others =
        (0..).zip(vectors).filter(|&(other, vector)| other != id && dot(vector, vector) > 0.0);
    let mut ranked: Vec<_> =
        others.map(|(other, v)| (dot(v, &vectors[id as usize]), other)).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    ranked.iter().take(5).map(|&(_, other)| other).collect()
}

#[test]
fn words_that_share_their_rows_become_neighbours() {
    let folder = tempfile::tempdir().unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let mut row = |topic| (0..8).map(|_| format!("{topic}{} ", random.u8(..8))).collect::<String>();
    let rows: Vec<_> = ["a", "b", "c"].repeat(300).into_iter().map(&mut row).collect();
    std::fs::write(folder.path().join("corpus"), rows.join("\n")).unwrap();
    let data = compile(&folder.path().join("corpus"), folder.path()).unwrap();
    let vocab = data.vocab().unwrap();
    let vectors = train(&data).unwrap();
    let topic = |id| &vocab.term(id).unwrap()[..1];
    for id in 0..24 {
        assert_eq!(
            nearest(&vectors, id).into_iter().map(topic).collect::<Vec<_>>(),
            [topic(id); 5]
        );
    }
}
