"""The files that come with a text model, as transformers and sentence-transformers save them."""

from toolchain.records.tokens import TOKENIZER

CONFIG = "config.json"
TOKENIZER_CONFIG = "tokenizer_config.json"
MODULES = "modules.json"
SENTENCE_CONFIG = "sentence_bert_config.json"
POOLING_CONFIG = "1_Pooling/config.json"

# What describes a tokenizer and its use. An ONNX export brings these along.
COMPANIONS = (TOKENIZER, CONFIG, TOKENIZER_CONFIG, SENTENCE_CONFIG, POOLING_CONFIG)
# An older model has no tokenizer.json, and transformers makes one of these.
VOCABULARIES = ("vocab.txt", "vocab.json", "merges.txt", "special_tokens_map.json", "added_tokens.json")
# A hub's ONNX file lies in a subfolder, and its companions at the top. They are downloaded to this folder beside it.
REPOSITORY = "repository/"
