"""Options that several commands share, and what they stand for."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pipeline.api.command import Option
from pipeline.errors import InputError, did_you_mean
from pipeline.given_table import GivenTable
from pipeline.hardware.devices import DEFAULT_DEVICE, load_device

if TYPE_CHECKING:
    from pipeline.hardware.machine import Machine

DEFAULT_LAKE = Path("lake")
Table = Any  # An Arrow table. Importing pyarrow to say so would slow `--help`.

Lake = Annotated[Path, Option("The folder of Parquet tables.", "DIR")]
Out = Annotated[Path | None, Option("For the CSV tables. Default: results/NAME.", "DIR")]
Device = Annotated[str | None, Option(f"A SKU or a device file. Modelling defaults to {DEFAULT_DEVICE}.", "SKU")]
Params = Annotated[str, Option("default, datasheet, theory or a parameter file.", "SET")]
Overrides = Annotated[
    list[str] | object, Option("Override one parameter, such as t_cmd_ns=50.", "NAME=VALUE", flags=("--set",))
]
Workers = Annotated[int | None, Option("Processes of a local cluster. Default: one a CPU core.", min=1)]
Scheduler = Annotated[str | None, Option("Your own Dask scheduler: an address or its file.", "ADDR")]
Thresholds = Annotated[Path | None, Option("A TOML file of limits to use instead of the defaults.", "FILE")]
Clock = Annotated[int | None, Option("The simulator's clock, if not the chip's.", "MHZ", min=10, max=20_000)]
Cases = Annotated[Path | GivenTable | None, Option("A case or plan file, an operator test CSV or a profile.")]
CasesOrModel = Annotated[Path | GivenTable | None, Option("A case or plan file, a profile or a model's config.json.")]
Tokens = Annotated[str | object, Option("For a model: tokens in a step, such as 1,16,64.", "T")]
TensorParallel = Annotated[str | object, Option("A model's tensor-parallel chips, such as 8 or 4,mlp=1.", "N")]
ExpertParallel = Annotated[int | None, Option("A model's expert-parallel chips.", "N", min=1)]
Phase = Annotated[Literal["decode", "prefill", "both"] | None, Option("A model's phase. Default: both.")]
Shape = Annotated[list[str] | object, Option("One case; may be repeated.", "B,M,N,K")]
Dtype = Annotated[str | object, Option("Each --shape's type (default: bf16), or a model's.", "T")]
TransA = Annotated[bool | object, Option("Each --shape's A is stored K by M.")]
TransB = Annotated[bool | object, Option("Each --shape's B is stored N by K.")]
Bias = Annotated[bool | object, Option("Each --shape adds a bias.")]
Branch = Annotated[str | None, Option("Search this branch alone.", "NAME")]
Deployable = Annotated[bool, Option("Only plans that the stock kernels run with other tiling values.")]
Top = Annotated[int, Option("Distinct plans a case; it has up to 21.", "K", min=1)]


def cases_from(cases: Path | GivenTable | None, shape: Any, device: str | None, **columns: Any) -> Table:
    """The cases of a file or a table, or else those of `shape` with the case `columns`."""
    from pipeline.bmm.cases import CASES
    from pipeline.readers.cases.read import is_profile, no_chip_error, read_cases, shape_cases
    from pipeline.readers.timings.profile_chip import require_profiled_chip

    known = ["dtype", "bias", *CASES.arrow.names]
    for name in columns.keys() - known:  # A file may have other columns, but such a keyword is a mistake.
        raise InputError(f"{name} is not a case column{did_you_mean(name, known)}")
    columns = {name: value for name, value in columns.items() if value is not None and value is not False}
    if (cases is None) == (shape is None):
        raise InputError("give either a case file or --shape B,M,N,K")
    if cases is None:
        return shape_cases(_shape_texts(shape), **columns)
    if columns:
        raise InputError("--dtype, --trans-a, --trans-b and --bias go with --shape; a case file has columns for them")
    table = read_cases(cases)
    if is_profile(table):
        if device is None:
            raise no_chip_error(cases, "add --device", table)
        require_profiled_chip(table, load_device(device), cases)
    return table


def model_from(source: Path | GivenTable | None, tokens: Any, **settings: Any) -> Table:
    """The matmuls of a model's config. `settings` that are None or False are not given."""
    from pipeline.readers.models.config import read_decoder
    from pipeline.readers.models.read import Step, model_cases, token_counts

    settings = {name: value for name, value in settings.items() if value is not None and value is not False}
    if tokens is None or not isinstance(source, Path):
        raise InputError("--tokens, --tp, --ep and --phase go with a model's config.json, which needs --tokens")
    for name in sorted(settings.keys() - Step._fields):
        raise InputError(f"{name} does not go with a model, whose config gives the shapes")
    return model_cases(read_decoder(source), [Step(count, **settings) for count in token_counts(tokens)])


def _shape_texts(shape: Any) -> list[str]:
    """From "B,M,N,K", from (B, M, N, K), or from a list of either."""
    if isinstance(shape, str) or not isinstance(shape, Iterable):
        return [str(shape)]
    texts = [text for item in shape for text in _shape_texts(item)]
    is_one_shape = all(text.strip(" -").replace(".", "").isdigit() for text in texts)
    return [",".join(texts)] if is_one_shape else texts


def parameter_values(overrides: Any) -> dict[str, float]:
    """From a dict, or from the NAME=VALUE texts of --set."""
    from pipeline.hardware.parameters import checked_values, parse_overrides

    if not isinstance(overrides, Mapping):
        return parse_overrides(map(str, overrides if isinstance(overrides, list) else filter(None, [overrides])))
    # A NumPy number is no int or float.
    plain = {str(name): value.item() if hasattr(value, "item") else value for name, value in overrides.items()}
    return checked_values(plain, "overrides")


def machine_from(device: str | None, params: str, overrides: Any, with_method: bool = False) -> "Machine":
    """Its times are device times, unless a fit asks for those `with_method`."""
    from pipeline.hardware.machine import load_machine

    machine = load_machine(device or DEFAULT_DEVICE, params, parameter_values(overrides))
    return machine if with_method else machine.on_device()
