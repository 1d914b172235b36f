"""Compare a study's winner with any configuration: from what is stored if that is enough, and else by measuring."""

import contextlib
from collections.abc import Mapping
from dataclasses import replace

from autotune.config import Config, Value, config_key, config_text
from autotune.counters import Coverage
from autotune.counters.sources import SOURCES
from autotune.device.selection import list_devices
from autotune.errors import AutotuneError, InputError, NoResultError
from autotune.log import logger
from autotune.space.model import Space
from autotune.store import Store
from autotune.store.records import Comparison, Contender, Move, Study
from autotune.study.comparator import comparator_for
from autotune.study.problem import Problem, Target, listed_config, open_problem


def comparison_with(study: Study, given: Mapping[str, Value], store: Store, space: Space | None = None) -> Comparison:
    """Parameters left out keep the winner's values. `space` is needed only to measure one that was made in code."""
    other = study.best | listed_config(given, study.description.parameters, "--against")
    if other == study.description.default:
        return study.finished.comparison
    store.follow(store.summary(study.name))
    if stored := store.comparison(study.name, study.best, other):
        return stored
    known = _from_record(study, other)
    is_counted = known and (known.other.measurement.readings.keys() & SOURCES.keys() or not known.other.measurement.ok)
    if known and is_counted:
        return known
    try:
        return _measured(study, _problem(study, space), other, store)
    except AutotuneError as error:
        if not known:
            raise
        logger.info("using stored times alone: {}", error)
        return known


def _from_record(study: Study, other: Config) -> Comparison | None:
    ending = study.finished
    trials = [Contender(trial.config, trial.measurement) for trial in study.trials]
    known = {config_key(contender.config): contender for contender in (*trials, *ending.contenders)}
    if config_key(other) not in known:
        return None
    moved = {name: config_key(study.best | {name: other[name]}) for name in other if other[name] != study.best[name]}
    moves = [Move(name, known[key], []) for name, key in moved.items() if key in known]
    return Comparison(ending.best, known[config_key(other)], moves, [])


def _problem(study: Study, space: Space | None) -> Problem:
    about = study.description
    if not (space or about.path):
        raise InputError(f"study {study.name} is of a space made in code; pass that space to measure more of it")
    device = None
    if study.device.kind != "recording":
        device = next(
            (found for found in list_devices(study.device.backend) if found.identity == study.device.identity), None
        )
        if device is None:
            raise NoResultError(f"that configuration needs measuring on {study.device.name}, with the same driver")
    target = Target(space, device) if space else Target(str(about.path), device, about.sizes, about.defines)
    problem = open_problem(replace(target, rewrites=list(about.rewrites)))
    if problem.identity != study.identity or not problem.still_has(about.files_read):
        raise InputError(f"{about.path or about.space} has changed since study {study.name}; tune it again")
    return problem


def _measured(study: Study, problem: Problem, other: Config, store: Store) -> Comparison:
    for config in (study.best, other):
        problem.config(config, problem.default, "--against")  # says which constraint it breaks
    if problem.device.kind != "recording":
        logger.info("measuring {} on {}", config_text(other), problem.device.name)
    with problem.lock(), contextlib.closing(problem.evaluator()) as evaluator:
        comparator = comparator_for(problem, evaluator, store, study.name, Coverage.SOME)
        comparator.eligible([other])  # so that a wrong one is not shown as a rival
        compared = comparator.counted(comparator.compare(study.best, other))
    if not compared.best.measurement.ok:
        raise NoResultError(f"the winner now fails ({compared.best.measurement.reason}); tune again with --fresh")
    store.save_comparison(study.name, compared)
    return compared
