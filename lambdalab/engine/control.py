"""Changes during a run. At each, the engine calls back, and Python writes the new settings into its structs."""

import heapq
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from lambdalab.aws import limits
from lambdalab.engine import build
from lambdalab.engine.application_state import ControlEvent
from lambdalab.engine.build_application import dependency_fields, endpoint_fields, linked_list, steps_from
from lambdalab.engine.build_tables import change_table
from lambdalab.engine.calendar.clock import on_clock
from lambdalab.engine.provisioning import Action, Provisioner
from lambdalab.engine.rules.limits import TokenBucket, has_token, resize, set_rate
from lambdalab.engine.rules.random_numbers import Draws, RandomStreams
from lambdalab.engine.runtime.structs import SCALARS, Struct
from lambdalab.engine.size import MemoryBudgets
from lambdalab.engine.state import STREAM, EndpointState, FunctionState, HandlerState, Lane, SourceState
from lambdalab.engine.triggers.build import POLLER_SETTINGS, TRIGGER_SETTINGS, throttle_bucket, trigger_fields
from lambdalab.engine.warmup import end_warmup
from lambdalab.model.account import Account
from lambdalab.model.changes import Change, Phase
from lambdalab.model.dependencies import Dependency
from lambdalab.model.function import Function, function_of
from lambdalab.model.gateway import Throttle
from lambdalab.model.steps import Endpoint

_HANDLER_SETTINGS = [name for name, (_, kind) in HandlerState.layout.items() if kind in SCALARS]
_HANDLER_SETTINGS += ["poison", "keyed_duration", "keyed_record_time"]
_ENDPOINT_SETTINGS = [name for name in EndpointState.layout if not name.startswith("later_rate")]


