# For Chinese laws, regulations and company rules. The collection needs a multilingual embedder.
name: chinese
# Chosen on STARD's train split, where the multilingual embedder is much weaker than BM25.
ranking: {dense_weight: 0.3, k1: 0.9, b: 0.75}
expansion:
  prompt: |-
    请写出能够回答下列问题的法规或规章条文。使用正式的法律和业务术语，不要写条文编号，不要解释。
    问题：{query}
    条文：
  max_tokens: 128
  # Terms are pairs of characters, so a passage has many more of them than an English one.
  terms: 96
  terms_weight: 1.0
