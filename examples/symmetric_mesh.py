"""Makes a face symmetric by gradient descent on PD. This shows the gradients at work, and is no surgical plan.

python examples/symmetric_mesh.py SCAN OUT.ply
"""

import sys

import torch
import trimesh

import facenet3d
from facenet3d import ops

result = facenet3d.analyze(sys.argv[1])
# The crop and its landmarks are in the face frame: in mm, with the mid-facial plane at x = 0.
vertices, faces = torch.tensor(result.surfaces.face.vertices).float(), torch.tensor(result.surfaces.face.faces)
landmarks, plane = result.face_landmarks, ([1.0, 0.0, 0.0], 0.0)

# The surface moves with 150 smooth bumps around the nose, so that it does not crumple.
around_nose = (vertices - torch.tensor(landmarks["sn"])).norm(dim=1).argsort()[: len(vertices) // 6]
centres = vertices[around_nose[:: len(around_nose) // 150]]
bumps = (torch.cdist(vertices, centres) / 4).square().neg().exp()
shifts = torch.zeros(len(centres), 3, requires_grad=True)
optimizer = torch.optim.Adam([shifts], lr=0.04)

for step in range(31):
    moved = vertices + bumps @ shifts
    pd_mm = ops.asymmetry(ops.MeshBatch.pack([moved], [faces]), landmarks, plane).pd.sum()
    if step % 10 == 0:
        print(f"step {step}: PD {pd_mm.item():.2f} mm")
    optimizer.zero_grad()
    pd_mm.backward()
    optimizer.step()

trimesh.Trimesh(moved.detach().numpy(), faces.numpy(), process=False).export(sys.argv[2])
