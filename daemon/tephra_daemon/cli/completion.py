"""tephra completion"""

import click


@click.command(epilog='Example: eval "$(tephra completion bash)"')
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes commands and options in a shell."""
    from click.shell_completion import shell_complete

    shell_complete(context.find_root().command, {}, "tephra", "_TEPHRA_COMPLETE", f"{shell}_source")
