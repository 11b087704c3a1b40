"""Loads pretrained transformers from a hub or a directory: no pickle, and no model's own code."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer

from workbench.errors import UserError, describe_missing_extra
from workbench.utils.downloads import ModelDownloader

try:
    import transformers
    from transformers.initialization import no_init_weights
except ImportError:
    raise UserError(describe_missing_extra("This tagger", "transformer")) from None

# Every loader requires config.json, so it comes last: a partial download is never taken as whole.
_SMALL_FILES = ["*token*.json", "vocab.*", "merges.txt", "s*piece*.model", "config.json"]
_WEIGHT_FILES = ["model*.safetensors", "model.safetensors.index.json"]
_MIN_TRUNCATED_LAYERS = 12
_UNSAFE_KEYS = "implementation", "auto_map", "quantization", "transformers_weights", "name_or_path"
_DATA_ONLY = {"trust_remote_code": False}


transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def load_tokenizer(model: str, downloader: ModelDownloader) -> Tokenizer:
    """Return the tokenizer of `model`, a hub name or a directory. Raises `UserError`."""

    def load(directory: Path) -> Tokenizer:
        config = _build_config(_read_settings(directory))
        loaded = transformers.AutoTokenizer.from_pretrained(directory, config=config, **_DATA_ONLY)
        if len(loaded) <= len(loaded.all_special_ids):
            raise ValueError("it has no tokenizer")
        return configure_tokenizer(Tokenizer.from_str(loaded.backend_tokenizer.to_str()))

    return _load_checkpoint(model, downloader, _SMALL_FILES, load)


def configure_tokenizer(tokenizer: Tokenizer) -> Tokenizer:
    """Turn off padding, truncation and special tokens in the text, and return `tokenizer`."""
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = True  # a text's own "[SEP]" stays text
    return tokenizer


def is_token_classifier(model: str, downloader: ModelDownloader) -> bool:
    """Whether the checkpoint has a token classification head."""
    settings = _load_checkpoint(model, downloader, _SMALL_FILES, _read_settings)
    return "ForTokenClassification" in str(settings.get("architectures"))


def load_transformer(model: str, downloader: ModelDownloader, *, with_head: bool = False) -> Any:
    """Return the checkpoint as a `transformers` model. Raises `UserError`.

    Args:
        model: A hub name or a directory.
        downloader: Fetches a model that is not cached.
        with_head: Load its token classification head too. Without it, a deep model loses the top
            quarter of its layers, which are specific to its pretraining task.
    """

    def load(directory: Path) -> Any:
        config = _build_config(_read_settings(directory))
        if config.is_encoder_decoder:
            raise ValueError("it is an encoder-decoder")
        if not with_head and config.num_hidden_layers >= _MIN_TRUNCATED_LAYERS:
            config.num_hidden_layers = config.num_hidden_layers * 3 // 4
            if getattr(config, "layer_types", None):
                config.layer_types = config.layer_types[: config.num_hidden_layers]
        return _get_auto_class(with_head).from_pretrained(
            directory, config=config, use_safetensors=True, dtype=torch.float32, **_DATA_ONLY
        )

    return _load_checkpoint(model, downloader, _SMALL_FILES + _WEIGHT_FILES, load)


def create_empty_transformer(settings: Mapping[str, Any], *, with_head: bool) -> Any:
    """Return a model with uninitialised weights, given the content of its config.json."""
    with no_init_weights():
        config = _build_config(settings)
        return _get_auto_class(with_head).from_config(config, dtype=torch.float32, **_DATA_ONLY)


def _get_auto_class(with_head: bool) -> Any:
    return transformers.AutoModelForTokenClassification if with_head else transformers.AutoModel


def _read_settings(directory: Path) -> dict[str, Any]:
    return dict(json.loads((directory / "config.json").read_bytes()))


def _build_config(settings: Mapping[str, Any]) -> Any:
    """Drop the settings that name code or other files to load."""
    safe_keys = [key for key in settings if not any(unsafe in key for unsafe in _UNSAFE_KEYS)]
    return transformers.AutoConfig.for_model(**{key: settings[key] for key in safe_keys})


def _load_checkpoint[Loaded](
    model: str, downloader: ModelDownloader, patterns: list[str], load: Callable[[Path], Loaded]
) -> Loaded:
    def load_directory(directory: Path) -> Loaded:
        try:
            return load(directory)
        except Exception as error:  # each library raises errors of its own
            raise ValueError(str(error).strip() or type(error).__name__) from error

    try:
        return downloader.load(model, patterns, load_directory)
    except (OSError, ValueError) as error:
        raise UserError(
            f"Can't load the model {model!r} ({str(error).splitlines()[0][:200]}). Check the name "
            "and the network, or give a folder with its config.json, tokenizer files and "
            "model.safetensors."
        ) from None
