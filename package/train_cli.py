"""``warroom train``."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from warroom.command import Runtime, RuntimeName

app = typer.Typer(
    help="Make a data set, train an agent, and plot the outcome.", no_args_is_help=True, rich_markup_mode=None
)

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
Out = Annotated[Path, Option(help="The run's folder. Run again, it resumes.")]
Model = Annotated[str, Option(help="A Hugging Face model, or the folder of a model or an adapter.")]
Task = Annotated[str, Option(help="The task to train on. Only the train split is drawn.")]
Rate = Annotated[float, Option(min=1e-9, max=1, help="The learning rate.")]
Rank = Annotated[int, Option(min=1, max=1024, help="Of a new LoRA adapter.")]
Seed = Annotated[int, Option(min=0, max=2**31, help="Fixes the first weights and the order of the examples.")]


def _need_extra() -> None:
    from warroom.agents.trained import need_extra

    need_extra()


@app.command()
def dataset(
    histories: Annotated[list[Path], Argument(help="Histories, or folders of them, such as an evaluation's.")],
    out: Annotated[Path, Option(help="The JSONL file to write.")],
    min_score: Annotated[float, Option(min=0, max=1, help="Histories that scored less are left out.")] = 0.7,
) -> None:
    """Turn good histories into chat JSONL. Held-out seeds and the test split never enter it."""
    from warroom.agents.training import dataset

    tally = dataset.write(histories, out, min_score)
    print(f"{out}: {', '.join(f'{count} {what}' for what, count in tally.most_common())}")


@app.command()
def sft(
    data: Annotated[Path, Argument(help="Chat JSONL.")],
    out: Out,
    model: Model = DEFAULT_MODEL,
    epochs: Annotated[float, Option(min=0.001, max=1000, help="Passes over the data.")] = 1,
    batch_size: Annotated[int, Option(min=1, max=4096, help="Episodes a step.")] = 2,
    learning_rate: Rate = 1e-3,
    rank: Rank = 16,
    seed: Seed = 0,
) -> None:
    """Fine-tune a LoRA adapter on demonstrations."""
    _need_extra()
    from warroom.agents.training.sft import sft

    sft(data, model, out, epochs=epochs, batch_size=batch_size, learning_rate=learning_rate, rank=rank, seed=seed)
    print(f"The agent is lm={out}")


@app.command()
def grpo(
    out: Out,
    model: Model = DEFAULT_MODEL,
    task: Task = "easy",
    steps: Annotated[int, Option(min=1, max=10**6, help="Incidents to play.")] = 100,
    group_size: Annotated[int, Option(min=2, max=64, help="Episodes of each incident, each on its own stack.")] = 4,
    learning_rate: Rate = 2e-5,
    rank: Rank = 16,
    seed: Seed = 0,
    runtime: Runtime = RuntimeName.LOCAL,
    vllm: Annotated[bool, Option("--vllm", help="Generate with vLLM, on a GPU.")] = False,
) -> None:
    """Train a LoRA adapter by GRPO on real stacks."""
    _need_extra()
    from warroom.agents.training.grpo import grpo

    grpo(
        model,
        out,
        task=task,
        steps=steps,
        group_size=group_size,
        learning_rate=learning_rate,
        rank=rank,
        seed=seed,
        runtime=runtime.value,
        vllm=vllm,
    )
    print(f"The agent is lm={out}")


@app.command()
def reinforce(
    out: Out,
    task: Task = "easy",
    episodes: Annotated[int, Option(min=0, max=10**6, help="With 0, the untrained network is saved.")] = 2000,
    seed: Seed = 0,
    runtime: Runtime = RuntimeName.LOCAL,
) -> None:
    """Train a small policy network on a CPU."""
    _need_extra()
    from warroom.agents.training.reinforce import reinforce

    reinforce(out, task=task, episodes=episodes, seed=seed, runtime=runtime.value)
    print(f"The agent is net={out}")


@app.command()
def memoriser(
    out: Out,
    episodes: Annotated[
        int, Option(min=0, max=50_000, help="The teacher's episodes. With 0, those in the folder are used.")
    ] = 1500,
    jobs: Annotated[int | None, Option(min=1, max=4096, help="Episodes at once. Default: 3 for 2 cores.")] = None,
    runtime: Runtime = RuntimeName.LOCAL,
    ship: Annotated[bool, Option("--ship", help="Replace the fitted files that come with Warroom.")] = False,
) -> None:
    """Fit memoriser and memoriser-glance, the adversaries that learn."""
    from warroom.agents.memoriser.memory import SHIPPED
    from warroom.agents.training.memorise import memorise

    fitted_on = memorise(out, SHIPPED if ship else out, episodes, runtime.value, jobs)
    source = "" if ship else f"={out}"
    print(f"Fitted on {fitted_on} episodes. The agents are memoriser{source} and memoriser-glance{source}")


@app.command()
def plot(
    folders: Annotated[list[Path], Argument(help="Folders of training runs and of evaluations.")],
    out: Annotated[Path, Option(help="The folder for the pictures.")],
    before: Annotated[str | None, Option(help="With --after: two agents to show on one incident.")] = None,
    after: Annotated[str | None, Option()] = None,
) -> None:
    """Draw reward curves, a bar for each agent, and one incident before and after."""
    _need_extra()
    from warroom.agents.training.plots import plot

    print(*plot(folders, out, before, after), sep="\n")
