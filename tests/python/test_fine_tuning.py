"""Tests pairs, targets and `view.hf()` against the tokenizers and the models of `transformers`."""

import pickle
import random

import numpy as np
import pytest
import torch
import transformers as tf
from conftest import lists
from test_chat import SMOLLM, chat, write
from test_tokenizers import fetch, save_as_version_2
from tokenizers import Tokenizer

import shardc

BERT, T5 = "google-bert/bert-base-uncased", "google-t5/t5-small"
TINY = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
SMALL = TINY | {"intermediate_size": 16, "num_key_value_heads": 2, "vocab_size": 49152}
CAUSAL = [
    tf.LlamaConfig(**SMALL),
    tf.Qwen3Config(**SMALL, head_dim=8),
    tf.GPT2Config(**TINY, vocab_size=49152, bos_token_id=1, eos_token_id=2),
]


def model_folder(model):
    fetch(model, "tokenizer_config.json")
    return fetch(model).parent


def sentences(count, seed):
    rng, words = random.Random(seed), ["the", "ferry", "leaves", "unless", "fog", "delays", "it"]
    return [" ".join(rng.choices(words, k=rng.randint(1, 14))) for _ in range(count)]


def compile_pairs(folder, kind, tokenizer, count=24, **options):
    texts = zip(sentences(count, 0), sentences(count, 1), strict=True)
    records = [{"a": a, "b": b, "label": len(a) % 3, "score": len(b) / 8} for a, b in texts]
    data = shardc.compile(
        kind, write(folder, records), folder / "out", tokenizer=tokenizer, **options
    )
    return data["train"], [r["a"] for r in records], [r["b"] for r in records]


