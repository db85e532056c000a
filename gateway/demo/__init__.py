"""The sample corpus of a fictional bank, and a tour of the gateway that uses it."""

from pathlib import Path

COLLECTION = "examplebank"
CORPUS = Path(__file__).parent / "corpus"
QUESTIONS = Path(__file__).parent / "questions.csv"
