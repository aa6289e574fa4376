"""Downloads a SmolLM2 model and writes it in llama.cpp's format: make_gguf.py REPOSITORY FILE."""

import json
import sys
from pathlib import Path

import gguf
import huggingface_hub
import numpy
import safetensors


def write_settings(writer: gguf.GGUFWriter, config: dict) -> None:
    for add, key in [
        (writer.add_block_count, "num_hidden_layers"),
        (writer.add_context_length, "max_position_embeddings"),
        (writer.add_embedding_length, "hidden_size"),
        (writer.add_feed_forward_length, "intermediate_size"),
        (writer.add_head_count, "num_attention_heads"),
        (writer.add_head_count_kv, "num_key_value_heads"),
        (writer.add_layer_norm_rms_eps, "rms_norm_eps"),
        (writer.add_rope_freq_base, "rope_theta"),
    ]:
        add(config[key])


def write_tokenizer(writer: gguf.GGUFWriter, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    texts = {index: text for text, index in tokenizer["model"]["vocab"].items()}
    kinds = [gguf.TokenType.NORMAL] * len(texts)
    for added in tokenizer["added_tokens"]:
        kinds[added["id"]] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([texts[index] for index in range(len(texts))])
    writer.add_token_types(kinds)
    # The merges, the ids of the special tokens and the chat template.
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def interleave_halves(rows: numpy.ndarray, head_size: int) -> numpy.ndarray:
    """The source rotates row i of a head with row i + head_size / 2, and llama.cpp with row i + 1."""
    half = head_size // 2
    heads = range(0, len(rows), head_size)
    return rows[[head + row + offset for head in heads for row in range(half) for offset in (0, half)]]


def write_weights(writer: gguf.GGUFWriter, folder: Path, config: dict) -> None:
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, stored in safetensors.deserialize((folder / "model.safetensors").read_bytes()):
        data = numpy.frombuffer(stored["data"], numpy.uint8)
        weights = gguf.dequantize(data, gguf.GGMLQuantizationType[stored["dtype"]])
        weights = weights.reshape(stored["shape"])
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weights = interleave_halves(weights, head_size)
        # llama.cpp needs the vectors of the norms in full precision.
        precision = numpy.float32 if weights.ndim == 1 else numpy.float16
        writer.add_tensor(names[name.removesuffix(".weight")] + ".weight", weights.astype(precision))


def main(repository: str, file: str) -> None:
    wanted = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
    folder = Path(huggingface_hub.snapshot_download(repository, allow_patterns=wanted))
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(file, "llama")
    write_settings(writer, config)
    write_tokenizer(writer, folder)
    write_weights(writer, folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
