"""Stand-ins for the clients of Slurm and Kubernetes, whose nodes are processes on this machine.

Run as `schedulers.py STATE_FOLDER CLIENT ARGUMENT...`. A job is a JSON file of process ids.
"""

import argparse
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

CLIENTS = ("sbatch", "srun", "scontrol", "squeue", "scancel", "kubectl")


def parse(arguments, *valued, flags=()):
    """Options that the stand-in does not know are refused, as the real client would."""
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for name in valued:
        parser.add_argument(f"--{name}")
    for name in flags:
        parser.add_argument(f"--{name}", action="store_true")
    parser.add_argument("rest", nargs="*" if "namespace" in valued else argparse.REMAINDER)
    return parser.parse_args(arguments)


def spawn(command, variables, log, **options):
    with Path(log).open("ab") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        environment = os.environ | variables
        return subprocess.Popen(command, env=environment, process_group=0, **streams, **options).pid


def alive(job):
    processes = []
    for pid in json.loads(job.read_text()) if job.exists() else []:
        with suppress(psutil.NoSuchProcess):
            if psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                processes.append(psutil.Process(pid))
    return processes


def free_port(ports=(0,)):
    for port in ports:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)) as probe:
            return probe.getsockname()[1]
    raise OSError("no free port")


def sbatch(state, arguments):
    names = "signal partition job-name nodes ntasks-per-node chdir output"
    options = parse(arguments, *names.split())
    if options.partition != "a b":
        sys.exit("sbatch: error: invalid partition specified")
    variables = {
        "SLURM_JOB_ID": str(free_port(range(20_000, 30_000))),  # The job's port follows from it.
        "SLURM_JOB_NODELIST": f"node[1-{options.nodes}]",
        "SLURM_JOB_NUM_NODES": options.nodes,
    }
    pid = spawn(["sh", *options.rest], variables, options.output, cwd=options.chdir)
    (state / options.job_name).write_text(json.dumps([pid]))


def scontrol(state, arguments):
    assert arguments == ["show", "hostnames", os.environ["SLURM_JOB_NODELIST"]]
    print("127.0.0.1\n" * int(os.environ["SLURM_JOB_NUM_NODES"]), end="")


def srun(state, arguments):
    command = parse(arguments, "export", "kill-on-bad-exit", flags=["label"]).rest
    nodes = range(int(os.environ["SLURM_JOB_NUM_NODES"]))
    tasks = [subprocess.Popen(command, env=os.environ | {"SLURM_NODEID": str(n)}) for n in nodes]
    sys.exit(max(abs(task.wait()) for task in tasks))


def squeue(state, arguments):
    options = parse(arguments, "name", "user", "format", flags=["all", "noheader"])
    print("RUNNING\n" * len(alive(state / options.name)), end="")


def scancel(state, arguments):
    options = parse(arguments, "name", "user", "signal", "state")
    for job in alive(state / options.name):
        for process in job.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGTERM if options.signal == "TERM" else signal.SIGKILL)


def create_pods(state, service, job):
    name, pod = job["metadata"]["name"], job["spec"]["template"]["spec"]
    [container] = pod["containers"]
    if container["image"] != "trainer":
        sys.exit("Error from server (Forbidden): the image is not allowed")
    assert job["spec"]["completionMode"] == "Indexed"
    assert service["spec"]["selector"] == {"job-name": name}
    assert pod["subdomain"] == service["metadata"]["name"]
    addresses = {f"{name}-0.{pod['subdomain']}": "127.0.0.1"}  # In place of the cluster's DNS.
    expanded = [re.sub(r"\$(\$)|\$\(HOME\)", r"\1", word) for word in container["command"]]
    pids, port = [], free_port()
    for index in range(job["spec"]["completions"]):
        variables = {item["name"]: item.get("value", str(index)) for item in container["env"]}
        variables["PET_MASTER_ADDR"] = addresses[variables["PET_MASTER_ADDR"]]
        pids.append(spawn(expanded, variables | {"PET_MASTER_PORT": str(port)}, state / "pods.log"))
    (state / name).write_text(json.dumps(pids))


def kubectl(state, arguments):
    verb, *arguments = arguments
    valued = "namespace filename output selector tail cascade"
    flags = ["ignore-not-found", "prefix", "ignore-errors"]
    options = parse(arguments, *valued.split(), flags=flags)
    assert options.namespace == "research"
    job = state / (options.rest[0].removeprefix("job/") if options.rest else "none")
    if verb == "create":
        create_pods(state, *json.load(sys.stdin)["items"])
    elif verb == "get" and job.exists():
        conditions = [] if alive(job) else [{"type": "Complete", "status": "True"}]
        print(json.dumps({"status": {"conditions": conditions}}))
    elif verb == "logs":
        print(*(log.read_text() for log in state.glob("pods.log")))
    elif verb == "delete":
        for pod in alive(job):
            pod.terminate()  # Only a container's first process is told.
        while alive(job):
            time.sleep(0.1)
        job.unlink(missing_ok=True)


if __name__ == "__main__":
    globals()[sys.argv[2]](Path(sys.argv[1]), sys.argv[3:])
