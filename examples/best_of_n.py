"""Ask any OpenAI-compatible server for several replies, and keep the least annoying.

OPENAI_BASE_URL=http://localhost:8080/v1 OPENAI_API_KEY=none python best_of_n.py MODEL "My dog died."
"""

import sys
from typing import Any

from openai import OpenAI

from dissat import DissatScorer

scorer = DissatScorer()


def best_of_n(client: OpenAI, model: str, messages: list[Any], n: int = 8) -> Any:
    """The chosen message as the client gave it, with any tool calls."""
    choices = client.chat.completions.create(model=model, messages=messages, n=n).choices
    return choices[scorer.rank(messages, choices)[0].index].message


if __name__ == "__main__":
    print(best_of_n(OpenAI(), sys.argv[1], [{"role": "user", "content": sys.argv[2]}]).content)