class Control(ControlEvent):
    """The agenda of changes, redrives, provisioning and the end of the warm-up."""

    def __init__(self, run: build.Run) -> None:
        super().__init__()
        scenario = run.scenario
        self.run, self.settings, self.account = run, dict(scenario.functions), scenario.account
        self.agenda: list[tuple[float, int, Struct | None, Action]] = []
        self.turns = itertools.count()
        if run.counting.since_s:
            self._plan(None, run.counting.since_s, lambda now: end_warmup(run))
        self.provisioners = {
            name: Provisioner(scenario, name, state, partial(self._plan, state))
            for name, state in run.functions.items()
            if state.reprovisions
        }
        phases = [phase for phase in scenario.timeline() if phase.at_s <= scenario.horizon_s + scenario.drain_s]
        phases = [phase for phase in phases if not phase.owner.startswith("workflows.")]  # only traffic changes
        self.changes_s = [math.inf, *(float(on_clock(phase.at_s)) for phase in reversed(phases))]
        for phase in phases:
            table, _, name = phase.owner.partition(".")
            state = None if table in ("account", "apis") else getattr(run, table)[name]
            self._plan(state, phase.at_s, partial(self._apply, name, phase))
        for owner in {phase.owner for phase in phases}:
            self._foresee_rates(owner)
        for change in scenario.changes:
            if change.redrive is not None:
                state = run.sources[change.redrive]
                state.last_redrive_s = max(state.last_redrive_s, on_clock(change.at_s))
                self._plan(state.function, change.at_s, partial(_start_redrive, state, change))
        for name, state in run.sources.items():
            if phases and state.trigger == STREAM:
                most = max(one.trigger.shards * one.trigger.parallelization_factor for one in scenario.versions(name))  # type: ignore[attr-defined]
                state.poller.lanes = Lane.zeros(most)  # room for the highest parallelization factor
                if state.poller.lane_shares is not None:
                    state.poller.lane_shares = np.resize(state.poller.lane_shares, most)
        self._look_ahead()

    def _plan(self, subject: Struct | None, at_s: float, action: Action) -> None:
        heapq.heappush(self.agenda, (float(on_clock(at_s)), next(self.turns), subject, action))

    def _foresee_rates(self, owner: str) -> None:
        """A try that queues for a rate limit is given its turn as it arrives, so must know the rates to come."""
        table, _, name = owner.partition(".")
        scenario, phases = self.run.scenario, self.run.scenario.phases(owner)
        endpoints: list[tuple[EndpointState, Sequence[Endpoint]]] = []  # each with its settings in each phase
        if table == "dependencies":
            endpoints.append((self.run.dependencies[name].endpoint, [phase.settings for phase in phases]))
        for source in scenario.sources_of(name) if table == "functions" else ():
            steps = zip(*(one.steps for one in scenario.versions(source)), strict=True)
            endpoints += zip(steps_from(self.run.sources[source].handler.steps), steps, strict=True)
        for endpoint, versions in endpoints:
            rates = [(one.over_limit == "queue" and one.rate_limit_per_s) or math.inf for one in versions]
            pairs = [
                (on_clock(phase.at_s), rate)
                for phase, (before, rate) in zip(phases[1:], itertools.pairwise(rates), strict=True)
                if rate != before
            ]
            endpoint.later_rates, endpoint.later_rates_end = np.array(pairs, np.float64), 2 * len(pairs)

    def _look_ahead(self) -> None:
        self.next_s = self.agenda[0][0] if self.agenda else math.inf
        self.run.world.next_change_s = self.changes_s[-1]

    def callback(self) -> None:
        now, touched = self.time_s, {}
        while self.agenda and self.agenda[0][0] <= now:
            _, _, subject, action = heapq.heappop(self.agenda)
            action(now)
            touched[id(subject)] = subject
        subjects = [one for one in touched.values() if one is not None]
        self.functions = linked_list(one for one in subjects if isinstance(one, FunctionState))  # type: ignore[assignment]
        self.dependencies = linked_list(one for one in subjects if not isinstance(one, FunctionState))  # type: ignore[assignment]
        self._look_ahead()

    def _apply(self, name: str, phase: Phase, now: float) -> None:
        self.changes_s.pop()
        if isinstance(phase.settings, Dependency):
            state = self.run.dependencies[name]
            _set(state, dependency_fields(phase.settings))
            _set_endpoint(state.endpoint, endpoint_fields(phase.settings), now)
            if phase.settings.table:
                change_table(state.table, phase.settings.table, now)
        elif isinstance(phase.settings, Throttle):
            sources, platform = self.run.scenario.sources(), self.run.scenario.platform
            for source in self.run.scenario.routes_of(name):
                bucket = throttle_bucket(phase.settings, sources[source].trigger, platform)  # type: ignore[arg-type]
                _set_bucket(self.run.sources[source].throttle, bucket, now)
        elif isinstance(phase.settings, Account):
            self._set_account(phase.settings, now)
        else:
            self._set_function(name, phase.settings, now)

    def _set_account(self, new: Account, now: float) -> None:
        run, old, self.account = self.run, self.account, new
        resize(run.unreserved, run.unreserved.units + new.concurrency - old.concurrency, now)
        if not run.unreserved.per_s_per_unit:
            set_rate(run.unreserved, limits.REQUESTS_PER_UNIT_S * new.concurrency, now)
        _set_bucket(run.gateway, TokenBucket(new.gateway_burst, new.gateway_rate_per_s), now)
        if new.concurrency > old.concurrency:
            for name in run.functions:
                self._limit_growth(name)

    def _set_function(self, name: str, new: Function, now: float) -> None:
        state, old, self.settings[name] = self.run.functions[name], self.settings[name], new
        changed, streams = _changed_keys(old, new), RandomStreams(self.run.seed, f"{name} from {now}")
        if "reserved" in changed:
            self._reserve(state, old.reserved, new.reserved, now)
            self._limit_growth(name)
        if "provisioned" in changed:
            self.provisioners[name].ask_for(new.most_provisioned(), now)
        if "init_s" in changed:
            fresh = build.lifecycle_fields(self.run.scenario, new, streams, MemoryBudgets())["lifecycle"]
            _follow(streams, state.lifecycle, vars(fresh), ["inits", "inits_after_reset"])
        for source in self.run.scenario.sources_of(name):
            key = source.partition(".")[2]
            self._set_source(source, old.short_form(key), new.short_form(key), now)

    def _set_source(self, name: str, old: Function, new: Function, now: float) -> None:
        changed, streams = _changed_keys(old, new), RandomStreams(self.run.seed, f"{name} from {now}")
        if "trigger" in changed:
            self._set_trigger(name, new, now)
        if changed - {"reserved", "provisioned", "init_s"}:
            fresh = build.handler_fields(new, self.run.needs[function_of(name)], streams)
            _set_handler(self.run.sources[name], fresh, streams, now)

    def _reserve(self, state: FunctionState, old: int | None, new: int | None, now: float) -> None:
        """Moves a function, with its work under way, between the shared pool and one of its own."""
        shared = self.run.unreserved
        provisioned, provisioned_busy = (
            (state.provisioned.units, state.provisioned.busy) if state.provisioned else (0, 0)
        )
        set_aside = [provisioned if reserved is None else reserved for reserved in (old, new)]
        resize(shared, shared.units + set_aside[0] - set_aside[1], now)
        state.is_reserved, state.switched_off = new is not None, new == 0
        if old is not None and new is not None:
            resize(state.pool, new - provisioned, now)
            return
        state.pool.busy -= state.busy - provisioned_busy
        state.pool = shared if new is None else build.new_pool(self.run.scenario, new - provisioned)
        state.pool.busy += state.busy - provisioned_busy

    def _limit_growth(self, name: str) -> None:
        state = self.run.functions[name]
        if not state.rate_growth and (growth := build.rate_growth(self.run.scenario, name, state.pool)):
            state.rate_growth, state.has_rare_limits = growth, True
            growth.level = max(growth.level, growth.depth)  # as much as the old rate cap allowed

    def _set_trigger(self, name: str, new: Function, now: float) -> None:
        state, run = self.run.sources[name], self.run
        streams = RandomStreams(run.seed, name)  # as at the start, so that keys keep their hashes
        fresh = trigger_fields(new, run.scenario, streams, MemoryBudgets(), False)
        _set(state, {key: fresh[key] for key in TRIGGER_SETTINGS if key in fresh})
        if "throttle" in fresh:
            _set_bucket(state.throttle, fresh["throttle"], now)
        if poller := state.poller:
            for key in ("receives", "sends") if poller.receives else ():
                _set_bucket(getattr(poller, key), getattr(fresh["poller"], key), now)
            _copy(poller, fresh["poller"], POLLER_SETTINGS)
            poller.limit = min(poller.limit, poller.most)
            poller.next_lane_count, poller.next_lane_shares = fresh["poller"].lane_count, fresh["poller"].lane_shares


