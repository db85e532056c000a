# For financial regulation, product terms and a bank's or insurer's own rules.
name: finance
expansion:
  prompt: |-
    Write the provision of a financial rulebook or of a product's terms that settles the question. Use the defined terms that a regulator or a firm would use. Give no rule numbers, amounts or preamble.
    Question: {query}
    Provision:
