from gateway.steps.adapter import python_model
from gateway.steps.as_json import Encode

TritonPythonModel = python_model(Encode)
