"""Mixed precision for a backbone in training. Heads and losses stay in fp32."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel


@contextmanager
def mixed_precision(backbone: Any) -> Iterator[None]:
    """bfloat16 where the hardware has it: elsewhere it is emulated, and slower than fp32."""
    on_gpu = backbone.device.type == "cuda"
    native = torch.cuda.is_bf16_supported(False) if on_gpu else torch.cpu._is_avx512_bf16_supported()
    with ExitStack() as stack:
        if backbone.training and native:
            stack.enter_context(torch.autocast("cuda" if on_gpu else "cpu", torch.bfloat16))
            if not on_gpu:  # The fused kernel's backward pass is several times slower in bfloat16.
                stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        yield
