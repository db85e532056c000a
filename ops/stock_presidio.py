"""Presidio as it comes, with spaCy's `en_core_web_lg`, for benchmarks to compare against."""

import gateway.privacy  # noqa: F401 (stops the email recognizer's download)
from gateway.local.artifacts import CondaPackage, fetch

STOCK_MODEL = CondaPackage(
    "noarch",
    "spacy-model-en_core_web_lg-3.8.0-pyhd8ed1ab_0.conda",
    "7f327ddbca8c1a72d9e2540dfdb11c1a6a0d2303b56d0f0f9420a8c8565850c5",
)


def model_folder(package):
    """The folder inside an unpacked spaCy model package that `spacy.load` takes."""
    return next(package.rglob("config.cfg")).parent


def stock_analyzer(settings):
    """An `AnalyzerEngine` with every default, except that it loads the model by path."""
    from presidio_analyzer import AnalyzerEngine
    from presidio_analyzer.nlp_engine import NlpEngineProvider

    configuration = NlpEngineProvider().nlp_configuration
    configuration["models"][0]["model_name"] = str(model_folder(fetch(STOCK_MODEL, settings)))
    return AnalyzerEngine(
        nlp_engine=NlpEngineProvider(nlp_configuration=configuration).create_engine()
    )
