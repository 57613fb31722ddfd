"""A checker that replays a schedule's events, and shares no code with the simulator."""

import itertools
import json
import math
from collections import defaultdict

import pytest

import gimbal
from support.paths import ROOT

CAMERA = ROOT / "examples/accelerators/camera_npu.yaml"
RING = ROOT / "examples/accelerators/transformer_ring.yaml"


def assert_apart(spans, what):
    for (_, end), (begin, _) in itertools.pairwise(sorted(spans)):
        assert end <= begin, f"{what} is used twice at cycle {begin}"


def check_exclusive_use(events):
    """No core runs two tiles, and no channel carries two things, at once."""
    cores, channels = defaultdict(list), defaultdict(list)
    for event in events["tiles"] + events["transfers"]:
        span = event["begin"], event["end"]
        assert 0 <= span[0] < span[1]
        if "core" in event:
            cores[event["core"]].append(span)
        for channel in event["channels"] if not event.get("shared") else ():
            channels[channel].append(span)
    for core, spans in cores.items():
        assert_apart(spans, f"core {core}")
    for channel, spans in channels.items():
        assert_apart(spans, f"channel {channel}")


def check_transfers(events):
    """Each lasts as long as its narrowest channel needs, and only shares a real one's time."""
    keys = ("block", "from", "begin", "end", "channels")
    real = {str([t[key] for key in keys]) for t in events["transfers"] if not t["shared"]}
    for transfer in events["transfers"]:
        assert str([transfer[key] for key in keys]) in real
        bits = events["blocks"][transfer["block"]]["bits"]
        for channel in transfer["channels"]:
            needed = math.ceil(bits / events["channels"][channel]["bandwidth"])
            assert transfer["end"] - transfer["begin"] >= needed
        ends = {events["stores"][transfer[end]]["core"] for end in ("from", "to")}
        assert transfer["channels"] or len(ends) == 1


def check_data(events):
    """Whatever is read has arrived in its store, and keeps its room there until the read ends."""
    arrivals, stays = defaultdict(list), defaultdict(list)
    for tile in events["tiles"]:
        arrivals[tuple(tile["writes"])].append((tile["begin"], tile["end"]))
    computed = {block for block, _ in arrivals}
    for transfer in events["transfers"]:
        arrivals[transfer["block"], transfer["to"]].append((transfer["begin"], transfer["end"]))
    for stay in events["residences"]:
        stays[stay["block"], stay["store"]].append((stay["begin"], stay["end"]))
        assert stay["block"] is None or stay["bits"] == events["blocks"][stay["block"]]["bits"]

    def is_there(block, store, event):
        return (block not in computed and store == events["dram"]) or any(
            taken <= begin and end <= event["begin"] and event["end"] <= left
            for taken, left in stays[block, store]
            for begin, end in arrivals[block, store]
        )

    for tile in events["tiles"]:
        for block, store in tile["reads"]:
            assert is_there(block, store, tile), f"{tile} runs before its data"
            assert store in events["cores"][tile["core"]]["stores"] or tile["channels"]
    for transfer in events["transfers"]:
        assert is_there(transfer["block"], transfer["from"], transfer)
    for place, spans in arrivals.items():
        for begin, end in spans:
            assert any(taken <= begin and end <= left for taken, left in stays[place])


def check_capacity(events):
    changes = defaultdict(list)
    for stay in events["residences"]:
        changes[stay["store"]] += [(stay["begin"], stay["bits"]), (stay["end"], -stay["bits"])]
    for store, steps in changes.items():
        held = 0
        for time, bits in sorted(steps):
            held += bits
            assert held <= events["stores"][store]["bits"], f"store {store} is overfull at {time}"


def check_totals(events, summary):
    everything = events["tiles"] + events["transfers"]
    assert summary["latency_cycles"] == max((event["end"] for event in everything), default=0)
    for parts in (
        [event["energy_pj"] for event in everything],
        [layer["energy_pj"] for layer in summary["layers"]],
        summary["energy_breakdown_pj"].values(),
    ):
        assert math.fsum(parts) == pytest.approx(summary["energy_pj"], rel=1e-9)
    for key in ("latency_cycles", "energy_pj"):
        assert summary["lower_bound"][key] <= summary[key]


def check_edges(events, model):
    """The tiles cover the graph, and each reads just the tiles that `gimbal tiles` says it must."""
    begins = defaultdict(set)
    for tile in events["tiles"]:
        for axis, (begin, _) in enumerate(tile["box"]):
            begins[tile["tensor"], axis].add(begin)
    graph = gimbal.tiles(model, [f"{t}:{axis}={len(b)}" for (t, axis), b in begins.items()])
    names = [(tile["tensor"], str(tile["box"])) for tile in graph["tiles"]]
    by_block = {tile["writes"][0]: (tile["tensor"], str(tile["box"])) for tile in events["tiles"]}
    assert sorted(by_block.values()) == sorted(names)
    assert {(names[producer], names[consumer]) for producer, consumer, _ in graph["edges"]} == {
        (by_block[block], by_block[tile["writes"][0]])
        for tile in events["tiles"]
        for block, _ in tile["reads"]
        if block in by_block
    }


def check_folder(folder, model=None):
    """Checks what a run wrote, and returns its events. Give `model` if each node is a layer."""
    events = json.loads((folder / "events.json").read_text())
    check_exclusive_use(events)
    check_transfers(events)
    check_data(events)
    check_capacity(events)
    check_totals(events, json.loads((folder / "summary.json").read_text()))
    if model is not None:
        check_edges(events, model)
    return events


def checked_schedule(model, hardware, folder, as_it_stands=False, **options):
    """Schedules a model, checks the result, and replays its mapping to the same figures."""
    report = gimbal.schedule(model, hardware, folder, threads=1, **options)
    events = check_folder(folder, model if as_it_stands else None)
    same = {key: options[key] for key in options.keys() & {"set", "optimizer"}}
    again = gimbal.schedule(model, hardware, mapping=folder / "mapping.yaml", **same)
    assert again["plans_tried"] == 1
    assert [again[key] for key in ("latency_cycles", "energy_pj")] == [
        report[key] for key in ("latency_cycles", "energy_pj")
    ]
    return report, events
