import torch
from torch import Tensor


def likeliest(logits: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """topk along rows, several times faster on a CPU: the best values lie in the runs with the best maxima."""
    run = 64
    if logits.shape[1] % run or logits.shape[1] < run * count:
        return logits.topk(count)
    runs = logits.unflatten(1, (-1, run)).amax(2).topk(count).indices
    ids = (runs[:, :, None] * run + torch.arange(run, device=logits.device)).flatten(1)
    values, places = logits.gather(1, ids).topk(count)
    return values, ids.gather(1, places)
