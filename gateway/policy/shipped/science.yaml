# For research papers and abstracts.
name: science
expansion:
  prompt: |-
    Write two sentences from the abstract of a study that bears on the question or claim. Name the methods, mechanisms and technical terms in full, with their usual abbreviations.
    Question or claim: {query}
    Abstract:
