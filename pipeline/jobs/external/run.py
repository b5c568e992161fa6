"""Runs the user's program, or an emitted kernel, under npusim or msprof, and reads what the simulator wrote."""

import hashlib
import os
import re
import shlex
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import pyarrow as pa

from pipeline.deploy.kernel.emit import template_text
from pipeline.deploy.kernel.refusals import NoKernel
from pipeline.errors import InputError
from pipeline.hardware.devices import Device
from pipeline.jobs.external.emitted import EmittedProgram, require_kernel_tools, simulator_environment
from pipeline.jobs.external.output import accuracy_verdict, first_match, last_words, read_output, require_compute
from pipeline.jobs.external.supervisor import run_supervised
from pipeline.jobs.external.template import checked_template, filled, names_plan
from pipeline.jobs.external.tools import TOOLKIT_VARIABLE, TOOLS, own_options
from pipeline.jobs.worker_environment import users_environment
from pipeline.lake.tables.runs import RUNS
from pipeline.readers.sweeps.schema import ProgramSettings
from pipeline.source_digest import source_digest

# These decide whether and when a job ends, not its result. Paths count by their content.
_NOT_IN_VERSION = {"timeout_s", "retries", "max_jobs", "name", "program", "files", "tool"}
_RUNNER_VERSION = 2  # Raise it when the same job could give another result, so that none is reused.


@dataclass(frozen=True)
class ExternalBackend:
    name: str
    settings: ProgramSettings
    tool: Path
    template: tuple[str, ...]
    version: str  # Changes with the tool, the program, its files and its arguments.

    @property
    def max_jobs(self) -> int:
        return self.settings.max_jobs

    @property
    def emits_kernels(self) -> bool:
        return self.settings.program is None

    @property
    def takes_plan(self) -> bool:
        return self.emits_kernels or names_plan(self.template)

    def run(self, fields: Mapping[str, Any], run_id: str, folder: Path, device: Device) -> dict[str, pa.Table]:
        """The tables of one run. A job that fails at every attempt gives only its row of `runs`."""
        arguments = filled(self.template, {**fields, "run_id": run_id, "device": device.sku})
        folder = folder.absolute()
        row: dict[str, Any] = {"run_id": run_id, "source": "vendor_sim", "backend": self.name, "device": device.sku}
        try:
            emitted = EmittedProgram(fields, device) if self.emits_kernels else None
        except NoKernel as refusal:
            row |= {"status": "skipped", "error": f"the plan has no kernel: {refusal}"}
            return {"runs": pa.Table.from_pylist([row], RUNS.arrow)}
        tables: dict[str, pa.Table] = {}
        for _ in range(self.settings.retries + 1):
            log = next(path for number in count(1) if not (path := folder / f"attempt{number}.log").exists())
            problem = self._attempt(emitted, arguments, folder, log, device)
            logs = [*(folder / "output").glob("*/npusim.log"), log]
            verdict = accuracy_verdict(logs, self.settings.accuracy_pattern)
            if verdict.is_wrong:  # The fastest kernel must not win by computing something else.
                problem = f"the program reports a wrong result: {verdict.line}"
                break
            if emitted and not (problem or verdict.line):
                problem = "the kernel's result was never checked"
            if problem:
                problem += last_words(logs)
                continue
            try:
                found = read_output(folder / "output", self.name, self.settings, device, run_id)
                require_compute(found, fields)
                tables = found
                shutil.rmtree(folder / "app")
            except InputError as failure:
                problem = str(failure)
            break
        row |= {"origin": str(folder), "accuracy": verdict.line}
        row |= {"status": "failed", "error": f"{problem} (log: {log})"} if problem else {"status": "ok"}
        read = tables["runs"].to_pylist()[0] if tables else {}
        return tables | {"runs": pa.Table.from_pylist([read | row], RUNS.arrow)}

    def _attempt(
        self, emitted: EmittedProgram | None, arguments: list[str], folder: Path, log: Path, device: Device
    ) -> str:
        """Why it failed, or nothing. The simulators write beside the program, so each attempt has its own copy."""
        app, output = folder / "app", folder / "output"
        for fresh in (app, output):
            if fresh.exists():
                shutil.rmtree(fresh)
            fresh.mkdir(mode=0o750, parents=True)  # msprof refuses a folder that others can write to.
        log.touch()
        for path in _copied(self.settings):
            if folder.resolve().is_relative_to(path.resolve()):
                return f"{path} holds the lake, so it cannot be copied into it"
            (shutil.copytree if path.is_dir() else shutil.copy2)(path, app / path.name)
        tool = TOOLS[self.name]
        environment = users_environment() | tool.env | self.settings.env
        if emitted:
            emitted.write(app)
            program, environment = (
                emitted.command,
                environment | simulator_environment(self.name, self.settings, device),
            )
        else:
            program = [f"./{_copied(self.settings)[0].name}", *arguments]
        command = [str(self.tool), *tool.arguments(self.settings, device, output, program)]
        log.write_text(f"$ {shlex.join(command)}\n", encoding="utf-8")
        if problem := run_supervised(command, app, environment, log, self.settings.timeout_s):
            return f"{self.name} {problem}"
        if tool.failure_pattern and (line := first_match([log], tool.failure_pattern)):
            return f"the program failed under {self.name} ({line})"
        if not any(file for pattern in tool.reports for file in output.rglob(pattern)):
            is_filtered = self.name == "msprof" and self.settings.kernel
            hint = f" (is a kernel named like {self.settings.kernel!r}, in that letter case?)" if is_filtered else ""
            return f"{self.name} exited with 0 but wrote no report{hint}"
        return ""


