"""`nearkin warm-up`."""

from typing import Annotated

import typer

from nearkin.cli import terminal


def warm_up(
    metric: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAMES",
            help="Compile only the searches under these metrics, with commas between them.",
            show_default=False,
        ),
    ] = None,
) -> None:
    """Compile everything now, so that no later run waits for it, as in a container image."""
    from nearkin.kernels.compiler.jit import writable_folder
    from nearkin.search import warming
    from nearkin.search.metrics import METRICS, find_metric

    asked = [name.strip() for names in metric or [] for name in names.split(",")]
    names = list(dict.fromkeys(find_metric(name, {}).name for name in asked or METRICS))
    if not (folder := writable_folder()):
        raise ValueError(
            "There is no folder to keep the code in. Set NEARKIN_CACHE_DIR to one that you can write."
        )
    steps = len(names) + (not asked)
    with terminal.progress("Compiling") as show:
        for done, name in enumerate(names):
            show(f"Compiling {name}", done, steps)
            warming.warm_up(name)
        if not asked:
            from nearkin.workflow.warming import warm_up_models

            show("Compiling models", len(names), steps)
            warm_up_models()
    terminal.say(f"The compiled code for this processor is in {folder}")
