# For staff handbooks, policies and standard operating procedures.
name: procedures
expansion:
  prompt: |-
    Write the clause of an organisation's policy or procedure that settles the question. Use its formal terms, and say who must do what and when. Give no figures, names or preamble.
    Question: {query}
    Clause:
