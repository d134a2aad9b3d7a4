"""A support vector machine with a Gaussian kernel that gradients pass through.

It is the primal problem on a fixed number of support vectors, which move freely (Keerthi, Chapelle and DeCoste
2006): f(x) = Σ a k(x, z) + b, minimising the squared hinge loss plus λ aᵀ K a. Platt's sigmoid calibrates f.
"""

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from facenet3d.models.heads import Head

#: λ, for weights that sum to 1.
PENALTY = 2e-6
#: The kernel is exp(-SHARPNESS times the mean squared difference of the standardised features).
SHARPNESS = 2.0
# A scan has far more negatives than positives, so precision rests on the negatives. Platt's sigmoid undoes the shift.
_POSITIVES_SAY = 0.2
_PLATT_STEPS = 60


class KernelSVM(Head):
    platt: Tensor

    def __init__(self, features: int, models: int, centres: int) -> None:
        super().__init__(features)
        self.gamma = SHARPNESS / features
        self.support = nn.Parameter(torch.zeros(centres, features))
        self.coefficients = nn.Parameter(torch.zeros(centres, models))
        self.bias = nn.Parameter(-torch.ones(models))
        self.register_buffer("platt", torch.stack([torch.ones(models), torch.zeros(models)]))

    @torch.no_grad()
    def prepare(self, features: Float[Tensor, "N D"], labels: Float[Tensor, "N M"]) -> None:
        super().prepare(features, labels)
        self.support.copy_(self.standardised(features[torch.randint(len(features), (len(self.support),))]))

    def _kernel(self, rows: Tensor) -> Tensor:
        squares = self.support.square().sum(1) + rows.square().sum(1, keepdim=True)
        return torch.addmm(squares, rows, self.support.T, beta=-self.gamma, alpha=2 * self.gamma).clamp_min(-30).exp()

    def margin(self, features: Float[Tensor, "N D"]) -> Float[Tensor, "N M"]:
        return self._kernel(self.standardised(features)) @ self.coefficients + self.bias

    def forward(self, features: Float[Tensor, "N D"]) -> Float[Tensor, "N M"]:
        return self.platt[0] * self.margin(features) + self.platt[1]

    def loss(self, features: Float[Tensor, "N D"], labels: Float[Tensor, "N M"], weights: Tensor) -> Tensor:
        hinge = (1 - (2 * labels - 1) * self.margin(features)).relu().square()
        say = 2 * (1 - (1 - _POSITIVES_SAY) * labels) / (1 + _POSITIVES_SAY)
        norm = (self.coefficients * (self._kernel(self.support) @ self.coefficients)).sum()
        return (weights * say * hinge).sum() + PENALTY * norm

    def calibrate(self, features: Float[Tensor, "N D"], labels: Float[Tensor, "N M"], weights: Tensor) -> None:
        margin, platt = self.margin(features).detach(), self.platt.clone().requires_grad_()
        optimiser = torch.optim.LBFGS([platt], max_iter=_PLATT_STEPS, line_search_fn="strong_wolfe")

        def entropy() -> Tensor:
            optimiser.zero_grad()
            loss = binary_cross_entropy_with_logits(platt[0] * margin + platt[1], labels, weights, reduction="sum")
            loss.backward()
            return loss

        optimiser.step(entropy)
        self.platt.copy_(platt.detach())
