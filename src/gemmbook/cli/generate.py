"""`gemmbook generate`."""

import time
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Annotated, Any

import typer

from gemmbook import gpt2, llama
from gemmbook.cli.options import Json
from gemmbook.cli.output import note, print_json, progress
from gemmbook.models import checkpoint
from gemmbook.models.generation import Model, generate_batch
from gemmbook.models.text import Tokenizer, Transcript
from gemmbook.models.tokens import check_room
from gemmbook.models.weights import float_type
from gemmbook.runtime import get_device

_COUNTS = {"gpu": 50, "emulator": 4}


def generate(
    texts: Annotated[list[str], typer.Argument(metavar="TEXT...", help="The prompt. Several make a batch.")],
    model: Annotated[
        str, typer.Option(metavar="NAME", help="A folder, or a name on the Hugging Face hub.")
    ] = llama.checkpoint.HUB_NAME,
    tokens: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="The most tokens to add.", show_default="50, or 4 on the emulator"
        ),
    ] = None,
    dtype: Annotated[str, typer.Option(metavar="TYPE", help="fp32, fp16 or bf16.")] = "fp32",
    bits: Annotated[
        int | None, typer.Option(metavar="4|8", help="Pack the weights into 4 or 8 bits.")
    ] = None,
    temperature: Annotated[
        float, typer.Option(min=0, help="Above 0, tokens are sampled. 0 takes the likeliest.")
    ] = 0.0,
    seed: Annotated[
        int | None, typer.Option(min=0, help="The seed for sampling, at a temperature above 0.")
    ] = None,
    chat: Annotated[
        bool, typer.Option(help="Put the prompt in the model's chat template, if it has one.")
    ] = True,
    as_json: Json = False,
) -> None:
    """Generate text with a GPT-2 or a Llama, on the GPU if there is one and otherwise on the emulator."""
    if bits not in (None, 4, 8):
        raise ValueError(f"--bits is 4 or 8; got {bits}")
    device, dtype, family = get_device(), float_type(dtype).name, _family(model)
    config, tokenizer = family.checkpoint.read_settings(model)[0], Tokenizer(model)
    count, chat = tokens or _COUNTS[device.kind], chat and bool(tokenizer.template)
    prompts = [_encoded(tokenizer, text, chat) for text in texts]
    for prompt in prompts:
        check_room(config, len(prompt), count)  # before the weights are fetched
    loaded, start = _load(family, model, dtype, bits), time.perf_counter()

    with progress() as bar:  # until there is text to show
        task = bar.add_task(f"Reading the prompt on the {device.name}", total=sum(map(len, prompts)))
        bar.refresh()

        def advance(count: int) -> None:
            bar.update(task, advance=count, refresh=not bar.finished)

        steps = generate_batch(loaded, prompts, count, temperature=temperature, seed=seed, advance=advance)
        first = next(steps)
    made = [
        Transcript(tokenizer) if chat else Transcript(tokenizer, *each)
        for each in zip(prompts, texts, strict=True)
    ]
    _write(made, chain([first], steps), streaming=not as_json)
    if as_json:
        print_json([{"text": each.whole(), "tokens": each.tokens} for each in made])
    read, added = sum(map(len, prompts)), sum(len(each.tokens) for each in made)
    note(f"Read {read} tokens and made {added} in {time.perf_counter() - start:.1f} s.")


def _family(source: str) -> Any:
    with checkpoint.settings(source, "a GPT-2 or a Llama") as stored:
        checkpoint.check_settings(stored, {"model_type": ("gpt2", *llama.checkpoint.FAMILIES)})
        return gpt2 if stored.get("model_type", "gpt2") == "gpt2" else llama


def _encoded(tokenizer: Tokenizer, text: str, chat: bool) -> list[int]:
    if not text:
        raise ValueError("the prompt is empty; it needs at least one token")
    try:
        text.encode()
    except UnicodeError:
        raise ValueError(
            f"the prompt {text!a} holds bytes that are not text in the terminal's encoding"
        ) from None
    return tokenizer.encode_chat([{"role": "user", "content": text}]) if chat else tokenizer.encode(text)


def _load(family: Any, source: str, dtype: str, bits: int | None) -> Model:
    config, weights = family.load(source, dtype)
    if get_device().kind == "gpu":
        import cupy

        weights = {name: cupy.asarray(x) for name, x in weights.items()}
    return (gpt2.GPT2 if family is gpt2 else llama.Llama)(config, weights, bits=bits)


def _write(texts: Sequence[Transcript], steps: Iterator[list[int]], streaming: bool) -> None:
    """Give each text its tokens, until all have ended. With `streaming`, print the first as it grows."""
    shown = 0
    try:
        for step in steps:
            for text, token in zip(texts, step, strict=True):
                text.add(token)
            if streaming:
                print(texts[0].text[shown:], end="", flush=True)
                shown = len(texts[0].text)
            if all(text.has_ended for text in texts):
                break
    finally:  # after Ctrl-C or an error too, what there is of each text is kept
        if streaming:
            print("\n\n".join(text.whole() for text in texts)[shown:])
