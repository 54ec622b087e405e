"""Small models, written in the ways that people write them. Import this only from a test that has PyTorch."""

import torch
from torch import nn
from torch.nn import functional

VOCAB, WIDTH, BLOCK = 11, 16, 12


class GPT(nn.Module):
    """Its block size is stated nowhere: it is only the size of two tables."""

    def __init__(self, returns=lambda logits: logits, is_masked=True, always_drops=False):
        super().__init__()
        torch.manual_seed(0)
        self.tokens, self.positions = nn.Embedding(VOCAB, WIDTH), nn.Embedding(BLOCK, WIDTH)
        self.attention, self.dropout = nn.Linear(WIDTH, 3 * WIDTH), nn.Dropout(0.5)
        self.head = nn.Linear(WIDTH, VOCAB)
        self.register_buffer("allowed", torch.ones(BLOCK, BLOCK).tril(0 if is_masked else BLOCK).bool())
        self.returns, self.always_drops = returns, always_drops

    def hidden(self, ids):
        _, length = ids.shape
        x = self.tokens(ids) + self.positions(torch.arange(length, device=ids.device))
        x = x + functional.scaled_dot_product_attention(*self.attention(x).chunk(3, -1), self.allowed[:length, :length])
        return functional.dropout(x) if self.always_drops else self.dropout(x)

    def forward(self, ids, targets=None):
        return self.returns(self.head(self.hidden(ids)))


class CropsByItself(GPT):
    def forward(self, ids):
        return super().forward(ids[:, -BLOCK:])


class TakesOneTokenByMistake(GPT):
    def forward(self, ids):
        return super().forward(ids).view(len(ids), VOCAB)


class Recurrent(nn.Module):
    def __init__(self, batch_first):
        super().__init__()
        torch.manual_seed(0)
        self.tokens, self.head = nn.Embedding(VOCAB, WIDTH), nn.Linear(WIDTH, VOCAB)
        self.lstm = nn.LSTM(WIDTH, WIDTH, batch_first=batch_first)

    def forward(self, ids, state):
        x, state = self.lstm(self.tokens(ids), state)
        return self.head(x), state
