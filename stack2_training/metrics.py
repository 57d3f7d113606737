"""Turns steps into records: speed, utilisation, cost, history and TensorBoard."""

from collections.abc import Callable
from time import monotonic

from torch.utils.tensorboard import SummaryWriter

from stack2_training.hardware import flops_per_token, kg_co2, known_gpu
from stack2_training.job import Job
from stack2_training.runs import StepRecord

OnStep = Callable[[StepRecord], object]
_HISTORY_STEPS = 10_000  # A million-step run keeps every hundredth record; TensorBoard gets all.
_NOT_PLOTTED = {"step", "total_steps", "world_size"}


class Recorder:
    """Lives on rank 0 only."""

    def __init__(self, job: Job, gpu_name: str | None, on_step: OnStep) -> None:
        self.config, self.recipe, self.on_step = job.config, job.recipe, on_step
        self.history = list(job.start.steps)
        self.gpus = job.config.world_size if gpu_name else 0
        self.gpu = known_gpu(gpu_name or "")
        self.watts = job.config.gpu_watts or (self.gpu.watts if self.gpu else None)
        self.latest = self.history[-1] if self.history else None
        self.clock = monotonic()
        # Steps after the checkpoint are about to be taken again: hide their first showing.
        self.board = SummaryWriter(
            job.run_folder / "tensorboard", purge_step=job.start.step + 1 if self.latest else 0
        )

    def record(
        self,
        step: int,
        loss: float,
        validation_loss: float | None,
        learning_rate: float,
        grad_norm: float | None = None,
        seconds: float | None = None,
    ) -> None:
        speed = self.recipe.tokens_per_step / seconds if seconds else 0.0
        before, self.clock = self.clock, monotonic()
        hours = (self.clock - before) / 3600 * self.gpus
        mfu = co2 = None
        if self.gpu and seconds:
            mfu = speed * flops_per_token(self.recipe) / (self.gpus * self.gpu.peak_flops)
        if self.gpus and self.watts:
            co2 = kg_co2(hours, self.watts, self.config.kg_co2_per_kwh)
            co2 += (self.latest.kg_co2 or 0) if self.latest else 0
        total_steps = self.recipe.schedule.steps
        self.latest = StepRecord(
            step=step,
            loss=loss,
            validation_loss=validation_loss,
            learning_rate=learning_rate,
            tokens_per_second=speed,
            world_size=self.config.world_size,
            total_steps=total_steps,
            grad_norm=grad_norm,
            mfu=mfu,
            gpu_hours=hours + (self.latest.gpu_hours if self.latest else 0),
            kg_co2=co2,
        )
        if validation_loss is not None or step % max(1, total_steps // _HISTORY_STEPS) == 0:
            self.history.append(self.latest)
        for name, value in self.latest.model_dump(exclude=_NOT_PLOTTED, exclude_none=True).items():
            self.board.add_scalar(name, value, step)
        self.on_step(self.latest)

    def checkpoint(self) -> list[StepRecord]:
        """Flush the plots, and return the history, ending with the latest step."""
        self.board.flush()
        if self.latest and self.latest is not self.history[-1]:
            self.history.append(self.latest)
        return list(self.history)

    def close(self) -> None:
        self.board.close()
