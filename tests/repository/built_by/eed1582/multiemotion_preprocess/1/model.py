from gateway.steps.adapter import python_model
from gateway.steps.emotions import Emotions

TritonPythonModel = python_model(Emotions)
