"""Branches that deal output tiles to the cores: ToMatmul, ASW_Basic and its reduced form, and StreamK."""

from pipeline.bmm.buffers import MOST_HELD, aligned_cut, even_cut
from pipeline.bmm.cases import Case
from pipeline.bmm.constraints import can_slice_k
from pipeline.bmm.formats import l1_bytes
from pipeline.bmm.groups import tile_rows
from pipeline.bmm.nest import can_fold
from pipeline.bmm.plans import PER_CORE, PER_ITEM, STREAM_K, TO_MATMUL
from pipeline.bmm.search.seeds import free_seed, longest_side, outline, widest_tile
from pipeline.hardware.arithmetic import FRACTAL, ceil_div, padded, round_up
from pipeline.hardware.machine import Chip
from pipeline.jit import jitable
from pipeline.records import Records

TILE_HEIGHTS = (1024, 512, 384, 320, 256, 208, 176, 144, 128, 96, 80, 64, 48, 32, 16)
SLICED_TILE_COUNTS = (1, 2, 3, 4, 6, 8, 16)  # Multiples of the fewest tiles that cover a side.
PANEL_TILE_HEIGHTS = (256, 128)
MOST_PANEL_PARTS = 16
MOST_SLICE_ROUNDS = 5


@jitable
def propose_tiles(chip: Chip, case: Case, branch: int, cores: int, seeds: Records, count: int) -> int:
    """For each height: the widest tiles with one and two L0C stages, and those that fill the last round."""
    fold = branch == TO_MATMUL
    m = case.rows if fold else case.m
    hold_a = (fold or case.batch_a == 1) and l1_bytes(case, True, m, case.k) <= MOST_HELD * chip.l1
    hold_b = case.batch_b == 1 and l1_bytes(case, False, case.n, case.k) <= MOST_HELD * chip.l1
    tallest = longest_side(chip, case, True)
    first = count
    for height in TILE_HEIGHTS:
        tile_m = even_cut(m, min(height, tallest), FRACTAL)
        tile_m = aligned_cut(chip, case.dtype_a, m, tile_m, tallest) if case.trans_a else tile_m
        widest = widest_tile(chip, case, tile_m, 1)
        if widest == 0 or _already_proposed(seeds, first, count, tile_m, 0):
            continue
        rows = tile_rows(case, fold, tile_m)
        single = ceil_div(case.n, widest)
        double = ceil_div(case.n, max(widest_tile(chip, case, tile_m, 2), FRACTAL))
        single_filled, double_filled = _filling(rows, single, cores), _filling(rows, double, cores)
        next_filled = _filling(rows, double_filled + 1, cores)
        half_filled = (round_up(rows * single + cores // 2, cores) - cores // 2) // rows  # Its last round cuts well.
        for columns in (single, half_filled, single_filled, double, double_filled, next_filled):
            tile_n = _tile_width(chip, case, columns, widest)
            if _already_proposed(seeds, first, count, tile_m, tile_n):
                continue
            items = rows * ceil_div(case.n, tile_n)
            for held in range(3):
                if held == 0 or (items > cores and (hold_a if held == 1 else hold_b)):
                    plan = free_seed(seeds, count)
                    outline(plan, case, branch, min(cores, items), tile_m, tile_n)
                    plan.fold_batch = fold
                    plan.hold_a, plan.hold_b = PER_CORE * (held == 1), PER_CORE * (held == 2)
                    count += 1
    return count


@jitable
def propose_panels(chip: Chip, case: Case, branch: int, cores: int, seeds: Records, count: int) -> int:
    """An item is a run of tiles down M or along N. What they share stays in L1, and the other operand is streamed."""
    fold = branch == TO_MATMUL
    batch, m = (1, case.batch * case.m) if fold else (case.batch, case.m)
    for height in PANEL_TILE_HEIGHTS:
        tile_m = even_cut(m, min(height, longest_side(chip, case, True)), FRACTAL)
        widest = max(widest_tile(chip, case, tile_m, 1), FRACTAL)
        tile_n = _tile_width(chip, case, ceil_div(case.n, widest), widest)
        down, across = ceil_div(m, tile_m), ceil_div(case.n, tile_n)
        for holds_a, held, panels, tiles in (
            (True, l1_bytes(case, True, tile_m, case.k), tile_rows(case, fold, tile_m), across),
            (False, l1_bytes(case, False, tile_n, case.k), batch * across, down),
        ):
            if tiles == 1 or panels * tiles <= cores or held > MOST_HELD * chip.l1:
                continue
            run = _quickest_run(panels, tiles, cores)
            plan = free_seed(seeds, count)
            outline(plan, case, branch, min(cores, panels * ceil_div(tiles, run)), tile_m, tile_n)
            plan.fold_batch, plan.hold_a, plan.hold_b = fold, PER_ITEM * holds_a, PER_ITEM * (not holds_a)
            plan.single_core_m, plan.single_core_n = (tile_m, run * tile_n) if holds_a else (run * tile_m, tile_n)
            count += 1
    return count


@jitable
def _quickest_run(panels: int, tiles: int, cores: int) -> int:
    """Two or more tiles an item, in even runs, with the least rounds x (tiles + half a tile for what they share)."""
    best, least = tiles, 0
    for parts in range(1, min(tiles - 1, MOST_PANEL_PARTS) + 1):
        run = ceil_div(tiles, parts)
        cost = ceil_div(panels * ceil_div(tiles, run), cores) * (2 * run + 1)
        if parts == 1 or (cost < least and 8 * (-tiles % run) <= run):
            best, least = run, cost
    return best


@jitable
def _tile_width(chip: Chip, case: Case, columns: int, widest: int) -> int:
    width = padded(ceil_div(case.n, columns))
    return width if case.trans_b or case.b_nz else aligned_cut(chip, case.dtype_b, case.n, width, widest)


@jitable
def _already_proposed(seeds: Records, first: int, count: int, tile_m: int, tile_n: int) -> bool:
    """Looks back over the seeds of the latest height. A `tile_n` of 0 matches any."""
    for index in range(count - 1, first - 1, -1):
        if seeds[index].base_m != tile_m:
            break
        if tile_n == 0 or seeds[index].base_n == tile_n:
            return True
    return False


@jitable
def _filling(rows: int, columns: int, cores: int) -> int:
    """The most tile columns that take no more rounds than `columns` do."""
    return round_up(rows * columns, cores) // rows


@jitable
def propose_stream_k(chip: Chip, case: Case, seeds: Records, count: int) -> int:
    """Few enough tiles for two or more K slices each in one round, or else slices that fill several."""
    unit = case.k_unit
    if not can_slice_k(chip, case) or case.k <= unit:
        return count
    fold = can_fold(case)
    batch, m = (1, case.batch * case.m) if fold else (case.batch, case.m)
    fewest_rows = ceil_div(m, min(512, longest_side(chip, case, True)))
    previous_m = 0
    for row_factor in SLICED_TILE_COUNTS:
        tile_m = padded(ceil_div(m, fewest_rows * row_factor))
        rows, widest = batch * ceil_div(m, tile_m), widest_tile(chip, case, tile_m, 1)
        if rows >= chip.cube_cores:
            break
        if tile_m == previous_m or widest == 0:
            continue
        previous_m, previous_n = tile_m, 0
        for column_factor in SLICED_TILE_COUNTS:
            tile_n = _tile_width(chip, case, ceil_div(case.n, widest) * column_factor, widest)
            tiles = rows * ceil_div(case.n, tile_n)
            if tiles >= chip.cube_cores or (2 * tiles > chip.cube_cores and row_factor * column_factor > 1):
                break
            if tile_n != previous_n:
                previous_n = tile_n
                slice_k = round_up(ceil_div(case.k, _slices(tiles, chip.cube_cores)), unit)
                plan = free_seed(seeds, count)
                outline(plan, case, STREAM_K, min(tiles * ceil_div(case.k, slice_k), chip.cube_cores), tile_m, tile_n)
                plan.fold_batch, plan.single_core_k = fold, slice_k
                count += 1
    return count


@jitable
def _slices(tiles: int, cores: int) -> int:
    """As many as one round takes. If that is 1, the fewest that leave the least of their rounds idle."""
    best, best_rounds = cores // tiles, 1
    for rounds in range(2, MOST_SLICE_ROUNDS + 1 if best == 1 else 0):
        if rounds * cores // tiles * best_rounds > best * rounds:
            best, best_rounds = rounds * cores // tiles, rounds
    return best
