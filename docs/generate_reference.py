"""Write `api.md` from the docstrings of the public objects, and `cli.md` from the commands' help.

Run it with `make reference`. A test fails while either page is out of date.
"""

import inspect
import re
import textwrap
from annotationlib import Format
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import click

import rayimb
from rayimb import extend
from rayimb.cli import COMMAND_NAMES, main

DOCS_DIRECTORY = Path(__file__).parent
GENERATED_NOTICE = "<!-- `make reference` generates this page. -->"
API_SECTIONS = {
    "Runs": ("tune", "compare", "resume", "load_run", "Run"),
    "Suites": ("benchmark", "load_suite", "Suite"),
    "Models": ("load_model", "Model"),
    "Balancing": (
        "balance",
        "CTGANSampler",
        "CGANSampler",
        "FlowSampler",
        "DistillationSampler",
        "ClassicSampler",
    ),
    "Errors": ("RayimbError", "InputError", "TrainingError", "RunError"),
}
# Other modules of rayimb call these members, and users do not.
INTERNAL_MEMBERS = {
    "fit_dataset",
    "from_saved",
    "parse_features",
    "predict_frame",
    "read_summary",
    "reader",
    "resample_training_data",
    "synthesize_rows",
    "to_method",
}
# Users create instances of these classes, besides the samplers.
CONSTRUCTED_CLASSES = {
    "Categorical",
    "FloatRange",
    "IntRange",
    "MethodTraits",
    "MetricTraits",
    "ResampleResult",
    "SplitterTraits",
}
MAX_CODE_WIDTH = 100


def format_text(text: str) -> str:
    """Join the wrapped lines of each paragraph, and turn the paths of pages into links."""
    text = re.sub(r"(?<!\n)\n(?!\n) *", " ", text)
    return re.sub(r"`?docs/([\w-]+\.md)`?", r"[\1](\1)", text)


def format_table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    lines = [[format_text(value).replace("|", r"\|") for value in row] for row in (header, *rows)]
    lines.insert(1, ["---"] * len(lines[0]))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def format_section(title: str, body: str) -> str:
    """Format one section of a NumPy-style docstring as Markdown."""
    if title == "Examples":
        return f"```pycon\n{re.sub(r' +# doctest:.*', '', body)}\n```"
    entries = []
    for header, description in re.findall(r"(?m)^(\S.*)((?:\n +.*)*)", body):
        names, _, type_text = header.partition(" : ")
        entries.append((names, type_text, description.strip()))
    if title in ("Parameters", "Attributes"):
        rows = ((f"`{names.replace(', ', '`, `')}`", *details) for names, *details in entries)
        return format_table((title.removesuffix("s"), "Type", "Meaning"), rows)
    return "\n\n".join(format_text(f"**{title}** `{names}`. {text}".strip()) for names, _, text in entries)


def format_docstring(value: Any) -> list[str]:
    summary, *sections = re.split(r"(?m)^(\w+)\n-+\n", inspect.getdoc(value) or "")
    titled_bodies = zip(sections[::2], sections[1::2], strict=True)
    return [
        format_text(summary.strip()),
        *(format_section(title, body.strip()) for title, body in titled_bodies),
    ]


def format_signature(name: str, function: Any) -> str:
    """Format the call of `function` without its annotations, which the parameter table describes."""
    signature = inspect.signature(function, annotation_format=Format.STRING)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    text = f"{name}{inspect.Signature(parameters)}"
    return f"```\n{textwrap.fill(text, MAX_CODE_WIDTH, subsequent_indent='    ')}\n```"


def list_members(cls: type) -> Iterator[tuple[str, Any]]:
    """Yield the documented methods and properties of `cls` that it does not inherit from a listed class."""
    for name in dir(cls):
        owner = next(base for base in cls.__mro__ if name in vars(base))
        member = getattr(cls, name)
        is_inherited = owner is not cls and owner.__name__ in extend.__all__
        is_public = not name.startswith(("_", "set_fit")) and name not in INTERNAL_MEMBERS
        is_documentable = inspect.isroutine(member) or isinstance(member, property | cached_property)
        if is_public and is_documentable and owner.__module__.startswith("rayimb") and not is_inherited:
            yield name, member


def format_object(module: Any, name: str, first_names: dict[Any, str]) -> Iterator[str]:
    """Yield the entry of `name`. `first_names` has the class under which each method was first described."""
    value = getattr(module, name)
    yield f"### `{name}`"
    if inspect.isfunction(value) or hasattr(value, "fit_resample") or name in CONSTRUCTED_CLASSES:
        yield format_signature(f"{module.__name__}.{name}", value)
    yield from format_docstring(value)
    if not inspect.isclass(value):
        return
    members = dict(list_members(value))
    properties = {key: member for key, member in members.items() if not inspect.isroutine(member)}
    if properties:
        rows = ((f"`{key}`", inspect.getdoc(member)) for key, member in properties.items())
        yield format_table(("Property", "Meaning"), rows)
    shared_links = []
    for key in [key for key in members if key not in properties]:
        first_name = first_names.setdefault(getattr(members[key], "__func__", members[key]), name)
        if first_name != name:
            shared_links.append(f"[`{key}`](#{first_name.lower()}{key})")
    if shared_links:
        yield f"Shared methods: {', '.join(shared_links)}."
    for key, member in members.items():
        if first_names.get(getattr(member, "__func__", member)) == name:
            yield f"#### `{name}.{key}`"
            yield format_signature(key, member)
            yield from format_docstring(member)


def format_api_page() -> Iterator[str]:
    yield "# Python API"
    yield "Import these names from `rayimb` and `rayimb.extend`. Every other module is private."
    sections = [(title, rayimb, names) for title, names in API_SECTIONS.items()]
    sections.append(("Extending", extend, extend.__all__))
    rows = (
        (title, ", ".join(f"[`{name}`](#{name.lower()})" for name in names)) for title, _, names in sections
    )
    yield format_table(("Topic", "Names"), rows)
    first_names: dict[Any, str] = {}
    for title, module, names in sections:
        yield f"## {title}"
        for name in names:
            yield from format_object(module, name, first_names)


def format_cli_page() -> Iterator[str]:
    yield "# Command line"
    yield (
        "Results go to standard output, and progress and notes to standard error. The exit code is 0 on "
        "success, 2 for invalid input or settings, 130 after an interrupt, and 1 for any other failure."
    )
    root_context = click.Context(
        main, info_name="rayimb", terminal_width=MAX_CODE_WIDTH, **main.context_settings
    )
    commands = {name: main.get_command(root_context, name) for name in COMMAND_NAMES}
    rows = ((f"[`{name}`](#{name})", command.get_short_help_str(200)) for name, command in commands.items())
    yield format_table(("Command", "Purpose"), rows)
    for name, command in commands.items():
        yield f"## `{name}`"
        yield f"```\n{command.get_help(click.Context(command, root_context, name))}\n```"


def generate_pages() -> dict[Path, str]:
    """Return the text of each generated page, by path."""
    pages = {"api.md": format_api_page(), "cli.md": format_cli_page()}
    return {
        DOCS_DIRECTORY / name: "\n\n".join([GENERATED_NOTICE, *filter(None, blocks)]) + "\n"
        for name, blocks in pages.items()
    }


if __name__ == "__main__":
    for path, text in generate_pages().items():
        path.write_text(text)
