"""The DataModule in a plain torch loop, with a loss of your own and no Trainer.

python examples/plain_loop.py
"""

import torch

from facenet3d.data import SimulatedDataModule
from facenet3d.models import UNetLandmarker

torch.manual_seed(0)
# LabelledDataModule(folder) gives the same batches from your own scans.
data = SimulatedDataModule(scans=8, validation_scans=4, batch_size=8, steps_per_epoch=10)
network = UNetLandmarker(widths=(16, 16, 24, 24))
optimizer = torch.optim.AdamW(network.parameters(), lr=0.01)


def error_mm(batch: dict[str, torch.Tensor]) -> torch.Tensor:
    """Of the landmarks that each view shows."""
    misses = (network(batch["depth"]).points - batch["points"]).norm(dim=-1) * batch["mm_per_unit"][:, None]
    return misses[batch["placed"] & batch["on_scan"]].mean()


loader = data.train_dataloader()
for epoch in range(3):
    network.train()
    for batch in loader:
        optimizer.zero_grad()
        error_mm(batch).backward()
        optimizer.step()
    network.eval()
    with torch.no_grad():
        errors = [error_mm(batch) for batch in data.val_dataloader()]
    print(f"epoch {epoch}: {sum(errors) / len(errors):.1f} mm on the validation scans")
