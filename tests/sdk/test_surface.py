"""The public surface, listed in surface.txt. A line may be added there, but never changed or removed."""

import argparse
import dataclasses
import inspect
from importlib import import_module
from pathlib import Path

import dissat
from dissat import cli, errors, limits


def parameters(name, function):
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name != "self":
            where = f"at {place}" if parameter.kind == parameter.POSITIONAL_OR_KEYWORD else "by name"
            yield f"{name}({parameter.name}) {where}" + " required" * (parameter.default is parameter.empty)


def python_surface():
    for name in dissat.__all__:
        yield name
        found = getattr(dissat, name)
        if dataclasses.is_dataclass(found):
            yield from (f"{name}.{field.name} at {i}" for i, field in enumerate(dataclasses.fields(found)))
        elif name not in ("ConversationState", "DissatError"):
            yield from parameters(name, found)
        for method, member in vars(found).items() if inspect.isclass(found) else ():
            if not method.startswith("_") and (inspect.isfunction(member) or isinstance(member, property)):
                yield f"{name}.{method}"
                yield from parameters(f"{name}.{method}", member) if inspect.isfunction(member) else ()
    for name, kind in inspect.getmembers(errors, lambda kind: inspect.isclass(kind) and issubclass(kind, Exception)):
        yield from (f"errors.{name} is {base.__name__}" for base in kind.__bases__)
    yield from (f"limits.{name}" for name in vars(limits) if name.isupper())


def options(parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            yield from (line for command in action.choices.values() for line in options(command))
        elif action.dest != "help":
            names = action.option_strings or [f"<{action.dest}>"]
            yield f"{parser.prog} {' '.join(names)}" + " required" * bool(action.option_strings and action.required)


def surface():
    parser = argparse.ArgumentParser("dissat")
    commands = parser.add_subparsers()
    for name in cli._COMMANDS:
        import_module(cli._COMMANDS[name]).register(commands)
    return {*python_surface(), *options(parser)}


def test_the_public_surface_is_as_listed():
    listed, found = set(Path(__file__).with_name("surface.txt").read_text().splitlines()), surface()
    assert not listed - found, "these would break users' programs"
    assert not found - listed, "add these to surface.txt, if they are meant to be public"
