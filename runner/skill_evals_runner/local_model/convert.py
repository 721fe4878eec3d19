"""Safetensors to an 8-bit GGUF file, for Llama-architecture models with SmolLM's tokenizer. It needs no torch."""

import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from skill_evals_runner.job import AgentError

_TYPES = {name: gguf.GGMLQuantizationType[name] for name in ("BF16", "F16", "F32")}
_Q8 = gguf.GGMLQuantizationType.Q8_0
_Q8_BLOCK = 32


def read_config(folder: Path) -> dict[str, Any]:
    """Refuses a model that would convert without an error and then talk nonsense."""
    try:
        config: dict[str, Any] = json.loads((folder / "config.json").read_bytes())
        splitting = json.loads((folder / "tokenizer.json").read_bytes()).get("pre_tokenizer") or {}
    except (OSError, ValueError) as error:
        raise AgentError("model", f"{folder} holds neither a GGUF file nor a model to convert: {error}") from error
    steps = [step["type"] for step in splitting.get("pretokenizers", [])]
    plain = config.get("model_type") == "llama" and "rope_theta" in config and not config.get("rope_scaling")
    if not plain or steps != ["Digits", "ByteLevel"]:
        raise AgentError(
            "model",
            "Only Llama-architecture models with SmolLM's tokenizer can be converted. "
            "Give a GGUF file or repository; most models have one, named NAME-GGUF.",
        )
    return config


def convert(folder: Path, target: Path) -> None:
    config = read_config(folder)
    shards = sorted(folder.glob("model*.safetensors"))
    if not shards:
        raise AgentError("model", f"{folder} has no model.safetensors.")
    writer = gguf.GGUFWriter(target, "llama")
    _add_shape(writer, config)
    _add_vocabulary(writer, folder, config["vocab_size"])
    for shard in shards:
        _add_tensors(writer, shard, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_shape(writer: Any, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(float(config["rope_theta"]))
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def _add_vocabulary(writer: Any, folder: Path, size: int) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    tokens = {number: (text, gguf.TokenType.NORMAL) for text, number in tokenizer["model"]["vocab"].items()}
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = (added["content"], kind)
    rows = [tokens.get(number, (f"[PAD{number}]", gguf.TokenType.UNUSED)) for number in range(size)]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([text for text, _ in rows])
    writer.add_token_types([kind for _, kind in rows])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def _add_tensors(writer: Any, shard: Path, config: dict[str, Any]) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    with gguf.utility.SafetensorsLocal(shard) as tensors:
        for source, tensor in tensors.items():
            name = names.get_name(source, try_suffixes=(".weight", ".bias"))
            if name is None or tensor.dtype not in _TYPES:
                raise AgentError("model", f"{shard}: cannot convert {source} ({tensor.dtype}). Give a GGUF file.")
            values = gguf.dequantize(tensor.mmap_bytes(), _TYPES[tensor.dtype]).reshape(tensor.shape)
            if count := heads.get(source.split(".")[-2]):
                values = _interleave(values, count)
            if values.ndim == 2 and values.shape[1] % _Q8_BLOCK == 0:
                writer.add_tensor(name, gguf.quantize(values, _Q8), raw_dtype=_Q8)
            else:
                writer.add_tensor(name, values)


def _interleave(values: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """Rotary embeddings pair a head's two halves in transformers, and neighbouring rows in llama.cpp."""
    halves = values.reshape(heads, 2, -1, *values.shape[1:])
    return halves.swapaxes(1, 2).reshape(values.shape)
