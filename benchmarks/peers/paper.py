"""The paper's model as a PyTorch user would write it, with the fused `nn.LSTM`, at the paper's sizes."""

import torch
import torch.nn.functional as F
from torch import nn

from benchmarks.timing import seconds

V, H, T = 10000, 650, 20
embed = nn.Embedding(V + 2, H)
nn.init.uniform_(embed.weight, -0.05, 0.05)


class Seq2Seq(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.decoder = (nn.LSTM(H, H, 2, dropout=0.5, batch_first=True) for _ in range(2))
        self.keys, self.mix = nn.Linear(H, H, bias=False), nn.Linear(2 * H, H, bias=False)

    def encode(self, x, missing):
        out, state = self.encoder(embed(x.masked_fill(missing, V)))
        return out, self.keys(out), state

    def decode(self, y, out, keys, state):
        h, state = self.decoder(embed(y), state)
        return self.mix(torch.cat([h, (h @ keys.mT).softmax(-1) @ out], -1)), state


G, D, heads = Seq2Seq(), Seq2Seq(), nn.Linear(H, 2)
g_params, d_params = [*G.parameters(), embed.weight], [*D.parameters(), *heads.parameters()]
g_opt, d_opt = torch.optim.Adam(g_params, 1e-4, fused=True), torch.optim.Adam(d_params, 1e-4, fused=True)
discount = torch.tril(0.9 ** (torch.arange(T)[:, None] - torch.arange(T)).float())


def batch(size):
    start, at = torch.randint(0, T // 2 + 1, (size, 1)), torch.arange(T)
    return torch.randint(0, V, (size, T)), (at >= start) & (at < start + T // 2)


def update(optimizer, params, loss):
    optimizer.zero_grad()
    with torch.autocast("cpu", enabled=False):
        loss.backward(inputs=params)
    nn.utils.clip_grad_norm_(params, 10)
    optimizer.step()


def nll(y, missing, context):
    h, _ = G.decode(F.pad(y[:, :-1], (1, 0), value=V + 1), *context)
    return F.cross_entropy(h[missing] @ embed.weight[:V].T, y[missing], reduction="none")


@torch.no_grad()
def sample(x, missing, context):
    out, keys, state = context
    filled, token = x.clone(), torch.full((len(x), 1), V + 1)
    for t in range(T):
        h, state = G.decode(token, out, keys, state)
        rows = missing[:, t]
        if rows.any():
            cdf = (h[rows, 0] @ embed.weight[:V].T).float().softmax(-1).cumsum(-1)
            filled[rows, t] = torch.searchsorted(cdf, torch.rand(len(cdf), 1))[:, 0].clamp(max=V - 1)
        token = filled[:, t : t + 1]
    return filled


def mle_step():
    x, missing = batch(20)
    update(g_opt, g_params, nll(x, missing, G.encode(x, missing)).mean())


def gan_step():
    for _ in range(2):
        x, missing = batch(128)
        with torch.no_grad():
            fake = sample(x, missing, G.encode(x, missing))
        context = D.encode(x, missing)
        real, faked = (heads(D.decode(y, *context)[0]) for y in (x, fake))
        returns = (F.logsigmoid(faked[..., 0].detach()) * missing) @ discount
        loss = F.softplus(-real[..., 0]) + F.softplus(faked[..., 0]) + (faked[..., 1] - returns) ** 2
        update(d_opt, d_params, loss[missing].mean())
    x, missing = batch(128)
    context = G.encode(x, missing)
    fake = sample(x, missing, context)
    with torch.no_grad():
        scores = heads(D.decode(fake, *D.encode(x, missing))[0])
        advantage = (F.logsigmoid(scores[..., 0]) * missing) @ discount - scores[..., 1]
    update(g_opt, g_params, (nll(fake, missing, context) * advantage[missing]).mean())


def step_seconds(precision):
    """Of a MaskMLE step with a batch of 20, and of a MaskGAN step with a batch of 128 and 2 D + 1 G updates."""
    with torch.autocast("cpu", enabled=precision == "bfloat16", cache_enabled=False):
        return {"mle": seconds(mle_step, 7), "gan": seconds(gan_step, 3)}
