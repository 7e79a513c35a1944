"""What slower models know that the scorer does not, on held-out conversations of `dbdc3` dev."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GroupKFold, cross_val_predict
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer

from dissat import DissatScorer
from dissat.cli.table import print_table
from dissat_training.corpora.catalogue import load_dialogues
from dissat_training.corpora.records import is_held_out
from dissat_training.predictor.recipe import DEFAULT_RECIPE, read_recipe
from dissat_training.statistics import bootstrap, spearman

_LANGUAGE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_ENTAILMENT_MODEL = "cross-encoder/nli-MiniLM2-L6-H768"
_CONTEXT_TURNS = 3

# The turns up to a reply, and the reply.
Exchange = Sequence[str]


def likelihoods(exchanges: Sequence[Exchange]) -> NDArray[np.float64]:
    """Per token of the reply: its log-likelihood, and how much of that it owes to the context."""
    tokenizer = AutoTokenizer.from_pretrained(_LANGUAGE_MODEL)
    model = AutoModelForCausalLM.from_pretrained(_LANGUAGE_MODEL, dtype=torch.float32)

    def mean(context: Sequence[str], reply: str) -> float:
        script = "".join(f"{'AB'[(len(context) - i) % 2]}: {turn}\n" for i, turn in enumerate(context))
        before, own = tokenizer.encode(f"{script}A:"), tokenizer.encode(f" {reply}")
        logits = model(torch.tensor([before + own[:-1]]), logits_to_keep=len(own), use_cache=False).logits[0]
        return -float(torch.nn.functional.cross_entropy(logits, torch.tensor(own)))

    given = np.array([(mean(turns[-1 - _CONTEXT_TURNS : -1], turns[-1]), mean([], turns[-1])) for turns in exchanges])
    return np.stack([given[:, 0], given[:, 0] - given[:, 1]], 1)


def contradictions(exchanges: Sequence[Exchange]) -> NDArray[np.float64]:
    """The chance that the reply contradicts the user's last turn, and the bot's own before that."""
    tokenizer = AutoTokenizer.from_pretrained(_ENTAILMENT_MODEL)
    model = AutoModelForSequenceClassification.from_pretrained(_ENTAILMENT_MODEL)
    found = []
    for turns in exchanges:
        premises = ["", "", *turns][-3:-1]
        logits = model(**tokenizer(premises, [turns[-1]] * 2, padding=True, return_tensors="pt")).logits
        found.append(logits.softmax(1)[:, model.config.label2id["contradiction"]].tolist())
    return np.array(found)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the corpora's folder")
    share = read_recipe(DEFAULT_RECIPE).held_out
    dialogues = [d for d in load_dialogues("dbdc3:dev", parser.parse_args().data) if is_held_out(d, share)]
    rated = [(n, d, i) for n, d in enumerate(dialogues) for i in d.risks if d.turns[i].text.strip()]
    exchanges = [[turn.text for turn in d.turns[: i + 1]] for _, d, i in rated]
    groups, risks = np.array([n for n, _, _ in rated]), np.array([d.risks[i] for _, d, i in rated])
    scorer = DissatScorer()
    ours = np.array([scorer.score(turns[:-1], turns[-1:]) for turns in exchanges])

    def fitted(*features: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.asarray(
            cross_val_predict(LinearRegression(), np.hstack(features), risks, groups=groups, cv=GroupKFold(10))
        )

    rows = []
    for name, teacher in {"likelihood": likelihoods(exchanges), "entailment": contradictions(exchanges)}.items():
        table = np.stack([risks, fitted(teacher), fitted(ours, teacher), fitted(ours)], 1)
        parts = [table[groups == n] for n in np.unique(groups)]
        alone = bootstrap(parts, lambda t: spearman(t[:, 0], t[:, 1]))
        gain = bootstrap(parts, lambda t: spearman(t[:, 0], t[:, 2]) - spearman(t[:, 0], t[:, 3]))
        rows.append((name, f"{alone}", f"{gain}"))
    print(f"{len(risks)} replies; the scorer's Spearman with people is {spearman(risks, ours[:, 0]):.3f}")
    print_table(("teacher", "Spearman alone", "gain when added to the scorer"), rows)


if __name__ == "__main__":
    main()
