# What `make demo` runs. Paths are relative to this file.
sources:
  repositories: [../.demo/repositories/*]
tokenizer:
  vocab_size: 8192 # 49,152 entries would be most of a tiny model