@pytest.fixture(scope="module")
def chats(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chats")
    texts = zip(sentences(12, 0), sentences(12, 1), strict=True)
    records = [{"messages": chat("s:Hi", f"u:{a}", f"a:{b}")} for a, b in texts]
    tokenizer = model_folder(SMOLLM)
    return shardc.compile("chat", write(folder, records), folder / "out", tokenizer=tokenizer)[
        "train"
    ]


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("model", [BERT, "FacebookAI/roberta-base", T5, "openai-community/gpt2"])
def test_pairs_are_cut_as_the_library_cuts_them(model, side, tmp_path):
    library = Tokenizer.from_file(str(fetch(model)))
    split, firsts, seconds = compile_pairs(tmp_path, "text", fetch(model), 300, field=["a", "b"])
    for max_len in [6, 7, 12, 13, 100]:
        view = split.padded(max_len, side=side, pad={"ids": 0})
        library.enable_truncation(max_len)
        library.enable_padding(direction=side)
        wanted, batch = (
            library.encode_batch(list(zip(firsts, seconds, strict=True))),
            lists(view[:]),
        )
        assert batch["ids"] == [encoding.ids for encoding in wanted]
        assert batch["type_ids"] == [encoding.type_ids for encoding in wanted]
        assert batch["mask"] == [encoding.attention_mask for encoding in wanted]
        assert view.cut == sum(bool(encoding.overflowing) for encoding in wanted)


def test_a_tokenizer_in_the_later_format_gives_the_same_pairs(tmp_path):
    files = [fetch(BERT), save_as_version_2(fetch(BERT), tmp_path / "later.json")]
    old, new = (
        lists(compile_pairs(tmp_path, "text", f, field="a,b")[0].padded(9)[:]) for f in files
    )
    assert old == new


def test_sources_and_targets_equal_those_of_transformers(tmp_path):
    library = tf.AutoTokenizer.from_pretrained(T5)
    split, sources, targets = compile_pairs(
        tmp_path, "text", model_folder(T5), field="a", target_field="b"
    )
    wanted = library(sources, text_target=targets, max_length=9, truncation=True)
    rows = [{name: column[row] for name, column in wanted.items()} for row in range(len(split))]
    hf = split.padded(9).hf()
    assert lists(hf[:]) == lists(tf.DataCollatorForSeq2Seq(library, return_tensors="np")(rows))
    assert lists(hf.collate(list(hf))) == lists(hf[:])


def token_losses(model, arguments):
    """Returns the sum of the losses of a batch's tokens."""
    count = (arguments["labels"][:, 1:] != -100).sum()
    return (model(**arguments).loss * count).item()


@pytest.mark.parametrize("config", CAUSAL, ids=lambda config: config.model_type)
@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_a_batch_has_the_loss_of_its_rows_run_one_by_one(config, attention, chats):
    torch.manual_seed(0)
    model = tf.AutoModelForCausalLM.from_config(config, attn_implementation=attention).eval()
    # Larger weights make a row's loss depend more on what it can see.
    for weights in model.parameters():
        torch.nn.init.normal_(weights, std=0.5)
    alone = 0
    for row in chats:
        ids = torch.tensor(row["ids"].astype(np.int64))[None]
        labels = torch.where(torch.tensor(row["loss"]) == 1, ids, -100)
        alone += token_losses(model, {"input_ids": ids, "labels": labels})
    for view in [chats.padded(), chats.padded(side="left"), chats.packed(128)]:
        hf = view.hf()
        for batch in [hf[:], list(hf)]:
            assert token_losses(model, hf.collate(batch)) == pytest.approx(alone, rel=2e-6)
    # The test can tell: with a mask, the rows of a window see each other.
    leaky = hf.collate(hf[:]) | {"attention_mask": torch.tensor(view[:]["mask"])}
    assert token_losses(model, leaky) != pytest.approx(alone, rel=1e-4)


def train(model, view, folder):
    hf = view.hf()
    settings = {"max_steps": 2, "per_device_train_batch_size": 3, "save_strategy": "no"}
    arguments = tf.TrainingArguments(folder / "run", use_cpu=True, disable_tqdm=True, **settings)
    trainer = tf.Trainer(model, arguments, train_dataset=hf, data_collator=hf.collate)
    losses = [trainer.train().training_loss, trainer.evaluate(hf)["eval_loss"]]
    copy = pickle.loads(pickle.dumps(hf.loader(max_tokens=300)))
    losses += [model(**hf.collate(batch)).loss.item() for batch in copy]
    assert len(losses) > 2 and all(0 < loss < np.inf for loss in losses)


def test_causal_models_train_with_no_glue(chats, tmp_path):
    assert list(chats.padded().hf()[0]) == ["input_ids", "attention_mask", "labels"]
    assert list(chats.packed(64).hf()[0]) == ["input_ids", "position_ids", "labels"]
    for view in [chats.padded(64), chats.packed(64), shardc.mix([(chats.packed(64), 1)], 9)]:
        train(tf.LlamaForCausalLM(CAUSAL[0]), view, tmp_path)
    with pytest.warns(UserWarning, match="cuts 12 of the chats"):
        chats.padded(9).hf()
    bloom = tf.BloomForCausalLM(tf.BloomConfig(**TINY, vocab_size=49152))
    with pytest.raises(ValueError, match="takes no position_ids"):
        train(bloom, chats.packed(64), tmp_path)


def test_classifiers_and_t5_train_with_no_glue(tmp_path):
    pairs = compile_pairs(tmp_path, "labels", model_folder(BERT), field="a,b")[0].padded(16)
    assert list(pairs.hf()[0]) == ["input_ids", "attention_mask", "token_type_ids", "labels"]
    bert = tf.BertConfig(**TINY, intermediate_size=16, num_labels=3)
    train(tf.BertForSequenceClassification(bert), pairs, tmp_path)
    distilbert = tf.DistilBertConfig(**TINY, hidden_dim=16, num_labels=3)
    train(tf.DistilBertForSequenceClassification(distilbert), pairs, tmp_path)

    scores = compile_pairs(tmp_path, "labels", model_folder(BERT), field="a", label_field="score")[
        0
    ]
    regression = tf.BertConfig(**TINY, intermediate_size=16, num_labels=1)
    train(tf.BertForSequenceClassification(regression), scores.padded(), tmp_path)

    split = compile_pairs(tmp_path, "text", model_folder(T5), field="a", target_field="b")[0]
    t5 = tf.T5Config(
        d_model=16, d_kv=8, d_ff=16, num_layers=1, num_heads=2, decoder_start_token_id=0
    )
    train(tf.T5ForConditionalGeneration(t5), split.padded(12), tmp_path)
