"""Backbones of a few thousand weights, and a task that they can learn: name the fruit that was asked for."""

import json
import random

import tokenizers
import transformers

from dissat_export.generator.bundle import export_generator
from dissat_export.predictor import export_predictor
from dissat_training.predictor.recipe import read_recipe
from dissat_training.predictor.training import train_predictor

FRUIT = ["apples", "pears", "plums", "figs", "limes", "dates"]
FILLER = ["today", "now", "please", "again", "soon", "later", "quickly", "too"]


def cases(count):
    rng = random.Random(0)
    for _ in range(count):
        wanted, other = rng.sample(FRUIT, 2)
        earlier = ["hello there", "what would you like"] * rng.randint(0, 2)
        yield {
            "conversation": [*earlier, f"i want {wanted} {' '.join(rng.sample(FILLER, rng.randint(1, 3)))}"],
            "good": [f"here are your {wanted}", f"fresh {wanted} coming {rng.choice(FILLER)}"],
            "bad": {"ignore": [f"here are your {other}"], "insulting": ["go away", "no, go away you fool"]},
        }


def save_backbone(kind, folder, layers=2):
    transformers.set_seed(0)
    texts = [json.dumps(case) for case in cases(50)]
    if kind in ("bert", "modernbert"):
        words = sorted({word for text in texts for word in "".join(c if c.isalpha() else " " for c in text).split()})
        folder.mkdir()
        (folder / "vocab.txt").write_text("\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ",", *words]))
        tokenizer = transformers.BertTokenizerFast.from_pretrained(folder)
        sizes = {"hidden_size": 32, "num_hidden_layers": layers, "num_attention_heads": 4, "intermediate_size": 64}
        if kind == "modernbert":
            sizes |= {"local_attention": 8, "pad_token_id": 0, "cls_token_id": 2, "sep_token_id": 3}
            sizes |= {"bos_token_id": 2, "eos_token_id": 3}
        config = transformers.AutoConfig.for_model(kind, vocab_size=len(tokenizer), initializer_range=0.15, **sizes)
        model = transformers.AutoModel.from_config(config)
    else:
        pieces = tokenizers.ByteLevelBPETokenizer()
        pieces.train_from_iterator(texts, 400, special_tokens=["<|endoftext|>"], show_progress=False)
        tokenizer = transformers.GPT2TokenizerFast(tokenizer_object=tokenizers.Tokenizer.from_str(pieces.to_str()))
        sizes = {"n_positions": 80, "n_embd": 32, "n_layer": 2, "n_head": 4}
        model = transformers.GPT2Model(
            transformers.GPT2Config(vocab_size=len(tokenizer), initializer_range=0.1, **sizes)
        )
    tokenizer.save_pretrained(folder)
    model.save_pretrained(folder)


CHAT_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def save_language_model(kind, folder):
    """A GPT-2 without a chat template, or a Llama or Qwen with one."""
    transformers.set_seed(0)
    pieces = tokenizers.ByteLevelBPETokenizer()
    controls = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    pieces.train_from_iterator(map(json.dumps, cases(50)), 400, special_tokens=controls, show_progress=False)
    tokenizer = transformers.GPT2TokenizerFast(tokenizer_object=tokenizers.Tokenizer.from_str(pieces.to_str()))
    sizes = {"vocab_size": len(tokenizer), "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    sizes |= {"max_position_embeddings": 400, "initializer_range": 0.2}
    if kind != "gpt2":
        tokenizer.chat_template = CHAT_TEMPLATE
        sizes |= {"num_key_value_heads": 2, "intermediate_size": 48}
    tokenizer.save_pretrained(folder)
    config = transformers.AutoConfig.for_model(kind, **sizes)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)


class TinyModels:
    def __init__(self, folder):
        self.folder = folder
        self.cases = folder / "cases.jsonl"
        self.cases.write_text("".join(json.dumps(case) + "\n" for case in cases(300)))

    def recipe(self, kind):
        path = self.folder / f"{kind}.toml"
        if kind == "attending":
            path.write_text(self.recipe("bert").read_text().replace("explain = ", "attends = "))
        if not path.exists():
            save_backbone(kind, self.folder / kind)
            path.write_text(f"""
                backbone = '{self.folder / kind}'
                steps = 60
                explain = true
                batch_words = 200
                learning_rate = 1e-3
                head_learning_rate = 1e-2
                calibrate_on = "cases.jsonl"
                limits = {{ context_tokens = 40, turn_tokens = 16, reply_tokens = 24 }}
                [[source]]
                cases = "cases.jsonl"
            """)
        return path

    def checkpoint(self, kind):
        out = self.folder / f"{kind}-checkpoint"
        if not out.exists():
            train_predictor(read_recipe(self.recipe(kind)), self.folder, out)
        return out

    def bundle(self, kind):
        out = self.folder / f"{kind}-bundle"
        if not out.exists():
            export_predictor(self.checkpoint(kind), out)
        return out

    def language_model(self, kind):
        out = self.folder / f"{kind}-language"
        if not out.exists():
            save_language_model(kind, out)
        return out

    def generator(self, kind):
        out = self.folder / f"{kind}-generator"
        if not out.exists():
            export_generator(str(self.language_model(kind)), out)
        return out
