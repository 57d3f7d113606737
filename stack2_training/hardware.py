"""What GPUs can do and what they cost: utilisation and CO2."""

from dataclasses import dataclass

from stack2_training.recipe import Recipe


@dataclass(frozen=True)
class Gpu:
    peak_flops: float  # Dense bf16.
    watts: float


# The first key found in the device's name wins. The paper counts 400 W and 660 W for its two.
GPUS = {
    "H100 PCIe": Gpu(756e12, 350),
    "H100 NVL": Gpu(835e12, 400),
    "H100": Gpu(989e12, 660),
    "H200": Gpu(989e12, 700),
    "A100": Gpu(312e12, 400),
}


def known_gpu(device_name: str) -> Gpu | None:
    return next((gpu for key, gpu in GPUS.items() if key in device_name), None)


def flops_per_token(recipe: Recipe) -> int:
    """6N, as in the figures derived from the paper. Attention and recompute are not counted."""
    return 6 * recipe.architecture.parameters


def kg_co2(gpu_hours: float, watts: float, kg_per_kwh: float) -> float:
    """The paper's method (section 6.4): every GPU at its rated power, and nothing else."""
    return gpu_hours * watts / 1000 * kg_per_kwh
