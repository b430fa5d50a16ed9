"""tephra completion"""

import click

from tephra_cli.output import write_lines


@click.command(epilog='Example: eval "$(tephra completion bash)"')
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the tab completion script for a shell."""
    from click.shell_completion import BashComplete, FishComplete, ZshComplete

    kind = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}[shell]
    script = kind(context.find_root().command, {}, "tephra", "_TEPHRA_COMPLETE").source()
    # With -U, zsh would replace the whole of `--output=j` by `json`.
    write_lines([script.replace("compadd -U ", "compset -P '*='; compadd ")])
