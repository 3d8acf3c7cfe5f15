"""Evidence files: every waveform behind a curve, streamed to disk so that memory does not grow with the budgets."""

import zipfile
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

FORMAT = 1


class Spool:
    """Complex waveforms, appended chunk by chunk to one scratch file for each key."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: dict[Hashable, Path] = {}

    def append(self, key: Hashable, waveforms: Tensor) -> None:
        with self._files.setdefault(key, self._folder / f"{len(self._files)}.spool").open("ab") as file:
            waveforms.numpy(force=True).tofile(file)

    def read(self, key: Hashable) -> Tensor:
        """Everything appended under `key`, flat. It can be read once."""
        path = self._files[key]
        waveforms = torch.from_numpy(np.fromfile(path, np.complex64))
        path.unlink()
        return waveforms


def write_evidence(
    path: Path, whole: dict[str, Tensor], budget_db: Sequence[float], at: Callable[[float, str], Tensor]
) -> None:
    """Write an .npz of the `whole` arrays and of `sent`, `received` and `fooled`, fetched one budget at a time."""
    arrays = {name: values.numpy() for name, values in whole.items()}
    np.savez(path, allow_pickle=False, format=FORMAT, budget_db=np.array(budget_db, float), **arrays)
    with zipfile.ZipFile(path, "a") as archive:
        for name in ("fooled", "sent", "received"):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                for slot, budget in enumerate(budget_db):
                    values = at(budget, name).contiguous().numpy()
                    if slot == 0:
                        shape = (len(budget_db), *values.shape)
                        header = {"descr": values.dtype.str, "fortran_order": False, "shape": shape}
                        np.lib.format.write_array_header_1_0(file, header)
                    file.write(values.data)
