"""The model file: safetensors, with one JSON document that describes the tensors and seals them with a checksum."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from flowvane import __version__
from flowvane.detector.model import Model
from flowvane.detector.view import Baseline, View
from flowvane.errors import ModelFileError
from flowvane.features.encoder import Category, Encoder, Number
from flowvane.features.networks import Home
from flowvane.formats.writing import atomic
from flowvane.models.layers import Layer

FORMAT_VERSION = 1
_KEY = "flowvane"

Tensors = dict[str, np.ndarray]


def write(model: Model, path: Path) -> None:
    encoders = list({id(view.encoder): view.encoder for view in model.views}.values())
    tensors: Tensors = {"sketch": model.sketch}
    for place, view in enumerate(model.views):
        tensors[f"view{place}.table"] = view.table
        for depth, layer in enumerate(view.layers):
            tensors[f"view{place}.weights{depth}"], tensors[f"view{place}.bias{depth}"] = layer.weights, layer.bias
    document = {
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        "classes": model.classes,
        "thresholds": model.thresholds,
        "home": model.home and asdict(model.home),
        "encoders": [asdict(encoder) for encoder in encoders],
        "views": [
            {
                "encoder": encoders.index(view.encoder),
                "activations": [view.activation, *(layer.activation for layer in view.layers)],
                "classes": view.classes,
                "baseline": view.baseline and asdict(view.baseline),
            }
            for view in model.views
        ],
        "training": model.training,
    }
    write_sealed(path, _KEY, document, tensors)


def write_sealed(path: Path, key: str, document: dict[str, Any], tensors: Tensors) -> None:
    """The tensors, and under `key` the document with a checksum of both."""
    # safetensors scrambles arrays that are not contiguous.
    tensors = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    sealed = document | {"sha256": checksum(document, tensors)}
    with atomic(path) as scratch:
        scratch.write_bytes(safetensors.numpy.save(tensors, {key: json.dumps(sealed)}))


def read(path: Path) -> Model:
    damaged = ModelFileError(f"{path}: not a flowvane model, or a damaged one; restore it or train again")
    try:
        path.open("rb").close()
    except OSError as error:
        raise ModelFileError(f"{path}: {error.strerror}") from None
    try:
        with safetensors.safe_open(path, "numpy") as file:
            document = json.loads(text := (file.metadata() or {})[_KEY])
            if (version := document["format_version"]) > FORMAT_VERSION:
                raise ModelFileError(
                    f"{path}: written by a newer flowvane (model format {version}, and this one reads up to "
                    f"{FORMAT_VERSION}); upgrade flowvane"
                )
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
        # A float's last digit can change without changing the float.
        if text != json.dumps(document) or document.pop("sha256") != checksum(document, tensors):
            raise ModelFileError(
                f"{path}: the model is damaged (its checksum does not match); restore it or train again"
            )
        return _model(document, tensors)
    except ModelFileError:
        raise
    except (safetensors.SafetensorError, OSError, ValueError, LookupError, TypeError):
        raise damaged from None


def checksum(document: dict[str, Any], tensors: Tensors) -> str:
    digest = hashlib.sha256(json.dumps(document).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}{tensor.dtype}{tensor.shape}".encode())
        digest.update(tensor.tobytes())
    return digest.hexdigest()


def _model(document: dict[str, Any], tensors: Tensors) -> Model:
    encoders = [
        Encoder([Number(**part) for part in stored["numbers"]], [Category(**part) for part in stored["categories"]])
        for stored in document["encoders"]
    ]
    views = []
    for place, stored in enumerate(document["views"]):
        first, *rest = stored["activations"]
        layers = [
            Layer(tensors[f"view{place}.weights{depth}"], tensors[f"view{place}.bias{depth}"], activation)
            for depth, activation in enumerate(rest)
        ]
        baseline = stored["baseline"] and Baseline(**stored["baseline"])
        views.append(
            View(encoders[stored["encoder"]], tensors[f"view{place}.table"], first, layers, stored["classes"], baseline)
        )
    if any(
        encoder.names != encoders[0].names or len(encoder.numbers) != len(encoders[0].numbers) for encoder in encoders
    ):
        raise ValueError("the views differ in their features")
    home = document["home"] and Home(**document["home"])
    return Model(views, document["classes"], document["thresholds"], document["training"], tensors["sketch"], home)
