"""Train a tiny character-level GPT in a few seconds, and open it. It needs PyTorch.

python examples/char_model.py
logit-playground generate --model examples/char_model.py:model --tokenizer examples/char_model.py:chars --prompt the
"""

import itertools

import torch
from torch import nn

import playground

WHO, DOES = ("the cat", "the dog", "a small bird"), ("sits on", "looks at", "runs under")
WHAT = ("the mat", "a red car", "the old tree")
TEXT = "".join(f"{who} {does} {what}.\n" for who, does, what in itertools.product(WHO, DOES, WHAT))
chars = sorted(set(TEXT) | set(map(chr, range(32, 127))))  # With the rest of ASCII, so that any prompt can be typed.


class CharGPT(nn.Module):
    def __init__(self, block_size: int = 32, width: int = 48) -> None:
        super().__init__()
        self.block_size = block_size
        self.tokens, self.positions = nn.Embedding(len(chars), width), nn.Embedding(block_size, width)
        self.layer = nn.TransformerEncoderLayer(width, 4, 2 * width, batch_first=True, norm_first=True)
        self.head = nn.Linear(width, len(chars))

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        length = ids.shape[1]
        mask = nn.Transformer.generate_square_subsequent_mask(length)  # Leave it out, and see what loading finds.
        return self.head(self.layer(self.tokens(ids) + self.positions(torch.arange(length)), mask))


torch.manual_seed(0)
model = CharGPT()
windows = torch.tensor([chars.index(char) for char in TEXT]).unfold(0, model.block_size + 1, 1)
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
for _ in range(200):
    batch = windows[torch.randint(len(windows), (16,))]
    loss = nn.functional.cross_entropy(model(batch[:, :-1]).transpose(1, 2), batch[:, 1:])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

if __name__ == "__main__":
    playground.launch(playground.load(model, tokenizer=chars))
