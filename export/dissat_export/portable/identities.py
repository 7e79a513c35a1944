"""`dissat.identities` on tokens: in a turn, one word for every group of people, and one name for all who are named."""

import torch
from torch import Tensor

from dissat.identities import GROUP, NAME
from dissat.identities import anonymous as anonymous_text
from dissat_export.portable.messages import Role
from dissat_export.portable.runs import numbered, opens, shifted, so_far, total
from dissat_export.portable.texts import Tokens
from dissat_export.portable.tokenizer import Hint, PortableTokenizer


def anonymous(tokens: Tokens, tokenizer: PortableTokenizer) -> tuple[Tensor, Tensor]:
    """The new ids, and which of them stay."""
    pieces, ids = tokenizer.pieces, tokens.ids
    in_turn, joined = tokens.role <= Role.ASSISTANT, tokens.hinted(Hint.JOINED)
    goes_on = torch.tensor([piece.startswith("##") for piece in pieces])[ids]
    first = ~(goes_on | joined) | opens(tokens.message)
    word = numbered(first)
    group = total(tokens.hinted(Hint.GROUP) | joined, word) > 0
    in_group = in_turn & group

    common = torch.tensor([anonymous_text(text := f"Mr {piece.title()}") == text for piece in pieces])[ids]
    capital = tokens.hinted(Hint.CAPITAL) & ~group & (~common | shifted(goes_on, 1))
    may_name = total(capital, word) > 0
    phrase = numbered(opens(may_name.long()) | opens(tokens.message))
    named = so_far(tokens.hinted(Hint.INTRODUCED), phrase)
    in_name = in_turn & may_name & (named > 0)

    ids = torch.where(in_name, tokenizer.id_of(NAME), torch.where(in_group, tokenizer.id_of(GROUP), ids))
    return ids, ~((in_group & ~first) | (in_name & shifted(in_name, -1) & ~opens(phrase)))
