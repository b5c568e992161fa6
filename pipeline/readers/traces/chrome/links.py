"""Trace events that belong to another one: the end of a begin/end pair, and flow arrows."""

import numpy as np

from pipeline.events import SUBCORES
from pipeline.readers.traces.chrome.columns import FLOW_PHASES, Shape
from pipeline.readers.traces.normalize import OUTCOMES, STORED, UNKNOWN, Codes, combinations
from pipeline.readers.traces.sites import Outcome, Site, awaited, pipe_name


def close_pairs(shapes: list[Shape], columns: dict[str, np.ndarray], outcome: np.ndarray) -> None:
    """Gives each B event the duration up to its E: the next one with its id on its track."""
    begins, ends = (np.array([shape.phase == phase for shape in shapes])[columns["shape"]] for phase in "BE")
    rows = np.flatnonzero(begins | ends)
    if not len(rows):
        return
    track, ids = _tracks(shapes)[columns["shape"][rows]], columns["id"][rows]
    order = np.lexsort((columns["ts"][rows], ids, track))
    rows, track, ids = rows[order], track[order], ids[order]
    is_same = (track[:-1] == track[1:]) & (ids[:-1] == ids[1:])
    # A one-tick flag can round to no time at all, and an unsorted file may then have its end first.
    around = np.pad(is_same, 1)
    is_only_pair = is_same & ~around[:-2] & ~around[2:]
    turned = np.flatnonzero(is_only_pair & ends[rows[:-1]] & (np.diff(columns["ts"][rows]) == 0))
    rows[turned], rows[turned + 1] = rows[turned + 1], rows[turned]
    paired = begins[rows[:-1]] & ends[rows[1:]] & is_same
    opening, closing = rows[:-1][paired], rows[1:][paired]
    columns["dur"][opening] = columns["ts"][closing] - columns["ts"][opening]
    unpaired = np.setdiff1d(rows, opening, assume_unique=True)
    outcome[unpaired[outcome[unpaired] == STORED]] = OUTCOMES.index(Outcome.UNPAIRED)
    outcome[closing] = OUTCOMES.index(Outcome.CLOSING)


def attach_flows(
    shapes: list[Shape], columns: dict[str, np.ndarray], sites: list[Site], site_codes: np.ndarray
) -> tuple[np.ndarray, list[Site], np.ndarray]:
    """Each event's channel, and its site with what its arrow says that it awaits. An arrow follows its instruction."""
    shape = columns["shape"]
    is_flow = np.array([item.phase in FLOW_PHASES for item in shapes])[shape]
    channel = np.full(len(shape), UNKNOWN, np.int64)
    flows = np.flatnonzero(is_flow)
    if not len(flows):
        return channel, sites, site_codes
    owners = np.maximum.accumulate(np.where(is_flow, 0, np.arange(len(shape), dtype=np.int32)))[flows]
    track = _tracks(shapes)
    belongs = (track[shape[owners]] == track[shape[flows]]) & (columns["ts"][owners] == columns["ts"][flows])
    belongs &= np.array([site.kind in ("wait", "sync") for site in sites])[site_codes[owners]]
    owners, flows = owners[belongs], flows[belongs]
    ids, cores = columns["id"][flows], np.array([site.core for site in sites], np.int64)[site_codes[owners]]
    channel[owners] = np.where(ids == UNKNOWN, UNKNOWN, ids ^ cores << 48)  # Ids start again on every core.

    names = Codes()
    awaited_of = np.array([names[awaited(item.name)] for item in shapes])
    (site_of, what_of), codes = combinations(site_codes[owners], awaited_of[shape[flows]])
    whats, site_codes = list(names), site_codes.copy()
    site_codes[owners] = len(sites) + codes
    informed = [_awaiting(sites[site], whats[what]) for site, what in zip(site_of, what_of, strict=True)]
    return channel, sites + informed, site_codes


def _tracks(shapes: list[Shape]) -> np.ndarray:
    tracks = Codes()
    return np.array([tracks[shape.pid, shape.tid] for shape in shapes], np.int32)


def _awaiting(site: Site, what: str) -> Site:
    if site.kind != "wait":
        return site
    if what in SUBCORES:
        return site._replace(waits_for_subcore=what)
    return site._replace(waits_for=site.waits_for or pipe_name(what))
