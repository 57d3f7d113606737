"""Training as an indexed Kubernetes Job: one torchrun in each pod, behind a headless Service."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from stack2_assets.defs.launchers import base
from stack2_assets.errors import UserError
from stack2_training.config import TrainingConfig

_INDEX = "metadata.annotations['batch.kubernetes.io/job-completion-index']"


class Kubernetes:
    poll_seconds = 5.0

    def __init__(self, config: TrainingConfig, run_folder: Path) -> None:
        self.config, self.folder, self.name = config, run_folder, base.job_name(run_folder)
        self.pod: dict[str, Any] = config.kubernetes_pod
        match self.pod.get("containers"):
            case [{"image": str(), **container}] if isinstance(container.get("env", []), list):
                pass
            case _:
                raise UserError(
                    "training.kubernetes_pod needs one container with an image, and any env as "
                    "a list: {containers: [{image: ...}]}"
                )

    def start(self, module: Sequence[str], environment: Mapping[str, str]) -> None:
        items = [self._service(), self._job(module, environment)]
        listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
        self._kubectl("create", "--filename=-", stdin=listed)

    def running(self) -> bool:
        try:
            found = self._kubectl("get", f"job/{self.name}", "--ignore-not-found", "--output=json")
        except UserError:  # Pods go on while the API server is away.
            return True
        if not found.strip():
            return False
        conditions = json.loads(found).get("status", {}).get("conditions", [])
        ended = {condition["type"] for condition in conditions if condition["status"] == "True"}
        return not ended & {"Complete", "Failed"}

    def stop(self) -> None:
        # A pod's output goes with it. One that never started has none to give.
        with suppress(UserError), (self.folder / base.LOG_FILE).open("a", encoding="utf-8") as log:
            pods = f"--selector=job-name={self.name}"
            log.write(self._kubectl("logs", pods, "--prefix", "--tail=1000", "--ignore-errors"))
        both = [f"job/{self.name}", f"service/{self.name}"]
        self._kubectl("delete", *both, "--ignore-not-found", "--cascade=foreground")

    def _kubectl(self, *arguments: str, stdin: str = "") -> str:
        namespace = self.config.kubernetes_namespace
        scope = [f"--namespace={namespace}"] if namespace else []
        return base.call("kubectl", *arguments, *scope, stdin=stdin)

    def _service(self) -> dict[str, Any]:
        """Gives each pod the name `<job>-<index>.<job>`."""
        return {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": self.name},
            "spec": {
                "clusterIP": "None",
                "selector": {"job-name": self.name},
                "publishNotReadyAddresses": True,
            },
        }

    def _job(self, module: Sequence[str], environment: Mapping[str, str]) -> dict[str, Any]:
        [container] = self.pod["containers"]
        variables = {**environment, **base.torchrun_environment(self.config)}
        variables["PET_MASTER_ADDR"] = f"{self.name}-0.{self.name}"
        ours = {
            # Kubernetes would expand $(NAME) in a path.
            "command": [w.replace("$", "$$") for w in base.torchrun(self.config, "python", module)],
            "args": [],
            "env": [
                *container.get("env", []),
                *({"name": name, "value": value} for name, value in variables.items()),
                {"name": "PET_NODE_RANK", "valueFrom": {"fieldRef": {"fieldPath": _INDEX}}},
            ],
        }
        pod = {
            **self.pod,
            "containers": [{"name": "train", **container, **ours}],
            "subdomain": self.name,
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": self.config.stop_seconds,
        }
        return {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": self.name},
            "spec": {
                "completionMode": "Indexed",
                "completions": self.config.nodes,
                "parallelism": self.config.nodes,
                "backoffLimit": 0,  # One new pod could not rejoin the others.
                "template": {"spec": pod},
            },
        }
