from gateway.steps.adapter import python_model
from gateway.steps.multitask import Multitask

TritonPythonModel = python_model(Multitask)
