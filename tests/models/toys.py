"""A tiny untrained sentence encoder, so that tests need no download."""

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from tests.paraphraser.word_oracle import FILLERS, WORDS


def write_encoder(folder):
    """Its vocabulary is the whole words of the word oracle's messages."""
    marks = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    words = [*marks, *".,;:-!?", *FILLERS, *(word for each in WORDS.values() for word in each)]
    core = Tokenizer(models.WordPiece({w: i for i, w in enumerate(words)}, unk_token="[UNK]"))
    core.pre_tokenizer, core.decoder = pre_tokenizers.BertPreTokenizer(), decoders.WordPiece()
    core.normalizer = normalizers.Lowercase()
    core.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    names = ("pad_token", "unk_token", "bos_token", "sep_token", "mask_token")
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, **dict(zip(names, marks, strict=True))
    )
    size = {"vocab_size": len(words), "hidden_size": 32, "num_attention_heads": 2}
    config = transformers.BertConfig(**size, num_hidden_layers=1, intermediate_size=32)
    torch.manual_seed(0)
    transformers.BertModel(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
