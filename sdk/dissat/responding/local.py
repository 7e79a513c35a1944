"""A generator that runs on the device."""

from dataclasses import dataclass, replace

from dissat.engine.bundle import TOKENIZER, Bundle
from dissat.engine.manifests import Count
from dissat.engine.runtime import Session
from dissat.errors import InputError
from dissat.responding.decoder import CopyingDecoder, Decoder, SharingDecoder
from dissat.responding.prompt import Prompter, Template
from dissat.responding.request import Request
from dissat.responding.samples import Sample, whole_sentences
from dissat.responding.sampling import Sampling, sample
from dissat.speech import without_thinking

_USUAL_TOKENS = 48
_LARGE_CALL_TOKENS = 1000


@dataclass(frozen=True)
class CacheSizes:
    layers: Count
    heads: Count
    width: Count
    # Whether all samples read one copy of the prompt's cache. In optimum's graphs they do not.
    shared: bool = True


@dataclass(frozen=True)
class GeneratorDetails:
    template: Template
    cache: CacheSizes


class LocalGenerator:
    def __init__(self, bundle: Bundle, session: Session) -> None:
        details = bundle.details(GeneratorDetails)
        self._session, self._cache, self.device = session, details.cache, session.device
        self.prompter = Prompter(bundle.read(TOKENIZER).decode(), details.template)

    def check(self, how: Sampling) -> None:
        if (how.max_tokens or 0) > (most := self.prompter.template.reply_tokens):
            raise InputError(f"max_tokens is at most {most} with this generator, not {how.max_tokens}")

    def decoder(self) -> Decoder:
        kind = SharingDecoder if self._cache.shared else CopyingDecoder
        return kind(self._session, self._cache.layers, self._cache.heads, self._cache.width)

    def sample(self, request: Request, how: Sampling) -> list[Sample]:
        template = self.prompter.template
        max_tokens = how.max_tokens or min(_USUAL_TOKENS, template.reply_tokens)
        prompt = self.prompter.prompt(replace(request.conversation, system=request.system(template.system)))
        drawn = sample(self.decoder(), prompt, set(template.stops), how, max_tokens)
        if len(prompt) + sum(len(tokens) for tokens, _ in drawn) > _LARGE_CALL_TOKENS:
            # One small step, after which the runtime hands back its spare memory.
            self.decoder().step([[0]], shrink=True)
        texts = [(without_thinking(self.prompter.decode(tokens)), ended) for tokens, ended in drawn]
        return [Sample(text if ended else whole_sentences(text)) for text, ended in texts]
