"""Licence verdicts beside plain ScanCode's on whole files.

python -m benchmarks.accuracy.licenses WORKSPACE            every licence-like file
python -m benchmarks.accuracy.licenses WORKSPACE REPO...    every kept file of these repositories
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import polars as pl
from scancode.api import get_licenses

from benchmarks.accuracy import ledger, with_texts
from stack2_assets.curation.licenses import passages, policy, scancode, scopes


def plain(text: bytes, name: str) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / Path(name).name
        file.write_bytes(text)
        return list(get_licenses(str(file))["license_detections"])


def verdict(expressions: list[str]) -> policy.Verdict:
    return policy.judge([policy.Finding(expression, (), "") for expression in expressions])


def compare_license_files(workspace: Path) -> None:
    rows = ledger(workspace).filter(scopes.IS_LICENSE_LIKE).with_columns(role=scopes.ROLE)
    files = list(with_texts(workspace, rows.unique(["blob", "role"], maintain_order=True)))
    # All of these come first: loading our scanner changes how ScanCode picks its candidates.
    expected = [plain(text, row["path"]) for row, text in files]
    other_verdicts = other_ids = 0
    for (row, text), detections in zip(files, expected, strict=True):
        theirs = verdict([each["license_expression_spdx"] for each in detections])
        ours = verdict(
            [
                str(finding["expression"])
                for passage in passages.find(text, row["role"])
                for finding in scancode.SCAN.measure(text, row["role"], passage.digest, True)[0]
            ]
        )
        other_verdicts += ours.license_type != theirs.license_type
        other_ids += ours.licenses != theirs.licenses
        if ours[:2] != theirs[:2]:
            print(f"{row['repo']} {row['path']}: ours {ours[:2]}, plain {theirs[:2]}")
    print(f"{len(files)} distinct files: {other_verdicts} other verdicts, {other_ids} other ids")


def audit_kept_files(workspace: Path, repositories: list[str]) -> None:
    """Lists what a full scan refuses. Each is a miss, or a file that only mentions a licence."""
    rows = ledger(workspace).filter("kept", pl.col("repo").is_in(repositories))
    for row, text in with_texts(workspace, rows):
        lines = text.decode().split("\n")
        for detection in plain(text, row["path"]):
            for match in detection["matches"]:
                expression = match["license_expression_spdx"]
                if verdict(["MIT", expression]).license_type == "non_permissive":
                    line = lines[min(match["start_line"], len(lines)) - 1].strip()[:120]
                    print(f"{row['repo']} {row['path']}:{match['start_line']} {expression}: {line}")
    print(f"{rows.height} kept files scanned")


if __name__ == "__main__":
    if sys.argv[2:]:
        audit_kept_files(Path(sys.argv[1]), sys.argv[2:])
    else:
        compare_license_files(Path(sys.argv[1]))
