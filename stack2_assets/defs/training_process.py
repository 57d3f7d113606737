"""The far end of Dagster Pipes: trains, and reports each step and any mistake of the user's."""

from pathlib import Path

from dagster_pipes import open_dagster_pipes

from stack2_training.config import TrainingConfig, TrainingError, TrainingStopped


def main() -> None:
    from stack2_training.train import train

    with open_dagster_pipes() as pipes:
        try:
            train(
                TrainingConfig.model_validate(pipes.get_extra("config")),
                Path(pipes.get_extra("manifest")),
                Path(pipes.get_extra("folder")),
                lambda step: pipes.report_custom_message({"step": step.model_dump()}),
            )
        except (TrainingError, TrainingStopped) as error:
            pipes.report_custom_message({"error": str(error)})


if __name__ == "__main__":
    main()
