"""The dense architectures' peer: the same network in PyTorch, with fused Adam."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from tests.bench import peer
from tests.bench.matrix_rate import calls_per_second
from tests.bench.pictures import Pixels, psnr
from tests.support.torch_fields import Field
from tests.support.torch_networks import Json

Function = Callable[..., Tensor]

BATCH_SIZES = (1024, 4096, 16384)
TUNED_BATCH_SIZE = 2048
TRIAL_SECONDS = 0.08


class DensePeer:
    """A fresh network with the options of one of our models. With `half`, it runs under bfloat16 autocast."""

    def __init__(self, model: Json, pixels: Pixels, half: bool) -> None:
        torch.manual_seed(0)
        torch.compiler.reset()  # Or else it gives up compiling after a few networks.
        self._pixels, self._half = pixels, half
        self._points, self._colours = peer.pixel_centres(*pixels.shape[:2]), torch.from_numpy(pixels).reshape(-1, 3)
        self._field = Field(model)
        trained = [parameter for parameter in self._field.parameters() if parameter.requires_grad]
        self._optimizer = torch.optim.Adam(trained, lr=1e-5, betas=(0.9, 0.99), fused=True)
        self._compiled_loss = torch.compile(self._field.loss, dynamic=False)
        self._compiled_field = torch.compile(self._field, dynamic=False)

    def _step(self, batch_size: int, loss: Function) -> None:
        chosen = torch.randint(len(self._points), (batch_size,))
        self._optimizer.zero_grad()
        with torch.autocast("cpu", enabled=self._half):
            error = loss(self._points[chosen], self._colours[chosen])
        torch.autograd.backward(error)
        self._optimizer.step()
        self._field.network.project()

    def _query(self, batch_size: int, field: Function) -> None:
        with torch.no_grad(), torch.autocast("cpu", enabled=self._half):
            field(self._points[:batch_size])

    def flops(self) -> tuple[float, float]:
        """Of the matrix products for one sample: in training, and in a query."""
        counter = FlopCounterMode(display=False)
        with counter:
            self._step(1, self._field.loss)
        training = counter.get_total_flops()
        with counter:
            self._query(1, self._field)
        return training, counter.get_total_flops()

    def best_rates(self) -> tuple[float, float]:
        """Samples per second in training and in queries, each at its best eager batch size, and compiled if faster."""

        def best(run: Callable[[int, Function], None], eager: Function, compiled: Function) -> float:
            def rate(size: int, function: Function, trials: int) -> float:
                return size * calls_per_second(lambda: run(size, function), TRIAL_SECONDS, trials)

            eager_rate, size = max((rate(size, eager, 2), size) for size in BATCH_SIZES)
            return max(eager_rate, rate(size, compiled, 4))

        return best(self._step, self._field.loss, self._compiled_loss), best(
            self._query, self._field, self._compiled_field
        )

    def eager_training_rate(self, batch_size: int) -> float:
        return batch_size * calls_per_second(lambda: self._step(batch_size, self._field.loss), 0, trials=1)

    def fit(self, seconds: float, learning_rate: float) -> float:
        """Trains compiled, and returns the PSNR on the pixel grid in float32."""
        peer.train(self._optimizer, lambda: self._step(TUNED_BATCH_SIZE, self._compiled_loss), seconds, learning_rate)
        with torch.no_grad():
            values = torch.cat([self._field(points) for points in torch.split(self._points, 4096)])
        return psnr(values.nan_to_num().reshape(self._pixels.shape).numpy(), self._pixels)