def prepare_backend(name: str, settings: ProgramSettings | None, devices: Iterable[Device]) -> ExternalBackend:
    """Checks everything that can be known before a job starts."""
    if name not in TOOLS:
        raise InputError(f"unknown back end {name!r}; known: embedded, {', '.join(TOOLS)}")
    settings = settings or ProgramSettings.model_validate({})
    wanted = settings.tool or name
    if (tool := shutil.which(wanted, path=settings.env.get("PATH"))) is None:
        raise InputError(f"{wanted} was not found: source the CANN toolkit's set_env.sh, or set tool in [backend]")
    if settings.program is None:
        require_kernel_tools(settings)
    else:
        _require_program(settings.program, settings.files)
    try:
        re.compile(settings.accuracy_pattern)
    except re.error as error:
        raise InputError(f"[backend] accuracy_pattern: {error}") from None
    for option in own_options(settings) & TOOLS[name].false_timing.keys():
        raise InputError(f"[backend] tool_args: {option} {TOOLS[name].false_timing[option]}")
    for device in devices:
        TOOLS[name].arguments(settings, device, Path(), [""])
    path = Path(tool).absolute()
    return ExternalBackend(name, settings, path, checked_template(settings.args), _version(path, settings))


def _require_program(program: Path, files: list[Path]) -> None:
    if not (program.is_file() and os.access(program, os.X_OK)):
        raise InputError(f"[backend] program: {program} is not an executable file")
    for path in files:
        if not path.exists() or program.is_relative_to(path.resolve()):
            raise InputError(f"[backend] files: {path} must exist, and not be a folder that holds the program")
    names = [path.name for path in (program, *files)]
    if len(set(names)) < len(names):
        raise InputError("[backend] files: two have the same name, and all are copied into one folder")


def _copied(settings: ProgramSettings) -> list[Path]:
    """The user's program and its files."""
    return [settings.program, *settings.files] if settings.program else []


def _version(tool: Path, settings: ProgramSettings) -> str:
    # The tool may be a launcher that stays the same from release to release, so its place and age count too.
    toolkit = (os.environ | settings.env).get(TOOLKIT_VARIABLE)
    facts = _RUNNER_VERSION, tool.resolve(), tool.stat().st_mtime_ns, toolkit and Path(toolkit).resolve()
    digest = hashlib.sha256(f"{facts}{settings.model_dump_json(exclude=_NOT_IN_VERSION)}".encode())
    if settings.program is None:
        digest.update(f"{source_digest('hardware', 'sim', 'deploy')}{template_text()}".encode())
    for top in (tool, *_copied(settings)):
        for path in sorted(filter(Path.is_file, (top, *top.rglob("*")))):
            with path.open("rb") as file:
                digest.update(bytes(path.relative_to(top.parent)) + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]
