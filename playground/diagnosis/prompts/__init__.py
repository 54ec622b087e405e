"""`check_prompt`: a prompt's ids, held against those that the tokenizer and the chat template give."""
