"""What ``sft`` and ``grpo`` share around a TRL trainer."""

from pathlib import Path
from typing import Any

from transformers import TrainerCallback

from warroom.agents.training.language_model import BF16, ON_GPU
from warroom.agents.training.run_folder import write_metrics


def arguments(folder: Path, batch_size: int, save_steps: int) -> dict[str, Any]:
    """Returns the shared trainer arguments. Episodes differ much in length, so each goes through alone, unpadded."""
    return {
        "output_dir": str(folder),
        "per_device_train_batch_size": 1,
        "gradient_accumulation_steps": batch_size,
        "pad_to_multiple_of": None,
        "use_cpu": not ON_GPU,
        "bf16": BF16,
        "activation_checkpointing": ON_GPU,
        "logging_steps": 1,
        "save_steps": save_steps,
        "save_total_limit": 2,
        "report_to": "none",
    }


def use_one_gpu(config: Any) -> None:
    """Keeps a trainer to one GPU. With several, it would split its batch by DataParallel, which TRL refuses."""
    config._n_gpu = min(config.n_gpu, 1)  # No argument does it. Transformers sets this field for the same purpose.


class _Metrics(TrainerCallback):  # type: ignore[misc]
    def on_log(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        write_metrics(Path(args.output_dir), (row for row in state.log_history if "loss" in row))


def train(trainer: Any, folder: Path) -> None:
    """Resumes from the newest whole checkpoint, and leaves the adapter at the top of the folder."""
    whole = [path.parent for path in folder.glob("checkpoint-*/trainer_state.json")]
    newest = max(whole, key=lambda path: int(path.name.partition("-")[2]), default=None)
    trainer.add_callback(_Metrics())
    trainer.train(resume_from_checkpoint=str(newest) if newest else None)
    trainer.save_model(str(folder))
