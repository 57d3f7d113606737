"""What each rank does from start to finish."""

import contextlib
import math
import shutil
import time
import warnings
from collections.abc import Sized

import torch

from stack2_training import checkpoints
from stack2_training.config import TrainingError, TrainingStopped
from stack2_training.job import Job
from stack2_training.metrics import OnStep, Recorder
from stack2_training.processes import on_stop_signals
from stack2_training.weights import pretrained_weights, random_weights

with warnings.catch_warnings():
    # On import, Megatron warns a dozen times about optional packages that are absent.
    warnings.simplefilter("ignore")
    from stack2_training.data import load_datasets
    from stack2_training.trainer import Trainer, model_parallel


def run_rank(job: Job, device: torch.device, on_step: OnStep) -> None:
    """Take the job to its last checkpoint, inside an initialised `torch.distributed`."""
    cache = job.run_folder / "index-cache"
    with contextlib.ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        # Megatron's uses of deprecated parts of torch are nothing that a user can act on.
        warnings.filterwarnings("ignore", module=r"megatron\.|torch\.distributed\.")
        stack.enter_context(model_parallel(job.config, device))
        recorder = None
        if torch.distributed.get_rank() == 0:
            gpu_name = torch.cuda.get_device_name(device) if device.type == "cuda" else None
            recorder = stack.enter_context(contextlib.closing(Recorder(job, gpu_name, on_step)))
        datasets = load_datasets(job.recipe, job.manifest, job.shard_folder, cache)
        _Loop(job, _start_trainer(job, device), recorder, *datasets).run()
    if recorder:
        shutil.rmtree(cache, ignore_errors=True)


def _start_trainer(job: Job, device: torch.device) -> Trainer:
    trainer = Trainer(job.config, job.recipe, device)
    if job.resumed:
        trainer.resume(job.resumed, job.start.step)
    elif job.earlier_stage:
        trainer.load_weights(job.earlier_stage)
    elif job.pretrained:
        trainer.set_weights(pretrained_weights(job.recipe.architecture, job.pretrained))
    else:
        trainer.set_weights(random_weights(job.recipe.architecture, job.recipe.seed))
    return trainer


class _Loop:
    def __init__(
        self,
        job: Job,
        trainer: Trainer,
        recorder: Recorder | None,
        training: Sized,
        validation: Sized | None,
    ) -> None:
        self.job, self.trainer, self.recorder = job, trainer, recorder
        self.training, self.validation = training, validation
        self.signals: list[int] = []

    def run(self) -> None:
        config, last = self.job.config, self.job.recipe.schedule.steps
        validate_every = config.validate_every or min(1000, max(1, last // 10))
        if not self.job.resumed:
            loss, validation_loss = self._loss_of_batch(0, step=0), self._validate(0)
            if self.recorder:
                self.recorder.record(0, loss, validation_loss, learning_rate=0.0)
        with on_stop_signals(self.signals.append):
            for step in range(self.job.start.step + 1, last + 1):
                self._step(step, validate=step % validate_every == 0 or step == last)
                stop = self._stop_requested() and step < last
                if stop or step % config.checkpoint_every == 0 or step == last:
                    self._save(step)
                if stop:
                    raise TrainingStopped(f"Stopped after step {step}. Run again to resume.")

    def _step(self, step: int, validate: bool) -> None:
        began = time.perf_counter()
        loss, grad_norm = self.trainer.train_step(self.training, step - 1)
        seconds = time.perf_counter() - began
        self._check_finite(step, loss, grad_norm)
        validation_loss = self._validate(step) if validate else None
        if self.recorder:
            rate = self.trainer.learning_rate
            self.recorder.record(step, loss, validation_loss, rate, grad_norm, seconds)

    def _loss_of_batch(self, batch: int, step: int) -> float:
        loss = self.trainer.evaluate(self.training, range(batch, batch + 1))
        self._check_finite(step, loss)
        return loss

    def _validate(self, step: int) -> float | None:
        if self.validation is None:
            return None
        batches = len(self.validation) // self.job.recipe.schedule.batch_size
        loss = self.trainer.evaluate(self.validation, range(batches))
        self._check_finite(step, loss)
        return loss

    def _check_finite(self, step: int, *values: float) -> None:
        if not all(map(math.isfinite, values)):
            kept = checkpoints.last_good(self.job.run_folder)
            raise TrainingError(f"The loss or its gradient is not finite at step {step}. {kept}.")

    def _stop_requested(self) -> bool:
        """A signal may reach only one machine, but all ranks must stop after the same step."""
        requests = torch.tensor(len(self.signals), device=self.trainer.device)
        torch.distributed.all_reduce(requests)
        return bool(requests)

    def _save(self, step: int) -> None:
        # The step's loss came before its update. An update that broke the model must not be saved.
        self._loss_of_batch(step - 1, step)
        folder = self.job.run_folder
        if self.recorder:
            checkpoints.clear_staging(folder)
        torch.distributed.barrier()
        self.trainer.save(checkpoints.staging_folder(folder))
        if self.recorder:
            info = self.job.start.model_copy(update={"steps": self.recorder.checkpoint()})
            checkpoints.commit_checkpoint(folder, info, self.job.files)
        torch.distributed.barrier()