def _changed_keys(old: Function, new: Function) -> set[str]:
    return {key for key, value in vars(new).items() if value != getattr(old, key)} - {"traffic", "unknown"}


def _start_redrive(state: SourceState, change: Change, now: float) -> None:
    """It moves what is in the dead-letter queue now, and takes the place of any redrive under way."""
    state.redrive_left, state.redrive_gap_s = state.dead_letters.waiting, 1 / change.redrive_rate_per_s()
    state.redrive_until_s = math.inf if change.until_s is None else on_clock(change.until_s)


def _set(state: Struct, fields: Mapping[str, Any]) -> None:
    for key, value in fields.items():
        setattr(state, key, value)


def _copy(state: Struct, fresh: Struct, keys: Iterable[str]) -> None:
    _set(state, {key: getattr(fresh, key) for key in keys})


def _follow(streams: RandomStreams, state: Struct, fresh: Mapping[str, Any], keys: Iterable[str]) -> None:
    """Makes streams of times draw as their fresh twins would."""
    for key in keys:
        draws: Draws = getattr(state, key)
        if fresh.get(key) and (source := fresh[key].source) != (draws.stand_in_source or draws.source):
            draws.stand_in_source = source
            draws.draw_from(None if source == draws.source else streams.sampler(*source))


def _set_bucket(bucket: TokenBucket, fresh: TokenBucket, now: float) -> None:
    has_token(bucket, now)
    bucket.per_s, bucket.depth = fresh.per_s, fresh.depth


def _set_endpoint(state: EndpointState, fields: dict[str, Any], now: float) -> None:
    if state.rate_limit and fields["rate_limit"] and state.queues == fields["queues"]:
        _set_bucket(state.rate_limit, fields.pop("rate_limit"), now)
    _set(state, fields)


def _set_handler(state: SourceState, fresh: dict[str, Any], streams: RandomStreams, now: float) -> None:
    _set(state, {key: fresh[key] for key in ("timeout_s", "can_fail", "works_on_records")})
    _follow(streams, state, fresh, ["durations", "retry_durations"])
    _copy(state.handler, fresh["handler"], _HANDLER_SETTINGS)
    _follow(streams, state.handler, vars(fresh["handler"]), ["first_calls", "record_times"])
    for step, new in zip(steps_from(state.handler.steps), steps_from(fresh["handler"].steps), strict=True):
        _set_endpoint(step, {key: getattr(new, key) for key in _ENDPOINT_SETTINGS}, now)
        _copy(step, new, ["policy", "idempotent"])
        if state.keyed:
            _copy(step, new, ["latency", "count", "parallel", "needs_clock", "write_units", "read_units"])
        else:
            _follow(streams, step, vars(new), ["latencies"])
