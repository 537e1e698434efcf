"""The references of the config and of the commands, from the source. `make references` writes them into docs/."""

import ast
import inspect
import re
from collections.abc import Iterator
from enum import Enum
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec
import typer
from msgspec import inspect as types

from soundpost.commands import COMMANDS, Group, new_app
from soundpost.config import Config
from soundpost_trainer.commands import COMMANDS as TRAINER_COMMANDS
from soundpost_trainer.commands.fleet import _PARTS

DOCS = Path(__file__).parents[1] / "docs"
_GENERATED = "<!-- `make references` writes this page from the source. -->"

_CONFIG_INTRO = """\
A sensor's config is a YAML file, which `soundpost run --config FILE` reads. `provision` writes it for you, and the
installer puts it in `/etc/soundpost/`. After you edit it there, restart the sensor's service.

```yaml
id: pond
broker:
  url: mqtts://workstation.local:8883
rules:
  always_notify: [chainsaw, gunshot]
```

Every key is optional. A dot in a key below stands for a level: `broker.url` is `url` under `broker`. A relative path
counts from the config's folder, and a list can be `[dog, baby]` or `dog, baby`. An unknown key, a repeated key or a bad
value stops the start, with its line and name. [Settings from the hub](trainer.md) override `sensitivity`,
`notify_per_day`, `rules` and `states`."""

_COMMANDS_INTRO = """\
`soundpost COMMAND --help` prints the same in a terminal. The environment variable `SOUNDPOST_DATA_DIR` can stand for
`--data-dir`.

Results go to stdout, and progress and logs to stderr. `--json` gives one JSON object a line, and later releases may add
keys to those. Times in a recording are seconds from its start.

| Exit status | Means |
|---|---|
| 0 | Done |
| 1 | An error, named on stderr. In a batch, the other files were still done |
| 2 | The command line is wrong |"""


def pages() -> dict[str, str]:
    config = ["# Config", _GENERATED, _CONFIG_INTRO, *_sections(Config, "")]
    commands = ["# Commands", _GENERATED, _COMMANDS_INTRO, *_all_commands()]
    return {"config.md": "\n\n".join(config) + "\n", "commands.md": "\n\n".join(commands) + "\n"}


def _table(*rows: tuple[str, ...]) -> str:
    lines = ["| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in row) + " |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


def _sections(struct: type, prefix: str, about: str = "") -> Iterator[str]:
    docstrings, rows, inner = _attribute_docstrings(struct), [], []
    for field in types.type_info(struct).fields:
        key, kind, text = prefix + field.name, field.type, docstrings.get(field.name)
        if isinstance(kind, types.Metadata):
            kind, text = kind.type, text or (kind.extra_json_schema or {}).get("description")
        if not text:
            raise ValueError(f"the config key `{key}` needs a docstring")
        if isinstance(kind, types.StructType):
            inner.append((kind.cls, f"{key}.", text))
        elif isinstance(kind, types.DictType) and isinstance(kind.value_type, types.StructType):
            inner.append((kind.value_type.cls, f"{key}.NAME.", text))
        else:
            rows.append((f"`{key}`", _values(kind), _shown(field.default), text))
    yield f"## `{prefix.partition('.')[0]}`\n\n{' '.join(about.split())}" if prefix else "## The sensor"
    yield _table(("Key", "Takes", "Default", "Meaning"), *rows)
    for section in inner:
        yield from _sections(*section)


def _attribute_docstrings(struct: type) -> dict[str, str]:
    """Python keeps none at run time, so they cost a sensor nothing."""
    return {
        field.target.id: after.value.value
        for field, after in pairwise(ast.parse(inspect.getsource(struct)).body[0].body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }


def _values(kind: types.Type) -> str:
    match kind:
        case types.Metadata():
            return _values(kind.type)
        case types.UnionType():
            return _values(next(one for one in kind.types if not isinstance(one, types.NoneType)))
        case types.IntType() | types.FloatType():
            return f"over {kind.gt:g}" if kind.gt is not None else f"{kind.ge:,.10g} to {kind.le:,.10g}"
        case types.LiteralType():
            return ", ".join(f"`{value}`" for value in kind.values)
        case types.VarTupleType():
            return "a list"
        case types.DictType():
            return "`name: value` lines"
    return {types.BoolType: "`true`, `false`", types.StrType: "text", types.CustomType: "a path"}[type(kind)]


def _shown(default: Any) -> str:
    if default is msgspec.NODEFAULT or default in (None, ()):
        return ""
    value = default.value if isinstance(default, Enum) else default
    return (
        f"`{value:g}`" if isinstance(value, float) else f"`{str(value).lower() if isinstance(value, bool) else value}`"
    )


def _all_commands() -> Iterator[str]:
    commands = TRAINER_COMMANDS | COMMANDS
    for group in Group:
        yield f"## {group.value}"
        for name, command in commands.items():
            if command.group == group:
                app = _whole_fleet() if name == "fleet" else import_module(command.module).app
                needs = f" It needs the `[{command.extra}]` extra." if command.extra else ""
                yield from _command(name, typer.main.get_command(app), needs)


def _whole_fleet() -> typer.Typer:
    app = new_app()
    app.info.help = TRAINER_COMMANDS["fleet"].summary
    for part in _PARTS:
        app.add_typer(import_module(f"soundpost_trainer.commands.fleet_{part}").app)
    return app


def _command(name: str, command: Any, needs: str = "") -> Iterator[str]:
    arguments = [one for one in command.params if one.param_type_name == "argument"]
    options = [one for one in command.params if one.param_type_name == "option" and not one.hidden]
    words = [_placeholder(one) if one.required else f"[{_placeholder(one)}]" for one in arguments]
    words += [f"{one.opts[0]} {_placeholder(one)}" for one in options if one.required]
    yield f"{'###' if ' ' not in name else '####'} `{' '.join([name, *words])}`"
    yield " ".join((command.help or "").split()) + needs
    rows = [(f"`{_placeholder(one)}`", one.help) for one in arguments if one.help]
    rows += [(_spelled(one), _meaning(one)) for one in options if not (one.required and "--data-dir" in one.opts)]
    if rows:
        yield _table(("Option", "Meaning"), *rows)
    for inner_name, inner in getattr(command, "commands", {}).items():
        if not inner.hidden:
            yield from _command(f"{name} {inner_name}", inner)


def _placeholder(parameter: Any) -> str:
    if choices := getattr(parameter.type, "choices", None):
        return "|".join(str(getattr(choice, "value", choice)) for choice in choices)
    return parameter.metavar or parameter.name.upper()


def _spelled(option: Any) -> str:
    value = "" if option.is_flag else f" {_placeholder(option)}"
    return ", ".join(f"`{name}{value}`" for name in (*option.opts, *option.secondary_opts))


def _meaning(option: Any) -> str:
    text = re.sub(r"\s*\[default: (.*)\]", r" Default: \1.", option.help or "")
    return text if option.is_flag or not (default := _shown(option.default)) else f"{text} Default: {default}."


if __name__ == "__main__":
    for page, content in pages().items():
        (DOCS / page).write_text(content, "utf-8")
